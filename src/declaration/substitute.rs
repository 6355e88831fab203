//! Replaces the references that follow from the files alone: vars, and the scope's slug, title and host.

use std::collections::HashMap;
use std::rc::Rc;

use super::decode::{Context, FILES_ALONE, Scalar};
use super::node::{Kind, Node, Pair};
use super::origins::{Origins, Place};
use super::scalars::Hostname;
use super::text::{Part, Reference, Text};
use super::{limits, yaml};
use crate::model::{Diagnostic, ScopeName, Span};

/// What an org's references need from the platform.
pub struct Inherited<'a> {
    /// The platform's fields after substitution; `None` if its file could not be read.
    pub root: Option<&'a Node>,
}

/// Replaces those references, and makes every other string that has one a [`Kind::Text`]. `platform` is `None`
/// for the platform itself.
pub fn substitute(
    root: &mut Node,
    scope: &ScopeName,
    platform: Option<Inherited>,
    cx: &mut Context,
) -> Origins {
    let asked_for =
        |pair: &&Pair| matches!(pair.key.as_str(), "vars" | "title" | "name" | "domain" | "subdomain");
    let written = &Node::new(Kind::Map(root.pairs().iter().filter(asked_for).cloned().collect()), &root.span);
    let mut substitution = Substitution {
        written,
        scope,
        platform,
        cx,
        known: HashMap::new(),
        resolving: Vec::new(),
        weight: 0,
        origins: Origins::default(),
    };
    substitution.node(root, &mut Vec::new());
    substitution.origins
}

fn has_references(node: &Node) -> bool {
    match &node.kind {
        Kind::Scalar { text, .. } => has_opening(text),
        Kind::List(items) => items.iter().any(has_references),
        Kind::Map(pairs) => pairs.iter().any(|pair| has_opening(&pair.key) || has_references(&pair.value)),
        _ => false,
    }
}

fn has_opening(text: &str) -> bool {
    text.as_bytes().windows(2).any(|pair| pair == b"${")
}

/// The name that a scope has in ZITADEL unless it sets a `title`.
pub fn default_title(platform: &str, scope: &ScopeName) -> String {
    format!("{platform}-{scope}")
}

/// The `@` host of an org that has no domain.
pub fn default_host(subdomain: &str, platform_domain: &str) -> String {
    format!("{subdomain}.{platform_domain}")
}

struct Substitution<'a, 'f> {
    /// The fields that a reference can ask for, before substitution.
    written: &'a Node,
    scope: &'a ScopeName,
    platform: Option<Inherited<'a>>,
    cx: &'a mut Context<'f>,
    /// The fields that references have asked for, by dotted path.
    known: HashMap<String, Rc<Node>>,
    /// The chain of fields that is being resolved, to find cycles.
    resolving: Vec<String>,
    /// Of all that has been copied in.
    weight: usize,
    origins: Origins,
}

impl Substitution<'_, '_> {
    fn node(&mut self, node: &mut Node, path: &mut Vec<String>) {
        if !has_references(node) {
            return;
        }
        match &mut node.kind {
            Kind::Scalar { text, .. } => node.kind = self.string(text, &node.span, path),
            Kind::List(items) => {
                path.push(String::new());
                for item in items {
                    self.node(item, path);
                }
                path.pop();
            }
            Kind::Map(pairs) => self.map(pairs, path),
            _ => {}
        }
    }

    fn map(&mut self, pairs: &mut Vec<Pair>, path: &mut Vec<String>) {
        if pairs.iter().any(|pair| has_opening(&pair.key)) {
            pairs.retain_mut(|pair| self.key(pair, path));
            yaml::drop_repeats(pairs).into_iter().for_each(|error| self.cx.report(error));
        }
        for pair in pairs.iter_mut().filter(|pair| has_references(&pair.value)) {
            // Going through the memo reports a cycle once, from wherever it is entered first.
            let is_var = matches!(path.as_slice(), [section] if section == "vars");
            if is_var && let Some(value) = self.field(&["vars", &pair.key], &pair.key_span) {
                pair.value = Rc::unwrap_or_clone(value);
            } else {
                path.push(pair.key.clone());
                self.node(&mut pair.value, path);
                path.pop();
            }
        }
    }

    /// Whether the entry has a key to go by.
    fn key(&mut self, pair: &mut Pair, path: &[String]) -> bool {
        match self.string(&pair.key, &pair.key_span, path) {
            Kind::Scalar { text, .. } => {
                pair.key = text;
                return true;
            }
            Kind::Invalid => {}
            _ => self.cx.error(
                &pair.key_span,
                "a key must be text that follows from the files alone",
                FILES_ALONE,
            ),
        }
        false
    }

    fn string(&mut self, written: &str, span: &Span, path: &[String]) -> Kind {
        let parsed = match Text::parse(written, span) {
            Ok(parsed) => parsed,
            Err(errors) => {
                errors.into_iter().for_each(|error| self.cx.report(error));
                return Kind::Invalid;
            }
        };
        let alone = parsed.parts.len() == 1;
        let (mut text, mut sound) = (Text::literal("", span), true);
        for part in parsed.parts {
            let reference = match part {
                Part::Literal(literal) => {
                    text.push_literal(&literal);
                    continue;
                }
                Part::Reference(reference) => reference,
            };
            match self.reference(&reference, path) {
                None => text.parts.push(Part::Reference(reference)),
                Some(kind) if alone => return kind,
                Some(Kind::Scalar { text: value, .. }) => text.push_literal(&value),
                Some(Kind::Invalid) => sound = false,
                Some(_) => {
                    let message =
                        format!("`{reference}` is not a single value, so it cannot be part of a string");
                    self.cx.error(&reference.span, message, "a list or a map must stand alone");
                    sound = false;
                }
            }
        }
        match text.as_literal() {
            _ if !sound => Kind::Invalid,
            Some(literal) => Kind::Scalar { text: literal.to_owned(), plain: false },
            None => Kind::Text(text),
        }
    }

    /// What a reference at `path` stands for, or `None` to leave it for later.
    fn reference(&mut self, reference: &Reference, path: &[String]) -> Option<Kind> {
        let span = &reference.span;
        let in_request = matches!(path, [section, _, call, ..]
            if section == "issuers" && matches!(call.as_str(), "url" | "headers" | "mint" | "update" | "revoke" | "list"));
        // A value in a request's path must be escaped, so it cannot become part of the text here.
        let in_path = in_request && matches!(path, [_, _, _, field] if field == "request");
        let segments: Vec<&str> = reference.path.iter().map(String::as_str).collect();
        if let ["vars", ..] | ["org" | "platform", "vars", ..] = segments.as_slice() {
            let is_inherited = self.platform.is_some() && segments.first() == Some(&"platform");
            let var = Vec::from_iter(segments.iter().copied().skip_while(|segment| *segment != "vars"));
            self.origins.note(path.join("."), Place { is_inherited, path: var.join(".") });
        }
        let value = match segments.as_slice() {
            ["org", ..] if in_request || path.first().is_some_and(|it| it == "suspended") => return None,
            ["vars", ..] | ["platform", "vars", ..] if in_path => return None,
            _ if self.weight > limits::EXPANDED_BYTES => None,
            ["vars", name, inner @ ..] | ["org", "vars", name, inner @ ..] => {
                self.var(false, name, inner, span)
            }
            ["platform", "vars", name, inner @ ..] => self.var(true, name, inner, span),
            ["org", "slug"] => Some(Node::string(self.scope.as_str(), span)),
            ["org", "title"] => self.title(span),
            ["org", "host"] => self.host(span),
            ["org", field, ..] => {
                let known = ["slug", "title", "host"];
                let error = Diagnostic::error(format!("there is no `{reference}` here")).at(span);
                let error = error.hint("`org` has `slug`, `title` and `host`");
                self.cx.report(error.suggest(field, known.iter().filter(|known| *known != field)));
                None
            }
            _ if path.first().is_some_and(|section| section == "vars") => {
                self.cx.error(
                    span,
                    format!("a var is a plain value, so it cannot use `{reference}`"),
                    FILES_ALONE,
                );
                None
            }
            _ => return None,
        };
        Some(
            value
                .filter(|value| self.fits(value, path.len(), span))
                .map_or(Kind::Invalid, |value| value.kind),
        )
    }

    fn fits(&mut self, value: &Node, depth: usize, span: &Span) -> bool {
        let before = self.weight;
        self.weight += value.weight();
        if self.weight > limits::EXPANDED_BYTES {
            if before <= limits::EXPANDED_BYTES {
                let message =
                    format!("vars expand this scope past {} MiB", limits::EXPANDED_BYTES / limits::MIB);
                self.cx.error(span, message, "nest fewer vars within each other");
            }
            return false;
        }
        yaml::check_depth(depth + value.depth(), yaml::Dialect::Declaration, span)
            .map_err(|error| self.cx.report(*error))
            .is_ok()
    }

    /// Here and below, `None` means that the cause has been reported.
    fn var(&mut self, of_platform: bool, name: &str, inner: &[&str], span: &Span) -> Option<Node> {
        let own;
        let (root, found, owner) = match &self.platform {
            Some(platform) if of_platform => {
                let root = platform.root?;
                (root, root.get("vars").and_then(|vars| vars.get(name)), "the platform")
            }
            _ => {
                own = self.field(&["vars", name], span);
                (self.written, own.as_deref(), "this scope")
            }
        };
        let Some(mut value) = found else {
            let vars = root.get("vars").map(Node::pairs).unwrap_or_default();
            // A var that is written without a value is reported where it is declared.
            if !vars.iter().any(|var| var.key == name && matches!(var.value.kind, Kind::Empty)) {
                let error = Diagnostic::error(format!("{owner} has no var `{name}`")).at(span);
                let others = vars.iter().map(|var| &var.key).filter(|key| *key != name);
                self.cx.report(error.hint("declare it under `vars`").suggest(name, others));
            }
            return None;
        };
        for key in inner {
            let entry = value.get(key);
            if entry.is_none() && !matches!(value.kind, Kind::Invalid) {
                let error = Diagnostic::error(format!("the var `{name}` has no entry `{key}`")).at(span);
                self.cx.report(error.suggest(key, value.pairs().iter().map(|pair| &pair.key)));
            }
            value = entry?;
        }
        Some(value.clone())
    }

    fn title(&mut self, span: &Span) -> Option<Node> {
        if let Some(title) = self.field(&["title"], span) {
            return title.as_str().map(|title| Node::string(title, span));
        }
        let name = match &self.platform {
            Some(platform) => platform.root?.get("name")?.clone(),
            None => Rc::unwrap_or_clone(self.field(&["name"], span)?),
        };
        Some(Node::string(default_title(name.as_str()?, self.scope), span))
    }

    fn host(&mut self, span: &Span) -> Option<Node> {
        let parse = |domain: &Node| Hostname::parse(domain.as_str()?);
        if let Some(domain) = self.field(&["domain"], span) {
            return Some(Node::string(parse(&domain)?.as_str(), span));
        }
        let subdomain = self.field(&["subdomain"], span);
        if let Some(platform) = &self.platform
            && let Some(domain) = platform.root?.get("domain")
        {
            let label = subdomain.as_ref().map_or(Some(self.scope.as_str()), |label| label.as_str())?;
            return Some(Node::string(default_host(label, &parse(domain)?), span));
        }
        self.cx.error(span, "`${org.host}` needs a domain", "give this scope or the platform a `domain`");
        None
    }

    /// A field of this scope after substitution, or `None` if it is not declared.
    fn field(&mut self, path: &[&str], asked_at: &Span) -> Option<Rc<Node>> {
        let name = path.join(".");
        if let Some(known) = self.known.get(&name) {
            return Some(known.clone());
        }
        let written = path.iter().try_fold(self.written, |node, key| node.get(key))?;
        if self.resolving.contains(&name) {
            let cycle = self.resolving.iter().skip_while(|field| **field != name).chain([&name]);
            let cycle: Vec<_> = cycle.map(String::as_str).collect();
            let message = format!("these values go round in a cycle: {}", cycle.join(" -> "));
            self.cx.error(asked_at, message, "give one of them a plain value");
            return Some(Node::new(Kind::Invalid, asked_at).into());
        }
        if self.resolving.len() >= limits::DEPTH {
            let message = format!("vars use each other more than {} levels deep", limits::DEPTH);
            self.cx.report(Diagnostic::error(message).at(asked_at));
            return Some(Node::new(Kind::Invalid, asked_at).into());
        }
        self.resolving.push(name.clone());
        let mut value = written.clone();
        self.node(&mut value, &mut path.iter().map(|key| (*key).to_owned()).collect());
        self.resolving.pop();
        let value = Rc::new(value);
        self.known.insert(name, value.clone());
        Some(value)
    }
}
