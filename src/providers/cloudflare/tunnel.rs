//! The platform's tunnel.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::json;

use super::Listed;
use super::client::Client;
use crate::http::escape;
use crate::kinds::cloudflare::{TUNNEL, TunnelKind};
use crate::model::{
    Block, Claim, Condition, Error, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Renewal, Single,
    Value, Values, Write, Written,
};
use crate::providers::Settings;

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
    status: Option<String>,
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

/// Cloudflare's word for the state of the tunnel's connections, such as `healthy` or `down`.
pub async fn status(settings: &Settings, id: &str) -> Result<String, Error> {
    let client = Client::new(settings)?;
    let live: Option<Live> = client.get(&path(&client, id, "")).await?.found(&[])?;
    let live = live.filter(|live| live.deleted_at.is_none());
    Ok(live.map_or_else(|| "gone".to_owned(), |live| live.status.unwrap_or_else(|| "unknown".to_owned())))
}

/// Without an earlier `seed`, the token is the seed too.
fn outputs(token: Value, seed: Option<&Value>) -> Outputs<TunnelKind> {
    Values::new().with(TUNNEL.proof_seed, seed.unwrap_or(&token).clone()).with(TUNNEL.token, token)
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
        let token = match recorded.and_then(|record| record.outputs.value(TUNNEL.token)) {
            // A token that may only read is enough for a plan, and is not shown this secret.
            Some(token) if reply.response.status == 403 => token.clone(),
            _ => Value::secret(reply.result::<String>()?),
        };
        object.outputs = outputs(token, recorded.and_then(|record| record.outputs.value(TUNNEL.proof_seed)));
        Ok(object)
    }

    /// A connector that runs stays connected under the old secret, unless its connections are ended.
    async fn renew(&self, write: &Write<TunnelKind>, renewal: Renewal) -> Result<Written<TunnelKind>, Error> {
        let (client, id, old) = (&self.0, write.id()?.as_str(), &write.record.outputs);
        let secret = Value::secret(STANDARD.encode(rand::random::<[u8; 32]>())).expose_text();
        client.patch(&path(client, id, ""), &json!({"tunnel_secret": secret})).await?.result::<Live>()?;
        if renewal == Renewal::AfterLeak {
            client.delete(&path(client, id, "/connections")).await?.deleted(&[])?;
        }
        let token_path = path(client, id, "/token");
        let fetch = || async {
            let token = client.get(&token_path).await?.found::<String>(&[])?;
            Ok(token.filter(|token| old.get(TUNNEL.token) != Some(token)))
        };
        let token = Value::secret(write.wait_for("the tunnel's new token", PATIENCE, fetch).await?);
        let seed = old.value(TUNNEL.proof_seed).filter(|_| renewal == Renewal::Routine);
        Ok(Written { outputs: outputs(token, seed), ..Written::default() })
    }

    async fn remove(&self, write: &Write<TunnelKind>) -> Result<(), Error> {
        let id = write.id()?.as_str();
        let attempt = || async {
            let reply = self.0.delete(&path(&self.0, id, "")).await?;
            if reply.has(&[CONNECTED]) { Ok(None) } else { reply.deleted(&[]).map(Some) }
        };
        // Cloudflare goes on counting the connections of a stopped connector until they are cleaned up.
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
                Ok(Written { outputs: outputs(Value::secret(token), None), ..Written::id(live.id) })
            }
            Op::Update(update) if let Some(renewal) = update.renewal => self.renew(write, renewal).await,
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
