//! Tunnels, their remote configuration and their connectors.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Call, Checked, Fields, Outcome, Refusal, ensure, hex_id, host_name, ok};
use super::control::Quirk;
use super::paging::Paging;
use crate::sandbox::exchange::Context;
use crate::sandbox::ids::uuid;
use crate::sandbox::json::{Read, merged};

const MALFORMED: u32 = 1001;
const BAD_CONFIG: u32 = 1056;

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Link {
    #[default]
    Never,
    Live,
    /// The connector has stopped, but Cloudflare counts its connections until they time out or are cleaned up.
    Stale(Option<Timestamp>),
    Down,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Tunnel {
    id: String,
    account: String,
    name: String,
    secret: String,
    source: String,
    created: String,
    deleted: Option<String>,
    config: Option<Value>,
    version: u64,
    link: Link,
    /// Whether a connector that no emulated container accounts for is running.
    outside: bool,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Tunnels(Vec<Tunnel>);

impl Tunnels {
    pub fn live(&self, id: &str) -> Option<&Tunnel> {
        self.0.iter().find(|tunnel| tunnel.id == id && tunnel.deleted.is_none())
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Tunnel> {
        self.0.iter_mut().find(|tunnel| tunnel.name == name && tunnel.deleted.is_none())
    }

    pub fn set_connectors(&mut self, values: &BTreeSet<String>) {
        for tunnel in self.0.iter_mut().filter(|tunnel| tunnel.deleted.is_none()) {
            tunnel.set_running(tunnel.outside || values.contains(&tunnel.token()));
        }
    }

    pub fn advance(&mut self, context: &Context) {
        for tunnel in &mut self.0 {
            if let Link::Stale(until) = tunnel.link {
                let until = until.unwrap_or_else(|| context.after(2));
                tunnel.link = if until <= context.now { Link::Down } else { Link::Stale(Some(until)) };
            }
        }
    }

    pub fn handle(&mut self, call: &Call, account: &str, path: &[&str]) -> Outcome {
        match (call.method(), path) {
            ("GET", []) => {
                Paging::TUNNELS.reply(call, self.0.iter().filter(|t| t.wanted(call)), Tunnel::view)
            }
            ("POST", []) => self.create(call, account),
            (method, [id, rest @ ..]) => {
                if method == "PATCH" {
                    self.check_name(call.body(MALFORMED)?.text("name")?.unwrap_or_default(), id)?;
                }
                let readable = method == "GET" && rest.is_empty();
                let found = self.0.iter_mut().find(|t| t.id == *id && (readable || t.deleted.is_none()));
                found.ok_or_else(|| Refusal::missing(1002, "Tunnel not found"))?.handle(call, rest)
            }
            _ => Err(Refusal::unrouted()),
        }
    }

    fn check_name(&mut self, name: &str, own_id: &str) -> Checked<()> {
        match self.named(name) {
            Some(other) if other.id != own_id => {
                Err(Refusal::new(409, 1013, "You already have a tunnel with this name"))
            }
            _ => Ok(()),
        }
    }

    fn create(&mut self, call: &Call, account: &str) -> Outcome {
        let body = call.body(MALFORMED)?;
        let tunnel = Tunnel {
            id: uuid(),
            account: account.to_owned(),
            name: body.need_text("name")?.to_owned(),
            secret: secret(&body)?.unwrap_or_else(|| STANDARD.encode(hex_id())),
            source: body.choice("config_src", &["local", "cloudflare"])?.unwrap_or("local").to_owned(),
            created: call.now(),
            ..Tunnel::default()
        };
        self.check_name(&tunnel.name, &tunnel.id)?;
        let credentials = json!({
            "AccountTag": account, "TunnelID": tunnel.id, "TunnelName": tunnel.name, "TunnelSecret": tunnel.secret,
        });
        let view = merged(tunnel.view(), json!({"token": tunnel.token(), "credentials_file": credentials}));
        self.0.push(tunnel);
        ok(view)
    }
}

fn secret(body: &Fields) -> Checked<Option<String>> {
    let secret = body.text("tunnel_secret")?;
    let strong = secret.is_none_or(|text| STANDARD.decode(text).is_ok_and(|bytes| bytes.len() >= 32));
    ensure(strong, MALFORMED, "The tunnel secret must be at least 32 bytes, in base64")?;
    Ok(secret.map(str::to_owned))
}

impl Tunnel {
    pub fn connect_from_outside(&mut self, connected: bool) {
        self.outside = connected;
        self.set_running(connected);
    }

    fn set_running(&mut self, running: bool) {
        self.link = match self.link {
            _ if running => Link::Live,
            Link::Live => Link::Stale(None),
            other => other,
        };
    }

    pub fn is_connected(&self) -> bool {
        self.link == Link::Live
    }

    fn has_connections(&self) -> bool {
        matches!(self.link, Link::Live | Link::Stale(_))
    }

    /// The first ingress rule that matches. A locally managed tunnel ignores the remote rules.
    pub fn rule(&self, host: &str, path: &str) -> Option<&Value> {
        let config = self.config.as_ref().filter(|_| self.source == "cloudflare")?;
        // The connector matches the path without its percent escapes.
        let path = &crate::sandbox::exchange::decoded(path);
        config.get("ingress")?.as_array()?.iter().find(|rule| {
            let (hostname, pattern) = (rule.text("hostname"), rule.text("path"));
            let host_matches =
                hostname.strip_prefix('*').map_or(hostname == host, |suffix| host.ends_with(suffix));
            (hostname.is_empty() || host_matches)
                && (pattern.is_empty() || Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(path)))
        })
    }

    pub fn token(&self) -> String {
        STANDARD.encode(json!({"a": self.account, "t": self.id, "s": self.secret}).to_string())
    }

    fn status(&self) -> &'static str {
        match self.link {
            Link::Never => "inactive",
            Link::Live | Link::Stale(_) => "healthy",
            Link::Down => "down",
        }
    }

    fn wanted(&self, call: &Call) -> bool {
        call.request.query.iter().all(|(key, value)| match key.as_str() {
            "name" => self.name == *value,
            "uuid" => self.id == *value,
            "status" => self.status() == value,
            "is_deleted" => self.deleted.is_some() == (value == "true"),
            "include_prefix" => self.name.starts_with(value),
            "exclude_prefix" => !self.name.starts_with(value),
            _ => true,
        })
    }

    fn handle(&mut self, call: &Call, path: &[&str]) -> Outcome {
        match (call.method(), path) {
            ("GET", []) => ok(self.view()),
            ("PATCH", []) => {
                let body = call.body(MALFORMED)?;
                self.secret = secret(&body)?.unwrap_or_else(|| self.secret.clone());
                self.name = body.text("name")?.unwrap_or(&self.name).to_owned();
                ok(self.view())
            }
            ("DELETE", []) => {
                ensure(!self.has_connections(), 1022, "Cannot delete a tunnel that has active connections")?;
                self.deleted = Some(call.now());
                ok(self.view())
            }
            ("GET", ["token"]) => ok(self.token().into()),
            ("GET", ["configurations"]) if self.version == 0 && call.has(Quirk::NullConfiguration) => {
                ok(Value::Null)
            }
            ("GET", ["configurations"]) if self.version == 0 => {
                Err(Refusal::missing(1055, "Configuration for tunnel not found"))
            }
            ("GET", ["configurations"]) => ok(self.configuration()),
            (method @ ("PUT" | "DELETE"), ["configurations"]) => {
                self.config =
                    if method == "PUT" { Some(parse_config(&call.body(BAD_CONFIG)?)?) } else { None };
                self.version += 1;
                ok(self.configuration())
            }
            ("GET", ["connections"]) => {
                let connection = json!({"id": self.id, "client_id": self.id, "colo_name": "ams01"});
                let connector = json!({"id": self.id, "config_version": self.version, "conns": [connection]});
                ok(Value::from_iter(self.has_connections().then_some(connector)))
            }
            ("DELETE", ["connections"]) => {
                // A connector that still runs is back at once.
                if let Link::Stale(_) = self.link {
                    self.link = Link::Down;
                }
                ok(Value::Null)
            }
            _ => Err(Refusal::unrouted()),
        }
    }

    fn view(&self) -> Value {
        json!({
            "id": self.id, "account_tag": self.account, "name": self.name, "status": self.status(),
            "created_at": self.created, "deleted_at": self.deleted, "tun_type": "cfd_tunnel", "metadata": {},
            "config_src": self.source, "remote_config": self.source == "cloudflare",
        })
    }

    fn configuration(&self) -> Value {
        json!({
            "tunnel_id": self.id, "version": self.version, "config": self.config, "source": self.source,
            "created_at": self.created,
        })
    }
}

fn parse_config(body: &Fields) -> Checked<Value> {
    let config = body.need(body.object("config")?, "config")?;
    check_origin_request(&config)?;
    let rules = config.objects("ingress")?;
    ensure(!rules.is_empty(), BAD_CONFIG, "Bad Configuration: the config has no ingress rules")?;
    let mut ingress = Vec::new();
    for (number, rule) in (1..).zip(&rules) {
        let check = |holds, problem: &str| {
            ensure(holds, BAD_CONFIG, &format!("Bad Configuration: rule #{number} {problem}"))
        };
        let hostname = rule.text("hostname")?.unwrap_or_default();
        let path = rule.text("path")?.unwrap_or_default();
        let any_host = matches!(hostname, "" | "*");
        let plain = hostname.strip_prefix("*.").unwrap_or(hostname);
        check(any_host || !plain.contains('*') && host_name(plain).is_some(), "has an invalid hostname")?;
        check(path.is_empty() || Regex::new(path).is_ok(), "has an invalid path regex")?;
        check(is_service(rule.need_text("service")?), "has an invalid service; an address takes no path")?;
        if number == rules.len() {
            check(any_host && path.is_empty(), "is the last, so it must match all URLs")?;
        } else {
            check(
                !any_host || !path.is_empty(),
                "matches all URLs, so the rules after it are never reached",
            )?;
        }
        check_origin_request(rule)?;
        let added = if any_host { json!({}) } else { json!({"originRequest": {}}) };
        ingress.push(merged(added, rule.pick(&["hostname", "path", "service", "originRequest"])));
    }
    let stored = json!({"ingress": ingress, "warp-routing": {"enabled": false}});
    Ok(merged(stored, config.pick(&["originRequest", "warp-routing"])))
}

fn is_service(service: &str) -> bool {
    match service.split_once(':') {
        None => matches!(service, "hello_world" | "bastion" | "socks5"),
        Some(("http_status", code)) => code.parse().is_ok_and(|code: u16| (100..1000).contains(&code)),
        Some(("unix" | "unix+tls", socket)) => !socket.is_empty(),
        Some((_, rest)) => {
            rest.strip_prefix("//").is_some_and(|address| !address.contains('/'))
                && url::Url::parse(service).is_ok_and(|url| url.has_host())
        }
    }
}

fn check_origin_request(holder: &Fields) -> Checked<()> {
    let Some(options) = holder.object("originRequest")? else { return Ok(()) };
    for key in ["connectTimeout", "tlsTimeout", "tcpKeepAlive", "keepAliveTimeout", "keepAliveConnections"] {
        options.number(key)?;
    }
    for key in ["noTLSVerify", "http2Origin", "disableChunkedEncoding", "noHappyEyeballs"] {
        options.flag(key)?;
    }
    for key in ["httpHostHeader", "originServerName", "caPool"] {
        options.text(key)?;
    }
    Ok(())
}
