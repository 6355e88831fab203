//! Reusable Access policies.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::Listed;
use super::client::Client;
use super::reply::Identified;
use crate::model::kinds::cloudflare::ACCESS_POLICY;
use crate::model::{
    Block, Description, Error, Fields, GRACE, Mark, Memo, Object, Observation, Op, Probe, RemoteId, Single,
    Value, Write, Written,
};

const ROUTE: &str = "access/policies";
const ATTACHED: u64 = 12132;
/// Enough for any mark in full, so that it names its owner alike with and without an intent.
const NAME_ROOM: usize = 255;
const DEFAULT_SESSION: &str = "24h";

/// The session to send for these fields.
pub fn session(fields: &Fields) -> &str {
    fields.optional_text("session").unwrap_or(DEFAULT_SESSION)
}

/// A live session, spelt as the probe spells it if the two are equally long.
pub fn live_session<'a>(live: Option<&'a str>, probe: &'a Probe) -> Option<&'a str> {
    let live = live.filter(|live| !live.is_empty()).unwrap_or(DEFAULT_SESSION);
    let length = |text: &str| text.parse::<SignedDuration>().ok();
    if length(live) == length(session(&probe.fields)) {
        probe.fields.optional_text("session")
    } else {
        Some(live)
    }
}

#[derive(Deserialize)]
struct Live {
    id: String,
    name: Option<String>,
    decision: Option<String>,
    include: Option<Vec<Json>>,
    require: Option<Vec<Json>>,
    exclude: Option<Vec<Json>>,
    session_duration: Option<String>,
}

impl Listed for Live {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        self.name.as_deref().and_then(Mark::owner_in).map(str::to_owned).into_iter().collect()
    }
}

impl Live {
    /// Rules that cannot be declared are reported too, since each changes who may enter.
    fn object(&self, probe: &Probe) -> Object {
        let (mut emails, mut domains, mut everyone, mut others) = (Vec::new(), Vec::new(), None, Vec::new());
        for rule in self.include.iter().flatten() {
            let text = |pointer| rule.pointer(pointer).and_then(Json::as_str).map(str::to_lowercase);
            match (text("/email/email"), text("/email_domain/domain")) {
                (Some(email), _) => emails.push(email),
                (_, Some(domain)) => domains.push(domain),
                _ if rule.get("everyone").is_some() => everyone = Some(true),
                _ => others.push(rule.clone()),
            }
        }
        let any = |rules: &Option<Vec<Json>>| rules.clone().filter(|rules| !rules.is_empty());
        let fields = Fields::new()
            .with("decision", self.decision.clone())
            .with_value("emails", Value::set(emails))
            .with_value("domains", Value::set(domains))
            .with("everyone", everyone)
            .with("include", any(&Some(others)))
            .with("require", any(&self.require))
            .with("exclude", any(&self.exclude))
            .with("session", live_session(self.session_duration.as_deref(), probe));
        Object::new(RemoteId::new(&self.id), probe.mark.claim(self.name.as_deref()), fields)
    }
}

fn body(write: &Write) -> Result<Json, Error> {
    let emails = write.fields.texts("emails")?.into_iter().map(|email| json!({"email": {"email": email}}));
    let domains =
        write.fields.texts("domains")?.into_iter().map(|domain| json!({"email_domain": {"domain": domain}}));
    let everyone = write.fields.flag("everyone").then(|| json!({"everyone": {}}));
    Ok(json!({
        "name": write.mark.text(NAME_ROOM),
        "decision": write.fields.text("decision")?,
        "include": emails.chain(domains).chain(everyone).collect::<Json>(),
        "require": [],
        "exclude": [],
        "session_duration": session(&write.fields),
    }))
}

pub struct Policies(pub Arc<Client>);

impl Policies {
    /// An application that someone attached the policy to may be going in this same run, with no edge to say so.
    async fn remove(&self, write: &Write) -> Result<(), Error> {
        let path = self.0.member(ROUTE, write)?;
        let attempt = || async {
            let reply = self.0.delete(&path).await;
            let is_attached = reply.as_ref().is_ok_and(|reply| reply.has(&[ATTACHED]));
            Ok((!is_attached).then(|| reply?.deleted(&[])))
        };
        write.wait_up_to("the policy to be detached", GRACE, attempt).await?.unwrap_or_else(|| {
            let hint = "detach it there, or leave it in place with `orgform state forget`";
            Err(Block::new("another Access application still uses this policy", hint).into())
        })
    }
}

#[async_trait]
impl Single for Policies {
    fn kind(&self) -> &'static Description {
        &ACCESS_POLICY
    }

    async fn read(&self, memo: &Memo, probe: &Probe) -> Result<Observation, Error> {
        let policies = self.0.index::<Live>(memo, ROUTE).await?;
        // One whose create was never answered has no id in state, and bears the key from before any rename.
        let owners = probe.mark.spellings();
        let found = owners.iter().flat_map(|owner| policies.candidates(probe, owner));
        let found: BTreeMap<&str, &Live> = found.map(|live| (live.id(), live)).collect();
        let ours = found.into_values().map(|live| live.object(probe)).filter(|it| probe.recognises(it));
        Ok(Observation::of(ours).within(policies.access_room("Access policies")))
    }

    async fn write(&self, write: &Write) -> Result<Written, Error> {
        let reply = match write.op {
            Op::Create => self.0.post(&self.0.path(ROUTE), &body(write)?).await?,
            Op::Update(_) => self.0.put(&self.0.member(ROUTE, write)?, &body(write)?).await?,
            Op::Delete(_) => return self.remove(write).await.map(|()| Written::default()),
        };
        Ok(Written::id(reply.result::<Identified>()?.id))
    }
}
