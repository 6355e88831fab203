//! Logs, fit to be shown.

use std::cmp::Reverse;

use serde::Deserialize;

use super::env::Variable;
use crate::redact::{self, MASK, Secrets};

const LINES: usize = 20;
const WIDTH: usize = 300;
/// A shorter value occurs by chance, and is masked only after its variable's name.
const SHORTEST: usize = 8;

#[derive(Deserialize)]
struct Entry {
    output: Option<String>,
    hidden: Option<bool>,
}

/// A deployment's log as Coolify's dashboard shows it.
pub fn of_deployment(log: &str) -> Option<String> {
    let entries: Vec<Entry> = serde_json::from_str(log).ok()?;
    let shown =
        entries.into_iter().filter(|entry| entry.hidden != Some(true)).filter_map(|entry| entry.output);
    Some(Vec::from_iter(shown).join("\n"))
}

pub fn end_of(log: &str, variables: &[Variable]) -> Option<String> {
    let lines = Vec::from_iter(last_lines(&masked(&of_deployment(log)?, variables)));
    (!lines.is_empty()).then(|| lines.join("\n"))
}

/// Lines are cut only after known secrets are masked, so that none is cut beyond recognition.
pub fn last_lines(text: &str) -> impl Iterator<Item = String> + use<> {
    let printable = |line: &str| line.chars().filter(|c| !c.is_control()).take(WIDTH).collect::<String>();
    let text = redact::scrub(text);
    let lines = text.lines().rev().filter(|line| !line.trim().is_empty()).take(LINES).map(printable);
    Vec::from_iter(lines).into_iter().rev()
}

/// Masks the value of every variable, since one set by hand may be a secret that orgform never held.
pub fn masked(text: &str, variables: &[Variable]) -> String {
    let (mut values, mut assignments) = (Secrets::default(), Vec::new());
    for variable in variables {
        let (key, value) = (&variable.key, variable.value.as_deref().unwrap_or_default());
        // The log is scrubbed first, so a value that holds a known secret stands there in that form.
        let scrubbed = redact::scrub(value);
        let lines = scrubbed.lines().map(str::trim).chain([value]);
        lines.filter(|line| line.len() >= SHORTEST && *line != MASK).for_each(|line| values.add(line));
        for quote in ["", "'", "\""].into_iter().filter(|_| !value.is_empty()) {
            assignments.push((format!("{key}={quote}{scrubbed}{quote}"), format!("{key}={MASK}")));
        }
    }
    assignments.sort_by_key(|(assignment, _)| Reverse(assignment.len()));
    values.scrub(&assignments.iter().fold(redact::scrub(text), |text, (from, to)| text.replace(from, to)))
}
