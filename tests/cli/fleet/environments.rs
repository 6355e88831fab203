use serde_json::{Value, json};

use crate::coolify::Coolify;
use crate::support::{Folder, Project};

pub const FILE: &str = "platform.yaml";
pub const BASE: &str = "version: 1
name: demo
domain: demo.example
vars: { release: 2.0.0 }  # What production runs.
coolify: { url: 'https://coolify.demo.example', server: main }
";
pub const SECTION: &str = "environments:
  production: {}
  staging:
    domain: demo-stg.example
    coolify: { server: staging }
    vars: { release: 2.1.0 }
";
const TEMPLATE: &str = "apps:
  web:
    image: demo/app:${platform.vars.release}
    port: 80
    hosts: ['@']
    env: { MODE: live, KEPT: yes }
";
pub const DEMO: &str = "extends: ../template.yaml
environments:
  production:
  staging: { apps: { web: { env: [MODE=trial] } } }
";

fn folder() -> Folder {
    Folder::new(&[
        (FILE, &format!("{BASE}{SECTION}")),
        ("template.yaml", TEMPLATE),
        ("orgs/acme.yaml", "extends: ../template.yaml\n"),
        ("orgs/try.yaml", DEMO),
    ])
}

pub fn staged() -> Project {
    crate::support::sweep::quick(Project::serve(folder(), &[]))
}

#[test]
fn adding_the_section_moves_nothing_and_each_environment_has_its_own() {
    let mut project = staged();
    project.write(FILE, BASE);
    project.write("orgs/try.yaml", "extends: ../template.yaml\n");
    project.converge();
    project.run("-e staging plan").exits(1).says("has no `environments`");
    project.write(FILE, format!("{BASE}{SECTION}"));
    project.write("orgs/try.yaml", DEMO);
    assert_eq!(project.run("plan").exits(0).stdout, "demo (production)\n\nPlan (sandbox): no changes.\n");
    project
        .run("validate")
        .exits(0)
        .says("Valid in production: the platform and 2 orgs")
        .says("in staging: the platform and 1 org");

    let before = project.state("try");
    project
        .run("-e staging plan --format markdown --out plan.json")
        .exits(2)
        .says("### demo (staging): Plan");
    project.run("-e production apply --plan plan.json").exits(1).says("disagree about `environment`");
    let applied = project.run("apply --plan plan.json --format json").exits(0).json();
    assert_eq!((&applied["project"], &applied["environment"]), (&json!("demo"), &json!("staging")));
    let container = project.container("staging-try-web");
    assert_eq!(
        [&container["image_or_commit"], &container["env"]["MODE"], &container["env"]["KEPT"]],
        ["demo/app:2.1.0", "trial", "yes"]
    );
    assert_eq!(project.state("try"), before);
    assert!(project.path().join(".orgform/sandbox/environments/staging/state/orgs/try.json").exists());
    project.assert_converged();

    project.env.push(("ORGFORM_ENV".into(), "staging".into()));
    assert_eq!(project.output("try", "apps.web.url"), "https://try.demo-stg.example");
    project.run("apply acme").exits(1).says("`acme` is not in the environment `staging`");
    project.run("rollback try").exits(1).says("`orgform -e staging releases try`");
    project.run("plan -e stagin").exits(1).says("did you mean `staging`");
    project.destroy();
    project.env[0].1.clear();
    project.assert_converged();
}

#[test]
fn another_order_does_not_hand_productions_state_to_staging() {
    let project = staged();
    project.converge();
    project.edit(FILE, "  production: {}\n", "");
    project.write(FILE, project.read(FILE) + "  production: {}\n");
    project.sandbox.clear_requests();
    project.run("apply --yes").exits(1).says("belongs to the environment `production`, not `staging`");
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
}

#[test]
fn what_two_environments_would_share_is_refused() {
    let both = "environments: [production, staging]\n";
    let zitadel = "zitadel: { url: 'https://auth.demo.example' }\n";
    let cases = [
        (vec![("  staging:\n", "  staging:\n    name: demo\n".to_owned())], String::new()),
        (vec![("    domain: demo-stg.example\n", String::new())], String::new()),
        (
            vec![
                ("  staging:\n", "  staging:\n    state: s3://b/p/\n".to_owned()),
                ("vars:", "state: s3://b/p\nvars:".to_owned()),
            ],
            String::new(),
        ),
        (vec![("vars:", format!("{zitadel}vars:"))], format!("{both}title: Same\nauth: {{}}\n")),
        (
            vec![("{ server: staging }", "{}".to_owned())],
            format!("{both}apps: {{ smtp: {{ image: 'a:1', ports: ['25:25'] }} }}\n"),
        ),
        (vec![], "apps: { try-web: { image: 'a:1' } }\n".to_owned()),
        (vec![], "environments: [prodution]\n".to_owned()),
        (vec![], "environments: { staging: { titel: A } }\n".to_owned()),
        (vec![("production: {}", "production: yes".to_owned())], String::new()),
    ];
    let mut said = String::new();
    for (edits, org) in cases {
        let folder = folder();
        edits.iter().for_each(|(from, to)| folder.edit(FILE, from, to));
        folder.write("orgs/staging.yaml", if org.is_empty() { "{}" } else { &org });
        let errors = folder.run("validate --format json").exits(1).json()["errors"].clone();
        said += &format!(
            "{}:{} {}\n    {}\n",
            errors[0]["file"], errors[0]["line"], errors[0]["message"], errors[0]["hint"]
        );
    }
    insta::assert_snapshot!(said.replace('"', ""));
}

#[test]
fn an_error_in_one_environment_stops_no_work_in_another() {
    let project = staged();
    project.edit("orgs/try.yaml", "env: [MODE=trial]", "prot: 1");
    project.converge();
    project.run("validate").exits(1).says("the environment `staging` is not valid");
}

#[test]
fn a_dump_of_production_is_restored_into_staging() {
    let project = staged();
    project.write(
        "template.yaml",
        format!("{TEMPLATE}databases: {{ main: {{ engine: postgres, backup: {{ storage: far }} }} }}"),
    );
    project.reseed();
    project.converge();
    project.run("-e staging apply --yes").exits(0);
    let dump = project.run("backup acme --format json").exits(0).json()["backups"][0]["file"].clone();
    let before = project.state("acme");
    project
        .run("-e staging restore try main --from production:acme --yes --allow-data-loss")
        .exits(0)
        .says("demo (staging)");
    let commands = crate::life::commands(&project);
    assert!(commands[0]["env"]["DUMP_URL"].as_str().unwrap().contains(dump.as_str().unwrap()));
    let staging = project.run("-e staging output try databases.main.host").exits(0).stdout;
    assert_eq!(
        (commands[1]["env"]["DB_HOST"].as_str(), project.state("acme")),
        (Some(staging.trim()), before)
    );
}
