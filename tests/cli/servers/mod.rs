//! Several servers: a tunnel for each, pools, and moving an org between them.

mod moves;
mod pools;

use serde_json::{Value, json};

use crate::coolify::Coolify;
use crate::support::Project;
use crate::support::sweep::quick;

pub const ACME: &str = "orgs/acme.yaml";
pub const OLD_COPY: &str = "acme/coolify.old_copy/databases.main@fsn-1";

fn fixture() -> Project {
    quick(Project::fixture("servers"))
}

/// The server whose container answers, or else the status.
pub fn server_of(project: &Project, host: &str) -> Value {
    let answer = project.visit(json!({ "host": host, "signed_in": true }));
    answer.get("server").unwrap_or(&answer["status"]).clone()
}

/// From now on the app adds a row to its database at every request that the sandbox gets.
pub fn keep_writing(project: &Project) {
    project.knob("keep_writing", json!({ "name": "demo-acme-web" }));
}

#[track_caller]
pub fn assert_no_row_is_lost(project: &Project) {
    let rows = project.knob("rows", json!({ "name": "demo-acme-web" }));
    assert!(rows["written"].as_u64() > Some(1) && rows["held"] == json!([rows["written"]]), "{rows}");
}
