//! From a project's files to typed scopes, with the place of every value and all errors in one run.
//!
//! A file goes through `yaml` (text to nodes), `extends` (merging), `substitute` (vars) and `decode` (nodes to
//! the structs in `sections`). References to other sections stay in a [`Text`].

mod cloudformation;
mod compose;
mod decode;
mod discover;
mod extends;
mod files;
mod hosts;
pub mod limits;
mod node;
mod overrides;
mod project;
mod record;
mod scalars;
mod schema;
mod sections;
mod substitute;
mod syntax;
#[cfg(test)]
mod tests;
mod text;
mod variable_lists;
mod yaml;

pub use cloudformation::{CdkApp, CdkStack, TemplateFile};
pub use compose::{Bind, Compose, Container, Volume as ComposeVolume, assignments, mentions};
pub use decode::{Entry, Located};
pub use discover::is_reserved;
pub use files::LocalFile;
pub use hosts::{Host, HostName, Route, hostname};
pub use node::{Kind as NodeKind, Node, Pair};
pub use overrides::VarOverride;
pub use project::{Loaded, Project, Scope, load, load_some};
pub use scalars::duration;
pub use schema::schema;
pub use sections::*;
pub use text::{Body, Part, Reference, Text};
