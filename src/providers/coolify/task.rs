//! An application's scheduled tasks, which carry their mark in their name.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use super::client::{Client, Created, Uuid, wrongly_empty};
use super::resources::Collection;
use crate::kinds::coolify::{TASK, TaskKind};
use crate::model::{
    Error, Mark, Memo, Object, Observation, Op, Probe, RemoteId, Single, Values, Write, Written,
};

const MARK: usize = 150;
const USUAL_TIMEOUT: u64 = 300;

pub struct Tasks(pub Arc<Client>);

#[derive(Deserialize)]
pub struct Task {
    pub uuid: Uuid,
    pub name: String,
    pub command: String,
    pub frequency: String,
    pub enabled: bool,
    pub timeout: Option<u64>,
}

pub fn path(app: &str) -> String {
    format!("{}/scheduled-tasks", Collection::Applications.one(app))
}

#[async_trait]
impl Single for Tasks {
    type Kind = TaskKind;

    async fn read(&self, memo: &Memo, probe: &Probe<TaskKind>) -> Result<Observation<TaskKind>, Error> {
        let app = probe.fields.need(TASK.app)?;
        let path = path(app);
        let tasks = memo.once(format!("coolify {path}"), self.0.find::<Vec<Task>>(&path)).await?;
        // A stray `[]` would have the task made twice. Only its runs can be asked for by its id.
        if let Some(id) = probe.recorded_id().filter(|_| matches!(tasks.as_deref(), Some([])))
            && self.0.find::<IgnoredAny>(&format!("{path}/{id}/executions")).await?.is_some()
        {
            return Err(wrongly_empty(&path, id.as_str()));
        }
        // A timeout that was set in Coolify stays, unless one is or was declared.
        let [is_declared, was_declared] = [Some(&probe.fields), probe.record.as_ref().map(|it| &it.fields)]
            .map(|fields| fields.is_some_and(|fields| fields.has(TASK.timeout)));
        let objects = tasks.iter().flatten().map(|task| {
            let fields = Values::new()
                .with(TASK.app, app)
                .with(TASK.name, Mark::without(&task.name))
                .with(TASK.schedule, task.frequency.as_str())
                .with(TASK.command, task.command.as_str())
                .with(
                    TASK.timeout,
                    task.timeout.filter(|it| is_declared || was_declared && *it != USUAL_TIMEOUT),
                )
                .with(TASK.enabled, (!task.enabled).then_some(false));
            Object::new(RemoteId::new(task.uuid.as_str()), probe.mark.claim(Some(&task.name)), fields)
        });
        Ok(Observation::of(objects.filter(|task| {
            probe.recognises(task) || task.fields.value(TASK.name) == probe.fields.value(TASK.name)
        })))
    }

    async fn write(&self, write: &Write<TaskKind>) -> Result<Written<TaskKind>, Error> {
        let (path, fields) = (path(write.fields.need(TASK.app)?), &write.fields);
        let mut body = json!({
            "name": format!("{} {}", fields.need(TASK.name)?, write.mark.text(MARK)),
            "command": fields.get(TASK.command),
            "frequency": fields.get(TASK.schedule),
            "enabled": !fields.has(TASK.enabled),
        });
        let is_reset = matches!(&write.op, Op::Update(update) if update.changes(TASK.timeout));
        if let Some(timeout) = fields.get(TASK.timeout).or(is_reset.then_some(USUAL_TIMEOUT)) {
            body["timeout"] = timeout.into();
        }
        match &write.op {
            Op::Create => {
                return Ok(Written::id(self.0.create::<Created>(&path, &body).await?.uuid.as_str()));
            }
            Op::Update(update) => self.0.patch(&format!("{path}/{}", update.live.id), &body).await?,
            Op::Delete(_) => self.0.delete(&format!("{path}/{}", write.id()?)).await?,
        }
        Ok(Written::default())
    }
}
