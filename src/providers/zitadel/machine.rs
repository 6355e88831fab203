//! Machine users, which carry their mark in their description.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::api::{Api, USERS};
use super::identity::{is_candidate, located};
use super::listing::{List, Row, if_one};
use super::user::{self, User};
use crate::kinds::zitadel::{MACHINE, MachineKind};
use crate::model::{
    Claim, Error, Memo, Object, Observation, Op, Probe, RemoteId, Single, Update, Write, Written,
};

const DESCRIPTION_ROOM: usize = 500;

impl Row for User {
    const LIST: List = user::LIST;

    fn holder(&self) -> &str {
        &self.details.resource_owner
    }

    fn filters(orgs: &[&str]) -> Vec<Json> {
        let mut filters = if_one(orgs, |org| json!({"organizationIdQuery": {"organizationId": org}}));
        filters.push(json!({"typeQuery": {"type": "TYPE_MACHINE"}}));
        filters
    }
}

fn details(write: &Write<MachineKind>) -> Result<Json, Error> {
    Ok(json!({"name": write.fields.need(MACHINE.name)?, "description": write.mark.text(DESCRIPTION_ROOM)}))
}

pub struct Machines(pub Arc<Api>);

#[async_trait]
impl Single for Machines {
    type Kind = MachineKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<MachineKind>],
    ) -> Result<Vec<Observation<MachineKind>>, Error> {
        let api = &*self.0;
        let machines = api.index::<User, _>(probes, MACHINE.org).await?;
        let observe = |probe: &Probe<MachineKind>| {
            Observation::of(machines.of(probe).filter_map(|user| {
                let claim = probe.mark.claim(user.machine["description"].as_str());
                let found = matches!(claim, Claim::Ours { .. })
                    || is_candidate(probe, &user.user_id, MACHINE.name, &user.username);
                let fields = located(probe).with(MACHINE.name, user.username.as_str());
                found.then(|| Object::new(RemoteId::new(&user.user_id), claim, fields))
            }))
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn write(&self, write: &Write<MachineKind>) -> Result<Written<MachineKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl Machines {
    async fn create(api: &Api, write: &Write<MachineKind>) -> Result<Written<MachineKind>, Error> {
        let request = json!({"username": write.fields.need(MACHINE.name)?, "machine": details(write)?});
        user::create(api, write, MACHINE.org, request).await
    }

    async fn update(
        api: &Api,
        write: &Write<MachineKind>,
        update: &Update<MachineKind>,
    ) -> Result<Written<MachineKind>, Error> {
        let mut request = json!({"userId": write.id()?, "machine": details(write)?});
        if update.changes(MACHINE.name) {
            request["username"] = write.fields.need(MACHINE.name)?.into();
        }
        api.update(USERS, "UpdateUser", &request).await?;
        Ok(Written::default())
    }

    async fn delete(api: &Api, write: &Write<MachineKind>) -> Result<(), Error> {
        user::delete(api, write).await
    }
}
