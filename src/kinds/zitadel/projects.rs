//! Projects, with their roles and their grants.

use std::collections::{BTreeMap, BTreeSet};

use super::organization::MAIN;
use super::section::{self, Auth, Client};
use super::tenant::{Tenant, list};
use crate::declaration::{Entry, Located};
use crate::kinds::Scope;
use crate::kinds::expand::Cx;
use crate::model::{Address, At, Diagnostic, Docs, End, Expr, Field, KindDef, Resource, Span, Writes, kind};

kind! {
    pub const PROJECT: ProjectKind = "zitadel.project" {
        docs: Docs {
            summary: "A project, which holds clients and roles",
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
            summary: "A role of a project",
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
            summary: "The project, granted to the customers' organization; or one of the platform's, granted to an org",
            example: "customers",
            permissions: "`project.grant.read`, `project.grant.write`, `project.grant.delete`, `user.grant.read`, `user.grant.write`",
        },
        writes: Writes::UNIQUE,
    }
    fields {
        project: String => [Locates, Replaces], org: String => [Locates, Replaces],
        roles: Vec<String>,
        /// It is set while the org is suspended or archived, which alone would not stop its people's sign-ins.
        inactive: bool,
    }
    notes {
        /// The roles that the grant had when no user was seen to hold more. Customers may be many, so they are
        /// listed only where the grant has changed since.
        checked_roles: Vec<String>,
    }
}

/// How an org's file names a project of the platform's.
const OF_PLATFORM: &str = "platform.";

/// A scope's first project, or one of its `auth.projects`.
pub struct Project<'a> {
    scope: &'a Scope,
    /// The key and the entry of a further project.
    pub further: Option<(&'a str, &'a Entry<section::Project>)>,
    roles: &'a [Located<String>],
    pub clients: &'a BTreeMap<String, Entry<Client>>,
}

impl<'a> Project<'a> {
    pub fn first(scope: &'a Scope, auth: &'a Auth) -> Self {
        Self { scope, further: None, roles: &auth.roles, clients: &auth.clients }
    }

    fn further(scope: &'a Scope) -> impl Iterator<Item = Self> {
        let entries = scope.auth.iter().flat_map(|auth| &auth.projects);
        entries.map(move |(key, it)| Self {
            scope,
            further: Some((key, it)),
            roles: &it.roles,
            clients: &it.clients,
        })
    }

    pub fn all(scope: &'a Scope, auth: &'a Auth) -> impl Iterator<Item = Self> {
        [Self::first(scope, auth)].into_iter().chain(Self::further(scope))
    }

    /// `auth`, or `auth.projects.KEY`.
    pub fn declared(&self) -> String {
        self.further.map_or_else(|| "auth".to_owned(), |(key, _)| format!("auth.projects.{key}"))
    }

    pub fn address(&self) -> At<ProjectKind> {
        let name = self.further.map_or_else(|| MAIN.to_owned(), |(key, _)| format!("projects.{key}"));
        At::new(&self.scope.name, &PROJECT, name)
    }

    /// The address of one of its roles or clients.
    pub fn member<K: KindDef>(&self, kind: &K, name: &str) -> At<K> {
        let prefix = self.further.map(|(key, _)| format!("projects.{key}.")).unwrap_or_default();
        At::new(&self.scope.name, kind, prefix + name)
    }

    /// The project's key before a rename.
    pub fn former(&self) -> Option<String> {
        self.further?.1.former()
    }

    fn granted(&self) -> Option<&'a [Located<String>]> {
        self.further?.1.grant.as_deref()
    }
}

pub fn outputs(cx: &mut Cx<'_, '_>) {
    for project in Project::further(cx.scope) {
        let (path, id) = (project.declared(), project.address().id());
        let audience = vec!["urn:zitadel:iam:org:project:id:".into(), id.clone().into(), ":aud".into()];
        cx.define(format!("{path}.audience"), Expr::Concat(audience));
        cx.define(format!("{path}.id"), id);
    }
}

impl<'a> Tenant<'_, '_, 'a> {
    pub fn projects(&mut self) {
        for project in Project::all(self.cx.scope, self.auth) {
            let (declared, former) = (project.declared(), project.former());
            let (name, span) = match project.further {
                Some((key, entry)) => (format!("{}-{key}", self.cx.scope_name()), &entry.span),
                None => (self.cx.scope_name(), &self.auth.span),
            };
            self.check_length("a project's name", &name, span);
            let resource = Resource::new(project.address(), &declared, span)
                .formerly(former.as_ref().map(|old| format!("projects.{old}")))
                .field(PROJECT.name, name)
                .field(PROJECT.access_required, true);
            let address = self.add(resource.within(PROJECT.org, &self.org));
            for key in project.roles {
                self.check_length("a role", key, &key.span);
                let role = Resource::new(project.member(&ROLE, key), format!("{declared}.roles"), &key.span)
                    .formerly(former.as_ref().map(|old| format!("projects.{old}.{key}")))
                    .field(ROLE.key, key.as_str());
                self.add(role.within(ROLE.project, &address));
            }
            match project.granted() {
                Some(roles) if self.cx.scope.name.is_platform() => {
                    self.check_roles(&project, &Vec::from_iter(roles))
                }
                Some(_) => self.cx.error(
                    span,
                    "only the platform can `grant` a project",
                    "declare it in platform.yaml",
                ),
                None => {}
            }
        }
        if !self.cx.scope.name.is_platform() {
            Project::further(self.cx.home).for_each(|project| self.receive(&project));
        }
    }

    /// Grants a project of the platform's to this org, if the platform says so.
    fn receive(&mut self, project: &Project<'_>) {
        let Some(((key, entry), roles)) = project.further.zip(project.granted()) else { return };
        let declared = format!("{OF_PLATFORM}{}.grant", project.declared());
        let grant = (self.resource(&GRANT, &format!("{OF_PLATFORM}{key}"), &declared, &entry.span))
            .formerly(project.former().map(|old| format!("{OF_PLATFORM}{old}")))
            .within(GRANT.org, &self.org)
            .field(GRANT.project, project.address().id())
            .optional(GRANT.inactive, self.cx.scope.stopped())
            .after([self.cx.address(&super::LOGIN_POLICY, MAIN)]);
        // Its end takes the roles from all of the org's people.
        let holds_data = !roles.is_empty();
        self.add(Resource { holds_data, ..give(grant, GRANT.roles, project, &Vec::from_iter(roles)) });
    }

    /// The project that a key under a user's `projects` names, and the grant by which this org has it.
    pub fn project_named(
        &mut self,
        name: &str,
        roles: &[Located<String>],
        span: &Span,
    ) -> Option<(Project<'a>, Option<Address>)> {
        let (own, home) = (self.cx.scope, self.cx.home);
        let (scope, key) = name.strip_prefix(OF_PLATFORM).map_or((own, name), |key| (home, key));
        let is_usable = |it: &Project<'_>| scope.name == own.name || it.granted().is_some();
        let found =
            Project::further(scope).filter(is_usable).find(|it| it.further.is_some_and(|(it, _)| it == key));
        let Some(project) = found else {
            if !scope.is_broken("auth.projects") && !scope.is_broken(&format!("auth.projects.{key}")) {
                let hint = "name a key of `auth.projects`, or `platform.KEY` for a project with `grant`";
                self.cx.error(span, format!("`{}` has no project `{name}`", own.name), hint);
            }
            return None;
        };
        if scope.name == own.name {
            return Some((project, None));
        }
        let granted = project.granted().unwrap_or_default();
        for role in roles.iter().filter(|role| granted.iter().all(|it| it.value != role.value)) {
            let hint = format!("add it to the platform's `{}.grant`", project.declared());
            self.cx.error(&role.span, format!("the platform does not grant `{role}`"), hint);
        }
        Some((project, Some(self.cx.address(&GRANT, name).into())))
    }

    fn check_roles(&mut self, project: &Project<'_>, roles: &[&Located<String>]) {
        let (known, field) = (
            Vec::from_iter(project.roles.iter().map(|role| role.as_str())),
            format!("{}.roles", project.declared()),
        );
        for role in
            roles.iter().filter(|role| !project.scope.is_broken(&field) && !known.contains(&role.as_str()))
        {
            let error =
                Diagnostic::error(format!("the project has no role `{}`", role.as_str())).at(&role.span);
            self.cx.report(error.hint(format!("add it to `{field}`")).suggest(role, &known));
        }
    }

    /// Gives `resource` roles of the project, which must be declared and exist first.
    pub fn with_roles<K: KindDef>(
        &mut self,
        resource: Resource<K>,
        field: Field<K, Vec<String>>,
        project: &Project<'_>,
        roles: &[&Located<String>],
    ) -> Resource<K> {
        if project.scope.name == self.cx.scope.name {
            self.check_roles(project, roles);
        }
        give(resource, field, project, roles)
    }
}

fn give<K: KindDef>(
    resource: Resource<K>,
    field: Field<K, Vec<String>>,
    project: &Project<'_>,
    roles: &[&Located<String>],
) -> Resource<K> {
    let keys: BTreeSet<&str> = roles.iter().map(|role| role.as_str()).collect();
    resource.after(keys.iter().map(|key| project.member(&ROLE, key))).field(field, list(keys))
}
