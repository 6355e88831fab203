use serde_json::{Value, json};

use super::{Coolify, FILE, WEB, applied, assert_has, project};
use crate::support::Project;

const MAIN: &str = "platform/coolify.database/main";
const ROLE: &str = "databases:\n  main: { engine: postgres, runtime_role: true }\n";

#[test]
fn every_engine_runs_and_gives_its_login() {
    let engines = [
        ("postgres", "5432", "postgres", "postgres"),
        ("redis", "6379", "default", "0"),
        ("mysql", "3306", "mysql", "default"),
        ("mariadb", "3306", "mariadb", "default"),
        ("mongodb", "27017", "root", "default"),
    ];
    let mut databases = "databases:\n".to_owned();
    for (engine, ..) in engines {
        // Each engine's first database has the same number, by which Coolify lists their backups together.
        let backup = if engine == "redis" { "" } else { ", backup: { schedule: daily }" };
        databases += &format!("  {engine}: {{ engine: {engine}{backup} }}\n");
    }
    let project = applied(&databases);
    let (shown, state) =
        (project.run("output platform").exits(0).all(), project.state("platform").to_string());
    for (engine, port, user, name) in engines {
        let output = |name: &str| project.output("platform", &format!("databases.{engine}.{name}"));
        assert_eq!(["port", "user", "name"].map(output), [port, user, name]);
        let (url, password) = (output("url"), output("password"));
        assert!(url.contains(&format!("://{user}:{password}@{}:{port}/", output("host"))), "{url}");
        assert!(!shown.contains(&password) && !state.contains(&password));
        assert_has(
            &project.live(&format!("database/{engine}")),
            json!({"status": "running:healthy", "internal_db_url": url}),
        );
    }
    let backups = project.below("database/mysql", "backups");
    assert_eq!(backups.as_array().unwrap().iter().filter(|backup| backup["save_s3"] == false).count(), 4);
}

#[test]
fn an_app_waits_for_a_database_that_does_not_start() {
    let project = project(&format!("{WEB}    env: {{ DB: '${{databases.main.url}}' }}\n{ROLE}"));
    project.knob("fail_deploys", json!({"name": "demo-main"}));
    project.run("apply --yes").exits(1).says("`demo-main` to be running");
    assert!(project.deployments("web").is_empty());
    project.converge();
    assert_eq!(project.list("/databases").len(), 1);
    assert!(project.output("platform", "databases.main.runtime_url").starts_with("postgres://runtime:"));
}

#[test]
fn a_stopped_database_is_started_and_an_owed_restart_is_not_forgotten() {
    let project = applied("databases:\n  main: { engine: redis }\n");
    project.knob("crash", json!({"name": "demo-main"}));
    assert_eq!(project.converge().steps(), ["update platform/coolify.database/main"]);

    project.edit(FILE, "redis", "redis, limits: { memory: 64m }");
    project.sandbox.fault(json!({"provider": "coolify", "path": "restart", "effect": {"status": 403}}));
    project.run("apply --yes").exits(1);
    project.converge();
    assert_eq!(project.container("main")["options"]["limits_memory"], "64m");
}

fn logins(project: &Project) -> Value {
    project.knob("logins", json!({"name": "demo-main"}))
}

#[test]
fn a_database_that_has_data_gets_its_login_by_a_job_and_is_not_restarted() {
    let project = applied(&format!("{WEB}{}", ROLE.replace("true", "false")));
    project.edit(FILE, "runtime_role: false", "runtime_role: true");
    project.edit(FILE, "    port:", "    env: { DB: '${databases.main.runtime_url}' }\n    port:");
    project.sandbox.clear_requests();
    project.converge();
    let url = project.container("web")["env"]["DB"].as_str().unwrap().to_owned();
    let password = url.strip_prefix("postgres://runtime:").unwrap().split('@').next().unwrap();
    let sql = crate::life::commands(&project)[0]["env"]["SQL"].to_string();
    assert!(sql.contains(&format!("PASSWORD '{password}'")) && !sql.contains("{{"), "{sql}");
    assert!(project.sandbox.writes().iter().all(|write| !write["path"].as_str().unwrap().ends_with("start")));

    project.edit(FILE, "runtime_role: true", "runtime_role: true, limits: { cpus: 1 }");
    assert_eq!(project.converge().steps(), [format!("update {MAIN}")]);
}

#[test]
fn a_login_that_is_turned_off_is_dropped_only_after_its_users_have_moved() {
    let project = applied(&format!("{WEB}    env: {{ DB: '${{databases.main.runtime_url}}' }}\n{ROLE}"));
    project.edit(FILE, "runtime_role: true", "runtime_role: false");
    project.edit(FILE, "runtime_url", "url");
    project.knob("fail_deploys", json!({"name": "demo-web"}));
    project.run("apply --yes").exits(1);
    assert_eq!(logins(&project), json!(["runtime"]));
    project.converge();
    assert!(project.container("web")["env"]["DB"].as_str().unwrap().starts_with("postgres://postgres:"));
    assert_eq!(logins(&project), json!([]));
}

#[test]
fn a_redis_whose_url_has_no_user_gives_its_password_as_the_password() {
    let images = [("alpine", "default"), ("latest", "default"), ("6-alpine", "default"), ("5.0", "")];
    let line = |(place, (tag, _))| format!("  r{place}: {{ engine: redis, image: 'redis:{tag}' }}\n");
    let project =
        applied(&format!("databases:\n{}", images.into_iter().enumerate().map(line).collect::<String>()));
    let plain = project.run("output platform").exits(0).all() + &project.state("platform").to_string();
    for (place, (_, user)) in images.into_iter().enumerate() {
        let given = project.live(&format!("database/r{place}"))["internal_db_url"].clone();
        let (password, rest) = given.as_str().unwrap()["redis://".len()..].split_once('@').unwrap();
        let output = |name| project.output("platform", &format!("databases.r{place}.{name}"));
        let url = format!("redis://{user}:{password}@{rest}");
        assert_eq!(["user", "password", "url"].map(output), ["default", password, &url]);
        assert!(!plain.contains(password));
    }
}

#[test]
fn nothing_that_holds_data_goes_without_consent() {
    let parts = [
        "    volumes: { data: /data }\n",
        "services:\n  mail: { type: mailpit }\n",
        "  cache: { engine: redis }\n",
        ", backup: { schedule: daily }",
    ];
    let [volume, service, cache, backup] = parts;
    let project =
        applied(&format!("{WEB}{volume}{service}databases:\n{cache}  main: {{ engine: mysql{backup} }}\n"));
    let whole = project.read(FILE);
    project.sandbox.clear_requests();
    for part in parts.into_iter().chain([format!("{WEB}{volume}").as_str()]) {
        project.write(FILE, whole.replace(part, ""));
        project.run("apply --yes").exits(4);
    }
    assert!(project.sandbox.writes().is_empty());
}
