//! YAML and JSON text to nodes: anchors, merge keys and limits.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{self as granit, Event, Parser, ScalarStyle, StrInput, Tag};

use super::node::{Kind, Node, Pair};
use super::{limits, syntax};
use crate::model::{Diagnostic, SourceFile, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Declaration,
    /// A compose file, whose tags only mean something where several are merged.
    Compose,
    /// A CloudFormation template, in which a tag such as `!Ref` is short for a map with one key.
    Template,
}

impl Dialect {
    fn deepest(self) -> usize {
        if self == Self::Template { limits::TEMPLATE_DEPTH } else { limits::DEPTH }
    }
}

pub struct Parsed {
    /// There is none if the file could not be read to its end.
    pub root: Option<Node>,
    pub diagnostics: Vec<Diagnostic>,
    /// The file has an alias, a merge key or an empty document, which not every reader of YAML takes.
    pub has_shortcuts: bool,
}

/// Reads the one document of a file.
pub fn parse(source: &Arc<SourceFile>, dialect: Dialect) -> Parsed {
    let mut options = granit::Options::default();
    options.set_emit_comments(false);
    let mut reader = Reader {
        parser: Parser::new_from_str_with_options(&source.text, options),
        source,
        dialect,
        anchors: HashMap::new(),
        weight: 0,
        has_shortcuts: false,
        diagnostics: Vec::new(),
    };
    let root = reader.document().map_err(|error| reader.diagnostics.push(*error)).ok();
    Parsed { root, diagnostics: reader.diagnostics, has_shortcuts: reader.has_shortcuts }
}

type Read<T> = Result<T, Box<Diagnostic>>;

struct Reader<'a> {
    parser: Parser<'a, StrInput<'a>>,
    source: &'a Arc<SourceFile>,
    dialect: Dialect,
    anchors: HashMap<usize, Node>,
    /// Of all the copies that anchors and aliases have made.
    weight: usize,
    has_shortcuts: bool,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Reader<'a> {
    fn next(&mut self) -> Read<(Event<'a>, Span)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                Ok((event, Span::new(self.source, span.byte_range().unwrap_or_default())))
            }
            Some(Err(error)) => Err(syntax::explain(&error, self.source, self.dialect.deepest()).into()),
            None => {
                Err(Diagnostic::error("the file ends too early").at(&Span::whole_file(self.source)).into())
            }
        }
    }

    /// Empty documents, which a stray `---` makes, are passed over.
    fn document(&mut self) -> Read<Node> {
        let mut root = None;
        loop {
            match self.next()? {
                (Event::StreamEnd { .. }, _) => break,
                (event, span) if event.is_node() => match self.node(event, span, 0)? {
                    node if node.is_null() => self.has_shortcuts = true,
                    node if root.is_none() => root = Some(node),
                    node => {
                        let error = Diagnostic::error("this file has a second YAML document").at(&node.span);
                        return Err(error
                            .hint("remove the `---` above; each org has a file of its own")
                            .into());
                    }
                },
                _ => {}
            }
        }
        Ok(root.unwrap_or_else(|| Node::new(Kind::Map(Vec::new()), &Span::whole_file(self.source))))
    }

    fn node(&mut self, event: Event<'a>, span: Span, depth: usize) -> Read<Node> {
        check_depth(depth, self.dialect, &span)?;
        let (anchor, sound_tag) = (event.anchor_id(), self.check_tag(event.tag(), &span));
        let is_template = self.dialect == Dialect::Template;
        let is_string = event.tag().is_some_and(|tag| is_template || tag.is_yaml_core_schema_tag("str"));
        let function =
            event.tag().filter(|tag| is_template && tag.is_custom()).map(|tag| match tag.suffix() {
                name @ ("Ref" | "Condition") => name.to_owned(),
                name => format!("Fn::{name}"),
            });
        let mut node = match event {
            Event::Scalar { value, style, .. } => {
                let plain = matches!(style, ScalarStyle::Plain { .. }) && !is_string;
                Node { kind: self.scalar(value, plain, &span), span }
            }
            Event::SequenceStart { .. } => Node { kind: self.list(depth)?, span },
            Event::MappingStart { .. } => self.map(span, depth)?,
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, &span, depth),
            _ => return Err(Diagnostic::error("a value is missing here").at(&span).into()),
        };
        if !sound_tag {
            node.kind = Kind::Invalid;
        }
        if let Some(key) = function {
            let span = node.span.clone();
            node = Node { kind: Kind::Map(vec![Pair { key, key_span: span.clone(), value: node }]), span };
        }
        if let Some(anchor) = anchor {
            self.charge(node.weight(), &node.span)?;
            self.anchors.insert(anchor, node.clone());
        }
        Ok(node)
    }

    fn check_tag(&mut self, tag: Option<&Tag>, span: &Span) -> bool {
        let Some(tag) = tag.filter(|tag| self.dialect != Dialect::Template && tag.is_custom()) else {
            return true;
        };
        let error = Diagnostic::error(format!("the YAML tag `{}` is not supported", tag.original())).at(span);
        self.diagnostics.push(error.hint("put text that starts with `!` in quotes; a reference is `${…}`"));
        false
    }

    fn scalar(&mut self, text: Cow<str>, plain: bool, span: &Span) -> Kind {
        match text.as_ref() {
            _ if !plain => {}
            "" => return Kind::Empty,
            // The parser gives a `~` where nothing is written.
            "~" if span.text() != "~" => return Kind::Empty,
            "~" | "null" | "Null" | "NULL" => return Kind::Null,
            text if !syntax::is_curly_quoted(text) => {}
            _ if self.dialect != Dialect::Declaration => {
                self.diagnostics.push(syntax::kept_curly_quotes(span))
            }
            _ => {
                self.diagnostics.push(syntax::curly_quotes(span));
                return Kind::Invalid;
            }
        }
        Kind::Scalar { text: text.into_owned(), plain }
    }

    fn alias(&mut self, anchor: usize, span: &Span, depth: usize) -> Read<Node> {
        let Some(mut node) = self.anchors.get(&anchor).cloned() else {
            return Err(Diagnostic::error("this alias is inside the value that it stands for")
                .at(span)
                .into());
        };
        self.charge(node.weight(), span)?;
        check_depth(depth + node.depth(), self.dialect, span)?;
        self.has_shortcuts = true;
        if node.as_str().is_none() {
            node.span = span.clone();
        }
        Ok(node)
    }

    fn charge(&mut self, weight: usize, span: &Span) -> Read<()> {
        self.weight += weight;
        if self.weight > limits::EXPANDED_BYTES {
            let message =
                format!("aliases expand this file past {} MiB", limits::EXPANDED_BYTES / limits::MIB);
            return Err(Diagnostic::error(message)
                .at(span)
                .hint("nest fewer aliases within each other")
                .into());
        }
        Ok(())
    }

    fn list(&mut self, depth: usize) -> Read<Kind> {
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Kind::List(items)),
                (event, span) => items.push(self.node(event, span, depth + 1)?),
            }
        }
    }

    fn map(&mut self, span: Span, depth: usize) -> Read<Node> {
        let (mut pairs, mut merged) = (Vec::new(), Vec::new());
        loop {
            let key = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (event, span) => self.node(event, span, depth + 1)?,
            };
            let (event, value_span) = self.next()?;
            let mut value = self.node(event, value_span, depth + 1)?;
            if matches!(value.kind, Kind::Empty | Kind::List(_) | Kind::Map(_)) {
                value.span = key.span.clone();
            }
            let text = match key.kind {
                Kind::Scalar { text, plain: true } if text == "<<" => {
                    self.merge(value, &mut merged);
                    self.has_shortcuts = true;
                    continue;
                }
                Kind::Scalar { text, .. }
                    if text.contains(syntax::NO_BREAK) && self.dialect != Dialect::Template =>
                {
                    self.diagnostics.push(syntax::no_break_space(&key.span));
                    continue;
                }
                Kind::Scalar { text, .. } => text,
                Kind::Null => key.span.text().to_owned(),
                Kind::Invalid => continue,
                _ => {
                    let error = Diagnostic::error("a key must be text").at(&key.span);
                    self.diagnostics.push(error.hint("put text that starts with `{` or `[` in quotes"));
                    continue;
                }
            };
            pairs.push(Pair { key: text, key_span: key.span, value });
        }
        self.diagnostics.extend(drop_repeats(&mut pairs));
        let span = pairs.first().map_or(span, |pair| pair.key_span.clone());
        if !merged.is_empty() {
            // The map's own keys win over merged ones, and an earlier merge over a later one.
            pairs.extend(merged);
            drop_repeats(&mut pairs);
        }
        Ok(Node { kind: Kind::Map(pairs), span })
    }

    fn merge(&mut self, value: Node, merged: &mut Vec<Pair>) {
        match value.kind {
            Kind::Map(pairs) => merged.extend(pairs),
            Kind::List(items) => items.into_iter().for_each(|item| self.merge(item, merged)),
            Kind::Invalid => {}
            _ => {
                self.diagnostics.push(Diagnostic::error("`<<` takes a map or a list of maps").at(&value.span))
            }
        }
    }
}

/// Keeps the first entry under each key, and gives an error for each of the others.
pub fn drop_repeats(pairs: &mut Vec<Pair>) -> Vec<Diagnostic> {
    /// Up to here, comparing every key with every other is quicker than hashing them.
    const FEW: usize = 12;
    let is_new = |(at, pair): (usize, &Pair)| pairs.iter().take(at).all(|earlier| earlier.key != pair.key);
    if pairs.len() <= FEW && pairs.iter().enumerate().all(is_new) {
        return Vec::new();
    }
    let (mut seen, mut errors) = (HashMap::new(), Vec::new());
    pairs.retain(|pair| {
        let Some(first) = seen.get(&pair.key) else {
            seen.insert(pair.key.clone(), pair.key_span.clone());
            return true;
        };
        let error = Diagnostic::error(format!("duplicate key `{}`", pair.key)).at(&pair.key_span);
        errors.push(error.also(first, "first here").hint("keep one of them"));
        false
    });
    errors
}

pub fn check_depth(depth: usize, dialect: Dialect, span: &Span) -> Read<()> {
    if depth > dialect.deepest() {
        return Err(syntax::too_deep(dialect.deepest(), span).into());
    }
    Ok(())
}
