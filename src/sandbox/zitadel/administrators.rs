//! Users' roles in ZITADEL itself.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{EXISTS, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{BY_ID, BY_IDS, PAGINATION, Row, Style, sorting};
use super::proto::Kind::{Bool, Choice, List, Message};
use super::proto::{Field, Kind, NAME, NAMES, invalid, may, must};
use super::{Call, Method, ORG_ID, PROJECT_ID, Stamp, USER_ID, Zitadel};
use crate::sandbox::json::Read;

const RESOURCE: Field = must(
    "resource",
    Choice(&[
        may("instance", Bool),
        may("organizationId", NAME),
        may("projectId", NAME),
        may("projectGrant", Message(&[PROJECT_ID, ORG_ID])),
    ]),
);
const FILTERS: Kind = Choice(&[
    may("inUserIdsFilter", BY_IDS),
    may("userOrganizationId", BY_ID),
    may("role", Message(&[must("roleKey", NAME)])),
    may("resource", RESOURCE.kind()),
]);

pub const METHODS: &[Method] = &[
    Method("CreateAdministrator", &[USER_ID, RESOURCE, must("roles", NAMES)], create),
    Method("UpdateAdministrator", &[USER_ID, RESOURCE, must("roles", NAMES)], update),
    Method("DeleteAdministrator", &[USER_ID, RESOURCE], delete),
    Method(
        "ListAdministrators",
        &[
            PAGINATION,
            sorting("ADMINISTRATOR_FIELD_NAME_", "UNSPECIFIED USER_ID CREATION_DATE"),
            may("filters", List(&FILTERS)),
        ],
        list,
    ),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Administrator {
    pub user: String,
    pub resource: Resource,
    roles: Vec<String>,
    stamp: Stamp,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Resource {
    Instance,
    Org(String),
    Project(String),
    Grant { project: String, org: String },
}

impl Resource {
    fn read(message: &Value) -> Outcome<Self> {
        let ids = message.get("projectGrant").unwrap_or(message);
        match (ids.text("projectId").to_owned(), ids.text("organizationId").to_owned()) {
            _ if message.flag("instance") => Ok(Self::Instance),
            (project, org) if project.is_empty() && org.is_empty() => {
                Err(invalid("instance", "value must be true"))
            }
            (project, org) if project.is_empty() => Ok(Self::Org(org)),
            (project, org) if org.is_empty() => Ok(Self::Project(project)),
            (project, org) => Ok(Self::Grant { project, org }),
        }
    }

    pub fn org(&self) -> Option<&str> {
        match self {
            Self::Org(org) | Self::Grant { org, .. } => Some(org),
            _ => None,
        }
    }

    pub fn project(&self) -> Option<&str> {
        match self {
            Self::Project(project) | Self::Grant { project, .. } => Some(project),
            _ => None,
        }
    }

    /// The roles asked for, if a default installation defines them all for this kind of resource.
    fn roles(&self, call: &Call) -> Outcome<Vec<String>> {
        let defined = match self {
            Self::Instance => {
                "IAM_OWNER IAM_OWNER_VIEWER IAM_ORG_MANAGER IAM_USER_MANAGER IAM_ADMIN_IMPERSONATOR \
                 IAM_END_USER_IMPERSONATOR IAM_LOGIN_CLIENT"
            }
            Self::Org(_) => {
                "ORG_OWNER ORG_OWNER_VIEWER ORG_USER_MANAGER ORG_SETTINGS_MANAGER ORG_USER_PERMISSION_EDITOR \
                 ORG_PROJECT_PERMISSION_EDITOR ORG_PROJECT_CREATOR ORG_ADMIN_IMPERSONATOR \
                 ORG_END_USER_IMPERSONATOR ORG_USER_SELF_MANAGER SELF_MANAGEMENT_GLOBAL"
            }
            Self::Project(_) => {
                "PROJECT_OWNER PROJECT_OWNER_VIEWER PROJECT_OWNER_GLOBAL PROJECT_OWNER_VIEWER_GLOBAL"
            }
            Self::Grant { .. } => "PROJECT_GRANT_OWNER PROJECT_GRANT_OWNER_VIEWER",
        };
        let mut roles = call.texts("roles");
        roles.sort();
        if roles.is_empty() || !roles.iter().all(|role| defined.split(' ').any(|known| known == role)) {
            return Err(INVALID.with("Org-4N8es", "Errors.Member.Invalid"));
        }
        Ok(roles)
    }
}

impl Zitadel {
    pub(super) fn appoint(&mut self, user: &str, resource: Resource, roles: Vec<String>, stamp: Stamp) {
        self.administrators.push(Administrator { user: user.to_owned(), resource, roles, stamp });
    }

    pub(super) fn roles_on(&self, user: &str, resource: &Resource) -> &[String] {
        let seat = self.administrators.iter().find(|each| each.user == user && each.resource == *resource);
        seat.map_or(&[], |seat| &seat.roles)
    }

    fn administrator(&mut self, user: &str, resource: &Resource) -> Option<&mut Administrator> {
        self.administrators.iter_mut().find(|each| each.user == user && each.resource == *resource)
    }

    pub(super) fn project_summary(&self, id: &str) -> Option<Value> {
        self.projects
            .get(id)
            .map(|project| json!({"id": id, "name": project.name, "organizationId": project.org}))
    }
}

fn create(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (user, resource) = (call.text("userId"), Resource::read(call.part("resource"))?);
    let roles = resource.roles(call)?;
    zitadel.parent_user(user)?;
    if let Some(org) = resource.org() {
        zitadel.parent_org(org)?;
    }
    if let Some(project) = resource.project() {
        let grants = &zitadel.parent_project(project)?.grants;
        if resource.org().is_some_and(|org| !grants.contains_key(org)) {
            return Err(PRECONDITION.with("PROJECT-D8JxR", "Errors.Project.Grant.NotFound"));
        }
    }
    if zitadel.administrator(user, &resource).is_some() {
        return Err(EXISTS.with("ORG-poWwe", "Errors.Member.AlreadyExists"));
    }
    let stamp = zitadel.stamp(call.now);
    zitadel.appoint(user, resource, roles, stamp);
    call.created()
}

fn update(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let resource = Resource::read(call.part("resource"))?;
    let roles = resource.roles(call)?;
    let administrator = zitadel.administrator(call.text("userId"), &resource);
    let administrator = administrator.ok_or_else(|| NOT_FOUND.with("Org-D8JxR", "Errors.NotFound"))?;
    administrator.roles = roles;
    call.changed()
}

fn delete(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (user, resource) = (call.text("userId"), Resource::read(call.part("resource"))?);
    let removed =
        zitadel.administrators.extract_if(.., |each| each.user == user && each.resource == resource);
    call.deleted(removed.count() > 0)
}

fn list(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    zitadel.list(
        call,
        Style::New("administrators"),
        zitadel.administrators.iter().map(|item| Row { id: &item.user, name: "", stamp: &item.stamp, item }),
        |Row { id, item, .. }, name, by| match name {
            "inUserIdsFilter" => by.lists("ids", id),
            "userOrganizationId" => zitadel.user_org(id) == Some(by.text("id")),
            "role" => item.roles.iter().any(|role| role == by.text("roleKey")),
            _ => Resource::read(by).is_ok_and(|resource| resource == item.resource),
        },
        |Row { id, stamp, item, .. }| {
            let (kind, resource) = match &item.resource {
                Resource::Instance => ("instance", json!(true)),
                Resource::Org(org) => ("organization", json!({"id": org, "name": zitadel.org_name(org)})),
                Resource::Project(project) => ("project", json!(zitadel.project_summary(project))),
                Resource::Grant { project, org } => {
                    ("projectGrant", json!({"projectId": project, "grantedOrganizationId": org}))
                }
            };
            json!({"user": zitadel.user_summary(id), kind: resource, "roles": item.roles,
                   "creationDate": stamp.at, "changeDate": stamp.at})
        },
    )
}
