use serde_json::json;

use super::{Coolify, FILE, WEB, applied, assert_has, platform, project};
use crate::support::Folder;

const DIGEST: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

#[test]
fn every_source_converges_when_created_and_when_changed() {
    let project = applied(&format!(
        "apps:
  short: {{ git: {{ repository: acme/one }} }}
  url: {{ git: {{ repository: 'https://github.com/acme/one.git', ref: v1, folder: ./site/, build: static }} }}
  other: {{ git: {{ repository: 'https://git.example/acme/one.git', commit: abc1234, build: dockerfile }} }}
  hub:
    git: {{ repository: 'https://github.com/acme/one.git', github_app: hub, auto_deploy: false }}
    commands: {{ install: npm ci, build: npm run one && npm prune, start: npm start }}
  key: {{ git: {{ repository: acme/one, deploy_key: reader }} }}
  bare: {{ image: one, ports: ['25:2525'] }}
  port: {{ image: 'registry.example:5000/one', entrypoint: 'sh -c \"exec one\"' }}
  pinned: {{ image: 'one:1@sha256:{DIGEST}' }}
"
    ));
    project.write(FILE, project.read(FILE).replace("one", "two"));
    let steps = project.converge().steps();
    assert_eq!(steps.iter().filter(|step| step.starts_with("update")).count(), 8, "{steps:?}");
    for (key, expected) in [
        ("short", json!({"git_repository": "acme/two", "git_branch": "main", "fqdn": null})),
        ("url", json!({"git_repository": "acme/two", "git_branch": "v1", "base_directory": "/site"})),
        ("other", json!({"git_repository": "https://git.example/acme/two.git", "git_commit_sha": "abc1234"})),
        ("hub", json!({"git_repository": "acme/two", "build_command": "npm run two && npm prune"})),
        ("key", json!({"git_repository": "git@github.com:acme/two.git"})),
        ("bare", json!({"docker_registry_image_tag": "latest", "ports_mappings": "25:2525"})),
        ("port", json!({"custom_docker_run_options": "--entrypoint 'sh -c \"exec two\"'"})),
        ("pinned", json!({"docker_registry_image_name": "two@sha256", "docker_registry_image_tag": DIGEST})),
    ] {
        assert_has(&project.live(&format!("app/{key}")), expected);
    }
    for (key, on) in [("short", true), ("other", false), ("hub", false)] {
        assert_eq!(project.live(&format!("app/{key}"))["settings"]["is_auto_deploy_enabled"], on, "{key}");
    }
}

#[test]
fn a_changed_port_is_one_field_and_the_proxy_follows() {
    let project = applied(WEB);
    project.edit(FILE, "8080", "9090");
    let changes = project.plan().step("platform/coolify.app/web")["changes"].clone();
    assert_eq!(changes, json!([{"field": "port", "from": 8080, "to": 9090, "drift": false}]));
    project.converge();
    assert!(project.container("web")["labels"].to_string().contains("loadbalancer.server.port=9090"));
    let reached = project.sandbox.control("edge/serving", json!({"host": "app.demo.example"}));
    assert_eq!(reached["name"], "demo-web");
    assert_eq!(project.output("platform", "apps.web.internal_url"), "http://demo-web:9090");
}

#[test]
fn settings_that_stop_updates_from_rolling_are_taken_off() {
    let project = applied(WEB);
    let by_hand = json!({
        "is_consistent_container_name_enabled": true, "custom_internal_name": "web",
        "custom_docker_run_options": "--init --entrypoint=sh --cap-add SYS_TIME",
    });
    project.tamper("app/web", "", by_hand);
    project.converge();
    let container = project.container("web");
    assert_eq!(container["rolled"], true);
    assert_eq!(container["options"]["custom_docker_run_options"], "--init --cap-add SYS_TIME");
}

#[test]
fn the_plan_says_when_an_app_stops_first() {
    let project = applied(&format!("{WEB}    volumes: {{ data: /data }}\n"));
    project.edit(FILE, "nginx:1", "nginx:2");
    project.run("plan").exits(2).says("the old container stops first");
}

#[test]
fn behind_a_tunnel_coolify_does_not_force_https_and_paths_are_kept() {
    let tunnel =
        "cloudflare: { account_id: 0123456789abcdef0123456789abcdef, tunnel: { origin: 'http://proxy' } }\n";
    let connector = "  connector: { image: cloudflared, env: { TUNNEL_TOKEN: '${tunnel.token}' } }\n";
    let project =
        applied(&format!("{tunnel}{}    verify: {{}}\n{connector}", WEB.replace("[app]", "[app/api, '@']")));
    let live = project.live("app/web");
    assert_eq!(live["fqdn"], "https://app.demo.example/api,https://demo.example");
    assert_has(&live["settings"], json!({"is_force_https_enabled": false, "is_stripprefix_enabled": false}));
    assert_eq!(project.output("platform", "apps.web.url"), "https://app.demo.example/api");
}

#[test]
fn hosts_change_hands_in_one_apply() {
    let declare = |a: &str, b: &str, mail: &str| {
        format!(
            "apps:\n  a: {{ image: x, hosts: [{a}] }}\n  b: {{ image: x, hosts: [{b}] }}\n\
             services:\n  mail: {{ type: mailpit, hosts: {{ mailpit: {{ hosts: [{mail}] }} }} }}\n"
        )
    };
    let project = applied(&declare("one", "two", "three"));
    project.write(FILE, platform(&declare("two", "three", "one")));
    project.converge();
    for (host, name) in [("one", "demo-mail"), ("two", "demo-a"), ("three", "demo-b")] {
        let serving =
            project.sandbox.control("edge/serving", json!({"host": format!("{host}.demo.example")}));
        assert_eq!(serving["name"], name);
    }
}

#[test]
fn a_host_that_someone_else_holds_is_never_taken() {
    let project = applied(WEB);
    let theirs =
        json!({"name": "theirs", "docker_registry_image_name": "x", "domains": "https://one.demo.example"});
    project.by_hand("/applications/dockerimage", theirs);
    let urls = json!([{"name": "mailpit", "url": "https://two.demo.example"}]);
    project.by_hand("/services", json!({"name": "their-mail", "type": "mailpit", "urls": urls}));
    for (hosts, holder) in [("[app, one]", "`theirs`"), ("[app, two]", "`their-mail`")] {
        project.write(FILE, platform(&WEB.replace("[app]", hosts)));
        project.run("apply --yes").exits(3).says(holder);
        assert_eq!(project.live("app/web")["fqdn"], "https://app.demo.example");
    }
}

#[test]
fn a_rename_keeps_the_objects_and_the_volume() {
    let parts = "    env: { A: b }\n    volumes: { data: /data }\n    tasks: { t: { schedule: daily, command: go } }\n";
    let database = "databases:\n  main: { engine: postgres, backup: { schedule: daily } }\n";
    let project = applied(&format!("{WEB}{parts}{database}"));
    let (id, volumes) = (project.id("platform/coolify.app/web"), project.container("web")["volumes"].clone());
    project.edit(FILE, "  web:\n", "  site:\n    renamed_from: web\n");
    project.edit(FILE, "data: /data", "store: { path: /data, renamed_from: data }");
    project.edit(FILE, "main: { engine", "primary: { renamed_from: main, engine");
    project.run("apply --yes").exits(0);
    project.assert_converged();
    assert_has(&project.container("site"), json!({"uuid": id, "volumes": volumes, "env": {"A": "b"}}));
    assert_eq!(project.live("database/primary")["name"], "demo-primary");
    assert_eq!(project.knob("deletions", json!({})), json!([]));
}

#[test]
fn an_app_in_the_way_is_adopted_only_when_asked_and_never_deleted() {
    let project = applied("apps:\n  first: { image: x }\n");
    let theirs =
        json!({"name": "demo-web", "description": "Ask Ann", "docker_registry_image_name": "nginx:0"});
    let id = project.by_hand("/applications/dockerimage", theirs);
    project.write(FILE, platform(WEB));
    project.run("apply --yes").exits(3).says("--adopt");
    project.run("apply --yes --adopt").exits(0);
    project.assert_converged();
    assert!(project.live("app/web")["description"].as_str().unwrap().starts_with("Ask Ann orgform="));
    project.run("destroy --all --yes").exits(0);
    assert_eq!(project.container("web")["uuid"], id);
}

#[test]
fn a_project_that_holds_someone_elses_app_is_not_deleted() {
    let project = applied(WEB);
    let id = project.by_hand("/applications/dockerimage", json!({"docker_registry_image_name": "x"}));
    project.run("destroy --all --yes").exits(3).says("still holds resources");
    assert_eq!(
        project.list("/applications").iter().map(|app| &app["uuid"]).collect::<Vec<_>>(),
        [&json!(id)]
    );
}

#[test]
fn a_clone_with_our_mark_is_left_alone_and_a_moved_app_comes_back() {
    let project = applied(WEB);
    let live = project.live("app/web");
    let elsewhere = project.api("POST", "/projects", Some(json!({"name": "elsewhere"})))["uuid"].clone();
    let environment = &project.list(&format!("/projects/{}/environments", elsewhere.as_str().unwrap()))[0];
    let send_away = |route: &str| {
        project.api("POST", &format!("{route}/move"), Some(json!({"environment_uuid": environment["uuid"]})));
    };
    let clone =
        |name| json!({"name": name, "description": live["description"], "docker_registry_image_name": "x"});
    project.by_hand("/applications/dockerimage", clone("demo-web-clone"));
    let namesake =
        format!("/applications/{}", project.by_hand("/applications/dockerimage", clone("demo-web")));
    send_away(&namesake);
    project.assert_converged();

    project.api("PATCH", &namesake, Some(json!({"name": "copy"})));
    send_away(&project.route("app/web"));
    assert_eq!(project.converge().steps(), ["update platform/coolify.app/web"]);
    assert_eq!(project.live("app/web")["environment_id"], live["environment_id"]);
}

#[test]
fn lost_state_is_recovered_from_the_marks() {
    let project = applied(&format!(
        "{WEB}    env: {{ A: b }}\ndatabases:\n  main: {{ engine: postgres, runtime_role: true }}\n"
    ));
    let url = project.output("platform", "databases.main.url");
    project.remove(".orgform/sandbox/state");
    project.recover();
    assert_eq!(project.output("platform", "databases.main.url"), url);
    // The second login is a key, so it is minted anew.
    let minted = crate::life::commands(&project).pop().unwrap()["env"]["SQL"].to_string();
    assert!(minted.contains(
        project.output("platform", "databases.main.runtime_url").split([':', '@']).nth(2).unwrap()
    ));
    for list in ["/projects", "/applications", "/databases"] {
        assert_eq!(project.list(list).len(), 1, "{list}");
    }
}

#[test]
fn a_server_with_several_networks_gets_one_named() {
    let project = project(WEB);
    project.knob("set_server", json!({"name": "main", "destinations": 3}));
    project.converge();
}

#[test]
fn what_coolify_would_refuse_is_an_error_in_the_file() {
    let apps = "apps:
  a:
    git: { repository: just-a-name, folder: ../up }
    commands: { build: 'make | tee log' }
    health: /up?deep=1
    env: { PADDED: ' x', BOTH: one, QUOTED: \"it's\" }
    build_env: { BOTH: two }
  b:
    image: x
    entrypoint: sh -c \"echo 'hi'\"
    hosts: [b/api]
    verify: { path: /up }
    files: { /logo: logo.png }
";
    let folder = Folder::new(&[(FILE, &platform(apps))]);
    folder.write("logo.png", [0x89, 0xff, 0]);
    insta::assert_snapshot!(folder.run("validate").exits(1).all());
}

#[test]
fn what_coolify_would_take_and_then_mishandle_is_said_in_the_file() {
    let apps = format!(
        "apps:
  a:
    git: {{ repository: demo/a }}
    commands: {{ build: {long}, start: echo café }}
    entrypoint: next start --hostname 0.0.0.0
    tasks: {{ nightly: {{ schedule: daily, command: {long} }} }}
    files: {{ /big: big.txt }}
",
        long = "x".repeat(256)
    );
    let folder = Folder::new(&[(FILE, &platform(&apps)), ("big.txt", &"x".repeat(100_000))]);
    let run = folder.run("validate").exits(1).says("refuses this command").says("would take `--hostname`");
    assert_eq!(run.says("big.txt is over 90 KiB").all().matches("more than 255 characters").count(), 2);
}
