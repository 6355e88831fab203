use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use super::refused;
use crate::coolify::{Coolify, FILE, assert_has, platform};
use crate::safety::applied;
use crate::support::{Folder, Project};

fn app(fields: &str) -> String {
    format!("apps:\n  web: {{ image: 'web:1', {fields} }}\n")
}

#[test]
fn any_value_arrives_byte_for_byte_or_is_refused() {
    let pieces = [
        "'",
        "\\",
        "$",
        "$$",
        "${A}",
        "\"",
        "#",
        " #",
        " ",
        "\n",
        "{{",
        "}}",
        "project.X",
        "a",
        "é",
        "`",
        "=",
    ];
    let text =
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..7).prop_map(|all| all.concat());
    let value = prop_oneof![text.clone(), text.prop_map(|text| json!({ "k": text }).to_string())];
    let mut runner = TestRunner::deterministic();
    let mut values = BTreeMap::from_iter(
        (0..400).map(|n| (format!("V{n}"), value.new_tree(&mut runner).unwrap().current())),
    );
    let write = |folder: &Folder, values: &BTreeMap<String, String>| {
        let lines = values
            .iter()
            .map(|(name, value)| format!("      {name}: {}\n", json!(value.replace("${", "$${"))));
        let env = String::from_iter(lines);
        let sections = format!(
            "apps:\n  web:\n    image: web:1\n    env:\n{env}services:\n  kit:\n    compose: kit.yaml\n    env:\n{env}"
        );
        folder.write(FILE, platform(&sections));
        let copies = values.keys().map(|name| (format!("COPY_{name}"), json!(format!("${{{name}?}}"))));
        let container = json!({"image": "a:1", "environment": serde_json::Map::from_iter(copies)});
        folder.write("kit.yaml", json!({"services": {"a": container}}).to_string());
    };
    let folder = Folder::new(&[]);
    write(&folder, &values);
    let said = folder.run("validate").exits(1).all();
    values.retain(|name, _| !said.contains(&format!("the value of {name} ")));
    assert!(values.len() > 200, "only {} of 400 are accepted", values.len());
    assert!(["'", "\\'", "$\"}"].iter().all(|part| values.values().any(|value| value.contains(part))));

    write(&folder, &values);
    let project = Project::serve(folder, &[]);
    project.converge();
    assert_eq!(project.container("web")["env"], json!(values));
    let copies = BTreeMap::from_iter(values.iter().map(|(name, value)| (format!("COPY_{name}"), value)));
    assert_has(&project.container("kit")["env"], json!(copies));
}

#[test]
fn what_coolify_cannot_deliver_is_refused() {
    for (fields, words) in [
        (r"env: { A: 'C:\' }", "a backslash"),
        ("env: { A: '{{ project.NAME }}' }", "a shared variable"),
        (r#"env: { A: "{\n}" }"#, "JSON with a line break"),
        ("build_env: { A: it's }", "cannot pass to a build"),
        ("entrypoint: run --privileged", "an option of Docker's own"),
        ("files: { /a: indented }", "drop the white space"),
        ("files: { /a: crontab }", "drop the white space"),
        ("files: { /a: large }", "too large for Coolify"),
    ] {
        let large = "x".repeat(100_000);
        refused(
            &app(fields),
            &[("indented", "  a: 1\n"), ("crontab", "* * * * * a\n"), ("large", &large)],
            words,
        );
    }
}

#[test]
fn a_secret_is_delivered_or_blocked_like_any_value() {
    let project = Project::new(&[(
        FILE,
        &platform(&format!("secrets: {{ key: {{}} }}\n{}", app("env: { A: '${secrets.key}' }"))),
    )]);
    project.run_with_input("secret set platform key", r"long-secret\").exits(0);
    assert!(!project.run("apply --yes").exits(3).says("a backslash").all().contains("long-secret"));
    project.run_with_input("secret set platform key", "it's-a-secret").exits(0);
    project.converge();
    assert_eq!(project.container("web")["env"]["A"], "it's-a-secret");
}

#[test]
fn a_value_that_a_one_click_template_would_change_is_blocked() {
    let project = applied("services:\n  vault: { type: vaultwarden, env: { OTHER: pa$word } }\n");
    assert_eq!(project.container("vault")["env"]["OTHER"], "pa$word");
    project.edit(FILE, "OTHER", "SIGNUP_ALLOWED");
    project.run("plan").exits(2).says("the one-click template would change");
    // Coolify has made a row of its own for this one, which is not in the way.
    project.edit(FILE, "pa$word", "false");
    project.converge();
    assert_eq!(project.container("vault")["env"]["SIGNUPS_ALLOWED"], "false");
}

#[test]
fn a_slow_start_and_a_long_task_can_be_declared() {
    let slow =
        "health: { path: /up, start_period: 5m }, tasks: { t: { schedule: daily, command: x, timeout: 1h } }";
    let project = applied(&app(slow));
    let live = || {
        [
            project.live("app/web")["health_check_start_period"].clone(),
            project.below("app/web", "scheduled-tasks")[0]["timeout"].clone(),
        ]
    };
    assert_eq!(live(), [300, 3600]);
    project.tamper("app/web", "", json!({"health_check_start_period": 7}));
    project.converge();
    assert_eq!(live(), [300, 3600]);
    project.write(FILE, platform(&app("health: /up, tasks: { t: { schedule: daily, command: x } }")));
    project.converge();
    assert_eq!(live(), [5, 300]);
}

#[test]
fn hosts_converge_on_a_server_with_no_proxy() {
    let project = Project::new(&[(FILE, &platform(&app("hosts: [one]")))]);
    project.knob("set_server", json!({"name": "main", "proxy": false}));
    project.converge();
    project.edit(FILE, "[one]", "[two]");
    project.converge();
}

#[test]
fn a_repository_without_a_github_app_has_a_webhook() {
    let project = applied(
        "apps:\n  web: { git: { repository: acme/web } }\n  lab: { git: { repository: 'https://gitlab.com/acme/lab' } }\n",
    );
    for (key, forge) in [("web", "github"), ("lab", "gitlab")] {
        let url = format!("https://coolify.demo.example/webhooks/source/{forge}/events/manual");
        assert_eq!(project.output("platform", &format!("apps.{key}.webhook_url")), url);
        let secret = project.output("platform", &format!("apps.{key}.webhook_secret"));
        assert_eq!(project.live(&format!("app/{key}"))[format!("manual_webhook_secret_{forge}")], secret);
        assert!(!project.run("output platform").exits(0).all().contains(&secret));
    }
}
