//! The tree that YAML and JSON files are read into, before anything has a type.

use super::text::Text;
use crate::model::Span;

#[derive(Clone, Debug)]
pub struct Node {
    /// Of a scalar, its text; of a list or a map, the key that it stands under.
    pub span: Span,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    /// A written `null` or `~`.
    Null,
    /// Nothing after the colon. Unlike `null`, it does not remove an inherited section.
    Empty,
    /// The text as written. Only a `plain` (unquoted) scalar can stand for a number or a boolean in JSON.
    Scalar {
        text: String,
        plain: bool,
    },
    /// A string that still has references after substitution.
    Text(Text),
    List(Vec<Node>),
    Map(Vec<Pair>),
    /// Stands in for something whose error is reported already, so that it causes no more.
    Invalid,
}

#[derive(Clone, Debug)]
pub struct Pair {
    pub key: String,
    pub key_span: Span,
    pub value: Node,
}

impl Node {
    pub fn new(kind: Kind, span: &Span) -> Self {
        Self { span: span.clone(), kind }
    }

    pub fn string(text: impl Into<String>, span: &Span) -> Self {
        Self::new(Kind::Scalar { text: text.into(), plain: false }, span)
    }

    pub fn is_null(&self) -> bool {
        matches!(self.kind, Kind::Null | Kind::Empty)
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The entries of a map; nothing for any other node.
    pub fn pairs(&self) -> &[Pair] {
        match &self.kind {
            Kind::Map(pairs) => pairs,
            _ => &[],
        }
    }

    /// The items of a list; nothing for any other node.
    pub fn items(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    /// The items of a list, or else the node itself.
    pub fn one_or_many(&self) -> &[Node] {
        match &self.kind {
            Kind::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// A scalar's text, with a `?` for each value that is still to come.
    pub fn outline(&self) -> String {
        match &self.kind {
            Kind::Text(text) => text.outline(),
            _ => self.as_str().unwrap_or_default().to_owned(),
        }
    }

    /// The entry under `key`, unless it is null.
    pub fn pair(&self, key: &str) -> Option<&Pair> {
        self.pairs().iter().find(|pair| pair.key == key && !pair.value.is_null())
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        self.pair(key).map(|pair| &pair.value)
    }

    /// Moves the entries whose key is `wanted` out of this map into a new one.
    pub fn split_off(&mut self, wanted: impl Fn(&str) -> bool) -> Node {
        let taken = match &mut self.kind {
            Kind::Map(pairs) => pairs.extract_if(.., |pair| wanted(&pair.key)).collect(),
            _ => Vec::new(),
        };
        Node::new(Kind::Map(taken), &self.span)
    }

    /// Roughly the bytes that a copy takes, which is what the limits on expansion count.
    pub fn weight(&self) -> usize {
        const NODE: usize = 64;
        NODE + match &self.kind {
            Kind::Scalar { text, .. } => text.len(),
            Kind::Text(text) => text.weight(),
            Kind::List(items) => items.iter().map(Node::weight).sum(),
            Kind::Map(pairs) => pairs.iter().map(|pair| pair.key.len() + pair.value.weight()).sum(),
            _ => 0,
        }
    }

    /// The levels of lists and maps in it.
    pub fn depth(&self) -> usize {
        let children = self.items().iter().chain(self.pairs().iter().map(|pair| &pair.value));
        children.map(|child| child.depth() + 1).max().unwrap_or(0)
    }

    pub fn describe(&self) -> &'static str {
        match self.kind {
            Kind::Null | Kind::Empty | Kind::Invalid => "nothing",
            Kind::Scalar { .. } | Kind::Text(_) => "a single value",
            Kind::List(_) => "a list",
            Kind::Map(_) => "a map",
        }
    }
}
