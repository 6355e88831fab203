//! The entries of `firewall`.
//!
//! In a scope's own zone each is one rule. For a host in another's zone, it is a place in a rule that all the
//! tenants share, since a zone has as few as five.

use std::collections::BTreeSet;

use super::sites::zone_of_host;
use super::zone::{in_zone, own_zone};
use super::{IN_ZONE, InZone, expression};
use crate::declaration::hosts::Addresses;
use crate::declaration::prelude::*;
use crate::kinds::expand::Cx;
use crate::model::{Address, Diagnostic, Docs, Resource, Succession, Takeover, Writes, kind, sha256_hex};

choices! {
    pub enum Action: "an action" {
        Block = "block",
        ManagedChallenge = "managed_challenge",
        JsChallenge = "js_challenge",
        Challenge = "challenge",
        Log = "log",
    }
}

records! {
    pub struct FirewallRule {
        /// Takes the requests whose path starts with this, in any letter case.
        pub path: Option<Located<UrlPath>>,
        /// Takes the requests that match this Cloudflare rule expression, instead of a `path`.
        pub expression: Option<Located<String>>,
        /// The addresses and networks that the rule leaves alone.
        pub allow_from: Vec<Located<Addresses>>,
        /// What happens to those requests. Default: `block`.
        pub action: Located<Action> = Action::Block,
    }
}

impl Rules for FirewallRule {
    fn check_fields(fields: &mut Fields) {
        fields.exclusive("path", "expression");
        fields.not_left_empty("allow_from", "addresses");
        fields.not_left_empty("path", "the start of a path");
        if !fields.has("allow_from") {
            fields.either("path", "expression");
        }
    }

    fn check_values(&mut self, cx: &mut Context) {
        let is_odd = |c: char| !c.is_ascii() || "*?#".contains(c);
        if let Some(path) = self.path.as_ref().filter(|path| path.trim_end_matches('*').contains(is_odd)) {
            let message = "`path` is the start of a path, in ASCII, with no query and a `*` only at its end";
            cx.error(&path.span, message, "percent-encode it, or use an `expression`");
        }
        if let Some(broken) = self.expression.as_ref().filter(|it| expression::bracketed(it).is_none()) {
            cx.error(&broken.span, "a bracket or a quote of this expression has no partner", "close it");
        }
    }
}

impl FirewallRule {
    fn condition(&self) -> String {
        let path = self.path.as_ref().map(|path| {
            let start = expression::quoted(&path.trim_end_matches('*').to_lowercase());
            format!("starts_with(lower(http.request.uri.path), {start})")
        });
        let test = path.or(self.expression.as_ref().map(|it| it.trim().to_owned()));
        let allowed = BTreeSet::from_iter(self.allow_from.iter().map(|it| it.0.as_str()));
        let stranger = format!("not ip.src in {{{}}}", Vec::from_iter(allowed).join(" "));
        match test {
            Some(test) if self.allow_from.is_empty() => test,
            Some(test) => format!("({test}) and {stranger}"),
            None => stranger,
        }
    }

    /// What tells it from any rule that does something else.
    fn digest(&self) -> String {
        format!("{:.12}", sha256_hex(format!("{} {}", *self.action, self.condition())))
    }
}

kind! {
    pub const FIREWALL_RULE: FirewallRuleKind = "cloudflare.firewall_rule" {
        docs: Docs {
            summary: "One custom rule in a scope's own zone",
            example: "admin",
            permissions: "Zone WAF Write",
        },
        takeover: Takeover::Succeeds,
    }
    shares IN_ZONE: InZone {
        zone => [Locates, Replaces, Batches],
    }
    fields {
        expression: String,
        action: String,
        /// It cannot be declared. A plan shows a rule that was turned off as drift.
        enabled: bool,
    }
}

kind! {
    /// All of its fields follow from its address, so a change is another resource.
    pub const SHARED_RULE: SharedRuleKind = "cloudflare.shared_rule" {
        docs: Docs {
            summary: "One `firewall` entry for one host, within a rule that the tenants of a zone share",
            example: "acme.northwind.example/5d41402abc4b",
            permissions: "Zone WAF Write",
        },
        writes: Writes { lease: Some("firewall"), ..Writes::UNIQUE },
    }
    shares IN_ZONE: InZone {
        zone => [Locates, Replaces, Batches],
    }
    fields {
        host: String,
        expression: String,
        action: String,
    }
}

/// What a shared rule puts around a condition, with the longest host.
const WRAPPING: usize = 300;

/// The rules that must exist before `host` resolves, and stay until it no longer does.
pub fn guards(cx: &Cx<'_, '_>, host: &str) -> Vec<Address> {
    let Some(zone) = zone_of_host(cx, host).filter(|_| !cx.scope.firewall.is_empty()) else {
        return Vec::new();
    };
    let guard = |(key, rule): (&String, &Entry<FirewallRule>)| match zone.scope == cx.scope.name {
        true => cx.address(&FIREWALL_RULE, key).into(),
        false => cx.address(&SHARED_RULE, format!("{host}/{}", rule.digest())).into(),
    };
    cx.scope.firewall.iter().map(guard).collect()
}

/// The scope's proxied hosts in zones that are not its own.
fn guests(cx: &Cx<'_, '_>) -> BTreeMap<String, Address> {
    let domain = cx.scope.domain.as_ref().map_or("", |domain| domain.as_str());
    let records = cx.scope.dns.iter().filter(|it| it.proxied).map(|it| it.name.in_zone(domain));
    let hosts =
        cx.sites().into_iter().map(|site| site.host).filter(|_| !cx.scope.is_archived()).chain(records);
    let zones = hosts.filter_map(|host| Some((host.clone(), Address::from(zone_of_host(cx, &host)?))));
    zones.filter(|(_, zone)| zone.scope != cx.scope.name).collect()
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    if scope.firewall.is_empty() {
        return;
    }
    let (own, guests) = (own_zone(cx).filter(|zone| zone.scope == scope.name), guests(cx));
    let wildcard = cx.sites().into_iter().find(|site| site.is_wildcard());
    for (key, declared) in &scope.firewall {
        let (condition, action, digest) = (declared.condition(), declared.action.as_str(), declared.digest());
        if condition.len() + if guests.is_empty() { 0 } else { WRAPPING } > expression::LONGEST {
            let message = format!(
                "this rule is longer than the {} characters that Cloudflare takes",
                expression::LONGEST
            );
            cx.error(
                &declared.span,
                message,
                "shorten it, or keep the addresses in one of Cloudflare's lists",
            );
        }
        if let Some(site) = wildcard.as_ref().filter(|_| *declared.action == Action::Block) {
            let message = "a request for a wildcard host could go straight to the server, past this rule";
            let error = Diagnostic::error(message).at(&declared.span).also(&site.span, "the wildcard");
            cx.report(error.hint("list each host, or make the rule a challenge"));
        }
        if let Some((_, first)) =
            cx.claimant("firewall rule", &format!("{}/{digest}", scope.name), &declared.span)
        {
            let error = Diagnostic::error("two firewall rules do the same").at(&declared.span);
            cx.report(error.also(&first, "the other one").hint("remove one of them"));
            continue;
        }
        if let Some(zone) = &own {
            let rule = cx
                .entry(&FIREWALL_RULE, "firewall", key, declared)
                .field(FIREWALL_RULE.expression, condition.as_str())
                .field(FIREWALL_RULE.action, action);
            cx.add(in_zone(rule, zone));
        }
        for (host, zone) in &guests {
            if host.starts_with('*') {
                let message = format!("a shared rule cannot cover the wildcard {host}");
                cx.error(&declared.span, message, "list each host, or give the org a zone of its own");
            }
            let address = cx.address(&SHARED_RULE, format!("{host}/{digest}"));
            let place = Resource::new(address, format!("firewall.{key}"), &declared.span)
                .field(SHARED_RULE.host, host)
                .field(SHARED_RULE.expression, condition.as_str())
                .field(SHARED_RULE.action, action)
                .succeeding(Succession { sharing: Some(SHARED_RULE.host.name()), ..Succession::default() });
            cx.add(in_zone(place, zone));
        }
    }
}
