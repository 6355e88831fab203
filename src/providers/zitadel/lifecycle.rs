//! What all of ZITADEL's kinds share: the access check, and waiting for reads to catch up.
//!
//! Writes go to an event store, and reads come from projections that trail it. A step therefore
//! ends only when a read shows its result, so that no later step or plan sees the past.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value as Json;
use sha2::{Digest, Sha256};

use super::api::Api;
use super::failure::{Cause, Failure};
use crate::model::{
    Claim, Condition, Description, Driver, Error, Fault, Fields, GRACE, Memo, Object, Observation, Op, Probe,
    Record, RemoteId, Token, Update, Write, Written, names_field,
};

const LONGEST_LAG: Duration = Duration::from_secs(15);

#[async_trait]
pub trait Managed: Send + Sync {
    fn kind(&self) -> &'static Description;
    async fn read(&self, api: &Api, memo: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error>;
    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error>;

    /// The default suits a kind that has nothing to change in place.
    async fn update(&self, _: &Api, _: &Write, _: &Update) -> Result<Written, Error> {
        Ok(Written::default())
    }

    /// The default suits a kind that is an act, of which nothing is left to remove.
    async fn delete(&self, _: &Api, _: &Write) -> Result<(), Failure> {
        Ok(())
    }

    /// False where only state knows of the object, so that no read can trail a write.
    fn is_listed(&self) -> bool {
        true
    }

    /// True where a read goes on showing the object after its delete.
    fn lingers(&self) -> bool {
        false
    }

    /// The id of an object that this write reads and rewrites, as one of another kind may too.
    fn rewrites<'a>(&self, _: &'a Write) -> Option<&'a str> {
        None
    }
}

pub struct Lifecycle {
    api: Arc<Api>,
    managed: &'static dyn Managed,
}

impl Lifecycle {
    pub fn new(api: &Arc<Api>, managed: &'static dyn Managed) -> Self {
        Self { api: api.clone(), managed }
    }

    async fn write_one(&self, write: &Write) -> Result<Written, Error> {
        let _turn = match self.managed.rewrites(write) {
            Some(id) => Some(self.api.turn(id).await),
            None => None,
        };
        let written = match &write.op {
            Op::Create => self.managed.create(&self.api, write).await,
            Op::Update(update) => self.managed.update(&self.api, write, update).await,
            Op::Delete(_) => match self.managed.delete(&self.api, write).await {
                Ok(()) => Ok(Written::default()),
                // That is ZITADEL's answer where there was nothing to remove, but it could be anyone's.
                Err(failure) if failure.cause == Cause::Empty => {
                    let is_gone = self.await_result(write, &Written::default(), GRACE).await;
                    return if is_gone { Ok(Written::default()) } else { Err(failure.into()) };
                }
                Err(failure) => Err(failure.into()),
            },
        };
        match &written {
            // The write has been answered, so it stands however this wait ends.
            Ok(written) => _ = self.await_result(write, written, LONGEST_LAG).await,
            // The executor looks next, and must find what ZITADEL says is there.
            Err(error) if error.fault == Fault::Exists && matches!(write.op, Op::Create) => {
                self.await_read(write, write.record.clone(), LONGEST_LAG, |objects| !objects.is_empty())
                    .await;
            }
            Err(_) => {}
        }
        written
    }

    async fn await_result(&self, write: &Write, written: &Written, limit: Duration) -> bool {
        let Some(id) = written.id.as_ref().or(write.record.id.as_ref()) else { return false };
        let mut record =
            Record { id: Some(id.clone()), fields: write.fields.clone(), ..write.record.clone() };
        record.learn(&written.outputs, &written.notes);
        let readable = |fields: &Fields| -> Fields {
            let shown = fields.iter().filter(|(name, _)| !names_field(self.managed.kind().unreadable, name));
            shown.map(|(name, value)| (name.to_owned(), value.clone())).collect()
        };
        let shows = |objects: &[Object]| match (objects.iter().find(|object| object.id == *id), &write.op) {
            (found, Op::Delete(_)) => found.is_none() || self.managed.lingers(),
            (None, _) => false,
            (Some(live), _) => {
                live.condition == Condition::Sound
                    && matches!(live.claim, Claim::Unmarkable | Claim::Ours { outdated: false, .. })
                    && readable(&live.fields) == readable(&write.fields)
            }
        };
        self.await_read(write, record, limit, shows).await
    }

    /// Whether a read came to show what `shows` looks for.
    async fn await_read(
        &self,
        write: &Write,
        record: Record,
        limit: Duration,
        shows: impl Fn(&[Object]) -> bool,
    ) -> bool {
        if !self.managed.is_listed() {
            return false;
        }
        let (address, mark, fields) = (write.address.clone(), write.mark.clone(), write.fields.clone());
        let probes = [Probe { address, mark, fields, record: Some(record), declared: true }];
        let check = || async {
            let seen = self.managed.read(&self.api, &Memo::default(), &probes).await?;
            Ok(seen.iter().all(|seen| shows(&seen.objects)).then_some(()))
        };
        let shown = write.wait_for("ZITADEL's reads to show the change", limit, check).await;
        shown.inspect_err(|error| tracing::debug!("{}: {error}", write.address)).is_ok()
    }
}

#[async_trait]
impl Driver for Lifecycle {
    fn kind(&self) -> &'static Description {
        self.managed.kind()
    }

    async fn read(&self, memo: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        if let Some(block) = self.api.missing_credential() {
            return Ok(vec![Observation::unreadable(block); probes.len()]);
        }
        if probes.is_empty() {
            return Ok(Vec::new());
        }
        self.api.check_access(memo).await?;
        self.managed.read(&self.api, memo, probes).await
    }

    async fn write(&self, writes: &[Write]) -> Vec<Result<Written, Error>> {
        futures::future::join_all(writes.iter().map(|write| self.write_one(write))).await
    }
}

/// The id to ask for in a create. It is random, because ZITADEL never frees a deleted one.
pub fn chosen_id(write: &Write) -> Result<String, Error> {
    write.intent().map(id_for)
}

/// The API takes any text as an id, but the login app reads only digits from the scope that names an
/// organization. With 19 of them, it is longer than ZITADEL's own ids and still fits a signed 64-bit number.
fn id_for(intent: &Token) -> String {
    const SMALLEST: u64 = 10_u64.pow(18);
    let digest = Sha256::digest(intent.as_str());
    let number = digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
    (SMALLEST + number % (8 * SMALLEST)).to_string()
}

/// The intents under which a create of this resource may have been sent.
pub fn intents(probe: &Probe) -> impl Iterator<Item = &Token> {
    probe.record.iter().flat_map(|record| record.token.iter().chain(&record.abandoned))
}

/// The recorded id, and those that were asked for.
pub fn known_ids(probe: &Probe) -> impl Iterator<Item = String> {
    probe.recorded_id().map(RemoteId::to_string).into_iter().chain(intents(probe).map(id_for))
}

/// Whether a row has a known id, or the name that the probe holds in `field`.
pub fn is_candidate(probe: &Probe, id: &str, field: &str, name: &str) -> bool {
    known_ids(probe).any(|known| known == id) || probe.fields.optional_text(field) == Some(name)
}

/// An object that bears no mark. An id that we chose is as good as one.
pub fn unmarked(probe: &Probe, id: &str, fields: Fields) -> Object {
    let claim = match intents(probe).find(|token| id_for(token) == id) {
        Some(token) => Claim::Ours { intent: Some(token.clone()), adopted: false, outdated: false },
        None => Claim::Unmarkable,
    };
    Object::new(RemoteId::new(id), claim, fields)
}

/// The probe's locators, for an object that was found by them.
pub fn located(probe: &Probe) -> Fields {
    let locators = probe.fields.iter().filter(|(name, _)| names_field(probe.address.kind.locators, name));
    locators.map(|(name, value)| (name.to_owned(), value.clone())).collect()
}

/// Whether the probe asks about the place that its record names.
pub fn is_recorded_place(probe: &Probe) -> bool {
    let same =
        |record: &Record| located(probe).iter().all(|(name, value)| record.fields.get(name) == Some(value));
    probe.record.as_ref().is_some_and(same)
}

/// A live list whose order means nothing: the declared one where both hold the same, else itself.
pub fn as_set(probe: &Probe, field: &str, live: &[String]) -> Json {
    let declared = probe.fields.texts(field).unwrap_or_default();
    let same = BTreeSet::from_iter(&declared) == BTreeSet::from_iter(live);
    match if same { declared.as_slice() } else { live } {
        [] => Json::Null,
        items => items.into(),
    }
}
