use serde_json::json;

use super::Row::{self, *};
use super::{Scenario, Stage, scenarios};
use crate::coolify::{Coolify, FILE, assert_has, platform, routed_hosts};
use crate::support::Project;

scenarios! {
    an_app_and_its_parts: APP;
    a_database_and_its_backup: DATABASE;
    a_compose_service: SERVICE;
    an_orgs_network: super::network::NETWORK;
    a_pool_and_a_move: super::moves::POOL_AND_MOVE;
    a_job_and_a_login: super::jobs::JOB_AND_LOGIN;
}

pub const IMPOSSIBLE: &[(&str, &[Row], &str)] = &[
    ("coolify.project", &[Change, Replace], "its one field follows from the names of platform and scope"),
    ("coolify.proxy", &[Change, Replace], "it is one fixed setting, and whatever a person has set stands"),
    ("coolify.network", &[Change], "Coolify cannot move a container, so none of it can change"),
    ("coolify.placement", &[Drift, Replace], "only state holds it, and it changes in place"),
    (
        "coolify.move",
        &[Create, Drift, Replace, Delete],
        "no file declares one, and state forgets it once it is over",
    ),
    (
        "coolify.old_copy",
        &[Create, Change, Drift, Replace, Delete],
        "only a move makes one, and only a flag deletes it; see servers/moves.rs and the sweep",
    ),
    ("coolify.job", &[Drift], "nothing of it lasts in Coolify"),
    ("coolify.login", &[Drift, Replace], "Coolify cannot see into a database, and only `rotate` replaces it"),
    (
        "coolify.restore",
        &[Create, Change, Drift, Replace, Delete],
        "no file declares one; see life/backups.rs and the sweep",
    ),
];

pub const EMPTY: &[(&str, &str)] = &[(FILE, "version: 1\nname: demo\n")];

fn remove_all(project: &Project) {
    project.write(FILE, platform(""));
}

fn assert_nothing_left(project: &Project) {
    for list in ["/projects", "/applications", "/databases", "/services"] {
        assert_eq!(project.api("GET", list, None), json!([]), "{list}");
    }
    let deletions = project.knob("deletions", json!({}));
    assert_ne!(deletions, json!([]));
    for deletion in deletions.as_array().unwrap() {
        let flags = json!({
            "delete_volumes": true, "delete_configurations": true, "delete_connected_networks": true,
            "docker_cleanup": false,
        });
        assert_has(deletion, flags);
    }
}

const WEB: &str = "apps:
  web:
    image: nginx:1
    port: 8080
    hosts: [app]
    health: /up
    verify: { contains: 'nginx:1' }
    limits: { memory: 256m }
    env: { MODE: one }
    volumes: { data: /data }
    files: { /etc/app.conf: app.conf }
    tasks: { tidy: { schedule: daily, command: tidy up } }
";

const FROM_GIT: &str = "git: { repository: docker/welcome-to-docker, build: dockerfile }";

const APP_CHANGED: &[&str] = &[
    "update platform/coolify.app/web",
    "update platform/coolify.env/apps.web.MODE",
    "update platform/coolify.volume/web.data",
    "update platform/coolify.file/web:/etc/app.conf",
    "update platform/coolify.task/web.tidy",
    "deploy platform/coolify.deployment/apps.web",
    "deploy platform/coolify.verify/web",
];

fn assert_app_changed(project: &Project) {
    assert_eq!(project.container("web")["image_or_commit"], "nginx:2");
    assert_settings_changed(project);
}

fn assert_settings_changed(project: &Project) {
    let container = project.container("web");
    let volume = format!("{}-data", project.id("platform/coolify.app/web"));
    assert_has(
        &container,
        json!({
            "env": {"MODE": "two"}, "files": {"/etc/app.conf": "b = 2"},
            "volumes": {"/srv": volume}, "rolled": false,
        }),
    );
    assert_has(
        &container["options"],
        json!({"ports_exposes": "9090", "limits_memory": "0", "limits_cpus": "0.5"}),
    );
    let tasks = project.below("app/web", "scheduled-tasks");
    assert_has(&tasks[0], json!({"frequency": "0 3 * * *", "command": "tidy up", "enabled": true}));
}

const APP: Scenario = Scenario {
    files: EMPTY,
    stages: &[
        Stage {
            row: Create,
            act: |project| {
                project.write(FILE, platform(WEB));
                project.write("app.conf", "a = 1\n");
            },
            steps: &[
                "create platform/coolify.project/platform",
                "create platform/coolify.app/web",
                "create platform/coolify.env/apps.web.MODE",
                "create platform/coolify.volume/web.data",
                "create platform/coolify.file/web:/etc/app.conf",
                "create platform/coolify.task/web.tidy",
                "deploy platform/coolify.deployment/apps.web",
                "deploy platform/coolify.verify/web",
            ],
            check: |project| {
                let expected = json!({"env": {"MODE": "one"}, "files": {"/etc/app.conf": "a = 1"}});
                assert_has(&project.container("web"), expected);
                assert_eq!(project.live("app/web")["fqdn"], "https://app.demo.example");
            },
        },
        Stage {
            row: Change,
            act: |project| {
                let edits = [
                    ("nginx:1", "nginx:2"),
                    ("8080", "9090"),
                    ("memory: 256m", "cpus: 0.5"),
                    ("one", "two"),
                    ("/data", "/srv"),
                    ("daily", "'0 3 * * *'"),
                ];
                project.write(
                    FILE,
                    platform(&edits.iter().fold(WEB.to_owned(), |web, (from, to)| web.replace(from, to))),
                );
                project.write("app.conf", "b = 2\n");
            },
            steps: APP_CHANGED,
            check: assert_app_changed,
        },
        Stage {
            row: Drift,
            act: |project| {
                let storages = project.below("app/web", "storages");
                let (volume, file) = (&storages["persistent_storages"][0], &storages["file_storages"][0]);
                let task = format!("/scheduled-tasks/{}", project.id("platform/coolify.task/web.tidy"));
                for (path, body) in [
                    (
                        "",
                        json!({"ports_exposes": "1,2", "domains": "https://other.example", "health_check_enabled": false}),
                    ),
                    ("/envs", json!({"key": "MODE", "value": "three"})),
                    ("/storages", json!({"type": "persistent", "uuid": volume["uuid"], "mount_path": "/x"})),
                    ("/storages", json!({"type": "file", "uuid": file["uuid"], "content": "c"})),
                    (&task, json!({"enabled": false, "command": "true"})),
                ] {
                    project.tamper("app/web", path, body);
                }
            },
            steps: APP_CHANGED,
            check: assert_app_changed,
        },
        Stage {
            row: Drift,
            act: |project| {
                project.tamper("project/platform", "", json!({"name": "other", "description": "Our shop"}))
            },
            steps: &["update platform/coolify.project/platform"],
            check: |project| {
                let live = project.live("project/platform");
                assert_eq!(live["name"], "demo");
                assert!(live["description"].as_str().unwrap().starts_with("Our shop orgform=demo/platform/"));
            },
        },
        Stage {
            row: Replace,
            act: |project| project.edit(FILE, "image: nginx:2", FROM_GIT),
            steps: &[
                "replace platform/coolify.app/web",
                "replace platform/coolify.env/apps.web.MODE",
                "replace platform/coolify.volume/web.data",
                "replace platform/coolify.file/web:/etc/app.conf",
                "replace platform/coolify.task/web.tidy",
                "deploy platform/coolify.deployment/apps.web",
                "deploy platform/coolify.verify/web",
            ],
            check: |project| {
                assert_settings_changed(project);
                assert_eq!(project.list("/applications").len(), 1);
                assert_eq!(project.live("app/web")["git_repository"], "docker/welcome-to-docker");
            },
        },
        Stage {
            row: Delete,
            act: |project| project.write(FILE, platform(&format!("apps:\n  web: {{ {FROM_GIT} }}\n"))),
            steps: &[
                "update platform/coolify.app/web",
                "delete platform/coolify.env/apps.web.MODE",
                "delete platform/coolify.volume/web.data",
                "delete platform/coolify.file/web:/etc/app.conf",
                "delete platform/coolify.task/web.tidy",
                "deploy platform/coolify.deployment/apps.web",
                "delete platform/coolify.verify/web",
            ],
            check: |project| {
                let expected = json!({"env": {}, "files": {}, "volumes": {}, "labels": [], "rolled": true});
                assert_has(&project.container("web"), expected);
                assert_eq!(project.below("app/web", "envs"), json!([]));
                assert_eq!(project.below("app/web", "scheduled-tasks"), json!([]));
            },
        },
        Stage {
            row: Delete,
            act: remove_all,
            steps: &[
                "delete platform/coolify.deployment/apps.web",
                "delete platform/coolify.app/web",
                "delete platform/coolify.project/platform",
            ],
            check: assert_nothing_left,
        },
    ],
};

const DATABASE_CHANGED: &[&str] =
    &["update platform/coolify.database/main", "update platform/coolify.backup/main"];

fn assert_database_changed(project: &Project) {
    let container = project.container("main");
    assert_eq!(container["image_or_commit"], "postgres:16.4");
    assert_eq!(container["options"]["limits_memory"], "1g");
    let backups = project.below("database/main", "backups");
    assert_eq!(backups.as_array().unwrap().len(), 1);
    assert_has(
        &backups[0],
        json!({"frequency": "weekly", "enabled": true, "s3_storage_id": 2, "database_backup_retention_days_s3": 9}),
    );
}

const DATABASE: Scenario = Scenario {
    files: EMPTY,
    stages: &[
        Stage {
            row: Create,
            act: |project| {
                let main = "  main:\n    engine: postgres\n    backup: { schedule: daily, storage: near, keep_days: 7 }\n";
                project.write(FILE, platform(&format!("databases:\n{main}")));
            },
            steps: &[
                "create platform/coolify.project/platform",
                "create platform/coolify.database/main",
                "create platform/coolify.backup/main",
            ],
            check: |project| {
                let live = project.live("database/main");
                assert_eq!(live["status"], "running:healthy");
                assert_eq!(live["internal_db_url"], project.output("platform", "databases.main.url"));
                assert_has(
                    &project.below("database/main", "backups")[0],
                    json!({"save_s3": true, "s3_storage_id": 1}),
                );
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit(
                    FILE,
                    "daily, storage: near, keep_days: 7",
                    "weekly, storage: far, keep_days: 9",
                );
                project.edit(
                    FILE,
                    "    backup",
                    "    image: postgres:16.4\n    limits: { memory: 1g }\n    backup",
                );
            },
            steps: DATABASE_CHANGED,
            check: assert_database_changed,
        },
        Stage {
            row: Drift,
            act: |project| {
                project.tamper("database/main", "", json!({"limits_memory": "2g"}));
                let near = &project.list("/s3-storages")[0]["uuid"];
                let backup = format!("/backups/{}", project.id("platform/coolify.backup/main"));
                project.tamper("database/main", &backup, json!({"s3_storage_uuid": near}));
            },
            steps: DATABASE_CHANGED,
            check: assert_database_changed,
        },
        Stage {
            row: Replace,
            act: |project| project.edit(FILE, "postgres\n    image: postgres:16.4", "mysql"),
            steps: &["replace platform/coolify.database/main", "replace platform/coolify.backup/main"],
            check: |project| {
                assert_eq!(project.list("/databases").len(), 1);
                assert_eq!(project.container("main")["image_or_commit"], "mysql:8");
            },
        },
        Stage {
            row: Delete,
            act: |project| project.edit(FILE, "    backup", "    backup: false #"),
            steps: &["delete platform/coolify.backup/main"],
            check: |project| assert_eq!(project.below("database/main", "backups"), json!([])),
        },
        Stage {
            row: Delete,
            act: remove_all,
            steps: &["delete platform/coolify.database/main", "delete platform/coolify.project/platform"],
            check: assert_nothing_left,
        },
    ],
};

const COMPOSE: &str = "# The media server.
services:
  sfu:
    image: sfu:1
    ports: ['3478:3478/udp']
    environment:
      - REGION=${REGION:-eu}
    volumes:
      - ./sfu.toml:/etc/sfu.toml:ro
";

const SERVICE_CHANGED: &[&str] = &[
    "update platform/coolify.service/media",
    "update platform/coolify.env/services.media.REGION",
    "deploy platform/coolify.deployment/services.media",
];

fn assert_service_changed(project: &Project) {
    let expected = json!({"image_or_commit": "sfu:2", "env": {"ORGFORM_NOTHING": "", "REGION": "ap"}, "files": {"/etc/sfu.toml": "b = 2\n"}});
    assert_has(&project.container("media"), expected);
    let sfu = &project.live("service/media")["applications"][0];
    assert_has(sfu, json!({"fqdn": "https://meet.demo.example:7880/rtc", "is_stripprefix_enabled": false}));
}

const SERVICE: Scenario = Scenario {
    files: &[EMPTY[0], ("compose.yaml", COMPOSE), ("sfu.toml", "a = \"$1\"\n")],
    stages: &[
        Stage {
            row: Create,
            act: |project| {
                let media = "compose: compose.yaml, hosts: { sfu: { hosts: [meet], port: 7880 } }, env: { REGION: us }";
                project.write(FILE, platform(&format!("services:\n  media: {{ {media} }}\n")));
            },
            steps: &[
                "create platform/coolify.project/platform",
                "create platform/coolify.service/media",
                "create platform/coolify.env/services.media.REGION",
                "deploy platform/coolify.deployment/services.media",
            ],
            check: |project| {
                let expected = json!({"env": {"ORGFORM_NOTHING": "", "REGION": "us"}, "files": {"/etc/sfu.toml": "a = \"$1\"\n"}});
                assert_has(&project.container("media"), expected);
                assert_eq!(project.output("platform", "services.media.sfu.url"), "https://meet.demo.example");
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit("compose.yaml", "sfu:1", "sfu:2");
                project.write("sfu.toml", "b = 2\n");
                project.edit(FILE, "[meet]", "[meet/rtc]");
                project.edit(FILE, "REGION: us", "REGION: ap");
            },
            steps: SERVICE_CHANGED,
            check: assert_service_changed,
        },
        Stage {
            row: Drift,
            act: |project| {
                use base64::Engine;
                let compose = base64::engine::general_purpose::STANDARD.encode(COMPOSE);
                let urls = json!([{"name": "sfu", "url": "https://other.example"}]);
                project.tamper("service/media", "", json!({"docker_compose_raw": compose, "urls": urls}));
                project.tamper("service/media", "/envs", json!({"key": "REGION", "value": "sa"}));
            },
            steps: SERVICE_CHANGED,
            check: assert_service_changed,
        },
        Stage {
            row: Replace,
            act: |project| project.write(FILE, platform("services:\n  media: { type: mailpit }\n")),
            steps: &[
                "replace platform/coolify.service/media",
                "delete platform/coolify.env/services.media.REGION",
                "deploy platform/coolify.deployment/services.media",
            ],
            check: |project| {
                assert_has(&project.container("media"), json!({"part": "mailpit"}));
                assert!(routed_hosts(&project.container("media"))[0].ends_with(".invalid"));
            },
        },
        Stage {
            row: Delete,
            act: remove_all,
            steps: &[
                "delete platform/coolify.deployment/services.media",
                "delete platform/coolify.service/media",
                "delete platform/coolify.project/platform",
            ],
            check: assert_nothing_left,
        },
    ],
};
