//! Drift inside stacks, and repairs: each phase is in state before its update is sent.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use tokio_util::sync::CancellationToken;

use super::Workspace;
use super::read::Observed;
use crate::kinds::aws::{STACK, StackKind};
use crate::model::{
    Address, Block, Cleared, Consent, Error, Fields, Findings, Journal, Mark, Notes, Obstacle, Op, Record,
    Records, Repair, RepairPhase, Role, ScopeName, Write, Written,
};
use crate::plan::Progress;
use crate::providers::Surgeon;
use crate::state::{Document, Documents, Ledger};

const KEPT_FOR: SignedDuration = SignedDuration::from_hours(90 * 24);

type Surveyed = (Address, Result<Findings, Error>);

/// A scope's stacks, and the means to look into them.
pub struct Stacks<'a> {
    workspace: &'a Workspace,
    scope: ScopeName,
    document: Document,
    ledger: Arc<Ledger>,
    surgeon: Option<Surgeon>,
}

/// The repairs that are under way on a stack that state still holds.
fn open_repairs(document: &Document) -> impl Iterator<Item = &Repair> {
    let held =
        |repair: &Repair| document.records.values().any(|record| record.id.as_ref() == Some(&repair.stack));
    document.repairs.iter().filter(move |repair| repair.is_open() && held(repair))
}

/// A repair that is unfinished, or that a failed update suggests.
#[derive(serde::Serialize)]
pub struct Mending {
    pub address: Address,
    pub resources: Vec<String>,
    /// None where the resources are only suspected.
    pub id: Option<String>,
}

pub(super) fn mendings(document: &Document) -> Vec<Mending> {
    let mending = |(address, record): (&Address, &Record)| {
        let repair = open_repairs(document).find(|repair| record.id.as_ref() == Some(&repair.stack));
        let resources = repair
            .map(|repair| repair.resources.clone())
            .or_else(|| Notes::<StackKind>::of(&record.notes).get(STACK.suspects))?;
        Some(Mending { address: address.clone(), resources, id: repair.map(|repair| repair.id.clone()) })
    };
    document.records.iter().filter_map(mending).collect()
}

/// Between its phases a stack lacks resources, or has references spelt out, and only the repair knows which.
pub(super) fn block_half_repaired(documents: &Documents, records: &Records, observed: &mut Observed) {
    for repair in documents.values().flat_map(open_repairs) {
        let stacks = records.iter().filter(|(_, record)| record.id.as_ref() == Some(&repair.stack));
        for (address, _) in stacks {
            if let Some(seen) = observed.get_mut(address) {
                seen.obstacle = Some(Obstacle::Unreadable(Block::new(
                    format!("the stack is half repaired ({})", repair.phase.as_str()),
                    format!("finish that with `orgform drift resume {}`", repair.id),
                )));
            }
        }
    }
}

pub(super) fn forget_old_repairs(document: &mut Document) {
    let open: BTreeSet<String> = open_repairs(document).map(|repair| repair.id.clone()).collect();
    let now = Timestamp::now();
    document
        .repairs
        .retain(|repair| open.contains(&repair.id) || now.duration_since(repair.written_at) < KEPT_FOR);
}

impl Workspace {
    /// Whoever is to write through the result holds the scope's lease already.
    pub async fn stacks(&self, scope: &ScopeName) -> Result<Stacks<'_>, Error> {
        let scopes = self.select(std::slice::from_ref(scope)).await?;
        let documents = self.load(&scopes).await?;
        let document = documents.get(scope).cloned().unwrap_or_default();
        self.check_bindings(scope, &document)?;
        let surgeon = match document.records.keys().any(|address| address.kind.is(&STACK)) {
            true => Some(Box::pin(Surgeon::connect(&self.client_settings().await?)).await?),
            false => None,
        };
        let ledger = Arc::new(self.ledger(documents, &scopes));
        Ok(Stacks { workspace: self, scope: scope.clone(), document, ledger, surgeon })
    }

    /// The repair with this id, in any scope. Unless `reveal`, what it saved stays sealed.
    pub async fn find_repair(&self, id: &str, reveal: bool) -> Result<Repair, Error> {
        let find = |documents: Documents| {
            documents.into_values().flat_map(|each| each.repairs).find(|each| each.id == id)
        };
        let mut found = find(self.peek(&self.select(&[]).await?).await?);
        if let Some(repair) = found.as_ref().filter(|_| reveal) {
            found = find(self.load(&BTreeSet::from([repair.address.scope.clone()])).await?);
        }
        found.ok_or_else(|| {
            Error::new(format!("there is no repair `{id}`"))
                .hint("`orgform status` shows the unfinished ones, and finished ones are kept for 90 days")
        })
    }

    /// Gives a repair up, so that an apply may touch its stack again.
    pub async fn abandon_repair(&self, repair: &Repair) -> Result<(), Error> {
        let scope = &repair.address.scope;
        let scopes = BTreeSet::from([scope.clone()]);
        let ledger = self.ledger(self.load(&scopes).await?, &scopes);
        ledger.edit(scope, |document| {
            for stored in document.repairs.iter_mut().filter(|each| each.id == repair.id && each.is_open()) {
                (stored.phase, stored.written_at) = (RepairPhase::Abandoned, Timestamp::now());
            }
        });
        ledger.save(scope).await
    }
}

impl Stacks<'_> {
    pub fn unfinished(&self) -> Vec<Repair> {
        open_repairs(&self.document).cloned().collect()
    }

    /// Detects drift in every stack at once, but for those that are half repaired.
    pub async fn survey(&self) -> Result<Vec<Surveyed>, Error> {
        let Some(surgeon) = &self.surgeon else { return Ok(Vec::new()) };
        let stacks = self.document.records.iter().filter(|(address, record)| {
            let busy = open_repairs(&self.document).any(|repair| record.id.as_ref() == Some(&repair.stack));
            address.kind.is(&STACK) && record.phase.is_usable() && !busy
        });
        let detect = stacks.map(|(address, record)| async {
            (address.clone(), Box::pin(surgeon.detect(&record.clone().recast())).await)
        });
        self.workspace.unless_interrupted(join_all(detect)).await
    }

    /// The stack that has the resource, its logical id, and whether it may hold data. `STACK.` may come before the id.
    pub fn locate(&self, written: &str) -> Result<(Address, String, bool), Error> {
        let (key, name) = written.rsplit_once('.').map_or((None, written), |(key, name)| (Some(key), name));
        let all = || self.document.records.iter().filter(|(address, _)| address.kind.is(&STACK));
        let found = all().filter(|(address, _)| key.is_none_or(|key| key == address.name)).filter_map(
            |(address, record)| {
                Some((address.clone(), name.to_owned(), Surgeon::holds_data(&record.clone().recast(), name)?))
            },
        );
        match Vec::from_iter(found).as_slice() {
            [one] => Ok(one.clone()),
            [] => {
                let fields = all().flat_map(|(_, record)| record.fields.iter());
                let known = Vec::from_iter(fields.filter_map(|(field, _)| STACK.resources.key_of(field)));
                let error = Error::new(format!("no stack of `{}` has a resource `{written}`", self.scope));
                Err(error.hint("give its logical id, as in the template").suggest(name, &known))
            }
            several => {
                let names =
                    Vec::from_iter(several.iter().map(|(address, ..)| format!("{}.{name}", address.name)));
                Err(Error::new(format!("several stacks have a resource `{name}`"))
                    .hint(format!("name one: {}", names.join(", "))))
            }
        }
    }

    pub fn is_protected(&self) -> bool {
        let mut known =
            self.document.records.keys().chain(self.workspace.files.expanded.desired.resources.keys());
        known.any(|each| each.scope == self.scope && each.kind.role == Role::Guard)
    }

    /// Works out the repair of what is missing from a stack. It changes nothing, and fails with
    /// `Fault::Blocked` where the repair would not be safe.
    pub async fn propose(
        &self,
        address: &Address,
        findings: &Findings,
        recreate: &[String],
    ) -> Result<Repair, Error> {
        let (surgeon, record) =
            self.surgeon.as_ref().zip(self.document.records.get(address)).ok_or_else(gone)?;
        let declared = self.workspace.files.expanded.desired.resources.get(address);
        let attachments = declared.map(|resource| resource.attachments.clone()).unwrap_or_default();
        self.workspace
            .unless_interrupted(Box::pin(surgeon.propose(
                address,
                &record.clone().recast(),
                &attachments,
                findings,
                recreate,
            )))
            .await?
    }

    /// Runs the phases that are left.
    pub async fn carry_out(
        &self,
        repair: &mut Repair,
        consent: &BTreeSet<Address>,
        progress: Arc<dyn Progress>,
    ) -> Result<(), Error> {
        let mut stacks = self.document.records.iter();
        let stack = stacks.find(|(_, record)| record.id.as_ref() == Some(&repair.stack));
        let (surgeon, (address, record)) = self.surgeon.as_ref().zip(stack).ok_or_else(gone)?;
        let desired = &self.workspace.files.expanded.desired;
        let protected = self.is_protected();
        let journal = Arc::new(RepairJournal {
            id: repair.id.clone(),
            address: address.clone(),
            ledger: self.ledger.clone(),
            progress,
            interrupt: self.workspace.interrupt.clone(),
        });
        self.save(repair).await?;
        while let Some(next) = repair.phase.next() {
            if self.workspace.interrupt.is_cancelled() {
                return Err(Error::interrupted());
            }
            journal.note(&format!("{} {}", repair.phase.as_str(), repair.resources.join(", ")));
            let write: Write = Write {
                address: address.clone(),
                mark: Mark::new(&desired.platform, address, Some(record)),
                op: Op::Create,
                fields: record.fields.clone(),
                record: Record { notes: repair.notes.clone(), ..record.clone() },
                attachments: Default::default(),
                consent: match consent.contains(address) && !protected {
                    true => Consent::Anything,
                    false if protected => Consent::Shown(Vec::new()),
                    // The repair was begun with consent to these.
                    false => Consent::Shown(Surgeon::doomed(repair)),
                },
                displaces: Vec::new(),
                keeps_code: false,
                journal: journal.clone(),
            };
            let outputs = Box::pin(surgeon.advance(repair, &write.recast())).await?;
            (repair.phase, repair.written_at, repair.notes) = (next, Timestamp::now(), Fields::new());
            if !repair.is_open() {
                self.ledger.edit(&self.scope, |document| {
                    if let Some(record) = document.records.get_mut(address) {
                        record.learn(
                            &outputs.untyped(),
                            &Notes::<StackKind>::new().with(STACK.suspects, Cleared).untyped(),
                        );
                    }
                });
            }
            self.save(repair).await?;
        }
        self.workspace.record_upkeep("drift repair", BTreeSet::from([self.scope.clone()]), None).await;
        Ok(())
    }

    async fn save(&self, repair: &Repair) -> Result<(), Error> {
        self.ledger.edit(&self.scope, |document| {
            document.repairs.retain(|other| other.id != repair.id);
            document.repairs.push(repair.clone());
            forget_old_repairs(document);
        });
        self.ledger.save(&self.scope).await
    }
}

fn gone() -> Error {
    Error::new("state no longer holds the stack").hint("run `orgform apply`, which makes it anew")
}

struct RepairJournal {
    id: String,
    address: Address,
    ledger: Arc<Ledger>,
    progress: Arc<dyn Progress>,
    interrupt: CancellationToken,
}

#[async_trait]
impl Journal for RepairJournal {
    async fn checkpoint(&self, progress: Written) -> Result<(), Error> {
        self.ledger.edit(&self.address.scope, |document| {
            let own = document.repairs.iter_mut().filter(|repair| repair.id == self.id);
            own.for_each(|repair| repair.notes.overlay(&progress.notes));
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
