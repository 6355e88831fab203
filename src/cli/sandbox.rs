use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;
use url::{Host, Url};

use super::seed::seed;
use super::{Context, Exit};
use crate::model::Error;
use crate::report::json::FORMAT;
use crate::run::{Failure, Files, Reading};
use crate::sandbox::seed::Seed;
use crate::sandbox::{self, Options, Sandbox};

/// Run or reset the built-in emulators
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  orgform sandbox serve --port 4100")]
pub enum Command {
    /// Run the emulators on one port of 127.0.0.1, with a fresh world, and print their URL
    #[command(after_help = "Example:\n  orgform sandbox serve --latency 50ms --log requests.jsonl")]
    Serve {
        /// The port; by default, any free one
        #[arg(long, value_name = "N")]
        port: Option<u16>,
        /// Add this to each reply
        #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = super::duration)]
        latency: Duration,
        /// Do not enforce the vendors' quotas
        #[arg(long)]
        no_rate_limits: bool,
        /// Leave new zones pending, as Cloudflare does until their name servers are set
        #[arg(long)]
        pending_zones: bool,
        /// Append a JSON line for each request to this file
        #[arg(long, value_name = "FILE")]
        log: Option<PathBuf>,
    },
    /// Delete the sandbox's world, state and key
    #[command(after_help = "Example:\n  orgform sandbox reset")]
    Reset,
}

pub async fn run(command: Command, cx: &Context) -> Result<Exit, Failure> {
    let dir = cx.globals.dir.clone();
    let Command::Serve { port, latency, no_rate_limits, pending_zones, log } = command else {
        let folder = Files::sandbox_folder(&dir);
        if let Some(error) =
            std::fs::remove_dir_all(&folder).err().filter(|error| error.kind() != ErrorKind::NotFound)
        {
            return Err(Error::new(format!("cannot delete {}: {error}", folder.display()))
                .hint("check its permissions")
                .into());
        }
        cx.result(|| "The sandbox is empty.\n".to_owned(), || json!({ "format": FORMAT }));
        return Ok(Exit::Done);
    };
    // A folder with no project gives an empty world, but a project with errors would give a misleading one.
    if Files::platform_file(&dir).is_some() {
        Files::load(&dir, Reading::default())?;
    }
    let seed = Box::new(move || {
        let Ok(files) = Files::load(&dir, Reading::default()) else { return vec![Seed::default()] };
        let others = Vec::from_iter(files.siblings(Reading::default()).flatten());
        [&files]
            .into_iter()
            .chain(&others)
            .map(|files| seed(&files.project, &files.expanded.desired))
            .collect()
    });
    let port = port.unwrap_or_default();
    let sandbox = start(Options {
        port,
        latency,
        rate_limits: !no_rate_limits,
        pending_zones,
        log,
        persist: None,
        seed,
    })
    .await?;
    cx.print(&format!("{}\n", sandbox.url()));
    cx.interrupt.cancelled().await;
    Ok(Exit::Interrupted)
}

/// The emulators of `--sandbox`, whose world is kept in the project's folder.
pub async fn start_own(files: &Files) -> Result<Sandbox, Error> {
    files.make_own_folder()?;
    let planted = seed(&files.project, &files.expanded.desired);
    start(Options {
        port: 0,
        latency: Duration::ZERO,
        rate_limits: false,
        pending_zones: false,
        log: None,
        persist: Some(Files::sandbox_folder(&files.dir)),
        seed: Box::new(move || vec![planted.clone()]),
    })
    .await
}

async fn start(options: Options) -> Result<Sandbox, Error> {
    sandbox::start(options).await.map_err(|error| Error::new(error.to_string()))
}

/// In sandbox mode no request may leave loopback, so no other URL can be a sandbox's.
pub fn loopback_url(text: &str) -> Result<Url, String> {
    let is_local = |url: &Url| match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    let url = Url::parse(text.trim()).ok().filter(|url| url.scheme() == "http" && is_local(url));
    url.ok_or_else(|| "it must be on loopback, such as http://127.0.0.1:4100".to_owned())
}
