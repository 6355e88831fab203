//! The entries of `rate_limits`.

use std::time::Duration;

use super::in_zone;
use crate::declaration::Located;
use crate::expand::context::Cx;
use crate::model::kinds::cloudflare::RATE_LIMIT;
use crate::model::{Address, Block, Expr};

const PERIODS: &[(u64, &str)] =
    &[(10, "10s"), (60, "1m"), (120, "2m"), (300, "5m"), (600, "10m"), (3600, "1h")];
const DAY: (u64, &str) = (86_400, "1d");

pub fn resources(cx: &mut Cx<'_, '_>, zone: &Address) {
    for (key, limit) in &cx.scope.rate_limits {
        let period = seconds(cx, &limit.period, PERIODS);
        let block_for = limit.block_for.as_ref().map(|time| seconds(cx, time, &[PERIODS, &[DAY]].concat()));
        let rule = cx
            .entry(&RATE_LIMIT, "rate_limits", key, limit)
            .field("path", limit.path.as_ref().map(|path| path.as_str()))
            .field("expression", limit.expression.as_ref().map(|expression| expression.trim()))
            .field("requests", *limit.requests)
            .field("block_for", block_for.unwrap_or_else(|| period.clone()))
            .field("period", period);
        let mut rule = in_zone(rule, zone);
        if zone.scope != cx.scope.name {
            let reason =
                format!("the rule would limit all of the zone {}, which is `{}`'s", zone.name, zone.scope);
            let block = Block::new(reason, format!("declare it in `{}`", zone.scope));
            rule = rule.field("requests", Expr::Unavailable { block, sensitive: false });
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
