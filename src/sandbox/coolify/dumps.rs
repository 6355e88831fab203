//! Dumps that were asked for by hand. No schedule ever fires here, and a dump holds only a count of rows.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Coolify;
use super::engines::Engine;
use super::input::Call;
use super::replies::{Outcome, answer, not_found};
use super::resources::{Kind, Resource, addressed};
use super::row::{Columns, Row, find, new_uuid, row, stamp};
use crate::sandbox::exchange::Context;

/// A dump that is queued, or that is running and has a row.
#[derive(Clone, Serialize, Deserialize)]
pub struct Dump {
    database: String,
    schedule: String,
    due: Timestamp,
    execution: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Failing {
    Dump,
    /// Coolify still calls the dump a success.
    Upload,
}

/// Newest first.
pub fn executions(schedule: &Row) -> &[Value] {
    schedule.get("executions").and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

fn new_execution(database: &Resource, engine: Engine, number: u64, now: Timestamp) -> Row {
    let name = engine.facts().database.map(|(column, _)| database.fields.string(column)).unwrap_or_default();
    // Coolify's file names differ only by their second, which here would not tell two dumps apart.
    let time = now.as_second() + number.cast_signed();
    let file = match engine {
        Engine::Postgresql => format!("pg-dump-{name}-{time}.dmp"),
        Engine::Mongodb => format!("mongo-dump-all-{time}.tar.gz"),
        _ => format!("{}-dump-{name}-{time}.dmp", engine.facts().name),
    };
    let folder = format!("/data/coolify/backups/databases/root-team-0/{}-{}", database.name(), database.uuid);
    row(json!({
        "uuid": new_uuid(), "status": "running", "created_at": stamp(now), "filename": format!("{folder}/{file}"),
        "size": null, "message": null, "s3_uploaded": null, "local_storage_deleted": false, "s3_storage_deleted": false,
    }))
}

impl Coolify {
    /// A request is dropped while another dump of the schedule is going.
    pub(super) fn enqueue_dump(&mut self, database: &str, schedule: &str, context: &Context) {
        if self.dumps.iter().all(|dump| dump.schedule != schedule) {
            let (database, schedule) = (database.to_owned(), schedule.to_owned());
            self.dumps.push(Dump { database, schedule, due: context.after(1), execution: None });
        }
    }

    /// This list does not say whether a dump was uploaded.
    pub(super) fn list_dumps(&mut self, call: &Call) -> Outcome {
        let id = addressed(&mut self.resources, call)?.id;
        let schedule = find(self.backups.entry(id.to_string()).or_default(), call.segment(3));
        let all = executions(schedule.ok_or_else(|| not_found("Backup configuration"))?).iter();
        let views = all.map(|it| row(it.clone()).only("uuid filename size created_at message status"));
        answer(200, json!({ "executions": Vec::from_iter(views) }))
    }

    pub(super) fn run_dumps(&mut self, context: &Context) {
        for dump in Vec::from_iter(self.dumps.extract_if(.., |dump| dump.due <= context.now)) {
            let Some(database @ Resource { kind: Kind::Database(engine), .. }) =
                self.resources.get(&dump.database)
            else {
                continue;
            };
            let Some(schedule) =
                find(self.backups.entry(database.id.to_string()).or_default(), &dump.schedule)
            else {
                continue;
            };
            let mut all = executions(schedule).to_vec();
            match all.first_mut().and_then(Value::as_object_mut).filter(|_| dump.execution.is_some()) {
                Some(execution) => execution.extend(row(match (self.knobs.failing_dumps, schedule.flag("save_s3")) {
                    (Some(Failing::Dump), _) => {
                        json!({ "status": "failed", "size": 0, "filename": null, "message": "No space left on device" })
                    }
                    (Some(Failing::Upload), true) => json!({
                        "status": "success", "size": 412_000, "s3_uploaded": false,
                        "message": "Warning: S3 upload failed: Access Denied.",
                    }),
                    (_, uploads) => json!({ "status": "success", "size": 412_000, "s3_uploaded": uploads.then_some(true) }),
                })),
                // A database that is not running is skipped, and nothing says so.
                None if !database.status.is_running() => continue,
                None => {
                    let execution = new_execution(database, *engine, self.ids.next("dumps"), context.now);
                    self.rows.copy(&dump.database, &execution.string("filename"));
                    self.dumps.push(Dump { due: context.after(1), execution: Some(execution.string("uuid")), ..dump });
                    all.insert(0, execution.into());
                }
            }
            schedule.set("executions", all);
        }
    }
}
