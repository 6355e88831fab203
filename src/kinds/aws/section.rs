//! The AWS account, images and stacks.

use super::files::{CdkApp, TemplateFile};
use super::organization::Organization;
use crate::declaration::prelude::*;
use crate::kinds::build::Source;

choices! {
    pub enum Capability: "a CloudFormation capability" {
        Iam = "CAPABILITY_IAM", NamedIam = "CAPABILITY_NAMED_IAM", AutoExpand = "CAPABILITY_AUTO_EXPAND",
    }
}

records! {
    pub struct Aws {
        /// The default region of stacks, images and parameters.
        pub region: Option<Located<Region>>,
        /// Refuses credentials of any other account. In an org, it may be a stack's output.
        pub account: Option<Text>,
        /// The ARN of a role to assume. In an org, it may use a stack's output.
        pub role: Option<Text>,
        /// In the platform: the organization's settings that CloudFormation has no resource for.
        pub organization: Option<Organization>,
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
        /// The name of a repository in ECR, or in `registry`.
        pub repository: Located<String>,
        /// The host of a registry, such as `ghcr.io`. Default: the scope's ECR.
        pub registry: Option<Located<RegistryHost>>,
        /// Builds the image and pushes it, instead of a `tag`.
        pub build: Option<Source>,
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
        /// An S3 bucket for the template's local files, and for a template that is too large to send inline.
        pub artifact_bucket: Option<Text>,
        /// Existing resources to bring in under `--adopt`: for each logical id, the properties that identify it.
        pub import: BTreeMap<String, BTreeMap<String, Text>>,
        /// The ARN of the role under which CloudFormation acts.
        pub service_role: Option<Text>,
        /// The path of a stack policy, in JSON or YAML.
        pub stack_policy: Option<LocalFile>,
        /// The ARNs of CloudWatch alarms that roll an update back.
        pub rollback_alarms: Vec<Text>,
        /// How long those alarms are watched after the last resource is updated. Default: not at all.
        pub rollback_window: Option<Located<Duration>>,
        /// The ARNs of SNS topics that get the stack's events.
        pub notify: Vec<Text>,
        /// SSM parameters whose new versions restart the stack's ECS services.
        pub watch_secrets: Vec<Located<String>>,
        /// The keys of stacks to wait for, where no reference says so.
        pub after: Vec<Located<String>>,
    }
}

impl Aws {
    /// An org's settings: its own, and the platform's region, account and role where it has none.
    pub fn inherit(own: Option<Self>, platform: &Self) -> Self {
        let own = own.unwrap_or(Self {
            region: None,
            account: None,
            role: None,
            organization: None,
            bootstrap: None,
        });
        let written = |text: &Option<Text>| text.clone().filter(|text| text.as_literal().is_some());
        // A role that comes from a stack is in an account of its own.
        let is_elsewhere = own.role.is_some() && written(&own.role).is_none();
        Self {
            region: own.region.or_else(|| platform.region.clone()),
            account: own.account.or_else(|| written(&platform.account).filter(|_| !is_elsewhere)),
            role: own.role.or_else(|| written(&platform.role)),
            ..own
        }
    }

    /// The account, where the files spell it out.
    pub fn written_account(&self) -> Option<&str> {
        self.account.as_ref()?.as_literal()
    }
}

impl Rules for Aws {
    fn check_values(&mut self, cx: &mut Context) {
        self.account.iter().for_each(|account| check_account(account, cx));
    }
}

pub fn check_account(account: &Text, cx: &mut Context) {
    if account.as_literal().is_some_and(|text| AwsAccount::parse(text).is_none()) {
        cx.error(&account.span, "an AWS account must be 12 digits", "write it without hyphens");
    }
}

#[derive(Clone, Debug)]
pub struct RegistryHost(pub String);

impl Scalar for RegistryHost {
    const WANTED: &'static str = "a registry's host, such as `ghcr.io` or `registry.acme.example:5000`";

    fn parse(text: &str) -> Option<Self> {
        let name = text.trim().trim_start_matches("https://").trim_end_matches('/').to_ascii_lowercase();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || ".:-_/".contains(c));
        (is_plain && !name.contains("//") && name.split('/').next()?.contains(['.', ':']))
            .then_some(Self(name))
    }
}

impl Rules for Bootstrap {}

impl Rules for Image {
    fn check_fields(fields: &mut Fields) {
        if fields.has("build") {
            for name in ["tag", "digest"] {
                fields.forbid(
                    name,
                    "cannot be set for a build",
                    "its tag is a hash of its files and settings",
                );
            }
        } else {
            fields.exactly_one("tag", "digest");
        }
    }

    fn check_values(&mut self, cx: &mut Context) {
        let is_path =
            |text: &str| text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '.' | '_' | '-' | '/'));
        let path = self.repository.split_once('/').map_or(self.repository.as_str(), |(_, path)| path);
        if self.build.is_some() && !is_path(path) {
            let hint = "use lower-case letters, digits, `.`, `_`, `-` and `/`, with no tag";
            cx.error(&self.repository.span, "Docker cannot push to this repository", hint);
        }
    }
}

impl Rules for Stack {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("template", "cdk");
        fields.needs("only", "cdk");
        fields.needs("import", "template");
        fields.needs("rollback_window", "rollback_alarms");
        if fields.has("cdk") {
            fields.forbid("name", "cannot be set for a CDK app", "its stacks keep their own names");
        }
    }
}
