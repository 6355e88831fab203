//! The account tokens from which a bucket's S3 credentials are derived.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::Listed;
use super::client::Client;
use super::reply::Identified;
use crate::http::escape;
use crate::kinds::cloudflare::{BUCKET_TOKEN, BucketTokenKind};
use crate::model::{
    Error, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Single, Token, Value, Values, Write,
    Written, sha256_hex,
};
use crate::providers::nullable;
use crate::redact;

const LIST: &str = "tokens?include_expired=true";
/// The published id of "Workers R2 Storage Bucket Item Write", which reads, writes and lists objects.
const OBJECTS_WRITE: &str = "2efd5506f9c8494dacb1fa10a3e7d5b6";

#[derive(Deserialize)]
struct Live {
    id: String,
    name: String,
    status: Option<String>,
    #[serde(deserialize_with = "nullable")]
    policies: Option<Vec<Policy>>,
}

#[derive(Deserialize)]
struct Policy {
    effect: String,
    resources: Map<String, Json>,
    permission_groups: Vec<Identified>,
}

#[derive(Deserialize)]
struct Minted {
    id: String,
    value: String,
}

impl Listed for Live {
    fn id(&self) -> &str {
        &self.id
    }

    /// The part that all mintings of one key share.
    fn names(&self) -> Vec<String> {
        self.name.rsplit_once('-').map(|(prefix, _)| format!("{prefix}-")).into_iter().collect()
    }
}

pub struct Tokens(pub Arc<Client>);

impl Tokens {
    fn resource_prefix(&self) -> String {
        format!("com.cloudflare.edge.r2.bucket.{}_default_", self.0.account)
    }

    fn path(&self, id: &str) -> String {
        self.0.path(&format!("tokens/{}", escape(id)))
    }

    /// The bucket that the token opens, if it works and opens nothing else.
    fn bucket<'a>(&self, live: &'a Live) -> Option<&'a str> {
        let [policy] = live.policies.as_deref()? else { return None };
        let resource = policy.resources.keys().next().filter(|_| policy.resources.len() == 1)?;
        let works = live.status.as_deref().is_none_or(|status| status == "active")
            && policy.effect == "allow"
            && policy.permission_groups.iter().any(|group| group.id == OBJECTS_WRITE);
        resource.strip_prefix(&self.resource_prefix()).filter(|_| works)
    }

    fn body(&self, write: &Write<BucketTokenKind>) -> Result<Json, Error> {
        let resource = self.resource_prefix() + write.fields.need(BUCKET_TOKEN.bucket)?;
        let name = write.mark.key_name(&write.record.token.clone().unwrap_or_else(Token::random));
        let groups = json!([{"id": OBJECTS_WRITE}]);
        let policy = json!({"effect": "allow", "resources": {resource: "*"}, "permission_groups": groups});
        Ok(json!({"name": name, "policies": [policy]}))
    }

    async fn revoke(&self, write: &Write<BucketTokenKind>) -> Result<(), Error> {
        let ids = match (&write.record.id, &write.record.token) {
            (Some(id), _) => vec![id.to_string()],
            (None, Some(token)) => {
                let names = write.mark.key_names(token);
                let tokens = self.0.index::<Live>(&Memo::default(), LIST).await?;
                tokens
                    .items
                    .iter()
                    .filter(|live| names.contains(&live.name))
                    .map(|live| live.id.clone())
                    .collect()
            }
            (None, None) => Vec::new(),
        };
        for id in ids {
            self.0.delete(&self.path(&id)).await?.deleted(&[])?;
        }
        Ok(())
    }
}

#[async_trait]
impl Single for Tokens {
    type Kind = BucketTokenKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<BucketTokenKind>,
    ) -> Result<Observation<BucketTokenKind>, Error> {
        let tokens = self.0.index::<Live>(memo, LIST).await?;
        let object = |live: &Live| {
            let fields = Values::new().with(BUCKET_TOKEN.bucket, self.bucket(live));
            Object::new(RemoteId::new(&live.id), probe.mark.claim_key(&live.name), fields)
        };
        Ok(Observation::of(tokens.candidates(probe, &probe.mark.key_prefix()).into_iter().map(object)))
    }

    async fn write(&self, write: &Write<BucketTokenKind>) -> Result<Written<BucketTokenKind>, Error> {
        match write.op {
            Op::Create => {
                let minted: Minted =
                    self.0.post(&self.0.path("tokens"), &self.body(write)?).await?.result()?;
                redact::remember(&minted.value);
                let secret = Value::secret(sha256_hex(&minted.value));
                let outputs = Outputs::new().with(BUCKET_TOKEN.secret_access_key, secret);
                Ok(Written { outputs, ..Written::id(minted.id) })
            }
            Op::Update(_) => {
                let reply = self.0.put(&self.path(write.id()?.as_str()), &self.body(write)?).await?;
                reply.result::<Identified>().map(|_| Written::default())
            }
            Op::Delete(_) => self.revoke(write).await.map(|()| Written::default()),
        }
    }
}
