//! What the engine asks of a driver, and what it gets back.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::TryFutureExt;

use super::waiting::{gave_up, pause};
use super::{
    Address, AnyKind, Attachments, Block, Claim, Error, Fault, Has, InFields, InNotes, InOutputs, Key, Mark,
    Object, Owner, Record, RemoteId, Renewal, Shape, Token, poll_up_to,
};

/// How long a request that got no answer may still land, or a read may lag behind a write.
pub const GRACE: Duration = Duration::from_secs(3);

/// A question to a driver: what is there for this resource?
#[derive(Debug, Clone)]
pub struct Probe<K: Shape = AnyKind> {
    pub address: Address,
    pub mark: Mark,
    /// Where to look, and all other fields as far as they are known. A resource whose locators
    /// changed is probed twice, once with its recorded fields; one no longer declared only so.
    pub fields: K::Of<InFields>,
    pub record: Option<Record<K>>,
    /// False where `fields` are the recorded ones.
    pub declared: bool,
}

impl<K: Shape> Probe<K> {
    pub fn recast<To: Shape>(self) -> Probe<To> {
        let Self { address, mark, fields, record, declared } = self;
        Probe {
            address,
            mark,
            fields: K::convert::<To, _>(fields),
            record: record.map(Record::recast),
            declared,
        }
    }

    pub fn recorded_id(&self) -> Option<&RemoteId> {
        self.record.as_ref()?.id.as_ref()
    }

    /// Whether the object has the recorded id or bears the mark.
    pub fn recognises(&self, object: &Object<K>) -> bool {
        self.recorded_id() == Some(&object.id) || matches!(object.claim, Claim::Ours { .. })
    }
}

/// One change to send.
#[derive(Clone)]
pub struct Write<K: Shape = AnyKind> {
    pub address: Address,
    /// The mark that the object must bear afterwards.
    pub mark: Mark,
    pub op: Op<K>,
    /// The desired fields, all known. For a delete, the recorded ones.
    pub fields: K::Of<InFields>,
    /// The record as it was saved just before this write. A create's has a token; an update's
    /// has an id and the fields as last written.
    pub record: Record<K>,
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

#[derive(Clone)]
pub enum Op<K: Shape = AnyKind> {
    Create,
    Update(Box<Update<K>>),
    Delete(Delete<K>),
}

#[derive(Clone)]
pub struct Update<K: Shape = AnyKind> {
    pub live: Object<K>,
    /// The fields that differ. Empty where only the mark is to be written, or for the reasons below.
    pub changed: BTreeSet<String>,
    /// The object's create was cut short, and whatever it left undone is to be done now.
    pub resumed: bool,
    /// The user asked for this step, as in a restart.
    pub forced: bool,
    /// Only these fields may be written. All else stays as it is live, whatever the fields say.
    pub confined_to: Option<BTreeSet<String>>,
    pub renewal: Option<Renewal>,
}

impl<K: Owner> Update<K> {
    pub fn changes<F: Key<Set = InFields>>(&self, field: F) -> bool
    where
        K: Has<F::Group>,
    {
        self.changed.contains(field.name())
    }
}

/// For a key whose mint was never answered, the record has a token and no id: find what bears
/// the token, and revoke it.
#[derive(Clone)]
pub struct Delete<K: Shape = AnyKind> {
    /// The fields as today's files give them, where they still do.
    pub current: K::Of<InFields>,
    /// Another object has taken this one's place, or is about to.
    pub superseded: bool,
}

impl<K: Shape> Write<K> {
    pub fn recast<To: Shape>(self) -> Write<To> {
        let Self { address, mark, op, fields, record, attachments, consent, displaces, keeps_code, journal } =
            self;
        let op = match op {
            Op::Create => Op::Create,
            Op::Update(update) => {
                let Update { live, changed, resumed, forced, confined_to, renewal } = *update;
                Op::Update(Box::new(Update {
                    live: live.recast(),
                    changed,
                    resumed,
                    forced,
                    confined_to,
                    renewal,
                }))
            }
            Op::Delete(Delete { current, superseded }) => {
                Op::Delete(Delete { current: K::convert::<To, _>(current), superseded })
            }
        };
        let (fields, record) = (K::convert::<To, _>(fields), record.recast());
        Write { address, mark, op, fields, record, attachments, consent, displaces, keeps_code, journal }
    }

    /// Returns once the id, outputs and notes are durable. Send nothing more if it fails.
    pub async fn checkpoint(&self, progress: Written<K>) -> Result<(), Error> {
        self.journal.checkpoint(progress.recast()).await
    }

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

/// What a write leaves for the record. A delete returns the default.
#[derive(Debug, Clone)]
pub struct Written<K: Shape = AnyKind> {
    /// Required of a create.
    pub id: Option<RemoteId>,
    /// All of the object's outputs, or none to leave them as they were.
    pub outputs: K::Of<InOutputs>,
    pub withheld: BTreeMap<String, Block>,
    /// Laid over the record's notes.
    pub notes: K::Of<InNotes>,
}

impl<K: Shape> Default for Written<K> {
    fn default() -> Self {
        Self { id: None, outputs: Default::default(), withheld: BTreeMap::new(), notes: Default::default() }
    }
}

impl<K: Shape> Written<K> {
    pub fn recast<To: Shape>(self) -> Written<To> {
        let Self { id, outputs, withheld, notes } = self;
        Written { id, outputs: K::convert::<To, _>(outputs), withheld, notes: K::convert::<To, _>(notes) }
    }

    pub fn id(id: impl AsRef<str>) -> Self {
        Self { id: Some(RemoteId::new(id)), ..Self::default() }
    }
}

/// A step's line back to the engine.
#[async_trait]
pub trait Journal: Send + Sync {
    async fn checkpoint(&self, progress: Written) -> Result<(), Error>;
    /// Tells the user what the step is doing.
    fn note(&self, text: &str);
    /// Resolves when the user asks to stop.
    async fn interrupted(&self);
}
