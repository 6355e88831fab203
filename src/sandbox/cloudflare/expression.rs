//! The rules language, as far as a rule is refused for it: its tokens, and the fields that a plan may use.

use std::sync::LazyLock;

use regex::Regex;

use super::api::{Checked, Refusal, ensure};
use super::rulesets::entitled;
use super::zones::Plan;

const UNPARSABLE: u32 = 20127;
const WORDS: [&str; 17] = [
    "and", "or", "xor", "not", "eq", "ne", "lt", "le", "gt", "ge", "in", "contains", "wildcard", "strict",
    "true", "false", "ssl",
];

/// A raw string, a string, a function's name, a word or a number, or a sign.
static TOKEN: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r##"r#"(?s:.*?)"#|r"[^"]*"|"(?:[^"\\]|\\["\\x0-7])*"|\w+\(|[\w$:][\w.:/]*|\S"##).ok()
});

pub fn tokens(expression: &str) -> Vec<&str> {
    TOKEN.iter().flat_map(|pattern| pattern.find_iter(expression)).map(|token| token.as_str()).collect()
}

/// Only a rate limit is held to the fields of its plan.
pub fn check(expression: &str, plan: Plan, is_rate_limit: bool) -> Checked<()> {
    let unparsable = |near: &str| Refusal::bad(UNPARSABLE, format!("filter parsing error near `{near}`"));
    ensure(expression.len() <= 4096, UNPARSABLE, "the expression is longer than 4096 characters")?;
    let mut depth = 0_usize;
    let mut last = "";
    for token in tokens(expression) {
        last = token;
        match token {
            "\"" | "'" => return Err(unparsable(token)),
            ")" => depth = depth.checked_sub(1).ok_or_else(|| unparsable(token))?,
            "matches" | "~" => entitled(plan >= Plan::Business, "the operator Matches")?,
            _ if token.ends_with('(') => depth += 1,
            _ if token.ends_with('"') || token.ends_with("\"#") || token.contains(':') => {}
            _ if WORDS.contains(&token) || !token.starts_with(char::is_alphabetic) => {}
            field => {
                let least = least_plan(field).ok_or_else(|| unparsable(field))?;
                entitled(plan >= least || !is_rate_limit, &format!("the field {field}"))?;
            }
        }
    }
    let dangling = last.is_empty() || WORDS.contains(&last) && !matches!(last, "true" | "false" | "ssl");
    if depth > 0 || dangling { Err(unparsable(last)) } else { Ok(()) }
}

fn least_plan(field: &str) -> Option<Plan> {
    Some(match field {
        "http.request.uri.path" | "cf.bot_management.verified_bot" | "cf.client.bot" => Plan::Free,
        "http.host" | "http.request.uri" | "http.request.full_uri" | "http.request.uri.query" => Plan::Pro,
        "http.request.method" | "ip.src" | "http.user_agent" | "http.response.code" => Plan::Business,
        _ if ["http.", "ip.", "cf.", "raw."].iter().any(|family| field.starts_with(family)) => {
            Plan::Enterprise
        }
        _ => return None,
    })
}
