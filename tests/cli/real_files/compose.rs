use serde_json::{Value, json};

use super::refused;
use crate::coolify::{Coolify, FILE, assert_has, platform};
use crate::support::{Folder, Project};

const KIT: &str = "services:\n  kit: { compose: kit/compose.yaml }\n";
const COMPOSE: &str = "kit/compose.yaml";

fn kit(env: &str, files: &[(&str, &str)]) -> Project {
    let folder = Folder::new(files);
    folder.write(FILE, platform(&KIT.replace(" }", &format!(", env: {env} }}"))));
    Project::serve(folder, &[])
}

fn part(project: &Project, name: &str) -> Value {
    let all = project.knob("containers", json!({"name": "demo-kit"}));
    all.as_array().unwrap().iter().find(|it| it["part"] == name).unwrap().clone()
}

fn stored(project: &Project) -> Value {
    serde_saphyr::from_str(project.live("service/kit")["docker_compose_raw"].as_str().unwrap()).unwrap()
}

#[test]
fn every_file_that_a_compose_file_needs_is_sent_and_no_secret_is_shown() {
    let compose = "\
services:
  api:
    image: api:${TAG}
    env_file: [common.env, { path: absent.env, required: false }, api.env]
    environment: { MODE: fixed }
    configs: [{ source: site, target: /etc/site.conf }]
    secrets: [db]
  worker:
    image: worker:1
    env_file: common.env
configs:
  site: { file: site.conf }
secrets:
  db: { file: ./db/password.txt }
";
    let api = "# comment\r\nexport ROLE=api # why\r\nMODE=ignored\r\nAPI_TOKEN='tok-$en-zq42'\r\nTEXT=\"a\\nb ${TAG}\"\r\n";
    let project = kit(
        "{}",
        &[
            (COMPOSE, compose),
            ("kit/.env", "TAG=7\nUNUSED=never-sent\n"),
            ("kit/common.env", "ROLE=any\n"),
            ("kit/api.env", api),
            ("kit/site.conf", "listen 80;\n"),
            ("kit/db/password.txt", "hunter2-hunter2\n"),
        ],
    );
    let shown =
        [project.run("plan").exits(2).all(), project.converge().all(), project.state("platform").to_string()];
    for secret in ["zq42", "hunter2"] {
        assert!(shown.iter().all(|text| !text.contains(secret)), "{secret} in {shown:#?}");
    }
    let api = part(&project, "api");
    assert_has(
        &api["env"],
        json!({"ROLE": "api", "MODE": "fixed", "API_TOKEN": "tok-$en-zq42", "TEXT": "a\nb 7"}),
    );
    let files = json!({"/etc/site.conf": "listen 80;\n", "/run/secrets/db": "hunter2-hunter2\n"});
    assert_has(&api, json!({"image_or_commit": "api:7", "files": files}));
    let mut others = part(&project, "worker")["env"].as_object().unwrap().clone();
    others.retain(|_, value| value != "");
    assert_eq!(json!(others), json!({"ROLE": "any"}));

    project.write("kit/common.env", "ROLE=other\n");
    project.write("kit/db/password.txt", "hunter2-hunter2");
    project.converge();
    assert_eq!(part(&project, "worker")["env"]["ROLE"], "other");
    assert_eq!(part(&project, "api")["files"]["/run/secrets/db"], "hunter2-hunter2");
}

#[test]
fn what_would_not_work_as_written_is_refused_with_its_place() {
    for (container, rest, words) in [
        ("build: ./api", "", "`apps` with `git`"),
        ("image: 'a:${TAG}'", "", "the variable TAG has no value"),
        ("image: a, command: 'run ${SERVICE_PASSWORD_A}'", "", "SERVICE_PASSWORD_A has no value"),
        ("image: a, environment: ['A=${SERVICE_NONSENSE_A}']", "", "SERVICE_NONSENSE_A has no value"),
        ("image: a, environment: ['A=${databases.main.url}']", "", "goes into the service's `env`"),
        ("image: a, environment: [{ A: b }]", "", "each entry must be `NAME=value`"),
        ("image: a, enviroment: { A: b }", "", "a key that Compose does not know"),
        ("image: a, ports: ['80:eighty']", "", "`ports` is not as the Compose specification has it"),
        ("image: a, restart: sometimes", "", "`restart` is not as"),
        ("image: a, env_file: gone.env", "", "kit/gone.env does not exist"),
        ("image: a, secrets: [s]", "secrets: { s: { file: gone } }", "kit/gone does not exist"),
        ("image: a, secrets: [s]", "secrets: { s: { external: true } }", "need Docker Swarm"),
        ("image: a, depends_on: [db]", "", "`services` has no `db`"),
        ("image: a, profiles: [debug]", "", "`profiles`"),
        ("image: a, deploy: { replicas: 3 }", "", "exactly once"),
        ("extends: { file: base.yaml, service: a }", "", "does not follow `extends`"),
        ("image: a", "include: [other.yaml]", "does not follow `include`"),
        ("image: a, volumes: [/data]", "", "a volume that has no name"),
        ("image: a, volumes: ['d:/d']", "volumes: { d: { external: true } }", "a new and empty volume"),
        (
            "image: a, container_name: es",
            "  b: { image: b, environment: ['URL=http://es:9200'] }",
            "nothing answers to `es`",
        ),
    ] {
        let said = refused(KIT, &[(COMPOSE, &format!("services:\n  a: {{ {container} }}\n{rest}\n"))], words);
        assert!(said.contains("--> kit/compose.yaml:"), "{said}");
    }
    let remote = "services: { a: { build: 'https://git.example/a.git#main' } }";
    Folder::new(&[(FILE, &platform(KIT)), (COMPOSE, remote)]).run("validate").exits(0);
    let hosts = KIT.replace(" }", ", hosts: { db: { hosts: [db] } } }");
    refused(&hosts, &[(COMPOSE, "services: { db: { image: 'postgres:17' } }")], "takes `db` for a database");

    let files =
        [(COMPOSE, "services: { a: { image: a, env_file: a.env } }"), ("kit/a.env", "A=1\nKEY=pa$sword\n")];
    assert!(!refused(KIT, &files, "line 2 of kit/a.env").contains("sword"));
}

#[test]
fn scalars_and_variables_mean_what_they_do_to_compose() {
    let compose = "\
services:
  a:
    image: a:1
    entrypoint: []
    command: [sleep, 010]
    environment:
      UMASK: 0027
      VERSION: 1.10
      DAY: 2026-07-01
      ADMIN_PASSWORD: ${ADMIN_PASSWORD:?}
      COPY: ${ADMIN_PASSWORD}
      BLANK: ''
      GENERATED: ${SERVICE_PASSWORD_A}
    labels: { auth: 'user:$$apr1$$x', site: '${SITE}' }
    volumes: ['./a.conf:/a.conf:ro', { type: bind, source: b.conf, target: /b.conf }]
";
    let env = r#"{ ADMIN_PASSWORD: "pa$word's", BLANK: filled, SITE: one }"#;
    let project = kit(env, &[(COMPOSE, compose), ("kit/a.conf", "a"), ("kit/b.conf", "b")]);
    project.converge();
    let env = json!({
        "UMASK": "0027", "VERSION": "1.10", "DAY": "2026-07-01", "ADMIN_PASSWORD": "pa$word's",
        "COPY": "pa$word's", "BLANK": "",
    });
    assert_has(&part(&project, "a")["env"], env);
    let rest =
        json!({"entrypoint": "", "command": ["sleep", "010"], "labels": ["auth=user:$apr1$x", "site=one"]});
    assert_has(&stored(&project)["services"]["a"], rest);

    assert_eq!(part(&project, "a")["read_only"], json!(["/a.conf"]));
    project.write("kit/a.conf", "changed");
    project.run("apply --yes").exits(0);
    assert_has(
        &part(&project, "a"),
        json!({"read_only": ["/a.conf"], "files": {"/a.conf": "changed", "/b.conf": "b"}}),
    );
    project.edit(COMPOSE, "'./a.conf:/a.conf:ro', { type: bind, source: b.conf, target: /b.conf }", "");
    project.run("apply --yes").exits(0);
    project.assert_converged();
}

#[test]
fn a_migration_reaches_the_database_before_the_web_container_starts() {
    let compose = "\
services:
  migrate: { image: 'app:1', restart: 'no', environment: ['DATABASE_URL=${DB}'] }
  web:
    image: app:1
    depends_on: { migrate: { condition: service_completed_successfully } }
";
    let org = "databases:\n  main: { engine: postgres }\n\
               services:\n  kit: { compose: ../kit.yaml, env: { DB: '${databases.main.url}' } }\n";
    let project = Project::new(&[(FILE, &platform("")), ("orgs/acme.yaml", org), ("kit.yaml", compose)]);
    project.converge();
    assert_eq!(project.knob("containers", json!({"name": "demo-acme-kit"})).as_array().unwrap().len(), 2);

    let awaited =
        compose.replace("restart: 'no', ", "").replace("service_completed_successfully", "service_healthy");
    project.write("kit.yaml", awaited);
    project.run("validate").exits(0);
    project.write(
        "orgs/acme.yaml",
        format!("{org}  twin: {{ compose: ../kit.yaml, env: {{ DB: '${{databases.main.url}}' }} }}\n"),
    );
    project.run("validate").exits(1).says("two services on one network have a container `migrate`");
}

#[test]
fn a_port_of_a_server_is_published_once() {
    let folder = Folder::new(&[
        (FILE, &platform("")),
        ("orgs/acme.yaml", "apps: { mail: { image: 'mail:1', ports: ['2525:25'] } }"),
        ("orgs/globex.yaml", "services: { kit: { compose: ../kit.yaml } }"),
    ]);
    for (port, code) in [
        ("'2525:25'", 1),
        ("'127.0.0.1:2520-2529:20-29'", 1),
        ("{ target: 25, published: '${PORT:-2525}' }", 1),
        ("'2525:25/udp'", 0),
        ("2525", 0),
    ] {
        folder.write("kit.yaml", format!("services: {{ a: {{ image: a, ports: [{port}] }} }}"));
        let said = folder.run("validate").exits(code).all();
        assert_eq!(said.contains("port 2525 is published by both `acme` and `globex`"), code == 1, "{said}");
    }
    folder.write("kit.yaml", "services: { a: { image: a, ports: ['2525:25'] } }");
    folder.edit("orgs/globex.yaml", "kit.yaml", "kit.yaml, server: other");
    folder.run("validate").exits(0);

    let project = kit("{}", &[(COMPOSE, "services: { a: { image: 'a:1', ports: ['80:80'] } }")]);
    project.run("apply --yes").exits(3).says("Coolify's proxy holds the port 80");
    project.knob("set_server", json!({"name": "main", "proxy": false}));
    project.converge();
}

#[test]
fn a_plan_shows_what_changed_in_a_compose_file() {
    let compose = "\
services:
  a:
    image: a:1
    command: serve --password first-secret
    environment: [LEVEL=info, DB_PASSWORD=first-secret, 'URL=postgres://u:first-secret@db']
";
    let project = kit("{}", &[(COMPOSE, compose)]);
    project.converge();
    let edited = compose.replace("a:1", "a:2").replace("info", "debug").replace("first-", "second-");
    project.write(COMPOSE, edited + "    ports: ['9000:9000']\n");
    let text = project.run("plan").exits(2).stdout;
    insta::with_settings!({filters => vec![("[0-9a-f]{12,}", "[hex]")]}, { insta::assert_snapshot!(text) });
    assert!(!text.contains("-secret"), "{text}");
}
