//! The Cloudflare API v4: accounts and zones, and the products that hang from them.

mod access;
mod api;
mod control;
mod custom_hostnames;
mod dns;
mod edge;
mod expression;
mod filter;
mod kv;
mod paging;
mod r2;
mod record;
mod routes;
mod rulesets;
mod tokens;
mod tunnels;
mod upload;
mod workers;
mod zones;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::api::{Call, Outcome, Refusal, ok};
use self::control::{Area, Knobs, Quirk};
pub use self::edge::{Resolution, Visitor};
use self::paging::Paging;
use super::exchange::{Context, Reply, Request};
use super::seed::Seed;

const ROOT: &str = "/client/v4/";

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Cloudflare {
    /// The accounts that tokens may use. While there is none, they may use any.
    seeded: BTreeSet<String>,
    accounts: BTreeMap<String, Account>,
    zones: zones::Zones,
    tokens: tokens::Tokens,
    knobs: Knobs,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
struct Account {
    tunnels: tunnels::Tunnels,
    access: access::Access,
    workers: workers::Workers,
    namespaces: kv::Namespaces,
    buckets: r2::Buckets,
}

impl Cloudflare {
    pub fn claims(request: &Request) -> bool {
        request.path.starts_with(ROOT)
    }

    pub fn is_write(request: &Request) -> bool {
        // Only rulesets know a dry run. Any other product ignores the parameter, and writes.
        let is_dry_run = request.param("dry_run") == Some("true")
            && matches!(request.segments(ROOT).as_slice(), [root, _, product, ..] if root == "zones" && product == "rulesets");
        !request.is_safe() && !is_dry_run
    }

    pub fn error(_request: &Request, status: u16) -> Reply {
        match status {
            429 => Refusal::new(429, 971, "Please wait and consider throttling your request speed").reply(),
            401 | 403 => Refusal { status, ..Refusal::forbidden() }.reply(),
            404 => Refusal::unrouted().reply(),
            // The proxy in front of the API answers these, and knows no envelope.
            502.. => Reply::typed(status, "text/html", format!("<html><body>Error {status}</body></html>")),
            500.. => Refusal::new(status, 10001, "Internal server error").reply(),
            _ => Refusal::new(status, 6007, "The request was refused").reply(),
        }
    }

    pub fn seed(&mut self, seed: &Seed) {
        if let Some(id) = &seed.cloudflare_account {
            self.seeded.insert(id.clone());
            self.accounts.entry(id.clone()).or_default();
        }
    }

    pub fn advance(&mut self, context: &Context) {
        self.accounts.values_mut().for_each(|account| account.tunnels.advance(context));
        self.zones.iter_mut().for_each(|zone| zone.saas.advance(context));
    }

    /// Connects each tunnel whose token is among these values, and disconnects the others.
    pub fn set_connectors(&mut self, values: &BTreeSet<String>) {
        self.accounts.values_mut().for_each(|account| account.tunnels.set_connectors(values));
    }

    pub fn handle(&mut self, request: &Request, context: &Context) -> Reply {
        let segments = request.segments(ROOT);
        let path: Vec<&str> = segments.iter().map(String::as_str).collect();
        let knobs = self.knobs.clone();
        self.route(&Call { request, context, knobs: &knobs }, &path).unwrap_or_else(Refusal::reply)
    }

    fn route(&mut self, call: &Call, path: &[&str]) -> Outcome {
        if call.request.bearer().is_none() {
            let cause = json!([{"code": 6111, "message": "Invalid format for Authorization header"}]);
            return Err(Refusal { chain: Some(cause), ..Refusal::bad(6003, "Invalid request headers") });
        }
        if call.knobs.forbids(Area::of(path), Self::is_write(call.request)) {
            return Err(Refusal::forbidden());
        }
        if Area::of(path) != Area::Verify && !self.tokens.admits(call) {
            return Err(Refusal::forbidden());
        }
        match (call.method(), path) {
            (_, ["user", "tokens", rest @ ..]) => self.tokens.handle(call, None, rest),
            ("GET", ["accounts"]) if self.tokens.caller_is_account(call) => Err(Refusal::forbidden()),
            ("GET", ["accounts"]) => Paging::NARROW.reply(call, self.accounts.keys(), |id| account_view(id)),
            (_, ["accounts", id, rest @ ..]) => self.route_account(call, id, rest),
            ("GET", ["zones"]) => self.zones.list(call),
            ("POST", ["zones"]) => {
                let body = call.body(1002)?;
                let account = body.need(body.object("account")?, "account")?.need_text("id")?.to_owned();
                if !self.open_account(&account) {
                    return Err(Refusal::bad(1068, "Permission denied"));
                }
                self.zones.create(call, &account, &body)
            }
            ("DELETE", ["zones", id]) => self.zones.delete(id),
            (_, ["zones", id, rest @ ..]) => {
                let zone = self.zones.by_id(id)?;
                match rest {
                    ["dns_records", rest @ ..] => dns::handle(zone, call, rest),
                    ["custom_hostnames", rest @ ..] => custom_hostnames::handle(zone, call, rest),
                    ["rulesets", rest @ ..] => rulesets::handle(zone, call, rest),
                    ["workers", "routes", rest @ ..] => {
                        let account = self.accounts.entry(zone.account.clone()).or_default();
                        routes::handle(zone, &account.workers, call, rest)
                    }
                    _ => zone.handle(call, rest),
                }
            }
            _ => Err(Refusal::unrouted()),
        }
    }

    /// Whether the caller may use this account, which then exists.
    fn open_account(&mut self, id: &str) -> bool {
        let allowed = self.seeded.is_empty() || self.seeded.contains(id);
        if allowed {
            self.accounts.entry(id.to_owned()).or_default();
        }
        allowed
    }

    fn route_account(&mut self, call: &Call, id: &str, path: &[&str]) -> Outcome {
        if !self.open_account(id) {
            return Err(Refusal::forbidden());
        }
        let account = self.accounts.get_mut(id).ok_or_else(Refusal::forbidden)?;
        match path {
            [] if call.method() == "GET" => ok(account_view(id)),
            ["tokens", rest @ ..] => self.tokens.handle(call, Some(id), rest),
            ["cfd_tunnel", rest @ ..] => account.tunnels.handle(call, id, rest),
            ["access", rest @ ..] => account.access.handle(call, rest, &|host| {
                self.zones.enclosing(host).is_some_and(|zone| zone.account == id && zone.is_active())
                    || self.zones.serving(host).is_some_and(|(zone, it)| zone.account == id && it.is_active())
            }),
            ["workers", "scripts", rest @ ..] => {
                let stores = upload::Stores { buckets: &account.buckets, namespaces: &account.namespaces };
                let reply = account.workers.handle(call, &stores, rest)?;
                if let ("DELETE", [script]) = (call.method(), rest) {
                    let zones = self.zones.iter_mut().filter(|zone| zone.account == id);
                    zones.for_each(|zone| routes::detach(zone, script));
                }
                Ok(reply)
            }
            ["storage", "kv", "namespaces", rest @ ..] => {
                account.namespaces.handle(call, &account.workers, rest)
            }
            ["r2", "buckets", rest @ ..] => account.buckets.handle(call, rest),
            _ => Err(Refusal::unrouted()),
        }
    }

    fn has_quirk(&self, quirk: Quirk) -> bool {
        self.knobs.quirks.contains(&quirk)
    }
}

fn account_view(id: &str) -> Value {
    json!({"id": id, "name": "Sandbox", "type": "standard"})
}
