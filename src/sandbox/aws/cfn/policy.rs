//! Stack policies. Conditions in them are not evaluated, and count as met.

use serde_json::{Value, json};

use super::Stack;
use crate::sandbox::aws::Cloud;
use crate::sandbox::aws::wire::{Answer, Fault, Form, items, text};

fn each(value: &Value) -> &[Value] {
    if value.is_array() { items(value) } else { std::slice::from_ref(value) }
}

/// Whether the statement's `key`, or its opposite, takes in `name`.
fn covers(statement: &Value, key: &str, name: &str) -> bool {
    let names = |patterns: &Value| {
        each(patterns)
            .iter()
            .map(text)
            .any(|it| it.strip_suffix('*').map_or(it == name, |start| name.starts_with(start)))
    };
    statement.get(format!("Not{key}")).map_or_else(|| names(&statement[key]), |others| !names(others))
}

impl Stack {
    /// With a policy, whatever it does not allow is denied. `action` is such as `Update:Replace`.
    pub(super) fn denial(&self, action: &str, logical: &str) -> Option<String> {
        let policy: Value = serde_json::from_str(self.policy.as_ref()?).ok()?;
        let resource = format!("LogicalResourceId/{logical}");
        let says = |effect: &str| {
            let mut statements = each(&policy["Statement"]).iter().filter(|it| it["Effect"] == effect);
            statements.any(|it| covers(it, "Action", action) && covers(it, "Resource", &resource))
        };
        (says("Deny") || !says("Allow"))
            .then(|| format!("Action denied by stack policy: {action} on {resource}"))
    }
}

impl Cloud<'_> {
    pub(super) fn stack_policy(&mut self, action: &str, form: &Form) -> Answer {
        let mut stack = self.named(form)?.clone();
        if action == "GetStackPolicy" {
            return Ok(json!({ "StackPolicyBody": stack.policy }));
        }
        let body = form.require("StackPolicyBody")?;
        let policy = serde_json::from_str::<Value>(body).ok().filter(|it| it.get("Statement").is_some());
        let policy =
            policy.ok_or_else(|| Fault::invalid("Error validating stack policy: Invalid stack policy"))?;
        if stack.status.is_running() {
            return Err(Fault::invalid(format!(
                "SetStackPolicy cannot be called when stack is in the {} state",
                stack.status
            )));
        }
        stack.policy = Some(format!("{policy:#}"));
        self.save(stack);
        Ok(json!({}))
    }
}
