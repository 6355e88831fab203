//! Taking and listing dumps. Neither writes a scope's document, so neither takes a lease.

use std::collections::BTreeSet;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, stream};
use serde::Serialize;

use super::selection::for_those_that_fit;
use super::{Pacing, Workspace};
use crate::kinds::coolify::{BACKUP, BackupKind, DATABASE, DatabaseKind};
use crate::model::{Address, Error, Record, ScopeName, Values};
use crate::plan::Request;
use crate::providers::{Dump, Operations};
use crate::state::history::Verdict;
use crate::state::{Document, Ending};

const DUMPS_AT_ONCE: usize = 8;

/// A database as state has it.
pub(super) struct Database {
    pub address: Address,
    pub id: String,
    pub fields: Values<DatabaseKind>,
    backup: Option<Record<BackupKind>>,
    /// The ids of the old copies that moves have left.
    predecessors: Vec<String>,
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
        let mut dumps =
            coolify.dumps(&self.id, self.schedule()).await.map_err(|error| error.during(&self.address))?;
        for old in &self.predecessors {
            if coolify.whereabouts("databases.", old).await?.is_some() {
                let stored = coolify.dumps(old, None).await?.into_iter().filter(|dump| dump.in_storage);
                dumps.extend(stored.map(|dump| Dump { on_server: false, ..dump }));
            }
        }
        dumps.sort_by_key(|dump| std::cmp::Reverse(dump.at));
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
        let scopes = self.select(std::slice::from_ref(scope)).await?;
        self.databases_in(&Request { scopes, ..Request::default() }, key).await
    }

    async fn databases_in(&self, request: &Request, key: Option<&str>) -> Result<Vec<Database>, Error> {
        let (documents, none) = (self.peek(&request.scopes).await?, Document::default());
        documents.iter().try_for_each(|(scope, document)| self.check_bindings(scope, document))?;
        let of = |scope: &ScopeName| Self::databases_of(scope, documents.get(scope).unwrap_or(&none), key);
        let (found, _) = for_those_that_fit(&request.scopes, request.is_sweeping, of)?;
        Ok(found.into_iter().flatten().collect())
    }

    fn databases_of(
        scope: &ScopeName,
        document: &Document,
        key: Option<&str>,
    ) -> Result<Vec<Database>, Error> {
        let database = |(address, record): (&Address, &Record)| {
            let id = record.id.as_ref().filter(|_| address.kind.is(&DATABASE))?.to_string();
            let backup = document
                .records
                .get(&Address::new(scope, &BACKUP, &address.name))
                .cloned()
                .map(Record::recast);
            let predecessors = super::relocation::predecessors(&document.records, address);
            Some(Database {
                address: address.clone(),
                id,
                fields: Values::of(&record.fields),
                backup,
                predecessors,
            })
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

    /// Takes the dumps wave by wave, and gives one result for each database.
    pub async fn back_up(
        &self,
        request: &Request,
        key: Option<&str>,
        pacing: &Pacing,
    ) -> Result<Vec<Result<Backup, Error>>, Error> {
        let (mut databases, coolify) = (self.databases_in(request, key).await?, self.operations().await?);
        databases.retain(|database| !(request.is_sweeping && database.fields.flag(DATABASE.stopped)));
        let scopes = BTreeSet::from_iter(databases.iter().map(|it| &it.address.scope));
        // A dump makes Coolify delete older ones, so it is for those who may write the scope's history.
        let entries = try_join_all(scopes.iter().map(|scope| self.record_act("backup", scope))).await?;
        let rollout = self.waves(scopes.clone(), pacing);
        let waves = Vec::from_iter(rollout.iter().flat_map(|it| &it.waves).map(|wave| &wave.orgs));
        let wave_of = |it: &Database| waves.iter().position(|orgs| orgs.contains(&it.address.scope));
        let mut queue = Vec::from_iter(&databases);
        queue.sort_by_key(|database| wave_of(database));

        let (mut results, mut failed, mut done) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for wave in queue.chunk_by(|one, next| wave_of(one) == wave_of(next)) {
            let dumps =
                stream::iter(wave).map(|database| self.dump(database, &coolify)).buffered(DUMPS_AT_ONCE);
            for (database, result) in
                wave.iter().zip(self.unless_interrupted(dumps.collect::<Vec<_>>()).await?)
            {
                failed.extend(result.is_err().then_some(&database.address.scope));
                done.insert(&database.address.scope);
                results.push(result);
            }
            // One org's trouble is no reason to leave the others without a dump, unless that is asked for.
            if pacing.max_failures.is_some_and(|most| failed.len() > most.of(scopes.len())) && done != scopes
            {
                let rest = Vec::from_iter(scopes.difference(&done).map(|scope| scope.as_str())).join(", ");
                let error = Error::new(format!("too many dumps have failed\nnot started: {rest}"));
                results.push(Err(error.hint("mend the cause, or allow more with --max-failures")));
                break;
            }
        }
        let endings = scopes.iter().zip(entries).map(|(scope, entry)| {
            let is_whole = done.contains(scope) && !failed.contains(scope);
            self.close(entry, Verdict::Ran(if is_whole { Ending::Complete } else { Ending::Failed }))
        });
        join_all(endings).await;
        Ok(results)
    }

    async fn dump(&self, database: &Database, coolify: &Operations) -> Result<Backup, Error> {
        let backup = database.describe(coolify.dump(&database.id, database.schedule()).await?);
        match database.storage().filter(|_| !backup.dump.in_storage) {
            // Coolify turns the upload off when the storage is deleted.
            Some(storage) => Err(Error::new(format!(
                "the dump of {} is only on its server, and not in `{storage}`",
                database.address
            ))
            .hint(format!(
                "run `orgform apply {}`, which turns the upload on again",
                database.address.scope
            ))),
            None => Ok(backup),
        }
    }

    /// Each database's dumps, newest first.
    pub async fn backups(&self, request: &Request, key: Option<&str>) -> Result<Vec<Backup>, Error> {
        let (databases, coolify) = (self.databases_in(request, key).await?, self.operations().await?);
        let lists =
            self.unless_interrupted(try_join_all(databases.iter().map(|it| it.backups(&coolify)))).await??;
        Ok(lists.into_iter().flatten().collect())
    }
}
