use super::approval::Approval;
use super::converge::{Job, Pace, converge};
use super::selection::{self, Filter, Waves};
use super::{Context, Exit};
use crate::plan::{Purpose, Request};
use crate::run::Failure;

/// Give apps, services, a database or stacks' ECS services new containers, with their settings as they are
#[derive(clap::Args)]
#[command(override_usage = "orgform restart [OPTIONS] [SCOPE[,SCOPE]...] [KEY]")]
#[command(after_help = "Examples:\n  orgform restart acme web\n  orgform restart -l plan=free worker")]
pub struct Args {
    /// The scopes, unless -l or --all selects them; then the key of an app, a service, a database or a stack,
    /// such as web or databases.main. No key means all but databases
    #[arg(value_name = "SCOPE KEY")]
    words: Vec<String>,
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
    let (selection, key) = args.filter.split(&args.words, false)?;
    let (workspace, request) = selection::open(cx, &selection, &[]).await?;
    let request = Request { purpose: Purpose::Restart(key), ..request };
    let pacing = args.waves.pacing(&selection.named);
    converge(
        cx,
        &workspace,
        Job { command: "restart", request, approval: &args.approval, pace: &args.pace, pacing },
    )
    .await
}
