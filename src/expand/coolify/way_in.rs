//! What the server's proxy must know about the way that requests take to it.

use super::server_name;
use crate::expand::cloudflare;
use crate::expand::context::Cx;
use crate::expand::hosts::Site;
use crate::model::kinds::coolify::PROXY;
use crate::model::kinds::coolify::way_in::{BEHIND, ONLY_FROM, PROOF};
use crate::model::{Address, Block, Expr, Readiness, Resource};

/// Docker gives the connector any address of its network, and no route of Coolify tells which that is.
const PRIVATE_ADDRESSES: [&str; 4] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];

pub fn proxy(cx: &mut Cx<'_, '_>) {
    let tunnel = cx.platform.cloudflare.as_ref().and_then(|cloudflare| cloudflare.tunnel.as_ref());
    let Some(tunnel) = tunnel.filter(|_| cx.scope.name.is_platform() && cx.platform.coolify.is_some()) else {
        return;
    };
    let proxy = Resource::new(cx.address(&PROXY, "tunnel"), "cloudflare.tunnel", &tunnel.span)
        .field("server", server_name(cx, None))
        .field("trusts", PRIVATE_ADDRESSES.to_vec());
    // A proxy that trusts the connector passes on a visitor's forged headers, unless orgform's labels remove them.
    let needs_running = Some(Box::new(Readiness { field: BEHIND, deployment: None }));
    cx.add(Resource { needs_running, ..proxy });
}

/// Lets the record of the owner's deployment say whether its containers have orgform's labels.
pub fn noted(cx: &Cx<'_, '_>, owner: &Address, deployment: Resource) -> Resource {
    let behind = cx.all.desired.resources.get(owner).and_then(|owner| owner.fields.get(BEHIND));
    deployment.optional(BEHIND, behind.cloned())
}

/// Adds the fields from which the driver makes the proxy's labels.
pub fn fields(cx: &Cx<'_, '_>, resource: Resource, sites: &[Site<'_>]) -> Resource {
    let Some(cloudflare) = cx.platform.cloudflare.as_ref().filter(|_| !sites.is_empty()) else {
        return resource;
    };
    let is_guarded = sites.iter().any(|site| site.access.is_some());
    match &cloudflare.origin_ip {
        None => sites.iter().fold(resource.field(BEHIND, "tunnel"), |resource, site| {
            resource.optional(&format!("{PROOF}{}", site.place()), cloudflare::proof(cx, site))
        }),
        Some(_) if !is_guarded => resource,
        Some(address) if address.is_ipv4() => resource.field(ONLY_FROM, "cloudflare"),
        Some(_) => {
            let block = Block::new(
                "over IPv6, Docker may hide who sent a request, so the proxy cannot keep out those that skip Access",
                "set `cloudflare.origin_ip` to the server's IPv4 address, or use `cloudflare.tunnel`",
            );
            resource.field(ONLY_FROM, Expr::Unavailable { block, sensitive: false })
        }
    }
}
