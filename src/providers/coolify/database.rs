//! Standalone databases. A write returns only once the database runs with what was written.

use std::sync::Arc;

use async_trait::async_trait;
use percent_encoding::percent_decode_str;
use serde_json::{Value as Json, json};
use url::Url;

use super::client::{Client, Created, Uuid};
use super::data;
use super::instance::lacks_sensitive;
use super::resources::Collection::Databases as DATABASES;
use super::resources::{self, Row, merged, unless_blocked};
use super::runtime_drop::{self, Removal};
use super::runtime_role::{self, Role};
use crate::kinds::coolify::{DATABASE, DatabaseKind, LIMITED, ON_SERVER};
use crate::model::{
    Condition, Error, Image, Memo, Notes, Observation, Op, Outputs, Probe, Single, Update, Value, Values,
    Write, Written,
};

const NEEDS_RESTART: [&str; 3] = [DATABASE.image.name(), LIMITED.memory.name(), LIMITED.cpus.name()];
const REDIS_USER: &str = "default";

pub struct Databases(pub Arc<Client>);

#[async_trait]
impl Single for Databases {
    type Kind = DatabaseKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<DatabaseKind>,
    ) -> Result<Observation<DatabaseKind>, Error> {
        let (client, desired) = (&self.0, &probe.fields);
        let (mut observation, mut harmless) = (Observation::default(), None);
        for row in client.inventory_for(memo, DATABASES, probe).await?.candidates(probe) {
            if client.has_left(probe, DATABASES, row).await? {
                continue;
            }
            let mut object = client.placed(memo, probe, row).await?;
            // Going back to Coolify's default image could be a downgrade, so an undeclared one stays.
            let image = row.image.as_deref().filter(|_| desired.has(DATABASE.image));
            object.fields = object.fields.with(DATABASE.engine, row.engine()?).with(DATABASE.image, image);
            object.fields.overlay(&row.limits());
            object.outputs = outputs(row)?;
            let record = probe.record.as_ref().filter(|record| record.id.as_ref() == Some(&object.id));
            let noted = |name| record.is_some_and(|record| record.notes.flag(name));
            let differs = |field: &&str| object.fields.named(field) != desired.named(field);
            if probe.declared && ![DATABASE.engine.name(), ON_SERVER.server.name()].iter().any(differs) {
                let mut risk = Ok(None);
                if NEEDS_RESTART.iter().any(differs) || noted(DATABASE.restart_owed) {
                    observation.warnings.push("this restarts the database".to_owned());
                    risk = data::check_restart(client, memo, row, desired).await;
                } else if !noted(DATABASE.mount_chosen) && data::is_misread(&object.fields) {
                    let warning = "Coolify may have misread this image's version, and then a restart empties the \
                                   database; dump it, and restore the dump into a new one";
                    observation.warnings.push(warning.to_owned());
                }
                harmless = Some(risk.map(|loss| object.losses.extend(loss)));
            }
            if desired.flag(DATABASE.runtime_role) {
                let role = runtime_role::observe(client, memo, &row.uuid).await?;
                observation.warnings.extend(role.warning());
                role.describe(row, &mut object)?;
            } else if probe.declared
                && record.is_some_and(runtime_drop::may_exist)
                && object.fields.value(DATABASE.engine) == desired.value(DATABASE.engine)
            {
                let removal = runtime_drop::observe(client, memo, &row.uuid).await?;
                observation.outstanding = removal.outstanding(row)?;
                match removal {
                    Removal::NotBegun => object.fields.insert(DATABASE.runtime_role, true),
                    Removal::Awaited(_) => {}
                    Removal::Done => {
                        object.condition = Condition::Unfinished("its runtime login has been dropped".into());
                    }
                }
            }
            if probe.record.as_ref().is_some_and(|record| record.notes.flag(DATABASE.restart_owed)) {
                object.condition =
                    Condition::Unfinished("it has not been restarted since its last change".into());
            } else if !row.status.is_running() {
                object.condition = row.status.condition();
            }
            observation.objects.push(object);
        }
        let harmless = harmless.unwrap_or_else(|| Ok(data::check_new(desired)?));
        let writable = harmless.and(client.check_server(desired, &observation).await);
        unless_blocked(observation, writable)
    }

    async fn write(&self, write: &Write<DatabaseKind>) -> Result<Written<DatabaseKind>, Error> {
        match &write.op {
            Op::Create => self.create(write).await,
            Op::Update(update) => self.update(write, update).await,
            Op::Delete(_) => self.0.remove(write, DATABASES).await,
        }
    }
}

impl Databases {
    async fn create(&self, write: &Write<DatabaseKind>) -> Result<Written<DatabaseKind>, Error> {
        let placement = self.0.placement(write).await?;
        let route = DATABASES.one(write.fields.need(DATABASE.engine)?.replace("postgres", "postgresql"));
        data::check_new(&write.fields)?;
        let stand_in = data::stand_in(&write.fields).map(|image| json!({ "image": image }));
        let body = [placement.body.clone(), resources::identity(write)?, settings(&write.fields)];
        let Created { uuid } =
            self.0.create(&route, &merged(body.into_iter().chain(stand_in.clone()))).await?;
        let mut written: Written<DatabaseKind> = placement.written(&uuid);
        written.notes = written.notes.with(DATABASE.mount_chosen, stand_in.is_some().then_some(true));
        write.checkpoint(written.clone()).await?;
        if stand_in.is_some() {
            self.0.patch(&DATABASES.one(&uuid), &settings(&write.fields)).await?;
        }
        let role = match write.fields.flag(DATABASE.runtime_role) {
            true => runtime_role::install(&self.0, &uuid, Role::Absent).await?,
            false => Role::Absent,
        };
        self.run(write, &DATABASES.one(&uuid), Start { again: false, first: true }, role, written).await
    }

    async fn update(
        &self,
        write: &Write<DatabaseKind>,
        update: &Update<DatabaseKind>,
    ) -> Result<Written<DatabaseKind>, Error> {
        let (client, path) = (&self.0, DATABASES.one(&update.live.id));
        let row: Row = client.get_written(write, &path).await?;
        let again = update.forced
            || write.record.notes.flag(DATABASE.restart_owed)
            || NEEDS_RESTART.iter().any(|field| update.changed.contains(*field));
        if again {
            let notes = Notes::new().with(DATABASE.restart_owed, true);
            write.checkpoint(Written { notes, ..Written::default() }).await?;
        }
        client.patch(&path, &merged([row.identity(write)?, settings(&write.fields)])).await?;
        let mut written = client.move_home(write, update, &path).await?;
        written.notes = written.notes.with(DATABASE.restart_owed, false);

        let mut role = Role::Absent;
        if write.fields.flag(DATABASE.runtime_role) {
            let memo = Memo::default();
            runtime_drop::remove_script(client, &memo, &row.uuid).await?;
            let found = runtime_role::observe(client, &memo, &row.uuid).await?;
            // A restart would lose the log that shows the script to have run, so that is settled first.
            role = runtime_role::install(client, &row.uuid, found).await?;
            written.notes = written.notes.with(DATABASE.runtime_login, true);
        } else if runtime_drop::may_exist(&write.record) {
            self.drop_login(write, &row.uuid).await?;
        }
        self.run(write, &path, Start { again, first: update.resumed }, role, written).await
    }

    /// Takes the runtime login's removal as far as it can go.
    async fn drop_login(&self, write: &Write<DatabaseKind>, database: &Uuid) -> Result<(), Error> {
        let (client, memo) = (&self.0, Memo::default());
        let removal = runtime_drop::observe(client, &memo, database).await?;
        let notes = Notes::new().with(DATABASE.runtime_login, !matches!(removal, Removal::Done));
        write.checkpoint(Written { notes, ..Written::default() }).await?;
        match removal {
            Removal::NotBegun => runtime_drop::begin(client, database).await,
            Removal::Awaited(_) => Ok(()),
            Removal::Done => runtime_drop::remove_script(client, &memo, database).await,
        }
    }

    async fn run(
        &self,
        write: &Write<DatabaseKind>,
        path: &str,
        start: Start,
        mut role: Role,
        mut written: Written<DatabaseKind>,
    ) -> Result<Written<DatabaseKind>, Error> {
        let row = self.0.start(write, path, start.again).await?;
        if start.first {
            role = runtime_role::await_first_run(&self.0, write, &row.uuid, role).await?;
        }
        written.outputs = outputs(&row)?;
        role.offer(&row, &mut written.outputs, &mut written.withheld)?;
        Ok(written)
    }
}

struct Start {
    again: bool,
    /// The database's data directory is made by this start.
    first: bool,
}

fn settings(fields: &Values<DatabaseKind>) -> Json {
    let image = fields.get(DATABASE.image).map(|image| json!({ "image": image }));
    merged(image.into_iter().chain([resources::limits(fields)]))
}

pub fn url(row: &Row) -> Result<Url, Error> {
    Url::parse(row.internal_db_url.as_deref().ok_or_else(lacks_sensitive)?).map_err(|_| {
        Error::new(format!("Coolify gives the database `{}` an address that is not a URL", row.name))
            .hint("check its user and password in Coolify")
    })
}

/// Unless an image's tag reads as version 6.0 or later, Coolify writes `redis://PASSWORD@host`, in which
/// clients take the password for a user's name. A Redis that really is older knows no users.
fn with_password_in_place(mut url: Url, image: &str) -> Result<Url, Error> {
    let tag = Image::parse(image).tag.unwrap_or_default();
    let major = tag.split(|c: char| !c.is_ascii_digit()).next().and_then(|major| major.parse::<u32>().ok());
    let user = if major.is_some_and(|major| major < 6) { "" } else { REDIS_USER };
    let password = url.username().to_owned();
    url.set_password(Some(&password))
        .and_then(|()| url.set_username(user))
        .map_err(|()| Error::new("the database's URL has no place for a login"))?;
    Ok(url)
}

/// The URL is the one place where every engine shows its login.
fn outputs(row: &Row) -> Result<Outputs<DatabaseKind>, Error> {
    let mut url = url(row)?;
    let mut text = row.internal_db_url.clone();
    let is_redis = matches!(url.scheme(), "redis" | "rediss");
    if is_redis && url.password().is_none() {
        url = with_password_in_place(url, row.image.as_deref().unwrap_or_default())?;
        text = Some(url.to_string());
    }
    let user = if is_redis && url.username().is_empty() { REDIS_USER } else { url.username() };
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let name =
        row.mongo_initdb_database.clone().unwrap_or_else(|| decoded(url.path().trim_start_matches('/')));
    Ok(Values::new()
        .with(DATABASE.url, Value::secret(text))
        .with(DATABASE.password, Value::secret(decoded(url.password().unwrap_or_default())))
        .with(DATABASE.host, url.host_str())
        .with(DATABASE.port, url.port())
        .with(DATABASE.user, decoded(user))
        .with(DATABASE.database_name, name))
}
