//! Resource types: their names, what replaces them, and their effects on the other services.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::sandbox::aws::ecs::short;
use crate::sandbox::aws::wire::{entries, hash, text};
use crate::sandbox::aws::{Cloud, Place};

const ACCOUNT: &str = "AWS::Organizations::Account";
const ORGANIZATION: &str = "AWS::Organizations::Organization";
const BUCKET: &str = "AWS::S3::Bucket";
const PARAMETER: &str = "AWS::SSM::Parameter";
const QUEUE: &str = "AWS::SQS::Queue";
const REPOSITORY: &str = "AWS::ECR::Repository";
const SERVICE: &str = "AWS::ECS::Service";
const TASK_DEFINITION: &str = "AWS::ECS::TaskDefinition";
const TOPIC: &str = "AWS::SNS::Topic";

/// Each type, the property that names it, and the others that force a replacement.
const TYPES: &[(&str, &str, &[&str])] = &[
    (ACCOUNT, "Email", &[]),
    (BUCKET, "BucketName", &[]),
    (PARAMETER, "Name", &[]),
    (QUEUE, "QueueName", &["FifoQueue"]),
    (REPOSITORY, "RepositoryName", &["EncryptionConfiguration"]),
    (SERVICE, "ServiceName", &["Cluster", "LaunchType", "Role", "SchedulingStrategy"]),
    (TASK_DEFINITION, "Family", &[]),
    (TOPIC, "TopicName", &["FifoTopic"]),
    ("AWS::DynamoDB::Table", "TableName", &["KeySchema", "LocalSecondaryIndexes"]),
    ("AWS::EC2::Subnet", "", &["AvailabilityZone", "CidrBlock", "VpcId"]),
    ("AWS::EC2::VPC", "", &["CidrBlock"]),
    ("AWS::ECS::Cluster", "ClusterName", &[]),
    ("AWS::EFS::FileSystem", "", &["Encrypted", "KmsKeyId", "PerformanceMode"]),
    ("AWS::IAM::ManagedPolicy", "ManagedPolicyName", &["Description", "Path"]),
    ("AWS::IAM::Role", "RoleName", &["Path"]),
    ("AWS::Lambda::Function", "FunctionName", &["PackageType"]),
    ("AWS::Logs::LogGroup", "LogGroupName", &[]),
    ("AWS::RDS::DBCluster", "DBClusterIdentifier", &["DatabaseName", "KmsKeyId", "StorageEncrypted"]),
    (
        "AWS::RDS::DBInstance",
        "DBInstanceIdentifier",
        &["DBName", "KmsKeyId", "MasterUsername", "StorageEncrypted"],
    ),
    ("AWS::SecretsManager::Secret", "Name", &[]),
];

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Resource {
    pub logical: String,
    pub kind: String,
    pub name: String,
    /// What `Ref` gives.
    pub physical: String,
    pub properties: Value,
    pub metadata: Value,
    pub deletion_policy: String,
    pub replace_policy: String,
    pub status: String,
    pub updated: Timestamp,
    /// Those of a nested stack.
    #[serde(default)]
    pub outputs: BTreeMap<String, String>,
}

/// Whether a change replaces a resource, from least to most certain.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Replacement {
    False,
    Conditional,
    True,
}

impl Resource {
    pub fn key(&self) -> String {
        format!("{} {}", self.kind, self.physical)
    }

    fn rules(&self) -> (&'static str, &'static [&'static str]) {
        let known = TYPES.iter().find(|(kind, ..)| *kind == self.kind);
        known.map_or(("", &[]), |(_, name, forcing)| (name, forcing))
    }

    /// The name that the template gives it, if no other resource may share that name.
    pub fn custom_name(&self) -> Option<&str> {
        self.properties[self.rules().0].as_str().filter(|_| self.kind != TASK_DEFINITION)
    }

    pub fn replacement(&self, property: &str) -> Replacement {
        let (name, forcing) = self.rules();
        match (self.kind.as_str(), property) {
            (_, "Tags") => Replacement::False,
            (TASK_DEFINITION, _) => Replacement::True,
            ("AWS::RDS::DBInstance" | "AWS::RDS::DBCluster", "Engine")
            | ("AWS::DynamoDB::Table", "AttributeDefinitions") => Replacement::Conditional,
            _ if property == name || forcing.contains(&property) => Replacement::True,
            _ => Replacement::False,
        }
    }

    pub fn changed_properties(&self, other: &Value) -> Vec<String> {
        let mut names: Vec<_> =
            entries(&self.properties).chain(entries(other)).map(|(name, _)| name.clone()).collect();
        names.sort();
        names.dedup();
        names.retain(|name| self.properties[name] != other[name]);
        names
    }

    pub(super) fn attribute(&self, attribute: &str, place: &Place) -> Value {
        let Self { name, physical, .. } = self;
        let Place { account, region } = place;
        json!(match (self.kind.as_str(), attribute) {
            (BUCKET, "DomainName") => format!("{name}.s3.amazonaws.com"),
            (BUCKET, "RegionalDomainName") => format!("{name}.s3.{region}.amazonaws.com"),
            (REPOSITORY, "RepositoryUri") => format!("{account}.dkr.ecr.{region}.amazonaws.com/{name}"),
            (QUEUE, "QueueUrl") | (ACCOUNT, "AccountId") => physical.clone(),
            _ if let Some(output) =
                attribute.strip_prefix("Outputs.").and_then(|it| self.outputs.get(it)) =>
                output.clone(),
            _ if attribute.ends_with("Arn") => self.arn(place),
            _ if attribute == "Name" || attribute == self.rules().0 => name.clone(),
            _ => match self.properties.get(attribute) {
                Some(value) => return value.clone(),
                None => format!("{physical}.{}", attribute.to_lowercase()),
            },
        })
    }

    fn arn(&self, place: &Place) -> String {
        let (name, kind) = (&self.name, self.kind.to_lowercase());
        match kind.split("::").collect::<Vec<_>>().as_slice() {
            _ if self.physical.starts_with("arn:") => self.physical.clone(),
            [_, "s3", _] => format!("arn:aws:s3:::{name}"),
            [_, "iam", noun] => format!("arn:aws:iam::{}:{noun}/{name}", place.account),
            [_, "sqs", _] => place.arn("sqs", name),
            [_, "lambda", noun] => place.arn("lambda", &format!("{noun}:{name}")),
            [_, service, noun] => place.arn(service, &format!("{noun}/{}", name.trim_start_matches('/'))),
            _ => place.arn("cloudformation", name),
        }
    }
}

pub fn handler_error(message: &str, code: &str) -> String {
    format!(
        "Resource handler returned message: \"{message}\" (RequestToken: sandbox, HandlerErrorCode: {code})"
    )
}

impl Cloud<'_> {
    /// Gives a new resource its name and physical id. `salt` makes a generated name unique.
    pub(super) fn identify(&self, resource: &mut Resource, stack: &str, salt: &str) {
        let place = &self.region.place;
        let generated = format!("{stack}-{}-{}", resource.logical, hash(salt, 12).to_uppercase());
        let name = match (resource.properties[resource.rules().0].as_str(), resource.kind.as_str()) {
            (Some(name), _) => name.to_owned(),
            (None, BUCKET | REPOSITORY) => generated.to_lowercase(),
            (None, _) => generated,
        };
        resource.physical = match resource.kind.as_str() {
            QUEUE => format!("https://sqs.{}.amazonaws.com/{}/{name}", place.region, place.account),
            // An address has one account, so a second with the same one finds the first in its way.
            ACCOUNT => format!("{:012}", u64::from_str_radix(&hash(&name, 9), 16).unwrap_or_default()),
            TOPIC => place.arn("sns", &name),
            SERVICE => {
                let cluster = short(resource.properties["Cluster"].as_str().unwrap_or("default"));
                place.arn("ecs", &format!("service/{cluster}/{name}"))
            }
            TASK_DEFINITION => {
                let family = place.arn("ecs", &format!("task-definition/{name}:"));
                let known = self.region.ecs.task_definitions.keys().filter(|arn| arn.starts_with(&family));
                format!("{family}{}", known.count() + 1)
            }
            "AWS::CertificateManager::Certificate" => place.arn("acm", &format!("certificate/{name}")),
            "AWS::IAM::ManagedPolicy" => format!("arn:aws:iam::{}:policy/{name}", place.account),
            "AWS::SecretsManager::Secret" => place.arn("secretsmanager", &format!("secret:{name}-AbCdEf")),
            _ => name.clone(),
        };
        resource.name = name;
    }

    /// The resource's properties as they really are, or `None` if it does not exist.
    pub(super) fn actual(&self, resource: &Resource) -> Option<Value> {
        let known = self.region.live.get(&resource.key()).cloned();
        let mut properties = known.clone().unwrap_or_else(|| resource.properties.clone());
        let exists = match resource.kind.as_str() {
            BUCKET => self.s3.buckets.contains_key(&resource.name),
            REPOSITORY => self.region.ecr.repositories.contains_key(&resource.name),
            PARAMETER => {
                let value = json!(self.region.ssm.parameters.get(&resource.name)?.value);
                properties.as_object_mut()?.insert("Value".to_owned(), value);
                true
            }
            _ => known.is_some(),
        };
        exists.then_some(properties)
    }

    pub(super) fn put(&mut self, resource: &Resource) {
        let Resource { name, physical, properties, .. } = resource;
        let (region, now) = (&mut *self.region, self.context.now);
        region.live.insert(resource.key(), properties.clone());
        match resource.kind.as_str() {
            ORGANIZATION => self.organization.exists = true,
            ACCOUNT => {
                _ = self.organization.accounts.entry(physical.clone()).or_insert(self.context.after(8))
            }
            BUCKET => self.s3.create_bucket(name),
            PARAMETER => {
                _ = region.ssm.put(name, text(&properties["Value"]), properties["Type"].as_str(), now)
            }
            REPOSITORY => {
                let immutable = properties["ImageTagMutability"] == "IMMUTABLE";
                region.ecr.repositories.entry(name.clone()).or_default().immutable = immutable;
            }
            SERVICE => region.ecs.declare(physical, properties, now),
            TASK_DEFINITION => _ = region.ecs.task_definitions.insert(physical.clone(), properties.clone()),
            _ => {}
        }
    }

    /// Why the resource cannot be deleted, if it cannot.
    pub(super) fn obstacle(&self, resource: &Resource) -> Option<String> {
        let message = match resource.kind.as_str() {
            BUCKET if !self.s3.buckets.get(&resource.name)?.is_empty() => {
                "The bucket you tried to delete is not empty"
            }
            REPOSITORY
                if resource.properties["EmptyOnDelete"] != "true"
                    && !self.region.ecr.repositories.get(&resource.name)?.images.is_empty() =>
            {
                "The repository cannot be deleted because it still contains images"
            }
            _ => return None,
        };
        Some(handler_error(message, "GeneralServiceException"))
    }

    pub(super) fn erase(&mut self, resource: &Resource) {
        self.region.live.remove(&resource.key());
        match resource.kind.as_str() {
            ACCOUNT => _ = self.organization.closed.insert(resource.physical.clone()),
            BUCKET => _ = self.s3.buckets.remove(&resource.name),
            PARAMETER => _ = self.region.ssm.parameters.remove(&resource.name),
            REPOSITORY => _ = self.region.ecr.repositories.remove(&resource.name),
            SERVICE => _ = self.region.ecs.services.remove(&resource.physical),
            _ => {}
        }
    }
}
