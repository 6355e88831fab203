//! Workers: their code, their bindings and the tags that say whose they are.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::client::Client;
use super::{Index, Listed};
use crate::http::{Method, Resend, escape};
use crate::model::kinds::cloudflare::WORKER;
use crate::model::{
    Block, Claim, Condition, Description, Error, Fault, Fields, Mark, Memo, Object, Observation, Op, Phase,
    Probe, RemoteId, Room, Single, Value, Write, Written, sha256_hex,
};
use crate::providers::nullable;

const MISSING: u64 = 10007;
const SECRET_MISSING: u64 = 10056;
const MODULE: &str = "worker.js";
const SECRET: &str = "secret_text";
const PLAIN: &str = "plain_text";
const DEFAULT_DATE: &str = "2021-11-02";
const TAG_ROOM: usize = 100;
/// Bindings to something that Cloudflare stores: the fields' prefix, the type, and the key that
/// names the store.
const STORES: [(&str, &str, &str); 2] =
    [("buckets.", "r2_bucket", "bucket_name"), ("kv.", "kv_namespace", "namespace_id")];
/// Settings that cannot be declared, and that an upload resets unless it repeats them.
const CARRIED: [&str; 5] = ["logpush", "observability", "tail_consumers", "placement", "limits"];

#[derive(Deserialize)]
pub struct Script {
    id: String,
    etag: Option<String>,
    modified_on: Option<String>,
    tags: Option<Vec<String>>,
}

impl Listed for Script {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        Vec::new()
    }
}

/// No call tells the account's plan, but one with more than the free plan allows must be on another.
fn room(used: usize, is_paid: bool) -> Option<Arc<Room>> {
    let (holder, limit, hint) = match used {
        ..=100 if !is_paid => {
            ("an account on Workers Free", 100, "on Workers Paid, set `cloudflare.workers_paid: true`")
        }
        ..=500 => ("an account on Workers Paid", 500, "remove some, or ask Cloudflare to raise the limit"),
        _ => return None,
    };
    Some(Room::new(holder, limit, "Workers", used, hint))
}

impl Script {
    pub fn labels(&self) -> String {
        self.tags.as_deref().unwrap_or_default().join(" ")
    }
}

#[derive(Default, Deserialize)]
struct Settings {
    #[serde(deserialize_with = "nullable")]
    bindings: Option<Vec<Binding>>,
    tags: Option<Vec<String>>,
    compatibility_date: Option<String>,
    compatibility_flags: Option<Vec<String>>,
    #[serde(flatten)]
    rest: Map<String, Json>,
}

#[derive(Deserialize)]
struct Binding {
    name: String,
    r#type: String,
    #[serde(flatten)]
    rest: Map<String, Json>,
}

impl Settings {
    fn describe(self, object: &mut Object, probe: &Probe) {
        let date = self.compatibility_date.filter(|date| {
            date != DEFAULT_DATE || probe.fields.optional_text("compatibility_date") == Some(DEFAULT_DATE)
        });
        object.fields.insert("compatibility_date", Value::plain(date));
        object.fields.insert("compatibility_flags", Value::set(self.compatibility_flags.unwrap_or_default()));
        let recorded = probe.record.as_ref().map(|record| &record.fields);
        for Binding { name, r#type, rest } in self.bindings.unwrap_or_default() {
            let variable = format!("env.{name}");
            let wanted = probe.fields.get(&variable);
            let known = wanted.or_else(|| recorded?.get(&variable));
            let store = STORES.iter().find(|(_, kind, _)| *kind == r#type);
            if wanted.is_some_and(|value| r#type == if value.is_sensitive() { PLAIN } else { SECRET }) {
                object.condition = Condition::Unfinished(format!("`{name}` is bound as {type}"));
            }
            match (r#type.as_str(), store) {
                // A secret that someone else put there could not be put back, so it is left alone.
                (SECRET, _) => object.hidden.extend(known.map(|_| variable)),
                (PLAIN, _) => {
                    let sensitive = known.is_none_or(Value::is_sensitive);
                    object.fields.insert(variable, Value::derived(rest.get("text").cloned(), sensitive));
                }
                (_, Some((prefix, _, key))) => {
                    object.fields.insert(format!("{prefix}{name}"), Value::plain(rest.get(*key).cloned()));
                }
                (other, None) => object.fields.insert(format!("bindings.{name}"), Value::plain(other)),
            }
        }
    }
}

fn metadata(write: &Write, live: &Settings) -> Json {
    let variable = |(name, value): (&str, &Value)| {
        let kind = if value.is_sensitive() { SECRET } else { PLAIN };
        json!({"name": name, "type": kind, "text": value.expose_text()})
    };
    let stores = STORES.iter().flat_map(|&(prefix, kind, key)| {
        write
            .fields
            .under(prefix)
            .map(move |(name, store)| json!({"name": name, "type": kind, key: store.expose()}))
    });
    let bindings: Json = write.fields.under("env.").map(variable).chain(stores).collect();
    let foreign = live.tags.iter().flatten().filter(|tag| Mark::owner_in(tag).is_none());
    let tags: Json = foreign.cloned().chain([write.mark.text(TAG_ROOM)]).collect();
    let own = [
        ("main_module", json!(MODULE)),
        ("bindings", bindings),
        ("keep_bindings", json!([SECRET])),
        ("tags", tags),
    ];
    let declared = ["compatibility_date", "compatibility_flags"]
        .map(|name| Some((name, write.fields.get(name)?.expose().clone())));
    let is_set = |value: &&Json| !value.is_null() && **value != json!({});
    let carried = CARRIED.map(|name| Some((name, live.rest.get(name).filter(is_set)?.clone())));
    own.into_iter().chain(declared.into_iter().chain(carried).flatten()).collect()
}

impl Client {
    pub(super) async fn scripts(&self, memo: &Memo) -> Result<Arc<Index<Script>>, Error> {
        let list = async { Ok(Index::new(self.get(&self.path("workers/scripts")).await?.result()?)) };
        memo.once("cloudflare workers", list).await
    }
}

pub struct Workers(pub Arc<Client>);

impl Workers {
    fn path(&self, name: &str, rest: &str) -> String {
        self.0.path(&format!("workers/scripts/{}{rest}", escape(name)))
    }

    async fn settings(&self, name: &str) -> Result<Option<Settings>, Error> {
        self.0.get(&self.path(name, "/settings")).await?.found(&[MISSING])
    }

    /// All the live modules, one after another.
    async fn live_code(&self, name: &str) -> Result<Vec<u8>, Error> {
        let reply = self.0.get(&self.path(name, "/content/v2")).await?;
        reply.check()?;
        let body = reply.response.body.clone();
        if body.is_empty() || reply.response.is_page() || reply.response.json::<Json>().is_ok() {
            let message = format!("Cloudflare's reply does not hold the code of the Worker `{name}`");
            return Err(Error::of(Fault::Unknown, message).hint("check CLOUDFLARE_BASE_URL"));
        }
        let Some(Ok(boundary)) = reply.response.header(CONTENT_TYPE).map(multer::parse_boundary) else {
            return Ok(body.into());
        };
        let unreadable =
            |_| Error::of(Fault::Unknown, format!("the code of the Worker `{name}` came cut short"));
        let mut form = multer::Multipart::new(futures::stream::iter([Ok::<_, Infallible>(body)]), boundary);
        let mut code = Vec::new();
        while let Some(module) = form.next_field().await.map_err(unreadable)? {
            code.extend(module.bytes().await.map_err(unreadable)?);
        }
        Ok(code)
    }

    /// An upload always carries code, and a rotation must not ship an edited file with its new secret.
    async fn code_for(&self, write: &Write, name: &str) -> Result<Vec<u8>, Error> {
        let is_wanted = |code: &[u8]| write.fields.optional_text("main") == Some(&sha256_hex(code));
        if let Some(code) = write.attachments.get("main").filter(|code| is_wanted(code)) {
            return Ok(code.to_vec());
        }
        Some(self.live_code(name).await?).filter(|code| is_wanted(code)).ok_or_else(|| {
            Block::new("neither the file nor Cloudflare has the code that was last applied", "apply first")
                .into()
        })
    }

    async fn upload(&self, write: &Write, name: &str) -> Result<Written, Error> {
        let live = self.settings(name).await?;
        let creating = matches!(write.op, Op::Create);
        // An upload replaces anyone's script of that name, and one may have appeared since the plan.
        let claim = live
            .as_ref()
            .map(|live| write.mark.claim(live.tags.as_ref().map(|tags| tags.join(" ")).as_deref()));
        if creating && claim.is_some_and(|claim| !matches!(claim, Claim::Ours { .. })) {
            return Err(Error::of(Fault::Exists, format!("someone else has a Worker named `{name}`"))
                .hint("plan again to see what is in the way"));
        }
        let (live, code) = (live.unwrap_or_default(), self.code_for(write, name).await?);

        // Secrets outlive an upload. One whose name is wanted for another type must go before it.
        let metadata = metadata(write, &live).to_string();
        let secrets = live.bindings.iter().flatten().filter(|binding| binding.r#type == SECRET);
        let (mut before, mut after) = (BTreeSet::new(), BTreeSet::new());
        for Binding { name, .. } in secrets {
            let bound = |prefix: &str| write.fields.get(&format!("{prefix}{name}"));
            match bound("env.") {
                Some(value) if value.is_sensitive() => {}
                None if STORES.iter().all(|(prefix, ..)| bound(prefix).is_none()) => {
                    after.extend(write.record.fields.get(&format!("env.{name}")).map(|_| name));
                }
                _ => before.extend([name]),
            }
        }
        self.remove_secrets(name, before).await?;

        let typed = |media| HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(media))]);
        let form = || {
            let module = Part::bytes(code.clone()).file_name(MODULE);
            Form::new()
                .part("metadata", Part::text(metadata.clone()).headers(typed("application/json")))
                .part(MODULE, module.headers(typed("application/javascript+module")))
        };
        let resend = if creating { Resend::Never } else { Resend::Safe };
        let reply = self.0.send(Method::PUT, &self.path(name, ""), resend, |it| it.multipart(form())).await?;
        let script: Script = reply.result()?;
        self.remove_secrets(name, after).await?;
        let notes = Fields::new()
            .with("etag", script.etag.unwrap_or_default())
            .with("main", write.fields.text("main")?)
            .with("modified_on", script.modified_on.unwrap_or_default());
        Ok(Written { notes, ..Written::id(name) })
    }

    /// This one delete may be answered with no body, which anything in front of Cloudflare could send too.
    async fn remove(&self, name: &str) -> Result<(), Error> {
        let reply = self.0.delete(&self.path(name, "")).await?;
        if reply.response.status == 200
            && reply.response.body.is_empty()
            && self.settings(name).await?.is_none()
        {
            return Ok(());
        }
        reply.deleted(&[MISSING])
    }

    async fn remove_secrets(&self, worker: &str, names: BTreeSet<&String>) -> Result<(), Error> {
        for name in names {
            let path = self.path(worker, &format!("/secrets/{}", escape(name)));
            self.0.delete(&path).await?.deleted(&[SECRET_MISSING])?;
        }
        Ok(())
    }
}

#[async_trait]
impl Single for Workers {
    fn kind(&self) -> &'static Description {
        &WORKER
    }

    async fn read(&self, memo: &Memo, probe: &Probe) -> Result<Observation, Error> {
        let name = probe.fields.text("name")?;
        let scripts = self.0.scripts(memo).await?;
        let Some(script) = scripts.get(name) else {
            return Ok(Observation::default().within(room(scripts.items.len(), probe.fields.flag("paid"))));
        };
        let claim = probe.mark.claim(Some(&script.labels()));
        let mut object = Object::new(RemoteId::new(name), claim, Fields::new().with("name", name));

        // Whatever changes a Worker changes its time, and whatever changes its code changes its etag.
        let unchanged = |note: &str, listed: &Option<String>| {
            let record = probe.record.as_ref().filter(|record| record.id.as_ref() == Some(&object.id))?;
            (record.notes.optional_text(note) == Some(listed.as_deref()?)).then_some(record)
        };
        let same_code = unchanged("etag", &script.etag);
        let as_uploaded = same_code.and(unchanged("modified_on", &script.modified_on)).filter(|record| {
            let same_secrecy = |(name, value): (&str, &Value)| {
                probe.fields.get(name).is_none_or(|wanted| wanted.is_sensitive() == value.is_sensitive())
            };
            record.phase == Phase::Live && record.unsure.is_empty() && record.fields.iter().all(same_secrecy)
        });
        if let Some(record) = as_uploaded {
            return Ok(Observation::of([Object { fields: record.fields.clone(), ..object }]));
        }
        let Some(settings) = self.settings(name).await? else { return Ok(Observation::default()) };
        let hash = match same_code.and_then(|record| record.notes.optional_text("main")) {
            Some(hash) => hash.to_owned(),
            None => sha256_hex(self.live_code(name).await?),
        };
        object.fields.insert("main", Value::plain(hash));
        settings.describe(&mut object, probe);
        Ok(Observation::of([object]))
    }

    async fn write(&self, write: &Write) -> Result<Written, Error> {
        let name = write.fields.text("name")?;
        match write.op {
            Op::Delete(_) => self.remove(name).await.map(|()| Written::default()),
            _ => self.upload(write, name).await,
        }
    }
}
