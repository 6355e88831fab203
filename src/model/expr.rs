//! Desired values, which may refer to outputs that are still to come.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};
use sha2::{Digest, Sha256};

use super::{Address, Block, Value, sha256_hex};

/// The output that every object has: its remote id.
pub const ID: &str = "id";

/// One output of another resource.
#[derive(Debug, Clone, PartialEq)]
pub struct Ref {
    pub address: Address,
    pub output: String,
    pub sensitive: bool,
}

impl Ref {
    /// The block for an output that its resource, though it exists, does not have.
    pub fn unanswered(&self) -> Block {
        Block::new(
            format!("{} has no output `{}`", self.address, self.output),
            "check the reference; a secret that state has lost comes back only by a rotation",
        )
    }
}

#[derive(Debug, Clone)]
pub enum Expr {
    Value(Value),
    Ref(Ref),
    /// The parts' texts, joined. A single part turns any value into its text.
    Concat(Vec<Expr>),
    List(Vec<Expr>),
    Map(BTreeMap<String, Expr>),
    /// The hex SHA-256 of the value's text.
    Sha256(Box<Expr>),
    /// The first 128 bits of that digest, as a decimal number.
    Digits(Box<Expr>),
    /// The value, or none where it is empty text.
    NonEmpty(Box<Expr>),
    /// A value that this run cannot have, such as an unset variable. It blocks its resource.
    Unavailable {
        block: Block,
        sensitive: bool,
    },
}

/// Why an expression has no value.
#[derive(Debug, Clone)]
pub enum Missing {
    /// A step that has not run yet will give it one.
    Unknown,
    Blocked(Block),
}

pub type Lookup<'a> = &'a dyn Fn(&Ref) -> Result<Value, Missing>;

impl Expr {
    pub fn plain(json: impl Into<Json>) -> Self {
        Self::Value(Value::plain(json))
    }

    pub fn eval(&self, lookup: Lookup<'_>) -> Result<Value, Missing> {
        let join =
            |values: &[Value], json: Json| Value::derived(json, values.iter().any(Value::is_sensitive));
        match self {
            Self::Value(value) => Ok(value.clone()),
            Self::Ref(reference) => lookup(reference).map(|value| match reference.sensitive {
                true => Value::derived(value.expose().clone(), true),
                false => value,
            }),
            Self::Concat(parts) => eval_all(parts, lookup).map(|values| {
                join(&values, values.iter().map(Value::expose_text).collect::<String>().into())
            }),
            Self::List(items) => eval_all(items, lookup)
                .map(|values| join(&values, values.iter().map(|value| value.expose().clone()).collect())),
            Self::Map(entries) => eval_all(entries.values(), lookup).map(|values| {
                let pairs = entries.keys().cloned().zip(values.iter().map(|value| value.expose().clone()));
                join(&values, Json::Object(pairs.collect()))
            }),
            Self::Sha256(inner) => inner.eval(lookup).map(|value| digest_of(&value, sha256_hex)),
            Self::Digits(inner) => inner.eval(lookup).map(|value| digest_of(&value, sha256_digits)),
            Self::NonEmpty(inner) => inner
                .eval(lookup)
                .map(|value| if value.expose() == "" { Value::plain(Json::Null) } else { value }),
            Self::Unavailable { block, .. } => Err(Missing::Blocked(block.clone())),
        }
    }

    /// The value, if it follows from the files alone.
    pub fn constant(&self) -> Option<Value> {
        self.eval(&|_| Err(Missing::Unknown)).ok()
    }

    pub fn refs(&self) -> Vec<&Ref> {
        match self {
            Self::Ref(reference) => vec![reference],
            _ => self.children().into_iter().flat_map(Self::refs).collect(),
        }
    }

    pub fn is_sensitive(&self) -> bool {
        match self {
            Self::Value(value) => value.is_sensitive(),
            Self::Ref(reference) => reference.sensitive,
            Self::Unavailable { sensitive, .. } => *sensitive,
            _ => self.children().into_iter().any(Self::is_sensitive),
        }
    }

    /// Roughly the bytes that a copy takes.
    pub fn weight(&self) -> usize {
        let own = match self {
            Self::Value(value) => value.expose().as_str().map_or(0, str::len),
            _ => 0,
        };
        size_of::<Self>() + own + self.children().into_iter().map(Self::weight).sum::<usize>()
    }

    /// Whether a secret stands in the expression itself, rather than behind a reference.
    pub fn holds_secret(&self) -> bool {
        matches!(self, Self::Value(value) if value.is_sensitive())
            || self.children().into_iter().any(Self::holds_secret)
    }

    /// The expression itself as JSON, secrets included, to be hashed in place of an unknown value.
    pub fn expose_shape(&self) -> Json {
        let children = || self.children().into_iter().map(Self::expose_shape).collect::<Json>();
        match self {
            Self::Value(value) => json!({ "value": value.expose() }),
            Self::Ref(reference) => json!({ "ref": [reference.address, reference.output] }),
            Self::Concat(_) => json!({ "concat": children() }),
            Self::List(_) => json!({ "list": children() }),
            Self::Map(entries) => json!({ "keys": entries.keys().collect::<Vec<_>>(), "map": children() }),
            Self::Sha256(_) => json!({ "sha256": children() }),
            Self::Digits(_) => json!({ "digits": children() }),
            Self::NonEmpty(_) => json!({ "non_empty": children() }),
            Self::Unavailable { .. } => Json::Null,
        }
    }

    fn children(&self) -> Vec<&Self> {
        match self {
            Self::Value(_) | Self::Ref(_) | Self::Unavailable { .. } => Vec::new(),
            Self::Concat(items) | Self::List(items) => items.iter().collect(),
            Self::Map(entries) => entries.values().collect(),
            Self::Sha256(inner) | Self::Digits(inner) | Self::NonEmpty(inner) => vec![inner],
        }
    }
}

fn digest_of(value: &Value, hash: fn(String) -> String) -> Value {
    let digest = hash(value.expose_text());
    if value.is_sensitive() { Value::secret(digest) } else { Value::plain(digest) }
}

fn sha256_digits(text: String) -> String {
    Sha256::digest(text).iter().take(16).fold(0, |number, byte| number << 8 | u128::from(*byte)).to_string()
}

/// A block outweighs an unknown: waiting for the one would not clear the other.
fn eval_all<'a>(
    exprs: impl IntoIterator<Item = &'a Expr>,
    lookup: Lookup<'_>,
) -> Result<Vec<Value>, Missing> {
    let (mut values, mut known) = (Vec::new(), true);
    for expr in exprs {
        match expr.eval(lookup) {
            Ok(value) => values.push(value),
            Err(Missing::Unknown) => known = false,
            Err(blocked) => return Err(blocked),
        }
    }
    if known { Ok(values) } else { Err(Missing::Unknown) }
}

impl From<Ref> for Expr {
    fn from(reference: Ref) -> Self {
        Self::Ref(reference)
    }
}

impl From<Value> for Expr {
    fn from(value: Value) -> Self {
        Self::Value(value)
    }
}

impl<T: Into<Expr>> From<Option<T>> for Expr {
    fn from(value: Option<T>) -> Self {
        value.map_or_else(|| Self::plain(Json::Null), Into::into)
    }
}

impl<T: Into<Expr>> From<Vec<T>> for Expr {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

macro_rules! plain_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Expr {
            fn from(value: $source) -> Self {
                Self::plain(value)
            }
        }
    )*};
}
plain_from!(Json, &str, String, bool, u8, u16, u32, u64);
