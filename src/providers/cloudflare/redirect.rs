//! Single Redirects.

use serde_json::{Value as Json, json};

use super::rulesets::{Phase, Rule};
use super::zone::Plan;
use crate::kinds::cloudflare::expression::quoted;
use crate::kinds::cloudflare::{REDIRECT, RedirectKind};
use crate::model::{AsRead, Error, Values};

const PATH: &str = "http.request.uri.path";

fn split(from: &str) -> (&str, &str) {
    from.split_at(from.find('/').unwrap_or(from.len()))
}

fn condition(from: &str) -> String {
    let (host, path) = split(from);
    let host = format!("http.host eq {}", quoted(host));
    match path {
        "" => host,
        _ => format!(
            "{host} and ({PATH} eq {} or starts_with({PATH}, {}))",
            quoted(path),
            quoted(&format!("{path}/"))
        ),
    }
}

fn target(from: &str, to: &str) -> String {
    match split(from).1.len() {
        0 => format!("concat({}, {PATH})", quoted(to)),
        length => format!("concat({}, substring({PATH}, {length}))", quoted(to)),
    }
}

/// The strings of an expression, where none of them has a quote in it.
fn strings(expression: &str) -> impl Iterator<Item = &str> {
    expression.split('"').skip(1).step_by(2)
}

pub struct Redirects;

impl Phase for Redirects {
    type Kind = RedirectKind;
    const NAME: &'static str = "http_request_dynamic_redirect";
    const NOUN: &'static str = "redirect";

    fn most_rules(plan: Plan) -> usize {
        match plan {
            Plan::Free => 10,
            Plan::Pro => 25,
            Plan::Business => 50,
            Plan::Enterprise => usize::MAX,
        }
    }

    fn fields(rule: &Rule, _: &Values<RedirectKind>) -> Values<RedirectKind> {
        // The dashboard puts brackets around what it builds.
        let expression = rule.expression.trim();
        let from: String = strings(expression).take(2).collect();
        let from = Some(from)
            .filter(|it| [condition(it), format!("({})", condition(it))].contains(&expression.to_owned()));
        let redirect = &rule.action_parameters["from_value"];
        let url = &redirect["target_url"];
        let live = url["expression"].as_str().or(url["value"].as_str()).unwrap_or_default();
        let to = strings(live).next().filter(|to| target(from.as_deref().unwrap_or_default(), to) == live);
        Values::new()
            .with(REDIRECT.expression, from.is_none().then_some(expression))
            .with(REDIRECT.from, from.clone())
            .with(REDIRECT.target, to.is_none().then_some(live))
            .with(REDIRECT.to, to)
            .with(REDIRECT.status, AsRead(redirect["status_code"].as_u64().unwrap_or(301)))
            .with(REDIRECT.keeps_query, (redirect["preserve_query_string"] != true).then_some(false))
            .with(REDIRECT.enabled, rule.enabled.filter(|enabled| !enabled))
    }

    fn is_twin(live: &Values<RedirectKind>, wanted: &Values<RedirectKind>) -> bool {
        live.value(REDIRECT.from) == wanted.value(REDIRECT.from)
    }

    fn body(fields: &Values<RedirectKind>) -> Result<Json, Error> {
        let from = fields.need(REDIRECT.from)?;
        let redirect = json!({
            "target_url": { "expression": target(from, fields.need(REDIRECT.to)?) },
            "status_code": fields.need(REDIRECT.status)?,
            "preserve_query_string": true,
        });
        Ok(
            json!({ "expression": condition(from), "action": "redirect", "action_parameters": { "from_value": redirect } }),
        )
    }
}
