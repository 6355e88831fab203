//! Organizations, with their login policies.

use std::sync::LazyLock;

use regex::Regex;

use super::projects::{GRANT, Project};
use super::tenant::Tenant;
use crate::kinds::zitadel::Customers;
use crate::model::{Address, Docs, End, Span, Writes, group, kind};

group! {
    /// What keeps its mark in its metadata.
    pub const MARKED: Marked;
    notes {
        /// The mark that the object was last seen to bear.
        mark: String,
    }
}

kind! {
    pub const ORG: OrgKind = "zitadel.org" {
        docs: Docs {
            summary: "The scope's organization (`main`), or the one for its customers",
            example: "main",
            permissions: "`iam.read`, `org.create`, `org.read`, `org.write`, `org.delete`",
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    shares MARKED: Marked {}
    fields {
        title: String => [Locates],
        /// It is set while the org is suspended or archived.
        inactive: bool,
    }
}

kind! {
    pub const LOGIN_POLICY: LoginPolicyKind = "zitadel.login_policy" {
        docs: Docs {
            summary: "An organization's own login policy",
            example: "main",
            permissions: "`policy.read`, `policy.write`",
        },
        end: End::Kept("without it the organization would follow the instance, where anyone may register by default"),
        writes: Writes::UNIQUE,
    }
    fields {
        org: String => [Locates, Replaces],
        register: bool,
        mfa: bool,
        /// These two are only ever set to `true`.
        sso: bool,
        passwords: bool,
    }
}

pub const MAIN: &str = "main";
pub const CUSTOMERS: &str = "customers";

impl Tenant<'_, '_, '_> {
    pub fn basics(&mut self) {
        let (auth, title) = (self.auth, &self.cx.scope.title);
        let org = self.organization(MAIN, "auth", title.trim(), &title.span);
        let span = auth.login.as_ref().map_or(&auth.span, |login| &login.span);
        self.policy(&org, "auth.login", span, None, None);
        self.branding(&org);
    }

    pub fn customers(&mut self, customers: &Customers) {
        let (declared, span) = ("auth.customers", &customers.span);
        let title = format!("{} customers", self.cx.scope.title.trim());
        let org = self.organization(CUSTOMERS, declared, &title, span);
        let grant = self.resource(&GRANT, CUSTOMERS, declared, span).within(GRANT.org, &org);
        let project = Project::first(self.cx.scope, self.auth);
        let grant = self.with_roles(
            grant.field(GRANT.project, project.address().id()),
            GRANT.roles,
            &project,
            &Vec::from_iter(&customers.roles),
        );
        let policy = self.policy(&org, declared, span, customers.register, customers.mfa);
        self.add(grant.after([policy]));
        self.branding(&org);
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
        let org = self.resource(&ORG, name, declared, span).field(ORG.title, title);
        self.add(org.optional(ORG.inactive, self.cx.scope.stopped()))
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
        let policy = self.resource(&LOGIN_POLICY, &org.name, declared, span).within(LOGIN_POLICY.org, org);
        let is_main = org.name == MAIN;
        let has_passwords = login.and_then(|login| login.passwords.as_ref()).is_some_and(|it| it.value);
        let policy = policy
            .optional(LOGIN_POLICY.sso, (is_main && !self.auth.sso.is_empty()).then_some(true))
            .optional(LOGIN_POLICY.passwords, (is_main && has_passwords).then_some(true));
        self.add(policy.field(LOGIN_POLICY.register, register).field(LOGIN_POLICY.mfa, mfa))
    }
}

/// The first label of the domain that ZITADEL makes of an organization's title. No two may share it.
pub fn domain_label(title: &str) -> String {
    static DROPPED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[^\p{L}\p{M}0-9-]").ok());
    let label = title.trim().replace(' ', "-");
    let label = DROPPED.as_ref().map(|dropped| dropped.replace_all(&label, "")).unwrap_or_default();
    let label = label.get(..label.floor_char_boundary(63)).unwrap_or_default();
    let label = label.strip_prefix('-').unwrap_or(label);
    label.strip_suffix('-').unwrap_or(label).to_lowercase()
}
