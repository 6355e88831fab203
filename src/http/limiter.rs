//! Keeps a vendor's requests within its published quotas.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// At most `requests` in any `window`.
#[derive(Debug, Clone, Copy)]
pub struct Quota {
    pub requests: usize,
    pub window: Duration,
}

/// Vendors count in windows, so a run may spend a whole window's quota at once. A token bucket
/// would either forbid that or overshoot, hence a log of recent sends.
pub struct Limiter {
    quotas: Vec<Quota>,
    sent: Mutex<VecDeque<Instant>>,
    paused_until: parking_lot::Mutex<Instant>,
}

/// The vendor counts a request on arrival, which may be later for the first than for the last.
const SLACK: Duration = Duration::from_millis(500);
/// A wait this long is announced, lest the run seem stuck.
const NOTICEABLE: Duration = Duration::from_secs(5);

impl Limiter {
    pub fn new(quotas: Vec<Quota>) -> Self {
        Self { quotas, sent: Mutex::default(), paused_until: parking_lot::Mutex::new(Instant::now()) }
    }

    pub async fn admit(&self, vendor: &str) {
        let mut sent = self.sent.lock().await;
        loop {
            let free_at = |quota: &Quota| {
                let oldest = sent.get(sent.len().checked_sub(quota.requests)?)?;
                Some(*oldest + quota.window + SLACK)
            };
            let paused_until = *self.paused_until.lock();
            let ready = self.quotas.iter().filter_map(free_at).fold(paused_until, Instant::max);
            let wait = ready.saturating_duration_since(Instant::now());
            if wait.is_zero() {
                break;
            }
            if wait >= NOTICEABLE {
                tracing::warn!("waiting {} s for {vendor}'s rate limit", wait.as_secs());
            }
            sleep_until(ready).await;
        }
        sent.push_back(Instant::now());
        if sent.len() > self.quotas.iter().map(|quota| quota.requests).max().unwrap_or(0) {
            sent.pop_front();
        }
    }

    /// Holds back every request, since the quota is shared by all of them.
    pub fn pause(&self, wait: Duration) {
        let mut until = self.paused_until.lock();
        *until = (*until).max(Instant::now() + wait);
    }
}
