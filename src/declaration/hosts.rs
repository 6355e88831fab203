//! Hosts, addresses, routes and DNS names as they are written, before they meet a domain.

use std::net::IpAddr;

use ipnet::IpNet;

use super::decode::Scalar;
use super::scalars::is_url_path;
use crate::model::is_dns_label;

/// A name in lower case and Punycode, without a trailing dot.
pub fn hostname(text: &str) -> Option<String> {
    ascii_name(text, is_dns_label)
}

/// Like a hostname, but labels may have underscores, as `_dmarc` does.
pub fn dns_name(text: &str) -> Option<String> {
    ascii_name(text, |label| is_dns_label(&label.replace('_', "a")))
}

fn ascii_name(text: &str, valid: fn(&str) -> bool) -> Option<String> {
    let text = text.trim();
    let name = idna::domain_to_ascii(text.strip_suffix('.').unwrap_or(text)).ok()?;
    (name.len() <= 253 && name.split('.').all(valid)).then_some(name)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostName {
    /// `@`
    Apex,
    Label(String),
    Full(String),
    /// Every name that is one label below this one.
    Wildcard(Box<HostName>),
}

impl HostName {
    /// Splits `HOST/path` before the slash.
    fn split(text: &str) -> Option<(Self, &str)> {
        let (host, path) = text.split_at_checked(text.find('/').unwrap_or(text.len()))?;
        let name = match host {
            "@" => Self::Apex,
            _ => hostname(host)
                .map(|name| if name.contains('.') { Self::Full(name) } else { Self::Label(name) })?,
        };
        (path.is_empty() || is_url_path(path) && !path.contains(['?', '#', ','])).then_some((name, path))
    }
}

/// `HOST` or `HOST/path`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    pub name: HostName,
    /// Starts with a slash and does not end with one.
    pub path: Option<String>,
}

impl Scalar for Host {
    const WANTED: &'static str = "`@`, `*`, one label or a full name with no scheme or port, and perhaps a `/path` with none of `*$;&|<>()`";

    fn parse(text: &str) -> Option<Self> {
        if let Some(below) = text.strip_prefix("*.").or((text == "*").then_some("@")) {
            let (name, _) = HostName::split(below).filter(|(_, path)| path.is_empty())?;
            return Some(Self { name: HostName::Wildcard(Box::new(name)), path: None });
        }
        let (name, path) =
            HostName::split(text).filter(|(_, path)| !path.contains(|c| "*`$;&|<>()\\".contains(c)))?;
        let path = path.trim_end_matches('/');
        Some(Self { name, path: (!path.is_empty()).then(|| path.to_owned()) })
    }
}

/// A Worker's `HOST/path*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub name: HostName,
    /// Starts with a slash and may end with `*`. It is `/*` where only a host was written.
    pub path: String,
}

impl Scalar for Route {
    const WANTED: &'static str = "a route such as `app/api/*`, with a `*` only at its end";

    fn parse(text: &str) -> Option<Self> {
        let (name, path) = HostName::split(text)?;
        let path = if path.is_empty() { "/*" } else { path };
        (!path.strip_suffix('*').unwrap_or(path).contains('*')).then(|| Self { name, path: path.to_owned() })
    }
}

/// The name of a DNS record: `@`, relative or full.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordName {
    name: String,
    /// Written with a trailing dot, so never relative.
    rooted: bool,
}

impl RecordName {
    /// The full name in the zone `domain`.
    pub fn in_zone(&self, domain: &str) -> String {
        match self.name.as_str() {
            "@" => domain.to_owned(),
            name if self.ends_in(domain) => name.to_owned(),
            name => format!("{name}.{domain}"),
        }
    }

    pub fn is_outside(&self, domain: &str) -> bool {
        self.rooted && !self.ends_in(domain)
    }

    /// Whether it reads as a full name in some other domain, as `www.acme.com` does in `acme.example`.
    pub fn looks_foreign(&self, domain: &str) -> bool {
        let Some((rest, last)) = self.name.rsplit_once('.') else { return false };
        let is_top_level =
            ["com", "net", "org", "edu", "gov"].contains(&last) || domain.rsplit('.').next() == Some(last);
        let is_namesake = rest.rsplit('.').next() == domain.split('.').next() && !last.starts_with('_');
        !self.rooted && !self.ends_in(domain) && (is_top_level || is_namesake)
    }

    fn ends_in(&self, domain: &str) -> bool {
        self.name.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }
}

impl Scalar for RecordName {
    const WANTED: &'static str = "`@`, a relative name such as `www` or `*`, or a full name";

    fn parse(text: &str) -> Option<Self> {
        let name = match text.strip_prefix("*.") {
            _ if matches!(text, "@" | "*") => text.to_owned(),
            Some(rest) => format!("*.{}", dns_name(rest)?),
            None => dns_name(text)?,
        };
        Some(Self { name, rooted: text.ends_with('.') })
    }
}

/// An IP address or a network of them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addresses(pub String);

impl Scalar for Addresses {
    const WANTED: &'static str = "an IP address, or a network by its first address, such as `192.0.2.0/24`";

    fn parse(text: &str) -> Option<Self> {
        let network = text.parse::<IpNet>().or_else(|_| text.parse::<IpAddr>().map(IpNet::from)).ok()?;
        let is_one = network.prefix_len() == network.max_prefix_len();
        let text = if is_one { network.addr().to_string() } else { network.to_string() };
        (network == network.trunc()).then_some(Self(text))
    }
}
