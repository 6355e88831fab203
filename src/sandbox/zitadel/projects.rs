//! Projects and their roles.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{EXISTS, Failure, NOT_FOUND, Outcome, PRECONDITION};
use super::grants::Grant;
use super::listing::{BY_IDS, FILTER_METHOD, PAGINATION, Row, Style, sorting, text_matches};
use super::proto::Kind::{Bool, Choice, Enum, List, Message};
use super::proto::{Field, Kind, NAME, SHORT, may, must, without};
use super::{Call, Method, ORG_ID, OWN_PROJECT, PROJECT_ID, Stamp, Zitadel};
use crate::sandbox::json::{Read, merged};

const ASSERTION: Field = may("projectRoleAssertion", Bool);
const AUTHORIZATION: Field = may("authorizationRequired", Bool);
const ACCESS: Field = may("projectAccessRequired", Bool);
const LABELING: Field = may(
    "privateLabelingSetting",
    Enum(
        "PRIVATE_LABELING_SETTING_",
        "UNSPECIFIED ENFORCE_PROJECT_RESOURCE_OWNER_POLICY ALLOW_LOGIN_USER_RESOURCE_OWNER_POLICY",
    ),
);
const ROLE_KEY: Field = must("roleKey", NAME);
const GROUP: Field = may("group", SHORT);
pub const NAME_FILTER: Field = may("projectNameFilter", Message(&[must("projectName", NAME), FILTER_METHOD]));
pub const ROLE_FILTER: Field = may("roleKeyFilter", Message(&[must("key", NAME), FILTER_METHOD]));
const FILTERS: Kind = Choice(&[
    NAME_FILTER,
    may("inProjectIdsFilter", BY_IDS),
    may("organizationIdFilter", Message(&[ORG_ID, may("type", Enum("", "OWNED GRANTED OWNED_OR_GRANTED"))])),
]);

pub const METHODS: &[Method] = &[
    Method(
        "CreateProject",
        &[ORG_ID, must("name", NAME), may("projectId", NAME), ASSERTION, AUTHORIZATION, ACCESS, LABELING],
        create,
    ),
    Method(
        "UpdateProject",
        &[PROJECT_ID, may("name", NAME), ASSERTION, AUTHORIZATION, ACCESS, LABELING],
        update,
    ),
    Method("GetProject", &[PROJECT_ID], get),
    Method("DeleteProject", &[PROJECT_ID], delete),
    Method(
        "ListProjects",
        &[
            PAGINATION,
            sorting("PROJECT_FIELD_NAME_", "UNSPECIFIED ID NAME CREATION_DATE"),
            may("filters", List(&FILTERS)),
        ],
        list,
    ),
    Method("AddProjectRole", &[PROJECT_ID, ROLE_KEY, must("displayName", NAME), GROUP], add_role),
    Method("UpdateProjectRole", &[PROJECT_ID, ROLE_KEY, may("displayName", NAME), GROUP], update_role),
    Method("RemoveProjectRole", &[PROJECT_ID, ROLE_KEY], remove_role),
    Method(
        "ListProjectRoles",
        &[
            PROJECT_ID,
            PAGINATION,
            sorting("PROJECT_ROLE_FIELD_NAME_", "UNSPECIFIED KEY CREATION_DATE"),
            may("filters", List(&Choice(&[ROLE_FILTER]))),
        ],
        list_roles,
    ),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    pub org: String,
    pub name: String,
    pub settings: Value,
    stamp: Stamp,
    pub roles: BTreeMap<String, Role>,
    /// By the granted org.
    pub grants: BTreeMap<String, Grant>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Role {
    display_name: String,
    group: String,
    stamp: Stamp,
}

impl Role {
    fn new(call: &Call, stamp: Stamp) -> Self {
        Self {
            display_name: call.text("displayName").to_owned(),
            group: call.text("group").to_owned(),
            stamp,
        }
    }
}

impl Project {
    pub fn new(org: &str, name: &str, settings: Value, stamp: Stamp) -> Self {
        let (org, name) = (org.to_owned(), name.to_owned());
        Self { org, name, settings, stamp, roles: BTreeMap::new(), grants: BTreeMap::new() }
    }

    fn show(&self, id: &str) -> Value {
        let own = json!({"projectId": id, "organizationId": self.org, "name": self.name,
            "state": "PROJECT_STATE_ACTIVE", "creationDate": self.stamp.at, "changeDate": self.stamp.at});
        merged(own, self.settings.clone())
    }
}

impl Zitadel {
    fn project(&mut self, id: &str) -> Outcome<&mut Project> {
        self.projects.get_mut(id).ok_or_else(|| NOT_FOUND.with("QUERY-fk2fs", "Errors.Project.NotFound"))
    }

    pub(super) fn parent_project(&mut self, id: &str) -> Outcome<&mut Project> {
        self.projects.get_mut(id).ok_or_else(|| PRECONDITION.with("COMMAND-EbFMN", "Errors.Project.NotFound"))
    }

    /// Removes what depended on a deleted project.
    pub(super) fn forget_project(&mut self, id: &str) {
        self.applications.retain(|_, application| application.project != id);
        self.authorizations.retain(|_, authorization| authorization.project != id);
        self.administrators.retain(|administrator| administrator.resource.project() != Some(id));
    }

    fn check_project_name(&self, org: &str, name: &str) -> Outcome<()> {
        if self.projects.values().any(|project| project.org == org && project.name == name) {
            return Err(Failure::taken("Errors.Project.AlreadyExists"));
        }
        Ok(())
    }
}

fn settings(call: &Call) -> Value {
    without(call, &["organizationId", "projectId", "name"])
}

fn create(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (org, name) = (call.text("organizationId"), call.text("name"));
    zitadel.parent_org(org)?;
    if zitadel.used_ids.contains(call.text("projectId")) {
        return Err(EXISTS.with("COMMAND-opamwu", "Errors.Project.AlreadyExisting"));
    }
    zitadel.check_project_name(org, name)?;
    let (id, stamp) = (zitadel.take_id(call.text("projectId")), zitadel.stamp(call.now));
    zitadel.projects.insert(id.clone(), Project::new(org, name, settings(call), stamp));
    Ok(json!({"projectId": id, "creationDate": call.now}))
}

fn update(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, name) = (call.text("projectId"), call.text("name"));
    let project = zitadel.project(id)?;
    if !name.is_empty() && name != project.name {
        let org = project.org.clone();
        zitadel.check_project_name(&org, name)?;
        zitadel.project(id)?.name = name.to_owned();
    }
    let project = zitadel.project(id)?;
    project.settings = merged(project.settings.take(), settings(call));
    call.changed()
}

fn get(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id = call.text("projectId");
    Ok(json!({"project": zitadel.project(id)?.show(id)}))
}

fn delete(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id = call.text("projectId");
    if id == OWN_PROJECT {
        return Err(PRECONDITION.plain("ZITADEL's own project cannot be deleted"));
    }
    zitadel.forget_project(id);
    call.deleted(zitadel.projects.remove(id).is_some())
}

/// A project is listed once for itself and once more for each of its grants.
fn list(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let rows = zitadel.projects.iter().flat_map(|(id, project)| {
        let granted = project.grants.iter().map(|(org, grant)| (Some(org.as_str()), &grant.stamp));
        std::iter::once((None, &project.stamp)).chain(granted).map(move |(grantee, stamp)| Row {
            id,
            name: &project.name,
            stamp,
            item: (project, grantee),
        })
    });
    zitadel.list(
        call,
        Style::New("projects"),
        rows,
        |row, name, by| {
            let ((project, grantee), org) = (row.item, by.text("organizationId"));
            match (name, by.text("type")) {
                ("projectNameFilter", _) => text_matches(by, "projectName", row.name),
                ("inProjectIdsFilter", _) => by.lists("ids", row.id),
                (_, "OWNED") => project.org == org,
                (_, "GRANTED") => grantee == Some(org),
                _ => project.org == org || grantee == Some(org),
            }
        },
        |&Row { id, item: (project, grantee), .. }| {
            let granted = grantee.map(|org| {
                json!({"grantedOrganizationId": org, "grantedOrganizationName": zitadel.org_name(org),
                       "grantedState": "GRANTED_PROJECT_STATE_ACTIVE"})
            });
            merged(project.show(id), granted.unwrap_or_default())
        },
    )
}

fn add_role(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let role = Role::new(call, zitadel.stamp(call.now));
    let roles = &mut zitadel.parent_project(call.text("projectId"))?.roles;
    if roles.contains_key(call.text("roleKey")) {
        return Err(Failure::taken("Errors.Project.Role.AlreadyExists"));
    }
    roles.insert(call.text("roleKey").to_owned(), role);
    call.created()
}

fn update_role(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let role = zitadel.parent_project(call.text("projectId"))?.roles.get_mut(call.text("roleKey"));
    let role = role.ok_or_else(|| NOT_FOUND.with("COMMAND-vv8M9", "Errors.Project.Role.NotExisting"))?;
    *role = Role::new(call, role.stamp);
    call.changed()
}

fn remove_role(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, key) = (call.text("projectId"), call.text("roleKey"));
    let Some(project) = zitadel.projects.get_mut(id) else { return Ok(json!({})) };
    for grant in project.grants.values_mut() {
        grant.roles.retain(|role| role != key);
    }
    for authorization in zitadel.authorizations.values_mut().filter(|each| each.project == id) {
        if authorization.roles.iter().any(|role| role == key) {
            authorization.cascade(|role| role == key);
        }
    }
    Ok(json!({"removalDate": project.roles.remove(key).map(|_| call.now)}))
}

fn list_roles(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id = call.text("projectId");
    let roles = zitadel.projects.get(id).into_iter().flat_map(|project| &project.roles);
    zitadel.list(
        call,
        Style::New("projectRoles"),
        roles.map(|(name, item)| Row { id, name, stamp: &item.stamp, item }),
        |row, _, by| text_matches(by, "key", row.name),
        |Row { name, stamp, item, .. }| {
            json!({"projectId": id, "key": name, "displayName": item.display_name, "group": item.group,
                   "creationDate": stamp.at, "changeDate": stamp.at})
        },
    )
}
