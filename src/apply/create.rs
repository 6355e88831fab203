//! A create: its intent is durable before it is sent, and nothing is sent twice without a look.

use std::time::Instant;

use jiff::Timestamp;

use super::dispatch::Sent;
use super::lifecycle::{ATTEMPTS, Task};
use crate::model::{
    Block, Error, Fault, Fields, GRACE, Journal, Object, Op, Phase, Record, Repeat, Resource, Role, Token,
};

impl Task<'_> {
    /// `supersede` leaves the recorded object retiring.
    pub async fn create(&self, supersede: bool) -> Result<(), Error> {
        let kind = self.address.kind;
        let (resource, wanted) = self.wanted()?;
        let fingerprint = self.fingerprint(resource);
        let is_key = kind.role == Role::Key;
        let mut before = self.record();
        if let Some(old) = before.as_ref().filter(|old| is_key && old.phase.is_in_flight()) {
            self.delete(old, old.phase == Phase::Minting).await?;
        }
        let mut doubt = before.as_ref().is_some_and(|old| !is_key && !supersede && old.phase != Phase::Lost);
        let mut intent = self.intent(resource, wanted.known.clone(), before.as_ref(), supersede);
        for attempt in 1.. {
            // A secret made here exists nowhere else, so the old one stays until the new one is saved.
            if kind.needs_intent() || kind.role == Role::Deployment {
                self.save(Some(intent.clone()), true).await?;
            }
            let (error, untouched) = match self.send(Op::Create, wanted.known.clone(), intent.clone()).await {
                Sent::Answered(Ok(written)) => {
                    let record =
                        self.record().filter(|record| record.token == intent.token).unwrap_or(intent);
                    return self.finish(resource, record, written, fingerprint).await;
                }
                Sent::Answered(Err(error)) => {
                    let untouched = error.fault.is_harmless() && !self.journal.has_checkpoint();
                    (error, untouched)
                }
                Sent::Withheld(error) => (error, true),
            };
            let unknown = error.fault == Fault::Unknown;
            doubt |= unknown && !is_key;
            if unknown && is_key {
                self.journal.note("the mint was not answered; revoking whatever it made");
                self.pause(GRACE).await?;
                let lost = self.record().unwrap_or(intent);
                self.delete(&lost, true).await?;
                intent = self.intent(resource, wanted.known.clone(), Some(&lost), false);
                before = Some(lost);
            } else if kind.needs_intent() && (unknown || doubt && error.fault == Fault::Exists) {
                let patient = kind.writes.repeat == Repeat::Duplicates || !unknown || attempt == ATTEMPTS;
                if let Some(live) = self.find(wanted.known.clone(), patient).await? {
                    return self.update(&live, false).await;
                }
                intent = self.record().unwrap_or(intent);
                intent.abandoned.extend(intent.token.clone().filter(|_| attempt == 1));
            }
            if unknown && attempt < ATTEMPTS {
                continue;
            }
            if untouched && (attempt == 1 || is_key) {
                self.save(before, false).await?;
            }
            return Err(in_the_way(error));
        }
        Ok(())
    }

    fn intent(
        &self,
        resource: &Resource,
        fields: Fields,
        before: Option<&Record>,
        supersede: bool,
    ) -> Record {
        let phase = if self.address.kind.role == Role::Key { Phase::Minting } else { Phase::Creating };
        let mut intent = Record {
            token: Some(Token::random()),
            holds_data: resource.holds_data,
            fields,
            edges: resource.edges.clone(),
            ..Record::new(phase, Timestamp::now())
        };
        let Some(before) = before else { return intent };
        intent.edges.widen(&before.edges);
        intent.retiring = before.retiring.clone();
        if supersede {
            intent.retiring.push(Record { phase: Phase::Retiring, retiring: Vec::new(), ..before.clone() });
            return intent;
        }
        if before.phase.is_in_flight() {
            intent.abandoned = before.abandoned.iter().chain(&before.token).cloned().collect();
        }
        if phase == Phase::Creating && before.phase == Phase::Creating {
            intent.notes = before.notes.clone();
        }
        intent
    }

    /// Looks for what a create may have made. A `patient` look believes absence only after the grace.
    async fn find(&self, fields: Fields, patient: bool) -> Result<Option<Object>, Error> {
        let started = Instant::now();
        loop {
            let waited = started.elapsed();
            let found = self
                .look(fields.clone())
                .await
                .map_err(|error| error.during("cannot tell whether it was created"))?;
            if found.is_some() || !patient || waited >= GRACE {
                return Ok(found);
            }
            self.pause(waited.max(GRACE / 12).min(GRACE - waited)).await?;
        }
    }
}

/// An object that appeared since the plan is no failure of ours.
fn in_the_way(error: Error) -> Error {
    if error.fault != Fault::Exists {
        return error;
    }
    let reason = format!("an object that orgform does not own is in the way: {error}");
    Block::new(reason, "plan again to see it, then apply with --adopt or remove it").into()
}
