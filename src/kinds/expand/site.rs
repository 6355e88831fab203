//! A public host, and all that a request for it passes through.

use crate::model::{Address, Ref, ScopeName, Span, Succession, is_dns_label, sha256_hex};

/// A host, or a path on one, and what answers there.
#[derive(Debug, Clone)]
pub struct Site<'a> {
    pub scope: ScopeName,
    pub host: String,
    /// A prefix that starts with a slash and does not end with one.
    pub path: Option<String>,
    pub target: Target<'a>,
    pub span: Span,
    /// Whether a visitor must sign in before a request is let through.
    pub is_guarded: bool,
    /// Whether only requests that have passed the edge may reach the container.
    pub is_sealed: bool,
    /// Whether the host is in a customer's own DNS.
    pub is_custom: bool,
    /// A login host has none, because the sign-in server answers there.
    pub backend: Option<Backend>,
    /// The zone that holds the host. The vendor of DNS fills in this field and the two below it.
    pub zone: Option<Address>,
    /// The output that the zone withholds until it is active.
    pub gate: Option<Ref>,
    /// The records and rules that lead requests to the host.
    pub routing: Vec<Address>,
}

/// The app or the service that answers at a site.
#[derive(Debug, Clone)]
pub struct Backend {
    pub owner: Address,
    pub deployment: Address,
    /// The field of the deployment that is set once its containers are fit to stand behind a tunnel.
    pub ready_field: &'static str,
    /// The server that it runs on, unless the platform's first tunnel leads there.
    pub far_server: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target<'a> {
    App(&'a str),
    Service {
        key: &'a str,
        container: &'a str,
    },
    Login,
    /// An earlier host of this app, which leads to its first one.
    Redirect(&'a str),
}

impl<'a> Site<'a> {
    /// An unguarded site at the root of `host`.
    pub fn new(scope: &ScopeName, host: String, target: Target<'a>, span: &Span) -> Self {
        Self {
            scope: scope.clone(),
            host,
            path: None,
            target,
            span: span.clone(),
            is_guarded: false,
            is_sealed: false,
            is_custom: false,
            backend: None,
            zone: None,
            gate: None,
            routing: Vec::new(),
        }
    }

    pub fn deployment(&self) -> Option<Address> {
        self.backend.as_ref().map(|backend| backend.deployment.clone())
    }

    /// A host that leaves the scope stays until this one answers.
    pub fn succession(&self) -> Succession {
        let with = self.routing.iter().cloned().chain(self.deployment()).collect();
        Succession { with, once: self.gate.clone(), ..Succession::default() }
    }

    pub fn far_server(&self) -> Option<&str> {
        self.backend.as_ref()?.far_server.as_deref()
    }

    pub fn is_wildcard(&self) -> bool {
        self.host.starts_with('*')
    }

    pub fn is_in(&self, domain: &str) -> bool {
        is_within(&self.host, domain)
    }

    /// The host with its path.
    pub fn place(&self) -> String {
        format!("{}{}", self.host, self.path.as_deref().unwrap_or_default())
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.place())
    }

    /// The declared field that asks for it.
    pub fn declared(&self) -> String {
        match self.target {
            Target::App(key) => format!("apps.{key}.hosts"),
            Target::Service { key, container } => format!("services.{key}.hosts.{container}"),
            Target::Redirect(key) => format!("apps.{key}.redirect_from"),
            Target::Login => "auth.login.host".to_owned(),
        }
    }
}

pub fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// A server's name as it can stand in a key, a remote name and a host.
pub fn server_label(name: &str) -> String {
    if is_dns_label(name) && name.len() <= 30 {
        return name.to_owned();
    }
    let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let plain = Vec::from_iter(words).join("-").to_lowercase();
    format!("{plain:.20}-{:.6}", sha256_hex(name)).trim_start_matches('-').to_owned()
}
