//! Zones, and what all that lives in one has in common.

use crate::declaration::Located;
use crate::declaration::scalars::Hostname;
use crate::kinds::Scope;
use crate::kinds::expand::Cx;
use crate::model::{Address, At, Docs, End, Has, KindDef, Resource, Writes, group, kind};

kind! {
    pub const ZONE: ZoneKind = "cloudflare.zone" {
        docs: Docs {
            summary: "The zone of a scope's `domain`",
            example: "acme.example",
            permissions: "Zone Read; Zone Write and Zone Settings Write on all zones to create one",
        },
        end: End::Kept("a zone that is added again gets other name servers"),
        writes: Writes::UNIQUE,
    }
    fields {
        name: String => [Locates],
        /// The mode of encryption that a new zone starts with, unless that is `strict`.
        first_ssl: String => [Uncompared],
    }
    outputs {
        name_servers: Vec<String>,
        /// It is withheld until the zone's name servers are Cloudflare's.
        active: bool,
    }
}

group! {
    pub const IN_ZONE: InZone;
    fields {
        /// The zone's domain and not its id, so that an object can be checked before its zone exists.
        zone: String,
    }
    notes {
        /// It tells a deleted zone from one that a token cannot see.
        zone_id: String,
    }
}

pub fn outputs(cx: &mut Cx<'_, '_>) {
    if let Some(zone) = own_zone(cx) {
        cx.define("zone.name_servers", zone.output(ZONE.name_servers));
    }
}

pub fn resources(cx: &mut Cx<'_, '_>, zone: &At<ZoneKind>, domain: &Located<Hostname>) {
    if zone.scope == cx.scope.name {
        // A server that is reached by its address may never get a certificate from behind Cloudflare's redirect.
        let by_address = cx.platform.cloudflare.iter().any(|it| it.origin_ip.is_some());
        let zone = Resource::new(zone.clone(), "domain", &domain.span).field(ZONE.name, domain.as_str());
        cx.add(zone.optional(ZONE.first_ssl, by_address.then_some("full")));
    }
}

pub fn own_zone(cx: &Cx<'_, '_>) -> Option<At<ZoneKind>> {
    zone_holding(cx, cx.scope)
}

/// The zone that takes the records of a scope's `domain`. Cloudflare gives a subdomain a zone of its own only
/// on its Enterprise plan, so one inside another scope's domain has none, unless it is delegated or has one already.
pub fn zone_holding(cx: &Cx<'_, '_>, scope: &Scope) -> Option<At<ZoneKind>> {
    cx.platform.cloudflare.as_ref()?;
    let domain = scope.domain.as_ref()?.as_str();
    let own = At::new(&scope.name, &ZONE, domain);
    let mut parents = domain.match_indices('.').filter_map(|(dot, _)| domain.get(dot + 1..));
    let Some((above, outer)) = parents.find_map(|parent| cx.all.domains.get_key_value(parent)) else {
        return Some(own);
    };
    let is_delegated = outer.dns.iter().any(|it| it.delegates(domain, above));
    if is_delegated || cx.all.inputs.departed.contains(&*own) { Some(own) } else { zone_holding(cx, outer) }
}

pub fn in_zone<K: KindDef + Has<InZone>>(resource: Resource<K>, zone: &Address) -> Resource<K> {
    resource.field(IN_ZONE.zone, zone.name.as_str()).after([zone.clone()])
}
