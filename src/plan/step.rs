//! A plan, as data. The same value feeds the reports and the executor.

use std::collections::{BTreeMap, BTreeSet};

use super::{Change, RevisedRecords};
use crate::model::{Address, Block, Error, Loss, Object, Ref, RemoteId, ScopeName};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// In an order in which they can run.
    pub steps: Vec<Step>,
    pub blocked: Vec<Blocked>,
    /// Each read that failed, with the scopes that it was for. What it was about has no step.
    pub unread: Vec<(BTreeSet<ScopeName>, Error)>,
    pub kept: Vec<Kept>,
    pub warnings: Vec<Warning>,
    /// Why the plan may not be applied at all.
    pub refusals: Vec<Block>,
    /// Scopes in which no consent allows a loss of data.
    pub protected: BTreeSet<ScopeName>,
    /// How the records that the apply starts from differ from those that were planned with.
    pub revised: RevisedRecords,
    /// Outputs that are not to be had yet.
    pub withheld: BTreeMap<Address, BTreeMap<String, Block>>,
    pub deliveries: Vec<Delivery>,
}

impl Plan {
    /// The steps that users see, with their places in [`Self::steps`].
    pub fn shown(&self) -> impl Iterator<Item = (usize, &Step)> {
        self.steps.iter().enumerate().filter(|(_, step)| step.shown)
    }

    pub fn losses(&self) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(|step| step.shown && step.data_loss == Some(true))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    Adopt,
    Recover,
    Move,
    Forget,
    Run,
    Deploy,
    Stop,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Adopt => "adopt",
            Self::Recover => "recover",
            Self::Move => "move",
            Self::Forget => "forget",
            Self::Run => "run",
            Self::Deploy => "deploy",
            Self::Stop => "stop",
        }
    }
}

/// What the executor does for a step.
#[derive(Debug, Clone)]
pub enum Work {
    Create,
    /// Creates a successor, and leaves the present object retiring. Where only values that were
    /// unknown called for that and they turn out the same, `unless_same` is updated instead.
    Supersede {
        unless_same: Option<Box<Object>>,
    },
    Update {
        live: Box<Object>,
        forced: bool,
    },
    /// Deletes the object with all that is retiring, and drops the record.
    Remove {
        superseded: bool,
    },
    /// Deletes what is retiring.
    Retire,
    /// Drops the record and sends nothing.
    Forget,
}

#[derive(Debug, Clone)]
pub struct Step {
    pub address: Address,
    pub action: Action,
    pub work: Work,
    /// A replacement is two steps at one address, of which only the create is shown.
    pub shown: bool,
    /// Earlier places in [`Plan::steps`].
    pub after: Vec<usize>,
    pub changes: Vec<Change>,
    /// Why, where the changes do not say.
    pub reason: Option<String>,
    /// `None` where only the vendor can tell.
    pub data_loss: Option<bool>,
    /// What an update loses.
    pub losses: Vec<Loss>,
    /// Outputs that must be there when it runs, or else it is blocked.
    pub gates: Vec<Ref>,
    /// For a create: the objects that go in the same request.
    pub displaces: Vec<RemoteId>,
    /// The declared field that this serves.
    pub declared: Option<String>,
}

impl Step {
    pub(super) fn new(address: &Address, action: Action, work: Work) -> Self {
        Self {
            address: address.clone(),
            action,
            work,
            shown: true,
            after: Vec::new(),
            changes: Vec::new(),
            reason: None,
            data_loss: Some(false),
            losses: Vec::new(),
            gates: Vec::new(),
            displaces: Vec::new(),
            declared: None,
        }
    }

    pub(super) fn because(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }
}

#[derive(Debug, Clone)]
pub struct Blocked {
    pub address: Address,
    pub declared: Option<String>,
    pub block: Block,
    /// The resource at the root of the block, where that is another.
    pub behind: Option<Address>,
}

#[derive(Debug, Clone)]
pub struct Kept {
    pub address: Address,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub struct Warning {
    pub address: Address,
    pub message: String,
}

/// A key counts as delivered once these steps are done.
#[derive(Debug, Clone)]
pub struct Delivery {
    pub key: Address,
    pub after: Vec<usize>,
}
