//! The changes that make a compose file mean on Coolify what it means to Compose.

use std::collections::{BTreeMap, BTreeSet};

use super::file::{Bind, Compose, Container, Volume, assignments};
use crate::declaration::{Node, NodeKind, Pair, Text};
use crate::kinds::coolify::SCOPE_NETWORK;
use crate::model::{Span, sha256_hex};

/// Where a value starts with a variable, Coolify copies that variable's value into the file without escaping
/// it. So such a value starts with this one, which is always empty.
const NOTHING: &str = "${ORGFORM_NOTHING:-}";

#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    WithFiles,
    Last,
}

pub struct Rewriter<'a> {
    pub compose: &'a Compose,
    pub env: &'a BTreeMap<String, Text>,
    /// The containers that need the scope's network before Coolify joins them to it.
    pub early: &'a BTreeSet<&'a str>,
}

/// The service's variable that carries one of a container's `env_file`, or with no container one of `.env`.
fn carrier(container: Option<&str>, name: &str) -> String {
    // Coolify generates these unless they are set under their own names.
    if container.is_none() && name.starts_with("SERVICE_") {
        return name.to_owned();
    }
    let name = container.map_or_else(|| name.to_owned(), |container| format!("{container}__{name}"));
    let word = name.replace(['-', '.'], "_").to_uppercase();
    // Names that differ only in case or punctuation must not meet.
    format!("ORGFORM_{word}_{:.4}", sha256_hex(name).to_uppercase())
}

/// The variables that come from files beside the compose file, each with its name there. Coolify gives every
/// container all of a service's variables, so these go under names that no container uses.
pub fn carriers(compose: &Compose) -> BTreeMap<String, (&str, &Text)> {
    let own = compose.containers.iter().map(|(name, container)| (Some(name.as_str()), &container.env_file));
    let files = own.chain([(None, &compose.dotenv)]);
    let all = files.flat_map(|(owner, all)| all.iter().map(move |(name, text)| (owner, name.as_str(), text)));
    all.map(|(owner, name, text)| (carrier(owner, name), (name, text))).collect()
}

fn map<'k>(entries: impl IntoIterator<Item = (&'k str, Node)>) -> Node {
    let pair = |(key, value): (&str, Node)| Pair { key: key.to_owned(), key_span: Span::default(), value };
    Node::new(NodeKind::Map(entries.into_iter().map(pair).collect()), &Span::default())
}

fn list(items: impl IntoIterator<Item = Node>) -> Node {
    Node::new(NodeKind::List(items.into_iter().collect()), &Span::default())
}

fn text(text: impl Into<String>) -> Node {
    Node::string(text, &Span::default())
}

fn entries(node: Option<&Node>) -> impl Iterator<Item = (&str, Node)> {
    node.map(Node::pairs).unwrap_or_default().iter().map(|pair| (pair.key.as_str(), pair.value.clone()))
}

/// PHP writes an empty list as an empty map, which Compose refuses.
fn is_filled((_, node): &(&str, Node)) -> bool {
    !node.is_null() && (node.as_str().is_some() || node.depth() > 0)
}

/// Compose takes each of these as text, whereas Coolify would write a number in its own way.
fn as_text(node: &Node) -> Node {
    match &node.kind {
        NodeKind::Scalar { text: value, .. } => text(value),
        NodeKind::List(items) if items.is_empty() => text(""),
        NodeKind::List(items) => list(items.iter().map(as_text)),
        _ => node.clone(),
    }
}

impl Rewriter<'_> {
    pub fn document(&self, form: Form) -> Node {
        let document = &mut self.compose.document.clone();
        self.use_carriers(document);
        let services =
            document.get("services").map(Node::pairs).unwrap_or_default().iter().filter_map(|service| {
                Some((
                    service.key.as_str(),
                    self.service(service, self.compose.containers.get(&service.key)?, form),
                ))
            });
        let joined = (form == Form::Last && !self.early.is_empty()).then(|| {
            let yes = Node::new(NodeKind::Scalar { text: "true".to_owned(), plain: true }, &Span::default());
            (SCOPE_NETWORK, map([("name", text(SCOPE_NETWORK)), ("external", yes)]))
        });
        let without_files =
            |section| map(entries(document.get(section)).filter(|(_, it)| it.get("file").is_none()));
        let rewritten = [
            ("services", map(services)),
            ("networks", map(entries(document.get("networks")).chain(joined))),
            ("configs", without_files("configs")),
            ("secrets", without_files("secrets")),
        ];
        let kept = entries(Some(document))
            .filter(|(key, _)| matches!(*key, "version" | "name" | "volumes" | "models"));
        map(kept.chain(rewritten).filter(is_filled))
    }

    fn use_carriers(&self, node: &mut Node) {
        match &mut node.kind {
            NodeKind::List(items) => items.iter_mut().for_each(|item| self.use_carriers(item)),
            NodeKind::Map(pairs) => pairs.iter_mut().for_each(|pair| self.use_carriers(&mut pair.value)),
            NodeKind::Scalar { text, .. } => {
                let rename = |piece: &str| {
                    let (brace, rest) = piece.split_at(usize::from(piece.starts_with('{')));
                    let after = rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
                    let name =
                        rest.strip_suffix(after).filter(|name| self.compose.dotenv.contains_key(*name));
                    name.map_or_else(
                        || piece.to_owned(),
                        |name| format!("{brace}{}{after}", carrier(None, name)),
                    )
                };
                let between_escapes = text.split("$$").map(|run| {
                    let mut pieces = run.split('$');
                    let first = pieces.next().unwrap_or_default().to_owned();
                    pieces.fold(first, |run, piece| format!("{run}${}", rename(piece)))
                });
                *text = Vec::from_iter(between_escapes).join("$$");
            }
            _ => {}
        }
    }

    fn service(&self, service: &Pair, container: &Container, form: Form) -> Node {
        let written = &service.value;
        let unmounted = |section| {
            let is_mounted = |entry: &Node| {
                let name = entry.get("source").unwrap_or(entry).as_str()?;
                self.compose.document.get(section)?.get(name)?.get("file").map(drop)
            };
            let all = written.get(section).map(Node::items).unwrap_or_default();
            list(all.iter().filter(|entry| is_mounted(entry).is_none()).cloned())
        };
        let mut rewritten = vec![
            ("environment", self.environment(service, container)),
            ("labels", list(container.labels.iter().map(text))),
            ("volumes", list(container.volumes.iter().map(|it| volume(it, form)))),
            ("configs", unmounted("configs")),
            ("secrets", unmounted("secrets")),
            ("env_file", list([])),
        ];
        rewritten.extend(
            ["command", "entrypoint", "user"]
                .iter()
                .filter_map(|key| Some((*key, as_text(written.get(key)?)))),
        );
        if form == Form::Last && self.early.contains(service.key.as_str()) {
            let own = written.get("networks");
            let listed = own.map(Node::items).unwrap_or_default().iter().cloned();
            // Coolify drops a network that a map gives no settings.
            let networks = match own.filter(|own| !own.pairs().is_empty()) {
                Some(own) => map(entries(Some(own)).chain([(SCOPE_NETWORK, map([]))])),
                None => list(listed.chain([text(SCOPE_NETWORK)])),
            };
            rewritten.push(("networks", networks));
        }
        let kept = entries(Some(written)).filter(|(key, _)| rewritten.iter().all(|(other, _)| other != key));
        map(Vec::from_iter(kept).into_iter().chain(rewritten).filter(is_filled))
    }

    /// It stays a list or a map, as it was written.
    fn environment(&self, service: &Pair, container: &Container) -> Node {
        let written = service.value.get("environment");
        let is_set = |name: &str| self.env.contains_key(name);
        let carried = |owner, name| Some(format!("{NOTHING}${{{}}}", carrier(owner, name)));
        let own = assignments(written).into_iter().filter_map(|(name, value)| {
            let starts_with_variable = |value: &str| {
                let variable = value.strip_prefix('$').map(|rest| rest.trim_start_matches('{'));
                variable.is_some_and(|it| !it.starts_with("SERVICE_")) && value != format!("${{{name}}}")
            };
            let value = match value {
                _ if name.starts_with("SERVICE_") => value.map(str::to_owned),
                None if self.compose.dotenv.contains_key(name) => carried(None, name),
                None => Some(is_set(name).then(|| format!("${{{name}}}"))?),
                // Coolify would fill an empty value from the variable of the same name.
                Some(value) if starts_with_variable(value) || value.is_empty() && is_set(name) => {
                    Some(format!("{NOTHING}{value}"))
                }
                Some(value) => Some(value.to_owned()),
            };
            Some((name, value))
        });
        let from_files =
            container.env_file.keys().map(|name| (name.as_str(), carried(Some(&service.key), name)));
        // One container's secrets are not for the others to see.
        let carriers = carriers(self.compose);
        let hidden = carriers.keys().filter(|name| name.starts_with("ORGFORM_"));
        let all = own.chain(from_files).chain(hidden.map(|name| (name.as_str(), Some(NOTHING.to_owned()))));
        if written.is_some_and(|written| !written.pairs().is_empty()) {
            let null = || Node::new(NodeKind::Null, &Span::default());
            return map(all.map(|(name, value)| (name, value.map_or_else(null, text))));
        }
        list(all.map(|(name, value)| {
            text(value.map_or_else(|| name.to_owned(), |value| format!("{name}={value}")))
        }))
    }
}

fn volume(volume: &Volume, form: Form) -> Node {
    let Bind { source, target, modes, file, .. } = match volume {
        Volume::Bind(bind) => bind,
        Volume::Other(node) => return node.clone(),
    };
    let source =
        if file.is_some() && source.starts_with('.') { within_service(source) } else { source.clone() };
    match file.as_ref().filter(|_| form == Form::WithFiles) {
        Some(mount) => {
            let content = text(String::from_utf8_lossy(&mount.file.bytes));
            map([
                ("type", text("bind")),
                ("source", text(source)),
                ("target", text(target)),
                ("content", content),
            ])
        }
        None if modes.is_empty() => text(format!("{source}:{target}")),
        None => text(format!("{source}:{target}:{modes}")),
    }
}

/// On the server, a path that climbs would leave the service's own folder, and `.env` is Coolify's own.
fn within_service(source: &str) -> String {
    let parts = source.split('/').filter(|part| *part != ".");
    let path = Vec::from_iter(parts.map(|part| if part == ".." { "_parent" } else { part })).join("/");
    if matches!(path.as_str(), ".env" | "docker-compose.yml") {
        format!("./_own/{path}")
    } else {
        format!("./{path}")
    }
}
