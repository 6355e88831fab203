//! Decides which of the objects that a read found is ours.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{
    Address, Claim, Kind, Object, Observation, Phase, Record, Records, Role, Rule, ScopeName, Token,
};

#[derive(Debug, Default)]
pub struct Identity<'a> {
    pub ours: Option<&'a Object>,
    /// Further objects that one of our requests made. They were never used.
    pub twins: Vec<&'a Object>,
    /// Everything else, which is in the way of a create.
    pub others: Vec<&'a Object>,
}

pub fn identify<'a>(kind: Kind, record: Option<&Record>, objects: &'a [Object]) -> Identity<'a> {
    let retiring = record.map(|record| record.retiring.as_slice()).unwrap_or_default();
    let is_retiring = |object: &Object| retiring.iter().any(|old| old.id.as_ref() == Some(&object.id));
    let mut rest: Vec<&Object> = objects.iter().filter(|object| !is_retiring(object)).collect();
    let ours = pick(kind, record, &rest).map(|place| rest.remove(place));
    // A list may show one object twice, and deleting that twin would delete ours.
    rest.retain(|object| ours.is_none_or(|ours| ours.id != object.id));
    let (twins, others) = rest.into_iter().partition(|object| is_twin(kind, record, ours, object));
    Identity { ours, twins, others }
}

fn pick(kind: Kind, record: Option<&Record>, objects: &[&Object]) -> Option<usize> {
    let first = |test: &dyn Fn(&Object) -> bool| objects.iter().position(|object| test(object));
    // Where the id is a name, someone else's object may have come to bear it.
    let recorded = |object: &Object| {
        record.is_some_and(|record| {
            // Renames that were cut short may have left it with the mark of any of their keys.
            let is_theirs = |owner: &str| {
                record
                    .moved_from
                    .as_ref()
                    .is_none_or(|old| owner.split('/').nth(1) != Some(old.scope.as_str()))
            };
            record.id.as_ref() == Some(&object.id)
                && !matches!(&object.claim, Claim::Other(owner) if is_theirs(owner))
        })
    };
    if kind.role == Role::Lookup {
        return first(&|_| true);
    }
    if kind.role == Role::Key {
        // A key's secret cannot be read back, so one that state does not hold is of no use.
        return first(&recorded);
    }
    let intended = record.filter(|record| record.phase == Phase::Creating);
    let sole = |test: &dyn Fn(&Object) -> bool| {
        first(test).filter(|_| objects.iter().filter(|each| test(each)).count() == 1)
    };
    first(&recorded)
        .or_else(|| first(&|object| record.is_some_and(|record| bears_intent(record, object))))
        .or_else(|| sole(&is_marked))
        .or_else(|| first(&|object| intended.is_some() && object.claim == Claim::Unmarkable))
        .or_else(|| first(&|object| object.claim == Claim::Shared))
}

fn is_twin(kind: Kind, record: Option<&Record>, ours: Option<&Object>, object: &Object) -> bool {
    if kind.role == Role::Key {
        return is_marked(object);
    }
    let (Some(record), Some(ours)) = (record, ours) else { return false };
    let resent = !record.abandoned.is_empty() && !record.adopted && object.claim == Claim::Unmarkable;
    // A copy that a person made bears the intent too, but under another name.
    let located_alike =
        kind.fields_that(Rule::Locates).all(|field| object.fields.get(field) == ours.fields.get(field));
    located_alike && bears_intent(record, object) || resent && object.fields == ours.fields
}

pub(super) fn is_marked(object: &Object) -> bool {
    matches!(object.claim, Claim::Ours { .. })
}

fn bears_intent(record: &Record, object: &Object) -> bool {
    let Claim::Ours { intent: Some(intent), .. } = &object.claim else { return false };
    record.token.iter().chain(&record.abandoned).any(|token: &Token| token.matches(intent))
}

/// The scopes of which the vendors know more than state does: marked objects, and not one record.
pub(super) fn lost_scopes(
    records: &Records,
    observed: &BTreeMap<Address, Observation>,
) -> BTreeSet<ScopeName> {
    let stored = records.keys().filter(|address| address.kind.needs_intent());
    let known: BTreeSet<&ScopeName> = stored.map(|address| &address.scope).collect();
    // What was adopted keeps its mark after a destroy.
    let was_made = |object: &Object| matches!(object.claim, Claim::Ours { adopted: false, .. });
    observed
        .iter()
        .filter(|(address, seen)| !known.contains(&address.scope) && seen.objects.iter().any(was_made))
        .map(|(address, _)| address.scope.clone())
        .collect()
}
