//! What leads a request to a host: its zone, its DNS record and its rule in the tunnel.

use std::collections::BTreeSet;

use super::tunnel::{add_rule, tunnel};
use super::zone::{in_zone, zone_holding};
use super::{access, dns};
use crate::kinds::Scope;
use crate::kinds::cloudflare::{DNS_RECORD, INGRESS, ZONE};
use crate::kinds::expand::{Cx, Site};
use crate::model::{Expr, Resource, Succession};

/// Tells each of the scope's sites how requests reach it.
pub fn route_sites(cx: &mut Cx<'_, '_>) {
    let mut sites = cx.sites();
    for site in &mut sites {
        let holds = |scope: &&Scope| scope.domain.as_ref().is_some_and(|domain| site.is_in(domain));
        let owner = [cx.scope, cx.home].into_iter().find(holds);
        let Some(zone) = owner.and_then(|owner| zone_holding(cx, owner)) else { continue };
        site.routing.push(cx.address(&DNS_RECORD, &site.host).into());
        site.routing.extend(tunnel(cx).map(|_| cx.address(&INGRESS, site.place()).into()));
        (site.gate, site.zone) = (Some(zone.output(ZONE.active)), Some(zone.into()));
    }
    cx.all.sites.insert(cx.scope.name.clone(), sites);
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let mut hosts = BTreeSet::new();
    for site in cx.sites() {
        let Some(zone) = &site.zone else { continue };
        // A rule without a path takes the requests of all the host's sites, so each waits for all.
        let guards = access::guards(cx, &site.host);
        add_rule(cx, &site, &guards);
        if hosts.insert(site.host.clone())
            && cx.claim(dns::NAME, &site.host, &site.span)
            && let Some((kind, content)) = destination(cx, &site)
        {
            let record = Resource::new(cx.address(&DNS_RECORD, &site.host), site.declared(), &site.span)
                .field(DNS_RECORD.name, site.host.as_str())
                .field(DNS_RECORD.kind, kind)
                .field(DNS_RECORD.content, content)
                .field(DNS_RECORD.proxied, true);
            let succession = Succession { sharing: Some(DNS_RECORD.proxied.name()), ..site.succession() };
            cx.add(in_zone(record, zone).after(guards).succeeding(succession));
        }
    }
}

/// The type and the content of a host's record.
fn destination(cx: &mut Cx<'_, '_>, site: &Site<'_>) -> Option<(&'static str, Expr)> {
    if let Some(tunnel) = tunnel(cx) {
        return Some(("CNAME", Expr::Concat(vec![tunnel.id().into(), ".cfargotunnel.com".into()])));
    }
    let Some(ip) = &cx.platform.cloudflare.as_ref()?.origin_ip else {
        let hint = "set `cloudflare.tunnel` or `cloudflare.origin_ip` in platform.yaml";
        cx.error(&site.span, "Cloudflare has nowhere to send this host's requests", hint);
        return None;
    };
    Some((if ip.is_ipv4() { "A" } else { "AAAA" }, ip.to_string().into()))
}
