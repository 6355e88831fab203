use super::Row::*;
use super::coolify::EMPTY;
use super::{Scenario, Stage};
use crate::coolify::{Coolify, FILE, platform};
use crate::support::Project;
use crate::support::throwaway::{SECOND_SERVER, SERVER};

const ORG: &str = "orgs/acme.yaml";

fn assert_runs_on(project: &Project, server: &str) {
    let database =
        project.api("GET", &format!("/databases/{}", project.id("acme/coolify.database/main")), None);
    let accounts = project.sandbox.live.as_ref().map(|live| &live.accounts);
    let variable = if server == "main" { SERVER } else { SECOND_SERVER };
    assert_eq!(
        database["destination"]["server"]["name"],
        accounts.and_then(|it| it.get(variable)).unwrap_or(server)
    );
}

pub const POOL_AND_MOVE: Scenario = Scenario {
    files: EMPTY,
    stages: &[
        Stage {
            row: Create,
            act: |project| {
                project.write(
                    FILE,
                    platform("").replace("server: main", "server: main, pools: { eu: { servers: [main] } }"),
                );
                project.write(
                    ORG,
                    "pool: eu\ndatabases: { main: { engine: postgres, backup: { storage: near } } }\n",
                );
            },
            steps: &[
                "create acme/coolify.placement/server",
                "create acme/coolify.project/acme",
                "create acme/coolify.network/server.main",
                "create acme/coolify.database/main",
                "create acme/coolify.backup/main",
            ],
            check: |project| assert_runs_on(project, "main"),
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit(FILE, "[main] }", "[main] }, us: { servers: [second] }");
                project.edit(ORG, "pool: eu", "pool: us");
            },
            steps: &[
                "update acme/coolify.placement/server",
                "create acme/coolify.network/server.second",
                "create acme/coolify.database/main",
                "create acme/coolify.backup/main",
                "run acme/coolify.move/data",
                "run acme/coolify.move/switch",
                "run acme/coolify.move/leave",
            ],
            check: |project| assert_runs_on(project, "second"),
        },
        Stage {
            row: Delete,
            act: |project| project.edit(ORG, "pool: us", "server: second"),
            steps: &["delete acme/coolify.placement/server"],
            check: |project| assert_runs_on(project, "second"),
        },
    ],
};
