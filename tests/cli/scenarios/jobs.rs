use serde_json::json;

use super::Row::*;
use super::{Scenario, Stage};
use crate::coolify::{Coolify, FILE, platform};
use crate::life::migrations;

const SECTIONS: &str = "databases:
  main: { engine: postgres, runtime_role: true, backup: false }
jobs:
  migrate: { image: 'postgres:16', command: bin/migrate, env: { URL: '${databases.main.url}' } }
";

pub const JOB_AND_LOGIN: Scenario = Scenario {
    files: &[(FILE, "version: 1\nname: demo\n")],
    stages: &[
        Stage {
            row: Create,
            act: |project| project.write(FILE, platform(SECTIONS)),
            steps: &[
                "create platform/coolify.project/platform",
                "create platform/coolify.database/main",
                "create platform/coolify.login/main",
                "run platform/coolify.job/migrate",
            ],
            check: |project| assert_eq!(migrations(project), ["postgres:16"]),
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit(FILE, "postgres:16", "postgres:17");
                project.edit(FILE, "main: {", "store: { renamed_from: main,");
                project.edit(FILE, "databases.main", "databases.store");
            },
            steps: &[
                "move platform/coolify.database/store",
                "move platform/coolify.login/store",
                "run platform/coolify.job/migrate",
            ],
            check: |project| assert_eq!(migrations(project), ["postgres:16", "postgres:17"]),
        },
        // A database that is made anew is empty, so it needs its login and its migration again.
        Stage {
            row: Replace,
            act: |project| {
                project.api("DELETE", &project.route("database/store"), None);
                crate::support::eventually("the deletion", || {
                    project.list("/databases").is_empty().then_some(())
                });
            },
            steps: &[
                "create platform/coolify.database/store",
                "create platform/coolify.login/store",
                "run platform/coolify.job/migrate",
            ],
            check: |project| {
                assert_eq!(project.knob("logins", json!({"name": "demo-store"})), json!(["runtime"]));
                assert_eq!(migrations(project).len(), 3);
            },
        },
        Stage {
            row: Delete,
            act: |project| {
                project.write(FILE, platform("databases: { store: { engine: postgres, backup: false } }"))
            },
            steps: &["delete platform/coolify.login/store", "delete platform/coolify.job/migrate"],
            check: |project| assert_eq!(project.knob("logins", json!({"name": "demo-store"})), json!([])),
        },
    ],
};
