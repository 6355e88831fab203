use super::converge::{Approval, Job, Pace, converge};
use super::{Context, Exit};
use crate::declaration::VarOverride;
use crate::model::ScopeName;
use crate::run::Failure;

/// Run a job again, in the code that it last ran in
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform run acme jobs.migrate")]
pub struct Args {
    /// `platform` or an org's slug
    scope: ScopeName,
    /// Such as jobs.migrate
    job: String,
    /// Override a declared var, as the last apply did
    #[arg(long = "var", value_name = "[SCOPE.]NAME=VALUE")]
    vars: Vec<VarOverride>,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let workspace = cx.workspace_for(std::slice::from_ref(&args.scope), &args.vars).await?;
    let request = workspace.run_again(&args.scope, &args.job).await?;
    converge(cx, &workspace, Job { command: "run", request, approval: &args.approval, pace: &args.pace })
        .await
}
