//! The routes that send a zone's requests to Workers.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::client::Client;
use super::reply::Identified;
use super::worker::Script;
use super::{Index, Listed};
use crate::http::escape;
use crate::kinds::cloudflare::{IN_ZONE, WORKER_ROUTE, WorkerRouteKind};
use crate::model::{
    Claim, Error, Mark, Memo, Object, Observation, Op, Probe, RemoteId, Single, Values, Write, Written,
};

const MISSING: u64 = 10009;
const EXISTS: u64 = 10020;
const ROUTES: &str = "workers/routes";

#[derive(Deserialize)]
struct Live {
    id: String,
    pattern: String,
    script: Option<String>,
}

impl Live {
    /// The host ignores case and the path does not.
    fn pattern(&self) -> String {
        let (host, path) = self.pattern.split_at(self.pattern.find('/').unwrap_or(self.pattern.len()));
        host.to_lowercase() + path
    }
}

impl Listed for Live {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        vec![self.pattern()]
    }
}

pub struct Routes(pub Arc<Client>);

impl Routes {
    /// A route has no place for a mark. Without a record, it is known by the Worker that it leads to.
    async fn claim(&self, memo: &Memo, probe: &Probe<WorkerRouteKind>, live: &Live) -> Result<Claim, Error> {
        let Some(script) = live.script.as_ref().filter(|_| probe.record.is_none()) else {
            return Ok(Claim::Unmarkable);
        };
        let scripts = self.0.scripts(memo).await?;
        let labels = scripts.get(script).map(Script::labels).unwrap_or_default();
        // The routes of an adopted Worker may be older than the adoption.
        Ok(match probe.mark.is_sibling(&labels) && !Mark::says_adopted(&labels) {
            true => Claim::Ours { intent: None, adopted: false, outdated: false },
            false => Claim::Unmarkable,
        })
    }
}

#[async_trait]
impl Single for Routes {
    type Kind = WorkerRouteKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<WorkerRouteKind>,
    ) -> Result<Observation<WorkerRouteKind>, Error> {
        let mut observation = Observation::default();
        let Some(zone) = self.0.zone_of(memo, &probe.fields, probe.record.as_ref()).await? else {
            return Ok(observation);
        };
        let list = async { Ok(Index::<Live>::new(self.0.list_in(&zone, ROUTES, None).await?)) };
        let routes = memo.once(format!("cloudflare {}", zone.path(ROUTES)), list).await?;
        for live in routes.candidates(probe, probe.fields.need(WORKER_ROUTE.pattern)?) {
            let fields = Values::new()
                .with(IN_ZONE.zone, probe.fields.need(IN_ZONE.zone)?)
                .with(WORKER_ROUTE.pattern, live.pattern())
                .with(WORKER_ROUTE.script, live.script.clone());
            let object = Object::new(RemoteId::new(&live.id), self.claim(memo, probe, live).await?, fields);
            observation.objects.push(Object { notes: zone.notes(), ..object });
        }
        Ok(observation)
    }

    async fn write(&self, write: &Write<WorkerRouteKind>) -> Result<Written<WorkerRouteKind>, Error> {
        let Some(zone) = self.0.zone_for(write).await? else { return Ok(Written::default()) };
        let one = || write.id().map(|id| zone.path(&format!("{ROUTES}/{}", escape(id.as_str()))));
        let [pattern, script] =
            [WORKER_ROUTE.pattern, WORKER_ROUTE.script].map(|field| write.fields.get(field));
        let body = json!({"pattern": pattern, "script": script});
        let reply = match write.op {
            Op::Create => self.0.post(&zone.path(ROUTES), &body).await?,
            Op::Update(_) => self.0.put(&one()?, &body).await?,
            Op::Delete(_) => {
                return self.0.delete(&one()?).await?.deleted(&[MISSING]).map(|()| Written::default());
            }
        };
        Ok(zone.written(reply.created::<Identified>(&[EXISTS])?.id))
    }
}
