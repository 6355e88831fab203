//! A plan or its outcomes as one pull-request comment.
//!
//! Text from users and vendors stands only inside code fences, where it can be neither markup, a
//! link nor a mention. Outside them there are only our own words, numbers and slugs.

use std::collections::BTreeSet;

use anstream::adapter::strip_str;

use super::fold::{Entry, fold};
use super::steps::{listed, step_lines};
use super::style::{clean, overlong};
use super::{Report, text, waves};
use crate::model::{Address, ScopeName};
use crate::plan::{Outcome, Step};

/// GitHub takes 65,536 characters. This counts bytes, and leaves a pipeline room for a line of its own.
const MOST: usize = 64_000;
/// Enough for a section's title and for its note of what was left out.
const MARGIN: usize = 200;
const LONGEST_LINE: usize = 400;
const MOST_NAMED: usize = 20;
const MOST_NAMED_IN_LOSS: usize = 250;
const MOST_IN_ERRORS: usize = 6_000;

struct Section<'a> {
    title: &'static str,
    entries: Vec<Entry<'a>>,
    most_named: usize,
    /// Whether the first line of each text says enough, where there is no room for more.
    abridges: bool,
}

/// The reports of one command, which share the room.
pub fn plans(reports: &[Report<'_>]) -> String {
    reports.iter().map(|report| plan(report, MOST / reports.len())).collect()
}

fn plan(report: &Report<'_>, most: usize) -> String {
    let summary = if report.outcomes.is_some() { text::applied(report) } else { text::planned(report) };
    let place = report.environment.map(|environment| format!("{environment}: ")).unwrap_or_default();
    let mut out = format!("### {place}{}\n\n", strip_str(&summary));
    out += &fenced(report.summary.unwrap_or_default(), MOST_IN_ERRORS);
    let waves = fenced(&waves::lines(report.rollout).join("\n"), MOST_IN_ERRORS);
    let foot =
        if waves.is_empty() { footer(report) } else { format!("#### Waves\n\n{waves}{}", footer(report)) };
    let mut errors: String = report.errors.iter().map(|error| text::error(error, None)).collect();
    errors = fenced(&errors, MOST_IN_ERRORS);

    let mut sections = sections(report);
    sections.retain(|section| !section.entries.is_empty());
    let wishes: Vec<usize> = sections.iter().map(|section| section.render(most).len()).collect();
    let mut room = most.saturating_sub(out.len() + foot.len() + errors.len());
    out += &errors;
    for (place, section) in sections.iter().enumerate() {
        // An earlier section matters more, but never crowds out the later ones altogether.
        let later: usize = wishes.iter().skip(place + 1).sum();
        let rendered = section.render(room - later.min(room / 3));
        room = room.saturating_sub(rendered.len());
        out += &rendered;
    }
    out + &foot
}

/// Any text, as text.
pub fn verbatim(text: &str) -> String {
    fenced(text, MOST)
}

fn sections<'a>(report: &Report<'a>) -> Vec<Section<'a>> {
    let section = |title, texts: Vec<(&'a ScopeName, String)>| Section {
        title,
        entries: fold(texts.into_iter(), report.names),
        most_named: MOST_NAMED,
        abridges: false,
    };
    let note = |address: &'a Address, message: &str, hint: Option<&str>| {
        let hint = hint.map(|hint| format!("next: {hint}"));
        let lines: String =
            message.lines().chain(hint.as_deref()).map(|line| format!("    {}\n", clean(line))).collect();
        (&address.scope, format!("! {}\n{lines}", clean(&address.local())))
    };
    let results = report.results();
    let outcome = |number: usize| results.get(number).map(|(_, outcome)| *outcome);
    let listed = listed(report, |number| !matches!(outcome(number), None | Some(Outcome::Done)));
    let shown = Vec::from_iter(report.plan.shown().map(|(_, step)| &step.address.scope));
    let steps = |losing: bool| {
        let own = listed.iter().filter(|(_, step)| (step.data_loss == Some(true)) == losing);
        own.filter_map(|(number, step)| Some((*shown.get(*number)?, step_text(step, outcome(*number)))))
            .collect()
    };
    let failed = results.iter().filter_map(|(step, outcome)| match outcome {
        Outcome::Failed(error) => Some(note(&step.address, &error.message, error.hint.as_deref())),
        _ => None,
    });
    let blocked = report.blocked().into_iter().map(|held| match held.follows {
        true => {
            (&held.address.scope, format!("  {}  (waits for a blocked step)\n", clean(&held.address.local())))
        }
        false => note(held.address, &held.block.reason, Some(&held.block.hint)),
    });
    let warnings = report.plan.warnings.iter().map(|warning| note(&warning.address, &warning.message, None));
    vec![
        Section { most_named: MOST_NAMED_IN_LOSS, abridges: true, ..section("Data loss", steps(true)) },
        section("Failed", failed.collect()),
        section("Blocked", blocked.collect()),
        Section { abridges: true, ..section("Changes", steps(false)) },
        section("Warnings", warnings.collect()),
    ]
}

/// The action's sign is in the first column, where a `diff` block colours it.
fn step_text(step: &Step, outcome: Option<&Outcome>) -> String {
    let lines = strip_str(&step_lines(step, usize::MAX, None, &str::to_owned)).to_string();
    let mut lines = lines.lines().map(|line| line.strip_prefix("  ").unwrap_or(line));
    let result = outcome.filter(|outcome| !matches!(outcome, Outcome::Done));
    let result = result.map(|outcome| format!("  [{}]", outcome.as_str())).unwrap_or_default();
    let title = format!("{}{result}\n", lines.next().unwrap_or_default());
    lines.fold(title, |text, line| text + line + "\n")
}

fn footer(report: &Report<'_>) -> String {
    let plan = report.plan;
    let addresses =
        plan.steps.iter().map(|step| &step.address).chain(plan.blocked.iter().map(|held| &held.address));
    let touched: BTreeSet<&ScopeName> = addresses.map(|address| &address.scope).collect();
    let unchanged = report.scopes.iter().filter(|scope| !touched.contains(scope));
    let parts = [
        text::scopes(unchanged).map(|scopes| format!("Unchanged: {scopes}.")),
        text::unchecked(report),
        (!plan.steps.is_empty()).then(|| format!("Digest: `{}`", report.digest.whole)),
    ];
    parts.into_iter().flatten().map(|part| format!("{part}\n\n")).collect()
}

impl Section<'_> {
    /// At most `room` bytes: everything, or else without the fields, or else as much as fits.
    fn render(&self, room: usize) -> String {
        match self.within(room, usize::MAX) {
            (_, 1..) if self.abridges => self.within(room, 1).0,
            (text, _) => text,
        }
    }

    /// The section with the first `lines` of each text, and how many texts found no room.
    fn within(&self, room: usize, lines: usize) -> (String, usize) {
        let mut out = format!("#### {}\n\n", self.title);
        let mut left_out = 0;
        for entry in &self.entries {
            let heading = self.heading(entry);
            let mut body = String::new();
            let mut ticks = 0;
            for text in &entry.texts {
                let text: String = text.lines().take(lines).map(cut).collect();
                let more_ticks = ticks.max(longest_ticks(&text));
                if out.len() + heading.len() + body.len() + text.len() + 2 * more_ticks + MARGIN > room {
                    left_out += entry.scopes.len();
                    continue;
                }
                body += &text;
                ticks = more_ticks;
            }
            if !body.is_empty() {
                out += &heading;
                out += &fence("diff", &body);
            }
        }
        let missing = match left_out {
            0 if lines == usize::MAX => return (out, 0),
            0 => "The fields are".to_owned(),
            _ => format!("**{left_out} more** are"),
        };
        (format!("{out}{missing} left out for lack of room; `orgform plan` prints everything.\n\n"), left_out)
    }

    fn heading(&self, entry: &Entry<'_>) -> String {
        let named: Vec<String> =
            entry.scopes.iter().take(self.most_named).map(|scope| format!("`{scope}`")).collect();
        let (count, named) = (entry.scopes.len(), named.join(", "));
        match count.saturating_sub(self.most_named) {
            _ if count == 1 => format!("**{named}**\n\n"),
            0 => format!("**{count} orgs:** {named}\n\n"),
            more => format!("**{count} orgs:** {named} and {more} more\n\n"),
        }
    }
}

fn cut(line: &str) -> String {
    match overlong(line, LONGEST_LINE) {
        Some(start) => format!("{start}…\n"),
        None => format!("{line}\n"),
    }
}

/// As many whole lines as fit in `room` bytes.
fn fenced(text: &str, room: usize) -> String {
    let text = strip_str(text).to_string();
    let mut body = String::new();
    let mut ticks = 0;
    for line in text.lines().map(clean) {
        ticks = ticks.max(longest_ticks(&line));
        if body.len() + line.len() + 2 * ticks + MARGIN > room {
            body += "… (the rest is left out for lack of room)\n";
            break;
        }
        body += &line;
        body.push('\n');
    }
    if body.is_empty() { body } else { fence("text", &body) }
}

/// The fence is longer than any run of backticks inside, so nothing there can close it.
fn fence(language: &str, body: &str) -> String {
    let fence = "`".repeat(longest_ticks(body).max(2) + 1);
    format!("{fence}{language}\n{body}{fence}\n\n")
}

fn longest_ticks(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}
