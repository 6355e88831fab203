use serde_json::json;

use super::{Context, Exit};
use crate::model::ScopeName;
use crate::report::json::FORMAT;
use crate::report::style::clean;
use crate::run::{Failure, LogQuestion};

/// Show what an app, a service or a database has written, with secrets masked
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform logs acme worker --tail 100\n  orgform logs acme web --deploy")]
pub struct Args {
    /// `platform` or an org's slug
    scope: ScopeName,
    /// Such as web or databases.main; for one container of a service, KEY.CONTAINER
    key: String,
    /// How many of the last lines to show
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=10_000))]
    tail: u16,
    /// Go on showing new lines until Ctrl-C, or until the deployment ends
    #[arg(long, short)]
    follow: bool,
    /// Show the log of the app's latest deployment
    #[arg(long)]
    deploy: bool,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let Args { scope, key, tail, follow, deploy } = &args;
    let question = LogQuestion { scope, key, tail: usize::from(*tail), follow: *follow, deploy: *deploy };
    let show = |lines: Vec<String>| match cx.wants_json() {
        true if *follow => lines.iter().for_each(|line| cx.print(&format!("{}\n", json!({ "line": line })))),
        _ if *follow && lines.is_empty() => {}
        _ => cx.data(
            || {
                lines
                    .iter()
                    .map(|line| {
                        clean(&anstream::adapter::strip_str(line).to_string().replace('\t', "    ")) + "\n"
                    })
                    .collect()
            },
            || json!({ "format": FORMAT, "lines": lines }),
        ),
    };
    cx.workspace_for(|_| false, &[]).await?.logs(&question, show).await?;
    Ok(Exit::Done)
}
