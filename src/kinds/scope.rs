//! The sections that the platform and every org take.

use std::collections::BTreeSet;
use std::ops::Deref;

use super::aws::{Aws, Image, Stack};
use super::cloudflare::{Bucket, Dns, FirewallRule, KvNamespace, RateLimit, Redirect, Worker, ZoneSettings};
use super::coolify::{App, Database, Job, Network, Service};
use super::lifecycle::Lifecycle;
use super::local::Secret;
use super::rollout::LabelValue;
use super::zitadel::Auth;
use crate::declaration::origins::Origins;
use crate::declaration::prelude::*;
use crate::declaration::{Body, Node};
use crate::model::{ScopeName, Span, is_under};

records! {
    /// The platform, one org, or a part of either that other files extend.
    pub struct Sections with span {
        /// The name of the ZITADEL organization, unique in the project. Default: `<platform>-<slug>`.
        pub title: Option<Located<String>>,
        /// The scope's own Cloudflare zone, which is created if absent and never deleted.
        pub domain: Option<Located<Hostname>>,
        /// The label of the org's hosts in the platform's domain. Default: the slug. Orgs only.
        pub subdomain: Option<Located<Label>>,
        /// The slug that the org had before. Its whole state moves to the new one. Orgs only.
        pub renamed_from: Option<Located<Label>>,
        /// `suspended` stops the apps and sign-in. `archived` keeps only what holds data. Default: `active`.
        /// Orgs only.
        pub lifecycle: Option<Located<Lifecycle>>,
        /// Keys and values by which `-l` and the waves of a rollout select the org. Orgs only.
        pub labels: BTreeMap<String, Located<LabelValue>> where Name,
        /// `true` refuses `destroy` and every step that loses data, until `protect: false` is applied.
        pub protect: Option<bool>,
        /// Plain values for `${vars.NAME}`. `--var` overrides them.
        pub vars: BTreeMap<String, Body> where Name,
        /// Values that the platform reads from all orgs as `${orgs.NAME}`. They cannot be sensitive.
        pub exports: BTreeMap<String, Text> where Name,
        /// The AWS account and region. An org inherits the platform's, except `bootstrap`.
        pub aws: Option<Aws>,
        /// Customers' own hostnames, which `hosts` can then name. Orgs only.
        pub custom_hosts: Vec<Located<Hostname>>,
        /// DNS records in the scope's `domain`, and the paths of BIND zone files.
        pub dns: Dns,
        /// Settings of the scope's own zone.
        pub zone: Option<ZoneSettings>,
        /// Redirects from a host or a path, which keep the rest of the path and the query.
        pub redirects: BTreeMap<String, Entry<Redirect>> where Name,
        /// Rules that block or challenge requests to the scope's hosts.
        pub firewall: BTreeMap<String, Entry<FirewallRule>> where Name,
        /// Cloudflare rate-limit rules in the scope's `domain`.
        pub rate_limits: BTreeMap<String, Entry<RateLimit>> where Name,
        /// The name of the Coolify server that the org runs on. Changing it moves the org. Orgs only.
        pub server: Option<Located<String>>,
        /// A key of the platform's `coolify.pools`, among whose servers one is chosen once. Orgs only.
        pub pool: Option<Located<String>>,
        /// What a move to another server starts empty, such as `databases.cache`.
        pub leave_behind: Vec<Located<String>>,
        /// `shared` puts an org's containers on the server's common network instead of their `own`. Orgs only.
        pub network: Option<Located<Network>>,
        /// Coolify applications.
        pub apps: BTreeMap<String, Entry<App>> where Label,
        /// Commands that run once for each release, such as a migration.
        pub jobs: BTreeMap<String, Entry<Job>> where Label,
        /// Coolify databases.
        pub databases: BTreeMap<String, Entry<Database>> where Label,
        /// Coolify services, from a compose file or a one-click template.
        pub services: BTreeMap<String, Entry<Service>> where Label,
        /// Cloudflare Workers.
        pub workers: BTreeMap<String, Entry<Worker>> where Label,
        /// Cloudflare R2 buckets.
        pub buckets: BTreeMap<String, Entry<Bucket>> where Label,
        /// Cloudflare KV namespaces.
        pub kv: BTreeMap<String, Entry<KvNamespace>> where Label,
        /// A ZITADEL organization with one project.
        pub auth: Option<Auth>,
        /// Secrets that are generated, supplied by a person, or read from AWS Parameter Store.
        pub secrets: BTreeMap<String, Entry<Secret>> where Name,
        /// Images in ECR, resolved to their digests.
        pub images: BTreeMap<String, Entry<Image>> where Name,
        /// CloudFormation stacks and CDK apps.
        pub stacks: BTreeMap<String, Entry<Stack>> where Label,
        /// The ids of live objects for `--adopt` to take over whatever their names, by `<kind>/<name>`.
        pub adopt: BTreeMap<String, Located<String>>,
    }
}

impl Rules for Sections {
    const LENIENT: bool = true;

    fn check_fields(fields: &mut Fields) {
        fields.not_left_empty("lifecycle", "`active`, `suspended` or `archived`");
        fields.not_left_empty("firewall", "a rule");
        fields.needs("dns", "domain");
        fields.needs("zone", "domain");
        if fields
            .get("rate_limits")
            .is_some_and(|limits| limits.pairs().iter().any(|pair| !pair.value.is_null()))
        {
            fields.needs("rate_limits", "domain");
        }
    }

    fn check_values(&mut self, cx: &mut Context) {
        if let Some(domain) = &self.domain {
            self.dns.read_files(domain, cx);
            for record in self.dns.iter().filter(|record| record.name.is_outside(domain)) {
                let hint = "a name with a trailing dot is a full name; without one it is relative";
                cx.error(&record.name.span, format!("this name is outside {domain}"), hint);
            }
            for record in self.dns.iter().filter(|record| record.name.looks_foreign(domain)) {
                let full = record.name.in_zone(domain);
                let message = format!("this name is outside {domain}, and would become `{full}`");
                cx.error(&record.name.span, message, "correct it, or write it in full if that is meant");
            }
        } else if let Some(auth) = self.auth.as_ref().filter(|auth| auth.claim_domain)
            && !cx.broken.contains("domain")
        {
            cx.error(
                &auth.span,
                "`auth.claim_domain` needs `domain`",
                "add `domain`, or remove `claim_domain`",
            );
        }
    }
}

/// The platform or an org. It dereferences to its sections.
#[derive(Clone, Debug)]
pub struct Scope {
    pub name: ScopeName,
    /// Its file as a whole.
    pub file: Span,
    /// The declared title, or the default.
    pub title: Located<String>,
    /// Its `@` host, unless neither it nor the platform has a domain.
    pub host: Option<String>,
    /// The dotted paths of what was dropped because of an error, such as `apps.web`, `auth` or `domain`. The
    /// platform's scope also lists dropped platform fields, such as `cloudflare` or `issuers.search`.
    pub broken: BTreeSet<String>,
    pub sections: Sections,
    pub origins: Origins,
    /// The dotted paths of the variables that follow from a version.
    pub followers: BTreeSet<String>,
    /// Its fields after substitution, where [`super::Reading::keeps_trees`] asks for them.
    pub tree: Option<Box<Node>>,
}

impl Scope {
    /// What stands for the org in the hosts that it has in the platform's domain.
    pub fn label(&self) -> &str {
        self.subdomain.as_ref().map_or(self.name.as_str(), |label| label.as_str())
    }

    pub fn stage(&self) -> Lifecycle {
        self.lifecycle.as_deref().copied().unwrap_or(Lifecycle::Active)
    }

    pub fn is_archived(&self) -> bool {
        self.stage() == Lifecycle::Archived
    }

    /// The value of a field that says "stopped", for an org that is not active.
    pub fn stopped(&self) -> Option<bool> {
        (self.stage() != Lifecycle::Active).then_some(true)
    }

    pub fn former_name(&self) -> Option<ScopeName> {
        self.renamed_from.as_ref()?.parse().ok()
    }

    pub fn has_own_network(&self) -> bool {
        !self.name.is_platform() && self.network.as_deref() != Some(&Network::Shared)
    }

    /// Whether what stands at the dotted path was dropped because of an error, which is reported already.
    pub fn is_broken(&self, path: &str) -> bool {
        self.broken.iter().any(|broken| is_under(path, broken))
    }
}

impl Deref for Scope {
    type Target = Sections;

    fn deref(&self) -> &Sections {
        &self.sections
    }
}
