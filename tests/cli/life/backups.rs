use serde_json::{Value, json};

use super::{ORG, commands, dumps, kill_during, running, tenant, timeless, written};
use crate::coolify::{Coolify, FILE, assert_has, platform};
use crate::support::Project;

const RESTORE: &str = "restore acme main --yes --allow-data-loss";

/// The variables of each command that fetched a dump.
fn fetches(project: &Project) -> Vec<Value> {
    commands(project).into_iter().filter(|run| run["image"].as_str().unwrap().starts_with("alpine")).collect()
}

fn fetched(project: &Project, dump: &Value) -> bool {
    fetches(project).last().unwrap()["env"]["DUMP_URL"]
        .as_str()
        .unwrap()
        .contains(dump["file"].as_str().unwrap())
}

#[test]
fn a_database_has_a_daily_backup_unless_it_says_otherwise_or_has_its_own() {
    let databases = "databases:
  main: { engine: postgres }
  docs: { engine: mongodb }
  cache: { engine: redis }
  scratch: { engine: mysql, backup: false }
";
    let project = Project::new(&[(FILE, &platform(databases))]);
    let mut steps = project.converge().steps();
    steps.retain(|step| step.contains("backup"));
    assert_eq!(steps, ["create platform/coolify.backup/docs", "create platform/coolify.backup/main"]);
    let schedules = project.below("database/main", "backups");
    assert_has(&schedules[0], json!({ "frequency": "daily", "database_backup_retention_days_locally": 7 }));
    insta::assert_snapshot!(timeless(&project.run("backup platform").exits(0)));
    project.run("backup platform scratch").exits(1).says("has no backups");

    let route = format!("{}/backups", project.route("database/scratch"));
    project.api("POST", &route, Some(json!({ "frequency": "hourly", "save_s3": false })));
    project.edit(FILE, ", backup: false", "");
    assert_eq!(project.converge().steps(), [""; 0]);
    project.run("backup platform scratch").exits(0);
}

#[test]
fn a_dump_that_does_not_reach_its_storage_is_a_failure() {
    let project = tenant();
    project.knob("fail_dumps", json!({ "at": "upload" }));
    project.run("backup acme main").exits(1).says("it did not reach its storage");
    project.knob("fail_dumps", json!({ "at": "dump" }));
    project.run("backup acme").exits(1).says("No space left");
    insta::assert_snapshot!(timeless(&project.run("backups acme").exits(0)));

    project.run("destroy acme --yes --allow-data-loss").exits(1).says("nothing was lost");
    assert_eq!(project.list("/databases").len(), 1);
    project.knob("fail_dumps", json!({}));
    project.sandbox.clear_requests();
    project.run("destroy acme --yes --allow-data-loss").exits(0).says("in its storage");
    assert_eq!(
        written(&project, &["/databases/"]),
        written(&project, &["/backups/"]),
        "the dump comes first"
    );
}

#[test]
fn a_restore_stops_the_users_dumps_loads_grants_and_starts_them() {
    let project = tenant();
    let wanted = dumps(&project, "acme").remove(0);
    project.run("restore acme main --yes").exits(4).says("--allow-data-loss");
    project.run("restore acme main --at 2020-01-01 --yes").exits(1).says("has no dump of 2020-01-01");
    project.run("restore acme main --at yesterday").exits(1).says("write a time in UTC");
    project.sandbox.clear_requests();
    insta::assert_snapshot!(timeless(&project.run(RESTORE).exits(0)));
    project.assert_converged();
    assert!(fetched(&project, &wanted));
    let secret = project.list("/s3-storages")[0]["secret"].as_str().unwrap().to_owned();
    assert!(!json!(commands(&project)).to_string().contains(&secret), "no container gets the storage's key");
    assert!(commands(&project).last().unwrap()["env"]["SQL"].as_str().unwrap().contains("TO runtime"));
    for key in ["web", "worker"] {
        let stop = written(&project, &[&project.id(&format!("acme/coolify.app/{key}")), "/stop"]);
        assert!(stop < written(&project, &["/backups/"]) && running(&project, key).is_string());
    }

    // The dump that the restore took first is there to be asked for, and is not the latest.
    let undo = dumps(&project, "acme").remove(0);
    assert_eq!(undo["before_restore"], true);
    project.run(RESTORE).exits(0);
    assert!(fetched(&project, &wanted));
    let file = undo["file"].as_str().unwrap();
    project.run(&format!("{RESTORE} --file {file}")).exits(0);
    assert!(fetched(&project, &undo));

    project.append(ORG, "protect: true");
    project.converge();
    project.run(RESTORE).exits(4).says("protected");
}

#[test]
fn one_orgs_dump_goes_into_another_even_from_the_server() {
    let org = "databases: { main: { engine: mariadb }, other: { engine: postgres } }";
    let project = Project::new(&[(FILE, &platform("")), (ORG, org), ("orgs/demo.yaml", org)]);
    project.converge();
    let dump = project.run("backup acme main --format json").exits(0).json()["backups"][0].clone();
    project.run("restore demo main --yes --allow-data-loss").exits(1).says("has no dump");
    project.run("restore demo other --from acme/main --yes").exits(1).says("does not fit postgres");
    let at = &dump["at"].as_str().unwrap()[..16];
    project.run(&format!("restore demo main --from acme --at {at}Z --yes --allow-data-loss")).exits(0);
    let [fetch, load] = &commands(&project)[..] else { panic!("not two commands") };
    let source = fetch["env"]["DUMP_FILE"]
        .as_str()
        .unwrap()
        .replace("/dumps", fetch["mounts"]["/dumps"].as_str().unwrap());
    assert_eq!(source, dump["file"]);
    assert_eq!(load["env"]["DB_HOST"], project.id("demo/coolify.database/main"));
    assert_eq!(load["mounts"], json!({ "/staging": fetch["mounts"]["/staging"] }));
}

#[test]
fn after_a_kill_nothing_starts_until_the_restore_has_ended() {
    for rerun in [RESTORE, "apply --yes"] {
        let project = tenant();
        kill_during(&project, RESTORE, "DROP SCHEMA");
        project.run("status acme").exits(0).says("restoring");
        project.run("restart acme web --yes").exits(1).says("is not finished");
        assert_eq!(running(&project, "web"), Value::Null);
        let before = (commands(&project).len(), dumps(&project, "acme").len());
        project.knob("release_tasks", json!({}));
        project.run(rerun).exits(0);
        assert_eq!((commands(&project).len(), dumps(&project, "acme").len()), before);
        assert!(running(&project, "web").is_string());
        project.assert_converged();
    }
}

#[test]
fn a_failed_restore_says_whether_the_data_was_touched() {
    let project = tenant();
    let fail = |containing: &str, output: &str| {
        project.knob("pass_tasks", json!({}));
        project.knob(
            "fail_tasks",
            json!({ "containing": containing, "output": format!("{output}\norgform: exit 1") }),
        );
    };
    fail("wget", "404 Not Found");
    project.run(RESTORE).exits(1).says("404 Not Found").says("the data is as it was");
    project.assert_converged();

    fail("DROP SCHEMA", "pg_restore: error: could not read from input file");
    project.run(RESTORE).exits(1).says("the data is as it was");
    project.converge();

    fail("DROP SCHEMA", "orgform: changing data\nERROR: out of memory");
    project.run(RESTORE).exits(1).says("may be restored in part");
    project.run("apply --yes").exits(1);
    assert_eq!(running(&project, "web"), Value::Null);
    project.knob("pass_tasks", json!({}));
    project.converge();
    assert!(running(&project, "web").is_string());
}
