//! Jobs. Nothing of one lasts in Coolify, so state alone says what it has run.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;

use super::client::Client;
use super::helper::{Errand, Setting};
use super::resources::unless_blocked;
use super::source;
use crate::kinds::coolify::{APP, JOB, JobKind, JobRun};
use crate::model::{
    Claim, Condition, Error, Memo, Notes, Object, Observation, Op, Probe, RemoteId, Single, Stored, Write,
    Written, sha256_hex,
};

const RUNS_KEPT: usize = 100;

pub struct Jobs(pub Arc<Client>);

#[async_trait]
impl Single for Jobs {
    type Kind = JobKind;

    async fn read(&self, _: &Memo, probe: &Probe<JobKind>) -> Result<Observation<JobKind>, Error> {
        let recorded = probe.record.as_ref().and_then(|record| {
            let id = RemoteId::new(record.token.as_ref()?.as_str());
            let mut object = Object::new(id, Claim::Unmarkable, record.fields.clone());
            if record.notes.flag(JOB.has_container) {
                object.condition = Condition::Unfinished("an earlier run was cut short".to_owned());
            }
            Some(object)
        });
        let runnable = async {
            self.0.server(&probe.fields).await?.usable()?;
            source::route(&self.0, &probe.fields.part()).await
        };
        unless_blocked(Observation::of(recorded), runnable.await)
    }

    async fn write(&self, write: &Write<JobKind>) -> Result<Written<JobKind>, Error> {
        let (client, key) = (&self.0, write.intent()?.as_str());
        let has_container =
            |has: bool| Written { notes: Notes::new().with(JOB.has_container, has), ..Written::id(key) };
        let (mut runs, run) = (JobRun::all(&write.record.notes), JobRun::of(&write.fields, Timestamp::now()));
        let is_due = match &write.op {
            Op::Delete(_) => false,
            Op::Update(update) if update.forced => true,
            _ => !write.fields.flag(JOB.stopped) && !runs.iter().any(|earlier| earlier.repeats(&run)),
        };
        if !is_due {
            client.clear_helpers(write, key, None).await?;
            return Ok(has_container(false));
        }

        // The ticket changes with each success, so that a run which is asked for again is another errand.
        let ticket = (&runs.last().map(|last| last.at), JobRun::of(&write.fields, Timestamp::UNIX_EPOCH));
        let errand = Errand {
            key: key.to_owned(),
            ticket: sha256_hex(serde_json::json!(ticket).to_string()),
            place: client.placement(write).await?.body,
            code: write.fields.part().with(APP.auto_deploy, false),
            command: write.fields.need(JOB.command)?.to_owned(),
            variables: variables(write),
            mounts: Vec::new(),
            limit: Duration::from_secs(write.fields.need(JOB.timeout)?),
        };
        let mut begun = has_container(true);
        begun.notes.insert(JOB.attempted, run.code.as_str());
        write.checkpoint(begun).await?;
        runs.retain(|earlier| !earlier.repeats(&run));
        runs.drain(..runs.len().saturating_sub(RUNS_KEPT - 1));
        runs.push(run);
        let success = Written { notes: Notes::new().with(JOB.runs, Stored(runs)), ..Written::id(key) };
        let dumps = async {
            for database in write.fields.list(JOB.backup) {
                client
                    .dump(&database, None, Some(&*write.journal))
                    .await
                    .map_err(|error| error.during("not run"))?;
            }
            Ok(())
        };
        let ending = client.run_errand(write, &errand, dumps, success).await?;
        write.checkpoint(has_container(false)).await?;
        ending.map(|()| Written::id(key)).map_err(|failure| {
            let hint = "what waits for it runs as before; mend the cause, and the next apply runs it again";
            failure.error("the command").hint(hint)
        })
    }
}

/// Coolify has one row for a name, so a value for the run wins over one for the build.
fn variables(write: &Write<JobKind>) -> Vec<Setting> {
    let mut all = BTreeMap::new();
    for (name, value) in write.fields.under(JOB.build_env) {
        all.insert(
            name,
            Setting { at_run: false, at_build: true, ..Setting::new(name, value.expose_text()) },
        );
    }
    for (name, value) in write.fields.under(JOB.env) {
        all.insert(
            name,
            Setting { at_build: all.contains_key(name), ..Setting::new(name, value.expose_text()) },
        );
    }
    all.into_values().collect()
}
