//! What leads a request to a host: its DNS record and its rule in the tunnel.

use std::collections::BTreeSet;

use super::{access, dns, in_zone, tunnel, zone};
use crate::expand::context::Cx;
use crate::expand::coolify;
use crate::expand::hosts::{Site, Target};
use crate::model::kinds::cloudflare::{DNS_RECORD, INGRESS};
use crate::model::kinds::coolify::way_in::BEHIND;
use crate::model::{Address, Expr, Readiness, Ref, Resource, Succession};

pub fn zone_of(site: &Site<'_>) -> Option<Address> {
    site.zone.as_ref().map(|(owner, domain)| zone(owner, domain))
}

/// The output that the site's zone withholds until it is active.
pub fn zone_active(site: &Site<'_>) -> Option<Ref> {
    Some(zone_of(site)?.output("active"))
}

/// The DNS record and the ingress rule that lead to the site.
pub fn routing(cx: &Cx<'_, '_>, site: &Site<'_>) -> Vec<Address> {
    let record = Address::new(&site.scope, &DNS_RECORD, &site.host);
    let rule = tunnel(cx).map(|_| Address::new(&site.scope, &INGRESS, site.place()));
    [record].into_iter().chain(rule).filter(|_| site.zone.is_some()).collect()
}

/// The `Host` header by which the proxy knows that a request for a guarded site came through the tunnel.
///
/// It is the one header that a tunnel's rule can set. The secret stands in the place of a port, which the
/// proxy's routers ignore, so the rule can change before the container does. It follows from the tunnel's
/// token, whose holder could read it in the rules anyway.
pub fn proof(cx: &Cx<'_, '_>, site: &Site<'_>) -> Option<Expr> {
    let (tunnel, _) = tunnel(cx).filter(|_| site.access.is_some())?;
    let secret = Expr::Concat(vec![tunnel.secret("token").into(), format!(" {}", site.place()).into()]);
    Some(Expr::Concat(vec![format!("{}:", site.host).into(), Expr::Digits(Box::new(secret))]))
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let mut hosts = BTreeSet::new();
    for site in cx.sites() {
        let Some(zone) = zone_of(&site) else { continue };
        // A rule without a path takes the requests of all the host's sites, so each waits for all.
        let guards = access::guards(cx, &site.host);
        if let Some((tunnel, _)) = tunnel(cx) {
            let rule = Resource::new(cx.address(&INGRESS, site.place()), site.declared(), &site.span)
                .field("tunnel", tunnel.id())
                .field("hostname", site.host.as_str())
                .field("path", site.path.clone())
                .field("service", origin(cx, site.target))
                .optional("proof", proof(cx, &site));
            // The proof is sent only to what has been told to expect it.
            let owner = coolify::owner(&site.scope, site.target).filter(|_| site.access.is_some());
            // A container without orgform's labels would be shown it, and one with them asks for it once deployed.
            let deployment = coolify::deployment(&site.scope, site.target).filter(|_| site.access.is_some());
            let needs_running =
                deployment.map(|it| Box::new(Readiness { field: BEHIND, deployment: Some(it) }));
            let rule = rule.after(guards.clone()).after(owner).succeeding(succession(cx, &site));
            cx.add(Resource { needs_running, ..rule });
        }
        if hosts.insert(site.host.clone())
            && cx.claim(dns::NAME, &site.host, &site.span)
            && let Some((kind, content)) = destination(cx, &site)
        {
            let record = Resource::new(cx.address(&DNS_RECORD, &site.host), site.declared(), &site.span)
                .field("name", site.host.as_str())
                .field("type", kind)
                .field("content", content)
                .field("proxied", true);
            let succession = Succession { sharing: &["proxied"], ..succession(cx, &site) };
            cx.add(in_zone(record, &zone).after(guards).succeeding(succession));
        }
    }
}

/// A host that leaves the scope stays until this one answers.
pub fn succession(cx: &Cx<'_, '_>, site: &Site<'_>) -> Succession {
    let with = routing(cx, site).into_iter().chain(coolify::deployment(&site.scope, site.target)).collect();
    Succession { sharing: &[], with, once: zone_active(site) }
}

/// The type and the content of a host's record.
fn destination(cx: &mut Cx<'_, '_>, site: &Site<'_>) -> Option<(&'static str, Expr)> {
    if let Some((tunnel, _)) = tunnel(cx) {
        return Some(("CNAME", Expr::Concat(vec![tunnel.id().into(), ".cfargotunnel.com".into()])));
    }
    let Some(ip) = &cx.platform.cloudflare.as_ref()?.origin_ip else {
        let hint = "set `cloudflare.tunnel` or `cloudflare.origin_ip` in platform.yaml";
        cx.error(&site.span, "Cloudflare has nowhere to send this host's requests", hint);
        return None;
    };
    Some((if ip.is_ipv4() { "A" } else { "AAAA" }, ip.to_string().into()))
}

/// Where the connector sends a site's requests.
fn origin(cx: &mut Cx<'_, '_>, target: Target<'_>) -> Option<Expr> {
    let platform = cx.platform;
    let login = platform.zitadel.as_ref().and_then(|zitadel| zitadel.login_origin.as_ref());
    let text = login.filter(|_| target == Target::Login).or(platform
        .cloudflare
        .as_ref()?
        .tunnel
        .as_ref()
        .map(|tunnel| &tunnel.origin))?;
    let origin = cx.at_home().plain_text(text, None);
    let Some(constant) = origin.constant().map(|value| value.expose_text()) else { return Some(origin) };
    let constant = constant.trim_end_matches('/');
    let is_origin = constant.split_once("://").is_some_and(|(_, address)| !address.contains(['/', '?', ' ']));
    if !is_origin && !constant.starts_with("unix") {
        let hint = "write a scheme, a host and perhaps a port, such as `http://coolify-proxy:80`";
        cx.error(&text.span, "a tunnel cannot send requests to this address", hint);
    }
    Some(constant.into())
}
