//! DNS records, and the entries of `dns`.

pub mod rdata;
mod section;
mod zone_file;

use std::collections::{BTreeMap, BTreeSet};

pub use self::section::{Dns, DnsRecord};
use self::section::{RecordType, Ttl};
use super::zone::in_zone;
use crate::kinds::cloudflare::{IN_ZONE, InZone};
use crate::kinds::expand::Cx;
use crate::model::{Address, Diagnostic, Docs, Expr, Resource, Succession, Writes, kind, sha256_hex};

kind! {
    /// A host's record and a CNAME are alone at their name, which is their address. The address of any other
    /// record goes on with `/TYPE/CONTENT`.
    pub const DNS_RECORD: DnsRecordKind = "cloudflare.dns_record" {
        docs: Docs {
            summary: "The record of a host, or an entry of `dns`",
            example: "acme.example/MX/mail.acme.example",
            permissions: "DNS Write",
        },
        writes: Writes::UNIQUE,
    }
    shares IN_ZONE: InZone { zone => [Locates, Replaces, Batches, Displaces], }
    fields {
        name: String => [Locates, Displaces],
        kind: String = "type" => [Displaces],
        content: String,
        ttl: u32,
        proxied: bool,
        priority: u16,
        weight: u16,
        port: u16,
        flags: u8,
        tag: String,
    }
    notes {
        /// The record's comment, where it holds more than the mark.
        comment: String,
    }
}

/// What a host, a CNAME, a name's addresses together or a delegation claims, since no two can share it.
pub const NAME: &str = "DNS name";
/// Longer content stands in an address as its hash.
const LONGEST_LABEL: usize = 48;

pub fn resources(cx: &mut Cx<'_, '_>, zone: &Address, domain: &str) {
    use RecordType::{A, Aaaa, Cname, Ds, Ns};
    let mut claimed = BTreeSet::new();
    let mut firsts = BTreeMap::<String, &DnsRecord>::new();
    let mut delegations = BTreeMap::<String, Vec<Address>>::new();
    // Cloudflare takes a DS record only where the NS records are.
    let (signed, others): (Vec<_>, Vec<_>) = cx.scope.dns.iter().partition(|record| *record.r#type == Ds);
    for record in others.into_iter().chain(signed) {
        let (name, kind) = (record.name.in_zone(domain), *record.r#type);
        let first = *firsts.entry(name.clone()).or_insert(record);
        if kind == Ds && (name == domain || !matches!(*first.r#type, Ns | Ds)) {
            let hint = "put it beside the NS records of a subdomain; a zone's own goes to its registrar";
            cx.error(&record.span, format!("`{name}` is not delegated, so it can have no DS record"), hint);
            continue;
        }
        if name != domain && kind != Ds && (kind == Ns) != (*first.r#type == Ns) {
            let clash = Diagnostic::error(format!("`{name}` has NS records, so it can have no others"));
            let clash = clash.at(&record.span).also(&first.span, "the other one");
            cx.report(clash.hint("put the others in the zone that the NS records delegate to"));
            continue;
        }
        let policy = record.content.as_literal().and_then(mail_policy).filter(|_| kind == RecordType::Txt);
        if policy.is_some_and(|policy| !cx.claim(policy, &name, &record.span)) {
            continue;
        }
        let claims = match kind {
            Cname => true,
            Ns if name == domain => false,
            A | Aaaa | Ns => claimed.insert(name.clone()),
            _ => false,
        };
        if claims && !cx.claim(NAME, &name, &record.name.span) {
            continue;
        }
        if kind == RecordType::Srv && !name.split('.').take(2).all(|label| label.starts_with('_')) {
            let hint = "name it like `_sip._tcp`";
            cx.error(&record.name.span, "an SRV record's name starts with a service and a protocol", hint);
        }
        let ttl = Some(*record.ttl).filter(|ttl| *ttl != Ttl::AUTOMATIC);
        if record.proxied && ttl.is_some() {
            let ignored = Diagnostic::warning("a proxied record's TTL is always automatic");
            cx.report(ignored.at(&record.ttl.span).hint("remove `ttl`"));
        }
        let content = match record.content.as_literal() {
            Some("@") if !matches!(kind, RecordType::Txt | RecordType::Caa) => domain.into(),
            _ => cx.plain_text(&record.content, None),
        };
        let address = cx.address(&DNS_RECORD, identity(&name, record, &content));
        let delegation = delegations.get(&name).filter(|_| kind == Ds).cloned().unwrap_or_default();
        if kind == Ns {
            delegations.entry(name.clone()).or_default().push(address.clone().into());
        }
        let resource = Resource::new(address, "dns", &record.span)
            .after(delegation)
            .field(DNS_RECORD.name, name)
            .field(DNS_RECORD.kind, kind.as_str())
            .field(DNS_RECORD.content, content)
            .optional(DNS_RECORD.ttl, ttl.filter(|_| !record.proxied).map(|ttl| ttl.0))
            .optional(DNS_RECORD.proxied, record.proxied.then_some(true))
            .optional(DNS_RECORD.priority, record.priority.as_deref().copied())
            .optional(DNS_RECORD.weight, record.weight.as_deref().copied())
            .optional(DNS_RECORD.port, record.port.as_deref().copied())
            .optional(DNS_RECORD.flags, record.flags.as_deref().copied().filter(|flags| *flags != 0))
            .optional(DNS_RECORD.tag, record.tag.as_ref().map(|tag| tag.as_str()));
        cx.add(
            in_zone(resource, zone)
                .succeeding(Succession { sharing: Some(DNS_RECORD.name.name()), ..Succession::default() }),
        );
    }
}

/// A CNAME is known by its name alone, so that a new target replaces the old with no gap. Content
/// that is still to come is known by its reference.
fn identity(name: &str, record: &DnsRecord, content: &Expr) -> String {
    if *record.r#type == RecordType::Cname {
        return name.to_owned();
    }
    let text = content.constant().map_or_else(|| content.expose_shape().to_string(), |it| it.expose_text());
    let text = text.trim_matches('"');
    let plain =
        text.len() <= LONGEST_LABEL && text.chars().all(|c| c.is_ascii_alphanumeric() || "._-:".contains(c));
    let label = if plain { text.to_owned() } else { sha256_hex(text).chars().take(12).collect() };
    let tag = record.tag.as_ref().map(|tag| format!("{}:", tag.as_str())).unwrap_or_default();
    let port = record.port.as_ref().map(|port| format!(":{}", **port)).unwrap_or_default();
    format!("{name}/{}/{tag}{label}{port}", *record.r#type)
}

/// Which kind of mail policy a TXT record is, if any. Receivers take two of a kind at one name for an error.
pub fn mail_policy(content: &str) -> Option<&'static str> {
    match content.trim_start_matches('"').split([' ', ';', '"']).next()?.to_lowercase().as_str() {
        "v=spf1" => Some("SPF record of"),
        "v=dmarc1" => Some("DMARC record of"),
        _ => None,
    }
}
