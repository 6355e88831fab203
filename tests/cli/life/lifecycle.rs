use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{ORG, dumps, migrations, release, running, tenant, visit, written};
use crate::coolify::{Coolify, FILE};
use crate::support::Project;

/// The id of each object, by its address without the scope.
pub fn ids(project: &Project, scope: &str) -> BTreeMap<String, Value> {
    let records = project.state(scope)["records"].as_object().unwrap().clone();
    records
        .into_iter()
        .filter(|(address, _)| !address.contains("/registry.image/"))
        .map(|(address, record)| (address.split_once('/').unwrap().1.to_owned(), record["id"].clone()))
        .collect()
}

fn outputs(project: &Project) -> String {
    project.run("output acme --reveal").exits(0).stdout
}

fn inactive_organizations(project: &Project) -> usize {
    let (_, all) = project.sandbox.post("/zitadel.org.v2.OrganizationService/ListOrganizations", json!({}));
    all["result"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|org| org["state"] == "ORGANIZATION_STATE_INACTIVE")
        .count()
}

fn has_org_owner(project: &Project) -> bool {
    project
        .sandbox
        .census()
        .iter()
        .any(|line| line.starts_with("administrator") && line.contains("ORG_OWNER"))
}

#[test]
fn a_suspension_stops_all_but_the_database_and_is_wholly_undone() {
    let project = tenant();
    project.append(ORG, "protect: true");
    project.converge();
    let before = (ids(&project, "acme"), outputs(&project), project.sandbox.census());
    project.append(ORG, "lifecycle: suspended");
    insta::assert_snapshot!(project.run("apply acme --yes").exits(0).stdout);
    project.assert_converged();
    assert_eq!([running(&project, "web"), running(&project, "worker")], [Value::Null, Value::Null]);
    assert_eq!((visit(&project, "acme.demo.example"), inactive_organizations(&project)), (json!(503), 2));
    assert!(!has_org_owner(&project), "the owner could activate the organization");
    project.run("backup acme").exits(0);
    project.run("status --live").exits(0);
    project.run("restart acme --yes").exits(1).says("is not active");

    // A release to the fleet neither starts nor migrates it, and its return does both.
    release(&project, "2.1.0");
    project.converge();
    assert_eq!((running(&project, "web"), migrations(&project).len()), (Value::Null, 1));
    project.edit(ORG, "suspended", "active");
    let returned = project.converge();
    assert!(
        returned.step("acme/coolify.deployment/apps.web")["after"]
            .to_string()
            .contains("coolify.job/migrate")
    );
    assert_eq!((ids(&project, "acme"), outputs(&project), project.sandbox.census()), before);
    assert_eq!((visit(&project, "acme.demo.example"), inactive_organizations(&project)), (json!(200), 0));
    assert_eq!(migrations(&project), ["demo/app:2.0.0", "demo/app:2.1.0"]);
}

#[test]
fn a_suspended_host_redirects_if_the_platform_says_where() {
    let project = tenant();
    project.append(
        FILE,
        "suspended: { redirect: 'https://demo.example/billing?org=${org.slug}&name=${org.title}' }",
    );
    project.append(ORG, "title: A & B\nlifecycle: suspended");
    project.converge();
    let worker = project.id("acme/cloudflare.worker/orgform.redirects");
    let bindings =
        project.cloudflare().get(&format!("workers/scripts/{worker}/settings"))["bindings"].to_string();
    assert!(bindings.contains("https://demo.example/billing?org=acme&name=A%20%26%20B"), "{bindings}");
    project.id("acme/cloudflare.worker_route/acme.demo.example/*");
    project.edit(ORG, "suspended", "active");
    assert!(
        project.converge().steps().contains(&"delete acme/cloudflare.worker/orgform.redirects".to_owned())
    );
}

#[test]
fn nothing_with_a_volume_stops_where_the_server_would_delete_it() {
    let project = tenant();
    project.knob("set_server", json!({ "name": "main", "delete_unused_volumes": true }));
    project.append(ORG, "lifecycle: suspended");
    let applied = project.run("apply --yes --format json").exits(3).says("deletes unused volumes");
    assert_eq!(applied.blocked(), ["acme/coolify.deployment/apps.worker"]);
    assert!(running(&project, "worker").is_string() && running(&project, "web").is_null());
}

#[test]
fn an_archive_keeps_what_holds_data_after_a_last_backup_and_comes_back() {
    let project = tenant();
    project.append(ORG, "protect: true");
    project.converge();
    let (before, census) = (ids(&project, "acme"), project.sandbox.census());
    let secrets = ["secrets.session", "databases.main.url"].map(|path| project.output("acme", path));
    project.append(ORG, "lifecycle: archived");
    project.knob("fail_dumps", json!({ "at": "upload" }));
    project.sandbox.clear_requests();
    let failed = project.run("apply --yes --format json").exits(1).says("did not reach its storage");
    insta::assert_snapshot!(failed.steps().join("\n"));
    let [web, worker] = ["web", "worker"].map(|key| before[&format!("coolify.app/{key}")].as_str().unwrap());
    let dump = written(&project, &["/backups/"]);
    assert!(written(&project, &[web]) < dump && written(&project, &[worker, "/stop"]) < dump);
    assert!(running(&project, "main").is_string(), "it runs until its last backup has succeeded");

    project.knob("fail_dumps", json!({}));
    project.converge();
    assert_eq!((running(&project, "main"), visit(&project, "acme.demo.example")), (Value::Null, json!(530)));
    assert_eq!(dumps(&project, "acme")[0]["storage"], "offsite");
    project.run("status --live").exits(0);

    project.edit(ORG, "archived", "active");
    project.run("apply --yes").exits(0);
    project.assert_converged();
    let after = ids(&project, "acme");
    for kept in
        ["coolify.database/main", "coolify.volume/worker.spool", "zitadel.org/main", "zitadel.user/owner"]
    {
        assert_eq!(after[kept], before[kept], "{kept}");
    }
    assert_eq!(["secrets.session", "databases.main.url"].map(|path| project.output("acme", path)), secrets);
    assert_eq!((project.sandbox.census(), visit(&project, "acme.demo.example")), (census, json!(200)));
    assert_eq!(migrations(&project).len(), 1);
}

#[test]
fn an_org_with_every_kind_is_suspended_archived_and_destroyed() {
    let project = crate::support::sweep::quick(Project::fixture("full-platform"));
    project.run("apply --yes").exits(3);
    project.converge();
    project.append("orgs/initech.yaml", "lifecycle: suspended");
    let mut last = "suspended";
    for stage in ["suspended", "archived", "active", "archived"] {
        project.edit("orgs/initech.yaml", &format!("lifecycle: {last}"), &format!("lifecycle: {stage}"));
        project.run("apply --yes").exits(0);
        project.assert_converged();
        let containers = project.knob("containers", json!({})).to_string();
        assert_eq!(containers.contains("\"harbour-initech-api\""), stage == "active", "{stage}");
        last = stage;
    }
    project.destroy();
}
