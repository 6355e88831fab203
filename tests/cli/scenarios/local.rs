use super::Row::{self, *};
use super::{Scenario, Stage, nothing, scenarios};

scenarios! {
    secrets_and_protection: SECRETS_AND_PROTECTION;
}

pub const IMPOSSIBLE: &[(&str, &[Row], &str)] = &[
    ("orgform.secret", &[Drift, Replace], "it exists only in state, and only `rotate` replaces it"),
    ("orgform.protection", &[Change, Drift, Replace], "it has no field, and exists only in state"),
    ("registry.image", &[Create, Change, Drift, Replace, Delete], "it is only read"),
    ("orgform.scope", &[Create, Change, Drift, Replace, Delete], "it is an address, never a resource"),
];

const SECRETS_AND_PROTECTION: Scenario = Scenario {
    files: &[(
        "platform.yaml",
        "version: 1\nname: demo\nprotect: true\nsecrets:\n  a: { generate: 16, format: hex }\n",
    )],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &["create platform/orgform.secret/a", "create platform/orgform.protection/protect"],
            check: |project| {
                assert_eq!(project.output("platform", "secrets.a").len(), 32);
                project.write("first", project.output("platform", "secrets.a"));
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit("platform.yaml", "a: { generate: 16,", "b: { renamed_from: a, generate: 32,")
            },
            steps: &["move platform/orgform.secret/b"],
            check: |project| assert_eq!(project.output("platform", "secrets.b"), project.read("first")),
        },
        Stage {
            row: Delete,
            act: |project| project.write("platform.yaml", "version: 1\nname: demo\nprotect: false\n"),
            steps: &["delete platform/orgform.secret/b", "delete platform/orgform.protection/protect"],
            check: |project| assert_eq!(project.state("platform")["records"], serde_json::json!({})),
        },
    ],
};
