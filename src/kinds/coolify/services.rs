//! A service: its compose file or template, its hosts, its variables and its deployment.

use serde_json::Value as Json;

use super::checks::around_access;
use super::compose::{self, Compose};
use super::deployment::placed;
use super::order::predecessors;
use super::servers::server_name;
use super::stores::Stores;
use super::way_in::{self, domains};
use super::{WRITE, variables};
use crate::declaration::Host;
use crate::declaration::prelude::*;
use crate::kinds::cloudflare::Access;
use crate::kinds::coolify::{IN_PROJECT, InProject, NAMED, Named, ON_SERVER, OnServer, WAY_IN, WayIn};
use crate::kinds::expand::{Consumer, Cx, Site, Target};
use crate::model::{Diagnostic, Docs, Each, End, Resource, Stored, Takeover, Writes, kind};

records! {
    pub struct Service {
        /// The path of a compose file. The local files that it needs are sent with it.
        pub compose: Option<Compose>,
        /// The name of a one-click service, instead of `compose`.
        pub r#type: Option<Located<String>>,
        /// The public addresses, by container.
        pub hosts: BTreeMap<String, ContainerHosts>,
        /// Variables for the compose file.
        #[schemars(extend("type" = ["object", "array"]))]
        pub env: BTreeMap<String, Text> where EnvName,
        /// What must work before the service is changed or deployed, such as `jobs.migrate`.
        pub after: Vec<Located<String>>,
        /// Puts Cloudflare Access in front of every host.
        pub access: Option<Access>,
        /// The name of a Coolify server, if not the default one.
        pub server: Option<Located<String>>,
    }

    #[schemars(extend("type" = ["object", "string"]))]
    pub struct ContainerHosts with span {
        /// `@`, labels or full names, each perhaps with a `/path`.
        pub hosts: Vec<Located<Host>>,
        /// The port that the container listens on.
        pub port: Option<Located<u16>> [1..=65535],
    }
}

impl Rules for Service {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("compose", "type");
        fields.needs("access", "hosts");
        fields.not_left_empty("access", "`emails` or `domains`");
    }

    fn check_values(&mut self, cx: &mut Context) {
        let Some(compose) = &mut self.compose else { return };
        compose.complete(&self.env, cx);
        for (name, hosts) in &self.hosts {
            let Some(container) = compose.containers.get(name) else {
                let known = Vec::from_iter(compose.containers.keys().map(String::as_str));
                let error = Diagnostic::error(format!("{} has no container `{name}`", compose.file.name));
                cx.report(
                    error.at(&hosts.span).hint(format!("it has: {}", known.join(", "))).suggest(name, known),
                );
                continue;
            };
            if compose.is_database(name) {
                let message = format!("Coolify takes `{name}` for a database, and gives it no hosts");
                cx.error(
                    &hosts.span,
                    message,
                    "publish its port, or give it a `healthcheck` that uses curl or wget",
                );
            }
            let port = hosts.port.as_ref().map(|port| port.value);
            for (access, published) in
                self.access.iter().flat_map(|access| container.published.iter().map(move |it| (access, it)))
            {
                if published.exposes(port) {
                    let what =
                        port.map_or_else(|| format!("a port of `{name}`"), |port| format!("port {port}"));
                    cx.report(around_access(&what, &published.span, access));
                }
            }
        }
    }
}

impl Rules for ContainerHosts {
    const SHORTHAND: Option<&'static str> = Some("hosts");

    fn check_fields(fields: &mut Fields) {
        fields.require("hosts", "");
    }
}

kind! {
    pub const SERVICE: ServiceKind = "coolify.service" {
        docs: Docs {
            summary: "A compose file with the files that it mounts, or a one-click service",
            example: "sfu",
            permissions: WRITE,
        },
        end: End::LosesData,
        takeover: Takeover::Succeeds,
        writes: Writes { deletes_later: true, ..Writes::DUPLICATING },
    }
    shares NAMED: Named { name => [Locates, Inert], besides => [Uncompared, Inert], }
    shares ON_SERVER: OnServer { server => [Replaces, Inert], }
    shares IN_PROJECT: InProject { project => [Inert], network => [Uncompared, Inert], }
    shares WAY_IN: WayIn {}
    fields {
        /// The name of a one-click service.
        template: String = "type" => [Replaces],
        /// The digest of the compose file.
        compose: String,
        /// The same file, with one member for each setting, for a plan to show.
        outline: Each<Json> = "compose." => [Unreadable, Inert],
        /// The digest of each mounted file, by `CONTAINER:PATH`.
        files: Each<String> = "files.",
        /// The domains of each container.
        hosts: Each<Vec<String>> = "hosts.",
        shared_network: bool,
        stores: Stored<Stores> => [Uncompared, Inert],
        /// Those of [`USUAL_PROXY_PORTS`] that the service publishes.
        proxy_ports: Vec<String> => [Uncompared, Inert],
    }
    notes {
        /// Coolify rewrites a compose file, so the digest of what was sent is noted with that of what came back.
        compose_sent: String,
        compose_stored: String,
    }
}

/// What Coolify's proxy publishes, unless its configuration was changed.
pub const USUAL_PROXY_PORTS: [&str; 4] = ["80:80", "443:443", "443:443/udp", "8080:8080"];

/// The names of a service's attachments. Coolify takes a file's content only from a mount in the long form,
/// and keeps `:ro` only in the short form, so the one compose file is sent before the other.
pub const COMPOSE_WITH_FILES: &str = "compose with files";

pub const COMPOSE: &str = "compose";

/// Stands in a compose file for the name of the scope's network.
pub const SCOPE_NETWORK: &str = "orgform-network-of-the-scope";

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, service: &Service) {
    for container in service.hosts.keys() {
        cx.define_urls(&format!("services.{key}.{container}"), Target::Service { key, container });
    }
}

pub fn resources<'a>(cx: &mut Cx<'_, 'a>, key: &'a str, service: &'a Entry<Service>) {
    let server = service.server.as_ref();
    let (resource, owner) = placed(cx, &SERVICE, "services", key, service, server);
    let mut resource = resource.after(predecessors(cx, &service.after));
    let mut url = None;
    for (container, served) in &service.hosts {
        let target = Target::Service { key, container };
        url = url.or_else(|| cx.named_sites(target).first().map(Site::url));
        let sites = cx.served_sites(target);
        let port = served.port.as_ref().map(|port| port.value);
        resource = resource.field(SERVICE.hosts.at(container), domains(&sites, port));
        resource = way_in::fields(cx, resource, &sites, container, port);
    }
    if let Some(compose) = &service.compose {
        resource = compose::fields(cx, resource, service, compose);
    }
    let shared = service.env.values().any(|text| cx.is_internal(text));
    let behind = resource.get(WAY_IN.behind).cloned();
    cx.add(
        resource
            .field(SERVICE.template, service.r#type.as_ref().map(|name| name.to_lowercase()))
            .field(SERVICE.shared_network, shared.then_some(true)),
    );
    let consumer =
        Consumer { url, server: server_name(cx, server), ..Consumer::new(owner.section, key, service) };
    let mut feeders = variables::resources(cx, &owner, &consumer, &service.env, &BTreeMap::new());
    for (name, (written, text)) in service.compose.iter().flat_map(compose::carriers) {
        feeders.push(variables::from_file(cx, &owner, &consumer, &name, written, text));
    }
    let caution = Some("a service's containers stop first, so it is down until the new ones run".to_owned());
    let deployment = owner.deployment(&feeders, behind);
    cx.add(Resource { caution: caution.filter(|_| cx.scope.stopped().is_none()), ..deployment });
}
