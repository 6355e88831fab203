//! Grants of a project to other organizations.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::administrators::Resource;
use super::failure::{Failure, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{BY_ID, BY_IDS, PAGINATION, Row, Style, sorting, text_matches};
use super::projects::{NAME_FILTER, Project, ROLE_FILTER};
use super::proto::{Field, Kind, NAME, NAMES, may, must};
use super::{Call, FIRST_ID, Method, PROJECT_ID, Stamp, Zitadel};
use crate::sandbox::json::Read;

const GRANTEE: Field = must("grantedOrganizationId", NAME);
const FILTERS: Kind = Kind::Choice(&[
    NAME_FILTER,
    ROLE_FILTER,
    may("inProjectIdsFilter", BY_IDS),
    may("organizationIdFilter", BY_ID),
    may("grantedOrganizationIdFilter", BY_ID),
]);

pub const METHODS: &[Method] = &[
    Method("CreateProjectGrant", &[PROJECT_ID, GRANTEE, may("roleKeys", NAMES)], create),
    Method("UpdateProjectGrant", &[PROJECT_ID, GRANTEE, may("roleKeys", NAMES)], update),
    Method("DeactivateProjectGrant", &[PROJECT_ID, GRANTEE], |zitadel, call| switch(zitadel, call, true)),
    Method("ActivateProjectGrant", &[PROJECT_ID, GRANTEE], |zitadel, call| switch(zitadel, call, false)),
    Method("DeleteProjectGrant", &[PROJECT_ID, GRANTEE], delete),
    Method(
        "ListProjectGrants",
        &[
            PAGINATION,
            sorting("PROJECT_GRANT_FIELD_NAME_", "UNSPECIFIED PROJECT_ID CREATION_DATE"),
            may("filters", Kind::List(&FILTERS)),
        ],
        list,
    ),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub roles: Vec<String>,
    pub stamp: Stamp,
    #[serde(default)]
    pub is_inactive: bool,
}

impl Grant {
    fn state(&self) -> &'static str {
        if self.is_inactive { "PROJECT_GRANT_STATE_INACTIVE" } else { "PROJECT_GRANT_STATE_ACTIVE" }
    }

    /// The id that only v1 shows.
    fn id(&self) -> String {
        (FIRST_ID + self.stamp.sequence).to_string()
    }
}

impl Zitadel {
    pub(super) fn grants_with_ids(&self, owner: &str, id: &str, call: &Call) -> Outcome {
        let grants = self
            .projects
            .get(id)
            .filter(|project| project.org == owner)
            .into_iter()
            .flat_map(|it| &it.grants);
        let rows = grants.map(|(org, item)| Row { id, name: org, stamp: &item.stamp, item });
        let show = |Row { name, item, .. }: &Row<&Grant>| {
            json!({"grantId": item.id(), "grantedOrgId": name, "grantedRoleKeys": item.roles, "projectId": id,
                   "projectOwnerId": owner, "state": item.state()})
        };
        self.list(call, Style::Old, rows, |_, _, _| true, show)
    }

    /// The v1 update, which also takes withdrawn roles from the users who have them.
    pub(super) fn change_grant(
        &mut self,
        owner: &str,
        id: &str,
        grant: &str,
        message: &Value,
    ) -> Outcome<()> {
        let missing = || NOT_FOUND.with("PROJECT-D8JxR", "Errors.Project.Grant.NotFound");
        let project = self.projects.get_mut(id).filter(|project| project.org == owner).ok_or_else(missing)?;
        let roles = known_roles(project, message)?;
        let (org, grant) =
            project.grants.iter_mut().find(|(_, each)| each.id() == grant).ok_or_else(missing)?;
        let before = std::mem::replace(&mut grant.roles, roles);
        for each in self.authorizations.values_mut().filter(|each| each.project == id && each.org == *org) {
            each.hide_all_but(&grant.roles);
            each.cascade(|role| before.contains(role) && !grant.roles.contains(role));
        }
        Ok(())
    }
}

fn known_roles(project: &Project, message: &Value) -> Outcome<Vec<String>> {
    Some(message.texts("roleKeys"))
        .filter(|roles| roles.iter().all(|role| project.roles.contains_key(role)))
        .ok_or_else(|| PRECONDITION.with("COMMAND-6m9gd", "Errors.Project.Role.NotFound"))
}

fn create(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (org, stamp) = (call.text("grantedOrganizationId"), zitadel.stamp(call.now));
    zitadel.parent_org(org)?;
    let project = zitadel.parent_project(call.text("projectId"))?;
    let roles = known_roles(project, call)?;
    if project.org == org {
        return Err(PRECONDITION.with("PROJECT-ckUpbvboAH", "Errors.Project.Grant.Invalid"));
    }
    if project.grants.contains_key(org) {
        return Err(Failure::taken("Errors.Project.Grant.AlreadyExists"));
    }
    project.grants.insert(org.to_owned(), Grant { roles, stamp, is_inactive: false });
    call.created()
}

fn update(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, org) = (call.text("projectId"), call.text("grantedOrganizationId"));
    let project = zitadel.parent_project(id)?;
    let roles = known_roles(project, call)?;
    let grant = project.grants.get_mut(org);
    let grant = grant.ok_or_else(|| NOT_FOUND.with("PROJECT-D8JxR", "Errors.Project.Grant.NotFound"))?;
    grant.roles.clone_from(&roles);
    // The v2 call passes no authorizations on to the command, so a withdrawn role is only hidden.
    let given = zitadel.authorizations.values_mut().filter(|each| each.project == id && each.org == org);
    given.for_each(|each| each.hide_all_but(&roles));
    call.changed()
}

fn switch(zitadel: &mut Zitadel, call: &Call, is_inactive: bool) -> Outcome {
    let grant =
        zitadel.parent_project(call.text("projectId"))?.grants.get_mut(call.text("grantedOrganizationId"));
    grant.ok_or_else(|| NOT_FOUND.with("PROJECT-D8JxR", "Errors.Project.Grant.NotFound"))?.is_inactive =
        is_inactive;
    call.changed()
}

fn delete(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, org) = (call.text("projectId"), call.text("grantedOrganizationId"));
    let existed = zitadel.projects.get_mut(id).and_then(|project| project.grants.remove(org)).is_some();
    if existed {
        let resource = Resource::Grant { project: id.to_owned(), org: org.to_owned() };
        zitadel.authorizations.retain(|_, each| each.project != id || each.org != org);
        zitadel.administrators.retain(|each| each.resource != resource);
    }
    call.deleted(existed)
}

fn list(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let rows = zitadel.projects.iter().flat_map(|(id, project)| {
        project.grants.iter().map(move |(grantee, grant)| Row {
            id,
            name: &project.name,
            stamp: &grant.stamp,
            item: (&project.org, grantee, grant),
        })
    });
    zitadel.list(
        call,
        Style::New("projectGrants"),
        rows,
        |&Row { id, name: project, item: (owner, grantee, grant), .. }, name, by| match name {
            "projectNameFilter" => text_matches(by, "projectName", project),
            "roleKeyFilter" => grant.roles.iter().any(|role| text_matches(by, "key", role)),
            "inProjectIdsFilter" => by.lists("ids", id),
            "organizationIdFilter" => by.text("id") == owner,
            _ => by.text("id") == grantee,
        },
        |&Row { id, name, stamp, item: (owner, grantee, grant) }| {
            json!({"projectId": id, "projectName": name, "organizationId": owner, "grantedOrganizationId": grantee,
                   "grantedOrganizationName": zitadel.org_name(grantee), "grantedRoleKeys": grant.roles,
                   "state": grant.state(), "creationDate": stamp.at, "changeDate": stamp.at})
        },
    )
}
