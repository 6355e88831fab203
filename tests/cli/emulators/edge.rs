use serde_json::{Value, json};

use super::issuer::{HOST, issuer, live, with_issuers};
use crate::support::{Sandbox, eventually};

const ACCOUNT: &str = "0123456789abcdef0123456789abcdef";
const SHOP: &str = "shop.acme.example";

#[track_caller]
fn created((status, body): (u16, Value)) -> Value {
    assert!(matches!(status, 200 | 201), "{status} {body}");
    body
}

/// Runs `nginx:1.27` at `domain`, and gives the application's path.
fn deploy(sandbox: &Sandbox, name: &str, domain: &str, value: &Value) -> String {
    let project = created(sandbox.post("/api/v1/projects", json!({"name": name})));
    let app = json!({
        "project_uuid": project["uuid"], "server_uuid": sandbox.get("/api/v1/servers").1[0]["uuid"],
        "environment_name": "production", "name": name, "docker_registry_image_name": "nginx",
        "docker_registry_image_tag": "1.27", "ports_exposes": "80", "domains": domain,
    });
    let app = created(sandbox.post("/api/v1/applications/dockerimage", app));
    let uuid = app["uuid"].as_str().unwrap();
    let path = format!("/api/v1/applications/{uuid}");
    created(sandbox.post(&format!("{path}/envs"), json!({"key": "VALUE", "value": value})));
    created(sandbox.post("/api/v1/deploy", json!({"uuid": uuid})));
    eventually("the container", || {
        sandbox.control("coolify/containers", json!({"name": name})).get(0).cloned()
    });
    path
}

fn visit(sandbox: &Sandbox, host: &str) -> (u16, Value) {
    sandbox.request("GET", "/", &[("host", host)], None)
}

#[test]
fn without_cloudflare_the_proxy_alone_leads_to_an_app_and_its_issuer() {
    let sandbox = with_issuers(&[issuer(json!({"hosted": true}))]);
    assert_eq!(visit(&sandbox, HOST.1).0, 503);
    deploy(&sandbox, "search", &format!("https://{}", HOST.1), &json!("set"));

    assert_eq!(visit(&sandbox, HOST.1), (200, json!("ok: search is running nginx:1.27\n")));
    assert_eq!(sandbox.control("edge/serving", json!({"host": HOST.1}))["env"]["VALUE"], "set");
    created(sandbox.request("POST", "/keys", &[HOST], Some(json!({"uid": "k", "name": "n"}))));

    sandbox.control("coolify/crash", json!({"name": "search"}));
    assert_eq!(visit(&sandbox, HOST.1).0, 503);
    sandbox.request("DELETE", "/keys/k", &[HOST], None);
    assert_eq!(live(&sandbox), ["k"]);
}

#[test]
fn behind_a_tunnel_every_link_is_needed() {
    let sandbox = Sandbox::start();
    sandbox.control("pace", json!({"ms": 0}));
    sandbox.control("seed", json!({"cloudflare_account": ACCOUNT}));
    let account = format!("/client/v4/accounts/{ACCOUNT}");
    let post = |path: &str, body| created(sandbox.post(path, body))["result"].clone();
    let status = || visit(&sandbox, SHOP).0;

    let zone = post("/client/v4/zones", json!({"name": "acme.example", "account": {"id": ACCOUNT}}));
    let tunnel = post(&format!("{account}/cfd_tunnel"), json!({"name": "main", "config_src": "cloudflare"}));
    let (zone, id) = (zone["id"].as_str().unwrap(), tunnel["id"].as_str().unwrap());
    assert_eq!(status(), 530);

    let target = format!("{id}.cfargotunnel.com");
    let record = json!({"type": "CNAME", "name": SHOP, "content": target, "proxied": true, "ttl": 1});
    post(&format!("/client/v4/zones/{zone}/dns_records"), record);
    let ingress =
        json!([{"hostname": SHOP, "service": "http://coolify-proxy:80"}, {"service": "http_status:404"}]);
    let configuration = format!("{account}/cfd_tunnel/{id}/configurations");
    created(sandbox.put(&configuration, json!({"config": {"ingress": ingress}})));
    assert_eq!(status(), 502);

    deploy(&sandbox, "connector", "http://connector.example", &tunnel["token"]);
    assert_eq!(status(), 503);

    // Coolify forces HTTPS by default, which behind a tunnel is a loop.
    let shop = deploy(&sandbox, "shop", &format!("https://{SHOP}"), &json!("set"));
    let answer = sandbox.send("GET", "/cart", &[("host", SHOP)], "");
    assert_eq!((answer.status, answer.header("location")), (302, Some("https://shop.acme.example/cart")));

    created(sandbox.patch(&shop, json!({"domains": format!("http://{SHOP}")})));
    created(sandbox.post("/api/v1/deploy", json!({"uuid": shop.rsplit('/').next()})));
    eventually("the shop to answer", || (status() == 200).then_some(()));

    post(&format!("{account}/access/apps"), json!({"type": "self_hosted", "name": "shop", "domain": SHOP}));
    let answer = sandbox.send("GET", "/", &[("host", SHOP)], "");
    assert!(answer.header("location").unwrap().contains("cloudflareaccess.com"), "{answer:?}");
}
