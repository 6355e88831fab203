use serde_json::{Value, json};

use crate::support::{Sandbox, eventually};

const ACCOUNT_ID: &str = "0123456789abcdef0123456789abcdef";
const ACCOUNT: &str = "/accounts/0123456789abcdef0123456789abcdef";

/// A sandbox with one zone, `acme.example`.
struct Api {
    sandbox: Sandbox,
    zone: String,
}

impl Api {
    fn start(flags: &[&str]) -> Self {
        let mut api = Self { sandbox: Sandbox::start_with(None, flags), zone: String::new() };
        api.zone = api.create("/zones", json!({"name": "ACME.example", "account": {"id": ACCOUNT_ID}}));
        api
    }

    fn call(&self, method: &str, path: &str, body: Value) -> (u16, Value) {
        self.sandbox.request(
            method,
            &format!("/client/v4{path}"),
            &[],
            Some(body).filter(|body| !body.is_null()),
        )
    }

    #[track_caller]
    fn ok(&self, method: &str, path: &str, body: Value) -> Value {
        let (status, reply) = self.call(method, path, body);
        assert!(status < 300, "{status} {reply}");
        reply["result"].clone()
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.ok("GET", path, Value::Null)
    }

    /// Gives the path of what it made.
    #[track_caller]
    fn create(&self, path: &str, body: Value) -> String {
        format!("{path}/{}", self.ok("POST", path, body)["id"].as_str().unwrap())
    }

    /// The status and the error code, which is 0 where there is none.
    fn refusal(&self, method: &str, path: &str, body: Value) -> (u16, u64) {
        let (status, reply) = self.call(method, path, body);
        (status, reply["errors"][0]["code"].as_u64().unwrap_or(0))
    }

    fn control(&self, action: &str, body: Value) -> Value {
        self.sandbox.control(&format!("cloudflare/{action}"), body)
    }

    fn records(&self) -> String {
        format!("{}/dns_records", self.zone)
    }

    fn upload(&self, metadata: Value) -> Value {
        let metadata = format!("Content-Disposition: form-data; name=\"metadata\"\r\n\r\n{metadata}");
        let module = "Content-Disposition: form-data; name=\"files\"; filename=\"main.js\"\r\n\
                      Content-Type: application/javascript+module\r\n\r\nexport default {}";
        let headers = [("content-type", "multipart/form-data; boundary=cut")];
        let body = format!("--cut\r\n{metadata}\r\n--cut\r\n{module}\r\n--cut--\r\n");
        self.sandbox.send("PUT", &format!("/client/v4{ACCOUNT}/workers/scripts/edge"), &headers, body).json()
    }

    fn visit(&self, path: &str) -> (u16, String) {
        let answer = self.sandbox.send("GET", path, &[("host", "app.acme.example")], "");
        (answer.status, answer.text)
    }
}

fn id(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

#[test]
fn records_are_read_back_normalised_and_ordered_by_type() {
    let api = Api::start(&[]);
    let posts = json!([
        {"type": "TXT", "name": "@", "content": format!("\"{}tail\"", "x".repeat(255))},
        {"type": "SRV", "name": "_sip._tcp", "data": {"priority": 1, "weight": 2, "port": 3, "target": "S.example."}},
        {"type": "NS", "name": "sub", "content": "ns.example."},
        {"type": "MX", "name": "acme.example.", "content": ".", "priority": 0},
        {"type": "CNAME", "name": "Bücher", "content": "Shop.Example.", "ttl": 300, "proxied": true},
        {"type": "CAA", "name": "@", "data": {"flags": 0, "tag": "issue", "value": "ca.example"}},
        {"type": "AAAA", "name": "WWW", "content": "2001:0DB8:0:0:0:0:0:1", "ttl": 60},
        {"type": "A", "name": "*", "content": "192.0.2.1"},
    ]);
    api.ok("POST", &format!("{}/batch", api.records()), json!({"posts": posts}));

    let line =
        |r: &Value| format!("{} {} {} {}\n", r["type"], r["name"], r["ttl"], r["content"].as_str().unwrap());
    let lines: String = api.get(&api.records()).as_array().unwrap().iter().map(line).collect();
    insta::assert_snapshot!(lines.replace(&"x".repeat(255), "…"), @r#"
    "A" "*.acme.example" 1 192.0.2.1
    "AAAA" "www.acme.example" 60 2001:db8::1
    "CAA" "acme.example" 1 0 issue "ca.example"
    "CNAME" "xn--bcher-kva.acme.example" 1 shop.example
    "MX" "acme.example" 1 .
    "NS" "sub.acme.example" 1 ns.example
    "SRV" "_sip._tcp.acme.example" 1 2 3 s.example
    "TXT" "acme.example" 1 "…" "tail"
    "#);
    assert_eq!(api.get(&format!("{}?name.startswith=WWW", api.records()))[0]["type"], "AAAA");
}

#[test]
fn a_refused_record_undoes_its_whole_batch() {
    let api = Api::start(&[]);
    let www = json!({"type": "A", "name": "www", "content": "192.0.2.1"});
    let record = api.create(&api.records(), www.clone());
    let alias = json!({"type": "CNAME", "name": "www", "content": "shop.example"});
    let batch = format!("{}/batch", api.records());
    for (bad, code) in [
        (www, 81058),
        (alias.clone(), 81053),
        (json!({"type": "TXT", "name": "a", "content": "a", "tags": ["a:b"]}), 9300),
        (json!({"type": "TXT", "name": "a", "content": "a", "comment": "c".repeat(101)}), 9313),
        (json!({"type": "TXT", "name": "a", "content": "a", "ttl": 30}), 9021),
    ] {
        let posts = json!([{"type": "TXT", "name": "fine", "content": "fine"}, bad]);
        assert_eq!(api.refusal("POST", &batch, json!({"posts": posts})), (400, code));
    }
    assert_eq!(api.get(&api.records()).as_array().unwrap().len(), 1);
    assert_eq!(api.refusal("PUT", &record, alias.clone()), (400, 9004));
    api.ok("POST", &batch, json!({"posts": [alias], "deletes": [{"id": id(&record)}]}));

    let many: Value =
        (0..200).map(|n| json!({"type": "TXT", "name": format!("n{n}"), "content": "a"})).collect();
    assert_eq!(api.refusal("POST", &batch, json!({"posts": many})), (400, 81045));
    api.control("set_zone_plan", json!({"zone": "acme.example", "plan": "pro"}));
    api.ok("POST", &batch, json!({"posts": many}));
}

#[test]
fn pages_can_be_capped_and_areas_forbidden() {
    let api = Api::start(&[]);
    api.create("/zones", json!({"name": "globex.example", "account": {"id": ACCOUNT_ID}}));
    assert_eq!(api.refusal("GET", "/zones?per_page=51", Value::Null).0, 400);
    api.control("cap_pages", json!({"size": 1}));
    assert_eq!(api.get("/zones?per_page=50&page=2")[0]["name"], "globex.example");
    assert_eq!(api.get("/zones?per_page=50&page=3"), json!([]));

    api.control("forbid", json!({"area": "dns"}));
    api.sandbox.restore(&api.sandbox.snapshot());
    assert_eq!(api.refusal("GET", &api.records(), Value::Null), (403, 10000));
    api.control("allow", json!({"area": "dns"}));
    assert_eq!(api.get(&api.records()), json!([]));
}

#[test]
fn a_host_needs_its_zone_connector_and_ingress_and_meets_access_first() {
    let api = Api::start(&["--pending-zones"]);
    let tunnels = format!("{ACCOUNT}/cfd_tunnel");
    let tunnel = api.create(&tunnels, json!({"name": "main", "config_src": "cloudflare"}));
    let target = format!("{}.cfargotunnel.com", id(&tunnel));
    api.create(&api.records(), json!({"type": "CNAME", "name": "app", "content": target, "proxied": true}));
    let (apps, policies) = (format!("{ACCOUNT}/access/apps"), format!("{ACCOUNT}/access/policies"));
    let app = |domain: &str, policy: &str| json!({"type": "self_hosted", "domain": domain, "policies": [id(policy)]});
    let staff =
        json!({"name": "staff", "decision": "allow", "include": [{"email": {"email": "a@acme.example"}}]});
    let staff = api.create(&policies, staff);

    assert!(api.visit("/").1.contains("not active"));
    assert_eq!(api.refusal("POST", &apps, app("app.acme.example", &staff)), (400, 12130));
    api.control("activate_zone", json!({"zone": "acme.example"}));
    assert!(api.visit("/").1.contains("no connector"));
    api.control("connect_tunnel", json!({"tunnel": "main"}));
    assert!(api.visit("/").1.contains("no ingress rule"));

    let configuration = format!("{tunnel}/configurations");
    assert_eq!(api.refusal("GET", &configuration, Value::Null), (404, 1055));
    let rule = json!({"hostname": "app.acme.example", "service": "http://localhost:80"});
    assert_eq!(api.refusal("PUT", &configuration, json!({"config": {"ingress": [rule]}})), (400, 1056));
    api.ok("PUT", &configuration, json!({"config": {"ingress": [rule, {"service": "http_status:404"}]}}));
    assert_eq!(api.visit("/").0, 503, "the origin's proxy answers");

    api.create(&apps, app("app.acme.example", &staff));
    let open =
        api.create(&policies, json!({"name": "open", "decision": "bypass", "include": [{"everyone": {}}]}));
    api.create(&apps, app("app.acme.example/health", &open));
    assert_eq!(["/", "/healthy", "/health/db"].map(|path| api.visit(path).0 == 503), [false, false, true]);
    assert_eq!(api.refusal("POST", &apps, app("APP.acme.example", &open)), (409, 11010));
    assert_eq!(api.refusal("DELETE", &staff, Value::Null), (409, 12132));

    assert_eq!(api.refusal("DELETE", &tunnel, Value::Null), (400, 1022));
    api.control("connect_tunnel", json!({"tunnel": "main", "connected": false}));
    eventually("the connections to time out", || {
        (api.call("DELETE", &tunnel, Value::Null).0 == 200).then_some(())
    });
    assert!(api.get(&tunnels)[0]["deleted_at"].is_string());
    assert_eq!(api.get(&format!("{tunnels}?is_deleted=false")), json!([]));
}

#[test]
fn rate_limits_are_held_to_the_zones_plan() {
    let api = Api::start(&[]);
    let entrypoint = format!("{}/rulesets/phases/http_ratelimit/entrypoint", api.zone);
    let rule = |expression: &str, period: u32| {
        let limit = json!({
            "characteristics": ["cf.colo.id", "ip.src"], "period": period, "requests_per_period": 5,
            "mitigation_timeout": 10,
        });
        json!({"action": "block", "expression": expression, "ratelimit": limit})
    };
    let (by_path, by_host) =
        (r#"starts_with(http.request.uri.path, "/a\"b/")"#, r#"http.host eq "acme.example""#);
    assert_eq!(api.refusal("GET", &entrypoint, Value::Null), (404, 10003));
    for (rules, code) in [
        (json!([rule(by_host, 10)]), 0),
        (json!([rule(by_path, 60)]), 0),
        (json!([rule("(path eq \"/\"", 10)]), 20127),
        (json!([rule(by_path, 10), rule(by_path, 10)]), 50001),
    ] {
        assert_eq!(api.refusal("PUT", &entrypoint, json!({"rules": rules})), (400, code));
    }
    let ruleset = api.ok("PUT", &entrypoint, json!({"rules": [rule(by_path, 10)]}));
    assert_eq!(ruleset["rules"][0]["ref"], ruleset["rules"][0]["id"]);

    api.control("set_zone_plan", json!({"plan": "pro"}));
    let rules = format!("{}/rulesets/{}/rules", api.zone, ruleset["id"].as_str().unwrap());
    let ruleset = api.ok("POST", &rules, rule(by_host, 60));
    assert_eq!((&ruleset["version"], &ruleset["rules"][1]["enabled"]), (&json!("2"), &json!(true)));
}

#[test]
fn a_worker_hides_its_secrets_and_leaves_its_routes_behind() {
    let api = Api::start(&[]);
    let script = format!("{ACCOUNT}/workers/scripts/edge");
    let namespace = api.create(&format!("{ACCOUNT}/storage/kv/namespaces"), json!({"title": "cache"}));
    let cache = json!({"type": "kv_namespace", "name": "CACHE", "namespace_id": id(&namespace)});
    let with = |bindings: Value| json!({"main_module": "main.js", "bindings": bindings});
    let files = json!({"type": "r2_bucket", "name": "FILES", "bucket_name": "absent"});
    assert_eq!(api.upload(with(json!([files])))["errors"][0]["code"], 10085);

    api.upload(with(json!([cache, {"type": "secret_text", "name": "KEY", "text": "hush"}])));
    let bindings = json!([{"type": "secret_text", "name": "KEY"}, cache]);
    assert_eq!(api.get(&format!("{script}/settings"))["bindings"], bindings);
    assert_eq!(api.control("worker_secrets", json!({"worker": "edge"})), json!({"KEY": "hush"}));
    let content = api.call("GET", &format!("{script}/content/v2"), Value::Null).1;
    assert!(content.as_str().unwrap().contains("\r\n\r\nexport default {}\r\n--"));
    api.upload(with(json!([cache])));
    assert_eq!(api.refusal("DELETE", &format!("{script}/secrets/KEY"), Value::Null), (404, 10056));
    assert_eq!(api.refusal("DELETE", &namespace, Value::Null), (400, 10052));

    let routes = format!("{}/workers/routes", api.zone);
    let route = api.create(&routes, json!({"pattern": "APP.acme.example/Edge/*", "script": "edge"}));
    assert_eq!(api.refusal("POST", &routes, json!({"pattern": "app.acme.example/Edge/*"})), (409, 10020));
    assert_eq!(api.refusal("POST", &routes, json!({"pattern": "other.example/*"})), (400, 10022));
    api.control("quirk", json!({"name": "bare_worker_delete"}));
    assert_eq!(api.call("DELETE", &script, Value::Null), (200, Value::Null));
    assert_eq!(
        api.get(&route),
        json!({"id": id(&route), "pattern": "app.acme.example/Edge/*", "script": null})
    );
}

#[test]
fn buckets_page_by_cursor_and_go_only_when_empty() {
    let api = Api::start(&[]);
    let buckets = format!("{ACCOUNT}/r2/buckets");
    assert_eq!(api.ok("POST", &buckets, json!({"name": "one", "locationHint": "weur"}))["location"], "EEUR");
    api.ok("POST", &buckets, json!({"name": "two"}));
    let first = api.call("GET", &format!("{buckets}?per_page=1"), Value::Null).1;
    let rest = api.get(&format!("{buckets}?cursor={}", first["result_info"]["cursor"].as_str().unwrap()));
    assert_eq!(rest["buckets"][0]["name"], "two");

    api.control("put_object", json!({"bucket": "one"}));
    assert_eq!(api.refusal("DELETE", &format!("{buckets}/one"), Value::Null), (409, 10008));
    api.control("empty_bucket", json!({"bucket": "one"}));
    api.ok("DELETE", &format!("{buckets}/one"), Value::Null);
    assert_eq!(api.ok("POST", &buckets, json!({"name": "one", "locationHint": "oc"}))["location"], "EEUR");
}

#[test]
fn a_token_shows_its_value_once_and_a_roll_retires_it() {
    let api = Api::start(&[]);
    let tokens = format!("{ACCOUNT}/tokens");
    let group = &api.get(&format!("{tokens}/permission_groups?name=Bucket%20Item%20Write"))[0];
    let resource = format!("com.cloudflare.edge.r2.bucket.{ACCOUNT_ID}_default_files");
    let policy =
        json!({"effect": "allow", "resources": {resource: "*"}, "permission_groups": [{"id": group["id"]}]});
    let minted = api.ok("POST", &tokens, json!({"name": "files", "policies": [policy]}));
    let token = format!("{tokens}/{}", minted["id"].as_str().unwrap());
    let verify = |owner: &str, value: &Value| {
        let bearer = format!("Bearer {}", value.as_str().unwrap());
        api.sandbox
            .send("GET", &format!("/client/v4{owner}/tokens/verify"), &[("authorization", &bearer)], "")
            .status
    };

    assert!(api.get(&token).get("value").is_none());
    assert_eq!((verify(ACCOUNT, &minted["value"]), verify("/user", &minted["value"])), (200, 401));
    let rolled = api.ok("PUT", &format!("{token}/value"), Value::Null);
    assert_eq!((verify(ACCOUNT, &minted["value"]), verify(ACCOUNT, &rolled)), (401, 200));
}

#[test]
fn a_dry_run_outside_rulesets_is_a_write() {
    let api = Api::start(&[]);
    api.control("forbid", json!({"area": "dns", "writes_only": true}));
    let record = json!({"type": "A", "name": "www", "content": "192.0.2.1"});
    assert_eq!(api.refusal("POST", &format!("{}?dry_run=true", api.records()), record), (403, 10000));
    assert_eq!(api.get(&api.records()), json!([]));
}

#[test]
fn a_quirk_turns_a_success_into_a_refusal_while_it_is_on() {
    let api = Api::start(&[]);
    let proxied = json!({"type": "A", "name": "www", "content": "192.0.2.1", "proxied": true, "ttl": 300});
    for (quirk, method, path, body, refusal) in [
        ("refuse_proxied_ttl", "POST", api.records(), proxied, (400, 9021)),
        ("account_token", "GET", "/user/tokens/verify".to_owned(), Value::Null, (401, 1000)),
        ("user_token", "GET", format!("{ACCOUNT}/tokens/verify"), Value::Null, (401, 1000)),
    ] {
        api.control("quirk", json!({"name": quirk}));
        assert_eq!(api.refusal(method, &path, body.clone()), refusal, "{quirk}");
        api.control("quirk", json!({"name": quirk, "on": false}));
        api.ok(method, &path, body);
    }
}
