//! Deployments: making an application or a service run what is declared, and waiting until it does.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::app::Application;
use super::client::{Client, LAG, Log, Uuid};
use super::env::{self, Variable};
use super::excerpt;
use super::resources::{Collection, Row, STATUS_LAG};
use crate::http::{Method, Resend};
use crate::kinds::coolify::{DEPLOYMENT, DeploymentKind};
use crate::model::{
    Claim, Error, Fault, Memo, Notes, Object, Observation, Op, Outputs, Probe, Single, Values, Write, Written,
};

/// Coolify's own limit for a build is an hour, and ours may first wait behind others.
const DEPLOY: Duration = Duration::from_secs(2 * 60 * 60);
/// More at once would only wait in Coolify's queue, while their polls used up the request quota.
const AT_ONCE: usize = 10;

pub struct Deployments {
    client: Arc<Client>,
    slots: Semaphore,
}

#[derive(Deserialize)]
struct Deployment {
    status: String,
    commit: Option<String>,
    pull_request_id: Option<u64>,
    logs: Option<String>,
}

impl Deployment {
    fn is_live(&self) -> bool {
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

#[async_trait]
impl Single for Deployments {
    type Kind = DeploymentKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<DeploymentKind>,
    ) -> Result<Observation<DeploymentKind>, Error> {
        let Some(id) = probe.recorded_id() else { return Ok(Observation::default()) };
        let owner = probe.fields.need(DEPLOYMENT.owner)?;
        let owners =
            self.client.inventory_with(memo, Collection::owning(&probe.address), Some(owner)).await?;
        Ok(Observation::of(owners.get(owner).map(|owner| Object {
            condition: owner.status.condition(),
            ..Object::new(id.clone(), Claim::Unmarkable, probe.fields.clone())
        })))
    }

    async fn write(&self, write: &Write<DeploymentKind>) -> Result<Written<DeploymentKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let _slot = tokio::select! {
            slot = self.slots.acquire() => slot,
            () = write.journal.interrupted() => return Err(Error::interrupted()),
        };
        let (collection, owner) = (Collection::owning(&write.address), write.fields.need(DEPLOYMENT.owner)?);
        if collection == Collection::Services {
            self.client.start(write, &collection.one(owner), true).await?;
            return Ok(Written::id(owner));
        }
        let mut is_alone = write.record.notes.flag(DEPLOYMENT.alone);
        if is_alone && !write.fields.flag(DEPLOYMENT.one_name) {
            is_alone = false;
            write
                .checkpoint(Written {
                    notes: Notes::new().with(DEPLOYMENT.alone, false),
                    ..Written::default()
                })
                .await?;
        }
        let commit = self.running_commit(write, owner).await?;
        let (mut id, mut deployment, is_first) = self.deploy(write, owner, commit.as_deref()).await?;
        let mut app: Application = self.client.get_written(write, &collection.one(owner)).await?;
        // With one name, Coolify stops only the container of that name, and leaves an older one serving.
        // The app is stopped only after a deployment has shown that it builds.
        if app.has_one_name() && !is_alone && !is_first {
            self.stop(write, owner).await?;
            (id, deployment, _) = self.deploy(write, owner, commit.as_deref()).await?;
            app = self.client.get_written(write, &collection.one(owner)).await?;
        }
        let (image, notes) =
            (app.source.image(), Values::new().with(DEPLOYMENT.alone, app.has_one_name().then_some(true)));
        if !notes.is_empty() && !is_alone {
            write.checkpoint(Written { notes, ..Written::default() }).await?;
        }
        self.await_running(write, app).await?;
        let commit = deployment.commit.filter(|commit| commit != "HEAD" && image.is_none());
        let outputs = Outputs::new()
            .with(DEPLOYMENT.deployment, id.as_str())
            .with(DEPLOYMENT.commit, commit)
            .with(DEPLOYMENT.image, image);
        Ok(Written { outputs, ..Written::id(owner) })
    }
}

impl Deployments {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, slots: Semaphore::new(AT_ONCE) }
    }

    /// Runs a deployment of our own to a good end, and says whether it was the app's first.
    async fn deploy(
        &self,
        write: &Write<DeploymentKind>,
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
    async fn history(&self, app: &str, most: usize) -> Result<Vec<Deployment>, Error> {
        let path = format!("/deployments/applications/{app}?skip=0&take={most}");
        let history: Option<Listed<Deployment>> = self.client.find(&path).await?;
        let all = history.into_iter().flat_map(|history| history.deployments);
        Ok(all.filter(|each| each.pull_request_id.unwrap_or(0) == 0).collect())
    }

    /// The commit to stay at, if any. A push may have deployed a newer one than state knows.
    async fn running_commit(
        &self,
        write: &Write<DeploymentKind>,
        app: &str,
    ) -> Result<Option<String>, Error> {
        let Some(recorded) = write.record.outputs.get(DEPLOYMENT.commit).filter(|_| write.keeps_code) else {
            return Ok(None);
        };
        let settled = || async {
            Ok(Some(self.history(app, 10).await?).filter(|all| !all.iter().any(Deployment::is_live)))
        };
        let history = write.wait_for("another deployment to end", DEPLOY, settled).await?;
        let finished = history.into_iter().filter(|each| each.status == "finished");
        Ok(finished
            .filter_map(|each| each.commit)
            .find(|commit| commit != "HEAD")
            .or(Some(recorded.to_owned())))
    }

    /// `None` where Coolify queued nothing. Only its rollback deploys a commit without pinning the app to it.
    async fn trigger(
        &self,
        write: &Write<DeploymentKind>,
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
        let reply = self.client.send(Method::POST, &path, Some(&body), Resend::ByCaller).await?;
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

    /// Returns once none of the app's containers runs.
    async fn stop(&self, write: &Write<DeploymentKind>, app: &str) -> Result<(), Error> {
        write.journal.note("stopping the containers of earlier deployments");
        let path = Collection::Applications.one(app);
        let stop = format!("{path}/stop?docker_cleanup=false");
        self.client.send(Method::POST, &stop, None, Resend::Never).await?.success()?;
        let stopped = || async {
            let is_stopped = self.client.get::<Row>(&path).await?.status.is_stopped();
            Ok((is_stopped && !self.has_container(&path).await?).then_some(()))
        };
        write.wait_for("the app to stop", self.client.patience(STATUS_LAG), stopped).await
    }

    /// The log route asks Docker, unlike the stored status.
    async fn has_container(&self, path: &str) -> Result<bool, Error> {
        let reply = self.client.read(&format!("{path}/logs?lines=1")).await?;
        if reply.status() == 400 { Ok(false) } else { reply.json::<Log>().map(|_| true) }
    }

    /// `None` where the deployment never shows: a skipped one is given an id too.
    async fn follow(&self, write: &Write<DeploymentKind>, id: &Uuid) -> Result<Option<Deployment>, Error> {
        write.journal.note("deploying");
        let (path, asked) = (format!("/deployments/{id}"), Instant::now());
        let ended = || async {
            Ok(match self.client.find::<Deployment>(&path).await? {
                Some(deployment) => (!deployment.is_live()).then_some(Some(deployment)),
                None => (asked.elapsed() >= self.client.patience(LAG)).then_some(None),
            })
        };
        write.wait_for(&format!("the deployment {id}"), DEPLOY, ended).await
    }

    /// Unless Coolify awaited a health check, `finished` only means that a container was started. The stored
    /// status is the old container's until Coolify looks again. `first` is the app as the deployment left it.
    async fn await_running(&self, write: &Write<DeploymentKind>, first: Application) -> Result<(), Error> {
        if first.awaits_health() && first.row.status.is_healthy() {
            return Ok(());
        }
        let (path, finished) = (Collection::Applications.one(&first.row.uuid), Instant::now());
        let running = || async {
            let app: Application = self.client.get(&path).await?;
            let status = &app.row.status;
            if !status.is_healthy() || app.awaits_health() {
                return Ok(status.is_healthy().then_some(()));
            }
            let is_fresh = !first.row.status.has_passed_its_check()
                || app.last_online_at != first.last_online_at
                || finished.elapsed() >= self.client.patience(STATUS_LAG) / 2;
            let has_passed = status.has_passed_its_check() || !app.health_check_enabled;
            Ok((is_fresh && has_passed && self.has_container(&path).await?).then_some(()))
        };
        let what = "the app to run and be healthy after its deployment finished";
        write.wait_for(what, self.client.patience(2 * STATUS_LAG), running).await.map_err(|error| match error
            .fault
        {
            Fault::Failed => error.hint("look at the app's logs in Coolify; the next apply deploys it again"),
            _ => error,
        })
    }

    async fn failure(&self, app: &str, id: &Uuid, deployment: &Deployment) -> Error {
        let ended = if deployment.status == "failed" { "failed" } else { "was cancelled" };
        // Without the variables there is no telling what in the log is secret.
        let variables = self.client.get::<Vec<Variable>>(&env::path(Collection::Applications, app)).await;
        let log =
            variables.ok().zip(deployment.logs.as_deref()).and_then(|(all, log)| excerpt::end_of(log, &all));
        let log = log.map(|log| format!("; the end of its log:\n{log}")).unwrap_or_default();
        Error::new(format!("the deployment {id} {ended}{log}"))
            .hint("the whole log is in Coolify; fix the cause, and the next apply deploys again")
    }
}
