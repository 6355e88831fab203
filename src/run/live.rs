//! `status --live`: what is down now. It takes no lease, and each vendor's trouble is only that vendor's.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use url::Url;

use super::Workspace;
use super::inspect::RunningRelease;
use super::logs::WITH_CONTAINERS;
use crate::http::{Http, Method, Resend};
use crate::kinds::cloudflare::{CUSTOM_HOSTNAME, TUNNEL};
use crate::kinds::coolify::{
    APP, AppKind, BACKUP, DEPLOYMENT, SERVICE, ServiceKind, VERIFY, VerifyKind, deployment_of,
};
use crate::kinds::lifecycle::Lifecycle;
use crate::model::{Address, Error, Record, Records, ScopeName, Values};
use crate::providers::{self, Containers, DumpState, Operations, Settings};
use crate::state::Document;

const HEALTHY: &str = "healthy";
const ORGS_AT_ONCE: usize = 32;
const LONGEST_FETCH: Duration = Duration::from_secs(10);

#[derive(Serialize)]
pub struct Live {
    pub scopes: Vec<OrgHealth>,
    /// Cloudflare's word for it, where there is a tunnel and Cloudflare answered.
    pub tunnel: Option<String>,
    /// Why a vendor could not be asked.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Healthy,
    /// Nothing is known to be wrong, but a vendor did not answer.
    Unknown,
    Unhealthy,
}

#[derive(Serialize)]
pub struct OrgHealth {
    pub scope: ScopeName,
    pub health: Health,
    pub lifecycle: &'static str,
    pub release: Option<RunningRelease>,
    pub containers: Vec<ContainerHealth>,
    pub urls: Vec<UrlHealth>,
    pub backups: Vec<BackupHealth>,
    pub keys: Vec<KeyHealth>,
}

#[derive(Serialize)]
pub struct ContainerHealth {
    pub name: String,
    pub status: String,
    pub health: Health,
}

#[derive(Serialize)]
pub struct UrlHealth {
    pub url: String,
    /// `None` where there was no answer.
    pub status: Option<u16>,
    pub milliseconds: u128,
    pub health: Health,
}

#[derive(Serialize)]
pub struct BackupHealth {
    pub database: String,
    pub at: Option<Timestamp>,
    /// `done`, `running`, `failed`, `overdue`, `none yet` or `off`.
    pub state: &'static str,
    pub health: Health,
}

#[derive(Serialize)]
pub struct KeyHealth {
    pub name: String,
    pub due: Timestamp,
    pub health: Health,
}

fn healthy_if(is_well: bool) -> Health {
    if is_well { Health::Healthy } else { Health::Unhealthy }
}

impl Live {
    pub fn is_unhealthy(&self) -> bool {
        self.scopes.iter().any(|org| org.health == Health::Unhealthy)
            || self.tunnel.as_ref().is_some_and(|it| it != HEALTHY)
    }
}

impl Workspace {
    pub async fn live(&self, named: &[ScopeName]) -> Result<Live, Error> {
        let (scopes, platform) = (self.select(named).await?, ScopeName::platform());
        let documents = self.peek(&scopes.iter().chain([&platform]).cloned().collect()).await?;
        documents.iter().try_for_each(|(scope, document)| self.check_bindings(scope, document))?;
        let settings = self.client_settings().await?;
        let (coolify, http) = (Operations::new(&settings), Http::new(&settings.network, "the host", &[]));
        let applied = documents.iter().filter(|(scope, it)| scopes.contains(scope) && !it.records.is_empty());
        let orgs =
            stream::iter(applied).map(|(scope, document)| self.examine(scope, document, &coolify, &http));
        let both = async {
            futures::join!(
                orgs.buffered(ORGS_AT_ONCE).collect::<Vec<_>>(),
                tunnel(&settings, documents.get(&platform))
            )
        };
        let (orgs, tunnel) = self.unless_interrupted(both).await?;

        let (scopes, errors): (Vec<_>, Vec<_>) = orgs.into_iter().unzip();
        let errors = errors.into_iter().flatten().chain(tunnel.as_ref().err().cloned());
        let errors: BTreeMap<_, _> = errors.map(|error| (error.message.clone(), error)).collect();
        Ok(Live { scopes, tunnel: tunnel.ok().flatten(), errors: errors.into_values().collect() })
    }

    async fn examine(
        &self,
        scope: &ScopeName,
        document: &Document,
        coolify: &Result<Operations, Error>,
        http: &Http,
    ) -> (OrgHealth, Option<Error>) {
        let records = &document.records;
        let (mut containers, mut backups, mut urls, mut trouble) = (Vec::new(), Vec::new(), Vec::new(), None);
        for (address, record) in records {
            let Some((section, _)) = WITH_CONTAINERS.iter().find(|(_, kind)| address.kind.is(kind)) else {
                continue;
            };
            let deployment = records.get(&deployment_of(scope, section, &address.name));
            let is_meant_to_stop = deployment.is_some_and(|it| DEPLOYMENT.is_stopped(it));
            let seen = match (coolify, &record.id) {
                (Ok(coolify), Some(id)) => coolify.containers(section, id.as_str()).await,
                (Ok(_), None) => Ok(None),
                (Err(error), _) => Err(error.clone()),
            };
            let (status, health) = match &seen {
                Ok(Some(seen)) => (
                    seen.status.clone(),
                    healthy_if(if is_meant_to_stop { seen.is_stopped } else { seen.is_healthy }),
                ),
                Ok(None) => ("missing".to_owned(), Health::Unhealthy),
                Err(error) => {
                    trouble = Some(error.clone());
                    ("unknown".to_owned(), Health::Unknown)
                }
            };
            containers.push(ContainerHealth { name: format!("{section}.{}", address.name), status, health });
            let schedule =
                records.get(&Address::new(scope, &BACKUP, &address.name)).filter(|_| *section == "databases");
            if let (Some(schedule), Ok(Some(seen))) = (schedule, &seen) {
                backups.push(backup_health(&address.name, schedule, seen, is_meant_to_stop));
            }
            urls.extend(public_url(address, record, records).filter(|_| !is_meant_to_stop));
        }
        let urls =
            futures::future::join_all(urls.into_iter().map(|(url, is_strict)| visit(http, url, is_strict)))
                .await;
        let keys = self.keys_due(records);
        let all = (containers.iter().map(|it| it.health))
            .chain(urls.iter().map(|it| it.health))
            .chain(backups.iter().map(|it| it.health))
            .chain(keys.iter().map(|it| it.health));
        let org = OrgHealth {
            scope: scope.clone(),
            health: all.max().unwrap_or(Health::Healthy),
            lifecycle: self
                .files
                .project
                .scopes
                .get(scope)
                .map_or(Lifecycle::Active, |it| it.stage())
                .as_str(),
            release: RunningRelease::of(document),
            containers,
            urls,
            backups,
            keys,
        };
        (org, trouble)
    }

    /// Soonest first. A key that is past its time needs an apply, which renews it.
    fn keys_due(&self, records: &Records) -> Vec<KeyHealth> {
        let due = |(address, record): (&Address, &Record)| {
            let key = self.files.expanded.desired.resources.get(address)?;
            let due = record.created_at.checked_add(key.renew_after?).ok()?;
            Some(KeyHealth { name: key.declared.clone(), due, health: healthy_if(due > Timestamp::now()) })
        };
        let mut all = Vec::from_iter(records.iter().filter_map(due));
        all.sort_by_key(|key| key.due);
        all
    }
}

/// The status of the first tunnel that is not healthy, with its name where there are several.
async fn tunnel(settings: &Settings, platform: Option<&Document>) -> Result<Option<String>, Error> {
    let records = platform.into_iter().flat_map(|document| &document.records);
    let tunnels = records.filter(|(address, _)| address.kind.is(&TUNNEL));
    let tunnels =
        Vec::from_iter(tunnels.filter_map(|(address, record)| Some((&address.name, record.id.as_ref()?))));
    let mut status = None;
    for (name, id) in &tunnels {
        match providers::tunnel_status(settings, id.as_str()).await? {
            unwell if unwell != HEALTHY && tunnels.len() > 1 => {
                return Ok(Some(format!("{unwell} ({name})")));
            }
            own => status = Some(own),
        }
    }
    Ok(status)
}

/// The URL to try, and whether it is one that must answer with success. Any other may well be a 404 or a sign-in.
fn public_url(address: &Address, record: &Record, records: &Records) -> Option<(Url, bool)> {
    let verify =
        records.get(&Address::new(&address.scope, &VERIFY, &address.name)).filter(|_| address.kind.is(&APP));
    if let Some(verify) = verify {
        return Some((Values::<VerifyKind>::of(&verify.fields).get(VERIFY.url)?.parse().ok()?, true));
    }
    let service = Values::<ServiceKind>::of(&record.fields);
    let hosts = match service.under(SERVICE.hosts).next() {
        Some((container, _)) => service.list(SERVICE.hosts.at(container)),
        None => Values::<AppKind>::of(&record.fields).list(APP.hosts),
    };
    // Whether a custom host answers is up to its customer.
    let is_custom = |url: &Url| {
        url.host_str()
            .is_some_and(|host| records.contains_key(&Address::new(&address.scope, &CUSTOM_HOSTNAME, host)))
    };
    let mut url = hosts.iter().filter_map(|host| host.parse::<Url>().ok()).min_by_key(is_custom)?;
    // A port in one of Coolify's domains is the container's.
    url.set_port(None).ok()?;
    Some((url, false))
}

async fn visit(http: &Http, url: Url, is_strict: bool) -> UrlHealth {
    let started = Instant::now();
    let reply =
        http.send(Method::GET, &url, Resend::ByCaller, |request| request.timeout(LONGEST_FETCH)).await;
    let status = reply.ok().map(|reply| reply.status);
    let health = healthy_if(status.is_some_and(|status| status < if is_strict { 300 } else { 500 }));
    UrlHealth { url: url.into(), status, milliseconds: started.elapsed().as_millis(), health }
}

fn backup_health(database: &str, record: &Record, seen: &Containers, is_archived: bool) -> BackupHealth {
    let latest = seen.backups.iter().filter_map(|(_, dump)| dump.as_ref()).max_by_key(|dump| dump.at);
    let since = latest.map_or(record.created_at, |dump| dump.at);
    let allowed = seen.backups.iter().map(|(schedule, _)| longest_gap(schedule)).min();
    let (state, is_well) = match (latest.map(|dump| dump.state), allowed) {
        (_, None) => ("off", false),
        (Some(DumpState::Failed), _) => ("failed", false),
        (_, Some(gap)) if !is_archived && Timestamp::now().duration_since(since) > gap => ("overdue", false),
        (Some(DumpState::Running), _) => ("running", true),
        (Some(DumpState::Done), _) => ("done", true),
        (None, _) => ("none yet", true),
    };
    BackupHealth {
        database: database.to_owned(),
        at: latest.map(|dump| dump.at),
        state,
        health: healthy_if(is_well),
    }
}

/// A bound on the time between two runs of a schedule, with two hours to spare.
fn longest_gap(schedule: &str) -> SignedDuration {
    let days = match Vec::from_iter(schedule.trim_start_matches('@').split_whitespace())[..] {
        ["hourly" | "every_minute"] | [_, "*", "*", "*", "*"] => 0,
        ["daily"] | [_, _, "*", "*", "*"] => 1,
        ["weekly"] | [_, _, "*", "*", _] => 7,
        ["monthly"] => 31,
        // Not every month has a 31st.
        [_, _, _, "*", _] => 62,
        _ => 366,
    };
    SignedDuration::from_hours(24 * days + 2)
}
