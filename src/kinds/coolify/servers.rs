//! Which server each thing runs on: its own, its org's, the one that its org has in a pool, or the default one.

use super::checks::check_distinct;
use super::{ON_SERVER, OnServer};
use crate::declaration::prelude::*;
use crate::kinds::Platform;
use crate::kinds::expand::Cx;
use crate::model::{Diagnostic, Docs, Resource, Writes, kind};

records! {
    pub struct Pool {
        /// The names of Coolify servers. Where several have equally few orgs, a new one goes to the first.
        pub servers: Vec<Located<String>>,
        /// How many orgs each of the servers takes. Default: any number.
        pub max_orgs: Option<Located<u32>> [0..=1_000_000],
    }
}

impl Rules for Pool {
    fn check_fields(fields: &mut Fields) {
        fields.require("servers", "");
    }

    fn check_values(&mut self, cx: &mut Context) {
        check_distinct("server", self.servers.iter().map(|server| (server.to_string(), &server.span)), cx);
    }
}

kind! {
    pub const PLACEMENT: PlacementKind = "coolify.placement" {
        docs: Docs {
            summary: "The server that an org has in its `pool`. Only state holds it",
            example: "server",
            permissions: "None",
        },
        writes: Writes::UNIQUE,
    }
    shares ON_SERVER: OnServer {}
    fields {
        pool: String,
    }
}

/// The server that the platform's first tunnel leads to, if it is named.
pub fn tunnel_server(platform: &Platform) -> Option<&Located<String>> {
    let own = platform.cloudflare.as_ref()?.tunnel.as_ref()?.server.as_ref();
    own.or(platform.coolify.as_ref()?.server.as_ref())
}

fn default_server<'a>(cx: &Cx<'_, 'a>) -> Option<&'a str> {
    Some(cx.platform.coolify.as_ref()?.server.as_ref()?.as_str())
}

fn pool<'a>(cx: &Cx<'_, 'a>) -> Option<&'a Entry<Pool>> {
    cx.platform.coolify.as_ref()?.pools.get(cx.scope.pool.as_ref()?.as_str())
}

/// Until state is read, an org counts as being on the server of its pool from which the least is in reach.
fn pooled<'a>(cx: &Cx<'_, 'a>) -> Option<&'a str> {
    let servers = pool(cx)?.servers.iter().map(|server| server.as_str());
    let chosen = cx.all.inputs.placements.get(&cx.scope.name).map(String::as_str);
    chosen.or_else(|| servers.min_by_key(|server| Some(*server) == default_server(cx)))
}

/// `None` is the only server that Coolify has.
pub fn server_name(cx: &Cx<'_, '_>, own: Option<&Located<String>>) -> Option<String> {
    let named = own.or(cx.scope.server.as_ref()).map(|name| name.as_str());
    named.or_else(|| pooled(cx)).or_else(|| default_server(cx)).map(str::to_owned)
}

/// The server, where it needs a tunnel of its own.
pub fn far_server(cx: &Cx<'_, '_>, own: Option<&Located<String>>) -> Option<String> {
    let first = tunnel_server(cx.platform)?;
    server_name(cx, own).filter(|name| *name != first.value)
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    let Some(asked) = scope.pool.as_ref().or(scope.server.as_ref()).filter(|_| !scope.name.is_platform())
    else {
        return;
    };
    let Some(coolify) = &cx.platform.coolify else {
        return cx.needs_section("coolify", "a server", &asked.span);
    };
    check_way_in(cx, asked);
    let Some(name) = &scope.pool else { return };
    let Some(pool) = pool(cx) else {
        if !cx.home.is_broken(&format!("coolify.pools.{name}")) {
            let error = Diagnostic::error(format!("there is no pool `{name}`")).at(&name.span);
            cx.report(
                error
                    .hint("declare it under `coolify.pools` in platform.yaml")
                    .suggest(name, coolify.pools.keys()),
            );
        }
        return;
    };
    if let Some(own) = scope.server.as_ref().filter(|own| pool.servers.iter().all(|it| it.value != own.value))
    {
        let error = Diagnostic::error(format!("`{own}` is not a server of the pool `{name}`")).at(&own.span);
        cx.report(
            error.also(&name.span, "the org's pool").hint("name one of its servers, or write `pool: null`"),
        );
    }
    let placement = Resource::new(cx.address(&PLACEMENT, "server"), "pool", &name.span)
        .field(PLACEMENT.pool, name.as_str())
        .field(ON_SERVER.server, server_name(cx, None));
    cx.add(placement);
}

/// Reports an org whose hosts might lead to another server than its own.
fn check_way_in(cx: &mut Cx<'_, '_>, asked: &Located<String>) {
    let has_hosts = cx.sites().iter().any(|site| site.backend.is_some());
    let Some(cloudflare) = cx.platform.cloudflare.as_ref().filter(|_| has_hosts) else { return };
    if cloudflare.tunnel.is_some() && tunnel_server(cx.platform).is_none() {
        let hint = "set `coolify.server` in platform.yaml to the server of its connector";
        cx.error(&asked.span, "nothing says which server the platform's tunnel leads to", hint);
    } else if cloudflare.origin_ip.is_some() && server_name(cx, None).as_deref() != default_server(cx) {
        let message =
            "`cloudflare.origin_ip` leads only to the default server, so this org's hosts would not answer";
        cx.error(&asked.span, message, "use `cloudflare.tunnel`, which gives each server a tunnel");
    }
}
