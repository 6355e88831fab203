//! The edges that keep a write from opening or interrupting something too early.

use std::collections::BTreeSet;

use super::Planner;
use super::graph::{Edge, Rank};
use super::order::Nodes;
use crate::model::{Address, Block, Readiness, Role};

impl Planner<'_> {
    /// What leaves a guard is still behind it until its own step is done.
    pub(super) fn leavers_before_overrides(&self) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (address, &node) in &self.nodes.forward {
            let guards = self.wanted(address).into_iter().flat_map(|resource| &resource.overrides);
            for guard in guards.filter(|guard| *guard != address || !self.decides_alike(guard)) {
                let leaves =
                    |user: &&Address| self.wanted(user).is_none_or(|it| !it.edges.after.contains(guard));
                let leavers = self.users_of(guard).filter(leaves).flat_map(|user| self.nodes.settling(user));
                edges.extend(
                    leavers.filter(|leaver| *leaver != node).map(|leaver| (Rank::Vacated, leaver, node)),
                );
            }
        }
        edges
    }

    /// Whether each thing that the guard no longer needs gives way to one with the same fields.
    fn decides_alike(&self, guard: &Address) -> bool {
        let Some((resource, record)) = self.wanted(guard).zip(self.inputs.records.get(guard)) else {
            return false;
        };
        let (wanted, recorded) = (&resource.edges.after, &record.edges.after);
        let news = || wanted.iter().filter_map(|new| self.wanted(new));
        recorded.difference(wanted).all(|old| {
            let fields = self.inputs.records.get(old).map(|old| &old.fields);
            news().any(|new| new.address.kind == old.kind && fields == Some(&self.eval(new).known))
        })
    }

    /// Puts a write after the deployments that are not ready for it.
    pub(super) fn readiness(&mut self) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (address, node) in self.nodes.forward.clone() {
            let needs = self.wanted(&address).and_then(|resource| resource.needs_running.as_deref());
            let Some(Readiness { field, deployment }) = needs else { continue };
            let is_ready = |it: &Address| self.applied(it).map(|record| record.fields.get(field).is_some());
            let step = |it: &Address| self.nodes.forward.get(it).copied();
            if let Some(deployment) = deployment {
                // Until an app's first deployment, its hosts lead to the app whose place it takes.
                let is_predecessor = |it: &&Address| {
                    it.kind == deployment.kind && it.scope == deployment.scope && self.departs(it)
                };
                let mut predecessors = self.inputs.records.keys().filter(is_predecessor);
                let is_second =
                    is_ready(deployment).unwrap_or_else(|| predecessors.any(|it| is_ready(it) == Some(true)));
                let edge = |other| {
                    if is_second { (Rank::Vacated, node, other) } else { (Rank::Vacated, other, node) }
                };
                edges.extend(step(deployment).map(edge));
                continue;
            }
            let all =
                self.inputs.desired.resources.values().filter(|it| it.address.kind.role == Role::Deployment);
            let unready =
                all.filter(|it| it.fields.contains_key(*field) && is_ready(&it.address) == Some(false));
            let (planned, elsewhere): (Vec<_>, Vec<_>) =
                unready.map(|it| &it.address).partition(|it| step(it).is_some());
            edges.extend(planned.into_iter().filter_map(step).map(|first| (Rank::Needed, first, node)));
            if let Some(first) = elsewhere.first() {
                let hint =
                    format!("run `orgform apply {} {}`, or apply all scopes", address.scope, first.scope);
                let block = Block::new(format!("{first} must be deployed again first"), hint);
                self.nodes.all[node].block.get_or_insert(block);
            }
        }
        edges
    }

    /// A step that is blocked interrupts nothing, so nothing waits for it. Nor can it for one that must wait itself.
    pub(super) fn interruptions_first(&self, edges: &[Edge]) -> Vec<Edge> {
        let Nodes { all, forward, .. } = &self.nodes;
        let interrupts = |(address, node): &(&Address, &usize)| {
            address.kind.writes.runs_first && all[**node].block.is_none()
        };
        let needed = edges.iter().filter(|(rank, ..)| *rank == Rank::Needed);
        let mut firsts: BTreeSet<usize> = forward.iter().filter(interrupts).map(|(_, node)| *node).collect();
        if firsts.is_empty() {
            return Vec::new();
        }
        let preceded: BTreeSet<usize> = needed.map(|(_, _, second)| *second).collect();
        firsts.retain(|first| !preceded.contains(first));
        let others = (0..all.len()).filter(|node| !preceded.contains(node) && !firsts.contains(node));
        others.flat_map(|node| firsts.iter().map(move |first| (Rank::Needed, *first, node))).collect()
    }
}
