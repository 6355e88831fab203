//! The work of each stage: creating, updating, restoring and deleting a stack's resources.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::evaluate::Evaluator;
use super::nested::NESTED;
use super::operation::{OnFailure, Operation};
use super::resource::{Replacement, Resource, handler_error};
use super::template::order;
use super::{Stack, Status};
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::ecs::short;
use crate::sandbox::aws::wire::text;

impl Cloud<'_> {
    pub(super) fn converge(&mut self, stack: &mut Stack) -> Result<(), String> {
        let definition = stack.state.definition.clone();
        let order = order(&definition.template)?;
        let (mut imports, mut declared) = (BTreeSet::new(), BTreeSet::new());
        for (position, logical) in order.iter().enumerate() {
            let mut evaluator = Evaluator::new(self.region, stack, &definition);
            let Some(resource) = evaluator.resource(logical)? else { continue };
            imports.append(&mut evaluator.imports);
            declared.insert(logical);
            let verb = if stack.state.resources.contains_key(logical) { "update" } else { "create" };
            if !self.provision(stack, resource) {
                // What was under way fails too, later and for no reason of its own.
                let mut unborn = order.iter().skip(position + 1);
                if let Some(next) = unborn.find(|next| !stack.state.resources.contains_key(*next)) {
                    let kind = text(&definition.template["Resources"][next]["Type"]);
                    let next = Resource { logical: next.clone(), kind, ..Resource::default() };
                    stack.record(
                        Some(&next),
                        "CREATE_FAILED",
                        Some("Resource creation cancelled"),
                        self.context.now,
                    );
                }
                return Err(format!("The following resource(s) failed to {verb}: [{logical}]. "));
            }
        }
        let mut evaluator = Evaluator::new(self.region, stack, &definition);
        let outputs = evaluator.outputs()?;
        imports.append(&mut evaluator.imports);
        let exports =
            outputs.values().filter_map(|output| Some((output.export.as_deref()?, output.value.as_str())));
        self.check_exports(stack, &exports.collect())?;
        let mut leaving = stack.state.resources.keys().filter(|logical| !declared.contains(logical));
        leaving.find_map(|logical| stack.denial("Update:Delete", logical)).map_or(Ok(()), Err)?;
        let removed = stack.state.resources.extract_if(.., |logical, _| !declared.contains(logical));
        stack.retired.extend(removed.map(|(_, resource)| resource));
        (stack.state.outputs, stack.state.imports, stack.stable) = (outputs, imports, None);
        Ok(())
    }

    /// Whether the stack may export exactly `wanted`.
    pub(super) fn check_exports(&self, stack: &Stack, wanted: &BTreeMap<&str, &str>) -> Result<(), String> {
        for (owner, name, value) in self.region.exports() {
            match wanted.get(name) {
                Some(_) if owner.id != stack.id => {
                    return Err(format!(
                        "Export with name {name} is already exported by stack {}",
                        owner.name
                    ));
                }
                new if owner.id == stack.id && new != Some(&value) => {
                    let users = self.region.importers(name).join(", ");
                    if !users.is_empty() {
                        let verb = if new.is_some() { "updated" } else { "deleted" };
                        return Err(format!("Export {name} cannot be {verb} as it is in use by {users}"));
                    }
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Names a resource that is new to the stack, and tells whether it is imported rather than created.
    pub(super) fn name_new(&self, resource: &mut Resource, stack: &Stack, operation: &Operation) -> bool {
        self.identify(
            resource,
            &stack.name,
            &format!("{} {} {}", stack.id, resource.logical, stack.operations),
        );
        let imported = operation.imports.get(&resource.logical);
        if let Some(physical) = imported.filter(|id| resource.name != **id && resource.physical != **id) {
            (resource.name, resource.physical) = (short(physical).to_owned(), physical.clone());
        }
        let adopted = operation.adopt_existing && resource.deletion_policy.starts_with("Retain");
        (imported.is_some() || adopted) && self.actual(resource).is_some()
    }

    fn ordered_failure(&mut self, stack: &mut Stack, resource: &Resource) -> Option<String> {
        let position = self.knobs.failures.iter().position(|failure| {
            failure.resource == resource.logical
                && failure.stack.as_ref().is_none_or(|name| *name == stack.name)
        })?;
        let failure = self.knobs.failures.remove(position);
        stack.operation.stuck = failure.rollback.then(|| resource.clone());
        Some(failure.reason())
    }

    /// Creates, imports, updates or replaces one resource, and tells whether that worked.
    fn provision(&mut self, stack: &mut Stack, mut new: Resource) -> bool {
        let now = self.context.now;
        let old = stack.state.resources.get(&new.logical).cloned();
        let changed = old.as_ref().map(|old| old.changed_properties(&new.properties)).unwrap_or_default();
        let replaces = changed.iter().any(|name| new.replacement(name) != Replacement::False);
        let kept = old.as_ref().filter(|_| !replaces);
        let imported = match kept {
            Some(old) => {
                (new.name, new.physical) = (old.name.clone(), old.physical.clone());
                (new.status, new.updated, new.outputs) =
                    (old.status.clone(), old.updated, old.outputs.clone());
                false
            }
            None => self.name_new(&mut new, stack, &stack.operation) && old.is_none(),
        };
        let ordered = self.ordered_failure(stack, &new);
        if ordered.is_none() && kept.is_some() && changed.is_empty() {
            stack.state.resources.insert(new.logical.clone(), new);
            return true;
        }
        let identifier = format!("Resource of type '{}' with identifier '{}'", new.kind, new.name);
        let refusal = match (kept.is_some(), self.actual(&new).is_some()) {
            _ if replaces && stack.operation.on_failure == OnFailure::DoNothing => {
                Some("Replacement type updates not supported on stack with disable-rollback.".to_owned())
            }
            (true, false) => Some(handler_error(&format!("{identifier} was not found."), "NotFound")),
            (false, _) if old.as_ref().is_some_and(|old| new.custom_name() == Some(&old.name)) => {
                Some(format!(
                    "CloudFormation cannot update a stack when a custom-named resource requires replacing. \
                 Rename {} and update the stack again.",
                    new.name
                ))
            }
            (false, true) if !imported => {
                Some(handler_error(&format!("{identifier} already exists."), "AlreadyExists"))
            }
            _ => None,
        };
        let verb = match &old {
            Some(_) => "UPDATE",
            None if imported => "IMPORT",
            None => "CREATE",
        };
        let note = "Requested update requires the creation of a new physical resource; hence creating one.";
        let unborn = Resource { physical: String::new(), ..new.clone() };
        let subject = old.as_ref().unwrap_or(&unborn);
        stack.record(Some(subject), &format!("{verb}_IN_PROGRESS"), replaces.then_some(note), now);
        let action = if replaces { "Update:Replace" } else { "Update:Modify" };
        let refusal =
            (old.as_ref().and_then(|_| stack.denial(action, &new.logical)).or(refusal)).or_else(|| {
                self.organization
                    .refusal(&new.kind, &new.properties, now)
                    .map(|why| handler_error(why, "InvalidRequest"))
            });
        if let Some(reason) = ordered.or(refusal).or_else(|| self.deploy_nested(stack, &mut new).err()) {
            let subject = if new.kind == NESTED { &new } else { subject };
            stack.record(Some(subject), &format!("{verb}_FAILED"), Some(&reason), now);
            return false;
        }
        if !imported {
            self.put(&new);
        }
        (new.status, new.updated) = (format!("{verb}_COMPLETE"), now);
        stack.record(Some(&new), &new.status, None, now);
        let replaced = old.filter(|_| replaces);
        stack
            .retired
            .extend(replaced.map(|old| Resource { deletion_policy: new.replace_policy.clone(), ..old }));
        stack.state.resources.insert(new.logical.clone(), new);
        true
    }

    fn check_unstuck(&self, stack: &mut Stack, verb: &str) -> Result<(), String> {
        let Some(resource) = stack.operation.stuck.take() else { return Ok(()) };
        let reason = handler_error("The resource could not be rolled back", "GeneralServiceException");
        stack.record(
            Some(&resource),
            &format!("{}_FAILED", verb.to_uppercase()),
            Some(&reason),
            self.context.now,
        );
        Err(format!("The following resource(s) failed to {verb}: [{}]. ", resource.logical))
    }

    /// Returns to the last stable state, retiring whatever was made since.
    pub(super) fn restore(&mut self, stack: &mut Stack) -> Result<(), String> {
        self.check_unstuck(stack, "update")?;
        let Some(stable) = stack.stable.take() else { return Ok(()) };
        let abandoned = std::mem::replace(&mut stack.state, stable).resources.into_values();
        for mut made in abandoned.chain(take(&mut stack.retired)) {
            match stack
                .state
                .resources
                .get(&made.logical)
                .filter(|old| old.physical == made.physical)
                .cloned()
            {
                Some(old)
                    if old.properties != made.properties && !stack.operation.keep.contains(&old.logical) =>
                {
                    self.put(&old);
                    self.deploy_nested(stack, &mut old.clone())?;
                    stack.record(Some(&old), "UPDATE_COMPLETE", None, self.context.now);
                }
                Some(_) => {}
                None if made.status == "IMPORT_COMPLETE" => {}
                None => {
                    if stack.operation.retain_except_on_create
                        || made.deletion_policy == "RetainExceptOnCreate"
                        || made.status == "UPDATE_COMPLETE"
                    {
                        made.deletion_policy = "Delete".to_owned();
                    }
                    stack.retired.push(made);
                }
            }
        }
        Ok(())
    }

    /// A resource that will not go is left behind, and the stack still reaches `end`.
    pub(super) fn clean_up(&mut self, stack: &mut Stack, end: Status) -> Status {
        for resource in take(&mut stack.retired).iter().rev() {
            self.remove(stack, resource);
        }
        end
    }

    pub(super) fn dismantle(&mut self, stack: &mut Stack) -> Result<(), String> {
        if stack.status == Status::RollbackInProgress {
            self.check_unstuck(stack, "delete")?;
        }
        let mut resources: Vec<_> = take(&mut stack.state.resources).into_values().collect();
        let order = order(&stack.state.definition.template)?;
        resources.sort_by_key(|resource| order.iter().position(|logical| *logical == resource.logical));
        resources.append(&mut stack.retired);
        for mut resource in resources.into_iter().rev() {
            if !self.remove(stack, &resource) && !stack.operation.force {
                resource.status = "DELETE_FAILED".to_owned();
                stack.state.resources.insert(resource.logical.clone(), resource);
            }
        }
        if !stack.state.resources.is_empty() {
            let names = Vec::from_iter(stack.state.resources.keys().cloned()).join(", ");
            return Err(format!("The following resource(s) failed to delete: [{names}]. "));
        }
        stack.state.outputs.clear();
        stack.state.imports.clear();
        Ok(())
    }

    /// Deletes or retains one resource, and tells whether the stack is rid of it.
    fn remove(&mut self, stack: &mut Stack, resource: &Resource) -> bool {
        let now = self.context.now;
        let retained = match resource.deletion_policy.as_str() {
            _ if stack.status == Status::RollbackInProgress && stack.operation.retain_except_on_create => {
                resource.status == "IMPORT_COMPLETE"
            }
            "RetainExceptOnCreate" => stack.status != Status::RollbackInProgress,
            policy => policy == "Retain",
        };
        if retained || stack.operation.keep.contains(&resource.logical) {
            stack.record(Some(resource), "DELETE_SKIPPED", None, now);
            return true;
        }
        stack.record(Some(resource), "DELETE_IN_PROGRESS", None, now);
        let failure = self.ordered_failure(stack, resource).or_else(|| self.obstacle(resource));
        if let Some(reason) = failure.or_else(|| self.delete_nested(resource)) {
            stack.record(Some(resource), "DELETE_FAILED", Some(&reason), now);
            return false;
        }
        self.erase(resource);
        stack.record(Some(resource), "DELETE_COMPLETE", None, now);
        true
    }
}
