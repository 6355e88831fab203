//! DNS records.

use std::net::{Ipv4Addr, Ipv6Addr};

use crate::declaration::hosts::{RecordName, dns_name};
use crate::declaration::node::Node;
use crate::declaration::prelude::*;
use crate::model::Diagnostic;

choices! {
    pub enum RecordType: "a record type" {
        A = "A", Aaaa = "AAAA", Cname = "CNAME", Mx = "MX", Txt = "TXT", Srv = "SRV", Caa = "CAA", Ns = "NS",
    }

    pub enum CaaTag: "a CAA tag" { Issue = "issue", IssueWild = "issuewild", Iodef = "iodef" }
}

records! {
    pub struct DnsRecord with span {
        /// `@`, a relative name such as `*` or `s1._domainkey`, or a full name.
        pub name: Located<RecordName>,
        /// The record's type.
        pub r#type: Located<RecordType>,
        /// The address, target or text. Long TXT values are split for you.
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

impl DnsRecord {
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
        use RecordType::{A, Aaaa, Caa, Cname, Mx, Ns, Srv, Txt};
        let kind = *self.r#type;
        if self.proxied && !matches!(kind, A | Aaaa | Cname) {
            let hint = "only A, AAAA and CNAME records can; remove `proxied`";
            cx.error(&self.r#type.span, format!("{kind} records cannot be proxied"), hint);
        }
        let Some(content) = self.content.as_literal() else { return };
        let (normal, wanted) = match kind {
            A => (content.parse::<Ipv4Addr>().ok().map(|ip| ip.to_string()), "an IPv4 address"),
            Aaaa => (content.parse::<Ipv6Addr>().ok().map(|ip| ip.to_string()), "an IPv6 address"),
            // A lone dot says that there is no such service.
            Mx | Srv if content == "." => return,
            Cname | Mx | Srv if content == "@" => return,
            Cname | Mx | Ns | Srv if dns_name(content).is_some_and(|name| !name.contains('.')) => {
                let message = format!("the target of this {kind} record must be a full name");
                return cx.error(
                    &self.content.span,
                    message,
                    format!("write `{content}.${{org.host}}`, or `@`"),
                );
            }
            Cname | Mx | Ns | Srv => (dns_name(content), "a hostname"),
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
