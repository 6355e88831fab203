//! The quirks of Coolify that a client must cope with.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::support::Sandbox;

/// A Coolify with one project, on which queued work moves on with each request.
struct Coolify {
    sandbox: Sandbox,
    placement: Value,
}

fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

fn uuid(reply: &Value) -> &str {
    reply["uuid"].as_str().unwrap()
}

fn column(rows: &Value, name: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
fn assert_has(actual: &Value, expected: Value) {
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(actual.get(key), Some(value), "{key} in {actual}");
    }
}

impl Coolify {
    fn start() -> Self {
        let sandbox = Sandbox::start();
        sandbox.control("pace", json!({"ms": 0}));
        sandbox.control(
            "seed",
            json!({"github_apps": ["hub"], "deploy_keys": ["key"], "s3_storages": ["dumps"]}),
        );
        let server = sandbox.get("/api/v1/servers").1;
        let project = sandbox.post("/api/v1/projects", json!({"name": "shop"})).1;
        let placement = json!({"project_uuid": uuid(&project), "server_uuid": uuid(&server[0]), "environment_name": "production"});
        Self { sandbox, placement }
    }

    /// Sends `METHOD path`, with no body for null, and demands the status.
    #[track_caller]
    fn expect(&self, status: u16, request: &str, body: Value) -> Value {
        let (method, path) = request.split_once(' ').unwrap();
        let body = (!body.is_null()).then_some(body);
        let (actual, reply) = self.sandbox.request(method, &format!("/api/v1/{path}"), &[], body);
        assert_eq!(actual, status, "{request}: {reply}");
        reply
    }

    #[track_caller]
    fn get(&self, path: &str) -> Value {
        self.expect(200, &format!("GET {path}"), Value::Null)
    }

    fn placed(&self, fields: Value) -> Value {
        merged(self.placement.clone(), fields)
    }

    /// Gives the new resource's path.
    #[track_caller]
    fn create(&self, route: &str, fields: Value) -> String {
        let reply = self.expect(201, &format!("POST {route}"), self.placed(fields));
        format!("{}/{}", route.split('/').next().unwrap(), uuid(&reply))
    }

    #[track_caller]
    fn app(&self, fields: Value) -> String {
        let usual = json!({"name": "web", "docker_registry_image_name": "nginx:1.27", "ports_exposes": "80"});
        self.create("applications/dockerimage", merged(usual, fields))
    }

    #[track_caller]
    fn trigger(&self, status: u16, app: &str) -> Value {
        let request = format!("POST deploy?uuid={}", app.trim_start_matches("applications/"));
        self.expect(status, &request, Value::Null)["deployments"][0].clone()
    }

    #[track_caller]
    fn deploy(&self, app: &str) -> Value {
        self.get(&format!("deployments/{}", self.trigger(200, app)["deployment_uuid"].as_str().unwrap()))
    }

    #[track_caller]
    fn knob(&self, action: &str, body: Value) -> Value {
        self.sandbox.control(&format!("coolify/{action}"), body)
    }

    fn container(&self) -> Value {
        self.knob("containers", json!({}))[0].clone()
    }

    fn visit(&self, host: &str) -> Value {
        self.sandbox.control("edge/serving", json!({"host": host}))
    }
}

#[test]
fn refuses_bad_requests() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({"domains": "https://a.example"}));
    let patch = format!("PATCH {app}");
    for body in [
        json!({"server_uuid": "x"}),
        json!({"name": "  "}),
        json!({"build_pack": "dockerimage"}),
        json!({"ports_exposes": 80}),
        json!({"ports_mappings": "53:53/udp"}),
        json!({"start_command": "a; b"}),
        json!({"health_check_path": "/up?deep"}),
        json!({"custom_network_aliases": ["a"]}),
        json!({"docker_registry_image_name": "nginx:1"}),
        json!({"domains": "a.example"}),
    ] {
        coolify.expect(422, &patch, body);
    }
    coolify.expect(422, &format!("{patch}?force=1"), json!({"name": "web"}));
    coolify.expect(400, &patch, json!({}));
    coolify.expect(405, "GET deploy", Value::Null);
    assert!(coolify.expect(404, "GET nothing", Value::Null)["docs"].is_string());
    let rival =
        coolify.placed(json!({"docker_registry_image_name": "nginx", "domains": "https://A.example/"}));
    let refusal = coolify.expect(409, "POST applications/dockerimage", rival);
    assert_eq!(refusal["conflicts"][0]["resource_name"], "web");
}

#[test]
fn projects_duplicate_and_environments_do_not() {
    let coolify = Coolify::start();
    coolify.expect(422, "POST projects", json!({"name": "shop", "description": "managed-by:x"}));
    let project = coolify.expect(201, "POST projects", json!({"name": "shop"}));
    assert_eq!(column(&coolify.get("projects"), "name"), json!(["shop", "shop"]));
    let environments = format!("projects/{}/environments", uuid(&project));
    for (status, name) in [(422, "qa"), (201, "Staging"), (409, "staging"), (500, "Staging")] {
        coolify.expect(status, &format!("POST {environments}"), json!({"name": name}));
    }
    assert_eq!(column(&coolify.get(&environments), "name"), json!(["production", "staging"]));
}

#[test]
fn applications_read_back_changed() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({
        "name": "<b>web</b>", "docker_registry_image_name": "nginx@sha256:abc", "health_check_port": 80,
        "custom_network_aliases": "a b, c,c", "is_auto_deploy_enabled": false, "use_build_server": true,
    }));
    let read = coolify.get(&app);
    assert_has(
        &read,
        json!({
            "name": "web", "description": "", "docker_registry_image_name": "nginx@sha256", "health_check_port": "80",
            "docker_registry_image_tag": "abc", "custom_network_aliases": "a-b,c", "status": "exited:unhealthy",
        }),
    );
    assert_has(&read["settings"], json!({"is_auto_deploy_enabled": true, "is_build_server_enabled": true}));
    assert!(read["fqdn"].as_str().unwrap().ends_with(".sslip.io"));
    assert_eq!(coolify.get("applications")[0].get("settings"), None);

    let url = "https://github.com/acme/web.git";
    for (route, credential, stored) in [
        ("public", json!({}), "acme/web.git"),
        ("private-github-app", json!({"github_app_uuid": uuid(&coolify.get("github-apps")[0])}), "acme/web"),
        ("private-deploy-key", json!({"private_key_uuid": uuid(&coolify.get("security/keys")[0])}), url),
    ] {
        let git = json!({"git_repository": url, "git_branch": "main", "build_pack": "nixpacks"});
        let app = coolify.create(&format!("applications/{route}"), merged(git, credential));
        assert_eq!(coolify.get(&app)["git_repository"], stored);
        assert_eq!(coolify.get(&format!("{app}/envs"))[0]["key"], "NIXPACKS_NODE_VERSION");
    }
}

#[test]
fn variables_leave_twins_and_reach_the_container_by_a_deploy() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({}));
    let envs = format!("{app}/envs");
    let data = json!([
        {"key": "A", "value": " pa$word "}, {"key": "B", "value": "pa$word", "is_literal": true}, {"key": "1"},
    ]);
    coolify.expect(422, &format!("PATCH {envs}/bulk"), json!({"data": data}));
    coolify.expect(409, &format!("POST {envs}"), json!({"key": "A"}));
    coolify.deploy(&app);
    coolify.expect(201, &format!("PATCH {envs}"), json!({"key": "B", "value": ""}));
    coolify.expect(200, &format!("DELETE {envs}/{}", uuid(&coolify.get(&envs)[0])), Value::Null);
    assert_eq!(column(&coolify.get(&envs), "value"), json!([null, "pa$word", "pa$word"]));
    assert_eq!(coolify.container()["env"], json!({"A": "pa", "B": "pa$word"}));

    coolify.knob("remove_ability", json!({"ability": "read:sensitive"}));
    assert_eq!(coolify.get(&envs)[1].get("value"), None);
    coolify.knob("remove_ability", json!({"ability": "deploy"}));
    coolify.trigger(403, &app);
    coolify.knob("disable_api", json!({}));
    assert_eq!(coolify.expect(403, "GET version", Value::Null)["success"], true);
}

#[test]
fn a_volume_is_prefixed_only_when_created() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({}));
    let volume = json!({"type": "persistent", "name": "data", "mount_path": "srv"});
    let created = coolify.expect(201, &format!("POST {app}/storages"), volume.clone());
    assert_has(&created, json!({"name": format!("{}-data", uuid(&coolify.get(&app))), "mount_path": "/srv"}));
    coolify.expect(500, &format!("POST {app}/storages"), volume.clone());
    let resent = merged(volume, json!({"uuid": uuid(&created)}));
    assert_eq!(coolify.expect(200, &format!("PATCH {app}/storages"), resent)["name"], "data");

    for (status, frequency) in [(201, "*/5 0-6 * * mon"), (201, "@daily"), (422, "61 * * * *")] {
        let task = json!({"name": "sweep", "command": "sweep", "frequency": frequency});
        coolify.expect(status, &format!("POST {app}/scheduled-tasks"), task);
    }
}

#[test]
fn a_deploy_rolls_only_when_nothing_forbids_it_and_a_failure_keeps_the_old_container() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({"health_check_enabled": true}));
    coolify.expect(201, &format!("POST {app}/envs"), json!({"key": "TOKEN", "value": "hush"}));
    assert_eq!(coolify.deploy(&app)["status"], "finished");
    coolify.expect(200, &format!("PATCH {app}"), json!({"docker_registry_image_tag": "2"}));
    coolify.knob("unhealthy_deploys", json!({"name": "web"}));
    let failed = coolify.deploy(&app);
    assert_eq!(failed["status"], "failed");
    assert!(failed["logs"].as_str().unwrap().contains("TOKEN=hush"));
    assert_has(&coolify.container(), json!({"image_or_commit": "nginx:1.27", "rolled": true}));

    coolify.expect(200, &format!("PATCH {app}"), json!({"is_consistent_container_name_enabled": true}));
    coolify.trigger(200, &app);
    let (stale, fresh) = (coolify.get(&app), coolify.get(&app));
    assert_eq!([&stale["status"], &fresh["status"]], ["running:healthy"; 2]);
    assert!(stale["last_online_at"].as_str() < fresh["last_online_at"].as_str());
    // The container from before the app had one name is never stopped.
    let running = coolify.knob("containers", json!({"name": "web"}));
    assert_has(&running[0], json!({"image_or_commit": "nginx:1.27"}));
    assert_has(&running[1], json!({"image_or_commit": "nginx:2", "rolled": false}));
}

#[test]
fn the_queue_skips_fills_and_cancels() {
    let coolify = Coolify::start();
    coolify.knob("hold_deployments", json!({}));
    coolify.knob("set_server", json!({"name": "localhost", "concurrent_builds": 1, "queue_limit": 1}));
    let [first, second, third] = ["one", "two", "three"].map(|name| coolify.app(json!({"name": name})));
    let running = coolify.deploy(&first);
    assert_eq!(running["status"], "in_progress");
    let phantom = coolify.trigger(200, &first);
    coolify.expect(
        404,
        &format!("GET deployments/{}", phantom["deployment_uuid"].as_str().unwrap()),
        Value::Null,
    );
    assert_eq!(coolify.deploy(&second)["status"], "queued");
    coolify.trigger(429, &third);

    let snapshot = coolify.sandbox.snapshot();
    coolify.sandbox.restore(&snapshot);
    let cancel = format!("POST deployments/{}/cancel", running["deployment_uuid"].as_str().unwrap());
    coolify.expect(200, &cancel, Value::Null);
    coolify.expect(400, &cancel, Value::Null);
    coolify.knob("release_deployments", json!({}));
    assert_eq!(
        column(&coolify.knob("deployments", json!({})), "status"),
        json!(["cancelled-by-user", "finished"])
    );
    assert_eq!(coolify.get(&format!("deployments/{first}"))["count"], 1);
}

#[test]
fn labels_go_stale_unless_domains_are_resent() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({"domains": "https://web.example"}));
    assert_eq!(coolify.visit("web.example"), Value::Null);
    for (change, served) in [
        (json!({"description": "first"}), json!("web")),
        (json!({"ports_exposes": "8080"}), Value::Null),
        (json!({"domains": "https://web.example"}), json!("web")),
    ] {
        coolify.expect(200, &format!("PATCH {app}"), change);
        coolify.deploy(&app);
        assert_eq!(coolify.visit("web.example")["name"], served);
    }
}

#[test]
fn databases_start_stopped_and_share_backups_by_number() {
    let coolify = Coolify::start();
    let [postgres, redis, mysql, ..] = ["postgresql", "redis", "mysql", "mariadb", "mongodb"]
        .map(|engine| coolify.create(&format!("databases/{engine}"), json!({"name": engine})));
    assert_eq!(coolify.get(&redis).get("redis_password"), None);
    coolify.expect(400, &format!("POST {postgres}/stop"), Value::Null);
    coolify.expect(200, &format!("PATCH {postgres}"), json!({"postgres_password": "p@ss"}));
    coolify.expect(200, &format!("POST {postgres}/start"), Value::Null);
    coolify.expect(200, &format!("PATCH {postgres}"), json!({"postgres_password": "l@ter"}));
    coolify.expect(400, &format!("POST {postgres}/start"), Value::Null);
    coolify.expect(200, &format!("POST {postgres}/restart"), Value::Null);
    assert!(
        coolify.get(&postgres)["internal_db_url"]
            .as_str()
            .unwrap()
            .starts_with("postgres://postgres:l%40ter@")
    );
    assert_eq!(coolify.container()["env"]["POSTGRES_PASSWORD"], "p@ss");

    coolify.expect(422, &format!("POST {redis}/backups"), json!({"frequency": "daily"}));
    coolify.expect(422, &format!("POST {mysql}/backups"), json!({"frequency": "daily", "save_s3": true}));
    coolify.expect(201, &format!("POST {mysql}/backups"), json!({"frequency": "daily"}));
    let foreign = json!({"database_type": "App\\Models\\StandaloneMysql", "save_s3": true});
    assert_has(&coolify.get(&format!("{postgres}/backups"))[0], foreign);
    assert_eq!(coolify.get("s3-storages")[0].get("id"), None);
}

#[test]
fn a_service_is_parsed_and_dumped_again() {
    let coolify = Coolify::start();
    let compose = STANDARD.encode(
        "# remark
services:
  chat:
    image: chat:1
    environment: ['MODE=${LEVEL:-quiet}']
    volumes: [{type: bind, source: ./a.conf, target: /a.conf, content: hello}, './b.conf:/b.conf']
",
    );
    let urls = |name: &str| json!({"docker_compose_raw": compose, "urls": [{"name": name, "url": "https://chat.example:8065"}]});
    coolify.expect(422, "POST services", coolify.placed(urls("absent")));
    coolify.expect(404, "POST services", coolify.placed(json!({"type": "absent"})));
    assert_eq!(coolify.get("services"), json!([]));
    let service = coolify.create("services", urls("chat"));
    let dumped = coolify.get(&service)["docker_compose_raw"].to_string();
    assert!(dumped.contains("chat:1") && !dumped.contains("remark"), "{dumped}");
    coolify.expect(409, &format!("POST {service}/envs"), json!({"key": "LEVEL"}));
    coolify.expect(200, &format!("POST {service}/start"), Value::Null);
    assert_eq!(coolify.visit("chat.example")["env"]["MODE"], "quiet");
    assert_has(&coolify.container(), json!({"files": {"/a.conf": "hello"}, "shared_network": false}));

    let one_click = coolify.get(&coolify.create("services", json!({"type": "uptime-kuma"})));
    assert!(one_click["applications"][0]["fqdn"].as_str().unwrap().ends_with(".sslip.io"));
}

#[test]
fn a_deletion_is_only_queued() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({}));
    let project = format!("DELETE projects/{}", coolify.placement["project_uuid"].as_str().unwrap());
    coolify.knob("hold_deletions", json!({}));
    coolify.expect(200, &format!("DELETE {app}?delete_volumes=false"), Value::Null);
    coolify.get(&app);
    coolify.expect(400, &project, Value::Null);
    coolify.knob("release_deletions", json!({}));
    coolify.expect(404, &format!("GET {app}"), Value::Null);
    coolify.expect(200, &project, Value::Null);
    assert_has(
        &coolify.knob("deletions", json!({}))[0],
        json!({"delete_volumes": false, "docker_cleanup": true}),
    );
}

#[test]
fn variables_that_double_each_other_stay_small() {
    let coolify = Coolify::start();
    let app = coolify.app(json!({"name": "web"}));
    let doubled = (1..=20).map(|n| json!({"key": format!("V{n}"), "value": format!("$V{0}$V{0}", n - 1)}));
    let data: Vec<_> = [json!({"key": "V0", "value": "x"})].into_iter().chain(doubled).collect();
    coolify.expect(201, &format!("PATCH {app}/envs/bulk"), json!({"data": data}));
    coolify.deploy(&app);
    let env = crate::support::eventually("the container", || coolify.container().get("env").cloned());
    assert_eq!(env["V2"], "xxxx");
    assert_eq!(env["V20"].as_str().unwrap().len(), 128 << 10);
}
