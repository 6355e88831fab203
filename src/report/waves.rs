//! The waves of a rollout, in words.

use std::time::Duration;

use jiff::SignedDuration;

use super::style::count;
use crate::model::ScopeName;
use crate::plan::Rollout;

const MOST_WAVES: usize = 30;
const MOST_NAMED: usize = 12;

/// Such as `1h 30m`.
pub(super) fn length(duration: Duration) -> String {
    format!("{:#}", SignedDuration::from_secs(duration.as_secs().cast_signed()))
}

pub(super) fn names<'a>(scopes: impl ExactSizeIterator<Item = &'a ScopeName>) -> String {
    let more = scopes.len().saturating_sub(MOST_NAMED);
    let named = Vec::from_iter(scopes.take(MOST_NAMED).map(ScopeName::as_str)).join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

/// One line for each wave, and one for what a failure does.
pub(super) fn lines(rollout: Option<&Rollout>) -> Vec<String> {
    let Some(Rollout { waves, max_failures, takes_back, .. }) = rollout.filter(|it| it.is_staged()) else {
        return Vec::new();
    };
    let mut lines = Vec::from_iter(waves.iter().zip(1..).take(MOST_WAVES).map(|(wave, number)| {
        let soak = wave.soak.map(|soak| format!(", then a soak of {}", length(soak))).unwrap_or_default();
        format!("{number}. {}{soak}", names(wave.orgs.iter()))
    }));
    let more = waves.len().saturating_sub(MOST_WAVES);
    lines.extend((more > 0).then(|| format!("and {}, which --format json lists", count(more, "more wave"))));
    let cause = match max_failures {
        0 => "If an org fails".to_owned(),
        most => format!("If more than {} {}", count(*most, "org"), if *most == 1 { "fails" } else { "fail" }),
    };
    let back = if *takes_back { ", and the orgs that were changed are rolled back" } else { "" };
    lines.push(format!("{cause}, no further wave starts{back}."));
    lines
}
