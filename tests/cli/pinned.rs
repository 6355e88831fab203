//! What users' scripts and stored state rely on, for a project with every kind. A changed snapshot here
//! needs an entry in the changelog, or a migration of state.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::support::{Folder, Project};

#[test]
fn the_list_of_kinds() {
    insta::assert_snapshot!(Folder::new(&[]).run("kinds --format json").exits(0).stdout);
}

/// A step's digest covers the values of its fields, and so the hashes of templates too.
#[test]
fn a_first_plan_and_the_names_in_state() {
    let project = Project::fixture("released/project");
    let plan = project.plan().exits(2).json();
    let line =
        |step: &Value| format!("{} {}", step["digest"].as_str().unwrap(), step["address"].as_str().unwrap());
    // This step shows a secret, so its digest is keyed, and each project has a key of its own.
    let is_unkeyed = |line: &String| !line.ends_with("initech/coolify.env/apps.api.PAYMENTS_KEY");
    let steps = Vec::from_iter(plan["steps"].as_array().unwrap().iter().map(line).filter(is_unkeyed));
    insta::assert_snapshot!("digests", steps.join("\n"));

    project.run("apply --yes");
    project.sandbox.control("seed", serde_json::json!({ "mail_provider": true }));
    project.converge();
    let mut names = BTreeMap::<String, BTreeSet<String>>::new();
    for scope in ["platform", "acme", "globex", "initech"] {
        for (address, record) in project.state(scope)["records"].as_object().unwrap() {
            for part in ["fields", "outputs", "notes"] {
                let kind = address.split('/').nth(1).unwrap();
                for (name, value) in record[part].as_object().into_iter().flatten() {
                    let shape = value.to_string().chars().next().filter(|first| "\"[{".contains(*first));
                    let shape = shape.map_or(if value.is_boolean() { '?' } else { '#' }, |first| first);
                    names.entry(format!("{kind} {part}")).or_default().insert(format!("{name}{shape}"));
                }
            }
        }
    }
    let lines = names.into_iter().map(|(part, names)| format!("{part}: {}", Vec::from_iter(names).join(" ")));
    insta::assert_snapshot!("names", Vec::from_iter(lines).join("\n"));
}
