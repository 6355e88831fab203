//! The platform's tunnel, one more for each further server, and a tunnel's rule for each host.

use super::{CUSTOM_HOSTNAME, DNS_RECORD};
use crate::declaration::prelude::*;
use crate::kinds::expand::{Cx, Site, Target, server_label};
use crate::model::{
    Address, At, Docs, Expr, Readiness, Releasable, Resource, Secret, Succession, Writes, kind,
};

records! {
    pub struct Tunnel with span {
        /// Where the connector sends requests, such as `http://coolify-proxy:80`.
        pub origin: Text,
        /// The server that this tunnel leads to. Each other server gets its own. Default: `coolify.server`.
        pub server: Option<Located<String>>,
    }
}

impl Rules for Tunnel {}

kind! {
    pub const TUNNEL: TunnelKind = "cloudflare.tunnel" {
        docs: Docs {
            summary: "The platform's tunnel, or that of a further server",
            example: "northwind",
            permissions: "Cloudflare Tunnel Write",
        },
        writes: Writes::UNIQUE,
        renews: &[TUNNEL.token.name()],
        release: &TUNNEL,
    }
    fields { name: String => [Locates], }
    outputs {
        token: Secret,
        /// What the proofs of guarded hosts follow from. It is the first token, and outlives a routine rotation.
        proof_seed: Secret,
    }
}

impl Releasable for TunnelKind {
    fn renewal_warning(&self, after_leak: bool) -> Option<&'static str> {
        Some(match after_leak {
            true => {
                "every host is down until the connector is redeployed; the next `apply` then renews the secret of each host behind Access"
            }
            false => {
                "a connector that runs with the old token stays connected; after a leak, add --revoke-first"
            }
        })
    }
}

kind! {
    pub const INGRESS: IngressKind = "cloudflare.ingress" {
        docs: Docs {
            summary: "The tunnel's rule for one host, or for a path on it",
            example: "app.acme.example",
            permissions: "Cloudflare Tunnel Write",
        },
        writes: Writes { lease: Some("tunnel"), ..Writes::UNIQUE },
    }
    fields {
        tunnel: String => [Locates, Replaces, Batches],
        hostname: String => [Locates],
        path: String => [Locates],
        service: String,
        /// The `Host` header to send for a guarded host.
        proof: Secret,
    }
}

/// Where the connectors that orgform runs send requests.
const PROXY: &str = "http://coolify-proxy:80";

pub fn tunnel(cx: &Cx<'_, '_>, far_server: Option<&str>) -> Option<At<TunnelKind>> {
    let server = far_server.map(|name| format!(".{}", server_label(name))).unwrap_or_default();
    declared(cx).map(|_| At::new(&cx.home.name, &TUNNEL, format!("{}{server}", *cx.platform.name)))
}

/// The output that holds the token of a further server's tunnel.
pub fn token_path(server: &str) -> String {
    format!("tunnel.servers.{}.token", server_label(server))
}

fn declared<'a>(cx: &Cx<'_, 'a>) -> Option<&'a Tunnel> {
    cx.platform.cloudflare.as_ref()?.tunnel.as_ref()
}

pub fn outputs(cx: &mut Cx<'_, '_>) {
    let Some(first) = tunnel(cx, None).filter(|_| cx.scope.name.is_platform()) else { return };
    cx.define("tunnel.id", first.id());
    cx.define("tunnel.token", first.output(TUNNEL.token));
    for server in cx.far_servers() {
        cx.define(token_path(&server), tunnel(cx, Some(&server)).map(|it| it.output(TUNNEL.token)));
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let Some(declared) = declared(cx).filter(|_| cx.scope.name.is_platform()) else { return };
    for server in [None].into_iter().chain(cx.far_servers().into_iter().map(Some)) {
        let Some(tunnel) = tunnel(cx, server.as_deref()) else { return };
        let name = tunnel.name.clone();
        cx.add(Resource::new(tunnel, "cloudflare.tunnel", &declared.span).field(TUNNEL.name, name));
    }
}

/// Adds the site's rule, which waits for the `guards` of its host.
pub fn add_rule(cx: &mut Cx<'_, '_>, site: &Site<'_>, guards: &[Address]) {
    let Some(tunnel) = tunnel(cx, site.far_server()) else { return };
    let rule = Resource::new(cx.address(&INGRESS, site.place()), site.declared(), &site.span)
        .field(INGRESS.tunnel, tunnel.id())
        .field(INGRESS.hostname, site.host.as_str())
        .field(INGRESS.path, site.path.clone())
        .field(INGRESS.service, origin(cx, site))
        .optional(INGRESS.proof, proof(cx, site));
    // The proof is sent only to an app that has been told to expect it. A container without orgform's labels
    // would be shown the proof, and one with them asks for it as soon as it is deployed.
    let guarded = site.backend.as_ref().filter(|_| site.is_sealed);
    let needs_running = guarded
        .map(|it| Box::new(Readiness { field: it.ready_field, deployment: Some(it.deployment.clone()) }));
    let rule = rule.after(guards.to_vec()).after(guarded.map(|it| it.owner.clone()));
    let mut rule = rule.after(cx.connectors(site).filter(|_| site.far_server().is_some()));
    rule.gates.extend(site.gate.clone().filter(|_| site.is_custom));
    // A customer may take weeks, which must not hold back the removal of a host that the app can do without.
    let has_other = cx.sites_of(site.target).iter().any(|other| !other.is_custom);
    if !site.is_custom || !has_other {
        let pointer = if site.is_custom { DNS_RECORD.description() } else { CUSTOM_HOSTNAME.description() };
        rule = rule.succeeding(Succession {
            also_from: vec![pointer.name, super::REDIRECT.description().name],
            ..site.succession()
        });
    }
    cx.add(Resource { needs_running, create_first: true, ..rule });
}

/// The `Host` header by which the proxy knows that a request for a guarded site came through the tunnel.
///
/// It is the one header that a tunnel's rule can set. The secret stands in the place of a port, which the
/// proxy's routers ignore, so the rule can change before the container does. It follows from a
/// token of the tunnel, whose holder could read it in the rules anyway.
pub fn proof(cx: &Cx<'_, '_>, site: &Site<'_>) -> Option<Expr> {
    let tunnel = tunnel(cx, site.far_server()).filter(|_| site.is_sealed)?;
    let secret =
        Expr::Concat(vec![tunnel.output(TUNNEL.proof_seed).into(), format!(" {}", site.place()).into()]);
    Some(Expr::Concat(vec![format!("{}:", site.host).into(), Expr::Digits(Box::new(secret))]))
}

/// Where the connector sends a site's requests.
fn origin(cx: &mut Cx<'_, '_>, site: &Site<'_>) -> Option<Expr> {
    let target = site.target;
    match target {
        // A Worker answers before the tunnel is asked.
        Target::Redirect(_) => return Some("http_status:404".into()),
        _ if cx.scope.stopped().is_some() => return Some("http_status:503".into()),
        _ if site.far_server().is_some() => return Some(PROXY.into()),
        _ => {}
    }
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
