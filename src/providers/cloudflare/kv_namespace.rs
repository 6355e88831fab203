//! Workers KV namespaces.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::Listed;
use super::client::Client;
use super::reply::Identified;
use crate::kinds::cloudflare::{KV_NAMESPACE, KvNamespaceKind};
use crate::model::{
    Claim, Error, Memo, Object, Observation, Op, Probe, RemoteId, Single, Values, Write, Written,
};

const ROUTE: &str = "storage/kv/namespaces";
const MISSING: u64 = 10013;
const EXISTS: u64 = 10014;

#[derive(Deserialize)]
struct Namespace {
    id: String,
    title: String,
}

impl Listed for Namespace {
    fn id(&self) -> &str {
        &self.id
    }

    fn names(&self) -> Vec<String> {
        vec![self.title.clone()]
    }
}

pub struct Namespaces(pub Arc<Client>);

#[async_trait]
impl Single for Namespaces {
    type Kind = KvNamespaceKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<KvNamespaceKind>,
    ) -> Result<Observation<KvNamespaceKind>, Error> {
        let namespaces = self.0.index::<Namespace>(memo, ROUTE).await?;
        let object = |found: &Namespace| {
            Object::new(
                RemoteId::new(&found.id),
                Claim::Unmarkable,
                Values::new().with(KV_NAMESPACE.name, found.title.as_str()),
            )
        };
        Ok(Observation::of(
            namespaces.candidates(probe, probe.fields.need(KV_NAMESPACE.name)?).into_iter().map(object),
        ))
    }

    async fn write(&self, write: &Write<KvNamespaceKind>) -> Result<Written<KvNamespaceKind>, Error> {
        let body = json!({ "title": write.fields.need(KV_NAMESPACE.name)? });
        let own = || self.0.member(ROUTE, write);
        match &write.op {
            Op::Create => {
                let reply = self.0.post(&self.0.path(ROUTE), &body).await?;
                return Ok(Written::id(reply.created::<Identified>(&[EXISTS])?.id));
            }
            Op::Update(update) if update.changed.is_empty() => {}
            Op::Update(_) => self.0.put(&own()?, &body).await?.confirmed()?,
            Op::Delete(_) => self.0.delete(&own()?).await?.deleted(&[MISSING])?,
        }
        Ok(Written::default())
    }
}
