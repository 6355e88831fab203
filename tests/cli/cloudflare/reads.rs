use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::{APPLY, EVERYTHING, ORG, folder, project};
use crate::support::cloudflare::{ACCOUNT, BARE, PLATFORM};
use crate::support::{Project, Sandbox, eventually};

fn add_tenants(project: &Project, slugs: &[&str]) {
    for slug in slugs {
        project.write(&format!("orgs/{slug}.yaml"), EVERYTHING.replace("acme", slug));
    }
}

#[test]
fn every_list_is_read_to_its_end_with_and_without_totals() {
    let project = project(PLATFORM, EVERYTHING);
    add_tenants(&project, &["b", "c"]);
    for name in ["first", "second"] {
        project.cloudflare().call("POST", "cfd_tunnel", json!({"name": name}));
    }
    project.converge();
    for size in [1, 2] {
        project.cloudflare().act("cap_pages", json!({"size": size}));
        for on in [false, true] {
            project.cloudflare().act("quirk", json!({"name": "no_totals", "on": on}));
            project.assert_converged();
        }
    }
}

#[test]
fn a_further_tenant_costs_a_plan_three_requests() {
    let project = project(PLATFORM, EVERYTHING);
    let cost = || {
        project.run(APPLY).exits(0);
        project.sandbox.clear_requests();
        project.assert_converged();
        project.cloudflare().requests().len()
    };
    let one = cost();
    add_tenants(&project, &["b", "c"]);
    assert_eq!((one, cost()), (12, 18));
}

#[test]
fn three_hundred_zones_are_applied_and_planned_without_a_429() {
    let folder = folder(BARE, "title: Acme\n");
    for n in 0..300 {
        folder.write(
            &format!("orgs/t{n}.yaml"),
            format!("domain: t{n}.example\ndns: [{{ name: a, type: TXT, content: a }}]\n"),
        );
    }
    let project = Project { sandbox: Sandbox::spawn(None, &[]), folder, env: Vec::new() };
    (25..300).for_each(|n| project.cloudflare().add_zone(&format!("t{n}.example")));
    project.converge();
    assert!(project.sandbox.requests().iter().all(|request| request["status"] != 429));
    // The zones and the records of those that exist, the writes, and then the zones and all records again.
    assert_eq!(project.cloudflare().requests().len(), 6 + 275 + 25 * 4 + 300 + 6 + 300);
}

#[cfg(unix)]
#[test]
fn the_twenty_sixth_new_zone_waits() {
    let folder = folder(BARE, "title: Acme\n");
    (0..26).for_each(|n| folder.write(&format!("orgs/t{n}.yaml"), format!("domain: t{n}.example")));
    let project = Project { sandbox: Sandbox::spawn(None, &[]), folder, env: Vec::new() };
    let mut child = project.spawn("apply --yes");
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("for Cloudflare's rate limit")));
    eventually("25 zones with their settings", || (project.sandbox.writes().len() == 25 * 4).then_some(()));
    crate::aws::interrupt(&child);
    child.wait().unwrap();
    assert_eq!(project.sandbox.writes().len(), 25 * 4);
}

#[test]
fn a_forbidden_read_fails_the_plan_and_names_the_permission() {
    let project = project(PLATFORM, EVERYTHING);
    project.converge();
    let areas = [
        ("zones", "Zone Read"),
        ("dns", "DNS Write"),
        ("rulesets", "Zone WAF Write"),
        ("routes", "Workers Routes Write"),
        ("tunnels", "Cloudflare Tunnel Write"),
        ("access", "Access: Apps and Policies Write"),
        ("workers", "Workers Scripts Write"),
        ("r2", "Workers R2 Storage Write"),
        ("tokens", "Account API Tokens Write"),
    ];
    for (area, permission) in areas {
        project.cloudflare().act("forbid", json!({"area": area}));
        project.run("plan --destroy").exits(1).says(permission);
        project.cloudflare().act("allow", json!({"area": area}));
    }
}

#[test]
fn a_strange_reply_never_means_absent() {
    let project = project(PLATFORM, EVERYTHING);
    project.converge();
    let replies = [
        (404, "<html>no</html>"),
        (200, "{}"),
        (200, "{\"success\":true,\"result\":[{"),
        (200, "{\"success\":false,\"result\":[]}"),
    ];
    for path in ["dns_records", "entrypoint", "configurations", "r2/buckets"] {
        for (status, body) in replies {
            project.sandbox.fault(
                json!({"path": path, "times": 99, "effect": {"reply": {"status": status, "body": body}}}),
            );
            project.plan().exits(1);
            project.sandbox.clear_faults();
        }
    }
}

#[test]
fn a_zone_that_the_token_cannot_see_is_not_taken_for_deleted() {
    let project = project(BARE, "domain: acme.example\ndns: [{ name: a, type: TXT, content: a }]\n");
    project.converge();
    let empty = json!({"status": 200, "body": "{\"success\":true,\"result\":[]}"});
    project.sandbox.fault(json!({"path": "/zones$", "effect": {"reply": empty}}));
    project.sandbox.fault(json!({"path": "/zones/[^/]+$", "effect": {"status": 403}}));
    project.run("destroy acme --yes").exits(1).says("not among those that the token can list");
}

#[test]
fn records_are_asked_for_beside_the_zones_and_count_only_for_the_zone_that_is_there() {
    let project = project(BARE, "domain: acme.example\ndns: [{ name: a, type: TXT, content: a }]\n");
    project.converge();
    let old = project.id("acme/cloudflare.zone/acme.example");
    assert_eq!(project.sandbox.delete(&format!("/client/v4/zones/{old}")).0, 200);
    let zone = json!({"name": "acme.example", "account": {"id": ACCOUNT}});
    assert_eq!(project.sandbox.post("/client/v4/zones", zone).0, 200);

    project.sandbox.clear_requests();
    let steps = project.plan().exits(2).steps();
    assert!(
        steps.contains(&"create acme/cloudflare.dns_record/a.acme.example/TXT/a".to_owned()),
        "{steps:?}"
    );
    let requests = project.cloudflare().requests();
    let lists = requests.iter().filter(|request| request.to_string().contains("/dns_records"));
    let mut of_old: Vec<bool> = lists.map(|request| request.to_string().contains(&old)).collect();
    of_old.dedup();
    assert_eq!(of_old, [true, false]);
}

#[test]
fn the_tunnel_rules_of_new_orgs_wait_while_other_work_fills_the_slots() {
    let org = "domain: acme.example\n\
               apps: { web: { image: 'nginx:1', port: 80, hosts: [app], access: { domains: [acme.example] } } }\n";
    let project = project(PLATFORM, org);
    for slug in ["b", "c", "d"] {
        project.write(&format!("orgs/{slug}.yaml"), org.replace("acme", slug));
    }
    project.run("apply --yes --parallel 1").exits(0);
    let is_rewrite = |write: &Value| write.to_string().contains("/configurations");
    let rewrites: Vec<bool> = project.sandbox.writes().iter().map(is_rewrite).collect();
    assert!(rewrites.is_sorted(), "{rewrites:?}");
    assert_eq!(rewrites.iter().filter(|is_rewrite| **is_rewrite).count(), 1, "the four orgs share one write");

    // A host that moves is down until its rule is written, so that waits for no other org.
    project.edit(ORG, "[app]", "[www]");
    project.write("orgs/e.yaml", org.replace("acme", "e"));
    project.sandbox.clear_requests();
    project.run("apply --yes --parallel 1").exits(0);
    let writes = project.sandbox.writes();
    let first = |text: &str| writes.iter().position(|write| write.to_string().contains(text)).unwrap();
    assert!(first(r#""hostname":"www.acme.example""#) < first("demo-e-web"));
}
