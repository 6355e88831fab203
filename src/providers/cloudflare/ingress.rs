//! Ingress rules: entries of one document that every org, and anyone else, writes to.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use super::client::Client;
use super::tunnel::{self, PATIENCE};
use crate::kinds::cloudflare::{INGRESS, IngressKind};
use crate::model::{
    Batched, Block, Claim, Condition, Error, Fault, Memo, Object, Observation, Op, Probe, RemoteId, Value,
    Values, Write, Written,
};
use crate::providers::nullable;

/// Comes with a 404, for a tunnel that was never given rules as well as for a deleted one.
const UNCONFIGURED: u64 = 1055;
const OPTIONS: &str = "originRequest";
const HOST_HEADER: &str = "httpHostHeader";

#[derive(Default, Deserialize)]
struct Document {
    version: Option<u64>,
    #[serde(deserialize_with = "nullable")]
    config: Option<Config>,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Config {
    #[serde(default)]
    ingress: Vec<Rule>,
    #[serde(flatten)]
    rest: Map<String, Json>,
}

#[derive(Default, Clone, PartialEq, Serialize, Deserialize)]
struct Rule {
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    path: Option<String>,
    service: String,
    #[serde(flatten)]
    rest: Map<String, Json>,
}

impl Rule {
    fn host(&self) -> &str {
        self.hostname.as_deref().unwrap_or_default()
    }

    fn pattern(&self) -> Option<&str> {
        self.path.as_deref().filter(|path| !path.is_empty())
    }

    /// `None` for a rule that names one host. Else what the hosts that it takes end in.
    fn wildcard(&self) -> Option<&str> {
        self.host().strip_prefix('*').or(self.host().is_empty().then_some(""))
    }

    fn host_header(&self) -> Option<&str> {
        self.rest.get(OPTIONS)?.get(HOST_HEADER)?.as_str()
    }

    fn set_host_header(&mut self, value: Option<&str>) {
        let mut options = self.rest.get(OPTIONS).and_then(Json::as_object).cloned().unwrap_or_default();
        options.remove(HOST_HEADER);
        options.extend(value.map(|value| (HOST_HEADER.to_owned(), value.into())));
        self.rest.insert(OPTIONS.to_owned(), options.into());
    }

    fn is_catch_all(&self) -> bool {
        self.wildcard() == Some("") && self.pattern().is_none()
    }
}

/// The requests that one resource claims.
struct Place<'a> {
    tunnel: &'a str,
    host: &'a str,
    prefix: Option<&'a str>,
}

impl<'a> Place<'a> {
    fn of(fields: &'a Values<IngressKind>) -> Result<Self, Error> {
        let prefix = fields.get(INGRESS.path);
        Ok(Self { tunnel: fields.need(INGRESS.tunnel)?, host: fields.need(INGRESS.hostname)?, prefix })
    }

    fn id(&self) -> String {
        format!("{}/{}{}", self.tunnel, self.host, self.prefix.unwrap_or_default())
    }

    /// The connector undoes a request's percent escapes before it tries the rules.
    fn path(&self) -> Option<Cow<'a, str>> {
        self.prefix.map(|prefix| percent_decode_str(prefix).decode_utf8_lossy())
    }

    fn pattern(&self) -> Option<String> {
        self.path().as_deref().map(anchored)
    }

    /// A rule that spells the path with its escapes is this place's too, though it matches nothing.
    fn is(&self, rule: &Rule) -> bool {
        rule.host().eq_ignore_ascii_case(self.host)
            && (rule.pattern() == self.pattern().as_deref()
                || rule.pattern() == self.prefix.map(anchored).as_deref())
    }

    /// Whether `rule` would take this place's requests if it came first.
    fn is_taken_by(&self, rule: &Rule) -> bool {
        let host = rule
            .wildcard()
            .map_or(rule.host().eq_ignore_ascii_case(self.host), |end| self.host.ends_with(end));
        let path = |pattern: &str| {
            self.path().is_some_and(|path| Regex::new(pattern).is_ok_and(|regex| regex.is_match(&path)))
        };
        host && rule.pattern().is_none_or(path)
    }
}

/// A rule's path is a regular expression that may match anywhere.
fn anchored(prefix: &str) -> String {
    format!("^{}(/|$)", regex::escape(prefix))
}

/// Makes one write's change, and leaves all other rules as they are and in their order.
fn merge(rules: &mut Vec<Rule>, write: &Write<IngressKind>) -> Result<Written<IngressKind>, Error> {
    let place = Place::of(&write.fields)?;
    let at = rules.iter().position(|rule| place.is(rule));
    if let Op::Delete(_) = write.op {
        rules.retain(|rule| !place.is(rule));
        return Ok(Written::default());
    }
    let service = write.fields.need(INGRESS.service)?;
    if matches!(write.op, Op::Create) && rules.iter().any(|rule| place.is(rule) && rule.service != service) {
        return Err(Error::of(Fault::Exists, format!("the tunnel has another rule for {}", place.host))
            .hint("plan again to see what is in the way"));
    }
    let new = || Rule { hostname: Some(place.host.to_owned()), ..Rule::default() };
    let mut rule = at.map_or_else(new, |at| rules.remove(at));
    // A host that is no longer guarded keeps its proof, which the old container asks for until it is replaced,
    // and which the new one never sees. Only another origin would be shown it.
    let proof = write.fields.get(INGRESS.proof);
    let is_proof =
        |header: &str| header.strip_prefix(place.host).is_some_and(|port| port.len() > ":65535".len());
    if proof.is_some() || rule.service != service && rule.host_header().is_some_and(is_proof) {
        rule.set_host_header(proof);
    }
    (rule.service, rule.path) = (service.to_owned(), place.pattern());
    let ahead = rules.iter().position(|other| place.is_taken_by(other));
    rules.insert(at.into_iter().chain(ahead).min().unwrap_or(rules.len()), rule);
    Ok(Written::id(place.id()))
}

/// A tunnel's rules, with their positions by the host that they name. Wildcards are under `None`.
struct Table {
    rules: Vec<Rule>,
    by_host: HashMap<Option<String>, Vec<usize>>,
}

impl Table {
    fn new(document: Option<Document>) -> Self {
        let rules = document.and_then(|document| document.config).unwrap_or_default().ingress;
        let mut by_host = HashMap::<_, Vec<_>>::new();
        for (at, rule) in rules.iter().enumerate() {
            by_host
                .entry(rule.wildcard().is_none().then(|| rule.host().to_lowercase()))
                .or_default()
                .push(at);
        }
        Self { rules, by_host }
    }

    fn object(&self, fields: &Values<IngressKind>) -> Result<Option<Object<IngressKind>>, Error> {
        let place = Place::of(fields)?;
        let near = [Some(place.host.to_owned()), None];
        let near = || {
            let positions = near.iter().filter_map(|host| self.by_host.get(host)).flatten();
            positions.filter_map(|at| Some((at, self.rules.get(*at)?)))
        };
        let Some((at, rule)) = near().find(|(_, rule)| place.is(rule)) else { return Ok(None) };
        let proof = rule.host_header().filter(|_| fields.has(INGRESS.proof));
        let live = fields
            .clone()
            .with(INGRESS.service, rule.service.as_str())
            .with(INGRESS.proof, Value::derived(proof, true));
        let mut object = Object::new(RemoteId::new(place.id()), Claim::Unmarkable, live);
        if rule.pattern() != place.pattern().as_deref() {
            object.condition = Condition::Unfinished("its path matches no request".to_owned());
        } else if near().any(|(other, rule)| other < at && place.is_taken_by(rule)) {
            object.condition = Condition::Unfinished("an earlier rule takes its requests".to_owned());
        }
        Ok(Some(object))
    }
}

pub struct Rules(pub Arc<Client>);

impl Rules {
    /// `None` if there is no such tunnel.
    async fn fetch(&self, tunnel: &str) -> Result<Option<Document>, Error> {
        let reply = self.0.get(&tunnel::path(&self.0, tunnel, "/configurations")).await?;
        if reply.has(&[UNCONFIGURED]) {
            return Ok(tunnel::exists(&self.0, tunnel).await?.then(Document::default));
        }
        Ok(reply.found::<Option<Document>>(&[])?.map(Option::unwrap_or_default))
    }

    async fn rewrite(
        &self,
        first: &Write<IngressKind>,
        writes: &[Write<IngressKind>],
    ) -> Result<Vec<Result<Written<IngressKind>, Error>>, Error> {
        let tunnel = first.fields.need(INGRESS.tunnel)?;
        let document =
            match self.fetch(tunnel).await? {
                Some(document) => document,
                None if writes.iter().all(|write| matches!(write.op, Op::Delete(_))) => {
                    return Ok(vec![Ok(Written::default()); writes.len()]);
                }
                None => first.wait_up_to("the tunnel", PATIENCE, || self.fetch(tunnel)).await?.ok_or_else(
                    || Block::new("the platform's tunnel does not exist", "run `orgform apply platform`"),
                )?,
            };
        let before = document.config.unwrap_or_default();
        let mut config = before.clone();
        let results: Vec<_> = writes.iter().map(|write| merge(&mut config.ingress, write)).collect();
        if config == before {
            return Ok(results);
        }
        if !config.ingress.last().is_some_and(Rule::is_catch_all) {
            config.ingress.push(Rule { service: "http_status:404".to_owned(), ..Rule::default() });
        }
        let path = tunnel::path(&self.0, tunnel, "/configurations");
        let stored: Document = self.0.put(&path, &json!({"config": config})).await?.result()?;

        // The lease is held until reads show this version, lest the next writer start from an older one.
        let current =
            || async { Ok(self.fetch(tunnel).await?.filter(|read| read.version >= stored.version)) };
        let table = Table::new(Some(first.wait_for("the tunnel's new rules", PATIENCE, current).await?));
        let confirm = |(write, result): (&Write<IngressKind>, Result<Written<IngressKind>, Error>)| {
            let written = result?;
            let wanted = written.id.as_ref().map(|_| &write.fields);
            if table.object(&write.fields)?.as_ref().map(|object| &object.fields) == wanted {
                return Ok(written);
            }
            Err(Error::of(Fault::Unknown, "someone else rewrote the tunnel's rules at the same time"))
        };
        Ok(writes.iter().zip(results).map(confirm).collect())
    }
}

#[async_trait]
impl Batched for Rules {
    type Kind = IngressKind;

    async fn read(
        &self,
        memo: &Memo,
        probes: &[Probe<IngressKind>],
    ) -> Result<Vec<Observation<IngressKind>>, Error> {
        let mut observations = Vec::new();
        for probe in probes {
            let tunnel = probe.fields.need(INGRESS.tunnel)?;
            let fetch = async { self.fetch(tunnel).await.map(Table::new) };
            let table = memo.once(format!("cloudflare ingress {tunnel}"), fetch).await?;
            observations.push(Observation::of(table.object(&probe.fields)?));
        }
        Ok(observations)
    }

    async fn write(&self, writes: &[Write<IngressKind>]) -> Vec<Result<Written<IngressKind>, Error>> {
        let Some(first) = writes.first() else { return Vec::new() };
        self.rewrite(first, writes).await.unwrap_or_else(|error| vec![Err(error); writes.len()])
    }
}
