//! Customers' hosts, wildcards, and a zone's rules, settings and records.

mod custom_hosts;
mod records;
mod rules;

use serde_json::{Value, json};

use crate::support::sweep::quick;
use crate::support::{Folder, Project};

const ACME: &str = "orgs/acme.yaml";
const GLOBEX: &str = "orgs/globex.yaml";
const CUSTOM: &str = "books.acme.internal";

/// The customer adds their CNAME.
pub fn customer_acts(project: &Project) {
    project.cloudflare().act("point_hostname", json!({ "hostname": CUSTOM }));
}

/// The fixture with only one of its orgs.
fn only(org: &str) -> Project {
    let folder = Folder::fixture("edge");
    folder.remove(if org == ACME { GLOBEX } else { ACME });
    quick(Project::serve(folder, &[]))
}

fn status(project: &Project, host: &str, path: &str) -> Value {
    project.visit(json!({ "host": host, "path": path }))["status"].clone()
}

/// Each case is a file, an edit of it, and what `validate` then says.
#[track_caller]
fn assert_refused(cases: &[(&str, &str, &str, &str)]) {
    for (file, from, to, said) in cases {
        let folder = Folder::fixture("edge");
        folder.edit(file, from, to);
        folder.run("validate").exits(1).says(said);
    }
}
