//! Organizations with their login policies, and the project with its roles and its grant.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::Regex;

use super::tenant::{Tenant, list};
use crate::declaration::Located;
use crate::kinds::zitadel::Customers;
use crate::model::{Address, Diagnostic, Docs, End, Field, KindDef, Resource, Span, Writes, group, kind};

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
    pub const PROJECT: ProjectKind = "zitadel.project" {
        docs: Docs {
            summary: "The project that holds the scope's clients and roles",
            example: "main",
            permissions: "`project.create`, `project.read`, `project.write`, `project.delete`",
        },
        writes: Writes::UNIQUE,
    }
    fields {
        org: String => [Locates, Replaces],
        name: String => [Locates],
        /// Without it, ZITADEL gives a token to a user of any organization in the instance.
        access_required: bool,
    }
}

kind! {
    pub const ROLE: RoleKind = "zitadel.role" {
        docs: Docs {
            summary: "A role of the project",
            example: "admin",
            permissions: "`project.role.read`, `project.role.write`",
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    fields { project: String => [Locates, Replaces], key: String => [Locates, Replaces], }
}

kind! {
    pub const GRANT: GrantKind = "zitadel.grant" {
        docs: Docs {
            summary: "The project, granted to the customers' organization",
            example: "customers",
            permissions: "`project.grant.read`, `project.grant.write`, `project.grant.delete`, `user.grant.read`, `user.grant.write`",
        },
        writes: Writes::UNIQUE,
    }
    fields {
        project: String => [Locates, Replaces], org: String => [Locates, Replaces],
        roles: Vec<String>,
    }
    notes {
        /// The roles that the grant had when no user was seen to hold more. Customers may be many, so they are
        /// listed only where the grant has changed since.
        checked_roles: Vec<String>,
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
    fields { org: String => [Locates, Replaces], register: bool, mfa: bool, }
}

pub const MAIN: &str = "main";
pub const CUSTOMERS: &str = "customers";

impl Tenant<'_, '_, '_> {
    pub fn basics(&mut self) {
        let (auth, title) = (self.auth, &self.cx.scope.title);
        let org = self.organization(MAIN, "auth", title.trim(), &title.span);
        let project =
            self.resource(&PROJECT, MAIN, "auth", &auth.span).field(PROJECT.name, self.cx.scope_name());
        self.add(project.field(PROJECT.access_required, true).within(PROJECT.org, &org));
        for key in &auth.roles {
            self.check_length("a role", key, &key.span);
            let role = self.resource(&ROLE, key, "auth.roles", &key.span).field(ROLE.key, key.as_str());
            self.add(role.within(ROLE.project, &self.project));
        }
        let span = auth.login.as_ref().map_or(&auth.span, |login| &login.span);
        self.policy(&org, "auth.login", span, None, None);
    }

    pub fn customers(&mut self, customers: &Customers) {
        let (declared, span) = ("auth.customers", &customers.span);
        let title = format!("{} customers", self.cx.scope.title.trim());
        let org = self.organization(CUSTOMERS, declared, &title, span);
        let grant = self.resource(&GRANT, CUSTOMERS, declared, span).within(GRANT.org, &org);
        let grant = self.with_roles(
            grant.field(GRANT.project, self.project.id()),
            GRANT.roles,
            &Vec::from_iter(&customers.roles),
        );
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
        self.add(policy.field(LOGIN_POLICY.register, register).field(LOGIN_POLICY.mfa, mfa))
    }

    /// Gives `resource` roles of the project, which must be declared and exist first.
    pub fn with_roles<K: KindDef>(
        &mut self,
        resource: Resource<K>,
        field: Field<K, Vec<String>>,
        roles: &[&Located<String>],
    ) -> Resource<K> {
        let known: Vec<&str> = self.auth.roles.iter().map(|role| role.as_str()).collect();
        let checked = !self.cx.scope.is_broken("auth.roles");
        for role in roles.iter().filter(|role| checked && !known.contains(&role.as_str())) {
            let error =
                Diagnostic::error(format!("the project has no role `{}`", role.as_str())).at(&role.span);
            self.cx.report(error.hint("add it to `auth.roles`").suggest(role, &known));
        }
        let keys: BTreeSet<&str> = roles.iter().map(|role| role.as_str()).collect();
        resource.after(keys.iter().map(|key| self.cx.address(&ROLE, *key))).field(field, list(keys))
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
