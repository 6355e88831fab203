//! The platform's tunnel.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::Listed;
use super::client::Client;
use crate::http::escape;
use crate::kinds::cloudflare::{TUNNEL, TunnelKind};
use crate::model::{
    Block, Claim, Condition, Error, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Single, Value,
    Values, Write, Written,
};

const EXISTS: u64 = 1013;
const CONNECTED: u64 = 1022;
/// How long stopped connectors get to disappear, and a new tunnel to show in reads.
pub const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Deserialize)]
struct Live {
    id: String,
    name: String,
    deleted_at: Option<String>,
    config_src: Option<String>,
    token: Option<String>,
}

impl Listed for Live {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        vec![self.name.clone()]
    }
}

pub fn path(client: &Client, id: &str, rest: &str) -> String {
    client.path(&format!("cfd_tunnel/{}{rest}", escape(id)))
}

pub async fn exists(client: &Client, id: &str) -> Result<bool, Error> {
    let live: Option<Live> = client.get(&path(client, id, "")).await?.found(&[])?;
    Ok(live.is_some_and(|live| live.deleted_at.is_none()))
}

fn outputs(token: String) -> Outputs<TunnelKind> {
    Values::new().with(TUNNEL.token, Value::secret(token))
}

pub struct Tunnels(pub Arc<Client>);

impl Tunnels {
    async fn object(&self, live: &Live, probe: &Probe<TunnelKind>) -> Result<Object<TunnelKind>, Error> {
        let fields = Values::new().with(TUNNEL.name, live.name.as_str());
        let mut object = Object::new(RemoteId::new(&live.id), Claim::Unmarkable, fields);
        if !probe.declared {
            return Ok(object);
        }
        let reply = self.0.get(&path(&self.0, &live.id, "/token")).await?;
        let recorded = probe.record.as_ref().filter(|record| record.id.as_ref() == Some(&object.id));
        object.outputs = match recorded.and_then(|record| record.outputs.value(TUNNEL.token)) {
            // A token that may only read is enough for a plan, and is not shown this secret.
            Some(token) if reply.response.status == 403 => Values::new().with(TUNNEL.token, token.clone()),
            _ => outputs(reply.result()?),
        };
        Ok(object)
    }

    async fn remove(&self, write: &Write<TunnelKind>) -> Result<(), Error> {
        let id = write.id()?.as_str();
        let attempt = || async {
            let reply = self.0.delete(&path(&self.0, id, "")).await?;
            if reply.has(&[CONNECTED]) { Ok(None) } else { reply.deleted(&[]).map(Some) }
        };
        if attempt().await?.is_some() {
            return Ok(());
        }
        // Cloudflare goes on counting the connections of a stopped connector until they are cleaned up.
        write.journal.note("waiting for the tunnel's connectors to go");
        self.0.delete(&path(&self.0, id, "/connections")).await?.deleted(&[])?;
        write.wait_up_to("the tunnel's connectors to go", PATIENCE, attempt).await?.ok_or_else(|| {
            let hint = "stop every cloudflared that runs it, then run the command again";
            Block::new("the tunnel still has a running connector", hint).into()
        })
    }
}

#[async_trait]
impl Single for Tunnels {
    type Kind = TunnelKind;

    async fn read(&self, memo: &Memo, probe: &Probe<TunnelKind>) -> Result<Observation<TunnelKind>, Error> {
        let tunnels = self.0.index::<Live>(memo, "cfd_tunnel?is_deleted=false").await?;
        let found = tunnels.candidates(probe, probe.fields.need(TUNNEL.name)?);
        let mut observation = Observation::default();
        for live in found.into_iter().filter(|live| live.deleted_at.is_none()) {
            let mut object = self.object(live, probe).await?;
            if live.config_src.as_deref() == Some("local") {
                let reason = format!("the tunnel `{}` takes its rules from a file on its host", live.name);
                object.condition = Condition::Unfinished(reason.clone());
                observation = observation.unwritable(Block::new(
                    reason,
                    "migrate it to remote management in the dashboard, or rename it",
                ));
            }
            observation.objects.push(object);
        }
        Ok(observation)
    }

    async fn write(&self, write: &Write<TunnelKind>) -> Result<Written<TunnelKind>, Error> {
        let name = write.fields.need(TUNNEL.name)?;
        match &write.op {
            Op::Create => {
                let body = json!({"name": name, "config_src": "cloudflare"});
                let live: Live = self.0.post(&self.0.path("cfd_tunnel"), &body).await?.created(&[EXISTS])?;
                let token = match live.token {
                    Some(token) => token,
                    None => {
                        write.checkpoint(Written::id(&live.id)).await?;
                        let path = path(&self.0, &live.id, "/token");
                        let fetch = || async { self.0.get(&path).await?.found(&[]) };
                        write.wait_for("the tunnel's token", PATIENCE, fetch).await?
                    }
                };
                Ok(Written { outputs: outputs(token), ..Written::id(live.id) })
            }
            Op::Update(update) => {
                if !update.changed.is_empty() {
                    let path = path(&self.0, update.live.id.as_str(), "");
                    self.0.patch(&path, &json!({"name": name})).await?.result::<Live>()?;
                }
                Ok(Written { outputs: update.live.outputs.clone(), ..Written::default() })
            }
            Op::Delete(_) => self.remove(write).await.map(|()| Written::default()),
        }
    }
}
