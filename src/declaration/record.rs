//! Maps with fixed fields. `records!` declares each field once, for the struct, the decoder and the schema.

use std::fmt::Display;
use std::ops::RangeInclusive;

use super::decode::{Context, Decode, Scalar, quoted};
use super::node::{Kind, Node, Pair};
use crate::model::{Diagnostic, did_you_mean};

/// What a record demands beyond the types of its fields.
pub trait Rules {
    /// The field that a single value stands for, where one may be written in place of the map.
    const SHORTHAND: Option<&'static str> = None;
    /// Whether the record outlives errors in it: the faulty field then counts as left out.
    const LENIENT: bool = false;

    /// Rules on which fields are written. They run even when a value is wrong.
    fn check_fields(_fields: &mut Fields) {}

    /// Rules on the values, and their normalisation. They run once every field is decoded.
    fn check_values(&mut self, _cx: &mut Context) {}
}

/// A map that is being read as a record.
pub struct Fields<'a, 'f> {
    pub cx: &'a mut Context<'f>,
    node: &'a Node,
    /// Fields that were probably meant by an unknown key. Their absence is not reported again.
    misspelt: Vec<String>,
    lenient: bool,
}

impl<'a, 'f> Fields<'a, 'f> {
    pub fn read<T: Rules>(
        node: &Node,
        names: &[&str],
        cx: &mut Context<'f>,
        build: impl FnOnce(&mut Fields<'_, 'f>) -> Option<T>,
    ) -> Option<T> {
        let expanded;
        let node = match (&node.kind, T::SHORTHAND) {
            (Kind::Map(_) | Kind::Empty, _) => node,
            (Kind::Scalar { .. } | Kind::Text(_), Some(key)) => {
                let pair = Pair { key: key.to_owned(), key_span: node.span.clone(), value: node.clone() };
                expanded = Node::new(Kind::Map(vec![pair]), &node.span);
                &expanded
            }
            _ => return cx.mismatch(node, "a map"),
        };
        let errors = cx.errors();
        let mut fields = Fields { cx, node, misspelt: Vec::new(), lenient: T::LENIENT };
        fields.reject_unknown(names);
        let record = build(&mut fields);
        T::check_fields(&mut fields);
        let mut record = record?;
        record.check_values(cx);
        (T::LENIENT || cx.errors() == errors).then_some(record)
    }

    fn reject_unknown(&mut self, names: &[&str]) {
        for pair in self.node.pairs().iter().filter(|pair| !names.contains(&pair.key.as_str())) {
            let message = format!("unknown field `{}` in {}", pair.key, self.cx.subject());
            let hint = match names {
                _ if pair.key.contains(':') => "put a space after the colon".to_owned(),
                [] => "it takes no fields: write `{}`".to_owned(),
                _ => format!("the fields are {}", quoted(names)),
            };
            let candidates = names
                .iter()
                .chain(&["renamed_from", "extends", "environments"])
                .filter(|name| **name != pair.key);
            self.cx.report(
                Diagnostic::error(message).at(&pair.key_span).hint(hint).suggest(&pair.key, candidates),
            );
            self.misspelt.extend(did_you_mean(&pair.key, names));
        }
    }

    pub fn take<T: Decode>(&mut self, name: &str, default: Option<T>) -> Option<T> {
        let value = match self.node.get(name) {
            Some(node) => self.cx.under(name, |cx| T::decode(node, cx)),
            None if self.is_misspelt(name) => None,
            None => default.or_else(T::absent).or_else(|| {
                self.require(name, "");
                None
            }),
        };
        if value.is_none() && self.lenient {
            self.cx.mark_broken(name);
            return T::absent();
        }
        value
    }

    pub fn get(&self, name: &str) -> Option<&'a Node> {
        self.node.get(name)
    }

    /// Whether the field is written with something in it.
    pub fn has(&self, name: &str) -> bool {
        let filled = |node: &Node| !matches!(&node.kind, Kind::List(items) if items.is_empty());
        self.get(name).is_some_and(filled) || self.is_misspelt(name)
    }

    fn is_misspelt(&self, name: &str) -> bool {
        self.misspelt.iter().any(|meant| meant == name)
    }

    /// `why` continues the message, as in " for an MX record".
    pub fn require(&mut self, name: &str, why: impl Display) {
        if !self.has(name) {
            let message = format!("{} needs `{name}`{why}", self.cx.subject());
            self.cx.report(Diagnostic::error(message).at(&self.node.span));
        }
    }

    /// Reports the field if it is written. `why` continues a sentence that starts with its name.
    pub fn forbid(&mut self, name: &str, why: impl Display, hint: impl Display) {
        if let Some(pair) = self.node.pair(name).filter(|_| self.has(name)) {
            self.cx.error(&pair.key_span, format!("`{name}` {why}"), hint.to_string());
        }
    }

    /// Reports a safeguard that has nothing under it, as when its lines are commented out. Taking that
    /// for absent would switch it off in silence.
    pub fn not_left_empty(&mut self, name: &str, needs: &str) {
        let is_empty = |pair: &&Pair| pair.key == name && matches!(pair.value.kind, Kind::Empty);
        if let Some(pair) = self.node.pairs().iter().find(is_empty) {
            let subject = self.cx.under(name, |cx| cx.subject());
            let hint = format!("to do without it, remove `{name}:` too");
            self.cx.error(&pair.key_span, format!("{subject} needs {needs}"), hint);
        }
    }

    pub fn needs(&mut self, name: &str, other: &str) {
        if !self.has(other) {
            self.forbid(
                name,
                format_args!("needs `{other}`"),
                format_args!("add `{other}`, or remove `{name}`"),
            );
        }
    }

    pub fn exclusive(&mut self, first: &str, second: &str) {
        if let (Some(one), Some(other)) = (self.node.pair(first), self.node.pair(second)) {
            let message = format!("{} has both `{first}` and `{second}`", self.cx.subject());
            let error = Diagnostic::error(message).at(&other.key_span).also(&one.key_span, "the other one");
            self.cx.report(error.hint("keep one of them; `null` removes one that is inherited"));
        }
    }

    pub fn either(&mut self, first: &str, second: &str) {
        if !self.has(second) {
            self.require(first, format_args!(" or `{second}`"));
        }
    }

    pub fn exactly_one(&mut self, first: &str, second: &str) {
        self.either(first, second);
        self.exclusive(first, second);
    }

    /// Checks the keys of the map under `name`.
    pub fn keys<K: Scalar>(&mut self, name: &str) {
        for pair in self.get(name).map(Node::pairs).unwrap_or_default() {
            if K::parse(&pair.key).is_none() {
                let message = format!("the key `{}` in `{name}` must be {}", pair.key, K::WANTED);
                self.cx.report(Diagnostic::error(message).at(&pair.key_span));
            }
        }
    }

    /// Checks the range of a number, and says whether the field is worth decoding.
    pub fn within(&mut self, name: &str, range: RangeInclusive<i64>) -> bool {
        let Some(node) = self.get(name) else { return true };
        if node.as_str().and_then(|text| text.parse().ok()).is_none_or(|number| range.contains(&number)) {
            return true;
        }
        let subject = self.cx.under(name, |cx| cx.subject());
        let message = format!("{subject} must be from {} to {}", range.start(), range.end());
        self.cx.report(Diagnostic::error(message).at(&node.span));
        false
    }
}

/// The name in the file of a field whose Rust name may be a raw identifier.
pub const fn written(name: &str) -> &str {
    match name.as_bytes() {
        [b'r', b'#', ..] => name.split_at(2).1,
        _ => name,
    }
}

/// Declares records. After a field's type may come `[RANGE]` for a number, `where KEY_TYPE` for a map, or
/// `= DEFAULT` for a located value. A field is required unless it has a default or is an `Option`, a `bool`, a
/// list or a map. `with span` after its name gives a record its place, for errors about it as a whole. Each
/// record needs an `impl Rules`.
macro_rules! records {
    ($(
        $(#[$meta:meta])*
        pub struct $name:ident $(with $span:ident)? {$(
            $(#[$field_meta:meta])*
            pub $field:ident: $type:ty $([$range:expr])? $(where $key:ty)? $(= $default:expr)?,
        )*}
    )*) => {$(
        #[derive(Clone, Debug, schemars::JsonSchema)]
        #[schemars(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $name {
            $(#[schemars(skip)] pub $span: $crate::model::Span,)?
            $(
                $(#[$field_meta])*
                $(#[schemars(extend("minimum" = ($range).start(), "maximum" = ($range).end()))])?
                pub $field: $type,
            )*
        }

        impl $name {
            pub const FIELDS: &[&str] = &[$($crate::declaration::record::written(stringify!($field))),*];
        }

        impl $crate::declaration::decode::Decode for $name {
            fn decode(
                node: &$crate::declaration::node::Node,
                cx: &mut $crate::declaration::decode::Context,
            ) -> Option<Self> {
                $crate::declaration::record::Fields::read(node, Self::FIELDS, cx, |_fields| {
                    $(
                        let name = const { $crate::declaration::record::written(stringify!($field)) };
                        $(_fields.keys::<$key>(name);)?
                        let default = None$(.or(Some(Located::new($default, &node.span))))?;
                        let sound = [$(_fields.within(name, $range))?].iter().all(|ok: &bool| *ok);
                        let $field: Option<$type> = if sound { _fields.take(name, default) } else { None };
                    )*
                    Some(Self { $($span: node.span.clone(),)? $($field: $field?,)* })
                })
            }
        }
    )*};
}
pub(crate) use records;

/// Declares enums whose variants are written as words, in any letter case. Other words may follow a `|`.
macro_rules! choices {
    ($(
        $(#[$meta:meta])*
        pub enum $name:ident: $wanted:literal { $($variant:ident = $word:literal $(| $alias:literal)*),* $(,)? }
    )*) => {$(
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name { $($variant),* }

        impl $name {
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),* }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::declaration::decode::Scalar for $name {
            const WANTED: &'static str = $wanted;
            const CHOICES: &'static [&'static str] = &[$($word $(, $alias)*),*];

            fn parse(text: &str) -> Option<Self> {
                let words = [$(($word, Self::$variant) $(, ($alias, Self::$variant))*),*];
                words.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, choice)| choice)
            }
        }
    )*};
}
pub(crate) use choices;
