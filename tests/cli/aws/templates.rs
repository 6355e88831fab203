//! How templates are read, checked and compared.

use serde_json::json;

use super::*;
use crate::support::Folder;

#[test]
fn parameters_outputs_and_tags_are_checked_against_the_template() {
    let platform = format!(
        "{HEADER}secrets:\n  key: {{ generate: 16 }}\nstacks:
  a:
    template: a.yaml
    parameters:
      Tennant: x
      Plain: ${{secrets.key}}
      Hidden: ${{secrets.key}}
    tags: {{ orgform: mine }}
    after: [c]
  b:
    template: shop.yaml
    name: demo-a
    parameters:
      Label: ${{stacks.a.outputs.Urll}}
  large:
    template: large.yaml
"
    );
    let template = "Parameters:\n  Tenant: { Type: String }\n  Plain: { Type: String }\n  \
        Hidden: { Type: String, NoEcho: True }\nResources:\n  A: { Type: T }\nOutputs:\n  Url: { Value: x }\n";
    let large = format!("{SHOP}#{}", "-".repeat(52_000));
    let files =
        [("platform.yaml", &*platform), ("a.yaml", template), ("shop.yaml", SHOP), ("large.yaml", &large)];
    insta::assert_snapshot!(Folder::new(&files).run("validate").exits(1).all());
}

#[test]
fn a_file_that_is_no_template_is_refused_with_its_place() {
    let laughs = (1..40).map(|n| format!("a{n}: &a{n} [*a{0}, *a{0}]\n", n - 1)).collect::<String>();
    let cases = [
        ("Resources:\n  A: { Type: T }\n  A: { Type: U }\n".to_owned(), "duplicate key `A`", "t.yaml:3:3"),
        ("Resources:\n  A: [\n".to_owned(), "is not a CloudFormation template", "t.yaml:"),
        (String::new(), "it has no `Resources`", "platform.yaml:5"),
        ("- a\n".to_owned(), "it has no `Resources`", "platform.yaml:5"),
        ("Resources: {A: {}}\n---\nb: 1\n".to_owned(), "a second YAML document", "t.yaml:3"),
        (format!("a0: &a0 lol\n{laughs}"), "aliases expand this file past", "t.yaml:"),
        ("[".repeat(100_000), "is not a CloudFormation template", "t.yaml:"),
        ("#".repeat(1_000_001), "larger than CloudFormation's limit", "platform.yaml:5"),
    ];
    for (text, message, place) in cases {
        let platform = format!("{HEADER}stacks:\n  t: {{ template: t.yaml }}\n");
        Folder::new(&[("platform.yaml", &platform), ("t.yaml", &text)])
            .run("validate")
            .exits(1)
            .says(message)
            .says(place);
    }
}

#[test]
fn reformatting_is_no_change() {
    let project = applied_shop("");
    let json = json!({
        "Outputs": { "Arn": { "Value": { "Fn::GetAtt": ["Queue", "Arn"] } } },
        "Resources": {
            "Web": { "Type": "AWS::ECS::Service", "Properties":
                { "Cluster": "main", "ServiceName": { "Ref": "AWS::StackName" }, "TaskDefinition": { "Ref": "Task" } } },
            "Task": { "Type": "AWS::ECS::TaskDefinition", "Properties":
                { "Family": "web", "ContainerDefinitions": [{ "Name": "web", "Image": { "Ref": "Image" } }] } },
            "Topic": { "Type": "AWS::SNS::Topic", "Properties": { "DisplayName": { "Ref": "Label" } } },
            "Queue": { "Type": "AWS::SQS::Queue", "Properties": { "QueueName": { "Fn::Sub": "${AWS::StackName}-orders" } } },
        },
        "Parameters": { "Image": { "Type": "String", "Default": "web:1" }, "Label": { "Type": "String", "Default": "one" } },
        "Description": "A shop",
    });
    let windows = format!("\u{feff}# saved elsewhere\n{SHOP}").replace('\n', "\r\n");
    let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for text in [format!("{json:#}").replace("  ", "\t").into_bytes(), windows.into_bytes(), utf16] {
        project.write("shop.yaml", text);
        project.assert_converged();
    }
}

#[test]
fn text_outside_ascii_converges_and_its_edits_are_seen() {
    let project = shop("");
    project.edit("shop.yaml", "A shop", "→ Café?");
    project.edit("shop.yaml", "!Ref Label", "!Sub é ${Label}");
    project.edit("shop.yaml", "  Arn: {", "  Arn: { Description: → the queue,");
    project.converge();
    // A changed parameter makes the plan read the live template, which has lost those characters.
    relabel(&project);
    assert_eq!(changed(&project, ADDRESS), ["parameters.Label"]);
    project.converge();
    project.edit("shop.yaml", "!Sub é", "!Sub è");
    assert_eq!(changed(&project, ADDRESS), ["template"]);
    project.converge();
    assert_eq!(stack(&project, NAME)["operations"], 3);
}

#[test]
fn the_hash_and_the_live_template_are_separate_signals() {
    let project = applied_shop("");
    let other = SHOP
        .replace("!Ref Label", "theirs")
        .replace("Outputs:", "  Extra: { Type: AWS::SNS::Topic }\nOutputs:");
    by_hand(&project, "UpdateStack", NAME, &other, &parameter("Image", "web:2"));
    assert_eq!(changed(&project, ADDRESS), ["parameters.Image!", "resources.Extra!", "resources.Topic!"]);
    project.converge();
    assert_eq!(stack(&project, NAME)["parameters"]["Image"], "web:1");

    project.edit("shop.yaml", "!Ref Label", "ours");
    relabel(&project);
    insta::assert_snapshot!(project.run("plan").exits(2).stdout);
}

#[test]
fn an_edit_that_change_sets_overlook_is_still_deployed() {
    let project = applied_shop("");
    project.edit("shop.yaml", "Outputs:", "Outputs:\n  Label: { Value: !Ref Label }");
    project.converge();
    assert_eq!(project.output("platform", "stacks.shop.outputs.Label"), "one");
    assert_eq!(stack(&project, NAME)["change_sets"], 0);
}

#[test]
fn such_an_edit_needs_no_further_capability_where_there_is_a_macro() {
    let project = shop("");
    project.edit("shop.yaml", "Resources:", "Transform: AWS::Serverless-2016-10-31\nResources:");
    project.run("apply --yes").exits(0);
    project.edit("shop.yaml", "Outputs:", "Outputs:\n  Label: { Value: !Ref Label }");
    project.converge();
    assert_eq!(calls(&project, "UpdateStack"), 1);
}

#[test]
fn an_edit_that_cloudformation_ignores_succeeds_and_says_so() {
    let project = applied_shop("");
    project.edit("shop.yaml", "A shop", "A fine shop");
    project.run("apply --yes").exits(0).says("finds nothing to update");
    project.run("plan").exits(0).says("saw no change in the last edit");
    assert_eq!(stack(&project, NAME)["operations"], 1);
}

#[test]
fn a_large_template_goes_through_its_bucket() {
    let project = shop("    artifact_bucket: artifacts\n");
    project.write("shop.yaml", format!("{SHOP}#{}", "-".repeat(60_000)));
    project.converge();
    assert_eq!((calls(&project, "PutObject"), calls(&project, "ExecuteChangeSet")), (1, 1));
    relabel(&project);
    project.converge();
    assert_eq!((calls(&project, "PutObject"), calls(&project, "ExecuteChangeSet")), (1, 2));

    project.edit("platform.yaml", "artifacts\n", "elsewhere\n");
    project.edit("platform.yaml", "Label: two", "Label: three");
    project.run("apply --yes").exits(1).says("s3://elsewhere/orgform/").says("there is no such bucket");
}
