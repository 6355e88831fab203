//! Machine users, which carry their mark in their description.

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::api::{Api, USERS};
use super::failure::Failure;
use super::lifecycle::{Managed, is_candidate, located};
use super::listing::{List, Row, if_one};
use super::user::{self, User};
use crate::model::kinds::zitadel::MACHINE;
use crate::model::{
    Claim, Description, Error, Memo, Object, Observation, Probe, RemoteId, Update, Write, Written,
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

fn details(write: &Write) -> Result<Json, Error> {
    Ok(json!({"name": write.fields.text("name")?, "description": write.mark.text(DESCRIPTION_ROOM)}))
}

pub struct Machines;

#[async_trait]
impl Managed for Machines {
    fn kind(&self) -> &'static Description {
        &MACHINE
    }

    async fn read(&self, api: &Api, _: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        let machines = api.index::<User>(probes, "org").await?;
        let observe = |probe: &Probe| {
            Observation::of(machines.of(probe).filter_map(|user| {
                let claim = probe.mark.claim(user.machine["description"].as_str());
                let found = matches!(claim, Claim::Ours { .. })
                    || is_candidate(probe, &user.user_id, "name", &user.username);
                let fields = located(probe).with("name", user.username.as_str());
                found.then(|| Object::new(RemoteId::new(&user.user_id), claim, fields))
            }))
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        let request = json!({"username": write.fields.text("name")?, "machine": details(write)?});
        user::create(api, write, request).await
    }

    async fn update(&self, api: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        let mut request = json!({"userId": write.id()?, "machine": details(write)?});
        if update.changed.contains("name") {
            request["username"] = write.fields.text("name")?.into();
        }
        api.update(USERS, "UpdateUser", &request).await?;
        Ok(Written::default())
    }

    async fn delete(&self, api: &Api, write: &Write) -> Result<(), Failure> {
        user::delete(api, write).await
    }
}
