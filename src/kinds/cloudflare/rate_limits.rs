//! The entries of `rate_limits`.

use super::zone::in_zone;
use crate::declaration::prelude::*;
use crate::kinds::cloudflare::{IN_ZONE, InZone};
use crate::kinds::expand::Cx;
use crate::model::{Address, Block, Docs, kind};

records! {
    pub struct RateLimit {
        /// Counts requests whose path starts with this.
        pub path: Option<Located<UrlPath>>,
        /// Counts requests that match this Cloudflare rule expression, instead of a `path`.
        pub expression: Option<Located<String>>,
        /// How many requests one address may make in a `period`.
        pub requests: Located<u32> [1..=1_000_000_000],
        /// The time over which requests are counted, such as `10s`.
        pub period: Located<Duration>,
        /// How long an address is blocked once it is over the limit.
        pub block_for: Option<Located<Duration>>,
    }
}

impl Rules for RateLimit {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("path", "expression");
    }

    fn check_values(&mut self, cx: &mut Context) {
        let Some(path) = &mut self.path else { return };
        match UrlPath::parse(path.trim_end_matches('*')).filter(|prefix| !prefix.contains(['*', '?', '#'])) {
            Some(prefix) => path.value = prefix,
            None => cx.error(
                &path.span,
                "`path` is the start of a path, so it can have no query, and a `*` only at its end",
                "shorten it, or use an `expression`",
            ),
        }
    }
}

kind! {
    pub const RATE_LIMIT: RateLimitKind = "cloudflare.rate_limit" {
        docs: Docs {
            summary: "One rule in a zone's rate-limit ruleset",
            example: "api",
            permissions: "Zone WAF Write",
        },
    }
    shares IN_ZONE: InZone { zone => [Locates, Replaces, Batches], }
    fields {
        path: String,
        expression: String,
        requests: u32,
        /// These two are seconds, as in `10s`.
        period: String,
        block_for: String,
        /// These four cannot be declared. A plan shows them as drift.
        action: String,
        enabled: bool,
        characteristics: Vec<String>,
        counting_expression: String,
    }
}

const PERIODS: &[(u64, &str)] =
    &[(10, "10s"), (60, "1m"), (120, "2m"), (300, "5m"), (600, "10m"), (3600, "1h")];
const DAY: (u64, &str) = (86_400, "1d");

pub fn resources(cx: &mut Cx<'_, '_>, zone: &Address) {
    for (key, limit) in &cx.scope.rate_limits {
        let period = seconds(cx, &limit.period, PERIODS);
        let block_for = limit.block_for.as_ref().map(|time| seconds(cx, time, &[PERIODS, &[DAY]].concat()));
        let rule = cx
            .entry(&RATE_LIMIT, "rate_limits", key, limit)
            .field(RATE_LIMIT.path, limit.path.as_ref().map(|path| path.as_str()))
            .field(RATE_LIMIT.expression, limit.expression.as_ref().map(|expression| expression.trim()))
            .field(RATE_LIMIT.requests, *limit.requests)
            .field(RATE_LIMIT.block_for, block_for.unwrap_or_else(|| period.clone()))
            .field(RATE_LIMIT.period, period);
        let mut rule = in_zone(rule, zone);
        if zone.scope != cx.scope.name {
            let reason =
                format!("the rule would limit all of the zone {}, which is `{}`'s", zone.name, zone.scope);
            let block = Block::new(reason, format!("declare it in `{}`", zone.scope));
            rule = rule.blocked(RATE_LIMIT.requests, block);
        }
        cx.add(rule);
    }
}

fn seconds(cx: &mut Cx<'_, '_>, time: &Located<Duration>, choices: &[(u64, &str)]) -> String {
    let seconds = time.as_secs();
    if choices.iter().all(|(choice, _)| *choice != seconds) {
        let names: Vec<&str> = choices.iter().map(|(_, name)| *name).collect();
        let hint = format!("use one of {}", names.join(", "));
        cx.error(&time.span, "Cloudflare's rate limits do not take this duration", hint);
    }
    format!("{seconds}s")
}
