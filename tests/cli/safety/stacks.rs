//! The data in stacks.

use serde_json::json;

use super::{APPLY, FILE, assert_needs_consent};
use crate::aws::{ADDRESS, HEADER, READY, answer, by_hand, calls, one_row, parameter, stack, stacks, turn};
use crate::support::Project;
use crate::support::sweep::quick;

const TOPIC: &str = "Resources:\n  Topic: { Type: 'AWS::SNS::Topic' }\n";
const TABLE: &str = "  Table: { Type: 'AWS::DynamoDB::Table', Properties: { TableName: one } }\n";

fn project(template: &str) -> Project {
    let platform = format!("{HEADER}stacks:\n  shop: {{ template: shop.yaml }}\n");
    quick(Project::new(&[(FILE, &platform), ("shop.yaml", template)]))
}

fn applied(template: &str) -> Project {
    let project = project(template);
    project.converge();
    project
}

#[test]
fn whatever_is_not_known_to_hold_nothing_shows_as_a_loss_when_it_is_dropped() {
    let types = [
        "AWS::DynamoDB::Table",
        "AWS::CloudFormation::StackSet",
        "AWS::Lightsail::Disk",
        "AWS::KMS::ReplicaKey",
        "Custom::Tenant",
    ];
    let lines = types.iter().enumerate().map(|(number, kind)| format!("  R{number}: {{ Type: '{kind}' }}\n"));
    let harmless = "  Kept: { Type: 'AWS::S3::Bucket', DeletionPolicy: Retain }\n  Alarm: { Type: 'AWS::CloudWatch::Alarm' }\n";
    let project = applied(&format!("{TOPIC}{harmless}{}", lines.collect::<String>()));
    project.write("shop.yaml", TOPIC);
    assert_needs_consent(&project, ADDRESS);
    let losses = project.plan().step(ADDRESS)["losses"].clone();
    let lost = losses.as_array().unwrap().iter().map(|loss| loss["what"].as_str().unwrap().to_owned());
    assert_eq!(
        Vec::from_iter(lost),
        Vec::from_iter(types.iter().enumerate().map(|(n, kind)| format!("R{n} ({kind})")))
    );
    project.converge();
}

#[test]
fn the_bare_flag_covers_only_what_the_plan_showed() {
    let project = applied(&format!("{TOPIC}{TABLE}  Old: {{ Type: 'AWS::SQS::Queue' }}\n"));
    project.write("shop.yaml", format!("{TOPIC}{}", TABLE.replace("one", "two")));
    let named = format!("--allow-data-loss={ADDRESS}");
    project.run("apply --yes --allow-data-loss").exits(3).says("would replace Table").says(&named);
    assert_eq!(stack(&project, "demo-shop")["status"], "CREATE_COMPLETE");
    project.run(&format!("{APPLY} {named}")).exits(0);
}

#[test]
fn what_only_may_be_lost_is_told_apart_and_a_transform_is_reviewed_to_the_bottom() {
    let project = applied(TOPIC);
    project.write("shop.yaml", format!("Transform: AWS::Serverless-2016-10-31\n{TOPIC}{TABLE}"));
    for (kind, replacement, said) in [
        (
            "AWS::RDS::DBInstance",
            "Conditional",
            "perhaps replace Inner (AWS::RDS::DBInstance), which may lose data",
        ),
        ("AWS::CloudFormation::Stack", "False", "change the nested stack Inner unreviewed"),
    ] {
        let row = one_row("Modify", "Inner", kind, &format!("<Replacement>{replacement}</Replacement>"));
        answer(&project, "DescribeChangeSet", &format!("{READY}{row}"));
        project.run("apply --yes --allow-data-loss").exits(3).says(said);
    }
    let asked = project.sandbox.writes().into_iter().rfind(|request| request["action"] == "CreateChangeSet");
    assert!(asked.unwrap()["text"].as_str().unwrap().contains("IncludeNestedStacks=true"));
}

#[test]
fn termination_protection_blocks_the_plan_of_a_fleet_too() {
    let project = project(TOPIC);
    for key in ["a", "b", "c"] {
        project.edit(FILE, "stacks:\n", &format!("stacks:\n  {key}: {{ template: shop.yaml }}\n"));
    }
    project.converge();
    let headers = [
        ("authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/cloudformation/aws4_request"),
        ("content-type", "application/x-www-form-urlencoded"),
    ];
    let form = "Action=UpdateTerminationProtection&StackName=demo-shop&EnableTerminationProtection=true";
    assert_eq!(project.sandbox.send("POST", "/", &headers, form).status, 200);
    assert_eq!(project.run("plan --destroy --format json").blocked(), [ADDRESS]);
}

#[test]
fn adopting_neither_deletes_a_failed_stack_nor_resets_its_password() {
    let template =
        format!("Parameters:\n  Password: {{ Type: String, NoEcho: true, Default: changeme }}\n{TOPIC}");
    let project = project(&template);
    by_hand(&project, "CreateStack", "demo-shop", &template, &parameter("Password", "their-own"));
    project.run("apply --yes --adopt --allow-data-loss").exits(3).says("adopting would reset it");
    turn(&project, "set_status", json!({ "stack": "demo-shop", "status": "ROLLBACK_FAILED" }));
    project.run("apply --yes --adopt --allow-data-loss").exits(3).says("orgform did not make it");
    assert_eq!(project.sandbox.writes().len(), 0);
}

#[test]
fn a_renamed_stack_goes_only_once_the_new_one_stands() {
    for (from, to) in [("shop: {", "shop: { name: other,"), ("shop: {", "store: {")] {
        let project = applied(TOPIC);
        project.edit(FILE, from, to);
        turn(&project, "fail_resource", json!({ "resource": "Topic" }));
        project.run("apply --yes --allow-data-loss").exits(1);
        assert_eq!(stack(&project, "demo-shop")["status"], "CREATE_COMPLETE");
        project.converge();
        assert_eq!(stacks(&project).len(), 1);
    }
}

#[test]
fn a_failed_create_leaves_no_retained_bucket_in_the_way() {
    let bucket = "Resources:\n  A: { Type: 'AWS::S3::Bucket', DeletionPolicy: Retain, Properties: { BucketName: files } }\n";
    let project = project(&format!("{bucket}  B: {{ Type: 'AWS::SNS::Topic', DependsOn: A }}\n"));
    turn(&project, "fail_resource", json!({ "resource": "B" }));
    project.run(APPLY).exits(1);
    project.run(APPLY).exits(0);
    assert_eq!(calls(&project, "ExecuteChangeSet"), 2);
}
