//! `synth`, with a shell script for a CDK app.

use serde_json::{Value, json};

use crate::aws::HEADER;
use crate::support::Folder;

const APP: &str = r#"
echo "noise on standard output"
echo "$CDK_DEFAULT_REGION" >> runs
echo "$CDK_CONTEXT_JSON" > context
mkdir -p "$CDK_OUTDIR"
cp manifest.source "$CDK_OUTDIR/manifest.json"
echo '{"Resources": {"T": {"Type": "AWS::SNS::Topic"}}}' > "$CDK_OUTDIR/t.json"
"#;

fn manifest(stack: &str, missing: Value) -> String {
    let artifact = json!({
        "type": "aws:cloudformation:stack",
        "environment": "aws://unknown-account/unknown-region",
        "properties": { "templateFile": "t.json" },
    });
    json!({ "version": "55.0.0", "artifacts": { stack: artifact }, "missing": missing }).to_string()
}

#[test]
fn synth_runs_the_app_as_its_settings_say() {
    let folder = Folder::new(&[
        ("platform.yaml", &format!("{HEADER}stacks:\n  app: {{ cdk: infra, only: [One] }}\n")),
        ("infra/cdk.json", r#"{"app": "sh app.sh", "build": "echo built >> runs", "context": {"size": 2}}"#),
        ("infra/cdk.context.json", r#"{"size": 1, "zones": 3}"#),
        ("infra/app.sh", APP),
        ("infra/manifest.source", &manifest("One", json!([]))),
    ]);
    let synth = |args: &str| -> crate::support::Run {
        folder.command(args).env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap().into()
    };
    assert_eq!(synth("synth --format json").exits(0).json()["apps"], json!([{ "folder": "infra" }]));
    assert_eq!(folder.read("infra/runs"), "built\neu-west-1\n");
    let context: Value = serde_json::from_str(&folder.read("infra/context")).unwrap();
    assert_eq!(
        [&context["size"], &context["zones"], &context["aws:cdk:enable-path-metadata"]],
        [&json!(2), &json!(3), &json!(true)]
    );

    folder.edit("platform.yaml", "[One]", "[Two]");
    folder.write("infra/manifest.source", manifest("Two", json!([])));
    folder.run("validate").exits(1);
    synth("synth platform").exits(0).says("Synthesised infra.");

    synth("synth acme").exits(1).says("there is no scope `acme`");
    folder.write("infra/manifest.source", manifest("Two", json!([{ "key": "vpc-provider" }])));
    synth("synth").exits(1).says("needs context lookups: vpc-provider");
    folder.write("infra/app.sh", "true");
    synth("synth").exits(1).says("wrote no cloud assembly");
    folder.write("infra/app.sh", "echo broken >&2; exit 3");
    synth("synth").exits(1).says("broken").says("`sh app.sh` failed in infra");
}

#[cfg(unix)]
#[test]
fn synth_needs_the_dependencies_and_checks_the_types_first() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::new(&[
        ("platform.yaml", &format!("{HEADER}stacks:\n  app: {{ cdk: infra }}\n")),
        ("infra/cdk.json", r#"{"app": "sh app.sh"}"#),
        ("infra/app.sh", APP),
        ("infra/manifest.source", &manifest("One", json!([]))),
        (
            "infra/package.json",
            r#"{"dependencies": {"aws-cdk-lib": "2"}, "devDependencies": {"typescript": "5"}}"#,
        ),
        ("infra/tsconfig.json", "{}"),
        ("package-lock.json", "{}"),
    ]);
    let synth = || -> crate::support::Run {
        folder.command("synth").env("PATH", std::env::var_os("PATH").unwrap()).output().unwrap().into()
    };
    for package in ["aws-cdk-lib", "typescript"] {
        synth().exits(1).says(&format!("not installed: `{package}` is missing")).says("npm ci");
        folder.write(&format!("node_modules/{package}/package.json"), "{}");
    }
    let compiler = "node_modules/.bin/tsc";
    folder.write(compiler, "#!/bin/sh\necho \"checked $1\" >> runs\ntest -f sound");
    std::fs::set_permissions(folder.path().join(compiler), PermissionsExt::from_mode(0o755)).unwrap();
    synth().exits(1).says("the type check failed in infra");
    folder.write("infra/sound", "");
    synth().exits(0);
    assert_eq!(folder.read("infra/runs"), "checked --noEmit\nchecked --noEmit\neu-west-1\n");
}
