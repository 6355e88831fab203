//! A move to another server, killed at each of its writes, and then finished or taken back.

use serde_json::json;

use super::Mishap;
use crate::servers::{ACME, OLD_COPY, keep_writing, server_of};
use crate::support::Project;
use crate::support::sweep::{Moment, in_order, judge, quick, try_all};

const TENANTS: usize = 60;
const SERVERS: [&str; 3] = ["fsn-1", "fsn-2", "fsn-3"];

fn empty() -> Project {
    Project::new(&[("platform.yaml", "version: 1\nname: demo\n")])
}

/// `acme` sorts first, and the others follow it round the pool.
fn others() -> impl Iterator<Item = (String, &'static str)> {
    (1..TENANTS).map(|number| (format!("t{number:02}"), SERVERS[number % 3]))
}

#[test]
fn each_of_sixty_hosts_answers_from_its_server_whichever_write_of_a_move_is_killed() {
    let project = quick(Project::fixture("servers"));
    for (slug, _) in others() {
        project.write(
            &format!("orgs/{slug}.yaml"),
            "pool: eu\nnetwork: shared\napps: { web: { image: 'demo/app:2.0.0', hosts: ['@'] } }",
        );
    }
    project.converge();
    keep_writing(&project);
    project.append(ACME, "server: fsn-2");
    let (start, apply) = (Moment::of(&project), in_order("apply acme --yes"));
    project.sandbox.clear_requests();
    project.run(&apply).exits(0);
    let writes = project.sandbox.writes().len();
    project.assert_converged();
    let attempt = |project: &Project, write: usize| {
        start.restore(project);
        let hit = Mishap::KilledAfter.befall(project, &apply, write);
        let rerun = project.run("apply acme --yes");
        let hosts = others().chain([("acme".to_owned(), "fsn-2")]);
        let astray = Vec::from_iter(
            hosts.filter(|(slug, server)| server_of(project, &format!("{slug}.demo.example")) != *server),
        );
        let rows = project.sandbox.control("coolify/rows", json!({ "name": "demo-acme-web" }));
        match !hit.is_null()
            && rerun.code == 0
            && astray.is_empty()
            && rows["held"] == json!([rows["written"]])
        {
            true => Ok(()),
            false => Err(format!("killed at {write}, {}: {astray:?} {rows}\n{}", hit["path"], rerun.all())),
        }
    };
    try_all("move", (0..writes).collect(), empty, attempt);
}

/// `ORGFORM_SWEEP` makes it try every write, and not every fifth.
#[test]
fn a_move_that_is_killed_can_be_taken_back_until_its_hosts_switch() {
    let project = quick(Project::fixture("servers"));
    project.converge();
    keep_writing(&project);
    let before = project.sandbox.census();
    project.append(ACME, "server: fsn-2");
    let (start, apply) = (Moment::of(&project), in_order("apply --yes"));
    project.sandbox.clear_requests();
    project.run(&apply).exits(0);
    let writes = project.sandbox.writes();
    let switch = writes.iter().position(|write| write["path"].to_string().contains("dns_records")).unwrap();
    let attempt = |project: &Project, write: usize| {
        start.restore(project);
        let at = format!("killed at {write}, {}", Mishap::KilledAfter.befall(project, &apply, write)["path"]);
        project.edit(ACME, "server: fsn-2", "server: fsn-1");
        let back = project.run("apply --yes");
        if write >= switch {
            back.exits(3).says("finish the move of");
            return Ok(());
        } else if back.code != 0 {
            return Err(format!("{at}: {}", back.all()));
        }
        assert_eq!(server_of(project, "acme.demo.example"), "fsn-1", "{at}");
        let rows = project.sandbox.control("coolify/rows", json!({ "name": "demo-acme-web" }));
        assert_eq!(rows["held"], json!([rows["by_server"]["fsn-1"]]), "{at}");
        let clear = format!("apply --yes --allow-data-loss={}", OLD_COPY.replace("fsn-1", "fsn-2"));
        judge(project, &project.run(&clear), &before, "plan").map_err(|wrong| format!("{at}: {wrong}"))
    };
    let stride = if std::env::var_os("ORGFORM_SWEEP").is_some() { 1 } else { 5 };
    try_all("move taken back", (0..switch).step_by(stride).chain([switch]).collect(), empty, attempt);
}
