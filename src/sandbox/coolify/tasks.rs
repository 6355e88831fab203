//! Scheduled tasks of applications and services.

use serde_json::json;

use super::input::{Call, Fields, POSITIVE, Rule, SHORT, fit, nullable, strict};
use super::replies::{Outcome, answer, done, not_found};
use super::resources::addressed;
use super::row::{find, take};
use super::{Coolify, patterns};

const FIELDS: &[Fields] = &[
    strict("name", SHORT),
    strict("command", Rule::Text),
    strict("frequency", Rule::Shaped(patterns::frequency)),
    nullable("container", Rule::Text),
    strict("timeout", POSITIVE),
    strict("enabled", Rule::Boolean),
];

impl Coolify {
    pub(super) fn list_tasks(&mut self, call: &Call) -> Outcome {
        answer(200, addressed(&mut self.resources, call)?.tasks.clone())
    }

    pub(super) fn create_task(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let input = call.input(&[FIELDS], "name command frequency")?;
        fit(&input, "command")?;
        let mut task = self.ids.row("tasks", json!({ "container": null, "timeout": 300, "enabled": true }));
        task.extend(input);
        resource.tasks.push(task.clone());
        answer(201, task)
    }

    pub(super) fn update_task(&mut self, call: &Call) -> Outcome {
        let tasks = &mut addressed(&mut self.resources, call)?.tasks;
        let task = find(tasks, call.segment(3)).ok_or_else(|| not_found("Scheduled task"))?;
        let input = call.input(&[FIELDS], "")?;
        fit(&input, "command")?;
        task.extend(input);
        answer(200, task.clone())
    }

    pub(super) fn delete_task(&mut self, call: &Call) -> Outcome {
        let tasks = &mut addressed(&mut self.resources, call)?.tasks;
        take(tasks, call.segment(3)).ok_or_else(|| not_found("Scheduled task"))?;
        done("Scheduled task deleted.")
    }
}
