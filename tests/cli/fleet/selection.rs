use serde_json::json;

use super::{PLATFORM, fleet};
use crate::coolify::Coolify;
use crate::support::Project;

const TEMPLATE: &str = "labels: { plan: free }
secrets: { session: { generate: 16 } }
databases: { main: { engine: postgres } }
jobs: { migrate: { app: web, command: bin/migrate } }
apps:
  web: { image: 'nginx:1', env: { A: one, SESSION: '${secrets.session}' } }
";

fn labelled() -> Project {
    let project = crate::support::sweep::quick(fleet(PLATFORM, TEMPLATE, &["a", "b", "c"]));
    project.write("orgs/c.yaml", "extends: ../template.yaml\nlabels: { plan: paid, ring: early }\n");
    project.write("orgs/d.yaml", "{}");
    project
}

#[test]
fn one_selector_works_on_every_command_that_takes_scopes() {
    let project = labelled();
    let chosen = |flags: &str| {
        let all = project.run(&format!("status {flags} --format json")).exits(0).json()["scopes"].clone();
        Vec::from_iter(all.as_array().unwrap().iter().map(|it| it["scope"].as_str().unwrap())).join(" ")
    };
    for (flags, scopes) in [
        ("--all", "platform a b c d"),
        ("-l plan=free", "a b"),
        ("-l plan!=free", "c d"),
        ("-l plan!=free -l ring=early", "c"),
        ("-l plan=free,ring!=early --except a", "b"),
        ("--except platform,d", "a b c"),
        ("a c -l plan=free", "a"),
    ] {
        assert_eq!(chosen(flags), scopes, "{flags}");
    }
    let commands =
        ["plan", "apply", "destroy", "status", "graph", "synth", "history", "state list", "state unlock"];
    for command in
        commands.into_iter().chain(["rollback", "restart", "backup", "backups", "rotate x", "run x"])
    {
        project
            .run(&format!("{command} -l plan=gold"))
            .exits(1)
            .says("no org is selected: none fits -l plan=gold");
    }
    project
        .run("destroy -l plna!=paid")
        .exits(1)
        .says("no org has the label `plna`")
        .says("did you mean `plan`");
    project.run("apply --except aa").exits(1).says("there is no scope `aa`");
    project.run("apply -l plan").exits(1).says("KEY=VALUE");
    project.run("restart").exits(1).says("no scope is given");
    project.run("rotate secrets.session").exits(1).says("no scope is given");
    project.run("rollback a --all").exits(1).says("both `a` and --all");
    project.run("rollback a b --to 1").exits(1).says("--to takes only one");
    assert_eq!(project.sandbox.writes().len(), 0);
}

#[test]
fn a_sweep_leaves_out_the_orgs_that_it_does_not_fit() {
    let project = labelled();
    project.converge();
    project.write("orgs/b.yaml", "extends: ../template.yaml\nlifecycle: suspended\n");
    project.converge();
    let steps = |args: &str| project.run(&format!("{args} --yes --format json")).exits(0).steps();
    let before = ["a", "c"].map(|org| project.output(org, "secrets.session"));
    project
        .run("rotate --all secrets.session --batch 1 --yes")
        .exits(0)
        .says("Wave 3 of 3: c")
        .says("left out, since `d` has no key");
    assert!(["a", "c"].iter().all(|org| !before.contains(&project.output(org, "secrets.session"))));
    assert_eq!(steps("restart -l plan=free web"), ["deploy a/coolify.deployment/apps.web"]);
    assert_eq!(steps("restart c,a").len(), 2);
    project.run("run b migrate --yes").exits(1).says("`b` is not active");
    assert_eq!(steps("run -l ring=early migrate"), ["run c/coolify.job/migrate"]);
    project.run("restart a d web --yes").exits(1).says("state holds no app");
    project.run("rotate --all secrets.sesion --yes").exits(1).says("did you mean");

    let taken = project.run("backup --all --except b --format json").exits(0).json();
    assert_eq!(taken["backups"].as_array().unwrap().len(), 2);
    project.run("history -l plan=paid").says("backup c: complete");
    project.knob("fail_dumps", json!({ "at": "dump" }));
    project
        .run("backup c,a --max-failures 0")
        .exits(1)
        .says("the dump of `demo-c-main` failed")
        .says("not started: a");

    // An error in a file hides that org's labels, so it must be left out by name.
    project.write("orgs/c.yaml", "apps: [");
    project.run("restart --all --yes").exits(1).says("orgs/c.yaml");
    assert_eq!(steps("restart --all --except c").len(), 1);
}

#[test]
fn a_plan_folds_alike_orgs_and_a_new_apps_variables_unless_it_is_verbose() {
    let project = labelled();
    project.write("orgs/b.yaml", "extends: ../template.yaml\napps: { web: { port: 81 } }\n");
    insta::assert_snapshot!(project.run("plan").exits(2).stdout);
    let verbose = project.run("plan -v").exits(2).says("create  coolify.env/apps.web.SESSION").stdout;
    assert!(!verbose.contains("<slug>") && !verbose.contains("variables"), "{verbose}");
    project.run("plan --format markdown").says("coolify.env/apps.web.*  (2 variables: A, SESSION)");
    project.converge();
    project.edit("template.yaml", "A: one", "A: one, B: two");
    project.run("plan").says("+ create  coolify.env/apps.web.B\n      value  two");
}
