//! How far a run over many orgs has come, and how long the rest may take.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::waves::length;
use crate::model::ScopeName;
use crate::plan::{Outcome, Plan, Step, Wave};

/// Less is not worth saying.
const SHORTEST: Duration = Duration::from_secs(10);

pub(super) struct Standing {
    /// How many steps each org has left. One that fails has none.
    left: BTreeMap<ScopeName, usize>,
    /// The soak of each wave, and the place of the present wave.
    soaks: Vec<Duration>,
    pub wave: usize,
    started: Instant,
    pub soaking_since: Option<Instant>,
}

impl Standing {
    pub fn new(plan: &Plan, waves: &[Wave]) -> Self {
        let mut left = BTreeMap::new();
        for step in plan.steps.iter().filter(|step| !step.address.scope.is_platform()) {
            *left.entry(step.address.scope.clone()).or_default() += 1;
        }
        let soaks = waves.iter().map(|wave| wave.soak.unwrap_or_default()).collect();
        Self { left, soaks, wave: 0, started: Instant::now(), soaking_since: None }
    }

    /// Says whether the step was its org's last.
    pub fn count(&mut self, step: &Step, outcome: &Outcome) -> bool {
        let Some(left) = self.left.get_mut(&step.address.scope).filter(|left| **left > 0) else {
            return false;
        };
        *left = if matches!(outcome, Outcome::Done) { *left - 1 } else { 0 };
        *left == 0
    }

    /// Such as `7 of 30 orgs done, about 12m left`. The orgs that are left are taken to go at the pace of those done.
    pub fn describe(&self) -> Option<String> {
        let (all, done) = (self.left.len(), self.left.values().filter(|left| **left == 0).count());
        let soaking = self.soaking_since.map(|since| since.elapsed()).unwrap_or_default();
        let (past, coming) = self.soaks.split_at_checked(self.wave).unwrap_or_default();
        let worked = self.started.elapsed().saturating_sub(past.iter().sum::<Duration>() + soaking);
        let work = worked.mul_f64((all - done) as f64 / done.max(1) as f64) * u32::from(done > 0);
        let left = work + coming.iter().sum::<Duration>().saturating_sub(soaking);
        let rounded =
            if left.as_secs() < 90 { left } else { Duration::from_secs((left.as_secs() + 30) / 60 * 60) };
        let orgs = (all > 1 && done > 0).then(|| format!("{done} of {all} orgs done"));
        let time = (left >= SHORTEST)
            .then(|| format!("{} {} left", if done > 0 { "about" } else { "at least" }, length(rounded)));
        orgs.into_iter().chain(time).reduce(|orgs, time| format!("{orgs}, {time}"))
    }
}
