use super::refused;
use crate::aws::{HEADER, stack, stacks};
use crate::support::{Folder, Project};

const FILE: &str = "platform.yaml";

fn stack_of(fields: &str) -> String {
    format!("aws: {{ region: eu-west-1 }}\nstacks: {{ s: {{ template: s.yaml, {fields} }} }}")
}

#[test]
fn a_template_that_cloudformation_would_refuse_is_refused() {
    let parameter = |rules: &str| {
        format!("Parameters: {{ P: {{ {rules} }} }}\nResources: {{ Q: {{ Type: AWS::SQS::Queue }} }}")
    };
    let resource = |body: &str| format!("Resources: {{ R: {{ {body} }} }}");
    let given = "parameters: { P: 'a,zz' }";
    for (template, fields, words) in [
        (parameter("Type: String, AllowedValues: [a, b]"), given, "must be one of a, b"),
        (parameter("Type: CommaDelimitedList, AllowedPattern: '[a-z]'"), given, "must match `[a-z]`"),
        (parameter("Type: String, MaxLength: 3"), given, "a length of at most 3"),
        (parameter("Type: Number, MinValue: 2, Default: 1"), "", "must be at least 2"),
        (resource("Type: AWS::IAM::Role"), "", "capabilities: [CAPABILITY_IAM]"),
        (
            resource("Type: AWS::IAM::Role, Properties: { RoleName: r }"),
            "capabilities: CAPABILITY_IAM",
            "NAMED_IAM",
        ),
        (
            resource("Type: AWS::Serverless::Function, Properties: { Role: r, CodeUri: src/ }"),
            "",
            "must go through S3",
        ),
        (
            resource("Type: AWS::CloudFormation::Stack, Properties: { TemplateURL: ./inner.yaml }"),
            "",
            "inner.yaml does not exist",
        ),
        (resource("Type: AWS::SQS::Queue, Properties: { A: !Rain::Embed a.txt }"), "", "`Fn::Rain::Embed`"),
        (
            resource("Type: AWS::SQS::Queue, Properties: { A: { Fn::Length: [] } }"),
            "",
            "the `Transform` that it needs",
        ),
        (r#"{"Resources": {"A": {"Type": "T"}, "A": {"Type": "U"}}}"#.to_owned(), "", "duplicate key `A`"),
    ] {
        refused(&stack_of(fields), &[("s.yaml", &template)], words);
    }
}

#[test]
fn an_import_comes_after_the_stack_that_exports_it() {
    let network = "Resources: { Q: { Type: AWS::SQS::Queue } }\n\
                   Outputs: { Q: { Value: !Ref Q, Export: { Name: !Sub '${AWS::StackName}-queue' } } }";
    let app = "Parameters: { Base: { Type: String } }\nResources:\n  T:\n    Type: AWS::SNS::Topic\n    \
               Properties: { DisplayName: { Fn::ImportValue: !Join ['-', [!Ref Base, queue]] } }";
    let sections =
        "stacks:\n  app: { template: app.yaml, parameters: { Base: demo-z } }\n  z: { template: z.yaml }\n";
    let project =
        Project::new(&[(FILE, &format!("{HEADER}{sections}")), ("app.yaml", app), ("z.yaml", network)]);
    assert_eq!(project.converge().steps(), ["create platform/aws.stack/z", "create platform/aws.stack/app"]);
    assert_eq!(project.destroy().steps(), ["delete platform/aws.stack/app", "delete platform/aws.stack/z"]);
}

/// A project whose stack may read from the bucket `parts`.
fn with_parts(template: &str) -> Project {
    let sections =
        "stacks: { s: { template: s.yaml, artifact_bucket: parts, capabilities: [CAPABILITY_IAM] } }";
    Project::serve(Folder::new(&[(FILE, &format!("{HEADER}{sections}")), ("s.yaml", template)]), &[])
}

fn upload(project: &Project, key: &str, text: &str) {
    let signed = [("authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/s3/aws4_request")];
    let answer = project.sandbox.send("PUT", &format!("/parts/{key}"), &signed, text.to_owned());
    assert_eq!(answer.status, 200, "{}", answer.text);
}

#[test]
fn templates_with_macros_and_loops_are_deployed() {
    let project = with_parts(
        "Transform: [AWS::LanguageExtensions, AWS::Serverless-2016-10-31, Count]
Globals: { Function: { Runtime: python3.13 } }
Resources:
  Fn::ForEach::Queues: [Name, [A, B], { 'Queue${Name}': { Type: AWS::SQS::Queue, Properties: { QueueName: !Ref Name } } }]
  Fn::Transform: { Name: AWS::Include, Parameters: { Location: 's3://parts/topic.yaml' } }
  Code:
    Type: AWS::Serverless::Function
    Properties: { InlineCode: x, Description: !Transform { Name: Upper, Parameters: { Text: a } } }
Outputs:
  Role: { Value: !GetAtt CodeRole.Arn }
",
    );
    upload(&project, "topic.yaml", "Topic: { Type: AWS::SNS::Topic }");
    project.converge();
    let made = stack(&project, "demo-s")["resources"].clone();
    assert_eq!(Vec::from_iter(made.as_object().unwrap().keys()), ["Code", "QueueA", "QueueB", "Topic"]);
}

#[test]
fn a_nested_stack_is_deployed_reviewed_and_deleted() {
    let project = with_parts(
        "Resources:
  Inner:
    Type: AWS::CloudFormation::Stack
    Properties: { TemplateURL: 'https://parts.s3.eu-west-1.amazonaws.com/one.yaml', Parameters: { Name: orders } }
Outputs:
  Table: { Value: !GetAtt Inner.Outputs.Name }
",
    );
    let inner = "Parameters: { Name: { Type: String } }\nOutputs: { Name: { Value: !Ref Name } }\n\
                 Resources:\n  Topic: { Type: AWS::SNS::Topic }\n";
    upload(&project, "one.yaml", &format!("{inner}  Table: {{ Type: AWS::DynamoDB::Table }}\n"));
    upload(&project, "two.yaml", inner);
    project.converge();
    assert_eq!(
        (project.output("platform", "stacks.s.outputs.Table"), stacks(&project).len()),
        ("orders".into(), 2)
    );

    project.edit("s.yaml", "one.yaml", "two.yaml");
    project.run("apply --yes").says("delete Table (AWS::DynamoDB::Table)");
    project.run("apply --yes --allow-data-loss=platform/aws.stack/s").exits(0);
    assert!(stacks(&project).iter().all(|stack| stack["resources"]["Table"].is_null()));
    project.destroy();
    assert_eq!(stacks(&project).len(), 0);
}
