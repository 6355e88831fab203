//! The declared resources as a drawing. An arrow runs from what comes first to what waits for it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::json::FORMAT;
use super::style::clean;
use crate::model::{Address, Desired, ScopeName};

pub struct Graph<'a> {
    /// Each node with its number, and the edges between them.
    nodes: BTreeMap<&'a Address, usize>,
    edges: BTreeSet<(&'a Address, &'a Address)>,
}

impl<'a> Graph<'a> {
    /// The resources of `scopes`, and those elsewhere that they wait for.
    pub fn new(desired: &'a Desired, scopes: &[ScopeName]) -> Self {
        let scopes = BTreeSet::from_iter(scopes);
        let chosen = || desired.resources.values().filter(|each| scopes.contains(&each.address.scope));
        let mut edges = BTreeSet::new();
        for resource in chosen() {
            // An arrow that a path of two already implies would only add clutter.
            let direct = || resource.edges.all().filter_map(|needed| desired.resources.get(needed));
            let drawn = direct().filter(|needed| scopes.contains(&needed.address.scope));
            let implied: BTreeSet<&Address> = drawn.flat_map(|needed| needed.edges.all()).collect();
            let needed = direct().map(|needed| &needed.address).filter(|needed| !implied.contains(needed));
            edges.extend(needed.map(|needed| (needed, &resource.address)));
        }
        let addresses: BTreeSet<&Address> =
            chosen().map(|each| &each.address).chain(edges.iter().map(|(first, _)| *first)).collect();
        Self { nodes: addresses.into_iter().zip(0..).collect(), edges }
    }

    pub fn mermaid(&self) -> String {
        // Mermaid reads Markdown and HTML in a label, so all but the plainest characters are entities.
        let label = |text: &str| -> String {
            let plain = |c: char| c.is_alphanumeric() || "./-:".contains(c);
            text.chars()
                .map(|c| if plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
                .collect()
        };
        let node = |number, address: &Address| format!("    n{number}[\"{}\"]\n", label(&address.local()));
        let scopes = self.by_scope(node, |number, scope, nodes| {
            format!("  subgraph s{number}[\"{scope}\"]\n{nodes}  end\n")
        });
        format!(
            "flowchart LR\n{scopes}{}",
            self.arrows(|first, second| format!("  n{first} --> n{second}\n"))
        )
    }

    pub fn dot(&self) -> String {
        let node = |number, address: &Address| {
            format!("    n{number} [label={}];\n", Json::from(clean(&address.local())))
        };
        let scopes = self.by_scope(node, |number, scope, nodes| {
            format!("  subgraph cluster_{number} {{\n    label=\"{scope}\";\n{nodes}  }}\n")
        });
        let arrows = self.arrows(|first, second| format!("  n{first} -> n{second};\n"));
        format!("digraph orgform {{\n  rankdir=LR;\n  node [shape=box];\n{scopes}{arrows}}}\n")
    }

    pub fn json(&self) -> Json {
        let edges: Json =
            self.edges.iter().map(|(first, second)| json!({ "from": first, "to": second })).collect();
        json!({ "format": FORMAT, "nodes": self.nodes.keys().collect::<Vec<_>>(), "edges": edges })
    }

    fn by_scope(
        &self,
        node: impl Fn(usize, &Address) -> String,
        group: impl Fn(usize, &ScopeName, String) -> String,
    ) -> String {
        let mut scopes = BTreeMap::<&ScopeName, String>::new();
        for (address, number) in &self.nodes {
            *scopes.entry(&address.scope).or_default() += &node(*number, address);
        }
        scopes.into_iter().enumerate().map(|(number, (scope, nodes))| group(number, scope, nodes)).collect()
    }

    fn arrows(&self, arrow: impl Fn(usize, usize) -> String) -> String {
        self.edges
            .iter()
            .filter_map(|(first, second)| Some(arrow(*self.nodes.get(first)?, *self.nodes.get(second)?)))
            .collect()
    }
}
