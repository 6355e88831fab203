use serde_json::json;

use super::selection::{Filter, open_for_labels};
use super::{Context, Exit};
use crate::model::{Address, ScopeName, TrialStage};
use crate::report::json::FORMAT;
use crate::report::style::{BOLD, CAREFUL, clean, count, hanging, paint};
use crate::run::{Failure, Status};

/// Show each scope's release, last run and unfinished work from state, or with --live what is down
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform status acme\n  orgform status --live")]
pub struct Args {
    /// `platform` or an org's slug; none means all
    #[arg(value_name = "SCOPE")]
    scopes: Vec<ScopeName>,
    /// Ask the vendors about containers, URLs, backups and the tunnel; exit 2 if any is unhealthy. It lists the healthy orgs only with --all
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    filter: Filter,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let selection = args.filter.of(&args.scopes);
    let workspace = open_for_labels(cx, &selection).await?;
    let scopes = workspace.choose(&selection).await?;
    if args.live {
        return Ok(super::live::show(workspace.live(&scopes).await?, args.filter.all, cx));
    }
    let statuses = workspace.status(&scopes).await?;
    cx.result(
        || statuses.iter().map(|status| text(status, cx.width())).collect(),
        || json!({ "format": FORMAT, "scopes": statuses }),
    );
    Ok(Exit::Done)
}

fn text(status: &Status, width: Option<usize>) -> String {
    let mut facts = vec![match &status.last_run {
        Some(run) => format!("last {} {:.0}, {}", clean(&run.command), run.at, run.ending.as_str()),
        None if let Some(to) = &status.renamed_to => format!("renamed to {to}"),
        None => "never applied".to_owned(),
    }];
    facts.extend(status.release.as_ref().map(|it| format!("release {} ({})", it.number, clean(&it.label))));
    facts.extend((status.lifecycle != "active").then(|| status.lifecycle.to_owned()));
    facts.extend(status.rollout.map(|stage| {
        match stage {
            TrialStage::Owed => "it has yet to pass its wave of a rollout",
            TrialStage::Passed => "it has passed its wave of a rollout that has not ended",
            TrialStage::TakingBack => "the next apply rolls it back",
        }
        .to_owned()
    }));
    facts.push(count(status.resources, "resource"));
    facts.extend(status.protected.then(|| "protected".to_owned()));
    facts.extend((!status.declared && status.resources > 0).then(|| "its file is gone".to_owned()));
    let line = |word: &str, address: &Address, meaning: &str| {
        let lead = format!("  {} ", paint(CAREFUL, format!("{word:11}")));
        let name = if address.scope == status.scope { address.local() } else { address.to_string() };
        hanging(&lead, &clean(&format!("{name}: {meaning}")), 14, width)
    };
    let unfinished = status.unfinished.iter().map(|each| line(each.phase, &each.address, each.meaning));
    let holds = status.holds.iter().map(|hold| line("held", &hold.address, &hold.describe()));
    let repairs = status.repairs.iter().map(|each| {
        let names = each.resources.join(", ");
        let (word, meaning) = match &each.id {
            Some(id) => {
                ("repairing", format!("the repair of {names} goes on with `orgform drift resume {id}`"))
            }
            None => (
                "suspect",
                format!("an update did not find {names}; run `orgform drift repair {}`", status.scope),
            ),
        };
        line(word, &each.address, &meaning)
    });
    let lines: String = unfinished.chain(holds).chain(repairs).collect();
    hanging(&(paint(BOLD, &status.scope) + ": "), &facts.join("; "), 4, width) + &lines
}
