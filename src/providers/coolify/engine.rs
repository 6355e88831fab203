//! The commands that orgform runs against a database. Each runs in a helper beside it, in its own image.

use std::time::Duration;

use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use super::client::{Client, doubted};
use super::helper::{self, Errand, Setting};
use super::resources::Collection::Databases;
use super::resources::Row;
use super::{database, project};
use crate::kinds::coolify::{DATABASE, IN_PROJECT, InProject};
use crate::model::{Block, Error, Has, Value, Write, Written, sha256_hex};

const COMMON: &str = include_str!("scripts/common.sh");
const LIMIT: Duration = Duration::from_secs(10 * 60);

/// Each has a helper of its own, so that none can end another's command.
#[derive(Clone, Copy)]
pub enum Chore {
    Login,
    Password,
    Restore,
}

impl Chore {
    pub const ALL: [Self; 3] = [Self::Login, Self::Password, Self::Restore];

    pub fn key(self, database: &str) -> String {
        let (word, _) = self.names();
        format!("{database}-{word}")
    }

    /// The word in its helper's name, and the function of the scripts that does it.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Login => ("login", "run_sql"),
            Self::Password => ("password", "change_password"),
            Self::Restore => ("restore", "restore"),
        }
    }
}

/// It has only letters and digits, so it is safe in SQL, in a shell and in a URL.
pub fn new_password() -> Value {
    Value::secret(Alphanumeric.sample_string(&mut rand::rng(), 48))
}

impl Client {
    pub async fn running_database<K: Has<InProject>>(
        &self,
        write: &Write<K>,
        id: &str,
    ) -> Result<Row, Error> {
        let row: Row = self.get_written(write, &Databases.one(id)).await?;
        if !row.status.is_running() {
            let hint = "apply with `lifecycle: active`, which starts it";
            return Err(Block::new(format!("the database `{}` is not running", row.name), hint).into());
        }
        Ok(row)
    }

    /// The errand that does `chore` to the database, with these further variables.
    pub async fn chore<K: Has<InProject>>(
        &self,
        write: &Write<K>,
        row: &Row,
        chore: Chore,
        mut variables: Vec<Setting>,
    ) -> Result<Errand, Error> {
        let (login, engine) = (database::outputs(row)?, row.engine()?);
        let root = row.mysql_root_password.as_ref().or(row.mariadb_root_password.as_ref());
        let (script, password) = match engine.as_str() {
            "postgres" => (include_str!("scripts/postgres.sh"), login.need(DATABASE.password)?),
            "mongodb" => (include_str!("scripts/mongodb.sh"), login.need(DATABASE.password)?),
            _ => (include_str!("scripts/mysql.sh"), row.column("root_password", &root)?.as_str()),
        };
        let user = login.need(DATABASE.user)?;
        if !user.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            return Err(doubted(format!(
                "Coolify gives `{}` a user's name that it would not accept",
                row.name
            )));
        }
        // Coolify's copy of the password changes within a rotation, so it is no part of the ticket.
        let ticket = sha256_hex(json!(Vec::from_iter(variables.iter().map(|it| &it.value))).to_string());
        variables.extend([
            Setting::new("DB_HOST", login.need(DATABASE.host)?),
            Setting::new("DB_PORT", login.need(DATABASE.port)?.to_string()),
            Setting::new("DB_NAME", login.need(DATABASE.database_name)?),
            Setting::new("DB_USER", user),
            Setting::new("DB_PASSWORD", Value::secret(password).expose_text()),
        ]);
        let project = write.fields.need(IN_PROJECT.project)?;
        let place = json!({
            "project_uuid": project, "environment_uuid": project::environment(self, write, project).await?.uuid,
            "server_uuid": row.host()?, "destination_uuid": row.destination()?,
        });
        Ok(Errand {
            key: chore.key(row.uuid.as_str()),
            ticket,
            place,
            code: helper::image(row.column("image", &row.image)?),
            command: format!("{COMMON}\n{script}\n{}", chore.names().1),
            variables,
            mounts: Vec::new(),
            limit: LIMIT,
        })
    }

    /// Does a chore that is harmless to repeat. `subject` names it in an error.
    pub async fn do_chore<K: Has<InProject>>(
        &self,
        write: &Write<K>,
        row: &Row,
        chore: Chore,
        setting: Setting,
        subject: &str,
    ) -> Result<(), Error> {
        let errand = self.chore(write, row, chore, vec![setting]).await?;
        let ending = self.run_errand(write, &errand, async { Ok(()) }, Written::default()).await?;
        ending.map_err(|failure| failure.error(subject).hint("mend the cause, then apply again"))
    }
}
