//! A running step's line back to state and to the user.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use jiff::Timestamp;
use tokio_util::sync::CancellationToken;

use super::Run;
use crate::model::{Address, Error, Journal, Written};
use crate::plan::Progress;
use crate::state::Ledger;

pub(super) struct StepJournal {
    address: Address,
    ledger: Arc<Ledger>,
    progress: Arc<dyn Progress>,
    interrupt: CancellationToken,
    checkpointed: AtomicBool,
}

impl StepJournal {
    pub fn new(run: &Run<'_>, address: &Address) -> Arc<Self> {
        Arc::new(Self {
            address: address.clone(),
            ledger: run.ledger.clone(),
            progress: run.progress.clone(),
            interrupt: run.interrupt.clone(),
            checkpointed: AtomicBool::new(false),
        })
    }

    /// Whether the driver has said that something was made.
    pub fn has_checkpoint(&self) -> bool {
        self.checkpointed.load(Ordering::Relaxed)
    }
}

#[async_trait]
impl Journal for StepJournal {
    async fn checkpoint(&self, mut progress: Written) -> Result<(), Error> {
        for given in [&mut progress.outputs, &mut progress.notes] {
            given.seal(|_, value| value.holds_secret());
        }
        self.checkpointed.store(true, Ordering::Relaxed);
        self.ledger.edit(&self.address.scope, |document| {
            if let Some(record) = document.records.get_mut(&self.address) {
                record.id = progress.id.or(record.id.take());
                record.written_at = Timestamp::now();
                record.learn(&progress.outputs, &progress.notes);
            }
        });
        self.ledger.save(&self.address.scope).await
    }

    fn note(&self, text: &str) {
        self.progress.note(&self.address, &crate::redact::scrub(text));
    }

    async fn interrupted(&self) {
        self.interrupt.cancelled().await;
    }
}
