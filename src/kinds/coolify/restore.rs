//! A restore. No file declares one: the command puts it into state, where it stays until it is over.

use super::DEPLOY;
use crate::kinds::coolify::InProject;
use crate::model::{Docs, Each, Fields, Notes, Record, Releasable, Role, Values, Writes, kind};

kind! {
    pub const RESTORE: RestoreKind = "coolify.restore" {
        docs: Docs {
            summary: "`orgform restore` of one database. State holds it until it is over",
            example: "main",
            permissions: DEPLOY,
        },
        role: Role::Job,
        writes: Writes::UNIQUE,
        release: &RESTORE,
    }
    shares IN_PROJECT: InProject {}
    fields {
        /// It tells this restore from an earlier one of the same database.
        ticket: String,
        database: String,
        /// The dump's path, which is the same on its server and in its storage.
        file: String,
        /// The id of the storage to fetch the dump from. Without one, it is read on the server.
        storage: String,
        /// Which dump it is, for people.
        dump: String,
        /// The id of each app and service to stop, by the address of its deployment.
        users: Each<String> = "users.",
    }
    notes {
        /// Each of these four holds the ticket once that stage is done.
        fetched: String,
        dumped: String,
        restored: String,
        over: String,
        /// The database may be restored only in part, so nothing is to start on it.
        is_partial: bool,
        /// The path of the dump that was taken first.
        safety_dump: String,
    }
}

/// Whether the restore has ended, either well or with the data untouched.
pub fn is_over(record: &Record) -> bool {
    Notes::<RestoreKind>::of(&record.notes).get(RESTORE.over)
        == Values::<RestoreKind>::of(&record.fields).get(RESTORE.ticket)
}

impl Releasable for RestoreKind {
    fn has_run(&self, _: &Fields, record: &Record) -> bool {
        is_over(record)
    }
}
