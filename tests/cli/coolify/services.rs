use serde_json::json;

use super::{Coolify, FILE, applied, assert_has, platform, project, routed_hosts};
use crate::support::Project;

#[test]
fn a_service_that_refers_to_a_database_joins_the_shared_network_before_it_starts() {
    let project = applied(
        "databases:
  main: { engine: postgres }
services:
  flows: { type: n8n, env: { DB: '${databases.main.url}' }, hosts: { n8n: { hosts: [flows], port: 5678 } } }
  mail: { type: mailpit }
",
    );
    assert_eq!(project.container("flows")["shared_network"], true);
    assert_eq!(project.container("mail")["shared_network"], false);
    let is_unreachable = |key| routed_hosts(&project.container(key))[0].ends_with(".invalid");
    assert!(is_unreachable("mail") && !is_unreachable("flows"));

    project.edit(FILE, ", hosts: { n8n: { hosts: [flows], port: 5678 } }", "");
    project.converge();
    assert!(is_unreachable("flows"));
}

#[test]
fn mounted_folders_follow_the_local_files() {
    let compose = "services:
  app:
    image: app:1
    environment: [COUNTRY=NO, 'LEVEL=${LEVEL:-info}', TOKEN]
    volumes: ['./conf:/etc/app:ro', 'data:/data', { type: bind, source: ../shared.txt, target: /shared.txt }]
";
    let project = Project::new(&[
        (FILE, &platform("services:\n  kit: { compose: kit/compose.yaml }\n")),
        ("kit/compose.yaml", compose),
        ("kit/conf/a", "  a\n"),
        ("kit/conf/deep/b", "b"),
        ("shared.txt", "s"),
    ]);
    project.converge();
    let files = json!({"/etc/app/a": "  a\n", "/etc/app/deep/b": "b", "/shared.txt": "s"});
    assert_eq!(project.container("kit")["files"], files);

    project.remove("kit/conf/deep");
    project.write("kit/conf/a", "changed");
    project.write("kit/conf/c", "c");
    project.edit(FILE, "compose.yaml", "compose.yaml, env: { LEVEL: debug, TOKEN: t }");
    project.converge();
    let files = json!({"/etc/app/a": "changed", "/etc/app/c": "c", "/shared.txt": "s"});
    let env = json!({"COUNTRY": "NO", "LEVEL": "debug", "ORGFORM_NOTHING": "", "TOKEN": "t"});
    assert_has(&project.container("kit"), json!({"files": files, "env": env}));
}

#[test]
fn an_unknown_template_or_container_is_named() {
    let project = project("services:\n  mail: { type: mailbit, hosts: { web: { hosts: [mail] } } }\n");
    project.run("apply --yes").exits(1).says("no one-click service `mailbit`");
    project.edit(FILE, "mailbit", "mailpit");
    project.run("apply --yes").exits(1).says("no container `web`").says("`hosts`: mailpit");
    project.edit(FILE, "web:", "mailpit:");
    project.converge();
    assert_eq!(project.list("/services").len(), 1);
}

#[test]
fn a_service_that_does_not_come_back_is_deployed_again() {
    let project = applied("services:\n  mail: { type: mailpit, env: { A: old } }\n");
    project.edit(FILE, "A: old", "A: new");
    project.knob("fail_deploys", json!({"name": "demo-mail"}));
    project.run("apply --yes").exits(1).says("`demo-mail` to be running");
    assert_eq!(project.converge().steps(), ["deploy platform/coolify.deployment/services.mail"]);
    assert_eq!(project.container("mail")["env"]["A"], "new");
}

#[test]
fn containers_leave_the_compose_file_and_come_back() {
    let all = "services: { app: { image: 'app:1' }, cache: { image: 'redis:7' }, old: { image: 'old:1' } }";
    let project =
        Project::new(&[(FILE, &platform("services:\n  kit: { compose: kit.yaml }\n")), ("kit.yaml", all)]);
    let running = || project.knob("containers", json!({"name": "demo-kit"})).as_array().unwrap().len();
    project.converge();
    project.write("kit.yaml", "services: { app: { image: 'app:1' } }");
    project.converge();
    assert_eq!(running(), 1);

    project.write("kit.yaml", all);
    project.converge();
    assert_eq!(running(), 3);
    assert_eq!(project.live("service/kit")["databases"][0]["exclude_from_status"], false);
}

#[test]
fn two_services_swap_hosts_in_one_apply() {
    let services = |one: &str, two: &str| {
        format!(
            "services:
  one: {{ type: n8n, hosts: {{ n8n: {{ hosts: [{one}] }} }} }}
  two: {{ type: gitea, hosts: {{ gitea: {{ hosts: [{two}] }} }} }}
"
        )
    };
    let project = applied(&services("a", "b"));
    project.write(FILE, platform(&services("b", "a")));
    project.converge();
    assert_eq!(routed_hosts(&project.container("one"))[0], "b.demo.example");
}

#[test]
fn a_variable_that_coolify_overwrites_at_each_start_is_blocked() {
    let project = applied("services:\n  mail: { type: mailpit }\n");
    project.edit(FILE, "mailpit", "mailpit, env: { ADMIN_PASSWORD: ours }");
    project.run("apply --yes").exits(3).says("sets ADMIN_PASSWORD to ${SERVICE_PASSWORD_MAILPIT}");
    project.edit(FILE, "ADMIN_PASSWORD", "SERVICE_PASSWORD_MAILPIT");
    project.converge();
    assert_eq!(project.container("mail")["env"]["ADMIN_PASSWORD"], "ours");
}
