//! The instance's mail providers, of which one is active.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, Receipt};
use super::failure::{Cause, allowing};
use super::listing::Named;
use crate::http::{Method, escape};
use crate::kinds::zitadel::{SMTP, SmtpKind};
use crate::model::{
    Block, Claim, Condition, Error, Mark, Memo, Object, Observation, Op, Probe, RemoteId, Single, Update,
    Values, Write, Written,
};
use crate::redact::excerpt;

const ROOM: usize = 150;
const DISPLACED: &str = "displaced=";

#[derive(Deserialize)]
pub struct Provider {
    id: String,
    state: String,
    #[serde(default)]
    description: String,
    /// It is absent where the provider is a webhook.
    #[serde(default)]
    pub smtp: Json,
}

impl Provider {
    pub fn is_active(&self) -> bool {
        self.state == "EMAIL_PROVIDER_ACTIVE"
    }

    pub fn is_marked(&self) -> bool {
        Mark::owner_in(&self.description).is_some()
    }

    /// The provider of someone else's that is to be active again once this one and its successors have gone.
    fn displaced(&self) -> Option<&str> {
        self.description.split_whitespace().find_map(|word| word.strip_prefix(DISPLACED))
    }

    pub fn fields(&self) -> Values<SmtpKind> {
        let text = |name: &str| self.smtp[name].as_str().filter(|text| !text.is_empty());
        Values::new()
            .with(SMTP.host, text("host"))
            .with(SMTP.from, text("senderAddress"))
            .with(SMTP.from_name, text("senderName"))
            .with(SMTP.user, text("user"))
            .with(SMTP.tls, self.smtp["tls"] == true)
    }
}

pub async fn providers(api: &Api, memo: &Memo) -> Result<Arc<Vec<Provider>>, Error> {
    memo.once("zitadel.email", api.search(None, "/email", Vec::new())).await
}

/// ZITADEL accepts a mail without a provider, and then never sends it.
pub async fn why_no_mail(api: &Api, memo: &Memo) -> Result<Option<Block>, Error> {
    let reason = "ZITADEL has no active mail provider, so its mail would go nowhere";
    let block = Block::new(reason, "declare `zitadel.smtp` in platform.yaml, and apply the platform");
    Ok((!providers(api, memo).await?.iter().any(Provider::is_active)).then_some(block))
}

fn path(id: &str) -> String {
    format!("/email/{}", escape(id))
}

/// The mark, and whose place the provider takes.
fn description(mark: &Mark, all: &[Provider]) -> String {
    let active = all.iter().find(|it| it.is_active());
    let other =
        active.filter(|it| !it.is_marked()).map(|it| it.id.as_str()).or(active.and_then(Provider::displaced));
    mark.text(ROOM) + &other.map(|id| format!(" {DISPLACED}{id}")).unwrap_or_default()
}

fn body(fields: &Values<SmtpKind>, description: &str) -> Result<Json, Error> {
    Ok(json!({
        "host": fields.need(SMTP.host)?, "senderAddress": fields.need(SMTP.from)?, "senderName": fields.need(SMTP.from_name)?,
        "tls": fields.flag(SMTP.tls), "user": fields.get(SMTP.user).unwrap_or_default(), "description": description,
    }))
}

pub struct MailProviders(pub Arc<Api>);

impl MailProviders {
    async fn activate(&self, id: &str) -> Result<(), Error> {
        let reply = self.0.v1(None, Method::POST, &format!("{}/_activate", path(id)), Some(&json!({}))).await;
        Ok(allowing(Cause::Unchanged, reply)?)
    }

    async fn create(&self, write: &Write<SmtpKind>) -> Result<String, Error> {
        let all = providers(&self.0, &Memo::default()).await?;
        let mut body = body(&write.fields, &description(&write.mark, &all))?;
        if let Some(password) = write.fields.get(SMTP.password) {
            body["plain"] = json!({ "password": password });
        }
        let Named { id } = self.0.v1(None, Method::POST, "/email/smtp", Some(&body)).await?;
        write.checkpoint(Written::id(&id)).await?;
        self.activate(&id).await.map(|()| id)
    }

    async fn update(&self, write: &Write<SmtpKind>, update: &Update<SmtpKind>) -> Result<(), Error> {
        let (id, all) = (write.id()?.as_str(), providers(&self.0, &Memo::default()).await?);
        let (live, mut fields) = (all.iter().find(|it| it.id == id), write.fields.clone());
        if let Some(confined) = &update.confined_to {
            fields.overlay(&update.live.fields.only(|name| !confined.contains(name)));
        }
        let mut body = body(&fields, &description(&write.mark, &all))?;
        body["replyToAddress"] =
            live.and_then(|it| it.smtp["replyToAddress"].as_str()).unwrap_or_default().into();
        // In an update, this leaves the password as it is.
        body["none"] = json!({});
        self.0.v1::<Receipt>(None, Method::PUT, &format!("/email/smtp/{}", escape(id)), Some(&body)).await?;
        if live.is_some_and(Provider::is_active) { Ok(()) } else { self.activate(id).await }
    }

    async fn delete(&self, write: &Write<SmtpKind>) -> Result<(), Error> {
        let (id, all) = (write.id()?.as_str(), providers(&self.0, &Memo::default()).await?);
        let displaced = all.iter().find(|it| it.id == id && it.is_active()).and_then(Provider::displaced);
        if let Some(earlier) = all.iter().find(|it| displaced == Some(&it.id)) {
            self.activate(&earlier.id).await?;
        }
        Ok(allowing(Cause::NotFound, self.0.v1(None, Method::DELETE, &path(id), None).await)?)
    }
}

#[async_trait]
impl Single for MailProviders {
    type Kind = SmtpKind;

    async fn read(&self, memo: &Memo, probe: &Probe<SmtpKind>) -> Result<Observation<SmtpKind>, Error> {
        let (all, mut seen) = (providers(&self.0, memo).await?, Observation::default());
        for provider in all.iter() {
            let claim = probe.mark.claim(Some(&provider.description));
            let mut object = Object::new(RemoteId::new(&provider.id), claim, provider.fields());
            if probe.record.is_none() && object.fields.has(SMTP.user) {
                object.condition = Condition::Defunct("nothing tells which password it has".to_owned());
            } else if !provider.is_active() {
                object.condition = Condition::Unfinished("it is not the active provider".to_owned());
            }
            match &object.claim {
                _ if probe.recognises(&object) => seen.objects.push(object),
                _ if !provider.is_active() || !probe.declared => {}
                Claim::Other(owner) => {
                    let reason = format!(
                        "an instance has one active mail provider, and this one's is `{}`",
                        excerpt(owner)
                    );
                    seen = seen
                        .unwritable(Block::new(reason, "remove `zitadel.smtp` from one of the two projects"));
                }
                _ => seen.warnings.push(format!(
                    "it takes the place of the mail provider {}, which stays, inactive",
                    provider.id
                )),
            }
        }
        Ok(seen)
    }

    async fn write(&self, write: &Write<SmtpKind>) -> Result<Written<SmtpKind>, Error> {
        match &write.op {
            Op::Create => self.create(write).await.map(Written::id),
            Op::Update(update) => self.update(write, update).await.map(|()| Written::default()),
            Op::Delete(_) => self.delete(write).await.map(|()| Written::default()),
        }
    }
}
