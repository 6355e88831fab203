//! The old goes only after its successor works.

use serde_json::json;

use super::{APPLY, FILE, ORG, applied, behind_cloudflare, statuses_during, tenant};
use crate::coolify::Coolify;
use crate::support::sweep::quick;
use crate::support::{Folder, Project};

const WWW: &str = "dns:\n  - { name: www, type: A, content: 192.0.2.1 }\n";
const WEB: &str = "apps:\n  web: { image: 'web:1', port: 80, health: /up, hosts: [app] }\n";

#[test]
fn a_record_stays_while_its_successor_is_refused_or_blocked() {
    let project = tenant(WWW);
    let before = project.cloudflare().records("acme.example");
    project.edit(ORG, "192.0.2.1", "192.0.2.2");
    project.sandbox.fault(
        json!({ "path": "dns_records/batch", "body": "posts", "times": 9, "effect": { "status": 400 } }),
    );
    project.run(APPLY).exits(1);
    project.sandbox.clear_faults();
    project.edit(ORG, "192.0.2.2", "192.0.2.2, ttl: 30");
    project.run(APPLY).exits(3);
    assert_eq!(project.cloudflare().records("acme.example"), before);
}

#[test]
fn a_record_changes_its_type_in_one_request() {
    let project = tenant(&format!("{WWW}  - {{ name: www, type: A, content: 192.0.2.2 }}\n"));
    for dns in ["dns:\n  - { name: www, type: CNAME, content: elsewhere.example }\n", WWW] {
        project.write(ORG, format!("domain: acme.example\n{dns}"));
        project.sandbox.clear_requests();
        project.converge();
        assert_eq!(
            (project.sandbox.writes().len(), project.cloudflare().records("acme.example").len()),
            (1, 1)
        );
    }
}

#[test]
fn the_old_host_answers_until_the_new_domains_zone_is_active() {
    let project =
        quick(Project::serve(Folder::new(&[(FILE, &behind_cloudflare()), (ORG, WEB)]), &["--pending-zones"]));
    project.run(APPLY);
    project.cloudflare().act("activate_zone", json!({ "zone": "demo.example" }));
    project.converge();
    let old = project.output("acme", "apps.web.host");
    project.edit(ORG, "apps:", "domain: acme.example\napps:");
    let statuses = statuses_during(&project, &old, || {
        project.run(APPLY).exits(3);
        project.run(APPLY).exits(3).says("stays until its successor does");
    });
    assert_eq!(statuses, ["200"]);
    project.cloudflare().act("activate_zone", json!({ "zone": "acme.example" }));
    project.converge();
    assert_eq!(project.sandbox.control("edge/visit", json!({ "host": "app.acme.example" }))["status"], 200);
    assert_eq!(project.cloudflare().records("demo.example"), [""; 0]);
}

#[test]
fn a_host_answers_while_its_app_changes_key_even_if_the_new_one_fails() {
    let project = tenant(WEB);
    project.edit(ORG, "web: {", "site: {");
    project.knob("fail_deploys", json!({ "name": "demo-acme-site" }));
    let statuses = statuses_during(&project, "app.acme.example", || {
        project.run(APPLY).exits(1);
        project.converge();
    });
    assert_eq!(statuses, ["200"]);
    assert_eq!(project.list("/applications").iter().filter(|app| app["name"] == "demo-acme-web").count(), 0);
}

#[test]
fn a_first_volume_leaves_no_old_container_and_a_failed_build_stops_none() {
    let project = applied(WEB);
    let running = || project.knob("containers", json!({ "name": "demo-web" })).as_array().unwrap().len();
    project.edit(FILE, "port: 80", "port: 80, volumes: { data: /data }");
    project.knob("fail_deploys", json!({ "name": "demo-web" }));
    project.run(APPLY).exits(1);
    assert_eq!((running(), project.container("web")["volumes"].clone()), (1, json!({})));
    project.converge();
    assert_eq!(running(), 1);
    assert!(project.container("web")["volumes"]["/data"].is_string());

    let before = project.deployments("web").len();
    project.run("restart platform --yes").exits(0);
    assert_eq!((running(), project.deployments("web").len()), (1, before + 1));
}

#[test]
fn the_old_containers_status_does_not_pass_for_the_new_ones() {
    let project = applied(&WEB.replace("port: 80", "port: 80, volumes: { data: /data }"));
    project.sandbox.control("pace", json!({ "ms": 400 }));
    project.knob("unhealthy_deploys", json!({ "name": "demo-web" }));
    project.edit(FILE, "web:1", "web:2");
    project.run(APPLY).exits(1).says("to run and be healthy");
}

#[test]
fn a_host_that_passes_to_a_guarded_app_has_its_rule_before_that_app_runs() {
    let project = Project::fixture("tenant");
    project.write("orgs/acme.yaml", "apps: { web: { image: 'demo/app:1', port: 80, hosts: ['@'] } }");
    project.converge();
    project.edit("orgs/acme.yaml", "web: {", "site: { access: { domains: [acme.example] },");
    project.sandbox.clear_requests();
    let visit = serde_json::json!([{ "host": "acme.demo.example", "signed_in": true }]);
    project.sandbox.control("watch", visit);
    let applied = project.converge();
    let after = applied.step("acme/coolify.deployment/apps.site")["after"].to_string();
    assert!(after.contains("cloudflare.ingress"), "{after}");
    let seen = project.sandbox.watched().remove(0);
    assert_eq!(Vec::from_iter(seen.as_object().unwrap().keys()), ["200"]);
}
