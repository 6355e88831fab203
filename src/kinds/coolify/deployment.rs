//! What has parts, such as an app with its variables, and the deployment that puts them into effect.

use super::networks;
use super::placement::project;
use super::servers::server_name;
use crate::declaration::{Entry, Located};
use crate::kinds::coolify::{IN_PROJECT, NAMED, ON_SERVER, Placed, WAY_IN, WayIn};
use crate::kinds::expand::Cx;
use crate::model::{
    Address, Docs, Expr, Field, KindDef, Outputs, Record, Releasable, Resource, Role, ScopeName, Span, kind,
};

kind! {
    /// Its name starts with `apps.`, `services.` or `databases.`, which says what `owner` is the id of. A database
    /// has one only while it is archived.
    pub const DEPLOYMENT: DeploymentKind = "coolify.deployment" {
        docs: Docs {
            summary: "An app or a service, running and healthy with all that is declared for it; or stopped",
            example: "apps.web",
            permissions: "`read`, `read:sensitive`, `deploy`",
        },
        role: Role::Deployment,
        release: &DEPLOYMENT,
    }
    shares WAY_IN: WayIn {}
    fields {
        owner: String => [Locates],
        /// It is set where each container of an app takes the same name.
        one_name: bool = "consistent_container_name" => [Inert],
        stopped: bool => [Stops],
    }
    outputs {
        /// Only an app's deployment has outputs: Coolify's id for it, and one of the other two.
        deployment: String,
        commit: String,
        image: String,
    }
    notes {
        /// No container of the app runs under an earlier name.
        alone: bool,
        /// The archived database has had its last backup.
        dumped: bool,
    }
}

impl Releasable for DeploymentKind {
    fn restart_name(&self, address: &Address, _: &Record) -> Option<String> {
        Some(address.name.clone()).filter(|name| !name.starts_with("databases."))
    }

    fn commit(&self, record: &Record) -> Option<String> {
        Outputs::<Self>::of(&record.outputs).get(self.commit).map(str::to_owned)
    }
}

/// The deployment of one entry of `apps` or `services`.
pub fn deployment_of(scope: &ScopeName, section: &str, key: &str) -> Address {
    Address::new(scope, &DEPLOYMENT, format!("{section}.{key}"))
}

/// An app, a database or a service, to which other resources belong.
pub struct Parent {
    pub address: Address,
    pub section: &'static str,
    pub former: Option<String>,
    span: Span,
    stopped: Option<bool>,
}

impl Parent {
    /// A resource that goes with the parent, whose id it holds in `field`. `name` makes its name from the
    /// parent's key, old or new.
    pub fn part<K: KindDef>(
        &self,
        field: Field<K, String>,
        declared: &str,
        span: &Span,
        name: impl Fn(&str) -> String,
    ) -> Resource<K> {
        let (section, key) = (self.section, &self.address.name);
        let address = Address::new(&self.address.scope, K::DESCRIPTION, name(key));
        Resource::blank(address, format!("{section}.{key}{declared}"), span)
            .within(field, &self.address)
            .formerly(self.former.as_deref().map(name))
    }

    /// The parent's deployment. It repeats `behind`, so that its record says whether the containers that run
    /// have orgform's labels.
    pub fn deployment(&self, feeders: &[Address], behind: Option<Expr>) -> Resource<DeploymentKind> {
        self.part(DEPLOYMENT.owner, "", &self.span, |key| format!("{}.{key}", self.section))
            .fed_by(feeders.iter().chain([&self.address]).cloned())
            .optional(WAY_IN.behind, behind)
            .optional(DEPLOYMENT.stopped, self.stopped)
    }
}

/// An entry's resource with its name, project and server.
pub fn placed<K: Placed, T>(
    cx: &mut Cx<'_, '_>,
    kind: &K,
    section: &'static str,
    key: &str,
    entry: &Entry<T>,
    server: Option<&Located<String>>,
) -> (Resource<K>, Parent) {
    if cx.platform.coolify.is_none() {
        cx.needs_section("coolify", &format!("`{section}`"), &entry.span);
    }
    let project = project(cx, section, &entry.span);
    let noun = kind.name.trim_start_matches("coolify.");
    let name = cx.remote_name(noun, key, &entry.span);
    let resource = cx
        .entry(kind, section, key, entry)
        .field(NAMED.name, name.as_str())
        .field(IN_PROJECT.project, project.id())
        .field(ON_SERVER.server, server_name(cx, server))
        .after([project.clone()]);
    let resource = networks::join(cx, resource, &name, &project, server);
    let former = entry.former();
    let owner = Parent {
        address: resource.address.clone(),
        section,
        former,
        span: entry.span.clone(),
        stopped: cx.scope.stopped(),
    };
    (resource, owner)
}
