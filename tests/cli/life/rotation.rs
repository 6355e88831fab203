use serde_json::json;

use super::{ORG, commands, kill_during, migrations, tenant, visit};
use crate::coolify::{Coolify, FILE, platform};
use crate::support::Project;

fn url_in(project: &Project, app: &str) -> String {
    project.container(&format!("acme-{app}"))["env"]["DATABASE_URL"].as_str().unwrap().to_owned()
}

/// Checks that the worker has the password which the last change gave to the database.
fn assert_delivered(project: &Project) {
    let last =
        commands(project).into_iter().rev().find(|run| run["env"]["NEW_PASSWORD"].is_string()).unwrap();
    let password = last["env"]["NEW_PASSWORD"].as_str().unwrap();
    assert_eq!(project.output("acme", "databases.main.password"), password);
    assert!(url_in(project, "worker").contains(password));
    project.assert_converged();
}

#[test]
fn each_login_of_a_database_rotates_alone_or_with_the_other() {
    let project = tenant();
    let urls = || [url_in(&project, "worker"), url_in(&project, "web")];
    for (path, changes) in [("password", [true, false]), ("runtime_url", [false, true])] {
        let before = urls();
        project.run(&format!("rotate acme databases.main.{path} --yes")).exits(0);
        assert_eq!([0, 1].map(|it| urls()[it] != before[it]), changes, "{path}");
    }
    let before = urls();
    insta::assert_snapshot!(project.run("rotate acme databases.main --yes").exits(0).stdout);
    assert!(urls()[0] != before[0] && urls()[1] != before[1]);
    assert_delivered(&project);
    assert_eq!(migrations(&project).len(), 1);
    assert_eq!(project.knob("logins", json!({ "name": "demo-acme-main" })), json!(["runtime"]));
}

#[test]
fn a_killed_change_of_password_is_finished_by_an_apply() {
    let project = tenant();
    kill_during(&project, "rotate acme databases.main.password --yes", "NEW_PASSWORD\":");
    project.knob("release_tasks", json!({}));
    project.run("apply --yes").exits(0).says("a rotation was cut short");
    assert_delivered(&project);
}

#[test]
fn every_engine_rotates_and_only_a_named_database_restarts() {
    let sections = "databases: { redis: { engine: redis }, mysql: { engine: mysql }, mongodb: { engine: mongodb } }
apps: { web: { image: 'web:1', env: { redis: '${databases.redis.url}', mysql: '${databases.mysql.url}', mongodb: '${databases.mongodb.url}' } } }";
    let project = Project::new(&[(FILE, &platform(sections))]);
    project.converge();
    for engine in ["redis", "mysql", "mongodb"] {
        let before = project.container("web")["env"][engine].clone();
        project.run(&format!("rotate platform databases.{engine} --yes")).exits(0);
        let after = project.container("web")["env"][engine].clone();
        assert!(after != before && after == project.live(&format!("database/{engine}"))["internal_db_url"]);
    }
    let password = project.output("platform", "databases.redis.password");
    assert_eq!(project.container("redis")["env"]["REDIS_PASSWORD"], password);
    project.assert_converged();

    let restarted =
        |key: &str| project.run(&format!("restart platform {key} --yes --format json")).exits(0).steps();
    assert_eq!(restarted(""), ["deploy platform/coolify.deployment/apps.web"]);
    project.sandbox.clear_requests();
    assert_eq!(restarted("mysql"), ["update platform/coolify.database/mysql"]);
    super::written(&project, &[&project.route("database/mysql"), "/restart"]);
}

#[test]
fn the_tunnels_token_rotates_and_only_a_leak_touches_guarded_hosts() {
    let project = tenant();
    project.edit(ORG, "    hosts: [\"@\"]", "    hosts: [\"@\"]\n    access: { domains: [acme.example] }");
    project.converge();
    let signed_in =
        || project.sandbox.control("edge/visit", json!({ "host": "acme.demo.example", "signed_in": true }));
    let token = || project.container("connector")["env"]["TUNNEL_TOKEN"].clone();
    let first = token();
    let steps = project.run("rotate platform tunnel --yes --format json").exits(0).steps();
    assert!(steps.iter().all(|step| step.contains(" platform/")), "{steps:?}");
    assert!(token() != first && token() == project.output("platform", "tunnel.token"));
    assert_eq!(
        (visit(&project, "acme.demo.example"), signed_in()["status"].clone()),
        (json!(302), json!(200))
    );
    project.assert_converged();

    project.sandbox.clear_requests();
    project.run("rotate platform tunnel.token --revoke-first --yes").exits(0);
    super::written(&project, &["/connections"]);
    assert_eq!(signed_in()["status"], 200);
    assert!(
        project.converge().steps().contains(&"update acme/cloudflare.ingress/acme.demo.example".to_owned())
    );
    assert_eq!(signed_in()["status"], 200);
}
