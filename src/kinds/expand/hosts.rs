//! Public hosts: their full names, who may claim them, and what must exist before they answer.

use super::context::Cx;
use super::output::URLS;
use super::site::{Site, Target, is_within};
use crate::declaration::HostName;
use crate::kinds::Scope;
use crate::model::{Address, Resource, Span};

impl<'a> Cx<'_, 'a> {
    pub fn claim_domain(&mut self) {
        if let Some(domain) = &self.scope.domain {
            self.claim("domain", domain, &domain.span);
        }
    }

    pub fn claim_site(&mut self, site: Site<'a>) {
        let Site { host, span, .. } = &site;
        let mut taken = self.platform.own_hosts().filter(|_| !self.scope.name.is_platform());
        if let Some((vendor, _)) = taken.find(|(_, own)| own == host) {
            let message = format!("`{host}` is where {vendor} answers, which only the platform can claim");
            return self.error(span, message, "choose another host");
        }
        if self.claim_for_scope("host", host, span) && self.claim("host and path", &site.place(), span) {
            let site = Site { is_custom: self.is_custom(host), ..site };
            self.all.sites.entry(self.scope.name.clone()).or_default().push(site);
        }
    }

    /// The current scope's sites, in the order declared.
    pub fn sites(&self) -> Vec<Site<'a>> {
        self.all.sites.get(&self.scope.name).cloned().unwrap_or_default()
    }

    /// The current scope's sites that lead to `target`, in the order declared.
    pub fn sites_of(&self, target: Target<'_>) -> Vec<Site<'a>> {
        self.sites().into_iter().filter(|site| site.target == target).collect()
    }

    /// Those of them that have a URL, which a wildcard has not.
    pub fn named_sites(&self, target: Target<'_>) -> Vec<Site<'a>> {
        self.sites_of(target).into_iter().filter(|site| !site.is_wildcard()).collect()
    }

    /// Lets references name the first of the target's URLs, and all of them.
    pub fn define_urls(&mut self, owner: &str, target: Target<'_>) {
        let urls = Vec::from_iter(self.named_sites(target).iter().map(Site::url));
        if let Some(first) = urls.first() {
            self.define(format!("{owner}.url"), first.as_str());
            self.define(format!("{owner}.{URLS}"), urls);
        }
    }

    pub fn is_custom(&self, host: &str) -> bool {
        self.scope.custom_hosts.iter().any(|custom| custom.as_str() == host)
    }

    /// An archived org keeps its claim to its sites, and serves none of them.
    pub fn served_sites(&self, target: Target<'_>) -> Vec<Site<'a>> {
        if self.scope.is_archived() { Vec::new() } else { self.sites_of(target) }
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
    pub fn after_reachable<K>(&self, mut resource: Resource<K>, site: &Site<'_>) -> Resource<K> {
        resource.gates.extend(site.gate.clone());
        resource.after(self.serving(site))
    }

    /// All that a request for `site` passes through.
    pub fn serving(&self, site: &Site<'_>) -> Vec<Address> {
        let connectors = self.connectors(site).filter(|_| site.zone.is_some());
        site.routing.iter().cloned().chain(site.deployment()).chain(connectors).collect()
    }

    /// The deployments that run the site's tunnel.
    pub fn connectors(&self, site: &Site<'_>) -> impl Iterator<Item = Address> + use<> {
        let server = site.far_server().map(str::to_owned);
        self.all.connectors.get(&server).cloned().into_iter().flatten()
    }

    /// The full name of a declared host, or `None` after reporting why the scope cannot have it.
    pub fn full_name(&mut self, name: &HostName, span: &Span) -> Option<String> {
        let (own, shared) = (self.scope.domain.as_ref(), self.home.domain.as_ref());
        if self.scope.is_broken("domain") || own.is_none() && self.home.is_broken("domain") {
            return None;
        }
        let slug = self.scope.label();
        let (message, hint) = match (name, own, shared) {
            (HostName::Full(full), ..) if self.is_custom(full) => return Some(full.clone()),
            (HostName::Wildcard(above), Some(own), _) if !self.scope.name.is_platform() => {
                let above = self.full_name(above, span)?;
                if is_within(&above, own) {
                    return Some(format!("*.{above}"));
                }
                ("a custom host cannot be a wildcard".to_owned(), "list each host".to_owned())
            }
            (HostName::Wildcard(_), ..) => (
                "a wildcard works only in an org's own `domain`".to_owned(),
                "list each host, or give the org a `domain`".to_owned(),
            ),
            (HostName::Apex, ..) if self.scope.host.is_some() => return self.scope.host.clone(),
            (HostName::Label(label), Some(own), _) => return Some(format!("{label}.{}", **own)),
            (HostName::Label(label), None, Some(shared)) if slug.len() + label.len() < 63 => {
                return Some(format!("{slug}-{label}.{}", **shared));
            }
            (HostName::Label(label), None, Some(_)) => {
                (format!("`{slug}-{label}` is longer than a DNS label can be"), "shorten the host".to_owned())
            }
            (HostName::Full(full), Some(own), _) if is_within(full, own) => return Some(full.clone()),
            (HostName::Full(full), None, Some(_)) if self.is_in_platform_domain(full) => {
                return Some(full.clone());
            }
            (HostName::Full(full), None, _) if !self.platform.manages_dns() => {
                return Some(full.clone());
            }
            (HostName::Full(full), Some(own), _) => (
                format!("`{full}` is outside the domain `{}`", **own),
                "use `@`, one label or a name inside it; a customer's host also goes in `custom_hosts`"
                    .to_owned(),
            ),
            (HostName::Full(full), None, Some(_)) => (
                format!("`{full}` is not a host that `{}` can have", self.scope.name),
                "use `@` or one label, list it in `custom_hosts`, or give the org a `domain` that holds it"
                    .to_owned(),
            ),
            (_, None, None) | (HostName::Apex, ..) => {
                ("this host needs a domain".to_owned(), "set `domain` here or in platform.yaml".to_owned())
            }
        };
        self.error(span, message, hint);
        None
    }

    /// Whether `host` is in the part of the platform's domain that bears this scope's label.
    pub fn is_in_platform_domain(&self, host: &str) -> bool {
        let slug = self.scope.label();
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
