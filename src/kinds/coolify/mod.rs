//! Apps, jobs, databases and services.

mod apps;
mod checks;
mod compose;
mod connectors;
mod databases;
mod deployment;
mod jobs;
mod login;
mod moving;
mod networks;
mod order;
mod placement;
mod ports;
mod restore;
mod servers;
mod services;
mod sites;
mod spelling;
pub mod stores;
mod variables;
mod way_in;

pub use self::apps::{
    APP, App, AppKind, BuildPack, CONTENT, Commands, FILE, FileKind, GITHUB, Git, NO_PORT, TASK, TaskKind,
    VERIFY, VOLUME, Verify, VerifyKind, VolumeKind, forge, pin_of, source,
};
#[cfg(test)]
pub use self::compose::Volume as ComposeVolume;
pub use self::databases::{BACKUP, BackupKind, DATABASE, Database, DatabaseKind};
pub use self::deployment::{DEPLOYMENT, DeploymentKind, Parent, deployment_of};
pub use self::jobs::{JOB, Job, JobKind, JobRun};
pub use self::login::{LOGIN, LoginKind, separate_logins};
pub use self::moving::{MOVE, MoveKind, OLD_COPY, OldCopyKind};
pub use self::networks::{NETWORK, Network, NetworkKind};
pub use self::placement::{
    IN_PROJECT, InProject, LIMITED, Limited, Limits, NAMED, Named, ON_SERVER, OnServer, PROJECT, Placed,
    ProjectKind,
};
pub use self::ports::Published;
pub use self::restore::{RESTORE, RestoreKind, is_over};
pub use self::servers::{PLACEMENT, PlacementKind, Pool, tunnel_server};
pub use self::services::{
    COMPOSE, COMPOSE_WITH_FILES, SCOPE_NETWORK, SERVICE, Service, ServiceKind, USUAL_PROXY_PORTS,
};
pub use self::sites::sites;
pub use self::spelling::{entrypoint_option, spelt, stored};
pub use self::variables::{ENV, EnvKind};
pub use self::way_in::{PROXY, ProxyKind, WAY_IN, WayIn};
use crate::declaration::prelude::*;
use crate::kinds::expand::Cx;
use crate::model::Description;

pub const ALL: &[&Description] = &[
    PROXY.description(),
    PLACEMENT.description(),
    PROJECT.description(),
    NETWORK.description(),
    APP.description(),
    ENV.description(),
    VOLUME.description(),
    FILE.description(),
    TASK.description(),
    DATABASE.description(),
    LOGIN.description(),
    BACKUP.description(),
    RESTORE.description(),
    JOB.description(),
    SERVICE.description(),
    DEPLOYMENT.description(),
    VERIFY.description(),
    MOVE.description(),
    OLD_COPY.description(),
];

/// The permissions that most kinds need.
const WRITE: &str = "`read`, `read:sensitive`, `write`";
const DEPLOY: &str = "`read`, `read:sensitive`, `write`, `deploy`";

records! {
    pub struct Coolify {
        /// The instance's address. `COOLIFY_URL` wins over it.
        pub url: Located<BaseUrl>,
        /// The name of the default server. Optional where there is only one.
        pub server: Option<Located<String>>,
        /// Groups of servers, over which the orgs that name one as their `pool` are spread.
        pub pools: BTreeMap<String, Entry<Pool>> where Name,
    }
}

impl Rules for Coolify {}

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    scope.apps.iter().for_each(|(key, app)| apps::outputs(cx, key, app));
    scope.databases.iter().for_each(|(key, database)| databases::outputs(cx, key, database));
    scope.services.iter().for_each(|(key, service)| services::outputs(cx, key, service));
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    way_in::proxies(cx);
    connectors::resources(cx);
    servers::resources(cx);
    moving::check(cx);
    networks::check(cx);
    scope.apps.iter().for_each(|(key, app)| apps::resources(cx, key, app));
    scope.jobs.iter().for_each(|(key, job)| jobs::resources(cx, key, job));
    scope.databases.iter().for_each(|(key, database)| databases::resources(cx, key, database));
    scope.services.iter().for_each(|(key, service)| services::resources(cx, key, service));
}
