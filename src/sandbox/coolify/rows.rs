//! What databases hold, as a count of rows: apps add to it, dumps keep it and restores bring it back.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Coolify;
use super::containers::Container;
use super::resources::Kind;
use super::row::Columns;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Rows {
    /// The apps that write at every request to the sandbox, by name, each with how many rows it has written.
    writers: BTreeMap<String, u64>,
    /// All of those rows again, by the name of the server on which they were written.
    by_server: BTreeMap<String, u64>,
    /// By the uuid of a database, the path of a dump, or a server's uuid with the folder that a dump was copied to.
    held: BTreeMap<String, u64>,
}

impl Rows {
    pub fn keep_writing(&mut self, name: String) {
        self.writers.entry(name).or_default();
    }

    pub fn copy(&mut self, from: &str, to: &str) {
        if !self.writers.is_empty() {
            self.held.insert(to.to_owned(), self.held.get(from).copied().unwrap_or_default());
        }
    }
}

impl Coolify {
    /// The running database on its own server that one of the container's variables leads to.
    fn database_of(&self, container: &Container) -> Option<String> {
        let server = &self.resources.get(&container.uuid)?.server;
        let databases =
            self.resources.values().filter(|it| matches!(it.kind, Kind::Database(_)) && it.server == *server);
        let mut running = databases.map(|it| &it.uuid).filter(|uuid| !self.containers.of(uuid).is_empty());
        running.find(|uuid| container.env.values().any(|value| value.contains(*uuid))).cloned()
    }

    pub(super) fn write_rows(&mut self) {
        if self.rows.writers.is_empty() {
            return;
        }
        let writing = self.containers.all().filter(|it| self.rows.writers.contains_key(&it.name));
        for (name, database) in
            Vec::from_iter(writing.filter_map(|it| Some((it.name.clone(), self.database_of(it)?))))
        {
            *self.rows.writers.entry(name).or_default() += 1;
            let server = self
                .resources
                .get(&database)
                .and_then(|it| self.instance.server(&it.server).ok())
                .map(|server| server.name.clone());
            *self.rows.by_server.entry(server.unwrap_or_default()).or_default() += 1;
            *self.rows.held.entry(database).or_default() += 1;
        }
    }

    /// A command with a mounted folder copies there the dump that it is told of, or else loads the one there.
    pub(super) fn move_rows(&mut self, container: &Container) {
        let Some(resource) = self.resources.get(&container.uuid) else { return };
        let Some(folder) = resource.volumes.iter().find_map(|volume| volume.text("host_path")) else {
            return;
        };
        let folder = format!("{}:{folder}", resource.server);
        let is_named = |path: &&String| {
            let file = path.rsplit_once('/').filter(|_| path.starts_with('/')).map(|(_, file)| file);
            file.is_some_and(|file| container.env.values().any(|value| value.contains(file)))
        };
        match (self.rows.held.keys().find(is_named).cloned(), self.database_of(container)) {
            (Some(dump), _) => self.rows.copy(&dump, &folder),
            (None, Some(database)) => self.rows.copy(&folder, &database),
            (None, None) => {}
        }
    }

    /// How many rows the app has written, and how many the database holds that each of its containers uses.
    pub(super) fn show_rows(&self, name: &str) -> Value {
        let databases =
            self.containers.all().filter(|it| it.name == name).filter_map(|it| self.database_of(it));
        let held =
            Vec::from_iter(databases.map(|uuid| self.rows.held.get(&uuid).copied().unwrap_or_default()));
        json!({ "written": self.rows.writers.get(name), "by_server": self.rows.by_server, "held": held })
    }
}
