//! The two errands that put a dump into a database: one fetches it to the server, and one loads it.

use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::signer::Signer;
use serde::Deserialize;

use super::client::Client;
use super::engine::Chore;
use super::helper::{self, Errand, Setting};
use super::instance::lacks_sensitive;
use super::login;
use super::resources::Row;
use crate::http::Method;
use crate::kinds::coolify::InProject;
use crate::model::{Error, Has, Value, Write};

/// A database's own image may have no program that can fetch a URL.
const FETCHER: &str = "alpine:3.22";
const FETCH: &str = include_str!("scripts/fetch.sh");
/// The dump is copied here first, since the dump that a restore takes makes Coolify delete those that are too old.
const STAGING: &str = "/data/coolify/backups/orgform";
const LIMIT: Duration = Duration::from_secs(9 * 60 * 60);

#[derive(Deserialize)]
struct Storage {
    endpoint: String,
    bucket: String,
    region: String,
    key: Option<String>,
    secret: Option<String>,
}

impl Client {
    async fn staging<K: Has<InProject>>(
        &self,
        write: &Write<K>,
        row: &Row,
        ticket: String,
        variables: Vec<Setting>,
    ) -> Result<Errand, Error> {
        let mut errand = self.chore(write, row, Chore::Restore, variables).await?;
        errand.variables.push(Setting::new("DUMP", "/staging/dump"));
        errand.mounts.push((format!("{STAGING}/{}", row.uuid), "/staging"));
        Ok(Errand { ticket, limit: LIMIT, ..errand })
    }

    /// Without the id of a `storage`, the file is read on the database's own server.
    pub async fn fetching<K: Has<InProject>>(
        &self,
        write: &Write<K>,
        row: &Row,
        ticket: &str,
        file: &str,
        storage: Option<&str>,
    ) -> Result<Errand, Error> {
        let mut errand = self.staging(write, row, format!("fetch {ticket}"), Vec::new()).await?;
        errand.variables.retain(|variable| !variable.name.starts_with("DB_"));
        match storage {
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

    pub async fn loading<K: Has<InProject>>(
        &self,
        write: &Write<K>,
        row: &Row,
        ticket: &str,
    ) -> Result<Errand, Error> {
        let variables = match row.engine()?.as_str() {
            "postgres" => vec![
                Setting::new("EMPTY", include_str!("scripts/postgres_empty.sql").trim()),
                Setting::new("SQL", login::GRANT.trim()),
            ],
            "mongodb" => Vec::new(),
            _ => vec![Setting::new("EMPTY", include_str!("scripts/mysql_empty.sql").trim())],
        };
        self.staging(write, row, format!("load {ticket}"), variables).await
    }

    /// The helper is on the tenant's network, so it gets a URL for one object and never the storage's key.
    async fn signed_url(&self, storage: &str, file: &str) -> Result<String, Error> {
        let storage: Storage = self.get(&format!("/s3-storages/{storage}")).await?;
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
}
