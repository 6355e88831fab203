//! How a fresh plan differs from the one that was approved.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::Report;
use super::waves::names;
use crate::model::{Error, ScopeName};
use crate::plan::Digest;

const MOST_LISTED: usize = 50;

pub struct Approved {
    pub digest: String,
    /// A saved plan has them, and a bare digest does not.
    pub steps: Option<Vec<SeenStep>>,
    /// The digest of each scope that had steps.
    pub scopes: BTreeMap<ScopeName, String>,
}

/// A step of the JSON plan.
#[derive(Deserialize)]
pub struct SeenStep {
    address: String,
    action: String,
    digest: String,
}

impl Approved {
    /// The scopes whose steps are not as approved, with those that have none left.
    pub fn differing(&self, fresh: &Digest) -> BTreeSet<ScopeName> {
        let all = self.scopes.keys().chain(fresh.scopes.keys());
        all.filter(|scope| self.scopes.get(scope) != fresh.scopes.get(scope)).cloned().collect()
    }

    /// The refusal of a fresh plan that is not the approved one: of these scopes, or else of it all.
    pub fn refusal(&self, fresh: &Report<'_>, scopes: Option<&BTreeSet<ScopeName>>) -> Error {
        let mut lines = match &self.steps {
            Some(steps) => differences(steps, fresh),
            None => vec![format!("approved: {}", self.digest), format!("now:      {}", fresh.digest.whole)],
        };
        if lines.is_empty() {
            lines.push("the steps are the same, but their order or the accounts they go to are not".into());
        }
        let more = lines.len().saturating_sub(MOST_LISTED);
        lines.truncate(MOST_LISTED);
        lines.extend((more > 0).then(|| format!("and {more} more")));
        let extent = match scopes {
            Some(scopes) => format!(" for {}, where nothing was changed", names(scopes.iter())),
            None => ", and nothing was changed".to_owned(),
        };
        Error::new(format!("refused: the approved plan is stale{extent}\n{}", lines.join("\n")))
            .hint("the files, the state or a live value has changed: plan and review again")
    }
}

fn differences(approved: &[SeenStep], fresh: &Report<'_>) -> Vec<String> {
    let mut unmatched: BTreeMap<String, &String> =
        approved.iter().map(|step| (format!("{} {}", step.action, step.address), &step.digest)).collect();
    let mut lines = Vec::new();
    for (place, step) in fresh.plan.shown() {
        let name = format!("{} {}", step.action.as_str(), step.address);
        match unmatched.remove(&name) {
            None => lines.push(format!("new:     {name}")),
            Some(seen) if fresh.digest.steps.get(place) != Some(seen) => {
                lines.push(format!("differs: {name}"))
            }
            Some(_) => {}
        }
    }
    lines.extend(unmatched.keys().map(|name| format!("gone:    {name}")));
    lines
}
