//! Drift inside a stack, and its repair.

use serde_json::{Value, json};

use super::{kill_at_each_write, quick};
use crate::aws::{ADDRESS, HEADER, NAME, by_hand, stack, turn};
use crate::support::Project;

const TEMPLATE: &str = "\
Description: A shop
Parameters:
  Password: { Type: String, NoEcho: true, Default: kept-out-of-state }
Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties: { DelaySeconds: 1 }
  Topic:
    Type: AWS::SNS::Topic
    DependsOn: Queue
    Properties:
      DisplayName: Café
      Subscription: [{ Protocol: sqs, Endpoint: !GetAtt Queue.Arn }]
  Link:
    Type: AWS::SSM::Parameter
    Properties: { Name: /shop/queue, Type: String, Value: !Sub 'at ${Queue}' }
Outputs:
  Url: { Value: !Ref Queue, Export: { Name: shop-queue } }
";

const REPAIR: &str = "drift repair platform --yes";

fn without_queue(template: &str) -> Project {
    let platform = format!("{HEADER}stacks:\n  shop: {{ template: shop.yaml }}\n");
    let project = quick(&[("platform.yaml", &platform), ("shop.yaml", template)]);
    project.run("apply --yes").exits(0);
    turn(&project, "delete_resource", json!({ "stack": NAME, "resource": "Queue" }));
    project
}

fn repairs(project: &Project) -> Vec<Value> {
    project.state("platform")["repairs"].as_array().cloned().unwrap_or_default()
}

#[test]
fn a_failed_apply_offers_the_repair_which_keeps_every_other_resource() {
    let project = without_queue(TEMPLATE);
    let before = stack(&project, NAME);
    turn(
        &project,
        "modify_resource",
        json!({ "stack": NAME, "resource": "Topic", "properties": { "DisplayName": "x" } }),
    );
    insta::assert_snapshot!("drift", project.run("drift platform").exits(2).stdout);
    project.edit("shop.yaml", "DelaySeconds: 1", "DelaySeconds: 2");
    project.run("apply --yes").exits(1).says("`orgform drift repair platform`");
    project.run("status").exits(0).says("an update did not find Queue");

    // The live template lost its `é`, and only the file that was applied can supply it.
    project.run(REPAIR).exits(4).says("may stand for a character");
    project.write("shop.yaml", TEMPLATE);
    project.run("drift repair platform").exits(2).says("brings back no data");
    assert_eq!(repairs(&project).len(), 0);
    let repaired = project.run(&format!("{REPAIR} --format json")).exits(0).json();
    let after = stack(&project, NAME);
    assert_ne!(after["outputs"]["Url"], before["outputs"]["Url"]);
    assert_eq!(after["resources"]["Topic"], before["resources"]["Topic"]);
    assert_eq!(
        project.output("platform", "stacks.shop.outputs.Url"),
        after["outputs"]["Url"].as_str().unwrap()
    );
    project.run("drift platform").exits(0);
    project.run(REPAIR).exits(0).says("Nothing is missing");
    assert_eq!(project.run("status --format json").json()["scopes"][0]["repairs"], json!([]));

    let id = repaired["repairs"][0]["id"].as_str().unwrap();
    project.run(&format!("drift resume {id}")).exits(0).says("is finished");
    assert!(!project.state("platform").to_string().contains("kept-out-of-state"));
    assert!(
        !project.run(&format!("drift show {id} --format json")).exits(0).all().contains("kept-out-of-state")
    );
    project.run(&format!("drift show {id} --reveal")).exits(0).says(TEMPLATE).says("UPDATE_FAILED");

    project.edit("shop.yaml", "DelaySeconds: 1", "DelaySeconds: 2");
    for (days, kept) in [(89, 1), (91, 0)] {
        let mut state = project.state("platform");
        state["repairs"][0]["written_at"] =
            json!(jiff::Timestamp::now() - jiff::SignedDuration::from_hours(days * 24));
        std::fs::write(project.state_path("platform"), state.to_string()).unwrap();
        project.converge();
        assert_eq!(repairs(&project).len(), kept);
    }
}

#[test]
fn an_apply_leaves_a_half_repaired_stack_alone_until_it_is_resumed_or_abandoned() {
    for ending in ["", "--abandon"] {
        let project = without_queue(TEMPLATE);
        project.sandbox.fault(json!({ "path": "CreateChangeSet", "skip": 2, "effect": { "status": 403 } }));
        project.run(REPAIR).exits(1).says("orgform drift resume repair-");
        let id = repairs(&project)[0]["id"].as_str().unwrap().to_owned();
        project.sandbox.clear_requests();
        assert_eq!(project.run("apply --yes --format json").exits(3).says(&id).blocked(), [ADDRESS]);
        project.run("status").exits(0).says(&id);
        project.run("drift platform").exits(2).says("unfinished (restoring)");
        assert_eq!(project.sandbox.writes(), [] as [Value; 0]);

        project.run(&format!("drift resume {id} {ending}")).exits(0);
        project.run("plan").exits(if ending.is_empty() { 0 } else { 2 });
        project.converge();
        project.run("drift platform").exits(0);
    }
}

#[test]
fn a_repair_that_would_replace_a_stateful_resource_waits_for_consent() {
    let logs =
        "  Logs:\n    Type: AWS::Logs::LogGroup\n    Properties: { LogGroupName: !GetAtt Queue.QueueName }\n";
    let project = without_queue(&TEMPLATE.replace("Outputs:\n", &format!("{logs}Outputs:\n")));
    let logs = || stack(&project, NAME)["resources"]["Logs"].clone();
    let before = logs();
    let stopped = project.run(REPAIR).exits(3);
    let id = repairs(&project)[0]["id"].clone();
    let resume = format!("drift resume {} --allow-data-loss=platform/aws.stack/shop", id.as_str().unwrap());
    stopped.says("replace Logs (AWS::Logs::LogGroup)").says(&resume);
    assert_eq!(logs(), before);

    project.run(&resume).exits(0);
    assert_ne!(logs(), before);
    project.run("drift platform").exits(0);
}

#[test]
fn a_repair_that_is_not_safe_changes_nothing() {
    let refused = |project: &Project, words: &str| {
        let before = stack(project, NAME)["operations"].clone();
        project.run(REPAIR).exits(4).says(words);
        assert_eq!((stack(project, NAME)["operations"].clone(), repairs(project).len()), (before, 0));
    };
    let project = without_queue(TEMPLATE);
    let importer =
        "Resources:\n  T: { Type: AWS::SNS::Topic, Properties: { DisplayName: !ImportValue shop-queue } }\n";
    by_hand(&project, "CreateStack", "other", importer, &[]);
    refused(&project, "the export shop-queue would change, and other imports it");
    turn(&project, "set_status", json!({ "stack": NAME, "status": "UPDATE_ROLLBACK_FAILED" }));
    refused(&project, "--resources-to-skip Queue");

    let project = without_queue(&TEMPLATE.replace("at ${Queue}", "${Password}@${Queue.Arn}"));
    refused(&project, "Link uses an attribute of a missing resource");
}

#[test]
fn a_killed_repair_is_finished_by_the_same_command() {
    let project = without_queue(TEMPLATE);
    let id = project.run("drift repair platform --format json").exits(2).json()["repairs"][0]["id"].clone();
    let before = stack(&project, NAME)["operations"].as_u64().unwrap();
    kill_at_each_write(&project, REPAIR, |project| {
        project.run(REPAIR).exits(0);
        let repairs = repairs(project);
        assert_eq!((repairs.len(), &repairs[0]["id"], &repairs[0]["phase"]), (1, &id, &json!("finished")));
        assert_eq!(stack(project, NAME)["operations"], before + 3);
        project.run("drift platform").exits(0);
        project.assert_converged();
    });
}
