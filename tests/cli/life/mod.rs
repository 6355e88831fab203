//! A tenant's life after onboarding: jobs, backups, rotations, suspension, renaming, and what is down.

mod backups;
mod jobs;
mod lifecycle;
mod live;
mod renaming;
mod rotation;
mod story;

use serde_json::{Value, json};

use crate::coolify::Coolify;
use crate::support::{Project, Run, eventually};

pub const ORG: &str = "orgs/acme.yaml";

fn tenant() -> Project {
    let project = crate::support::sweep::quick(Project::fixture("tenant"));
    project.converge();
    project
}

/// The variables of each container in which a command was started, oldest first.
pub fn commands(project: &Project) -> Vec<Value> {
    let mut runs = project.knob("task_runs", json!({})).as_array().unwrap().clone();
    runs.retain(|run| run["env"].as_object().is_some_and(|env| !env.is_empty()));
    runs.dedup_by_key(|run| run["resource"].clone());
    runs
}

/// The image of each run of the migration.
pub fn migrations(project: &Project) -> Vec<String> {
    let runs = commands(project).into_iter().filter(|run| run["env"]["ORGFORM_COMMAND"] == "bin/migrate");
    runs.map(|run| run["image"].as_str().unwrap().to_owned()).collect()
}

/// What one of the tenant's containers runs, or null.
fn running(project: &Project, key: &str) -> Value {
    project.container(&format!("acme-{key}"))["image_or_commit"].clone()
}

fn visit(project: &Project, host: &str) -> Value {
    project.sandbox.control("edge/visit", json!({ "host": host }))["status"].clone()
}

fn dumps(project: &Project, scope: &str) -> Vec<Value> {
    project.run(&format!("backups {scope} --format json")).exits(0).json()["backups"]
        .as_array()
        .unwrap()
        .clone()
}

fn release(project: &Project, version: &str) {
    let text = project.read(ORG);
    project.edit(
        ORG,
        text.lines().find(|line| line.starts_with("vars:")).unwrap(),
        &format!("vars: {{ release: {version} }}"),
    );
}

/// Starts the command, and kills it once a command that has `text` is running. That one is left running.
fn kill_during(project: &Project, command: &str, text: &str) {
    project.knob("hold_tasks", json!({}));
    let mut child = project.spawn(command);
    eventually("the command", || {
        let runs = commands(project);
        let last = runs.last().filter(|run| run["status"] == "running")?;
        if last["env"].to_string().contains(text) {
            return Some(());
        }
        project.knob("finish_tasks", json!({ "status": 0 }));
        None
    });
    child.kill().unwrap();
    child.wait().unwrap();
}

/// The place of the first write whose path has all of these.
fn written(project: &Project, parts: &[&str]) -> usize {
    let has_all = |write: &Value| parts.iter().all(|part| write["path"].as_str().unwrap().contains(part));
    project.sandbox.writes().iter().position(has_all).unwrap_or_else(|| panic!("no write to {parts:?}"))
}

/// The output with its times taken out.
fn timeless(run: &Run) -> String {
    let time = regex::Regex::new(r"\d{4}-\d\d-\d\dT[\d:.]+Z").unwrap();
    time.replace_all(&run.stdout, "TIME").into_owned()
}
