//! What a move has left on its old server. It is never declared, so it can only be deleted.

use std::sync::Arc;

use async_trait::async_trait;

use super::client::Client;
use super::resources::Collection;
use crate::kinds::coolify::{OLD_COPY, OldCopyKind};
use crate::model::{Claim, Error, Memo, Object, Observation, Op, Probe, Single, Values, Write, Written};

pub struct OldCopies(pub Arc<Client>);

#[async_trait]
impl Single for OldCopies {
    type Kind = OldCopyKind;

    async fn read(&self, memo: &Memo, probe: &Probe<OldCopyKind>) -> Result<Observation<OldCopyKind>, Error> {
        let whole = probe.record.as_ref().filter(|record| record.notes.has(OLD_COPY.server));
        let Some(id) = whole.and_then(|record| record.id.as_ref()) else { return Ok(Observation::default()) };
        let all = self.0.inventory_for(memo, Collection::owning(&probe.address), probe).await?;
        Ok(Observation::of(
            all.get(id.as_str()).map(|_| Object::new(id.clone(), Claim::Unmarkable, Values::new())),
        ))
    }

    async fn write(&self, write: &Write<OldCopyKind>) -> Result<Written<OldCopyKind>, Error> {
        match write.op {
            Op::Delete(_) => self.0.remove(write, Collection::owning(&write.address)).await,
            _ => Ok(Written::default()),
        }
    }
}
