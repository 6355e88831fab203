//! The JSON documents. Their names are a public interface.

use std::collections::BTreeSet;

use serde_json::{Value as Json, json};

use super::Report;
use crate::model::{Diagnostic, Error};
use crate::plan::{Change, Outcome, Plan, Step, Target, Wave};

pub const FORMAT: u32 = 1;

pub fn plan(report: &Report<'_>) -> Json {
    let plan = report.plan;
    let results = report.results();
    let steps = plan.shown().enumerate().map(|(number, (place, step))| {
        let mut json = json!({
            "address": step.address,
            "action": step.action.as_str(),
            "after": after(plan, step),
            "data_loss": step.data_loss,
            "changes": step.changes.iter().map(change).collect::<Json>(),
            "digest": report.digest.steps.get(place),
        });
        let outcome = results.get(number).map(|(_, outcome)| *outcome);
        let losses = step
            .losses
            .iter()
            .map(|loss| json!({ "field": loss.field, "what": loss.what, "certain": loss.certain }));
        add(&mut json, "losses", (!step.losses.is_empty()).then(|| losses.collect::<Json>()));
        add(&mut json, "reason", step.reason.as_deref());
        add(&mut json, "declared", step.declared.as_deref());
        add(&mut json, "result", outcome.map(Outcome::as_str));
        add(
            &mut json,
            "error",
            if let Some(Outcome::Failed(failure)) = outcome { Some(error(failure)) } else { None },
        );
        json
    });
    let blocked = report.blocked().into_iter().map(|held| {
        let mut json =
            json!({ "address": held.address, "reason": held.block.reason, "hint": held.block.hint });
        add(&mut json, "declared", held.declared);
        json
    });
    let mut json = json!({
        "format": FORMAT,
        "digest": report.digest.whole,
        "digests": report.digest.scopes,
        "sandbox": report.sandbox,
        "unchecked": report.unchecked,
        "steps": steps.collect::<Json>(),
        "blocked": blocked.collect::<Json>(),
        "kept": plan.kept.iter().map(|kept| json!({ "address": kept.address, "reason": kept.reason })).collect::<Json>(),
        "warnings": plan.warnings.iter().map(|warning| json!({ "address": warning.address, "message": warning.message })).collect::<Json>(),
    });
    add(&mut json, "project", report.environment.map(|it| it.project.as_str()));
    add(&mut json, "environment", report.environment.map(|it| it.name.as_str()));
    let wave =
        |wave: &Wave| json!({ "orgs": wave.orgs, "soak_seconds": wave.soak.map(|soak| soak.as_secs()) });
    add(&mut json, "waves", report.rollout.map(|rollout| Json::from_iter(rollout.waves.iter().map(wave))));
    add(&mut json, "request", report.question.cloned());
    add(
        &mut json,
        "errors",
        (!report.errors.is_empty()).then(|| report.errors.iter().map(error).collect::<Json>()),
    );
    json
}

pub fn errors(diagnostics: &[Diagnostic], errors: &[Error]) -> Json {
    let (faults, warnings): (Vec<_>, Vec<_>) =
        diagnostics.iter().partition(|diagnostic| diagnostic.is_error());
    json!({
        "format": FORMAT,
        "errors": faults.into_iter().map(diagnostic).chain(errors.iter().map(error)).collect::<Json>(),
        "warnings": warnings.into_iter().map(diagnostic).collect::<Json>(),
    })
}

/// A command's own members, with the format and the errors that it went on after.
pub fn with_errors(mut document: Json, errors: &[Error]) -> Json {
    add(&mut document, "format", Some(FORMAT));
    add(&mut document, "errors", Some(errors.iter().map(error).collect::<Json>()));
    document
}

fn diagnostic(diagnostic: &Diagnostic) -> Json {
    let span = diagnostic.span.as_ref();
    json!({
        "message": diagnostic.message,
        "hint": diagnostic.hint,
        "file": span.and_then(|span| span.file()),
        "line": span.map(|span| span.line()),
        "column": span.map(|span| span.column()),
    })
}

fn error(error: &Error) -> Json {
    json!({ "message": error.message, "hint": error.hint, "file": null, "line": null, "column": null })
}

fn change(change: &Change) -> Json {
    let mut json = json!({ "field": change.field, "drift": change.drift });
    add(&mut json, "sensitive", change.sensitive.then_some(true));
    add(&mut json, "unknown", matches!(change.to, Target::Unknown(_)).then_some(true));
    add(&mut json, "forces_replacement", change.forces_replacement.then_some(true));
    if !change.sensitive {
        add(&mut json, "from", Some(change.from.as_ref().map(|from| from.expose().clone())));
        match &change.to {
            Target::Value(to) => add(&mut json, "to", Some(to.expose().clone())),
            Target::Absent => add(&mut json, "to", Some(Json::Null)),
            Target::Unknown(_) => {}
        }
    }
    json
}

/// The shown steps that this one waits for, looking through the halves that are not shown.
fn after(plan: &Plan, step: &Step) -> BTreeSet<String> {
    let mut addresses = BTreeSet::new();
    let mut seen = BTreeSet::new();
    let mut pending = step.after.clone();
    while let Some(place) = pending.pop() {
        match plan.steps.get(place).filter(|_| seen.insert(place)) {
            Some(earlier) if earlier.shown => drop(addresses.insert(earlier.address.to_string())),
            Some(half) => pending.extend(&half.after),
            None => {}
        }
    }
    addresses
}

/// Adds a member to an object, if there is a value for it.
pub fn add(object: &mut Json, name: &str, value: Option<impl Into<Json>>) {
    if let (Some(members), Some(value)) = (object.as_object_mut(), value) {
        members.insert(name.to_owned(), value.into());
    }
}
