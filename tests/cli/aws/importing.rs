//! Bringing existing resources into a stack, and making one again on purpose.

use serde_json::json;

use super::*;

const URL: &str = "https://sqs.eu-west-1.amazonaws.com/123456789012/old";
const OLD: &str = "  Old:\n    Type: AWS::SQS::Queue\n    DeletionPolicy: Retain\n    DependsOn: Topic\n    \
                   Properties: { QueueName: old, DelaySeconds: !Ref Delay }\n";

/// The queue `old` exists outside any stack of the project, and the files import it.
fn import_queue(project: &Project) {
    let theirs =
        "Resources: { Q: { Type: AWS::SQS::Queue, Properties: { QueueName: old, DelaySeconds: 9 } } }";
    by_hand(project, "CreateStack", "theirs", theirs, &[]);
    project.edit("shop.yaml", "Outputs:\n", &format!("{OLD}Outputs:\n  Old: {{ Value: !Ref Old }}\n"));
    project.edit("shop.yaml", "Parameters:\n", "Parameters:\n  Delay: { Type: Number, Default: 1 }\n");
    project.append(
        "platform.yaml",
        &format!("    tags: {{ team: core }}\n    import: {{ Old: {{ QueueUrl: '{URL}' }} }}"),
    );
}

#[test]
fn a_resource_comes_into_a_new_or_a_running_stack_only_with_adopt() {
    for is_running in [false, true] {
        let project = shop("");
        project.edit("shop.yaml", "Family: web", "Family: wéb");
        if is_running {
            project.converge();
        }
        import_queue(&project);
        project.sandbox.clear_requests();
        project.run("apply --yes").exits(3).says("under `import`: Old").says("--adopt");
        assert!(project.sandbox.writes().is_empty());
        project
            .run("apply --yes --adopt")
            .exits(0)
            .says("the imported Old differs from the template in /DelaySeconds");
        project.assert_converged();
        let live = stack(&project, NAME);
        assert_eq!(
            Vec::from_iter(live["resources"].as_object().unwrap().keys()),
            ["Old", "Queue", "Task", "Topic", "Web"]
        );
        assert_eq!([&live["outputs"]["Old"], &live["tags"]["team"]], [URL, "core"]);
        project.run("drift platform").exits(2).says("modified  Old");
        project.destroy();
        assert!(project.sandbox.world().to_string().contains(&format!("AWS::SQS::Queue {URL}")));
    }
}

#[test]
fn an_import_that_cannot_work_creates_nothing_in_its_place() {
    let project = applied_shop("");
    import_queue(&project);
    for (file, from, to, code, words) in [
        ("shop.yaml", "    DeletionPolicy: Retain\n", "", 1, "DeletionPolicy: Retain"),
        ("platform.yaml", "{ Old:", "{ Olde:", 1, "did you mean `Old`"),
        (
            "shop.yaml",
            "!Ref Delay }\n",
            "!Ref New }\n  New: { Type: AWS::SNS::Topic }\n",
            3,
            "does not have yet",
        ),
        ("platform.yaml", "/old'", "/gone'", 1, "import absent ones"),
    ] {
        let whole = project.read(file);
        project.edit(file, from, to);
        project.run("apply --yes --adopt").exits(code).says(words);
        assert!(stack(&project, NAME)["resources"]["Old"].is_null());
        project.write(file, whole);
    }
    project.run("apply --yes --adopt").exits(0);
    project.assert_converged();
}

#[test]
fn a_resource_is_made_again_with_consent_and_never_under_protection() {
    let project = shop("");
    project.edit(
        "shop.yaml",
        "Type: AWS::SQS::Queue\n",
        "Type: AWS::SQS::Queue\n    DeletionPolicy: Retain\n",
    );
    project.converge();
    let (topic, command) =
        (stack(&project, NAME)["resources"]["Topic"].clone(), "drift repair platform --yes --recreate");
    turn(
        &project,
        "modify_resource",
        json!({ "stack": NAME, "resource": "Queue", "properties": { "DelaySeconds": "9" } }),
    );
    project.run(&format!("{command} Qeue")).exits(1).says("did you mean `Queue`");
    project.run(&format!("{command} Queue")).exits(4).says("--allow-data-loss");
    project.append("platform.yaml", "protect: true");
    project.run(&format!("{command} Queue --allow-data-loss")).exits(4).says("protected");
    assert_eq!(stack(&project, NAME)["operations"], 1);

    project.edit("platform.yaml", "protect: true", "");
    project.run(&format!("{command} shop.Queue --allow-data-loss")).exits(0);
    project.run("drift platform").exits(0);
    assert_eq!(stack(&project, NAME)["resources"]["Topic"], topic);
    project.run(&format!("{command} Topic")).exits(0);
    assert_ne!(stack(&project, NAME)["resources"]["Topic"], topic);
    project.assert_converged();
}
