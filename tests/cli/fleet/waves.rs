//! Declared waves: soaks, the budget of failures, and taking a failed release back.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::PLATFORM;
use crate::coolify::Coolify;
use crate::support::sweep::quick;
use crate::support::{Project, eventually};

pub const FILE: &str = "platform.yaml";
const ROLLOUT: &str = "domain: demo.example
vars: { release: 2.0.0 }
rollout:
  waves:
    - { select: ring=canary, soak: 1s }
    - { batch: 10 }
    - { select: ring=last, batch: 1 }
  on_failure: rollback
";
const TEMPLATE: &str = "vars: { release: '${platform.vars.release}' }
apps:
  web:
    image: demo/app:${vars.release}
    port: 80
    env: { VERSION: 'v${vars.release}', MODE: plain }
";
pub const CANARY: &str = "extends: ../template.yaml
labels: { ring: canary }
apps: { web: { hosts: ['@'], verify: { path: /, contains: ok } } }
";

/// The canary is last by its slug, and the org of the last wave is first. All run 2.0.0, and 2.1.0 is declared.
pub fn ringed(tenants: usize) -> Project {
    let plain = Vec::from_iter((1..tenants - 1).map(|number| format!("orgs/t{number:02}.yaml")));
    let platform = format!("{PLATFORM}{ROLLOUT}");
    let mut files = vec![
        (FILE, platform.as_str()),
        ("template.yaml", TEMPLATE),
        ("orgs/zz.yaml", CANARY),
        ("orgs/big.yaml", "extends: ../template.yaml\nlabels: { ring: last }\n"),
    ];
    files.extend(plain.iter().map(|name| (name.as_str(), "extends: ../template.yaml\n")));
    let project = quick(Project::new(&files));
    project.run("apply --yes --skip-soak").exits(0);
    project.edit(FILE, "2.0.0", "2.1.0");
    project.sandbox.clear_requests();
    project
}

/// The release passes its `verify`, and then fails every later request to the canary.
pub fn spoil(project: &Project) {
    project.sandbox.control("edge/spoil", json!({ "image": "demo/app:2.1.0", "after": 1 }));
}

/// Each tenant's image with its `VERSION`, and how many run that.
pub fn versions(project: &Project) -> Vec<(String, usize)> {
    let all = project.knob("containers", json!({})).as_array().unwrap().clone();
    let apps = all.iter().filter(|it| it["name"].as_str().unwrap().ends_with("-web"));
    let mut all = Vec::from_iter(
        apps.map(|it| format!("{} {}", it["image_or_commit"], it["env"]["VERSION"]).replace('"', "")),
    );
    all.sort();
    all.chunk_by(|one, next| one == next).map(|alike| (alike[0].clone(), alike.len())).collect()
}

pub fn all_on(version: &str, tenants: usize) -> Vec<(String, usize)> {
    vec![(format!("demo/app:{version} v{version}"), tenants)]
}

/// The orgs whose apps have had more than their first deployment.
pub fn redeployed(project: &Project) -> BTreeSet<String> {
    let all = project.knob("deployments", json!({})).as_array().unwrap().clone();
    let names = all.iter().filter_map(|it| it["name"].as_str()?.strip_prefix("demo-")?.strip_suffix("-web"));
    let mut seen = BTreeSet::new();
    names.filter(|org| !seen.insert(*org)).map(str::to_owned).collect()
}

fn waves(plan: &Value) -> Vec<String> {
    let wave = |it: &Value| format!("{} {}", it["orgs"], it["soak_seconds"]).replace(['"', '[', ']'], "");
    plan["waves"].as_array().unwrap().iter().map(wave).collect()
}

/// Kills an apply in the canary's soak, and gives what it has printed.
fn kill_in_soak(project: &Project) -> String {
    project.edit(FILE, "soak: 1s", "soak: 1h");
    let mut child = project.spawn("apply --yes");
    let visits = || project.sandbox.requests().iter().filter(|it| it["provider"] == "edge").count();
    eventually("the soak", || (visits() > 1).then_some(()));
    child.kill().unwrap();
    project.edit(FILE, "soak: 1h", "soak: 1s");
    String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn a_bad_release_to_30_tenants_fails_in_the_canarys_soak_and_is_taken_back() {
    let project = ringed(30);
    spoil(&project);
    let failed = project.run("apply --yes").exits(1);
    insta::assert_snapshot!(failed.stdout);
    failed
        .says("`zz` failed its soak: https://zz.demo.example/: it answers HTTP 500")
        .says("stopped after wave 1 of 5");
    assert_eq!((versions(&project), redeployed(&project)), (all_on("2.0.0", 30), ["zz".to_owned()].into()));
    project.run("releases zz").says("apply  failed").says("rollback to release 1");

    // The same files bring it to nobody, and a mended version goes through the canary again.
    project.sandbox.clear_requests();
    project.run("apply --yes").exits(0);
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
    project.edit(FILE, "2.1.0", "2.1.1");
    project
        .run("apply --yes")
        .exits(0)
        .says("watching zz for 1s")
        .says("Wave 5 of 5: big  (29 of 30 orgs done");
    assert_eq!(versions(&project), all_on("2.1.1", 30));
    project.assert_converged();
}

#[test]
fn waves_follow_the_labels_or_else_the_order_of_the_command_line() {
    let project = ringed(5);
    let planned = |args: &str| waves(&project.run(&format!("{args} --format json")).exits(2).json());
    assert_eq!(planned("plan"), ["zz 1", "t01,t02,t03 null", "big null"]);
    assert_eq!(planned("apply --batch 2"), ["zz 1", "t01,t02 null", "t03 null", "big null"]);
    assert_eq!(planned("apply t03 t01 big zz --batch 1"), ["t03 null", "t01 null", "big null", "zz 1"]);
    assert_eq!(planned("restart --all web"), planned("plan"));
    project.run("plan big t02 --out plan.json").exits(2);
    project.run("apply --plan plan.json").exits(0).says("Wave 1 of 2: big");
    assert_eq!(planned("rollback --all"), ["t02 null", "big null"]);

    project.edit(FILE, "ring=canary", "ring=canray");
    project.run("apply --yes").exits(1).says("no org has labels that `ring=canray` selects");
    project.run("rollback big --yes").exits(0);
}

#[test]
fn a_killed_rollout_goes_on_from_its_wave_and_skips_no_soak() {
    let project = ringed(4);
    assert!(kill_in_soak(&project).contains("Wave 1 of 3: zz  (at least 1h left)"));
    project.run("status zz").says("it has yet to pass its wave");
    project.run("plan zz").exits(2).says("a soak that is still owed");

    let app = project.id("big/coolify.app/web");
    project.sandbox.fault(json!({ "writes_only": true, "path": app, "effect": "hang_before" }));
    let mut child = project.spawn("apply --yes --changed");
    eventually("the last wave", || (project.sandbox.faults()[0]["fired"] == 1).then_some(()));
    child.kill().unwrap();
    assert!(String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap().contains("watching zz"));
    project.sandbox.clear_faults();
    assert_eq!(waves(&project.plan().json()), ["big null"]);

    // What the killed runs changed goes back too.
    project.knob("fail_deploys", json!({ "name": "demo-big-web" }));
    let failed = project.run("apply --yes --format json").exits(1).json();
    assert_eq!(
        failed["rollback"]["steps"].as_array().unwrap().iter().filter(|it| it["result"] != "done").count(),
        0
    );
    assert_eq!(versions(&project), all_on("2.0.0", 4));
    project.assert_converged();
}

#[test]
fn a_halted_rollout_soaks_its_canary_again() {
    let project = ringed(4);
    project.edit(FILE, "  on_failure: rollback\n", "");
    spoil(&project);
    for _ in 0..2 {
        project
            .run("apply --yes --changed")
            .exits(1)
            .says("`zz` failed its soak")
            .says("not started: big, t01, t02");
    }
    assert_eq!(redeployed(&project), ["zz".to_owned()].into());

    // No budget lets the others go where the only canary has failed.
    project.edit(FILE, "rollout:\n", "rollout:\n  max_failures: 25%\n");
    project.run("apply --yes").exits(1).says("no org has passed the first soak");
    project.run("rollback zz --yes").exits(0);
    for command in ["apply --yes", "apply t01 --yes", "apply --yes --skip-soak"] {
        project.run(command).exits(4).says("demo/app:2.1.0 failed in the rollout to `zz`");
    }
    assert_eq!(versions(&project), all_on("2.0.0", 4));

    // One of four is within the budget, and still fails the run.
    project.edit(FILE, "2.1.0", "2.1.1");
    project.knob("fail_deploys", json!({ "name": "demo-t01-web" }));
    project.run("apply --yes").exits(1).says("Wave 3 of 3");
    assert_eq!(versions(&project), [all_on("2.0.0", 1), all_on("2.1.1", 3)].concat());
}

#[test]
fn a_container_that_dies_fails_the_soak_and_a_silent_vendor_takes_nothing_back() {
    let project = ringed(3);
    kill_in_soak(&project);
    let fault =
        json!({ "path": "^/api/v1/applications$", "skip": 1, "times": 1000, "effect": { "status": 403 } });
    project.sandbox.fault(fault);
    project.run("apply --yes").exits(1).says("wave 1 of 3 was not watched to its end");
    project.sandbox.clear_faults();
    assert_eq!(versions(&project).len(), 2);

    project.edit(FILE, "soak: 1s", "soak: 20s");
    project.sandbox.clear_requests();
    let child = project.spawn("apply --yes");
    eventually("the soak", || {
        project.sandbox.requests().iter().find(|it| it["provider"] == "edge").map(drop)
    });
    project.knob("crash", json!({ "name": "demo-zz-web" }));
    crate::support::Run::from(child.wait_with_output().unwrap()).exits(1).says("apps.web is exited");
    assert_eq!(versions(&project), all_on("2.0.0", 3));
}

#[test]
fn code_that_failed_in_a_narrow_rollout_does_not_go_past_its_held_canary() {
    let project = ringed(3);
    spoil(&project);
    project.run("apply -l ring=canary --yes").exits(1);
    project.run("apply --yes").exits(4).says("demo/app:2.1.0 failed in the rollout to `zz`");
    project.sandbox.control("edge/spoil", json!({ "image": "demo/app:2.1.0", "after": 1000 }));
    project.run("rollback --all --release").exits(0);
    project.run("apply --yes").exits(0).says("watching zz");
    assert_eq!(versions(&project), all_on("2.1.0", 3));
}

#[test]
fn a_rollback_from_a_version_takes_back_those_that_run_it_and_holds_the_rest() {
    let project = ringed(5);
    project.edit("template.yaml", "apps:", "jobs: { migrate: { app: web, command: bin/migrate } }\napps:");
    project.edit("template.yaml", "plain", "other");
    project.run("apply t01 zz --yes --skip-soak").exits(0);
    project.run("rollback --all --from 2.1 --yes").exits(1).says("no selected scope runs 2.1");
    project.sandbox.clear_requests();
    project
        .run("rollback --all --from 2.1.0 --yes")
        .exits(0)
        .says("Roll back 2 orgs, 2.1.0 → 2.0.0. 3 orgs never ran 2.1.0.");
    assert_eq!((versions(&project), redeployed(&project).len()), (all_on("2.0.0", 5), 2));
    assert_eq!(project.container("t01-web")["env"]["MODE"], "other");

    project.run("apply --yes").exits(4).says("since `zz` is held by a rollback");
    project.run("apply --yes --skip-soak").exits(0);
    assert_eq!((versions(&project), crate::life::migrations(&project).len()), (all_on("2.0.0", 5), 2));
    project.edit(FILE, "2.1.0", "2.2.0");
    project.run("apply --yes --skip-soak").exits(0);
    project.edit(FILE, "2.2.0", "2.3.0");
    project.run("apply --yes --skip-soak --code-only").exits(0);
    assert_eq!(versions(&project), all_on("2.3.0", 5));
    project.run("rollback --all --image web=2.0.0 --yes").exits(0);
    assert_eq!(versions(&project), all_on("2.0.0", 5));
}

#[test]
fn an_approval_holds_for_the_orgs_whose_steps_are_the_same() {
    let project = ringed(5);
    project.run("plan --out plan.json").exits(2);
    let drift = |org: &str, port: &str| {
        let app = format!("/applications/{}", project.id(&format!("{org}/coolify.app/web")));
        project.api("PATCH", &app, Some(json!({ "ports_exposes": port })));
    };
    drift("zz", "99");
    project.run("apply --plan plan.json").exits(4).says("stale, and nothing was changed");
    assert_eq!(redeployed(&project), BTreeSet::new(), "no org goes without the canary");
    drift("zz", "80");

    project.edit(FILE, ", soak: 1s", "");
    project.run("apply --plan plan.json").exits(4).says("stale, and nothing was changed");
    project.edit(FILE, "ring=canary", "ring=canary, soak: 1s");

    drift("t02", "99");
    let before = project.state("t02");
    project.run("apply --plan plan.json").exits(4).says("stale for t02, where nothing was changed");
    assert_eq!((redeployed(&project).len(), project.state("t02")), (4, before));
}

#[test]
fn a_crash_after_the_approval_stops_only_its_own_org() {
    let project = ringed(4);
    project.run("plan --except big --out part.json").exits(2);
    project.run("apply big --yes").exits(0);
    project.run("plan --out plan.json").exits(2);
    project.knob("crash", json!({ "name": "demo-big-web" }));
    project.run("apply --plan plan.json").exits(4).says("new:     deploy big/coolify.deployment/apps.web");
    assert_eq!(versions(&project), all_on("2.1.0", 3));
    project.run("apply --plan part.json").exits(4).says("stale, and nothing was changed");
}
