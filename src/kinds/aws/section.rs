//! The AWS account, images and stacks.

use super::files::{CdkApp, TemplateFile};
use crate::declaration::prelude::*;

choices! {
    pub enum Capability: "a CloudFormation capability" {
        Iam = "CAPABILITY_IAM", NamedIam = "CAPABILITY_NAMED_IAM", AutoExpand = "CAPABILITY_AUTO_EXPAND",
    }
}

records! {
    pub struct Aws {
        /// The default region of stacks, images and parameters.
        pub region: Option<Located<Region>>,
        /// Refuses credentials of any other account.
        pub account: Option<Located<AwsAccount>>,
        /// The ARN of a role to assume.
        pub role: Option<Located<String>>,
        /// Converges the shared `CDKToolkit` stack, which is never deleted or downgraded.
        pub bootstrap: Option<Bootstrap>,
    }

    pub struct Bootstrap {
        /// The path of the saved output of `cdk bootstrap --show-template`.
        pub template: TemplateFile,
        /// The name of a policy that bounds the roles that CloudFormation creates.
        pub permissions_boundary: Option<Located<String>>,
        /// The template's parameters.
        pub parameters: BTreeMap<String, Text>,
        /// Tags on the stack.
        pub tags: BTreeMap<String, Text>,
    }

    pub struct Image {
        /// The name of an ECR repository.
        pub repository: Located<String>,
        /// The tag to follow. A moved tag is a change.
        pub tag: Option<Located<String>>,
        /// A fixed digest, instead of a `tag`.
        pub digest: Option<Located<ImageDigest>>,
    }

    pub struct Stack {
        /// The path of a CloudFormation template, in JSON or YAML.
        pub template: Option<TemplateFile>,
        /// The folder of a CDK app or its `cdk.out`, instead of a `template`.
        pub cdk: Option<CdkApp>,
        /// The stacks of the CDK app to deploy. Default: all.
        pub only: Vec<Located<String>>,
        /// The stack's name, if not `<platform>-<slug>-<key>`. Not for `cdk`.
        pub name: Option<Located<StackName>>,
        /// A region other than the scope's.
        pub region: Option<Located<Region>>,
        /// The ARN of a role other than the scope's.
        pub role: Option<Located<String>>,
        /// The template's parameters. Only `NoEcho` ones can be sensitive.
        pub parameters: BTreeMap<String, Text>,
        /// Tags on the stack.
        pub tags: BTreeMap<String, Text>,
        /// What the template is allowed to do.
        pub capabilities: Vec<Located<Capability>>,
        /// Whether CloudFormation refuses to delete the stack.
        pub termination_protection: Option<bool>,
        /// How long to wait for the stack to settle.
        pub timeout: Option<Located<Duration>>,
        /// An S3 bucket for templates that are too large to send inline.
        pub artifact_bucket: Option<Located<String>>,
        /// SSM parameters whose new versions restart the stack's ECS services.
        pub watch_secrets: Vec<Located<String>>,
        /// The keys of stacks to wait for, where no reference says so.
        pub after: Vec<Located<String>>,
    }
}

impl Aws {
    /// An org's settings: its own, and the platform's where it has none. `bootstrap` is not passed on.
    pub fn inherit(own: Option<Self>, platform: &Self) -> Self {
        let Some(own) = own else { return Self { bootstrap: None, ..platform.clone() } };
        Self {
            region: own.region.or_else(|| platform.region.clone()),
            account: own.account.or_else(|| platform.account.clone()),
            role: own.role.or_else(|| platform.role.clone()),
            ..own
        }
    }
}

impl Rules for Aws {}

impl Rules for Bootstrap {}

impl Rules for Image {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("tag", "digest");
    }
}

impl Rules for Stack {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("template", "cdk");
        fields.needs("only", "cdk");
        if fields.has("cdk") {
            fields.forbid("name", "cannot be set for a CDK app", "its stacks keep their own names");
        }
    }
}
