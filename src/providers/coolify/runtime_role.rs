//! Postgres's second login.
//!
//! Coolify cannot run SQL, but Postgres runs mounted scripts when it first makes its data directory. The
//! script logs a receipt, and the login is handed out only once that has been seen. All of this lives in
//! Coolify, the password included, so it survives a crash or the loss of state.

use std::collections::BTreeMap;

use rand::distr::{Alphanumeric, SampleString};
use serde_json::json;

use super::client::{Client, Log, Uuid};
use super::database;
use super::resources::Collection::Databases;
use super::resources::{Row, STATUS_LAG};
use super::storages::{self, Storage, Storages};
use crate::kinds::coolify::{DATABASE, DatabaseKind};
use crate::model::{Block, Condition, Error, Memo, Object, Outputs, Value, Write, sha256_hex};
use crate::redact;

const TEMPLATE: &str = include_str!("runtime_role.sql");
const LOGIN: &str = "runtime";

/// A file lies on the server under the path that it was first mounted at, and each start empties the
/// server's folder of init scripts. So the script is mounted here first, and then moved.
const UPLOADED_AT: &str = "/orgform/runtime-role.sql";
const MOUNTED_AT: &str = "/docker-entrypoint-initdb.d/orgform-runtime-role.sql";
/// Added to Coolify's copy of the script, since the log is lost at the next restart.
const CONFIRMED: &str = "-- orgform has seen this script run.";
/// What Postgres, and no other engine, puts before its messages.
const POSTGRES_LINE: &str = "LOG:  ";
pub const RESTART_FIRST: &str =
    "restart it in Coolify, which until then shows another database's log for it; ";

/// Whether a line is in a database's log.
pub enum Logged {
    Yes,
    No,
    /// Coolify shows another database's log in place of this one's.
    Eclipsed,
}

pub enum Role {
    Absent,
    Present(Script, Stage),
}

pub struct Script {
    storage: Uuid,
    password: String,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    Uploaded,
    Mounted,
    /// It is mounted, and Coolify shows another database's log in place of this one's.
    Eclipsed,
    /// The receipt is in the log, and nowhere else yet.
    Ran,
    Confirmed,
}

fn receipt(password: &str) -> String {
    sha256_hex(password).chars().take(12).collect()
}

fn render(password: &str) -> String {
    TEMPLATE.replace("{{password}}", password).replace("{{receipt}}", &receipt(password))
}

pub fn script_in(storages: &Storages) -> Option<&Storage> {
    storages.file(MOUNTED_AT).or_else(|| storages.file(UPLOADED_AT))
}

/// How a person runs a script that was uploaded to this path.
pub fn by_hand(row: &Row, path: &str) -> Result<String, Error> {
    let url = database::url(row)?;
    let (id, user, name) = (&row.uuid, url.username(), url.path().trim_start_matches('/'));
    let command =
        format!("docker exec -i {id} psql -U {user} -d {name} < /data/coolify/databases/{id}{path}");
    Ok(format!("on its server, run `{command}`; then apply again"))
}

pub async fn observe(client: &Client, memo: &Memo, database: &Uuid) -> Result<Role, Error> {
    let storages = client.storages(memo, Databases, database.as_str()).await?;
    let Some(file) = script_in(&storages) else {
        return Ok(Role::Absent);
    };
    let content = file.content.as_deref().unwrap_or_default();
    let quoted = content.split_once("PASSWORD '").and_then(|(_, rest)| rest.split_once('\''));
    let Some((password, _)) = quoted else {
        return Err(Error::new(format!("the file {} of a database has no password in it", file.mount_path))
            .hint("delete that file mount in Coolify, and apply again"));
    };
    redact::remember(password);
    let script = Script { storage: file.uuid.clone(), password: password.to_owned() };
    let stage = match content.contains(CONFIRMED) {
        true => Stage::Confirmed,
        false if file.mount_path == UPLOADED_AT => Stage::Uploaded,
        false => logged_stage(client, database, &script).await?,
    };
    Ok(Role::Present(script, stage))
}

/// Coolify numbers each engine's databases apart, yet looks for a container by that number alone. So the
/// log is that of whichever database with this number was started last.
pub async fn logged(client: &Client, database: &Uuid, line: &str) -> Result<Logged, Error> {
    let reply = client.read(&format!("{}/logs?lines=10000", Databases.one(database))).await?;
    if reply.status() == 400 || reply.is_gone() {
        return Ok(Logged::No);
    }
    let Log { logs } = reply.json()?;
    Ok(match logs.contains(line) {
        true => Logged::Yes,
        false if logs.is_empty() || logs.contains(POSTGRES_LINE) => Logged::No,
        false => Logged::Eclipsed,
    })
}

async fn logged_stage(client: &Client, database: &Uuid, script: &Script) -> Result<Stage, Error> {
    let line = format!("runtime role {} is ready", receipt(&script.password));
    Ok(match logged(client, database, &line).await? {
        Logged::Yes => Stage::Ran,
        Logged::No => Stage::Mounted,
        Logged::Eclipsed => Stage::Eclipsed,
    })
}

/// Takes the role as far as it can go without a start.
pub async fn install(client: &Client, database: &Uuid, role: Role) -> Result<Role, Error> {
    let (script, stage) = match role {
        Role::Present(script, stage) => (script, stage),
        Role::Absent => {
            let password = Alphanumeric.sample_string(&mut rand::rng(), 48);
            redact::remember(&password);
            let storage =
                client.add_file(Databases, database.as_str(), UPLOADED_AT, &render(&password)).await?;
            (Script { storage, password }, Stage::Uploaded)
        }
    };
    let (content, stage) = match stage {
        Stage::Uploaded => (render(&script.password), Stage::Mounted),
        Stage::Ran => (format!("{}\n{CONFIRMED}", render(&script.password)), Stage::Confirmed),
        Stage::Mounted | Stage::Eclipsed | Stage::Confirmed => return Ok(Role::Present(script, stage)),
    };
    let body =
        json!({ "type": "file", "uuid": script.storage, "mount_path": MOUNTED_AT, "content": content });
    client.patch(&storages::path(Databases, database.as_str()), &body).await?;
    Ok(Role::Present(script, stage))
}

/// Postgres counts as healthy while it still runs its scripts. If the receipt never comes, the login
/// is withheld like that of an older database. Where the log cannot be seen, it is enough that the
/// script was mounted before this first start.
pub async fn await_first_run(
    client: &Client,
    write: &Write<DatabaseKind>,
    database: &Uuid,
    role: Role,
) -> Result<Role, Error> {
    let Role::Present(script, Stage::Mounted | Stage::Eclipsed) = role else { return Ok(role) };
    let ran =
        || async { Ok((logged_stage(client, database, &script).await? != Stage::Mounted).then_some(())) };
    match write.wait_up_to("the runtime login", client.patience(STATUS_LAG), ran).await? {
        Some(()) => install(client, database, Role::Present(script, Stage::Ran)).await,
        None => Ok(Role::Present(script, Stage::Mounted)),
    }
}

impl Role {
    pub fn warning(&self) -> Option<String> {
        let warning = "Postgres creates the runtime login by itself only at its first start, so `runtime_url` \
                       is blocked until its script has been run by hand; the data is not touched";
        (!matches!(self, Self::Present(_, Stage::Ran | Stage::Confirmed))).then(|| warning.to_owned())
    }

    pub fn describe(&self, row: &Row, database: &mut Object<DatabaseKind>) -> Result<(), Error> {
        let Self::Present(_, stage) = self else { return Ok(()) };
        database.fields.insert(DATABASE.runtime_role, true);
        if matches!(stage, Stage::Uploaded | Stage::Ran) {
            database.condition = Condition::Unfinished("its runtime login is not fully recorded".to_owned());
        }
        self.offer(row, &mut database.outputs, &mut database.withheld)
    }

    /// Gives the login's URL, or says what it waits for.
    pub fn offer(
        &self,
        row: &Row,
        outputs: &mut Outputs<DatabaseKind>,
        withheld: &mut BTreeMap<String, Block>,
    ) -> Result<(), Error> {
        let Self::Present(script, stage) = self else { return Ok(()) };
        let mut url = database::url(row)?;
        if matches!(stage, Stage::Ran | Stage::Confirmed) {
            url.set_username(LOGIN)
                .and_then(|()| url.set_password(Some(&script.password)))
                .map_err(|()| Error::new("the database's URL has no place for a login"))?;
            outputs.insert(DATABASE.runtime_url, Value::secret(url.as_str()));
        } else if row.status.is_running() {
            let reason = format!("the runtime login of `{}` has not been created in Postgres", row.name);
            let first = if *stage == Stage::Eclipsed { RESTART_FIRST } else { "" };
            let hint = format!("{first}{}", by_hand(row, UPLOADED_AT)?);
            withheld.insert(DATABASE.runtime_url.name().to_owned(), Block::new(reason, hint));
        }
        Ok(())
    }
}
