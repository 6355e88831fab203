use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use serde_json::json;

use super::{Coolify, FILE, WEB, applied, platform, project};
use crate::support::{Folder, Project, Run};

#[test]
fn an_unfit_instance_or_token_is_refused_by_name_before_any_write() {
    let project = project(WEB);
    let fit = project.sandbox.snapshot();
    for (knob, body, message) in [
        ("set_version", json!({"version": "4.2.9"}), "Coolify 4.2.9 is too old: orgform needs 4.3"),
        ("set_version", json!({"version": "4.0.0-beta.420"}), "Coolify 4.0.0-beta.420 is too old"),
        ("remove_ability", json!({"ability": "read:sensitive"}), "lacks `read:sensitive`"),
        ("disable_api", json!({}), "turn API access on"),
    ] {
        project.knob(knob, body);
        project.run("apply --yes").exits(1).says(message);
        project.sandbox.restore(&fit);
    }
    assert!(project.sandbox.writes().is_empty());
    project.knob("set_version", json!({"version": "4.10.0"}));
    project.run("plan").exits(2);
}

#[test]
fn a_name_that_coolify_lacks_blocks_with_those_that_it_has() {
    let sections = "apps:
  a: { git: { repository: acme/a, github_app: hub } }
  b: { git: { repository: acme/b, deploy_key: reader } }
  c: { image: x, server: second }
databases:
  main: { engine: postgres, backup: { schedule: daily, storage: offsite } }
";
    let project = project(sections);
    let misspell = |text: String, name: &&str| text.replace(name, &format!("{name}s"));
    project.write(
        FILE,
        platform(&["github_app: hub", "reader", "second", "offsite"].iter().fold(sections.into(), misspell)),
    );
    project
        .run("apply --yes")
        .exits(3)
        .says("no GitHub app named `hubs`; it has `hub`")
        .says("no private key named `readers`; it has `reader`")
        .says("no server named `seconds`; it has `main`, `second`")
        .says("no S3 storage named `offsites`; it has `offsite`");
    assert_eq!(project.live("database/main")["status"], "running:healthy");
}

#[test]
fn a_misspelt_server_or_credential_never_deletes_what_it_would_replace() {
    let project = applied(
        "apps:\n  a: { git: { repository: acme/a, github_app: hub } }\ndatabases:\n  b: { engine: redis }\n",
    );
    let right = project.read(FILE);
    project.sandbox.clear_requests();
    for (from, to) in [("server: main", "server: mian"), ("app: hub", "app: hbu")] {
        project.write(FILE, right.replace(from, to));
        project.run("apply --yes --allow-data-loss").exits(3);
    }
    assert_eq!(project.sandbox.writes(), Vec::<serde_json::Value>::new());
}

#[test]
fn the_server_may_go_unnamed_only_while_there_is_one() {
    let project = applied(WEB);
    project.edit(FILE, ", server: main", "");
    project.assert_converged();
    project.sandbox.control("seed", json!({"servers": ["second"]}));
    project.write(FILE, project.read(FILE) + "  more: { image: x }\n");
    project.run("apply --yes").exits(3).says("set `coolify.server`");
}

#[test]
fn a_plan_takes_two_requests_an_app() {
    let org = format!(
        "{WEB}    env: {{ A: b }}\ndatabases:\n  main: {{ engine: postgres, backup: {{ schedule: daily }} }}\n"
    );
    let folder = Folder::new(&[(FILE, &platform(""))]);
    const ORGS: usize = 12;
    (0..ORGS).for_each(|number| folder.write(&format!("orgs/org{number}.yaml"), &org));
    let project = Project::serve(folder, &[]);
    project.run("apply --yes").exits(0);
    project.sandbox.clear_requests();
    project.assert_converged();
    assert_eq!(project.sandbox.requests().len(), 2 * ORGS + 8);
}

#[test]
fn a_service_token_is_sent_to_a_coolify_behind_access() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<_> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let token = ["cf-access-client-id: the-id", "cf-access-client-secret: the-secret"];
            let reply = match token.iter().all(|header| head.iter().any(|line| line == header)) {
                true => "200 OK\r\nconnection: close\r\n\r\n4.1.0",
                false => "403 Forbidden\r\nconnection: close\r\n\r\n<html>Sign in</html>",
            };
            let _ = write!(stream, "HTTP/1.1 {reply}");
        }
    });
    let folder = Folder::new(&[(FILE, &platform(WEB))]);
    let plan = |variables: &[(&str, &str)]| {
        Run::from(folder.command("plan").env("COOLIFY_URL", &url).envs(variables.to_vec()).output().unwrap())
            .exits(1)
    };
    let all = [
        ("COOLIFY_TOKEN", "a-token"),
        ("CF_ACCESS_CLIENT_ID", "the-id"),
        ("CF_ACCESS_CLIENT_SECRET", "the-secret"),
    ];
    plan(&[]).says("COOLIFY_TOKEN is not set");
    plan(&all[..1]).says("behind Cloudflare Access");
    plan(&all[..2]).says("only one of");
    plan(&all).says("Coolify 4.1.0 is too old");
}
