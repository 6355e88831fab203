//! Values that are known, and the named sets of them that describe an object.

use std::fmt;
use std::sync::Arc;

use serde_json::Value as Json;
use sha2::{Digest, Sha256};
use smol_str::SmolStr;

use crate::redact;

/// A JSON value that knows whether it may be shown. It is deliberately neither `Display` nor
/// `Serialize`, so that it cannot reach a screen or a file by accident.
#[derive(Clone)]
pub struct Value {
    json: Json,
    sensitive: bool,
}

impl Value {
    pub fn plain(json: impl Into<Json>) -> Self {
        Self { json: json.into(), sensitive: false }
    }

    /// A secret in its own right, which is from now on masked wherever text quotes it.
    pub fn secret(json: impl Into<Json>) -> Self {
        let json = json.into();
        if let Json::String(text) = &json {
            redact::remember(text);
        }
        Self { json, sensitive: true }
    }

    /// A value that is never shown if `sensitive`, because it was built from a secret or may hold one.
    pub fn derived(json: impl Into<Json>, sensitive: bool) -> Self {
        Self { json: json.into(), sensitive }
    }

    pub fn is_sensitive(&self) -> bool {
        self.sensitive
    }

    /// Whether any text in it has a secret that the process has handled.
    pub fn holds_secret(&self) -> bool {
        holds_secret(&self.json)
    }

    /// The value itself, secret or not.
    pub fn expose(&self) -> &Json {
        &self.json
    }

    /// The value as it stands in a string, secret or not.
    pub fn expose_text(&self) -> String {
        match &self.json {
            Json::String(text) => text.clone(),
            Json::Null => String::new(),
            other => other.to_string(),
        }
    }
}

/// Whether a value may be shown has no bearing on whether it changed.
impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.sensitive { f.write_str("(sensitive)") } else { write!(f, "{}", self.json) }
    }
}

/// The [`height`] of a value that state can hold. Its reader stops at 128 levels, of which the
/// document itself takes some.
pub const DEEPEST_STORED: usize = 100;

/// The levels of lists and maps that have something in them.
pub fn height(json: &Json) -> usize {
    let entries = json.as_object().into_iter().flat_map(|map| map.values());
    json.as_array().into_iter().flatten().chain(entries).map(|child| height(child) + 1).max().unwrap_or(0)
}

fn holds_secret(json: &Json) -> bool {
    match json {
        Json::String(text) => redact::holds_secret(text),
        Json::Array(items) => items.iter().any(holds_secret),
        Json::Object(entries) => {
            entries.iter().any(|(key, value)| redact::holds_secret(key) || holds_secret(value))
        }
        _ => false,
    }
}

pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// Values by name. Names are flat and may be dotted (`env.PORT`), and a plan shows one line for
/// each. Null and absent are the same, so nulls are not kept.
///
/// Copies share their values until one is changed, since every stage of a run holds each record.
#[derive(Debug, Clone, Default)]
pub struct Fields(Option<Arc<Vec<Field>>>);

type Field = (SmolStr, Value);

impl Fields {
    pub fn new() -> Self {
        Self::default()
    }

    /// In the order of their names.
    fn all(&self) -> &[Field] {
        self.0.as_deref().map_or(&[], Vec::as_slice)
    }

    pub fn insert(&mut self, name: impl AsRef<str>, value: Value) {
        if !value.json.is_null() || self.get(name.as_ref()).is_some() {
            set(Arc::make_mut(self.0.get_or_insert_default()), name.as_ref(), value);
        }
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.all().get(place(self.all(), name).ok()?).map(|(_, value)| value)
    }

    pub fn is_empty(&self) -> bool {
        self.all().is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.all().iter().map(|(name, value)| (name.as_str(), value))
    }

    pub fn overlay(&mut self, other: &Self) {
        if self.is_empty() {
            return self.clone_from(other);
        }
        for (name, value) in other.iter() {
            let as_secret = |held: &&Value| held.sensitive == value.sensitive;
            if self.get(name).filter(as_secret) != Some(value) {
                self.insert(name, value.clone());
            }
        }
    }

    /// Makes those plain values sensitive that `is_secret` picks, and says whether there were any.
    pub fn seal(&mut self, is_secret: impl Fn(&str, &Value) -> bool) -> bool {
        let picked = self.iter().filter(|(name, value)| !value.sensitive && is_secret(name, value));
        let sealed: Self =
            picked.map(|(name, value)| (name, Value::derived(value.json.clone(), true))).collect();
        self.overlay(&sealed);
        !sealed.is_empty()
    }

    /// Replaces outputs by newer ones. Secrets are given once, so they stay when not given again,
    /// and a driver that gives no outputs leaves all of them as they were.
    pub fn succeed(&mut self, newer: &Self) {
        if !newer.is_empty() {
            let secrets = self.iter().filter(|(_, value)| value.is_sensitive());
            *self = secrets.map(|(name, value)| (name, value.clone())).collect();
            self.overlay(newer);
        }
    }
}

fn place(fields: &[Field], name: &str) -> Result<usize, usize> {
    fields.binary_search_by(|(other, _)| other.as_str().cmp(name))
}

fn set(fields: &mut Vec<Field>, name: &str, value: Value) {
    let at = match fields.last() {
        Some((last, _)) if last.as_str() >= name => place(fields, name),
        _ => Err(fields.len()),
    };
    if let Ok(at) = at {
        fields.remove(at);
    }
    if !value.json.is_null() {
        fields.insert(at.unwrap_or_else(|at| at), (name.into(), value));
    }
}

impl PartialEq for Fields {
    fn eq(&self, other: &Self) -> bool {
        self.all() == other.all()
    }
}

impl<Name: AsRef<str>> FromIterator<(Name, Value)> for Fields {
    fn from_iter<I: IntoIterator<Item = (Name, Value)>>(values: I) -> Self {
        let values = values.into_iter();
        let mut fields = Vec::with_capacity(values.size_hint().1.unwrap_or(0));
        for (name, value) in values.filter(|(_, value)| !value.json.is_null()) {
            set(&mut fields, name.as_ref(), value);
        }
        Self((!fields.is_empty()).then(|| Arc::new(fields)))
    }
}
