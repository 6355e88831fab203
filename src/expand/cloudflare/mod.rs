//! Zones, records, the tunnel, Access, rate limits, Workers and buckets.

mod access;
mod dns;
mod rate_limits;
mod sites;
mod workers;

pub use access::hold_back_deployments;
pub use sites::{proof, routing, succession, zone_active};

use super::context::Cx;
use crate::declaration::{RecordType, Scope};
use crate::model::kinds::cloudflare::{TUNNEL, ZONE};
use crate::model::{Address, Resource, ScopeName, Span};

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    if let Some((tunnel, _)) = tunnel(cx).filter(|_| cx.scope.name.is_platform()) {
        cx.define("tunnel.id", tunnel.id());
        cx.define("tunnel.token", tunnel.secret("token"));
    }
    if let Some(zone) = own_zone(cx) {
        cx.define("zone.name_servers", zone.output("name_servers"));
    }
    workers::outputs(cx);
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    if cx.platform.cloudflare.is_none() {
        return refuse(cx);
    }
    if let Some((tunnel, span)) = tunnel(cx).filter(|_| cx.scope.name.is_platform()) {
        let name = tunnel.name.clone();
        cx.add(Resource::new(tunnel, "cloudflare.tunnel", &span).field("name", name));
    }
    access::resources(cx);
    sites::resources(cx);
    if let Some((zone, domain)) = own_zone(cx).zip(cx.scope.domain.as_ref()) {
        if zone.scope == cx.scope.name {
            cx.add(Resource::new(zone.clone(), "domain", &domain.span).field("name", domain.as_str()));
        }
        dns::resources(cx, &zone, domain);
        rate_limits::resources(cx, &zone);
    }
    workers::resources(cx);
}

/// Reports each part of the scope that cannot do without Cloudflare.
fn refuse(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    let firsts = [
        ("`dns`", scope.dns.first().map(|record| &record.span)),
        ("a rate limit", scope.rate_limits.values().next().map(|limit| &limit.span)),
        ("a Worker", scope.workers.values().next().map(|worker| &worker.span)),
        ("a bucket", scope.buckets.values().next().map(|bucket| &bucket.span)),
        ("a KV namespace", scope.kv.values().next().map(|namespace| &namespace.span)),
        ("`access`", cx.sites().into_iter().find_map(|site| site.access).map(|access| &access.span)),
    ];
    for (what, span) in firsts {
        span.into_iter().for_each(|span| cx.needs_section("cloudflare", what, span));
    }
}

fn zone(owner: &ScopeName, domain: &str) -> Address {
    Address::new(owner, &ZONE, domain)
}

pub fn own_zone(cx: &Cx<'_, '_>) -> Option<Address> {
    zone_holding(cx, cx.scope)
}

/// The zone that takes the records of a scope's `domain`. Cloudflare gives a subdomain a zone of its own only
/// on its Enterprise plan, so one inside another scope's domain has none, unless it is delegated or has one already.
pub fn zone_holding(cx: &Cx<'_, '_>, scope: &Scope) -> Option<Address> {
    cx.platform.cloudflare.as_ref()?;
    let domain = scope.domain.as_ref()?.as_str();
    let own = zone(&scope.name, domain);
    let mut parents = domain.match_indices('.').filter_map(|(dot, _)| domain.get(dot + 1..));
    let Some((above, outer)) = parents.find_map(|parent| cx.all.domains.get_key_value(parent)) else {
        return Some(own);
    };
    let is_delegated =
        outer.dns.iter().any(|it| *it.r#type == RecordType::Ns && it.name.in_zone(above) == domain);
    if is_delegated || cx.all.inputs.departed.contains(&own) { Some(own) } else { zone_holding(cx, outer) }
}

/// The platform's tunnel, and where it is declared.
fn tunnel(cx: &Cx<'_, '_>) -> Option<(Address, Span)> {
    let declared = cx.platform.cloudflare.as_ref()?.tunnel.as_ref()?;
    Some((Address::new(&cx.home.name, &TUNNEL, cx.platform.name.as_str()), declared.span.clone()))
}

pub fn in_zone(resource: Resource, zone: &Address) -> Resource {
    resource.field("zone", zone.name.as_str()).after([zone.clone()])
}
