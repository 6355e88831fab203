use serde_json::json;

use super::PLATFORM;
use crate::support::project::copy_tree;
use crate::support::{Folder, Project, Run};

const ACME: &str = "
vars: { release: '1' }
secrets:
  held: {}
apps:
  web:
    image: nginx:${vars.release}
    port: 80
    files: { /etc/site.conf: ../site.conf }
    env:
      HELD: ${secrets.held}
      TOKEN: ${env.TOKEN}
";

fn project() -> Project {
    let mut project =
        Project::new(&[("platform.yaml", PLATFORM), ("orgs/acme.yaml", ACME), ("site.conf", "one")]);
    project.env.push(("TOKEN".into(), "token-from-the-environment".into()));
    project.run_with_input("secret set acme held", "first-held-value").exits(0);
    project
}

/// Checks that the command is refused, and that it writes neither to a vendor nor to state.
#[track_caller]
fn refused(project: &Project, args: &str) -> Run {
    let state = project.state("acme");
    project.sandbox.clear_requests();
    let run = project.run(args).exits(4).says("stale");
    assert_eq!((project.sandbox.writes(), project.state("acme")), (vec![], state));
    run
}

#[test]
fn a_saved_plan_holds_no_secret_and_applies_once_on_another_runner() {
    let project = project();
    let planned = project.run("plan acme --var release=2 --out plan.json --format json").exits(2);
    let saved = project.read("plan.json");
    assert_eq!(saved, planned.stdout);
    assert!(!saved.contains("first-held-value") && !saved.contains("token-from"), "{saved}");

    project.run("apply platform --plan plan.json").exits(1).says("disagree about `scopes`");
    project.run("destroy --plan plan.json").exits(1).says("is the plan of an apply");
    project.write("cut.json", &saved[..saved.len() / 2]);
    project.run("apply --plan cut.json").exits(1).says("cannot use the plan in cut.json");

    let runner = Folder::new(&[]);
    copy_tree(project.path(), runner.path(), &[]);
    let project = Project { folder: runner, ..project };
    project.run("apply --plan plan.json").exits(0);
    project.run("plan --var release=2").exits(0);
    refused(&project, "apply --plan plan.json").says("gone:    create acme/coolify.app/web");

    project.run("plan acme --destroy --out end.json").exits(2);
    project.run("apply --plan end.json").exits(1).says("orgform destroy --plan end.json");
    project.run("destroy --plan end.json --allow-data-loss").exits(0);
    assert_eq!(project.state("acme")["records"], json!({}));
}

#[test]
fn the_digest_moves_with_what_the_plan_does_and_with_nothing_else() {
    let mut project = project();
    project.converge();
    let app = format!("/api/v1/applications/{}", project.id("acme/coolify.app/web"));
    project.edit("orgs/acme.yaml", "port: 80", "port: 81");
    project.write("site.conf", "two");
    project.env[0].1 = "second-token".into();
    project.run_with_input("secret set acme held", "second-held-value").exits(0);
    let digest = project.run("plan --out plan.json --format json").exits(2).json()["digest"].clone();
    let digest = digest.as_str().unwrap();
    let stale = |project: &Project| refused(project, "apply --plan plan.json");

    project.edit("orgs/acme.yaml", "port: 81", "port: 82");
    stale(&project).says("differs: update acme/coolify.app/web");
    refused(&project, &format!("apply --approve {digest}")).says(digest);
    project.edit("orgs/acme.yaml", "port: 82", "port: 81 # reviewed");

    project.write("site.conf", "three");
    stale(&project).says("differs: update acme/coolify.file/");
    project.write("site.conf", "two");

    project.env[0].1 = "third-token".into();
    stale(&project).says("differs: update acme/coolify.env/apps.web.TOKEN");
    project.env[0].1 = "second-token".into();

    project.run_with_input("secret set acme held", "third-held-value").exits(0);
    stale(&project).says("differs: update acme/coolify.env/apps.web.HELD");
    project.run_with_input("secret set acme held", "second-held-value").exits(0);

    assert_eq!(project.sandbox.patch(&app, json!({ "ports_exposes": "99" })).0, 200);
    stale(&project).says("differs: update acme/coolify.app/web");
    assert_eq!(project.sandbox.patch(&app, json!({ "ports_exposes": "80" })).0, 200);

    let foreign = json!({ "key": "BY_HAND", "value": "1" });
    assert_eq!(project.sandbox.post(&format!("{app}/envs"), foreign).0, 201);
    project.run(&format!("apply --approve {digest}")).exits(0);
    project.assert_converged();
}

#[test]
fn a_plan_to_delete_one_object_does_not_delete_its_successor() {
    let project = Project::new(&[
        ("platform.yaml", PLATFORM),
        ("orgs/acme.yaml", "apps: { web: { image: 'nginx:1' } }"),
    ]);
    project.converge();
    project.run("plan acme --destroy --out end.json").exits(2);
    project.destroy();
    project.converge();
    refused(&project, "destroy acme --plan end.json").says("differs: delete acme/coolify.app/web");
}

#[test]
fn the_values_of_vars_are_sealed_in_a_saved_plan() {
    let project = project();
    let var = "--var release=typed-on-the-command-line";
    let shown = project.run(&format!("plan {var} --out plan.json --format json")).exits(2).json();
    assert_eq!(shown["request"]["vars"], json!([{"scope": null, "name": "release"}]));
    let saved = project.read("plan.json");
    assert!(!saved.contains("typed-on"), "{saved}");

    project.run("apply --plan plan.json --var release=other").exits(1).says("disagree about `vars`");
    project.write("damaged.json", saved.replace("\"sealed_vars\": \"", "\"sealed_vars\": \"!"));
    project.run("apply --plan damaged.json").exits(1).says("its vars are damaged");
    let applied = project.run(&format!("apply --plan plan.json {var} --format json")).exits(0).json();
    assert!(!applied["request"].to_string().contains("typed-on"));
    project.run(&format!("plan {var}")).exits(0);
}
