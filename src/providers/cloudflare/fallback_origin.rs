//! A zone's one fallback origin.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::client::Client;
use super::custom_hostname::{ROUTE, without_saas};
use super::zone::Zone;
use crate::kinds::cloudflare::{FALLBACK_ORIGIN, FallbackOriginKind};
use crate::model::{
    Block, Claim, Condition, Error, Fault, Memo, Object, Observation, Op, Probe, RemoteId, Single, Write,
    Written,
};
use crate::providers::nullable;
use crate::redact::excerpt;

const DEPLOYMENT: Duration = Duration::from_secs(10 * 60);

#[derive(Deserialize)]
struct Live {
    #[serde(deserialize_with = "nullable")]
    origin: Option<String>,
    status: Option<String>,
    errors: Option<Vec<String>>,
}

fn path(zone: &Zone) -> String {
    zone.path(&format!("{ROUTE}/fallback_origin"))
}

pub struct FallbackOrigins(pub Arc<Client>);

impl FallbackOrigins {
    async fn fetch(&self, zone: &Zone) -> Result<Option<Live>, Error> {
        let reply = without_saas(self.0.get(&path(zone)).await?, zone)?;
        Ok(reply
            .found::<Live>(&[])?
            .filter(|live| live.origin.is_some() && live.status.as_deref() != Some("deleted")))
    }
}

#[async_trait]
impl Single for FallbackOrigins {
    type Kind = FallbackOriginKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<FallbackOriginKind>,
    ) -> Result<Observation<FallbackOriginKind>, Error> {
        let Some(zone) = self.0.zone_of(memo, &probe.fields, probe.record.as_ref()).await? else {
            return Ok(Observation::default());
        };
        let live = match self.fetch(&zone).await {
            Err(error) if error.fault == Fault::Blocked => {
                return Ok(Observation::default().unwritable(error.into()));
            }
            live => live?,
        };
        Ok(Observation::of(live.map(|live| {
            let fields =
                probe.fields.clone().with(FALLBACK_ORIGIN.origin, live.origin.map(|it| it.to_lowercase()));
            let mut object = Object::new(RemoteId::new(&zone.name), Claim::Unmarkable, fields);
            if let Some(status) = live.status.filter(|status| status != "active") {
                object.condition = Condition::Unfinished(format!("it is {}", excerpt(&status)));
            }
            Object { notes: zone.notes(), ..object }
        })))
    }

    async fn write(&self, write: &Write<FallbackOriginKind>) -> Result<Written<FallbackOriginKind>, Error> {
        let client = &self.0;
        let Some(zone) = client.zone_for(write).await? else { return Ok(Written::default()) };
        if let Op::Delete(_) = write.op {
            if let Some(other) =
                client.hostnames(&Memo::default(), &zone).await?.items.iter().find(|it| !it.is_leaving())
            {
                let reason = format!(
                    "the custom hostname {} still needs the fallback origin",
                    excerpt(&other.hostname)
                );
                let hint = format!(
                    "delete that hostname; or, to leave both, run `orgform state forget {}`",
                    write.address
                );
                return Err(Block::new(reason, hint).into());
            }
            client.delete(&path(&zone)).await?.deleted(&[])?;
            let gone = || async { Ok(self.fetch(&zone).await?.is_none().then(Written::default)) };
            return write.wait_for("the fallback origin to go", DEPLOYMENT, gone).await;
        }
        let origin = write.fields.need(FALLBACK_ORIGIN.origin)?;
        without_saas(client.put(&path(&zone), &json!({ "origin": origin })).await?, &zone)?.confirmed()?;
        write.checkpoint(zone.written(&zone.name)).await?;
        let is_active = || async {
            let live = self.fetch(&zone).await?.filter(|live| live.origin.as_deref() == Some(origin));
            if let Some(error) = live.iter().flat_map(|live| live.errors.iter().flatten()).next() {
                return Err(Error::new(format!(
                    "Cloudflare cannot use the fallback origin: {}",
                    excerpt(error)
                )));
            }
            Ok(live.filter(|live| live.status.as_deref() == Some("active")).map(|_| zone.written(&zone.name)))
        };
        write.wait_for("the fallback origin to be active", DEPLOYMENT, is_active).await
    }
}
