//! The command line: one thin file for each command.

mod apply;
mod approval;
mod backup;
mod completions;
mod context;
mod converge;
mod destroy;
mod doctor;
mod drift;
mod exit;
mod graph;
mod history;
mod import;
mod init;
mod invite;
mod kinds;
mod live;
mod logs;
mod output;
mod plan;
mod process;
mod promote;
mod question;
mod releases;
mod restart;
mod restore;
mod rollback;
mod rotate;
mod run;
mod sandbox;
mod schema;
mod secret;
mod seed;
mod selection;
mod state;
mod status;
mod synth;
mod validate;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use context::Context;
pub use exit::Exit;
use url::Url;

use crate::run::Failure;

/// Plan, apply and destroy many tenant organisations on Cloudflare, Coolify, ZITADEL and AWS.
#[derive(Parser)]
#[command(name = "orgform", bin_name = "orgform", version, max_term_width = 110)]
#[command(after_help = "Example:\n  orgform --sandbox apply")]
struct Cli {
    #[command(flatten)]
    globals: Globals,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
struct Globals {
    /// The project's folder
    #[arg(short = 'C', global = true, value_name = "DIR", default_value = ".")]
    dir: PathBuf,
    /// One of the platform's `environments`; without it, the first
    #[arg(short, long, global = true, value_name = "NAME", env = "ORGFORM_ENV")]
    environment: Option<String>,
    /// Rehearse against built-in emulators, with no account
    #[arg(long, global = true)]
    sandbox: bool,
    /// Rehearse against a running `orgform sandbox serve`
    #[arg(long, global = true, value_name = "URL", env = "ORGFORM_SANDBOX_URL", value_parser = sandbox::loopback_url)]
    sandbox_url: Option<Url>,
    /// How results are printed
    #[arg(long, global = true, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// List every step of a plan on its own, and log each request to stderr
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    Markdown,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Doctor(doctor::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Destroy(destroy::Args),
    Status(status::Args),
    Output(output::Args),
    #[command(subcommand)]
    Secret(secret::Command),
    Rotate(rotate::Args),
    Invite(invite::Args),
    History(history::Args),
    Import(import::Args),
    Releases(releases::Args),
    Rollback(rollback::Args),
    Promote(promote::Args),
    Restart(restart::Args),
    Run(run::Args),
    Logs(logs::Args),
    Backup(backup::Take),
    Backups(backup::List),
    Restore(restore::Args),
    Drift(drift::Args),
    Synth(synth::Args),
    Kinds(kinds::Args),
    #[command(subcommand)]
    State(state::Command),
    #[command(subcommand)]
    Sandbox(sandbox::Command),
    Graph(graph::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

pub async fn main() -> Exit {
    let Cli { globals, command } = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => return exit::usage(&error),
    };
    process::start_logging(globals.verbose);
    let cx = Context::new(globals, process::watch_signals());
    let exit = dispatch(command, &cx).await.unwrap_or_else(|failure| {
        cx.report_failure(&failure);
        Exit::of_failure(&failure)
    });
    cx.settle(exit)
}

async fn dispatch(command: Command, cx: &Context) -> Result<Exit, Failure> {
    match command {
        Command::Init(_) => init::run(cx),
        Command::Doctor(_) => doctor::run(cx).await,
        Command::Validate(args) => validate::run(&args, cx),
        Command::Plan(args) => plan::run(args, cx).await,
        Command::Apply(args) => apply::run(args, cx).await,
        Command::Destroy(args) => destroy::run(args, cx).await,
        Command::Status(args) => status::run(args, cx).await,
        Command::Output(args) => output::run(args, cx).await,
        Command::Secret(command) => secret::run(command, cx).await,
        Command::Rotate(args) => rotate::run(args, cx).await,
        Command::Invite(args) => invite::run(args, cx).await,
        Command::History(args) => history::run(args, cx).await,
        Command::Import(args) => import::run(args, cx).await,
        Command::Releases(args) => releases::run(args, cx).await,
        Command::Rollback(args) => rollback::run(args, cx).await,
        Command::Promote(args) => promote::run(args, cx).await,
        Command::Restart(args) => restart::run(args, cx).await,
        Command::Run(args) => run::run(args, cx).await,
        Command::Logs(args) => logs::run(args, cx).await,
        Command::Backup(args) => backup::take(args, cx).await,
        Command::Backups(args) => backup::list(args, cx).await,
        Command::Restore(args) => restore::run(args, cx).await,
        Command::Drift(args) => Box::pin(drift::run(args, cx)).await,
        Command::Synth(args) => synth::run(args, cx).await,
        Command::Kinds(_) => Ok(kinds::run(cx)),
        Command::State(command) => state::run(command, cx).await,
        Command::Sandbox(command) => sandbox::run(command, cx).await,
        Command::Graph(args) => graph::run(&args, cx),
        Command::Schema(_) => Ok(schema::run(cx)),
        Command::Completions(args) => Ok(completions::run(&args, cx)),
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    crate::declaration::duration(text).ok_or_else(|| "write it like 50ms, 30s, 10m or 2h".to_owned())
}
