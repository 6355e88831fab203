//! What stands between a client and the emulators: quotas, faults, lag and the journal.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::exchange::{Context, Reply, Request};
use super::faults::{self, Effect, Faults, Status};
use super::journal::{Entry, Journal};
use super::lag::Lag;
use super::limits::Limits;
use super::seed::Seed;
use super::watch::Watch;
use super::world::{Provider, World};
use super::{Error, Options, control};

const DEFAULT_PACE: SignedDuration = SignedDuration::from_millis(40);

/// What the server must do with a connection.
pub enum Outcome {
    Reply(Reply),
    Cut,
    Hang(CancellationToken),
    Endless(CancellationToken),
    /// Pass the request to [`Gateway::admit`] after this long, and send its reply.
    Delay(Duration),
    /// The same, but cut the connection first.
    Late(Duration),
}

/// Whether a test made this request, to arrange or inspect the world. Nothing gets in its way.
pub fn is_from_test(request: &Request) -> bool {
    request.header("x-sandbox-actor") == Some("test") || control::route(request).is_some()
}

pub struct Gateway {
    pub journal: Journal,
    pub faults: Faults,
    pub watch: Watch,
    pub lags: BTreeMap<Provider, Lag>,
    pub limits: Option<Limits>,
    pub pace: SignedDuration,
    pub seed: Box<dyn Fn() -> Vec<Seed> + Send + Sync>,
    pending_zones: bool,
}

impl Gateway {
    pub fn new(options: Options) -> Result<Self, Error> {
        Ok(Self {
            journal: Journal::new(options.log)?,
            faults: Faults::default(),
            watch: Watch::default(),
            lags: BTreeMap::new(),
            limits: options.rate_limits.then(Limits::published),
            pace: DEFAULT_PACE,
            seed: options.seed,
            pending_zones: options.pending_zones,
        })
    }

    pub fn receive(&mut self, world: &mut World, request: &Request) -> Result<Outcome, Error> {
        let context = self.advance(world);
        if let Some(route) = control::route(request) {
            return Ok(Outcome::Reply(control::handle(self, world, route, request, &context)));
        }
        let entry = describe(world, request);
        let provider = entry.provider;
        if is_from_test(request) {
            return Ok(Outcome::Reply(self.handle(world, &entry, request, &context)));
        }
        if let Some(refusal) = self.limits.as_mut().and_then(|limits| limits.refusal(provider, request)) {
            return self.answer(entry, refusal);
        }
        let Some((effect, retry_after)) = self.faults.fire(&entry, request) else {
            let reply = self.handle(world, &entry, request, &context);
            return self.answer(entry, reply);
        };

        let error = |Status(status)| {
            let mut reply = provider.error(request, status);
            if let Some(seconds) = retry_after {
                reply.headers.retain(|(name, _)| !name.eq_ignore_ascii_case("retry-after"));
                reply = reply.with_header("retry-after", seconds);
            }
            reply
        };
        let release = self.faults.release();
        let mut handle = || Some(self.handle(world, &entry, request, &context).status);
        let (status, outcome) = match effect {
            Effect::Status(status) => return self.answer(entry, error(status)),
            Effect::StatusAfter(status) => {
                handle();
                return self.answer(entry, error(status));
            }
            Effect::Echo => return self.answer(entry, faults::echo(provider, request)),
            Effect::Reply { status: Status(status), headers, body } => {
                let headers = headers.into_iter().collect();
                return self.answer(entry, Reply { status, headers, body: body.into() });
            }
            Effect::Delay(ms) => return Ok(Outcome::Delay(Duration::from_millis(ms.into()))),
            Effect::Late(ms) => return Ok(Outcome::Late(Duration::from_millis(ms.into()))),
            Effect::Drop => (None, Outcome::Cut),
            Effect::LoseReply => (handle(), Outcome::Cut),
            Effect::HangBefore => (None, Outcome::Hang(release)),
            Effect::HangAfter => (handle(), Outcome::Hang(release)),
            Effect::Endless => (Some(200), Outcome::Endless(release)),
        };
        self.journal.record(entry, status)?;
        Ok(outcome)
    }

    /// Handles a request that a fault held back.
    pub fn admit(&mut self, world: &mut World, request: &Request) -> Result<Outcome, Error> {
        let context = self.advance(world);
        let entry = describe(world, request);
        let reply = self.handle(world, &entry, request, &context);
        self.answer(entry, reply)
    }

    fn advance(&self, world: &mut World) -> Context {
        let context = Context { now: Timestamp::now(), pace: self.pace, pending_zones: self.pending_zones };
        world.advance(&context);
        context
    }

    fn handle(&mut self, world: &mut World, entry: &Entry, request: &Request, context: &Context) -> Reply {
        if let Some(lag) = self.lags.get_mut(&entry.provider) {
            if entry.write {
                lag.before_write(world, context);
            } else if !is_from_test(request)
                && !is_remembered(entry, request)
                && let Some((mut past, then)) = lag.view(context)
            {
                return past.handle(entry.provider, request, &then);
            }
        }
        // Queued work has changed the world since the last request, and a write may change it again.
        let earlier = self.journal.entries.len();
        self.watch.look(world, earlier);
        let reply = world.handle(entry.provider, request, context);
        if entry.write {
            self.watch.look(world, earlier + 1);
        }
        reply
    }

    fn answer(&mut self, entry: Entry, reply: Reply) -> Result<Outcome, Error> {
        self.journal.record(entry, Some(reply.status))?;
        Ok(Outcome::Reply(reply))
    }
}

fn describe(world: &World, request: &Request) -> Entry {
    let provider = world.provider(request);
    Entry::new(provider, world.is_write(provider, request), request)
}

/// Requests that are not writes, yet hand out a session or a job that the real world must know of.
fn is_remembered(entry: &Entry, request: &Request) -> bool {
    let starts_with = |verb| entry.action.as_ref().is_some_and(|action| action.starts_with(verb));
    starts_with("Assume") || starts_with("Detect") || request.path == "/oauth/v2/token"
}
