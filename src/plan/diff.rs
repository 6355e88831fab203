//! Field by field: what is there against what is wanted.

use std::collections::BTreeSet;

use crate::model::{Claim, Evaluated, Expr, ID, Object, Record, Resource, Rule, Value};

#[derive(Debug, Clone)]
pub struct Change {
    pub field: String,
    pub from: Option<Value>,
    pub to: Target,
    /// Live state moved, and the file did not.
    pub drift: bool,
    /// Neither value may be shown.
    pub sensitive: bool,
    pub forces_replacement: bool,
    /// The field only holds the id of another resource.
    pub link: bool,
}

#[derive(Debug, Clone)]
pub enum Target {
    Value(Value),
    Absent,
    /// Known only at apply.
    Unknown(Expr),
}

/// With no live object, these are the fields of a create.
pub fn changes(
    resource: &Resource,
    wanted: &Evaluated,
    live: Option<&Object>,
    record: Option<&Record>,
) -> Vec<Change> {
    let kind = resource.address.kind;
    let all_shown = |live: &&Object| live.hidden.is_empty() && !kind.any_field(Rule::Unreadable);
    if wanted.missing.is_empty() && live.filter(all_shown).is_some_and(|live| live.fields == wanted.known) {
        return Vec::new();
    }
    let record = record.filter(|_| live.is_some());
    let is_hidden = |field: &str| {
        live.is_some_and(|live| live.hidden.contains(field) || kind.field_is(Rule::Unreadable, field))
    };
    let recorded = record.iter().flat_map(|record| record.fields.iter().map(|(field, _)| field));
    let unsure = record.iter().flat_map(|record| record.unsure.iter().map(String::as_str));
    let names: BTreeSet<&str> = (resource.fields.keys().map(String::as_str))
        .chain(live.iter().flat_map(|live| live.fields.iter().map(|(field, _)| field)))
        .chain(live.iter().flat_map(|live| live.hidden.iter().map(String::as_str)))
        .chain(recorded.chain(unsure).filter(|field| is_hidden(field)))
        .collect();

    let change = |field: &str| {
        let expr = resource.fields.get(field);
        let last = record.and_then(|record| record.fields.get(field));
        let hidden = is_hidden(field);
        let from = if hidden { last } else { live.and_then(|live| live.fields.get(field)) };
        let to = match (wanted.known.get(field), expr) {
            (Some(value), _) => Target::Value(value.clone()),
            (None, Some(expr)) if wanted.missing.contains_key(field) => Target::Unknown(expr.clone()),
            _ => Target::Absent,
        };
        let equals = |other: Option<&Value>| match &to {
            Target::Value(value) => other == Some(value),
            Target::Absent => other.is_none(),
            Target::Unknown(_) => false,
        };
        let differs = !equals(from);
        let in_doubt = hidden && record.is_some_and(|record| record.unsure.contains(field));
        let unwanted = matches!(to, Target::Absent) && live.is_some_and(|live| live.hidden.contains(field));
        let shown = [from, last, wanted.known.get(field)];
        let drift = record.is_some() && !in_doubt && equals(last);
        (differs || in_doubt || unwanted).then(|| Change {
            field: field.to_owned(),
            from: from.cloned(),
            drift,
            sensitive: expr.is_some_and(Expr::is_sensitive)
                || shown.into_iter().flatten().any(Value::is_sensitive),
            // Nothing is replaced over a field that neither the vendor nor state can tell.
            forces_replacement: live.is_some()
                && differs
                && (!hidden || record.is_some())
                && resource.forces_replacement(field),
            link: matches!(expr, Some(Expr::Ref(reference)) if reference.output == ID),
            to,
        })
    };
    let is_compared = |field: &str| live.is_none() || !kind.field_is(Rule::Uncompared, field);
    names
        .into_iter()
        .filter(|field| resource.may_write(field) && is_compared(field))
        .filter_map(change)
        .collect()
}

/// Whether the mark on our object is not the one that it should bear.
pub fn changes_mark(live: &Object, adopted: bool) -> bool {
    match live.claim {
        Claim::Ours { outdated, adopted: says, .. } => outdated || adopted && !says,
        Claim::Unmarked | Claim::Other(_) => true,
        Claim::Unmarkable | Claim::Shared => false,
    }
}
