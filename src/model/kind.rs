//! All that the planner and the executor know about a kind of resource, as data.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use super::{Address, Block, Fields, Record, kinds};

/// Names of fields. A trailing `*` matches any rest, as in `env.*`.
pub type FieldNames = &'static [&'static str];

pub fn names_field(patterns: &[impl AsRef<str>], field: &str) -> bool {
    patterns.iter().map(AsRef::as_ref).any(|pattern| match pattern.strip_suffix('*') {
        Some(prefix) => field.starts_with(prefix),
        None => pattern == field,
    })
}

/// Whether a dotted path is `root`, or lies below it.
pub fn is_under(path: &str, root: &str) -> bool {
    path.strip_prefix(root).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[derive(Debug)]
pub struct Description {
    /// `<provider>.<noun>`, as it stands in addresses.
    pub name: &'static str,
    /// For the manual: what it is, an example of an address's last part, and what the token needs.
    pub summary: &'static str,
    pub example: &'static str,
    pub permissions: &'static str,
    pub role: Role,
    /// The fields that say where to look for the object: the id of what holds it, its name.
    /// A read waits until they are known, and the object counts as absent where they cannot be.
    pub locators: FieldNames,
    /// The fields that cannot change in place.
    pub replaces: FieldNames,
    /// The fields that the vendor does not give back, which are compared with state instead.
    pub unreadable: FieldNames,
    /// The fields that only guide a read or a create, and are never compared with what exists.
    pub uncompared: FieldNames,
    /// The fields whose change needs no new deployment of what this feeds.
    pub inert: FieldNames,
    /// The fields whose change may change any output but the id.
    pub outputs_follow: FieldNames,
    /// What one runs is recorded in releases.
    pub runs_code: bool,
    /// The fields that together say which code it runs. A resource may name more.
    pub code: FieldNames,
    /// Deleting or replacing one loses data.
    pub holds_data: bool,
    /// The same, but only for one that has any of these fields.
    pub holds_data_with: FieldNames,
    /// Only the vendor can tell whether an update loses data.
    pub update_may_lose_data: bool,
    /// Why one is never deleted, unless with its parent. Such a kind is also adopted without being asked.
    pub kept: Option<&'static str>,
    /// A replacement is created, and its users moved to it, before the old one goes. Keys always are.
    pub create_first: bool,
    /// A new one may be meant in place of one that leaves its scope, which then stays until the new one works.
    pub succeeds: bool,
    /// A create can delete others of ours in the same request: those in its way, and those that leave and
    /// agree with it on these fields.
    pub displaces: Option<FieldNames>,
    /// The vendor only queues a deletion, so one that is still there may be about to go.
    pub deletes_later: bool,
    /// Writing one interrupts what other steps talk to, so they all wait for it.
    pub runs_first: bool,
    /// Finds what the vendor cannot take among the fields that are known, even where nothing can be read yet.
    pub vet: fn(&Address, &Fields) -> Result<(), Block>,
    pub repeat: Repeat,
    /// Ready steps that agree on this field reach the driver together, one batch at a time.
    pub batch_by: Option<&'static str>,
    /// A project-wide lease to hold during each write.
    pub lease: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Something at a vendor that is created, updated and deleted.
    Object,
    /// Something that is only read, for its outputs. It never has a step, and blocks its users
    /// while it is absent.
    Lookup,
    /// An act that must be repeated whenever what feeds it changes. It has no intent and no mark.
    Deployment,
    /// A credential whose secret is given once: minted, delivered, then retired.
    Key,
    /// A value that exists only in state.
    Secret,
    /// While one is recorded or declared, its scope is protected.
    Guard,
}

/// What the vendor does with a create that it has carried out before.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Repeat {
    /// It refuses or overwrites, so there is never a second object.
    Refused,
    /// It makes a second object.
    Duplicates,
}

impl Description {
    /// The base of every description: `Description { name: …, ..Description::OBJECT }`.
    pub const OBJECT: Self = Self {
        name: "",
        summary: "",
        example: "",
        permissions: "",
        role: Role::Object,
        locators: &[],
        replaces: &[],
        unreadable: &[],
        uncompared: &[],
        inert: &[],
        outputs_follow: &[],
        runs_code: false,
        code: &[],
        holds_data: false,
        holds_data_with: &[],
        update_may_lose_data: false,
        kept: None,
        create_first: false,
        succeeds: false,
        displaces: None,
        deletes_later: false,
        runs_first: false,
        vet: |_, _| Ok(()),
        repeat: Repeat::Duplicates,
        batch_by: None,
        lease: None,
    };

    pub fn provider(&self) -> &'static str {
        self.name.split_once('.').map_or(self.name, |(provider, _)| provider)
    }

    pub fn locates(&self, field: &str) -> bool {
        names_field(self.locators, field)
    }

    /// Whether a create leaves something at a vendor that must be found again after a crash.
    pub fn needs_intent(&self) -> bool {
        matches!(self.role, Role::Object | Role::Key)
    }
}

/// A kind, by its description.
#[derive(Clone, Copy)]
pub struct Kind(&'static Description);

impl Kind {
    pub fn of(description: &'static Description) -> Self {
        Self(description)
    }

    pub fn all() -> impl Iterator<Item = Self> {
        kinds::ALL.iter().copied().flatten().copied().map(Self)
    }

    pub fn is(self, description: &Description) -> bool {
        self.name == description.name
    }
}

impl Deref for Kind {
    type Target = Description;

    fn deref(&self) -> &Description {
        self.0
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kind {}

impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name.cmp(other.name)
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

impl FromStr for Kind {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        Self::all()
            .find(|kind| kind.name == name)
            .ok_or_else(|| format!("`{name}` is not a kind of resource"))
    }
}

impl Description {
    /// Whether the end of the recorded object loses data. The record may be older than the kind's word on that.
    pub fn loses_data(&self, record: &Record) -> bool {
        record.holds_data
            || self.holds_data
            || self.holds_data_with.iter().any(|field| record.fields.get(field).is_some())
    }
}
