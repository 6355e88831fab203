//! Which changes to a stack lose data. Any type may hold some, unless it is known to hold none.

use aws_sdk_cloudformation::types::{ChangeAction, Replacement, ResourceChange};

use super::NESTED_STACK;
use crate::kinds::aws::template::Template;
use crate::kinds::aws::{STACK, StackKind};
use crate::model::{Loss, Values};

/// The types that a template can make again in full, by service. `*` is all of a service's types.
const HOLD_NOTHING: &[(&str, &str)] = &[
    (
        "AWS::ApiGateway",
        "Account Authorizer BasePathMapping Deployment DomainName GatewayResponse Method Model \
        RequestValidator Resource RestApi Stage UsagePlan UsagePlanKey VpcLink",
    ),
    ("AWS::ApiGatewayV2", "*"),
    ("AWS::AppSync", "DataSource FunctionConfiguration GraphQLSchema Resolver"),
    ("AWS::ApplicationAutoScaling", "*"),
    ("AWS::AutoScaling", "LaunchConfiguration LifecycleHook ScalingPolicy ScheduledAction"),
    ("AWS::Backup", "BackupPlan BackupSelection"),
    ("AWS::Batch", "JobDefinition"),
    ("AWS::Budgets", "*"),
    ("AWS::CDK", "Metadata"),
    ("AWS::CertificateManager", "Certificate"),
    ("AWS::CloudFormation", "Macro WaitCondition WaitConditionHandle"),
    (
        "AWS::CloudFront",
        "CachePolicy CloudFrontOriginAccessIdentity Distribution Function OriginAccessControl \
        OriginRequestPolicy ResponseHeadersPolicy",
    ),
    ("AWS::CloudTrail", "Trail"),
    ("AWS::CloudWatch", "Alarm AnomalyDetector CompositeAlarm Dashboard MetricStream"),
    ("AWS::CodeBuild", "Project"),
    ("AWS::CodeDeploy", "*"),
    ("AWS::CodePipeline", "*"),
    ("AWS::Cognito", "IdentityPoolRoleAttachment UserPoolClient UserPoolDomain UserPoolResourceServer"),
    (
        "AWS::EC2",
        "EIPAssociation EgressOnlyInternetGateway FlowLog InternetGateway LaunchTemplate NatGateway \
        NetworkAcl NetworkAclEntry Route RouteTable SecurityGroup SecurityGroupEgress SecurityGroupIngress Subnet \
        SubnetNetworkAclAssociation SubnetRouteTableAssociation VPC VPCCidrBlock VPCEndpoint VPCGatewayAttachment",
    ),
    ("AWS::ECS", "*"),
    ("AWS::EFS", "AccessPoint MountTarget"),
    ("AWS::ElastiCache", "ParameterGroup SubnetGroup"),
    ("AWS::ElasticLoadBalancing", "*"),
    ("AWS::ElasticLoadBalancingV2", "*"),
    ("AWS::Events", "ApiDestination EventBus EventBusPolicy Rule"),
    (
        "AWS::IAM",
        "Group GroupPolicy InstanceProfile ManagedPolicy OIDCProvider Policy Role RolePolicy \
        ServiceLinkedRole UserPolicy UserToGroupAddition",
    ),
    ("AWS::KMS", "Alias"),
    ("AWS::Lambda", "*"),
    ("AWS::Logs", "MetricFilter QueryDefinition ResourcePolicy SubscriptionFilter"),
    ("AWS::Organizations", "OrganizationalUnit Policy ResourcePolicy"),
    ("AWS::Pipes", "Pipe"),
    (
        "AWS::RDS",
        "DBClusterParameterGroup DBParameterGroup DBProxy DBProxyTargetGroup DBSubnetGroup \
        EventSubscription OptionGroup",
    ),
    ("AWS::Route53", "HealthCheck RecordSet RecordSetGroup"),
    ("AWS::S3", "AccessPoint BucketPolicy"),
    ("AWS::SES", "ConfigurationSet ConfigurationSetEventDestination ReceiptRule Template"),
    ("AWS::SNS", "*"),
    ("AWS::SQS", "QueueInlinePolicy QueuePolicy"),
    ("AWS::SSM", "Association Document Parameter"),
    ("AWS::SSO", "Assignment PermissionSet"),
    ("AWS::Scheduler", "Schedule"),
    ("AWS::SecretsManager", "ResourcePolicy RotationSchedule SecretTargetAttachment"),
    ("AWS::Serverless", "Api Connector Function HttpApi LayerVersion StateMachine"),
    ("AWS::ServiceDiscovery", "*"),
    ("AWS::StepFunctions", "*"),
    ("AWS::WAFv2", "LoggingConfiguration RuleGroup WebACL WebACLAssociation"),
    (
        "Custom",
        "CDKBucketDeployment CrossRegionExportReader CrossRegionExportWriter LogRetention \
        S3BucketNotifications VpcRestrictDefaultSG",
    ),
];

pub fn holds_nothing(kind: &str) -> bool {
    let Some((service, name)) = kind.rsplit_once("::") else { return false };
    let mut known = HOLD_NOTHING.iter().filter(|(own, _)| *own == service);
    known.any(|(_, names)| names.split(' ').any(|own| own == "*" || own == name))
}

/// The resources of the live template that `wanted` no longer has, and that would be deleted with their data.
pub fn dropped(live: &Template, wanted: &Values<StackKind>) -> Vec<Loss> {
    let lost = |(name, resource): (&String, &serde_json::Value)| {
        let (field, kind) = (STACK.resources.at(name), resource["Type"].as_str()?);
        let policy = &resource["DeletionPolicy"];
        let is_retained = policy.as_str().is_some_and(|policy| policy.starts_with("Retain"));
        let what = format!("{} ({kind})", live.construct_path(name).unwrap_or(name));
        let certain = resource["Condition"].is_null() && !policy.is_object();
        (!wanted.has(&field) && !is_retained && !holds_nothing(kind))
            .then_some(Loss { certain, ..Loss::of(field, what) })
    };
    live.tree["Resources"].as_object().into_iter().flatten().filter_map(lost).collect()
}

/// What the row would do to a resource that may hold data and is not retained, if anything. A snapshot does
/// not count as retaining, and a replacement that cannot be ruled out counts as one. `template` is
/// the new one of the row's own stack, where that is at hand.
pub fn loss(row: &ResourceChange, template: Option<&Template>) -> Option<String> {
    let (kind, name) = (row.resource_type().filter(|kind| !holds_nothing(kind))?, row.logical_resource_id()?);
    let path = template.and_then(|template| template.construct_path(name)).unwrap_or(name);
    let verb = match (row.action()?, row.replacement()) {
        (ChangeAction::Add | ChangeAction::Import, _) => return None,
        (ChangeAction::Remove, _) => "delete",
        (_, Some(Replacement::True)) => "replace",
        // A nested stack's own rows say what happens within it.
        _ if row.change_set_id.is_some() => return None,
        _ if kind == NESTED_STACK => return Some(format!("change the nested stack {path} unreviewed")),
        (_, Some(Replacement::False)) => return None,
        _ => "perhaps replace",
    };
    let retained = match (row.policy_action(), template) {
        (Some(policy), _) => policy.as_str().ends_with("Retain"),
        (None, Some(template)) => {
            template.tree["Resources"][name]["UpdateReplacePolicy"] == "Retain" && verb != "delete"
        }
        (None, None) => false,
    };
    (!retained).then(|| format!("{verb} {path} ({kind})"))
}
