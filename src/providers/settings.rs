//! Where the vendors are and how to sign in, from the environment and the platform's file.

use url::Url;

use crate::http::Network;
use crate::model::Error;
use crate::redact;

/// What every credential is in the sandbox, whose emulators accept any.
const SANDBOX_CREDENTIAL: &str = "sandbox-credential";

#[derive(Clone, Default)]
pub struct Settings {
    pub network: Network,
    pub cloudflare_account: Option<String>,
    pub coolify_url: Option<String>,
    pub zitadel_url: Option<String>,
    /// The providers that the platform itself serves, whose credentials may not exist yet.
    pub hosted: Vec<&'static str>,
    /// No registry is worth asking, as in a sandbox that holds no image.
    pub no_registries: bool,
}

impl Settings {
    /// A variable without the white space that pasting adds. The sandbox sees none.
    pub fn variable(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok().filter(|_| self.network.sandbox_url().is_none())?;
        Some(value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// A token from the environment, which is masked in all output from here on.
    pub fn credential(&self, name: &str) -> Option<String> {
        if self.network.sandbox_url().is_some() {
            return Some(SANDBOX_CREDENTIAL.to_owned());
        }
        self.variable(name).inspect(|token| redact::remember(token))
    }

    /// The sandbox (with `sandbox_path`) if there is one, else the variable, else `fallback`.
    pub fn url(&self, variable: &str, fallback: Option<&str>, sandbox_path: &str) -> Result<Url, Error> {
        if let Some(sandbox) = self.network.sandbox_url() {
            return Ok(crate::http::join(sandbox, sandbox_path)?);
        }
        let text = self.variable(variable).or_else(|| fallback.map(str::to_owned)).ok_or_else(|| {
            Error::new(format!("{variable} is not set, and the platform's file gives no URL in its place"))
                .hint(format!("set {variable}, or `url` in the provider's section"))
        })?;
        Url::parse(&text).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            Error::new(format!("{variable} is not an http or https URL"))
                .hint("write it in full, with https://")
        })
    }
}
