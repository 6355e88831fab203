//! DNS records: one list for each zone, and writes in batches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{BoxFuture, try_join, try_join_all};
use rayon::prelude::*;
use serde::Deserialize;
use serde_json::Value as Json;

use super::client::Client;
use super::dns_batch::{ZONE_FULL, batch, is_posted, outcomes};
use super::zone::{self, Plan, Zone};
use super::{Index, Listed, certificates, dns_content};
use crate::kinds::cloudflare::{DNS_RECORD, DnsRecordKind, IN_ZONE, mail_policy, rdata};
use crate::model::{
    AsRead, Batched, Block, Claim, Error, Fault, Memo, Object, Observation, Obstacle, Op, Probe, Record,
    RemoteId, Values, Write, Written,
};

const RECORDS: &str = "dns_records";
const PAGE: usize = 5000;
/// Fewer are not worth another thread.
const RECORDS_AT_ONCE: usize = 500;
/// What every plan allows.
pub const COMMENT_ROOM: usize = 100;
pub const AUTOMATIC_TTL: u32 = 1;
const SHORTEST_TTL: u32 = 60;

#[derive(Deserialize)]
pub struct Live {
    id: String,
    name: String,
    r#type: String,
    content: Option<String>,
    ttl: u32,
    proxied: Option<bool>,
    priority: Option<u16>,
    data: Option<Json>,
    pub comment: Option<String>,
    meta: Option<Json>,
}

impl Listed for Live {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        vec![self.name.to_lowercase()]
    }
}

impl Live {
    /// Another of Cloudflare's products, such as Email Routing, keeps the record.
    pub fn is_read_only(&self) -> bool {
        self.meta.as_ref().is_some_and(|meta| meta["read_only"] == true)
    }

    pub fn object(&self, zone: &Zone, probe: &Probe<DnsRecordKind>) -> Object<DnsRecordKind> {
        let kind = self.r#type.as_str();
        let data = |name: &str| self.data.as_ref().and_then(|data| data.get(name)).cloned();
        let mut fields = Values::<DnsRecordKind>::new()
            .with(IN_ZONE.zone, probe.fields.get(IN_ZONE.zone))
            .with(DNS_RECORD.name, self.name.to_lowercase())
            .with(DNS_RECORD.kind, kind)
            .with(DNS_RECORD.ttl, Some(self.ttl).filter(|ttl| *ttl != AUTOMATIC_TTL))
            .with(DNS_RECORD.proxied, self.proxied.filter(|proxied| *proxied));
        // Where a record has `data`, its `content` is derived from that, in a form that is not documented.
        fields = match kind {
            "SRV" => fields
                .with(DNS_RECORD.content, AsRead(data("target")))
                .with(DNS_RECORD.priority, AsRead(data("priority")))
                .with(DNS_RECORD.weight, AsRead(data("weight")))
                .with(DNS_RECORD.port, AsRead(data("port"))),
            "CAA" => fields
                .with(DNS_RECORD.content, AsRead(data("value")))
                .with(DNS_RECORD.tag, AsRead(data("tag")))
                .with(DNS_RECORD.flags, AsRead(data("flags").filter(|flags| flags != 0))),
            "MX" => {
                fields.with(DNS_RECORD.content, self.content.clone()).with(DNS_RECORD.priority, self.priority)
            }
            _ => {
                let whole = self.data.as_ref().and_then(|data| rdata::content(kind, data));
                fields.with(DNS_RECORD.content, whole.or_else(|| self.content.clone()))
            }
        };
        let live = fields.get(DNS_RECORD.content).unwrap_or_default();
        let wanted = probe.fields.get(DNS_RECORD.content).filter(|it| dns_content::same(kind, it, live));
        let content = wanted.map_or_else(|| dns_content::readable(kind, live), str::to_owned);
        let claim = probe.mark.claim(self.comment.as_deref());
        let remark = self.comment.as_deref().filter(|comment| *comment != probe.mark.text(COMMENT_ROOM));
        // Most records are as declared, and then share the declared fields.
        let fields = Some(fields.with(DNS_RECORD.content, content)).filter(|live| *live != probe.fields);
        let fields = fields.unwrap_or_else(|| probe.fields.clone());
        Object {
            notes: zone.notes().with(DNS_RECORD.comment, remark),
            ..Object::new(RemoteId::new(&self.id), claim, fields)
        }
    }
}

/// How a live record at the same name stands to a desired one.
#[derive(PartialEq)]
enum Relation {
    Unrelated,
    /// It is the desired record, or can be turned into it.
    Counterpart,
    /// The two cannot both exist.
    Clash,
}

fn relation(probe: &Probe<DnsRecordKind>, live: &Values<DnsRecordKind>) -> Relation {
    let [ours, theirs] = [&probe.fields, live].map(|fields| fields.get(DNS_RECORD.kind).unwrap_or_default());
    let is_address = |kind| matches!(kind, "A" | "AAAA" | "CNAME");
    let alone = probe.fields.get(DNS_RECORD.name) == Some(&probe.address.name);
    let same = |field| probe.fields.value(field) == live.value(field);
    let is_twin = [DNS_RECORD.kind, DNS_RECORD.content, DNS_RECORD.tag].into_iter().all(same)
        && probe.fields.value(DNS_RECORD.port) == live.value(DNS_RECORD.port);
    let at_apex = probe.fields.value(DNS_RECORD.name) == probe.fields.value(IN_ZONE.zone);
    let policy = |fields: &Values<DnsRecordKind>| fields.get(DNS_RECORD.content).and_then(mail_policy);
    let is_rival =
        [ours, theirs] == ["TXT"; 2] && policy(live).is_some() && policy(live) == policy(&probe.fields);
    if is_rival || alone && is_address(theirs) || is_twin {
        Relation::Counterpart
    } else if is_address(ours) && theirs == "CNAME"
        || (ours == "NS") != (theirs == "NS") && !at_apex && ours != "DS" && theirs != "DS"
    {
        Relation::Clash
    } else {
        Relation::Unrelated
    }
}

/// A zone's name, and its id if state has one.
type Place<'a> = (&'a str, Option<&'a str>);
type Listing = (Arc<Zone>, Arc<Index<Live>>);

fn place<'a>(
    fields: &'a Values<DnsRecordKind>,
    record: Option<&'a Record<DnsRecordKind>>,
) -> Result<Place<'a>, Error> {
    Ok((fields.need(IN_ZONE.zone)?, zone::recorded_id(fields, record)))
}

pub struct Records(pub Arc<Client>);

impl Records {
    /// The zone with its records, if it exists. Those of the zone that state names are asked for
    /// while the zones are still being listed, and count only if that list then gives the same id.
    async fn zone(&self, memo: &Memo, (name, id): Place<'_>) -> Result<Option<Listing>, Error> {
        let key = |path: &str| format!("cloudflare {path}");
        let early = async {
            if let Some(id) = id.filter(|_| self.0.zones.get(name).is_none()) {
                let path = zone::path(id, RECORDS);
                drop(
                    memo.once(key(&path), async { self.0.list::<Live>(&path, PAGE).await.map(Index::new) })
                        .await,
                );
            }
            Ok(())
        };
        let (Some(zone), ()) = try_join(self.0.find_zone(memo, name, id), early).await? else {
            return Ok(None);
        };
        let records = memo.once(key(&zone.path(RECORDS)), self.list(&zone)).await?;
        Ok(Some((zone, records)))
    }

    /// A batch is all or nothing and names only its first error, so a refused one is halved until
    /// each write has an answer of its own.
    async fn send(
        &self,
        zone: &Zone,
        writes: &[&Write<DnsRecordKind>],
    ) -> Vec<Result<Written<DnsRecordKind>, Error>> {
        let reply = match batch(writes) {
            Ok(body) => self.0.post(&zone.path("dns_records/batch"), &body).await,
            Err(error) => Err(error.with_fault(Fault::Refused)),
        };
        let one_is_at_fault = reply
            .as_ref()
            .is_ok_and(|reply| matches!(reply.response.status, 400 | 404 | 409) && !reply.has(&[ZONE_FULL]));
        let error = match reply.and_then(|reply| outcomes(zone, writes, &reply)) {
            Ok(written) => return written.into_iter().map(Ok).collect(),
            Err(error) if writes.len() > 1 => error,
            Err(error) => return vec![Err(error)],
        };
        let done = match error.fault {
            Fault::Unknown => self.done_already(zone, writes).await,
            _ => vec![None; writes.len()],
        };
        let open: Vec<&Write<DnsRecordKind>> =
            writes.iter().zip(&done).filter(|(_, done)| done.is_none()).map(|(it, _)| *it).collect();
        let mut answers = Vec::new();
        if one_is_at_fault {
            for half in open.chunks(open.len().div_ceil(2).max(1)) {
                answers.extend(Box::pin(self.send(zone, half)).await);
            }
        }
        let mut answers = answers.into_iter();
        done.into_iter()
            .map(|done| done.map(Ok).or_else(|| answers.next()).unwrap_or_else(|| Err(error.clone())))
            .collect()
    }

    /// One look on behalf of a whole batch, which spares each of its writes a list of its own.
    async fn done_already(
        &self,
        zone: &Zone,
        writes: &[&Write<DnsRecordKind>],
    ) -> Vec<Option<Written<DnsRecordKind>>> {
        let records = self.list(zone).await.ok();
        let done = |write: &&Write<DnsRecordKind>| match &write.op {
            Op::Create => {
                let mut named = records.as_ref()?.named(write.fields.get(DNS_RECORD.name)?);
                let ours = named
                    .find(|live| matches!(write.mark.claim(live.comment.as_deref()), Claim::Ours { .. }));
                Some(zone.written(&ours?.id))
            }
            Op::Update(_) => None,
            Op::Delete(_) => {
                records.as_ref()?.get(write.id().ok()?.as_str()).is_none().then(Written::default)
            }
        };
        writes.iter().map(done).collect()
    }

    pub async fn list(&self, zone: &Zone) -> Result<Index<Live>, Error> {
        self.0.list_in(zone, RECORDS, Some(PAGE)).await.map(Index::new)
    }
}

fn observe(
    listing: Option<&Listing>,
    probe: &Probe<DnsRecordKind>,
) -> Result<Observation<DnsRecordKind>, Error> {
    let observation =
        listing.map(|(zone, records)| among(records, zone, probe)).transpose()?.unwrap_or_default();
    let ttl = probe.fields.get(DNS_RECORD.ttl);
    let plan = listing.map(|(zone, _)| zone.plan()).unwrap_or_default();
    if ttl.is_some_and(|ttl| ttl < SHORTEST_TTL) && plan < Plan::Enterprise {
        let reason = format!("a zone on the {plan:?} plan takes no TTL under {SHORTEST_TTL} seconds");
        return Ok(observation.unwritable(Block::new(reason, "raise `ttl`, or leave it out")));
    }
    Ok(observation)
}

fn among(
    records: &Index<Live>,
    zone: &Zone,
    probe: &Probe<DnsRecordKind>,
) -> Result<Observation<DnsRecordKind>, Error> {
    let name = probe.fields.need(DNS_RECORD.name)?;
    let objects = records.candidates(probe, name).into_iter().map(|live| live.object(zone, probe));
    let mut objects: Vec<Object<DnsRecordKind>> = objects.collect();
    if objects.iter().any(|object| probe.recognises(object)) {
        objects.retain(|object| probe.recognises(object));
        return Ok(Observation { objects, ..Observation::default() });
    }
    let mut observation = Observation::default();
    for object in objects {
        match relation(probe, &object.fields) {
            Relation::Unrelated => {}
            // Adopting it would make no sense, whereas one with a mark may be on its way out.
            Relation::Clash if object.claim == Claim::Unmarked => {
                let (theirs, ours) =
                    (object.fields.need(DNS_RECORD.kind)?, probe.fields.need(DNS_RECORD.kind)?);
                observation = observation.unwritable(Block::new(
                    format!("{name} has someone else's {theirs} record, which rules out {ours} records"),
                    "delete that record in Cloudflare, or choose another name",
                ));
            }
            Relation::Clash | Relation::Counterpart => observation.objects.push(object),
        }
    }
    Ok(observation)
}

#[async_trait]
impl Batched for Records {
    type Kind = DnsRecordKind;

    fn read_ahead(&self, memo: Arc<Memo>, record: Record<DnsRecordKind>) -> Option<BoxFuture<'static, ()>> {
        let records = Self(self.0.clone());
        Some(Box::pin(async move {
            // A failure stays in the memo, where the read itself meets it.
            if let Ok(place) = place(&record.fields, Some(&record)) {
                drop(records.zone(&memo, place).await);
            }
        }))
    }

    async fn read(
        &self,
        memo: &Memo,
        probes: &[Probe<DnsRecordKind>],
    ) -> Result<Vec<Observation<DnsRecordKind>>, Error> {
        let places = probes.iter().map(|probe| place(&probe.fields, probe.record.as_ref()));
        let places: Vec<Place<'_>> = places.collect::<Result<_, _>>()?;
        let zones: BTreeSet<Place<'_>> =
            places.chunk_by(PartialEq::eq).flat_map(<[_]>::first).copied().collect();
        let listings = try_join_all(zones.iter().map(|place| self.zone(memo, *place))).await?;
        let listings: BTreeMap<_, _> = zones.into_iter().zip(listings).collect();
        let all = probes.par_iter().zip(&places).with_min_len(RECORDS_AT_ONCE);
        let seen = all.map(|(probe, place)| observe(listings.get(place).and_then(Option::as_ref), probe));
        let mut seen: Vec<Observation<DnsRecordKind>> =
            seen.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
        let room = |((name, _), listing): (&Place<'_>, &Option<Listing>)| {
            let used = listing.as_ref().map_or(0, |(_, records)| records.items.len());
            zone::room(name, listing.as_ref().map(|(zone, _)| &**zone), used)
        };
        let rooms: BTreeMap<_, _> = listings.keys().zip(listings.iter().map(room)).collect();
        for ((probe, place), seen) in
            probes.iter().zip(&places).zip(&mut seen).filter(|((probe, _), _)| probe.declared)
        {
            seen.room = rooms.get(place).cloned().flatten();
            let is_served = seen
                .objects
                .iter()
                .any(|live| probe.recognises(live) && live.fields.flag(DNS_RECORD.proxied));
            if let Some(name) = certificates::deep_name(&probe.fields).filter(|_| !is_served) {
                let zone = listings.get(place).and_then(|listing| Some(&*listing.as_ref()?.0));
                let lack = self.0.lacks_certificate(memo, zone, name).await?;
                seen.obstacle = lack.map(Obstacle::Unwritable).or(seen.obstacle.take());
            }
        }
        Ok(seen)
    }

    async fn write(&self, writes: &[Write<DnsRecordKind>]) -> Vec<Result<Written<DnsRecordKind>, Error>> {
        let neediest = writes.iter().min_by_key(|write| matches!(write.op, Op::Delete(_)));
        let Some(neediest) = neediest else { return Vec::new() };
        let zone = match self.0.zone_for(neediest).await {
            Ok(Some(zone)) => zone,
            other => return vec![other.map(|_| Written::default()); writes.len()],
        };
        let retyped = writes.iter().any(|write| matches!(write.op, Op::Update(_)) && is_posted(write));
        let most_deletes = writes.iter().map(|write| write.displaces.len()).fold(retyped.into(), usize::max);
        let operations = if zone.plan() == Plan::Free { 200 } else { 3500 };
        let mut results = Vec::new();
        for chunk in writes.chunks((operations / (1 + most_deletes)).max(1)) {
            results.extend(self.send(&zone, &Vec::from_iter(chunk)).await);
        }
        results
    }
}
