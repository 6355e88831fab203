//! A kill, and then an edit before the next run.

use serde_json::json;

use super::{APPLY, DESTROY, Mishap};
use crate::coolify::Coolify;
use crate::safety::{FILE, applied, tenant};
use crate::support::Project;

const DATABASE: &str = "databases:\n  main: { engine: postgres }\n";

fn count(project: &Project, start: &str) -> usize {
    project.sandbox.census().iter().filter(|line| line.starts_with(start)).count()
}

#[test]
fn a_rename_that_is_undone_keeps_the_database_and_a_destroy_finds_it() {
    for command in [APPLY, DESTROY] {
        let project = applied(DATABASE);
        let id = project.id("platform/coolify.database/main");
        project.edit(FILE, "main: { engine", "db: { renamed_from: main, engine");
        Mishap::KilledAfter.befall(&project, APPLY, 0);
        project.edit(FILE, "db: { renamed_from: main,", "main: {");
        project.run(command).exits(0);
        if command == APPLY {
            assert_eq!(project.id("platform/coolify.database/main"), id);
            project.assert_converged();
        }
        assert_eq!(count(&project, "databases"), usize::from(command == APPLY));
    }
}

#[test]
fn an_app_whose_deletion_is_queued_is_made_again() {
    let project = applied("apps:\n  web: { image: 'web:1' }\n  other: { image: 'other:1' }\n");
    let (id, text) = (project.id("platform/coolify.app/web"), project.read(FILE));
    project.knob("hold_deletions", json!({}));
    project.edit(FILE, "  web: { image: 'web:1' }\n", "");
    Mishap::KilledAfter.befall(&project, APPLY, 0);
    project.write(FILE, text);
    assert_eq!(project.plan().exits(2).step("platform/coolify.app/web")["action"], "replace");
    project.knob("release_deletions", json!({}));
    project.converge();
    assert_ne!(project.id("platform/coolify.app/web"), id);
    assert_eq!(project.container("web")["image_or_commit"], "web:1");
}

#[test]
fn a_database_whose_deletion_was_never_sent_is_kept() {
    let project = applied(&format!("{DATABASE}  cache: {{ engine: redis }}\n"));
    let (id, text) = (project.id("platform/coolify.database/main"), project.read(FILE));
    project.edit(FILE, "  main: { engine: postgres }\n", "");
    Mishap::KilledBefore.befall(&project, APPLY, 0);
    project.write(FILE, text);
    project.run("apply --yes").exits(0);
    assert_eq!(project.id("platform/coolify.database/main"), id);
}

#[test]
fn a_half_made_access_policy_follows_a_rename() {
    let project = tenant("apps:\n  web: { image: 'web:1', port: 80, hosts: [app] }\n");
    project.edit("orgs/acme.yaml", "[app]", "[app], access: { domains: [acme.example] }");
    project.sandbox.fault(json!({ "method": "POST", "path": "access/policies", "effect": "hang_after" }));
    let mut child = project.spawn(APPLY);
    project.sandbox.await_fault();
    child.kill().unwrap();
    child.wait().unwrap();
    project.sandbox.clear_faults();
    project.edit("orgs/acme.yaml", "web: {", "site: { renamed_from: web,");
    project.converge();
    assert_eq!(count(&project, "access policy"), 1);
}
