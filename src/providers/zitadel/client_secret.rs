//! Client secrets. A client has exactly one, so minting the next is what revokes the last.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::api::{APPLICATIONS, Api};
use super::identity::{chosen_id, is_recorded_place, located, unmarked};
use crate::kinds::zitadel::{CLIENT_SECRET, ClientSecretKind, OF_CLIENT};
use crate::model::{Error, Memo, Observation, Op, Outputs, Probe, Single, Value, Write, Written};

pub struct ClientSecrets(pub Arc<Api>);

#[async_trait]
impl Single for ClientSecrets {
    type Kind = ClientSecretKind;

    /// ZITADEL tells nothing about a secret, so the recorded one counts as live.
    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<ClientSecretKind>],
    ) -> Result<Vec<Observation<ClientSecretKind>>, Error> {
        let observe = |probe: &Probe<ClientSecretKind>| {
            let recorded = probe.recorded_id().filter(|_| is_recorded_place(probe));
            Observation::of(recorded.map(|id| unmarked(probe, id.as_str(), located(probe))))
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn write(&self, write: &Write<ClientSecretKind>) -> Result<Written<ClientSecretKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(_) | Op::Delete(_) => Ok(Written::default()),
        }
    }
}

impl ClientSecrets {
    async fn create(api: &Api, write: &Write<ClientSecretKind>) -> Result<Written<ClientSecretKind>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Generated {
            client_secret: String,
        }
        let id = chosen_id(write)?;
        let request = json!({"projectId": write.fields.need(OF_CLIENT.project)?, "applicationId": write.fields.need(OF_CLIENT.client)?});
        let generated: Generated = api.create(APPLICATIONS, "GenerateClientSecret", &request).await?;
        let outputs = Outputs::new().with(CLIENT_SECRET.secret, Value::secret(generated.client_secret));
        Ok(Written { outputs, ..Written::id(id) })
    }
}
