//! What stops a step or a run, and what the user can do about it.

use super::diagnostic::suggestion;
use crate::redact;

/// Why something cannot succeed yet, and the next action. Blocked is not failed.
#[derive(Debug, Clone, PartialEq)]
pub struct Block {
    pub reason: String,
    pub hint: String,
}

impl Block {
    pub fn new(reason: impl AsRef<str>, hint: impl Into<String>) -> Self {
        Self { reason: redact::scrub(reason.as_ref()), hint: hint.into() }
    }
}

/// What an error says about the vendor's side, which decides what the executor does next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// Something may have been written, and trying again would not help. The intent stays.
    Failed,
    /// The vendor did nothing. A create that saved no checkpoint has its intent withdrawn.
    Refused,
    /// The vendor refused a create because the object is there already.
    Exists,
    /// A timeout, a 5xx or a lost reply. The executor looks, then tries again.
    Unknown,
    /// A delete was answered with a success that says nothing, so only a read can tell. No driver returns this
    /// to the engine.
    Unconfirmed,
    /// Nothing was done, because the step cannot succeed yet.
    Blocked,
    /// Blocked, for want of nothing but consent to a loss of data.
    LosesData,
    /// The user asked to stop.
    Interrupted,
    /// The same, and the request that it stopped was never sent.
    Unsent,
    /// State could not be saved, so nothing more may be sent.
    Unsaved,
    /// Another run holds the lease.
    Leased,
}

impl Fault {
    pub fn blocks(self) -> bool {
        matches!(self, Self::Blocked | Self::LosesData)
    }

    /// Whether the last request is known to have changed nothing.
    pub fn is_harmless(self) -> bool {
        matches!(self, Self::Refused | Self::Exists | Self::Unsent) || self.blocks()
    }
}

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub fault: Fault,
    /// Scrubbed of secrets. The first line stands alone; any others are detail.
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(message: impl AsRef<str>) -> Self {
        Self::of(Fault::Failed, message)
    }

    pub fn of(fault: Fault, message: impl AsRef<str>) -> Self {
        Self { fault, message: redact::scrub(message.as_ref()), hint: None }
    }

    pub fn interrupted() -> Self {
        Self::of(Fault::Interrupted, "interrupted")
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// Makes the hint a "did you mean" where a candidate is near, and otherwise leaves it.
    pub fn suggest(self, word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self { hint: suggestion(word, candidates).or(self.hint), ..self }
    }

    pub fn with_fault(mut self, fault: Fault) -> Self {
        self.fault = fault;
        self
    }

    /// Puts what was being attempted in front of the message.
    pub fn during(mut self, attempt: impl std::fmt::Display) -> Self {
        self.message = format!("{attempt}: {}", self.message);
        self
    }
}

impl From<Block> for Error {
    fn from(block: Block) -> Self {
        Self { fault: Fault::Blocked, message: block.reason, hint: Some(block.hint) }
    }
}

impl From<Error> for Block {
    fn from(error: Error) -> Self {
        Self { reason: error.message, hint: error.hint.unwrap_or_else(|| "apply again".to_owned()) }
    }
}
