use super::approval::Approval;
use super::converge::{Job, Pace, converge};
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::run::{Failure, Files, Moment, Pacing, Reading, RestoreQuestion};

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
    #[arg(long, value_name = "[ENVIRONMENT:]SCOPE[/KEY]", value_parser = source)]
    from: Option<Source>,
    /// The path of a dump in the backup storage, for one that Coolify no longer lists
    #[arg(long, value_name = "PATH", conflicts_with = "at")]
    file: Option<String>,
    #[command(flatten)]
    approval: Approval,
    #[command(flatten)]
    pace: Pace,
}

#[derive(Clone)]
struct Source {
    environment: Option<String>,
    scope: ScopeName,
    key: Option<String>,
}

fn source(text: &str) -> Result<Source, &'static str> {
    let (environment, rest) =
        text.split_once(':').map_or((None, text), |(name, rest)| (Some(name.to_owned()), rest));
    let (scope, key) =
        rest.split_once('/').map_or((rest, None), |(scope, key)| (scope, Some(key.to_owned())));
    let scope =
        scope.parse().map_err(|_| "write an org's slug, such as acme, acme/main or production:acme")?;
    Ok(Source { environment, scope, key })
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let Args { scope, key, at, from, file, approval, pace } = args;
    let workspace = cx.workspace_for(|org| *org == scope, &[]).await?;
    let other = match from.as_ref().and_then(|from| from.environment.as_deref()) {
        environment @ Some(_) => {
            let reading = Reading { environment, only: Some(&|_| false), ..Reading::default() };
            Some(cx.open(Files::load_for(&cx.globals.dir, reading)?).await?)
        }
        None => None,
    };
    let (from, source) = (from.map(|from| (from.scope, from.key)), other.as_ref().unwrap_or(&workspace));
    let request = workspace.restoration(&RestoreQuestion { scope, key, at, from, source, file }).await?;
    let job = Job {
        command: "restore",
        request,
        approval: &approval,
        pace: &pace,
        pacing: Pacing { skips_soak: true, ..Pacing::default() },
    };
    converge(cx, &workspace, job).await
}
