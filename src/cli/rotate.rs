use super::approval::Approval;
use super::converge::{Job, Pace, converge};
use super::selection::{self, Filter, Waves};
use super::{Context, Exit};
use crate::plan::Request;
use crate::run::Failure;

/// Replace a key, a password or a generated secret: mint, deliver, redeploy, then revoke the old one
#[derive(clap::Args)]
#[command(override_usage = "orgform rotate [OPTIONS] [SCOPE]... <PATH>")]
#[command(
    after_help = "Examples:\n  orgform rotate acme keys.search\n  orgform rotate --all secrets.session --batch 5"
)]
pub struct Args {
    /// The scopes, unless -l or --all selects them; then a path such as keys.search, secrets.cookie,
    /// auth.clients.web, buckets.media, databases.main or tunnel
    #[arg(value_name = "SCOPE... PATH", required = true)]
    words: Vec<String>,
    /// Revoke before minting, for a leaked key; its users fail until they are redeployed
    #[arg(long)]
    revoke_first: bool,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    waves: Waves,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let (selection, path) = args.filter.split(&args.words, true)?;
    let (workspace, request) = selection::open(cx, &selection, &[]).await?;
    let request = Request { revoke_first: args.revoke_first, ..request };
    let request = workspace.rotation(request, &path.unwrap_or_default()).await?;
    workspace.check_reachable_without(&request)?;
    let pacing = args.waves.pacing(&selection.named);
    converge(
        cx,
        &workspace,
        Job { command: "rotate", request, approval: &args.approval, pace: &args.pace, pacing },
    )
    .await
}
