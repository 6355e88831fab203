//! The kinds that exist only in state.

use crate::model::{Description, Role};

pub const ALL: &[&Description] = &[&SECRET, &PROTECTION, &SCOPE];

/// Fields: `generate` (a length or `ed25519`) and `format`; neither for a held secret.
/// Outputs: `value`, and `public` for a key pair.
pub const SECRET: Description = Description {
    name: "orgform.secret",
    summary: "A generated or held secret, sealed in state",
    example: "cookie",
    role: Role::Secret,
    // It may be the key to a database.
    holds_data_with: &["generate"],
    ..Description::OBJECT
};

pub const PROTECTION: Description = Description {
    name: "orgform.protection",
    summary: "`protect: true`, kept in state so that it outlives the file",
    example: "protect",
    role: Role::Guard,
    ..Description::OBJECT
};

/// Never a resource. It gives an address to what a plan says about a whole scope.
pub const SCOPE: Description = Description {
    name: "orgform.scope",
    summary: "A whole scope, where all of it is blocked",
    example: "acme",
    role: Role::Lookup,
    ..Description::OBJECT
};
