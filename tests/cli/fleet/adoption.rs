use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::support::Project;

const PLATFORM: &str = "version: 1
name: demo
cloudflare: { account_id: 0123456789abcdef0123456789abcdef, origin_ip: 203.0.113.7 }
coolify: { url: 'https://coolify.demo.example' }
zitadel: { url: 'https://auth.demo.example' }
aws: { region: eu-west-1 }
";
const QUEUE: &str = "Parameters:
  Tenant: { Type: String }
  Password: { Type: String, NoEcho: true }
Resources:
  Queue: { Type: AWS::SQS::Queue, Properties: { QueueName: !Ref Tenant } }
";
const SECRET: &str = "correct-horse-battery";

#[track_caller]
fn post(project: &Project, path: &str, body: Value) -> Value {
    let (status, reply) = project.sandbox.post(path, body);
    assert!(status < 300, "{path}: {status} {reply}");
    reply
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// Gives the zone's id and those of its records.
fn make_zone(project: &Project) -> Vec<String> {
    let zone = json!({ "name": "acme.example", "account": { "id": "0123456789abcdef0123456789abcdef" } });
    let zone = text(&post(project, "/client/v4/zones", zone)["result"]["id"]);
    let records = [
        json!({ "type": "A", "name": "app.acme.example", "content": "198.51.100.1" }),
        json!({ "type": "CNAME", "name": "www.acme.example", "content": "pages.example", "proxied": true }),
        json!({ "type": "MX", "name": "acme.example", "content": "mx.mail.example", "priority": 10, "ttl": 300 }),
        json!({ "type": "TXT", "name": "acme.example", "content": "\"v=spf1 ${not.a.reference}: #1 -all\"" }),
    ];
    let path = format!("/client/v4/zones/{zone}/dns_records");
    records
        .into_iter()
        .map(|record| text(&post(project, &path, record)["result"]["id"]))
        .chain([zone])
        .collect()
}

fn make_coolify_project(project: &Project) -> Vec<String> {
    let server = project.sandbox.get("/api/v1/servers").1[0]["uuid"].clone();
    let create = |route: &str, body: Value| text(&post(project, &format!("/api/v1/{route}"), body)["uuid"]);
    let placed = |home: &str, route: &str, mut body: Value| {
        body["project_uuid"] = home.into();
        body["server_uuid"] = server.clone();
        body["environment_name"] = "production".into();
        create(route, body)
    };
    let app = |home: &str, name: &str, domain: &str| {
        let body = json!({ "name": name, "docker_registry_image_name": "nginx:1.27", "ports_exposes": "8080", "domains": domain });
        placed(home, "applications/dockerimage", body)
    };
    let (home, neighbour) =
        (create("projects", json!({ "name": "Acme" })), create("projects", json!({ "name": "Other" })));
    app(&neighbour, "Web", "https://other.example");
    app(&home, "Legacy", "https://legacy.example");
    let web = app(&home, "Web", "https://app.acme.example");
    for (key, value) in [("NODE_ENV", "production"), ("ADMIN_PIN", "1234"), ("GREETING", SECRET)] {
        create(
            &format!("applications/{web}/envs"),
            json!({ "key": key, "value": value, "is_buildtime": false }),
        );
    }
    let tasks = format!("applications/{web}/scheduled-tasks");
    create(&tasks, json!({ "name": "Leaky", "command": format!("ping {SECRET}"), "frequency": "0 4 * * *" }));
    let task = create(&tasks, json!({ "name": "Clean up", "command": "clean", "frequency": "0 3 * * *" }));
    let volume = json!({ "type": "persistent", "name": "uploads", "mount_path": "/uploads" });
    let volume = create(&format!("applications/{web}/storages"), volume);
    let database =
        placed(&home, "databases/postgresql", json!({ "name": "acme-db", "postgres_password": SECRET }));
    let backup = create(
        &format!("databases/{database}/backups"),
        json!({ "frequency": "0 2 * * *", "save_s3": false }),
    );
    vec![home, web, task, volume, database, backup]
}

fn make_organization(project: &Project) -> Vec<String> {
    let call = |method: &str, body| post(project, &format!("/zitadel.{method}"), body);
    let org = text(
        &call("org.v2.OrganizationService/AddOrganization", json!({ "name": "Acme Ltd" }))["organizationId"],
    );
    let home =
        call("project.v2.ProjectService/CreateProject", json!({ "organizationId": org, "name": "Portal" }));
    let home = text(&home["projectId"]);
    call(
        "project.v2.ProjectService/AddProjectRole",
        json!({ "projectId": home, "roleKey": "admin", "displayName": "Admin" }),
    );
    let oidc = json!({ "applicationType": "OIDC_APP_TYPE_WEB", "redirectUris": ["https://app.acme.example/cb"],
        "grantTypes": ["OIDC_GRANT_TYPE_AUTHORIZATION_CODE"] });
    let client = json!({ "projectId": home, "name": "Web Login", "oidcConfiguration": oidc });
    let client = text(&call("application.v2.ApplicationService/CreateApplication", client)["applicationId"]);
    vec![org, home, client]
}

fn make_stack(project: &Project, name: &str, template: &str) {
    let form = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([
            ("Action", "CreateStack"),
            ("Version", "2010-05-15"),
            ("StackName", name),
            ("TemplateBody", template),
        ])
        .extend_pairs([
            ("Parameters.member.1.ParameterKey", "Tenant"),
            ("Parameters.member.1.ParameterValue", name),
        ])
        .extend_pairs([
            ("Parameters.member.2.ParameterKey", "Password"),
            ("Parameters.member.2.ParameterValue", SECRET),
        ])
        .finish();
    let signature = "AWS4-HMAC-SHA256 Credential=a/20260101/eu-west-1/cloudformation/aws4_request, SignedHeaders=host, Signature=0";
    let headers = [("authorization", signature), ("content-type", "application/x-www-form-urlencoded")];
    let answer = project.sandbox.send("POST", "/", &headers, form);
    assert_eq!(answer.status, 200, "{}", answer.text);
}

#[test]
fn what_is_imported_is_adopted_in_place_and_outlives_a_destroy() {
    let project = Project::new(&[("platform.yaml", PLATFORM)]);
    let ids = [make_zone(&project), make_coolify_project(&project), make_organization(&project)].concat();
    make_stack(&project, "acme-orders", QUEUE);
    make_stack(
        &project,
        "careless",
        &QUEUE.replace("NoEcho: true", &format!("NoEcho: true, Default: {SECRET}")),
    );
    let client_secret =
        || text(&project.sandbox.control("zitadel/secrets", json!({}))["clients"][0]["secret"]);
    let first_secret = client_secret();
    let import = |args: &str| -> crate::support::Run {
        let mut command =
            project.command(&format!("import {args} --zone acme.example --coolify-project Acme"));
        command.args(["--zitadel-org", "acme ltd", "--stack", "acme-orders", "--stack", "careless"]);
        command.output().unwrap().into()
    };

    import("www").exits(1).says("reserved");
    import("acme --stack absent").exits(1).says("there is no stack `absent`");
    project.write("stacks/acme-orders.yaml", "mine");
    import("acme").exits(1).says("stacks/acme-orders.yaml exists");
    assert!(!project.path().join("orgs").exists());
    project.remove("stacks");
    let imported = import("acme").exits(0).says("ADMIN_PIN, GREETING");
    import("acme").exits(1).says("has a file already");
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
    let file = project.read("orgs/acme.yaml");
    assert!(!file.contains(SECRET) && !imported.all().contains(SECRET));
    assert_eq!(project.read("stacks/acme-orders.yaml"), QUEUE);
    assert_snapshot!(ids.iter().fold(file.clone(), |file, id| file.replace(id, "[id]")));

    project.run_with_input("secret set acme orders_Password", SECRET).exits(0);
    let unasked = project.run("plan --format json");
    assert!(unasked.blocked().contains(&"acme/coolify.project/acme".to_owned()));
    assert!(!unasked.steps().iter().any(|step| step.starts_with("create")), "{:#?}", unasked.steps());
    let adopted = project.run("apply --adopt --yes --format json").exits(0).steps();
    let others = adopted.iter().filter(|step| !step.starts_with("adopt ") && !step.starts_with("deploy "));
    assert_eq!(Vec::from_iter(others), ["create acme/zitadel.login_policy/main"]);
    project.assert_converged();
    project.write("orgs/acme.yaml", file.split("# The live objects").next().unwrap());
    project.assert_converged();
    let state = project.state("acme").to_string();
    assert!(ids.iter().all(|id| state.contains(id)));
    assert_eq!(client_secret(), first_secret);
    let running = project.sandbox.control("coolify/containers", json!({ "name": "demo-acme-web" }));
    assert_eq!(running[0]["env"]["GREETING"], SECRET);

    project.sandbox.clear_requests();
    let kept = project.destroy().json()["kept"].as_array().unwrap().len();
    let adoptions = adopted.iter().filter(|step| step.starts_with("adopt ")).count();
    assert_eq!(kept, adoptions + ["the login policy", "the network that they are on"].len());
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
}

#[test]
fn an_id_under_adopt_must_name_something_declared() {
    let project = Project::new(&[("platform.yaml", PLATFORM)]);
    project.write("orgs/acme.yaml", "apps: { web: { image: 'nginx:1' } }\nadopt: { coolify.app/wbe: abc }");
    project.run("validate").exits(1).says("did you mean `coolify.app/web`");
}
