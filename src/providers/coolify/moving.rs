//! The stages of a move to another server. Each can be repeated, and notes what must not be.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde_json::json;

use super::client::Client;
use super::engine::Chore;
use super::helper::{self, Errand, Setting};
use super::instance::Catalogue;
use super::resources::{Collection, Row};
use crate::kinds::coolify::{MOVE, MoveKind, ON_SERVER};
use crate::model::{
    Claim, Cleared, Error, Fault, Memo, Notes, Object, Observation, Op, Probe, RemoteId, Single, Write,
    Written, sha256_hex,
};

/// What the name of an old copy ends in.
pub const SET_ASIDE: &str = "-old-copy";
const VISITOR: &str = "curlimages/curl:8.16.0";
const REHEARSAL: &str = "rehearsal";
const FINAL: &str = "final";

pub struct Moves(pub Arc<Client>);

#[async_trait]
impl Single for Moves {
    type Kind = MoveKind;

    async fn read(&self, _: &Memo, probe: &Probe<MoveKind>) -> Result<Observation<MoveKind>, Error> {
        Ok(Observation::of(probe.record.as_ref().and_then(|record| {
            let id = RemoteId::new(record.token.as_ref()?.as_str());
            Some(Object::new(id, Claim::Unmarkable, probe.fields.clone()))
        })))
    }

    async fn write(&self, write: &Write<MoveKind>) -> Result<Written<MoveKind>, Error> {
        let stage = Stage { client: &self.0, write };
        if matches!(write.op, Op::Delete(_)) {
            return stage.clear_helpers().await.map(|()| Written::default());
        }
        let over =
            Written { notes: Notes::new().with(MOVE.over, true), ..Written::id(write.intent()?.as_str()) };
        stage.verify().await?;
        stage.carry().await?;
        stage.leave().await?;
        Ok(over)
    }
}

/// Each stage has the fields of only one of these parts.
struct Stage<'a> {
    client: &'a Client,
    write: &'a Write<MoveKind>,
}

impl Stage<'_> {
    async fn note(&self, notes: Notes<MoveKind>) -> Result<(), Error> {
        self.write.checkpoint(Written { notes, ..Written::id(self.write.intent()?.as_str()) }).await
    }

    async fn clear_helpers(&self) -> Result<(), Error> {
        let loads = self.write.fields.under(MOVE.into).map(|(_, id)| Chore::Restore.key(&id.expose_text()));
        let visit = self.write.intent().ok().filter(|_| self.write.fields.has(MOVE.url));
        for key in Vec::from_iter(loads.chain(visit.map(|token| token.as_str().to_owned()))) {
            self.client.clear_helpers(self.write, &key, None).await?;
        }
        Ok(())
    }

    fn hint(&self, state: &str) -> String {
        format!("{state}; mend the cause and apply again, or put the old server back in the file and apply")
    }

    /// A server that is down stops nothing, and runs nothing either.
    async fn stop(&self, entry: &str, id: &str) -> Result<(), Error> {
        let collection = Collection::of_entry(entry);
        let Some(row) = self.client.find::<Row>(&collection.one(id)).await? else { return Ok(()) };
        match row.server(self.client.servers().await?).is_none_or(|server| server.usable().is_ok()) {
            true => self.client.stop(self.write, collection, id).await,
            false => Ok(()),
        }
    }

    async fn carry(&self) -> Result<(), Error> {
        let (fields, notes) = (&self.write.fields, &self.write.record.notes);
        let keys = Vec::from_iter(fields.under(MOVE.copy).map(|(key, _)| key));
        let writers = Vec::from_iter(fields.under(MOVE.stop).map(|(entry, id)| (entry, id.expose_text())));
        if keys.is_empty() && writers.is_empty() {
            return Ok(());
        }
        let explained = |state: &str, error: Error| match error.fault {
            Fault::Failed | Fault::Refused | Fault::Blocked => {
                Error::new(error.message).hint(self.hint(state))
            }
            _ => error,
        };
        // A whole copy is tried while all still runs, so that nothing stops for one that cannot work.
        if !notes.flag(MOVE.is_stopping) {
            for key in keys.iter().filter(|_| !writers.is_empty()) {
                self.copy(key, REHEARSAL).await.map_err(|error| explained("nothing was stopped", error))?;
            }
            self.note(Notes::new().with(MOVE.is_stopping, true)).await?;
        }
        let stopped = async {
            try_join_all(writers.iter().map(|(entry, id)| self.stop(entry, id))).await?;
            for key in &keys {
                self.copy(key, FINAL).await?;
            }
            Ok(())
        };
        stopped
            .await
            .map_err(|error| explained("the org is stopped, and its data is whole on the old server", error))
    }

    async fn copy(&self, key: &str, pass: &str) -> Result<(), Error> {
        let (client, write, turn) = (self.client, self.write, format!("{pass}.{key}"));
        let (fields, notes) = (&write.fields, &write.record.notes);
        let (source, target) = (fields.need(MOVE.copy.at(key))?, fields.need(MOVE.into.at(key))?);
        let noted = notes.get(MOVE.dumped.at(&turn));
        if noted.is_some() && noted == notes.get(MOVE.loaded.at(&turn)) {
            return client.clear_helpers(write, &Chore::Restore.key(target), None).await.map(drop);
        }
        let file = match noted {
            Some(file) => file.to_owned(),
            None => self.dump(source, &turn, pass == FINAL).await?,
        };
        let ticket = format!("{:.32}", sha256_hex(format!("{turn} {file}")));
        let done = |stage| Written { notes: Notes::new().with(stage, file.as_str()), ..Written::default() };
        let row = client.start(write, &Collection::Databases.one(target), false).await?;
        let mut ending = Ok(());
        if notes.get(MOVE.fetched.at(&turn)) != Some(&file) {
            let storage = &client.named(Catalogue::Storages, fields.need(MOVE.through.at(key))?).await?.uuid;
            let errand = client.fetching(write, &row, &ticket, &file, Some(storage.as_str())).await?;
            let fetched =
                client.run_errand(write, &errand, async { Ok(()) }, done(MOVE.fetched.at(&turn))).await?;
            ending = fetched.map_err(|failure| failure.error(&format!("fetching the dump of `{key}`")));
        }
        if ending.is_ok() {
            let errand = client.loading(write, &row, &ticket).await?;
            let loaded =
                client.run_errand(write, &errand, async { Ok(()) }, done(MOVE.loaded.at(&turn))).await?;
            ending = loaded.map_err(|failure| failure.error(&format!("loading the dump of `{key}`")));
        }
        if ending.is_err() {
            // The cause may be in the data, so the next attempt takes a new dump.
            self.note(Notes::new().with(MOVE.dumped.at(&turn), Cleared)).await?;
        }
        ending
    }

    /// The last dump counts only once its database is stopped, so that nothing can have been written after it.
    async fn dump(&self, source: &str, turn: &str, is_last: bool) -> Result<String, Error> {
        let (client, write) = (self.client, self.write);
        client.start(write, &Collection::Databases.one(source), false).await?;
        let dump = client.dump(source, None, Some(&*write.journal)).await?;
        let file =
            dump.file.filter(|_| dump.in_storage).ok_or_else(|| Error::new("the dump is in no storage"))?;
        if is_last {
            client.stop(write, Collection::Databases, source).await?;
        }
        self.note(Notes::new().with(MOVE.dumped.at(turn), file.as_str())).await?;
        Ok(file)
    }

    /// The app is asked on its own network, since its hosts still lead to the old server.
    async fn verify(&self) -> Result<(), Error> {
        let (write, fields) = (self.write, &self.write.fields);
        let Some(url) = fields.get(MOVE.url) else { return Ok(()) };
        let seconds = fields.need(MOVE.timeout)?;
        let mut variables = vec![
            Setting::new("VERIFY_URL", url),
            Setting::new("VERIFY_HOST", fields.need(MOVE.host)?),
            Setting::new("VERIFY_SECONDS", seconds.to_string()),
        ];
        variables.extend(fields.get(MOVE.contains).map(|text| Setting::new("VERIFY_CONTAINS", text)));
        let errand = Errand {
            key: write.intent()?.as_str().to_owned(),
            ticket: "verify".to_owned(),
            place: self.client.placement(write).await?.body,
            code: helper::image(VISITOR),
            command: include_str!("scripts/verify.sh").to_owned(),
            variables,
            mounts: Vec::new(),
            limit: Duration::from_secs(seconds + 60),
        };
        self.note(Notes::new()).await?;
        let ending = self.client.run_errand(write, &errand, async { Ok(()) }, Written::default()).await?;
        let subject = format!("the check of {url} on `{}`", fields.get(ON_SERVER.server).unwrap_or_default());
        ending.map_err(|failure| failure.error(&subject).hint(self.hint("no host was switched")))
    }

    async fn leave(&self) -> Result<(), Error> {
        let (client, write) = (self.client, self.write);
        for (entry, id) in write.fields.under(MOVE.keep) {
            let (collection, id) = (Collection::of_entry(entry), id.expose_text());
            self.stop(entry, &id).await?;
            let Some(row) = client.find::<Row>(&collection.one(&id)).await? else { continue };
            let mut body = json!({
                "name": format!("{}{SET_ASIDE}", row.name.trim_end_matches(SET_ASIDE)),
                "description": format!("Left here by a move. {}", write.mark.of_helper()),
            });
            if collection == Collection::Applications {
                body["is_auto_deploy_enabled"] = false.into();
            }
            client.patch(&collection.one(&id), &body).await?;
        }
        for (entry, id) in write.fields.under(MOVE.delete) {
            client.remove_at(write, &Collection::of_entry(entry).one(id.expose_text()), true).await?;
        }
        Ok(())
    }
}
