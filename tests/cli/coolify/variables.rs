use serde_json::{Value, json};

use super::{Coolify, FILE, WEB, applied, project};
use crate::support::Project;

fn rows(project: &Project) -> Vec<String> {
    let row = |row: &Value| {
        let twin = if row["is_preview"] == true { " (preview)" } else { "" };
        format!("{}={}{twin}", row["key"].as_str().unwrap(), row["value"].as_str().unwrap_or_default())
    };
    project.below("app/web", "envs").as_array().unwrap().iter().map(row).collect()
}

#[test]
fn awkward_values_reach_apps_and_services_unchanged_in_one_request_each() {
    let values = json!({
        "HASH": "$2y$10$abc", "NAMED": "$HOME and $$", "LINES": "one\n  two\n\nthree", "EMPTY": "", "NUMBER": "007",
        "QUOTES": "say \"hi\" # not a comment", "SLASHES": "a\\nb", "WIDE": "é → ✓",
    });
    let project =
        applied(&format!("{WEB}    env: {values}\nservices:\n  mail: {{ type: mailpit, env: {values} }}\n"));
    assert_eq!(project.container("web")["env"], values);
    super::assert_has(&project.container("mail")["env"], values);
    let writes = project.sandbox.writes();
    assert_eq!(writes.iter().filter(|write| write["path"].as_str().unwrap().contains("/envs")).count(), 2);
}

#[test]
fn a_secret_with_spaces_at_an_end_is_refused_without_being_shown() {
    let mut project = project(&format!("{WEB}    env: {{ TOKEN: '${{env.TOKEN}}' }}\n"));
    for padded in [" hunter2-hunter2", "hunter2-hunter2\n"] {
        project.env = vec![("TOKEN".to_owned(), padded.to_owned())];
        let run = project.run("apply --yes").exits(1).says("white space at its start or end");
        assert!(!run.all().contains("hunter2"));
    }
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
}

#[test]
fn build_and_run_time_variables_stay_apart() {
    let project = applied(
        "apps:
  web:
    git: { repository: acme/web }
    env: { RUN: a, BOTH: b }
    build_env: { BUILD: c, BOTH: b }
",
    );
    project.edit(FILE, "BUILD: c", "BUILD: c, NIXPACKS_NODE_VERSION: 24");
    project.converge();
    let container = project.container("web");
    assert_eq!(container["env"], json!({"RUN": "a", "BOTH": "b"}));
    assert_eq!(container["build_env"], json!({"BUILD": "c", "BOTH": "b", "NIXPACKS_NODE_VERSION": "24"}));
}

fn preview(project: &Project) -> Value {
    project.knob("preview_env", json!({"name": "demo-web"}))
}

#[test]
fn previews_get_no_production_value_and_keep_those_that_a_person_gave_them() {
    let project = applied(&format!("{WEB}    env: {{ GONE: a, CHANGED: b, EDITED: c }}\n"));
    assert_eq!(preview(&project), json!({"GONE": "", "CHANGED": "", "EDITED": ""}));
    let envs = format!("{}/envs", project.route("app/web"));
    project.api("POST", &envs, Some(json!({"key": "THEIRS", "value": "x"})));
    project.api("POST", &envs, Some(json!({"key": "NEW", "value": "early", "is_preview": true})));
    let filled_in = json!({"key": "EDITED", "value": "c", "is_preview": true});
    project.tamper("app/web", "/envs", filled_in);
    project.assert_converged();
    project.edit(FILE, "GONE: a, CHANGED: b, EDITED: c", "CHANGED: d, EDITED: e, NEW: f");
    project.converge();
    assert_eq!(preview(&project), json!({"CHANGED": "", "EDITED": "c", "NEW": "early", "THEIRS": "x"}));
    assert!(rows(&project).iter().all(|row| !row.starts_with("GONE")));

    project.edit(FILE, "CHANGED: d", "THEIRS: y, CHANGED: d");
    let run = project.run("apply --yes --format json").exits(3);
    assert!(run.blocked().contains(&"platform/coolify.env/apps.web.THEIRS".to_owned()));
    assert!(rows(&project).contains(&"THEIRS=x".to_owned()));
}

#[test]
fn a_value_set_by_hand_is_repaired_without_being_shown() {
    let project = applied(&format!("{WEB}    env: {{ A: plain, B: $x }}\n"));
    project.tamper("app/web", "/envs", json!({"key": "A", "value": "someone-elses-secret"}));
    project.tamper("app/web", "/envs", json!({"key": "B", "value": "$x", "is_shown_once": true}));
    assert!(!project.run("plan").exits(2).all().contains("someone-elses-secret"));
    project.converge();
    assert_eq!(project.container("web")["env"], json!({"A": "plain", "B": "$x"}));
}

#[test]
fn copies_that_previews_already_have_are_blanked_in_one_request_without_a_deploy() {
    let project = applied(&format!("{WEB}    env: {{ COPIED: a, INHERITED: b, OWN: c }}\n"));
    let envs = format!("{}/envs", project.route("app/web"));
    for row in project.list(&envs).iter().filter(|row| row["is_preview"] == true) {
        project.api("DELETE", &format!("{envs}/{}", row["uuid"].as_str().unwrap()), None);
    }
    for (key, value) in [("COPIED", "a"), ("OWN", "theirs")] {
        project.api("POST", &envs, Some(json!({"key": key, "value": value, "is_preview": true})));
    }
    assert_eq!(preview(&project), json!({"COPIED": "a", "INHERITED": "b", "OWN": "theirs"}));

    project.sandbox.clear_requests();
    let updates = ["COPIED", "INHERITED"].map(|key| format!("update platform/coolify.env/apps.web.{key}"));
    assert_eq!(project.converge().steps(), updates);
    assert_eq!(preview(&project), json!({"COPIED": "", "INHERITED": "", "OWN": "theirs"}));
    assert_eq!((project.sandbox.writes().len(), project.deployments("web").len()), (1, 1));
}
