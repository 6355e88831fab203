//! A restore: fetch the dump, stop the database's users, dump what is there, and load the dump.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::signer::Signer;
use serde::Deserialize;

use super::client::Client;
use super::engine::Chore;
use super::helper::{self, Errand, Setting};
use super::instance::lacks_sensitive;
use super::login;
use super::resources::{Collection, Row};
use crate::http::Method;
use crate::kinds::coolify::{RESTORE, RestoreKind};
use crate::model::{
    Address, Claim, Cleared, Error, Fault, Field, InNotes, Memo, Notes, Object, Observation, Op, Probe,
    Single, Value, Write, Written,
};

/// A database's own image may have no program that can fetch a URL.
const FETCHER: &str = "alpine:3.22";
const FETCH: &str = include_str!("scripts/fetch.sh");
/// The dump is copied here first, since the dump that a restore takes makes Coolify delete those that are too old.
const STAGING: &str = "/data/coolify/backups/orgform";
const CHANGING: &str = "orgform: changing data";
const LIMIT: Duration = Duration::from_secs(9 * 60 * 60);

pub struct Restores(pub Arc<Client>);

#[derive(Deserialize)]
struct Storage {
    endpoint: String,
    bucket: String,
    region: String,
    key: Option<String>,
    secret: Option<String>,
}

#[async_trait]
impl Single for Restores {
    type Kind = RestoreKind;

    async fn read(&self, _: &Memo, probe: &Probe<RestoreKind>) -> Result<Observation<RestoreKind>, Error> {
        let object =
            probe.recorded_id().map(|id| Object::new(id.clone(), Claim::Unmarkable, probe.fields.clone()));
        Ok(Observation::of(object))
    }

    async fn write(&self, write: &Write<RestoreKind>) -> Result<Written<RestoreKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            let key = Chore::Restore.key(write.fields.need(RESTORE.database)?);
            return self.0.clear_helpers(write, &key, None).await.map(|_| Written::default());
        }
        let mut run = Run { client: &self.0, write, is_partial: write.record.notes.flag(RESTORE.is_partial) };
        let error = match run.all_stages().await {
            Ok(()) => return run.done(RESTORE.over),
            Err(error) if matches!(error.fault, Fault::Failed | Fault::Refused | Fault::Blocked) => error,
            Err(error) => return Err(error),
        };
        let (scope, key) = (&write.address.scope, &write.address.name);
        if run.is_partial {
            return Err(Error::new(error.message).hint(format!(
                "the database may be restored in part, so its users stay stopped; `orgform apply {scope}` tries \
                 again, and `orgform restore {scope} {key} --at TIME` takes another dump"
            )));
        }
        write.checkpoint(run.done(RESTORE.over)?).await?;
        Err(Error::new(error.message)
            .hint(format!("the data is as it was; `orgform apply {scope}` starts whatever is stopped")))
    }
}

struct Run<'a> {
    client: &'a Client,
    write: &'a Write<RestoreKind>,
    is_partial: bool,
}

type Stage = Field<RestoreKind, String, InNotes>;

impl Run<'_> {
    fn is_done(&self, stage: Stage) -> bool {
        self.write.record.notes.get(stage) == self.write.fields.get(RESTORE.ticket)
    }

    fn done(&self, stage: Stage) -> Result<Written<RestoreKind>, Error> {
        Ok(Written {
            notes: Notes::new().with(stage, self.write.fields.need(RESTORE.ticket)?),
            ..Written::default()
        })
    }

    async fn all_stages(&mut self) -> Result<(), Error> {
        let (client, write) = (self.client, self.write);
        let id = write.fields.need(RESTORE.database)?;
        if self.is_done(RESTORE.restored) {
            return client.clear_helpers(write, &Chore::Restore.key(id), None).await.map(drop);
        }
        let row = client.running_database(write, id).await?;
        if !self.is_done(RESTORE.fetched) {
            let errand = self.fetch(&row).await?;
            let ending = client.run_errand(write, &errand, async { Ok(()) }, self.done(RESTORE.fetched)?);
            ending.await?.map_err(|failure| failure.error("fetching the dump"))?;
        }
        let stops = write.fields.under(RESTORE.users).map(|(deployment, id)| async move {
            let deployment: Address = deployment.parse().map_err(Error::new)?;
            client.stop(write, Collection::owning(&deployment), &id.expose_text()).await
        });
        futures::future::try_join_all(stops).await?;
        // What a restore has left half done is not worth a dump, which would only hide the good one.
        if !self.is_done(RESTORE.dumped) && !self.is_partial {
            let dump = client.dump(id, None, Some(&*write.journal)).await?;
            let mut done = self.done(RESTORE.dumped)?;
            done.notes.insert(RESTORE.safety_dump, dump.file);
            write.checkpoint(done).await?;
        }
        self.load(&row).await
    }

    async fn errand(&self, row: &Row, stage: &str, variables: Vec<Setting>) -> Result<Errand, Error> {
        let mut errand = self.client.chore(self.write, row, Chore::Restore, variables).await?;
        errand.variables.push(Setting::new("DUMP", "/staging/dump"));
        errand.mounts.push((format!("{STAGING}/{}", row.uuid), "/staging"));
        let ticket = format!("{stage} {}", self.write.fields.need(RESTORE.ticket)?);
        Ok(Errand { ticket, limit: LIMIT, ..errand })
    }

    async fn fetch(&self, row: &Row) -> Result<Errand, Error> {
        let (mut errand, file) =
            (self.errand(row, "fetch", Vec::new()).await?, self.write.fields.need(RESTORE.file)?);
        errand.variables.retain(|variable| !variable.name.starts_with("DB_"));
        match self.write.fields.get(RESTORE.storage) {
            Some(storage) => {
                errand.variables.push(Setting::new("DUMP_URL", self.signed_url(storage, file).await?))
            }
            None => {
                let (folder, name) = file.rsplit_once('/').unwrap_or_default();
                errand.variables.push(Setting::new("DUMP_FILE", format!("/dumps/{name}")));
                errand.mounts.push((folder.to_owned(), "/dumps"));
            }
        }
        Ok(Errand { code: helper::image(FETCHER), command: FETCH.to_owned(), ..errand })
    }

    /// The helper is on the tenant's network, so it gets a URL for one object and never the storage's key.
    async fn signed_url(&self, storage: &str, file: &str) -> Result<String, Error> {
        let storage: Storage = self.client.get(&format!("/s3-storages/{storage}")).await?;
        let (key, secret) = storage.key.zip(storage.secret).ok_or_else(lacks_sensitive)?;
        let signed = async {
            let bucket = AmazonS3Builder::new()
                .with_endpoint(storage.endpoint.trim_end_matches('/'))
                .with_bucket_name(storage.bucket)
                .with_region(storage.region)
                .with_access_key_id(key)
                .with_secret_access_key(Value::secret(secret).expose_text())
                .build()?;
            bucket.signed_url(Method::GET, &Path::parse(file)?, LIMIT).await
        };
        let url = signed.await.map_err(|error: object_store::Error| {
            Error::new(format!("cannot make a URL for {file}: {error}"))
        })?;
        Ok(Value::secret(url.as_str()).expose_text())
    }

    async fn load(&mut self, row: &Row) -> Result<(), Error> {
        let variables = match row.engine()?.as_str() {
            "postgres" => vec![
                Setting::new("EMPTY", include_str!("scripts/postgres_empty.sql").trim()),
                Setting::new("SQL", login::GRANT.trim()),
            ],
            "mongodb" => Vec::new(),
            _ => vec![Setting::new("EMPTY", include_str!("scripts/mysql_empty.sql").trim())],
        };
        let (write, errand) = (self.write, self.errand(row, "load", variables).await?);
        let partial =
            |is: bool| Written { notes: Notes::new().with(RESTORE.is_partial, is), ..Written::default() };
        let mut success = self.done(RESTORE.restored)?;
        success.notes.insert(RESTORE.is_partial, false);
        let (was_partial, is_partial) = (self.is_partial, &mut self.is_partial);
        let begin = async {
            *is_partial = true;
            write.checkpoint(partial(true)).await
        };
        let Err(failure) = self.client.run_errand(write, &errand, begin, success).await? else {
            return Ok(());
        };
        if failure.is_whole && !failure.output.contains(CHANGING) {
            self.is_partial = was_partial;
            // The script has removed the copy of the dump.
            let mut untouched = partial(was_partial);
            untouched.notes.insert(RESTORE.fetched, Cleared);
            write.checkpoint(untouched).await?;
        }
        Err(failure.error("loading the dump"))
    }
}
