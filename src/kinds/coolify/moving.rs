//! A move to another server. No file declares its steps: `run/relocation/` adds them where a server differs.

use super::DEPLOY;
use crate::kinds::coolify::{IN_PROJECT, InProject, Named, OnServer};
use crate::kinds::expand::Cx;
use crate::model::{
    Diagnostic, Docs, Each, Edges, End, Fields, Notes, Record, Releasable, Role, Stored, Writes, kind,
};

kind! {
    /// `data` stops the writers and copies the databases, and `verify.KEY` tries an app where it now runs. After
    /// `switch` there is no way back, and `leave` clears the old server.
    pub const MOVE: MoveKind = "coolify.move" {
        docs: Docs {
            summary: "One stage of a move to another server. State holds it until the move is over",
            example: "data",
            permissions: DEPLOY,
        },
        role: Role::Job,
        writes: Writes::UNIQUE,
        release: &MOVE,
    }
    shares NAMED: Named {}
    shares ON_SERVER: OnServer {}
    shares IN_PROJECT: InProject {
        project => [Uncompared],
        network => [Uncompared],
    }
    fields {
        /// What the stage does, for people.
        what: String,
        /// These three hold ids on the old server, each by its entry, such as `apps.web`.
        stop: Each<String> = "stop." => [Uncompared],
        keep: Each<String> = "keep." => [Uncompared],
        delete: Each<String> = "delete." => [Uncompared],
        /// These three hold, by a database's key, its old id, its new id and the storage between the two.
        copy: Each<String> = "copy." => [Uncompared],
        into: Each<String> = "into." => [Uncompared],
        through: Each<String> = "through." => [Uncompared],
        /// The app's address on its network, with the path to try.
        url: String,
        host: String,
        contains: String => [Uncompared],
        /// In seconds.
        timeout: u64,
    }
    notes {
        over: bool,
        /// The writers may have been stopped.
        is_stopping: bool,
        /// These three hold the path of a dump once it is taken, fetched and loaded, by `PASS.KEY`.
        dumped: Each<String> = "dumped.",
        fetched: Each<String> = "fetched.",
        loaded: Each<String> = "loaded.",
    }
}

impl Releasable for MoveKind {
    fn has_run(&self, _: &Fields, record: &Record) -> bool {
        Notes::<Self>::of(&record.notes).flag(self.over)
    }
}

kind! {
    /// While a move is under way, the record of each thing on the old server is kept whole under this kind, so
    /// that the move can be taken back. Afterwards only those that hold data stay.
    pub const OLD_COPY: OldCopyKind = "coolify.old_copy" {
        docs: Docs {
            summary: "A database, a service or an app with volumes that a move has left stopped on its old server",
            example: "databases.main@fsn-1",
            permissions: DEPLOY,
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    notes {
        /// The address that the record had, without its scope.
        origin: String = "copy.origin",
        edges: Stored<Edges> = "copy.edges",
        /// The others are only noted for an app, a service or a database, and not for its parts.
        server: String = "copy.server",
        /// The server that its successor is on, until the move is over or is taken back.
        destination: String = "copy.destination",
        /// Its data goes to its successor.
        is_carried: bool = "copy.is_carried",
        /// It was the one in use, unlike what a move that was taken back has left.
        has_served: bool = "copy.has_served",
        /// It is stopped, and no longer bears its successor's name and mark.
        is_set_aside: bool = "copy.is_set_aside",
    }
}

pub fn check(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    if scope.leave_behind.is_empty() {
        return;
    }
    let known: Vec<String> = (scope.apps.keys().map(|key| format!("apps.{key}")))
        .chain(scope.services.keys().map(|key| format!("services.{key}")))
        .chain(scope.databases.keys().map(|key| format!("databases.{key}")))
        .collect();
    for name in scope.leave_behind.iter().filter(|name| !known.contains(name) && !scope.is_broken(name)) {
        let error = Diagnostic::error(format!("there is no `{name}` to leave behind")).at(&name.span);
        cx.report(
            error.hint("name an app, a service or a database, as in `databases.cache`").suggest(name, &known),
        );
    }
}
