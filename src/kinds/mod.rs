//! Every kind of resource: its section in the files, its fields, and its expansion. Nothing here does I/O
//! beyond reading a project's files. This file registers the vendors.

pub mod aws;
pub mod build;
pub mod cloudflare;
pub mod coolify;
mod environments;
mod expand;
pub mod issuer;
pub mod lifecycle;
pub mod local;
mod platform;
mod project;
pub mod registry;
pub mod rollout;
mod scope;
pub mod sources;
#[cfg(test)]
mod tests;
mod versions;
pub mod zitadel;

pub use self::aws::retag;
pub use self::environments::clashes;
pub use self::expand::{Expanded, Inputs, server_label};
use self::expand::{Expansion, Resolver, Vocabulary};
pub use self::platform::{Platform, S3Url};
pub use self::project::{Loaded, Project, Reading, load};
pub use self::scope::{Scope, Sections};
pub use self::versions::Difference;
use crate::model::{Description, Records};

pub const ALL: &[&[&Description]] =
    &[cloudflare::ALL, coolify::ALL, zitadel::ALL, aws::ALL, registry::ALL, issuer::ALL, local::ALL];

const VOCABULARY: Vocabulary = Vocabulary {
    roots: &[
        "apps",
        "auth",
        "aws",
        "buckets",
        "custom_hosts",
        "databases",
        "env",
        "images",
        "keys",
        "kv",
        "org",
        "orgs",
        "platform",
        "secrets",
        "services",
        "stacks",
        "tunnel",
        "vars",
    ],
    resolvers: &[issuer::reference as Resolver, aws::export],
};

pub fn schema() -> serde_json::Value {
    crate::declaration::schema::of::<Platform, Sections>()
}

/// Brings the records that an earlier release wrote into today's form.
pub fn upgrade(records: &mut Records) {
    coolify::separate_logins(records);
}

/// Turns scopes into resources and edges. Each pass runs for every scope before the next begins, so that a
/// reference resolves whatever the order of sections and scopes.
pub fn expand(inputs: &Inputs<'_>) -> Expanded {
    let mut expansion = Expansion::new(inputs, VOCABULARY);
    let sites = [coolify::sites, zitadel::sites, cloudflare::route_sites];
    let outputs = [local::outputs, cloudflare::outputs, coolify::outputs, zitadel::outputs, aws::outputs];
    let resources =
        [local::resources, cloudflare::resources, coolify::resources, zitadel::resources, aws::resources];
    expansion.each_scope(|cx| {
        lifecycle::check(cx);
        cx.claim_domain();
        sites.iter().for_each(|pass| pass(cx));
    });
    expansion.each_scope(|cx| outputs.iter().for_each(|pass| pass(cx)));
    expansion.each_scope(local::exports);
    expansion.each_scope(|cx| resources.iter().for_each(|pass| pass(cx)));
    expansion.each_scope(cloudflare::hold_back_deployments);
    expansion.each_scope(issuer::resources);
    expansion.each_scope(local::adoptees);
    expansion.each_scope(lifecycle::archive);
    aws::order_by_exports(&mut expansion);
    expansion.finish()
}
