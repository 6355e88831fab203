//! Load, lease, read, plan, apply. Every command that changes something goes through here.

mod actor;
mod backups;
mod bindings;
mod changed;
mod code;
mod doctor;
mod edit;
mod execute;
mod files;
mod history;
mod import;
mod inspect;
mod jobs;
mod live;
mod location;
mod logs;
mod people;
mod placement;
mod prepare;
mod promote;
mod read;
mod relocation;
mod rename;
mod repair;
mod restore;
mod rollout;
mod rotate;
mod secrecy;
mod selection;
mod soak;
mod synth;
pub mod unread;
mod workspace;

pub use backups::Backup;
pub use edit::no_record;
pub use execute::{Executed, Execution};
pub use files::Files;
pub use import::Sources;
pub use inspect::Status;
pub use live::{Health, Live, OrgHealth};
pub use location::Migration;
pub use logs::LogQuestion;
pub use prepare::Prepared;
pub use promote::Promoted;
pub use repair::Stacks;
pub use restore::{Moment, RestoreQuestion};
pub use rollout::Pacing;
pub use selection::Selection;
pub use synth::cdk_programs;
pub use workspace::{SandboxMode, Workspace, unseal};

pub use crate::kinds::Reading;
use crate::model::{Diagnostic, Error, Fault};
pub use crate::providers::DumpState;

/// Why a command stopped before its work was done.
#[derive(Debug, Default)]
pub struct Failure {
    pub diagnostics: Vec<Diagnostic>,
    pub errors: Vec<Error>,
}

impl Failure {
    /// Whether every cause is of this sort.
    pub fn is_only(&self, fault: Fault) -> bool {
        self.diagnostics.is_empty() && self.errors.iter().all(|error| error.fault == fault)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        vec![error].into()
    }
}

impl From<Vec<Error>> for Failure {
    fn from(errors: Vec<Error>) -> Self {
        Self { errors, ..Self::default() }
    }
}

impl From<Vec<Diagnostic>> for Failure {
    fn from(diagnostics: Vec<Diagnostic>) -> Self {
        Self { diagnostics, ..Self::default() }
    }
}
