//! A zone as `dns`, `zone`, `redirects` and `firewall`, and customers' hosts as `custom_hosts`.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::client::Client;
use super::dns_record::Records;
use super::firewall_rule::Firewall;
use super::redirect::Redirects;
use super::rulesets::Phase;
use super::zone::Zone;
use super::zone_setting;
use crate::kinds::cloudflare::{
    DNS_RECORD, FIREWALL_RULE, FirewallRuleKind, IN_ZONE, REDIRECT, RedirectKind, rdata,
};
use crate::model::{Error, Fault, KindDef, Mark, Memo, Values};
use crate::providers::Settings;
use crate::providers::import::{Draft, Survey, literal, put, relative};

const TYPES: &[&str] = &["A", "AAAA", "CNAME", "MX", "TXT", "SRV", "CAA", "NS", "PTR"];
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
    for live in &Records(client.clone()).list(&zone).await?.items {
        let fields = live.object(&zone, &probe).fields;
        let (name, kind) = (fields.need(DNS_RECORD.name)?, fields.need(DNS_RECORD.kind)?);
        let content = fields.get(DNS_RECORD.content).unwrap_or_default();
        let left = if survey.is_anothers(live.comment.as_deref()) {
            Some("it belongs to another scope".to_owned())
        } else if !TYPES.contains(&kind) && !rdata::is_compound(kind) {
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
    // A token that was made for DNS alone is still enough to import that.
    let parts = [
        ("settings", zone_settings(&client, &zone, draft).await),
        ("redirects", redirects(&client, survey, &zone, draft).await),
        ("firewall rules", firewall(&client, survey, &zone, draft).await),
    ];
    for (what, outcome) in parts {
        match outcome {
            Err(error) if error.fault == Fault::Refused => {
                draft.note(format!("the {what} of {domain}: the token may not read them"));
            }
            other => other?,
        }
    }
    draft.note(format!("any Access applications, Workers, routes and rate limits of {domain}"));
    Ok(())
}

async fn zone_settings(client: &Client, zone: &Zone, draft: &mut Draft) -> Result<(), Error> {
    for (name, _) in zone_setting::NAMES {
        let value = match (name, client.setting(zone, name).await?.text()) {
            ("always_https", text) => Json::from(text.map(|text| text == "on")),
            ("hsts", Some(text)) if text == "off" => Json::Null,
            (_, text) => text.into(),
        };
        draft.put(&["zone", name], value);
    }
    Ok(())
}

/// Declares each rule that `entry` can express, and notes the others.
async fn rules<P: Phase>(
    client: &Client,
    survey: &Survey,
    (zone, section): (&Zone, &str),
    draft: &mut Draft,
    entry: impl Fn(Values<P::Kind>) -> Option<Json>,
) -> Result<(), Error> {
    for rule in client.ruleset(zone, P::NAME).await?.unwrap_or_default().rules {
        let name = Mark::without(rule.description.as_deref().unwrap_or_default());
        let is_free = !survey.is_anothers(rule.description.as_deref()) && rule.enabled != Some(false);
        match entry(P::fields(&rule, &Values::new())).filter(|_| is_free) {
            Some(entry) if section != "firewall" || rule.action_parameters.is_null() => {
                let key = survey.key(&name, |key| draft.has(&[section, key]));
                draft.put(&[section, &key], entry);
                draft.adopt(P::Kind::DESCRIPTION, &key, &rule.id);
            }
            _ => draft.note(format!(
                "the {} {}, which stays as it is",
                P::NOUN,
                if name.is_empty() { &rule.id } else { &name }
            )),
        }
    }
    Ok(())
}

async fn redirects(client: &Client, survey: &Survey, zone: &Zone, draft: &mut Draft) -> Result<(), Error> {
    let entry = |fields: Values<RedirectKind>| {
        let from = fields.get(REDIRECT.from).filter(|_| !fields.has(REDIRECT.keeps_query))?;
        let (host, path) = from.split_at(from.find('/').unwrap_or(from.len()));
        let (from, to) = (literal(&(survey.host(host)? + path)), literal(fields.get(REDIRECT.to)?));
        Some(json!({ "from": from, "to": to, "status": fields.get(REDIRECT.status)? }))
    };
    rules::<Redirects>(client, survey, (zone, "redirects"), draft, entry).await
}

async fn firewall(client: &Client, survey: &Survey, zone: &Zone, draft: &mut Draft) -> Result<(), Error> {
    let entry = |fields: Values<FirewallRuleKind>| {
        let action = fields.get(FIREWALL_RULE.action).filter(|action| *action != "skip")?;
        Some(json!({ "expression": literal(fields.get(FIREWALL_RULE.expression)?), "action": action }))
    };
    rules::<Firewall>(client, survey, (zone, "firewall"), draft, entry).await
}

/// The ids of the custom hostnames in the platform's zone, by name. It has none where they cannot be read.
pub async fn custom_hostnames(settings: &Settings, domain: &str) -> Result<BTreeMap<String, String>, Error> {
    let (client, memo) = (Client::new(settings)?, Memo::default());
    let Some(zone) = client.find_zone(&memo, domain, None).await? else { return Ok(BTreeMap::new()) };
    match client.hostnames(&memo, &zone).await {
        Err(error) if matches!(error.fault, Fault::Refused | Fault::Blocked) => Ok(BTreeMap::new()),
        all => Ok(all?.items.iter().map(|live| (live.hostname.to_lowercase(), live.id.clone())).collect()),
    }
}
