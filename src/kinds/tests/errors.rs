//! What users read when a file is wrong.

use insta::assert_snapshot;

use super::*;

/// One line for each diagnostic, for tests of the rules and not of the excerpts.
fn summary(folder: &Folder) -> String {
    let line = |d: &crate::model::Diagnostic| {
        let hint = d.hint.as_ref().map(|hint| format!(" ({hint})")).unwrap_or_default();
        format!("{}: {}{hint}\n", d.span.clone().unwrap_or_default(), d.message)
    };
    folder.load(&[]).diagnostics.iter().map(line).collect()
}

#[test]
fn all_errors_come_in_one_run_and_sound_entries_survive() {
    let folder = Folder::acme(
        r#"domian: acme.example
name: acme
apps:
  web:
    imgae: web
    port: eighty
    hosts: app, www
  api:
    image: api
    image: other
    hosts: ["${apps.web.host}"]
  sound: { image: sound }
databases:
  main: { engine: postgress }
"#,
    );
    assert_snapshot!(folder.errors());
    let acme = scope(&folder.load(&[]).project.unwrap(), "acme");
    assert_eq!(acme.apps.keys().collect::<Vec<_>>(), ["sound"]);
    assert_eq!(acme.broken.iter().collect::<Vec<_>>(), ["apps.api", "apps.web", "databases.main", "domain"]);
}

#[test]
fn an_error_in_a_template_is_reported_once_and_where_it_was_written() {
    let extends = "extends: ../t.yaml";
    let folder = Folder::acme(extends).with("orgs/globex.yaml", extends);
    assert_snapshot!(
        folder.with("t.yaml", "vars: { tag: 1 }\napps:\n  web:\n    image: web:${vars.tog}\n").errors()
    );
}

#[test]
fn an_excerpt_has_no_neighbouring_line_and_no_control_character() {
    let errors = Folder::acme("vars: { a: hunter2 }\n\"\\e[2Jé\u{202e}\": 1\ntitle: hunter3\n").errors();
    assert!(errors.contains("unknown field") && errors.contains("orgs/acme.yaml:2:1"), "{errors}");
    assert!(!errors.contains("hunter") && !errors.contains(['\u{1b}', '\u{202e}']), "{errors}");
}

#[test]
fn a_newer_version_is_the_only_error() {
    assert_snapshot!(Folder::acme("new: 1").with("platform.yaml", "version: 2\nnew: 1").errors());
}

#[test]
fn a_broken_platform_causes_no_errors_in_orgs() {
    let folder = Folder::acme("exports: { a: '${platform.vars.a} ${org.host} ${org.title}' }")
        .with("platform.yaml", "[");
    let loaded = folder.load(&["a=1"]);
    assert!(loaded.project.is_none());
    assert_eq!(loaded.diagnostics.len(), 1, "{}", rendered(&loaded));
}

#[test]
fn references_and_vars() {
    assert_snapshot!(summary(&Folder::acme(
        r#"title: ${vars.a}
vars:
  a: ${vars.b}
  b: ${org.title}
  late: ${apps.web.url}
  list: [1]
  unset:
  word: x
apps:
  web:
    image: web
    port: ${vars.word}
    env:
      SHELL: ${HOME} and ${A:-b}
      OPEN: ${vars.a
      LIST: a${vars.list}
      ORG: ${org.slag}
      THEIRS: ${platform.vars.none}
      UNSET: ${vars.unset}
      ${env.KEY}: 1
      EMPTY:
"#
    )));
}

#[test]
fn rules_of_the_scope_sections() {
    let folder = Folder::acme(
        r#"rate_limits:
  a: { path: api, expression: x, requests: 0, period: 10 }
apps:
  Web_1: { image: a }
  none: { port: 70000, verify: {} }
  both: { image: a, git: { repository: r, github_app: a, deploy_key: b } }
  image: { image: a, commands: { start: s }, env: { 1X: a }, ports: ["53:53/udp"], hosts: ["https://a"] }
  twice: { image: "a:", ports: ["1:2", "1:3"], volumes: { a: /d, b: { path: /d } } }
  hidden: { image: a, hosts: [a], access: { domains: [a.example] }, verify: { path: /up } }
  task: { image: a, tasks: { t: { schedule: "61 * * * *" } }, limits: { memory: lots }, files: { /a: a.txt } }
  new: { image: a, renamed_from: task }
databases:
  cache: { engine: redis, runtime_role: true, backup: { schedule: daily }, renamed_from: old }
  other: { engine: mysql, renamed_from: old }
services:
  s: { compose: ../c.yaml, hosts: { wbe: { hosts: [s] } } }
workers:
  w: { main: ../c.yaml, env: { A: 1 }, kv: { A: k } }
  x: { main: ., compatibility_date: 2026-02-30, routes: [a/*/b] }
kv: { k: { title: t } }
auth:
  claim_domain: true
  owner: { email: ann }
  clients: { api: { type: api, redirect_uris: [/x] }, web: { type: web, redirect_uris: [/x] } }
secrets:
  a: { generate: ed25519, format: hex }
  b: { generate: 0, ssm: /b }
images: { i: { repository: r } }
stacks:
  s: { cdk: nowhere, name: n, capabilities: [iam] }
"#,
    );
    assert_snapshot!(summary(
        &folder.with("c.yaml", "services:\n  web:\n    volumes: [./gone.conf:/a, .:/app]\n")
    ));
}

#[test]
fn rules_of_dns_records() {
    let folder = Folder::acme(
        "domain: acme.example
dns:
  - { name: a, type: A, content: '::1' }
  - { name: a, type: MX, content: mx.example, tag: issue }
  - { name: _s._tcp, type: SRV, content: s.example, priority: 1 }
  - { name: a, type: TXT, content: t, proxied: true }
  - { name: a b, type: HINFO, content: t, ttl: 5 }",
    )
    .with("orgs/out.yaml", "domain: out.example\ndns: [{ name: a.other.example., type: TXT, content: t }]");
    assert_snapshot!(summary(&folder));
}

#[test]
fn rules_of_the_platform_and_its_issuers() {
    let platform = r#"name: North Wind
state: bucket
cloudflare: { account_id: abc, tunnel: { origin: o }, origin_ip: 192.0.2.1 }
coolfy: { url: https://c.example }
zitadel: { url: auth.example }
issuers:
  lost:
    url: https://a.example
    mint: { request: POST /keys }
    revoke: { request: DELETE /keys }
    renew_after: 30d
    holds_data: true
  nameless:
    url: https://a.example
    mint: { request: POST /keys, secret: /key, id: /id }
    revoke: { request: DELETE /keys }
    list: { request: GET /keys, items: "", id: /id, name: /name }
  malformed:
    url: https://a.example
    headers: { "X Key": a }
    mint: { request: /keys, secret: key }
"#;
    assert_snapshot!(summary(&Folder::new().with("platform.yaml", platform)));
}
