//! Where requests may go, and the connections that all clients share.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::HOST;
use reqwest::{Method, RequestBuilder};
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Network {
    sandbox: Option<Url>,
    unlimited: bool,
    interrupt: CancellationToken,
    timeout: Option<Duration>,
    client: Arc<OnceLock<Result<reqwest::Client, String>>>,
}

impl Network {
    /// A network in which every request goes to `url`, under the `Host` that it was meant for.
    pub fn sandbox(url: Url) -> Self {
        Self { sandbox: Some(url), ..Self::default() }
    }

    /// For a sandbox that enforces no quotas.
    pub fn without_quotas(self) -> Self {
        Self { unlimited: true, ..self }
    }

    /// For a run that `interrupt` stops, and whose requests get `timeout` in place of a minute.
    pub fn for_run(self, interrupt: CancellationToken, timeout: Option<Duration>) -> Self {
        Self { interrupt, timeout, ..self }
    }

    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(REQUEST_TIMEOUT)
    }

    pub(super) async fn interrupted(&self) {
        self.interrupt.cancelled().await;
    }

    pub fn sandbox_url(&self) -> Option<&Url> {
        self.sandbox.as_ref()
    }

    pub fn has_quotas(&self) -> bool {
        !self.unlimited
    }

    pub(super) fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder, String> {
        let client = self.client.get_or_init(|| self.build()).as_ref().map_err(String::clone)?;
        let Some(sandbox) = &self.sandbox else {
            return Ok(client.request(method, url.clone()));
        };
        let mut local = sandbox.clone();
        local.set_path(url.path());
        local.set_query(url.query());
        Ok(client.request(method, local).header(HOST, &url[Position::BeforeHost..Position::AfterPort]))
    }

    fn build(&self) -> Result<reqwest::Client, String> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("orgform/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(reqwest::redirect::Policy::none());
        if self.sandbox.is_some() {
            // Loopback needs no trust store, which a bare machine may lack, and must bypass any proxy.
            builder = builder.no_proxy().tls_certs_only([]);
        }
        builder.build().map_err(|error| format!("cannot set up HTTPS: {}", super::cause(&error)))
    }
}
