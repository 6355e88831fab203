//! One step: intent, write, outcome. Creates, which need the most care, are in `create`.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::dispatch::{BatchKey, Sent};
use super::journal::StepJournal;
use super::{Executor, Run};
use crate::model::{
    Address, Claim, Condition, Consent, Delete, Error, Evaluated, Fault, Fields, GRACE, Mark, Memo, Missing,
    Object, Op, Phase, Probe, Record, Ref, Resource, Role, Update, Value, Write, Written,
};
use crate::plan::{self, Action, Step, Work};

/// How often a write is sent before an unknown outcome counts as a failure.
pub(super) const ATTEMPTS: usize = 3;

impl Executor<'_> {
    pub(super) async fn perform(&self, step: &Step, expected: Option<DropGuard>) -> Result<(), Error> {
        let task = Task {
            executor: self,
            step,
            address: &step.address,
            journal: StepJournal::new(self.run, &step.address),
            expected: Mutex::new(expected),
        };
        if let Some(Missing::Blocked(block)) = step.gates.iter().find_map(|gate| self.lookup(gate).err()) {
            return Err(block.into());
        }
        match &step.work {
            Work::Create => task.create(false).await,
            Work::Supersede { unless_same: Some(live) } if !task.must_replace(live)? => {
                task.update(live, false).await
            }
            Work::Supersede { .. } => task.create(true).await,
            Work::Update { live, forced } => task.update(live, *forced).await,
            Work::Remove { superseded } => task.remove(*superseded).await,
            Work::Retire => task.retire().await,
            Work::Forget => task.save(None, true).await,
        }
    }

    pub(super) fn batch_of(&self, step: &Step) -> Option<BatchKey> {
        let address = &step.address;
        address.kind.batch_field()?;
        let fields = match step.work {
            Work::Remove { .. } | Work::Retire | Work::Forget => self.run.ledger.record(address)?.fields,
            _ => self.eval(self.run.desired.resources.get(address)?).known,
        };
        BatchKey::of(address.kind, &fields)
    }

    fn eval(&self, resource: &Resource) -> Evaluated {
        let record = self.run.ledger.record(&resource.address).filter(|_| !resource.sticky.is_empty());
        resource.eval(record.as_ref(), &|reference| self.lookup(reference))
    }

    fn lookup(&self, reference: &Ref) -> Result<Value, Missing> {
        let Ref { address, output, .. } = reference;
        let withheld = self.withheld.lock();
        if let Some(block) = withheld.get(address).and_then(|withheld| withheld.get(output)) {
            return Err(Missing::Blocked(block.clone()));
        }
        let value = self.run.ledger.read(address, |record| record.output(output)).flatten();
        value.ok_or_else(|| Missing::Blocked(reference.unanswered()))
    }
}

pub(super) struct Task<'a> {
    executor: &'a Executor<'a>,
    step: &'a Step,
    pub address: &'a Address,
    pub journal: Arc<StepJournal>,
    /// The step's place in a batch, which its first write takes.
    expected: Mutex<Option<DropGuard>>,
}

impl Task<'_> {
    pub async fn look(&self, fields: Fields) -> Result<Option<Object>, Error> {
        let record = self.record();
        let probe = Probe {
            address: self.address.clone(),
            mark: self.mark(record.as_ref()),
            fields,
            record: record.clone(),
            declared: true,
        };
        let driver = self.executor.run.drivers.get(self.address.kind)?;
        let seen = driver.read(&Memo::default(), &mut vec![probe]).await?.pop().unwrap_or_default();
        Ok(plan::identify(self.address.kind, record.as_ref(), &seen.objects).ours.cloned())
    }

    fn must_replace(&self, live: &Object) -> Result<bool, Error> {
        let (resource, wanted) = self.wanted()?;
        let changes = plan::changes(resource, &wanted, Some(live), self.record().as_ref());
        Ok(changes.iter().any(|change| change.forces_replacement))
    }

    pub async fn update(&self, live: &Object, forced: bool) -> Result<(), Error> {
        let (resource, wanted) = self.wanted()?;
        let fingerprint = self.fingerprint(resource);
        let mut live = live.clone();
        for attempt in 1.. {
            let held = self
                .record()
                .filter(|record| record.id.as_ref() == Some(&live.id) || record.phase == Phase::Creating);
            let changes = plan::changes(resource, &wanted, Some(&live), held.as_ref());
            let changed: BTreeSet<String> = changes.iter().map(|change| change.field.clone()).collect();
            let mut record = held.unwrap_or_else(|| self.take_over(&live, wanted.known.clone()));
            record.id = Some(live.id.clone());
            record.learn(&live.outputs, &live.notes);
            let resumed = record.phase == Phase::Creating;
            let outdated = record.fingerprint != fingerprint || plan::changes_mark(&live, record.adopted);
            let is_due = forced || resumed || outdated || self.address.kind.role == Role::Job;
            if changed.is_empty() && !is_due && live.condition == Condition::Sound {
                let written = Written { withheld: live.withheld, ..Written::default() };
                return self.finish(resource, record, written, fingerprint).await;
            }
            record.written_at = Timestamp::now();
            record.holds_data |= resource.holds_data;
            record.unsure.extend(changed.iter().cloned());
            record.edges.widen(&resource.edges);
            record.edges.parent = resource.edges.parent.clone();
            record.fingerprint = None;
            self.save(Some(record.clone()), plan::feeds(self.address.kind, &changes)).await?;

            let (confined_to, renewal) = (resource.confined_to.clone(), resource.renewal);
            let update = Update { live: live.clone(), changed, resumed, forced, confined_to, renewal };
            match self.send(Op::Update(Box::new(update)), wanted.known.clone(), record.clone()).await {
                Sent::Answered(Ok(mut written)) => {
                    if written.outputs.is_empty() && written.withheld.is_empty() {
                        written.withheld = live.withheld;
                    }
                    return self
                        .finish(resource, self.record().unwrap_or(record), written, fingerprint)
                        .await;
                }
                Sent::Answered(Err(error)) if error.fault == Fault::Unknown && attempt < ATTEMPTS => {
                    self.pause(GRACE / 12).await?;
                    live = self.look(wanted.known.clone()).await.ok().flatten().unwrap_or(live);
                }
                Sent::Answered(Err(error)) | Sent::Withheld(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The first record of an object that is adopted, or recovered by its mark.
    fn take_over(&self, live: &Object, mut fields: Fields) -> Record {
        let kind = self.address.kind;
        fields.overlay(&live.fields);
        let (token, marked_adopted) = match &live.claim {
            Claim::Ours { intent, adopted, .. } => (intent.clone(), *adopted),
            _ => (None, false),
        };
        Record {
            token,
            adopted: marked_adopted || self.step.action == Action::Adopt && kind.kept().is_none(),
            fields,
            retiring: self.record().map(|old| old.retiring).unwrap_or_default(),
            ..Record::new(
                if kind.role == Role::Key { Phase::Delivered } else { Phase::Live },
                Timestamp::now(),
            )
        }
    }

    /// A key's secret is saved in the same write that marks it undelivered.
    pub async fn finish(
        &self,
        resource: &Resource,
        mut record: Record,
        written: Written,
        fingerprint: Option<Value>,
    ) -> Result<(), Error> {
        record.id = written.id.or(record.id);
        record.learn(&written.outputs, &written.notes);
        record.phase = match record.phase {
            Phase::Minting => Phase::Undelivered,
            Phase::Undelivered | Phase::Delivered => record.phase,
            _ => Phase::Live,
        };
        record.written_at = Timestamp::now();
        record.fields = self.executor.eval(resource).known;
        record.edges = resource.edges.clone();
        record.holds_data = resource.holds_data;
        record.moved_from = None;
        record.unsure.retain(|field| !resource.may_write(field));
        record.fingerprint = fingerprint;
        self.executor.withheld.lock().insert(self.address.clone(), written.withheld);
        self.save(Some(record), false).await
    }

    async fn remove(&self, superseded: bool) -> Result<(), Error> {
        // In a replacement, what is retiring may be the last one that works.
        if !superseded {
            self.retire().await?;
        }
        let Some(record) = self.record() else { return Ok(()) };
        if record.id.is_some() || record.token.is_some() && self.address.kind.role == Role::Key {
            let phase = if record.phase == Phase::Minting { Phase::Minting } else { Phase::Deleting };
            let deleting = Record { phase, written_at: Timestamp::now(), ..record.clone() };
            self.save(Some(deleting.clone()), true).await?;
            if let Err(error) = self.delete(&deleting, superseded).await {
                if error.fault.is_harmless() {
                    self.save(self.record().map(|current| Record { phase: record.phase, ..current }), false)
                        .await?;
                }
                return Err(error);
            }
        }
        let rest = Record { retiring: record.retiring, ..Record::new(Phase::Lost, Timestamp::now()) };
        self.save(Some(rest).filter(|rest| !rest.retiring.is_empty()), true).await
    }

    async fn retire(&self) -> Result<(), Error> {
        while let Some(mut record) = self.record().filter(|record| !record.retiring.is_empty()) {
            self.executor.run.ledger.save(&self.address.scope).await?;
            self.delete(&record.retiring.remove(0), true).await?;
            self.save(Some(record), false).await?;
        }
        Ok(())
    }

    pub async fn delete(&self, record: &Record, superseded: bool) -> Result<(), Error> {
        let desired = self.executor.run.desired;
        let described = desired.resources.get(self.address).or(desired.departed.get(self.address));
        let current = described.map(|resource| self.executor.eval(resource).known).unwrap_or_default();
        let mut attempt = 1;
        loop {
            let delete = Op::Delete(Delete { current: current.clone(), superseded });
            match self.send(delete, record.fields.clone(), record.clone()).await {
                Sent::Answered(Ok(_)) => return Ok(()),
                Sent::Answered(Err(error)) if error.fault == Fault::Unknown && attempt < ATTEMPTS => {
                    attempt += 1
                }
                // A refusal of a second attempt does not prove that the first did nothing.
                Sent::Answered(Err(error)) if attempt > 1 && error.fault == Fault::Refused => {
                    return Err(error.with_fault(Fault::Failed));
                }
                Sent::Answered(Err(error)) if attempt > 1 && error.fault == Fault::Unsent => {
                    return Err(Error::interrupted());
                }
                Sent::Withheld(error) if attempt == 1 && error.fault == Fault::Interrupted => {
                    return Err(error.with_fault(Fault::Unsent));
                }
                Sent::Answered(Err(error)) | Sent::Withheld(error) => return Err(error),
            }
            self.pause(GRACE / 12).await?;
        }
    }

    pub async fn send(&self, op: Op, fields: Fields, record: Record) -> Sent {
        let run = self.executor.run;
        let resource = run.desired.resources.get(self.address);
        let write = Write {
            address: self.address.clone(),
            mark: self.mark(Some(&record)),
            op,
            fields,
            record,
            attachments: resource.map(|resource| resource.attachments.clone()).unwrap_or_default(),
            consent: match run.consent.contains(self.address)
                && !run.plan.protected.contains(&self.address.scope)
            {
                true => Consent::Anything,
                false => Consent::Shown(self.step.losses.iter().map(|loss| loss.field.clone()).collect()),
            },
            displaces: self.step.displaces.clone(),
            keeps_code: resource.is_some_and(|resource| resource.keeps_code),
            journal: self.journal.clone(),
        };
        let expected = self.expected.lock().take();
        self.executor.dispatcher.send(write, expected).await
    }

    /// Saves the record, or its absence. If `feeds`, the same write clears the fingerprint of each
    /// deployment that this resource feeds, so that a kill cannot hide the need to deploy.
    pub async fn save(&self, mut record: Option<Record>, feeds: bool) -> Result<(), Error> {
        let Run { ledger, desired, .. } = self.executor.run;
        if let Some(record) = &mut record {
            desired.seal_outputs(self.address, &mut record.outputs, &mut record.notes);
        }
        ledger.edit(&self.address.scope, |document| {
            match record {
                Some(record) => document.records.insert(self.address.clone(), record),
                None => document.records.remove(self.address),
            };
            if feeds {
                let fed =
                    document.records.values_mut().filter(|other| other.edges.fed_by.contains(self.address));
                fed.for_each(|deployment| deployment.fingerprint = None);
            }
        });
        ledger.save(&self.address.scope).await
    }

    /// The resource with all of its values, which the steps before it have supplied by now.
    pub fn wanted(&self) -> Result<(&Resource, Evaluated), Error> {
        let resource = self
            .executor
            .run
            .desired
            .resources
            .get(self.address)
            .ok_or_else(|| Error::new("it is not declared"))?;
        let wanted = self.executor.eval(resource);
        let gates = resource.gates.iter().filter_map(|gate| self.executor.lookup(gate).err());
        let missing = gates.chain(wanted.missing.values().cloned()).next();
        match missing {
            Some(Missing::Blocked(block)) => Err(block.into()),
            Some(Missing::Unknown) => Err(Error::new("one of its values is still unknown")),
            None => Ok((resource, wanted)),
        }
    }

    pub fn fingerprint(&self, resource: &Resource) -> Option<Value> {
        let deployment = Some(resource).filter(|_| self.address.kind.role == Role::Deployment)?;
        plan::fingerprint(self.executor.run.desired, deployment, &|resource| self.executor.eval(resource))
    }

    pub fn record(&self) -> Option<Record> {
        self.executor.run.ledger.record(self.address)
    }

    fn mark(&self, record: Option<&Record>) -> Mark {
        Mark::new(&self.executor.run.desired.platform, self.address, record)
    }

    pub async fn pause(&self, time: Duration) -> Result<(), Error> {
        self.executor.halt.run_until_cancelled(tokio::time::sleep(time)).await.ok_or_else(Error::interrupted)
    }
}
