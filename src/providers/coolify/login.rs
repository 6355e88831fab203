//! Postgres's second login. Coolify cannot see it, so the recorded one counts as live.

use std::sync::Arc;

use async_trait::async_trait;

use super::client::Client;
use super::database;
use super::engine::{Chore, new_password};
use super::helper::Setting;
use super::resources::Collection::Databases;
use super::resources::Row;
use crate::kinds::coolify::{LOGIN, LoginKind};
use crate::model::{
    Claim, Error, Memo, Object, Observation, Op, Outputs, Probe, Single, Value, Values, Write, Written,
};

const CREATE: &str = include_str!("scripts/login_create.sql");
pub const GRANT: &str = include_str!("scripts/login_grant.sql");
const DROP: &str = include_str!("scripts/login_drop.sql");
const NAME: &str = "runtime";

pub struct Logins(pub Arc<Client>);

#[async_trait]
impl Single for Logins {
    type Kind = LoginKind;

    async fn read(&self, memo: &Memo, probe: &Probe<LoginKind>) -> Result<Observation<LoginKind>, Error> {
        let database = probe.fields.need(LOGIN.database)?;
        let is_there = self.0.inventory_with(memo, Databases, Some(database)).await?.get(database).is_some();
        let record =
            probe.record.as_ref().filter(|it| is_there && it.fields.get(LOGIN.database) == Some(database));
        let fields = Values::new().with(LOGIN.database, database);
        Ok(Observation::of(
            record.and_then(|it| it.id.clone()).map(|id| Object::new(id, Claim::Unmarkable, fields)),
        ))
    }

    async fn write(&self, write: &Write<LoginKind>) -> Result<Written<LoginKind>, Error> {
        let (client, database) = (&self.0, write.fields.need(LOGIN.database)?);
        match &write.op {
            Op::Create => {
                let (row, password) =
                    (client.running_database(write, database).await?, new_password().expose_text());
                let sql = CREATE.replace("{{password}}", &password) + GRANT;
                client
                    .do_chore(write, &row, Chore::Login, Setting::new("SQL", sql.trim()), "making the login")
                    .await?;
                let mut url = database::url(&row)?;
                url.set_username(NAME)
                    .and_then(|()| url.set_password(Some(&password)))
                    .map_err(|()| Error::new("the database's URL has no place for a login"))?;
                let outputs = Outputs::new().with(LOGIN.url, Value::secret(url.as_str()));
                return Ok(Written { outputs, ..Written::id(write.intent()?.as_str()) });
            }
            // A new password has already taken the place of a superseded one.
            Op::Delete(delete)
                if !delete.superseded && client.find::<Row>(&Databases.one(database)).await?.is_some() =>
            {
                let row = client.running_database(write, database).await?;
                client
                    .do_chore(
                        write,
                        &row,
                        Chore::Login,
                        Setting::new("SQL", DROP.trim()),
                        "dropping the login",
                    )
                    .await?;
            }
            Op::Delete(_) | Op::Update(_) => {}
        }
        Ok(Written::default())
    }
}
