//! What becomes of a step, for the executor to say and the reports to show.

use super::{Plan, Step};
use crate::model::{Address, Block, Error};

#[derive(Debug, Clone)]
pub enum Outcome {
    Done,
    Failed(Error),
    Blocked(Block),
    /// Not run, or not to its end: a step before it failed, or the run was stopped.
    Skipped,
}

impl Outcome {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed(_) => "failed",
            Self::Blocked(_) => "blocked",
            Self::Skipped => "skipped",
        }
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Done => 0,
            Self::Skipped => 1,
            Self::Blocked(_) => 2,
            Self::Failed(_) => 3,
        }
    }
}

pub trait Progress: Send + Sync {
    /// `place` is that of the wave in its rollout.
    fn wave(&self, place: usize);
    fn soak(&self, place: usize);
    fn started(&self, step: &Step);
    fn note(&self, address: &Address, text: &str);
    fn finished(&self, step: &Step, outcome: &Outcome);
}

impl Plan {
    /// The outcome of each shown step, where a replacement's is the graver of its two halves'.
    pub fn shown_outcomes<'a>(&'a self, outcomes: &'a [Outcome]) -> Vec<(&'a Step, &'a Outcome)> {
        let all = || self.steps.iter().zip(outcomes);
        let hidden: std::collections::BTreeMap<_, _> =
            all().filter(|(step, _)| !step.shown).map(|(step, outcome)| (&step.address, outcome)).collect();
        let graver = |step: &Step, own: &'a Outcome| {
            hidden.get(&step.address).copied().filter(|half| half.gravity() > own.gravity()).unwrap_or(own)
        };
        all().filter(|(step, _)| step.shown).map(|(step, own)| (step, graver(step, own))).collect()
    }
}
