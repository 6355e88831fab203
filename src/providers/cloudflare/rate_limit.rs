//! Rate-limit rules.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::rulesets::{Phase, Rule};
use super::zone::Plan;
use crate::kinds::cloudflare::{RATE_LIMIT, RateLimitKind, expression};
use crate::model::{AsRead, Error, Field, Values};

const CHARACTERISTICS: [&str; 2] = ["cf.colo.id", "ip.src"];
const PATH_TEST: &str = "starts_with(http.request.uri.path, ";
/// The least plan on which an expression may use each of these fields.
const FIELDS: [(&str, Plan); 7] = [
    ("http.host", Plan::Pro),
    ("http.request.uri", Plan::Pro),
    ("http.request.full_uri", Plan::Pro),
    ("http.request.uri.query", Plan::Pro),
    ("http.request.method", Plan::Business),
    ("http.user_agent", Plan::Business),
    ("ip.src", Plan::Business),
];

/// The most rules, and the longest `period` and `block_for` in seconds.
fn limits(plan: Plan) -> (usize, u64, u64) {
    match plan {
        Plan::Free => (1, 10, 10),
        Plan::Pro => (2, 60, 3600),
        Plan::Business => (5, 600, 86_400),
        Plan::Enterprise => (usize::MAX, u64::MAX, u64::MAX),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Counting {
    characteristics: Vec<String>,
    period: u64,
    requests_per_period: u64,
    mitigation_timeout: u64,
    counting_expression: Option<String>,
}

fn seconds(fields: &Values<RateLimitKind>, field: Field<RateLimitKind, String>) -> Result<u64, Error> {
    let seconds = fields.need(field)?.trim_end_matches('s').parse();
    seconds.map_err(|_| Error::new(format!("`{}` is not a number of seconds", field.name())))
}

pub struct RateLimits;

impl Phase for RateLimits {
    type Kind = RateLimitKind;
    const NAME: &'static str = "http_ratelimit";
    const NOUN: &'static str = "rate-limit rule";

    fn most_rules(plan: Plan) -> usize {
        limits(plan).0
    }

    fn fields(rule: &Rule, wanted: &Values<RateLimitKind>) -> Values<RateLimitKind> {
        let counting = &rule.ratelimit;
        let quoted = rule.expression.strip_prefix(PATH_TEST).and_then(|rest| rest.strip_suffix(')'));
        let path = quoted.and_then(|quoted| serde_json::from_str::<String>(quoted).ok());
        let path = path.filter(|_| !wanted.has(RATE_LIMIT.expression));
        let counted_by: BTreeSet<&str> = counting.characteristics.iter().map(String::as_str).collect();
        Values::new()
            .with(RATE_LIMIT.expression, path.is_none().then_some(rule.expression.trim()))
            .with(RATE_LIMIT.path, path)
            .with(RATE_LIMIT.requests, AsRead(counting.requests_per_period))
            .with(RATE_LIMIT.period, format!("{}s", counting.period))
            .with(RATE_LIMIT.block_for, format!("{}s", counting.mitigation_timeout))
            .with(RATE_LIMIT.action, Some(rule.action.as_str()).filter(|action| *action != "block"))
            .with(RATE_LIMIT.enabled, rule.enabled.filter(|enabled| !enabled))
            .with(
                RATE_LIMIT.characteristics,
                Some(Vec::from_iter(counted_by)).filter(|names| *names != CHARACTERISTICS),
            )
            .with(
                RATE_LIMIT.counting_expression,
                counting.counting_expression.clone().filter(|it| !it.is_empty()),
            )
    }

    fn is_twin(live: &Values<RateLimitKind>, wanted: &Values<RateLimitKind>) -> bool {
        let telling = [RATE_LIMIT.path, RATE_LIMIT.expression, RATE_LIMIT.period];
        telling.into_iter().all(|field| live.value(field) == wanted.value(field))
    }

    fn beyond(plan: Plan, fields: &Values<RateLimitKind>) -> Result<Option<String>, Error> {
        let (_, period, block_for) = limits(plan);
        for (field, most) in [(RATE_LIMIT.period, period), (RATE_LIMIT.block_for, block_for)] {
            if seconds(fields, field)? > most {
                return Ok(Some(format!("`{}` is at most {most}s", field.name())));
            }
        }
        let mut words = expression::words(fields.get(RATE_LIMIT.expression).unwrap_or_default()).into_iter();
        let forbidden = words.find(|word| FIELDS.iter().any(|(field, least)| field == word && plan < *least));
        Ok(forbidden.map(|field| format!("a rate limit cannot test `{field}`")))
    }

    fn body(fields: &Values<RateLimitKind>) -> Result<Json, Error> {
        let expression = match fields.get(RATE_LIMIT.path) {
            Some(path) => format!("{PATH_TEST}{})", expression::quoted(path)),
            None => fields.need(RATE_LIMIT.expression)?.to_owned(),
        };
        Ok(json!({
            "expression": expression,
            "action": "block",
            "ratelimit": {
                "characteristics": CHARACTERISTICS,
                "period": seconds(fields, RATE_LIMIT.period)?,
                "requests_per_period": fields.need(RATE_LIMIT.requests)?,
                "mitigation_timeout": seconds(fields, RATE_LIMIT.block_for)?,
            },
        }))
    }
}
