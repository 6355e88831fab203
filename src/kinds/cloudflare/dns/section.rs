//! DNS records.

use std::borrow::Cow;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde_json::json;

use super::{rdata, zone_file};
use crate::declaration::NodeKind;
use crate::declaration::decode::Decode;
use crate::declaration::hosts::{RecordName, dns_name};
use crate::declaration::node::Node;
use crate::declaration::prelude::*;
use crate::model::Diagnostic;

choices! {
    pub enum RecordType: "a record type" {
        A = "A", Aaaa = "AAAA", Cname = "CNAME", Mx = "MX", Txt = "TXT", Srv = "SRV", Caa = "CAA", Ns = "NS",
        Ptr = "PTR", Https = "HTTPS", Svcb = "SVCB", Tlsa = "TLSA", Sshfp = "SSHFP", Ds = "DS", Naptr = "NAPTR",
    }

    pub enum CaaTag: "a CAA tag" { Issue = "issue", IssueWild = "issuewild", Iodef = "iodef" }
}

records! {
    pub struct DnsRecord with span {
        /// `@`, a relative name such as `*` or `s1._domainkey`, or a full name.
        pub name: Located<RecordName>,
        /// The record's type.
        pub r#type: Located<RecordType>,
        /// The address, target or text. Long TXT values are split for you. For HTTPS, SVCB, TLSA, SSHFP, DS and
        /// NAPTR it is all of the data, as a zone file has it.
        pub content: Text,
        /// Seconds from 30 to 86400, a duration, or `auto` (the default).
        pub ttl: Located<Ttl> = Ttl::AUTOMATIC,
        /// Whether traffic goes through Cloudflare. For A, AAAA and CNAME. Default: `false`.
        pub proxied: bool,
        /// Required for MX and SRV.
        pub priority: Option<Located<u16>> [0..=65535],
        /// Required for SRV.
        pub weight: Option<Located<u16>> [0..=65535],
        /// Required for SRV.
        pub port: Option<Located<u16>> [0..=65535],
        /// For CAA. Default: 0.
        pub flags: Option<Located<u8>> [0..=255],
        /// Required for CAA.
        pub tag: Option<Located<CaaTag>>,
    }
}

/// What `dns` holds. It dereferences to the records.
#[derive(Clone, Debug, Default)]
pub struct Dns {
    records: Vec<DnsRecord>,
    files: Vec<LocalFile>,
}

impl Dns {
    /// Adds the records of the zone files, whose names are relative to `domain`.
    pub fn read_files(&mut self, domain: &str, cx: &mut Context) {
        for file in std::mem::take(&mut self.files) {
            self.records.extend(zone_file::read(&file, domain, cx));
        }
    }
}

impl Deref for Dns {
    type Target = [DnsRecord];

    fn deref(&self) -> &[DnsRecord] {
        &self.records
    }
}

impl Decode for Dns {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        if matches!(node.kind, NodeKind::Map(_) | NodeKind::Empty) {
            return Vec::decode(node, cx).map(|records| Self { records, files: Vec::new() });
        }
        let (files, records): (Vec<_>, Vec<_>) =
            node.one_or_many().iter().partition(|it| it.as_str().is_some());
        let records = Vec::from_iter(records.into_iter().map(|it| DnsRecord::decode(it, cx)));
        let files = Vec::from_iter(files.into_iter().map(|it| LocalFile::decode(it, cx)));
        Some(Self { records: Option::from_iter(records)?, files: Option::from_iter(files)? })
    }

    fn absent() -> Option<Self> {
        Some(Self::default())
    }
}

impl JsonSchema for Dns {
    fn schema_name() -> Cow<'static, str> {
        "Dns".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut record = DnsRecord::json_schema(generator);
        record.insert("type".to_owned(), json!(["object", "string"]));
        schemars::json_schema!({ "type": ["array", "string"], "items": record })
    }
}

impl DnsRecord {
    pub fn is_address(&self) -> bool {
        matches!(*self.r#type, RecordType::A | RecordType::Aaaa | RecordType::Cname)
    }

    /// Whether this record of the zone `zone` hands `domain` to other name servers.
    pub fn delegates(&self, domain: &str, zone: &str) -> bool {
        *self.r#type == RecordType::Ns && self.name.in_zone(zone) == domain
    }
}

impl Rules for DnsRecord {
    fn check_fields(fields: &mut Fields) {
        use RecordType::{Caa, Mx, Srv};
        let Some(kind) = fields.get("type").and_then(Node::as_str).and_then(RecordType::parse) else {
            return;
        };
        let owners: [(&str, &[RecordType]); 5] = [
            ("priority", &[Mx, Srv]),
            ("weight", &[Srv]),
            ("port", &[Srv]),
            ("tag", &[Caa]),
            ("flags", &[Caa]),
        ];
        for (field, types) in owners {
            if !types.contains(&kind) {
                fields.forbid(field, format_args!("has no meaning for {kind} records"), "remove it");
            } else if field != "flags" {
                fields.require(field, format_args!(" for {kind} records"));
            }
        }
    }

    fn check_values(&mut self, cx: &mut Context) {
        use RecordType::*;
        let kind = *self.r#type;
        if self.proxied && !matches!(kind, A | Aaaa | Cname) {
            let hint = "only A, AAAA and CNAME records can; remove `proxied`";
            cx.error(&self.r#type.span, format!("{kind} records cannot be proxied"), hint);
        }
        let Some(content) = self.content.as_literal() else { return };
        let whole = || rdata::normal(kind.as_str(), content);
        let (normal, wanted) = match kind {
            A => (content.parse::<Ipv4Addr>().ok().map(|ip| ip.to_string()), "an IPv4 address"),
            Aaaa => (content.parse::<Ipv6Addr>().ok().map(|ip| ip.to_string()), "an IPv6 address"),
            // A lone dot says that there is no such service.
            Mx | Srv if content == "." => return,
            Cname | Mx | Srv | Ptr if content == "@" => return,
            Cname | Mx | Ns | Srv | Ptr if dns_name(content).is_some_and(|name| !name.contains('.')) => {
                let message = format!("the target of this {kind} record must be a full name");
                return cx.error(
                    &self.content.span,
                    message,
                    format!("write `{content}.${{org.host}}`, or `@`"),
                );
            }
            Cname | Mx | Ns | Srv | Ptr => (dns_name(content), "a hostname"),
            Https | Svcb => (whole(), "a priority, a target and parameters, such as `1 . alpn=h3,h2`"),
            Tlsa => (whole(), "a usage, a selector, a matching type and hexadecimal data"),
            Sshfp => (whole(), "an algorithm, a type and a hexadecimal fingerprint"),
            Ds => (whole(), "a key tag, an algorithm, a digest type and a hexadecimal digest"),
            Naptr => (whole(), "an order, a preference, three quoted strings and a replacement"),
            Txt | Caa => (String::parse(content), String::WANTED),
        };
        match normal {
            Some(normal) if normal == content => {}
            Some(normal) => self.content = Text::literal(&normal, &self.content.span),
            None => {
                let message = format!("the content of this {kind} record must be {wanted}");
                cx.report(Diagnostic::error(message).at(&self.content.span));
            }
        }
    }
}

/// Seconds, as Cloudflare takes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl(pub u32);

impl Ttl {
    pub const AUTOMATIC: Self = Self(1);
}

impl Scalar for Ttl {
    const WANTED: &'static str = "`auto`, or from 30 to 86400 seconds";

    fn parse(text: &str) -> Option<Self> {
        if text == "1" || text.eq_ignore_ascii_case("auto") {
            return Some(Self::AUTOMATIC);
        }
        let seconds = text.parse().ok().or_else(|| Duration::parse(text)?.as_secs().try_into().ok())?;
        (30..=86_400).contains(&seconds).then_some(Self(seconds))
    }
}
