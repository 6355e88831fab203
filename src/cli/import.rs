use clap::ArgGroup;
use serde_json::json;

use super::{Context, Exit};
use crate::declaration::hostname;
use crate::model::{Error, ScopeName};
use crate::report::json::FORMAT;
use crate::report::style::paragraph;
use crate::run::{Failure, Sources};

/// Write an org's file from what is live, changing nothing there
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform import acme --zone acme.example --coolify-project Acme")]
#[command(group = ArgGroup::new("source").required(true).multiple(true))]
pub struct Args {
    /// The new org's slug
    slug: ScopeName,
    /// The Cloudflare zone that becomes its `domain`
    #[arg(long, group = "source", value_name = "DOMAIN", value_parser = domain)]
    zone: Option<String>,
    /// The Coolify project with its apps, databases and services
    #[arg(long, group = "source", value_name = "NAME")]
    coolify_project: Option<String>,
    /// The ZITADEL organization
    #[arg(long, group = "source", value_name = "NAME")]
    zitadel_org: Option<String>,
    /// A CloudFormation stack; may be repeated
    #[arg(long = "stack", group = "source", value_name = "NAME")]
    stacks: Vec<String>,
}

fn domain(text: &str) -> Result<String, &'static str> {
    hostname(text).filter(|name| name.contains('.')).ok_or("write a domain name such as acme.example")
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let Args { slug, zone, coolify_project, zitadel_org, mut stacks } = args;
    stacks.sort();
    stacks.dedup();
    let workspace = cx.workspace(&[]).await?;
    let imported = workspace.import(&slug, Sources { zone, coolify_project, zitadel_org, stacks }).await?;
    let files = imported.files.join(", ");
    if let Err(mut failure) = cx.files(cx.reading(&[])) {
        let error = Error::new(format!("wrote {files}, but the project is not valid with what is live"));
        failure.errors.push(error.hint("mend or remove the entries above, then run `orgform validate`"));
        return Err(failure);
    }
    let text = || {
        let notes: String = imported.notes.iter().map(|note| paragraph(note, 2, cx.width())).collect();
        let notes = if notes.is_empty() { notes } else { format!("Not expressed\n{notes}\n") };
        format!("{notes}Wrote {files}. Review the steps with `orgform plan {slug} --adopt`.\n")
    };
    cx.result(text, || json!({ "format": FORMAT, "files": imported.files, "not_expressed": imported.notes }));
    Ok(Exit::Done)
}
