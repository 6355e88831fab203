//! A server's proxy: its configuration, its restarts, and the way of a request through it.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Coolify;
use super::containers::Container;
use super::input::{Call, Rule, strict};
use super::instance::Server;
use super::jobs::Work;
use super::replies::{Outcome, answer, done};
use super::row::{Columns, row};
use super::traefik::{Arrival, Stop, covers};

const TRUSTED: &str = "--entrypoints.http.forwardedheaders.trustedips=";

/// The container that answers a request to a public host.
#[derive(Debug, Clone)]
pub struct Served {
    pub name: String,
    pub server: String,
    /// The uuid of the app or the service, if the container has volumes.
    pub store: Option<String>,
    pub image_or_commit: String,
    pub env: BTreeMap<String, String>,
    /// The request's headers, as the container sees them.
    pub headers: BTreeMap<String, String>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Proxy {
    pub is_caddy: bool,
    /// The compose file, where it is no longer the first one.
    saved: Option<String>,
    /// The arguments of the running proxy, where it has been restarted.
    running: Option<Vec<String>>,
    is_down: bool,
    restarts: usize,
}

/// The compose file that Coolify generates, which names the networks of that moment.
fn generated<'n>(networks: impl Iterator<Item = &'n str>) -> String {
    let (declared, joined): (String, String) = networks
        .map(|name| (format!("  {name}:\n    external: true\n"), format!("      - {name}\n")))
        .unzip();
    format!(
        "name: coolify-proxy
networks:
{declared}services:
  traefik:
    container_name: coolify-proxy
    image: 'traefik:v3.6'
    networks:
{joined}    ports:
      - '80:80'
      - '443:443'
      - '443:443/udp'
      - '8080:8080'
    command:
      - '--ping=true'
      - '--ping.entrypoint=http'
      - '--entrypoints.http.address=:80'
      - '--entrypoints.https.address=:443'
      - '--entrypoints.http.http.encodequerysemicolons=true'
      - '--entrypoints.https.http.encodequerysemicolons=true'
      - '--certificatesresolvers.letsencrypt.acme.httpchallenge=true'
      - '--certificatesresolvers.letsencrypt.acme.httpchallenge.entrypoint=http'
      - '--certificatesresolvers.letsencrypt.acme.storage=/traefik/acme.json'
      - '--providers.docker=true'
      - '--providers.docker.exposedbydefault=false'
"
    )
}

fn texts(compose: &str, pointer: &str) -> Vec<String> {
    let document: Value = serde_saphyr::from_str(compose).unwrap_or_default();
    document.pointer(pointer).and_then(|list| Vec::deserialize(list).ok()).unwrap_or_default()
}

impl Proxy {
    fn compose(&self) -> String {
        self.saved.clone().unwrap_or_else(|| generated(["coolify"].into_iter()))
    }

    fn trusts(&self, request: &Arrival) -> bool {
        let mut flags = self.running.iter().flatten().map(|flag| flag.to_lowercase());
        !request.is_tls
            && flags.any(|flag| flag.strip_prefix(TRUSTED).is_some_and(|it| covers(it, request.source)))
    }
}

impl Server {
    fn proxy_view(&self, call: &Call) -> Value {
        let program = match (self.proxy, self.gateway.is_caddy) {
            (false, _) => "NONE",
            (true, true) => "CADDY",
            (true, false) => "TRAEFIK",
        };
        let status = if self.gateway.is_down { "restarting" } else { "running" };
        let view = json!({
            "proxy_type": program, "status": status, "redirect_enabled": true, "redirect_url": null,
            "generate_exact_labels": false, "configuration": self.proxy.then(|| self.gateway.compose()),
        });
        call.shown(row(view), "configuration").into()
    }

    /// What the dashboard's reset does. It keeps no argument that was added.
    pub fn reset_proxy(&mut self) {
        let names =
            self.all_destinations().into_iter().map(|destination| destination.network).collect::<Vec<_>>();
        self.gateway.saved = Some(generated(names.iter().map(String::as_str)));
        self.gateway.running = None;
    }

    pub fn show_proxy(&self) -> Value {
        let Proxy { running, is_down, restarts, .. } = &self.gateway;
        let first = || texts(&generated([].into_iter()), "/services/traefik/command");
        json!({ "command": running.clone().unwrap_or_else(first), "is_down": is_down, "restarts": restarts })
    }
}

impl Coolify {
    pub(super) fn read_proxy(&mut self, call: &Call) -> Outcome {
        answer(200, self.instance.server(call.segment(1))?.proxy_view(call))
    }

    /// The running proxy goes on as it was started.
    pub(super) fn save_proxy(&mut self, call: &Call) -> Outcome {
        let sent =
            call.input(&[&[strict("configuration", Rule::Text)]], "configuration")?.string("configuration");
        let server = self.instance.server_mut(call.segment(1))?;
        let decoded = STANDARD.decode(&sent).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        server.gateway.saved = Some(decoded.unwrap_or(sent));
        let mut view = server.proxy_view(call);
        view["message"] = json!("Proxy configuration saved.");
        answer(200, view)
    }

    pub(super) fn restart_proxy(&mut self, call: &Call) -> Outcome {
        self.instance.server(call.segment(1))?;
        self.enqueue(call.segment(1), Work::StopProxy, call.context);
        done("Proxy restart queued.")
    }

    pub(super) fn stop_proxy(&mut self, server: &str) {
        if let Ok(server) = self.instance.server_mut(server) {
            server.gateway.is_down = true;
            server.gateway.restarts += 1;
        }
    }

    /// It stays down if its compose file names a network that is not there.
    pub(super) fn start_proxy(&mut self, uuid: &str) {
        let Ok(server) = self.instance.server_mut(uuid) else { return };
        let (compose, known) = (server.gateway.compose(), server.all_destinations());
        server.networks.extend(known.into_iter().map(|destination| (destination.network, false)));
        let named = texts(&compose, "/services/traefik/networks");
        server.gateway.is_down =
            named.is_empty() || named.iter().any(|name| !server.networks.contains_key(name));
        server.gateway.running = Some(texts(&compose, "/services/traefik/command"));
        server.networks.iter_mut().for_each(|(name, is_joined)| *is_joined = named.contains(name));
        self.join_used_networks(uuid);
    }

    /// The running container whose labels route this request, or the proxy's own answer.
    pub fn serve(&self, mut request: Arrival) -> Result<Served, Stop> {
        let server_of = |container: &Container| self.resources.get(&container.uuid).map(|it| &it.server);
        let has_token = |it: &&Container| {
            request.beside.as_ref().is_some_and(|token| it.env.values().any(|own| own == token))
        };
        let entered = self.containers.all().find(has_token).and_then(server_of);
        let (container, router) =
            request
                .route(self.containers.all().filter(|each| {
                    !each.is_unhealthy && entered.is_none_or(|it| server_of(each) == Some(it))
                }))
                // Coolify adds a router of the lowest priority that leads to no server.
                .ok_or(Stop::Status(503))?;
        let server = self.resources.get(&container.uuid).and_then(|it| self.instance.server(&it.server).ok());
        let server = server.filter(|server| !server.gateway.is_down).ok_or(Stop::Status(502))?;
        request.enter(server.gateway.trusts(&request));
        request.pass(container, &router)?;
        if !container.networks.is_empty() && !container.networks.iter().any(|name| server.proxy_is_on(name)) {
            return Err(Stop::Status(504));
        }
        let (name, image_or_commit) = (container.name.clone(), container.image_or_commit.clone());
        Ok(Served {
            name,
            server: server.name.clone(),
            store: (!container.volumes.is_empty()).then(|| container.uuid.clone()),
            image_or_commit,
            env: container.env.clone(),
            headers: request.headers,
        })
    }
}
