use serde_json::{Value, json};

use crate::support::Sandbox;

pub const HOST: (&str, &str) = ("host", "keys.example");

/// An issuer whose callers choose the ids, with `changes` laid over it.
pub fn issuer(changes: Value) -> Value {
    let mut issuer = json!({
        "name": "search", "host": HOST.1, "hosted": false, "headers": ["Authorization"],
        "mint": {"method": "POST", "path": "/keys", "body": {"uid": "{key.id}", "name": "{key.name}"}},
        "revoke": {"method": "DELETE", "path": "/keys/{key.id}"},
        "list": {"route": {"method": "GET", "path": "/keys"}, "items": "", "id": "/uid", "name": "/name"},
        "secret": "/key", "outputs": {},
    });
    issuer.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    issuer
}

pub fn with_issuers(issuers: &[Value]) -> Sandbox {
    let sandbox = Sandbox::start();
    sandbox.control("seed", json!({"issuers": issuers}));
    sandbox
}

pub fn live(sandbox: &Sandbox) -> Vec<Value> {
    let keys = sandbox.control("issuer/keys", json!({}));
    keys.as_array().unwrap().iter().filter(|key| key["live"] == true).map(|key| key["id"].clone()).collect()
}

fn call(sandbox: &Sandbox, line: &str, body: Value) -> (u16, Value) {
    let (method, path) = line.split_once(' ').unwrap();
    sandbox.request(method, path, &[HOST], Some(body).filter(|body| !body.is_null()))
}

#[test]
fn a_key_with_the_callers_id_is_minted_once_and_revoked_once() {
    let sandbox = with_issuers(&[issuer(json!({}))]);
    let body = json!({"uid": "a/b", "name": "first"});
    assert_eq!(sandbox.as_client("POST", "/keys", &[HOST], body.to_string()).unwrap().status, 401);
    assert_eq!(sandbox.send("POST", "/keys", &[HOST], body.to_string()).status, 415);

    let (status, reply) = call(&sandbox, "POST /keys", body.clone());
    assert_eq!(status, 201);
    let key = &sandbox.control("issuer/keys", json!({}))[0];
    assert_eq!((&key["secret"], &key["name"], &key["body"]), (&reply["key"], &json!("first"), &body));
    assert_eq!(call(&sandbox, "POST /keys", body).0, 409);

    assert_eq!(
        call(&sandbox, "DELETE /keys/a/b", Value::Null).0,
        503,
        "it fits no route, so only the proxy answers"
    );
    assert_eq!(call(&sandbox, "DELETE /keys/a%2Fb", Value::Null).0, 204);
    assert_eq!(call(&sandbox, "DELETE /keys/a%2Fb", Value::Null).0, 404);
}

#[test]
fn keys_with_the_servers_ids_may_share_a_name_and_are_listed_in_pages() {
    let sandbox = with_issuers(&[issuer(json!({
        "mint": {"method": "POST", "path": "/keys", "body": {"name": "{key.name}"}},
        "id": "/data/id", "secret": "/data/token", "outputs": {"region": "/meta/region"},
        "list": {
            "route": {"method": "GET", "path": "/keys?q={key.name}"},
            "items": "/page/rows", "id": "/id", "name": "/label", "next": "/page/next",
        },
    }))]);
    sandbox.control("issuer/numeric_ids", json!({}));
    let replies =
        ["twin", "other", "twin", "twin"].map(|name| call(&sandbox, "POST /keys", json!({"name": name})).1);
    assert_eq!(replies[1]["data"]["id"], 2);
    assert_eq!(replies[1]["meta"]["region"], "region-of-2");
    assert_ne!(replies[0]["data"]["token"], replies[2]["data"]["token"]);

    let first = call(&sandbox, "GET /keys?q=twin", Value::Null).1;
    assert_eq!(first["page"]["rows"], json!([{"id": 1, "label": "twin"}, {"id": 3, "label": "twin"}]));
    let next = first["page"]["next"].as_str().unwrap().replace("https://keys.example", "GET ");
    let second = call(&sandbox, &next, Value::Null).1;
    assert_eq!(second["page"], json!({"rows": [{"id": 4, "label": "twin"}], "next": null}));

    sandbox.control("issuer/revoke", json!({"name": "twin"}));
    assert_eq!(live(&sandbox), [2]);
    assert_eq!(call(&sandbox, "DELETE /keys/1", Value::Null).0, 404);
}

#[test]
fn one_route_serves_several_operations_by_its_body() {
    let route = |body| json!({"method": "POST", "path": "/rpc", "body": body});
    let sandbox = with_issuers(&[issuer(json!({
        "mint": route(json!({"do": "mint", "alias": "{key.name}", "budget": 1})),
        "update": route(json!({"do": "update", "key": "{key.id}", "budget": 1})),
        "revoke": route(json!({"do": "revoke", "keys": ["{key.name}"]})),
        "id": "/id",
    }))]);
    let minted = call(&sandbox, "POST /rpc", json!({"do": "mint", "alias": "a", "budget": 1})).1;
    let update = json!({"do": "update", "key": minted["id"], "budget": 2});
    assert_eq!(call(&sandbox, "POST /rpc", update.clone()), (200, json!({"id": "key-1"})));
    assert_eq!(sandbox.control("issuer/keys", json!({}))[0]["body"], update);
    assert_eq!(call(&sandbox, "POST /rpc", json!({"do": "revoke"})).0, 400);
    assert_eq!(call(&sandbox, "POST /rpc", json!({"do": "revoke", "keys": ["a"]})).0, 204);
}

#[test]
fn a_registration_and_the_keys_under_it_share_a_host() {
    let put = json!({"method": "PUT", "path": "/orgs/{*}", "body": {"name": "{key.name}"}});
    let sandbox = with_issuers(&[
        issuer(json!({
            "name": "orgs", "secret": null, "id": "/id", "mint": put, "update": put,
            "revoke": {"method": "DELETE", "path": "/orgs/{*}"},
        })),
        issuer(json!({
            "mint": {"method": "PUT", "path": "/orgs/{*}/keys/{key.id}"},
            "revoke": {"method": "DELETE", "path": "/orgs/{*}/keys/{key.id}"},
        })),
    ]);
    let register = |slug| call(&sandbox, &format!("PUT /orgs/{slug}"), json!({"name": slug})).0;
    assert_eq!(["acme", "globex", "acme"].map(register), [201, 201, 200]);
    assert_eq!(call(&sandbox, "PUT /orgs/acme/keys/k", Value::Null).0, 201);
    assert_eq!(call(&sandbox, "DELETE /orgs/globex/keys/k", Value::Null).0, 404);
    assert_eq!(call(&sandbox, "DELETE /orgs/globex", Value::Null).0, 204);
    assert_eq!(live(&sandbox), ["key-1", "k"]);
}

#[test]
fn an_issuer_with_no_known_host_keeps_each_hosts_keys_apart() {
    let sandbox = with_issuers(&[issuer(json!({"host": null}))]);
    assert_eq!(call(&sandbox, "POST /keys", json!({"uid": "k", "name": "n"})).0, 201);
    assert_eq!(sandbox.request("DELETE", "/keys/k", &[("host", "moved.example")], None).0, 404);
    assert_eq!(live(&sandbox), ["k"]);
}

#[test]
fn a_hosted_issuer_is_silent_until_it_is_deployed() {
    let sandbox = with_issuers(&[issuer(json!({"hosted": true}))]);
    let mint = || call(&sandbox, "POST /keys", json!({"uid": "k", "name": "n"})).0;
    assert_eq!(mint(), 503);
    sandbox.control("seed", json!({"cloudflare_account": "0123456789abcdef0123456789abcdef"}));
    assert_eq!(mint(), 530);
    assert!(live(&sandbox).is_empty());
}
