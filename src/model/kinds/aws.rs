//! The kinds of AWS.
//!
//! All have the fields `region`, `role` and `account`, which say where to look and as whom.

use crate::model::{Description, FieldNames, Repeat, Role};

pub const ALL: &[&Description] = &[&STACK, &BOOTSTRAP, &SECRET_WATCH, &IMAGE, &EXPORT, &PARAMETER];

/// The tag that holds a stack's ownership mark.
pub const MARK_TAG: &str = "orgform";
/// All that a stack can acknowledge, as the CDK CLI does for every one.
pub const ALL_CAPABILITIES: [&str; 3] = ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"];
/// The fields that come from a template.
pub const TEMPLATE_FIELDS: FieldNames = &["template", "template.*", "resources.*"];
/// The types of resource that a restart concerns.
pub const SERVICE_HOLDERS: [&str; 2] = ["AWS::ECS::Service ", "AWS::CloudFormation::Stack "];
/// The note that lists the ARNs of a stack's task definitions.
pub const TASK_DEFINITIONS: &str = "task_definitions";
/// The note that lists the resources which a failed update did not find, or else is `false`.
pub const SUSPECTS: &str = "suspects";

/// The template's hash is compared with the last apply, and its parts with the live template.
const UNREADABLE: FieldNames =
    &["template", "version", "role", "account", "capabilities", "timeout", "artifact_bucket", "cdk.*"];

/// Fields: `name`, the template's, `parameters.NAME`, `tags.KEY`, `capabilities`, `timeout`,
/// `termination_protection`, `artifact_bucket`, and `cdk.*` for a stack of a cloud assembly.
/// An assembly that cannot be read is one resource with `cdk.unusable`, and with `cdk.keys` to
/// say which recorded stacks came from it. Attachments: `template`, `assets`.
/// Outputs: `name`, `outputs.NAME`.
pub const STACK: Description = Description {
    name: "aws.stack",
    summary: "A CloudFormation stack, from a template or (as `KEY.STACK`) from a CDK app",
    example: "orders",
    permissions: "`cloudformation:` DescribeStacks, ListStacks, GetTemplate, DescribeStackEvents, DescribeEvents, \
        CreateChangeSet, DescribeChangeSet, ListChangeSets, ExecuteChangeSet, DeleteChangeSet, UpdateStack, \
        CancelUpdateStack, ContinueUpdateRollback, UpdateTerminationProtection, DeleteStack; whatever the template's \
        resources need; `s3:GetObject` and `s3:PutObject` on `artifact_bucket`; `sts:AssumeRole` on any role; \
        for releases, `restart` and `drift`: ListStackResources, DetectStackDrift, DetectStackResourceDrift, \
        DescribeStackDriftDetectionStatus, DescribeStackResourceDrifts, BatchDescribeTypeConfigurations, ListImports, \
        `ecs:UpdateService`, `ecs:DescribeServices`",
    locators: &["name", "region"],
    replaces: &["name", "region"],
    unreadable: UNREADABLE,
    outputs_follow: &["template", "template.*", "resources.*", "parameters.*"],
    succeeds: true,
    create_first: true,
    runs_code: true,
    holds_data: true,
    update_may_lose_data: true,
    repeat: Repeat::Refused,
    ..Description::OBJECT
};

/// Fields as a stack's, but only the declared parameters, and the template's `version`.
pub const BOOTSTRAP: Description = Description {
    name: "aws.bootstrap",
    summary: "The `CDKToolkit` stack, which all CDK apps in an account and region share",
    example: "CDKToolkit",
    permissions: "Those of `aws.stack`; the right to create IAM roles, a bucket, a repository and an SSM parameter; \
        `iam:GetPolicy` on the permissions boundary",
    locators: &["name", "region"],
    replaces: &["region"],
    unreadable: UNREADABLE,
    update_may_lose_data: true,
    kept: Some("other CDK apps in the account may depend on it"),
    repeat: Repeat::Refused,
    ..Description::OBJECT
};

/// Fields: `stack` (its id), `names`.
pub const SECRET_WATCH: Description = Description {
    name: "aws.secret_watch",
    summary: "`watch_secrets`: a restart of a stack's ECS services when an SSM parameter has a new version",
    example: "orders",
    permissions: "`ssm:DescribeParameters`, `cloudformation:ListStackResources`, `ecs:UpdateService`, \
        `ecs:DescribeServices`",
    role: Role::Deployment,
    locators: &["stack"],
    ..Description::OBJECT
};

/// Fields: `repository`, `registry` (another account's), and `tag` or `digest`.
/// Outputs: `uri`, `digest`, `tag`, `tags`.
pub const IMAGE: Description = Description {
    name: "aws.image",
    summary: "An image in ECR, read for its digest and tags",
    example: "api",
    permissions: "`ecr:DescribeImages`",
    role: Role::Lookup,
    ..Description::OBJECT
};

/// Fields: `name`. Outputs: `value`.
pub const EXPORT: Description = Description {
    name: "aws.export",
    summary: "A CloudFormation export, read for `${aws.exports.NAME}`",
    example: "network-VpcId",
    permissions: "`cloudformation:ListExports`",
    role: Role::Lookup,
    ..Description::OBJECT
};

/// Fields: `name`. Outputs: `value`.
pub const PARAMETER: Description = Description {
    name: "aws.parameter",
    summary: "A secret in Parameter Store, read for `secrets.KEY: {ssm: NAME}`",
    example: "stripe",
    permissions: "`ssm:GetParameters`, and `kms:Decrypt` on the key of a SecureString",
    role: Role::Lookup,
    ..Description::OBJECT
};
