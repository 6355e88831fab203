//! One request that writes many DNS records, and its reply.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::dns_record::{AUTOMATIC_TTL, COMMENT_ROOM};
use super::reply::{Identified, Reply};
use super::zone::Zone;
use super::{dns_content, marked};
use crate::kinds::cloudflare::{DNS_RECORD, DnsRecordKind, rdata};
use crate::model::{Error, Fault, Op, RemoteId, Write, Written};

const MISSING: u64 = 81044;
pub const ZONE_FULL: u64 = 81045;
const IN_THE_WAY: &[u64] = &[81053, 81054, 81057, 81058];

/// Cloudflare changes no record's type, so that takes a delete and a post in the same batch.
pub fn is_posted(write: &Write<DnsRecordKind>) -> bool {
    match &write.op {
        Op::Create => true,
        Op::Update(update) => {
            update.live.fields.value(DNS_RECORD.kind) != write.fields.value(DNS_RECORD.kind)
        }
        Op::Delete(_) => false,
    }
}

pub fn batch(writes: &[&Write<DnsRecordKind>]) -> Result<Json, Error> {
    let displaced: BTreeSet<&RemoteId> = writes.iter().flat_map(|write| &write.displaces).collect();
    let mut deletes: Vec<Json> = displaced.into_iter().map(|id| json!({"id": id})).collect();
    let (mut patches, mut posts) = (Vec::new(), Vec::new());
    for write in writes {
        match &write.op {
            Op::Create => posts.push(body(write, None, "")?),
            Op::Update(update) => {
                let comment = update.live.notes.get(DNS_RECORD.comment).unwrap_or_default();
                if is_posted(write) {
                    deletes.push(json!({"id": update.live.id}));
                    posts.push(body(write, None, comment)?);
                } else {
                    patches.push(body(write, Some(&update.live.id), comment)?);
                }
            }
            Op::Delete(_) => deletes.push(json!({"id": write.id()?})),
        }
    }
    let lists = [("deletes", deletes), ("patches", patches), ("posts", posts)];
    Ok(lists.into_iter().filter(|(_, list)| !list.is_empty()).collect())
}

fn body(write: &Write<DnsRecordKind>, id: Option<&RemoteId>, comment: &str) -> Result<Json, Error> {
    let fields = &write.fields;
    let kind = write.fields.need(DNS_RECORD.kind)?;
    let content = dns_content::spelt(kind, write.fields.need(DNS_RECORD.content)?);
    let mut body = vec![
        ("name", json!(fields.get(DNS_RECORD.name))),
        ("type", json!(kind)),
        ("ttl", json!(fields.get(DNS_RECORD.ttl).unwrap_or(AUTOMATIC_TTL))),
        ("proxied", json!(write.fields.flag(DNS_RECORD.proxied))),
        ("comment", json!(marked(comment, &write.mark, COMMENT_ROOM))),
    ];
    body.extend(id.map(|id| ("id", json!(id))));
    match kind {
        "SRV" => {
            let [priority, weight, port] =
                [DNS_RECORD.priority, DNS_RECORD.weight, DNS_RECORD.port].map(|field| fields.get(field));
            body.push((
                "data",
                json!({"priority": priority, "weight": weight, "port": port, "target": content}),
            ));
        }
        "CAA" => {
            let flags = fields.get(DNS_RECORD.flags).unwrap_or(0);
            body.push(("data", json!({"flags": flags, "tag": fields.get(DNS_RECORD.tag), "value": content})));
        }
        "MX" => {
            body.extend([("content", json!(content)), ("priority", json!(fields.get(DNS_RECORD.priority)))])
        }
        _ if rdata::is_compound(kind) => {
            let invalid = || {
                Error::new(format!("this is not the content of a {kind} record")).hint("correct `content`")
            };
            body.push(("data", rdata::data(kind, &content).ok_or_else(invalid)?));
        }
        _ => body.push(("content", json!(content))),
    }
    Ok(body.into_iter().collect())
}

pub fn outcomes(
    zone: &Zone,
    writes: &[&Write<DnsRecordKind>],
    reply: &Reply,
) -> Result<Vec<Written<DnsRecordKind>>, Error> {
    #[derive(Deserialize)]
    struct Done {
        deletes: Option<Vec<Identified>>,
        patches: Option<Vec<Identified>>,
        posts: Option<Vec<Identified>>,
    }
    if matches!(writes, [Write { op: Op::Delete(_), .. }]) && reply.is_missing(&[MISSING]) {
        return Ok(vec![Written::default()]);
    }
    let done: Done = reply.created(IN_THE_WAY).map_err(|error| match reply.has(&[ZONE_FULL]) {
        true => error.hint("the zone holds as many records as its plan allows: remove some, or upgrade it"),
        // An earlier attempt may have replaced the record, which another look will show.
        false if reply.has(&[MISSING]) => error.with_fault(Fault::Unknown),
        false => error,
    })?;
    let [mut deleted, mut patched, mut posted] =
        [done.deletes, done.patches, done.posts].map(|list| list.into_iter().flatten());
    let outcome = |write: &&Write<DnsRecordKind>| {
        let written = match &write.op {
            Op::Delete(_) => deleted.next().map(|_| Written::default()),
            Op::Update(_) if !is_posted(write) => patched.next().map(|record| zone.written(record.id)),
            _ => posted.next().map(|record| zone.written(record.id)),
        };
        written.ok_or_else(|| {
            Error::of(Fault::Unknown, "Cloudflare's reply to a batch of DNS records leaves some out")
        })
    };
    writes.iter().map(outcome).collect()
}
