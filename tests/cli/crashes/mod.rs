//! Whatever happens to a run, one more run leaves exactly the right objects and keys.

mod edits;
mod moves;
mod rollout;
mod signals;
mod sweep;
mod undone;
mod walks;

use serde_json::{Value, json};

use crate::support::sweep::judge;
use crate::support::{Project, eventually};

/// What can befall one write.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Mishap {
    KilledAfter,
    KilledBefore,
    ReplyLost,
    ErrorAfter,
}

const MISHAPS: [Mishap; 4] =
    [Mishap::KilledAfter, Mishap::KilledBefore, Mishap::ReplyLost, Mishap::ErrorAfter];

impl Mishap {
    fn effect(self) -> Value {
        match self {
            Self::KilledAfter => json!("hang_after"),
            Self::KilledBefore => json!("hang_before"),
            Self::ReplyLost => json!("lose_reply"),
            Self::ErrorAfter => json!({ "status_after": 500 }),
        }
    }

    /// Runs the command with the mishap at its write number `skip`, counted from 0. Gives the
    /// request that was hit, or null if the command had too few writes.
    fn befall(self, project: &Project, command: &str, skip: usize) -> Value {
        project.sandbox.fault(json!({ "writes_only": true, "skip": skip, "effect": self.effect() }));
        let hit = || project.sandbox.faults().pop().unwrap()["request"].clone();
        let mut command = project.command(command);
        let mut child =
            command.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null()).spawn().unwrap();
        if matches!(self, Self::KilledAfter | Self::KilledBefore) {
            eventually("the fault to fire", || {
                std::thread::sleep(std::time::Duration::from_millis(20));
                (child.try_wait().unwrap().is_some() || !hit().is_null()).then_some(())
            });
            child.kill().unwrap();
        }
        assert_ne!(child.wait().unwrap().code(), Some(101), "orgform panicked");
        let request = hit();
        project.sandbox.clear_faults();
        request
    }
}

/// Only its change set shows that an edit of the reference project replaces a queue.
const APPLY: &str = "apply --yes --allow-data-loss --allow-data-loss=globex/aws.stack/orders \
    --allow-data-loss=acme/aws.stack/orders";
const DESTROY: &str = "destroy --all --yes --allow-data-loss";
