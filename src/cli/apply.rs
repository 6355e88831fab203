use super::approval::{Allowed, Approval};
use super::converge::{Job, Pace, Terms, converge_on};
use super::question::{Question, Review};
use super::selection::Waves;
use super::{Context, Exit};
use crate::run::Failure;

/// Plan, ask, and bring live state in line with the files
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform apply acme --yes\n  orgform apply -l ring=canary")]
pub struct Args {
    #[command(flatten)]
    review: Review,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    question: Question,
    #[command(flatten)]
    waves: Waves,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let (mut question, approved) = args.review.settle(cx, args.question)?;
    let workspace = question.open(cx).await?;
    let (mut request, pacing) = (question.request(&workspace).await?, args.waves.pacing(&question.scopes));
    // An approved plan has no step for an old copy or a former member's account, so none is added to it.
    request.discards = args.approval.named_losses().into_iter().filter(|_| approved.is_none()).collect();
    request.has_consent = approved.is_none() && args.approval.allow_data_loss.contains(&Allowed::Shown);
    let job = Job { command: "apply", request, approval: &args.approval, pace: &args.pace, pacing };
    converge_on(cx, &workspace, job, Terms { question: Some(question), approved }).await
}
