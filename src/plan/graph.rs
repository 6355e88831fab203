//! The graph of steps.
//!
//! Creates and updates follow the declared edges, which have no cycle. Deletions follow the
//! recorded edges backwards, and the two sets together can have one: an app is replaced while a
//! variable in it is removed, say. So edges are ranked, and one that would close a cycle with
//! those ranked above it is left out.

use std::collections::BTreeSet;

use petgraph::algo::{has_path_connecting, tarjan_scc};
use petgraph::graph::{DiGraph, NodeIndex};

/// From the strongest to the weakest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// Declared edges, and the two halves of a replacement.
    Needed,
    /// An object goes with its parent, or leaves a place that another takes.
    Vacated,
    /// What needs an object is deleted before it.
    Reversed,
    /// An object stays until its successor works.
    Succeeded,
    /// What merely used an object has stopped doing so.
    Released,
    /// The old half of a replacement stays for as long as it can.
    Delayed,
}

/// The first node runs before the second.
pub(super) type Edge = (Rank, usize, usize);
pub(super) type Graph = DiGraph<(), ()>;

pub(super) fn acyclic(nodes: usize, mut edges: Vec<Edge>) -> Graph {
    edges.sort_unstable();
    let mut seen = BTreeSet::new();
    edges.retain(|(_, first, second)| first != second && seen.insert((*first, *second)));
    let build = |edges: &[Edge]| {
        let mut graph = Graph::with_capacity(nodes, edges.len());
        for _ in 0..nodes {
            graph.add_node(());
        }
        graph.extend_with_edges(
            edges.iter().map(|(_, first, second)| (NodeIndex::new(*first), NodeIndex::new(*second))),
        );
        graph
    };
    // Only an edge within a knot can close a cycle, so only those need the slow check.
    let mut knot = vec![0; nodes];
    for (number, members) in tarjan_scc(&build(&edges)).into_iter().enumerate() {
        members.into_iter().for_each(|member| knot[member.index()] = number);
    }
    let (doubtful, mut safe): (Vec<Edge>, Vec<Edge>) =
        edges.into_iter().partition(|(_, first, second)| knot[*first] == knot[*second]);
    let mut knots = build(&[]);
    for (rank, first, second) in doubtful {
        let (from, to) = (NodeIndex::new(first), NodeIndex::new(second));
        if !has_path_connecting(&knots, to, from, None) {
            knots.add_edge(from, to, ());
            safe.push((rank, first, second));
        }
    }
    build(&safe)
}
