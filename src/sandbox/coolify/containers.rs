//! What really runs. A container keeps what it was started with, whatever the settings say now.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::labels;
use super::resources::Resource;
use super::row::{Columns, Row};
use super::variables::Env;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Container {
    /// The resource's name and uuid.
    pub name: String,
    pub uuid: String,
    /// Its name in a service's compose file.
    pub part: Option<String>,
    pub image_or_commit: String,
    pub env: Env,
    pub build_env: Env,
    /// Contents, by mount path.
    pub files: Env,
    /// The paths that it cannot write to.
    #[serde(default)]
    pub read_only: Vec<String>,
    /// Names, by mount path.
    pub volumes: Env,
    /// The scripts that ran when a database's data directory was made.
    pub init_scripts: Env,
    /// What it has written since its first line.
    pub log: String,
    /// Limits, commands, aliases, ports and run options, under their API names.
    pub options: Row,
    #[serde(alias = "routes", deserialize_with = "labels::stored")]
    pub labels: Vec<String>,
    /// Empty in a world of the first release, which had only the shared network.
    #[serde(default)]
    pub networks: Vec<String>,
    /// Whether it started before its predecessor stopped.
    pub rolled: bool,
    /// Whether it took the name that each of the app's containers takes.
    #[serde(default)]
    pub one_name: bool,
    /// What the registry gave, if it is the sandbox's to know.
    #[serde(default)]
    pub digest: Option<String>,
    pub health_checked: bool,
    #[serde(default)]
    pub is_unhealthy: bool,
    pub shared_network: bool,
}

const OPTIONS: &str = "limits_memory limits_cpus install_command build_command start_command ports_exposes
    ports_mappings custom_network_aliases custom_docker_run_options";

impl Container {
    /// With the resource's variables of this moment, and the mounts of `owner`.
    pub fn of(resource: &Resource, owner: &str, image_or_commit: String) -> Self {
        let (files, volumes) = resource.mounts(owner);
        Self {
            name: resource.name().to_owned(),
            uuid: resource.uuid.clone(),
            image_or_commit,
            env: resource.environment("is_runtime"),
            files,
            volumes,
            options: resource.fields.only(OPTIONS),
            health_checked: resource.fields.flag("health_check_enabled"),
            shared_network: true,
            ..Self::default()
        }
    }

    /// Only an application says which ports it listens on.
    pub fn exposed_ports(&self) -> Option<&str> {
        self.options.text("ports_exposes")
    }
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Containers {
    by_resource: BTreeMap<String, Vec<Container>>,
    /// Kept up to date, since every request asks for it.
    values: BTreeSet<String>,
    /// How many more variables hold a value, where more than one does.
    repeats: BTreeMap<String, usize>,
}

impl Containers {
    pub fn of(&self, uuid: &str) -> &[Container] {
        self.by_resource.get(uuid).map_or(&[], Vec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Container> {
        self.by_resource.values().flatten()
    }

    pub fn values(&self) -> &BTreeSet<String> {
        &self.values
    }

    pub fn stop(&mut self, uuid: &str) {
        for value in
            self.by_resource.remove(uuid).into_iter().flatten().flat_map(|each| each.env.into_values())
        {
            if let Some(repeats) = self.repeats.get_mut(&value).filter(|repeats| **repeats > 0) {
                *repeats -= 1;
            } else {
                self.repeats.remove(&value);
                self.values.remove(&value);
            }
        }
    }

    pub fn replace(&mut self, uuid: &str, containers: Vec<Container>) {
        self.stop(uuid);
        for value in containers.iter().flat_map(|container| container.env.values()) {
            if !self.values.insert(value.clone()) {
                *self.repeats.entry(value.clone()).or_default() += 1;
            }
        }
        self.by_resource.insert(uuid.to_owned(), containers);
    }
}
