use super::converge::{Approval, Job, Pace, converge};
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::plan::{Purpose, Request};
use crate::run::Failure;

/// Give apps, services, a database or stacks' ECS services new containers, with their settings as they are
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform restart acme web")]
pub struct Args {
    /// `platform` or an org's slug
    scope: ScopeName,
    /// The key of an app, a service, a database or a stack, such as web or databases.main; none means all but databases
    key: Option<String>,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let workspace = cx.workspace_for(std::slice::from_ref(&args.scope), &[]).await?;
    let scopes = workspace.select(&[args.scope]).await?;
    let request = Request { scopes, purpose: Purpose::Restart(args.key), ..Request::default() };
    converge(cx, &workspace, Job { command: "restart", request, approval: &args.approval, pace: &args.pace })
        .await
}
