//! Nested stacks. One whose template is in a bucket that the sandbox does not have is a resource like any other.

use std::collections::BTreeMap;

use serde_json::Value;

use super::definition::Definition;
use super::operation::Operation;
use super::resource::Resource;
use super::{Stack, Status};
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::wire::{entries, text};

pub const NESTED: &str = "AWS::CloudFormation::Stack";
const DEEPEST: u8 = 5;

impl Cloud<'_> {
    /// What the resource's properties ask of its stack.
    pub(super) fn nested_definition(
        &self,
        properties: &Value,
        parent: &Definition,
    ) -> Result<Option<Definition>, String> {
        let Some(body) = self.s3.fetch_if_held(&text(&properties["TemplateURL"]))? else { return Ok(None) };
        if parent.depth >= DEEPEST {
            return Err("Stacks are nested too deeply".to_owned());
        }
        let given: BTreeMap<_, _> =
            entries(&properties["Parameters"]).map(|(key, value)| (key.clone(), text(value))).collect();
        let inherited = Definition { body, depth: parent.depth + 1, ..parent.clone() };
        self.complete(inherited, given).map(Some).map_err(|fault| fault.message)
    }

    /// Brings the resource's own stack to its properties at once, and gives the resource its id and outputs.
    pub(super) fn deploy_nested(&mut self, parent: &Stack, resource: &mut Resource) -> Result<(), String> {
        if resource.kind != NESTED {
            return Ok(());
        }
        let Some(definition) = self.nested_definition(&resource.properties, &parent.state.definition)? else {
            return Ok(());
        };
        let existing = self.region.stack(&resource.physical).ok().cloned();
        let is_new = existing.is_none();
        let mut child =
            existing.map_or_else(|| self.new_stack(&resource.name).map_err(|fault| fault.message), Ok)?;
        child.parent = Some(parent.id.clone());
        resource.physical.clone_from(&child.id);
        child.deploy(definition, Operation::default(), &self.context);
        let outcome = self.converge(&mut child);
        let end = match (&outcome, is_new) {
            (Ok(()), true) => Status::CreateComplete,
            (Ok(()), false) => self.clean_up(&mut child, Status::UpdateComplete),
            (Err(_), true) => {
                self.dismantle(&mut child).map_or(Status::DeleteFailed, |()| Status::DeleteComplete)
            }
            (Err(_), false) => {
                self.restore(&mut child)?;
                self.clean_up(&mut child, Status::UpdateRollbackComplete)
            }
        };
        child.enter(end, None, &self.context);
        resource.outputs =
            child.state.outputs.iter().map(|(name, output)| (name.clone(), output.value.clone())).collect();
        let id = child.id.clone();
        self.save(child);
        outcome.map_err(|reason| format!("Embedded stack {id} was not successfully deployed: {reason}"))
    }

    /// Deletes the resource's own stack, if it has one, and says why that failed.
    pub(super) fn delete_nested(&mut self, resource: &Resource) -> Option<String> {
        let mut child =
            self.region.stack(&resource.physical).ok().filter(|_| resource.kind == NESTED)?.clone();
        child.begin(Operation::default(), Status::DeleteInProgress, &self.context);
        let failure = self.dismantle(&mut child).err();
        child.enter(
            if failure.is_some() { Status::DeleteFailed } else { Status::DeleteComplete },
            None,
            &self.context,
        );
        self.save(child);
        failure
    }
}
