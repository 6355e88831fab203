//! What users see: a plan and its outcomes as text, Markdown or JSON, and progress.

pub mod drift;
mod fold;
pub mod graph;
pub mod json;
pub mod markdown;
pub mod progress;
pub mod stale;
mod standing;
mod steps;
pub mod style;
pub mod text;
mod waves;

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Address, Block, Environment, Error, Names, ScopeName};
use crate::plan::{Action, Digest, Outcome, Plan, Rollout, Step};

/// A plan, before or after it is applied.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub plan: &'a Plan,
    pub digest: &'a Digest,
    pub environment: Option<&'a Environment>,
    /// What the plan comes to, where its steps do not say so at a glance.
    pub summary: Option<&'a str>,
    pub rollout: Option<&'a Rollout>,
    /// Every step is listed on its own.
    pub verbose: bool,
    pub sandbox: bool,
    pub destroy: bool,
    /// The scopes that were planned, and those that `--changed` left out.
    pub scopes: &'a BTreeSet<ScopeName>,
    pub unchecked: &'a BTreeSet<ScopeName>,
    pub names: &'a BTreeMap<ScopeName, Names>,
    /// The flags that would give this plan again.
    pub question: Option<&'a serde_json::Value>,
    /// One for each of the plan's steps, once it has run.
    pub outcomes: Option<&'a [Outcome]>,
    /// Why the plan was not applied, or why its last outcomes were not saved.
    pub errors: &'a [Error],
}

/// Something that is blocked, by the plan or as the apply found.
struct Held<'a> {
    address: &'a Address,
    declared: Option<&'a str>,
    block: &'a Block,
    /// It is blocked only because something else is.
    follows: bool,
}

impl<'a> Report<'a> {
    /// Whether applying it would do nothing at all.
    pub fn is_idle(&self) -> bool {
        self.plan.steps.is_empty() && !self.rollout.is_some_and(Rollout::soaks)
    }

    fn results(&self) -> Vec<(&'a Step, &'a Outcome)> {
        self.outcomes.map(|outcomes| self.plan.shown_outcomes(outcomes)).unwrap_or_default()
    }

    fn blocked(&self) -> Vec<Held<'a>> {
        let planned = self.plan.blocked.iter().map(|blocked| Held {
            address: &blocked.address,
            declared: blocked.declared.as_deref(),
            block: &blocked.block,
            follows: blocked.behind.is_some(),
        });
        let outcomes = self.outcomes.unwrap_or_default();
        let met = self.results().into_iter().filter_map(|(step, outcome)| {
            let Outcome::Blocked(block) = outcome else { return None };
            let follows =
                step.after.iter().any(|earlier| matches!(outcomes.get(*earlier), Some(Outcome::Blocked(_))));
            Some(Held { address: &step.address, declared: step.declared.as_deref(), block, follows })
        });
        planned.chain(met).collect()
    }
}

/// How many of the steps have each action.
fn tally<'a>(steps: impl Iterator<Item = &'a Step>) -> BTreeMap<Action, usize> {
    let mut counts = BTreeMap::new();
    steps.for_each(|step| *counts.entry(step.action).or_default() += 1);
    counts
}

fn past_tense(action: Action) -> &'static str {
    match action {
        Action::Create => "created",
        Action::Update => "updated",
        Action::Replace => "replaced",
        Action::Delete => "deleted",
        Action::Adopt => "adopted",
        Action::Recover => "recovered",
        Action::Move => "moved",
        Action::Forget => "forgotten",
        Action::Run => "ran",
        Action::Deploy => "deployed",
        Action::Stop => "stopped",
    }
}
