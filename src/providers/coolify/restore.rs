//! A restore: fetch the dump, stop the database's users, dump what is there, and load the dump.

use std::sync::Arc;

use async_trait::async_trait;

use super::client::Client;
use super::engine::Chore;
use super::resources::{Collection, Row};
use crate::kinds::coolify::{RESTORE, RestoreKind};
use crate::model::{
    Address, Claim, Cleared, Error, Fault, Field, InNotes, Memo, Notes, Object, Observation, Op, Probe,
    Single, Write, Written,
};

const CHANGING: &str = "orgform: changing data";

pub struct Restores(pub Arc<Client>);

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
            let (file, storage) = (write.fields.need(RESTORE.file)?, write.fields.get(RESTORE.storage));
            let errand =
                client.fetching(write, &row, write.fields.need(RESTORE.ticket)?, file, storage).await?;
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

    async fn load(&mut self, row: &Row) -> Result<(), Error> {
        let write = self.write;
        let errand = self.client.loading(write, row, write.fields.need(RESTORE.ticket)?).await?;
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
