mod edge;
mod hosts;
mod workers;
mod zones;

use super::Row::{self, *};
use super::{Scenario, scenarios};

scenarios! {
    records_and_rate_limits: zones::RECORDS_AND_RATE_LIMITS;
    hosts_behind_access: hosts::HOSTS_BEHIND_ACCESS;
    workers_and_buckets: workers::WORKERS_AND_BUCKETS;
    redirects_and_firewall: edge::RULES;
    zone_settings: edge::SETTINGS;
    custom_hosts: edge::CUSTOM_HOSTS;
    kv_namespaces: workers::KV_NAMESPACES;
}

pub const IMPOSSIBLE: &[(&str, &[Row], &str)] = &[
    ("cloudflare.zone", &[Change], "its only field is its address"),
    ("cloudflare.tunnel", &[Change, Replace], "its only field is the platform's name, which is its address"),
    ("cloudflare.shared_rule", &[Change], "all of it follows from its address"),
    ("cloudflare.fallback_origin", &[Change], "its only field follows from its zone, which is its address"),
    ("cloudflare.custom_hostname", &[Change], "only a move changes its origin; see servers/moves.rs"),
    ("cloudflare.access_policy", &[Replace], "all of it changes in place"),
    ("cloudflare.worker", &[Replace], "it keeps its name, and the rest changes in place"),
    ("cloudflare.bucket", &[Replace], "it keeps its name, and its location is never compared"),
    ("cloudflare.kv_namespace", &[Replace], "its only field changes in place"),
];

const ORG: &str = "orgs/acme.yaml";
