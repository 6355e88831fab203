//! An incident command does one thing, and works when other things are broken.

use serde_json::{Value, json};

use super::{APPLY, FILE, ORG, applied, tenant};
use crate::coolify::{Coolify, platform};
use crate::support::cloudflare::WORKER;
use crate::support::sweep::quick;
use crate::support::{Project, Run, eventually};

const RELEASED: &str = "vars: { release: '1' }\nsecrets:\n  cookie: { generate: 32 }\napps:\n  \
    web: { image: 'web:${vars.release}', port: 80, hosts: [app], env: { COOKIE: 'k=${secrets.cookie}', MODE: one } }\n  \
    worker: { image: 'worker:${vars.release}' }\n";

fn runs(project: &Project) -> [Value; 2] {
    ["web", "worker"].map(|key| project.container(key)["image_or_commit"].clone())
}

fn northwind() -> Project {
    let project = quick(Project::fixture("northwind"));
    project.run(APPLY).exits(0);
    project
}

fn search_key(project: &Project) -> Value {
    project.knob("containers", json!({ "name": "northwind-acme-web" }))[0]["env"]["SEARCH_KEY"].clone()
}

#[test]
fn a_rotation_takes_no_other_edit_along() {
    let project = applied(RELEASED);
    project.run("apply --yes --var release=2").exits(0);
    project.edit(FILE, "MODE: one", "MODE: two");
    project.edit(FILE, "k=", "key=");
    project.run("rotate platform secrets.cookie --yes").exits(0);
    assert_eq!(runs(&project), ["web:2", "worker:2"]);
    let cookie = format!("k={}", project.output("platform", "secrets.cookie"));
    let env = &project.container("web")["env"];
    assert_eq!((&env["COOKIE"], &env["MODE"]), (&json!(cookie), &json!("one")));
}

#[test]
fn a_rotation_ships_no_edited_worker() {
    let project = tenant("secrets:\n  cookie: { generate: 32 }\n");
    project.write("orgs/edge.js", WORKER);
    let worker = "workers:\n  edge: { main: edge.js, compatibility_date: 2026-07-01, env: { C: '${secrets.cookie}' } }\n";
    project.edit(ORG, "secrets:", &format!("{worker}secrets:"));
    project.converge();
    project.edit("orgs/edge.js", "one", "unreviewed");
    project.run("rotate acme secrets.cookie --yes").exits(0);
    assert!(!project.cloudflare().code("demo-acme-edge").contains("unreviewed"));
    let secrets = project.cloudflare().act("worker_secrets", json!({ "worker": "demo-acme-edge" }));
    assert_eq!(secrets["C"], project.output("acme", "secrets.cookie"));
}

#[test]
fn a_held_secret_is_not_rotated_and_its_new_value_is_tracked_until_the_orgs_have_it() {
    let org = "apps:\n  web: { image: 'web:1', env: { SMTP: '${platform.secrets.smtp}' } }\n";
    let project = quick(Project::new(&[(FILE, &platform("secrets:\n  smtp: {}\n")), (ORG, org)]));
    project.run_with_input("secret set platform smtp", "first-password").exits(0);
    assert!(!project.run("doctor").all().contains("secret set"));
    project.converge();
    project.edit(ORG, "web:1", "web:2");
    project.sandbox.clear_requests();
    project.run("rotate platform secrets.smtp --yes").exits(1).says("secret set");
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());

    let said = project.run_with_input("secret set platform smtp", "second-password").exits(0).all();
    project.run("status").says("smtp");
    let hinted = said
        .split('`')
        .find_map(|part| part.strip_prefix("orgform apply"))
        .unwrap_or_else(|| panic!("{said}"));
    project.run(&format!("{APPLY} {hinted}")).exits(0);
    assert_eq!(project.container("acme-web")["env"]["SMTP"], "second-password");
    assert!(!project.run("status").all().contains("smtp"));
}

#[test]
fn a_rollback_after_half_a_release_takes_all_of_it_back_and_the_same_var_does_not_return_it() {
    let project = applied(RELEASED);
    project.knob("fail_deploys", json!({ "name": "demo-web" }));
    project.run("apply --yes --var release=2").exits(1);
    assert_eq!(runs(&project), ["web:1", "worker:2"]);
    project.run("rollback platform --yes").exits(0);
    assert_eq!(runs(&project), ["web:1", "worker:1"]);
    project.run("apply --yes --var release=2").exits(0).says("held at");
    assert_eq!(runs(&project), ["web:1", "worker:1"]);
    project.run("apply --yes --var release=3").exits(0);
    assert_eq!(runs(&project), ["web:3", "worker:3"]);
}

#[test]
fn a_rollback_goes_past_every_release_that_failed_its_check() {
    let project = applied(&RELEASED.replace("port: 80", "port: 80, verify: { timeout: 1s }"));
    project.sandbox.control("edge/answer", json!({ "name": "demo-web", "status": 500 }));
    project.run("apply --yes --var release=2").exits(1);
    project.run("apply --yes --var release=3").exits(1);
    let listed = project.run("releases platform --format json").exits(0).json()["releases"].clone();
    assert_eq!(
        Vec::from_iter(listed.as_array().unwrap().iter().map(|it| it["failed"] == true)),
        [true, true, false]
    );
    project.sandbox.control("edge/answer", json!({ "name": "demo-web" }));
    project.run("rollback platform --yes").exits(0);
    assert_eq!(runs(&project), ["web:1", "worker:1"]);
}

#[test]
fn a_restart_keeps_the_commit_that_runs() {
    let project = applied(
        "apps:\n  web: { git: { repository: acme/web, ref: main, github_app: demo, auto_deploy: false } }\n",
    );
    let released = project.container("web")["image_or_commit"].clone();
    project.knob("move_head", json!({ "repository": "acme/web", "branch": "main" }));
    project.run("restart platform --yes").exits(0);
    assert_eq!(
        (project.deployments("web").len(), &project.container("web")["image_or_commit"]),
        (2, &released)
    );
    project.assert_converged();
}

#[test]
fn incident_commands_work_past_another_orgs_typo_and_a_vendor_that_is_down() {
    let project = northwind();
    project.edit("templates/shop.yaml", "\"1.4\"", "\"1.5\"");
    project.run("apply globex --yes").exits(0);
    project.write("orgs/other.yaml", "apps: [");
    project.sandbox.fault(json!({ "provider": "zitadel", "times": 999, "effect": { "status": 503 } }));
    let leaked = search_key(&project);
    for command in
        ["status", "history", "restart acme --yes", "rollback globex --yes", "rotate acme keys.search --yes"]
    {
        project.run(command).exits(0);
    }
    assert_ne!(search_key(&project), leaked);
    assert!(crate::keys::live(&project).iter().all(|key| key["secret"] != leaked));
}

#[test]
fn an_org_that_cannot_be_read_fails_by_name_and_the_rest_go_on() {
    let project = northwind();
    let path = format!("applications/{}$", project.id("acme/coolify.app/web"));
    project.sandbox.fault(json!({ "path": path, "times": 99, "effect": { "status": 403 } }));
    project.edit("templates/shop.yaml", "\"1.4\"", "\"1.5\"");
    project.run("plan").exits(1).says("cannot read acme");
    project.run(APPLY).exits(1).says("cannot read acme");
    assert!(project.run("releases globex").stdout.contains("shop:1.5"));
}

#[test]
fn a_token_that_is_due_counts_as_a_change() {
    let org = "auth:\n  machines:\n    ci: { expires_in: 30d }\n";
    let project = Project::new(&[(FILE, crate::zitadel::PLATFORM), (ORG, org)]);
    project.converge();
    project.run("plan --changed").exits(0);
    let (mut state, token) = (project.state("acme"), "acme/zitadel.machine_token/ci");
    state["records"][token]["created_at"] = json!("2020-01-01T00:00:00Z");
    std::fs::write(project.state_path("acme"), state.to_string()).unwrap();
    assert_eq!(project.run("plan --changed --format json").exits(2).step(token)["action"], "replace");
}

#[cfg(unix)]
#[test]
fn an_interrupt_drops_the_writes_that_wait_for_a_quota() {
    let project = applied("databases:\n  main: { engine: postgres }\n  cache: { engine: redis }\n");
    project.edit(FILE, "  main: { engine: postgres }\n", "");
    project.sandbox.fault(json!({ "method": "DELETE", "effect": { "status": 429 }, "retry_after": 30 }));
    let child = project.spawn("apply --yes --allow-data-loss");
    project.sandbox.await_fault();
    crate::aws::interrupt(&child);
    Run::from(child.wait_with_output().unwrap()).exits(130);
    assert_eq!(project.knob("deletions", json!({})), json!([]));
    assert_eq!(project.record("platform/coolify.database/main")["phase"], "live");
}

#[test]
fn a_vendor_that_hangs_is_given_up_and_the_others_go_on() {
    let mut project = northwind();
    project.env.push(("ORGFORM_TIMEOUT_SECONDS".to_owned(), "3".to_owned()));
    project.sandbox.fault(json!({ "provider": "zitadel", "times": 999, "effect": "hang_before" }));
    project.edit("orgs/acme.yaml", "requests: 100", "requests: 50");
    let mut child = project.spawn("apply --yes --format json");
    eventually("the run to give up", || child.try_wait().unwrap());
    let run = Run::from(child.wait_with_output().unwrap()).exits(1).says("waiting for ZITADEL");
    assert_eq!(run.step("acme/cloudflare.rate_limit/api")["result"], "done");
    let hung = project.sandbox.faults()[0]["fired"].as_u64().unwrap();
    assert!(hung <= 12, "{hung} requests were sent to a dead vendor");
}
