//! A project with every kind, whose state and sandbox world a release wrote.

use std::collections::BTreeSet;

use serde_json::json;

use crate::support::project::copy_tree;
use crate::support::{Folder, Project};

fn released() -> Project {
    let (stored, folder) = (Folder::fixture("released/sandbox"), Folder::fixture("released/project"));
    copy_tree(stored.path(), &folder.path().join(".orgform/sandbox"), &[]);
    let project = Project::serve(folder, &[]);
    project.sandbox.restore(&serde_json::from_str(&stored.read("world.json")).unwrap());
    project
}

#[test]
fn a_plan_of_unchanged_files_replaces_and_deletes_nothing() {
    let project = released();
    let recorded = project.run("state list --format json").exits(0).json();
    let addresses =
        recorded["resources"].as_array().unwrap().iter().map(|each| each["address"].as_str().unwrap());
    assert_eq!(BTreeSet::from_iter(addresses.map(|address| address.split('/').nth(1))).len(), 50);

    let before = project.sandbox.census();
    let plan = project.plan().exits(2);
    assert_eq!(plan.blocked(), [""; 0]);
    let is_harmless =
        |step: &&String| ["create ", "update ", "deploy "].iter().any(|it| step.starts_with(it));
    assert_eq!(Vec::from_iter(plan.steps().iter().filter(|step| !is_harmless(step))), [""; 0]);
    insta::assert_snapshot!(plan.steps().join("\n"));

    project.run("apply --yes").exits(0);
    project.assert_converged();
    let after = project.sandbox.census();
    let gone = Vec::from_iter(before.iter().filter(|line| !after.contains(line)));
    assert_eq!(gone, ["administrator ORG_OWNER"; 2], "only the owners' rights are narrowed");
    for host in ["office-app.initech.example", "status.initech.example", "admin.harbour.example"] {
        let status = |visit| project.sandbox.control("edge/visit", visit)["status"].clone();
        assert_eq!(status(json!({ "host": host, "signed_in": true })), 200, "{host}");
        assert_eq!(status(json!({ "host": host, "way": "container", "plain": true })), 500, "{host}");
    }
}

#[test]
fn the_world_opens_as_it_was_and_an_incident_needs_no_apply_first() {
    let project = released();
    let serving =
        project.sandbox.control("edge/serving", json!({ "host": "initech.example", "path": "/api/x" }));
    assert_eq!(serving["name"], "harbour-initech-api");
    project.run("restart initech backoffice --yes").exits(0);
    project.run("apply acme --code-only --var platform.release=2027.1 --yes").exits(0);
    project.run("rollback acme --yes").exits(0);
    let visit = json!({ "host": "office-app.initech.example", "signed_in": true });
    assert_eq!(project.sandbox.control("edge/visit", visit)["status"], 200);
}

#[test]
fn a_container_without_the_new_labels_sees_neither_the_proof_nor_forged_headers() {
    let project = released();
    let seen = || {
        let forged = json!({ "x-forwarded-host": "other.example" });
        let visit = json!({ "host": "office-app.initech.example", "path": "/healthz", "headers": forged });
        let headers = project.sandbox.control("edge/visit", visit)["headers"].clone();
        assert_eq!([&headers["host"], &headers["x-forwarded-host"]], ["office-app.initech.example"; 2]);
    };
    project.run("apply platform --yes").exits(3).says("must be deployed again first");
    seen();
    project.sandbox.control("coolify/fail_deploys", json!({ "name": "harbour-initech-backoffice" }));
    project.run("apply --yes --batch 1 --max-failures 3").exits(1);
    seen();
    project.converge();
    seen();
}

#[test]
fn a_runtime_login_keeps_its_password_and_can_be_dropped_at_once() {
    let project = released();
    let running = || project.sandbox.control("coolify/containers", json!({})).to_string();
    let url = project.output("initech", "databases.main.runtime_url");
    assert!(running().contains(&url));
    project.converge();
    assert!(project.output("initech", "databases.main.runtime_url") == url && running().contains(&url));

    let project = released();
    let text = project.read("orgs/initech.yaml");
    project.write(
        "orgs/initech.yaml",
        text.replace("runtime_role: true", "runtime_role: false").replace("runtime_url", "url"),
    );
    let dropped = project.converge().step("initech/coolify.login/main");
    assert!(
        dropped["action"] == "delete" && dropped["after"].to_string().contains("coolify.deployment/"),
        "{dropped}"
    );
    assert_eq!(
        project.sandbox.control("coolify/logins", json!({ "name": "harbour-initech-main" })),
        json!([])
    );
}
