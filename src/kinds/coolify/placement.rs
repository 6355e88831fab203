//! Where apps, databases and services go: their project, their server and their limits.

use super::WRITE;
use super::servers::server_name;
use crate::declaration::prelude::*;
use crate::kinds::expand::{Cx, Reach};
use crate::kinds::registry;
use crate::model::{Address, Docs, Expr, Has, KindDef, Resource, Span, group, kind};

records! {
    pub struct Limits {
        /// Such as `512m` or `2g`.
        pub memory: Option<Located<Memory>>,
        /// Such as `0.5` or `2`.
        pub cpus: Option<Located<Cpus>>,
    }
}

impl Rules for Limits {}

group! {
    pub const NAMED: Named;
    fields {
        name: String,
        /// The ids of its copies on other servers, which bear the same name and mark during a move.
        besides: Vec<String>,
    }
}

group! {
    pub const ON_SERVER: OnServer;
    fields {
        /// The server's name. It is unset where Coolify has only one.
        server: String,
    }
}

group! {
    pub const IN_PROJECT: InProject;
    fields {
        project: String,
        /// The destination of the org's network. What the platform runs has none.
        network: String,
    }
    notes {
        /// The project, with the environment in which the resource was last seen there.
        place: String,
    }
}

/// A kind whose objects have a name, and run in a project on a server.
pub trait Placed: KindDef + Has<Named> + Has<OnServer> + Has<InProject> {}

impl<K: KindDef + Has<Named> + Has<OnServer> + Has<InProject>> Placed for K {}

group! {
    pub const LIMITED: Limited;
    fields { memory: String = "limits.memory", cpus: String = "limits.cpus", }
}

kind! {
    pub const PROJECT: ProjectKind = "coolify.project" {
        docs: Docs {
            summary: "The project that holds a scope's apps, databases and services",
            example: "acme",
            permissions: WRITE,
        },
    }
    shares NAMED: Named { name => [Locates], }
}

/// Coolify refuses a shorter name for a project.
const SHORTEST_NAME: usize = 3;

/// Adds the scope's project, which is made once something is placed in it.
pub fn project(cx: &mut Cx<'_, '_>, section: &str, span: &Span) -> Address {
    let name = format!("{:_<SHORTEST_NAME$}", cx.scope_name());
    let project = Resource::new(cx.address(&PROJECT, cx.scope.name.as_str()), section, span);
    let address = project.address.clone();
    cx.add(Resource { on_demand: true, ..project.field(NAMED.name, name) });
    address
}

/// Adds the lookup that shows whether the registry has the image, before anything is stopped for it.
pub fn look_up<K>(cx: &mut Cx<'_, '_>, user: &mut Resource<K>, image: &Expr) -> Option<Expr> {
    let (lookup, pin) = registry::lookup(&cx.scope.name, image, &user.declared, &user.span)?;
    user.gates.extend(pin.refs().into_iter().cloned());
    cx.add(lookup);
    Some(pin)
}

pub fn reach(cx: &Cx<'_, '_>, server: Option<&Located<String>>) -> Reach {
    Reach::Server(server_name(cx, server))
}

pub fn with_limits<K: KindDef + Has<Limited>>(resource: Resource<K>, limits: Option<&Limits>) -> Resource<K> {
    let Some(limits) = limits else { return resource };
    let bound = |limit: String| Some(limit).filter(|limit| limit != "0");
    resource
        .field(LIMITED.memory, limits.memory.as_ref().and_then(|memory| bound(memory.to_string())))
        .field(LIMITED.cpus, limits.cpus.as_ref().and_then(|cpus| bound(cpus.to_string())))
}
