//! Moving a scope's apps, services and databases to another server.
//!
//! The records of what is on the old server are put away as old copies, so that the planner makes everything anew.
//! `stages` adds the steps between the two, and `hosts` puts the switch of each host last. State holds the old
//! copies from the first step on, so any later apply goes on with the move, or takes it back if the files say so.

mod checks;
mod copies;
mod hosts;
mod stages;

use std::collections::{BTreeMap, BTreeSet};

use self::checks::wanted_server;
use self::copies::{OldCopy, stage};
pub(super) use self::copies::{is_moving, predecessors, settle};
use self::stages::{Stages, is_past_return};
use super::Workspace;
use super::code::in_order;
use crate::kinds::cloudflare::{INGRESS, TUNNEL};
use crate::kinds::coolify::{
    MOVE, MoveKind, NETWORK, OLD_COPY, ON_SERVER, OnServer, PLACEMENT, PROXY, tunnel_server,
};
use crate::kinds::{Scope, server_label};
use crate::model::{Address, Block, Desired, Error, Notes, Records, Resource, SCOPE, ScopeName, Values};
use crate::plan::{Blocked, Plan, Purpose, Request, Warning};
use crate::providers::Operations;

/// What a plan must say about moves.
#[derive(Default)]
pub(super) struct Relocations {
    pub blocked: Vec<Blocked>,
    pub warnings: Vec<Warning>,
    /// The scopes whose move has stopped nothing yet.
    harmless: BTreeSet<ScopeName>,
    /// The networks that go once their scope has left them.
    vacated: Vec<Address>,
}

fn deletion(copies: &[&Address]) -> String {
    let scope = copies.first().map(|copy| copy.scope.as_str()).unwrap_or_default();
    let flags: String = copies.iter().map(|copy| format!(" --allow-data-loss={copy}")).collect();
    format!("to delete it, run `orgform apply {scope}{flags}`")
}

impl Relocations {
    /// Takes out of the run each move that would stop half way, and says whether the request has changed.
    pub fn hold_back(&mut self, plan: &Plan, request: &mut Request) -> bool {
        let is_stuck = |it: &&Blocked| it.address.kind.is(&MOVE) && self.harmless.contains(&it.address.scope);
        let stuck =
            BTreeMap::from_iter(plan.blocked.iter().filter(is_stuck).map(|it| (&it.address.scope, it)));
        for (scope, blocked) in &stuck {
            let root =
                blocked.behind.as_ref().and_then(|root| plan.blocked.iter().find(|it| it.address == *root));
            let Blocked { address, block, .. } = root.unwrap_or(blocked);
            let reason = format!("{} is blocked: {}", address.local(), block.reason);
            self.refuse(request, scope, [Block::new(reason, &block.hint)]);
        }
        let is_stalled =
            |network: &&Address| plan.blocked.iter().any(|it| it.address == stage(&network.scope, "leave"));
        let spared = request.spared.len();
        request.spared.extend(self.vacated.iter().filter(is_stalled).cloned());
        !stuck.is_empty() || request.spared.len() > spared
    }

    fn refuse(&mut self, request: &mut Request, scope: &ScopeName, blocks: impl IntoIterator<Item = Block>) {
        request.scopes.remove(scope);
        self.blocked.extend(blocks.into_iter().map(|block| Blocked {
            address: Address::new(scope, &SCOPE, scope.as_str()),
            declared: Some("server".to_owned()),
            block: Block::new(format!("nothing of `{scope}` is changed, since {}", block.reason), block.hint),
            behind: None,
        }));
    }
}

impl Workspace {
    /// Adds each move to what is desired. `expanded` is what is desired so far, where that is not what the files say.
    pub(super) async fn relocate(
        &self,
        expanded: &mut Option<Desired>,
        request: &mut Request,
        records: &mut Records,
    ) -> Result<Relocations, Error> {
        settle(records);
        let mut found = Relocations::default();
        if request.destroy {
            // The parts of an old copy go with it.
            records.retain(|address, _| !(address.kind.is(&OLD_COPY) && address.name.contains('/')));
            return Ok(found);
        }
        let declared = &self.files.expanded.desired;
        if request.purpose == Purpose::Converge {
            let desired = expanded.as_ref().unwrap_or(declared);
            self.check_first_tunnel(desired, request, records).await?;
            let scopes = self.begin_moves(desired, request, records, &mut found).await?;
            if !scopes.is_empty() {
                let desired = expanded.get_or_insert_with(|| declared.clone());
                arrange(desired, records, &scopes)?;
                let last = scopes.iter().filter_map(|scope| desired.resources.get(&stage(scope, "leave")));
                found.vacated = last.flat_map(|leave| leave.outlived_by.clone()).collect();
            }
        } else {
            let copies = copies::all(records).into_iter();
            let moving = copies.filter(|it| !it.is_set_aside && request.scopes.contains(&it.address.scope));
            let unfinished = |scope: ScopeName| {
                let error = Error::new(format!("the move of `{scope}` to another server is not finished"));
                let hint = format!("run `orgform apply {scope}` first");
                (scope, error.hint(hint))
            };
            let moving = Vec::from_iter(
                BTreeSet::from_iter(moving.map(|it| it.address.scope.clone())).into_iter().map(unfinished),
            );
            if let Some((_, error)) = moving.first().filter(|_| !request.is_sweeping) {
                return Err(error.clone());
            }
            request.leave_out(moving);
        }
        found.warnings = spare(expanded.as_ref().unwrap_or(declared), request, records);
        Ok(found)
    }

    /// Puts the records as the moves need them, and gives the scopes that have any or that switch a host.
    async fn begin_moves(
        &self,
        desired: &Desired,
        request: &mut Request,
        records: &mut Records,
        found: &mut Relocations,
    ) -> Result<BTreeSet<ScopeName>, Error> {
        let mut concerned = BTreeMap::<ScopeName, Vec<&Resource>>::new();
        let is_concerned =
            |it: &&Resource| checks::suspect(it, records).is_some() || hosts::is_switching(it, records);
        for resource in desired
            .resources
            .values()
            .filter(|it| request.scopes.contains(&it.address.scope))
            .filter(is_concerned)
        {
            concerned.entry(resource.address.scope.clone()).or_default().push(resource);
        }
        let unfinished = Vec::from_iter(copies::all(records).into_iter().filter(|copy| !copy.is_set_aside));
        for scope in unfinished.iter().map(|it| &it.address.scope).filter(|it| request.covers(desired, it)) {
            concerned.entry(scope.clone()).or_default();
        }
        if concerned.is_empty() {
            return Ok(BTreeSet::new());
        }
        let coolify = self.operations().await?;
        for (name, resources) in &concerned {
            let Some(scope) = self.files.project.scopes.get(name) else { continue };
            let under_way = Vec::from_iter(
                unfinished.iter().filter(|it| it.address.scope == *name && it.destination.is_some()),
            );
            let blocks = match under_way.is_empty() {
                true => begin(scope, resources, records, &coolify).await?,
                false => Vec::from_iter(go_on(name, &under_way, desired, records).err()),
            };
            let data = records.get(&stage(name, "data")).map(|it| Notes::<MoveKind>::of(&it.notes));
            if !blocks.is_empty() {
                found.refuse(request, name, blocks);
            } else if !data.is_some_and(|it| it.flag(MOVE.is_stopping)) && !is_past_return(records, name) {
                let is_moving = |it: &OldCopy| it.address.scope == *name && it.destination.is_some();
                found.harmless.extend(copies::all(records).iter().any(is_moving).then(|| name.clone()));
            }
        }
        Ok(concerned.into_keys().filter(|scope| request.scopes.contains(scope)).collect())
    }

    /// One tunnel cannot lead to two servers, so its hosts would be down while they went from one to the other.
    async fn check_first_tunnel(
        &self,
        desired: &Desired,
        request: &Request,
        records: &Records,
    ) -> Result<(), Error> {
        let (platform, home) = (&self.files.project.platform, ScopeName::platform());
        let proxy = Address::new(&home, &PROXY, "tunnel");
        let record = records
            .get(&proxy)
            .filter(|_| desired.resources.contains_key(&proxy) && !request.scopes.is_empty());
        let (Some(record), Some(new)) = (record, tunnel_server(platform)) else { return Ok(()) };
        let is_same = Values::<OnServer>::of(&record.fields).get(ON_SERVER.server) == Some(new.as_str());
        let Some(id) = record.id.as_ref().filter(|_| !is_same) else { return Ok(()) };
        let names = [platform.name.to_string(), format!("{}.{}", *platform.name, server_label(new))];
        let tunnels = names.map(|name| Address::new(&home, &TUNNEL, name));
        let mut rules = records.iter().filter(|(address, _)| address.kind.is(&INGRESS));
        if !rules.any(|(_, rule)| tunnels.iter().any(|tunnel| rule.edges.after.contains(tunnel))) {
            return Ok(());
        }
        let old = self.operations().await?.server_name(id.as_str()).await?;
        let Some(old) = old.filter(|old| *old != new.value) else { return Ok(()) };
        Err(Error::new(format!("the platform's tunnel leads to `{old}`, and its hosts would be down while it went to `{new}`"))
            .hint(format!("set `cloudflare.tunnel.server: {old}` and give its connector `server: {old}`; `{new}` then gets a tunnel of its own")))
    }
}

/// Puts away what is to move, or gives all that keeps the scope from moving.
async fn begin(
    scope: &Scope,
    resources: &[&Resource],
    records: &mut Records,
    coolify: &Operations,
) -> Result<Vec<Block>, Error> {
    let mut movers = Vec::new();
    for resource in resources {
        movers.extend(checks::mover(resource, records, coolify).await?);
    }
    // What has neither data nor a host that must follow it is simply replaced.
    if !movers.iter().any(checks::Mover::holds_data)
        && !resources.iter().any(|it| hosts::is_switching(it, records))
    {
        return Ok(Vec::new());
    }
    let blocks = Vec::from_iter(movers.iter().filter_map(|mover| mover.obstacle(scope, records)));
    if movers.is_empty() || !blocks.is_empty() {
        return Ok(blocks);
    }
    copies::drop_stages(records, &scope.name);
    for mover in movers {
        let notes = Notes::new()
            .with(OLD_COPY.destination, mover.to.as_str())
            .with(OLD_COPY.has_served, true)
            .with(OLD_COPY.is_carried, mover.is_carried(scope));
        copies::put_away(records, &mover.resource.address, &mover.from.server, notes);
    }
    Ok(blocks)
}

/// Checks that the files still ask for the move that is under way, or takes it back if they ask for that.
fn go_on(
    scope: &ScopeName,
    moving: &[&OldCopy],
    desired: &Desired,
    records: &mut Records,
) -> Result<(), Block> {
    let wanted = |copy: &OldCopy| desired.resources.get(&copy.origin).and_then(wanted_server);
    let Some(first) = moving.iter().find(|copy| wanted(copy) != copy.destination) else {
        let mut others = desired.resources.values().filter(|it| it.address.scope == *scope);
        return match others.find(|it| checks::suspect(it, records).is_some_and(|_| it.holds_data)) {
            Some(other) => Err(Block::new(
                format!(
                    "another move is under way, and `{}` is no part of it",
                    copies::entry(&other.address)
                ),
                "finish that move first",
            )),
            None => Ok(()),
        };
    };
    let (entry, from, to) = (first.entry(), &first.server, first.destination.as_deref().unwrap_or_default());
    if is_past_return(records, scope) {
        let reason = format!("its hosts may already lead to `{to}`, where visitors may have written");
        return Err(Block::new(
            reason,
            format!("finish the move of `{entry}` to `{to}` first; it can then be moved again"),
        ));
    } else if moving.iter().any(|copy| wanted(copy).as_ref() != Some(&copy.server)) {
        let hint = format!("apply with the server `{to}` to finish that, or with `{from}` to take it back");
        return Err(Block::new(format!("`{entry}` is half way from `{from}` to `{to}`"), hint));
    }
    copies::undo_stages(records, scope);
    for copy in moving {
        copies::swap_back(records, copy);
    }
    Ok(())
}

fn arrange(desired: &mut Desired, records: &mut Records, scopes: &BTreeSet<ScopeName>) -> Result<(), Error> {
    let all = copies::all(records);
    for scope in scopes {
        let pointers = hosts::switch_last(desired, records, scope);
        let copies =
            Vec::from_iter(all.iter().filter(|copy| copy.address.scope == *scope && !copy.is_set_aside));
        if !copies.is_empty() {
            Stages { scope, copies, records, desired }.add(&pointers);
        }
    }
    desired.order = in_order(desired, &desired.resources.keys().cloned().collect());
    let places: BTreeMap<&Address, usize> = desired.order.iter().zip(0..).collect();
    let is_early = |it: &&Resource| it.edges.all().any(|needed| places.get(needed) > places.get(&it.address));
    match desired.resources.values().find(is_early) {
        Some(knot) => Err(Error::new(format!(
            "{} both needs a host that changes server, and is needed for that change",
            knot.address
        ))
        .hint("apply the other changes first, and then change the server")),
        None => Ok(()),
    }
}

/// Keeps the old copies out of the run, with their networks, unless their deletion is allowed.
fn spare(desired: &Desired, request: &mut Request, records: &mut Records) -> Vec<Warning> {
    let is_discarded = |it: &OldCopy| it.is_set_aside && request.discards.contains(&it.address);
    let (discarded, kept): (Vec<_>, Vec<_>) = copies::all(records).into_iter().partition(is_discarded);
    for (address, record) in records.iter().filter(|(address, _)| address.kind.is(&OLD_COPY)) {
        if discarded.iter().all(|copy| copy.address != *address) {
            let networks = record
                .edges
                .after
                .iter()
                .filter(|it| it.kind.is(&NETWORK) && !desired.resources.contains_key(it));
            request.spared.extend(networks.chain([address]).cloned());
        }
    }
    // A network that only an old copy is on must not keep the org in its pool.
    for (_, record) in records.iter_mut().filter(|(address, _)| request.spared.contains(address)) {
        record.edges.after.retain(|needed| !needed.kind.is(&PLACEMENT));
    }
    let is_told = |it: &&OldCopy| {
        it.holds_data && request.scopes.contains(&it.address.scope) && request.purpose == Purpose::Converge
    };
    let warning = |copy: &OldCopy| {
        let when = if copy.is_set_aside { "is kept" } else { "will be kept" };
        let message = format!("it {when}, stopped, on `{}`; {}", copy.server, deletion(&[&copy.address]));
        Warning { address: copy.address.clone(), message }
    };
    kept.iter().filter(is_told).map(warning).collect()
}
