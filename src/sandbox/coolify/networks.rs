//! Destinations, and the Docker networks that they name.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::input::{Call, Rule, SHORT, nullable, strict};
use super::instance::Server;
use super::replies::{Outcome, answer, done, framework, message};
use super::resources::{Kind, Resource};
use super::row::{Columns, new_uuid};
use super::{Coolify, patterns};
use crate::sandbox::exchange::Reply;

pub const SHARED: &str = "coolify";

#[derive(Clone, Serialize, Deserialize)]
pub struct Destination {
    pub uuid: String,
    name: String,
    pub network: String,
}

impl Destination {
    fn view(&self, server: &Server) -> Value {
        json!({
            "uuid": self.uuid, "name": self.name, "network": self.network, "type": "standalone",
            "server_uuid": server.uuid,
        })
    }
}

impl Server {
    /// Those that the server came with, and then those made through the API.
    pub fn all_destinations(&self) -> Vec<Destination> {
        let first = self.destinations.iter().enumerate().map(|(index, uuid)| {
            let network = if index == 0 { SHARED } else { uuid };
            Destination { uuid: uuid.clone(), name: network.to_owned(), network: network.to_owned() }
        });
        first.chain(self.added_destinations.iter().cloned()).collect()
    }

    pub fn destination_of(&self, resource: &Resource) -> Option<Destination> {
        let added = self.added_destinations.iter().find(|it| resource.destination.as_ref() == Some(&it.uuid));
        added.cloned().or_else(|| {
            self.all_destinations()
                .into_iter()
                .find(|it| resource.destination.as_ref().is_none_or(|own| *own == it.uuid))
        })
    }

    fn came_with(&self, network: &str) -> bool {
        network == SHARED || self.destinations.iter().any(|uuid| uuid == network)
    }

    pub fn proxy_is_on(&self, network: &str) -> bool {
        self.came_with(network) || self.networks.get(network) == Some(&true)
    }
}

impl Coolify {
    pub(super) fn list_destinations(&mut self, call: &Call) -> Outcome {
        let servers = match call.segment(0) {
            "servers" => std::slice::from_ref(self.instance.server(call.segment(1))?),
            _ => &self.instance.servers,
        };
        let views = |server| Server::all_destinations(server).into_iter().map(move |each| each.view(server));
        answer(200, Value::from_iter(servers.iter().flat_map(views)))
    }

    /// A network that is not there yet is asked for with the `overlay` driver, which fails without Swarm, and the
    /// failure is ignored.
    pub(super) fn create_destination(&mut self, call: &Call) -> Outcome {
        let rules = [nullable("name", SHORT), strict("network", Rule::Shaped(patterns::word))];
        let input = call.input(&[&rules], "network")?;
        let server = self.instance.server_mut(call.segment(1))?;
        let network = input.string("network");
        if server.all_destinations().iter().any(|other| other.network == network) {
            return Err(message(409, "A destination with this network already exists on the server."));
        }
        let name =
            input.text("name").map_or_else(|| format!("{}-{network}", server.name), patterns::strip_tags);
        let destination = Destination { uuid: new_uuid(), name, network };
        let reply = answer(201, destination.view(server));
        server.added_destinations.push(destination);
        self.join_used_networks(call.segment(1));
        reply
    }

    fn destination(&self, call: &Call) -> Result<(String, Destination), Reply> {
        let mut all = self.instance.servers.iter().flat_map(|server| {
            server.added_destinations.iter().map(|each| (server.uuid.clone(), each.clone()))
        });
        all.find(|(_, each)| each.uuid == call.segment(1))
            .ok_or_else(|| message(404, "No query results for model [App\\Models\\SwarmDocker]."))
    }

    pub(super) fn update_destination(&mut self, call: &Call) -> Outcome {
        let name = patterns::strip_tags(&call.input(&[&[strict("name", SHORT)]], "name")?.string("name"));
        let (server, found) = self.destination(call)?;
        let (server, renamed) = (self.instance.server_mut(&server)?, Destination { name, ..found });
        server
            .added_destinations
            .iter_mut()
            .filter(|each| each.uuid == renamed.uuid)
            .for_each(|each| *each = renamed.clone());
        answer(200, renamed.view(server))
    }

    pub(super) fn delete_destination(&mut self, call: &Call) -> Outcome {
        let (server, found) = self.destination(call)?;
        if self.resources.values().any(|each| each.destination.as_ref() == Some(&found.uuid)) {
            return Err(message(409, "Destination has attached resources, detach first."));
        }
        if !self.remove_network(&server, &found.network) {
            return Err(framework(500));
        }
        self.instance.server_mut(&server)?.added_destinations.retain(|each| each.uuid != found.uuid);
        done("Deleted.")
    }

    /// The proxy leaves the network even where Docker then refuses to remove it, as it does while it is in use.
    pub(super) fn remove_network(&mut self, server: &str, network: &str) -> bool {
        let is_used = self.containers.all().any(|each| each.networks.iter().any(|own| own == network));
        if let Ok(server) = self.instance.server_mut(server) {
            server.networks.remove(network);
            server.networks.extend(is_used.then(|| (network.to_owned(), false)));
        }
        !is_used
    }

    pub(super) fn join_used_networks(&mut self, server: &str) {
        let Ok(server) = self.instance.server_mut(server) else { return };
        for network in self.containers.all().flat_map(|each| &each.networks) {
            server.networks.entry(network.clone()).and_modify(|is_joined| *is_joined = true);
        }
    }

    /// The networks that the resource's containers start on, or `None` where one is missing. A service gets one of
    /// its own, which the proxy joins.
    pub(super) fn networks_for(&mut self, uuid: &str) -> Option<Vec<String>> {
        let resource = self.resources.get(uuid)?;
        let server = self.instance.server_mut(&resource.server).ok()?;
        let mut networks = vec![server.destination_of(resource)?.network];
        if resource.kind == Kind::Service {
            server.networks.insert(uuid.to_owned(), true);
            networks.retain(|_| resource.fields.flag("connect_to_docker_network"));
            networks.extend([uuid.to_owned()].into_iter().chain(resource.external_networks.iter().cloned()));
        }
        networks
            .iter()
            .all(|name| server.came_with(name) || server.networks.contains_key(name))
            .then_some(networks)
    }
}
