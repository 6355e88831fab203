//! Zones, their plans and their settings.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Call, Checked, Fields, Outcome, Refusal, ensure, hex_id, host_name, ok, parents};
use super::control::Quirk;
use super::custom_hostnames::{Hostname, Saas};
use super::paging::{Paging, directed};
use super::{account_view, dns, routes, rulesets};
use crate::sandbox::exchange::Context;
use crate::sandbox::ids::digest;
use crate::sandbox::json::merged;

/// Each setting with the values that it takes. The first is the default.
const SETTINGS: [(&str, &[&str]); 3] = [
    ("ssl", &["flexible", "off", "full", "strict"]),
    ("always_use_https", &["off", "on"]),
    ("min_tls_version", &["1.0", "1.1", "1.2", "1.3"]),
];

#[derive(Default, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Plan {
    #[default]
    Free,
    Pro,
    Business,
    Enterprise,
}

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Initializing,
    #[default]
    Pending,
    Active,
    Moved,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Zone {
    id: String,
    pub name: String,
    pub account: String,
    pub plan: Plan,
    status: Status,
    pub paused: bool,
    kind: String,
    name_servers: Vec<String>,
    created: Timestamp,
    activated: Option<Timestamp>,
    checked: Option<Timestamp>,
    settings: BTreeMap<String, String>,
    pub records: dns::Records,
    pub rate_limits: Option<rulesets::Ruleset>,
    #[serde(default)]
    pub firewall: Option<rulesets::Ruleset>,
    #[serde(default)]
    pub redirects: Option<rulesets::Ruleset>,
    #[serde(default)]
    pub saas: Saas,
    #[serde(default)]
    hsts: Option<Value>,
    pub routes: Vec<routes::Route>,
    /// The name or the wildcard of each advanced certificate.
    #[serde(default)]
    pub ordered_certificates: Vec<String>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Zones {
    by_name: BTreeMap<String, Zone>,
    names: BTreeMap<String, String>,
    /// Zones ever made, so that one added again gets other name servers.
    made: u64,
}

impl Zones {
    pub fn by_id(&mut self, id: &str) -> Checked<&mut Zone> {
        self.names.get(id).and_then(|name| self.by_name.get_mut(name)).ok_or_else(Refusal::unrouted)
    }

    pub fn named(&mut self, name: &str) -> Option<&mut Zone> {
        self.by_name.get_mut(name)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Zone> {
        self.by_name.values_mut()
    }

    pub fn enclosing(&self, host: &str) -> Option<&Zone> {
        std::iter::once(host).chain(parents(host)).find_map(|name| self.by_name.get(name))
    }

    /// The zone that has the host as a custom hostname.
    pub fn serving(&self, host: &str) -> Option<(&Zone, &Hostname)> {
        self.by_name.values().find_map(|zone| Some((zone, zone.saas.named(host)?)))
    }

    pub fn list(&self, call: &Call) -> Outcome {
        let name = call.param("name").map(str::to_lowercase);
        let (account, status) = (call.param("account.id"), call.param("status"));
        let found = self.by_name.values().filter(|zone| {
            name.as_ref().is_none_or(|filter| name_matches(&zone.name, filter))
                && account.is_none_or(|account| zone.account == account)
                && status.is_none_or(|status| json!(zone.status) == status)
        });
        Paging::NARROW.reply(call, directed(call, found.collect()), Zone::view)
    }

    pub fn create(&mut self, call: &Call, account: &str, body: &Fields) -> Outcome {
        let name = host_name(body.need_text("name")?)
            .filter(|name| name.contains('.') && !name.contains(['*', '_']));
        let name = name.ok_or_else(|| Refusal::bad(1002, "Invalid domain"))?;
        ensure(!self.by_name.contains_key(&name), 1061, &format!("{name} already exists"))?;
        let kind = body.choice("type", &["full", "partial", "secondary", "internal"])?.unwrap_or("full");
        self.made += 1;
        let mut zone = Zone {
            id: hex_id(),
            name: name.clone(),
            account: account.to_owned(),
            plan: call.knobs.new_zone_plan,
            kind: kind.to_owned(),
            name_servers: ["a", "b"].map(|half| format!("{half}{}.ns.cloudflare.com", self.made)).into(),
            created: if call.has(Quirk::OldZones) { Timestamp::UNIX_EPOCH } else { call.context.now },
            ..Zone::default()
        };
        if !call.context.pending_zones {
            zone.set_status(Status::Active, call.context);
        }
        self.names.insert(zone.id.clone(), name.clone());
        ok(self.by_name.entry(name).or_insert(zone).view())
    }

    pub fn delete(&mut self, id: &str) -> Outcome {
        let name = self.names.remove(id).ok_or_else(Refusal::unrouted)?;
        self.by_name.remove(&name);
        ok(json!({"id": id}))
    }
}

fn name_matches(name: &str, filter: &str) -> bool {
    match filter.split_once(':') {
        Some(("contains", text)) => name.contains(text),
        Some(("starts_with", text)) => name.starts_with(text),
        Some(("ends_with", text)) => name.ends_with(text),
        Some(("not_equal", text)) => name != text,
        Some(("equal", text)) => name == text,
        _ => name == filter,
    }
}

impl Zone {
    pub fn is_active(&self) -> bool {
        self.status == Status::Active
    }

    pub fn insists_on_https(&self) -> bool {
        self.settings.get("always_use_https").is_some_and(|value| value == "on")
    }

    pub fn set_status(&mut self, status: Status, context: &Context) {
        self.status = status;
        if self.is_active() {
            self.activated.get_or_insert(context.now);
        }
    }

    pub fn handle(&mut self, call: &Call, path: &[&str]) -> Outcome {
        match (call.method(), path) {
            ("GET", []) => ok(self.view()),
            ("PATCH", []) => {
                let body = call.body(1002)?;
                body.only(&["paused", "type", "vanity_name_servers"])?;
                ensure(body.map.len() == 1, 1038, "Only one zone property can be changed at a time")?;
                ensure(
                    body.get("vanity_name_servers").is_none(),
                    1011,
                    "The plan has no custom name servers",
                )?;
                self.paused = body.flag("paused")?.unwrap_or(self.paused);
                self.kind = body.choice("type", &["full", "partial"])?.unwrap_or(&self.kind).to_owned();
                ok(self.view())
            }
            ("PUT", ["activation_check"]) => {
                ensure(!self.is_active(), 1223, "The zone is already active")?;
                let pause = SignedDuration::from_mins(if self.plan == Plan::Free { 60 } else { 5 });
                let due = self.checked.is_none_or(|last| call.context.now.duration_since(last) >= pause);
                ensure(due, 1224, "The zone was checked too recently")?;
                self.checked = Some(call.context.now);
                ok(json!({"id": self.id}))
            }
            ("GET" | "PATCH", ["settings", "security_header"]) => {
                // What a write leaves out goes back to its default.
                let off = json!({"enabled": false, "max_age": 0, "include_subdomains": false, "preload": false, "nosniff": false});
                if call.method() == "PATCH" {
                    let body = call.body(1007)?;
                    let header =
                        body.need(body.object("value")?, "value")?.object("strict_transport_security")?;
                    let header = body.need(header, "strict_transport_security")?;
                    header.need_number("max_age", 31_536_000)?;
                    header.need(header.flag("enabled")?, "enabled")?;
                    self.hsts = Some(merged(off.clone(), header.map.into()));
                }
                let value = json!({"strict_transport_security": self.hsts.as_ref().unwrap_or(&off)});
                ok(json!({"id": "security_header", "value": value, "editable": true, "modified_on": null}))
            }
            ("GET" | "PATCH", ["settings", id]) => {
                let (_, values) =
                    SETTINGS.iter().find(|(name, _)| name == id).ok_or_else(Refusal::unrouted)?;
                if call.method() == "PATCH" {
                    let body = call.body(1007)?;
                    let value = body.need(body.choice("value", values)?, "value")?;
                    self.settings.insert((*id).to_owned(), value.to_owned());
                }
                let value = self.settings.get(*id).map(String::as_str).or(values.first().copied());
                ok(json!({"id": id, "value": value, "editable": true, "modified_on": null}))
            }
            ("GET", ["ssl", "certificate_packs"]) => {
                let universal = vec![self.name.clone(), format!("*.{}", self.name)];
                let deep = self
                    .ordered_certificates
                    .iter()
                    .map(|host| ("advanced", vec![self.name.clone(), host.clone()]));
                let packs = Vec::from_iter([("universal", universal)].into_iter().chain(deep));
                Paging::NARROW.reply(call, &packs, |(kind, hosts)| {
                    json!({"id": digest(&hosts.concat(), 32), "type": kind, "hosts": hosts, "status": "active", "certificates": []})
                })
            }
            ("GET", ["pagerules"]) => ok(json!([])),
            _ => Err(Refusal::unrouted()),
        }
    }

    fn view(&self) -> Value {
        let plan = match self.plan {
            Plan::Free => "Free Website",
            Plan::Pro => "Pro Website",
            Plan::Business => "Business Website",
            Plan::Enterprise => "Enterprise Website",
        };
        json!({
            "id": self.id, "name": self.name, "status": self.status, "paused": self.paused, "type": self.kind,
            "account": account_view(&self.account),
            "owner": {"id": null, "type": "user"},
            "plan": {"id": digest(plan, 32), "name": plan, "legacy_id": self.plan},
            "meta": {"step": 2, "page_rule_quota": 3, "phishing_detected": false},
            "development_mode": 0,
            "name_servers": self.name_servers,
            "original_name_servers": null, "original_registrar": null, "original_dnshost": null,
            "created_on": self.created, "modified_on": self.activated.unwrap_or(self.created),
            "activated_on": self.activated,
        })
    }
}
