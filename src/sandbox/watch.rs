//! Visits that are repeated at every request, so that a test learns of even a moment's outage or opening.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::edge::Visit;
use super::world::World;

#[derive(Default)]
pub struct Watch {
    visits: Vec<Visit>,
    /// For each visit, the statuses that it got, each with how many requests had come before it first did.
    seen: Vec<BTreeMap<String, usize>>,
}

impl Watch {
    pub fn new(visits: Vec<Visit>) -> Self {
        Self { seen: vec![BTreeMap::new(); visits.len()], visits }
    }

    pub fn look(&mut self, world: &World, requests: usize) {
        for (visit, seen) in self.visits.iter().zip(&mut self.seen) {
            seen.entry(world.edge().visit(visit)["status"].to_string()).or_insert(requests);
        }
    }

    pub fn report(&self) -> Value {
        json!(self.seen)
    }
}
