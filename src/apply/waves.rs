//! Holds each org's steps back until its wave, and says whether there is to be another.

use std::collections::{BTreeMap, BTreeSet};

use async_trait::async_trait;

use super::Run;
use crate::model::{Error, Role, ScopeName};
use crate::plan::{Outcome, Wave};

/// What stands between one wave and the next.
#[async_trait]
pub trait Gate: Sync {
    /// It is called before the org's first step.
    fn begins(&self, org: &ScopeName);
    /// Soaks those `orgs` of the wave whose steps have not failed, and gives the ones that fail now. It ends early
    /// once there are more than `tolerated`. An error means that their health is not known.
    async fn ends(
        &self,
        wave: &Wave,
        orgs: BTreeSet<ScopeName>,
        tolerated: usize,
    ) -> Result<BTreeSet<ScopeName>, Error>;
}

/// A rollout that was stopped.
pub struct Halt {
    pub waves_run: usize,
    pub waves: usize,
    pub failed: BTreeSet<ScopeName>,
    /// Why the last wave could not be watched, if it is that and not its failures which stopped the rollout.
    pub unwatched: Option<Error>,
    /// No canary has taken the change and stayed healthy.
    pub is_unproven: bool,
    /// The orgs of which no step was started.
    pub untouched: BTreeSet<ScopeName>,
}

pub(super) struct Waves<'a> {
    run: &'a Run<'a>,
    waves: &'a [Wave],
    /// For each step, how many waves must have opened.
    due: Vec<usize>,
    open: usize,
    held: Vec<usize>,
    touched: BTreeSet<&'a ScopeName>,
    /// The orgs of the opened waves that have failed, in a step or in a soak.
    failed: BTreeSet<ScopeName>,
    /// The canaries that may yet show the change to be sound, and whether none of them did.
    hopes: BTreeSet<&'a ScopeName>,
    is_unproven: bool,
    unwatched: Option<Error>,
}

impl<'a> Waves<'a> {
    /// The first wave is open. With no rollout, no step is held back.
    pub fn new(run: &'a Run<'a>) -> Self {
        let (steps, waves) = (&run.plan.steps, run.rollout.map(|it| it.waves.as_slice()).unwrap_or_default());
        let wave_of: BTreeMap<&ScopeName, usize> = waves
            .iter()
            .zip(1..)
            .flat_map(|(wave, number)| wave.orgs.iter().map(move |org| (org, number)))
            .collect();

        // A wave may need a step of a later org, through a platform step that takes that org's
        // exports. Only that step is brought forward. The platform's own run as soon as they can.
        let own = |scope| wave_of.get(scope).copied().unwrap_or(waves.len());
        let mut due: Vec<usize> = steps.iter().map(|step| own(&step.address.scope)).collect();
        for (place, step) in steps.iter().enumerate().rev() {
            step.after.iter().for_each(|earlier| due[*earlier] = due[*earlier].min(due[place]));
            if step.address.scope.is_platform() {
                due[place] = 0;
            }
        }
        run.progress.wave(0);
        let (touched, failed) = Default::default();
        Self {
            run,
            waves,
            due,
            open: 1,
            held: Vec::new(),
            touched,
            failed,
            hopes: run.rollout.iter().flat_map(|it| &it.canaries).collect(),
            is_unproven: false,
            unwatched: None,
        }
    }

    /// Whether a ready step may start. If not, [`Self::open_next`] gives it back in time.
    pub fn admits(&mut self, place: usize) -> bool {
        let (admitted, scope) = (self.due[place] <= self.open, &self.run.plan.steps[place].address.scope);
        if !admitted {
            self.held.push(place);
        } else if self.touched.insert(scope) {
            self.run.gate.begins(scope);
        }
        admitted
    }

    fn tolerated(&self) -> Option<usize> {
        self.run.rollout?.max_failures.checked_sub(self.failed.len()).filter(|_| !self.is_unproven)
    }

    /// Ends the open wave, none of whose steps is running. If there is to be another, it gives the steps that
    /// were held back.
    pub async fn open_next(&mut self, outcomes: &[Option<Outcome>]) -> Option<Vec<usize>> {
        let wave = self.waves.get(self.open - 1)?;
        let opened: BTreeSet<&ScopeName> =
            self.waves.iter().take(self.open).flat_map(|it| &it.orgs).collect();
        for (step, outcome) in self.run.plan.steps.iter().zip(outcomes) {
            if matches!(outcome, Some(Outcome::Failed(_) | Outcome::Skipped))
                && opened.contains(&step.address.scope)
            {
                self.failed.insert(step.address.scope.clone());
            }
        }
        let had_hopes = !self.hopes.is_empty();
        for (step, outcome) in self.run.plan.steps.iter().zip(outcomes) {
            if step.address.kind.role == Role::Deployment && matches!(outcome, Some(Outcome::Blocked(_))) {
                self.hopes.remove(&step.address.scope);
            }
        }
        let tolerated = self.tolerated()?;
        wave.soak.inspect(|_| self.run.progress.soak(self.open - 1));
        let sound = wave.orgs.iter().filter(|org| !self.failed.contains(org)).cloned().collect();
        let verdict = self.run.gate.ends(wave, sound, tolerated).await;
        self.failed.extend(verdict.map_err(|error| self.unwatched = Some(error)).ok()?);
        self.hopes.retain(|org| !self.failed.contains(org));
        self.is_unproven = had_hopes && self.hopes.is_empty() && self.open < self.waves.len();
        self.tolerated().and(self.waves.get(self.open))?;
        self.run.progress.wave(self.open);
        self.open += 1;
        Some(std::mem::take(&mut self.held))
    }

    pub fn halt(self) -> Option<Halt> {
        let has_effect = self.open < self.waves.len() || self.run.rollout?.takes_back;
        let untouched = self.waves.iter().skip(self.open).flat_map(|wave| &wave.orgs);
        let untouched = untouched.filter(|org| !self.touched.contains(org)).cloned().collect();
        (self.unwatched.is_some() || has_effect && self.tolerated().is_none()).then_some(Halt {
            waves_run: self.open,
            waves: self.waves.len(),
            failed: self.failed,
            is_unproven: self.is_unproven,
            unwatched: self.unwatched,
            untouched,
        })
    }
}
