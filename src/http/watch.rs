//! Remembers a server that has stopped answering, so that it costs a run one wait and not one for each request.

use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

#[derive(Default)]
pub struct Watch {
    state: Mutex<State>,
    pub dead: CancellationToken,
}

#[derive(Default)]
struct State {
    last_reply: Option<Instant>,
    /// When a request was first found to have timed out with no reply to any other.
    suspect_since: Option<Instant>,
    announced: bool,
}

impl Watch {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// A server that has been silent for a whole timeout gets a third of one more.
    pub fn allowance(&self, timeout: Duration) -> Duration {
        if self.state().suspect_since.is_some() { timeout / 3 } else { timeout }
    }

    pub fn answered(&self) {
        *self.state() = State { last_reply: Some(Instant::now()), ..State::default() };
    }

    pub fn timed_out(&self, sent_at: Instant) {
        let mut state = self.state();
        if state.last_reply.is_some_and(|reply| reply > sent_at) {
            return;
        }
        if *state.suspect_since.get_or_insert_with(Instant::now) <= sent_at {
            self.dead.cancel();
        }
    }

    /// True once for each silence.
    pub fn should_announce(&self) -> bool {
        !std::mem::replace(&mut self.state().announced, true)
    }
}
