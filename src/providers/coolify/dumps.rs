//! The dumps that a database's schedules have made, and taking one now.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::backup::Schedule;
use super::client::{Client, Uuid};
use super::resources::Collection::Databases;
use super::resources::Row;
use crate::model::{Block, Error, Journal, poll};
use crate::redact;

/// Coolify gives a dump an hour, unless its schedule says otherwise.
const LONGEST: Duration = Duration::from_secs(10 * 60 * 60);
const QUEUE: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Deserialize)]
pub struct Execution {
    uuid: Uuid,
    status: String,
    created_at: Timestamp,
    filename: Option<String>,
    size: Option<u64>,
    message: Option<String>,
    s3_uploaded: Option<bool>,
    local_storage_deleted: Option<bool>,
    s3_storage_deleted: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DumpState {
    Running,
    Done,
    /// This includes a dump that did not reach its storage, which Coolify calls a success.
    Failed,
}

#[derive(Debug, Clone, Serialize)]
pub struct Dump {
    pub at: Timestamp,
    pub state: DumpState,
    pub bytes: u64,
    /// Its path, which is the same on the server and in the storage.
    pub file: Option<String>,
    pub on_server: bool,
    pub in_storage: bool,
    /// Why it failed.
    pub problem: Option<String>,
}

impl Execution {
    pub fn dump(&self) -> Dump {
        let is_made = self.status == "success";
        let state = match self.status.as_str() {
            "running" => DumpState::Running,
            _ if is_made && self.s3_uploaded != Some(false) => DumpState::Done,
            _ => DumpState::Failed,
        };
        let said = redact::excerpt(self.message.as_deref().unwrap_or("Coolify gives no reason").trim());
        let problem = if is_made { format!("it did not reach its storage: {said}") } else { said };
        Dump {
            at: self.created_at,
            state,
            bytes: self.size.unwrap_or_default(),
            file: self.filename.clone(),
            on_server: is_made && self.local_storage_deleted != Some(true),
            in_storage: is_made && self.s3_uploaded == Some(true) && self.s3_storage_deleted != Some(true),
            problem: (state == DumpState::Failed).then_some(problem),
        }
    }
}

impl Client {
    /// The database's own schedules with their executions, those that upload first.
    pub async fn schedules_of(&self, row: &Row) -> Result<Vec<Schedule>, Error> {
        let mut all: Vec<Schedule> = self.get(&format!("{}/backups", Databases.one(&row.uuid))).await?;
        let engine = row.column("database_type", &row.database_type)?;
        all.retain(|schedule| schedule.is_of(engine));
        all.sort_by_key(|schedule| (!schedule.save_s3, !schedule.enabled));
        Ok(all)
    }

    /// Newest first, of the `preferred` schedule if the database has it, and otherwise of all.
    pub async fn dumps_of(&self, row: &Row, preferred: Option<&str>) -> Result<Vec<Dump>, Error> {
        let mut schedules = self.schedules_of(row).await?;
        if schedules.iter().any(|it| Some(it.uuid.as_str()) == preferred) {
            schedules.retain(|it| Some(it.uuid.as_str()) == preferred);
        }
        let mut all = Vec::from_iter(schedules.iter().flat_map(|it| &it.executions).map(Execution::dump));
        all.sort_by_key(|dump| std::cmp::Reverse(dump.at));
        Ok(all)
    }

    /// Takes a dump, and returns once it is wherever its schedule keeps dumps.
    pub async fn dump(
        &self,
        database: &str,
        preferred: Option<&str>,
        journal: Option<&dyn Journal>,
    ) -> Result<Dump, Error> {
        let row: Row = self.get(&Databases.one(database)).await?;
        let schedules = self.schedules_of(&row).await?;
        let chosen = schedules.iter().find(|it| Some(it.uuid.as_str()) == preferred).or(schedules.first());
        let Some(schedule) = chosen else {
            let reason =
                format!("`{}` has no backup schedule, without which Coolify takes no dump", row.name);
            return Err(Block::new(reason, "give the database a `backup`, and apply").into());
        };
        // Coolify would skip the dump, and say nothing.
        if !row.status.is_running() {
            let reason = format!("`{}` is not running, so it cannot be dumped", row.name);
            return Err(
                Block::new(reason, "start it with `orgform apply`, then run the command again").into()
            );
        }
        journal.inspect(|journal| journal.note(&format!("dumping `{}`", row.name)));
        let interrupted = || async {
            match journal {
                Some(journal) => journal.interrupted().await,
                None => std::future::pending().await,
            }
        };
        let executions = || async {
            let ours = self.schedules_of(&row).await?.into_iter().find(|it| it.uuid == schedule.uuid);
            Ok::<_, Error>(ours.map(|it| it.executions).unwrap_or_default())
        };
        // Coolify drops a request while another dump of the schedule is going. It marks a dead one as failed only
        // when the next begins, so one that is past the schedule's own timeout is not waited for.
        let is_going = |it: &Execution| {
            it.status == "running"
                && Timestamp::now().duration_since(it.created_at).unsigned_abs() < schedule.limit()
        };
        let idle = || async { Ok(Some(executions().await?).filter(|all| !all.iter().any(is_going))) };
        let earlier = poll("another dump to end", LONGEST, interrupted, idle).await?;
        let path = format!("{}/backups/{}", Databases.one(database), schedule.uuid);
        self.patch(&path, &json!({ "backup_now": true })).await?;

        let new = || async {
            let mut all = executions().await?;
            all.retain(|it| earlier.iter().all(|old| old.uuid != it.uuid));
            Ok::<_, Error>(Some(all).filter(|all| !all.is_empty()))
        };
        poll("Coolify to begin the dump", self.patience(QUEUE), interrupted, new).await?;
        let ended = || async { Ok(new().await?.filter(|all| !all.iter().any(is_going))) };
        let dumps = poll("the dump to end", LONGEST, interrupted, ended).await?;
        let dumps = Vec::from_iter(dumps.iter().map(Execution::dump));
        let is_whole = |dump: &Dump| dump.state == DumpState::Done && (dump.in_storage || !schedule.save_s3);
        match (dumps.iter().find(|dump| !is_whole(dump)), dumps.first()) {
            (None, Some(dump)) => Ok(dump.clone()),
            (failed, _) => {
                let why =
                    failed.and_then(|dump| dump.problem.as_deref()).unwrap_or("it did not reach its storage");
                Err(Error::new(format!("the dump of `{}` failed: {why}", row.name)).hint(
                    "check the database's backups and its S3 storage in Coolify, then run the command again",
                ))
            }
        }
    }
}
