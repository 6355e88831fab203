use super::converge::{Approval, Job, Pace, Terms, converge_on};
use super::question::{Question, Review};
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::run::Failure;

/// Tear scopes down in reverse order, from state, with or without their files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform destroy acme --allow-data-loss")]
pub struct Args {
    /// `platform` or an org's slug
    #[arg(value_name = "SCOPE", required_unless_present_any = ["all", "plan"])]
    scopes: Vec<ScopeName>,
    /// Every org, and then the platform
    #[arg(long, conflicts_with = "scopes")]
    all: bool,
    #[command(flatten)]
    review: Review,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let given = Question { scopes: args.scopes, destroy: true, ..Question::default() };
    let (mut question, approved) = args.review.settle(cx, given)?;
    if args.all {
        question.scopes.clear();
    }
    let workspace = cx.workspace(&question.vars).await?;
    let request = question.request(&workspace).await?;
    let job = Job { command: "destroy", request, approval: &args.approval, pace: &args.pace };
    converge_on(cx, &workspace, job, Terms { question: Some(question), approved, rollout: None }).await
}
