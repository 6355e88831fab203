//! What keeps tenants apart on a server: the way in, and each org's network.

mod networks;
mod way_in;

use serde_json::{Value, json};

use crate::support::cloudflare::ACCOUNT;
use crate::support::{Folder, Project};

const ORG: &str = "orgs/acme.yaml";
const APPLY: &str = "apply --yes --format json";
const TUNNEL: &str = "tunnel: { origin: 'http://coolify-proxy:80' }";
const GUARDED: &str = "access: { domains: [acme.example] }";

/// A platform whose connector runs, unless `way` is an `origin_ip`.
fn platform(way: &str) -> String {
    let connector =
        "apps:\n  connector: { image: 'cloudflared:1', env: { TUNNEL_TOKEN: '${tunnel.token}' } }\n";
    format!(
        "version: 1\nname: demo\ndomain: demo.example\ncoolify: {{ url: 'https://coolify.demo.example', server: main }}\n\
         cloudflare: {{ account_id: {ACCOUNT}, {way} }}\n{}",
        if way == TUNNEL { connector } else { "" }
    )
}

fn folder(way: &str, org: &str) -> Folder {
    Folder::new(&[("platform.yaml", &platform(way)), (ORG, &format!("domain: acme.example\n{org}"))])
}

fn project(way: &str, org: &str) -> Project {
    crate::support::sweep::quick(Project::serve(folder(way, org), &[]))
}

fn applied(way: &str, org: &str) -> Project {
    let project = project(way, org);
    project.converge();
    project
}

/// A request for `HOST/path` in acme's domain, with more fields of the sandbox's `edge/visit`.
pub fn visit(project: &Project, place: &str, mut more: Value) -> Value {
    let (host, path) = place.split_once('/').unwrap_or((place, ""));
    more["host"] = json!(format!("{host}.acme.example"));
    more["path"] = json!(format!("/{path}"));
    project.sandbox.control("edge/visit", more)
}

fn restarts(project: &Project) -> Value {
    project.sandbox.control("coolify/proxy", json!({ "name": "main" }))["restarts"].clone()
}
