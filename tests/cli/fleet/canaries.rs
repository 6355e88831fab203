//! No way round a canary: what is held, blocked, new or renamed after a release has failed.

use serde_json::json;

use super::waves::{CANARY, FILE, all_on, redeployed, ringed, spoil, versions};
use crate::coolify::Coolify;

const ZZ: &str = "orgs/zz.yaml";
const WORKER: &str = "apps:\n  worker: { image: 'demo/app:${vars.release}' }";

#[test]
fn a_canary_that_cannot_take_the_release_lets_nobody_past() {
    let project = ringed(3);
    project.write(ZZ, format!("{CANARY}lifecycle: suspended"));
    project
        .run("apply --yes")
        .exits(4)
        .says("`big` would change with no soak before it, since `zz` is not active");
    project.write(ZZ, CANARY.replace("hosts:", "env: { K: '${secrets.k}' }, hosts:") + "secrets: { k: {} }");
    project.run("plan").exits(4).says("since `zz` is blocked");
    assert_eq!(project.sandbox.writes().len(), 0);
    project.run("apply --yes --skip-soak").exits(3);
    assert_eq!(redeployed(&project).len(), 2);
}

#[test]
fn nothing_new_gets_a_version_that_has_failed() {
    let project = ringed(3);
    project.edit("template.yaml", "apps:", WORKER);
    spoil(&project);
    project.run("apply --yes").exits(1).says("it stays on demo/app:2.1.0, since release 1 did not have it");
    project.run("rollback --all --from 2.1.0 --yes").exits(3).says("zz/coolify.app/worker");
    project.write("orgs/new.yaml", "extends: ../template.yaml\n");
    project.sandbox.clear_requests();
    for scopes in ["", "t01", "new"] {
        project.run(&format!("apply {scopes} --yes")).exits(4).says("demo/app:2.1.0 failed in the rollout");
    }
    assert_eq!(project.sandbox.writes().len(), 0);
    project.edit(FILE, "2.1.0", "2.1.1");
    project.converge();
    assert_eq!(versions(&project), all_on("2.1.1", 4));
}

#[test]
fn a_hold_outlives_a_rename() {
    let project = ringed(3);
    for tag in ["2.0.0", "2.1.0"] {
        project.sandbox.control("registry/push", json!({ "image": format!("demo/app:{tag}") }));
    }
    project.run("apply --yes --var release=2.0.0 --skip-soak").exits(0);
    project.knob("fail_deploys", json!({ "name": "demo-zz-web" }));
    project.run("apply --yes").exits(1);
    project.remove("orgs/t01.yaml");
    project.write("orgs/one.yaml", "extends: ../template.yaml\nrenamed_from: t01\n");
    project.run("apply one --yes").exits(0);
    project.write("orgs/one.yaml", "extends: ../template.yaml\n");
    project.assert_converged();
    assert_eq!(project.container("one-web")["env"]["VERSION"], "v2.0.0");
    project.run("status one").says("held at `image: demo/app:2.0.0`");
}

#[test]
fn a_rollback_verifies_the_old_version_at_the_new_host() {
    let project = ringed(3);
    project.write(ZZ, CANARY.replace("contains: ok", "contains: 'app:${vars.release}', timeout: 1s"));
    project.run("apply --yes --var release=2.0.0 --skip-soak").exits(0);
    project.write(ZZ, project.read(ZZ) + "subdomain: moved\n");
    project.sandbox.control("edge/spoil", json!({ "image": "demo/app:2.1.0", "after": 0 }));
    let failed = project.run("apply --yes --format json").exits(1).json();
    let results = failed["rollback"]["steps"].as_array().unwrap().iter().map(|step| &step["result"]);
    assert_eq!(Vec::from_iter(results), ["done"; 4], "{failed:#}");
    project.assert_converged();
}

#[test]
fn a_setting_that_fails_is_not_said_to_be_taken_back_and_goes_no_further() {
    let project = ringed(3);
    project.edit(FILE, "2.1.0", "2.0.0");
    project.edit("template.yaml", "plain", "bad");
    project.sandbox.control("edge/spoil", json!({ "image": "demo/app:2.0.0", "after": 1 }));
    for _ in 0..2 {
        project.run("apply --yes").exits(1).says("No org has earlier code").says("it stays in place");
    }
    assert_eq!(redeployed(&project), ["zz".to_owned()].into());
}
