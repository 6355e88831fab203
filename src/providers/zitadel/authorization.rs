//! A user's roles in a project.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{AUTHORIZATIONS, Api};
use super::failure::{Cause, Failure, allowing};
use super::lifecycle::{Managed, as_set, located, unmarked};
use super::listing::{List, Named, Row, Style};
use crate::model::kinds::zitadel::AUTHORIZATION;
use crate::model::{Description, Error, Memo, Observation, Probe, Update, Write, Written};

#[derive(Deserialize)]
struct Authorization {
    id: String,
    user: Named,
    project: Named,
    organization: Named,
    #[serde(default)]
    roles: Vec<Role>,
}

#[derive(Deserialize)]
struct Role {
    key: String,
}

impl Row for Authorization {
    const LIST: List = List {
        service: AUTHORIZATIONS,
        method: "ListAuthorizations",
        style: Style::New("authorizations"),
        order: "AUTHORIZATION_FIELD_NAME_ID",
    };

    fn holder(&self) -> &str {
        &self.user.id
    }

    fn filters(users: &[&str]) -> Vec<Json> {
        vec![json!({"inUserIds": {"ids": users}})]
    }
}

/// An authorization that holds roles which its organization is not granted.
pub struct Excess {
    id: String,
    allowed: Vec<String>,
    pub roles: Vec<String>,
}

/// The authorizations that `org` has given in `project` with roles beyond `granted`.
pub async fn beyond(api: &Api, project: &str, org: &str, granted: &[String]) -> Result<Vec<Excess>, Error> {
    let filters = vec![json!({"projectId": {"id": project}}), json!({"organizationId": {"id": org}})];
    let all: Vec<Authorization> = api.list(&Authorization::LIST, json!({}), filters).await?;
    let given = all.into_iter().filter(|each| each.project.id == project && each.organization.id == org);
    let split = |each: Authorization| {
        let (allowed, roles) =
            each.roles.into_iter().map(|role| role.key).partition(|key| granted.contains(key));
        Excess { id: each.id, allowed, roles }
    };
    Ok(given.map(split).filter(|excess| !excess.roles.is_empty()).collect())
}

impl Excess {
    pub async fn withdraw(&self, api: &Api) -> Result<(), Error> {
        let request = json!({"id": self.id, "roleKeys": self.allowed});
        Ok(allowing(Cause::NotFound, api.call(AUTHORIZATIONS, "UpdateAuthorization", &request).await)?)
    }
}

pub struct Authorizations;

#[async_trait]
impl Managed for Authorizations {
    fn kind(&self) -> &'static Description {
        &AUTHORIZATION
    }

    async fn read(&self, api: &Api, _: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        let all = api.index::<Authorization>(probes, "user").await?;
        let observe = |probe: &Probe| {
            let (project, org) = (probe.fields.text("project")?, probe.fields.text("org")?);
            let found =
                all.of(probe).filter(|each| each.project.id == project && each.organization.id == org);
            Ok(Observation::of(found.map(|each| {
                let roles: Vec<String> = each.roles.iter().map(|role| role.key.clone()).collect();
                unmarked(probe, &each.id, located(probe).with("roles", as_set(probe, "roles", &roles)))
            })))
        };
        probes.iter().map(observe).collect()
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        let fields = &write.fields;
        let request = json!({"userId": fields.text("user")?, "projectId": fields.text("project")?,
                             "organizationId": fields.text("org")?, "roleKeys": fields.texts("roles")?});
        let created: Named = api.create(AUTHORIZATIONS, "CreateAuthorization", &request).await?;
        Ok(Written::id(created.id))
    }

    async fn update(&self, api: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        if update.changed.contains("roles") {
            let request = json!({"id": write.id()?, "roleKeys": write.fields.texts("roles")?});
            api.update(AUTHORIZATIONS, "UpdateAuthorization", &request).await?;
        }
        Ok(Written::default())
    }

    async fn delete(&self, api: &Api, write: &Write) -> Result<(), Failure> {
        api.delete(AUTHORIZATIONS, "DeleteAuthorization", &json!({"id": write.id()?})).await
    }
}
