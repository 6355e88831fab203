use std::collections::BTreeMap;

use serde_json::json;

use super::approval::Approval;
use super::converge::{Job, Pace, converge};
use super::selection::{self, Filter, Waves};
use super::{Context, Exit};
use crate::declaration::VarOverride;
use crate::model::{Error, Hold, Image, ScopeName};
use crate::plan::{Purpose, Request, Rollback};
use crate::report::json::FORMAT;
use crate::report::style::clean;
use crate::run::Failure;

/// Go back to the images and commits of an earlier release, and hold them against the next apply
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform rollback acme\n  orgform rollback acme --image api=1.4.2\n  \
    orgform rollback --all --from 2.1.0")]
pub struct Args {
    /// `platform` or an org's slug, unless -l or --all selects them
    #[arg(value_name = "SCOPE", value_delimiter = ',')]
    scopes: Vec<ScopeName>,
    /// Only the scopes that run this tag or commit, each to its last healthy release without it
    #[arg(long, value_name = "VERSION", conflicts_with_all = ["to", "images", "release"])]
    from: Option<String>,
    /// The release's number; without it, the last wholly healthy one before what runs
    #[arg(long, value_name = "N", conflicts_with = "images")]
    to: Option<u32>,
    /// An exact tag for a key of `images`, an app, a stack or STACK.PARAMETER
    #[arg(long = "image", value_name = "KEY=TAG", value_parser = key_and_tag)]
    images: Vec<(String, String)>,
    /// End the hold, so that the next apply deploys what is declared
    #[arg(long, conflicts_with_all = ["to", "images", "vars", "allow_data_loss"])]
    release: bool,
    /// Override a declared var, as the applies to hold against do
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

fn key_and_tag(text: &str) -> Result<(String, String), &'static str> {
    match text.split_once('=') {
        Some((key, tag)) if !key.is_empty() && Image::is_tag(tag) => Ok((key.to_owned(), tag.to_owned())),
        _ => Err("write it like api=1.4.2, with only the tag after the `=`"),
    }
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let mut tags = BTreeMap::new();
    for (key, tag) in &args.images {
        if tags.insert(key.clone(), tag.clone()).is_some_and(|other| other != *tag) {
            return Err(Error::new(format!("--image gives `{key}` two tags")).hint("give it one").into());
        }
    }
    let selection = args.filter.of_orgs(&args.scopes)?;
    let (workspace, request) = selection::open(cx, &selection, &args.vars).await?;
    if args.release {
        let holds = workspace.release_holds(&request.scopes, args.approval.wait).await?;
        cx.result(|| released(&args.scopes, &holds), || json!({ "format": FORMAT, "released": holds }));
        return Ok(Exit::Done);
    }
    let target = match (args.to, args.from) {
        (Some(_), _) if request.scopes.len() > 1 => {
            let error = Error::new("each scope numbers its own releases, so --to takes only one");
            return Err(error.hint("for several, use --from VERSION").into());
        }
        (Some(number), _) => Rollback::To(number),
        (_, Some(version)) => Rollback::From(version),
        _ if tags.is_empty() => Rollback::Previous,
        _ => Rollback::Images(tags),
    };
    let request = Request { purpose: Purpose::Rollback(target), ..request };
    let pacing = args.waves.pacing(&selection.named);
    converge(
        cx,
        &workspace,
        Job { command: "rollback", request, approval: &args.approval, pace: &args.pace, pacing },
    )
    .await
}

fn released(named: &[ScopeName], holds: &[Hold]) -> String {
    if holds.is_empty() {
        let place = if let [scope] = named { format!("`{scope}`") } else { "those scopes".to_owned() };
        return format!("No rollback holds in {place}.\n");
    }
    let lines =
        holds.iter().map(|hold| clean(&format!("{} is no longer {}", hold.address, hold.describe())) + "\n");
    let named: String = named.iter().map(|scope| format!(" {scope}")).collect();
    format!("{}`orgform apply{named}` now deploys what is declared.\n", lines.collect::<String>())
}
