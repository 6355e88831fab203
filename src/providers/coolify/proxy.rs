//! The server's proxy: which program it is, and the one setting of it that orgform makes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::{Client, Uuid};
use super::instance::Server;
use super::labels;
use super::resources::{Collection, Row, STATUS_LAG, unless_blocked};
use crate::http::{Method, Resend};
use crate::kinds::coolify::{ON_SERVER, OnServer, PROXY, ProxyKind, Published, USUAL_PROXY_PORTS, WayIn};
use crate::model::{
    Block, Claim, Error, Fault, Has, Mark, Memo, Object, Observation, Op, Probe, RemoteId, Single, Values,
    Write, Written,
};
use crate::providers::nullable;

const ENTRY_POINT: &str = "--entrypoints.http.address=";
const FORWARDED: &str = "--entrypoints.http.forwardedheaders.";
/// Signs of a middleware that keeps people out, or of one whose definition is elsewhere.
const GUARDS: [&str; 7] = [
    ".basicauth.",
    ".digestauth.",
    ".forwardauth.",
    ".ipallowlist.",
    ".ipwhitelist.",
    "@file",
    "coolify.traefik.middlewares",
];
/// A restart pulls the proxy's image.
const RESTART: Duration = Duration::from_secs(5 * 60);

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Traefik,
    /// Coolify runs no proxy on the server, and ignores a change of an app's domains there.
    None,
    Other,
}

#[derive(Deserialize)]
struct Proxy {
    #[serde(deserialize_with = "nullable")]
    proxy_type: Option<String>,
    status: Option<String>,
    #[serde(deserialize_with = "nullable")]
    configuration: Option<String>,
}

impl Proxy {
    fn program(&self) -> Program {
        match self.proxy_type.as_deref().map(str::to_lowercase).as_deref() {
            Some("traefik") => Program::Traefik,
            Some("none") => Program::None,
            _ => Program::Other,
        }
    }

    fn compose(&self) -> &str {
        self.configuration.as_deref().unwrap_or_default()
    }

    /// Whoever has said whom to trust knows the server better, so any such setting stands.
    fn is_trusting(&self) -> bool {
        let says = |flag: &String| {
            ["trustedips", "insecure"].iter().any(|it| flag.starts_with(&format!("{FORWARDED}{it}")))
        };
        flags(self.compose()).iter().any(says)
    }

    /// The file with one more line, so that its comments and layout stay.
    fn trusting(&self, fields: &Values<ProxyKind>) -> Result<String, Error> {
        let flag =
            format!("--entrypoints.http.forwardedHeaders.trustedIPs={}", fields.list(PROXY.trusts).join(","));
        let mut lines: Vec<String> = self.compose().lines().map(str::to_owned).collect();
        let is_entry_point =
            |line: &String| line.trim_start().starts_with("- ") && line.to_lowercase().contains(ENTRY_POINT);
        if let Some((at, line)) = lines.iter().enumerate().find(|(_, line)| is_entry_point(line)) {
            let indent = line.split('-').next().unwrap_or_default();
            lines.insert(at + 1, format!("{indent}- '{flag}'"));
        }
        let changed = lines.join("\n") + "\n";
        if flags(&changed).contains(&flag.to_lowercase()) {
            return Ok(changed);
        }
        let hint = format!(
            "on the server's Proxy page in Coolify, add `{flag}` to `command`, save, and restart the proxy"
        );
        Err(Block::new("Coolify shows no configuration of the proxy to which a setting can be added", hint)
            .into())
    }
}

/// Traefik's arguments in lower case, which is how it reads them.
fn flags(compose: &str) -> Vec<String> {
    let document: Json = serde_saphyr::from_str(compose).unwrap_or_default();
    let command = document.pointer("/services/traefik/command").and_then(Json::as_array);
    command.into_iter().flatten().filter_map(Json::as_str).map(str::to_lowercase).collect()
}

fn path(server: &Uuid) -> String {
    format!("/servers/{server}/proxy")
}

impl Client {
    pub async fn proxy_program(&self, server: &Server) -> Result<Program, Error> {
        let ask = || async { Ok(self.get::<Proxy>(&path(&server.named.uuid)).await?.program()) };
        server.proxy.get_or_try_init(ask).await.copied()
    }

    /// Blocks a container that would publish one of the proxy's own ports.
    pub async fn check_ports<K: Has<OnServer> + Has<WayIn>>(
        &self,
        fields: &Values<K>,
        ports: &[String],
        row: Option<&Row>,
    ) -> Result<(), Error> {
        let clash = |held: &str| {
            ports.iter().find_map(|it| Published::of(it, None).clash(&Published::of(held, None)))
        };
        if USUAL_PROXY_PORTS.into_iter().find_map(clash).is_none() {
            return Ok(());
        }
        let server = self.server_of(row.filter(|_| !fields.has(ON_SERVER.server)), fields).await?;
        let proxy: Proxy = self.get(&path(&server.named.uuid)).await?;
        let document: Json = serde_saphyr::from_str(proxy.compose()).unwrap_or_default();
        let containers = document["services"].as_object().into_iter().flat_map(|all| all.values());
        let held = Vec::from_iter(
            containers.filter_map(|it| it["ports"].as_array()).flatten().filter_map(Json::as_str),
        );
        let held = if proxy.configuration.is_some() { held } else { USUAL_PROXY_PORTS.to_vec() };
        match held.into_iter().find_map(clash).filter(|_| proxy.program() != Program::None) {
            Some(port) => Err(Block::new(
                format!("Coolify's proxy holds the port {port} of the server `{}`", server.named.name),
                "use `hosts` in place of that port, or publish another",
            )
            .into()),
            None => Ok(()),
        }
    }

    pub async fn check_guard<K: Has<OnServer> + Has<WayIn>>(
        &self,
        fields: &Values<K>,
        row: Option<&Row>,
    ) -> Result<(), Error> {
        if labels::is_guarded(fields) || labels::has_wildcard(fields) {
            self.takes_labels(fields, row).await.map(drop)
        } else {
            Ok(())
        }
    }

    /// Whether the app or service needs orgform's labels, on a proxy that follows them. A guarded one is
    /// blocked on any other proxy.
    pub async fn takes_labels<K: Has<OnServer> + Has<WayIn>>(
        &self,
        fields: &Values<K>,
        row: Option<&Row>,
    ) -> Result<bool, Error> {
        if labels::way_in(fields).is_empty() {
            return Ok(false);
        }
        let server = self.server_of(row.filter(|_| !fields.has(ON_SERVER.server)), fields).await?;
        let follows = self.proxy_program(server).await? == Program::Traefik;
        if follows || !labels::is_guarded(fields) && !labels::has_wildcard(fields) {
            return Ok(follows);
        }
        let name = &server.named.name;
        let what = if labels::is_guarded(fields) {
            "keep out requests that skip Access"
        } else {
            "route a wildcard"
        };
        Err(Block::new(
            format!("the proxy of the server `{name}` is not Traefik, so it cannot {what}"),
            format!("switch the proxy of `{name}` to Traefik in Coolify, then apply again"),
        )
        .into())
    }

    /// A configuration that Coolify has generated anew lists every destination's network, and the proxy would
    /// not start again once one of those is gone.
    pub async fn drop_from_proxy(&self, server: &Uuid, network: &str) -> Result<(), Error> {
        let _turn = self.instance.proxy_turn.lock().await;
        let proxy: Proxy = self.get(&path(server)).await?;
        if !proxy.compose().contains(network) {
            return Ok(());
        }
        let (entry, item) = (format!("{network}:"), format!("- {network}"));
        let mut in_entry = false;
        let kept = proxy.compose().lines().filter(|line| {
            let is_body =
                std::mem::replace(&mut in_entry, line.trim() == entry) && line.trim() == "external: true";
            !(is_body || in_entry || line.trim() == item)
        });
        let changed: String = kept.flat_map(|line| [line, "\n"]).collect();
        if changed.contains(network) {
            let hint = "take it out on the server's Proxy page in Coolify, then run the command again";
            return Err(
                Block::new(format!("the proxy's configuration names the network {network}"), hint).into()
            );
        }
        self.save_proxy(server, &changed).await
    }

    async fn save_proxy(&self, server: &Uuid, compose: &str) -> Result<(), Error> {
        let body = json!({ "configuration": STANDARD.encode(compose) });
        self.send(Method::PUT, &format!("{}/configuration", path(server)), Some(&body), Resend::Safe)
            .await?
            .success()
    }
}

#[derive(Deserialize)]
struct Labelled {
    #[serde(flatten)]
    row: Row,
    custom_labels: Option<String>,
    is_http_basic_auth_enabled: Option<bool>,
}

impl Labelled {
    /// orgform's own have routers that keep their middlewares on plain HTTP. A service's list has no domains.
    fn relies_on_the_redirect(&self) -> bool {
        let Row { description, fqdn, docker_compose_raw, .. } = &self.row;
        let labels = self.custom_labels.as_deref().unwrap_or_default();
        let decoded = STANDARD.decode(labels).unwrap_or_else(|_| labels.into());
        let text = (String::from_utf8_lossy(&decoded) + docker_compose_raw.as_deref().unwrap_or_default())
            .to_lowercase();
        let is_guarded =
            self.is_http_basic_auth_enabled == Some(true) || GUARDS.iter().any(|it| text.contains(it));
        let is_secure =
            fqdn.as_ref().map_or(docker_compose_raw.is_some(), |domains| domains.contains("https://"));
        is_guarded && is_secure && description.as_deref().and_then(Mark::owner_in).is_none()
    }
}

pub struct Proxies(pub Arc<Client>);

#[async_trait]
impl Single for Proxies {
    type Kind = ProxyKind;

    async fn read(&self, memo: &Memo, probe: &Probe<ProxyKind>) -> Result<Observation<ProxyKind>, Error> {
        if !probe.declared {
            let recorded =
                probe.recorded_id().map(|id| Object::new(id.clone(), Claim::Shared, Values::new()));
            return Ok(Observation::of(recorded));
        }
        let servers = self.0.servers().await?;
        let server = match self.0.server(&probe.fields).await {
            Ok(server) => server,
            // What exists already needs no default server.
            Err(error) => match servers
                .iter()
                .find(|it| probe.recorded_id().is_some_and(|id| id.as_str() == it.named.uuid.as_str()))
            {
                Some(server) if !probe.fields.has(ON_SERVER.server) => server,
                // The server has been taken out of Coolify, and its proxy with it.
                None if let Some(id) = probe.recorded_id().filter(|_| error.fault == Fault::Blocked) => {
                    return Ok(Observation::of([Object::new(id.clone(), Claim::Shared, Values::new())]));
                }
                _ => return unless_blocked(Observation::default(), Err::<(), _>(error)),
            },
        };
        let (id, name) = (RemoteId::new(server.named.uuid.as_str()), &server.named.name);
        let proxy =
            memo.once(format!("coolify proxy {id}"), self.0.get::<Proxy>(&path(&server.named.uuid))).await?;
        let mut observation = Observation::default();
        if proxy.program() != Program::Traefik || proxy.is_trusting() {
            // A write that was cut short may have saved the setting without the restart that it needs.
            let is_ours =
                probe.record.as_ref().is_some_and(|record| record.token.is_some()) && proxy.is_trusting();
            let is_here = probe.recorded_id().is_none_or(|recorded| *recorded == id);
            let claim = if is_ours && is_here { Claim::Unmarkable } else { Claim::Shared };
            observation.objects.push(Object::new(id, claim, Values::new()));
            return Ok(observation);
        }
        observation.warnings.push(format!(
            "the proxy of `{name}` restarts once to take this setting, and no host on that server answers meanwhile"
        ));
        let writable = async {
            server.usable()?;
            self.check_passwords(server).await?;
            proxy.trusting(&probe.fields)
        };
        unless_blocked(observation, writable.await)
    }

    async fn write(&self, write: &Write<ProxyKind>) -> Result<Written<ProxyKind>, Error> {
        if !matches!(&write.op, Op::Create) && !matches!(&write.op, Op::Update(update) if update.resumed) {
            return Ok(Written::default());
        }
        let server = &self.0.server(&write.fields).await?.named.uuid;
        let proxy: Proxy = self.0.get(&path(server)).await?;
        if !proxy.is_trusting() {
            self.0.save_proxy(server, &proxy.trusting(&write.fields)?).await?;
        }
        write.checkpoint(Written::id(server.as_str())).await?;
        self.restart(write, server).await?;
        Ok(Written::id(server.as_str()))
    }
}

impl Proxies {
    /// On plain HTTP, Coolify gives a domain that forces HTTPS only the redirect and not its password. A trusted
    /// sender skips the redirect by saying that it came over HTTPS.
    async fn check_passwords(&self, server: &Server) -> Result<(), Error> {
        let list = |collection: Collection| self.0.get::<Vec<Labelled>>(collection.path());
        let (apps, services) = tokio::try_join!(list(Collection::Applications), list(Collection::Services))?;
        let mut all = apps.iter().chain(&services).filter(|each| each.row.is_on(server));
        let Some(Labelled { row: app, .. }) = all.find(|each| each.relies_on_the_redirect()) else {
            return Ok(());
        };
        Err(Block::new(
            format!("a proxy that trusts every container would let one skip the password of `{}`", app.name),
            "on the server's Proxy page in Coolify, add `--entrypoints.http.forwardedHeaders.trustedIPs=` with only \
             the connector's network to `command`, save, and restart the proxy",
        )
        .into())
    }

    /// Coolify itself may be behind the proxy, so a poll that fails shows the restart as well as its status does.
    async fn restart(&self, write: &Write<ProxyKind>, server: &Uuid) -> Result<(), Error> {
        let client = &self.0;
        client
            .send(Method::POST, &format!("{}/restart", path(server)), None, Resend::Never)
            .await?
            .success()?;
        write.journal.note("restarting the proxy");
        let (asked, went_down) = (Instant::now(), AtomicBool::new(false));
        let missed_after = client.patience(STATUS_LAG) / 2;
        let is_back = || async {
            let proxy = client.get::<Proxy>(&path(server)).await;
            let is_running = proxy.is_ok_and(|proxy| proxy.status.as_deref() == Some("running"));
            let was_down = went_down.fetch_or(!is_running, Ordering::Relaxed);
            Ok((is_running && (was_down || asked.elapsed() >= missed_after)).then_some(()))
        };
        write.wait_for("the proxy to run again", client.patience(RESTART), is_back).await.map_err(|error| {
            match error.fault {
                Fault::Failed => {
                    error.hint("start it on the server's Proxy page in Coolify, then apply again")
                }
                _ => error,
            }
        })
    }
}
