use super::Row::*;
use super::coolify::EMPTY;
use super::{Scenario, Stage};
use crate::coolify::{Coolify, FILE, platform};
use crate::support::Project;

const ORG: &str = "orgs/acme.yaml";

fn anchor(project: &Project) -> String {
    let services = project.list("/services");
    assert_eq!(services.len(), 1);
    services[0]["uuid"].as_str().unwrap().to_owned()
}

fn assert_on_its_own_network(project: &Project) {
    let app = project.api("GET", &format!("/applications/{}", project.id("acme/coolify.app/web")), None);
    assert_eq!(app["destination"]["network"], anchor(project));
}

pub const NETWORK: Scenario = Scenario {
    files: EMPTY,
    stages: &[
        Stage {
            row: Create,
            act: |project| {
                project.write(FILE, platform(""));
                project.write(ORG, "apps:\n  web: { image: 'nginx:1' }\n");
            },
            steps: &[
                "create acme/coolify.project/acme",
                "create acme/coolify.network/server.main",
                "create acme/coolify.app/web",
                "deploy acme/coolify.deployment/apps.web",
            ],
            check: assert_on_its_own_network,
        },
        Stage {
            row: Drift,
            act: |project| {
                let anchor = format!("/services/{}", anchor(project));
                project.api("POST", &format!("{anchor}/stop?docker_cleanup=false"), None);
                let is_down = || project.api("GET", &anchor, None)["status"].to_string().contains("exited");
                crate::support::eventually("the anchor to stop", || is_down().then_some(()));
            },
            steps: &["update acme/coolify.network/server.main"],
            check: |project| assert!(project.list("/services")[0]["status"].to_string().contains("running")),
        },
        Stage {
            row: Replace,
            act: |project| project.edit(ORG, " }", ", server: second }"),
            steps: &[
                "create acme/coolify.network/server.second",
                "delete acme/coolify.network/server.main",
                "replace acme/coolify.app/web",
                "deploy acme/coolify.deployment/apps.web",
            ],
            check: assert_on_its_own_network,
        },
        Stage {
            row: Delete,
            act: |project| project.write(ORG, "title: Acme\n"),
            steps: &[
                "delete acme/coolify.deployment/apps.web",
                "delete acme/coolify.app/web",
                "delete acme/coolify.network/server.second",
                "delete acme/coolify.project/acme",
            ],
            check: |project| assert_eq!(project.list("/services"), Vec::<serde_json::Value>::new()),
        },
    ],
};
