//! Reads a project's files into typed values, with the place of every value and all errors in one run.
//!
//! A file goes through `yaml` (text to nodes), `extends` and `environments` (merging), `substitute` (vars) and
//! `decode` (nodes to the structs that each kind declares). References to other sections stay in a [`Text`].

pub mod decode;
pub mod discover;
pub mod environments;
pub mod extends;
pub mod files;
pub mod hosts;
pub mod limits;
pub mod node;
pub mod origins;
pub mod overrides;
pub mod record;
pub mod scalars;
pub mod schema;
pub mod substitute;
pub mod syntax;
pub mod text;
mod variable_lists;
pub mod yaml;

pub use decode::{Entry, Located};
pub use files::LocalFile;
pub use hosts::{Host, HostName, Route, hostname};
pub use node::{Kind as NodeKind, Node, Pair};
pub use overrides::VarOverride;
pub use scalars::duration;
pub use text::{Body, Part, Reference, Text};

/// What every section is written with. A section's doc comments are its descriptions in the schema.
pub mod prelude {
    pub use std::collections::BTreeMap;
    pub use std::time::Duration;

    pub use super::decode::{Context, Entry, Located, Scalar};
    pub use super::files::LocalFile;
    pub use super::record::{Fields, Rules};
    pub(crate) use super::record::{choices, records};
    pub use super::scalars::*;
    pub use super::text::Text;
}
