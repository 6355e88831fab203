//! Hands writes to their drivers: alone, or gathered into one batch at a time for each shared document.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::model::{Drivers, Error, Fields, Kind, Write, Written};
use crate::state::Store;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BatchKey(Kind, String);

impl BatchKey {
    pub fn of(kind: Kind, fields: &Fields) -> Option<Self> {
        Some(Self(kind, fields.get(kind.batch_field()?)?.expose_text()))
    }
}

pub enum Sent {
    Answered(Result<Written, Error>),
    /// The write never reached its driver.
    Withheld(Error),
}

#[derive(Default)]
struct Batch {
    queue: Mutex<Vec<(Write, oneshot::Sender<Sent>)>>,
    /// One for each step that has started and is still to hand in its write.
    expected: Mutex<Vec<CancellationToken>>,
    turn: tokio::sync::Mutex<()>,
}

pub struct Dispatcher<'a> {
    drivers: &'a Drivers,
    store: &'a dyn Store,
    halt: CancellationToken,
    batches: Mutex<BTreeMap<BatchKey, Arc<Batch>>>,
}

impl<'a> Dispatcher<'a> {
    pub fn new(drivers: &'a Drivers, store: &'a dyn Store, halt: CancellationToken) -> Self {
        Self { drivers, store, halt, batches: Mutex::default() }
    }

    /// Makes the next batch wait for a step, until the step hands the guard to [`Self::send`] or drops it.
    pub fn expect(&self, key: BatchKey) -> DropGuard {
        let arrival = CancellationToken::new();
        self.batch(key).expected.lock().push(arrival.clone());
        arrival.drop_guard()
    }

    fn batch(&self, key: BatchKey) -> Arc<Batch> {
        self.batches.lock().entry(key).or_default().clone()
    }

    pub async fn send(&self, write: Write, expected: Option<DropGuard>) -> Sent {
        let kind = write.address.kind;
        let batch = BatchKey::of(kind, &write.fields).map_or_else(Arc::default, |key| self.batch(key));
        let (answer, mut answered) = oneshot::channel();
        batch.queue.lock().push((write, answer));
        drop(expected);

        // Whoever gets the turn sends all that is queued, so most find their answer waiting.
        let _turn = batch.turn.lock().await;
        if let Ok(sent) = answered.try_recv() {
            return sent;
        }
        // A step that starts from now on is left to the next batch, so no stream of steps holds this one up.
        let on_their_way = std::mem::take(&mut *batch.expected.lock());
        for arrival in on_their_way {
            arrival.cancelled().await;
        }
        let (writes, answers): (Vec<_>, Vec<_>) =
            std::mem::take(&mut *batch.queue.lock()).into_iter().unzip();
        let mut results = self.write(kind, writes).await.map(Vec::into_iter);
        for answer in answers {
            let sent = match &mut results {
                Ok(results) => Sent::Answered(results.next().unwrap_or_else(|| Err(unanswered()))),
                Err(error) => Sent::Withheld(error.clone()),
            };
            // A step that no longer listens has nothing to record.
            let _ = answer.send(sent);
        }
        answered.try_recv().unwrap_or_else(|_| Sent::Answered(Err(unanswered())))
    }

    async fn write(&self, kind: Kind, writes: Vec<Write>) -> Result<Vec<Result<Written, Error>>, Error> {
        let driver = self.drivers.get(kind)?;
        let lease = async {
            match kind.writes.lease {
                Some(name) => self.store.lease_shared(name).await.map(Some),
                None => Ok(None),
            }
        };
        let lease = self.halt.run_until_cancelled(lease).await.ok_or_else(Error::interrupted)??;
        let results = driver.write(writes).await;
        if let Some(lease) = lease {
            lease.release().await;
        }
        Ok(results)
    }
}

fn unanswered() -> Error {
    Error::new("the driver gave no result for this write")
}
