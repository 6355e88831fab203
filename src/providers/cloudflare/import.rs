//! A zone's records as `dns`.

use std::sync::Arc;

use serde_json::{Map, Value as Json};

use super::client::Client;
use super::dns_record::Records;
use crate::kinds::cloudflare::{DNS_RECORD, IN_ZONE};
use crate::model::{Error, Memo, Values};
use crate::providers::Settings;
use crate::providers::import::{Draft, Survey, literal, put, relative};

const TYPES: &[&str] = &["A", "AAAA", "CNAME", "MX", "TXT", "SRV", "CAA", "NS"];
/// The content of the record that Cloudflare keeps for a Worker's custom domain.
const PLACEHOLDER: &str = "100::";

pub async fn read(
    settings: &Settings,
    survey: &Survey,
    domain: &str,
    draft: &mut Draft,
) -> Result<(), Error> {
    let client = Arc::new(Client::new(settings)?);
    let probe = survey.probe(Values::new().with(IN_ZONE.zone, domain));
    let zone = client.zone_of(&Memo::default(), &probe.fields, None).await?.ok_or_else(|| {
        Error::new(format!("the Cloudflare account has no zone {domain}"))
            .hint("check the name, and that the token may read the zone")
    })?;
    let mut records = Vec::new();
    for live in &Records(client).list(&zone).await?.items {
        let fields = live.object(&zone, &probe).fields;
        let (name, kind) = (fields.need(DNS_RECORD.name)?, fields.need(DNS_RECORD.kind)?);
        let content = fields.get(DNS_RECORD.content).unwrap_or_default();
        let left = if survey.is_anothers(live.comment.as_deref()) {
            Some("it belongs to another scope".to_owned())
        } else if !TYPES.contains(&kind) {
            Some("its type cannot be declared".to_owned())
        } else if kind == "NS" && name == domain || content == PLACEHOLDER || live.is_read_only() {
            Some("Cloudflare manages it".to_owned())
        } else if draft.hosts.contains(name) && matches!(kind, "A" | "AAAA" | "CNAME") {
            Some(format!("it is an app's host, so adopting points it at the platform instead of {content}"))
        } else {
            None
        };
        if let Some(why) = left {
            draft.note(format!("the {kind} record {name}: {why}"));
            continue;
        }
        let mut record = Map::new();
        for (field, value) in fields.iter().filter(|(field, _)| *field != IN_ZONE.zone.name()) {
            put(&mut record, &[field], value.expose().clone());
        }
        // A short name that ends in the domain would be read as a full one.
        let short = relative(name, domain).filter(|short| relative(short, domain).is_none());
        put(&mut record, &["name"], short.unwrap_or(name));
        put(&mut record, &["content"], literal(content));
        records.push(([short.unwrap_or(name), kind, content].map(str::to_owned), Json::from(record)));
    }
    records.sort_by(|(one, _), (other, _)| one.cmp(other));
    draft.put(&["dns"], records.into_iter().map(|(_, record)| record).collect::<Json>());
    draft.note(format!("any Access applications, Workers, routes and rate limits of {domain}"));
    Ok(())
}
