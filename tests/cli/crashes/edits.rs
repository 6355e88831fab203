//! Random edits, applied under random faults and lagging reads, beside objects that are not ours.
//!
//! After each round the vendors must hold what a fresh apply of the same files would have made.
//! `ORGFORM_SEEDS=N` runs more than the usual few histories.

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::{APPLY, DESTROY, MISHAPS, judge};
use crate::support::census::new_zones;
use crate::support::{Folder, Project};

const ROUNDS: usize = 3;
const ACCOUNT: &str = "/client/v4/accounts/0123456789abcdef0123456789abcdef";
const PROVIDERS: [&str; 4] = ["cloudflare", "coolify", "zitadel", "aws"];

/// An org that has each feature, or not, by the toss of a coin.
fn random_org(random: &mut StdRng) -> Value {
    let mut coin = || random.random_bool(0.6);
    let mut org = json!({ "domain": "acme.example", "dns": [], "apps": {} });
    let mut env = json!({ "MODE": if coin() { "a" } else { "b" } });
    if coin() {
        let engine = if coin() { "postgres" } else { "mysql" };
        org["databases"] =
            json!({ "main": { "engine": engine, "backup": coin().then(|| json!({ "schedule": "daily" })) } });
        env["DATABASE_URL"] = json!("${databases.main.url}");
    }
    if coin() {
        let client = json!({ "type": "web", "redirect_uris": [format!("https://acme.example/{}", coin())] });
        org["auth"] = json!({ "clients": { "web": client }, "roles": if coin() { json!(["admin"]) } else { json!([]) } });
        env["CLIENT_SECRET"] = json!("${auth.clients.web.secret}");
        if coin() {
            org["auth"]["machines"] = json!({ "bot": {} });
            env["BOT_TOKEN"] = json!("${auth.machines.bot.token}");
        }
    }
    if coin() {
        org["buckets"] = json!({ "media": {} });
        env["S3_KEY_ID"] = json!("${buckets.media.access_key_id}");
    }
    if coin() {
        let tenant = if coin() { "north" } else { "south" };
        org["stacks"] =
            json!({ "orders": { "template": "../stacks/orders.yaml", "parameters": { "Tenant": tenant } } });
        env["QUEUE"] = json!("${stacks.orders.outputs.QueueUrl}");
    }
    if coin() {
        env["SEARCH_KEY"] = json!("${keys.search.secret}");
    }
    if coin() {
        org["rate_limits"] = json!({ "api": { "path": if coin() { "/api/" } else { "/v2/" }, "requests": 5, "period": "10s" } });
    }
    for (name, kind, content) in
        [("www", "CNAME", if coin() { "a.example" } else { "b.example" }), ("@", "TXT", "ours")]
    {
        org["dns"]
            .as_array_mut()
            .unwrap()
            .extend(coin().then(|| json!({ "name": name, "type": kind, "content": content })));
    }
    org["apps"][if coin() { "web" } else { "site" }] = json!({
        "image": if coin() { "acme/web:1" } else { "acme/web:2" },
        "port": if coin() { 80 } else { 8080 },
        "hosts": if coin() { json!(["app"]) } else { json!(["shop", "app/admin"]) },
        "access": coin().then(|| json!({ "domains": ["acme.example"] })),
        "volumes": coin().then(|| json!({ "data": "/data" })),
        "tasks": coin().then(|| json!({ "prune": { "schedule": "daily", "command": "prune" } })),
        "env": env,
    });
    org
}

fn project_with(org: &Value) -> Project {
    let folder = Folder::fixture("northwind");
    folder.remove("orgs");
    folder.write("orgs/acme.json", org.to_string());
    let project = Project::serve(folder, &[]);
    project.sandbox.control("pace", json!({ "ms": 5 }));
    project
}

/// Makes objects as someone else would, and gives the routes that read them back.
fn plant_foreign(project: &Project) -> Vec<String> {
    let make = |path: &str, body: Value| {
        let (status, reply) = project.sandbox.post(path, body);
        assert!(status < 300, "{path}: {reply}");
        format!("{path}/{}", reply["result"]["id"].as_str().or(reply["uuid"].as_str()).unwrap_or_default())
    };
    let zone = make(
        "/client/v4/zones",
        json!({ "name": "acme.example", "account": { "id": ACCOUNT.rsplit('/').next() } }),
    );
    make("/zitadel.org.v2.OrganizationService/AddOrganization", json!({ "name": "Someone else" }));
    vec![
        make(
            &format!("{zone}/dns_records"),
            json!({ "name": "@", "type": "TXT", "content": "theirs", "ttl": 1 }),
        ),
        make(
            &format!("{zone}/dns_records"),
            json!({ "name": "old", "type": "A", "content": "192.0.2.1", "ttl": 1 }),
        ),
        make(
            &format!("{ACCOUNT}/access/policies"),
            json!({ "name": "theirs", "decision": "deny", "include": [{ "everyone": {} }] }),
        ),
        make("/api/v1/projects", json!({ "name": "someone-else" })),
    ]
}

fn history(seed: u64) {
    let random = &mut StdRng::seed_from_u64(seed);
    let project = project_with(&json!({}));
    let routes = plant_foreign(&project);
    let read_foreign = || routes.iter().map(|route| project.sandbox.get(route)).collect::<Vec<_>>();
    let (foreign, untouched) = (read_foreign(), project.sandbox.census());
    let lag =
        |provider: &str, ms: u32| project.sandbox.control("lag", json!({ "provider": provider, "ms": ms }));

    for round in 0..=ROUNDS {
        let (command, plan) = if round < ROUNDS { (APPLY, "plan") } else { (DESTROY, "plan --destroy") };
        let org = random_org(random);
        project.write("orgs/acme.json", org.to_string());
        project.reseed();
        let lagging = *PROVIDERS.choose(random).unwrap();
        lag(lagging, 300);
        let others = [json!({ "status": 503 }), json!("drop"), json!({ "late": 500 })];
        let other = json!({ "writes_only": true, "skip": random.random_range(0..12), "effect": others.choose(random) });
        project.sandbox.fault(other.clone());
        let mishap = *MISHAPS.choose(random).unwrap();
        let hit = mishap.befall(&project, command, random.random_range(0..20));
        let at = format!(
            "seed {seed}, round {round}: {other}, {mishap:?} at {} {}, {lagging} lagging, {org}",
            hit["method"], hit["path"]
        );

        let rerun = project.run(command);
        lag(lagging, 0);
        let mut expected = new_zones(&["northwind.example"]);
        expected.extend(untouched.clone());
        if round < ROUNDS {
            let fresh = project_with(&org);
            plant_foreign(&fresh);
            fresh.run(APPLY).exits(0);
            expected = fresh.sandbox.census();
        }
        judge(&project, &rerun, &expected, plan).unwrap_or_else(|wrong| panic!("{at}: {wrong}"));
        assert_eq!(read_foreign(), foreign, "{at}");
    }
}

#[test]
fn random_edits_under_faults_end_as_a_fresh_apply_would() {
    const AT_ONCE: usize = 8;
    let seeds: Vec<u64> =
        (0..std::env::var("ORGFORM_SEEDS").map_or(4, |seeds| seeds.parse().unwrap())).collect();
    for seeds in seeds.chunks(AT_ONCE) {
        std::thread::scope(|threads| seeds.iter().for_each(|seed| drop(threads.spawn(|| history(*seed)))));
    }
}
