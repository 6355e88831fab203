use serde_json::{Value, json};

use super::{ACME, OLD_COPY, assert_no_row_is_lost, fixture, keep_writing, server_of};
use crate::coolify::Coolify;
use crate::life::{commands, migrations};
use crate::support::Project;

const HOST: &str = "acme.demo.example";

/// The fixture, applied after `edit`, with its app writing and its file asking for another server.
fn about_to_move(edit: impl FnOnce(&Project)) -> Project {
    let project = fixture();
    edit(&project);
    project.reseed();
    project.converge();
    keep_writing(&project);
    project.append(ACME, "server: fsn-2");
    project.sandbox.clear_requests();
    project
}

fn statuses(project: &Project, list: &str) -> Vec<String> {
    let line =
        |row: &Value| format!("{} {:.6}", row["name"].as_str().unwrap(), row["status"].as_str().unwrap());
    let mut lines = Vec::from_iter(project.list(list).iter().map(line).filter(|line| line.contains("acme")));
    lines.sort();
    lines
}

#[test]
fn a_move_loses_no_row_and_keeps_the_old_copy_until_it_is_named() {
    let project = about_to_move(|project| {
        project.edit(ACME, "engine: postgres", "engine: postgres\n    runtime_role: true");
        project.edit(ACME, "main.url}\" }", "main.runtime_url}\" }\n    after: [jobs.migrate]");
        project.append(ACME, "protect: true\njobs: { migrate: { app: web, command: bin/migrate } }");
    });
    let plan = project.run("plan").exits(2).stdout;
    insta::with_settings!({ filters => vec![(r"\bc[0-9a-f]{23}\b", "ID"), (r"[0-9a-f-]{36}\.cfargo", "TUNNEL.cfargo"), (r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", "TUNNEL"), (r"(?m)^Digest.*", "")] }, {
        insta::assert_snapshot!(plan);
    });
    project.run("apply --yes").exits(0);
    assert_eq!(server_of(&project, HOST), "fsn-2");
    assert_no_row_is_lost(&project);
    assert_eq!(migrations(&project).len(), 1, "the copy has had its migration");
    assert_eq!(statuses(&project, "/databases"), ["demo-acme-main runnin", "demo-acme-main-old-copy exited"]);
    assert_eq!(statuses(&project, "/applications"), ["demo-acme-web runnin"]);

    let deletion = format!("apply acme --allow-data-loss={OLD_COPY}");
    project.run("plan").exits(0).says(&deletion);
    project.run("status acme").exits(0).says("a move has left it");
    project.run("status --live").exits(0);
    project.run("backup acme").exits(0);
    project.converge();
    project.run(&format!("{deletion} --yes")).exits(4).says("its scope is protected");
    project.edit(ACME, "server: fsn-2", "server: fsn-1");
    project.run("apply --yes").exits(0);
    assert_no_row_is_lost(&project);
    project.edit(ACME, "server: fsn-1", "server: fsn-3");
    project.run("plan").exits(3).says("`fsn-1` still has an earlier copy of `databases.main`");

    project.edit(ACME, "server: fsn-3", "server: fsn-1");
    project.edit(ACME, "protect: true", "protect: false");
    project
        .run(&format!("{deletion} --allow-data-loss={} --yes", OLD_COPY.replace("fsn-1", "fsn-2")))
        .exits(0);
    assert_eq!(statuses(&project, "/databases"), ["demo-acme-main runnin"]);
    assert_eq!(statuses(&project, "/services"), ["demo-acme network runnin"]);
    assert_no_row_is_lost(&project);
    project.assert_converged();
}

#[test]
fn what_cannot_be_carried_blocks_the_org_before_any_write() {
    let project = about_to_move(|project| {
        project.edit(ACME, "databases:", "databases:\n  cache: { engine: redis }\n  logs: { engine: mysql }");
        project.edit(ACME, "port: 3000", "port: 3000\n    volumes: { uploads: /uploads }");
    });
    let blocked = project.run("apply --yes --allow-data-loss").exits(3);
    insta::assert_snapshot!(blocked.stdout);
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());

    project.append(ACME, "leave_behind: [databases.cache, databases.logs, apps.web]");
    project.knob("set_server", json!({ "name": "fsn-1", "delete_unused_volumes": true }));
    project.run("apply --yes").exits(3).says("deletes unused volumes");
    project.knob("set_server", json!({ "name": "fsn-1", "delete_unused_volumes": false }));
    project.knob("set_server", json!({ "name": "fsn-2", "usable": false }));
    project.run("apply acme --yes").exits(3).says("Coolify cannot use the server `fsn-2`");
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());

    project.knob("set_server", json!({ "name": "fsn-2", "usable": true }));
    project.run("apply --yes").exits(0).says("carries no data of apps.web, databases.cache, databases.logs");
    assert_no_row_is_lost(&project);
    assert_eq!(
        statuses(&project, "/applications"),
        ["demo-acme-web runnin", "demo-acme-web-old-copy exited"]
    );
    project.destroy();
    assert_eq!(project.sandbox.census().iter().filter(|line| !line.starts_with("zone ")).count(), 0);
}

#[test]
fn a_copy_that_fails_in_rehearsal_stops_nothing() {
    let project = about_to_move(|_| ());
    project.sandbox.control("watch", json!([{ "host": HOST }]));
    project.knob(
        "fail_tasks",
        json!({ "containing": "load_dump", "output": "ERROR: role \"audit\" does not exist" }),
    );
    project.run("apply --yes").exits(1).says("role \"audit\" does not exist").says("nothing was stopped");
    assert_eq!(Vec::from_iter(project.sandbox.watched()[0].as_object().unwrap().keys()), ["200"]);
    project.run("restart acme --yes").exits(1).says("the move of `acme` to another server is not finished");
    project.edit(ACME, "server: fsn-2", "server: fsn-3");
    project.run("apply --yes").exits(3).says("is half way from `fsn-1` to `fsn-2`");
    project.edit(ACME, "server: fsn-3", "server: fsn-2");
    project.knob("pass_tasks", json!({}));
    project.run("apply --yes").exits(0);
    assert_no_row_is_lost(&project);
}

#[test]
fn an_app_that_fails_its_check_gets_no_visitor_and_the_move_can_be_taken_back() {
    let project = about_to_move(|_| ());
    project.knob("fail_tasks", json!({ "containing": "VERIFY_URL", "output": "it answers HTTP 500" }));
    project.run("apply --yes").exits(1).says("it answers HTTP 500").says("no host was switched");
    assert_eq!(server_of(&project, HOST), 503);
    let check = commands(&project).pop().unwrap();
    assert_eq!(check["env"]["VERIFY_URL"], "http://demo-acme-web:3000/up");
    project.edit(ACME, "server: fsn-2", "server: fsn-1");
    project.run("apply --yes").exits(0);
    assert_eq!(server_of(&project, HOST), "fsn-1");
    project.run("plan").exits(0).says("databases.main@fsn-2");
}

#[test]
fn guarded_and_custom_hosts_follow_and_are_never_open() {
    let project = fixture();
    project.edit(
        ACME,
        "hosts: [\"@\"]\n    verify: { path: /up }",
        "hosts: ['@', books.acme.internal]\n    access: { domains: [acme.example] }",
    );
    project.append(ACME, "custom_hosts: [books.acme.internal]");
    crate::edge::customer_acts(&project);
    project.run("apply --yes").exits(3);
    project.converge();
    let hosts = [HOST, "books.acme.internal"];
    project.sandbox.control("watch", json!(hosts.map(|host| json!({ "host": host }))));
    for (from, to) in [("pool: eu", "server: fsn-2"), ("server: fsn-2", "server: fsn-1")] {
        project.edit(ACME, from, to);
        project.run("apply --yes").exits(0);
        assert_eq!(hosts.map(|host| server_of(&project, host)), [&to[8..]; 2]);
        project.assert_converged();
    }
    assert!(project.sandbox.watched().iter().all(|seen| seen.get("200").is_none()));
}

#[test]
fn an_archived_org_moves_and_stays_stopped() {
    let project = about_to_move(|_| ());
    project.edit(ACME, "server: fsn-2", "lifecycle: archived");
    project.converge();
    project.append(ACME, "server: fsn-2");
    project.run("apply --yes").exits(0);
    assert_eq!(statuses(&project, "/databases"), ["demo-acme-main exited", "demo-acme-main-old-copy exited"]);
    project.edit(ACME, "archived", "active");
    project.converge();
    assert_no_row_is_lost(&project);
}

#[test]
fn an_org_leaves_a_dead_server_by_its_last_dump() {
    let project = about_to_move(|_| ());
    project.run("backup acme").exits(0);
    project.knob("set_server", json!({ "name": "fsn-1", "usable": false }));
    project.run("apply acme --yes").exits(3).says("`orgform restore`");
    project.append(ACME, "leave_behind: [databases.main]");
    project.run("apply acme --yes").exits(0);
    project.run("backups acme").exits(0).says("offsite");
    project.run("restore acme main --yes --allow-data-loss").exits(0);
    assert_eq!(server_of(&project, HOST), "fsn-2");
}

#[test]
fn a_rollout_that_fails_in_a_move_leaves_the_move_to_the_next_apply() {
    let project = about_to_move(|project| {
        project.append("platform.yaml", "rollout: { on_failure: rollback, waves: [{ batch: 1 }] }")
    });
    project.edit(ACME, "2.0.0", "2.1.0");
    project.knob("fail_deploys", json!({ "name": "demo-acme-web" }));
    project.run("apply --yes").exits(1);
    project.run("apply --yes").exits(0);
    assert_eq!(server_of(&project, HOST), "fsn-2");
    assert_no_row_is_lost(&project);
}
