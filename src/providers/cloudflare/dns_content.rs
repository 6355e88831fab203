//! The many spellings of one record's content.

use std::net::IpAddr;

use crate::kinds::cloudflare::rdata;

/// The most bytes that one string of a TXT record holds.
const LONGEST_STRING: usize = 255;

/// Whether two contents of a record of type `kind` mean the same in DNS.
pub fn same(kind: &str, one: &str, other: &str) -> bool {
    match kind {
        _ if one == other => true,
        "TXT" => text(one) == text(other),
        _ if rdata::is_compound(kind) => {
            rdata::data(kind, one).is_some_and(|one| Some(one) == rdata::data(kind, other))
        }
        _ => spelt(kind, one) == spelt(kind, other),
    }
}

/// The content as it is sent.
pub fn spelt(kind: &str, content: &str) -> String {
    match kind {
        "A" | "AAAA" => {
            content.trim().parse().map_or_else(|_| content.to_owned(), |ip: IpAddr| ip.to_string())
        }
        "TXT" => quoted(&text(content)),
        "CAA" => readable("TXT", content),
        _ if content == "." || rdata::is_compound(kind) => content.to_owned(),
        _ => {
            let name = content.trim().trim_end_matches('.');
            idna::domain_to_ascii(name).unwrap_or_else(|_| name.to_owned())
        }
    }
}

/// The content as a user would declare it.
pub fn readable(kind: &str, content: &str) -> String {
    match kind {
        "TXT" => String::from_utf8_lossy(&text(content)).into_owned(),
        _ => rdata::normal(kind, content).unwrap_or_else(|| content.to_owned()),
    }
}

fn text(content: &str) -> Vec<u8> {
    unquoted(content).unwrap_or_else(|| content.into())
}

/// The joined bytes, if the content is a run of quoted strings as a zone file has them.
fn unquoted(content: &str) -> Option<Vec<u8>> {
    let mut rest = content.trim().as_bytes().strip_prefix(b"\"")?;
    let mut bytes = Vec::new();
    loop {
        let (byte, after) = match rest {
            [b'"'] => return Some(bytes),
            [b'"', after @ ..] => (None, after.trim_ascii_start().strip_prefix(b"\"")?),
            [b'\\', a @ b'0'..=b'2', b @ b'0'..=b'9', c @ b'0'..=b'9', after @ ..] => {
                (Some(str::from_utf8(&[*a, *b, *c]).ok()?.parse().ok()?), after)
            }
            [b'\\', byte, after @ ..] | [byte, after @ ..] => (Some(*byte), after),
            [] => return None,
        };
        bytes.extend(byte);
        rest = after;
    }
}

fn quoted(bytes: &[u8]) -> String {
    let escaped = |byte: &u8| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(*byte)),
        b' '..=b'~' => char::from(*byte).into(),
        _ => format!("\\{byte:03}"),
    };
    let strings: Vec<String> =
        bytes.chunks(LONGEST_STRING).map(|s| s.iter().map(escaped).collect()).collect();
    format!("\"{}\"", strings.join("\" \""))
}
