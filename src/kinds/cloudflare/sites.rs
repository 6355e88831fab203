//! What leads a request to a host: its zone, its DNS record and its rule in the tunnel.

use std::collections::BTreeMap;

use super::tunnel::{add_rule, tunnel};
use super::zone::{in_zone, zone_holding};
use super::{CUSTOM_HOSTNAME, DNS_RECORD, INGRESS, ZONE, ZoneKind, access, dns, firewall};
use crate::kinds::Scope;
use crate::kinds::expand::{Cx, Site, is_within};
use crate::model::{Address, At, Diagnostic, Expr, Resource, Span, Succession};

/// The zone through which requests for one of the scope's hosts come.
pub fn zone_of_host(cx: &Cx<'_, '_>, host: &str) -> Option<At<ZoneKind>> {
    let holds = |scope: &&Scope| scope.domain.as_ref().is_some_and(|domain| is_within(host, domain));
    zone_holding(cx, [cx.scope, cx.home].into_iter().find(holds).or(cx.is_custom(host).then_some(cx.home))?)
}

/// Tells each of the scope's sites how requests reach it.
pub fn route_sites(cx: &mut Cx<'_, '_>) {
    let mut sites = cx.sites();
    for site in &mut sites {
        let Some(zone) = zone_of_host(cx, &site.host) else { continue };
        let custom = site.is_custom.then(|| cx.address(&CUSTOM_HOSTNAME, &site.host));
        site.gate =
            Some(custom.as_ref().map_or(zone.output(ZONE.active), |it| it.output(CUSTOM_HOSTNAME.active)));
        site.routing.push(custom.map_or_else(|| cx.address(&DNS_RECORD, &site.host).into(), Address::from));
        site.routing.extend(tunnel(cx, None).map(|_| cx.address(&INGRESS, site.place()).into()));
        site.zone = Some(zone.into());
    }
    cx.all.sites.insert(cx.scope.name.clone(), sites);
}

/// What must exist before `host` resolves, and stay until it no longer does.
pub fn guards(cx: &Cx<'_, '_>, host: &str) -> Vec<Address> {
    let is_served = cx.sites().iter().any(|site| site.host == host) && !cx.scope.is_archived();
    [access::guards(cx, host), if is_served { firewall::guards(cx, host) } else { Vec::new() }].concat()
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let (sites, mut firsts) = (cx.sites(), BTreeMap::<&str, &Site<'_>>::new());
    for site in &sites {
        let Some(zone) = &site.zone else { continue };
        // A rule without a path takes the requests of all the host's sites, so each waits for all.
        let guards = guards(cx, &site.host);
        add_rule(cx, site, &guards);
        if let Some(first) = firsts.get(site.host.as_str()) {
            if first.far_server() != site.far_server() {
                let error = Diagnostic::error(format!("{} can lead to only one server", site.host));
                let error = error.at(&site.span).also(&first.span, "this is on another");
                cx.report(error.hint("put both on one server, or give them different hosts"));
            }
            continue;
        }
        firsts.insert(&site.host, site);
        if !site.is_custom
            && cx.claim(dns::NAME, &site.host, &site.span)
            && let Some((kind, content)) = destination(cx, site.far_server(), &site.span)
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

/// The type and the content of a record that leads to a server.
pub fn destination(
    cx: &mut Cx<'_, '_>,
    far_server: Option<&str>,
    span: &Span,
) -> Option<(&'static str, Expr)> {
    if let Some(tunnel) = tunnel(cx, far_server) {
        return Some(("CNAME", Expr::Concat(vec![tunnel.id().into(), ".cfargotunnel.com".into()])));
    }
    let Some(ip) = &cx.platform.cloudflare.as_ref()?.origin_ip else {
        let hint = "set `cloudflare.tunnel` or `cloudflare.origin_ip` in platform.yaml";
        cx.error(span, "Cloudflare has nowhere to send this host's requests", hint);
        return None;
    };
    Some((if ip.is_ipv4() { "A" } else { "AAAA" }, ip.to_string().into()))
}
