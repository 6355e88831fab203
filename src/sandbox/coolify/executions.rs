//! Runs of a task that were asked for by hand. No command is really run: each succeeds unless a knob says
//! otherwise, or a test holds it, runs it itself and says how it ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Coolify;
use super::containers::Container;
use super::input::Call;
use super::replies::{Outcome, answer, done, not_found};
use super::resources::{Kind, addressed};
use super::row::{Columns, find, new_uuid, stamp};
use super::variables::Env;
use crate::sandbox::exchange::Context;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Stage {
    /// It has no row yet, so the API does not show it.
    Queued,
    Running,
    Success,
    Failed,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Execution {
    uuid: String,
    /// The uuid of the resource, and so of the container.
    resource: String,
    task: String,
    command: String,
    due: Timestamp,
    status: Stage,
    message: Option<String>,
    /// These three are those of the container at the start. The mounts are the server's folders by their paths inside.
    image: String,
    env: Env,
    mounts: Env,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Ending {
    pub status: i32,
    #[serde(default)]
    pub output: String,
}

/// Commands that are to fail.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Failing {
    /// Text in the command or in one of the container's variables.
    containing: String,
    output: String,
}

impl Execution {
    fn end(&mut self, Ending { status, output }: Ending) {
        (self.status, self.message) = match status {
            0 => (Stage::Success, Some(output)),
            _ => (Stage::Failed, Some(format!("Job permanently failed after 1 attempts: {}", output.trim()))),
        };
    }
}

impl Coolify {
    pub(super) fn execute_task(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let task = find(&mut resource.tasks, call.segment(3)).ok_or_else(|| not_found("Scheduled task"))?;
        self.executions.push(Execution {
            uuid: new_uuid(),
            resource: resource.uuid.clone(),
            task: task.string("uuid"),
            command: task.string("command"),
            due: call.context.after(1),
            status: Stage::Queued,
            message: None,
            image: String::new(),
            env: Env::new(),
            mounts: Env::new(),
        });
        done("Scheduled task execution queued.")
    }

    pub(super) fn list_task_runs(&mut self, call: &Call) -> Outcome {
        let tasks = &mut addressed(&mut self.resources, call)?.tasks;
        find(tasks, call.segment(3)).ok_or_else(|| not_found("Scheduled task"))?;
        let own = self
            .executions
            .iter()
            .rev()
            .filter(|it| it.task == call.segment(3) && it.status != Stage::Queued);
        let view = |it: &Execution| json!({ "uuid": it.uuid, "status": it.status, "message": it.message, "created_at": stamp(it.due) });
        answer(200, Value::from_iter(own.map(view)))
    }

    pub(super) fn run_executions(&mut self, context: &Context) {
        let mut all = std::mem::take(&mut self.executions);
        for execution in all
            .iter_mut()
            .filter(|it| matches!(it.status, Stage::Queued | Stage::Running) && it.due <= context.now)
        {
            let failed = |output: &str| Ending { status: 1, output: output.to_owned() };
            let containers = self.containers.of(&execution.resource).to_vec();
            match (execution.status, containers.as_slice()) {
                (Stage::Queued, [container]) => self.begin_execution(execution, container, context),
                (Stage::Queued, []) => {
                    execution.end(failed("ScheduledTaskJob failed: No containers running."))
                }
                (Stage::Queued, _) => {
                    execution.end(failed("ScheduledTaskJob failed: More than one container exists."))
                }
                (_, []) => execution.end(failed("SSH command failed with exit code: 137")),
                _ if self.knobs.hold_tasks => {}
                (_, [container, ..]) => {
                    let ending = self.play(&execution.command, container);
                    execution.end(ending);
                }
            }
        }
        self.executions = all;
    }

    fn begin_execution(&self, execution: &mut Execution, container: &Container, context: &Context) {
        let volumes = self.resources.get(&execution.resource).into_iter().flat_map(|it| &it.volumes);
        execution.mounts = volumes
            .filter_map(|it| Some((it.string("mount_path"), it.text("host_path")?.to_owned())))
            .collect();
        (execution.image, execution.env) = (container.image_or_commit.clone(), container.env.clone());
        (execution.status, execution.due) = (Stage::Running, context.after(1));
    }

    /// A command reaches a database whose id one of its variables is, if that runs on one of its networks. The
    /// variables are then taken for the SQL that it sends.
    fn play(&mut self, command: &str, container: &Container) -> Ending {
        let texts = || container.env.values().map(String::as_str).chain([command]);
        let failing =
            self.knobs.failing_tasks.iter().find(|it| texts().any(|text| text.contains(&it.containing)));
        if let Some(failing) = failing {
            return Ending { status: 1, output: failing.output.clone() };
        }
        for host in container.env.values() {
            let Some(database) =
                self.resources.get_mut(host).filter(|it| matches!(it.kind, Kind::Database(_)))
            else {
                continue;
            };
            let mut networks = self.containers.of(host).iter().flat_map(|it| &it.networks);
            if !networks.any(|it| container.networks.contains(it))
                && !self.containers.of(host).iter().any(|it| it.networks.is_empty())
            {
                return Ending {
                    status: 2,
                    output: format!("could not translate host name \"{host}\" to address"),
                };
            }
            texts().for_each(|sql| database.remember_sql(sql));
        }
        self.move_rows(container);
        Ending { status: 0, output: String::new() }
    }

    /// Ends every command that is running.
    pub(super) fn finish_tasks(&mut self, ending: &Ending) {
        self.executions
            .iter_mut()
            .filter(|it| it.status == Stage::Running)
            .for_each(|it| it.end(ending.clone()));
    }
}
