//! What is on another server than it is to be, and whether it can be moved.

use super::copies::{self, entry};
use crate::kinds::Scope;
use crate::kinds::coolify::{
    BACKUP, BackupKind, DATABASE, DEPLOYMENT, DatabaseKind, JOB, JobKind, LOGIN, ON_SERVER, OnServer,
    RESTORE, SERVICE, ServiceKind,
};
use crate::model::{Address, Block, Error, Notes, Phase, Record, Records, Resource, Values};
use crate::providers::{Operations, Whereabouts};

/// An app, a service or a database that is to go from one server to another.
pub struct Mover<'a> {
    pub resource: &'a Resource,
    pub record: Record,
    pub from: Whereabouts,
    pub to: String,
}

pub fn wanted_server(resource: &Resource) -> Option<String> {
    resource.fields.get(ON_SERVER.server.name())?.constant()?.expose().as_str().map(str::to_owned)
}

/// The resource's record, if that has another server. It may only be another name for the same one.
pub fn suspect<'r>(resource: &Resource, records: &'r Records) -> Option<&'r Record> {
    copies::section(&resource.address)?;
    let record = records.get(&resource.address).or_else(|| records.get(resource.renamed_from.as_ref()?))?;
    let wanted = wanted_server(resource)?;
    let is_elsewhere = Values::<OnServer>::of(&record.fields).get(ON_SERVER.server) != Some(&wanted);
    (is_elsewhere && record.phase == Phase::Live).then_some(record)
}

pub async fn mover<'a>(
    resource: &'a Resource,
    records: &Records,
    coolify: &Operations,
) -> Result<Option<Mover<'a>>, Error> {
    let record = suspect(resource, records);
    let (Some(record), Some(id), Some(to)) =
        (record, record.and_then(|it| it.id.as_ref()), wanted_server(resource))
    else {
        return Ok(None);
    };
    let from = coolify.whereabouts(&entry(&resource.address), id.as_str()).await?;
    Ok(from.filter(|from| from.server != to).map(|from| Mover { resource, record: record.clone(), from, to }))
}

/// Whether a deployment was given the address of the database.
fn uses(deployment: &Record, database: &Address) -> bool {
    let login = Address::new(&database.scope, &LOGIN, &database.name);
    deployment.edges.uses.iter().any(|used| used == database || *used == login)
}

impl Mover<'_> {
    pub fn holds_data(&self) -> bool {
        self.resource.address.kind.loses_data(&self.record)
    }

    fn is_left_behind(&self, scope: &Scope) -> bool {
        scope.leave_behind.iter().any(|name| name.value == entry(&self.resource.address))
    }

    pub fn is_carried(&self, scope: &Scope) -> bool {
        self.resource.address.kind.is(&DATABASE) && !self.is_left_behind(scope)
    }

    /// Why it cannot be moved as things stand.
    pub fn obstacle(&self, scope: &Scope, records: &Records) -> Option<Block> {
        let (address, Self { record, from, .. }) = (&self.resource.address, self);
        let (name, old) = (entry(address), &from.server);
        let apart = format!("apply that with the server `{old}` first, and then move");
        let copy = copies::address_of(address, old);
        let (reason, hint) = if record.adopted {
            (
                format!("`{name}` was adopted, so orgform does not take it off `{old}`"),
                format!("give it `server: {old}`"),
            )
        } else if !records.contains_key(address) || record.moved_from.is_some() {
            (format!("`{name}` is being renamed"), apart)
        } else if !record.retiring.is_empty() {
            (format!("`{name}` is being replaced"), apart)
        } else if records.contains_key(&copy) {
            (format!("`{old}` still has an earlier copy of `{name}`"), super::deletion(&[&copy]))
        } else if let Some(block) = from.unstoppable.clone().filter(|_| self.holds_data()) {
            return Some(block);
        } else if self.is_left_behind(scope) {
            return None;
        } else if address.kind.is(&DATABASE) {
            return self.undumpable(records);
        } else if self.has_volumes() {
            (format!("`{name}` has volumes, which cannot be carried to another server"), self.without_data())
        } else {
            return None;
        };
        Some(Block::new(reason, hint))
    }

    fn without_data(&self) -> String {
        let name = entry(&self.resource.address);
        format!(
            "to start it empty, add `leave_behind: [{name}]`; its old copy stays on `{}`",
            self.from.server
        )
    }

    fn has_volumes(&self) -> bool {
        if !self.resource.address.kind.is(&SERVICE) {
            return self.holds_data();
        }
        let both = [Values::<ServiceKind>::of(&self.record.fields), self.resource.constants()];
        both.iter()
            .any(|it| it.has(SERVICE.template) || it.get(SERVICE.stores).is_some_and(|all| !all.is_empty()))
    }

    fn undumpable(&self, records: &Records) -> Option<Block> {
        let address = &self.resource.address;
        let (name, old) = (entry(address), &self.from.server);
        let (was, is) =
            (Values::<DatabaseKind>::of(&self.record.fields), self.resource.constants::<DatabaseKind>());
        let schedule = records.get(&Address::new(&address.scope, &BACKUP, &address.name));
        let has_storage = schedule.is_some_and(|it| Values::<BackupKind>::of(&it.fields).has(BACKUP.storage));
        let is_foreign_user = |(user, record): &(&Address, &Record)| {
            user.kind.is(&DEPLOYMENT) && user.scope != address.scope && uses(record, address)
        };
        let is_busy = |(other, record): &(&Address, &Record)| {
            let is_running =
                other.kind.is(&JOB) && Notes::<JobKind>::of(&record.notes).flag(JOB.has_container);
            other.scope == address.scope && (is_running || other.kind.is(&RESTORE))
        };
        let first = |what: &str| format!("{what} with the server `{old}` first, and then move");
        let (reason, hint) = if was.get(DATABASE.engine) == Some("redis") {
            (format!("Coolify cannot dump Redis, so `{name}` cannot be carried"), self.without_data())
        } else if [DATABASE.engine, DATABASE.image]
            .into_iter()
            .any(|it| is.has(it) && is.value(it) != was.value(it))
        {
            (format!("the engine or the image of `{name}` changes too"), first("apply that"))
        } else if !self.from.is_usable {
            let hint = format!("{}; then `orgform restore` loads one of its dumps", self.without_data());
            (format!("Coolify cannot use the server `{old}`, so `{name}` cannot be dumped"), hint)
        } else if !has_storage || !self.from.uploads_dumps {
            let reason =
                format!("`{name}` has no backup `storage`, through which its dump would reach `{}`", self.to);
            (reason, first("give it one and apply"))
        } else if let Some((user, _)) = records.iter().find(is_foreign_user) {
            (format!("{user} uses `{name}`, and a move stops only its own scope"), self.without_data())
        } else {
            let (other, _) = records.iter().find(is_busy)?;
            (format!("{other} is not finished"), first("apply"))
        };
        Some(Block::new(reason, hint))
    }
}
