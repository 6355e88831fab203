//! Carries a stack from one status to the next, a stage at a time.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::change_set::Phase;
use super::definition::Definition;
use super::resource::{Resource, handler_error};
use super::{Stack, Status};
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::wire::Form;
use crate::sandbox::exchange::Context;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Operation {
    pub token: Option<String>,
    pub change_set: Option<String>,
    /// When the present stage ends.
    pub due: Option<Timestamp>,
    pub on_failure: OnFailure,
    /// Physical ids to import, by logical id.
    pub imports: BTreeMap<String, String>,
    pub adopt_existing: bool,
    /// Whether a rollback deletes what the operation made, even if that is to be retained.
    #[serde(default)]
    pub retain_except_on_create: bool,
    /// Logical ids that a deletion retains or a rollback skips.
    pub keep: Vec<String>,
    pub force: bool,
    /// The status that a cancelled deletion returns to.
    pub before: Status,
    /// The resource at which the rollback is to fail.
    pub stuck: Option<Resource>,
}

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum OnFailure {
    #[default]
    Rollback,
    DoNothing,
    Delete,
}

impl OnFailure {
    pub fn of(form: &Form) -> Self {
        match form.get("OnFailure").or(form.get("OnStackFailure")) {
            Some("DO_NOTHING") => Self::DoNothing,
            Some("DELETE") => Self::Delete,
            _ => Self::Rollback,
        }
    }
}

/// A failure that a test has ordered.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failure {
    pub(super) stack: Option<String>,
    pub(super) resource: String,
    reason: Option<String>,
    #[serde(default)]
    pub(super) rollback: bool,
}

impl Failure {
    pub(super) fn reason(&self) -> String {
        self.reason.clone().unwrap_or_else(|| handler_error("Invalid request provided", "InvalidRequest"))
    }
}

impl Stack {
    pub(super) fn enter(&mut self, status: Status, reason: Option<&str>, context: &Context) {
        (self.status, self.reason) = (status, reason.map(str::to_owned));
        self.record(None, &status.to_string(), reason, context.now);
        self.operation.due = status.is_running().then(|| context.after(1));
        if !status.is_running() {
            self.settle_change_sets();
        }
    }

    pub(super) fn begin(&mut self, operation: Operation, status: Status, context: &Context) {
        self.tokens.extend(operation.token.clone());
        self.operation = operation;
        self.operations += 1;
        self.overtake_change_sets();
        self.enter(status, Some("User Initiated"), context);
    }

    /// The new template and parameters show at once, long before they have taken effect.
    pub(super) fn deploy(&mut self, definition: Definition, operation: Operation, context: &Context) {
        let status = match self.status {
            _ if !operation.imports.is_empty() => Status::ImportInProgress,
            Status::ReviewInProgress => Status::CreateInProgress,
            _ => Status::UpdateInProgress,
        };
        if status != Status::CreateInProgress && self.stable.is_none() {
            self.stable = Some(self.state.clone());
        }
        self.state.definition = definition;
        self.updated = Some(context.now);
        self.begin(operation, status, context);
    }

    pub fn resume(&mut self, context: &Context) {
        if self.status.is_running() {
            self.operation.due = Some(context.after(1));
        }
    }
}

impl Cloud<'_> {
    pub(in crate::sandbox::aws) fn advance(&mut self) {
        let now = self.context.now;
        for stack in &mut self.region.stacks {
            stack.change_sets.retain(|set| set.phase != Phase::Deleting || set.due > now);
        }
        for set in self.region.stacks.iter_mut().flat_map(|stack| &mut stack.change_sets) {
            if set.phase == Phase::Creating && set.due <= now && !self.knobs.hold_change_sets {
                set.phase = Phase::Created;
            }
        }
        while !self.knobs.hold_operations {
            let waiting = self.region.stacks.iter().filter_map(|stack| Some((stack.operation.due?, stack)));
            let Some((due, stack)) = waiting.filter(|(due, _)| *due <= now).min_by_key(|(due, _)| *due)
            else {
                break;
            };
            let mut stack = stack.clone();
            // Each stage happens when it was due, however late anyone looks.
            self.context.now = due;
            let (status, reason) = self.stage(&mut stack);
            stack.enter(status, reason.as_deref(), &self.context);
            self.save(stack);
        }
    }

    /// Does the work of the present status, and gives the next with its reason.
    fn stage(&mut self, stack: &mut Stack) -> (Status, Option<String>) {
        use Status::*;
        let (result, success, failure) = match (stack.status, stack.operation.on_failure) {
            (CreateInProgress, OnFailure::Rollback) => {
                (self.converge(stack), CreateComplete, RollbackInProgress)
            }
            (CreateInProgress, OnFailure::DoNothing) => (self.converge(stack), CreateComplete, CreateFailed),
            (CreateInProgress, OnFailure::Delete) => (self.converge(stack), CreateComplete, DeleteInProgress),
            (UpdateInProgress, OnFailure::DoNothing) => {
                (self.converge(stack), UpdateCompleteCleanupInProgress, UpdateFailed)
            }
            (UpdateInProgress, _) => {
                (self.converge(stack), UpdateCompleteCleanupInProgress, UpdateRollbackInProgress)
            }
            (ImportInProgress, _) => (self.converge(stack), ImportComplete, ImportRollbackInProgress),
            (UpdateRollbackInProgress, _) => {
                (self.restore(stack), UpdateRollbackCompleteCleanupInProgress, UpdateRollbackFailed)
            }
            (ImportRollbackInProgress, _) => {
                (self.restore(stack), ImportRollbackComplete, ImportRollbackFailed)
            }
            (UpdateCompleteCleanupInProgress, _) => return (self.clean_up(stack, UpdateComplete), None),
            (UpdateRollbackCompleteCleanupInProgress, _) => {
                return (self.clean_up(stack, UpdateRollbackComplete), None);
            }
            (RollbackInProgress, _) => (self.dismantle(stack), RollbackComplete, RollbackFailed),
            (DeleteInProgress, _) => match self.check_exports(stack, &BTreeMap::new()) {
                // The call succeeded, so only the status it falls back to tells that nothing was deleted.
                Err(reason) => return (stack.operation.before, Some(format!("Delete canceled. {reason}"))),
                Ok(()) => (self.dismantle(stack), DeleteComplete, DeleteFailed),
            },
            (settled, _) => return (settled, None),
        };
        match result {
            Ok(()) => (success, None),
            Err(reason) => (failure, Some(reason)),
        }
    }
}
