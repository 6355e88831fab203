//! Watching orgs' containers and `verify` URLs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::Workspace;
use super::logs::WITH_CONTAINERS;
use super::rollout::begin_trial;
use crate::apply::Gate;
use crate::kinds::coolify::{VERIFY, VerifyKind, deployment_of};
use crate::model::{Error, Records, ScopeName, TrialStage, Values};
use crate::plan::Wave;
use crate::providers::{Operations, Settings, Verifications};
use crate::state::Ledger;

const ORGS_AT_ONCE: usize = 32;
/// Each look takes three of Coolify's requests, however many orgs it is about.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const FEWEST_LOOKS: u32 = 10;
/// One lost request says nothing about a release, and neither does one look that fails.
const ATTEMPTS: usize = 3;

/// What is wrong with each org that is not healthy.
pub(super) type Ailments = BTreeMap<ScopeName, String>;

/// One look at the orgs. `pause` is the time between two fetches of a URL that fails.
pub(super) async fn look(
    settings: &Settings,
    orgs: &BTreeMap<ScopeName, Records>,
    pause: Duration,
) -> Result<Ailments, Error> {
    let (coolify, pages) = (Operations::new(settings), Verifications::new(&settings.network));
    let looks =
        Vec::from_iter(orgs.iter().map(|(org, records)| {
            let (coolify, pages) = (&coolify, &pages);
            async move {
                Ok::<_, Error>(ailment(records, coolify, pages, pause).await?.map(|it| (org.clone(), it)))
            }
        }));
    let found: Vec<_> = stream::iter(looks).buffered(ORGS_AT_ONCE).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}

/// What is stopped on purpose, or has never come to a healthy deploy, is not watched.
async fn ailment(
    records: &Records,
    coolify: &Result<Operations, Error>,
    pages: &Verifications,
    pause: Duration,
) -> Result<Option<String>, Error> {
    for (address, record) in records {
        let section = WITH_CONTAINERS.iter().find(|(_, kind)| address.kind.is(kind));
        let Some(((section, _), id)) = section.zip(record.id.as_ref()) else { continue };
        let deployment = records.get(&deployment_of(&address.scope, section, &address.name));
        if deployment.map_or(*section == "databases", |deployment| deployment.fingerprint.is_some()) {
            let seen = coolify.as_ref().map_err(Clone::clone)?.containers(section, id.as_str()).await?;
            if !seen.as_ref().is_some_and(|seen| seen.is_healthy) {
                let status = seen.map_or_else(|| "missing".to_owned(), |seen| seen.status);
                return Ok(Some(format!("{section}.{} is {status}", address.name)));
            }
        }
    }
    for (_, check) in
        records.iter().filter(|(address, it)| address.kind.is(&VERIFY) && it.fingerprint.is_some())
    {
        let fields = Values::<VerifyKind>::of(&check.fields);
        let Some(url) = fields.get(VERIFY.url).and_then(|url| url.parse().ok()) else { continue };
        for attempt in 1..=ATTEMPTS {
            match pages.complaint(&url, fields.get(VERIFY.contains).unwrap_or_default()).await {
                None => break,
                Some(complaint) if attempt == ATTEMPTS => return Ok(Some(format!("{url}: {complaint}"))),
                Some(_) => tokio::time::sleep(pause).await,
            }
        }
    }
    Ok(None)
}

/// The gate between the waves of one run.
pub(super) struct Soaks<'a> {
    pub workspace: &'a Workspace,
    pub ledger: &'a Ledger,
    /// By org, where the run is one that keeps trials.
    pub aims: BTreeMap<&'a ScopeName, String>,
    pub ailments: Mutex<Ailments>,
}

impl Soaks<'_> {
    pub fn records_of<'o>(
        &self,
        orgs: impl IntoIterator<Item = &'o ScopeName>,
    ) -> BTreeMap<ScopeName, Records> {
        orgs.into_iter().filter_map(|org| Some((org.clone(), self.ledger.document(org)?.records))).collect()
    }

    async fn watch(
        &self,
        orgs: &BTreeSet<ScopeName>,
        length: Duration,
        tolerated: usize,
    ) -> Result<Ailments, Error> {
        let (settings, mut orgs) = (self.workspace.client_settings().await?, self.records_of(orgs));
        let pause = LONGEST_PAUSE.min(length / FEWEST_LOOKS);
        let (mut left, mut blind, mut ailments) = (length, 0, Ailments::new());
        loop {
            let started = Instant::now();
            match look(&settings, &orgs, pause).await {
                Ok(found) => {
                    orgs.retain(|org, _| !found.contains_key(org));
                    ailments.extend(found);
                    if left.is_zero() || orgs.is_empty() || ailments.len() > tolerated {
                        return Ok(ailments);
                    }
                    tokio::time::sleep(pause.min(left)).await;
                    (left, blind) = (left.saturating_sub(started.elapsed()), 0);
                }
                Err(error) if blind + 1 == ATTEMPTS => return Err(error),
                // Time in which nothing could be seen is no part of the soak.
                Err(_) => {
                    blind += 1;
                    tokio::time::sleep(pause).await;
                }
            }
        }
    }
}

#[async_trait]
impl Gate for Soaks<'_> {
    fn begins(&self, org: &ScopeName) {
        if let Some(aim) = self.aims.get(org) {
            self.ledger.edit(org, |document| begin_trial(&mut document.releases, aim.clone()));
        }
    }

    async fn ends(
        &self,
        wave: &Wave,
        orgs: BTreeSet<ScopeName>,
        tolerated: usize,
    ) -> Result<BTreeSet<ScopeName>, Error> {
        let mut ailments = Ailments::new();
        if let Some(length) = wave.soak {
            // A kill during the soak must not lose what the wave's last steps did.
            self.ledger.save_all().await?;
            ailments = self.workspace.unless_interrupted(self.watch(&orgs, length, tolerated)).await??;
        }
        let failed = BTreeSet::from_iter(ailments.keys().cloned());
        self.ailments.lock().extend(ailments);
        if failed.len() <= tolerated && !self.aims.is_empty() {
            for org in orgs.difference(&failed) {
                self.ledger.edit(org, |it| {
                    it.releases.trial.iter_mut().for_each(|it| it.stage = TrialStage::Passed)
                });
            }
            self.ledger.save_all().await?;
        }
        Ok(failed)
    }
}
