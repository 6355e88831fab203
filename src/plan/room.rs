//! Creates that a vendor has no room for are blocked in the plan, and not refused half way through an apply.

use std::collections::HashMap;

use super::{Action, Planner};

impl Planner<'_> {
    /// One that takes another's place needs no room.
    pub(super) fn ration(&mut self) {
        let mut taken = HashMap::<&str, usize>::new();
        for node in self.nodes.all.iter_mut().filter(|node| node.step.action == Action::Create) {
            let seen = self.inputs.observed.get(&node.step.address);
            let Some(room) = seen.and_then(|seen| seen.room.as_ref()) else { continue };
            if node.block.is_none() && node.waits_for.is_empty() && node.step.displaces.is_empty() {
                let taken = taken.entry(&room.block.reason).or_default();
                *taken += 1;
                node.block = (*taken > room.free).then(|| room.block.clone());
            }
        }
    }
}
