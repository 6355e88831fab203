//! Replies that no vendor should send. Each is an error, and none is taken for absence or for success.

mod fields;
mod phases;
mod sweep;

use serde_json::{Value, json};

use crate::coolify::{Coolify, FILE, platform};
use crate::support::{Folder, Project, Run, Sandbox};

const PLATFORM: &str = r#"
version: 1
name: demo
domain: demo.example
cloudflare: { account_id: 0123456789abcdef0123456789abcdef, tunnel: { origin: "http://proxy:80" } }
coolify: { url: "https://coolify.demo.example" }
zitadel: { url: "https://id.demo.example" }
aws: { region: eu-west-1 }
issuers:
  search:
    url: https://search.example
    mint: { request: POST /keys, body: { name: "${key.name}" }, secret: /key, id: /id }
    revoke: { request: "DELETE /keys/${key.id}" }
    list: { request: GET /keys, items: /keys, id: /id, name: /name }
auth: { roles: [admin] }
buckets: { files: {} }
secrets: { paid: { ssm: /paid } }
images: { web: { repository: web, tag: one } }
stacks: { shop: { template: stack.yaml } }
apps:
  web:
    image: ${images.web.uri}
    port: 80
    hosts: [app]
    env: { KEY: "${keys.search.secret}", PAID: "${secrets.paid}" }
"#;
const PAGE: &str = "<!DOCTYPE html><html><body>Sign in</body></html>";
const CUT: &str = r#"{"result": [{"id": "a"#;

fn reply(status: u16, body: &str) -> Value {
    json!({"reply": {"status": status, "body": body}})
}

fn redirect(to: &Sandbox) -> Value {
    json!({"reply": {"status": 307, "headers": {"location": format!("{}/elsewhere", to.url())}}})
}

/// What is no vendor's answer to anything.
fn unusable(elsewhere: &Sandbox) -> Vec<Value> {
    vec![reply(200, PAGE), reply(404, PAGE), reply(200, CUT), redirect(elsewhere)]
}

fn hollow() -> Vec<Value> {
    ["{}", "[]", "null"].map(|body| reply(200, body)).into()
}

fn project() -> Project {
    project_of(PLATFORM)
}

fn project_of(platform: &str) -> Project {
    Project::new(&[
        ("platform.yaml", platform),
        ("stack.yaml", "Resources: { Queue: { Type: 'AWS::SQS::Queue' } }"),
    ])
}

/// For a worker that is given another project's files and vendors.
fn blank() -> Project {
    Project::new(&[("platform.yaml", "version: 1\nname: demo\n")])
}

/// `route` is `PROVIDER METHOD PATH`.
fn fault(route: &str, effect: &Value, times: usize) -> Value {
    let [provider, method, path] = route.split(' ').collect::<Vec<_>>()[..] else { panic!("{route}") };
    json!({"provider": provider, "method": method, "path": path, "times": times, "effect": effect})
}

fn spoil(sandbox: &Sandbox, route: &str, effect: &Value) {
    sandbox.clear_faults();
    sandbox.fault(fault(route, effect, 100));
    println!("{route}: {effect}");
}

#[test]
fn a_read_that_gets_no_proper_reply_fails_the_plan() {
    let (project, elsewhere) = (project(), Sandbox::start());
    project.converge();
    let all = [unusable(&elsewhere), hollow()].concat();
    let xml = |inside: &str| reply(200, &format!("<DescribeStacksResponse><DescribeStacksResult>{inside}"));
    let cases = [
        (
            "cloudflare GET /configurations$",
            [
                &all[..],
                &[reply(200, r#"{"success": true}"#), reply(200, r#"{"success": true, "result": {}}"#)],
            ]
            .concat(),
        ),
        ("coolify GET /applications$", all.clone()),
        ("zitadel POST ListProjectRoles", [&all[..], &[reply(200, r#"{"ok": true}"#)]].concat()),
        ("issuer GET /keys", all.clone()),
        (
            "aws POST DescribeStacks",
            [&all[..], &[xml("<Stacks>"), xml("</DescribeStacksResult></DescribeStacksResponse>")]].concat(),
        ),
        ("aws POST DescribeImages", hollow()),
        ("aws POST GetParameters", hollow()),
    ];
    for (route, effects) in cases {
        for effect in effects {
            spoil(&project.sandbox, route, &effect);
            let plan = project.plan();
            // A service may give a bare 404 for an empty list, so the key is taken to be live.
            if route.starts_with("issuer") && effect == reply(404, PAGE) {
                plan.exits(0).says("the key is taken to be live");
            } else {
                assert!(!plan.exits(1).all().contains("Sign in"));
            }
        }
    }
    for route in ["cloudflare GET /configurations$", "aws POST DescribeStacks"] {
        spoil(&project.sandbox, route, &json!("endless"));
        project.plan().exits(1).says("larger than 64 MiB");
        assert_eq!(project.sandbox.faults()[0]["fired"], 1, "it is not fetched again");
    }
    assert_eq!(elsewhere.requests(), Vec::<Value>::new());
}

#[test]
fn null_for_a_bare_list_of_keys_warns_and_replaces_none() {
    let project = project_of(&PLATFORM.replace("items: /keys", "items: ''"));
    project.converge();
    spoil(&project.sandbox, "issuer GET /keys", &reply(200, "null"));
    project.plan().exits(0).says("the key is taken to be live").says("answered `list` with `null`");
}

#[test]
fn a_removal_that_gets_no_proper_reply_stays_in_state() {
    let (project, elsewhere) = (project(), Sandbox::start());
    project.converge();
    let role = "zitadel POST RemoveProjectRole";
    let cases = [
        ("coolify DELETE /envs/", "coolify.env/apps.web.KEY", hollow()),
        ("cloudflare DELETE /buckets/", "cloudflare.bucket/files", hollow()),
        (role, "zitadel.role/admin", hollow()),
        // An issuer may answer anything.
        ("issuer DELETE /keys/", "issuer.key/search.apps.web", Vec::new()),
    ];
    for (route, address, more) in cases {
        match route.split(' ').next() {
            Some("coolify") => project.edit("platform.yaml", r#"KEY: "${keys.search.secret}", "#, ""),
            Some("cloudflare") => project.edit("platform.yaml", "files: {}", ""),
            Some("zitadel") => project.edit("platform.yaml", "[admin]", "[]"),
            _ => {}
        }
        for effect in [unusable(&elsewhere), more].concat() {
            spoil(&project.sandbox, route, &effect);
            if !route.starts_with("issuer") {
                project
                    .sandbox
                    .fault(json!({"provider": "issuer", "method": "DELETE", "effect": {"status": 403}}));
            }
            let address = format!("platform/{address}");
            let applied = project.run("apply --yes --allow-data-loss --format json").exits(1);
            assert_eq!(applied.step(&address)["result"], "failed");
            assert!(project.record(&address).is_object());
        }
    }
    project.sandbox.clear_faults();
    project.converge();
    assert_eq!(elsewhere.requests(), Vec::<Value>::new());
}

#[test]
fn an_empty_list_is_not_believed_of_what_state_holds() {
    let project = project();
    project.edit(
        "platform.yaml",
        "    port: 80",
        "    port: 80\n    tasks: { tidy: { schedule: daily, command: tidy } }",
    );
    project.converge();
    spoil(&project.sandbox, "coolify GET /scheduled-tasks$", &reply(200, "[]"));
    project.plan().exits(1).says("is empty, though");

    project.edit("platform.yaml", r#"KEY: "${keys.search.secret}", "#, "");
    spoil(&project.sandbox, "coolify GET /envs$", &reply(200, "[]"));
    let applied = project.run("apply --yes --format json").exits(1);
    assert_eq!(applied.step("platform/coolify.env/apps.web.KEY")["result"], "failed");

    spoil(&project.sandbox, "issuer GET /keys", &reply(200, r#"{"keys": []}"#));
    project.converge();
    assert!(!project.sandbox.census().iter().any(|line| line.starts_with("key ") || line.ends_with(" KEY")));
}

#[test]
fn a_list_that_is_truly_empty_holds_nothing_back() {
    let app = "apps: { web: { image: 'nginx:1', env: { A: a }, tasks: { tidy: { schedule: daily, command: tidy } } } }";
    let project = Project::new(&[(FILE, &platform(app))]);
    project.converge();
    for list in ["envs", "scheduled-tasks"] {
        for row in project.below("app/web", list).as_array().unwrap() {
            let path = format!("{}/{list}/{}", project.route("app/web"), row["uuid"].as_str().unwrap());
            project.api("DELETE", &path, None);
        }
    }
    project.edit(FILE, "env: { A: a }, ", "");
    assert_eq!(project.converge().step("platform/coolify.task/web.tidy")["action"], "create");
    assert!(project.record("platform/coolify.env/apps.web.A").is_null());
}

#[test]
fn a_poll_that_fails_says_nothing_about_its_object() {
    let project =
        Project::new(&[(FILE, &platform("databases: { main: { engine: postgres, runtime_role: true } }"))]);
    spoil(&project.sandbox, "coolify GET /executions$", &json!({"status": 403}));
    project.run("apply --yes").exits(1).says("HTTP 403");
}

#[test]
fn a_wait_says_that_its_polls_fail_and_goes_on() {
    let project = Project::new(&[(FILE, &platform("apps: { web: { image: 'nginx:1' } }"))]);
    project
        .sandbox
        .fault(json!({"provider": "coolify", "path": "/deployments/[^/]+$", "effect": reply(200, PAGE)}));
    project.run("apply --yes").exits(0).says("still waiting, after a poll that failed");
}

#[test]
fn a_store_that_gives_no_proper_reply_is_not_an_empty_one() {
    let (store, elsewhere) = (Sandbox::start(), Sandbox::start());
    store.control("seed", json!({"s3_buckets": ["state"]}));
    let platform = "version: 1\nname: demo\nstate: s3://state/demo\nsecrets: { a: {} }\n";
    let folder = Folder::new(&[("platform.yaml", platform)]);
    let status = || {
        let mut command = folder.command("status");
        command.env("AWS_ENDPOINT_URL", store.url()).env("AWS_REGION", "eu-west-1");
        Run::from(
            command.env("AWS_ACCESS_KEY_ID", "dummy").env("AWS_SECRET_ACCESS_KEY", "dummy").output().unwrap(),
        )
    };
    status().exits(0);
    for route in ["aws GET ^/state/?$", "aws GET platform.json$"] {
        for effect in [unusable(&elsewhere), vec![reply(200, "<ListBucketResult>")]].concat() {
            spoil(&store, route, &effect);
            status().exits(1);
        }
    }
    spoil(&store, "aws GET ^/state/?$", &json!("endless"));
    status().exits(1).says("larger than 64 MiB");
    assert_eq!(elsewhere.requests(), Vec::<Value>::new());
}
