//! A stack's service role, policy, rollback alarms and topics.

use serde_json::json;

use super::*;

const ROLE: &str = "arn:aws:iam::123456789012:role/deployer";
const TOPIC: &str = "arn:aws:sns:eu-west-1:123456789012:events";
const ALARM: &str = "arn:aws:cloudwatch:eu-west-1:123456789012:alarm:errors";

#[test]
fn each_setting_is_applied_alone_kept_by_a_release_and_taken_away() {
    let project = applied_shop("");
    let whole = project.read("platform.yaml");
    for (line, field, live) in [
        (format!("service_role: {ROLE}"), "role", json!(ROLE)),
        (format!("notify: [{TOPIC}]"), "topics", json!([TOPIC])),
        (format!("rollback_alarms: [{ALARM}]\n    rollback_window: 90s"), "alarms", json!([ALARM])),
    ] {
        project.append("platform.yaml", &format!("    {line}"));
        project.converge();
        assert_eq!(stack(&project, NAME)[field], live);
    }
    project.edit("platform.yaml", "Label: one", "Label: one, Image: 'web:2'");
    project.run("apply --code-only --yes").exits(0);
    project.assert_converged();
    by_hand(&project, "UpdateStack", NAME, SHOP, &[("NotificationARNs", "")]);
    assert!(changed(&project, ADDRESS).contains(&"notify!".to_owned()));
    project.converge();

    project.write("platform.yaml", whole);
    project.converge().says("cannot take a service role away");
    let live = stack(&project, NAME);
    assert_eq!([&live["topics"], &live["alarms"], &live["role"]], [&json!([]), &json!([]), &json!(ROLE)]);
    project.append("platform.yaml", "    notify: [events]");
    project.run("validate").exits(1).says("arn:aws:sns:");
}

#[test]
fn the_declared_policy_governs_the_update_that_comes_with_it() {
    let project = applied_shop("");
    project.write(
        "policy.yaml",
        "Statement:\n- { Effect: Allow, Principal: '*', Action: 'Update:*', Resource: '*' }\n\
         - { Effect: Deny, Principal: '*', Action: 'Update:*', Resource: LogicalResourceId/Topic }",
    );
    project.append("platform.yaml", "    stack_policy: policy.yaml");
    project.converge();
    assert_eq!(stack(&project, NAME)["operations"], 1);
    relabel(&project);
    project.run("apply --yes").exits(1).says("denied by stack policy");
    project.edit("platform.yaml", "    stack_policy: policy.yaml", "");
    project.converge();
    assert_eq!(stack(&project, NAME)["parameters"]["Label"], "two");
}
