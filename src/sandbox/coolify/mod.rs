//! Coolify 4.3, as one team sees it through `/api/v1`.

mod application_fields;
mod applications;
mod backups;
mod compose;
mod containers;
mod control;
mod databases;
mod deployments;
mod domains;
mod dumps;
mod engines;
mod executions;
mod input;
mod instance;
mod jobs;
mod labels;
mod networks;
mod patterns;
mod projects;
mod proxy;
mod replies;
mod resources;
mod rollout;
mod routes;
mod row;
mod rows;
mod services;
mod storages;
mod tasks;
mod traefik;
mod variables;

use std::collections::{BTreeMap, BTreeSet};

pub use proxy::Served;
use serde::{Deserialize, Serialize};
use serde_json::Value;
pub use traefik::{Arrival, Stop};

use super::exchange::{Context, Reply, Request};
use super::registry::Registry;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Coolify {
    instance: instance::Instance,
    ids: row::Ids,
    projects: BTreeMap<String, projects::Project>,
    resources: BTreeMap<String, resources::Resource>,
    /// Keyed by the database's number alone, which the engines share.
    backups: BTreeMap<String, Vec<row::Row>>,
    deployments: BTreeMap<String, deployments::Deployment>,
    /// The deployments that are queued or in progress, oldest first.
    live: Vec<String>,
    jobs: Vec<jobs::Job>,
    containers: containers::Containers,
    deletions: Vec<Value>,
    #[serde(default)]
    executions: Vec<executions::Execution>,
    #[serde(default)]
    dumps: Vec<dumps::Dump>,
    #[serde(default)]
    rows: rows::Rows,
    knobs: control::Knobs,
}

impl Coolify {
    pub fn claims(request: &Request) -> bool {
        request.path.starts_with(routes::PREFIX)
    }

    /// The framework's own reply for a status.
    pub fn error(request: &Request, status: u16) -> Reply {
        replies::negotiated(request, replies::framework(status))
    }

    pub fn advance(&mut self, context: &Context, registry: &Registry) {
        // Jobs go first, so that a status which lags a deployment does so for at least one request.
        self.run_jobs(context);
        self.run_deployments(context, registry);
        self.run_executions(context);
        self.run_dumps(context);
        self.write_rows();
    }

    pub fn handle(&mut self, request: &Request, context: &Context) -> Reply {
        let reply = self.dispatch(request, context).unwrap_or_else(|refusal| refusal);
        replies::negotiated(request, reply)
    }

    /// The value of every variable of every running container.
    pub fn running_values(&self) -> &BTreeSet<String> {
        self.containers.values()
    }
}
