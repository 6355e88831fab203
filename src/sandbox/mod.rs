//! Strict emulators of the vendors' APIs, on loopback.
//!
//! Nothing here uses the clients' types or helpers, so one mistake cannot pass on both sides.

mod aws;
mod cloudflare;
mod control;
mod coolify;
mod edge;
mod exchange;
mod faults;
mod gateway;
mod ids;
mod issuer;
mod journal;
mod json;
mod lag;
mod limits;
mod registry;
pub mod seed;
mod server;
mod store;
mod watch;
mod world;
mod zitadel;

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use gateway::Gateway;
use seed::Seed;
use store::Store;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

pub struct Options {
    /// 0 takes any free port.
    pub port: u16,
    /// Added to each reply, except those to tests.
    pub latency: Duration,
    pub rate_limits: bool,
    pub pending_zones: bool,
    /// A file to which a JSON line is appended for each request.
    pub log: Option<PathBuf>,
    /// A folder that keeps the world between runs, and that processes may share.
    pub persist: Option<PathBuf>,
    /// Called at the start, and again whenever a test asks for it. It gives one for each environment.
    pub seed: Box<dyn Fn() -> Vec<Seed> + Send + Sync>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the sandbox cannot listen on {address}: {cause}; choose another port with --port")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("the sandbox cannot use {}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error(
        "{} is damaged (line {line}, column {column}) or from another version; run `orgform sandbox reset`",
        path.display()
    )]
    Damaged { path: PathBuf, line: usize, column: usize },
}

impl Error {
    fn file(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::File { path: path.to_owned(), cause }
    }
}

/// A running sandbox. It takes no more connections once dropped.
pub struct Sandbox {
    url: String,
    server: JoinHandle<io::Result<()>>,
}

impl Sandbox {
    /// Such as `http://127.0.0.1:4100`, with no final slash.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub async fn start(options: Options) -> Result<Sandbox, Error> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, options.port));
    let refused = |cause| Error::Listen { address, cause };
    let listener = TcpListener::bind(address).await.map_err(refused)?;
    let url = format!("http://{}", listener.local_addr().map_err(refused)?);

    let mut store = Store::new(options.persist.clone());
    let seeds = (options.seed)();
    store.with(|world| seeds.iter().for_each(|seed| world.seed(seed)))?;
    let latency = options.latency;
    let gateway = Gateway::new(options)?;
    Ok(Sandbox { url, server: tokio::spawn(server::serve(listener, store, gateway, latency)) })
}
