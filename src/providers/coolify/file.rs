//! Local files that are mounted into an application.

use std::sync::Arc;

use async_trait::async_trait;

use super::client::Client;
use super::resources::Collection::Applications;
use crate::kinds::coolify::{CONTENT, FILE, FileKind};
use crate::model::{
    Block, Claim, Error, Memo, Object, Observation, Op, Probe, RemoteId, Single, Write, Written,
};

pub struct Files(pub Arc<Client>);

#[async_trait]
impl Single for Files {
    type Kind = FileKind;

    async fn read(&self, memo: &Memo, probe: &Probe<FileKind>) -> Result<Observation<FileKind>, Error> {
        let (app, path) = (probe.fields.need(FILE.app)?, probe.fields.need(FILE.path)?);
        let storages = self.0.storages(memo, Applications, app).await?;
        Ok(match storages.file(path) {
            // Deleting a folder's mount would delete all that is in the folder.
            Some(folder) if folder.is_directory == Some(true) => {
                Observation::default().unwritable(Block::new(
                    format!("a folder is mounted at {path}"),
                    "remove that mount in Coolify, or choose another path",
                ))
            }
            found => Observation::of(found.map(|file| {
                let fields = probe.fields.clone().with(FILE.sha256, file.digest());
                Object::new(RemoteId::new(format!("{app}:{path}")), Claim::Unmarkable, fields)
            })),
        })
    }

    /// Coolify writes a file to the server only when its mount is created, so a change makes it anew.
    /// A running container keeps the file that it has open.
    async fn write(&self, write: &Write<FileKind>) -> Result<Written<FileKind>, Error> {
        let (app, path) = (write.fields.need(FILE.app)?, write.fields.need(FILE.path)?);
        let (removes, adds) = match &write.op {
            Op::Create => (false, true),
            Op::Update(update) => (update.changes(FILE.sha256), update.changes(FILE.sha256)),
            Op::Delete(_) => (true, false),
        };
        if removes {
            let storages = self.0.storages(&Memo::default(), Applications, app).await?;
            if let Some(file) = storages.file(path).filter(|file| file.is_directory != Some(true)) {
                self.0.delete_storage(Applications, app, file.uuid.as_str()).await?;
            }
        }
        if !adds {
            return Ok(Written::default());
        }
        let content = write.attachments.get(CONTENT).ok_or_else(|| Error::new("the file was not read"))?;
        self.0.add_file(Applications, app, path, &String::from_utf8_lossy(content)).await?;
        Ok(Written::id(format!("{app}:{path}")))
    }
}
