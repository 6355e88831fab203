//! Environment variables of applications, databases and services.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::input::{Call, Extras, Fields, Rule, nullable, strict, validate};
use super::replies::{Outcome, answer, done, framework, message, not_found};
use super::resources::{Kind, Resource, addressed};
use super::row::{Columns, Row, new_uuid, row, take};
use super::{Coolify, patterns};
use crate::sandbox::exchange::Reply;

pub type Env = BTreeMap<String, String>;

const FIELDS: &[Fields] = &[
    strict("key", Rule::Shaped(patterns::variable_key)),
    nullable("value", Rule::Text),
    strict("is_literal is_multiline is_shown_once", Rule::Boolean),
    nullable("comment", Rule::Shaped(|text| text.chars().count() <= 256)),
];

/// Linux starts no process with a longer one. Without a bound, forty variables that each name the
/// one before twice would fill the machine's memory.
const LONGEST_VALUE: usize = 128 << 10;

const APPLICATION_FIELDS: &[Fields] = &[strict("is_preview is_runtime is_buildtime", Rule::Boolean)];

/// Expands `$NAME`, `${NAME}`, `${NAME:-default}` and `$$` as Docker Compose does.
/// `lookup` gets each name with its default.
pub fn interpolate(text: &str, lookup: &mut dyn FnMut(&str, Option<&str>) -> Option<String>) -> String {
    let is_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let braced = after.strip_prefix('{').and_then(|inner| inner.split_once('}'));
        let source = braced.map_or(after, |(inner, _)| inner);
        let tail = source.trim_start_matches(is_name);
        let name = source.strip_suffix(tail).unwrap_or_default();
        if !patterns::variable_key(name) {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
            continue;
        }
        let default = braced.and_then(|_| tail.trim_start_matches(':').strip_prefix('-'));
        let value = lookup(name, default)
            .filter(|value| !value.is_empty() && expanded.len() + value.len() <= LONGEST_VALUE);
        expanded.push_str(value.as_deref().or(default).unwrap_or_default());
        rest = braced.map_or(tail, |(_, outside)| outside);
    }
    expanded + rest
}

fn is_quoted(variable: &Row) -> bool {
    variable.flag("is_literal") || variable.flag("is_multiline")
}

/// Coolify writes a JSON object or array without quotes.
fn is_json(value: &str) -> bool {
    value.starts_with(['{', '[']) && serde_json::from_str::<Value>(value).is_ok()
}

/// What Compose reads between single quotes. A quote that nothing escapes ends the value.
fn unquoted(written: &str) -> String {
    let (mut value, mut rest) = (String::new(), written.chars());
    while let Some(next) = rest.next().filter(|next| *next != '\'') {
        match (next == '\\').then(|| rest.next()) {
            None => value.push(next),
            Some(Some('\'') | None) => value.push('\''),
            Some(Some(other)) => value.extend([next, other]),
        }
    }
    value
}

fn view(variable: &Row, kind: Kind, call: &Call) -> Row {
    let mut view = variable.clone();
    let real = variable.text("value").map(|value| match is_quoted(variable) {
        _ if is_json(value) => value.to_owned(),
        true => format!("'{value}'"),
        false => value.replace('\\', "\\\\").replace('"', "\\\"").replace('\'', "\\'"),
    });
    view.set("real_value", real);
    if !call.sensitive || (variable.flag("is_shown_once") && !matches!(kind, Kind::Database(_))) {
        view.hide("value real_value");
    }
    view
}

impl Resource {
    /// The variables with this flag, as a process gets them from the generated `.env` file.
    pub fn environment(&self, flag: &str) -> Env {
        let mut env = Env::new();
        for variable in self.variables.iter().filter(|each| each.flag(flag) && !each.flag("is_preview")) {
            let mut value = variable.string("value");
            if !is_quoted(variable) || is_json(&value) {
                let line = value.lines().next().and_then(|line| line.split(" #").next()).unwrap_or_default();
                value = interpolate(line, &mut |name, _| env.get(name).cloned());
            } else if flag == "is_runtime" {
                value = unquoted(&value);
            }
            env.insert(variable.string("key"), value);
        }
        env
    }

    /// The values that a preview would run with. Once previews have any variable of their own, they get
    /// production's for the names that they lack.
    pub fn preview_environment(&self) -> Env {
        let own = self.variables.iter().filter(|each| each.flag("is_preview") && each.flag("is_runtime"));
        let own: Env = own.map(|each| (each.string("key"), each.string("value"))).collect();
        if own.is_empty() { own } else { self.environment("is_runtime").into_iter().chain(own).collect() }
    }

    pub fn variable(&self, key: &str) -> Option<&Row> {
        self.variables.iter().find(|each| each.is("key", key) && !each.flag("is_preview"))
    }

    fn matching(&mut self, input: &Row) -> Option<&mut Row> {
        let mut variables = self.variables.iter_mut();
        variables.find(|each| {
            each.get("key") == input.get("key") && each.flag("is_preview") == input.flag("is_preview")
        })
    }

    /// An application's production variable brings a preview twin, unless there is one already.
    pub fn add_variable(&mut self, input: &Row) -> Row {
        let mut variable = row(json!({
            "uuid": new_uuid(), "value": null, "comment": null, "is_preview": false, "is_literal": false,
            "is_multiline": false, "is_shown_once": false, "is_runtime": true, "is_buildtime": true,
        }));
        variable.extend(input.clone());
        self.variables.push(variable.clone());
        let mut twin = variable.clone();
        twin.set("is_preview", true);
        twin.set("uuid", new_uuid());
        if self.kind == Kind::Application && self.matching(&twin).is_none() {
            self.variables.push(twin);
        }
        variable
    }

    /// `None` where there is no such variable.
    fn change_variable(&mut self, input: &Row) -> Result<Option<Row>, Reply> {
        let resets = self.kind == Kind::Application;
        let Some(variable) = self.matching(input) else { return Ok(None) };
        let nulls = |flag: &&str| variable.flag(flag) && !input.contains_key(*flag);
        if resets && ["is_multiline", "is_shown_once"].iter().any(nulls) {
            return Err(framework(500));
        }
        variable.set("value", Value::Null);
        if resets {
            variable.set("is_literal", false);
        }
        variable.extend(input.clone());
        Ok(Some(variable.clone()))
    }

    fn variable_input(&self, sent: Row, extras: Extras) -> Result<Row, Reply> {
        match self.kind {
            Kind::Application => validate(sent, &[FIELDS, APPLICATION_FIELDS], "key", extras),
            _ => validate(sent, &[FIELDS], "key", Extras::Dropped),
        }
    }
}

impl Coolify {
    pub(super) fn list_variables(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let mut variables: Vec<_> = resource.variables.iter().collect();
        variables.sort_by_key(|variable| variable.flag("is_preview"));
        answer(200, Value::from_iter(variables.into_iter().map(|each| view(each, resource.kind, call))))
    }

    pub(super) fn create_variable(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let input = resource.variable_input(call.body()?, Extras::Rejected)?;
        if resource.matching(&input).is_some() {
            return Err(message(409, "Environment variable already exists. Use PATCH request to update it."));
        }
        let variable = resource.add_variable(&input);
        match resource.kind {
            Kind::Application => answer(201, variable.only("uuid")),
            kind => answer(201, view(&variable, kind, call)),
        }
    }

    pub(super) fn update_variable(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let input = resource.variable_input(call.body()?, Extras::Rejected)?;
        let variable = resource.change_variable(&input)?.ok_or_else(|| not_found("Environment variable"))?;
        answer(201, view(&variable, resource.kind, call))
    }

    /// Entries before an invalid one stay written.
    pub(super) fn upsert_variables(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let body = call.body()?;
        let entries = body.get("data").and_then(Value::as_array).filter(|entries| !entries.is_empty());
        let mut written = Vec::new();
        for entry in entries.ok_or_else(|| message(400, "Bulk data is required."))? {
            let input = resource.variable_input(row(entry.clone()), Extras::Dropped)?;
            let variable = resource.change_variable(&input)?.unwrap_or_else(|| resource.add_variable(&input));
            written.push(view(&variable, resource.kind, call));
        }
        answer(201, written)
    }

    pub(super) fn delete_variable(&mut self, call: &Call) -> Outcome {
        let variables = &mut addressed(&mut self.resources, call)?.variables;
        take(variables, call.segment(3)).ok_or_else(|| not_found("Environment variable"))?;
        done("Environment variable deleted.")
    }
}
