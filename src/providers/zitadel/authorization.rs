//! A user's roles in a project.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{AUTHORIZATIONS, Api};
use super::failure::{Cause, allowing};
use super::identity::{as_set, located, unmarked};
use super::listing::{List, Named, Row, Style};
use crate::kinds::zitadel::{AUTHORIZATION, AuthorizationKind};
use crate::model::{Error, Memo, Observation, Op, Probe, Single, Update, Write, Written};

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

/// The roles that `org` has given to the user, by the project's id.
pub async fn of_user(api: &Api, user: &str, org: &str) -> Result<Vec<(String, Vec<String>)>, Error> {
    let all: Vec<Authorization> =
        api.list(&Authorization::LIST, json!({}), Authorization::filters(&[user])).await?;
    let given = all.into_iter().filter(|each| each.user.id == user && each.organization.id == org);
    Ok(given.map(|each| (each.project.id, each.roles.into_iter().map(|role| role.key).collect())).collect())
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

pub struct Authorizations(pub Arc<Api>);

#[async_trait]
impl Single for Authorizations {
    type Kind = AuthorizationKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<AuthorizationKind>],
    ) -> Result<Vec<Observation<AuthorizationKind>>, Error> {
        let api = &*self.0;
        let all = api.index::<Authorization, _>(probes, AUTHORIZATION.user).await?;
        let observe = |probe: &Probe<AuthorizationKind>| {
            let (project, org) =
                (probe.fields.need(AUTHORIZATION.project)?, probe.fields.need(AUTHORIZATION.org)?);
            let found =
                all.of(probe).filter(|each| each.project.id == project && each.organization.id == org);
            Ok(Observation::of(found.map(|each| {
                let roles: Vec<String> = each.roles.iter().map(|role| role.key.clone()).collect();
                unmarked(
                    probe,
                    &each.id,
                    located(probe).with(AUTHORIZATION.roles, as_set(probe, AUTHORIZATION.roles, &roles)),
                )
            })))
        };
        probes.iter().map(observe).collect()
    }

    async fn write(&self, write: &Write<AuthorizationKind>) -> Result<Written<AuthorizationKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl Authorizations {
    async fn create(
        api: &Api,
        write: &Write<AuthorizationKind>,
    ) -> Result<Written<AuthorizationKind>, Error> {
        let fields = &write.fields;
        let request = json!({"userId": fields.need(AUTHORIZATION.user)?, "projectId": fields.need(AUTHORIZATION.project)?,
                             "organizationId": fields.need(AUTHORIZATION.org)?, "roleKeys": fields.list(AUTHORIZATION.roles)});
        let created: Named = api.create(AUTHORIZATIONS, "CreateAuthorization", &request).await?;
        Ok(Written::id(created.id))
    }

    async fn update(
        api: &Api,
        write: &Write<AuthorizationKind>,
        update: &Update<AuthorizationKind>,
    ) -> Result<Written<AuthorizationKind>, Error> {
        if update.changes(AUTHORIZATION.roles) {
            let request = json!({"id": write.id()?, "roleKeys": write.fields.list(AUTHORIZATION.roles)});
            api.update(AUTHORIZATIONS, "UpdateAuthorization", &request).await?;
        }
        Ok(Written::default())
    }

    async fn delete(api: &Api, write: &Write<AuthorizationKind>) -> Result<(), Error> {
        api.delete(AUTHORIZATIONS, "DeleteAuthorization", &json!({"id": write.id()?})).await
    }
}
