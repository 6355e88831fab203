//! From a plan to its outcomes, with what state says of the run before and after its steps.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Prepared, Workspace, restore, unread};
use crate::apply::{self, Halt, Rollout};
use crate::model::{Address, Desired, Error, Role, ScopeName};
use crate::plan::{Outcome, Progress};
use crate::state::{Ending, LastRun, Ledger, history};

pub struct Execution<'a> {
    pub command: &'a str,
    pub parallel: usize,
    /// Where losses that the plan does not show are allowed.
    pub consent: BTreeSet<Address>,
    pub progress: Arc<dyn Progress>,
    pub rollout: Option<Rollout>,
    /// Whether the plan is all that the files ask of its scopes.
    pub full: bool,
}

/// One plan while it is applied.
struct Run<'a> {
    workspace: &'a Workspace,
    prepared: &'a Prepared,
    command: &'a str,
    desired: &'a Desired,
    /// Those that are written.
    scopes: BTreeSet<ScopeName>,
    ledger: Arc<Ledger>,
}

impl Workspace {
    /// Applies the plan. The caller has held the lease since before [`Self::prepare`]. An error
    /// beside the outcomes means that a rollout was halted, or that the last of them could not be saved.
    pub async fn execute(
        &self,
        prepared: &Prepared,
        execution: Execution<'_>,
    ) -> Result<(Vec<Outcome>, Vec<Error>), Error> {
        let Prepared { plan, request, drivers, .. } = prepared;
        let Execution { command, parallel, consent, progress, rollout, full } = execution;
        let desired = prepared.desired.as_ref().unwrap_or(&self.files.expanded.desired);
        let scopes = request.scopes.iter().filter(|scope| request.covers(desired, scope)).cloned().collect();
        let ledger = Arc::new(self.ledger(prepared.documents.clone(), &scopes));
        let run = Run { workspace: self, prepared, command, desired, scopes, ledger };
        self.keyring.prepare()?;
        // This comes first, since nothing leads back to it once state is sealed.
        if run.scopes.iter().any(|scope| prepared.documents.get(scope).is_some_and(|stored| stored.exposed)) {
            history::scrub(self.store.as_ref()).await?;
        }
        let entry = self.record_start(command, prepared).await?;

        self.move_state(&prepared.moves, &run.ledger).await?;
        run.begin();
        let (outcomes, halt) = apply::apply(&apply::Run {
            plan,
            desired,
            drivers,
            ledger: &run.ledger,
            progress: &progress,
            interrupt: &self.interrupt,
            parallel,
            consent: &consent,
            rollout,
        })
        .await;
        run.conclude(&outcomes);

        let mut errors = unread::errors(plan);
        errors.extend(halt.as_ref().map(halted));
        let untouched = halt.map(|halt| halt.untouched).unwrap_or_default();
        for scope in &untouched {
            let before = prepared.documents.get(scope).cloned().unwrap_or_default();
            run.ledger.edit(scope, |document| *document = before);
        }
        if full {
            errors.extend(run.record_inputs(&(&run.scopes - &untouched)).err());
        }
        errors.extend(run.ledger.save_all().await.err());
        self.record_end(entry, plan, &outcomes, &errors).await;
        Ok((outcomes, errors))
    }
}

impl Run<'_> {
    fn stamp(&self, ending: Ending) -> Option<LastRun> {
        Some(LastRun { command: self.command.to_owned(), at: Timestamp::now(), ending })
    }

    /// Puts the plan's records in place of the stored ones. A scope's first step saves them.
    fn begin(&self) {
        let Prepared { plan, request, choice, records, .. } = self.prepared;
        let bindings = self.workspace.bindings();
        for scope in &self.scopes {
            self.ledger.edit(scope, |document| {
                document.records.clear();
                (document.inputs, document.moved_to) = (None, None);
                document.bindings.extend(bindings.clone());
                document.last_run = self.stamp(Ending::Unfinished);
                choice.begin(scope, &request.purpose, document);
            });
        }
        let records = plan.revised.over(records).filter(|(address, _)| self.scopes.contains(&address.scope));
        for (address, record) in records {
            self.ledger.edit(&address.scope, |document| {
                document.records.insert(address.clone(), record.clone());
            });
        }
    }

    /// Records how the run ended for each scope, and what it now runs.
    fn conclude(&self, outcomes: &[Outcome]) {
        let Prepared { plan, choice, .. } = self.prepared;
        let mut endings: BTreeMap<_, _> = self.scopes.iter().map(|scope| (scope, Ending::Complete)).collect();
        let planned = plan.blocked.iter().map(|blocked| (&blocked.address, Ending::Blocked));
        let ran = plan.steps.iter().zip(outcomes);
        let ran = ran.map(|(step, outcome)| (&step.address, self.workspace.ending_of(outcome)));
        for (address, ending) in planned.chain(ran) {
            endings.entry(&address.scope).and_modify(|worst| *worst = ending.max(*worst));
        }
        for scope in plan.unread.iter().flat_map(|(scopes, _)| scopes) {
            endings.entry(scope).and_modify(|worst| *worst = Ending::Failed.max(*worst));
        }
        let spoiled = plan.steps.iter().zip(outcomes).filter(|(step, outcome)| {
            let kind = step.address.kind;
            (kind.release.runs_code() || kind.role == Role::Deployment)
                && matches!(outcome, Outcome::Failed(_) | Outcome::Skipped)
        });
        let spoiled: BTreeSet<&ScopeName> = spoiled.map(|(step, _)| &step.address.scope).collect();
        for (scope, ending) in endings {
            self.ledger.edit(scope, |document| {
                document.last_run = self.stamp(ending);
                let declared = &self.workspace.files.expanded.desired;
                restore::settle(&mut document.records);
                choice.conclude(declared, self.command, spoiled.contains(scope), document);
            });
        }
    }

    /// Lets `--changed` skip those of the scopes that this run has left wholly as declared.
    fn record_inputs(&self, scopes: &BTreeSet<ScopeName>) -> Result<(), Error> {
        let mut documents = self.prepared.documents.clone();
        for scope in scopes {
            self.ledger.edit(scope, |document| drop(documents.insert(scope.clone(), document.clone())));
        }
        let ending = |scope: &ScopeName| Some(documents.get(scope)?.last_run.as_ref()?.ending);
        let complete = scopes.iter().filter(|scope| ending(scope) == Some(Ending::Complete));
        for (scope, digest) in self.workspace.input_digests(self.desired, &documents, complete)? {
            self.ledger.edit(&scope, |document| document.inputs = Some(digest));
        }
        Ok(())
    }
}

fn halted(halt: &Halt) -> Error {
    let Halt { waves_run, waves, failed, untouched } = halt;
    let list = |orgs: &BTreeSet<ScopeName>| orgs.iter().map(ScopeName::as_str).collect::<Vec<_>>().join(", ");
    let untouched =
        if untouched.is_empty() { String::new() } else { format!("\nnot started: {}", list(untouched)) };
    Error::new(format!(
        "the rollout stopped after wave {waves_run} of {waves}\nfailed: {}{untouched}",
        list(failed)
    ))
    .hint("mend the cause and apply again, or allow more with --max-failures")
}
