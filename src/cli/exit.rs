//! The one place that picks the exit code.

use std::io::Write;

use crate::model::{Error, Fault};
use crate::plan::{Outcome, Plan};
use crate::report;
use crate::run::Failure;

/// Where several hold, the last listed wins.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Done,
    Blocked,
    Pending,
    Refused,
    Leased,
    Error,
    Interrupted,
}

impl Exit {
    pub fn code(self) -> i32 {
        match self {
            Self::Done => 0,
            Self::Error => 1,
            Self::Pending => 2,
            Self::Blocked => 3,
            Self::Refused => 4,
            Self::Leased => 5,
            Self::Interrupted => 130,
        }
    }

    pub(super) fn of_failure(failure: &Failure) -> Self {
        match failure {
            _ if failure.is_only(Fault::Interrupted) => Self::Interrupted,
            _ if failure.is_only(Fault::Leased) => Self::Leased,
            _ => Self::Error,
        }
    }

    /// Of a plan that is not applied.
    pub(super) fn of_plan(plan: &Plan) -> Self {
        match plan {
            _ if !plan.unread.is_empty() => Self::Error,
            _ if !plan.refusals.is_empty() => Self::Refused,
            _ if !plan.steps.is_empty() => Self::Pending,
            _ => Self::of_outcomes(plan, &[]),
        }
    }

    pub(super) fn of_outcomes(plan: &Plan, outcomes: &[Outcome]) -> Self {
        let each = outcomes.iter().map(|outcome| match outcome {
            Outcome::Done => Self::Done,
            Outcome::Blocked(_) => Self::Blocked,
            Outcome::Failed(_) | Outcome::Skipped => Self::Error,
        });
        each.fold(if plan.blocked.is_empty() { Self::Done } else { Self::Blocked }, Self::max)
    }
}

/// Bad usage is an error like any other: clap's own code, 2, would read as "changes are pending".
pub(super) fn usage(error: &clap::Error) -> Exit {
    let args: Vec<_> = std::env::args_os().collect();
    let wants_json = args.iter().any(|arg| arg == "--format=json")
        || args.windows(2).any(|pair| pair == ["--format", "json"]);
    if error.use_stderr() && wants_json {
        let text = error.render().to_string();
        let message = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
        let document = report::json::errors(&[], &[Error::new(message).hint("see `orgform --help`")]);
        let _ = writeln!(std::io::stdout(), "{document:#}");
    } else {
        let _ = error.print();
    }
    if error.use_stderr() { Exit::Error } else { Exit::Done }
}
