//! The waves in which a plan's orgs go.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::model::ScopeName;

#[derive(Debug, Clone)]
pub struct Rollout {
    pub waves: Vec<Wave>,
    /// How many orgs may fail before no further wave is started.
    pub max_failures: usize,
    /// Whether more failures than that take back the orgs that were changed.
    pub takes_back: bool,
    /// The orgs that are to soak first, unless one of their wave has done so already. Whatever the budget, the
    /// orgs after them go only if one has taken its steps and stayed healthy.
    pub canaries: BTreeSet<ScopeName>,
}

#[derive(Debug, Clone)]
pub struct Wave {
    /// An org with no step is here only for a soak that an earlier run left owing.
    pub orgs: Vec<ScopeName>,
    pub soak: Option<Duration>,
}

impl Rollout {
    pub fn orgs(&self) -> impl Iterator<Item = &ScopeName> {
        self.waves.iter().flat_map(|wave| &wave.orgs)
    }

    pub fn soaks(&self) -> bool {
        self.waves.iter().any(|wave| wave.soak.is_some())
    }

    /// Whether it is any different from running all steps at once.
    pub fn is_staged(&self) -> bool {
        self.waves.len() > 1 || self.soaks() || self.takes_back
    }
}
