//! A plan and its outcomes for a person to read.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::style::{
    BAD, BOLD, CAREFUL, DIM, GOOD, NARROWEST, clean, count, hanging, hanging_value, of_action, overlong,
    paint, paragraph,
};
use super::{Report, past_tense, tally};
use crate::model::{Address, Error, ScopeName, Value};
use crate::plan::{Action, Change, Outcome, Step, Target};

/// Past this, the names of one step's fields no longer line up.
const WIDEST_FIELD: usize = 28;
const LONGEST_VALUE: usize = 400;
const FIELD_INDENT: usize = 6;

pub fn plan(report: &Report<'_>, width: Option<usize>) -> String {
    let mut out = String::new();
    let steps: Vec<&Step> = report.plan.shown().map(|(_, step)| step).collect();
    for steps in steps.chunk_by(|one, next| one.address.scope == next.address.scope) {
        out.extend(steps.first().map(|step| format!("{}\n", paint(BOLD, &step.address.scope))));
        out.extend(steps.iter().map(|step| step_lines(step, LONGEST_VALUE, width)));
        out.push('\n');
    }
    out += &blocked(report, width);
    let warnings = report
        .plan
        .warnings
        .iter()
        .map(|warning| paragraph(&format!("{}: {}", warning.address, warning.message), 2, width));
    out += &section(&paint(CAREFUL, "Warnings"), warnings);
    out.extend(unchecked(report).map(|line| paragraph(&line, 0, width)));
    out + &hanging("", &planned(report), 2, width)
}

/// The last line of a plan.
pub(super) fn planned(report: &Report<'_>) -> String {
    let mut counts: Vec<String> = tally(report.plan.shown().map(|(_, step)| step))
        .iter()
        .map(|(action, count)| format!("{count} to {}", action.as_str()))
        .collect();
    counts.extend(counted(report.plan.blocked.len(), "blocked"));
    counts.extend(counted(report.plan.losses().count(), "with data loss"));
    counts.extend(unread(report));
    let nothing = if report.destroy { "nothing to destroy" } else { "no changes" };
    summary(report, "Plan", &counts, nothing)
}

fn unread(report: &Report<'_>) -> Option<String> {
    let all: BTreeSet<&ScopeName> = report.plan.unread.iter().flat_map(|(scopes, _)| scopes).collect();
    scopes(all.into_iter()).map(|scopes| format!("{scopes} not wholly read"))
}

pub(super) fn unchecked(report: &Report<'_>) -> Option<String> {
    scopes(report.unchecked.iter())
        .map(|scopes| format!("Unchecked, with the same inputs as at the last apply: {scopes}."))
}

/// Such as "the platform and 3 orgs".
pub(super) fn scopes<'a>(scopes: impl Iterator<Item = &'a ScopeName>) -> Option<String> {
    let (platform, orgs): (Vec<_>, Vec<_>) = scopes.partition(|scope| scope.is_platform());
    let orgs = (!orgs.is_empty()).then(|| count(orgs.len(), "org"));
    platform
        .first()
        .map(|_| "the platform".to_owned())
        .into_iter()
        .chain(orgs)
        .reduce(|one, other| format!("{one} and {other}"))
}

/// What an apply did, and what it left unmet.
pub fn outcomes(report: &Report<'_>, width: Option<usize>) -> String {
    let results = report.results();
    let failures = results.iter().filter_map(|(step, outcome)| {
        let Outcome::Failed(error) = outcome else { return None };
        let title = entry_title(BAD, '✗', &step.address, step.declared.as_deref(), width);
        Some(
            title
                + &explanation(
                    &error.message,
                    error.hint.as_deref().or(Some("mend the cause, then run the command again")),
                    width,
                ),
        )
    });
    let mut out = section(&paint(BAD, "Failed"), failures) + &blocked(report, width);
    let kept = report
        .plan
        .kept
        .iter()
        .map(|kept| paragraph(&format!("{}: {}", kept.address, kept.reason), 2, width));
    out += &section(&paint(BOLD, "Kept"), kept);
    out + &unmet(report, width) + &hanging("", &applied(report), 2, width)
}

/// The last line of an apply.
pub(super) fn applied(report: &Report<'_>) -> String {
    let results = report.results();
    let with = |wanted: &'static str| {
        results.iter().filter(move |(_, outcome)| outcome.as_str() == wanted).map(|(step, _)| *step)
    };
    let mut counts: Vec<String> = tally(with("done"))
        .iter()
        .map(|(action, count)| format!("{count} {}", past_tense(*action)))
        .collect();
    counts.extend(counted(with("failed").count(), "failed"));
    counts.extend(counted(with("skipped").count(), "skipped"));
    counts.extend(counted(report.blocked().len(), "blocked"));
    counts.extend(unread(report));
    summary(report, if report.destroy { "Destroy" } else { "Apply" }, &counts, "no changes")
}

pub fn error(error: &Error, width: Option<usize>) -> String {
    let (first, detail) = error.message.split_once('\n').unwrap_or((&error.message, ""));
    let hint =
        error.hint.as_deref().map(|hint| paragraph(&format!("help: {hint}"), 2, width)).unwrap_or_default();
    hanging(&(paint(BAD, "error") + ": "), &clean(first), 2, width) + &paragraph(detail, 2, None) + &hint
}

fn summary(report: &Report<'_>, title: &str, counts: &[String], nothing: &str) -> String {
    let title = paint(BOLD, format!("{title}{}:", if report.sandbox { " (sandbox)" } else { "" }));
    format!("{title} {}.", if counts.is_empty() { paint(GOOD, nothing) } else { counts.join(", ") })
}

fn counted(count: usize, what: &str) -> Option<String> {
    (count > 0).then(|| format!("{count} {what}"))
}

fn section(title: &str, entries: impl Iterator<Item = String>) -> String {
    let body: String = entries.collect();
    if body.is_empty() { body } else { format!("{title}\n{body}\n") }
}

/// Values are cut after `longest` characters.
pub(super) fn step_lines(step: &Step, longest: usize, width: Option<usize>) -> String {
    let (symbol, style) = of_action(step.action);
    let lead = format!("  {} ", paint(style, format!("{symbol} {:7}", step.action.as_str())));
    let mut title = clean(&step.address.local());
    title.extend(step.reason.iter().map(|reason| format!("  {}", paint(DIM, format!("({reason})")))));
    match step.data_loss {
        Some(true) if !step.losses.is_empty() && step.losses.iter().all(|loss| !loss.certain) => {
            title += &format!("  {}", paint(BAD, "may lose data"));
        }
        Some(true) => title += &format!("  {}", paint(BAD, "loses data")),
        None => title += &format!("  {}", paint(DIM, "(checked for data loss at apply)")),
        Some(false) => {}
    }
    // That a new object goes into its parent says nothing.
    let shown: Vec<&Change> =
        step.changes.iter().filter(|change| !change.link || step.action != Action::Create).collect();
    let fits = |name: usize| width.is_none_or(|width| FIELD_INDENT + name + 2 + NARROWEST <= width);
    let name_width = |change: &Change| change.field.chars().count();
    let widths = shown.iter().map(|change| name_width(change));
    let column = widths.filter(|name| *name <= WIDEST_FIELD && fits(*name)).max().unwrap_or(0);
    let line = |change: &&Change| {
        let name = format!("{:FIELD_INDENT$}{}  ", "", paint(DIM, format!("{:column$}", change.field)));
        let (taken, value) = (column.max(name_width(change)), change_text(step.action, change, longest));
        match fits(taken) {
            true => hanging_value(&name, &value, FIELD_INDENT + taken + 2, width),
            false => {
                let below = " ".repeat(FIELD_INDENT + 2);
                format!("{}\n{}", name.trim_end(), hanging_value(&below, &value, below.len(), width))
            }
        }
    };
    let losses = step.losses.iter().map(|loss| {
        let lead =
            format!("{:FIELD_INDENT$}{} ", "", paint(BAD, if loss.certain { "loses" } else { "may lose" }));
        hanging(&lead, &clean(&loss.what), FIELD_INDENT + 2, width)
    });
    hanging(&lead, &title, 12, width) + &shown.iter().map(line).chain(losses).collect::<String>()
}

fn change_text(action: Action, change: &Change, longest: usize) -> String {
    let to = match &change.to {
        Target::Unknown(_) if change.sensitive => paint(DIM, "(sensitive, known at apply)"),
        Target::Unknown(_) => paint(DIM, "(known at apply)"),
        Target::Absent => paint(DIM, "(none)"),
        Target::Value(_) if change.sensitive => paint(DIM, "(sensitive)"),
        Target::Value(value) => shown(value, longest),
    };
    let mut text = match &change.from {
        _ if action == Action::Create => to,
        None => format!("{} → {to}", paint(DIM, "(none)")),
        Some(_) if change.sensitive => format!("{} → {to}", paint(DIM, "(sensitive)")),
        Some(from) => format!("{} → {to}", shown(from, longest)),
    };
    text.extend(change.drift.then(|| format!("  {}", paint(CAREFUL, "(drift)"))));
    text.extend(change.forces_replacement.then(|| format!("  {}", paint(BAD, "(forces replacement)"))));
    text
}

fn shown(value: &Value, longest: usize) -> String {
    let text = clean(&json_text(value.expose()));
    match overlong(&text, longest) {
        Some(start) => format!("{start}… {}", paint(DIM, "(whole in --format json)")),
        None => text,
    }
}

/// Text is quoted only where it could be misread without.
fn json_text(json: &Json) -> String {
    match json {
        Json::String(text) if !text.is_empty() && text.trim() == text && !text.contains(char::is_control) => {
            text.clone()
        }
        Json::Array(items) => format!("[{}]", items.iter().map(json_text).collect::<Vec<_>>().join(", ")),
        other => other.to_string(),
    }
}

/// Each cause once, with all that it blocks.
fn blocked(report: &Report<'_>, width: Option<usize>) -> String {
    let (followers, causes): (Vec<_>, Vec<_>) = report.blocked().into_iter().partition(|held| held.follows);
    let mut entries: Vec<String> = causes
        .chunk_by(|one, next| one.block == next.block)
        .map(|alike| {
            let titles: String = alike
                .iter()
                .map(|held| entry_title(CAREFUL, '!', held.address, held.declared, width))
                .collect();
            titles
                + &alike
                    .first()
                    .map(|held| explanation(&held.block.reason, Some(&held.block.hint), width))
                    .unwrap_or_default()
        })
        .collect();
    if !followers.is_empty() {
        entries.push(format!("  {}\n", paint(DIM, "and, waiting for those:")));
        entries.extend(followers.iter().map(|held| format!("      {}\n", clean(&held.address.to_string()))));
    }
    section(&paint(CAREFUL, "Blocked"), entries.into_iter())
}

fn entry_title(
    style: anstyle::Style,
    symbol: char,
    address: &Address,
    declared: Option<&str>,
    width: Option<usize>,
) -> String {
    let declared =
        declared.map(|declared| format!("  {}", paint(DIM, format!("({declared})")))).unwrap_or_default();
    hanging(&format!("  {} ", paint(style, symbol)), &(clean(&address.to_string()) + &declared), 4, width)
}

fn explanation(reason: &str, hint: Option<&str>, width: Option<usize>) -> String {
    let (first, detail) = reason.split_once('\n').unwrap_or((reason, ""));
    let hint = hint.map(|hint| paragraph(&format!("next: {hint}"), 6, width)).unwrap_or_default();
    paragraph(first, 6, width) + &paragraph(detail, 8, None) + &hint
}

/// The declared fields that live state still does not match, by scope.
fn unmet(report: &Report<'_>, width: Option<usize>) -> String {
    let unfinished = report.results().into_iter().filter(|(_, outcome)| !matches!(outcome, Outcome::Done));
    let steps = unfinished.map(|(step, _)| (&step.address, step.declared.as_deref()));
    let mut scopes = BTreeMap::<_, BTreeSet<String>>::new();
    for (address, declared) in steps.chain(report.blocked().iter().map(|held| (held.address, held.declared)))
    {
        scopes
            .entry(&address.scope)
            .or_default()
            .insert(declared.map_or_else(|| address.local(), str::to_owned));
    }
    let lines = scopes.into_iter().map(|(scope, fields)| {
        paragraph(&format!("{scope}: {}", Vec::from_iter(fields).join(", ")), 2, width)
    });
    section(&paint(BOLD, "Still unmet"), lines)
}
