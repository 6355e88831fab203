//! The lines of one step.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::Report;
use super::style::{
    BAD, CAREFUL, DIM, NARROWEST, clean, count, hanging, hanging_value, of_action, overlong, paint,
};
use crate::model::Value;
use crate::plan::{Action, Change, Step, Target, Work};

/// Past this, the names of one step's fields no longer line up.
const WIDEST_FIELD: usize = 28;
const FIELD_INDENT: usize = 6;

/// What each text of a step goes through, so that names can give way to placeholders.
pub(super) type Say<'a> = &'a dyn Fn(&str) -> String;

/// The steps to list, each with its number among those that are shown. The variables of an app that is being
/// created are one step, which has the number of the first of them that `is_notable`, or else of the first.
pub(super) fn listed<'a>(
    report: &Report<'a>,
    is_notable: impl Fn(usize) -> bool,
) -> Vec<(usize, Cow<'a, Step>)> {
    let owner = |step: &'a Step| {
        let has_new_owner = step.changes.iter().any(|it| it.link && matches!(it.to, Target::Unknown(_)));
        let is_part =
            step.address.kind.release.is_variable() && step.action == Action::Create && has_new_owner;
        let (owner, _) = step.address.name.rsplit_once('.').filter(|_| is_part && !report.verbose)?;
        Some((&step.address.scope, owner))
    };
    let steps = || report.plan.shown().map(|(_, step)| step).enumerate();
    let mut groups = BTreeMap::<_, Vec<(usize, &Step)>>::new();
    for (key, member) in steps().filter_map(|(number, step)| Some((owner(step)?, (number, step)))) {
        groups.entry(key).or_default().push(member);
    }
    let list = |(number, step): (usize, &'a Step)| {
        let Some(key @ (_, name)) = owner(step) else { return Some((number, Cow::Borrowed(step))) };
        let members = groups.remove(&key)?;
        if members.len() == 1 {
            return Some((number, Cow::Borrowed(step)));
        }
        let mut names =
            Vec::from_iter(members.iter().filter_map(|(_, it)| it.address.name.rsplit('.').next()));
        names.sort_unstable();
        let reason = Some(format!("{}: {}", count(names.len(), "variable"), names.join(", ")));
        let all = Step {
            address: step.address.named(format!("{name}.*")),
            changes: Vec::new(),
            reason,
            ..step.clone()
        };
        Some((
            members.iter().map(|(number, _)| *number).find(|it| is_notable(*it)).unwrap_or(number),
            Cow::Owned(all),
        ))
    };
    steps().filter_map(list).collect()
}

/// Values are cut after `longest` characters.
pub(super) fn step_lines(step: &Step, longest: usize, width: Option<usize>, say: Say<'_>) -> String {
    let (symbol, style) = of_action(step.action);
    let lead = format!("  {} ", paint(style, format!("{symbol} {:7}", step.action.as_str())));
    let mut title = clean(&say(&step.address.local()));
    title.extend(step.reason.iter().map(|reason| format!("  {}", paint(DIM, format!("({})", say(reason))))));
    match step.data_loss {
        Some(true) if !step.losses.is_empty() && step.losses.iter().all(|loss| !loss.certain) => {
            title += &format!("  {}", paint(BAD, "may lose data"));
        }
        Some(true) => title += &format!("  {}", paint(BAD, "loses data")),
        None => title += &format!("  {}", paint(DIM, "(checked for data loss at apply)")),
        Some(false) => {}
    }
    let is_new =
        step.action == Action::Create || step.action == Action::Run && matches!(step.work, Work::Create);
    // That a new object goes into its parent says nothing.
    let shown: Vec<&Change> = step.changes.iter().filter(|change| !change.link || !is_new).collect();
    let fits = |name: usize| width.is_none_or(|width| FIELD_INDENT + name + 2 + NARROWEST <= width);
    let name_width = |change: &Change| say(&change.field).chars().count();
    let widths = shown.iter().map(|change| name_width(change));
    let column = widths.filter(|name| *name <= WIDEST_FIELD && fits(*name)).max().unwrap_or(0);
    let line = |change: &&Change| {
        let name = format!("{:FIELD_INDENT$}{}  ", "", paint(DIM, format!("{:column$}", say(&change.field))));
        let (taken, value) = (column.max(name_width(change)), change_text(is_new, change, longest, say));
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
        hanging(&lead, &clean(&say(&loss.what)), FIELD_INDENT + 2, width)
    });
    hanging(&lead, &title, 12, width) + &shown.iter().map(line).chain(losses).collect::<String>()
}

fn change_text(is_new: bool, change: &Change, longest: usize, say: Say<'_>) -> String {
    let to = match &change.to {
        Target::Unknown(_) if change.sensitive => paint(DIM, "(sensitive, known at apply)"),
        Target::Unknown(_) => paint(DIM, "(known at apply)"),
        Target::Absent => paint(DIM, "(none)"),
        Target::Value(_) if change.sensitive => paint(DIM, "(sensitive)"),
        Target::Value(value) => shown(value, longest, say),
    };
    let mut text = match &change.from {
        _ if is_new => to,
        None => format!("{} → {to}", paint(DIM, "(none)")),
        Some(_) if change.sensitive => format!("{} → {to}", paint(DIM, "(sensitive)")),
        Some(from) => format!("{} → {to}", shown(from, longest, say)),
    };
    text.extend(change.drift.then(|| format!("  {}", paint(CAREFUL, "(drift)"))));
    text.extend(change.forces_replacement.then(|| format!("  {}", paint(BAD, "(forces replacement)"))));
    text
}

fn shown(value: &Value, longest: usize, say: Say<'_>) -> String {
    let text = clean(&say(&json_text(value.expose())));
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
