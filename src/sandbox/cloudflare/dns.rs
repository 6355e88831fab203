//! A zone's DNS records: the rules between them, batches and filters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Call, Checked, Fields, Outcome, Refusal, ensure, ok};
use super::control::Quirk;
use super::paging::{Paging, directed, listed};
use super::record::{Kind, Record};
use super::zones::{Plan, Zone};
use crate::sandbox::json::merged;

const MALFORMED: u32 = 9207;

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Records {
    by_name: BTreeMap<String, Vec<Record>>,
    names: BTreeMap<String, String>,
}

impl Records {
    pub fn at(&self, name: &str) -> &[Record] {
        self.by_name.get(name).map(Vec::as_slice).unwrap_or_default()
    }

    fn get(&self, id: &str) -> Checked<&Record> {
        let found = self.names.get(id).and_then(|name| self.at(name).iter().find(|record| record.id == id));
        found.ok_or_else(|| Refusal::missing(81044, "Record does not exist."))
    }

    fn remove(&mut self, id: &str) {
        let Some(name) = self.names.remove(id) else { return };
        let mut rest = self.by_name.remove(&name).unwrap_or_default();
        rest.retain(|record| record.id != id);
        if !rest.is_empty() {
            self.by_name.insert(name, rest);
        }
    }

    /// Adds the record, or puts it in the place of the one with its id.
    fn store(&mut self, record: Record, zone: &str) -> Checked<Value> {
        let mut size = record.content.len();
        let is_delegated =
            record.name != zone && self.at(&record.name).iter().any(|other| other.kind == Kind::Ns);
        ensure(
            record.kind != Kind::Ds || is_delegated,
            9117,
            "A DS record needs NS records of the same name.",
        )?;
        for other in self.at(&record.name).iter().filter(|other| other.id != record.id) {
            match (record.kind, other.kind) {
                (Kind::Cname, other) if other.is_address() => {
                    return Err(Refusal::bad(
                        81053,
                        "An A, AAAA, or CNAME record with that host already exists.",
                    ));
                }
                (Kind::A | Kind::Aaaa, Kind::Cname) => {
                    return Err(Refusal::bad(81054, "A CNAME record with that host already exists."));
                }
                (new, old) if new == old => size += other.content.len(),
                (Kind::Ds, Kind::Ns) | (Kind::Ns, Kind::Ds) => {}
                (Kind::Ns, _) | (_, Kind::Ns) if record.name != zone => {
                    return Err(Refusal::bad(81056, "NS records cannot share a host with other records."));
                }
                _ => {}
            }
            ensure(!record.repeats(other), 81058, "An identical record already exists.")?;
        }
        ensure(size <= 8192, 83011, "The records of this name and type are too large together.")?;
        let view = record.view();
        self.remove(&record.id);
        self.names.insert(record.id.clone(), record.name.clone());
        self.by_name.entry(record.name.clone()).or_default().push(record);
        Ok(view)
    }
}

/// Writes to one zone's records.
struct Editor<'a> {
    records: &'a mut Records,
    zone: &'a str,
    plan: Plan,
    call: &'a Call<'a>,
}

impl Editor<'_> {
    /// Both the records in a zone and the operations in a batch.
    fn quota(&self) -> usize {
        match self.plan {
            Plan::Free if self.call.has(Quirk::OldZones) => 1000,
            Plan::Free => 200,
            _ => 3500,
        }
    }

    fn post(&mut self, body: &Fields) -> Checked<Value> {
        let record = Record::parse(body, self.zone, self.plan, self.call)?;
        ensure(self.records.names.len() < self.quota(), 81045, "Record quota exceeded.")?;
        self.records.store(record, self.zone)
    }

    fn put(&mut self, id: &str, body: &Fields) -> Checked<Value> {
        let old = self.records.get(id)?;
        let mut record = Record::parse(body, self.zone, self.plan, self.call)?;
        ensure(record.kind == old.kind, 9004, "The type of a DNS record cannot be changed.")?;
        (record.id, record.created) = (old.id.clone(), old.created.clone());
        self.records.store(record, self.zone)
    }

    fn patch(&mut self, id: &str, body: &Fields) -> Checked<Value> {
        let whole = merged(self.records.get(id)?.view(), body.map.clone().into());
        self.put(id, &Fields::of(&whole, MALFORMED)?)
    }

    fn delete(&mut self, id: &str) -> Checked<Value> {
        let view = self.records.get(id)?.view();
        self.records.remove(id);
        Ok(view)
    }

    fn batch(&mut self, body: &Fields) -> Checked<Value> {
        let steps = ["deletes", "patches", "puts", "posts"];
        let count: usize = steps.iter().map(|step| body.list(step).map(<[_]>::len)).sum::<Checked<_>>()?;
        ensure(count > 0, MALFORMED, "A batch needs at least one operation.")?;
        ensure(count <= self.quota(), 81062, &format!("A batch takes at most {} operations.", self.quota()))?;
        let mut result = serde_json::Map::new();
        for step in steps {
            let run = |item: &Fields| match step {
                "deletes" => self.delete(item.need_text("id")?),
                "patches" => self.patch(item.need_text("id")?, item),
                "puts" => self.put(item.need_text("id")?, item),
                _ => self.post(item),
            };
            let done: Vec<Value> = body.objects(step)?.iter().map(run).collect::<Checked<_>>()?;
            result.insert(step.to_owned(), if done.is_empty() { Value::Null } else { done.into() });
        }
        Ok(result.into())
    }
}

pub fn handle(zone: &mut Zone, call: &Call, path: &[&str]) -> Outcome {
    let mut editor = Editor { records: &mut zone.records, zone: &zone.name, plan: zone.plan, call };
    match (call.method(), path) {
        ("GET", []) => list(editor.records, call),
        ("POST", []) => ok(editor.post(&call.body(MALFORMED)?)?),
        ("POST", ["batch"]) => {
            let before = editor.records.clone();
            ok(editor.batch(&call.body(MALFORMED)?).inspect_err(|_| *editor.records = before)?)
        }
        ("GET", [id]) => ok(editor.records.get(id)?.view()),
        ("PUT", [id]) => ok(editor.put(id, &call.body(MALFORMED)?)?),
        ("PATCH", [id]) => ok(editor.patch(id, &call.body(MALFORMED)?)?),
        ("DELETE", [id]) => editor.delete(id).and_then(|_| ok(json!({"id": id}))),
        _ => Err(Refusal::unrouted()),
    }
}

fn list(records: &Records, call: &Call) -> Outcome {
    let mut found: Vec<&Record> =
        records.by_name.values().flatten().filter(|record| wanted(record, call)).collect();
    match call.param("order").unwrap_or("type") {
        "type" => found.sort_by_key(|record| record.kind),
        "content" => found.sort_by_key(|record| &record.content),
        "ttl" => found.sort_by_key(|record| record.ttl),
        "proxied" => found.sort_by_key(|record| record.proxied),
        "name" => {}
        _ => return Err(Refusal::bad(1001, "Invalid value for `order`")),
    }
    let found = directed(call, found);
    let Some(cursor) = call.param("cursor") else { return Paging::DNS.reply(call, found, Record::shown) };
    let size = Paging::DNS.size(call)?;
    let start = if cursor.is_empty() { Some(0) } else { found.iter().position(|record| record.id == cursor) };
    let mut rest = found.into_iter().skip(start.ok_or_else(|| Refusal::bad(1001, "Invalid cursor"))?);
    let shown: Vec<_> = rest.by_ref().take(size).map(Record::shown).collect();
    let info =
        json!({"count": shown.len(), "per_page": size, "cursor": rest.next().map(|record| &record.id)});
    listed(shown, info)
}

/// Tag filters combine by `tag_match`, and their verdict with the other filters by `match`.
fn wanted(record: &Record, call: &Call) -> bool {
    let (mut verdicts, mut tag_verdicts) = (Vec::new(), Vec::new());
    let comment = record.comment.as_deref().unwrap_or_default();
    for (key, value) in &call.request.query {
        let (field, test) = key.split_once('.').unwrap_or((key, "exact"));
        match (field, test) {
            ("type", _) => verdicts.push(json!(record.kind) == value.to_uppercase()),
            ("proxied", _) => verdicts.push(record.proxied == (value == "true")),
            ("name", _) => verdicts.push(passes(&record.name, test, value)),
            ("content", _) => verdicts.push(passes(&record.content, test, value)),
            ("comment", "present" | "absent") => verdicts.push(comment.is_empty() == (test == "absent")),
            ("comment", _) => verdicts.push(passes(comment, test, value)),
            ("search", _) => {
                let texts = [&record.name, &record.content, comment];
                verdicts.push(texts.iter().any(|text| passes(text, "contains", value)));
            }
            ("tag", _) => {
                let (name, part) =
                    value.split_once(':').map_or((value.as_str(), None), |(n, v)| (n, Some(v)));
                let tagged = record.tags.iter().filter_map(|tag| tag.split_once(':')).any(|(other, text)| {
                    other.eq_ignore_ascii_case(name) && part.is_none_or(|part| passes(text, test, part))
                });
                tag_verdicts.push(tagged != (test == "absent"));
            }
            _ => {}
        }
    }
    let combine = |verdicts: &[bool], mode| match call.param(mode) {
        Some("any") if !verdicts.is_empty() => verdicts.contains(&true),
        _ => !verdicts.contains(&false),
    };
    if !tag_verdicts.is_empty() {
        verdicts.push(combine(&tag_verdicts, "tag_match"));
    }
    combine(&verdicts, "match")
}

fn passes(text: &str, test: &str, value: &str) -> bool {
    let (text, value) = (text.to_lowercase(), value.to_lowercase());
    match test {
        "contains" => text.contains(&value),
        "startswith" => text.starts_with(&value),
        "endswith" => text.ends_with(&value),
        _ => text == value,
    }
}
