//! AWS through the binary: stacks, CDK apps, the bootstrap stack, and what is only read.

mod access;
mod accounts;
mod bootstrap;
mod builds;
mod cdk;
mod importing;
mod lookups;
mod packaging;
mod recovery;
mod replies;
mod safeguards;
mod secrets;
mod stacks;
mod statuses;
mod templates;

use serde_json::{Value, json};

use crate::support::{Project, eventually};

pub const HEADER: &str = "version: 1\nname: demo\naws: { region: eu-west-1 }\n";
pub const ADDRESS: &str = "platform/aws.stack/shop";
pub const NAME: &str = "demo-shop";

pub const SHOP: &str = "\
Description: A shop
Parameters:
  Label: { Type: String, Default: one }
  Image: { Type: String, Default: 'web:1' }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub ${AWS::StackName}-orders
  Topic:
    Type: AWS::SNS::Topic
    Properties:
      DisplayName: !Ref Label
  Task:
    Type: AWS::ECS::TaskDefinition
    Properties: { Family: web, ContainerDefinitions: [{ Name: web, Image: !Ref Image }] }
  Web:
    Type: AWS::ECS::Service
    Properties: { Cluster: main, ServiceName: !Ref AWS::StackName, TaskDefinition: !Ref Task }
Outputs:
  Arn: { Value: !GetAtt Queue.Arn }
";

/// The least that passes for the output of `cdk bootstrap --show-template`.
pub const TOOLKIT: &str = "\
Parameters:
  TrustedAccounts: { Type: String, Default: '' }
  InputPermissionsBoundary: { Type: String, Default: '' }
  FileAssetsBucketKmsKeyId: { Type: String, Default: '' }
  BootstrapVariant: { Type: String, Default: plain }
Resources:
  Bucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: Retain
    Properties:
      BucketName: !Sub cdk-assets-${AWS::AccountId}-${AWS::Region}
  Role:
    Type: AWS::IAM::Role
    Properties:
      RoleName: cdk-exec
      PermissionsBoundary: !Ref InputPermissionsBoundary
      Description: !Sub ${TrustedAccounts} ${FileAssetsBucketKmsKeyId}
  CdkBootstrapVersion:
    Type: AWS::SSM::Parameter
    Properties: { Name: /cdk-bootstrap/demo/version, Type: String, Value: '30' }
Outputs:
  BootstrapVersion: { Value: '30' }
";

/// A project with the stack `shop`, to whose declaration `more` is added.
pub fn shop(more: &str) -> Project {
    let platform = format!(
        "{HEADER}stacks:\n  shop:\n    template: shop.yaml\n    parameters: {{ Label: one }}\n{more}"
    );
    Project::new(&[("platform.yaml", &platform), ("shop.yaml", SHOP)])
}

pub fn applied_shop(more: &str) -> Project {
    let project = shop(more);
    project.converge();
    project
}

pub fn relabel(project: &Project) {
    project.edit("platform.yaml", "Label: one", "Label: two");
}

pub fn turn(project: &Project, knob: &str, body: Value) -> Value {
    project.sandbox.control(&format!("aws/{knob}"), body)
}

pub fn stacks(project: &Project) -> Vec<Value> {
    serde_json::from_value(turn(project, "stacks", json!({}))).unwrap()
}

#[track_caller]
pub fn stack(project: &Project, name: &str) -> Value {
    stacks(project)
        .into_iter()
        .find(|stack| stack["name"] == name)
        .unwrap_or_else(|| panic!("no stack {name}"))
}

pub fn await_status(project: &Project, name: &str, status: &str) {
    let reached = |stack: &Value| stack["name"] == name && stack["status"] == status;
    eventually(status, || stacks(project).into_iter().find(reached));
}

#[cfg(unix)]
pub fn interrupt(child: &std::process::Child) {
    let sent = std::process::Command::new("kill").args(["-INT", &child.id().to_string()]).status();
    assert!(sent.unwrap().success());
}

/// How often orgform has asked for the action since the requests were last cleared.
pub fn calls(project: &Project, action: &str) -> usize {
    project.sandbox.requests().iter().filter(|request| request["action"] == action).count()
}

/// Creates or updates a stack in eu-west-1 as someone else would, and waits for it.
#[track_caller]
pub fn by_hand(project: &Project, action: &str, name: &str, template: &str, more: &[(&str, &str)]) {
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([("Action", action), ("StackName", name), ("TemplateBody", template)]);
    form.append_pair("Capabilities.member.1", "CAPABILITY_NAMED_IAM").extend_pairs(more);
    let headers = [
        ("authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/cloudformation/aws4_request"),
        ("content-type", "application/x-www-form-urlencoded"),
    ];
    let answer = project.sandbox.send("POST", "/", &headers, form.finish());
    assert_eq!(answer.status, 200, "{}", answer.text);
    await_status(project, name, if action == "CreateStack" { "CREATE_COMPLETE" } else { "UPDATE_COMPLETE" });
}

/// A call to AWS Organizations, as someone else would make it.
#[track_caller]
pub fn in_organization(project: &Project, action: &str, body: Value) {
    let target = format!("AWSOrganizationsV20161128.{action}");
    let signed = "AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/organizations/aws4_request";
    let answer = project.sandbox.send(
        "POST",
        "/",
        &[("authorization", signed), ("x-amz-target", &target)],
        body.to_string(),
    );
    assert_eq!(answer.status, 200, "{}", answer.text);
}

/// The next CloudFormation call of this action gets `result` for its result.
pub fn answer(project: &Project, action: &str, result: &str) {
    let body = format!("<{action}Response><{action}Result>{result}</{action}Result></{action}Response>");
    answer_raw(project, action, &body);
}

pub fn answer_raw(project: &Project, action: &str, body: &str) {
    let reply = json!({ "status": 200, "body": body });
    project.sandbox.fault(json!({ "path": format!("^{action}$"), "effect": { "reply": reply } }));
}

pub const READY: &str = "<Status>CREATE_COMPLETE</Status><ExecutionStatus>AVAILABLE</ExecutionStatus>";

/// The `Changes` of a change set with one row.
pub fn one_row(action: &str, name: &str, kind: &str, more: &str) -> String {
    format!(
        "<Changes><member><ResourceChange><Action>{action}</Action><LogicalResourceId>{name}</LogicalResourceId>\
        <ResourceType>{kind}</ResourceType>{more}</ResourceChange></member></Changes>"
    )
}

pub fn parameter<'a>(key: &'a str, value: &'a str) -> [(&'a str, &'a str); 2] {
    [("Parameters.member.1.ParameterKey", key), ("Parameters.member.1.ParameterValue", value)]
}

/// The fields that the plan changes at an address, with `!` after those that drifted.
#[track_caller]
pub fn changed(project: &Project, address: &str) -> Vec<String> {
    let name = |change: &Value| {
        format!("{}{}", change["field"].as_str().unwrap(), if change["drift"] == true { "!" } else { "" })
    };
    project.plan().exits(2).step(address)["changes"].as_array().unwrap().iter().map(name).collect()
}
