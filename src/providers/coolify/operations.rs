//! What commands ask of Coolify outside any plan.

use std::collections::BTreeSet;

use super::client::{Client, doubted};
use super::dumps::Dump;
use super::instance::Catalogue;
use super::moving::SET_ASIDE;
use super::resources::Collection::{self, Applications, Databases, Services};
use super::resources::Row;
use crate::model::{Block, Error, Mark, Memo};
use crate::providers::Settings;

pub struct Operations {
    pub(super) client: Client,
    /// Each list is read once, however many tenants are asked about.
    lists: Memo,
}

/// An app, a service or a database, as Coolify last saw it.
pub struct Containers {
    /// Such as `exited` or `running:unhealthy`.
    pub status: String,
    pub is_healthy: bool,
    pub is_stopped: bool,
    /// For a database: each of its schedules that is turned on, with its latest dump.
    pub backups: Vec<(String, Option<Dump>)>,
}

/// Where an app, a service or a database really is, and what a move from there would meet.
pub struct Whereabouts {
    pub server: String,
    pub is_usable: bool,
    /// Why stopping it would lose its data.
    pub unstoppable: Option<Block>,
    pub uploads_dumps: bool,
}

impl Operations {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        Ok(Self { client: Client::new(settings)?, lists: Memo::default() })
    }

    /// `None` where Coolify does not have it. `section` is that of its declaration.
    pub async fn containers(&self, section: &str, id: &str) -> Result<Option<Containers>, Error> {
        let collection = Collection::of_entry(section);
        let all = self.client.inventory_with(&self.lists, collection, Some(id)).await?;
        let Some(row) = all.get(id) else { return Ok(None) };
        let mut backups = Vec::new();
        if collection == Databases {
            let enabled = row.schedules()?.filter(|schedule| schedule.enabled);
            backups.extend(
                enabled.map(|it| (it.frequency.clone(), it.latest_log.as_ref().map(|log| log.dump()))),
            );
        }
        let (is_healthy, is_stopped) = (row.status.is_healthy(), row.status.is_stopped());
        // Coolify calls whatever has exited unhealthy too.
        let status = if is_stopped { "exited" } else { row.status.text() }.to_owned();
        Ok(Some(Containers { status, is_healthy, is_stopped, backups }))
    }

    /// `None` where Coolify does not have it.
    pub async fn whereabouts(&self, section: &str, id: &str) -> Result<Option<Whereabouts>, Error> {
        let collection = Collection::of_entry(section);
        let all = self.client.inventory_with(&self.lists, collection, Some(id)).await?;
        let Some(row) = all.get(id) else { return Ok(None) };
        let server = row.server(self.client.servers().await?);
        let server =
            server.ok_or_else(|| doubted(format!("Coolify does not say where `{}` runs", row.name)))?;
        Ok(Some(Whereabouts {
            server: server.named.name.clone(),
            is_usable: server.usable().is_ok(),
            unstoppable: self.client.check_volumes_stay(row).await.err().map(Block::from),
            uploads_dumps: collection == Databases && row.schedules()?.any(|schedule| schedule.save_s3),
        }))
    }

    /// The name of the server that has this id.
    pub async fn server_name(&self, id: &str) -> Result<Option<String>, Error> {
        let mut named = self.client.servers().await?.iter().map(|server| &server.named);
        Ok(named.find(|server| server.uuid.as_str() == id).map(|server| server.name.clone()))
    }

    /// The servers on which anything bears the mark of the same scope.
    pub async fn servers_of(&self, mark: &Mark) -> Result<BTreeSet<String>, Error> {
        let (servers, mut found) = (self.client.servers().await?, BTreeSet::new());
        for collection in [Applications, Databases, Services] {
            let all = self.client.inventory(&self.lists, collection).await?;
            let rows = all
                .of_scope(mark)
                .into_iter()
                .filter(|row| !row.name.ends_with(SET_ASIDE) && !row.name.ends_with(" network"));
            found.extend(rows.filter_map(|row| row.server(servers)).map(|server| server.named.name.clone()));
        }
        Ok(found)
    }

    async fn database(&self, id: &str) -> Result<Row, Error> {
        let gone =
            || Error::new("Coolify no longer has the database").hint("`orgform plan` shows what is missing");
        self.client.find(&Databases.one(id)).await?.ok_or_else(gone)
    }

    pub async fn dumps(&self, database: &str, schedule: Option<&str>) -> Result<Vec<Dump>, Error> {
        self.client.dumps_of(&self.database(database).await?, schedule).await
    }

    pub async fn dump(&self, database: &str, schedule: Option<&str>) -> Result<Dump, Error> {
        self.client.dump(database, schedule, None).await
    }

    pub async fn storage_id(&self, name: &str) -> Result<String, Error> {
        Ok(self.client.named(Catalogue::Storages, name).await?.uuid.to_string())
    }

    pub async fn share_a_server(&self, one: &str, other: &str) -> Result<bool, Error> {
        Ok(self.database(one).await?.host()? == self.database(other).await?.host()?)
    }
}
