use std::num::NonZeroUsize;

use super::converge::{Approval, Job, Pace, Terms, converge_on};
use super::question::{Question, Review};
use super::{Context, Exit};
use crate::run::{Failure, Rollout};

/// Plan, ask, and bring live state in line with the files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform apply acme --yes")]
pub struct Args {
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    review: Review,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
    /// Take the orgs in waves of N, each after the one before has ended [default with --max-failures: 1]
    #[arg(long, value_name = "N")]
    batch: Option<NonZeroUsize>,
    /// Start no further wave once more than N orgs have failed [default with --batch: 0]
    #[arg(long, value_name = "N")]
    max_failures: Option<usize>,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let (question, approved) = args.review.settle(cx, args.question)?;
    let workspace = cx.workspace(&question.vars).await?;
    let request = question.request(&workspace).await?;
    let rollout = (args.batch.is_some() || args.max_failures.is_some()).then(|| Rollout {
        batch: args.batch.unwrap_or(NonZeroUsize::MIN),
        max_failures: args.max_failures.unwrap_or(0),
    });
    let job = Job { command: "apply", request, approval: &args.approval, pace: &args.pace };
    converge_on(cx, &workspace, job, Terms { question: Some(question), approved, rollout }).await
}
