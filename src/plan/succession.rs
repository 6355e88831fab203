//! The old goes only after its successor works.
//!
//! A changed key, host or content gives a new address, so no declared edge joins the two. Here they are
//! paired, and the deletion is put after all that the successor needs. A block or a failure then keeps the old.

use std::collections::BTreeMap;

use super::graph::{Edge, Rank};
use super::{Action, Change, Planner, Target, Work};
use crate::model::{Address, Block, Missing, Record, Ref, Resource, Role, Rule, Succession};

impl<'a> Planner<'a> {
    pub(super) fn successions(&mut self) -> Vec<Edge> {
        if self.nodes.removal.is_empty() || self.nodes.forward.is_empty() && self.inputs.request.destroy {
            return Vec::new();
        }
        self.leave_with_superseded_parents();
        let mut leaving = BTreeMap::<_, Vec<(usize, &Record)>>::new();
        for (address, &node) in &self.nodes.removal {
            let stored = self.inputs.records.get_key_value(address);
            if let Some((address, record)) =
                stored.filter(|_| self.nodes.all[node].step.action == Action::Delete)
            {
                leaving.entry((&address.scope, address.kind.name)).or_default().push((node, record));
            }
        }
        self.pair_swaps();
        let mut edges = self.displacements();
        for resource in self.inputs.request.wanted(self.inputs.desired) {
            let Some(succession) = resource.succeeds.as_deref() else { continue };
            for kind in [resource.address.kind.name].into_iter().chain(succession.also_from.iter().copied()) {
                let Some(olds) = leaving.get(&(&resource.address.scope, kind)) else { continue };
                edges.extend(self.wait_for_steps(resource, succession, olds));
                edges.extend(self.wait_for_switch(resource, succession, olds));
            }
        }
        edges
    }

    /// An object that a superseded parent holds stays in it, and goes when the parent does.
    fn leave_with_superseded_parents(&mut self) {
        let is_superseded = |parent: &Address| {
            self.nodes.forward(parent).is_some_and(|node| matches!(node.step.work, Work::Supersede { .. }))
        };
        let within = self.nodes.removal.iter().filter(|(address, _)| {
            let parent = self.inputs.records.get(address).and_then(|record| record.edges.parent.as_ref());
            address.kind.role == Role::Object && parent.is_some_and(is_superseded)
        });
        for node in Vec::from_iter(within.map(|(_, node)| *node)) {
            self.nodes.all[node].step.work = Work::Forget;
        }
    }

    /// Where exactly one new object is like some that leave, it takes their place. So the two are never
    /// there together, which for two SPF records would be as bad as having none.
    fn pair_swaps(&mut self) {
        let mut places = BTreeMap::<_, (Vec<usize>, Vec<Address>)>::new();
        for (address, &node) in self.nodes.forward.iter().chain(&self.nodes.removal) {
            if !address.kind.any_field(Rule::Displaces) {
                continue;
            }
            let (action, record) = (self.nodes.all[node].step.action, self.inputs.records.get(address));
            let value = |field: &str| match self.wanted(address) {
                Some(resource) => resource.fields.get(field)?.constant(),
                None => record?.fields.get(field).cloned(),
            };
            let values = address
                .kind
                .fields_that(Rule::Displaces)
                .map(|field| value(field).map(|value| value.expose_text()));
            let Some(values) = values.collect::<Option<Vec<_>>>() else { continue };
            let (new, old) = places.entry((address.scope.clone(), address.kind, values)).or_default();
            match action {
                Action::Create => new.push(node),
                Action::Delete => old.push(address.clone()),
                _ => {}
            }
        }
        for (new, old) in places.into_values() {
            if let [new] = new[..] {
                let waits_for = &mut self.nodes.all[new].waits_for;
                waits_for.retain(|holder| !old.contains(holder));
                waits_for.extend(old);
            }
        }
    }

    /// Where the old is in the successor's way, one request swaps the two.
    fn displacements(&mut self) -> Vec<Edge> {
        let mut edges = Vec::new();
        let nodes = &mut self.nodes;
        for (_, &new) in nodes.forward.iter().filter(|(address, _)| address.kind.any_field(Rule::Displaces)) {
            if !matches!(nodes.all[new].step.work, Work::Create) {
                continue;
            }
            for holder in std::mem::take(&mut nodes.all[new].waits_for) {
                let record =
                    self.revised.get(self.inputs.records, &holder).filter(|it| it.retiring.is_empty());
                let old = nodes.removal.get(&holder).copied().filter(|old| {
                    let old = &nodes.all[*old];
                    old.block.is_none() && old.step.shown && matches!(old.step.work, Work::Remove { .. })
                });
                let Some((old, id)) = old.zip(record.and_then(|record| record.id.clone())) else {
                    nodes.all[new].waits_for.push(holder);
                    continue;
                };
                nodes.all[new].step.displaces.push(id);
                nodes.all[old].step.work = Work::Forget;
                edges.push((Rank::Needed, new, old));
            }
        }
        edges
    }

    fn wait_for_steps(
        &self,
        new: &'a Resource,
        succession: &'a Succession,
        olds: &[(usize, &Record)],
    ) -> Vec<Edge> {
        let own = self.users_of(&new.address).filter(|user| {
            user.kind.role == Role::Deployment
                && self.wanted(user).is_some_and(|it| it.edges.parent.as_ref() == Some(&new.address))
        });
        let needs: Vec<&Address> = own.chain(&succession.with).chain([&new.address]).collect();
        let has_worked = |address: &&Address| {
            let record = self.applied(address);
            record.is_some_and(|record| address.kind.role != Role::Deployment || record.fingerprint.is_some())
        };
        if needs.iter().all(has_worked) {
            return Vec::new();
        }
        let shares = |old: &Record| {
            let declared = |field: &str| new.fields.get(field).and_then(|expr| expr.constant());
            succession.sharing.is_none_or(|field| declared(field).as_ref() == old.fields.get(field))
        };
        let steps = || needs.iter().filter_map(|needed| self.nodes.forward.get(*needed));
        let olds = olds.iter().filter(|(_, old)| shares(old));
        olds.flat_map(|(old, _)| steps().map(move |step| (Rank::Succeeded, *step, *old))).collect()
    }

    /// While the successor leads nowhere, the old stays, and so does whatever would point at the successor.
    fn wait_for_switch(
        &mut self,
        new: &Resource,
        succession: &Succession,
        olds: &[(usize, &Record)],
    ) -> Vec<Edge> {
        let Some(once) = &succession.once else { return Vec::new() };
        let Err(missing) = self.lookup(once) else { return Vec::new() };
        // One that hangs on the same switch works no better.
        let olds = olds.iter().filter(|(_, old)| !old.edges.all().any(|needed| *needed == once.address));
        let mut held: Vec<usize> = olds.map(|(node, _)| *node).collect();
        if !held.is_empty() && !succession.with.is_empty() {
            let name = new.address.name.split('/').next().unwrap_or_default();
            let follows = |node: &usize| {
                let step = &self.nodes.all[*node].step;
                step.action != Action::Create && step.changes.iter().any(|change| turns_to(change, name))
            };
            let followers = self.nodes.forward.iter().filter(|(_, node)| follows(node));
            held.extend(followers.flat_map(|(address, _)| self.nodes.settling(address)));
        }
        for node in &held {
            self.hold_back(*node, once, &missing);
        }
        let switch = self.nodes.forward.get(&once.address);
        switch
            .into_iter()
            .flat_map(|switch| held.iter().map(|node| (Rank::Succeeded, *switch, *node)))
            .collect()
    }

    fn hold_back(&mut self, node: usize, once: &Ref, missing: &Missing) {
        let node = &mut self.nodes.all[node];
        match missing {
            Missing::Blocked(block) => {
                let reason = format!("what works today stays until its successor does, and {}", block.reason);
                node.block.get_or_insert_with(|| Block::new(reason, &block.hint));
            }
            Missing::Unknown if node.step.gates.iter().any(|gate| gate.address == once.address) => {}
            Missing::Unknown => node.step.gates.push(once.clone()),
        }
    }
}

fn turns_to(change: &Change, name: &str) -> bool {
    let to = match &change.to {
        Target::Value(value) => value.expose_text(),
        Target::Unknown(expr) => expr.expose_shape().to_string(),
        Target::Absent => return false,
    };
    to.contains(name) && change.from.as_ref().is_none_or(|from| !from.expose_text().contains(name))
}
