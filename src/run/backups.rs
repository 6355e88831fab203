//! Taking and listing dumps. Neither writes state, so neither takes a lease.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use serde::Serialize;

use super::Workspace;
use crate::kinds::coolify::{BACKUP, BackupKind, DATABASE, DatabaseKind};
use crate::model::{Address, Error, Record, ScopeName, Values};
use crate::providers::{Dump, Operations};

/// A database as state has it.
pub(super) struct Database {
    pub address: Address,
    pub id: String,
    pub fields: Values<DatabaseKind>,
    backup: Option<Record<BackupKind>>,
}

#[derive(Serialize)]
pub struct Backup {
    pub scope: ScopeName,
    pub database: String,
    #[serde(flatten)]
    pub dump: Dump,
    /// The name of the storage that holds it.
    pub storage: Option<String>,
    /// A restore took it, of the data that it was about to replace.
    pub before_restore: bool,
}

impl Database {
    pub fn schedule(&self) -> Option<&str> {
        Some(self.backup.as_ref()?.id.as_ref()?.as_str())
    }

    pub fn storage(&self) -> Option<&str> {
        self.backup.as_ref()?.fields.get(BACKUP.storage)
    }

    fn describe(&self, dump: Dump) -> Backup {
        let taken_first = self.backup.iter().flat_map(|backup| backup.notes.list(BACKUP.safety_dumps));
        Backup {
            scope: self.address.scope.clone(),
            database: self.address.name.clone(),
            storage: self.storage().filter(|_| dump.in_storage).map(str::to_owned),
            before_restore: taken_first.into_iter().any(|file| dump.file == Some(file)),
            dump,
        }
    }

    pub async fn backups(&self, coolify: &Operations) -> Result<Vec<Backup>, Error> {
        let dumps =
            coolify.dumps(&self.id, self.schedule()).await.map_err(|error| error.during(&self.address))?;
        Ok(dumps.into_iter().map(|dump| self.describe(dump)).collect())
    }
}

impl Workspace {
    pub(super) async fn operations(&self) -> Result<Operations, Error> {
        Operations::new(&self.client_settings().await?)
    }

    /// The scope's database with this key, or else all that have backups.
    pub(super) async fn databases(
        &self,
        scope: &ScopeName,
        key: Option<&str>,
    ) -> Result<Vec<Database>, Error> {
        let scopes: BTreeSet<ScopeName> = self.select(std::slice::from_ref(scope)).await?;
        let document = self.peek(&scopes).await?.remove(scope).unwrap_or_default();
        self.check_bindings(scope, &document)?;
        let database = |(address, record): (&Address, &Record)| {
            let id = record.id.as_ref().filter(|_| address.kind.is(&DATABASE))?.to_string();
            let backup = document
                .records
                .get(&Address::new(scope, &BACKUP, &address.name))
                .cloned()
                .map(Record::recast);
            Some(Database { address: address.clone(), id, fields: Values::of(&record.fields), backup })
        };
        let mut all = Vec::from_iter(document.records.iter().filter_map(database));
        let known = Vec::from_iter(all.iter().map(|it| it.address.name.clone()));
        let key = key.map(|key| key.strip_prefix("databases.").unwrap_or(key));
        all.retain(|it| key.map_or(it.backup.is_some(), |key| key == it.address.name));
        match (key, all.first()) {
            (_, Some(Database { backup: Some(_), .. })) => Ok(all),
            (Some(key), None) => {
                let hint = if known.is_empty() { "apply one first".to_owned() } else { format!("it has {}", known.join(", ")) };
                Err(Error::new(format!("`{scope}` has no database `{key}`")).hint(hint).suggest(key, &known))
            }
            _ => Err(Error::new(match key {
                Some(key) => format!("the database `{key}` of `{scope}` has no backups"),
                None => format!("`{scope}` has no database with backups"),
            })
            .hint(format!("remove `backup: false` if it is there, and run `orgform apply {scope}`; Coolify cannot dump Redis"))),
        }
    }

    /// One result for each database.
    pub async fn back_up(
        &self,
        scope: &ScopeName,
        key: Option<&str>,
    ) -> Result<Vec<Result<Backup, Error>>, Error> {
        let (databases, coolify) = (self.databases(scope, key).await?, self.operations().await?);
        let dump = async |database: &Database| {
            let backup = database.describe(coolify.dump(&database.id, database.schedule()).await?);
            match database.storage().filter(|_| !backup.dump.in_storage) {
                // Coolify turns the upload off when the storage is deleted.
                Some(storage) => Err(Error::new(format!(
                    "the dump of {} is only on its server, and not in `{storage}`",
                    database.address
                ))
                .hint(format!("run `orgform apply {scope}`, which turns the upload on again"))),
                None => Ok(backup),
            }
        };
        self.unless_interrupted(join_all(databases.iter().map(dump))).await
    }

    /// Each database's dumps, newest first.
    pub async fn backups(&self, scope: &ScopeName, key: Option<&str>) -> Result<Vec<Backup>, Error> {
        let (databases, coolify) = (self.databases(scope, key).await?, self.operations().await?);
        let lists =
            self.unless_interrupted(try_join_all(databases.iter().map(|it| it.backups(&coolify)))).await??;
        Ok(lists.into_iter().flatten().collect())
    }
}
