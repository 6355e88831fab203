//! What a visitor on the internet meets: DNS answers, the proxy, its rules, Access and tunnels.

use std::net::Ipv4Addr;

use super::api::parents;
use super::control::Quirk;
use super::record::{Kind, Record};
use super::zones::Zone;
use super::{Cloudflare, filter};

const LONGEST_CHAIN: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Resolution {
    NoSuchHost,
    /// The host is in DNS, but a request gets nowhere, for this reason.
    Unreachable(String),
    /// The edge or the connector answers by itself.
    Status(u16),
    /// The edge sends the visitor elsewhere.
    Redirect(u16, String),
    /// Access asks the visitor to sign in.
    Access,
    /// The record leads to an address, through Cloudflare's proxy if it is `proxied`.
    Address {
        proxied: bool,
    },
    /// The connector passes the request on, with this `Host` header if its rule sets one.
    Tunnel {
        host_header: Option<String>,
        /// The tunnel's token, where the rule leads to the proxy of the server that the connector is on.
        token: Option<String>,
    },
}

/// One request, as the edge sees it.
pub struct Visitor<'a> {
    pub host: &'a str,
    /// With any query.
    pub target: &'a str,
    pub address: Ipv4Addr,
    pub is_tls: bool,
    pub is_signed_in: bool,
    pub is_bot: bool,
}

impl Visitor<'_> {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap_or_default()
    }
}

/// What the zone's own rules do with a request, in the order of their phases.
fn rules(zone: &Zone, visitor: &Visitor<'_>) -> Option<Resolution> {
    if let Some(rule) = zone.redirects.as_ref().and_then(|ruleset| ruleset.first_for(visitor)) {
        let redirect = &rule["action_parameters"]["from_value"];
        let target = &redirect["target_url"];
        let computed = target["expression"].as_str().and_then(|expression| filter::text(expression, visitor));
        let query =
            visitor.target.strip_prefix(visitor.path()).filter(|_| redirect["preserve_query_string"] == true);
        let location = computed.or(target["value"].as_str().map(str::to_owned))? + query.unwrap_or_default();
        return Some(Resolution::Redirect(
            redirect["status_code"].as_u64().unwrap_or(301).try_into().ok()?,
            location,
        ));
    }
    if !visitor.is_tls && zone.insists_on_https() {
        return Some(Resolution::Redirect(301, format!("https://{}{}", visitor.host, visitor.target)));
    }
    let rule = zone.firewall.as_ref()?.first_for(visitor)?;
    (rule["action"] != "skip").then_some(Resolution::Status(403))
}

impl Cloudflare {
    pub fn has_zone_for(&self, host: &str) -> bool {
        self.zones.enclosing(&canonical(host)).is_some()
    }

    /// The text of each TXT record that the internet sees, which is none until the zone is active.
    pub fn txt(&self, name: &str) -> Vec<String> {
        let name = canonical(name);
        let zone = self.zones.enclosing(&name).filter(|zone| zone.is_active());
        let records = zone.map(|zone| answers(zone, &name)).unwrap_or_default();
        records.iter().filter(|record| record.kind == Kind::Txt).map(Record::text).collect()
    }

    pub fn resolve(&self, visitor: &Visitor<'_>) -> Resolution {
        let (host, path) = (canonical(visitor.host), visitor.path());
        let custom = self.zones.serving(&host).filter(|(_, hostname)| hostname.is_pointed());
        let origin = custom.map_or(Some(host.as_str()), |(zone, hostname)| zone.saas.origin(hostname));
        let Some((zone, first)) = origin.and_then(|origin| self.address(origin)) else {
            return Resolution::NoSuchHost;
        };
        let unreachable = |reason: &str| Resolution::Unreachable(format!("{host}: {reason}"));
        if !zone.is_active() {
            return unreachable("its zone is not active");
        }
        let next =
            |record: &&Record| Some(self.address(&record.content).filter(|_| record.kind == Kind::Cname)?.1);
        let chain: Vec<&Record> = std::iter::successors(Some(first), next).take(LONGEST_CHAIN).collect();
        let last = chain.last().unwrap_or(&first);
        let proxied = !zone.paused && chain.iter().any(|record| record.proxied);
        let account = self.accounts.get(&zone.account);
        let covered = host == zone.name || parents(&host).next() == Some(&zone.name);
        let names =
            |ordered: &String| *ordered == host || ordered.strip_prefix("*.") == parents(&host).next();
        let covered = covered || zone.ordered_certificates.iter().any(names);
        if custom.is_some_and(|(_, hostname)| !hostname.has_certificate()) {
            return unreachable("its custom hostname has no certificate");
        }
        let covered = covered || custom.is_some();
        if proxied && !covered && !self.has_quirk(Quirk::DeepCertificates) {
            return unreachable("the zone's certificate covers only one label below it");
        }
        if let Some(resolution) = rules(zone, &Visitor { host: &host, ..*visitor }).filter(|_| proxied) {
            return resolution;
        }
        // Access is not applied to a custom hostname whose own zone is in the same account.
        let is_exempt =
            custom.is_some() && self.zones.enclosing(&host).is_some_and(|own| own.account == zone.account);
        if proxied
            && !visitor.is_signed_in
            && !is_exempt
            && account.is_some_and(|account| account.access.guards(&host, path))
        {
            return Resolution::Access;
        }
        let Some(tunnel) = last.content.strip_suffix(".cfargotunnel.com") else {
            let dangling = last.kind == Kind::Cname && self.has_zone_for(&last.content);
            return if dangling {
                unreachable("its CNAME leads nowhere")
            } else {
                Resolution::Address { proxied }
            };
        };
        match account.and_then(|account| account.tunnels.live(tunnel)) {
            _ if !proxied => unreachable("a tunnel is reached only through a proxied record"),
            None => unreachable("its tunnel does not exist"),
            Some(tunnel) if !tunnel.is_connected() => unreachable("its tunnel has no connector"),
            Some(tunnel) => match tunnel.rule(&host, path) {
                Some(rule) if rule["service"].as_str().is_some_and(|it| !it.starts_with("http_status:")) => {
                    let host_header = rule["originRequest"]["httpHostHeader"].as_str().map(str::to_owned);
                    let is_local = rule["service"].as_str().is_some_and(|it| it.contains("//coolify-proxy"));
                    Resolution::Tunnel { host_header, token: is_local.then(|| tunnel.token()) }
                }
                Some(rule) if let Some(status) = fixed_status(rule) => Resolution::Status(status),
                _ => unreachable("no ingress rule of its tunnel leads to an origin"),
            },
        }
    }

    fn address(&self, host: &str) -> Option<(&Zone, &Record)> {
        let zone = self.zones.enclosing(host)?;
        Some((zone, answers(zone, host).iter().find(|record| record.kind.is_address())?))
    }
}

fn fixed_status(rule: &serde_json::Value) -> Option<u16> {
    rule["service"].as_str()?.strip_prefix("http_status:")?.parse().ok()
}

fn canonical(host: &str) -> String {
    host.trim_end_matches('.').to_lowercase()
}

/// The records at a name. Only a name with none at all falls to a wildcard.
fn answers<'a>(zone: &'a Zone, name: &str) -> &'a [Record] {
    let wildcards = parents(name).map(|parent| zone.records.at(&format!("*.{parent}")));
    std::iter::once(zone.records.at(name))
        .chain(wildcards)
        .find(|records| !records.is_empty())
        .unwrap_or_default()
}
