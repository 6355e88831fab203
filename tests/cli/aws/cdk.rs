//! Cloud assemblies, in the shape that CDK writes them.

use std::io::{Cursor, Read};

use base64::Engine;
use serde_json::json;

use super::*;
use crate::support::{Folder, Run};

const BUCKET: &str = "cdk-assets-${AWS::AccountId}-${AWS::Region}";
const PLATFORM: &str = "version: 1\nname: demo\naws:\n  region: eu-west-1\n  bootstrap: { template: toolkit.yaml }\n\
    stacks:\n  app:\n    cdk: app\n";

fn role(name: &str) -> String {
    format!("arn:${{AWS::Partition}}:iam::${{AWS::AccountId}}:role/cdk-demo-{name}-role-${{AWS::AccountId}}")
}

fn artifact(id: &str, dependencies: &[&str]) -> Value {
    json!({
        "type": "aws:cloudformation:stack",
        "environment": "aws://unknown-account/unknown-region",
        "dependencies": dependencies,
        "properties": {
            "templateFile": format!("{id}.template.json"),
            "tags": { "team": "core" },
            "assumeRoleArn": role("deploy"),
            "cloudFormationExecutionRoleArn": role("exec"),
            "stackTemplateAssetObjectUrl": format!("s3://{BUCKET}/{id}.json"),
            "requiresBootstrapStackVersion": 6,
            "bootstrapStackVersionSsmParameter": "/cdk-bootstrap/demo/version",
        },
    })
}

/// `Api` imports from `Store`, has assets and is too large to send inline. `Jobs` is in a stage.
fn synthesise(folder: &Folder) {
    let write = |name: &str, json: Value| folder.write(&format!("app/cdk.out/{name}"), format!("{json:#}"));
    let template = |display: Value, more: Value| {
        json!({
            "Parameters": { "BootstrapVersion": {
                "Type": "AWS::SSM::Parameter::Value<String>",
                "Default": "/cdk-bootstrap/demo/version",
                "Description": "The version of the bootstrap stack [cdk:skip]",
            } },
            "Resources": { "Topic": { "Type": "AWS::SNS::Topic", "Properties": { "DisplayName": display }, "Metadata": more } },
        })
    };
    let mut store = template(json!("store"), json!({}));
    store["Outputs"] = json!({ "Topic": { "Value": "news", "Export": { "Name": "Store:Topic" } } });
    write("Store.template.json", store);
    write(
        "Api.template.json",
        template(json!({ "Fn::ImportValue": "Store:Topic" }), json!({ "pad": "-".repeat(52_000) })),
    );
    write("assembly-Prod/ProdJobs1F.template.json", template(json!("jobs"), json!({})));
    let file = |path: &str, packaging: &str, key: &str| {
        let to = json!({ "bucketName": BUCKET, "objectKey": key, "assumeRoleArn": role("files") });
        json!({ "source": { "path": path, "packaging": packaging }, "destinations": { "here": to } })
    };
    let files =
        json!({ "a": file("asset.a", "zip", "a.zip"), "b": file("Api.template.json", "file", "Api.json") });
    write("Api.assets.json", json!({ "files": files, "dockerImages": {} }));
    folder.write("app/cdk.out/asset.a/lib/index.js", "the handler");
    let mut jobs = artifact("ProdJobs1F", &[]);
    (jobs["displayName"], jobs["properties"]["stackName"]) = (json!("Prod/Jobs"), json!("Prod-Jobs"));
    write("assembly-Prod/manifest.json", json!({ "artifacts": { "ProdJobs1F": jobs } }));
    let artifacts = json!({
        "Api": artifact("Api", &["Store", "Api.assets"]),
        "Api.assets": { "type": "cdk:asset-manifest", "properties": { "file": "Api.assets.json" } },
        "Store": artifact("Store", &[]),
        "Tree": { "type": "cdk:tree", "properties": { "file": "tree.json" } },
        "assembly-Prod": { "type": "cdk:cloud-assembly", "properties": { "directoryName": "assembly-Prod" } },
    });
    write("manifest.json", json!({ "version": "55.0.0", "artifacts": artifacts }));
}

fn app(more: &str) -> Project {
    let folder = Folder::new(&[
        ("platform.yaml", &format!("{PLATFORM}{more}")),
        ("toolkit.yaml", TOOLKIT),
        ("shop.yaml", SHOP),
    ]);
    folder.write("app/cdk.json", r#"{ "app": "node app.js" }"#);
    synthesise(&folder);
    Project::serve(folder, &[])
}

fn names(project: &Project) -> Vec<String> {
    stacks(project).iter().map(|stack| stack["name"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn an_assembly_is_deployed_in_order_with_its_roles_and_assets() {
    let project = app(
        "  shop:\n    template: shop.yaml\n    parameters: { Label: '${stacks.app.Store.outputs.Topic}' }\n",
    );
    project.converge();
    assert_eq!(names(&project), ["Api", "CDKToolkit", "Prod-Jobs", "Store", NAME]);
    let api = stack(&project, "Api");
    assert_eq!(
        (&api["role"], &api["tags"]["team"]),
        (&json!("arn:aws:iam::123456789012:role/cdk-demo-exec-role-123456789012"), &json!("core"))
    );
    assert_eq!(stack(&project, NAME)["parameters"]["Label"], "news");

    let stored = &project.sandbox.world()["aws"]["s3"]["buckets"]["cdk-assets-123456789012-eu-west-1"]["a.zip"]
        ["base64"];
    let zipped = base64::engine::general_purpose::STANDARD.decode(stored.as_str().unwrap()).unwrap();
    let mut text = String::new();
    zip::ZipArchive::new(Cursor::new(zipped))
        .unwrap()
        .by_name("lib/index.js")
        .unwrap()
        .read_to_string(&mut text)
        .unwrap();
    assert_eq!(text, "the handler");

    project.edit("app/cdk.out/Store.template.json", "\"store\"", "\"depot\"");
    assert_eq!(changed(&project, "platform/aws.stack/app.Store"), ["resources.Topic", "template"]);
    // The scope's own credentials stand in for roles that they may not assume.
    turn(&project, "deny", json!({ "action": "AssumeRole" }));
    project.converge();
    project.destroy();
    assert_eq!(names(&project), ["CDKToolkit"]);
}

#[cfg(unix)]
#[test]
fn what_the_deploy_role_may_not_do_is_done_without_it() {
    let project = app("    only: [Store]\n");
    let path = "app/cdk.out/Store.template.json";
    let service =
        r#""Resources": { "Web": { "Type": "AWS::ECS::Service", "Properties": { "ServiceName": "web" } },"#;
    project.edit(path, r#""Resources": {"#, service);
    project.run("apply --yes").exits(0);
    project.run("restart platform --yes").exits(0);
    assert_eq!(turn(&project, "services", json!({}))[0]["deployments"], 2);

    turn(&project, "delete_resource", json!({ "stack": "Store", "resource": "Topic" }));
    project.run("drift repair platform --yes").exits(0);
    project.run("drift platform").exits(0);

    project.edit(path, "\"store\"", "\"depot\"");
    turn(&project, "hold", json!({}));
    let apply = project.spawn("apply --yes");
    await_status(&project, "Store", "UPDATE_IN_PROGRESS");
    interrupt(&apply);
    Run::from(apply.wait_with_output().unwrap()).exits(130).says("cancelled the update");
}

#[test]
fn only_picks_stacks_by_any_of_their_names() {
    let project = app("    only: [Prod/Jobs, Store]\n");
    project.converge();
    assert_eq!(names(&project), ["CDKToolkit", "Prod-Jobs", "Store"]);
    project.edit("platform.yaml", "Store]", "Stoer]");
    project.run("validate").exits(1).says("app has no stack `Stoer`").says("did you mean `Store`?");
}

#[test]
fn an_unusable_assembly_blocks_its_stacks_and_deletes_none() {
    let project = app(
        "  shop:\n    template: shop.yaml\n    parameters: { Label: '${stacks.app.Store.outputs.Topic}' }\n",
    );
    project.converge();
    project.sandbox.clear_requests();
    type Spoil = fn(&Project);
    let spoilers: [(Spoil, &str); 4] = [
        (|project| project.remove("app/cdk.out"), "app/cdk.out/manifest.json does not exist"),
        (|project| project.write("app/cdk.out/manifest.json", "{"), "is not as CDK writes it"),
        (|project| project.write("app/cdk.out/manifest.json", r#"{"missing": [{}]}"#), "context lookups"),
        (|project| project.remove("app/cdk.out/Api.template.json"), "Api.template.json does not exist"),
    ];
    for (spoil, reason) in spoilers {
        synthesise(&project);
        spoil(&project);
        project.run("validate").exits(0);
        project.run("apply --yes --allow-data-loss").exits(3).says(reason).says("run `orgform synth`");
    }
    assert!(project.sandbox.writes().is_empty());
    project.destroy();
    assert_eq!(names(&project), ["CDKToolkit"]);
}

#[test]
fn a_docker_asset_is_built_unless_only_a_command_can_make_it() {
    let project = app("");
    let image = json!({ "d": { "source": { "executable": ["make"] }, "destinations":
        { "here": { "repositoryName": "cdk-images-${AWS::Region}", "imageTag": "d1", "assumeRoleArn": role("images") } } } });
    project.edit(
        "app/cdk.out/Api.assets.json",
        "\"dockerImages\": {}",
        &format!("\"dockerImages\": {image}"),
    );
    project.run("apply --yes").exits(3).says("ECR has no repository cdk-images-eu-west-1");
    turn(&project, "push_image", json!({ "repository": "cdk-images-eu-west-1", "tag": "d0" }));
    let applied = project.run("apply --yes --format json").exits(3).says("cdk-assets publish");
    assert_eq!(applied.blocked(), ["platform/aws.stack/app.Api"]);
    project.edit("app/cdk.out/Api.assets.json", "\"executable\":[\"make\"]", "\"directory\":\"asset.d\"");
    project.converge();
    assert_eq!(calls(&project, "PutImage"), 1);
}

#[test]
fn a_missing_or_old_bootstrap_blocks_the_stacks() {
    let project = app("");
    project.edit("platform.yaml", "  bootstrap: { template: toolkit.yaml }\n", "");
    project.run("plan").exits(3).says("is not bootstrapped");
    turn(&project, "put_parameter", json!({ "name": "/cdk-bootstrap/demo/version", "value": "5" }));
    project.run("apply --yes").exits(3).says("needs version 6").says("has version 5");
    assert!(project.sandbox.writes().is_empty());
}

#[test]
fn the_sandbox_starts_bootstrapped_for_an_app_that_expects_it() {
    let project = app("");
    project.edit("platform.yaml", "  bootstrap: { template: toolkit.yaml }\n", "");
    project.folder.run("--sandbox apply --yes").exits(0);
    project.folder.run("--sandbox plan").exits(0);
}
