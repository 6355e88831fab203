use serde_json::json;

use super::environments::{BASE, DEMO, FILE, SECTION, staged};
use crate::coolify::Coolify;

const PROMOTE: &str = "promote staging production";

#[test]
fn only_a_version_that_runs_healthy_is_copied_and_nothing_else_changes() {
    let project = staged();
    let written = project.read(FILE);
    let withheld = |why: &str| {
        project.run(PROMOTE).exits(3).says("vars.release stays 2.0.0, and not 2.1.0").says(why);
        assert_eq!(project.read(FILE), written);
    };
    withheld("`try` has never been applied");
    project.run("-e staging apply --yes --var release=2.0.9").exits(0);
    withheld("does not run what its files declare");
    project.run("-e staging apply --yes").exits(0);
    project.knob("crash", json!({ "name": "demo-staging-try-web" }));
    withheld("apps.web is exited");
    project.run("-e staging apply --yes").exits(0);

    project.sandbox.clear_requests();
    project
        .run(PROMOTE)
        .exits(0)
        .says("platform.yaml: vars.release 2.0.0 → 2.1.0 (healthy in staging, released 0m ago)");
    assert_eq!(
        (project.read(FILE), project.sandbox.writes().len()),
        (written.replacen("2.0.0", "2.1.0", 1), 0)
    );
    project.run(PROMOTE).exits(0).says("Nothing to promote");
}

#[test]
fn a_file_keeps_its_encoding_quotes_and_repositories() {
    let project = staged();
    let org = format!(
        "{DEMO}vars: {{ registry: prod }}\napps:\n  api: {{ image: \"${{vars.registry}}/api:1.9\" }} # é 1.9\n  cron: {{ image: prod/cron:7 }}\n"
    );
    let overrides = "vars: { registry: stg }, apps: { api: { image: '${vars.registry}/api:1.10' }, cron: { image: stg/cron:8 },";
    let org = org.replace("apps: { web", &format!("{overrides} web")).replace('\n', "\r\n");
    let utf16 =
        |text: &str| Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes));
    project.write("orgs/try.yaml", utf16(&org));
    project.remove(FILE);
    let mut platform: serde_json::Value = serde_saphyr::from_str(&format!("{BASE}{SECTION}")).unwrap();
    platform["vars"]["release"] = json!(2);
    project.write("platform.json", format!("{platform:#}"));
    project.run("-e staging apply --yes").exits(0);
    project.run(PROMOTE).exits(0);
    let promoted = utf16(&org.replace("api:1.9", "api:1.10").replace("prod/cron:7", "prod/cron:8"));
    assert_eq!(std::fs::read(project.path().join("orgs/try.yaml")).unwrap(), promoted);
    platform["vars"]["release"] = json!("2.1.0");
    assert_eq!(project.read("platform.json"), format!("{platform:#}"));
}

#[test]
fn a_promotion_to_one_environment_does_not_change_the_default() {
    let project = staged();
    project.write(FILE, project.read(FILE) + "  preview: { domain: demo-pre.example }\n");
    project.run("-e staging apply --yes").exits(0);
    project.run("promote staging preview").exits(3).says("`production` has the same value");
    project.edit(FILE, "demo-pre.example", "demo-pre.example, vars: { release: '2.0.0' }");
    project.run("promote staging preview").exits(0);
    assert!(project.read(FILE).contains("{ release: '2.1.0' }") && project.read(FILE).starts_with(BASE));
}

#[test]
fn a_branch_is_not_promoted_and_a_template_says_whom_it_changes() {
    let project = staged();
    project.write(
        "template.yaml",
        "apps:\n  a: { git: { repository: a/a, ref: v1.0 } }\n  b: { git: { repository: a/b, ref: main } }\n",
    );
    project.edit(
        "orgs/try.yaml",
        "web: { env: [MODE=trial] }",
        "a: { git: { ref: v1.1 } }, b: { git: { ref: fix/ABC-1.2 } }",
    );
    project.run("-e staging apply --yes").exits(0);
    let said = project.run(PROMOTE).exits(0).stdout;
    assert_eq!(
        said,
        "template.yaml: apps.a.git.ref v1.0 → v1.1 (healthy in staging, released 0m ago)\n  It also holds for acme.\n"
    );
}
