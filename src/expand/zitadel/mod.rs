//! The `auth` section: an organization, its project, and all that they hold.

mod clients;
mod domain;
mod users;

use std::collections::BTreeSet;

use super::context::Cx;
use super::hosts::{Site, Target, sign_in_host};
use crate::declaration::{Auth, Customers, Located};
use crate::model::kinds::zitadel::{GRANT, LOGIN_POLICY, ORG, PROJECT, ROLE, domain_label};
use crate::model::{Address, Description, Diagnostic, Expr, Resource, Span};

const MAIN: &str = "main";
const CUSTOMERS: &str = "customers";
/// With an organization's id, the OIDC scope that applies its login policy and admits only its users.
const ORG_SCOPE: &str = "urn:zitadel:iam:org:id:";
const LONGEST_NAME: usize = 200;

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    let Some(auth) = &cx.scope.auth else { return };
    let issuer = cx.platform.zitadel.as_ref().map_or("", |zitadel| zitadel.url.trim_end_matches('/'));
    cx.define("auth.issuer", issuer);
    cx.define("auth.login_url", login_site(cx).map_or_else(|| issuer.to_owned(), |site| site.url()));
    org_outputs(cx, "auth", MAIN);
    cx.define("auth.project_id", cx.address(&PROJECT, MAIN).id());
    if auth.customers.is_some() {
        org_outputs(cx, "auth.customers", CUSTOMERS);
    }
    clients::outputs(cx, auth);
    users::outputs(cx, auth);
}

fn org_outputs(cx: &mut Cx<'_, '_>, section: &str, name: &str) {
    let id = cx.address(&ORG, name).id();
    cx.define(format!("{section}.scope"), Expr::Concat(vec![ORG_SCOPE.into(), id.clone().into()]));
    cx.define(format!("{section}.org_id"), id);
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let instance = instance_site(cx);
    if let Some(site) = instance.as_ref().filter(|_| cx.scope.name.is_platform()) {
        let serving = cx.serving(site);
        cx.all.desired.hosted.insert(ORG.provider(), serving);
    }
    let Some(auth) = &cx.scope.auth else { return };
    if cx.platform.zitadel.is_none() {
        cx.needs_section("zitadel", "`auth`", &auth.span);
    }
    let (org, project) = (cx.address(&ORG, MAIN), cx.address(&PROJECT, MAIN));
    let mut tenant = Tenant { cx, auth, org, project, instance };
    tenant.basics();
    tenant.clients();
    tenant.owner();
    tenant.machines();
    tenant.domain();
    if let Some(customers) = &auth.customers {
        tenant.customers(customers);
    }
}

fn login_site<'a>(cx: &Cx<'_, 'a>) -> Option<Site<'a>> {
    cx.sites_of(Target::Login).pop()
}

/// Where the platform itself serves ZITADEL. What answers on a path of that host, as the login app
/// does, is not ZITADEL, and may well need a token from it.
fn instance_site<'a>(cx: &Cx<'_, 'a>) -> Option<Site<'a>> {
    cx.sites_on(&sign_in_host(cx)?)
        .into_iter()
        .find(|site| site.path.is_none() && site.target != Target::Login)
}

/// One scope's `auth` section, while it is expanded.
struct Tenant<'c, 'x, 'a> {
    cx: &'c mut Cx<'x, 'a>,
    auth: &'a Auth,
    org: Address,
    project: Address,
    instance: Option<Site<'a>>,
}

impl Tenant<'_, '_, '_> {
    fn resource(&self, kind: &'static Description, name: &str, declared: &str, span: &Span) -> Resource {
        Resource::new(self.cx.address(kind, name), declared, span)
    }

    fn add(&mut self, resource: Resource) -> Address {
        let address = resource.address.clone();
        let resource = match &self.instance {
            Some(site) => self.cx.after_reachable(resource, site),
            None => resource,
        };
        self.cx.add(resource);
        address
    }

    fn basics(&mut self) {
        let (auth, title) = (self.auth, &self.cx.scope.title);
        let org = self.organization(MAIN, "auth", title.trim(), &title.span);
        let project = self.resource(&PROJECT, MAIN, "auth", &auth.span).field("name", self.cx.scope_name());
        self.add(project.field("access_required", true).within("org", &org));
        for key in &auth.roles {
            self.check_length("a role", key, &key.span);
            let role = self.resource(&ROLE, key, "auth.roles", &key.span).field("key", key.as_str());
            self.add(role.within("project", &self.project));
        }
        let span = auth.login.as_ref().map_or(&auth.span, |login| &login.span);
        self.policy(&org, "auth.login", span, None, None);
    }

    fn customers(&mut self, customers: &Customers) {
        let (declared, span) = ("auth.customers", &customers.span);
        let title = format!("{} customers", self.cx.scope.title.trim());
        let org = self.organization(CUSTOMERS, declared, &title, span);
        let grant = self.resource(&GRANT, CUSTOMERS, declared, span).within("org", &org);
        let grant =
            self.with_roles(grant.field("project", self.project.id()), &Vec::from_iter(&customers.roles));
        let policy = self.policy(&org, declared, span, customers.register, customers.mfa);
        self.add(grant.after([policy]));
    }

    fn organization(&mut self, name: &str, declared: &str, title: &str, span: &Span) -> Address {
        self.check_length("an organization's title", title, span);
        match domain_label(title) {
            label if label.is_empty() => {
                self.cx.error(
                    span,
                    "ZITADEL cannot make a domain of this title",
                    "give it a letter or a digit",
                );
            }
            label => drop(self.cx.claim("title's ZITADEL domain", &label, span)),
        }
        self.add(self.resource(&ORG, name, declared, span).field("title", title))
    }

    /// What is not given follows `login`. Every organization has a policy, because the instance's lets
    /// anyone register by default.
    fn policy(
        &mut self,
        org: &Address,
        declared: &str,
        span: &Span,
        register: Option<bool>,
        mfa: Option<bool>,
    ) -> Address {
        let login = self.auth.login.as_ref();
        let register = register.or(login.and_then(|login| login.register)).unwrap_or(false);
        let mfa = mfa.or(login.and_then(|login| login.mfa));
        let policy = self.resource(&LOGIN_POLICY, &org.name, declared, span).within("org", org);
        self.add(policy.field("register", register).field("mfa", mfa))
    }

    /// Gives `resource` roles of the project, which must be declared and exist first.
    fn with_roles(&mut self, resource: Resource, roles: &[&Located<String>]) -> Resource {
        let known: Vec<&str> = self.auth.roles.iter().map(|role| role.as_str()).collect();
        let checked = !self.cx.scope.is_broken("auth.roles");
        for role in roles.iter().filter(|role| checked && !known.contains(&role.as_str())) {
            let error =
                Diagnostic::error(format!("the project has no role `{}`", role.as_str())).at(&role.span);
            self.cx.report(error.hint("add it to `auth.roles`").suggest(role, &known));
        }
        let keys: BTreeSet<&str> = roles.iter().map(|role| role.as_str()).collect();
        resource.after(keys.iter().map(|key| self.cx.address(&ROLE, *key))).field("roles", list(keys))
    }

    fn check_length(&mut self, what: &str, text: &str, span: &Span) {
        if !(1..=LONGEST_NAME).contains(&text.trim().chars().count()) {
            self.cx.error(
                span,
                format!("{what} must have 1 to {LONGEST_NAME} characters"),
                "ZITADEL takes no other",
            );
        }
    }
}

/// A list as a field, which is absent when empty.
fn list<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// Another resource of the same entry, under its name and its former name.
fn companion(kind: &'static Description, of: &Resource) -> Resource {
    Resource::new(Address::new(&of.address.scope, kind, &of.address.name), &of.declared, &of.span)
        .formerly(of.renamed_from.as_ref().map(|old| old.name.clone()))
}
