//! The contract between the engine and a kind.
//!
//! The engine owns the lifecycle: it records intent, decides which object is ours, looks again
//! after a lost reply, and retries. A driver only knows its vendor's API, and keeps three rules:
//!
//! 1. A create is sent once. An unknown outcome is returned as `Fault::Unknown`, never retried.
//! 2. A create of several calls saves a checkpoint as soon as the first has made the object. If it
//!    is cut short, the object comes back as an update with `resumed` set, which does the rest.
//! 3. Updates and deletes may be repeated. Deleting what is gone succeeds, and a delete returns
//!    only once the object is really gone.

use std::any::Any;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::TryFutureExt;
use futures::future::{BoxFuture, try_join_all};
use tokio::sync::OnceCell;

use super::{
    Address, Attachments, Block, Claim, Description, Error, Fault, Fields, Kind, Mark, Object, Observation,
    Record, RemoteId, Token,
};

/// How long a request that got no answer may still land, or a read may lag behind a write.
pub const GRACE: Duration = Duration::from_secs(3);

/// A question to a driver: what is there for this resource?
#[derive(Debug, Clone)]
pub struct Probe {
    pub address: Address,
    pub mark: Mark,
    /// Where to look, and all other fields as far as they are known. A resource whose locators
    /// changed is probed twice, once with its recorded fields; one no longer declared only so.
    pub fields: Fields,
    pub record: Option<Record>,
    /// False where `fields` are the recorded ones.
    pub declared: bool,
}

impl Probe {
    pub fn recorded_id(&self) -> Option<&RemoteId> {
        self.record.as_ref()?.id.as_ref()
    }

    /// Whether the object has the recorded id or bears the mark.
    pub fn recognises(&self, object: &Object) -> bool {
        self.recorded_id() == Some(&object.id) || matches!(object.claim, Claim::Ours { .. })
    }
}

/// Replies shared by all the reads of one plan, so that a list is fetched once. Each later look
/// gets a fresh one.
#[derive(Default)]
pub struct Memo(Mutex<HashMap<String, Arc<OnceCell<Shared>>>>);

type Shared = Result<Arc<dyn Any + Send + Sync>, Error>;

impl Memo {
    pub async fn once<T: Send + Sync + 'static>(
        &self,
        key: impl Into<String>,
        fetch: impl Future<Output = Result<T, Error>>,
    ) -> Result<Arc<T>, Error> {
        let cell =
            self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key.into()).or_default().clone();
        let shared =
            cell.get_or_init(|| async { Ok(Arc::new(fetch.await?) as Arc<dyn Any + Send + Sync>) }).await;
        shared.clone()?.downcast().map_err(|_| Error::new("two different reads share one name"))
    }
}

/// One change to send.
pub struct Write {
    pub address: Address,
    /// The mark that the object must bear afterwards.
    pub mark: Mark,
    pub op: Op,
    /// The desired fields, all known. For a delete, the recorded ones.
    pub fields: Fields,
    /// The record as it was saved just before this write. A create's has a token; an update's
    /// has an id and the fields as last written.
    pub record: Record,
    pub attachments: Attachments,
    pub consent: Consent,
    /// For a create: the objects to delete in the same request.
    pub displaces: Vec<RemoteId>,
    /// For a deployment: see [`super::Resource::keeps_code`].
    pub keeps_code: bool,
    pub journal: Arc<dyn Journal>,
}

/// The data that a write may lose, for a driver that learns of a loss only as it writes.
#[derive(Clone)]
pub enum Consent {
    /// That of the fields for which the plan showed a loss.
    Shown(Vec<String>),
    Anything,
}

impl Consent {
    pub fn covers(&self, field: &str) -> bool {
        match self {
            Self::Shown(fields) => fields.iter().any(|shown| shown == field),
            Self::Anything => true,
        }
    }
}

pub enum Op {
    Create,
    Update(Box<Update>),
    Delete(Delete),
}

pub struct Update {
    pub live: Object,
    /// The fields that differ. Empty where only the mark is to be written, or for the reasons below.
    pub changed: BTreeSet<String>,
    /// The object's create was cut short, and whatever it left undone is to be done now.
    pub resumed: bool,
    /// The user asked for this step, as in a restart.
    pub forced: bool,
    /// Only these fields may be written. All else stays as it is live, whatever the fields say.
    pub confined_to: Option<BTreeSet<String>>,
}

/// For a key whose mint was never answered, the record has a token and no id: find what bears
/// the token, and revoke it.
pub struct Delete {
    /// The fields as today's files give them, where they still do.
    pub current: Fields,
    /// Another object has taken this one's place, or is about to.
    pub superseded: bool,
}

impl Write {
    pub fn id(&self) -> Result<&RemoteId, Error> {
        self.record.id.as_ref().ok_or_else(|| Error::new("state holds no id for this object"))
    }

    /// The intent under which a create is sent.
    pub fn intent(&self) -> Result<&Token, Error> {
        self.record.token.as_ref().ok_or_else(|| Error::new("state holds no intent for this create"))
    }

    /// [`poll`], which an interrupt ends at once.
    pub async fn wait_for<T, F: Future<Output = Result<Option<T>, Error>>>(
        &self,
        what: &str,
        limit: Duration,
        check: impl Fn() -> F,
    ) -> Result<T, Error> {
        self.wait_up_to(what, limit, check).await?.ok_or_else(|| gave_up(what, limit))
    }

    /// The same, but `None` where the time is up and the last poll's answer was "not yet". That is a
    /// fact about the object, which a poll that failed is not.
    pub async fn wait_up_to<T, F: Future<Output = Result<Option<T>, Error>>>(
        &self,
        what: &str,
        limit: Duration,
        check: impl Fn() -> F,
    ) -> Result<Option<T>, Error> {
        // Some waits last for hours, and must not fail in silence all that time.
        let told = AtomicBool::new(false);
        let tell = |error: &Error| {
            if error.fault == Fault::Unknown && !told.swap(true, Ordering::Relaxed) {
                self.journal.note(&format!("still waiting, after a poll that failed: {error}"));
            }
        };
        poll_up_to(what, limit, || self.journal.interrupted(), || check().inspect_err(tell)).await
    }

    /// For a wait with a loop of its own.
    pub async fn pause_between_polls(&self, started: Instant) -> Result<(), Error> {
        pause(started, self.journal.interrupted()).await
    }
}

/// Polls, quickly at first, until `check` gives a value. A poll that fails in passing tells nothing,
/// so the wait goes on.
pub async fn poll<T, F: Future<Output = Result<Option<T>, Error>>, I: Future<Output = ()>>(
    what: &str,
    limit: Duration,
    interrupted: impl Fn() -> I,
    check: impl Fn() -> F,
) -> Result<T, Error> {
    poll_up_to(what, limit, interrupted, check).await?.ok_or_else(|| gave_up(what, limit))
}

/// The same, but `None` where the time is up.
pub async fn poll_up_to<T, F: Future<Output = Result<Option<T>, Error>>, I: Future<Output = ()>>(
    what: &str,
    limit: Duration,
    interrupted: impl Fn() -> I,
    check: impl Fn() -> F,
) -> Result<Option<T>, Error> {
    let started = Instant::now();
    loop {
        let trouble = match check().await {
            Ok(Some(value)) => return Ok(Some(value)),
            Ok(None) => None,
            Err(error) if error.fault == Fault::Unknown => Some(error),
            Err(error) if error.fault == Fault::Refused => return Err(error.with_fault(Fault::Failed)),
            Err(error) if error.fault == Fault::Unsent => return Err(Error::interrupted()),
            Err(error) => return Err(error),
        };
        if started.elapsed() >= limit {
            return trouble.map_or(Ok(None), |error| Err(gave_up(&format!("{what} (last: {error})"), limit)));
        }
        pause(started, interrupted()).await?;
    }
}

/// The pause grows with the time since the wait was `started`.
async fn pause(started: Instant, interrupted: impl Future<Output = ()>) -> Result<(), Error> {
    let pause = (started.elapsed() / 3).clamp(Duration::from_millis(50), Duration::from_secs(5));
    tokio::select! {
        () = tokio::time::sleep(pause) => Ok(()),
        () = interrupted => Err(Error::interrupted()),
    }
}

fn gave_up(what: &str, limit: Duration) -> Error {
    Error::new(format!("gave up after {} s waiting for {what}", limit.as_secs()))
        .hint("it may still finish; run the command again to go on from there")
}

/// What a write leaves for the record. A delete returns the default.
#[derive(Debug, Clone, Default)]
pub struct Written {
    /// Required of a create.
    pub id: Option<RemoteId>,
    /// All of the object's outputs, or none to leave them as they were.
    pub outputs: Fields,
    pub withheld: BTreeMap<String, Block>,
    /// Laid over the record's notes.
    pub notes: Fields,
}

impl Written {
    pub fn id(id: impl AsRef<str>) -> Self {
        Self { id: Some(RemoteId::new(id)), ..Self::default() }
    }
}

/// A step's line back to the engine.
#[async_trait]
pub trait Journal: Send + Sync {
    /// Returns once the id, outputs and notes are durable. Send nothing more if it fails.
    async fn checkpoint(&self, progress: Written) -> Result<(), Error>;
    /// Tells the user what the step is doing.
    fn note(&self, text: &str);
    /// Resolves when the user asks to stop.
    async fn interrupted(&self);
}

/// A driver that sees whole batches. Most kinds implement [`Single`] instead.
#[async_trait]
pub trait Driver: Send + Sync {
    fn kind(&self) -> &'static Description;
    /// Fetches into the memo what the read of a recorded object will need. For a kind with
    /// `batch_by` it runs for one record of each scope, while the probes are still being made.
    fn read_ahead(&self, _memo: Arc<Memo>, _record: &Record) -> Option<BoxFuture<'static, ()>> {
        None
    }
    /// One observation for each probe, in order. It sends no write.
    async fn read(&self, memo: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error>;
    /// One result for each write, in order. There are several only if the kind has `batch_by`.
    async fn write(&self, writes: &[Write]) -> Vec<Result<Written, Error>>;
}

/// A driver that takes one resource at a time, and shares lists through the memo.
#[async_trait]
pub trait Single: Send + Sync {
    fn kind(&self) -> &'static Description;
    async fn read(&self, memo: &Memo, probe: &Probe) -> Result<Observation, Error>;
    async fn write(&self, write: &Write) -> Result<Written, Error>;
}

#[async_trait]
impl<T: Single> Driver for T {
    fn kind(&self) -> &'static Description {
        Single::kind(self)
    }

    async fn read(&self, memo: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        try_join_all(probes.iter().map(|probe| Single::read(self, memo, probe))).await
    }

    async fn write(&self, writes: &[Write]) -> Vec<Result<Written, Error>> {
        let mut results = Vec::new();
        for write in writes {
            results.push(Single::write(self, write).await);
        }
        results
    }
}

#[derive(Default)]
pub struct Drivers(BTreeMap<Kind, Box<dyn Driver>>);

impl Drivers {
    pub fn extend(&mut self, drivers: Vec<Box<dyn Driver>>) {
        self.0.extend(drivers.into_iter().map(|driver| (Kind::of(driver.kind()), driver)));
    }

    pub fn get(&self, kind: Kind) -> Result<&dyn Driver, Error> {
        self.0
            .get(&kind)
            .map(AsRef::as_ref)
            .ok_or_else(|| Error::new(format!("there is no driver for {kind}")))
    }
}
