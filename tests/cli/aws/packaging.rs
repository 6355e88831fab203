//! A template's local code and nested templates.

use std::io::Cursor;

use base64::Engine;
use serde_json::json;

use super::*;

const OUTER: &str = "\
Parameters: { Label: { Type: String } }
Resources:
  Topic: { Type: AWS::SNS::Topic, Properties: { DisplayName: !Ref Label } }
  Hello: { Type: AWS::Lambda::Function, Properties: { Code: hello } }
  Current: { Type: AWS::Lambda::Version, Properties: { FunctionName: !Ref Hello } }
  Inner: { Type: AWS::CloudFormation::Stack, Properties: { TemplateURL: ./parts/inner.yaml } }
  Fn::Transform: { Name: AWS::Include, Parameters: { Location: parts/more.yaml } }
";
const INNER: &str = "Resources:\n  Job: { Type: AWS::Lambda::Function, Properties: { Code: ..\\job.js } }\n";

fn packaged() -> Project {
    let stacks =
        "stacks:\n  shop: { template: shop.yaml, artifact_bucket: parts, parameters: { Label: one } }\n";
    let project = Project::new(&[
        ("platform.yaml", &format!("{HEADER}{stacks}")),
        ("shop.yaml", OUTER),
        ("parts/inner.yaml", INNER),
        ("parts/more.yaml", "More: { Type: AWS::SNS::Topic }"),
        ("hello/lib/index.js", "one"),
        ("hello/.git/HEAD", "private"),
        ("job.js", "one"),
    ]);
    project.converge();
    project
}

/// Each file of the zips that the functions run, as `NAME=TEXT`.
fn code(project: &Project) -> Vec<String> {
    let world = &project.sandbox.world()["aws"];
    let live = world["regions"]["123456789012/eu-west-1"]["live"].as_object().unwrap();
    let mut files = Vec::new();
    for (_, function) in live.iter().filter(|(key, _)| key.starts_with("AWS::Lambda::Function")) {
        let [bucket, key] = ["S3Bucket", "S3Key"].map(|it| function["Code"][it].as_str().unwrap());
        let stored = world["s3"]["buckets"][bucket][key]["base64"].as_str().unwrap();
        let bytes = base64::engine::general_purpose::STANDARD.decode(stored).unwrap();
        let mut zip = zip::ZipArchive::new(Cursor::new(bytes)).unwrap();
        for index in 0..zip.len() {
            let file = zip.by_index(index).unwrap();
            let name = file.enclosed_name().unwrap().display().to_string();
            files.push(format!("{name}={}", std::io::read_to_string(file).unwrap()));
        }
    }
    files.sort();
    files
}

#[test]
fn local_code_is_uploaded_released_and_rolled_back() {
    let project = packaged();
    assert_eq!(code(&project), ["job.js=one", "lib/index.js=one"]);
    assert!(stack(&project, NAME)["resources"]["More"].is_string());
    project.write("hello/lib/index.js", "two");
    project.write("job.js", "two");
    assert_eq!(
        changed(&project, ADDRESS),
        ["parameters.OrgformCodeHello", "parameters.OrgformCodeInnerXJob"]
    );
    relabel(&project);
    project.run("apply --code-only --yes").exits(0);
    assert_eq!(code(&project), ["job.js=two", "lib/index.js=two"]);
    let live = stack(&project, NAME);
    assert_eq!(live["parameters"]["Label"], "one");
    let version = format!("AWS::Lambda::Version {}", live["resources"]["Current"].as_str().unwrap());
    let world = project.sandbox.world();
    assert_eq!(
        world["aws"]["regions"]["123456789012/eu-west-1"]["live"][version]["Description"],
        live["parameters"]["OrgformCodeHello"]
    );

    project
        .run("releases platform")
        .exits(0)
        .says(&live["parameters"]["OrgformCodeHello"].as_str().unwrap()[..20]);

    // A checkout in which the code has not been built can still go back.
    project.remove("hello");
    project.run("plan").exits(3).says("cannot read hello");
    project.run("rollback platform --yes").exits(0);
    assert_eq!(code(&project), ["job.js=one", "lib/index.js=one"]);
}

#[test]
fn a_rollback_to_a_zip_that_is_gone_changes_nothing() {
    let project = packaged();
    let key = stack(&project, NAME)["parameters"]["OrgformCodeHello"].as_str().unwrap().to_owned();
    project.write("hello/lib/index.js", "two");
    project.converge();
    let signed = [("authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/eu-west-1/s3/aws4_request")];
    assert_eq!(project.sandbox.send("DELETE", &format!("/parts/{key}"), &signed, String::new()).status, 204);
    project.sandbox.clear_requests();
    project.run("rollback platform --yes").exits(1).says(&format!("s3://parts/{key} no longer exists"));
    assert!(project.sandbox.writes().is_empty());
    project.assert_converged();
}

#[test]
fn what_cannot_be_packaged_is_refused() {
    let project = packaged();
    for (file, from, to, words) in [
        ("platform.yaml", "artifact_bucket: parts,", "", "name a bucket in `artifact_bucket`"),
        ("shop.yaml", "Code: hello", "Code: .", "a folder that holds the project"),
        ("shop.yaml", "inner.yaml", "iner.yaml", "did you mean `inner.yaml`"),
        ("shop.yaml", "parts/inner.yaml", "shop.yaml", "does not nest itself"),
        ("parts/inner.yaml", "Lambda::Function", "Organizations::Account", "could be closed"),
    ] {
        let whole = project.read(file);
        project.edit(file, from, to);
        project.run("validate").exits(1).says(words);
        project.write(file, whole);
    }
}

#[test]
fn an_image_that_lambda_would_refuse_blocks_its_stack() {
    let template = "Parameters: { Image: { Type: String } }\n\
                    Resources: { F: { Type: AWS::Lambda::Function, Properties: { Code: { ImageUri: !Ref Image } } } }";
    let sections = "images: { web: { repository: web, tag: v1 } }\n\
                    stacks: { shop: { template: shop.yaml, parameters: { Image: '${images.web.uri}' } } }";
    let project = Project::new(&[("platform.yaml", &format!("{HEADER}{sections}")), ("shop.yaml", template)]);
    project.converge();
    turn(&project, "push_image", json!({ "repository": "web", "tag": "v1" }));
    for command in ["apply --yes", "apply --code-only --yes"] {
        project.run(command).exits(3).says("an index of images");
    }
    project.edit(
        "platform.yaml",
        "repository: web",
        "repository: 123456789012.dkr.ecr.us-east-1.amazonaws.com/web",
    );
    project.run("apply --yes").exits(3).says("in another region");
    assert_eq!(stack(&project, NAME)["operations"], 1);
}
