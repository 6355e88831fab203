//! Backup schedules. Coolify finds them by the database's number without its engine, so the first
//! PostgreSQL database also lists, changes and deletes those of the first MySQL database.

use serde_json::{Value, json};

use super::engines::Engine;
use super::input::{COUNT, Call, Fields, Rule, nullable, strict};
use super::instance::id_of;
use super::replies::{Outcome, answer, done, invalid, message, not_found};
use super::resources::{Kind, addressed};
use super::row::{Columns, Row, find, take};
use super::{Coolify, dumps, patterns};
use crate::sandbox::exchange::Reply;

const RETENTION: &str = "database_backup_retention_amount_locally database_backup_retention_days_locally
    database_backup_retention_max_storage_locally database_backup_retention_amount_s3
    database_backup_retention_days_s3 database_backup_retention_max_storage_s3";

const FIELDS: &[Fields] = &[
    strict("frequency", Rule::Shaped(patterns::frequency)),
    strict("enabled save_s3 dump_all backup_now", Rule::Boolean),
    nullable("s3_storage_uuid databases_to_backup", Rule::Text),
    strict("timeout", Rule::Integer(60, 36000)),
    strict(RETENTION, COUNT),
];

impl Coolify {
    /// Newest first.
    pub(super) fn backups_of(&self, database_id: u64) -> Value {
        self.backups.get(&database_id.to_string()).into_iter().flatten().rev().cloned().collect()
    }

    /// As a list of databases has them, each with only its latest execution.
    pub(super) fn latest_backups_of(&self, database_id: u64) -> Value {
        let view = |schedule: &Row| {
            let mut view = schedule.clone();
            view.set("latest_log", dumps::executions(schedule).first().cloned());
            view.hide("executions");
            view
        };
        self.backups.get(&database_id.to_string()).into_iter().flatten().rev().map(view).collect()
    }

    fn schedules(&mut self, call: &Call) -> Result<&mut Vec<Row>, Reply> {
        Ok(self.backups.entry(addressed(&mut self.resources, call)?.id.to_string()).or_default())
    }

    fn backup_columns(&self, call: &Call, required: &str) -> Result<Row, Reply> {
        let mut input = call.input(&[FIELDS], required)?;
        if let Some(uuid) = input.text("s3_storage_uuid") {
            let id = id_of(&self.instance.s3_storages, uuid);
            input.set(
                "s3_storage_id",
                id.ok_or_else(|| invalid("s3_storage_uuid", "There is no such S3 storage."))?,
            );
        } else if input.flag("save_s3") {
            return Err(invalid(
                "s3_storage_uuid",
                "The s3_storage_uuid field is required when save_s3 is true.",
            ));
        }
        input.hide("s3_storage_uuid backup_now");
        Ok(input)
    }

    pub(super) fn list_backups(&mut self, call: &Call) -> Outcome {
        let id = addressed(&mut self.resources, call)?.id;
        answer(200, self.backups_of(id))
    }

    pub(super) fn create_backup(&mut self, call: &Call) -> Outcome {
        let database = addressed(&mut self.resources, call)?;
        let main = match database.kind {
            Kind::Database(engine) if engine != Engine::Redis => engine.facts().database,
            _ => return Err(message(422, "Backups are not supported for this database type.")),
        };
        let defaults = json!({
            "enabled": true, "save_s3": true, "dump_all": false, "timeout": 3600, "s3_storage_id": null,
            "databases_to_backup": main.and_then(|(column, _)| database.fields.get(column)),
            "database_id": database.id, "database_type": database.kind.class(), "executions": [],
        });
        let columns = self.backup_columns(call, "frequency")?;
        let mut backup = self.ids.row("backups", defaults);
        RETENTION.split_ascii_whitespace().for_each(|column| backup.set(column, 0));
        backup.extend(columns);
        let reply =
            json!({ "uuid": backup.get("uuid"), "message": "Backup configuration created successfully." });
        self.schedules(call)?.push(backup);
        answer(201, reply)
    }

    pub(super) fn update_backup(&mut self, call: &Call) -> Outcome {
        let columns = self.backup_columns(call, "")?;
        find(self.schedules(call)?, call.segment(3))
            .ok_or_else(|| not_found("Backup config"))?
            .extend(columns);
        if call.input(&[FIELDS], "")?.flag("backup_now") {
            self.enqueue_dump(call.segment(1), call.segment(3), call.context);
        }
        done("Database backup configuration updated")
    }

    pub(super) fn delete_backup(&mut self, call: &Call) -> Outcome {
        take(self.schedules(call)?, call.segment(3)).ok_or_else(|| not_found("Backup configuration"))?;
        done("Backup configuration and all executions deleted.")
    }
}
