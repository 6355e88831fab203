use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::{APPLY, GUARDED, ORG, TUNNEL, applied, folder, project, restarts, visit};
use crate::coolify::{Coolify, assert_has};
use crate::support::{Project, Run};

const ADDRESS: &str = "origin_ip: 192.0.2.7";
const VISITOR: &str = "198.51.100.7";

fn app(key: &str, host: &str, more: &str) -> String {
    format!("  {key}: {{ image: 'nginx:1', port: 3000, hosts: ['{host}'], {more} }}\n")
}

/// An app at `app`, and a one-click service at `status`.
fn both(more: &str) -> String {
    let hosts = "hosts: { uptime-kuma: { hosts: [status], port: 3001 } }";
    format!(
        "apps:\n{}services:\n  status: {{ type: uptime-kuma, {hosts}, {more} }}\n",
        app("web", "app", more)
    )
}

/// The ways around Cloudflare by which a container answers.
fn leaks(project: &Project, place: &str) -> Vec<Value> {
    let claims =
        json!({ "x-forwarded-proto": "https", "x-forwarded-for": "173.245.48.1", "cf-visitor": "https" });
    let ways = ["server", "container"].into_iter().flat_map(|way| [(way, true), (way, false)]);
    let ways = ways.map(|(way, plain)| json!({ "way": way, "plain": plain, "headers": claims }));
    ways.filter(|way| !visit(project, place, way.clone())["name"].is_null()).collect()
}

fn signed_in(project: &Project, place: &str) -> Value {
    visit(project, place, json!({ "signed_in": true }))
}

#[test]
fn a_guarded_host_answers_only_through_cloudflare() {
    for way in [TUNNEL, ADDRESS] {
        let project = applied(way, &both(""));
        for place in ["app", "status"] {
            assert_ne!(leaks(&project, place), Vec::<Value>::new(), "{way}: {place} is public so far");
        }
        project.write(ORG, format!("domain: acme.example\n{}", both(GUARDED)));
        project.converge();
        for place in ["app", "status"] {
            assert_eq!(leaks(&project, place), Vec::<Value>::new(), "{way}: {place}");
            assert_eq!(visit(&project, place, json!({}))["status"], 302);
            assert_eq!(signed_in(&project, place)["headers"]["host"], format!("{place}.acme.example"));
        }
        project.write(ORG, format!("domain: acme.example\n{}", both("")));
        project.converge();
        for place in ["app", "status"] {
            assert_eq!(visit(&project, place, json!({}))["headers"]["host"], format!("{place}.acme.example"));
        }
    }
}

#[test]
fn a_guarded_path_gets_only_what_access_covers() {
    for way in [TUNNEL, ADDRESS] {
        let project =
            applied(way, &format!("apps:\n{}{}", app("web", "app", ""), app("admin", "app/admin", GUARDED)));
        assert_eq!(signed_in(&project, "app/admin/users")["name"], "demo-acme-admin");
        assert_eq!(visit(&project, "app/admin.php", json!({}))["status"], 403, "{way}");
        assert_eq!(visit(&project, "app/shop", json!({}))["name"], "demo-acme-web");
        assert_eq!(leaks(&project, "app/admin"), Vec::<Value>::new(), "{way}");
    }
}

#[test]
fn a_host_answers_while_it_gains_access_and_its_deployment_fails() {
    let project = applied(TUNNEL, &format!("apps:\n{}", app("web", "app", "")));
    project.edit(ORG, "['app'], ", &format!("['app'], {GUARDED}"));
    project.knob("fail_deploys", json!({ "name": "demo-acme-web" }));
    project.run(APPLY).exits(1);
    assert_eq!(signed_in(&project, "app")["headers"]["host"], "app.acme.example");
    project.converge();
    assert_eq!(leaks(&project, "app"), Vec::<Value>::new());
}

#[test]
fn labels_that_coolify_generates_anew_are_drift_and_a_password_stays() {
    let project = applied(TUNNEL, &both(GUARDED));
    let password = json!({
        "is_http_basic_auth_enabled": true, "http_basic_auth_username": "ops", "http_basic_auth_password": "secret",
    });
    project.api("PATCH", &format!("/applications/{}", project.id("acme/coolify.app/web")), Some(password));
    let compose = STANDARD.encode("services:\n  uptime-kuma: { image: 'louislam/uptime-kuma:2' }\n");
    let service = format!("/services/{}", project.id("acme/coolify.service/status"));
    project.api("PATCH", &service, Some(json!({ "docker_compose_raw": compose })));

    let plan = project.plan().exits(2);
    for address in ["acme/coolify.app/web", "acme/coolify.service/status"] {
        assert_has(&plan.step(address)["changes"][0], json!({ "field": "behind", "drift": true }));
    }
    project.converge();
    assert_eq!((leaks(&project, "app"), leaks(&project, "status")), (vec![], vec![]));
    assert_eq!(signed_in(&project, "app")["status"], 401);
}

#[test]
fn a_release_never_takes_the_guard_off_and_no_output_shows_the_proof() {
    let project = applied(TUNNEL, &format!("apps:\n{}", app("web", "app", GUARDED)));
    let header =
        project.cloudflare().tunnel_config()["ingress"][0]["originRequest"]["httpHostHeader"].clone();
    let proof = header.as_str().unwrap().strip_prefix("app.acme.example:").unwrap().to_owned();
    assert!(proof.len() > 30, "{proof}");
    project.edit(ORG, "nginx:1", "nginx:2");
    project.sandbox.clear_requests();
    project.converge();
    let writes = project.sandbox.writes();
    assert!(
        !writes.is_empty() && writes.iter().all(|write| write["body"].get("domains").is_none()),
        "{writes:?}"
    );

    project.cloudflare().edit_ingress(|rules| rules[0]["originRequest"] = json!({}));
    assert_eq!(signed_in(&project, "app")["status"], 500);
    let shown = [project.plan().all(), project.run("apply --yes").all(), project.state("acme").to_string()];
    assert!(shown.iter().all(|text| !text.contains(&proof)));
    assert!(!signed_in(&project, "app")["headers"].to_string().contains(&proof));
    assert_eq!(signed_in(&project, "app")["status"], 200);
}

#[test]
fn a_host_that_cannot_be_guarded_is_blocked_with_the_step_to_take() {
    let over_ipv6 = project("origin_ip: '2001:db8::7'", &both(GUARDED));
    let behind_caddy = project(TUNNEL, &both(GUARDED));
    behind_caddy.knob("set_server", json!({ "name": "main", "caddy": true }));
    for (project, step) in [(&over_ipv6, "the server's IPv4 address"), (&behind_caddy, "`main` to Traefik")] {
        let blocked = project.run(APPLY).exits(3).says(step).blocked();
        for address in ["acme/coolify.app/web", "acme/coolify.service/status"] {
            assert!(blocked.contains(&address.to_owned()), "{blocked:?}");
        }
        assert_eq!((leaks(project, "app"), leaks(project, "status")), (vec![], vec![]));
    }

    behind_caddy.write(ORG, format!("domain: acme.example\n{}", both("")));
    behind_caddy.converge();
    assert_eq!(visit(&behind_caddy, "status", json!({}))["status"], 200, "a redirect would never end");
}

#[test]
fn a_one_click_service_that_publishes_its_guarded_port_is_blocked() {
    let project = applied(TUNNEL, &both(""));
    let compose = STANDARD.encode("services:\n  uptime-kuma: { image: 'kuma:2', ports: ['8080:3001'] }\n");
    let service = format!("/services/{}", project.id("acme/coolify.service/status"));
    project.api("PATCH", &service, Some(json!({ "docker_compose_raw": compose })));
    project.write(ORG, format!("domain: acme.example\n{}", both(GUARDED)));
    let blocked = project.run(APPLY).exits(3).says("`uptime-kuma` publishes the port of its hosts").blocked();
    assert!(blocked.contains(&"acme/cloudflare.ingress/status.acme.example".to_owned()), "{blocked:?}");
}

#[test]
fn what_would_lead_around_access_is_refused_by_validate() {
    let org = "\
apps:
  same: { image: 'a:1', port: 3000, hosts: [a], ports: ['3000:3000', '25:2525'], access: { domains: [acme.example] } }
  unnamed: { image: 'a:1', hosts: [b], ports: ['8080:80'], access: { domains: [acme.example] } }
  commented:
    image: a:1
    hosts: [c]
    access:
      # domains: [acme.example]
  inner: { image: 'a:1', hosts: [d/status], access: { emails: [ann@acme.example] } }
  outer: { image: 'a:1', hosts: [d], access: { domains: [acme.example], public_paths: [/status/ping] } }
databases:
  main:
    engine: postgres
    backup:
      # schedule: daily
services:
  tools:
    compose: ../tools.yaml
    hosts: { short: { hosts: [e], port: 80 }, long: { hosts: [f] }, host: { hosts: [g], port: 80 } }
    access: { domains: [acme.example] }
";
    let compose = "\
services:
  short: { image: 'a:1', ports: ['127.0.0.1:8000-8010:75-85', '80:80/udp', '25:25'] }
  long: { image: 'a:1', ports: [{ target: 9000, published: 9000 }] }
  host: { image: 'a:1', network_mode: host }
  other: { image: 'a:1', ports: ['80:80'] }
";
    let folder = folder(TUNNEL, org);
    folder.write("tools.yaml", compose);
    insta::assert_snapshot!(folder.run("validate").exits(1).all());
}

#[test]
fn nothing_opens_until_the_guarded_app_has_left() {
    let outer = |more: &str| app("web", "app", &format!("access: {{ domains: [acme.example], {more} }}"));
    let project = applied(TUNNEL, &format!("apps:\n{}{}", outer(""), app("status", "app/status", GUARDED)));
    let start = crate::support::sweep::Moment::of(&project);
    for (path, moved) in [("status", true), ("status/ping", true), ("status", false)] {
        start.restore(&project);
        let inner = if moved { app("status", "state", GUARDED) } else { String::new() };
        let org =
            format!("domain: acme.example\napps:\n{}{inner}", outer(&format!("public_paths: [/{path}]")));
        project.write(ORG, org);
        let place = format!("app/{path}");
        let (hold, release) = if moved {
            ("hold_deployments", "release_deployments")
        } else {
            ("hold_deletions", "release_deletions")
        };
        project.knob(hold, json!({}));
        let apply = project.spawn(APPLY);
        let is_last = |write: &Value| {
            write["path"] == "/api/v1/deploy" || write["method"] == "DELETE" && write["provider"] == "coolify"
        };
        let has_policy = |write: &Value| write["body"]["decision"] == "bypass";
        crate::support::eventually("the guarded app to start leaving", || {
            let writes = project.sandbox.writes();
            (writes.iter().any(is_last) && writes.iter().any(has_policy)).then_some(())
        });
        assert_eq!(visit(&project, &place, json!({}))["status"], 302, "{place}");
        project.knob(release, json!({}));
        let applied = Run::from(apply.wait_with_output().unwrap()).exits(0);
        let after =
            applied.step(&format!("acme/cloudflare.access_app/app.acme.example/{path}"))["after"].clone();
        assert!(after.as_array().unwrap().contains(&json!("acme/coolify.deployment/apps.status")), "{after}");
        assert_eq!(visit(&project, &place, json!({}))["name"], "demo-acme-web");
    }
}

#[test]
fn behind_the_tunnel_a_container_sees_https_and_the_visitor() {
    let project = applied(TUNNEL, &both(""));
    let forged = json!({ "x-forwarded-host": "elsewhere.example", "x-forwarded-prefix": "/x", "x-real-ip": "192.0.2.1" });
    for place in ["app", "status"] {
        let host = format!("{place}.acme.example");
        let seen = json!({
            "x-forwarded-proto": "https", "x-forwarded-for": format!("{VISITOR}, 10.0.1.7"), "x-forwarded-host": host,
            "x-forwarded-prefix": null, "x-real-ip": null,
        });
        assert_has(&visit(&project, place, json!({ "headers": forged }))["headers"], seen);
        let plain = visit(&project, &format!("{place}/a"), json!({ "plain": true }));
        assert_eq!(plain["location"], format!("https://{host}/a"));
    }
    let kuma = project.knob("containers", json!({ "name": "demo-acme-status" }));
    assert_eq!(kuma[0]["env"]["SERVICE_URL_UPTIMEKUMA"], "https://status.acme.example");
}

#[test]
fn a_compose_files_own_middlewares_stay_in_their_order() {
    let org = format!(
        "services:\n  docs: {{ compose: ../docs.yaml, hosts: {{ web: {{ hosts: [docs] }} }}, {GUARDED} }}\n"
    );
    let folder = folder(TUNNEL, &org);
    let set = |name: &str| {
        format!("      - traefik.http.middlewares.{name}.headers.customrequestheaders.X-Last={name}\n")
    };
    folder.write(
        "docs.yaml",
        format!("services:\n  web:\n    image: docs:1\n    labels:\n{}{}", set("z"), set("a")),
    );
    let project = Project::serve(folder, &[]);
    project.converge();
    assert_eq!(signed_in(&project, "docs")["headers"]["x-last"], "a");
    assert_eq!(leaks(&project, "docs"), Vec::<Value>::new());
}

#[test]
fn the_proxy_restarts_once_and_before_anything_else() {
    let project = project(TUNNEL, "");
    project.run("plan").exits(2).says("the proxy of `main` restarts once");
    project.converge();
    let writes = project.sandbox.writes();
    let firsts: Vec<&str> =
        writes[..2].iter().map(|it| it["path"].as_str().unwrap().rsplit('/').next().unwrap()).collect();
    assert_eq!(firsts, ["configuration", "restart"]);
    project.write(ORG, format!("domain: acme.example\n{}", both(GUARDED)));
    project.converge();
    project.destroy();
    project.converge();
    assert_eq!(restarts(&project), 1);
}

#[test]
fn a_proxy_that_guards_a_password_is_left_to_a_person_whose_setting_stands() {
    let project = applied(TUNNEL, &format!("apps:\n{}", app("web", "app", "")));
    let theirs = json!({
        "name": "tools", "docker_registry_image_name": "tools", "domains": "https://tools.example",
        "is_http_basic_auth_enabled": true, "destination_uuid": project.list("/destinations")[0]["uuid"],
    });
    project.by_hand("/applications/dockerimage", theirs);
    project.knob("reset_proxy", json!({ "name": "main" }));
    project.edit(ORG, "nginx:1", "nginx:2");
    let applied = project.run(APPLY).exits(3).says("skip the password of `tools`");
    assert_eq!(applied.blocked(), ["platform/coolify.proxy/tunnel"]);
    assert_eq!(visit(&project, "app", json!({}))["headers"]["x-forwarded-proto"], "https");

    let proxy = format!("/servers/{}/proxy", project.list("/servers")[0]["uuid"].as_str().unwrap());
    let mut compose = project.api("GET", &proxy, None)["configuration"].as_str().unwrap().to_owned();
    compose += "      - --entryPoints.http.forwardedHeaders.trustedIPs=10.0.1.0/24\n";
    project.api("PUT", &format!("{proxy}/configuration"), Some(json!({ "configuration": compose })));
    project.assert_converged();
}

#[test]
fn a_proxy_that_guards_someone_elses_service_is_left_to_a_person_too() {
    let project = applied(TUNNEL, &format!("apps:\n{}", app("web", "app", "")));
    let compose =
        "services:\n  web: { image: 'a:1', labels: ['traefik.http.middlewares.own.basicauth.users=a:b'] }\n";
    let destination = project.list("/destinations")[0]["uuid"].clone();
    let compose = STANDARD.encode(compose);
    project.by_hand(
        "/services",
        json!({ "name": "tools", "docker_compose_raw": compose, "destination_uuid": destination }),
    );
    project.knob("reset_proxy", json!({ "name": "main" }));
    project.run(APPLY).exits(3).says("skip the password of `tools`");
}

#[test]
fn our_router_talks_to_the_container_as_a_person_set_theirs_to() {
    let project = applied(TUNNEL, &format!("apps:\n{}", app("web", "app", "")));
    let labels = "traefik.http.routers.own.rule=Host(`app.acme.example`) && PathPrefix(`/`)\n\
                  traefik.http.routers.own.service=own\ntraefik.http.services.own.loadbalancer.server.scheme=h2c";
    let route = format!("/applications/{}", project.id("acme/coolify.app/web"));
    project.api("PATCH", &route, Some(json!({ "custom_labels": STANDARD.encode(labels) })));
    project.converge();
    let labels = project.knob("containers", json!({ "name": "demo-acme-web" }))[0]["labels"].clone();
    let ours = labels
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|it| it.as_str()?.strip_prefix("traefik.http.services.orgform-"));
    assert_eq!(ours.filter(|label| label.ends_with(".scheme=h2c")).count(), 1, "{labels}");
}
