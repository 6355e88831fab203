//! An application's persistent volumes.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

use super::client::{Client, Created};
use super::resources::Collection::Applications;
use super::storages::{self, Storage};
use crate::kinds::coolify::{VOLUME, VolumeKind};
use crate::model::{
    Claim, Error, Loss, Memo, Object, Observation, Op, Probe, RemoteId, Single, Write, Written,
};

pub struct Volumes(pub Arc<Client>);

#[async_trait]
impl Single for Volumes {
    type Kind = VolumeKind;

    async fn read(&self, memo: &Memo, probe: &Probe<VolumeKind>) -> Result<Observation<VolumeKind>, Error> {
        let (app, path) = (probe.fields.need(VOLUME.app)?, probe.fields.need(VOLUME.path)?);
        let name = Some(format!("{app}-{}", probe.fields.need(VOLUME.name)?));
        let volumes = &self.0.storages(memo, Applications, app).await?.volumes;
        let recorded =
            |volume: &&Storage| probe.recorded_id().is_some_and(|id| id.as_str() == volume.uuid.as_str());
        let found = (volumes.iter().find(recorded))
            .or_else(|| volumes.iter().find(|volume| volume.name == name))
            .or_else(|| volumes.iter().find(|volume| volume.mount_path == path));
        Ok(Observation::of(found.map(|volume| {
            let fields = probe.fields.clone().with(VOLUME.path, volume.mount_path.as_str());
            let what = format!("all that the app keeps at {} from now on", volume.mount_path);
            let losses = vec![Loss { certain: false, ..Loss::of(VOLUME.path, what) }];
            Object { losses, ..Object::new(RemoteId::new(volume.uuid.as_str()), Claim::Unmarkable, fields) }
        })))
    }

    async fn write(&self, write: &Write<VolumeKind>) -> Result<Written<VolumeKind>, Error> {
        let (app, mount_path) = (write.fields.need(VOLUME.app)?, write.fields.need(VOLUME.path)?);
        let path = storages::path(Applications, app);
        match &write.op {
            Op::Create => {
                let name = write.fields.need(VOLUME.name)?;
                let body = json!({ "type": "persistent", "name": name, "mount_path": mount_path });
                return Ok(Written::id(self.0.create::<Created>(&path, &body).await?.uuid.as_str()));
            }
            // An update stores a name without the prefix that a create adds, which would mount another volume.
            Op::Update(update) => {
                let body = json!({ "type": "persistent", "uuid": update.live.id, "mount_path": mount_path });
                self.0.patch(&path, &body).await?;
            }
            Op::Delete(_) => self.0.delete_storage(Applications, app, write.id()?.as_str()).await?,
        }
        Ok(Written::default())
    }
}
