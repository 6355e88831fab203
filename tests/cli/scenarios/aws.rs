use serde_json::json;

use super::Row::{self, *};
use super::{Scenario, Stage, nothing, scenarios};
use crate::aws::{
    HEADER, NAME, SHOP, TOOLKIT, by_hand, in_organization, parameter, relabel, stack, stacks, turn,
};

scenarios! {
    stack_and_secret_watch: STACK_AND_SECRET_WATCH;
    bootstrap: BOOTSTRAP;
    builds: BUILDS;
    organization: ORGANIZATION;
}

const ALL_ROWS: &[Row] = &[Create, Change, Drift, Replace, Delete];

pub const IMPOSSIBLE: &[(&str, &[Row], &str)] = &[
    ("aws.bootstrap", &[Replace], "it is never deleted"),
    ("aws.build", &[Replace], "an image is never deleted"),
    ("registry.build", &[Replace], "an image is never deleted"),
    ("aws.organization_feature", &[Replace], "it is never deleted"),
    ("aws.delegated_admin", &[Replace], "another account takes over in place"),
    ("aws.artifact", ALL_ROWS, "it is only read"),
    ("aws.image", ALL_ROWS, "it is only read"),
    ("aws.export", ALL_ROWS, "it is only read"),
    ("aws.parameter", ALL_ROWS, "it is only read"),
];

const STACK_AND_SECRET_WATCH: Scenario = Scenario {
    files: &[
        ("shop.yaml", SHOP),
        (
            "platform.yaml",
            "version: 1\nname: demo\naws: { region: eu-west-1 }\nstacks:\n  shop:\n    template: shop.yaml\n    \
            parameters: { Label: one }\n    tags: { team: core }\n    watch_secrets: [/shop/a]\n",
        ),
    ],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &["create platform/aws.stack/shop", "deploy platform/aws.secret_watch/shop"],
            check: |project| {
                let live = stack(project, NAME);
                assert_eq!(live["tags"], json!({ "team": "core", "orgform": "orgform=demo/platform/shop" }));
                assert_eq!(project.output("platform", "stacks.shop.outputs.Arn"), live["outputs"]["Arn"]);
            },
        },
        Stage {
            row: Change,
            act: |project| {
                relabel(project);
                project.edit("platform.yaml", "team: core", "cost: low");
                project.edit("platform.yaml", "[/shop/a]", "[/shop/a, /shop/b]");
            },
            steps: &["update platform/aws.stack/shop", "deploy platform/aws.secret_watch/shop"],
            check: |project| {
                let live = stack(project, NAME);
                assert_eq!(live["tags"], json!({ "cost": "low", "orgform": "orgform=demo/platform/shop" }));
                assert_eq!(live["parameters"]["Label"], "two");
                assert_eq!(turn(project, "services", json!({}))[0]["deployments"], 1);
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                let tags = [("Tags.member.1.Key", "theirs"), ("Tags.member.1.Value", "x")];
                by_hand(project, "UpdateStack", NAME, SHOP, &[parameter("Label", "theirs"), tags].concat());
                turn(project, "put_parameter", json!({ "name": "/shop/b", "value": "new" }));
            },
            steps: &["update platform/aws.stack/shop", "deploy platform/aws.secret_watch/shop"],
            check: |project| {
                let live = stack(project, NAME);
                assert_eq!(live["tags"], json!({ "cost": "low", "orgform": "orgform=demo/platform/shop" }));
                assert_eq!(live["parameters"]["Label"], "two");
                assert_eq!(turn(project, "services", json!({}))[0]["deployments"], 2);
            },
        },
        Stage {
            row: Change,
            act: |project| project.edit("platform.yaml", "  shop:\n", "  store:\n    renamed_from: shop\n"),
            steps: &["move platform/aws.stack/store"],
            check: |project| {
                assert_eq!(stack(project, NAME)["tags"]["orgform"], "orgform=demo/platform/store")
            },
        },
        Stage {
            row: Replace,
            act: |project| project.edit("platform.yaml", "renamed_from: shop", "region: us-west-2"),
            steps: &["replace platform/aws.stack/store", "deploy platform/aws.secret_watch/store"],
            check: |project| {
                assert_eq!(
                    Vec::from_iter(stacks(project).iter().map(|stack| &stack["region"])),
                    ["us-west-2"]
                )
            },
        },
        Stage {
            row: Delete,
            act: |project| project.write("platform.yaml", HEADER),
            steps: &["delete platform/aws.stack/store", "delete platform/aws.secret_watch/store"],
            check: |project| assert!(stacks(project).is_empty()),
        },
    ],
};

const BOOTSTRAP: Scenario = Scenario {
    files: &[
        ("toolkit.yaml", TOOLKIT),
        (
            "platform.yaml",
            "version: 1\nname: demo\naws:\n  region: eu-west-1\n  bootstrap: { template: toolkit.yaml }\n",
        ),
    ],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &["create platform/aws.bootstrap/CDKToolkit"],
            check: |project| assert_eq!(stack(project, "CDKToolkit")["tags"], json!({})),
        },
        Stage {
            row: Change,
            act: |project| project.write("toolkit.yaml", TOOLKIT.replace("'30'", "'31'")),
            steps: &["update platform/aws.bootstrap/CDKToolkit"],
            check: |project| assert_eq!(stack(project, "CDKToolkit")["outputs"]["BootstrapVersion"], "31"),
        },
        Stage {
            row: Drift,
            act: |project| by_hand(project, "UpdateStack", "CDKToolkit", TOOLKIT, &[]),
            steps: &["update platform/aws.bootstrap/CDKToolkit"],
            check: |project| assert_eq!(stack(project, "CDKToolkit")["outputs"]["BootstrapVersion"], "31"),
        },
        Stage {
            row: Delete,
            act: |project| project.write("platform.yaml", HEADER),
            steps: &["forget platform/aws.bootstrap/CDKToolkit"],
            check: |project| assert_eq!(stack(project, "CDKToolkit")["status"], "UPDATE_COMPLETE"),
        },
    ],
};

const BUILDS: Scenario = Scenario {
    files: &[
        ("app/Dockerfile", "FROM scratch"),
        (
            "platform.yaml",
            "version: 1\nname: demo\naws: { region: eu-west-1 }\nimages:\n  api: { repository: api, build: app }\n  \
            web: { registry: ghcr.io, repository: team/web, build: app }\n",
        ),
    ],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &["create platform/aws.build/api", "create platform/registry.build/web"],
            check: |project| project.write("first", project.output("platform", "images.api.digest")),
        },
        Stage {
            row: Change,
            act: |project| project.write("app/main.js", "new"),
            steps: &["update platform/aws.build/api", "update platform/registry.build/web"],
            check: |project| {
                assert_ne!(project.output("platform", "images.api.digest"), project.read("first"))
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                turn(project, "delete_images", json!({ "repository": "api" }));
                let image = format!("ghcr.io/team/web:{}", project.output("platform", "images.web.tag"));
                project.sandbox.control("registry/remove", json!({ "image": image }));
            },
            steps: &["create platform/aws.build/api", "create platform/registry.build/web"],
            check: nothing,
        },
        Stage {
            row: Delete,
            act: |project| project.write("platform.yaml", HEADER),
            steps: &["forget platform/aws.build/api", "forget platform/registry.build/web"],
            check: |project| assert!(project.sandbox.writes().is_empty()),
        },
    ],
};

const ORGANIZATION: Scenario = Scenario {
    files: &[(
        "platform.yaml",
        "version: 1\nname: demo\naws:\n  region: eu-west-1\n  organization:\n    policy_types: [TAG_POLICY]\n    \
        central_root_access: true\n    delegated_admins: { iam.amazonaws.com: '111111111111' }\n",
    )],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &[
                "create platform/aws.organization_feature/trusted_services.iam.amazonaws.com",
                "create platform/aws.organization_feature/policy_types.TAG_POLICY",
                "create platform/aws.organization_feature/central_root_access",
                "create platform/aws.delegated_admin/iam.amazonaws.com",
            ],
            check: |project| {
                let features = &turn(project, "organization", json!({}))["root_features"];
                assert_eq!(*features, json!(["RootCredentialsManagement", "RootSessions"]));
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit("platform.yaml", "access: true", "access: false");
                project.edit("platform.yaml", "111111111111", "222222222222");
            },
            steps: &[
                "update platform/aws.organization_feature/central_root_access",
                "update platform/aws.delegated_admin/iam.amazonaws.com",
            ],
            check: |project| {
                let live = turn(project, "organization", json!({}));
                assert_eq!(live["root_features"], json!([]));
                assert_eq!(live["administrators"], json!({ "iam.amazonaws.com": "222222222222" }));
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                let body = json!({ "ServicePrincipal": "iam.amazonaws.com", "AccountId": "222222222222" });
                in_organization(project, "DeregisterDelegatedAdministrator", body.clone());
                in_organization(project, "DisableAWSServiceAccess", body);
            },
            steps: &[
                "create platform/aws.organization_feature/trusted_services.iam.amazonaws.com",
                "create platform/aws.delegated_admin/iam.amazonaws.com",
            ],
            check: nothing,
        },
        Stage {
            row: Delete,
            act: |project| project.write("platform.yaml", HEADER),
            steps: &[
                "forget platform/aws.organization_feature/trusted_services.iam.amazonaws.com",
                "forget platform/aws.organization_feature/policy_types.TAG_POLICY",
                "forget platform/aws.organization_feature/central_root_access",
                "delete platform/aws.delegated_admin/iam.amazonaws.com",
            ],
            check: |project| {
                assert_eq!(turn(project, "organization", json!({}))["services"], json!(["iam.amazonaws.com"]))
            },
        },
    ],
};
