//! Where each variable of a compose file gets its value.

use std::collections::{BTreeMap, BTreeSet};

use super::interpolation::{Trouble, interpolate, is_in_name};
use super::{Compose, dotenv};
use crate::declaration::decode::Context;
use crate::declaration::files::resolve;
use crate::declaration::node::{Kind, Node, Pair};
use crate::declaration::text::{Part, Reference, Text};
use crate::model::{Diagnostic, Span};

/// What may follow `SERVICE_` in a variable for which Coolify makes up a value.
const GENERATORS: [&str; 11] = [
    "PASSWORD",
    "PASSWORDWITHSYMBOLS",
    "BASE64",
    "REALBASE64",
    "HEX",
    "USER",
    "LOWERCASEUSER",
    "SUPABASEANON",
    "SUPABASESERVICE",
    "URL",
    "FQDN",
];

/// The entries of an `environment` or of `labels`, which may be a map or a list of `NAME=value`.
pub fn assignments(section: Option<&Node>) -> Vec<(&str, Option<&str>)> {
    let Some(section) = section else { return Vec::new() };
    let lines = section.items().iter().filter_map(Node::as_str);
    let lines =
        lines.map(|line| line.split_once('=').map_or((line, None), |(name, value)| (name, Some(value))));
    lines.chain(section.pairs().iter().map(|pair| (pair.key.as_str(), pair.value.as_str()))).collect()
}

/// Whether a name that passes `test` stands anywhere in the node.
pub fn mentions(node: &Node, test: &dyn Fn(&str) -> bool) -> bool {
    node.as_str().is_some_and(|text| text.split(|c| !is_in_name(c)).any(test))
        || node.items().iter().any(|item| mentions(item, test))
        || node.pairs().iter().any(|pair| test(&pair.key) || mentions(&pair.value, test))
}

/// The same address has a variable with and without its port, as a URL and as a host.
fn address(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("SERVICE_URL_").or(name.strip_prefix("SERVICE_FQDN_"))?;
    Some(rest.rsplit_once('_').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(rest, |(name, _)| name))
}

pub struct Variables<'a> {
    env: &'a BTreeMap<String, Text>,
    dotenv: BTreeMap<String, Text>,
    used: BTreeSet<String>,
    /// Coolify generates only what an `environment` names.
    environments: Vec<Node>,
}

impl<'a> Variables<'a> {
    pub fn new(compose: &Compose, env: &'a BTreeMap<String, Text>, cx: &mut Context) -> Self {
        let path = compose.file.path.with_file_name(".env");
        let file = path.is_file().then(|| cx.files.local(&path, &compose.file.span));
        let file = file.and_then(|file| file.map_err(|error| cx.report(*error)).ok());
        // It may be there for another tool altogether.
        let is_needed = |name: &str| !env.contains_key(name) && !name.is_empty();
        let file = file.filter(|file| {
            let text = file.text().unwrap_or_default();
            let names =
                text.lines().filter_map(|line| line.split(['=', ':']).next()?.split_whitespace().last());
            let names: BTreeSet<&str> = names.filter(|name| is_needed(name)).collect();
            mentions(&compose.document, &|name| name == "env_file" || names.contains(name))
        });
        let dotenv = file.map(|file| dotenv::read(&file, false, &mut |name| env.get(name).cloned(), cx));
        let environments = compose.services().iter().filter_map(|it| it.value.get("environment").cloned());
        Self {
            env,
            dotenv: dotenv.unwrap_or_default(),
            used: BTreeSet::new(),
            environments: environments.collect(),
        }
    }

    pub fn into_used(mut self) -> BTreeMap<String, Text> {
        self.dotenv.retain(|name, _| self.used.contains(name));
        self.dotenv
    }

    fn declared(&self, name: &str) -> Option<Text> {
        self.env.get(name).or_else(|| self.dotenv.get(name)).cloned()
    }

    fn lookup(&mut self, name: &str, span: &Span) -> Option<Text> {
        if !self.env.contains_key(name) {
            self.used.insert(name.to_owned());
        }
        let to_come = || Part::Reference(Reference { path: vec![name.to_owned()], span: span.clone() });
        self.declared(name)
            .or_else(|| self.is_generated(name).then(|| Text { parts: vec![to_come()], span: span.clone() }))
    }

    fn is_generated(&self, name: &str) -> bool {
        let Some((generator, _)) = name.strip_prefix("SERVICE_").and_then(|rest| rest.split_once('_')) else {
            return false;
        };
        let asks = |other: &str| other == name || address(name).is_some() && address(other) == address(name);
        generator == "NAME"
            || GENERATORS.contains(&generator) && self.environments.iter().any(|it| mentions(it, &asks))
    }

    /// The document with its variables put in. What is still to come is left as a [`Kind::Text`].
    pub fn resolve(&mut self, document: &Node, cx: &mut Context) -> Node {
        let passed = self.environments.iter().flat_map(|it| assignments(Some(it)));
        let passed = passed.filter(|(name, value)| value.is_none() && !self.env.contains_key(*name));
        self.used.extend(Vec::from_iter(passed.map(|(name, _)| name.to_owned())));
        let mut resolved = document.clone();
        resolved.split_off(|key| key.starts_with("x-"));
        self.put_in(&mut resolved, cx);
        resolved
    }

    fn put_in(&mut self, node: &mut Node, cx: &mut Context) {
        let is_mount = node.get("target").is_some();
        let span = &node.span;
        match &mut node.kind {
            Kind::List(items) => items.iter_mut().for_each(|item| self.put_in(item, cx)),
            // Coolify writes a mount's own `content` to a file as it is.
            Kind::Map(pairs) => (pairs.iter_mut().filter(|pair| !is_mount || pair.key != "content"))
                .for_each(|pair| self.put_in(&mut pair.value, cx)),
            Kind::Scalar { text, .. } if text.contains('$') => {
                node.kind = match interpolate(text, span, &mut |name| self.lookup(name, span)) {
                    Ok(text) if !cx.spend(text.weight()) => Kind::Invalid,
                    Ok(text) => match text.as_literal() {
                        // Compose reads a number or a boolean out of what a variable gives.
                        Some(literal) => Kind::Scalar { text: literal.to_owned(), plain: true },
                        None => Kind::Text(text),
                    },
                    Err(trouble) => {
                        cx.report(self.explain(trouble).at(span));
                        Kind::Invalid
                    }
                };
            }
            _ => {}
        }
    }

    fn explain(&self, trouble: Trouble) -> Diagnostic {
        match trouble {
            Trouble::Unset(name) => Diagnostic::error(format!("the variable {name} has no value"))
                .hint(format!(
                    "set it in the service's `env` or in `.env`, give it a default with `${{{name}:-…}}`, \
                     or write `$$` for a `$` that is meant for the container"
                ))
                .suggest(&name, self.env.keys().chain(self.dotenv.keys()).filter(|other| **other != name)),
            Trouble::Malformed => Diagnostic::error("Compose cannot read this `${`").hint(
                "write `${NAME}` or `${NAME:-default}`; an orgform reference goes into the service's `env`",
            ),
            Trouble::TooLong => {
                Diagnostic::error("its variables make this longer than 128 KiB").hint("mount a file instead")
            }
        }
    }

    /// What a container's `env_file` sets, where a later file outranks an earlier one.
    pub fn env_files(&self, container: &Node, written: &Node, cx: &mut Context) -> BTreeMap<String, Text> {
        let mut all = BTreeMap::<String, Text>::new();
        for entry in container.get("env_file").map(Node::one_or_many).unwrap_or_default() {
            let named = entry.get("path").unwrap_or(entry);
            let Some(path) = known(named, "the path of a file", cx) else { continue };
            let path = resolve(path, &named.span);
            // Coolify writes a `.env` of its own, with the service's variables.
            let may_lack = entry.get("required").and_then(Node::as_str) == Some("false")
                || path == resolve(".env", &named.span) && !self.env.is_empty();
            if may_lack && !path.exists() {
                continue;
            }
            let Ok(file) = cx.files.local(&path, &named.span).map_err(|error| cx.report(*error)) else {
                continue;
            };
            let is_raw = entry.get("format").and_then(Node::as_str) == Some("raw");
            let mut outer = |name: &str| self.declared(name).or_else(|| all.get(name).cloned());
            let read = dotenv::read(&file, is_raw, &mut outer, cx);
            all.extend(read);
        }
        // Coolify gives every container the service's `env`, which is how a tenant overrides a shared file.
        let own = assignments(written.get("environment"));
        all.retain(|name, _| !self.env.contains_key(name) && own.iter().all(|(own, _)| own != name));
        all
    }
}

/// The text of a scalar that cannot wait for a value that is still to come.
pub fn known<'n>(node: &'n Node, what: &str, cx: &mut Context) -> Option<&'n str> {
    if matches!(node.kind, Kind::Text(_)) {
        let hint = "here a variable must be plain text or a var, in the service's `env` or in `.env`";
        cx.error(&node.span, format!("{what} cannot use a value that is known only later"), hint);
    }
    node.as_str()
}

pub fn labels(container: &Node, cx: &mut Context) -> Vec<String> {
    let Some(labels) = container.get("labels") else { return Vec::new() };
    let mut lines: Vec<String> =
        labels.items().iter().filter_map(|item| known(item, "a label", cx).map(str::to_owned)).collect();
    for Pair { key, value, .. } in labels.pairs() {
        lines.push(format!("{key}={}", known(value, "a label", cx).unwrap_or_default()));
    }
    lines
}
