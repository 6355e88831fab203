use super::approval::Approval;
use super::converge::{Job, Pace, Terms, converge_on};
use super::question::{Question, Review};
use super::selection::Filter;
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::run::{Failure, Pacing};

/// Tear scopes down in reverse order, from state, with or without their files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform destroy acme --allow-data-loss")]
pub struct Args {
    /// `platform` or an org's slug
    #[arg(value_name = "SCOPE", required_unless_present_any = ["all", "labels", "plan"])]
    scopes: Vec<ScopeName>,
    #[command(flatten)]
    review: Review,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    filter: Filter,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let all = args.filter.all;
    let given = Question { scopes: args.scopes, destroy: true, filter: args.filter, ..Question::default() };
    let (mut question, approved) = args.review.settle(cx, given)?;
    if all && args.review.plan.is_some() {
        question.scopes.clear();
    }
    let workspace = question.open(cx).await?;
    let (request, pacing) = (question.request(&workspace).await?, Pacing::default());
    let job = Job { command: "destroy", request, approval: &args.approval, pace: &args.pace, pacing };
    converge_on(cx, &workspace, job, Terms { question: Some(question), approved }).await
}
