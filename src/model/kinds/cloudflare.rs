//! The kinds of Cloudflare.
//!
//! What lives in a zone names it by its domain and not by its id, so that it can be checked
//! against a zone that does not exist yet.

use crate::model::{Description, Repeat, Role};

pub const ALL: &[&Description] = &[
    &ZONE,
    &DNS_RECORD,
    &TUNNEL,
    &INGRESS,
    &ACCESS_POLICY,
    &ACCESS_APP,
    &RATE_LIMIT,
    &WORKER,
    &WORKER_ROUTE,
    &BUCKET,
    &BUCKET_TOKEN,
    &KV_NAMESPACE,
];

/// The base of the kinds whose create Cloudflare does not carry out twice.
const UNIQUE: Description = Description { repeat: Repeat::Refused, ..Description::OBJECT };

/// Fields: `name`. Outputs: `name_servers`, and `active`, which is withheld until it is.
pub const ZONE: Description = Description {
    name: "cloudflare.zone",
    summary: "The zone of a scope's `domain`",
    example: "acme.example",
    permissions: "Zone Read; Zone Write on all zones to create one",
    locators: &["name"],
    kept: Some("a zone that is added again gets other name servers"),
    ..UNIQUE
};

/// Fields: `zone`, `name`, `type`, `content`, `ttl`, `proxied`, `priority`, `weight`, `port`,
/// `flags`, `tag`. A host's record and a CNAME are alone at their name, which is their address.
/// Any other adds `/TYPE/CONTENT` to it.
pub const DNS_RECORD: Description = Description {
    name: "cloudflare.dns_record",
    summary: "The record of a host, or an entry of `dns`",
    example: "acme.example/MX/mail.acme.example",
    permissions: "DNS Write",
    locators: &["zone", "name"],
    replaces: &["zone"],
    displaces: Some(&["zone", "name", "type"]),
    batch_by: Some("zone"),
    ..UNIQUE
};

/// Fields: `name`. Outputs: `token`.
pub const TUNNEL: Description = Description {
    name: "cloudflare.tunnel",
    summary: "The platform's tunnel",
    example: "northwind",
    permissions: "Cloudflare Tunnel Write",
    locators: &["name"],
    ..UNIQUE
};

/// Fields: `tunnel`, `hostname`, `path`, `service`, and for a guarded host the `Host` header to send as `proof`.
pub const INGRESS: Description = Description {
    name: "cloudflare.ingress",
    summary: "The tunnel's rule for one host, or for a path on it",
    example: "app.acme.example",
    permissions: "Cloudflare Tunnel Write",
    locators: &["tunnel", "hostname", "path"],
    replaces: &["tunnel"],
    batch_by: Some("tunnel"),
    lease: Some("tunnel"),
    ..UNIQUE
};

/// Fields: `decision`, `emails`, `domains`, `everyone`, `session`.
pub const ACCESS_POLICY: Description = Description {
    name: "cloudflare.access_policy",
    summary: "Who may enter an app or a service, or the bypass for its public paths",
    example: "apps.web",
    permissions: "Access: Apps and Policies Write",
    ..Description::OBJECT
};

/// Fields: `domain`, `policies`, `session`.
pub const ACCESS_APP: Description = Description {
    name: "cloudflare.access_app",
    summary: "Access in front of one host, or the opening for one public path",
    example: "app.acme.example",
    permissions: "Access: Apps and Policies Write",
    locators: &["domain"],
    ..UNIQUE
};

/// Fields: `zone`, `path` or `expression`, `requests`, `period`, `block_for`.
pub const RATE_LIMIT: Description = Description {
    name: "cloudflare.rate_limit",
    summary: "One rule in a zone's rate-limit ruleset",
    example: "api",
    permissions: "Zone WAF Write",
    locators: &["zone"],
    replaces: &["zone"],
    batch_by: Some("zone"),
    ..Description::OBJECT
};

/// Fields: `name`, `main` (the code's hash), `compatibility_date`, `compatibility_flags`, `env.*`,
/// `buckets.*`, `kv.*`, and `paid` for the account's plan. The code is the attachment `main`, and the id is the name.
pub const WORKER: Description = Description {
    name: "cloudflare.worker",
    succeeds: true,
    summary: "A Worker with its code and bindings",
    example: "edge",
    permissions: "Workers Scripts Write",
    uncompared: &["paid"],
    locators: &["name"],
    replaces: &["name"],
    ..UNIQUE
};

/// Fields: `zone`, `pattern`, `script`.
pub const WORKER_ROUTE: Description = Description {
    name: "cloudflare.worker_route",
    succeeds: true,
    summary: "One route to a Worker",
    example: "app.acme.example/edge/*",
    permissions: "Workers Routes Write",
    locators: &["zone", "pattern"],
    replaces: &["zone"],
    ..UNIQUE
};

/// Fields: `name`, `location`. The id is the name.
pub const BUCKET: Description = Description {
    name: "cloudflare.bucket",
    summary: "An R2 bucket",
    example: "uploads",
    permissions: "Workers R2 Storage Write",
    locators: &["name"],
    replaces: &["name"],
    holds_data: true,
    ..UNIQUE
};

/// Fields: `bucket`. The id is the S3 key id. Outputs: `secret_access_key`.
pub const BUCKET_TOKEN: Description = Description {
    name: "cloudflare.bucket_token",
    summary: "S3 credentials for one bucket, minted when something refers to them",
    example: "uploads",
    permissions: "Account API Tokens Write, Workers R2 Storage Write",
    role: Role::Key,
    replaces: &["bucket"],
    ..Description::OBJECT
};

/// Fields: `name`.
pub const KV_NAMESPACE: Description = Description {
    name: "cloudflare.kv_namespace",
    summary: "A Workers KV namespace",
    example: "sessions",
    permissions: "Workers KV Storage Write",
    locators: &["name"],
    holds_data: true,
    ..UNIQUE
};

/// Which kind of mail policy a TXT record is, if any. Receivers take two of a kind at one name for an error.
pub fn mail_policy(content: &str) -> Option<&'static str> {
    match content.trim_start_matches('"').split([' ', ';', '"']).next()?.to_lowercase().as_str() {
        "v=spf1" => Some("SPF record of"),
        "v=dmarc1" => Some("DMARC record of"),
        _ => None,
    }
}
