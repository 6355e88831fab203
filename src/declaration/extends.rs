//! Puts the files that a file `extends` underneath it.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::decode::Context;
use super::files::resolve;
use super::node::{Kind, Node};
use super::variable_lists::lists_to_maps;
use super::{limits, yaml};
use crate::model::{Diagnostic, Span};

/// A file merged with all that it extends.
pub struct Document {
    /// The file says nothing, not even `{}`, as after a failed save.
    pub is_blank: bool,
    /// A map, whose span is the file as a whole.
    pub root: Node,
    /// Where the file says `extends`.
    pub extends: Option<Span>,
}

/// Reads each extended file once, however many files extend it.
#[derive(Default)]
pub struct Documents {
    /// By canonical path. `None` is a file whose errors have been reported.
    extended: HashMap<PathBuf, Option<Node>>,
    /// The chain of files that is being read.
    reading: Vec<PathBuf>,
}

impl Documents {
    /// `None` if the file, or one that it extends, cannot be read: half a scope would only cause false errors.
    pub fn read(&mut self, path: &Path, named_at: &Span, cx: &mut Context) -> Option<Document> {
        let source = cx.files.source(path, named_at).map_err(|error| cx.report(*error)).ok()?;
        let yaml::Parsed { root, diagnostics, .. } = yaml::parse(&source, yaml::Dialect::Declaration);
        diagnostics.into_iter().for_each(|diagnostic| cx.report(diagnostic));
        let mut root = root?;
        if !matches!(root.kind, Kind::Map(_)) {
            return cx.mismatch(&root, "a map of fields");
        }
        lists_to_maps(&mut root, cx);
        let is_blank = root.pairs().is_empty() && !root.span.text().starts_with('{');
        root.span = Span::whole_file(&source);
        let own = root.split_off(|key| matches!(key, "extends" | "$schema") || key.starts_with("x-"));
        let Some(extends) = own.pair("extends") else {
            return Some(Document { root, extends: None, is_blank });
        };
        let names = extends.value.one_or_many();
        self.reading.push(path.canonicalize().unwrap_or_else(|_| path.to_owned()));
        // Each is merged as soon as it is read, so that a long list of large files takes no more than two.
        let layers = names.iter().map(|name| self.base(name, cx)).chain([Some(root)]);
        let root = layers.reduce(|under, over| Some(merge(under?, over?, &mut Vec::new())));
        self.reading.pop();
        let root = root.flatten()?;
        Some(Document { root, extends: Some(extends.key_span.clone()), is_blank })
    }

    fn base(&mut self, name: &Node, cx: &mut Context) -> Option<Node> {
        let written = cx.under("extends", |cx| cx.literal(name, "a path or a list of paths"))?;
        if written.contains("${") {
            cx.error(
                &name.span,
                "`extends` cannot use references",
                "they resolve only after files are merged",
            );
            return None;
        }
        let path = resolve(written, &name.span);
        let found =
            path.canonicalize().map_err(|error| cx.report(cx.files.unreadable(&path, &error, &name.span)));
        let canonical = found.ok()?;
        if self.reading.contains(&canonical) {
            let cycle = self.reading.iter().skip_while(|file| **file != canonical).chain([&canonical]);
            let cycle: Vec<_> = cycle.map(|file| cx.files.name(file)).collect();
            let message = format!("`extends` goes round in a cycle: {}", cycle.join(" -> "));
            cx.error(&name.span, message, "move what they share into a file that extends neither");
            return None;
        }
        if self.reading.len() >= limits::DEPTH {
            let message = format!("`extends` goes more than {} files deep", limits::DEPTH);
            cx.report(Diagnostic::error(message).at(&name.span));
            return None;
        }
        if let Some(known) = self.extended.get(&canonical) {
            return known.clone();
        }
        let root = self.read(&canonical, &name.span, cx).and_then(|document| {
            // All that the file used to give would be deleted, in every org that extends it.
            if document.is_blank {
                let message = format!("{} is empty", cx.files.name(&canonical));
                cx.error(
                    &name.span,
                    message,
                    "restore it, or write `{}` in it if it is meant to give nothing",
                );
            }
            (!document.is_blank).then_some(document.root)
        });
        let root = root.filter(|root| root.weight() < limits::MIB || cx.spend(root.weight()));
        self.extended.insert(canonical, root.clone());
        root
    }
}

/// A `null` stays in the tree, where it reads as absent, so that it also hides what lies further underneath.
pub(super) fn merge(under: Node, over: Node, path: &mut Vec<String>) -> Node {
    let is_body =
        matches!(path.as_slice(), [section, _, _, field] if section == "issuers" && field == "body");
    match (under.kind, over.kind) {
        (Kind::Map(inherited), Kind::Map(own)) if !is_body => {
            let places: HashMap<_, _> =
                inherited.iter().enumerate().map(|(at, pair)| (pair.key.clone(), at)).collect();
            let mut pairs = inherited;
            for mut pair in own {
                match places.get(&pair.key).and_then(|at| pairs.get_mut(*at)) {
                    Some(slot) => {
                        let under = std::mem::replace(&mut slot.value, Node::new(Kind::Null, &pair.key_span));
                        path.push(pair.key.clone());
                        pair.value = merge(under, pair.value, path);
                        path.pop();
                        *slot = pair;
                    }
                    None => pairs.push(pair),
                }
            }
            Node { span: over.span, kind: Kind::Map(pairs) }
        }
        // A section whose entries are all commented out must not delete the inherited ones.
        (kind @ (Kind::Map(_) | Kind::List(_)), Kind::Empty) => Node { span: under.span, kind },
        (_, kind) => Node { span: over.span, kind },
    }
}
