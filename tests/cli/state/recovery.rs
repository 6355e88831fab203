use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::Project;

/// Each object's id. Keys and deployments are made anew by design.
fn ids(project: &Project) -> BTreeMap<String, Value> {
    let listed = project.run("state list --format json").exits(0).json();
    let all = listed["resources"].as_array().unwrap().iter();
    all.map(|each| (each["address"].as_str().unwrap().to_owned(), each["id"].clone()))
        .filter(|(address, _)| !is_made_anew(address))
        .collect()
}

fn is_made_anew(address: &str) -> bool {
    ["issuer.key/", "zitadel.client_secret/", "coolify.deployment/", "orgform.secret/"]
        .iter()
        .any(|kind| address.contains(kind))
}

#[test]
fn lost_state_is_recovered_with_nothing_doubled_by_following_the_hints() {
    let project = Project::fixture("northwind");
    project.run("apply --yes").exits(0);
    let (before, master) = (ids(&project), project.output("platform", "secrets.search_master"));
    project.remove(".orgform/sandbox/state");

    let first = project.run("apply --yes --recover --format json").exits(3).says("may be orphaned");
    let report = first.json();
    let hint = |address: &str| {
        let blocked = report["blocked"].as_array().unwrap().iter().find(|each| each["address"] == address);
        blocked.unwrap_or_else(|| panic!("{address} is not blocked"))["hint"].as_str().unwrap()
    };
    assert_eq!(first.step("acme/coolify.database/main")["action"], "recover");
    assert!(hint("platform/cloudflare.tunnel/northwind").contains("--adopt"));
    assert!(
        hint("platform/orgform.secret/search_master").contains("orgform secret set platform search_master")
    );
    assert!(hint("globex/orgform.secret/cookie").contains("orgform rotate globex secrets.cookie"));

    let adopted = project.run("apply --yes --adopt --format json").exits(3);
    project.run_with_input("secret set platform search_master", &master).exits(0);
    let rotated = project.run("rotate globex secrets.cookie --yes --format json").exits(0);
    let last = project.run("apply --yes --adopt --format json").exits(0);
    project.assert_converged();

    let steps = [first, adopted, rotated, last].into_iter().flat_map(|run| run.steps());
    let makes = |step: &String| ["create", "replace", "delete"].iter().any(|action| step.starts_with(action));
    assert_eq!(steps.filter(|step| makes(step) && !is_made_anew(step)).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(ids(&project), before);

    let key = "acme/issuer.key/search.apps.web";
    let warning = format!("the key with the id {} may still be valid", project.id(key));
    project.run(&format!("state forget {key}")).exits(0).says(&warning);
}
