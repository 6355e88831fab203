//! Planning and applying stacks when AWS answers as it should.

use serde_json::json;

use super::*;

#[test]
fn a_plan_of_a_hundred_unchanged_stacks_takes_two_requests() {
    let entries: String = (0..100).map(|n| format!("  s{n}: {{ template: t.yaml }}\n")).collect();
    let platform = format!("{HEADER}stacks:\n{entries}");
    let project = Project::new(&[
        ("platform.yaml", &platform),
        ("t.yaml", "Resources: { A: { Type: AWS::SNS::Topic } }"),
    ]);
    project.run("apply --yes").exits(0);
    project.sandbox.clear_requests();
    project.assert_converged();
    assert_eq!(project.sandbox.requests().len(), 2);
}

#[test]
fn stacks_are_read_across_pages_or_else_by_name() {
    let project = shop(
        "    termination_protection: false\n  b: { template: shop.yaml }\n  c: { template: shop.yaml }\n",
    );
    turn(&project, "page_size", json!({ "size": 2 }));
    project.converge();
    turn(&project, "deny_bulk_describe", json!({}));
    project.assert_converged();
    turn(&project, "deny", json!({ "action": "DescribeStacks" }));
    project.run("plan").exits(1).says("AWS denied cloudformation:DescribeStacks");
}

#[test]
fn an_update_that_loses_data_needs_consent() {
    let project = applied_shop("");
    turn(&project, "page_size", json!({ "size": 1 }));
    relabel(&project);
    let without_queue =
        SHOP.replace("  Queue:", "  Zueue:").replace("Queue.Arn", "Zueue.Arn").replace("-orders", "-z");
    for (template, shown, code, said) in [
        (SHOP.replace("-orders", "-sales"), json!(null), 3, "would replace Queue (AWS::SQS::Queue)"),
        (without_queue, json!(true), 4, "loses Queue (AWS::SQS::Queue)"),
    ] {
        project.write("shop.yaml", template);
        assert_eq!(project.plan().step(ADDRESS)["data_loss"], shown);
        project.run("apply --yes").exits(code).says(said).says("--allow-data-loss");
        let live = stack(&project, NAME);
        assert_eq!((&live["operations"], &live["change_sets"]), (&json!(1), &json!(0)));
    }
    project.converge();
}

#[test]
fn a_replacement_that_is_retained_or_stateless_needs_none_and_a_possible_one_does() {
    let project = shop("");
    let database = "  Db: { Type: AWS::RDS::DBInstance, Properties: { Engine: mysql } }\nOutputs:";
    project.edit("shop.yaml", "Outputs:", database);
    project.edit("shop.yaml", "  Queue:\n", "  Queue:\n    UpdateReplacePolicy: Retain\n");
    project.converge();
    project.edit("shop.yaml", "-orders", "-sales");
    project.edit("shop.yaml", "web:1", "web:2");
    project.run("apply --yes").exits(0);
    project.edit("shop.yaml", "mysql", "mariadb");
    project.run("apply --yes").exits(3).says("would perhaps replace Db");
}

/// The sandbox has no nested stacks, so their change sets are given as replies.
#[test]
fn data_loss_within_a_nested_stack_needs_consent_too() {
    let project = applied_shop("");
    relabel(&project);
    let rows = [
        ("Modify", "Inner", "AWS::CloudFormation::Stack", "<ChangeSetId>inner</ChangeSetId>"),
        ("Remove", "Files", "AWS::S3::Bucket", "<PolicyAction>Delete</PolicyAction>"),
    ];
    for (action, name, kind, more) in rows {
        answer(&project, "DescribeChangeSet", &format!("{READY}{}", one_row(action, name, kind, more)));
    }
    project.run("apply --yes").exits(3).says("the update would delete Files (AWS::S3::Bucket), which");
    assert_eq!(stack(&project, NAME)["operations"], 1);
}

#[test]
fn a_nested_change_set_that_fails_gives_its_own_reason() {
    let project = applied_shop("");
    relabel(&project);
    let failed = |reason: &str| format!("<Status>FAILED</Status><StatusReason>{reason}</StatusReason>");
    let row =
        one_row("Modify", "Inner", "AWS::CloudFormation::Stack", "<ChangeSetId>arn:inner</ChangeSetId>");
    answer(&project, "DescribeChangeSet", &(failed("Nested change set arn:inner was not created") + &row));
    answer(&project, "DescribeChangeSet", &failed("no such mapping"));
    project.run("apply --yes").exits(1).says("rejected the change: Inner: no such mapping");
}

#[test]
fn a_nested_stack_with_its_parents_name_does_not_end_the_operation() {
    let project = shop("    name: Alpha\n");
    project.edit("shop.yaml", "Resources:", "Resources:\n  Alpha: { Type: AWS::CloudFormation::Stack }");
    turn(&project, "fail_resource", json!({ "resource": "Topic" }));
    project
        .run("apply --yes")
        .exits(1)
        .says("Topic (AWS::SNS::Topic) failed, and the stack ended in ROLLBACK_COMPLETE");
}

#[test]
fn a_failed_update_names_its_first_cause_and_is_planned_again() {
    let project = applied_shop("");
    project.edit(
        "shop.yaml",
        "  Topic:\n",
        "  Topic:\n    Metadata: { 'aws:cdk:path': Shop/News/Resource }\n",
    );
    relabel(&project);
    turn(&project, "fail_resource", json!({ "resource": "Topic", "reason": "the name is too rude" }));
    (project.run("apply --yes").exits(1))
        .says("Topic UPDATE_FAILED")
        .says("Shop/News/Resource (AWS::SNS::Topic) failed, and the stack ended in UPDATE_ROLLBACK_COMPLETE: the name is too rude");
    assert!(changed(&project, ADDRESS).contains(&"parameters.Label".to_owned()));
    project.converge();
    assert_eq!(stack(&project, NAME)["parameters"]["Label"], "two");
}

#[test]
fn a_failed_create_is_replaced_without_consent() {
    let project = shop("");
    turn(&project, "fail_resource", json!({ "resource": "Queue" }));
    project.run("apply --yes").exits(1).says("Queue (AWS::SQS::Queue) failed").says("ROLLBACK_COMPLETE");
    assert_eq!(project.plan().steps(), [format!("replace {ADDRESS}")]);
    project.run("apply --yes").exits(0);
    project.assert_converged();
}

#[test]
fn a_rejected_create_leaves_nothing() {
    let project = shop("");
    turn(&project, "fail_validation", json!({ "resource": "Topic", "reason": "no such property" }));
    project.run("apply --yes").exits(1).says("rejected the change: Topic: no such property");
    assert!(stacks(&project).is_empty());

    project.edit("shop.yaml", "Outputs:", "  Role: { Type: AWS::IAM::Role }\nOutputs:");
    project.run("apply --yes").exits(1).says("`capabilities: [CAPABILITY_IAM]`");
    project.edit("platform.yaml", "    parameters:", "    capabilities: [CAPABILITY_IAM]\n    parameters:");
    project.converge();
}

#[test]
fn a_no_echo_parameter_is_compared_with_state_and_never_shown() {
    let mut project = shop("");
    project.edit("shop.yaml", "Label: { Type: String,", "Label: { Type: String, NoEcho: true,");
    project.edit("platform.yaml", "Label: one", "Label: '${env.LABEL}'");
    for (operations, secret) in [(1, "first-planted-secret"), (2, "second-planted-secret")] {
        project.env = vec![("LABEL".to_owned(), secret.to_owned())];
        let shown = [
            project.run("plan").exits(2).all(),
            project.converge().all(),
            project.state("platform").to_string(),
        ];
        assert!(!shown.concat().contains("planted"));
        let live = stack(&project, NAME);
        assert_eq!((&live["parameters"]["Label"], &live["operations"]), (&json!(secret), &json!(operations)));
    }
}

#[test]
fn termination_protection_is_set_without_an_update_and_stops_a_destroy() {
    let project = applied_shop("    termination_protection: true\n    timeout: 5m\n");
    assert_eq!(stack(&project, NAME)["termination_protection"], true);
    project.run("destroy --all --yes --allow-data-loss").exits(3).says("has termination protection");
    project.edit("platform.yaml", "    termination_protection: true\n    timeout: 5m\n", "");
    project.sandbox.clear_requests();
    project.converge();
    assert_eq!(project.sandbox.writes().len(), 1);
    project.destroy();
    assert!(stacks(&project).is_empty());
}

#[test]
fn a_stack_of_someone_elses_is_adopted_only_on_request_and_never_deleted() {
    let project = shop("");
    by_hand(&project, "CreateStack", NAME, SHOP, &[("EnableTerminationProtection", "true")]);
    project.run("apply --yes").exits(3).says("--adopt");
    project.run("apply --yes --adopt").exits(0);
    project.assert_converged();
    project.destroy();
    let live = stack(&project, NAME);
    assert_eq!(live["tags"]["orgform"], "orgform=demo/platform/shop adopted");
    assert_eq!(live["termination_protection"], true);
}

#[test]
fn a_stack_is_recovered_by_its_mark_when_state_is_lost() {
    let project = applied_shop("");
    std::fs::remove_dir_all(project.state_path("platform").parent().unwrap()).unwrap();
    assert_eq!(project.recover().steps(), [format!("recover {ADDRESS}")]);
    assert_eq!(stack(&project, NAME)["operations"], 1);
    assert!(!project.run("plan").all().contains("saw no change"));
}

#[test]
fn a_delete_that_fails_or_is_cancelled_says_why() {
    let project = shop("");
    project.edit("shop.yaml", "Queue.Arn }", "Queue.Arn, Export: { Name: queue } }");
    project.converge();
    turn(&project, "fail_resource", json!({ "resource": "Topic", "reason": "it has subscribers" }));
    project.run("destroy --all --yes --allow-data-loss").exits(1).says("DELETE_FAILED: it has subscribers");
    project.destroy();

    project.converge();
    let importer =
        "Resources: { A: { Type: AWS::SNS::Topic, Properties: { DisplayName: !ImportValue queue } } }";
    by_hand(&project, "CreateStack", "importer", importer, &[]);
    project.run("destroy --all --yes --allow-data-loss").exits(1).says("in use by importer");
    assert_eq!(stack(&project, NAME)["status"], "CREATE_COMPLETE");
}
