//! The server of each org in a pool: the one that it has, or for a new org the one with the fewest.

use std::collections::{BTreeMap, BTreeSet};

use super::Workspace;
use super::logs::WITH_CONTAINERS;
use crate::kinds::coolify::{
    NETWORK, OLD_COPY, ON_SERVER, OldCopyKind, OnServer, PLACEMENT, PlacementKind, Pool,
};
use crate::kinds::{Platform, Scope};
use crate::model::{Address, Block, Error, Mark, Notes, Records, SCOPE, ScopeName, Values};
use crate::plan::{Blocked, Purpose, Request};
use crate::state::Documents;

pub type Placements = BTreeMap<ScopeName, String>;

fn pool_of<'p>(platform: &'p Platform, scope: &Scope) -> Option<(&'p String, &'p Pool)> {
    let (name, pool) = platform.coolify.as_ref()?.pools.get_key_value(scope.pool.as_ref()?.as_str())?;
    Some((name, pool))
}

fn default_server(platform: &Platform) -> Option<&str> {
    Some(platform.coolify.as_ref()?.server.as_ref()?.as_str())
}

/// Where the org's containers are, but for those that name a server of their own.
fn recorded_server(platform: &Platform, scope: &Scope, records: &Records) -> Option<String> {
    let follows_org = |section: &str, key: &str| match section {
        "apps" => scope.apps.get(key).is_some_and(|it| it.server.is_none()),
        "services" => scope.services.get(key).is_some_and(|it| it.server.is_none()),
        _ => scope.databases.get(key).is_some_and(|it| it.server.is_none()),
    };
    let (_, record) = records.iter().find(|(address, _)| {
        WITH_CONTAINERS
            .iter()
            .any(|(section, kind)| address.kind.is(kind) && follows_org(section, &address.name))
    })?;
    Values::<OnServer>::of(&record.fields)
        .get(ON_SERVER.server)
        .or(default_server(platform))
        .map(str::to_owned)
}

/// The server that the org keeps, unless one is still to be chosen.
fn kept(platform: &Platform, scope: &Scope, records: &Records) -> Option<String> {
    let (name, pool) = pool_of(platform, scope)?;
    let placed = records.get(&Address::new(&scope.name, &PLACEMENT, "server"));
    let placed = placed.map(|record| Values::<PlacementKind>::of(&record.fields)).unwrap_or_default();
    let chosen = placed.get(ON_SERVER.server).map(str::to_owned);
    // A server that is taken out of its pool keeps the orgs that it has.
    if placed.get(PLACEMENT.pool) == Some(name) {
        return chosen;
    }
    let copies = records.iter().filter(|(address, _)| address.kind.is(&OLD_COPY));
    let leaving =
        copies.map(|(_, it)| Notes::<OldCopyKind>::of(&it.notes)).filter(|it| it.has(OLD_COPY.destination));
    let origins = leaving.filter_map(|notes| notes.get(OLD_COPY.server).map(str::to_owned));
    let mut known = chosen.into_iter().chain(recorded_server(platform, scope, records)).chain(origins);
    known.find(|server| pool.servers.iter().any(|it| it.value == *server))
}

impl Workspace {
    /// The servers that state has for the pools' orgs among these documents.
    pub(super) fn placements(&self, documents: &Documents) -> Placements {
        let project = &self.files.project;
        let placed = documents.iter().filter_map(|(name, document)| {
            Some((name.clone(), kept(&project.platform, project.scopes.get(name)?, &document.records)?))
        });
        placed.collect()
    }

    /// Adds a server for each of the run's orgs that has none, and takes out of the run those that fit nowhere.
    pub(super) async fn place(
        &self,
        request: &mut Request,
        documents: &Documents,
    ) -> Result<(Placements, Vec<Blocked>), Error> {
        let (project, mut placements, mut blocked) =
            (&self.files.project, self.placements(documents), Vec::new());
        let scopes = request.scopes.iter().filter_map(|name| project.scopes.get(name));
        let unplaced = scopes.filter(|it| it.server.is_none() && !placements.contains_key(&it.name));
        let unplaced = Vec::from_iter(unplaced.filter_map(|it| Some((it, pool_of(&project.platform, it)?))));
        if unplaced.is_empty() || request.destroy {
            return Ok((placements, blocked));
        }
        if request.purpose != Purpose::Converge {
            for (scope, _) in unplaced {
                let records = documents.get(&scope.name).map(|document| &document.records);
                let present = records.and_then(|records| recorded_server(&project.platform, scope, records));
                placements.extend(present.map(|server| (scope.name.clone(), server)));
            }
            return Ok((placements, blocked));
        }
        let mut load = self.load_of_servers(documents).await?;
        for (scope, (name, pool)) in unplaced {
            let most = pool.max_orgs.as_ref().map_or(usize::MAX, |most| most.value as usize);
            let count = |server: &String| load.get(server).map_or(0, BTreeSet::len);
            let open = pool.servers.iter().map(|it| it.value.clone()).filter(|server| count(server) < most);
            let Some(server) = self.recovered(request, scope).await?.or(open.min_by_key(count)) else {
                let reason = format!("each server of the pool `{name}` has its {most} orgs");
                let block = Block::new(reason, "add a server to the pool, or raise `max_orgs`");
                let address = Address::new(&scope.name, &SCOPE, scope.name.as_str());
                blocked.push(Blocked { address, declared: Some("pool".to_owned()), block, behind: None });
                request.scopes.remove(&scope.name);
                continue;
            };
            load.entry(server.clone()).or_default().insert(scope.name.clone());
            placements.insert(scope.name.clone(), server);
        }
        Ok((placements, blocked))
    }

    /// Where state is lost, only Coolify knows which server was chosen.
    async fn recovered(&self, request: &Request, scope: &Scope) -> Result<Option<String>, Error> {
        if !request.recover {
            return Ok(None);
        }
        let address = Address::new(&scope.name, &SCOPE, scope.name.as_str());
        let mark = Mark::new(&self.files.expanded.desired.platform, &address, None);
        let mut found = self.operations().await?.servers_of(&mark).await?;
        if found.len() > 1 {
            let message = format!("`{}` runs on several servers, so its own cannot be told", scope.name);
            return Err(Error::new(message).hint("give it its `server` for this one apply"));
        }
        Ok(found.pop_first())
    }

    /// The orgs on each server, by the files where they say and otherwise by state.
    async fn load_of_servers(
        &self,
        documents: &Documents,
    ) -> Result<BTreeMap<String, BTreeSet<ScopeName>>, Error> {
        let (project, mut unread) = (&self.files.project, self.store.scopes().await?);
        let renamed = self.former_names(&documents.keys().cloned().collect());
        unread.retain(|scope| !documents.contains_key(scope) && !renamed.contains_key(scope));
        let others = self.peek(&unread).await?;
        let mut load = BTreeMap::<String, BTreeSet<ScopeName>>::new();
        for (name, document) in documents.iter().chain(&others).filter(|(name, _)| !name.is_platform()) {
            let scope = project.scopes.get(name);
            let server = match scope {
                Some(scope) if scope.server.is_some() => None,
                Some(scope) if scope.pool.is_some() => kept(&project.platform, scope, &document.records),
                Some(scope) => recorded_server(&project.platform, scope, &document.records),
                None => document.records.iter().find(|(address, _)| address.kind.is(&NETWORK)).and_then(
                    |(_, it)| Values::<OnServer>::of(&it.fields).get(ON_SERVER.server).map(str::to_owned),
                ),
            };
            if let Some(server) = server {
                load.entry(server).or_default().insert(name.clone());
            }
        }
        for (name, server) in project.scopes.iter().filter_map(|(name, it)| Some((name, it.server.as_ref()?)))
        {
            load.entry(server.to_string()).or_default().insert(name.clone());
        }
        Ok(load)
    }
}
