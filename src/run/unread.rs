//! What a failed read does to a plan: it stops what it was about, and fails the run by the scope's name.

use std::collections::{BTreeMap, BTreeSet};

use super::read::{Failures, Observed};
use crate::model::{Block, Desired, Error, Obstacle, Records, ScopeName};
use crate::plan::Plan;

/// A scope without state is not begun half blind, since the read that failed may hold the marks which
/// show that its state is elsewhere.
pub(super) fn hold_back_new_scopes(
    failures: &Failures,
    desired: &Desired,
    records: &Records,
    observed: &mut Observed,
) {
    if failures.is_empty() {
        return;
    }
    let begun: BTreeSet<&ScopeName> =
        records.keys().filter(|address| address.kind.needs_intent()).map(|address| &address.scope).collect();
    let new = failures.iter().filter(|(_, scope, _)| !begun.contains(scope));
    let new: BTreeMap<&ScopeName, &Error> = new.map(|(_, scope, error)| (scope, error)).collect();
    for address in desired.resources.keys() {
        if let Some(error) = new.get(&address.scope) {
            observed.entry(address.clone()).or_default().obstacle =
                Some(Obstacle::Unreadable((*error).clone().into()));
        }
    }
}

/// Puts each failure in the plan once, in place of the blocks that only repeat it.
pub(super) fn note(failures: Failures, plan: &mut Plan) {
    // Kinds and scopes share lists, and so their failures.
    let mut alike = BTreeMap::<String, (BTreeSet<ScopeName>, Error)>::new();
    for (_, scope, error) in failures {
        alike.entry(error.message.clone()).or_insert_with(|| (BTreeSet::new(), error)).0.insert(scope);
    }
    let repeats = |block: &Block| alike.contains_key(&block.reason);
    plan.blocked.retain(|blocked| !repeats(&blocked.block));
    plan.unread = alike.into_values().collect();
}

/// Each failure, under the names of its scopes.
pub fn errors(plan: &Plan) -> Vec<Error> {
    let named = |(scopes, error): &(BTreeSet<ScopeName>, Error)| {
        let names: Vec<&str> = scopes.iter().map(ScopeName::as_str).collect();
        error.clone().during(format!("cannot read {}", names.join(", ")))
    };
    plan.unread.iter().map(named).collect()
}
