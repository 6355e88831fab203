//! Apps, databases and services.

mod apps;
mod compose;
mod databases;
mod git;
mod networks;
mod services;
mod variables;
mod way_in;

pub use self::compose::Neighbours;
use super::context::Cx;
use super::hosts::{Site, Target};
use super::references::Reach;
use crate::declaration::{Entry, Limits, LocalFile, Located};
use crate::model::kinds::coolify::{APP, DEPLOYMENT, PROJECT, SERVICE};
use crate::model::kinds::registry;
use crate::model::{Address, Description, Expr, Resource, ScopeName, Span};

/// Coolify refuses a shorter name for a project.
const SHORTEST_NAME: usize = 3;

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    scope.apps.iter().for_each(|(key, app)| apps::outputs(cx, key, app));
    scope.databases.iter().for_each(|(key, database)| databases::outputs(cx, key, database));
    scope.services.iter().for_each(|(key, service)| services::outputs(cx, key, service));
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    way_in::proxy(cx);
    networks::check(cx);
    scope.apps.iter().for_each(|(key, app)| apps::resources(cx, key, app));
    scope.databases.iter().for_each(|(key, database)| databases::resources(cx, key, database));
    scope.services.iter().for_each(|(key, service)| services::resources(cx, key, service));
}

/// The deployment that makes the target run.
pub fn deployment(scope: &ScopeName, target: Target<'_>) -> Option<Address> {
    match target {
        Target::App(key) => Some(Address::new(scope, &DEPLOYMENT, format!("apps.{key}"))),
        Target::Service { key, .. } => Some(Address::new(scope, &DEPLOYMENT, format!("services.{key}"))),
        Target::Login => None,
    }
}

/// The app or the service that a site leads to.
pub fn owner(scope: &ScopeName, target: Target<'_>) -> Option<Address> {
    match target {
        Target::App(key) => Some(Address::new(scope, &APP, key)),
        Target::Service { key, .. } => Some(Address::new(scope, &SERVICE, key)),
        Target::Login => None,
    }
}

/// An app, a database or a service, to which other resources belong.
struct Owner {
    address: Address,
    section: &'static str,
    former: Option<String>,
    span: Span,
}

impl Owner {
    /// A resource that goes with the owner. `name` makes its name from the owner's key, old or
    /// new, and the kind's first locator holds the owner's id.
    fn part(
        &self,
        kind: &'static Description,
        declared: &str,
        span: &Span,
        name: impl Fn(&str) -> String,
    ) -> Resource {
        let (section, key) = (self.section, &self.address.name);
        let field = kind.locators.first().copied().unwrap_or_default();
        Resource::new(
            Address::new(&self.address.scope, kind, name(key)),
            format!("{section}.{key}{declared}"),
            span,
        )
        .within(field, &self.address)
        .formerly(self.former.as_deref().map(name))
    }

    fn deployment(&self, feeders: &[Address]) -> Resource {
        self.part(&DEPLOYMENT, "", &self.span, |key| format!("{}.{key}", self.section))
            .fed_by(feeders.iter().chain([&self.address]).cloned())
    }
}

/// An entry's resource with its name, project and server.
fn placed<T>(
    cx: &mut Cx<'_, '_>,
    kind: &'static Description,
    section: &'static str,
    key: &str,
    entry: &Entry<T>,
    server: Option<&Located<String>>,
) -> (Resource, Owner) {
    if cx.platform.coolify.is_none() {
        cx.needs_section("coolify", &format!("`{section}`"), &entry.span);
    }
    let project = project(cx, section, &entry.span);
    let noun = kind.name.trim_start_matches("coolify.");
    let name = cx.remote_name(noun, key, &entry.span);
    let resource = cx
        .entry(kind, section, key, entry)
        .field("name", name.as_str())
        .field("project", project.id())
        .field("server", server_name(cx, server))
        .after([project.clone()]);
    let resource = networks::join(cx, resource, &name, &project, server);
    let former = entry.former();
    let owner = Owner { address: resource.address.clone(), section, former, span: entry.span.clone() };
    (resource, owner)
}

fn project(cx: &mut Cx<'_, '_>, section: &str, span: &Span) -> Address {
    let address = cx.address(&PROJECT, cx.scope.name.as_str());
    let name = format!("{:_<SHORTEST_NAME$}", cx.scope_name());
    cx.add(Resource { on_demand: true, ..Resource::new(address.clone(), section, span).field("name", name) });
    address
}

/// Adds the lookup that shows whether the registry has the image, before anything is stopped for it.
fn look_up(cx: &mut Cx<'_, '_>, user: &mut Resource, image: &Expr) -> Option<Expr> {
    let lookup = registry::lookup(&cx.scope.name, image, &user.declared, &user.span)?;
    let pin = registry::pin(&lookup);
    user.gates.extend(pin.refs().into_iter().cloned());
    cx.add(lookup);
    Some(pin)
}

/// `None` is the only server that Coolify has.
fn server_name(cx: &Cx<'_, '_>, own: Option<&Located<String>>) -> Option<String> {
    own.or_else(|| cx.platform.coolify.as_ref()?.server.as_ref()).map(|name| name.value.clone())
}

fn reach(cx: &Cx<'_, '_>, server: Option<&Located<String>>) -> Reach {
    Reach::Server(server_name(cx, server))
}

fn with_limits(resource: Resource, limits: Option<&Limits>) -> Resource {
    let Some(limits) = limits else { return resource };
    let bound = |limit: String| Some(limit).filter(|limit| limit != "0");
    resource
        .field("limits.memory", limits.memory.as_ref().and_then(|memory| bound(memory.to_string())))
        .field("limits.cpus", limits.cpus.as_ref().and_then(|cpus| bound(cpus.to_string())))
}

fn has_tunnel(cx: &Cx<'_, '_>) -> bool {
    cx.platform.cloudflare.as_ref().is_some_and(|cloudflare| cloudflare.tunnel.is_some())
}

/// The sites as Coolify's domains, in which a port is the container's.
fn domains(
    cx: &mut Cx<'_, '_>,
    sites: &[Site<'_>],
    port: Option<u16>,
    server: Option<&Located<String>>,
) -> Option<Vec<String>> {
    let first = sites.first()?;
    if let (Some(own), Some(main)) = (server, server_name(cx, None))
        && own.value != main
        && has_tunnel(cx)
    {
        let message =
            format!("the tunnel reaches only the server `{main}`, so `{}` can have no hosts", own.value);
        cx.error(&first.span, message, "remove `server` or `hosts`");
    }
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let domain =
        |site: &Site<'_>| format!("https://{}{port}{}", site.host, site.path.as_deref().unwrap_or_default());
    Some(sites.iter().map(domain).collect())
}

/// Coolify writes a file as Base64 inside one shell command, which Linux limits to 128 KiB.
const LARGEST_FILE: usize = 90 * 1024;

/// The file's text, or `None` after reporting that Coolify cannot hold it.
fn text_of<'f>(cx: &mut Cx<'_, '_>, file: &'f LocalFile) -> Option<&'f str> {
    let text = str::from_utf8(&file.bytes).ok().filter(|text| !text.contains('\0'));
    if text.is_none() {
        let message = format!("{} is not UTF-8 text, and Coolify can mount nothing else", file.name);
        cx.error(&file.span, message, "build it into the image");
    } else if file.bytes.len() > LARGEST_FILE {
        let message = format!("{} is over 90 KiB, which is too large for Coolify to write", file.name);
        cx.error(&file.span, message, "build it into the image");
    }
    text
}
