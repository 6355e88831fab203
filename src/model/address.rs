//! The names of things: ours, and the vendors'.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Description, Kind, ScopeName};

/// `<scope>/<kind>/<name>`: one resource, in the files, in a plan and in state. Nearly every map
/// is keyed by one, so it is cheap to copy and to compare.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Address(Arc<Parts>);

pub struct Parts {
    pub scope: ScopeName,
    pub kind: Kind,
    pub name: String,
    /// Sorts by scope, kind and name in one comparison, with the platform first.
    key: String,
}

impl Address {
    pub fn new(scope: &ScopeName, kind: &'static Description, name: impl Into<String>) -> Self {
        Self::of(scope.clone(), Kind::of(kind), name.into())
    }

    fn of(scope: ScopeName, kind: Kind, name: String) -> Self {
        let org = if scope.is_platform() { "" } else { scope.as_str() };
        let key = [org, kind.name, &name].join("\0");
        Self(Arc::new(Parts { scope, kind, name, key }))
    }

    /// The same kind and name, in another scope.
    pub fn in_scope(&self, scope: &ScopeName) -> Self {
        Self::of(scope.clone(), self.kind, self.name.clone())
    }

    /// The same scope and kind, with another name.
    pub fn named(&self, name: String) -> Self {
        Self::of(self.scope.clone(), self.kind, name)
    }

    /// The address without its scope, for text that already says which scope it is about.
    pub fn local(&self) -> String {
        format!("{}/{}", self.kind, self.name)
    }
}

impl Deref for Address {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl PartialEq for Address {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key
    }
}

impl Eq for Address {}

impl Ord for Address {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Address {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for Address {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key.hash(state);
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.scope, self.kind, self.name)
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = text.splitn(3, '/');
        let (Some(scope), Some(kind), Some(name)) = (parts.next(), parts.next(), parts.next()) else {
            return Err(format!("`{text}` is not an address of the form <scope>/<kind>/<name>"));
        };
        let scope = scope.parse().map_err(|_| format!("`{scope}` is not the name of a scope"))?;
        Ok(Self::of(scope, kind.parse()?, name.to_owned()))
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.to_string()
    }
}

impl TryFrom<String> for Address {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

/// A vendor's id for an object. Where the vendor gives none, a driver makes one that is unique
/// within the kind, from the id of what holds the object and its name there.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RemoteId(Arc<str>);

impl RemoteId {
    pub fn new(id: impl AsRef<str>) -> Self {
        Self(id.as_ref().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for RemoteId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// A random UUID, recorded before a create is sent, by which its result can be found.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token(Arc<str>);

impl Token {
    pub fn random() -> Self {
        Self(uuid::Uuid::new_v4().to_string().into())
    }

    /// A token as a mark carries it, which is only its short form.
    pub fn from_mark(short: &str) -> Self {
        Self(short.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.short() == other.short()
    }
}
