//! Customers' own hostnames, which Cloudflare for SaaS serves from the platform's zone.

use super::sites::destination;
use super::tunnel::tunnel;
use super::zone::{in_zone, zone_holding};
use super::{DNS_RECORD, IN_ZONE, InZone, ZONE, ZoneKind, dns};
use crate::declaration::prelude::*;
use crate::kinds::expand::{Cx, is_within, server_label};
use crate::model::{Address, At, Block, Docs, Fields, Resource, Span, Values, Writes, kind};

const PERMISSION: &str = "SSL and Certificates Write";

kind! {
    pub const FALLBACK_ORIGIN: FallbackOriginKind = "cloudflare.fallback_origin" {
        docs: Docs {
            summary: "Where the platform's zone sends the requests for customers' hosts",
            example: "northwind.example",
            permissions: PERMISSION,
        },
        writes: Writes::UNIQUE,
    }
    shares IN_ZONE: InZone {
        zone => [Locates, Replaces],
    }
    fields {
        origin: String,
    }
}

kind! {
    pub const CUSTOM_HOSTNAME: CustomHostnameKind = "cloudflare.custom_hostname" {
        docs: Docs {
            summary: "One of `custom_hosts`, with its certificate",
            example: "books.acme.example",
            permissions: PERMISSION,
        },
        writes: Writes { vet, ..Writes::UNIQUE },
    }
    shares IN_ZONE: InZone {
        zone => [Locates, Replaces],
    }
    fields {
        hostname: String => [Locates],
        /// The record of the platform's zone that leads to the host's server.
        origin: String,
        /// What the customer's CNAME points at, which is also the fallback origin.
        target: String => [Uncompared],
        /// Whether Access must see its requests.
        guarded: bool => [Uncompared],
    }
    outputs {
        /// It is withheld until both the hostname and its certificate are active.
        active: bool,
        /// The record by which a customer can prove the name before they point it here.
        txt_record: String,
    }
}

fn vet(_: &Address, fields: &Fields) -> Result<(), Block> {
    let fields = Values::<CustomHostnameKind>::of(fields);
    let host = fields.get(CUSTOM_HOSTNAME.hostname).unwrap_or_default();
    let reserved = ["example", "test", "invalid", "localhost", "example.com", "example.net", "example.org"];
    match reserved.into_iter().find(|reserved| is_within(host, reserved)) {
        Some(reserved) => Err(Block::new(
            format!("Cloudflare takes no custom hostname under `{reserved}`, which is reserved"),
            "use the customer's real hostname",
        )),
        None => Ok(()),
    }
}

/// The record that leads to a server. Customers point at the first server's, whichever their host is on.
fn origin(cx: &Cx<'_, '_>, far_server: Option<&str>) -> Option<String> {
    let server = far_server.map(|name| format!("-{}", server_label(name))).unwrap_or_default();
    Some(format!("customers{server}.{}", cx.home.domain.as_ref()?.as_str()))
}

pub fn outputs(cx: &mut Cx<'_, '_>) {
    let Some(target) = origin(cx, None) else { return };
    for host in &cx.scope.custom_hosts {
        let proof = cx.address(&CUSTOM_HOSTNAME, host.as_str()).output(CUSTOM_HOSTNAME.txt_record);
        cx.define(format!("custom_hosts.{host}.record"), format!("{host} CNAME {target}"));
        cx.define(format!("custom_hosts.{host}.txt_record"), proof);
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    let Some(zone) = zone_holding(cx, cx.home) else {
        if let Some(host) = scope.custom_hosts.first().filter(|_| !cx.home.is_broken("domain")) {
            cx.error(
                &host.span,
                "`custom_hosts` needs a zone of the platform's",
                "set `domain` in platform.yaml",
            );
        }
        return;
    };
    if !scope.name.is_platform() {
        return scope.custom_hosts.iter().for_each(|host| hostname(cx, &zone, host));
    }
    let mut orgs = cx.all.inputs.project.scopes.values().filter(|org| !org.is_archived());
    if let Some(first) = orgs.find_map(|org| org.custom_hosts.first()) {
        origins(cx, &zone, &first.span);
    }
}

fn origins(cx: &mut Cx<'_, '_>, zone: &Address, span: &Span) {
    for server in [None].into_iter().chain(cx.far_servers().into_iter().map(Some)) {
        let Some((name, (kind, content))) =
            origin(cx, server.as_deref()).zip(destination(cx, server.as_deref(), span))
        else {
            return;
        };
        cx.claim(dns::NAME, &name, span);
        let record = Resource::new(cx.address(&DNS_RECORD, &name), "custom_hosts", span)
            .field(DNS_RECORD.name, name.as_str())
            .field(DNS_RECORD.kind, kind)
            .field(DNS_RECORD.content, content)
            .field(DNS_RECORD.proxied, true);
        if server.is_none() {
            let fallback = Resource::new(cx.address(&FALLBACK_ORIGIN, &zone.name), "custom_hosts", span)
                .field(FALLBACK_ORIGIN.origin, name)
                .after([record.address.clone()]);
            cx.add(in_zone(fallback, zone));
        }
        cx.add(in_zone(record, zone));
    }
}

fn hostname(cx: &mut Cx<'_, '_>, zone: &At<ZoneKind>, host: &Located<Hostname>) {
    if let Some(domain) = cx.all.domains.keys().filter(|domain| is_within(host, domain)).min() {
        let message = format!("{host} is inside {domain}, whose DNS is not a customer's");
        return cx.error(&host.span, message, "remove it from `custom_hosts`");
    }
    if !cx.claim_for_scope("host", host, &host.span) || cx.scope.is_archived() {
        return;
    }
    let sites = Vec::from_iter(cx.sites().into_iter().filter(|site| site.host == host.as_str()));
    if let Some(site) = sites.iter().find(|site| site.is_guarded && tunnel(cx, None).is_none()) {
        let message = "Access can guard a custom host only once it is active, and until then only a tunnel keeps it shut";
        cx.error(&site.span, message, "use `cloudflare.tunnel`, or remove `access`");
    }
    let own = origin(cx, sites.first().and_then(|site| site.far_server())).unwrap_or_default();
    let needs = [
        Address::new(&zone.scope, &DNS_RECORD, &own),
        Address::new(&zone.scope, &FALLBACK_ORIGIN, &zone.name),
    ];
    let mut resource = Resource::new(cx.address(&CUSTOM_HOSTNAME, host.as_str()), "custom_hosts", &host.span)
        .field(CUSTOM_HOSTNAME.hostname, host.as_str())
        .field(CUSTOM_HOSTNAME.origin, own)
        .field(CUSTOM_HOSTNAME.target, origin(cx, None))
        .optional(CUSTOM_HOSTNAME.guarded, sites.iter().any(|site| site.is_guarded).then_some(true))
        .after(needs)
        .after(sites.iter().take(1).flat_map(|site| super::firewall::guards(cx, &site.host)));
    resource.gates.push(zone.output(ZONE.active));
    cx.add(in_zone(resource, zone));
}
