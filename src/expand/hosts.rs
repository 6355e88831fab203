//! Public hosts: their full names, who may claim them, and what must exist before they answer.

use super::context::Cx;
use super::{cloudflare, coolify};
use crate::declaration::{Access, Host, HostName, Located, LoginHost, Scope};
use crate::model::{Address, Resource, ScopeName, Span};

/// A host, or a path on one, and what answers there.
#[derive(Debug, Clone)]
pub struct Site<'a> {
    pub scope: ScopeName,
    pub host: String,
    /// A prefix that starts with a slash and does not end with one.
    pub path: Option<String>,
    /// The scope whose zone holds the host, and that zone. `None` in a project without Cloudflare.
    pub zone: Option<(ScopeName, String)>,
    pub target: Target<'a>,
    pub access: Option<&'a Access>,
    pub span: Span,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Target<'a> {
    App(&'a str),
    Service { key: &'a str, container: &'a str },
    Login,
}

impl Site<'_> {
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
            Target::Login => "auth.login.host".to_owned(),
        }
    }
}

pub fn claim_sites<'a>(cx: &mut Cx<'_, 'a>) {
    let scope = cx.scope;
    if let Some(domain) = &scope.domain {
        cx.claim("domain", domain, &domain.span);
    }
    for (key, app) in &scope.apps {
        claim_hosts(cx, &app.hosts, Target::App(key), app.access.as_ref());
    }
    for (key, service) in &scope.services {
        for (container, served) in &service.hosts {
            claim_hosts(cx, &served.hosts, Target::Service { key, container }, service.access.as_ref());
        }
    }
    if let Some(login) = scope.auth.as_ref().and_then(|auth| auth.login.as_ref())
        && let Some(host) = login_host(cx, &login.host)
    {
        claim_site(cx, host, None, Target::Login, None, &login.host.span);
    }
}

fn claim_hosts<'a>(
    cx: &mut Cx<'_, 'a>,
    hosts: &[Located<Host>],
    target: Target<'a>,
    access: Option<&'a Access>,
) {
    for host in hosts {
        if let Some(name) = cx.full_name(&host.name, &host.span) {
            claim_site(cx, name, host.path.clone(), target, access, &host.span);
        }
    }
}

fn claim_site<'a>(
    cx: &mut Cx<'_, 'a>,
    host: String,
    path: Option<String>,
    target: Target<'a>,
    access: Option<&'a Access>,
    span: &Span,
) {
    let holds = |scope: &&Scope| scope.domain.as_ref().is_some_and(|domain| is_within(&host, domain));
    let zone =
        [cx.scope, cx.home].into_iter().find(holds).and_then(|owner| cloudflare::zone_holding(cx, owner));
    let zone = zone.map(|zone| (zone.scope.clone(), zone.name.clone()));
    let site = Site { scope: cx.scope.name.clone(), host, path, zone, target, access, span: span.clone() };

    if !cx.scope.name.is_platform() && platform_hosts(cx).contains(&site.host) {
        let message =
            format!("`{}` is where Coolify or ZITADEL answers, which only the platform can claim", site.host);
        return cx.error(span, message, "choose another host");
    }
    if !cx.claim_for_scope("host", &site.host, span) || !cx.claim("host and path", &site.place(), span) {
        return;
    }
    cx.all.sites.entry(cx.scope.name.clone()).or_default().push(site);
}

fn platform_hosts(cx: &Cx<'_, '_>) -> Vec<String> {
    let coolify = cx.platform.coolify.as_ref().map(|coolify| coolify.url.host());
    coolify.into_iter().chain(sign_in_host(cx)).collect()
}

pub fn sign_in_host(cx: &Cx<'_, '_>) -> Option<String> {
    cx.platform.zitadel.as_ref().map(|zitadel| zitadel.url.host())
}

fn login_host(cx: &mut Cx<'_, '_>, declared: &Located<LoginHost>) -> Option<String> {
    let shared = cx.home.domain.as_ref().map(|domain| format!("{}-auth.{}", cx.scope.name, **domain));
    match &declared.value {
        LoginHost::None => None,
        // Pinning exists so that the host outlives the move to a domain of the org's own.
        LoginHost::Pinned(host) if cx.is_in_platform_domain(host) => Some(host.to_string()),
        LoginHost::Pinned(host) => cx.full_name(&HostName::Full(host.to_string()), &declared.span),
        LoginHost::Derived => {
            let own = cx.full_name(&HostName::Label("auth".to_owned()), &declared.span)?;
            if sign_in_host(cx).is_some_and(|taken| taken == own) { shared } else { Some(own) }
        }
    }
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

impl<'a> Cx<'_, 'a> {
    /// The current scope's sites, in the order declared.
    pub fn sites(&self) -> Vec<Site<'a>> {
        self.all.sites.get(&self.scope.name).cloned().unwrap_or_default()
    }

    /// The current scope's sites that lead to `target`, in the order declared.
    pub fn sites_of(&self, target: Target<'_>) -> Vec<Site<'a>> {
        self.sites().into_iter().filter(|site| site.target == target).collect()
    }

    /// The sites on `host`, of the current scope or of the platform.
    pub fn sites_on(&self, host: &str) -> Vec<Site<'a>> {
        let on_host = |scope: &Scope| -> Vec<Site<'a>> {
            self.all
                .sites
                .get(&scope.name)
                .into_iter()
                .flatten()
                .filter(|site| site.host == host)
                .cloned()
                .collect()
        };
        Some(on_host(self.scope)).filter(|own| !own.is_empty()).unwrap_or_else(|| on_host(self.home))
    }

    /// Makes `resource` wait until `site` answers: zone, DNS, ingress, connector and what it leads to.
    pub fn after_reachable(&self, mut resource: Resource, site: &Site<'_>) -> Resource {
        resource.gates.extend(cloudflare::zone_active(site));
        resource.after(self.serving(site))
    }

    /// All that a request for `site` passes through.
    pub fn serving(&self, site: &Site<'_>) -> Vec<Address> {
        let mut path = cloudflare::routing(self, site);
        path.extend(coolify::deployment(&site.scope, site.target));
        let connectors = self.connectors().into_iter().filter(|_| site.zone.is_some());
        path.extend(connectors.filter_map(|connector| coolify::deployment(&self.home.name, connector)));
        path
    }

    /// The platform's apps and services that run the tunnel, known by their use of its token.
    fn connectors(&self) -> Vec<Target<'a>> {
        let apps = self.home.apps.iter().map(|(key, app)| (Target::App(key), &app.value.env));
        let services = self.home.services.iter();
        let services =
            services.map(|(key, service)| (Target::Service { key, container: "" }, &service.value.env));
        let is_token = |path: &[String]| path.ends_with(&["tunnel".to_owned(), "token".to_owned()]);
        apps.chain(services)
            .filter(|(_, env)| {
                env.values().flat_map(|text| text.references()).any(|used| is_token(&used.path))
            })
            .map(|(target, _)| target)
            .collect()
    }

    /// The full name of a declared host, or `None` after reporting why the scope cannot have it.
    pub fn full_name(&mut self, name: &HostName, span: &Span) -> Option<String> {
        let (own, shared) = (self.scope.domain.as_ref(), self.home.domain.as_ref());
        if self.scope.is_broken("domain") || own.is_none() && self.home.is_broken("domain") {
            return None;
        }
        let slug = &self.scope.name;
        let (message, hint) = match (name, own, shared) {
            (HostName::Apex, ..) if self.scope.host.is_some() => return self.scope.host.clone(),
            (HostName::Label(label), Some(own), _) => return Some(format!("{label}.{}", **own)),
            (HostName::Label(label), None, Some(shared)) if slug.as_str().len() + label.len() < 63 => {
                return Some(format!("{slug}-{label}.{}", **shared));
            }
            (HostName::Label(label), None, Some(_)) => {
                (format!("`{slug}-{label}` is longer than a DNS label can be"), "shorten the host".to_owned())
            }
            (HostName::Full(full), Some(own), _) if is_within(full, own) => return Some(full.clone()),
            (HostName::Full(full), None, Some(_)) if self.is_in_platform_domain(full) => {
                return Some(full.clone());
            }
            (HostName::Full(full), None, _) if self.platform.cloudflare.is_none() => {
                return Some(full.clone());
            }
            (HostName::Full(full), Some(own), _) => (
                format!("`{full}` is outside the domain `{}`", **own),
                "use `@`, one label, or a name inside it".to_owned(),
            ),
            (HostName::Full(full), None, Some(_)) => (
                format!("`{full}` is not a host that `{slug}` can have"),
                "use `@` or one label, or give the org a `domain` that holds it".to_owned(),
            ),
            (_, None, None) | (HostName::Apex, ..) => {
                ("this host needs a domain".to_owned(), "set `domain` here or in platform.yaml".to_owned())
            }
        };
        self.error(span, message, hint);
        None
    }

    /// Whether `host` is in the part of the platform's domain that bears this scope's slug.
    fn is_in_platform_domain(&self, host: &str) -> bool {
        let slug = self.scope.name.as_str();
        let below = self
            .home
            .domain
            .as_ref()
            .and_then(|domain| host.strip_suffix(domain.as_str())?.strip_suffix('.'));
        let label =
            below.and_then(|below| below.rsplit('.').next()).and_then(|label| label.strip_prefix(slug));
        label.is_some_and(|rest| rest.is_empty() || rest.starts_with('-'))
    }
}
