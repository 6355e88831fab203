use serde_json::json;

use super::{ACME, fixture, server_of};
use crate::coolify::Coolify;
use crate::support::{Folder, Project};

const PLATFORM: &str = "platform.yaml";
const TENANT: &str = "pool: eu\napps: { web: { image: 'demo/app:2.0.0', hosts: ['@'] } }\n";

fn add(project: &Project, slugs: &[&str]) {
    slugs.iter().for_each(|slug| project.write(&format!("orgs/{slug}.yaml"), TENANT));
}

fn servers<const N: usize>(project: &Project, slugs: [&str; N]) -> [serde_json::Value; N] {
    slugs.map(|slug| server_of(project, &format!("{slug}.demo.example")))
}

#[test]
fn a_new_org_goes_to_the_emptiest_server_and_stays() {
    let project = fixture();
    project.write("orgs/pinned.yaml", TENANT.replace("pool: eu", "server: fsn-2"));
    add(&project, &["bolt"]);
    let plan = project.plan().exits(2);
    assert!(plan.step("bolt/coolify.placement/server")["changes"].to_string().contains("fsn-3"));
    project.converge();
    assert_eq!(servers(&project, ["acme", "pinned", "bolt"]), ["fsn-1", "fsn-2", "fsn-3"]);
    assert_eq!(project.cloudflare().each("cfd_tunnel", "name"), ["demo", "demo.fsn-2", "demo.fsn-3"]);
    assert_eq!(project.container("connector-fsn-2")["image_or_commit"], "cloudflare/cloudflared:2026.9.1");

    // Onboarding takes no apply of the platform, and counts the orgs that it does not touch.
    project.run("destroy bolt --yes").exits(0);
    project.remove("orgs/bolt.yaml");
    add(&project, &["zinc"]);
    project.run("apply zinc --yes").exits(0);
    assert_eq!(servers(&project, ["zinc"]), ["fsn-3"]);
    project.run("plan --changed --format json").exits(0).says("zinc");
    project.sandbox.clear_requests();
    project.run("plan zinc acme --changed").exits(0);
    assert_eq!(project.cloudflare().requests(), [""; 0]);

    project.edit(PLATFORM, "[fsn-1, fsn-2, fsn-3]", "[fsn-2, fsn-1]");
    project.assert_converged();
    project.run("restart zinc --yes").exits(0);
    project.run("rotate platform tunnel --yes").exits(0);
    assert_eq!(servers(&project, ["acme", "pinned", "zinc"]), ["fsn-1", "fsn-2", "fsn-3"]);

    project.knob("crash", json!({ "name": "demo-connector-fsn-3" }));
    crate::support::eventually("the tunnel to go down", || {
        project.run("status --live").stdout.contains("The tunnel is down (demo.fsn-3).").then_some(())
    });
}

#[test]
fn an_org_that_fits_nowhere_is_blocked_whole() {
    let project = fixture();
    project.edit(PLATFORM, "[fsn-1, fsn-2, fsn-3], max_orgs: 40", "[fsn-1, fsn-2], max_orgs: 1");
    add(&project, &["bolt", "zinc"]);
    let run = project.run("apply --yes").exits(3).says("each server of the pool `eu` has its 1 orgs");
    assert!(!project.sandbox.census().iter().any(|line| line.contains("zinc")), "{}", run.all());
    project.edit(PLATFORM, "fsn-2]", "fsn-2, fsn-3]");
    project.converge();
    assert_eq!(servers(&project, ["acme", "bolt", "zinc"]), ["fsn-1", "fsn-2", "fsn-3"]);
}

#[test]
fn an_org_that_joins_a_pool_or_loses_its_state_stays_where_it_is() {
    let project = fixture();
    project.edit(ACME, "pool: eu", "server: fsn-3");
    project.converge();
    project.edit(ACME, "server: fsn-3", "pool: eu");
    assert_eq!(project.converge().steps(), ["create acme/coolify.placement/server"]);
    std::fs::remove_file(project.state_path("acme")).unwrap();
    project.run("apply --yes --recover --adopt").exits(0);
    assert_eq!(servers(&project, ["acme"]), ["fsn-3"]);
}

#[test]
fn a_tunnel_goes_with_its_servers_last_host_and_no_request_fails() {
    let project = fixture();
    project.edit(PLATFORM, "  pools:\n    eu: { servers: [fsn-1, fsn-2, fsn-3], max_orgs: 40 }\n", "");
    project.write(ACME, TENANT.replace("pool: eu\n", ""));
    project.converge();
    let before = project.sandbox.census();
    project.sandbox.control("watch", json!([{ "host": "acme.demo.example" }]));
    project.append(ACME, "server: Box Two");
    project.reseed();
    project.run("apply acme --yes").exits(3).says("orgform apply platform");
    project.run("apply --yes").exits(0);
    assert_eq!(servers(&project, ["acme"]), ["Box Two"]);
    project.edit(ACME, "server: Box Two", "");
    project.run("apply --yes").exits(0);
    project.assert_converged();
    assert_eq!(project.sandbox.census(), before);
    assert_eq!(Vec::from_iter(project.sandbox.watched()[0].as_object().unwrap().keys()), ["200"]);
}

#[test]
fn the_first_tunnel_keeps_its_server_when_the_default_changes() {
    let project = fixture();
    project.write(ACME, TENANT.replace("pool: eu\n", ""));
    project.converge();
    project.edit(PLATFORM, "server: fsn-1", "server: fsn-2");
    project.run("plan").exits(1).says("set `cloudflare.tunnel.server: fsn-1`");
    project.edit(PLATFORM, "tunnel: {", "tunnel: { server: fsn-1,");
    project.run("validate").exits(1).says("give the connector `server: fsn-1`");
    project.append(PLATFORM, "    server: fsn-1");
    project.converge();
    assert_eq!(servers(&project, ["acme"]), ["fsn-2"]);
}

#[test]
fn what_cannot_work_is_refused_by_validate() {
    let cases = [
        (ACME, "pool: eu", "pool: us", "there is no pool `us`"),
        (ACME, "pool: eu", "pool: eu\nserver: hel-1", "`hel-1` is not a server of the pool `eu`"),
        (ACME, "pool: eu", "pool: eu\nleave_behind: [databases.mian]", "did you mean `databases.main`"),
        (
            ACME,
            "apps:",
            "apps:\n  api: { image: 'a:1', hosts: ['@/api'], server: fsn-3 }",
            "can lead to only one server",
        ),
        (PLATFORM, "  server: fsn-1\n", "", "nothing says which server the platform's tunnel leads to"),
        (PLATFORM, "fsn-3]", "fsn-2]", "the server fsn-2 is used twice"),
        (PLATFORM, "apps:", "pool: eu\napps:", "only an org can set `pool`"),
        (
            PLATFORM,
            "tunnel: { origin: \"http://coolify-proxy:80\" }",
            "origin_ip: 192.0.2.1",
            "leads only to the default server",
        ),
    ];
    for (file, from, to, said) in cases {
        let folder = Folder::fixture("servers");
        folder.edit(file, from, to);
        folder.run("validate").exits(1).says(said);
    }
}
