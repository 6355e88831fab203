//! Custom hostnames. Their certificates are validated over HTTP, so a customer adds one record and no more.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::{Client, PAGE};
use super::reply::Reply;
use super::zone::Zone;
use super::{Index, Listed};
use crate::http::escape;
use crate::kinds::cloudflare::{CUSTOM_HOSTNAME, CustomHostnameKind};
use crate::model::{
    Block, Claim, Condition, Error, Fault, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Room,
    Single, Values, Write, Written,
};
use crate::redact::excerpt;

pub const ROUTE: &str = "custom_hostnames";
const NO_SAAS: u64 = 1404;
const EXISTS: u64 = 1406;
const MISSING: u64 = 1436;

#[derive(Deserialize)]
pub struct Live {
    pub id: String,
    pub hostname: String,
    status: String,
    custom_origin_server: Option<String>,
    ssl: Option<Certificate>,
    ownership_verification: Option<Proof>,
    verification_errors: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Certificate {
    status: Option<String>,
    validation_errors: Option<Vec<Complaint>>,
}

#[derive(Deserialize)]
struct Complaint {
    message: Option<String>,
}

#[derive(Deserialize)]
struct Proof {
    name: Option<String>,
    value: Option<String>,
}

#[derive(Deserialize)]
struct Quota {
    used: usize,
    hard_cap: usize,
}

impl Listed for Live {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        vec![self.hostname.to_lowercase()]
    }
}

impl Live {
    pub fn is_leaving(&self) -> bool {
        matches!(self.status.as_str(), "pending_deletion" | "deleted")
    }

    fn certificate(&self) -> &str {
        self.ssl.as_ref().and_then(|ssl| ssl.status.as_deref()).unwrap_or("missing")
    }

    /// Cloudflare has stopped trying, and starts again only when it is asked to.
    fn has_lapsed(&self) -> bool {
        self.status == "moved"
            || self.certificate().ends_with("timed_out")
            || ["expired", "missing"].contains(&self.certificate())
    }

    fn wait(&self, fields: &Values<CustomHostnameKind>) -> Option<Block> {
        let is_active = matches!(self.status.as_str(), "active" | "active_redeploying");
        if is_active && matches!(self.certificate(), "active" | "pending_expiration") {
            return None;
        }
        let complaints = self.ssl.iter().flat_map(|ssl| ssl.validation_errors.iter().flatten());
        let mut said =
            self.verification_errors.iter().flatten().chain(complaints.filter_map(|it| it.message.as_ref()));
        let said = said.next().map(|text| format!(": {}", excerpt(text))).unwrap_or_default();
        let (host, status) =
            (excerpt(&self.hostname), excerpt(if is_active { self.certificate() } else { &self.status }));
        let subject = if is_active { format!("the certificate of {host}") } else { host };
        let hint = match is_active {
            true => "apply again in a few minutes; the org's other hosts answer meanwhile".to_owned(),
            false => {
                format!("{}, and then apply again; the org's other hosts answer meanwhile", request(fields))
            }
        };
        Some(Block::new(format!("{subject} is {status}{said}"), hint))
    }

    /// `unguardable` keeps the host shut whatever its status is.
    fn object(
        &self,
        zone: &Zone,
        fields: &Values<CustomHostnameKind>,
        unguardable: Option<Block>,
    ) -> Object<CustomHostnameKind> {
        let origin = self.custom_origin_server.as_deref().filter(|origin| !origin.is_empty());
        let live = (fields.clone().with(CUSTOM_HOSTNAME.hostname, self.hostname.to_lowercase()))
            .with(CUSTOM_HOSTNAME.origin, origin.or(fields.get(CUSTOM_HOSTNAME.target)));
        let proof =
            self.ownership_verification.as_ref().and_then(|it| it.name.as_ref().zip(it.value.as_ref()));
        let wait = unguardable.or_else(|| self.wait(fields));
        let mut object = Object::new(RemoteId::new(&self.id), Claim::Unmarkable, live);
        object.outputs = Outputs::new()
            .with(CUSTOM_HOSTNAME.active, wait.is_none())
            .with(CUSTOM_HOSTNAME.txt_record, proof.map(|(name, value)| format!("{name} TXT {value}")));
        object.withheld.extend(wait.map(|block| (CUSTOM_HOSTNAME.active.name().to_owned(), block)));
        if self.has_lapsed() {
            object.condition = Condition::Unfinished("Cloudflare has stopped validating it".to_owned());
        }
        Object { notes: zone.notes(), ..object }
    }
}

fn request(fields: &Values<CustomHostnameKind>) -> String {
    let [host, target] =
        [CUSTOM_HOSTNAME.hostname, CUSTOM_HOSTNAME.target].map(|it| fields.get(it).unwrap_or_default());
    format!("ask the customer to add `{host} CNAME {target}`")
}

/// Blocks where Cloudflare for SaaS is off.
pub fn without_saas(reply: Reply, zone: &Zone) -> Result<Reply, Block> {
    if !reply.has(&[NO_SAAS]) {
        return Ok(reply);
    }
    Err(Block::new(
        format!("Cloudflare for SaaS is not enabled for the zone {}", zone.name),
        "enable it in the dashboard under SSL/TLS, Custom Hostnames, and apply again",
    ))
}

impl Client {
    pub(super) async fn hostnames(&self, memo: &Memo, zone: &Zone) -> Result<Arc<Index<Live>>, Error> {
        let list = async {
            match self.list_in(zone, ROUTE, Some(PAGE)).await {
                Err(error) if error.fault == Fault::Refused => {
                    without_saas(self.get(&zone.path(ROUTE)).await?, zone)?;
                    Err(error)
                }
                listed => listed.map(Index::new),
            }
        };
        memo.once(format!("cloudflare {}", zone.path(ROUTE)), list).await
    }
}

pub struct Hostnames(pub Arc<Client>);

impl Hostnames {
    /// Cloudflare applies no Access application of the platform's to a host whose own zone is in the same account.
    fn unguardable(&self, fields: &Values<CustomHostnameKind>) -> Option<Block> {
        let host = fields.get(CUSTOM_HOSTNAME.hostname).filter(|_| fields.flag(CUSTOM_HOSTNAME.guarded))?;
        let zone = self.0.zones.holding(host)?;
        Some(Block::new(
            format!(
                "Access would not guard {host}, since its zone {} is in this Cloudflare account",
                zone.name
            ),
            format!("give the org `domain: {}` in place of `custom_hosts`", zone.name),
        ))
    }

    async fn room(&self, memo: &Memo, zone: &Zone) -> Result<Arc<Room>, Error> {
        let path = zone.path(&format!("{ROUTE}/quota"));
        let quota = memo
            .once(format!("cloudflare {path}"), async { self.0.get(&path).await?.result::<Quota>() })
            .await?;
        let hint = "remove some, or ask Cloudflare to raise the limit";
        Ok(Room::new(
            &format!("the zone {}", zone.name),
            quota.hard_cap,
            "custom hostnames",
            quota.used,
            hint,
        ))
    }
}

#[async_trait]
impl Single for Hostnames {
    type Kind = CustomHostnameKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<CustomHostnameKind>,
    ) -> Result<Observation<CustomHostnameKind>, Error> {
        let (fields, mut seen) = (&probe.fields, Observation::default());
        if let Some(zone) = self.0.zone_of(memo, fields, probe.record.as_ref()).await? {
            let all = match self.0.hostnames(memo, &zone).await {
                Err(error) if error.fault == Fault::Blocked => return Ok(seen.unwritable(error.into())),
                all => all?,
            };
            let found = all.candidates(probe, fields.need(CUSTOM_HOSTNAME.hostname)?).into_iter();
            let objects = found
                .filter(|live| !live.is_leaving())
                .map(|it| it.object(&zone, fields, self.unguardable(fields)));
            seen.objects = objects.collect();
            seen.outstanding =
                seen.objects.iter().flat_map(|object| object.withheld.values()).next().cloned();
            if seen.objects.is_empty() && probe.declared {
                seen.room = Some(self.room(memo, &zone).await?);
            }
        }
        if seen.objects.is_empty() && probe.declared {
            seen.warnings.push(request(fields));
        }
        Ok(seen)
    }

    async fn write(&self, write: &Write<CustomHostnameKind>) -> Result<Written<CustomHostnameKind>, Error> {
        let (client, fields) = (&self.0, &write.fields);
        let Some(zone) = client.zone_for(write).await? else { return Ok(Written::default()) };
        let one = || write.id().map(|id| zone.path(&format!("{ROUTE}/{}", escape(id.as_str()))));
        let ssl =
            ("ssl", json!({ "method": "http", "type": "dv", "settings": { "min_tls_version": "1.2" } }));
        let origin = ("custom_origin_server", json!(fields.get(CUSTOM_HOSTNAME.origin)));
        let reply = match &write.op {
            Op::Create => {
                client.admit(&client.new_certificates, write).await?;
                let is_far = fields.value(CUSTOM_HOSTNAME.origin) != fields.value(CUSTOM_HOSTNAME.target);
                let name = ("hostname", json!(fields.need(CUSTOM_HOSTNAME.hostname)?));
                let body = Json::from_iter([name, ssl].into_iter().chain(is_far.then_some(origin)));
                client.post(&zone.path(ROUTE), &body).await?
            }
            Op::Update(update) => {
                // Sending `ssl` starts the validation anew, which a host that works must be spared.
                let changes = [
                    (update.live.condition != Condition::Sound).then_some(ssl),
                    update.changes(CUSTOM_HOSTNAME.origin).then_some(origin),
                ];
                if changes.iter().all(Option::is_none) {
                    let Object { outputs, withheld, .. } = update.live.clone();
                    return Ok(Written { outputs, withheld, ..zone.written(update.live.id.as_str()) });
                }
                client.patch(&one()?, &Json::from_iter(changes.into_iter().flatten())).await?
            }
            Op::Delete(_) => {
                return client.delete(&one()?).await?.deleted(&[MISSING]).map(|()| Written::default());
            }
        };
        let live: Live = without_saas(reply, &zone)?.created(&[EXISTS])?;
        let Object { outputs, withheld, .. } = live.object(&zone, fields, self.unguardable(fields));
        Ok(Written { outputs, withheld, ..zone.written(live.id) })
    }
}
