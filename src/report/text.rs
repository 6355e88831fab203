//! A plan and its outcomes for a person to read.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anstream::adapter::strip_str;

use super::fold::{Entry, fold, general};
use super::steps::{listed, step_lines};
use super::style::{BAD, BOLD, CAREFUL, DIM, GOOD, clean, count, hanging, paint, paragraph};
use super::{Report, past_tense, tally, waves};
use crate::model::{Address, Error, ScopeName};
use crate::plan::{Outcome, Rollout, Step};

const LONGEST_VALUE: usize = 400;

pub fn plan(report: &Report<'_>, width: Option<usize>) -> String {
    let mut out: String = report.environment.map(|it| format!("{}\n\n", paint(BOLD, it))).unwrap_or_default();
    out += &steps(report, width);
    out += &blocked(report, width);
    out += &section(
        &paint(CAREFUL, "Warnings"),
        warnings(report).into_iter().map(|it| paragraph(&it, 2, width)),
    );
    out += &section(
        &paint(BOLD, "Waves"),
        waves::lines(report.rollout).iter().map(|it| paragraph(it, 2, width)),
    );
    out.extend(report.summary.map(|line| paragraph(line, 0, width)));
    out.extend(unchecked(report).map(|line| paragraph(&line, 0, width)));
    out + &hanging("", &planned(report), 2, width)
}

/// Where orgs have steps in common, those stand once. Otherwise the steps are in the order in which they can run.
fn steps(report: &Report<'_>, width: Option<usize>) -> String {
    let steps = listed(report, |_| false);
    let whole = steps
        .iter()
        .map(|(_, step)| (&step.address.scope, step_lines(step, usize::MAX, None, &str::to_owned)));
    let entries = if report.verbose {
        Vec::new()
    } else {
        fold(whole.map(|(scope, text)| (scope, strip_str(&text).to_string())), report.names)
    };
    let lines = |step: &Step, is_shared: bool| {
        let scope = &step.address.scope;
        let say = |text: &str| {
            if is_shared { general(text, scope, report.names.get(scope)) } else { text.to_owned() }
        };
        step_lines(step, LONGEST_VALUE, width, &say)
    };
    if entries.iter().all(|entry| entry.scopes.len() == 1) {
        let run = |steps: &[(usize, Cow<'_, Step>)]| {
            let title = steps.first().map(|(_, step)| paint(BOLD, &step.address.scope)).unwrap_or_default();
            section(&title, steps.iter().map(|(_, step)| lines(step, false)))
        };
        return steps
            .chunk_by(|(_, one), (_, next)| one.address.scope == next.address.scope)
            .map(run)
            .collect();
    }
    let entry = |Entry { scopes, places, .. }: &Entry<'_>| {
        let names = Vec::from_iter(scopes.iter().map(|scope| scope.as_str())).join(", ");
        let title = match scopes.len() {
            1 => paint(BOLD, names),
            number => hanging(&(paint(BOLD, format!("{number} orgs:")) + " "), &names, 2, width)
                .trim_end()
                .to_owned(),
        };
        section(
            &title,
            places
                .iter()
                .filter_map(|place| steps.get(*place))
                .map(|(_, step)| lines(step, scopes.len() > 1)),
        )
    };
    entries.iter().map(entry).collect()
}

fn warnings(report: &Report<'_>) -> Vec<String> {
    let all =
        report.plan.warnings.iter().map(|it| (&it.address.scope, format!("{}: {}", it.address, it.message)));
    let entries = fold(all.clone(), report.names);
    if report.verbose || entries.iter().all(|entry| entry.scopes.len() == 1) {
        return all.map(|(_, text)| text).collect();
    }
    let lines = |Entry { scopes, texts, .. }: Entry<'_>| {
        let among = (scopes.len() > 1).then(|| format!("In {}:", waves::names(scopes.iter().copied())));
        among.into_iter().chain(texts)
    };
    entries.into_iter().flat_map(lines).collect()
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
    let is_owed = counts.is_empty() && report.rollout.is_some_and(Rollout::soaks);
    counts.extend(is_owed.then(|| "a soak that is still owed".to_owned()));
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
    let all = Vec::from_iter(scopes);
    let lines = all.chunk_by(|(_, one), (_, next)| one == next).filter_map(|alike| {
        let scopes = Vec::from_iter(alike.iter().map(|(scope, _)| scope.as_str())).join(", ");
        let fields = Vec::from_iter(alike.first()?.1.iter().map(String::as_str)).join(", ");
        Some(paragraph(&format!("{scopes}: {fields}"), 2, width))
    });
    section(&paint(BOLD, "Still unmet"), lines)
}
