//! The hosts of apps and services.

use std::collections::BTreeMap;

use super::connectors;
use super::deployment::deployment_of;
use super::servers::{far_server, tunnel_server};
use super::way_in::has_tunnel;
use crate::declaration::{Host, HostName, Located, Reference, Text};
use crate::kinds::coolify::{APP, SERVICE, WAY_IN};
use crate::kinds::expand::{Backend, Cx, Site, Target};
use crate::model::Address;

pub fn sites(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    // A pool's servers are ready before any org is on them, so that onboarding needs no apply of the platform.
    let pools =
        cx.platform.coolify.iter().filter(|_| scope.name.is_platform()).flat_map(|it| it.pools.values());
    for server in pools.flat_map(|pool| &pool.servers) {
        far_server(cx, Some(server)).iter().for_each(|server| connectors::need(cx, server));
    }
    for (key, app) in &scope.apps {
        let backend = backend(cx, cx.address(&APP, key).into(), "apps", &app.env, app.server.as_ref());
        claim(cx, &app.hosts, Target::App(key), &backend, app.access.is_some());
        app.redirect_from.iter().for_each(|host| claim_earlier(cx, key, host));
    }
    for (key, service) in &scope.services {
        let owner = cx.address(&SERVICE, key).into();
        let backend = backend(cx, owner, "services", &service.env, service.server.as_ref());
        for (container, served) in &service.hosts {
            claim(cx, &served.hosts, Target::Service { key, container }, &backend, service.access.is_some());
        }
    }
}

/// Whatever the platform runs with the tunnel's token is a connector of that tunnel.
fn backend(
    cx: &mut Cx<'_, '_>,
    owner: Address,
    section: &str,
    env: &BTreeMap<String, Text>,
    server: Option<&Located<String>>,
) -> Backend {
    let deployment = deployment_of(&owner.scope, section, &owner.name);
    let is_token = |used: &Reference| used.path.ends_with(&["tunnel".to_owned(), "token".to_owned()]);
    if owner.scope.is_platform() && env.values().flat_map(Text::references).any(is_token) {
        cx.all.connectors.entry(None).or_default().push(deployment.clone());
        let first = tunnel_server(cx.platform).filter(|_| server.is_none() && far_server(cx, None).is_some());
        if let Some(first) = first {
            let message = format!(
                "the tunnel leads to `{first}`, and its connector `{section}.{}` would run on another server",
                owner.name
            );
            cx.error(&first.span, message, format!("give the connector `server: {first}`"));
        }
    }
    Backend { owner, deployment, ready_field: WAY_IN.behind.name(), far_server: far_server(cx, server) }
}

fn claim<'a>(
    cx: &mut Cx<'_, 'a>,
    hosts: &[Located<Host>],
    target: Target<'a>,
    backend: &Backend,
    is_guarded: bool,
) {
    for host in hosts {
        let Some(name) = cx.full_name(&host.name, &host.span) else { continue };
        let site = Site::new(&cx.scope.name, name, target, &host.span);
        if site.is_wildcard() && !has_tunnel(cx) {
            let hint = "use `cloudflare.tunnel`, or list each host";
            cx.error(&host.span, "without a tunnel, the server has no certificate for a wildcard", hint);
        } else if site.is_wildcard() && is_guarded {
            let message = "a request for a wildcard host could go straight to the server, past Access";
            cx.error(&host.span, message, "list each host, or remove `access`");
        }
        backend.far_server.iter().for_each(|server| connectors::need(cx, server));
        let is_sealed = !site.is_wildcard() && (is_guarded || !cx.scope.firewall.is_empty());
        cx.claim_site(Site {
            path: host.path.clone(),
            backend: Some(backend.clone()),
            is_guarded,
            is_sealed,
            ..site
        });
    }
}

/// After a rename, the earlier host is in a part of the platform's domain that is no longer the org's.
fn claim_earlier<'a>(cx: &mut Cx<'_, 'a>, app: &'a str, host: &Located<Host>) {
    let site = |name| Site::new(&cx.scope.name, name, Target::Redirect(app), &host.span);
    let is_shared = |name: &String| cx.home.domain.iter().any(|domain| site(name.clone()).is_in(domain));
    let name = match &host.name {
        HostName::Full(name) if is_shared(name) => Some(name.clone()),
        name => cx.full_name(name, &host.span),
    };
    if let Some(name) = name {
        cx.claim_site(Site::new(&cx.scope.name, name, Target::Redirect(app), &host.span));
    }
}
