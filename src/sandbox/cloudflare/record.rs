//! One DNS record: what is accepted, and the form in which it is read back.

use std::net::{Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Call, Checked, Fields, Refusal, ensure, hex_id, host_name, within};
use super::control::Quirk;
use super::zones::Plan;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Kind {
    A,
    Aaaa,
    Caa,
    Cname,
    Mx,
    Ns,
    Srv,
    Txt,
    Ds,
    Https,
    Naptr,
    Ptr,
    Sshfp,
    Svcb,
    Tlsa,
}

impl Kind {
    /// Whether it says where a host is. Only these can be proxied.
    pub fn is_address(self) -> bool {
        matches!(self, Self::A | Self::Aaaa | Self::Cname)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub id: String,
    pub name: String,
    pub kind: Kind,
    pub content: String,
    pub priority: Option<u64>,
    data: Option<Value>,
    pub ttl: u64,
    pub proxied: bool,
    pub comment: Option<String>,
    pub tags: Vec<String>,
    pub created: String,
    modified: String,
}

impl Record {
    pub fn parse(body: &Fields, zone: &str, plan: Plan, call: &Call) -> Checked<Self> {
        let kind = serde_json::from_value(body.need_text("type")?.into());
        let mut record = Self {
            id: hex_id(),
            name: full_name(body.need_text("name")?, zone)?,
            kind: kind.map_err(|_| Refusal::bad(9004, "DNS record type is invalid."))?,
            content: String::new(),
            priority: None,
            data: None,
            ttl: body.number("ttl")?.unwrap_or(1),
            proxied: body.flag("proxied")?.unwrap_or(false),
            comment: body.text("comment")?.filter(|text| !text.is_empty()).map(str::to_owned),
            tags: body.texts("tags")?,
            created: call.now(),
            modified: call.now(),
        };
        record.read_value(body, zone)?;
        let shortest = if plan == Plan::Enterprise { 30 } else { 60 };
        let ttl_fits = record.ttl == 1 || (shortest..=86400).contains(&record.ttl);
        ensure(ttl_fits, 9021, "TTL must be between 60 and 86400 seconds, or 1 for Automatic.")?;
        if record.proxied {
            ensure(record.kind.is_address(), 9004, "This record type cannot be proxied.")?;
            ensure(record.proxiable(), 9003, "The target is not allowed for a proxied record.")?;
            ensure(
                record.ttl == 1 || !call.has(Quirk::RefuseProxiedTtl),
                9021,
                "A proxied record has TTL 1.",
            )?;
            record.ttl = 1;
        }
        record.check_labels(plan)?;
        Ok(record)
    }

    fn read_value(&mut self, body: &Fields, zone: &str) -> Checked<()> {
        let content = || body.need_text("content");
        let data = || body.need(body.object("data")?, "data");
        let invalid = |code, kind: &str| Refusal::bad(code, format!("Content for {kind} record is invalid."));
        self.content = match self.kind {
            Kind::A => content()?.parse::<Ipv4Addr>().map_err(|_| invalid(9005, "A"))?.to_string(),
            Kind::Aaaa => content()?.parse::<Ipv6Addr>().map_err(|_| invalid(9006, "AAAA"))?.to_string(),
            Kind::Cname => {
                let target = target(content()?, zone).ok_or_else(|| invalid(9007, "CNAME"))?;
                ensure(target != self.name, 9039, "CNAME content cannot reference itself.")?;
                target
            }
            Kind::Ns => target(content()?, zone).ok_or_else(|| invalid(9008, "NS"))?,
            Kind::Ptr => target(content()?, zone).ok_or_else(|| invalid(9011, "PTR"))?,
            Kind::Ds | Kind::Https | Kind::Naptr | Kind::Sshfp | Kind::Svcb | Kind::Tlsa => {
                let members = parse_data(self.kind, &data()?)?;
                let word = |(_, value): &(&str, Value)| {
                    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
                };
                let derived = Vec::from_iter(members.iter().map(word)).join(" ");
                self.data = Some(Value::from_iter(members));
                derived
            }
            Kind::Mx => {
                self.priority = Some(body.need_number("priority", 65535)?);
                target_or_none(content()?, zone).ok_or_else(|| invalid(9009, "MX"))?
            }
            Kind::Txt => txt_content(content()?)?,
            Kind::Srv => {
                let named = self.name.split('.').take(2).all(|label| label.starts_with('_'));
                ensure(named, 9000, "An SRV record's name must start with _service._protocol.")?;
                let data = data()?;
                let number = |key| data.need_number(key, 65535);
                let (priority, weight, port) = (number("priority")?, number("weight")?, number("port")?);
                let target =
                    target_or_none(data.need_text("target")?, zone).ok_or_else(|| invalid(9101, "SRV"))?;
                self.priority = Some(priority);
                self.data =
                    Some(json!({"priority": priority, "weight": weight, "port": port, "target": target}));
                format!("{weight} {port} {target}")
            }
            Kind::Caa => {
                let data = data()?;
                let flags = data.need_number("flags", 255)?;
                let tag = data.need(data.choice("tag", &["issue", "issuewild", "iodef"])?, "tag")?;
                let value = data.need_text("value")?;
                self.data = Some(json!({"flags": flags, "tag": tag, "value": value}));
                format!("{flags} {tag} \"{value}\"")
            }
        };
        Ok(())
    }

    fn check_labels(&mut self, plan: Plan) -> Checked<()> {
        let (comment_length, tag_count) = if plan == Plan::Free { (100, 0) } else { (500, 20) };
        let comment = self.comment.as_deref().unwrap_or_default();
        let too_long =
            format!("DNS record comment exceeds the maximum length of {comment_length} characters.");
        ensure(comment.chars().count() <= comment_length, 9313, &too_long)?;
        ensure(!comment.contains(['\r', '\n']), 9314, "DNS record comment contains a line break.")?;
        let too_many =
            format!("DNS record has {} tags, exceeding the quota of {tag_count}.", self.tags.len());
        ensure(self.tags.len() <= tag_count, 9300, &too_many)?;
        for tag in &mut self.tags {
            let (name, value) = tag.split_once(':').unwrap_or((tag, ""));
            let fits = (1..=32).contains(&name.len()) && value.chars().count() <= 100;
            ensure(fits, 9301, "DNS record tag is invalid.")?;
            *tag = format!("{}:{value}", name.to_lowercase());
        }
        self.tags.sort();
        Ok(())
    }

    fn proxiable(&self) -> bool {
        let private = |ip: Ipv4Addr| ip.is_private() || ip.is_loopback() || ip.is_unspecified();
        self.kind.is_address() && !self.content.parse().is_ok_and(private)
    }

    /// Whether the two would be the same record in DNS.
    pub fn repeats(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.priority == other.priority
            && (self.content == other.content || self.kind == Kind::Txt && self.text() == other.text())
    }

    /// A TXT record's strings, joined.
    pub fn text(&self) -> String {
        match quoted_strings(&self.content) {
            Some(strings) => String::from_utf8_lossy(&strings.concat()).into_owned(),
            None => self.content.clone(),
        }
    }

    pub fn view(&self) -> Value {
        json!(self.shown())
    }

    /// As `view`, for lists, which may hold thousands.
    pub fn shown(&self) -> Shown<'_> {
        Shown {
            id: &self.id,
            name: &self.name,
            r#type: self.kind,
            content: &self.content,
            priority: self.priority,
            data: self.data.as_ref(),
            ttl: self.ttl,
            proxiable: self.proxiable(),
            proxied: self.proxied,
            settings: Settings { flatten_cname: (self.kind == Kind::Cname).then_some(false) },
            meta: serde_json::Map::new(),
            comment: self.comment.as_deref(),
            tags: &self.tags,
            created_on: &self.created,
            modified_on: &self.modified,
        }
    }
}

#[derive(Serialize)]
pub struct Shown<'a> {
    id: &'a str,
    name: &'a str,
    r#type: Kind,
    content: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    priority: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<&'a Value>,
    ttl: u64,
    proxiable: bool,
    proxied: bool,
    settings: Settings,
    meta: serde_json::Map<String, Value>,
    comment: Option<&'a str>,
    tags: &'a [String],
    created_on: &'a str,
    modified_on: &'a str,
}

#[derive(Serialize)]
struct Settings {
    #[serde(skip_serializing_if = "Option::is_none")]
    flatten_cname: Option<bool>,
}

/// The members of a record's `data`, respelt as Cloudflare may: digests in upper case, names with their final
/// dot, and parameters in quotes.
fn parse_data(kind: Kind, data: &Fields) -> Checked<Vec<(&'static str, Value)>> {
    let number = |key: &'static str, most: u64| Ok((key, json!(data.need_number(key, most)?)));
    let text = |key: &'static str| Ok((key, json!(data.need(data.text(key)?, key)?)));
    let digest = |key: &'static str| {
        let digits = data.need_text(key)?;
        hex::decode(digits).map(|_| (key, json!(digits.to_uppercase()))).map_err(|_| data.invalid(key))
    };
    let name = |key: &'static str| match data.need_text(key)? {
        "." => Ok((key, json!("."))),
        name => host_name(name).map(|name| (key, json!(format!("{name}.")))).ok_or_else(|| data.invalid(key)),
    };
    let parameters = || {
        let quoted = |it: &str| {
            it.split_once('=')
                .map_or(it.to_owned(), |(key, value)| format!("{key}=\"{}\"", value.trim_matches('"')))
        };
        let all = data.text("value")?.unwrap_or_default().split_whitespace().map(quoted);
        Ok(("value", json!(Vec::from_iter(all).join(" "))))
    };
    let members: Vec<Checked<_>> = match kind {
        Kind::Ds => vec![
            number("key_tag", 65535),
            number("algorithm", 255),
            number("digest_type", 255),
            digest("digest"),
        ],
        Kind::Sshfp => vec![number("algorithm", 255), number("type", 255), digest("fingerprint")],
        Kind::Tlsa => vec![
            number("usage", 255),
            number("selector", 255),
            number("matching_type", 255),
            digest("certificate"),
        ],
        Kind::Naptr => vec![
            number("order", 65535),
            number("preference", 65535),
            text("flags"),
            text("service"),
            text("regex"),
            name("replacement"),
        ],
        _ => vec![number("priority", 65535), name("target"), parameters()],
    };
    members.into_iter().collect()
}

/// A name outside the zone is taken as relative, even with a final dot.
fn full_name(name: &str, zone: &str) -> Checked<String> {
    let full = match host_name(name) {
        _ if name == "@" => Some(zone.to_owned()),
        Some(name) if within(&name, zone) => Some(name),
        Some(name) => host_name(&format!("{name}.{zone}")),
        None => None,
    };
    full.ok_or_else(|| Refusal::bad(9000, "DNS name is invalid."))
}

fn target(text: &str, zone: &str) -> Option<String> {
    if text == "@" {
        return Some(zone.to_owned());
    }
    host_name(text).filter(|name| name.parse::<Ipv4Addr>().is_err() && !name.contains('*'))
}

/// A lone dot says that the service is not offered.
fn target_or_none(text: &str, zone: &str) -> Option<String> {
    if text == "." { Some(text.to_owned()) } else { target(text, zone) }
}

/// Unquoted text stays as it is. Quoted strings are split at 255 bytes.
fn txt_content(content: &str) -> Checked<String> {
    ensure(content.len() <= 4096, 9015, "The record is larger than 4096 bytes.")?;
    if !content.starts_with('"') {
        return Ok(content.to_owned());
    }
    let strings =
        quoted_strings(content).ok_or_else(|| Refusal::bad(9010, "TXT content has unbalanced quotes."))?;
    if strings.iter().all(|string| string.len() <= 255) {
        return Ok(content.to_owned());
    }
    let escape = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).to_string(),
        _ => format!("\\{byte:03}"),
    };
    let quote = |chunk: &[u8]| format!("\"{}\"", chunk.iter().map(escape).collect::<String>());
    Ok(strings.iter().flat_map(|string| string.chunks(255)).map(quote).collect::<Vec<_>>().join(" "))
}

/// The bytes of each string, if the text is nothing but quoted strings in zone-file notation.
fn quoted_strings(content: &str) -> Option<Vec<Vec<u8>>> {
    let mut strings = Vec::new();
    let mut bytes = content.bytes();
    while let Some(opening) = bytes.find(|byte| *byte != b' ') {
        if opening != b'"' {
            return None;
        }
        let mut string = Vec::new();
        loop {
            string.push(match bytes.next()? {
                b'"' => break,
                b'\\' => match bytes.next()? {
                    digit @ b'0'..=b'9' => {
                        str::from_utf8(&[digit, bytes.next()?, bytes.next()?]).ok()?.parse().ok()?
                    }
                    escaped => escaped,
                },
                plain => plain,
            });
        }
        strings.push(string);
    }
    Some(strings)
}
