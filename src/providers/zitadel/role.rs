//! A project's roles, which ZITADEL lists only project by project.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, PROJECTS, Receipt};
use super::identity::{located, unmarked};
use super::listing::{List, Style};
use crate::kinds::zitadel::{ROLE, RoleKind};
use crate::model::{Error, Memo, Observation, Op, Probe, Single, Values, Write, Written};

pub const LIST: List = List {
    service: PROJECTS,
    method: "ListProjectRoles",
    style: Style::New("projectRoles"),
    order: "PROJECT_ROLE_FIELD_NAME_KEY",
};

#[derive(Deserialize)]
pub struct Role {
    pub key: String,
}

fn id(fields: &Values<RoleKind>) -> Result<String, Error> {
    Ok(format!("{}/{}", fields.need(ROLE.project)?, fields.need(ROLE.key)?))
}

async fn observe(api: &Api, memo: &Memo, probe: &Probe<RoleKind>) -> Result<Observation<RoleKind>, Error> {
    let (project, key) = (probe.fields.need(ROLE.project)?, probe.fields.need(ROLE.key)?);
    let fetch = api.list::<Role>(&LIST, json!({"projectId": project}), Vec::new());
    let roles = memo.once(format!("zitadel.roles/{project}"), fetch).await?;
    let object = unmarked(probe, &id(&probe.fields)?, located(probe));
    Ok(Observation::of(roles.iter().any(|role| role.key == key).then_some(object)))
}

pub struct Roles(pub Arc<Api>);

#[async_trait]
impl Single for Roles {
    type Kind = RoleKind;

    async fn read(&self, memo: &Memo, probe: &Probe<RoleKind>) -> Result<Observation<RoleKind>, Error> {
        observe(&self.0, memo, probe).await
    }

    async fn write(&self, write: &Write<RoleKind>) -> Result<Written<RoleKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
            Op::Update(_) => Ok(Written::default()),
        }
    }
}

impl Roles {
    async fn create(api: &Api, write: &Write<RoleKind>) -> Result<Written<RoleKind>, Error> {
        let key = write.fields.need(ROLE.key)?;
        let request =
            json!({"projectId": write.fields.need(ROLE.project)?, "roleKey": key, "displayName": key});
        api.create::<Receipt>(PROJECTS, "AddProjectRole", &request).await?;
        Ok(Written::id(id(&write.fields)?))
    }

    async fn delete(api: &Api, write: &Write<RoleKind>) -> Result<(), Error> {
        let request =
            json!({"projectId": write.fields.need(ROLE.project)?, "roleKey": write.fields.need(ROLE.key)?});
        api.delete(PROJECTS, "RemoveProjectRole", &request).await
    }
}
