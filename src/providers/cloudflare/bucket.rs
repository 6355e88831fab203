//! R2 buckets.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::Value as Json;

use super::client::{Client, MOST_PAGES, endless};
use crate::http::escape;
use crate::kinds::cloudflare::{BUCKET, BucketKind};
use crate::model::{
    Block, Claim, Error, Memo, Object, Observation, Op, Probe, RemoteId, Single, Write, Written,
};

const EXISTS: u64 = 10004;
const MISSING: u64 = 10006;
const NOT_EMPTY: u64 = 10008;
const PAGE: usize = 1000;

#[derive(Deserialize)]
struct Listing {
    buckets: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    name: String,
}

fn not_empty(name: &str) -> Block {
    Block::new(
        format!("the bucket `{name}` is not empty"),
        "empty it, since orgform deletes no objects, or keep it with `orgform state forget`",
    )
}

pub struct Buckets(pub Arc<Client>);

impl Buckets {
    fn path(&self, name: &str, rest: &str) -> String {
        self.0.path(&format!("r2/buckets/{}{rest}", escape(name)))
    }

    /// Where the cursor stands in a reply is not documented, so a full page is followed up too.
    async fn names(&self) -> Result<HashSet<String>, Error> {
        let path = self.0.path("r2/buckets");
        let (mut names, mut after) = (HashSet::new(), String::new());
        for _ in 0..MOST_PAGES {
            let reply = self.0.get(&format!("{path}?per_page={PAGE}{after}")).await?;
            let (page, info) = (reply.result::<Listing>()?.buckets, reply.page());
            let more =
                info.cursor.is_some_and(|it| !it.is_empty()) || page.len() >= info.per_page.unwrap_or(1);
            let next =
                page.last().filter(|_| more).map(|last| format!("&start_after={}", escape(&last.name)));
            names.extend(page.into_iter().map(|bucket| bucket.name));
            let Some(next) = next else { return Ok(names) };
            after = next;
        }
        Err(endless(&path))
    }
}

#[async_trait]
impl Single for Buckets {
    type Kind = BucketKind;

    async fn read(&self, memo: &Memo, probe: &Probe<BucketKind>) -> Result<Observation<BucketKind>, Error> {
        let name = probe.fields.need(BUCKET.name)?;
        if !memo.once("cloudflare buckets", self.names()).await?.contains(name) {
            return Ok(Observation::default());
        }
        // A location is only a hint to the create, so wherever the bucket landed is as desired.
        let mut object = Object::new(RemoteId::new(name), Claim::Unmarkable, probe.fields.clone());
        if !probe.declared {
            let reply = self.0.get(&self.path(name, "/objects?per_page=1")).await?;
            let objects = reply.found::<Vec<Json>>(&[MISSING])?.unwrap_or_default();
            object.undeletable = objects.first().map(|_| not_empty(name));
        }
        Ok(Observation::of([object]))
    }

    async fn write(&self, write: &Write<BucketKind>) -> Result<Written<BucketKind>, Error> {
        let name = write.fields.need(BUCKET.name)?;
        match write.op {
            Op::Create => {
                let hint = write.fields.get(BUCKET.location).map(|location| ("locationHint", location));
                let body = hint.into_iter().chain([("name", name)]).collect();
                self.0.post(&self.0.path("r2/buckets"), &body).await?.created::<Named>(&[EXISTS])?;
                Ok(Written::id(name))
            }
            Op::Update(_) => Ok(Written::id(name)),
            Op::Delete(_) => match self.0.delete(&self.path(name, "")).await? {
                reply if reply.has(&[NOT_EMPTY]) => Err(not_empty(name).into()),
                reply => reply.deleted(&[MISSING]).map(|()| Written::default()),
            },
        }
    }
}
