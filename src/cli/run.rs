use super::approval::Approval;
use super::converge::{Job, Pace, converge};
use super::selection::{self, Filter, Waves};
use super::{Context, Exit};
use crate::declaration::VarOverride;
use crate::run::Failure;

/// Run a job again, in the code that it last ran in
#[derive(clap::Args)]
#[command(override_usage = "orgform run [OPTIONS] [SCOPE]... <JOB>")]
#[command(
    after_help = "Examples:\n  orgform run acme jobs.migrate\n  orgform run --all jobs.reindex --batch 5"
)]
pub struct Args {
    /// The scopes, unless -l or --all selects them; then a job such as jobs.migrate
    #[arg(value_name = "SCOPE... JOB", required = true)]
    words: Vec<String>,
    /// Override a declared var, as the last apply did
    #[arg(long = "var", value_name = "[SCOPE.]NAME=VALUE")]
    vars: Vec<VarOverride>,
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
    let (selection, job) = args.filter.split(&args.words, true)?;
    let (workspace, request) = selection::open(cx, &selection, &args.vars).await?;
    let request = workspace.run_again(request, &job.unwrap_or_default()).await?;
    let pacing = args.waves.pacing(&selection.named);
    converge(
        cx,
        &workspace,
        Job { command: "run", request, approval: &args.approval, pace: &args.pace, pacing },
    )
    .await
}
