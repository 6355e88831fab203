//! An org's place in its pool, which exists only in state.

use async_trait::async_trait;

use crate::kinds::coolify::PlacementKind;
use crate::model::{Claim, Error, Memo, Object, Observation, Probe, Single, Write, Written};

pub struct Placements;

#[async_trait]
impl Single for Placements {
    type Kind = PlacementKind;

    async fn read(
        &self,
        _: &Memo,
        probe: &Probe<PlacementKind>,
    ) -> Result<Observation<PlacementKind>, Error> {
        let recorded = probe.recorded_id().zip(probe.record.as_ref());
        Ok(Observation::of(
            recorded.map(|(id, it)| Object::new(id.clone(), Claim::Unmarkable, it.fields.clone())),
        ))
    }

    async fn write(&self, write: &Write<PlacementKind>) -> Result<Written<PlacementKind>, Error> {
        Ok(Written::id(
            write.record.token.as_ref().map_or(write.address.scope.as_str(), |token| token.as_str()),
        ))
    }
}
