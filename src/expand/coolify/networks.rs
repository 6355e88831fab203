//! The Docker network that an org has on each server.

use super::server_name;
use crate::declaration::{Located, Network};
use crate::expand::context::Cx;
use crate::model::kinds::coolify::NETWORK;
use crate::model::{Address, Expr, Resource};

pub fn check(cx: &mut Cx<'_, '_>) {
    if let Some(network) = cx.scope.network.as_ref().filter(|_| cx.scope.name.is_platform()) {
        let hint = "the platform is always on the shared network; set it in an org's file";
        cx.error(&network.span, "only an org can set `network`", hint);
    }
}

/// Puts an org's app, database or service, whose remote name is `name`, on the org's network.
pub fn join(
    cx: &mut Cx<'_, '_>,
    member: Resource,
    name: &str,
    project: &Address,
    server: Option<&Located<String>>,
) -> Resource {
    if cx.scope.name.is_platform() {
        return member;
    }
    let server = server_name(cx, server).filter(|_| !uses_only_server(cx));
    // The dot keeps the network's mark apart from that of a service, in whose list it stands too.
    let address = cx.address(&NETWORK, format!("server.{}", server.as_deref().unwrap_or("default")));
    let network = Resource::new(address.clone(), "network", &member.span)
        .field("name", format!("{} network", cx.scope_name()))
        .field("project", project.id())
        .field("server", server)
        .field("shared", (!cx.has_own_network()).then_some(true))
        .field("members", Expr::List(Vec::new()))
        .after([project.clone()]);
    let adoptee = cx.scope.adopt.get(&member.address.local()).map(|id| id.as_str());
    let network = cx.all.desired.resources.entry(address.clone()).or_insert(network);
    if let Some(Expr::List(members)) = network.fields.get_mut("members") {
        members.extend([name].into_iter().chain(adoptee).map(Expr::from));
    }
    member.field("network", address.output("destination")).after([address])
}

/// An entry with no server says that Coolify has only one, so that all entries are on it.
fn uses_only_server(cx: &Cx<'_, '_>) -> bool {
    let scope = cx.scope;
    let mut servers = (scope.apps.values().map(|app| &app.server))
        .chain(scope.databases.values().map(|database| &database.server))
        .chain(scope.services.values().map(|service| &service.server));
    server_name(cx, None).is_none() && servers.any(Option::is_none)
}

impl Cx<'_, '_> {
    pub fn has_own_network(&self) -> bool {
        !self.scope.name.is_platform() && self.scope.network.as_deref() != Some(&Network::Shared)
    }
}
