//! The fields of stacks.

use std::collections::BTreeMap;

use serde_json::Value as Json;

use super::package::CODE_PARAMETER;
use crate::kinds::aws::{ARTIFACT, Home, ImageAsset, InAccount, NAMED, Named, PLACE};
use crate::model::{
    Address, At, Docs, Each, End, Expr, Has, KindDef, Notes, Record, Releasable, Resource, Role, Span,
    Stored, Takeover, Values, Writes, kind,
};

kind! {
    /// Its attachments are [`TEMPLATE`] and [`FILE_ASSETS`].
    pub const STACK: StackKind = "aws.stack" {
        docs: Docs {
            summary: "A CloudFormation stack, from a template or (as `KEY.STACK`) from a CDK app",
            example: "orders",
            permissions: "`cloudformation:` DescribeStacks, ListStacks, GetTemplate, DescribeStackEvents, DescribeEvents, \
                CreateChangeSet, DescribeChangeSet, ListChangeSets, ExecuteChangeSet, DeleteChangeSet, UpdateStack, \
                CancelUpdateStack, ContinueUpdateRollback, UpdateTerminationProtection, GetStackPolicy, SetStackPolicy, \
                DeleteStack; `iam:PassRole` on `service_role`; whatever the template's \
                resources need; `s3:GetObject` and `s3:PutObject` on `artifact_bucket`; `sts:AssumeRole` on any role; \
                for releases, `restart`, `drift`, and deleting a stack with a macro or a nested stack: ListStackResources, DetectStackDrift, DetectStackResourceDrift, \
                DescribeStackDriftDetectionStatus, DescribeStackResourceDrifts, BatchDescribeTypeConfigurations, ListImports, \
                `ecs:UpdateService`, `ecs:DescribeServices`",
        },
        end: End::LosesData,
        takeover: Takeover::Overlaps,
        writes: Writes { may_lose_data: true, ..Writes::UNIQUE },
        release: &STACK,
    }
    shares NAMED: Named { name => [Locates, Replaces], }
    shares PLACE: InAccount {
        region => [Locates, Replaces], role => [Unreadable], account => [Unreadable],
        referred_role => [Locates, Unreadable], referred_account => [Locates, Unreadable],
    }
    fields {
        /// The hash of the whole template, which is compared with the last apply.
        template: String => [Unreadable, MovesOutputs],
        /// The hashes of the template's parts, which are compared with the live template.
        sections: Each<String> = "template." => [MovesOutputs],
        resources: Each<String> = "resources." => [MovesOutputs],
        parameters: Each<String> = "parameters." => [MovesOutputs],
        tags: Each<String> = "tags.",
        capabilities: Vec<String> => [Unreadable],
        timeout: String => [Unreadable],
        termination_protection: bool,
        artifact_bucket: String => [Unreadable],
        service_role: String,
        policy: String = "stack_policy",
        rollback_alarms: Vec<String>,
        rollback_minutes: u64,
        notify: Vec<String>,
        /// The logical ids under `import`, which are known even where an identifier is not yet.
        import_ids: Vec<String> = "import" => [Uncompared],
        /// Each value of an identifier, by `LOGICAL_ID.PROPERTY`.
        import: Each<String> = "import." => [Uncompared],
        /// The parameters that are the image of a Lambda function.
        lambda_images: Vec<String> => [Uncompared],
        /// Its template, or one that it nests, makes an AWS account.
        makes_accounts: bool => [Uncompared],
        /// Only the bootstrap stack has it.
        version: u32,
        /// The fields below are those of a stack in a cloud assembly.
        cdk_account: String = "cdk.account" => [Unreadable],
        deploy_role: String = "cdk.deploy_role" => [Unreadable],
        execution_role: String = "cdk.execution_role" => [Unreadable],
        bootstrapped_by: String = "cdk.bootstrapped_by" => [Unreadable],
        bootstrap_version: u32 = "cdk.bootstrap_version" => [Unreadable],
        bootstrap_parameter: String = "cdk.bootstrap_parameter" => [Unreadable],
        images: Stored<Vec<ImageAsset>> = "cdk.images" => [Unreadable],
        template_url: String = "cdk.template_url" => [Unreadable],
        /// An assembly that cannot be read is one resource, with the reason and a hint here.
        unusable: Stored<(String, String)> = "cdk.unusable" => [Unreadable],
        /// The keys of `stacks` whose recorded stacks came from that assembly.
        keys: Vec<String> = "cdk.keys" => [Unreadable],
    }
    outputs { stack_name: String = "name", outputs: Each<String> = "outputs.", }
    notes {
        /// The operation in flight and the fingerprint of its definition.
        operation: Json,
        operation_for: String,
        /// Which template and parameters the stack had at which stamp.
        confirmed: String,
        /// CloudFormation saw no change in the last edit, and kept the earlier template.
        ignored: bool,
        /// The resources that a failed update did not find.
        suspects: Vec<String>,
        /// Resources were imported, and their drift has not been reported yet.
        imported: bool,
        /// The ARNs of the stack's task definitions.
        task_definitions: Vec<String>,
    }
}

kind! {
    /// Of the template's parameters, it has only the declared ones.
    pub const BOOTSTRAP: BootstrapKind = "aws.bootstrap" {
        docs: Docs {
            summary: "The `CDKToolkit` stack, which all CDK apps in an account and region share",
            example: "CDKToolkit",
            permissions: "Those of `aws.stack`; the right to create IAM roles, a bucket, a repository and an SSM parameter; \
                `iam:GetPolicy` on the permissions boundary",
        },
        end: End::Kept("other CDK apps in the account may depend on it"),
        writes: Writes { may_lose_data: true, ..Writes::UNIQUE },
    }
    shares NAMED: Named { name => [Locates], }
    shares PLACE: InAccount {
        region => [Locates, Replaces], role => [Unreadable], account => [Unreadable],
        referred_role => [Locates, Unreadable], referred_account => [Locates, Unreadable],
    }
    shares STACK: StackKind { template => [Unreadable], version => [Unreadable], }
}

kind! {
    pub const SECRET_WATCH: SecretWatchKind = "aws.secret_watch" {
        docs: Docs {
            summary: "`watch_secrets`: a restart of a stack's ECS services when an SSM parameter has a new version",
            example: "orders",
            permissions: "`ssm:DescribeParameters`, `cloudformation:ListStackResources`, `ecs:UpdateService`, \
                `ecs:DescribeServices`",
        },
        role: Role::Deployment,
    }
    shares PLACE: InAccount { referred_role => [Locates], referred_account => [Locates], }
    fields { stack: String => [Locates], names: Vec<String>, timeout: String, }
    notes {
        /// The version of each parameter that the services were last started with. It is empty if unknown.
        versions: Stored<BTreeMap<String, String>>,
    }
}

/// A kind whose objects are CloudFormation stacks.
pub trait Stacked: KindDef + Has<StackKind> + Has<Named> + Has<InAccount> {}

impl Stacked for StackKind {}
impl Stacked for BootstrapKind {}

/// The attachment that holds the template's text.
pub const TEMPLATE: &str = "template";

/// The tag that holds a stack's ownership mark.
pub const MARK_TAG: &str = "orgform";
/// A tag that only makes CloudFormation see a change.
pub const NUDGE_TAG: &str = "orgform:settings";

/// All that a stack can acknowledge, as the CDK CLI does for every one.
pub const ALL_CAPABILITIES: [&str; 3] = ["CAPABILITY_IAM", "CAPABILITY_NAMED_IAM", "CAPABILITY_AUTO_EXPAND"];

/// The types of resource that a restart concerns.
const SERVICE_HOLDERS: [&str; 2] = ["AWS::ECS::Service ", "AWS::CloudFormation::Stack "];

fn is_zip(field: &str) -> bool {
    STACK.parameters.key_of(field).is_some_and(|name| name.starts_with(CODE_PARAMETER))
}

impl Releasable for StackKind {
    fn runs_code(&self) -> bool {
        true
    }

    fn holds_image(&self, field: &str) -> bool {
        !is_zip(field)
    }

    fn artifact(
        &self,
        address: &Address,
        record: &Record,
        field: &str,
        value: &str,
    ) -> Option<(Resource, Expr)> {
        let fields = Values::<Self>::of(&record.fields);
        let bucket = fields.get(self.artifact_bucket).filter(|_| is_zip(field));
        if bucket.is_none()
            && !(value.contains('@') && matches!(Home::of(value), Home::Ecr { registry: Some(_), .. }))
        {
            return None;
        }
        let at = At::new(&address.scope, &ARTIFACT, format!("{}.{field}", address.name));
        let lookup = (Resource::new(at, format!("stacks.{}", address.name), &Span::default()))
            .with_all(&fields.part::<InAccount>())
            .field(ARTIFACT.bucket, bucket)
            .field(ARTIFACT.name, value);
        let same = lookup.output(ARTIFACT.value).into();
        Some((lookup.untyped(), same))
    }

    fn restart_name(&self, address: &Address, record: &Record) -> Option<String> {
        let fields = Values::<Self>::of(&record.fields);
        let mut types = fields.under(self.resources).map(|(_, resource)| resource.expose_text());
        let has_services = types.any(|kind| SERVICE_HOLDERS.iter().any(|own| kind.starts_with(own)));
        has_services.then(|| format!("stacks.{}", address.name))
    }

    fn task_definitions(&self, record: &Record) -> Vec<String> {
        Notes::<Self>::of(&record.notes).list(self.task_definitions)
    }
}
