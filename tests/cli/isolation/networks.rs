use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{APPLY, ORG, TUNNEL, applied, folder, project, restarts, visit};
use crate::coolify::Coolify;
use crate::support::Project;

const WEB: &str = "apps:\n  web: { image: 'nginx:1', port: 80, hosts: [app] }\n";
const DATABASE: &str = "databases:\n  main: { engine: postgres }\n";
const SHARED: &str = "network: shared\n";
const NETWORK: &str = "acme/coolify.network/server.main";

fn networks(project: &Project, name: &str) -> BTreeSet<String> {
    let containers = project.knob("containers", json!({ "name": format!("demo-{name}") }));
    serde_json::from_value(containers[0]["networks"].clone()).unwrap()
}

fn can_talk(project: &Project, one: &str, other: &str) -> bool {
    !networks(project, one).is_disjoint(&networks(project, other))
}

fn rewrite(project: &Project, sections: &[&str]) {
    project.write(ORG, format!("domain: acme.example\n{}", sections.concat()));
}

#[test]
fn each_org_gets_a_network_of_its_own_and_nobody_is_interrupted() {
    let tool = "services:\n  tool: { type: gitea, env: { DB: '${databases.main.url}' } }\n";
    let project = applied(TUNNEL, &[WEB, DATABASE, tool].concat());
    project.write("orgs/globex.yaml", [WEB, DATABASE].concat());
    project.write("orgs/initech.yaml", [SHARED, WEB].concat());
    project.run("apply --yes globex initech").exits(0);
    project.assert_converged();
    assert_eq!(restarts(&project), 1, "only for the platform's first apply");

    assert!(can_talk(&project, "acme-web", "acme-main") && can_talk(&project, "acme-tool", "acme-main"));
    for other in ["globex-web", "globex-main", "initech-web", "connector"] {
        assert!(!can_talk(&project, "acme-web", other) && !can_talk(&project, "acme-main", other), "{other}");
    }
    assert_eq!(networks(&project, "initech-web"), BTreeSet::from(["coolify".to_owned()]));
    let reached = project.sandbox.control("edge/serving", json!({ "host": "globex-app.demo.example" }));
    assert_eq!(reached["name"], "demo-globex-web");

    // A proxy whose configuration names a network that is gone would never start again.
    project.knob("reset_proxy", json!({ "name": "main" }));
    project.run("destroy globex --yes --allow-data-loss").exits(0);
    project.remove("orgs/globex.yaml");
    project.converge();
    assert_eq!(visit(&project, "app", json!({}))["name"], "demo-acme-web");
    project.destroy();
    assert_eq!(project.list("/destinations").len(), 1);
}

#[test]
fn an_org_that_is_on_the_shared_network_stays_there_with_all_that_it_gains() {
    let project = applied(TUNNEL, &[SHARED, DATABASE].concat());
    rewrite(&project, &[DATABASE]);
    project.run("plan").exits(0).says("already runs on a network that others share");
    rewrite(&project, &[DATABASE, WEB]);
    assert!(!project.converge().steps().iter().any(|step| step.contains("coolify.network")));
    assert!(can_talk(&project, "acme-web", "acme-main"));

    project.remove(".orgform/sandbox/state/orgs/acme.json");
    project.edit(ORG, "apps:\n", "apps:\n  more: { image: 'nginx:1' }\n");
    project.run("apply --yes --adopt --recover").exits(0);
    assert!(can_talk(&project, "acme-more", "acme-main"));
}

#[test]
fn an_org_joins_the_network_of_what_it_adopts() {
    let project = applied(TUNNEL, "");
    let theirs = project.by_hand("/databases/postgresql", json!({ "name": "legacy" }));
    rewrite(&project, &[WEB, DATABASE, &format!("adopt: {{ coolify.database/main: {theirs} }}\n")]);
    project.run("apply --yes --adopt").exits(0);
    assert!(can_talk(&project, "acme-web", "acme-main"));
}

#[test]
fn an_org_cannot_leave_its_own_network_and_nothing_is_written() {
    let project = applied(TUNNEL, WEB);
    let web = "apps:\n  web: { image: 'nginx:1', port: 80, hosts: [app], env: { X: '${platform.apps.connector.internal_url}' } }\n";
    rewrite(&project, &[SHARED, web]);
    project.sandbox.clear_requests();
    let blocked = project.run(APPLY).exits(3).says("Coolify cannot move a container").blocked();
    assert!(blocked.contains(&NETWORK.to_owned()), "{blocked:?}");
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
}

#[test]
fn an_internal_address_crosses_to_or_from_the_platform_only_on_the_shared_network() {
    let org = "\
exports: { api: '${apps.web.internal_url}' }
apps:
  web: { image: 'nginx:1', env: { X: '${platform.apps.connector.internal_url}' } }
";
    let folder = folder(TUNNEL, org);
    folder.write("platform.yaml", folder.read("platform.yaml") + SHARED);
    insta::assert_snapshot!(folder.run("validate").exits(1).all());
    folder.edit("platform.yaml", SHARED, "");
    folder.write(ORG, [SHARED, org].concat());
    folder.run("validate").exits(0);
}

#[test]
fn a_network_outlives_a_new_name_for_its_server_and_the_loss_of_its_anchor() {
    let project = applied(TUNNEL, &[WEB, DATABASE].concat());
    let before = networks(&project, "acme-web");
    project.edit("platform.yaml", ", server: main", "");
    project.run("apply --yes").exits(0);
    project.assert_converged();
    assert_eq!(visit(&project, "app", json!({}))["name"], "demo-acme-web");

    let anchor = project.list("/services")[0]["uuid"].as_str().unwrap().to_owned();
    project.api("DELETE", &format!("/services/{anchor}"), None);
    crate::support::eventually("the anchor to go", || project.list("/services").is_empty().then_some(()));
    assert_eq!(project.converge().steps(), ["update acme/coolify.network/server.default"]);
    assert!(can_talk(&project, "acme network", "acme-web"));
    assert_eq!(networks(&project, "acme-web"), before);
    project.destroy();
    assert_eq!((project.list("/destinations").len(), project.list("/services").len()), (1, 0));
}

#[test]
fn a_network_that_holds_someone_elses_container_blocks_its_own_deletion() {
    let project = project(TUNNEL, WEB);
    project.converge();
    let destination = project.record(NETWORK)["outputs"]["destination"].clone();
    let theirs =
        project.by_hand("/databases/redis", json!({ "name": "theirs", "destination_uuid": destination }));
    project.run("destroy acme --yes").exits(3).says("still holds resources that orgform did not create");
    project.api("DELETE", &format!("/databases/{theirs}"), None);
    crate::support::eventually("their database to go", || {
        project.list("/databases").is_empty().then_some(())
    });
    project.run("destroy acme --yes").exits(0);
    assert_eq!(project.list("/destinations").len(), 1);
}
