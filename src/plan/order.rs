//! Joins the steps into one graph, spreads blocks along it, and lists what can run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::graph::NodeIndex;

use super::graph::{Edge, Graph, Rank, acyclic};
use super::outlook::Outlook;
use super::{Action, Blocked, Delivery, Plan, Planner, Step, Work};
use crate::model::{Address, Block, Phase, Role};

pub(super) struct Node {
    pub step: Step,
    pub block: Option<Block>,
    /// The resource at the root of the block, where that is another.
    pub behind: Option<Address>,
    /// Resources whose objects must be out of the way first.
    pub waits_for: Vec<Address>,
}

impl Node {
    pub fn new(step: Step) -> Self {
        Self { step, block: None, behind: None, waits_for: Vec::new() }
    }

    pub fn blocked(step: Step, block: Block) -> Self {
        Self { block: Some(block), ..Self::new(step) }
    }
}

/// An address has at most one node of each sort.
#[derive(Default)]
pub(super) struct Nodes {
    pub all: Vec<Node>,
    pub forward: BTreeMap<Address, usize>,
    pub removal: BTreeMap<Address, usize>,
    retirement: BTreeMap<Address, usize>,
}

impl Nodes {
    pub fn add_forward(&mut self, node: Node) {
        self.forward.insert(node.step.address.clone(), self.all.len());
        self.all.push(node);
    }

    pub fn add_removal(&mut self, node: Node) {
        self.removal.insert(node.step.address.clone(), self.all.len());
        self.all.push(node);
    }

    pub fn add_retirement(&mut self, node: Node) {
        self.retirement.insert(node.step.address.clone(), self.all.len());
        self.all.push(node);
    }

    pub fn forward(&self, address: &Address) -> Option<&Node> {
        self.all.get(*self.forward.get(address)?)
    }

    /// The steps that make an address as declared, or take it away.
    pub fn settling(&self, address: &Address) -> impl Iterator<Item = usize> {
        self.forward.get(address).into_iter().chain(self.removal.get(address)).copied()
    }
}

impl Planner<'_> {
    pub(super) fn into_plan(mut self) -> Plan {
        let mut edges = self.successions();
        self.ration();
        edges.extend(self.forward_edges());
        let riders = self.riders();
        edges.extend(self.removal_edges(&riders));
        edges.extend(self.retirement_edges());
        edges.extend(self.orgs_before_platform(&edges));
        for rider in riders.keys().filter_map(|rider| self.nodes.removal.get(rider)) {
            self.nodes.all[*rider].step.work = Work::Forget;
        }
        edges.extend(self.leavers_before_overrides());
        edges.extend(self.readiness());
        edges.extend(self.interruptions_first(&edges));
        let graph = acyclic(self.nodes.all.len(), edges);
        self.spread_blocks(&graph, &riders);

        let order = self.listing(&graph);
        let runnable = order.iter().filter(|node| self.nodes.all[**node].block.is_none());
        let places: BTreeMap<usize, usize> =
            runnable.enumerate().map(|(place, node)| (*node, place)).collect();
        let mut plan = Plan { deliveries: self.deliveries(&places), ..Plan::default() };
        let mut listed = BTreeSet::new();
        for index in order {
            let Node { step, block, behind, .. } = &self.nodes.all[index];
            let Some(block) = block.clone() else {
                let before = graph.neighbors_directed(NodeIndex::new(index), Incoming);
                let after: BTreeSet<usize> =
                    before.filter_map(|node| places.get(&node.index()).copied()).collect();
                plan.steps.push(Step { after: after.into_iter().collect(), ..step.clone() });
                continue;
            };
            // A hidden retirement is blocked only by what is reported anyway, unless the block is its own.
            let worth_saying = step.shown || behind.is_none();
            if worth_saying && listed.insert(&step.address) {
                let declared = self.wanted(&step.address).map(|resource| resource.declared.clone());
                plan.blocked.push(Blocked {
                    address: step.address.clone(),
                    declared,
                    block,
                    behind: behind.clone(),
                });
            }
        }
        plan.protected = self.protected();
        plan.refusals = self.refusals(&plan);
        for (address, outlook) in self.outlook {
            if let Outlook::Present(present) = outlook
                && !present.withheld.is_empty()
            {
                plan.withheld.insert(address.clone(), present.withheld);
            }
        }
        Plan { revised: self.revised, kept: self.kept, warnings: self.warnings, ..plan }
    }

    /// A resource with no step passes on the need for what it needs, but not for the values that it took.
    fn forward_edges(&self) -> Vec<Edge> {
        let Nodes { all, forward, removal, .. } = &self.nodes;
        let mut edges = Vec::new();
        if forward.is_empty() {
            return edges;
        }
        let mut pending = HashMap::<&Address, BTreeSet<usize>>::new();
        for resource in self.inputs.request.wanted(self.inputs.desired) {
            let address = &resource.address;
            let mut needs: BTreeSet<usize> = resource
                .edges
                .structural()
                .filter_map(|needed| pending.get(needed))
                .flatten()
                .copied()
                .collect();
            let Some(&node) = forward.get(address) else {
                pending.insert(address, needs);
                continue;
            };
            pending.insert(address, BTreeSet::from([node]));
            let used = resource.edges.uses.iter().filter(|used| !resource.outlived_by.contains(used));
            needs.extend(used.filter_map(|used| forward.get(used)));
            edges.extend(needs.iter().map(|needed| (Rank::Needed, *needed, node)));
            let outliving = resource.outlived_by.iter().filter(|it| !forward.contains_key(it));
            edges
                .extend(outliving.filter_map(|it| removal.get(it)).map(|gone| (Rank::Released, node, *gone)));
            if let Some(&old) = removal.get(address) {
                edges.push((Rank::Needed, old, node));
                edges.extend(needs.iter().map(|needed| (Rank::Delayed, *needed, old)));
            }
            for holder in &all[node].waits_for {
                let leaving =
                    removal.get(holder).or(self.nodes.retirement.get(holder)).or(forward.get(holder));
                edges.extend(leaving.map(|leaving| (Rank::Vacated, *leaving, node)));
            }
        }
        edges
    }

    /// The objects that go with a parent, each with the outermost one that is deleted.
    fn riders(&self) -> BTreeMap<Address, usize> {
        let deleted = |address: &Address| {
            let node = *self.nodes.removal.get(address)?;
            matches!(self.nodes.all[node].step.work, Work::Remove { .. }).then_some(node)
        };
        let parent = |address: &&Address| self.inputs.records.get(*address)?.edges.parent.as_ref();
        let outermost = |address: &Address| {
            let ancestors = std::iter::successors(parent(&address), parent).take(self.nodes.removal.len());
            ancestors.map_while(deleted).last()
        };
        self.nodes.removal.keys().filter_map(|address| Some((address.clone(), outermost(address)?))).collect()
    }

    fn removal_edges(&self, riders: &BTreeMap<Address, usize>) -> Vec<Edge> {
        let Nodes { forward, removal, .. } = &self.nodes;
        let mut edges = Vec::new();
        for (address, &node) in removal {
            let carrier = riders.get(address).copied();
            edges.extend(carrier.map(|carrier| (Rank::Vacated, carrier, node)));
            let deletion = carrier.unwrap_or(node);
            let replaced = forward.contains_key(address);
            for user in self.users_of(address).filter(|user| riders.get(user) != Some(&deletion)) {
                let Some(recorded) = self.inputs.records.get(user).map(|record| &record.edges) else {
                    continue;
                };
                if self.inputs.request.destroy && user.scope.is_platform() && !address.scope.is_platform() {
                    continue;
                }
                let needs = recorded.structural().any(|needed| needed == address);
                match (removal.get(user), forward.get(user)) {
                    (Some(&gone), _) => {
                        edges.push((if needs { Rank::Reversed } else { Rank::Released }, gone, deletion))
                    }
                    (None, Some(&deploy)) if recorded.fed_by.contains(address) => {
                        edges.push((Rank::Vacated, node, deploy))
                    }
                    (None, Some(&update)) if !replaced => edges.push((Rank::Released, update, deletion)),
                    (None, _) => {}
                }
                edges.extend(
                    self.nodes.retirement.get(user).map(|&retired| (Rank::Released, retired, deletion)),
                );
            }
        }
        edges
    }

    fn retirement_edges(&self) -> Vec<Edge> {
        let mut edges = Vec::new();
        for (address, &node) in &self.nodes.retirement {
            edges.extend(self.nodes.settling(address).map(|own| (Rank::Needed, own, node)));
            let users = self.users_of(address).flat_map(|user| self.nodes.settling(user));
            edges.extend(users.map(|user| (Rank::Reversed, user, node)));
            let older = self.users_of(address).filter_map(|user| self.nodes.retirement.get(user));
            edges.extend(older.map(|user| (Rank::Released, *user, node)));
            // Deleting needs the service to be reachable, just as creating does.
            let needs = self.wanted(address).into_iter().flat_map(|resource| resource.edges.all());
            edges.extend(
                needs
                    .filter_map(|needed| self.nodes.forward.get(needed))
                    .map(|needed| (Rank::Needed, *needed, node)),
            );
        }
        edges
    }

    /// Ties the platform's first steps to the orgs' last.
    fn orgs_before_platform(&self, edges: &[Edge]) -> Vec<Edge> {
        if !self.inputs.request.destroy {
            return Vec::new();
        }
        let is_platform = |node: &usize| self.nodes.all[*node].step.address.scope.is_platform();
        let within = || edges.iter().filter(|(_, first, second)| is_platform(first) == is_platform(second));
        let preceded: BTreeSet<usize> = within().map(|(_, _, second)| *second).collect();
        let followed: BTreeSet<usize> = within().map(|(_, first, _)| *first).collect();
        let (platform, orgs): (Vec<usize>, Vec<usize>) = (0..self.nodes.all.len()).partition(is_platform);
        let firsts: Vec<usize> = platform.into_iter().filter(|node| !preceded.contains(node)).collect();
        let lasts = orgs.into_iter().filter(|node| !followed.contains(node));
        lasts.flat_map(|last| firsts.iter().map(move |first| (Rank::Released, last, *first))).collect()
    }

    /// A block stops what comes after it. It also stops the deletion that would have made way for
    /// the blocked step, or taken the blocked object along.
    fn spread_blocks(&mut self, graph: &Graph, riders: &BTreeMap<Address, usize>) {
        let Nodes { all, forward, removal, .. } = &mut self.nodes;
        let mut pending: Vec<usize> =
            (0..all.len()).rev().filter(|node| all[*node].block.is_some()).collect();
        while let Some(index) = pending.pop() {
            let Node { step, block: Some(block), behind, .. } = &all[index] else { continue };
            let (address, block) = (step.address.clone(), block.clone());
            let root = behind.clone().unwrap_or_else(|| address.clone());
            let is_forward = forward.get(&address) == Some(&index);
            let earlier = if is_forward { removal.get(&address) } else { riders.get(&address) };
            let later = graph.neighbors_directed(NodeIndex::new(index), Outgoing).map(NodeIndex::index);
            for next in later.chain(earlier.copied()) {
                let node = &mut all[next];
                if node.block.is_some() {
                    continue;
                }
                node.behind = (node.step.address != root).then(|| root.clone());
                let waiting = |root: &Address| {
                    Block::new(format!("it waits for {root}, which is blocked"), &block.hint)
                };
                node.block = Some(node.behind.as_ref().map_or_else(|| block.clone(), waiting));
                pending.push(next);
            }
        }
    }

    /// An order in which the steps can run that keeps each scope, and each kind, together where it can.
    fn listing(&self, graph: &Graph) -> Vec<usize> {
        let entry = |node: NodeIndex| {
            let Step { address, action, .. } = &self.nodes.all[node.index()].step;
            let scope = (self.inputs.request.destroy && address.scope.is_platform(), &address.scope);
            Reverse((scope, *action == Action::Deploy, address, node))
        };
        let mut waiting: Vec<usize> =
            graph.node_indices().map(|node| graph.neighbors_directed(node, Incoming).count()).collect();
        let mut ready: BinaryHeap<_> = graph.externals(Incoming).map(entry).collect();
        let mut order = Vec::new();
        while let Some(Reverse((.., node))) = ready.pop() {
            order.push(node.index());
            for next in graph.neighbors_directed(node, Outgoing) {
                waiting[next.index()] -= 1;
                if waiting[next.index()] == 0 {
                    ready.push(entry(next));
                }
            }
        }
        order
    }

    /// The keys whose every consumer this plan can confirm.
    fn deliveries(&self, places: &BTreeMap<usize, usize>) -> Vec<Delivery> {
        let keys = self
            .inputs
            .desired
            .resources
            .keys()
            .filter(|key| key.kind.role == Role::Key && self.wanted(key).is_some());
        let delivery = |key: &Address| {
            let undelivered =
                self.inputs.records.get(key).is_some_and(|record| record.phase == Phase::Undelivered);
            let pending = undelivered || self.nodes.forward.contains_key(key);
            let involved =
                self.users_of(key).flat_map(|user| self.nodes.settling(user)).chain(self.nodes.settling(key));
            let after: Option<Vec<usize>> = involved.map(|node| places.get(&node).copied()).collect();
            let after = after.filter(|_| pending && self.used_elsewhere(key).is_none())?;
            Some(Delivery { key: key.clone(), after })
        };
        keys.filter_map(delivery).collect()
    }
}
