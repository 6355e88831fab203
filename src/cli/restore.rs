use super::converge::{Approval, Job, Pace, converge};
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::run::{Failure, Moment, RestoreQuestion};

/// Put a dump into a database: stop what uses it, dump what is there, restore, and start again
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform restore acme main --at 2027-01-14T03:12Z --allow-data-loss\n  \
    orgform restore demo main --from acme --allow-data-loss")]
pub struct Args {
    /// `platform` or an org's slug
    scope: ScopeName,
    /// The key of the database
    key: String,
    /// The dump's time in UTC, or the start of it; without it, the latest dump
    #[arg(long, value_name = "TIME")]
    at: Option<Moment>,
    /// Take the dump of another org's database, which has the same key unless one is given
    #[arg(long, value_name = "SCOPE[/KEY]", value_parser = scope_and_key)]
    from: Option<(ScopeName, Option<String>)>,
    /// The path of a dump in the backup storage, for one that Coolify no longer lists
    #[arg(long, value_name = "PATH", conflicts_with = "at")]
    file: Option<String>,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

fn scope_and_key(text: &str) -> Result<(ScopeName, Option<String>), &'static str> {
    let (scope, key) =
        text.split_once('/').map_or((text, None), |(scope, key)| (scope, Some(key.to_owned())));
    Ok((scope.parse().map_err(|_| "write an org's slug, such as acme or acme/main")?, key))
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let Args { scope, key, at, from, file, approval, pace } = args;
    let workspace = cx.workspace_for(std::slice::from_ref(&scope), &[]).await?;
    let request = workspace.restoration(&RestoreQuestion { scope, key, at, from, file }).await?;
    converge(cx, &workspace, Job { command: "restore", request, approval: &approval, pace: &pace }).await
}
