use serde_json::{Value, json};

use super::{ACME, CUSTOM, GLOBEX, assert_refused, customer_acts, only, status};
use crate::coolify::Coolify;
use crate::support::Project;

const RECORD: &str = "books.acme.internal CNAME customers.demo.example";

fn activate(project: &Project) {
    customer_acts(project);
    crate::support::eventually("the certificate", || {
        (project.cloudflare().list("demo.example/custom_hostnames")[0]["ssl"]["status"] == "active")
            .then_some(())
    });
}

#[test]
fn a_custom_host_waits_for_its_customer_while_the_others_answer() {
    let project = only(ACME);
    project.edit("platform.yaml", "apps:", "zitadel: { url: 'https://auth.demo.example' }\napps:");
    project.append(
        ACME,
        "auth: { clients: { web: { type: spa, redirect_uris: ['${apps.web.urls}/callback'] } } }",
    );
    project.edit(ACME, "    hosts:", "    verify: {}\n    env: { URLS: '${apps.web.urls}' }\n    hosts:");
    project.reseed();
    project.run("plan").exits(2).says(RECORD);
    project.run("apply --yes").exits(3).says(RECORD);
    assert_eq!([status(&project, "acme.demo.example", "/"), status(&project, CUSTOM, "/")], [200, 530]);
    insta::assert_snapshot!(project.run("plan").exits(3).stdout);
    project.run("status --live").exits(0);
    assert_eq!(project.output("acme", "custom_hosts.books.acme.internal.record"), RECORD);
    assert!(
        project
            .output("acme", "custom_hosts.books.acme.internal.txt_record")
            .starts_with("_cf-custom-hostname.")
    );
    let urls = json!(["https://books.acme.internal", "https://acme.demo.example"]);
    assert_eq!(project.container("acme-web")["env"]["URLS"], urls.to_string());
    let uris = project.record("acme/zitadel.client/web")["fields"]["redirect_uris"].to_string();
    assert!(
        uris.contains("https://books.acme.internal/callback")
            && uris.contains("https://acme.demo.example/callback")
    );

    activate(&project);
    assert_eq!(project.converge().steps(), [format!("create acme/cloudflare.ingress/{CUSTOM}")]);
    assert_eq!([status(&project, CUSTOM, "/"), status(&project, CUSTOM, "/admin")], [200, 403]);

    project.cloudflare().act("point_hostname", json!({ "hostname": CUSTOM, "pointed": false }));
    project.run("apply --yes").exits(3).says("Cloudflare has stopped validating it").says(RECORD);
    project.run("plan").exits(3).says(RECORD);
    activate(&project);
    project.assert_converged();

    project.run("destroy acme --yes --allow-data-loss").exits(0);
    assert_eq!(project.cloudflare().list("demo.example/custom_hostnames"), Vec::<Value>::new());
}

#[test]
fn access_comes_before_traffic_and_holds_up_no_other_host() {
    let project = only(ACME);
    project.append(ACME, "    access: { domains: [acme.example] }");
    project.sandbox.control("watch", json!([{ "host": CUSTOM }]));
    project.run("apply --yes").exits(3);
    assert_eq!(project.visit(json!({ "host": "acme.demo.example", "signed_in": true }))["status"], 200);
    activate(&project);
    project.converge();
    assert_eq!(project.visit(json!({ "host": CUSTOM, "signed_in": true }))["status"], 200);
    project.destroy();
    assert_eq!(project.sandbox.watched()[0].get("200"), None);
}

#[test]
fn a_host_that_access_would_not_guard_stays_shut() {
    let project = only(ACME);
    project.append(ACME, "    access: { domains: [acme.example] }");
    project.cloudflare().add_zone("acme.internal");
    project.run("apply --yes").exits(3);
    activate(&project);
    project.run("apply --yes").exits(3).says("Access would not guard books.acme.internal");
    assert_eq!(status(&project, CUSTOM, "/"), 404);
}

#[test]
fn the_old_host_stays_until_a_custom_one_takes_over() {
    let project = only(ACME);
    let whole = project.read(ACME);
    project.write(ACME, "apps: { web: { image: 'demo/app:2.0.0', hosts: ['@'] } }");
    project.converge();
    project.write(ACME, whole.replace(", \"@\"", ""));
    for _ in 0..2 {
        project.run("apply --yes").exits(3);
        assert_eq!(status(&project, "acme.demo.example", "/"), 200);
    }
    activate(&project);
    project.converge();
    assert_eq!([status(&project, CUSTOM, "/"), status(&project, "acme.demo.example", "/")], [200, 530]);
}

#[test]
fn what_cloudflare_would_refuse_is_blocked_in_the_plan() {
    let project = only(ACME);
    project.cloudflare().add_zone("demo.example");
    project.cloudflare().act("set_saas", json!({ "zone": "demo.example", "enabled": false }));
    project.run("apply --yes").exits(3).says("Cloudflare for SaaS is not enabled for the zone demo.example");
    assert_eq!(status(&project, "acme.demo.example", "/"), 200);
    project.cloudflare().act("set_saas", json!({ "zone": "demo.example", "enabled": true, "most": 0 }));
    project.run("apply --yes").exits(3).says("can have 0 custom hostnames");
    project.write(ACME, project.read(ACME).replace(".internal", ".example"));
    project.run("plan").says("Cloudflare takes no custom hostname under `example`");
}

#[test]
fn a_wildcard_takes_every_name_that_no_other_app_has() {
    let project = only(GLOBEX);
    project.append(GLOBEX, "  admin: { image: 'demo/admin:1', hosts: [admin] }");
    project.write("shops.yaml", "services: { shop: { image: 'demo/shop:1' } }");
    project.append(GLOBEX, "services: { shops: { compose: ../shops.yaml, hosts: { shop: { hosts: ['*.shops'], port: 8080 } } } }");
    project.run("apply --yes").exits(3).says("no certificate covers *.shops.globex.example");
    project
        .cloudflare()
        .act("order_certificate", json!({ "zone": "globex.example", "host": "*.shops.globex.example" }));
    project.converge();
    let visit = |host: &str| {
        project.visit(json!({ "host": host, "headers": { "X-Forwarded-Host": "forged.example" } }))
    };
    let answer = visit("north.globex.example");
    assert_eq!([&answer["name"], &answer["headers"]["host"]], ["demo-globex-web", "north.globex.example"]);
    assert_eq!(answer["headers"].get("x-forwarded-host"), None);
    assert_eq!(visit("admin.globex.example")["name"], "demo-globex-admin");
    assert_eq!(visit("one.shops.globex.example")["name"], "demo-globex-shops");
    assert_eq!(project.output("globex", "apps.web.url"), "https://globex.example");
    project.knob("crash", json!({ "name": "demo-globex-admin" }));
    assert_eq!(visit("admin.globex.example")["status"], 503);

    project.edit(GLOBEX, "[\"@\", \"*\"]", "['*']");
    project.converge();
    assert_eq!(visit("north.globex.example")["name"], "demo-globex-web");
    project.edit(GLOBEX, "['*']", "[]");
    project.converge();
    assert!(!project.container("globex-web")["labels"].to_string().contains("HostRegexp"));
}

#[test]
fn what_cannot_work_is_refused_by_validate() {
    assert_refused(&[
        (ACME, "custom_hosts: [books.acme.internal]", "", "list it in `custom_hosts`"),
        (ACME, "custom_hosts: [", "custom_hosts: [shop.globex.example, ", "whose DNS is not a customer's"),
        (
            GLOBEX,
            "dns:",
            "custom_hosts: [books.acme.internal]\ndns:",
            "the host `books.acme.internal` is claimed twice",
        ),
        (ACME, "\"@\"]", "'*']", "a wildcard works only in an org's own `domain`"),
        (ACME, "    hosts:", "    env: { URL: '${apps.web.urls}/in' }\n    hosts:", "`urls` is several URLs"),
        (
            GLOBEX,
            "\"*\"]",
            "'*']\n    access: { domains: [globex.example] }",
            "straight to the server, past Access",
        ),
        (GLOBEX, "managed_challenge", "block", "straight to the server, past this rule"),
        (GLOBEX, "\"*\"]", "'*/api']", "hosts` must be"),
    ]);
}
