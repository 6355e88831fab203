//! CloudFormation.

mod change_set;
mod commands;
mod definition;
mod drift;
mod evaluate;
mod macros;
mod nested;
mod operation;
mod policy;
mod preview;
mod provision;
mod reads;
mod resource;
mod status;
mod template;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::change_set::ChangeSet;
use self::definition::Definition;
pub use self::operation::Failure;
use self::operation::Operation;
use self::resource::Resource;
use self::status::Status;
use super::identity::Caller;
use super::wire::{Answer, Fault, Form, Protocol, iso, page, uuid};
use super::{Cloud, Region};

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Stack {
    id: String,
    name: String,
    status: Status,
    reason: Option<String>,
    created: Timestamp,
    updated: Option<Timestamp>,
    protected: bool,
    #[serde(default)]
    policy: Option<String>,
    /// The id of the stack that it is nested in.
    #[serde(default)]
    parent: Option<String>,
    state: State,
    /// What a rollback returns to. There is none outside an update.
    stable: Option<State>,
    /// Replaced and removed resources that wait for the cleanup.
    retired: Vec<Resource>,
    /// The one in progress, or else the last.
    operation: Operation,
    operations: u64,
    tokens: BTreeSet<String>,
    /// Oldest first.
    events: Vec<Value>,
    change_sets: Vec<ChangeSet>,
    change_sets_made: u64,
    /// Outdated descriptions, each to be served once.
    stale: Vec<Value>,
    detections: Vec<drift::Detection>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct State {
    definition: Definition,
    resources: BTreeMap<String, Resource>,
    outputs: BTreeMap<String, Output>,
    imports: BTreeSet<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Output {
    value: String,
    description: Option<String>,
    export: Option<String>,
}

impl Stack {
    fn is_live(&self) -> bool {
        self.status != Status::DeleteComplete
    }

    /// A deleted stack answers only to its id.
    fn is_called(&self, name: &str) -> bool {
        self.id == name || self.name == name && self.is_live()
    }

    /// `resource` is `None` for an event of the stack itself.
    fn record(&mut self, resource: Option<&Resource>, status: &str, reason: Option<&str>, now: Timestamp) {
        self.events.push(json!({
            "StackId": self.id,
            "StackName": self.name,
            "EventId": uuid(&format!("{} event {}", self.id, self.events.len())),
            "LogicalResourceId": resource.map_or(&self.name, |resource| &resource.logical),
            "PhysicalResourceId": resource.map_or(&self.id, |resource| &resource.physical),
            "ResourceType": resource.map_or("AWS::CloudFormation::Stack", |resource| &resource.kind),
            "ResourceStatus": status,
            "ResourceStatusReason": reason,
            "ClientRequestToken": self.operation.token,
            "Timestamp": iso(now),
        }));
    }
}

impl Region {
    pub fn stack(&self, name: &str) -> Answer<&Stack> {
        (self.stacks.iter().find(|stack| stack.is_called(name)))
            .ok_or_else(|| Fault::invalid(format!("Stack with id {name} does not exist")))
    }

    /// Each export's stack, name and value.
    fn exports(&self) -> impl Iterator<Item = (&Stack, &str, &str)> {
        self.stacks.iter().filter(|stack| stack.is_live()).flat_map(|stack| {
            let outputs = stack.state.outputs.values();
            outputs.filter_map(move |output| Some((stack, output.export.as_deref()?, output.value.as_str())))
        })
    }

    fn importers(&self, export: &str) -> Vec<&str> {
        let stacks =
            self.stacks.iter().filter(|stack| stack.is_live() && stack.state.imports.contains(export));
        stacks.map(|stack| stack.name.as_str()).collect()
    }

    pub fn summary(&self) -> impl Iterator<Item = Value> {
        fn map<T>(entries: &BTreeMap<String, T>, value: impl Fn(&T) -> &String) -> Value {
            entries.iter().map(|(key, entry)| (key.clone(), value(entry).clone())).collect()
        }
        let mut stacks: Vec<_> = self.stacks.iter().filter(|stack| stack.is_live()).collect();
        stacks.sort_by_key(|stack| &stack.name);
        stacks.into_iter().map(|stack| {
            let State { definition, resources, outputs, .. } = &stack.state;
            json!({
                "name": stack.name,
                "account": self.place.account,
                "region": self.place.region,
                "status": stack.status,
                "parameters": map(&definition.parameters, |parameter| &parameter.value),
                "tags": definition.tags,
                "outputs": map(outputs, |output| &output.value),
                "resources": map(resources, |resource| &resource.physical),
                "role": definition.role,
                "topics": definition.topics,
                "alarms": definition.alarms,
                "policy": stack.policy,
                "termination_protection": stack.protected,
                "change_sets": stack.change_sets.iter().filter(|set| set.is_open()).count(),
                "operations": stack.operations,
            })
        })
    }
}

/// The form shared by the names of stacks and change sets, and by tokens, which may start with a digit.
fn check_name(field: &str, name: &str) -> Answer<()> {
    let first = |c: char| c.is_ascii_alphabetic() || field.ends_with("Token") && c.is_ascii_digit();
    if name.len() <= 128
        && name.starts_with(first)
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
    {
        return Ok(());
    }
    Err(Fault::invalid(format!(
        "1 validation error detected: Value '{name}' at '{field}' failed to satisfy constraint: \
         Member must satisfy regular expression pattern: [a-zA-Z][-a-zA-Z0-9]* and have at most 128 characters"
    )))
}

impl Cloud<'_> {
    pub(super) fn handle(&mut self, action: &str, form: &Form, caller: &Caller) -> Answer {
        match action {
            "DescribeStacks" if form.get("StackName").is_none() && self.knobs.deny_bulk_describe => {
                Err(caller.denied(Protocol::Query, "cloudformation:ListStacks"))
            }
            "DescribeStacks" => self.describe_stacks(form),
            "DescribeStackEvents" => {
                self.paged("StackEvents", self.named(form)?.events.iter().rev().cloned().collect(), form)
            }
            "DescribeStackResources" | "ListStackResources" => self.resources(action, form),
            "GetTemplate" => self.template(form),
            "GetStackPolicy" | "SetStackPolicy" => self.stack_policy(action, form),
            "ListExports" => self.list_exports(form),
            "ListImports" => self.list_imports(form),
            "CreateChangeSet" => self.create_change_set(form),
            "DescribeChangeSet" => self.describe_change_set(form),
            "DescribeEvents" => self.validation_events(form),
            "ExecuteChangeSet" => self.execute_change_set(form),
            "DeleteChangeSet" => self.delete_change_set(form),
            "ListChangeSets" => self.list_change_sets(form),
            "CreateStack" => self.create_stack(form),
            "UpdateStack" => self.update_stack(form),
            "DeleteStack" => self.delete_stack(form),
            "UpdateTerminationProtection" => self.protect(form),
            "CancelUpdateStack" | "ContinueUpdateRollback" | "RollbackStack" => {
                self.start_rollback(action, form)
            }
            "DetectStackDrift" => self.detect_drift(form),
            "DescribeStackDriftDetectionStatus" => self.detection_status(form),
            "DescribeStackResourceDrifts" => self.drifts(form),
            _ => Err(Fault::unknown_action(action)),
        }
    }

    /// The stack that the request names. Only `DescribeStacks` and `GetTemplate` word its absence otherwise.
    fn named(&self, form: &Form) -> Answer<&Stack> {
        let name = form.require("StackName")?;
        self.region.stack(name).map_err(|_| Fault::invalid(format!("Stack [{name}] does not exist")))
    }

    /// Commands work on a copy of a stack and save it last, so that a refusal changes nothing.
    fn save(&mut self, stack: Stack) -> Value {
        let result = json!({ "StackId": stack.id });
        match self.region.stacks.iter_mut().find(|saved| saved.id == stack.id) {
            Some(saved) => *saved = stack,
            None => self.region.stacks.push(stack),
        }
        result
    }

    fn new_stack(&self, name: &str) -> Answer<Stack> {
        check_name("stackName", name)?;
        let prefix = self.region.place.arn("cloudformation", &format!("stack/{name}"));
        let earlier = self.region.stacks.iter().filter(|stack| stack.name == name).count();
        let id = format!("{prefix}/{}", uuid(&format!("{prefix} {earlier}")));
        Ok(Stack { id, name: name.to_owned(), created: self.context.now, ..Stack::default() })
    }

    fn paged(&self, name: &str, all: Vec<Value>, form: &Form) -> Answer {
        let (found, next) = page(all, form.get("NextToken"), self.knobs.page(100))?;
        Ok(json!({ name: found, "NextToken": next }))
    }
}
