use serde_json::json;

use super::selection::Filter;
use super::{Context, Exit};
use crate::model::{Error, ScopeName};
use crate::report::json::FORMAT;
use crate::report::style::clean;
use crate::run::{Failure, cdk_programs};

/// Run each CDK app as its cdk.json says, to make its cdk.out
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform synth acme")]
pub struct Args {
    /// `platform` or an org's slug; none means all
    #[arg(value_name = "SCOPE")]
    scopes: Vec<ScopeName>,
    #[command(flatten)]
    filter: Filter,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let programs = cdk_programs(&cx.globals.dir, cx.reading(&[]), &args.filter.of(&args.scopes))?;
    for program in &programs {
        cx.interrupt.run_until_cancelled(program.synthesise()).await.ok_or_else(Error::interrupted)??;
    }
    // Only now can the files be checked against the stacks that the apps define.
    cx.report_diagnostics(&cx.files(cx.reading(&[]))?.warnings);
    let text = || match programs.as_slice() {
        [] => "There is no CDK app to run.\n".to_owned(),
        all => all.iter().map(|program| format!("Synthesised {}.\n", clean(&program.folder))).collect(),
    };
    cx.result(text, || json!({ "format": FORMAT, "apps": programs }));
    Ok(Exit::Done)
}
