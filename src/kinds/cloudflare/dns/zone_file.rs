//! The records of a BIND zone file.

use std::collections::BTreeSet;
use std::iter::once;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use domain::base::Name;
use domain::base::iana::Class;
use domain::rdata::ZoneRecordData;
use domain::zonefile::inplace::{Entry, ScannedRecord, Zonefile};
use regex::{Captures, Regex};

use super::rdata;
use super::section::{CaaTag, DnsRecord, RecordType, Ttl};
use crate::declaration::hosts::RecordName;
use crate::declaration::prelude::*;
use crate::model::{SourceFile, Span};

/// Cloudflare's own export says so in a comment.
const PROXIED: &str = "cf-proxied:true";
const LONGEST_TTL: u32 = 86_400;
const TIME: &str = r"(?:\d+[wdhms])+";

pub fn read(file: &LocalFile, domain: &str, cx: &mut Context) -> Vec<DnsRecord> {
    let Ok(source) = file.source().map_err(|error| cx.report(*error)) else { return Vec::new() };
    let text = in_ascii(&without_units(&source.text));
    let source = Arc::new(SourceFile { name: source.name.clone(), path: source.path.clone(), text });
    let mut places = match places(&source.text) {
        Ok(places) => places.into_iter(),
        Err(at) => {
            cx.error(
                &Span::new(&source, at..at + 1),
                "this bracket is never closed",
                "close it where the record ends",
            );
            return Vec::new();
        }
    };
    let mut zone = Zonefile::from(format!("{}\n", source.text).as_str());
    zone.set_default_class(Class::IN);
    domain.parse::<Name<_>>().into_iter().for_each(|origin| zone.set_origin(origin));
    let (mut records, mut seen) = (Vec::new(), BTreeSet::new());
    while cx.spend(size_of::<DnsRecord>()) {
        let span = Span::new(&source, places.next().unwrap_or_default());
        match zone.next_entry() {
            Ok(None) => break,
            Ok(Some(Entry::Include { .. })) => {
                cx.error(&span, "a zone file cannot include another", "list both files in `dns`");
            }
            // Cloudflare makes these itself.
            Ok(Some(Entry::Record(record))) if is_the_zones_own(&record, domain) => {}
            Ok(Some(Entry::Record(record))) => {
                let is_new = seen.insert(format!("{} {} {}", record.owner(), record.rtype(), record.data()));
                match convert(&record, &span).filter(|_| is_new) {
                    Some(mut converted) => {
                        converted.check_values(cx);
                        records.push(converted);
                    }
                    None if is_new => {
                        let message = format!("this {} record cannot be declared", record.rtype());
                        let hint = match record.data() {
                            ZoneRecordData::Caa(_) => {
                                format!("remove it; the tags are {}", CaaTag::CHOICES.join(", "))
                            }
                            _ => format!("remove it; the types are {}", RecordType::CHOICES.join(", ")),
                        };
                        cx.error(&span, message, hint);
                    }
                    None => {}
                }
            }
            Err(error) => {
                let said = error.to_string();
                let (line, why) = said.split_once(": ").unwrap_or(("", &said));
                let mut place = line.split(':').map(|it| it.parse::<usize>().unwrap_or(1));
                // A fault in a line's last word is noticed only once the next line has begun.
                let line = place.next().unwrap_or(1).saturating_sub(usize::from(place.next() == Some(1)));
                let before =
                    source.text.split_inclusive('\n').take(line.saturating_sub(1)).map(str::len).sum();
                let length =
                    source.text.get(before..).and_then(|rest| rest.lines().next()).map_or(0, str::len);
                let message = format!("{} is not a zone file that can be read: {why}", file.name);
                cx.error(&Span::new(&source, before..before + length), message, "correct this line");
                break;
            }
        }
    }
    records
}

/// BIND takes times such as `1h30m`, and the library only seconds. The numbers of the SOA record are never used.
fn without_units(text: &str) -> String {
    static PATTERNS: LazyLock<Option<(Regex, Regex, Regex)>> = LazyLock::new(|| {
        let types = RecordType::CHOICES.join("|");
        let ttl = format!(
            r"(?im)^(\$TTL[ \t]+)({TIME})()\b|^(\S*[ \t]+(?:IN[ \t]+)?)({TIME})([ \t]+(?:IN|SOA|{types})\s)"
        );
        let soa = r"(?im)^[^;\n\x22]*\sSOA\s+\S+\s+\S+(?:(?:[\s()]|;.*)+\d[\dwdhms]*){5}";
        let number = format!(r"(?i)([\s(]){TIME}\b");
        Some((Regex::new(&ttl).ok()?, Regex::new(soa).ok()?, Regex::new(&number).ok()?))
    });
    let Some((ttl, soa, number)) = &*PATTERNS else { return text.to_owned() };
    let text = ttl.replace_all(text, |found: &Captures<'_>| {
        let (whole, [before, time, after]) = found.extract();
        duration(time).map_or_else(|| whole.to_owned(), |time| format!("{before}{}{after}", time.as_secs()))
    });
    soa.replace_all(&text, |found: &Captures<'_>| number.replace_all(&found[0], "${1}1").into_owned())
        .into_owned()
}

/// A comment, a quoted string, an escape, a bracket, a line's end or a word.
static TOKEN: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#";.*|"(?s:\\.|[^"\\])*"|(?s:\\.)|[()\n]|[^\s;"()\\]+"#).ok());

/// The library takes other letters in a quoted string only as the escapes of their bytes.
fn in_ascii(text: &str) -> String {
    let escape =
        |byte: u8| if byte.is_ascii() { char::from(byte).to_string() } else { format!("\\{byte:03}") };
    let token = |found: &Captures<'_>| match found[0].starts_with('"') {
        true => found[0].bytes().map(escape).collect(),
        false => found[0].to_owned(),
    };
    TOKEN.as_ref().map_or_else(|| text.to_owned(), |pattern| pattern.replace_all(text, token).into_owned())
}

/// Where each entry stands with its comment, which the library does not tell. The error is the place of a bracket
/// that is never closed, on which the library would panic.
fn places(text: &str) -> Result<Vec<Range<usize>>, usize> {
    let (mut places, mut open, mut start) = (Vec::new(), Vec::new(), None);
    for token in TOKEN
        .iter()
        .flat_map(|token| token.find_iter(text).map(|it| it.range()))
        .chain(once(text.len()..text.len()))
    {
        match &text[token.clone()] {
            "(" => open.push(token.start),
            ")" => _ = open.pop(),
            "\n" | "" if open.is_empty() => places.extend(start.take().map(|start| start..token.start)),
            word if !word.starts_with([';', '\n']) => start = start.or(Some(token.start)),
            _ => {}
        }
    }
    let is_setting = |place: &Range<usize>| {
        let word = text[place.clone()].split_whitespace().next().unwrap_or_default();
        ["$TTL", "$ORIGIN"].iter().any(|it| it.eq_ignore_ascii_case(word))
    };
    places.retain(|place| !is_setting(place));
    open.pop().map_or(Ok(places), Err)
}

fn is_the_zones_own(record: &ScannedRecord, domain: &str) -> bool {
    match record.data() {
        ZoneRecordData::Soa(_) => true,
        ZoneRecordData::Ns(_) => record.owner().to_string().eq_ignore_ascii_case(domain),
        _ => false,
    }
}

fn convert(record: &ScannedRecord, span: &Span) -> Option<DnsRecord> {
    let kind = RecordType::parse(&record.rtype().to_string())?;
    let proxied = span.text().rsplit_once(';').is_some_and(|(_, comment)| comment.contains(PROXIED));
    // Zone files often have TTLs outside the range that all of Cloudflare's plans take.
    let ttl = match record.ttl().as_secs() {
        _ if proxied => Ttl::AUTOMATIC,
        1 => Ttl::AUTOMATIC,
        seconds => Ttl(seconds.clamp(60, LONGEST_TTL)),
    };
    let number = |number: u16| Some(Located::new(number, span));
    // The library takes `@` in a record's data for a label in front of the origin.
    let target = |name: String| match name.trim_start_matches('\\').strip_prefix("@.") {
        Some(origin) => origin.to_owned(),
        None if name.is_empty() => ".".to_owned(),
        None => name,
    };
    let mut converted = DnsRecord {
        span: span.clone(),
        name: Located::new(RecordName::parse(&format!("{}.", record.owner()))?, span),
        r#type: Located::new(kind, span),
        content: Text::literal("", span),
        ttl: Located::new(ttl, span),
        proxied,
        priority: None,
        weight: None,
        port: None,
        flags: None,
        tag: None,
    };
    let content = match record.data() {
        ZoneRecordData::Mx(mx) => {
            converted.priority = number(mx.preference());
            target(mx.exchange().to_string())
        }
        ZoneRecordData::Srv(srv) => {
            (converted.priority, converted.weight) = (number(srv.priority()), number(srv.weight()));
            converted.port = number(srv.port());
            target(srv.target().to_string())
        }
        ZoneRecordData::Caa(caa) => {
            converted.flags = Some(Located::new(caa.flags().bits(), span));
            converted.tag = Some(Located::new(CaaTag::parse(&caa.tag().to_string())?, span));
            String::from_utf8(caa.value().to_vec()).ok()?
        }
        ZoneRecordData::Txt(txt) => match String::from_utf8(txt.iter().flatten().copied().collect()) {
            Ok(text) if !text.is_empty() && text.trim() == text && !text.starts_with('"') => text,
            _ => txt.to_string(),
        },
        data if rdata::is_compound(kind.as_str()) => {
            rdata::content(kind.as_str(), &rdata::of_record(kind.as_str(), data)?)?
        }
        data => target(data.to_string()),
    };
    Some(DnsRecord { content: Text::literal(&content, span), ..converted })
}
