//! The requests that start an operation without a change set.

use serde::Deserialize;
use serde_json::{Value, json};

use super::change_set::NO_UPDATES;
use super::operation::{OnFailure, Operation};
use super::{Stack, Status, check_name};
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::wire::{Answer, Fault, Form, field};

impl Stack {
    /// The operation that a request would start. A token is good once: a retry starts nothing, and is refused.
    pub(super) fn request(&self, form: &Form) -> Answer<Operation> {
        let token = form.owned("ClientRequestToken");
        if let Some(token) = &token {
            check_name("clientRequestToken", token)?;
            if self.tokens.contains(token) {
                let message = format!("ClientRequestToken {token} already exists.");
                return Err(Fault::new("TokenAlreadyExistsException", message));
            }
        }
        let on_failure =
            if form.flag("DisableRollback") { OnFailure::DoNothing } else { OnFailure::of(form) };
        let retain_except_on_create = form.flag("RetainExceptOnCreate");
        Ok(Operation { token, on_failure, retain_except_on_create, ..Operation::default() })
    }

    /// A stack that failed with rollback off takes only updates that leave it off.
    pub(super) fn check_update(&self, operation: &Operation) -> Answer<()> {
        if self.status.is_paused() && operation.on_failure != OnFailure::DoNothing {
            return Err(Fault::invalid(format!(
                "This stack is currently in a non-terminal [{}] state. Use the disable-rollback parameter to update it.",
                self.status
            )));
        }
        self.check_updatable()
    }

    pub(super) fn check_updatable(&self) -> Answer<()> {
        if self.status.accepts_updates() {
            return Ok(());
        }
        Err(Fault::invalid(format!("Stack:{} is in {} state and can not be updated.", self.id, self.status)))
    }
}

impl Cloud<'_> {
    pub(super) fn create_stack(&mut self, form: &Form) -> Answer {
        let name = form.require("StackName")?;
        let mut stack = match self.region.stack(name) {
            Ok(shell) if shell.status == Status::ReviewInProgress => shell.clone(),
            Ok(stack) => {
                stack.request(form)?;
                return Err(Fault::new("AlreadyExistsException", format!("Stack [{name}] already exists")));
            }
            Err(_) => self.new_stack(name)?,
        };
        let operation = stack.request(form)?;
        stack.protected = form.flag("EnableTerminationProtection");
        stack.state.definition = self.definition(form, None)?;
        stack.state.definition.check_expansion()?;
        stack.begin(operation, Status::CreateInProgress, &self.context);
        Ok(self.save(stack))
    }

    pub(super) fn update_stack(&mut self, form: &Form) -> Answer {
        let mut stack = self.named(form)?.clone();
        let operation = stack.request(form)?;
        stack.check_update(&operation)?;
        let definition = self.definition(form, Some(&stack.state.definition))?;
        definition.check_expansion()?;
        let preview = self.preview(&stack, &definition, &operation, true).map_err(Fault::invalid)?;
        // With a macro there is always an update, even one that changes nothing.
        if preview.is_none() && !definition.has_macro() {
            return Err(Fault::invalid(NO_UPDATES));
        }
        stack.deploy(definition, operation, &self.context);
        Ok(self.save(stack))
    }

    pub(super) fn delete_stack(&mut self, form: &Form) -> Answer {
        // Deleting what does not exist, or is already on its way out, succeeds.
        let found = self.region.stack(form.require("StackName")?).ok();
        let Some(mut stack) = found.filter(|stack| stack.is_live()).cloned() else { return Ok(json!({})) };
        let mut operation = stack.request(form)?;
        let refuse =
            |reason: &str| Err(Fault::invalid(format!("Stack [{}] cannot be deleted {reason}", stack.name)));
        match stack.status {
            Status::DeleteInProgress => return Ok(json!({})),
            _ if stack.protected => return refuse("while TerminationProtection is enabled"),
            status if status.is_running() && status != Status::CreateInProgress => {
                return refuse(&format!("while in status {status}"));
            }
            _ => {}
        }
        operation.keep = form.strings("RetainResources");
        operation.force = form.get("DeletionMode") == Some("FORCE_DELETE_STACK");
        if (operation.force || !operation.keep.is_empty()) && stack.status != Status::DeleteFailed {
            return refuse("with retained resources or by force unless it is in the DELETE_FAILED state");
        }
        operation.before = stack.status;
        stack.begin(operation, Status::DeleteInProgress, &self.context);
        self.save(stack);
        Ok(json!({}))
    }

    pub(super) fn protect(&mut self, form: &Form) -> Answer {
        let mut stack = self.named(form)?.clone();
        if matches!(stack.status, Status::DeleteInProgress | Status::DeleteComplete) {
            stack.check_updatable()?;
        }
        stack.protected = form.require("EnableTerminationProtection")? == "true";
        Ok(self.save(stack))
    }

    pub(super) fn start_rollback(&mut self, action: &str, form: &Form) -> Answer {
        let mut stack = self.named(form)?.clone();
        let mut operation = stack.request(form)?;
        let status = match (action, stack.status) {
            ("CancelUpdateStack", Status::UpdateInProgress) => {
                operation.change_set = stack.operation.change_set.clone();
                Status::UpdateRollbackInProgress
            }
            ("ContinueUpdateRollback", Status::UpdateRollbackFailed) => Status::UpdateRollbackInProgress,
            ("RollbackStack", Status::UpdateFailed) => Status::UpdateRollbackInProgress,
            ("RollbackStack", Status::CreateFailed) => Status::RollbackInProgress,
            _ => return Err(Fault::invalid(format!("{action} cannot be called from current stack status"))),
        };
        operation.keep = form.strings("ResourcesToSkip");
        stack.begin(operation, status, &self.context);
        Ok(self.save(stack))
    }

    pub(in crate::sandbox::aws) fn force_status(&mut self, body: &Value) -> Answer<()> {
        let status =
            Status::deserialize(&body["status"]).map_err(|error| Fault::invalid(error.to_string()))?;
        let mut stack = self.region.stack(field(body, "stack")?)?.clone();
        if matches!(status, Status::ReviewInProgress | Status::RollbackComplete | Status::DeleteComplete) {
            let state = std::mem::take(&mut stack.state);
            state.resources.values().for_each(|resource| self.erase(resource));
            stack.state.definition = state.definition;
        }
        // Another's operation, which has no token and is not due until it is released.
        stack.operation = Operation { before: stack.status, ..Operation::default() };
        stack.enter(status, None, &self.context);
        stack.operation.due = None;
        self.save(stack);
        Ok(())
    }
}
