//! The Docker network that an org has on each server.

use super::DEPLOY;
use super::servers::server_name;
use crate::declaration::prelude::*;
use crate::kinds::coolify::{IN_PROJECT, InProject, NAMED, Named, ON_SERVER, OnServer, PLACEMENT, Placed};
use crate::kinds::expand::Cx;
use crate::model::{Address, Docs, Expr, Resource, kind};

choices! {
    pub enum Network: "a kind of network" { Own = "own", Shared = "shared" }
}

kind! {
    pub const NETWORK: NetworkKind = "coolify.network" {
        docs: Docs {
            summary: "An org's Docker network on one server, with the idle container that holds it open",
            example: "server.main",
            permissions: DEPLOY,
        },
    }
    shares NAMED: Named { name => [Locates, Uncompared], }
    shares ON_SERVER: OnServer { server => [Uncompared], }
    shares IN_PROJECT: InProject { project => [Uncompared], }
    fields {
        shared: bool => [Replaces],
        /// The names of the org's apps, databases and services, and the ids of those to adopt.
        members: Vec<String> => [Uncompared],
    }
    outputs { destination: String, }
    notes {
        /// The id of the idle service. It differs from the network's once that service has been made again.
        anchor: String,
    }
}

pub fn check(cx: &mut Cx<'_, '_>) {
    if let Some(network) = cx.scope.network.as_ref().filter(|_| cx.scope.name.is_platform()) {
        let hint = "the platform is always on the shared network; set it in an org's file";
        cx.error(&network.span, "only an org can set `network`", hint);
    }
}

/// Puts an org's app, database or service, whose remote name is `name`, on the org's network.
pub fn join<K: Placed>(
    cx: &mut Cx<'_, '_>,
    member: Resource<K>,
    name: &str,
    project: &Address,
    server: Option<&Located<String>>,
) -> Resource<K> {
    if cx.scope.name.is_platform() {
        return member;
    }
    let server = server_name(cx, server).filter(|_| !uses_only_server(cx));
    // The dot keeps the network's mark apart from that of a service, in whose list it stands too.
    let address = cx.address(&NETWORK, format!("server.{}", server.as_deref().unwrap_or("default")));
    let network = Resource::new(address.clone(), "network", &member.span)
        .field(NAMED.name, format!("{} network", cx.scope_name()))
        .field(IN_PROJECT.project, project.id())
        .field(ON_SERVER.server, server)
        .field(NETWORK.shared, (!cx.scope.has_own_network()).then_some(true))
        .field(NETWORK.members, Vec::<Expr>::new())
        .after([project.clone()])
        .after(cx.scope.pool.as_ref().map(|_| cx.address(&PLACEMENT, "server")));
    let adoptee = cx.scope.adopt.get(&member.address.local()).map(|id| id.as_str());
    let network = cx.all.desired.resources.entry(address.clone().into()).or_insert(network.untyped());
    if let Some(Expr::List(members)) = network.fields.get_mut(NETWORK.members.name()) {
        members.extend([name].into_iter().chain(adoptee).map(Expr::from));
    }
    member.field(IN_PROJECT.network, address.output(NETWORK.destination)).after([address])
}

/// An entry with no server says that Coolify has only one, so that all entries are on it.
fn uses_only_server(cx: &Cx<'_, '_>) -> bool {
    let scope = cx.scope;
    let mut servers = (scope.apps.values().map(|app| &app.server))
        .chain(scope.jobs.values().filter(|job| job.app.is_none()).map(|job| &job.server))
        .chain(scope.databases.values().map(|database| &database.server))
        .chain(scope.services.values().map(|service| &service.server));
    server_name(cx, None).is_none() && servers.any(Option::is_none)
}
