use std::collections::BTreeMap;

use serde_json::json;

use super::converge::{Approval, Job, Pace, converge};
use super::{Context, Exit};
use crate::declaration::VarOverride;
use crate::model::{Error, Hold, Image, ScopeName};
use crate::plan::{Purpose, Request, Rollback};
use crate::report::json::FORMAT;
use crate::report::style::clean;
use crate::run::Failure;

/// Go back to the images and commits of an earlier release, and hold them against the next apply
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  orgform rollback acme\n  orgform rollback acme --image api=1.4.2")]
pub struct Args {
    /// `platform` or an org's slug
    scope: ScopeName,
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
    let workspace = cx.workspace_for(std::slice::from_ref(&args.scope), &args.vars).await?;
    if args.release {
        let holds = workspace.release_holds(&args.scope, args.approval.wait).await?;
        cx.result(|| released(&args.scope, &holds), || json!({ "format": FORMAT, "released": holds }));
        return Ok(Exit::Done);
    }
    let target = match args.to {
        Some(number) => Rollback::To(number),
        None if tags.is_empty() => Rollback::Previous,
        None => Rollback::Images(tags),
    };
    let scopes = workspace.select(&[args.scope]).await?;
    let request = Request { scopes, purpose: Purpose::Rollback(target), ..Request::default() };
    converge(cx, &workspace, Job { command: "rollback", request, approval: &args.approval, pace: &args.pace })
        .await
}

fn released(scope: &ScopeName, holds: &[Hold]) -> String {
    if holds.is_empty() {
        return format!("No rollback holds in `{scope}`.\n");
    }
    let lines =
        holds.iter().map(|hold| clean(&format!("{} is no longer {}", hold.address, hold.describe())) + "\n");
    format!("{}`orgform apply {scope}` now deploys what is declared.\n", lines.collect::<String>())
}
