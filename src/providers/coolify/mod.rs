//! Coolify 4.3 and later, through `/api/v1`.

mod app;
mod backup;
mod client;
mod container;
mod data;
mod database;
mod deletion;
mod deployment;
mod doctor;
mod domains;
mod env;
mod excerpt;
mod file;
pub(super) mod import;
mod instance;
mod labels;
mod network;
mod project;
mod proxy;
mod resources;
mod runtime_drop;
mod runtime_role;
mod service;
mod source;
mod storages;
mod stored_compose;
mod task;
mod verify;
mod volume;

use std::sync::Arc;

pub use client::Client;
pub use doctor::examine;

use crate::http::Network;
use crate::model::Driver;

pub fn drivers(client: Arc<Client>, network: &Network) -> Vec<Box<dyn Driver>> {
    vec![
        Box::new(project::Projects(client.clone())),
        Box::new(proxy::Proxies(client.clone())),
        Box::new(network::Networks(client.clone())),
        Box::new(app::Apps(client.clone())),
        Box::new(env::Variables(client.clone())),
        Box::new(volume::Volumes(client.clone())),
        Box::new(file::Files(client.clone())),
        Box::new(task::Tasks(client.clone())),
        Box::new(database::Databases(client.clone())),
        Box::new(backup::Backups(client.clone())),
        Box::new(service::Services(client.clone())),
        Box::new(deployment::Deployments::new(client)),
        Box::new(verify::Verifications::new(network)),
    ]
}
