//! What the server's proxy must know about the way that requests take to it.

use super::WRITE;
use super::servers::tunnel_server;
use crate::kinds::cloudflare;
use crate::kinds::coolify::{ON_SERVER, OnServer};
use crate::kinds::expand::{Cx, Site, server_label};
use crate::model::{
    Block, Docs, Each, Has, KindDef, Readiness, Resource, Secret, Writes, group, kind, sorted,
};

group! {
    /// The fields of an app or a service that say how requests may reach it.
    pub const WAY_IN: WayIn;
    fields {
        /// It is `tunnel` where the hosts are served through one.
        behind: String,
        /// It is `cloudflare` where the hosts answer only to Cloudflare's addresses.
        only_from: String,
        /// For each guarded host with its path, the `Host` header that only the tunnel sends there.
        proof: Each<Secret> = "proof.",
        /// Coolify routes no wildcard, so these stand apart from its domains. Each is by `CONTAINER/HOST:PORT`, and
        /// lists the hosts below it that lead elsewhere.
        wildcards: Each<Vec<String>> = "wildcards.",
    }
}

kind! {
    pub const PROXY: ProxyKind = "coolify.proxy" {
        docs: Docs {
            summary: "The setting that lets the server's proxy pass on the visitor's address from the tunnel. \
                It is never taken back",
            example: "tunnel",
            permissions: WRITE,
        },
        writes: Writes { runs_first: true, ..Writes::UNIQUE },
    }
    shares ON_SERVER: OnServer { server => [Uncompared], }
    fields { trusts: Vec<String> => [Uncompared], }
}

/// Docker gives the connector any address of its network, and no route of Coolify tells which that is.
const PRIVATE_ADDRESSES: [&str; 4] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];

pub fn proxies(cx: &mut Cx<'_, '_>) {
    let tunnel = cx.platform.cloudflare.as_ref().and_then(|cloudflare| cloudflare.tunnel.as_ref());
    let Some(tunnel) = tunnel.filter(|_| cx.scope.name.is_platform() && cx.platform.coolify.is_some()) else {
        return;
    };
    let first = ("tunnel".to_owned(), tunnel_server(cx.platform).map(|server| server.to_string()));
    let further = cx
        .far_servers()
        .into_iter()
        .map(|server| (format!("tunnel.{}", server_label(&server)), Some(server)));
    for (name, server) in [first].into_iter().chain(further) {
        let proxy = Resource::new(cx.address(&PROXY, name), "cloudflare.tunnel", &tunnel.span)
            .field(ON_SERVER.server, server)
            .field(PROXY.trusts, PRIVATE_ADDRESSES.to_vec());
        // A proxy that trusts the connector passes on a visitor's forged headers, unless orgform's labels remove them.
        let needs_running = Some(Box::new(Readiness { field: WAY_IN.behind.name(), deployment: None }));
        cx.add(Resource { needs_running, ..proxy });
    }
}

/// Adds the fields from which the driver makes the proxy's labels.
pub fn fields<K: KindDef + Has<WayIn>>(
    cx: &Cx<'_, '_>,
    resource: Resource<K>,
    sites: &[Site<'_>],
    container: &str,
    port: Option<u16>,
) -> Resource<K> {
    let Some(cloudflare) = cx.platform.cloudflare.as_ref().filter(|_| !sites.is_empty()) else {
        return resource;
    };
    let is_guarded = sites.iter().any(|site| site.is_sealed);
    match &cloudflare.origin_ip {
        None => sites.iter().fold(resource.field(WAY_IN.behind, "tunnel"), |resource, site| {
            let wildcard = WAY_IN.wildcards.at(format!("{container}/{}{}", site.host, port_suffix(port)));
            resource
                .optional(WAY_IN.proof.at(site.place()), cloudflare::proof(cx, site))
                .optional(wildcard, site.is_wildcard().then(|| exceptions(cx, site)))
        }),
        Some(_) if !is_guarded => resource,
        Some(address) if address.is_ipv4() => resource.field(WAY_IN.only_from, "cloudflare"),
        Some(_) => {
            let block = Block::new(
                "over IPv6, Docker may hide who sent a request, so the proxy cannot keep out those that skip Access",
                "set `cloudflare.origin_ip` to the server's IPv4 address, or use `cloudflare.tunnel`",
            );
            resource.blocked(WAY_IN.only_from, block)
        }
    }
}

pub fn has_tunnel(cx: &Cx<'_, '_>) -> bool {
    cx.platform.cloudflare.as_ref().is_some_and(|cloudflare| cloudflare.tunnel.is_some())
}

/// While another app is down, the proxy would otherwise hand its requests to the wildcard's app.
fn exceptions(cx: &Cx<'_, '_>, wildcard: &Site<'_>) -> Vec<String> {
    let is_below =
        |host: &str| host.split_once('.').is_some_and(|(_, above)| wildcard.host == format!("*.{above}"));
    let others =
        cx.sites().into_iter().filter(|site| site.backend.is_some() && site.target != wildcard.target);
    sorted(others.map(|site| site.host).filter(|host| is_below(host))).unwrap_or_default()
}

fn port_suffix(port: Option<u16>) -> String {
    port.map(|port| format!(":{port}")).unwrap_or_default()
}

/// The sites as Coolify's domains, in which a port is the container's.
pub fn domains(sites: &[Site<'_>], port: Option<u16>) -> Option<Vec<String>> {
    let port = port_suffix(port);
    let domain =
        |site: &Site<'_>| format!("https://{}{port}{}", site.host, site.path.as_deref().unwrap_or_default());
    Some(Vec::from_iter(sites.iter().filter(|site| !site.is_wildcard()).map(domain)))
        .filter(|all| !all.is_empty())
}
