//! Domains, which only one resource of a team may hold.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::{Client, Reply, Uuid};
use super::resources::{Collection, Inventory, Row, merged};
use super::service;
use crate::http::{Method, Resend};
use crate::model::{Block, Claim, Error, Mark, Object, Owner, Write};

#[derive(Deserialize)]
struct Conflicts {
    conflicts: Vec<Conflict>,
}

#[derive(Deserialize)]
struct Conflict {
    domain: String,
    resource_name: Option<String>,
    resource_uuid: Option<Uuid>,
    resource_type: Option<String>,
}

pub fn split(joined: Option<&str>) -> Vec<String> {
    let domains = joined.unwrap_or_default().split(',').map(|domain| domain.trim().trim_end_matches('/'));
    domains.filter(|domain| !domain.is_empty()).map(str::to_owned).collect()
}

pub fn has_path(domain: &str) -> bool {
    domain.split_once("://").is_some_and(|(_, rest)| rest.contains('/'))
}

fn taken(domain: &str, holder: &str) -> Block {
    Block::new(
        format!("{domain} is a domain of `{holder}` in Coolify"),
        "take it off there (if orgform manages that, by applying its scope), then apply again",
    )
}

/// Finds at plan time a domain held by an application that no apply of ours will release.
pub fn check_free<K: Owner>(
    apps: &Inventory,
    wanted: &[String],
    candidates: &[Object<K>],
) -> Result<(), Block> {
    let foreign = |row: &&Row| {
        row.description.as_deref().and_then(Mark::owner_in).is_none()
            && candidates.iter().all(|candidate| candidate.id.as_str() != row.uuid.as_str())
    };
    let holder = |domain| apps.serving(domain).into_iter().find(foreign).map(|row| taken(domain, &row.name));
    wanted.iter().map(String::as_str).find_map(holder).map_or(Ok(()), Err)
}

impl Client {
    /// Sends a write that claims domains. Within a scope each host is declared once, so another of the
    /// scope's resources that still holds one is giving it up in this same apply, and is overridden.
    pub async fn claim<K: Owner>(
        &self,
        write: &Write<K>,
        method: Method,
        path: &str,
        body: Json,
    ) -> Result<Reply, Error> {
        let resend = if method == Method::POST { Resend::Never } else { Resend::Safe };
        let reply = self.send(method.clone(), path, Some(&body), resend).await?;
        let Some(Conflicts { conflicts }) = reply.body().ok().filter(|_| reply.status() == 409) else {
            return Ok(reply);
        };
        for conflict in &conflicts {
            if !self.is_released(write, conflict).await? {
                let holder = conflict.resource_name.as_deref().unwrap_or("another resource");
                return Err(taken(&conflict.domain, holder).into());
            }
        }
        self.send(method, path, Some(&merged([body, json!({ "force_domain_override": true })])), resend).await
    }

    async fn is_released<K: Owner>(&self, write: &Write<K>, conflict: &Conflict) -> Result<bool, Error> {
        let holder: Option<Row> = match (conflict.resource_type.as_deref(), &conflict.resource_uuid) {
            (Some("application"), Some(uuid)) => {
                match self.find(&Collection::Applications.one(uuid)).await? {
                    None => return Ok(true),
                    holder => holder,
                }
            }
            // The name is the service's, but the id is that of its container.
            (Some("service"), Some(container)) => {
                service::holding(self, conflict.resource_name.as_deref().unwrap_or_default(), container)
                    .await?
            }
            _ => None,
        };
        // What was adopted outlives its declaration, and keeps its domains then.
        let description = holder.and_then(|holder| holder.description).unwrap_or_default();
        let is_itself = matches!(write.mark.claim(Some(&description)), Claim::Ours { .. });
        Ok(is_itself || write.mark.is_sibling(&description) && !Mark::says_adopted(&description))
    }
}
