//! Users' roles in projects.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::failure::{Failure, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{BY_ID, BY_IDS, PAGINATION, Row, Style, sorting};
use super::proto::{Kind, NAME, NAMES, may, must};
use super::{Call, Method, ORG_ID, PROJECT_ID, Stamp, USER_ID, Zitadel};
use crate::sandbox::json::Read;

const FILTERS: Kind = Kind::Choice(&[
    may("inUserIds", BY_IDS),
    may("authorizationIds", BY_IDS),
    may("projectId", BY_ID),
    may("organizationId", BY_ID),
    may("userOrganizationId", BY_ID),
]);

pub const METHODS: &[Method] = &[
    Method("CreateAuthorization", &[USER_ID, PROJECT_ID, ORG_ID, may("roleKeys", NAMES)], create),
    Method("UpdateAuthorization", &[must("id", NAME), may("roleKeys", NAMES)], update),
    Method("DeleteAuthorization", &[must("id", NAME)], |zitadel, call| {
        call.deleted(zitadel.authorizations.remove(call.text("id")).is_some())
    }),
    Method(
        "ListAuthorizations",
        &[
            PAGINATION,
            sorting("AUTHORIZATION_FIELD_NAME_", "UNSPECIFIED ID CREATED_DATE"),
            may("filters", Kind::List(&FILTERS)),
        ],
        list,
    ),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Authorization {
    pub user: String,
    pub project: String,
    /// The project's owner, or an org that it is granted to.
    pub org: String,
    /// As reads and tokens show them.
    pub roles: Vec<String>,
    /// As the event store has them, where a narrowed grant hides some.
    #[serde(default)]
    stored: Option<Vec<String>>,
    stamp: Stamp,
}

impl Authorization {
    fn stored(&self) -> &[String] {
        self.stored.as_ref().unwrap_or(&self.roles)
    }

    pub fn hide_all_but(&mut self, granted: &[String]) {
        self.stored = Some(self.stored().to_vec());
        self.roles.retain(|role| granted.contains(role));
    }

    /// Takes roles from the stored list and shows the rest, so that hidden ones come back.
    /// ZITADEL 4.13 removes from the list while it walks it, and so skips the role after a removed one.
    pub fn cascade(&mut self, is_withdrawn: impl Fn(&String) -> bool) {
        let (mut roles, mut removed) = (self.stored().to_vec(), false);
        roles.retain(|role| {
            removed = !removed && is_withdrawn(role);
            !removed
        });
        if roles != self.stored() {
            (self.roles, self.stored) = (roles, None);
        }
    }
}

fn check_roles(zitadel: &mut Zitadel, wanted: &Authorization) -> Outcome<()> {
    let project = zitadel.parent_project(&wanted.project)?;
    let known = match project.grants.get(&wanted.org) {
        Some(grant) => wanted.roles.iter().all(|role| grant.roles.contains(role)),
        None if project.org == wanted.org => wanted.roles.iter().all(|role| project.roles.contains_key(role)),
        None => return Err(PRECONDITION.with("COMMAND-4m9ff", "Errors.Project.Grant.NotFound")),
    };
    known.then_some(()).ok_or_else(|| PRECONDITION.with("COMMAND-mm9F4", "Errors.Project.Role.NotFound"))
}

fn create(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let [user, project, org] =
        ["userId", "projectId", "organizationId"].map(|name| call.text(name).to_owned());
    let new = Authorization {
        user,
        project,
        org,
        roles: call.texts("roleKeys"),
        stored: None,
        stamp: zitadel.stamp(call.now),
    };
    zitadel.parent_user(&new.user)?;
    check_roles(zitadel, &new)?;
    if zitadel
        .authorizations
        .values()
        .any(|old| old.user == new.user && old.project == new.project && old.org == new.org)
    {
        return Err(Failure::taken("Errors.UserGrant.AlreadyExists"));
    }
    let id = zitadel.take_id("");
    zitadel.authorizations.insert(id.clone(), new);
    Ok(json!({"id": id, "creationDate": call.now}))
}

fn update(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let old = zitadel.authorizations.get(call.text("id"));
    let old = old.ok_or_else(|| NOT_FOUND.with("COMMAND-3M9sd", "Errors.UserGrant.NotFound"))?;
    if old.stored() == call.texts("roleKeys") {
        return call.changed();
    }
    let new = Authorization { roles: call.texts("roleKeys"), stored: None, ..old.clone() };
    check_roles(zitadel, &new)?;
    zitadel.authorizations.insert(call.text("id").to_owned(), new);
    call.changed()
}

fn list(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    zitadel.list(
        call,
        Style::New("authorizations"),
        zitadel.authorizations.iter().map(|(id, item)| Row { id, name: id, stamp: &item.stamp, item }),
        |Row { id, item, .. }, name, by| match name {
            "inUserIds" => by.lists("ids", &item.user),
            "authorizationIds" => by.lists("ids", id),
            "projectId" => by.text("id") == item.project,
            "organizationId" => by.text("id") == item.org,
            _ => zitadel.user_org(&item.user) == Some(by.text("id")),
        },
        |Row { id, stamp, item, .. }| {
            let roles: Vec<_> = item.roles.iter().map(|key| json!({"key": key})).collect();
            json!({"id": id, "user": zitadel.user_summary(&item.user), "project": zitadel.project_summary(&item.project),
                   "organization": {"id": item.org, "name": zitadel.org_name(&item.org)}, "roles": roles,
                   "state": "STATE_ACTIVE", "creationDate": stamp.at, "changeDate": stamp.at})
        },
    )
}
