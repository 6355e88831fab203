//! Coolify's queue of deployments: taking a turn in it, and following one deployment to its end.

use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::json;
use tokio::sync::SemaphorePermit;

use super::client::{Client, LAG, Uuid};
use super::env::{self, Variable};
use super::excerpt;
use super::resources::Collection;
use crate::http::{Method, Resend};
use crate::model::{Error, Owner, Write};

/// Coolify's own limit for a build is an hour, and ours may first wait behind others.
pub const DEPLOY: Duration = Duration::from_secs(2 * 60 * 60);
/// More at once would only wait in Coolify's queue, while their polls used up the request quota.
pub const AT_ONCE: usize = 10;

#[derive(Deserialize)]
pub struct Deployment {
    pub status: String,
    pub commit: Option<String>,
    pull_request_id: Option<u64>,
    pub logs: Option<String>,
}

impl Deployment {
    pub fn is_live(&self) -> bool {
        matches!(self.status.as_str(), "queued" | "in_progress")
    }
}

#[derive(Deserialize)]
struct Listed<T> {
    deployments: Vec<T>,
}

#[derive(Deserialize)]
struct Triggered {
    message: Option<String>,
    deployment_uuid: Option<Uuid>,
}

impl Client {
    pub async fn deployment_slot(&self, write: &Write<impl Owner>) -> Result<SemaphorePermit<'_>, Error> {
        tokio::select! {
            Ok(slot) = self.slots.acquire() => Ok(slot),
            () = write.journal.interrupted() => Err(Error::interrupted()),
        }
    }

    /// Runs a deployment of our own to a good end, and says whether it was the app's first.
    pub async fn deploy(
        &self,
        write: &Write<impl Owner>,
        app: &str,
        commit: Option<&str>,
    ) -> Result<(Uuid, Deployment, bool), Error> {
        let attempt = || async {
            let earlier = self.history(app, 3).await?;
            // One that is under way may predate our changes, and would make Coolify skip ours.
            if earlier.iter().any(Deployment::is_live) {
                write.journal.note("waiting for another deployment");
                return Ok(None);
            }
            match self.trigger(write, app, commit).await {
                Ok(Some(id)) => Ok(self.follow(write, &id).await?.map(|it| Ok((id, it, earlier.is_empty())))),
                Ok(None) => Ok(None),
                // Unlike a failed poll, a trigger that keeps failing must not be sent for hours.
                Err(error) => Ok(Some(Err(error))),
            }
        };
        match write.wait_for("a turn in Coolify's deployment queue", DEPLOY, attempt).await?? {
            (id, deployment, _) if deployment.status != "finished" => {
                Err(self.failure(app, &id, &deployment).await)
            }
            finished => Ok(finished),
        }
    }

    /// Newest first, without those of previews.
    pub async fn history(&self, app: &str, most: usize) -> Result<Vec<Deployment>, Error> {
        let path = format!("/deployments/applications/{app}?skip=0&take={most}");
        let history: Option<Listed<Deployment>> = self.find(&path).await?;
        let all = history.into_iter().flat_map(|history| history.deployments);
        Ok(all.filter(|each| each.pull_request_id.unwrap_or(0) == 0).collect())
    }

    /// `None` where Coolify queued nothing. Only its rollback deploys a commit without pinning the app to it.
    async fn trigger(
        &self,
        write: &Write<impl Owner>,
        app: &str,
        commit: Option<&str>,
    ) -> Result<Option<Uuid>, Error> {
        let (path, body) = match commit {
            Some(commit) => {
                (format!("{}/rollback", Collection::Applications.one(app)), json!({ "commit": commit }))
            }
            None => ("/deploy".to_owned(), json!({ "uuid": app, "force": false })),
        };
        // A full queue is a 429 too, but no reason to hold back every other request.
        let reply = self.send(Method::POST, &path, Some(&body), Resend::ByCaller).await?;
        if reply.status() == 429 || reply.says("queue is full") {
            write.journal.note("waiting for room in Coolify's deployment queue");
            return Ok(None);
        }
        let triggered: Option<Triggered> = match commit {
            Some(_) => reply.json()?,
            None => reply.json::<Listed<_>>()?.deployments.into_iter().next(),
        };
        let skipped =
            |each: &Triggered| each.message.as_ref().is_some_and(|text| text.contains("already queued"));
        match triggered {
            Some(only) if skipped(&only) => Ok(None),
            Some(Triggered { deployment_uuid: Some(id), .. }) => Ok(Some(id)),
            _ => Err(Error::new("Coolify started no deployment").hint("check that the token has `deploy`")),
        }
    }

    /// `None` where the deployment never shows: a skipped one is given an id too.
    async fn follow(&self, write: &Write<impl Owner>, id: &Uuid) -> Result<Option<Deployment>, Error> {
        write.journal.note("deploying");
        let (path, asked) = (format!("/deployments/{id}"), Instant::now());
        let ended = || async {
            Ok(match self.find::<Deployment>(&path).await? {
                Some(deployment) => (!deployment.is_live()).then_some(Some(deployment)),
                None => (asked.elapsed() >= self.patience(LAG)).then_some(None),
            })
        };
        write.wait_for(&format!("the deployment {id}"), DEPLOY, ended).await
    }

    async fn failure(&self, app: &str, id: &Uuid, deployment: &Deployment) -> Error {
        let ended = if deployment.status == "failed" { "failed" } else { "was cancelled" };
        // Without the variables there is no telling what in the log is secret.
        let variables = self.get::<Vec<Variable>>(&env::path(Collection::Applications, app)).await;
        let log =
            variables.ok().zip(deployment.logs.as_deref()).and_then(|(all, log)| excerpt::end_of(log, &all));
        let log = log.map(|log| format!("; the end of its log:\n{log}")).unwrap_or_default();
        Error::new(format!("the deployment {id} {ended}{log}"))
            .hint("the whole log is in Coolify; fix the cause, and the next apply deploys again")
    }
}
