//! What a declared object needs, and what to do about others that stand in its place.

use super::diff::{Change, Target, changes, changes_mark};
use super::forward::{Case, Decision};
use super::identify::is_marked;
use super::{Action, Planner, Step, Work};
use crate::model::{Address, Block, Claim, Condition, Object, Phase, Value};

impl<'a> Planner<'a> {
    pub(super) fn object(&self, case: &mut Case<'a>, waits_for: &mut Vec<Address>) -> Decision {
        let kind = case.resource.address.kind;
        // What was found under a parent that is about to be replaced will be gone with it.
        if !case.is_located() {
            case.identity.others.clear();
        }
        if case.identity.ours.is_some_and(|live| self.other_holder(case, live).is_some()) {
            case.identity.others.extend(case.identity.ours.take());
        }
        let Some(live) = case.identity.ours else {
            let Some(other) = self.in_the_way(case, waits_for)? else {
                let step = case.create(Action::Create);
                let vanished = case.record.is_some_and(|record| record.phase == Phase::Live);
                return Ok(Some(if vanished { step.because("it is no longer there") } else { step }));
            };
            return self.adopt(case, other).map(Some);
        };
        if live.claim == Claim::Shared {
            return Ok(None);
        }
        let changes = changes(case.resource, &case.wanted, Some(live), case.record);
        if changes.iter().any(|change| kind.locates(&change.field))
            && let Some(other) = self.in_the_way(case, waits_for)?
        {
            let reason = format!("another object ({}) is where this one is to go", other.id);
            return Err(Block::new(reason, "remove or rename that one first"));
        }
        let holds_data = case.record.map_or(case.resource.holds_data, |record| kind.loses_data(record));
        let is_doomed =
            kind.writes.deletes_later && case.record.is_some_and(|record| record.phase == Phase::Deleting);
        let defunct = match &live.condition {
            Condition::Defunct(reason) => Some(reason.clone()),
            // The driver of one that holds data has waited to see whether it goes.
            _ if is_doomed && !holds_data => {
                Some("an earlier run may have asked for its deletion".to_owned())
            }
            _ => None,
        };
        let forcing = changes.iter().find(|change| change.forces_replacement);
        if forcing.is_none() && defunct.is_none() {
            return Ok(self.in_place(case, live, changes));
        }
        if let Some(change) = forcing.filter(|_| case.is_adopted(live) || kind.kept().is_some()) {
            return Err(Block::new(
                format!("`{}` cannot change in place, and this object is never deleted", change.field),
                format!(
                    "undo the change, or run `orgform state forget {}` and remove it by hand",
                    case.resource.address
                ),
            ));
        }
        if let Some(reason) = defunct.as_ref().filter(|_| case.is_adopted(live)) {
            return Err(beyond_repair(live, reason));
        }
        let work = match &live.undeletable {
            _ if !case.resource.create_first || defunct.is_some() => Work::Create,
            Some(block) => return Err(block.clone()),
            None => Work::Supersede { unless_same: None },
        };
        let data_loss = Some(holds_data && defunct.is_none());
        Ok(Some(Step { data_loss, reason: defunct, ..case.step(Action::Replace, work, changes) }))
    }

    pub(super) fn in_place(&self, case: &Case<'_>, live: &Object, mut changes: Vec<Change>) -> Option<Step> {
        let held = case
            .record
            .filter(|record| record.id.as_ref() == Some(&live.id) && record.phase != Phase::Creating);
        let Some(record) = held else {
            return Some(case.update(Action::Recover, live, changes));
        };
        if let Some(old) = &record.moved_from {
            let from = if old.scope == case.resource.address.scope { old.local() } else { old.to_string() };
            return Some(case.update(Action::Move, live, changes).because(format!("from {from}")));
        }
        if case.resource.confined_to.is_none() && changes_mark(live, record.adopted) {
            changes.push(Change {
                field: "ownership mark".to_owned(),
                from: None,
                to: Target::Value(Value::plain("restored")),
                drift: true,
                sensitive: false,
                forces_replacement: false,
                link: false,
            });
        }
        let needed = !changes.is_empty() || case.forced || live.condition != Condition::Sound;
        needed.then(|| case.update(Action::Update, live, changes))
    }

    fn adopt(&self, case: &mut Case<'a>, live: &'a Object) -> Result<Step, Block> {
        if let Claim::Other(owner) = &live.claim {
            let reason = format!("an object in the way ({}) is marked as belonging to `{owner}`", live.id);
            return Err(Block::new(reason, "rename one of the two, or remove the other or its mark"));
        }
        if !self.inputs.request.adopt && case.resource.address.kind.kept().is_none() {
            let reason = format!("an object that orgform does not own is in the way ({})", live.id);
            return Err(Block::new(reason, "apply with --adopt to manage it, or remove it"));
        }
        if let Condition::Defunct(reason) = &live.condition {
            return Err(beyond_repair(live, reason));
        }
        if let Some(field) = case.resource.implied.iter().find(|field| live.hidden.contains(*field)) {
            let reason = format!("`{field}` of {} cannot be read, and adopting would reset it", live.id);
            return Err(Block::new(reason, "declare it with its present value"));
        }
        let changes = changes(case.resource, &case.wanted, Some(live), None);
        if let Some(change) = changes.iter().find(|change| change.forces_replacement) {
            let reason = format!(
                "the object in the way ({}) differs in `{}`, which cannot change",
                live.id, change.field
            );
            return Err(Block::new(reason, "declare it as it is, or remove it"));
        }
        case.identity.ours = Some(live);
        Ok(case.update(Action::Adopt, live, changes))
    }

    /// The one foreign object that stands where this resource is to be. Objects of ours that are
    /// about to leave are waited for instead.
    fn in_the_way(&self, case: &Case<'a>, waits_for: &mut Vec<Address>) -> Result<Option<&'a Object>, Block> {
        let mut foreign = Vec::new();
        for object in &case.identity.others {
            match self.other_holder(case, object) {
                Some(holder) if self.vacates(holder) => waits_for.push(holder.clone()),
                Some(holder) => {
                    let reason = format!("its place is taken by {holder}");
                    let hint = match self.inputs.request.spared.contains(holder) {
                        true => "that one has left the files but is kept; see the warning about it",
                        false => "rename one of the two, or remove the other and apply first",
                    };
                    return Err(Block::new(reason, hint));
                }
                None => foreign.push(*object),
            }
        }
        match foreign.as_slice() {
            [] | [_] => Ok(foreign.pop()),
            several => {
                let ids: Vec<&str> = several.iter().map(|object| object.id.as_str()).collect();
                let what = if several.iter().all(|object| is_marked(object)) {
                    "bear its mark"
                } else {
                    "could be this one"
                };
                Err(Block::new(
                    format!("{} objects {what}: {}", ids.len(), ids.join(", ")),
                    "remove all but one of them",
                ))
            }
        }
    }

    fn other_holder(&self, case: &Case<'_>, object: &Object) -> Option<&'a Address> {
        let address = &case.resource.address;
        if case.record.is_some_and(|record| record.id.as_ref() == Some(&object.id)) {
            return None;
        }
        self.relations.holder(address.kind, &object.id).filter(|holder| *holder != address)
    }

    /// Whether this plan deletes the holder's object, or moves it elsewhere.
    fn vacates(&self, holder: &Address) -> bool {
        let Some(record) = self.inputs.records.get(holder).filter(|_| self.covers(holder)) else {
            return false;
        };
        let Some(resource) = self.wanted(holder) else { return !record.adopted };
        let mut movable = resource.locators().filter(|(field, _)| !resource.sticky.contains(field));
        movable.any(|(field, expr)| {
            expr.constant().is_some_and(|to| record.fields.get(field).is_some_and(|at| *at != to))
        })
    }
}

fn beyond_repair(live: &Object, reason: &str) -> Block {
    Block::new(
        format!("{} could only be deleted, since {reason}, and orgform did not make it", live.id),
        "save what it holds and delete it by hand, then apply again",
    )
}
