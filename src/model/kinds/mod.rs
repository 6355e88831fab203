//! The description of every kind.

pub mod aws;
pub mod cloudflare;
pub mod coolify;
pub mod issuer;
pub mod local;
pub mod registry;
pub mod zitadel;

use super::Description;

pub const ALL: &[&[&Description]] =
    &[cloudflare::ALL, coolify::ALL, zitadel::ALL, aws::ALL, registry::ALL, issuer::ALL, local::ALL];
