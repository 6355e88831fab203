//! The end of Postgres's second login.
//!
//! Coolify cannot run SQL in a database that has data, so a person must run the script that drops the
//! login. The database is reported as blocked until the script's receipt has been seen in its log.

use rand::distr::{Alphanumeric, SampleString};

use super::client::{Client, Uuid};
use super::resources::Collection::Databases;
use super::resources::Row;
use super::runtime_role::{self, Logged};
use crate::kinds::coolify::{DATABASE, DatabaseKind};
use crate::model::{Block, Error, Memo, Record};

const TEMPLATE: &str = include_str!("runtime_role_drop.sql");
const UPLOADED_AT: &str = "/orgform/drop-runtime-role.sql";
const BEFORE_RECEIPT: &str = "is dropped', '";

pub enum Removal {
    NotBegun,
    Awaited(Logged),
    Done,
}

/// A record with no note still has the URL of a login that was ever handed out.
pub fn may_exist(record: &Record<DatabaseKind>) -> bool {
    let handed_out = || record.outputs.has(DATABASE.runtime_url);
    record.fields.flag(DATABASE.runtime_role)
        || record.notes.get(DATABASE.runtime_login).unwrap_or_else(handed_out)
}

pub async fn observe(client: &Client, memo: &Memo, database: &Uuid) -> Result<Removal, Error> {
    let storages = client.storages(memo, Databases, database.as_str()).await?;
    let script = storages.file(UPLOADED_AT).and_then(|file| file.content.as_deref());
    let receipt = script.and_then(|script| script.split_once(BEFORE_RECEIPT)?.1.split_once('\''));
    // While the script that makes the login is there, it may have been run after this one.
    let Some((receipt, _)) = receipt.filter(|_| runtime_role::script_in(&storages).is_none()) else {
        return Ok(Removal::NotBegun);
    };
    Ok(match runtime_role::logged(client, database, &format!("runtime role {receipt} is dropped")).await? {
        Logged::Yes => Removal::Done,
        logged => Removal::Awaited(logged),
    })
}

/// Puts the script that drops the login in place of the one that makes it.
pub async fn begin(client: &Client, database: &Uuid) -> Result<(), Error> {
    let storages = client.storages(&Memo::default(), Databases, database.as_str()).await?;
    for file in storages.file(UPLOADED_AT).into_iter().chain(runtime_role::script_in(&storages)) {
        client.delete_storage(Databases, database.as_str(), file.uuid.as_str()).await?;
    }
    // The log may still have the receipt of an earlier removal.
    let script = TEMPLATE.replace("{{receipt}}", &Alphanumeric.sample_string(&mut rand::rng(), 12));
    client.add_file(Databases, database.as_str(), UPLOADED_AT, &script).await.map(drop)
}

pub async fn remove_script(client: &Client, memo: &Memo, database: &Uuid) -> Result<(), Error> {
    match client.storages(memo, Databases, database.as_str()).await?.file(UPLOADED_AT) {
        Some(file) => client.delete_storage(Databases, database.as_str(), file.uuid.as_str()).await,
        None => Ok(()),
    }
}

impl Removal {
    /// What a person has yet to do.
    pub fn outstanding(&self, row: &Row) -> Result<Option<Block>, Error> {
        let first = match self {
            Self::Done => return Ok(None),
            Self::NotBegun => "once an apply has uploaded the script and nothing uses the login, ",
            Self::Awaited(Logged::Eclipsed) => runtime_role::RESTART_FIRST,
            Self::Awaited(_) => "",
        };
        let reason = format!("the login `runtime` of `{}` has not been dropped in Postgres", row.name);
        Ok(Some(Block::new(reason, format!("{first}{}", runtime_role::by_hand(row, UPLOADED_AT)?))))
    }
}
