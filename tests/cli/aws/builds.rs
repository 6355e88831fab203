//! Images that orgform builds. The sandbox runs no Docker; tests/conformance/builds.py covers that.

use serde_json::json;

use super::*;
use crate::support::Folder;

const IMAGES: &str = "images:\n  web: { repository: web, build: app }\n";

fn built() -> Project {
    let stacks =
        "stacks:\n  shop: { template: shop.yaml, parameters: { Label: one, Image: '${images.web.uri}' } }\n";
    let project = Project::new(&[
        ("platform.yaml", &format!("{HEADER}{IMAGES}{stacks}")),
        ("shop.yaml", SHOP),
        ("app/Dockerfile", "FROM scratch\nCOPY . ."),
        ("app/.dockerignore", "\u{feff}# Not needed.\r\n*.log\r\n"),
        ("app/main.js", "one"),
    ]);
    assert_eq!(project.converge().steps(), ["create platform/aws.build/web", &format!("create {ADDRESS}")]);
    project
}

fn running(project: &Project) -> String {
    stack(project, NAME)["parameters"]["Image"].as_str().unwrap().to_owned()
}

#[test]
fn only_what_goes_into_an_image_changes_its_tag() {
    let project = built();
    for ignored in ["app/debug.log", "app/.git/HEAD", "app/infra/.orgform/key"] {
        project.write(ignored, "x");
    }
    project.assert_converged();
    let whole = project.read("platform.yaml");
    for setting in ["target: test", "args: { A: b }", "platform: linux/arm64"] {
        project.write(
            "platform.yaml",
            whole.replace("build: app", &format!("build: {{ context: app, {setting} }}")),
        );
        assert_eq!(changed(&project, "platform/aws.build/web"), ["tag"], "{setting}");
    }
    project.write(
        "platform.yaml",
        whole.replace("build: app", "build: { context: app, secrets: { npm: '${secrets.npm}' } }"),
    );
    project.append("platform.yaml", "secrets: { npm: { generate: 32 } }");
    let (said, tag) = (project.converge().all(), project.output("platform", "images.web.tag"));
    assert!(!said.contains(&project.output("platform", "secrets.npm")));
    project.run("rotate platform secrets.npm --yes").exits(0);
    project.assert_converged();
    assert_eq!(project.output("platform", "images.web.tag"), tag);
}

#[test]
fn a_release_builds_and_a_rollback_needs_the_earlier_image() {
    let project = built();
    let first = running(&project);
    project.write("app/main.js", "two");
    relabel(&project);
    project.run("apply --code-only --yes").exits(0);
    let second = running(&project);
    assert!(second != first && second == project.output("platform", "images.web.uri"));
    assert_eq!(stack(&project, NAME)["parameters"]["Label"], "one");
    project.run("releases platform").exits(0).says(&project.output("platform", "images.web.tag"));

    project.run("rollback platform --yes").exits(0);
    project.converge();
    assert_eq!(running(&project), first);
    project.write("app/main.js", "three");
    project.converge();
    assert!(![first, second].contains(&running(&project)));

    turn(&project, "delete_images", json!({ "repository": "web" }));
    project.sandbox.clear_requests();
    project.run("rollback platform --yes").exits(1).says("no longer exists");
    assert!(project.sandbox.writes().is_empty());
}

#[test]
fn tenants_share_one_build_and_an_app_can_run_it() {
    let org = "images:\n  web: { registry: ghcr.io, repository: team/web, build: ../app }\n  \
               api: { repository: api, build: ../app }\napps:\n  web: { image: '${images.web.uri}' }\n";
    let project = Project::new(&[
        ("platform.yaml", &crate::coolify::platform("aws: { region: eu-west-1 }")),
        ("orgs/acme.yaml", org),
        ("orgs/globex.yaml", org),
        ("app/Dockerfile", "FROM scratch"),
    ]);
    project.converge();
    let pushes = project.sandbox.writes().iter().filter(|it| it["provider"] == "registry").count();
    assert_eq!((pushes, calls(&project, "PutImage")), (1, 1));
    let uri = project.output("acme", "images.web.uri");
    assert!(
        uri.starts_with("ghcr.io/team/web@sha256:") && uri == project.output("globex", "images.web.uri"),
        "{uri}"
    );
    project.write("app/Dockerfile", "FROM busybox");
    let steps = project.run("apply acme --code-only --yes --format json").exits(0).steps();
    assert!(steps.contains(&"deploy acme/coolify.deployment/apps.web".to_owned()), "{steps:?}");
    project.run("rollback acme --yes").exits(0);
    project.run("releases acme --format json").exits(0).says(&uri);
}

#[test]
fn a_missing_repository_blocks_and_mistakes_are_found_in_the_file() {
    let project = built();
    project.edit("platform.yaml", "repository: web", "repository: other");
    project.run("plan").exits(3).says("ECR has no repository other");
    for (image, words) in [
        ("repository: web, tag: a, build: app", "cannot be set for a build"),
        ("repository: Web, build: app", "cannot push to this repository"),
        ("repository: web, build: { context: app, dockerfile: Other }", "app/Other does not exist"),
        ("repository: web, build: { context: app, args: { A: '${secrets.a}' } }", "would not stay secret"),
        ("repository: web, build: { context: app, args: { A: '${aws.exports.A}' } }", "from the files alone"),
        ("repository: web, build: { context: app, secrets: { 'a,src=/x': b } }", "takes no name"),
    ] {
        let platform =
            format!("{HEADER}secrets: {{ a: {{ generate: 32 }} }}\nimages: {{ web: {{ {image} }} }}");
        Folder::new(&[("platform.yaml", &platform), ("app/Dockerfile", "")])
            .run("validate")
            .exits(1)
            .says(words);
    }
}
