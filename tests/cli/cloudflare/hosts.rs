use serde_json::json;

use super::{APPLY, EVERYTHING, ORG, folder, project};
use crate::support::cloudflare::PLATFORM;
use crate::support::{Project, Run};

const GUARDED: &str = ", access: { domains: [acme.example] }";

fn app(key: &str, host: &str, more: &str) -> String {
    format!("  {key}: {{ image: 'nginx:1', port: 80, hosts: ['{host}']{more} }}\n")
}

fn org(apps: &[String]) -> String {
    format!("domain: acme.example\napps:\n{}", apps.concat())
}

#[track_caller]
fn assert_waits(plan: &Run, step: &str, earlier: &str) {
    let after = plan.step(&format!("acme/{step}"))["after"].clone();
    assert!(
        after.as_array().unwrap().contains(&json!(format!("acme/{earlier}"))),
        "{step} is only after {after}"
    );
}

#[test]
fn one_orgs_changes_keep_the_other_orgs_rules_and_those_made_by_hand() {
    let project = project(&format!("{PLATFORM}domain: demo.example\n"), &org(&[app("web", "app", "")]));
    project.write("orgs/globex.yaml", format!("apps:\n{}", app("web", "@", "")));
    project.run("apply --yes platform globex").exits(0);
    let cloudflare = project.cloudflare();
    cloudflare.edit_ingress(|rules| {
        rules.insert(0, json!({"hostname": "ssh.demo.example", "service": "ssh://box:22", "originRequest": {"connectTimeout": 5}}));
        rules.insert(2, json!({"hostname": "*.acme.example", "service": "http://parked"}));
        rules[3]["service"] = json!("http_status:503");
    });
    let before = cloudflare.tunnel_config();

    project.run("apply --yes acme").exits(0);
    project
        .write(ORG, org(&[app("web", "app", ""), app("api", "app/api", ""), app("two", "app/api/v2.0", "")]));
    project.converge();
    let rules = [
        "ssh.demo.example ssh://box:22",
        "globex.demo.example http://proxy:80",
        r"app.acme.example ^/api/v2\.0(/|$) http://proxy:80",
        "app.acme.example ^/api(/|$) http://proxy:80",
        "app.acme.example http://proxy:80",
        "*.acme.example http://parked",
        "http_status:503",
    ];
    assert_eq!(cloudflare.ingress(), rules);

    cloudflare.edit_ingress(|rules| rules[2..6].reverse());
    project.converge();
    assert_eq!(cloudflare.ingress(), rules);

    project.run("destroy acme --yes").exits(0);
    assert_eq!(cloudflare.tunnel_config(), before);
}

#[test]
fn orgs_applied_side_by_side_under_lagging_reads_lose_no_rule() {
    let project = project(&format!("{PLATFORM}domain: demo.example\n"), "title: Acme\n");
    let orgs = ["a", "b", "c"];
    orgs.iter().for_each(|slug| {
        project.write(&format!("orgs/{slug}.yaml"), format!("apps:\n{}", app("web", "@", "")))
    });
    project.cloudflare().act("quirk", json!({"name": "null_configuration"}));
    project.run("apply --yes platform").exits(0);
    project.sandbox.control("lag", json!({"provider": "cloudflare", "ms": 300}));
    for run in orgs.map(|slug| project.spawn(&format!("apply --yes {slug}"))) {
        Run::from(run.wait_with_output().unwrap()).exits(0);
    }
    assert_eq!(project.cloudflare().ingress().len(), 4);
}

#[test]
fn a_rule_made_by_hand_for_the_same_host_is_not_overwritten() {
    let project = project(PLATFORM, &org(&[app("web", "app", "")]));
    project.converge();
    project.cloudflare().edit_ingress(|rules| {
        rules.insert(0, json!({"hostname": "old.acme.example", "service": "http://legacy"}))
    });
    project.edit(ORG, "'app'", "app, old");
    let applied = project.run(APPLY).exits(3);
    assert_eq!(applied.blocked(), ["acme/cloudflare.ingress/old.acme.example"]);
    assert_eq!(project.cloudflare().ingress()[0], "old.acme.example http://legacy");
}

#[test]
fn access_is_there_before_a_host_resolves_and_until_it_no_longer_does() {
    let project = project(PLATFORM, &org(&[app("web", "app", "")]));
    project.converge();
    project.write(ORG, org(&[app("web", "app", GUARDED)]));
    project.converge();

    project.write(ORG, org(&[app("web", "portal", GUARDED)]));
    let plan = project.plan();
    for kind in ["dns_record", "ingress"] {
        assert_waits(
            &plan,
            &format!("cloudflare.{kind}/portal.acme.example"),
            "cloudflare.access_app/portal.acme.example",
        );
        assert_waits(
            &plan,
            "cloudflare.access_app/app.acme.example",
            &format!("cloudflare.{kind}/app.acme.example"),
        );
    }
    project.cloudflare().act("forbid", json!({"area": "access", "writes_only": true}));
    project.run(APPLY).exits(1).says("Access: Apps and Policies Write");
    let records = project.cloudflare().records("acme.example");
    assert!(matches!(&records[..], [old] if old.starts_with("CNAME app.")), "{records:?}");
}

#[test]
fn a_guarded_path_on_an_open_host_is_not_deployed_before_its_access() {
    let project = project(PLATFORM, &org(&[app("web", "app", "")]));
    project.converge();
    project.write(ORG, org(&[app("web", "app", ""), app("admin", "app/admin", GUARDED)]));
    assert_waits(
        &project.plan(),
        "coolify.deployment/apps.admin",
        "cloudflare.access_app/app.acme.example/admin",
    );
}

#[test]
fn only_public_paths_answer_without_signing_in() {
    let connector = "apps: { connector: { image: 'cloudflare/cloudflared:1', env: { TUNNEL_TOKEN: '${tunnel.token}' } } }\n";
    let access = ", access: { emails: [ann@acme.example], public_paths: [/hooks] }";
    let project = project(&format!("{PLATFORM}{connector}"), &org(&[app("web", "app", access)]));
    project.converge();
    let status = |path| project.sandbox.send("GET", path, &[("host", "app.acme.example")], "").status;
    assert_eq!(["/", "/hooks/paid", "/hooksx"].map(status), [302, 200, 302]);

    project.edit(ORG, "  web: {", "  site: { renamed_from: web,");
    assert_eq!(project.converge().step("acme/cloudflare.access_policy/apps.site")["action"], "move");
    project.destroy();
    assert_eq!(project.cloudflare().get("cfd_tunnel?is_deleted=false"), json!([]));
}

#[test]
fn an_adopted_host_keeps_its_access_and_an_adopted_application_its_other_hosts() {
    let project = project(PLATFORM, &org(&[app("web", "app", GUARDED), app("wiki", "wiki", GUARDED)]));
    let cloudflare = project.cloudflare();
    cloudflare.add_zone("acme.example");
    cloudflare.call(
        "POST",
        "acme.example/dns_records",
        json!({"name": "app", "type": "A", "content": "192.0.2.1"}),
    );
    let destinations =
        ["other.acme.example", "wiki.acme.example"].map(|uri| json!({"type": "public", "uri": uri}));
    let wiki = json!({"type": "self_hosted", "name": "Wiki", "domain": "other.acme.example", "destinations": destinations});
    cloudflare.call("POST", "access/apps", wiki);
    project.run("apply --yes --adopt").exits(0);
    project.assert_converged();
    project.destroy();
    assert_eq!(cloudflare.each("access/apps", "domain"), ["app.acme.example", "wiki.acme.example"]);
    assert_eq!(cloudflare.list("access/apps?name=Wiki")[0]["destinations"].as_array().unwrap().len(), 2);
}

#[test]
fn a_pending_zone_blocks_access_and_routes_and_names_its_name_servers() {
    let project = Project::serve(folder(PLATFORM, EVERYTHING), &["--pending-zones"]);
    let first = project.run("apply --yes").exits(3);
    let servers = project.cloudflare().list("zones")[0]["name_servers"].clone();
    let server = servers[0].as_str().unwrap();
    first.says(server);
    assert!(project.output("acme", "zone.name_servers").contains(server));
    assert_eq!(project.cloudflare().records("acme.example").len(), 2);

    let plan = project.plan().exits(3);
    assert!(plan.json()["warnings"].to_string().contains(server), "{}", plan.stdout);
    let mut blocked = plan.blocked();
    blocked.sort();
    let kinds = [
        "access_app/app.acme.example",
        "dns_record/app.acme.example",
        "ingress/app.acme.example",
        "worker_route/app.acme.example/edge/*",
    ];
    assert_eq!(blocked.pop().unwrap(), "acme/coolify.deployment/apps.web", "it waits for its Access");
    assert_eq!(blocked, kinds.map(|rest| format!("acme/cloudflare.{rest}")));

    project.cloudflare().act("activate_zone", json!({"zone": "acme.example"}));
    project.converge();
}

#[test]
fn a_host_stays_until_its_successor_can_answer() {
    let on = |domain: &str, host: &str| format!("domain: {domain}\napps:\n{}", app("web", host, ""));
    let project = Project::serve(folder(PLATFORM, &on("acme.example", "app")), &["--pending-zones"]);
    let cloudflare = project.cloudflare();
    let stays =
        || project.plan().blocked().contains(&"acme/cloudflare.dns_record/app.acme.example".to_owned());
    project.run("apply --yes").exits(0);
    cloudflare.act("activate_zone", json!({"zone": "acme.example"}));

    project.write(ORG, on("acme.example", "www"));
    assert!(!stays(), "the new host answers at once");

    project.write(ORG, on("acme.test", "app"));
    cloudflare.add_zone("acme.test");
    assert!(stays(), "its zone is pending");
    cloudflare.act("activate_zone", json!({"zone": "acme.test"}));
    assert!(!stays());

    let zone = cloudflare.list("zones?name=acme.test")[0]["id"].clone();
    let foreign = json!({"type": "A", "name": "app.acme.test", "content": "192.0.2.9", "ttl": 1});
    cloudflare.call("POST", &format!("zones/{}/dns_records", zone.as_str().unwrap()), foreign);
    assert!(stays(), "its record is blocked");
}

#[test]
fn login_hosts_go_to_the_login_origin_or_else_to_the_tunnels() {
    let platform = format!("{PLATFORM}zitadel: {{ url: 'https://auth.demo.example' }}\n");
    let project = project(&platform, "domain: acme.example\nauth: { login: { host: true } }\n");
    let rule = |project: &Project| {
        project.run(APPLY);
        project.cloudflare().ingress().remove(0)
    };
    assert_eq!(rule(&project), "auth.acme.example http://proxy:80");
    project.edit(
        "platform.yaml",
        "auth.demo.example'",
        "auth.demo.example', login_origin: 'http://login:3000'",
    );
    assert_eq!(rule(&project), "auth.acme.example http://login:3000");
}

#[test]
fn deleting_the_tunnel_waits_for_its_connectors() {
    let project = project(PLATFORM, "title: Acme\n");
    project.converge();
    let connect = |connected| {
        project.cloudflare().act("connect_tunnel", json!({"tunnel": "demo", "connected": connected}))
    };
    connect(true);
    project
        .sandbox
        .fault(json!({"method": "DELETE", "path": "cfd_tunnel/[^/]+$", "skip": 2, "effect": {"delay": 1}}));
    let destroy = project.spawn("destroy --all --yes");
    project.sandbox.await_fault();
    connect(false);
    Run::from(destroy.wait_with_output().unwrap()).exits(0);
    assert_eq!(project.cloudflare().get("cfd_tunnel?is_deleted=false"), json!([]));
}
