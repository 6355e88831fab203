//! What is recorded and no longer wanted: deleted, kept, or merely forgotten.

use std::collections::BTreeMap;

use super::forward::Case;
use super::identify::identify;
use super::order::Node;
use super::{Action, Kept, Planner, Step, Work};
use crate::model::{Address, Block, Claim, Fields, Object, Obstacle, Phase, Record, Role};

impl<'a> Planner<'a> {
    pub(super) fn plan_departed(&mut self) {
        let unplanned = self.inputs.records.iter().filter(|(address, _)| !self.outlook.contains_key(address));
        let departed: Vec<(&Address, &Record)> =
            unplanned.filter(|(address, _)| self.departs(address)).collect();
        let kept = self.kept_among(&departed);
        for (address, record) in departed {
            if address.kind.role == Role::Lookup {
                self.revised.set(address, None);
                continue;
            }
            let node = match kept.get(address) {
                Some(reason) => {
                    self.kept.push(Kept { address: address.clone(), reason: reason.clone() });
                    Node::new(
                        Step::new(address, Action::Forget, Work::Forget).because(format!("kept: {reason}")),
                    )
                }
                None => self.removal(address, record),
            };
            let is_lost_key = address.kind.role == Role::Secret && node.step.data_loss == Some(true);
            let stays = |data: &&&Address| data.scope == address.scope && data.kind.holds_data();
            if let Some(data) = is_lost_key.then(|| kept.keys().find(stays)).flatten() {
                let save = format!("orgform output {} secrets.{} --reveal", address.scope, address.name);
                self.warn(
                    address,
                    format!("{data} is kept, and may need this secret: save it with `{save}`"),
                );
            }
            self.nodes.add_removal(node);
        }
    }

    pub(super) fn departs(&self, address: &Address) -> bool {
        let lifted = self.inputs.request.destroy || self.inputs.desired.unprotected.contains(&address.scope);
        self.covers(address) && self.wanted(address).is_none() && (address.kind.role != Role::Guard || lifted)
    }

    fn objects(&self, address: &Address) -> &'a [Object] {
        self.inputs.observed.get(address).map(|seen| seen.objects.as_slice()).unwrap_or_default()
    }

    /// What is never deleted, and all that an adopted object needs in order to stay as it is.
    fn kept_among(&self, departed: &[(&'a Address, &'a Record)]) -> BTreeMap<&'a Address, String> {
        let mut kept = BTreeMap::new();
        let mut pending = Vec::new();
        let is_there = |address: &Address, record: &Record| {
            identify(address.kind, Some(record), self.objects(address)).ours.is_some()
        };
        for (address, record) in departed.iter().filter(|(address, record)| is_there(address, record)) {
            if record.adopted {
                kept.insert(*address, "it was adopted".to_owned());
                pending.push((*address, *record));
            } else if let Some(reason) = address.kind.kept() {
                kept.insert(*address, reason.to_owned());
            }
        }
        while let Some((adopted, record)) = pending.pop() {
            for needed in record
                .edges
                .structural()
                .filter(|needed| needed.kind.role == Role::Object && self.departs(needed))
            {
                if let Some(record) = self.inputs.records.get(needed).filter(|_| !kept.contains_key(needed)) {
                    kept.insert(needed, format!("{adopted}, which was adopted, needs it"));
                    pending.push((adopted, record));
                }
            }
        }
        // What is never deleted on its own still goes with a parent that is.
        for (address, record) in departed.iter().filter(|(address, _)| address.kind.kept().is_some()) {
            let goes = |parent: &Address| {
                let record = self.inputs.records.get(parent).filter(|_| self.departs(parent));
                record.is_some_and(|record| is_there(parent, record)) && !kept.contains_key(parent)
            };
            if record.edges.parent.as_ref().is_some_and(goes) {
                kept.remove(address);
            }
        }
        kept
    }

    fn removal(&mut self, address: &'a Address, record: &'a Record) -> Node {
        let mut step = Step::new(address, Action::Delete, Work::Remove { superseded: false });
        step.data_loss = Some(address.kind.loses_data(record));
        if let Some(Obstacle::Unreadable(block)) =
            self.inputs.observed.get(address).and_then(|seen| seen.obstacle.as_ref())
        {
            return Node::blocked(step, block.clone());
        }
        let identity = identify(address.kind, Some(record), self.objects(address));
        self.retire_twins(address, &record.fields, &identity.twins);
        let Some(held) = self.held(address) else { return Node::new(step) };
        match identity.ours {
            Some(live) if live.claim == Claim::Shared => {
                return Node::new(Step::new(address, Action::Forget, Work::Forget).because("it is shared"));
            }
            Some(live) => {
                held.id = Some(live.id.clone());
                held.learn(&live.outputs, &live.notes);
            }
            // A key is revoked even if no list shows it, since a list may lag.
            None if address.kind.role == Role::Key => {}
            None if held.retiring.is_empty() => {
                return Node::new(
                    Step::new(address, Action::Forget, Work::Forget).because("it is not there"),
                );
            }
            None => held.id = None,
        }
        if record.phase == Phase::Undelivered {
            step.reason = Some("minted but never delivered".to_owned());
        }
        let undeletable = identity.ours.and_then(|live| live.undeletable.clone());
        Node { block: undeletable.or_else(|| self.used_elsewhere(address)), ..Node::new(step) }
    }

    /// An org that this run does not write may still rely on the platform's resource.
    pub(super) fn used_elsewhere(&self, address: &Address) -> Option<Block> {
        let user = self.users_of(address).find(|user| !self.covers(user) && !user.scope.is_platform())?;
        let scope = &user.scope;
        Some(Block::new(
            format!("{user} may still use it"),
            format!("run `orgform apply {} {scope}`", address.scope),
        ))
    }

    /// Deletes a declared resource's earlier objects and duplicates.
    pub(super) fn plan_retirement(&mut self, case: &Case<'a>) {
        let address = &case.resource.address;
        // What an unanswered mint made is revoked by the create that follows it.
        let minting = case
            .record
            .filter(|record| record.phase == Phase::Minting)
            .and_then(|record| record.token.as_ref());
        let answers = |twin: &Object| matches!((&twin.claim, minting), (Claim::Ours { intent: Some(intent), .. }, Some(token)) if token.matches(intent));
        let twins: Vec<&Object> = case.identity.twins.iter().copied().filter(|twin| !answers(twin)).collect();
        let precious = case.resource.holds_data && address.kind.role == Role::Key;
        if !twins.is_empty() && !precious {
            let now = self.inputs.now;
            self.held(address).get_or_insert_with(|| Record::new(Phase::Lost, now));
            self.retire_twins(address, &case.wanted.known, &twins);
        }
        let record =
            if twins.is_empty() { case.record } else { self.revised.get(self.inputs.records, address) };
        let retiring = record.map(|record| record.retiring.as_slice()).unwrap_or_default();
        if retiring.is_empty() && !self.supersedes(address) {
            return;
        }
        let what = if address.kind.role == Role::Key {
            "an earlier key"
        } else {
            "a duplicate or an earlier object"
        };
        let step = Step {
            shown: !retiring.is_empty(),
            data_loss: Some(retiring.iter().any(|old| old.holds_data)),
            ..Step::new(address, Action::Delete, Work::Retire)
                .because(format!("only {what}, which is no longer needed"))
        };
        let block = self.used_elsewhere(address).filter(|_| !address.kind.writes.is_interchangeable);
        self.nodes.add_retirement(Node { block, ..Node::new(step) });
    }

    fn retire_twins(&mut self, address: &Address, fields: &Fields, twins: &[&Object]) {
        let now = self.inputs.now;
        let Some(record) = self.held(address) else { return };
        for twin in twins {
            let mut retiring = Record {
                id: Some(twin.id.clone()),
                fields: fields.clone(),
                ..Record::new(Phase::Retiring, now)
            };
            retiring.fields.overlay(&twin.fields);
            retiring.learn(&twin.outputs, &twin.notes);
            if let Claim::Ours { intent, .. } = &twin.claim {
                retiring.token = intent.clone();
            }
            record.retiring.push(retiring);
        }
    }
}
