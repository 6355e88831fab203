//! The waves of a run, and what state keeps of a rollout so that it goes on after a kill.
//!
//! Each org gets a [`Trial`] with its first write. That is owed until its wave has soaked, and then passed until
//! the rollout ends. If the rollout fails and is to be taken back, every trial says so before the first write of
//! the rollback, and any apply that finds one does that rollback and nothing else.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;

use serde_json::{Value as Json, json};

use super::code::aims;
use super::{Prepared, Workspace};
use crate::kinds::rollout::Rollout as Declared;
use crate::model::{Address, Block, Budget, Releases, Role, ScopeName, Trial, TrialStage};
use crate::plan::{Purpose, Request, Rollback, Rollout, Wave};
use crate::state::Documents;

/// What the command line says about waves.
#[derive(Clone, Default)]
pub struct Pacing {
    /// The scopes that it names, which go in this order.
    pub order: Vec<ScopeName>,
    pub batch: Option<NonZeroUsize>,
    pub max_failures: Option<Budget>,
    pub skips_soak: bool,
}

/// Whether the run moves its scopes towards what the files declare.
pub(super) fn is_release(request: &Request) -> bool {
    !request.destroy && matches!(request.purpose, Purpose::Converge | Purpose::CodeOnly)
}

impl Workspace {
    fn declared_rollout(&self) -> Option<&Declared> {
        self.files.project.platform.rollout.as_ref()
    }

    /// The place of the org's declared wave. An org whose file is gone or unread has no labels.
    fn wave_of(&self, org: &ScopeName) -> usize {
        let labels = self.files.project.scopes.get(org).map(|org| &org.labels);
        self.declared_rollout().map_or(0, |rollout| rollout.place_of(labels.unwrap_or(&Default::default())))
    }

    fn soak_of(&self, org: &ScopeName) -> Option<std::time::Duration> {
        self.declared_rollout()?.waves.get(self.wave_of(org))?.soak.as_deref().copied()
    }

    /// What an approval says about the waves of these orgs.
    pub(super) fn approved_waves(&self, orgs: BTreeSet<&ScopeName>) -> Option<Json> {
        let rollout = self.declared_rollout()?;
        let waves = rollout.waves.iter().map(|it| json!([it.batch.as_deref(), it.soak.as_deref()]));
        let places = orgs.into_iter().map(|org| self.wave_of(org));
        Some(json!([
            Json::from_iter(waves),
            Json::from_iter(places),
            rollout.max_failures.as_deref(),
            rollout.takes_back()
        ]))
    }

    /// `None` where neither the files nor the command line ask for waves.
    pub fn waves(&self, orgs: BTreeSet<&ScopeName>, pacing: &Pacing) -> Option<Rollout> {
        let declared = self.declared_rollout();
        let mut orgs = Vec::from_iter(orgs.into_iter().filter(|scope| !scope.is_platform()).cloned());
        if orgs.is_empty() || declared.is_none() && pacing.batch.is_none() && pacing.max_failures.is_none() {
            return None;
        }
        let named = |org: &ScopeName| pacing.order.iter().position(|it| it == org).unwrap_or(usize::MAX);
        orgs.sort_by_cached_key(|org| (named(org), self.wave_of(org)));
        let mut waves = Vec::new();
        for group in orgs.chunk_by(|one, next| self.wave_of(one) == self.wave_of(next)) {
            let own = group.first().and_then(|org| declared?.waves.get(self.wave_of(org)));
            let batch = own.and_then(|wave| Some(**wave.batch.as_ref()? as usize));
            let usual = if declared.is_some() { group.len() } else { 1 };
            let batch = pacing.batch.map(NonZeroUsize::get).or(batch).unwrap_or(usual);
            let soak = own.and_then(|wave| wave.soak.as_deref().copied()).filter(|_| !pacing.skips_soak);
            waves.extend(group.chunks(batch).map(|orgs| Wave { orgs: orgs.to_vec(), soak }));
        }
        let budget = pacing.max_failures.or(declared.and_then(|it| it.max_failures.as_deref().copied()));
        Some(Rollout {
            waves,
            max_failures: budget.map_or(0, |it| it.of(orgs.len())),
            takes_back: false,
            canaries: BTreeSet::new(),
        })
    }

    /// The waves of a plan: its orgs with steps, and those that still owe a soak.
    pub fn rollout(&self, prepared: &Prepared, pacing: &Pacing) -> Option<Rollout> {
        let Prepared { plan, request, documents, .. } = prepared;
        if request.destroy || prepared.takes_back() {
            return None;
        }
        let owes_soak = |org: &&ScopeName| {
            let trial = documents.get(org).and_then(|document| document.releases.trial.as_ref());
            trial.is_some_and(|trial| trial.stage != TrialStage::Passed) && self.soak_of(org).is_some()
        };
        let owing = request.scopes.iter().filter(|_| is_release(request)).filter(owes_soak);
        let orgs = plan.steps.iter().map(|step| &step.address.scope).chain(owing).collect();
        // Nobody wants to wait for a soak while a bad release or a leaked key is live.
        let is_urgent = matches!(request.purpose, Purpose::Rollback(_)) || request.revoke_first;
        let rollout =
            self.waves(orgs, &Pacing { skips_soak: pacing.skips_soak || is_urgent, ..pacing.clone() })?;
        let fit = self.canaries(prepared, pacing).into_iter().filter(|(_, hindrance)| hindrance.is_none());
        let mut canaries = BTreeSet::from_iter(fit.map(|(org, _)| org.clone()));
        if canaries.iter().any(|canary| rollout.orgs().all(|org| org != canary)) {
            canaries.clear();
        }
        Some(Rollout {
            canaries,
            takes_back: is_release(request) && self.declared_rollout().is_some_and(Declared::takes_back),
            ..rollout
        })
    }

    /// The orgs of the first wave that has a soak.
    pub(super) fn first_to_soak(&self) -> Vec<&ScopeName> {
        let orgs =
            self.files.project.scopes.keys().filter(|org| !org.is_platform() && self.soak_of(org).is_some());
        let first = orgs.clone().map(|org| self.wave_of(org)).min();
        orgs.filter(|org| Some(self.wave_of(org)) == first).collect()
    }

    /// Those of them that the run is about, each with why it cannot try what the files declare, if it cannot.
    fn canaries(&self, prepared: &Prepared, pacing: &Pacing) -> Vec<(&ScopeName, Option<&'static str>)> {
        let Prepared { plan, request, .. } = prepared;
        let runs_code = |at: &Address| at.kind.role == Role::Deployment || at.kind.release.runs_code();
        let hindrance = |org: &ScopeName| match () {
            () if self.files.project.scopes.get(org).is_some_and(|it| it.stopped().is_some()) => {
                Some("is not active")
            }
            () if prepared.choice.holds(org) => Some("is held by a rollback"),
            () if plan.blocked.iter().any(|it| it.address.scope == *org && runs_code(&it.address)) => {
                Some("is blocked")
            }
            () if plan.unread.iter().any(|(scopes, _)| scopes.contains(org)) => Some("could not be read"),
            () => None,
        };
        let orgs = self.first_to_soak().into_iter().filter(|_| is_release(request) && !pacing.skips_soak);
        let orgs = orgs.filter(|org| request.scopes.contains(org) || request.unchecked.contains(org));
        orgs.map(|org| (org, hindrance(org))).collect()
    }

    /// Refuses a plan that would change the later waves' running orgs, while no canary can go before them.
    pub fn insist_on_a_canary(&self, prepared: &mut Prepared, pacing: &Pacing) {
        let canaries = self.canaries(prepared, pacing);
        let Some((canary, Some(why))) =
            canaries.first().filter(|_| canaries.iter().all(|(_, why)| why.is_some()))
        else {
            return;
        };
        let is_running =
            |org: &ScopeName| prepared.documents.get(org).is_some_and(|it| !it.releases.log.is_empty());
        let mut changed =
            prepared.plan.steps.iter().map(|step| &step.address.scope).filter(|it| !it.is_platform());
        if let Some(later) = changed.find(|org| self.wave_of(org) > self.wave_of(canary) && is_running(org)) {
            let reason = format!("`{later}` would change with no soak before it, since `{canary}` {why}");
            let hint =
                "mend that, or put another org in that wave; to go without, name the orgs or add --skip-soak";
            prepared.plan.refusals.push(Block::new(reason, hint));
        }
    }

    /// Turns a release into the rollback that a failed rollout still owes, unless the files have moved on.
    pub(super) fn take_up_rollback(&self, request: &mut Request, documents: &Documents) {
        let trials =
            request.scopes.iter().filter_map(|org| Some((org, documents.get(org)?.releases.trial.as_ref()?)));
        let owed = Vec::from_iter(trials.filter(|(_, trial)| trial.stage == TrialStage::TakingBack));
        if owed.is_empty() || !is_release(request) {
            return;
        }
        let aims = aims(&self.files.expanded.desired);
        if owed.into_iter().all(|(org, trial)| aims.get(org) == Some(&trial.aim)) {
            request.purpose = Purpose::Rollback(Rollback::Rollout);
            let is_moving = |org: &ScopeName| {
                documents.get(org).is_some_and(|it| super::relocation::is_moving(&it.records))
            };
            request.scopes.retain(|scope| !scope.is_platform() && !is_moving(scope));
        }
    }
}

impl Prepared {
    /// Whether it is the rollback of a failed rollout, whatever was asked for.
    pub fn takes_back(&self) -> bool {
        self.request.purpose == Purpose::Rollback(Rollback::Rollout)
    }
}

/// An org that is still on trial keeps the release from before it, since nothing later is known to be good.
pub(super) fn begin_trial(releases: &mut Releases, aim: String) {
    let earlier = releases.trial.take().filter(|trial| trial.stage != TrialStage::Passed || trial.aim == aim);
    let last_good = releases.log.last().into_iter().chain(releases.earlier()).find(|release| !release.failed);
    let before = earlier.map_or(last_good.map(|release| release.number), |trial| trial.before);
    releases.trial = Some(Trial { before, aim, stage: TrialStage::Owed });
}
