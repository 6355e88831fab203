use super::approval::Approval;
use super::converge::{Job, Pace, converge};
use super::{Context, Exit};
use crate::kinds::zitadel::OWNER;
use crate::model::ScopeName;
use crate::run::{Failure, Pacing, Selection};

/// Mail an invitation again, which voids the earlier one
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform invite acme\n  orgform invite acme finance")]
pub struct Args {
    /// An org, or `platform`
    scope: ScopeName,
    /// The key of one of `auth.members`
    #[arg(default_value = OWNER)]
    key: String,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let selection = Selection { named: vec![args.scope.clone()], ..Selection::default() };
    let (workspace, request) = super::selection::open(cx, &selection, &[]).await?;
    let request = workspace.invitation(request, &args.scope, &args.key).await?;
    let job = Job {
        command: "invite",
        request,
        approval: &args.approval,
        pace: &args.pace,
        pacing: Pacing::default(),
    };
    converge(cx, &workspace, job).await
}
