//! What containers on one server cannot share: its ports, and a name on a network.

use std::collections::{BTreeSet, HashMap};

use super::file::{Compose, mentions};
use crate::declaration::{Located, Node, Pair};
use crate::kinds::coolify::stores::Engine;
use crate::kinds::coolify::{Published, Service};
use crate::kinds::expand::Cx;
use crate::model::{Diagnostic, ScopeName, Span};

type Server = Option<String>;
type Taken = (Server, ScopeName, Located<Published>);

#[derive(Default)]
struct Neighbours {
    ports: Vec<Taken>,
    /// By server, the org whose own network it is, and name. The flag says that it answers to the name there.
    names: HashMap<(Server, Option<ScopeName>, String), (bool, Span)>,
}

pub fn claim_port(cx: &mut Cx<'_, '_>, server: Option<&str>, port: &Located<Published>) {
    if let Some(number) = port.clash(port) {
        cx.claimant("published port", &format!("{}:{number}", server.unwrap_or_default()), &port.span);
    }
    let scope = &cx.scope.name;
    // An entry with no server says that Coolify has only one.
    let clash = |(at, owner, other): &Taken| {
        let number = port.clash(other).filter(|_| at.as_deref().zip(server).is_none_or(|(a, b)| a == b))?;
        let who = if owner == scope {
            format!("twice by `{owner}`")
        } else {
            format!("by both `{owner}` and `{scope}`")
        };
        let error = Diagnostic::error(format!("the server's port {number} is published {who}"));
        Some(error.at(&port.span).also(&other.span, format!("`{owner}` publishes it here")))
    };
    let error = cx.all.shared(|Neighbours { ports, .. }, _| {
        let error = ports.iter().find_map(clash);
        ports.extend(error.is_none().then(|| (server.map(str::to_owned), scope.clone(), port.clone())));
        error
    });
    if let Some(error) = error {
        cx.report(error.hint("give each a port or a server of its own, or use `hosts` instead"));
    }
}

/// Coolify joins a service to its scope's network only once all its containers have started. These need it
/// sooner: another one waits for them, or they run only once.
pub fn early_joiners<'c>(
    cx: &mut Cx<'_, '_>,
    service: &Service,
    compose: &'c Compose,
    server: Option<&str>,
) -> BTreeSet<&'c str> {
    let internal = service.env.iter().filter(|(_, text)| cx.is_internal(text));
    let internal = Vec::from_iter(internal.map(|(name, _)| name.as_str()));
    let mut early = BTreeSet::new();
    for Pair { key, key_span, value } in compose.services().iter().filter(|_| !internal.is_empty()) {
        let is_awaited = |condition: &str| {
            let awaited = compose.services().iter().filter_map(|it| it.value.get("depends_on")?.get(key));
            awaited.filter_map(|it| it.get("condition")?.as_str()).any(|it| it == condition)
        };
        let setting = |name| value.get(name).and_then(Node::as_str);
        let ends = is_awaited("service_completed_successfully") || setting("restart") == Some("no");
        // Every container is given every variable, so only a database is taken to use none.
        let may_use = mentions(value, &|name| internal.contains(&name))
            || setting("image").and_then(Engine::running).is_none();
        let joins = (ends || is_awaited("service_healthy")) && may_use && setting("network_mode").is_none();
        early.extend(joins.then_some(key.as_str()));
        claim_name(cx, server, key, key_span, joins && !ends);
    }
    early
}

/// Compose makes a container answer to its key on each network that it joins. Another service's container
/// of that name could then be mistaken for it.
fn claim_name(cx: &mut Cx<'_, '_>, server: Option<&str>, name: &str, span: &Span, answers: bool) {
    let place = (
        server.map(str::to_owned),
        cx.scope.has_own_network().then(|| cx.scope.name.clone()),
        name.to_owned(),
    );
    let first = cx.all.shared(|Neighbours { names, .. }, _| {
        let first = names.get(&place).cloned();
        names.entry(place).or_insert((answers, span.clone()));
        first
    });
    let Some((other_answers, other)) = first else { return };
    if answers || other_answers {
        let error = Diagnostic::error(format!("two services on one network have a container `{name}`"));
        let hint = "rename one; a container that is awaited until it is healthy answers to its name on the whole network";
        cx.report(error.at(span).also(&other, "the other one").hint(hint));
    }
}
