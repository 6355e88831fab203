//! The base URI of the login app to which a client sends its users.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Map, Value as Json, json};

use super::api::Api;
use super::client::{Application, reconfigure, vanished};
use super::identity::{located, unmarked};
use crate::kinds::zitadel::{CLIENT_LOGIN, ClientLoginKind, OF_CLIENT};
use crate::model::{Error, Memo, Observation, Op, Probe, Single, Update, Write, Written};

pub struct ClientLogins(pub Arc<Api>);

async fn set_version(api: &Api, write: &Write<ClientLoginKind>, version: Json) -> Result<bool, Error> {
    let settings = Map::from_iter([("loginVersion".to_owned(), version)]);
    reconfigure(api, write.fields.need(OF_CLIENT.project)?, write.fields.need(OF_CLIENT.client)?, settings)
        .await
}

#[async_trait]
impl Single for ClientLogins {
    type Kind = ClientLoginKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<ClientLoginKind>],
    ) -> Result<Vec<Observation<ClientLoginKind>>, Error> {
        let api = &*self.0;
        let applications = api.index::<Application, _>(probes, OF_CLIENT.project).await?;
        let observe = |probe: &Probe<ClientLoginKind>| {
            let client = probe.fields.need(OF_CLIENT.client)?;
            let config = applications.of(probe).find(|app| app.application_id == client);
            let uri = config.and_then(|app| app.oidc()?["loginVersion"]["loginV2"]["baseUri"].as_str());
            let uri = uri.filter(|uri| !uri.is_empty());
            Ok(Observation::of(
                uri.map(|uri| unmarked(probe, client, located(probe).with(CLIENT_LOGIN.base_uri, uri))),
            ))
        };
        probes.iter().map(observe).collect()
    }

    async fn write(&self, write: &Write<ClientLoginKind>) -> Result<Written<ClientLoginKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl ClientLogins {
    async fn create(api: &Api, write: &Write<ClientLoginKind>) -> Result<Written<ClientLoginKind>, Error> {
        match set_version(
            api,
            write,
            json!({"loginV2": {"baseUri": write.fields.need(CLIENT_LOGIN.base_uri)?}}),
        )
        .await?
        {
            true => Ok(Written::id(write.fields.need(OF_CLIENT.client)?)),
            false => Err(vanished()),
        }
    }

    async fn update(
        api: &Api,
        write: &Write<ClientLoginKind>,
        _: &Update<ClientLoginKind>,
    ) -> Result<Written<ClientLoginKind>, Error> {
        Self::create(api, write).await
    }

    /// An update that names no login version returns the client to the instance's default.
    async fn delete(api: &Api, write: &Write<ClientLoginKind>) -> Result<(), Error> {
        set_version(api, write, Json::Null).await?;
        Ok(())
    }
}
