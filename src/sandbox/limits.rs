//! The request quotas that the vendors publish.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use super::exchange::{Reply, Request};
use super::world::Provider;

const MINUTE: Duration = Duration::from_secs(60);
const FIVE_MINUTES: Duration = Duration::from_secs(300);

enum Window {
    /// Opens with its first request, and forgets them all when it closes.
    Fixed,
    Sliding,
    /// One request too many, and all are refused for a whole period.
    SlidingWithBan,
}

struct Quota {
    requests: usize,
    period: Duration,
    window: Window,
    spent: VecDeque<Instant>,
    banned_until: Option<Instant>,
}

impl Quota {
    fn new(requests: usize, period: Duration, window: Window) -> Self {
        Self { requests, period, window, spent: VecDeque::new(), banned_until: None }
    }

    /// Counts a request, or says how long it must wait.
    fn spend(&mut self, now: Instant) -> Result<(), Duration> {
        if let Some(until) = self.banned_until.filter(|until| *until > now) {
            return Err(until - now);
        }
        while self.spent.pop_front_if(|at| *at + self.period <= now).is_some() {
            if matches!(self.window, Window::Fixed) {
                self.spent.clear();
            }
        }
        if self.spent.len() < self.requests {
            self.spent.push_back(now);
            return Ok(());
        }
        if matches!(self.window, Window::SlidingWithBan) {
            self.banned_until = Some(now + self.period);
            return Err(self.period);
        }
        Err(self.spent.front().map_or(self.period, |first| *first + self.period - now))
    }
}

pub struct Limits {
    requests: BTreeMap<Provider, Quota>,
    new_zones: Quota,
}

impl Limits {
    pub fn published() -> Self {
        let requests = BTreeMap::from([
            (Provider::Cloudflare, Quota::new(1200, FIVE_MINUTES, Window::SlidingWithBan)),
            (Provider::Coolify, Quota::new(200, MINUTE, Window::Fixed)),
            (Provider::Zitadel, Quota::new(50 * 60, MINUTE, Window::Sliding)),
        ]);
        Self { requests, new_zones: Quota::new(25, 2 * FIVE_MINUTES, Window::Sliding) }
    }

    /// Counts the request, and gives the vendor's refusal if it is over the quota.
    pub fn refusal(&mut self, provider: Provider, request: &Request) -> Option<Reply> {
        let (quota, now) = (self.requests.get_mut(&provider)?, Instant::now());
        let is_new_zone = request.method == "POST" && request.path.ends_with("/v4/zones");
        let spent =
            quota.spend(now).and_then(|()| if is_new_zone { self.new_zones.spend(now) } else { Ok(()) });
        let seconds = spent.err()?.as_secs_f64().ceil();
        let mut reply = provider.error(request, 429);
        reply.headers.retain(|(name, _)| name.eq_ignore_ascii_case("content-type"));
        Some(match provider {
            // ZITADEL does not promise to say how long to wait.
            Provider::Zitadel => reply,
            Provider::Coolify => reply
                .with_header("retry-after", seconds)
                .with_header("x-ratelimit-limit", quota.requests)
                .with_header("x-ratelimit-remaining", 0),
            _ => reply.with_header("retry-after", seconds),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds that a request at each of these times must wait, under a quota of two a minute.
    fn waits(window: Window, times: &[u64]) -> Vec<u64> {
        let (start, mut quota) = (Instant::now(), Quota::new(2, MINUTE, window));
        let spend = |at: &u64| quota.spend(start + Duration::from_secs(*at)).err().unwrap_or_default();
        times.iter().map(spend).map(|wait| wait.as_secs()).collect()
    }

    #[test]
    fn each_kind_of_window_reopens_in_its_own_way() {
        let times = [0, 40, 50, 60, 61, 110];
        assert_eq!(waits(Window::Fixed, &times), [0, 0, 10, 0, 0, 10]);
        assert_eq!(waits(Window::Sliding, &times), [0, 0, 10, 0, 39, 0]);
        assert_eq!(waits(Window::SlidingWithBan, &times), [0, 0, 60, 50, 49, 0]);
    }
}
