//! The record types whose content is several values: as a zone file writes them, and as Cloudflare's `data`.

use domain::base::Name;
use domain::rdata::ZoneRecordData;
use domain::zonefile::inplace::{Entry, ScannedRecordData, Zonefile};
use serde_json::{Value as Json, json};

use crate::kinds::cloudflare::expression::quoted;

/// The members of each type's `data`, in the order of a zone file.
fn members(kind: &str) -> Option<&'static [&'static str]> {
    Some(match kind {
        "HTTPS" | "SVCB" => &["priority", "target", "value"],
        "TLSA" => &["usage", "selector", "matching_type", "certificate"],
        "SSHFP" => &["algorithm", "type", "fingerprint"],
        "DS" => &["key_tag", "algorithm", "digest_type", "digest"],
        "NAPTR" => &["order", "preference", "flags", "service", "regex", "replacement"],
        _ => return None,
    })
}

pub fn is_compound(kind: &str) -> bool {
    members(kind).is_some()
}

pub fn data(kind: &str, content: &str) -> Option<Json> {
    members(kind)?;
    let mut file = Zonefile::from(format!("x 1 IN {kind} {}\n", content.replace('\n', " ")).as_str());
    file.set_origin(Name::root());
    let Entry::Record(record) = file.next_entry().ok()?? else { return None };
    of_record(kind, record.data())
}

pub fn of_record(kind: &str, data: &ScannedRecordData) -> Option<Json> {
    let name = |name: String| json!(if name.is_empty() { ".".to_owned() } else { name.to_lowercase() });
    let binding = |priority: u16, target: String, parameters: String| {
        // The library leaves the hyphens out of this one key.
        vec![json!(priority), name(target), json!(parameters.replace("nodefaultalpn", "no-default-alpn"))]
    };
    let digest = |numbers: &[u16], bytes: &[u8]| {
        let digest = (!bytes.is_empty()).then(|| json!(hex::encode(bytes)))?;
        Some(Vec::from_iter(numbers.iter().map(|number| json!(number)).chain([digest])))
    };
    let values = match data {
        ZoneRecordData::Https(it) => binding(it.priority(), it.target().to_string(), it.params().to_string()),
        ZoneRecordData::Svcb(it) => binding(it.priority(), it.target().to_string(), it.params().to_string()),
        ZoneRecordData::Tlsa(it) => {
            let numbers = [it.usage().to_int(), it.selector().to_int(), it.matching_type().to_int()];
            digest(&numbers.map(u16::from), it.data())?
        }
        ZoneRecordData::Sshfp(it) => digest(
            &[it.algorithm().to_int().into(), it.fingerprint_type().to_int().into()],
            it.fingerprint(),
        )?,
        ZoneRecordData::Ds(it) => digest(
            &[it.key_tag(), it.algorithm().to_int().into(), it.digest_type().to_int().into()],
            it.digest(),
        )?,
        ZoneRecordData::Naptr(it) => {
            let texts =
                [it.flags(), it.services(), it.regexp()].map(|text| str::from_utf8(text.as_slice()).ok());
            let [flags, service, regex] = texts.map(|text| text.map(Json::from));
            vec![
                json!(it.order()),
                json!(it.preference()),
                flags?,
                service?,
                regex?,
                name(it.replacement().to_string()),
            ]
        }
        _ => return None,
    };
    Some(members(kind)?.iter().copied().zip(values).collect())
}

pub fn content(kind: &str, data: &Json) -> Option<String> {
    let word = |member: &&str| match data.get(member) {
        Some(Json::String(text)) if ["flags", "service", "regex"].contains(member) => Some(quoted(text)),
        Some(Json::String(text)) => Some(text.clone()),
        Some(Json::Number(number)) => Some(number.to_string()),
        _ => (*member == "value").then(String::new),
    };
    Some(members(kind)?.iter().map(word).collect::<Option<Vec<_>>>()?.join(" ").trim_end().to_owned())
}

/// The one spelling of a content, if it is valid.
pub fn normal(kind: &str, written: &str) -> Option<String> {
    let parsed = data(kind, written)?;
    content(kind, &parsed).filter(|normal| data(kind, normal) == Some(parsed))
}
