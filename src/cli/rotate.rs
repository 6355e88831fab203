use super::converge::{Approval, Job, Pace, converge};
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::plan::Request;
use crate::run::Failure;

/// Replace a key, a password or a generated secret: mint, deliver, redeploy, then revoke the old one
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform rotate acme keys.search")]
pub struct Args {
    /// `platform` or an org's slug
    scope: ScopeName,
    /// Such as keys.search, secrets.cookie, auth.clients.web, buckets.media, databases.main or tunnel
    path: String,
    /// Revoke before minting, for a leaked key; its users fail until they are redeployed
    #[arg(long)]
    revoke_first: bool,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let workspace = cx.workspace_for(std::slice::from_ref(&args.scope), &[]).await?;
    let request =
        Request { revoke_first: args.revoke_first, ..workspace.rotation(&args.scope, &args.path).await? };
    workspace.check_reachable_without(&request)?;
    converge(cx, &workspace, Job { command: "rotate", request, approval: &args.approval, pace: &args.pace })
        .await
}
