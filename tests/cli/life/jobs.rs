use serde_json::json;

use super::{ORG, commands, dumps, kill_during, migrations, release, running, tenant, timeless, written};
use crate::coolify::{Coolify, FILE, assert_has, platform};
use crate::support::{Folder, Project, Run, eventually};

const OLD: &str = "demo/app:2.0.0";
const NEW: &str = "demo/app:2.1.0";

#[test]
fn a_job_runs_once_for_each_code_and_command_and_before_its_apps() {
    let project = tenant();
    let run = commands(&project).pop().unwrap();
    let (url, session) =
        (project.output("acme", "databases.main.url"), project.output("acme", "secrets.session"));
    assert_has(&run["env"], json!({ "DATABASE_URL": url, "SESSION": session }));
    let worker = project.container("acme-worker");
    assert_eq!(worker["options"]["custom_docker_run_options"], "--entrypoint \"bin/worker\"");

    release(&project, "2.1.0");
    project.sandbox.clear_requests();
    project.converge();
    let [web, worker] = ["web", "worker"].map(|key| project.id(&format!("acme/coolify.app/{key}")));
    let order =
        [&["/backups/"][..], &["/execute"], &[&web], &[&worker]].map(|parts| written(&project, parts));
    assert!(order.is_sorted(), "{order:?}");
    assert_eq!(project.list("/applications").len(), 3, "the job's container is gone");

    // Neither a new variable nor code that it has run in is a reason to run again.
    project.edit(ORG, "      SESSION:", "      MODE: new\n      SESSION:");
    project.converge();
    release(&project, "2.0.0");
    project.converge();
    project.run("rotate acme secrets.session --yes").exits(0);
    assert_eq!((migrations(&project), dumps(&project, "acme").len()), (vec![OLD.into(), NEW.into()], 2));

    project.run("run acme jobs.migrate --yes").exits(0);
    assert_eq!(migrations(&project), [OLD, NEW, OLD]);
    project.run("run acme migrate --var release=1.0.0 --yes").exits(1).says("last ran in demo/app:2.0.0");
    project.run("run acme jobs.migrat --yes").exits(1).says("did you mean `jobs.migrate`");
    project.edit(ORG, "bin/migrate", "bin/migrate --all");
    assert_eq!(project.converge().steps(), ["run acme/coolify.job/migrate"]);
}

#[test]
fn a_failure_shows_its_last_lines_and_nothing_can_deploy_the_new_code() {
    let project = tenant();
    let output = format!(
        "signing in with {}\nERROR: column \"vat\" already exists\norgform: exit 3",
        project.output("acme", "secrets.session")
    );
    project.knob("fail_tasks", json!({ "containing": "bin/migrate", "output": output }));
    release(&project, "2.1.0");
    let failed = project.run("apply --yes").exits(1);
    insta::assert_snapshot!(failed.stdout);
    project.run("restart acme --yes").exits(0);
    assert_eq!([running(&project, "web"), running(&project, "worker")], [OLD; 2]);
    assert_eq!(project.list("/applications").len(), 3);

    project.knob("pass_tasks", json!({}));
    project.run("run acme jobs.migrate --yes").exits(0);
    project.converge();
    assert_eq!(
        (migrations(&project), running(&project, "worker")),
        (vec![OLD.into(), NEW.into(), NEW.into()], NEW.into())
    );
}

#[test]
fn a_job_does_not_run_without_its_dump() {
    let project = tenant();
    project.knob("fail_dumps", json!({ "at": "upload" }));
    release(&project, "2.1.0");
    project.run("apply --yes").exits(1).says("it did not reach its storage");
    assert_eq!((migrations(&project), running(&project, "web")), (vec![OLD.into()], OLD.into()));
    assert_eq!(project.list("/applications").len(), 3);
}

#[test]
fn after_a_kill_the_run_that_is_going_is_waited_for() {
    for (next, expected) in [("2.1.0", vec![OLD, NEW]), ("2.2.0", vec![OLD, NEW, "demo/app:2.2.0"])] {
        let project = tenant();
        release(&project, "2.1.0");
        kill_during(&project, "apply --yes", "bin/migrate");
        release(&project, next);
        project.sandbox.clear_requests();
        let rerun = project.spawn("apply --yes");
        let polls = || {
            project
                .sandbox
                .requests()
                .iter()
                .filter(|it| it["path"].to_string().contains("/executions"))
                .count()
        };
        eventually("polls of the run", || (polls() >= 4).then_some(()));
        assert_eq!(project.sandbox.writes(), Vec::<String>::new(), "nothing is started or stopped beside it");
        project.knob("release_tasks", json!({}));
        Run::from(rerun.wait_with_output().unwrap()).exits(0);
        assert_eq!(migrations(&project), expected);
        project.assert_converged();
    }
}

#[test]
fn a_release_of_code_alone_migrates_and_a_rollback_does_not() {
    let project = tenant();
    let released = project.run("apply acme --code-only --var release=2.1.0 --yes --format json").exits(0);
    assert_eq!(released.steps().first().unwrap(), "run acme/coolify.job/migrate");
    assert_eq!(released.step("acme/coolify.app/web")["after"], json!(["acme/coolify.job/migrate"]));
    insta::assert_snapshot!(timeless(&project.run("rollback acme --yes").exits(0)));
    project.run("rollback acme --image web=1.9.0 --yes").exits(0);
    project.run("apply acme --var release=2.1.0 --yes").exits(0);
    assert_eq!(migrations(&project), [OLD, NEW]);

    project.edit(ORG, "jobs:\n", "jobs:\n  seed: { app: web, command: bin/seed }\n");
    project.run("apply acme --code-only --yes").exits(1).says("has never run jobs.seed");
}

#[test]
fn a_job_builds_its_apps_commit_and_is_stopped_at_its_timeout() {
    let sections = "apps:
  web: { git: { repository: demo/app, commit: abc1234 }, build_env: { NODE: '22' }, after: [jobs.migrate] }
jobs:
  migrate: { app: web, command: bin/migrate, timeout: 1s }
";
    let project = Project::new(&[(FILE, &platform(sections))]);
    project.knob("hold_tasks", json!({}));
    project.run("apply --yes").exits(1).says("was stopped after its timeout of 1 s");
    assert_eq!(project.list("/applications").len(), 0);
    project.run("status").exits(0).says("it has not ended well");
    project.knob("release_tasks", json!({}));
    project.converge();
    assert_eq!(migrations(&project), ["abc1234"; 2]);
}

#[test]
fn mistakes_are_found_in_the_file() {
    let sections = "lifecycle: suspended
suspended: { redirect: 'billing.example/${secrets.a}' }
databases: { main: { engine: postgres, backup: false }, cache: { engine: redis } }
apps:
  web: { git: { repository: demo/app }, after: [jobs.migrat, migrate] }
  api: { git: { repository: demo/api }, command: serve }
  one: { image: 'one:1', after: [jobs.loop] }
jobs:
  migrate: { app: web, command: bin/migrate, backup: [main, cache, mian] }
  loop: { app: one, command: 'psql ${databases.main.url}', after: [apps.one] }
  both: { app: one, image: 'one:1', command: ' ' }
";
    insta::assert_snapshot!(Folder::new(&[(FILE, &platform(sections))]).run("validate").exits(1).stderr);
}
