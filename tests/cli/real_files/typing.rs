use serde_json::json;

use super::refused;
use crate::coolify::{Coolify, FILE, platform};
use crate::support::cloudflare::ACCOUNT;
use crate::support::{Folder, Project};

fn everywhere(sections: &str) -> String {
    format!(
        "cloudflare: {{ account_id: {ACCOUNT}, origin_ip: 192.0.2.7 }}\nzitadel: {{ url: 'https://id.demo.example' }}\n{sections}"
    )
}

#[test]
fn another_spelling_of_the_same_thing_plans_nothing() {
    let clean = r#"
protect: true
rate_limits: { api: { path: /api/, requests: 5, period: 10s } }
databases: { main: { engine: postgres } }
apps:
  web:
    image: web:1
    hosts: [app]
    entrypoint: sh -c "exec web --port 80"
    env: { BASE: kept, A: b=c, URL: '${apps.web.url}' }
    files: { /a.conf: conf/a.conf }
"#;
    let typed = r"
extends: conf\base.yaml
protect: yes
rate_limits: { api: { path: /api/*, requests: 5, period: 10s } }
databases: { main: { engine: postgresql } }
apps:
  web:
    image: web:1
    hosts: app
    entrypoint: [sh, -c, exec web --port 80]
    env:
      - A=b=c
      - URL=${apps.web.url}
    files: { /a.conf: .\conf\a.conf }
";
    let base = "apps: { web: { env: [BASE=kept] } }";
    let project = Project::new(&[
        (FILE, &platform(&everywhere(clean))),
        ("conf/a.conf", "a"),
        ("conf/base.yaml", base),
    ]);
    project.converge();
    project.write(FILE, platform(&everywhere(typed)));
    project.assert_converged();
    assert_eq!(project.container("web")["env"]["A"], json!("b=c"));
}

#[test]
fn what_would_pass_and_do_the_wrong_thing_is_refused() {
    let app = |fields: &str| format!("apps: {{ web: {{ image: 'web:1', hosts: [app], {fields} }} }}");
    let dns = |fields: &str| format!("dns: [{{ {fields} }}]");
    let issuer = "issuers: { a: { url: 'https://a.example', headers: { Authorization: 'Bearer\u{a0}x' }, \
                  mint: { request: 'POST /k/${key.id}', secret: /k }, revoke: { request: 'DELETE /k/${key.id}' } } }";
    for (sections, words) in [
        (
            "rate_limits: { a: { path: /a/*/b, requests: 1, period: 10s } }".to_owned(),
            "a `*` only at its end",
        ),
        (app("limits: { memory: 512 }"), "with its unit"),
        (app("access: { emails: ['*@acme.example'] }"), "write `domains: [acme.example]`"),
        (app("access: { domains: [acme.example], session: 90d }"), "a month at most"),
        (app("env: { A: 'https://${apps.web.url}/x' }"), "two schemes"),
        (app("env: [A]"), "`NAME=value`"),
        (app("env: { 'A\u{a0}': b }"), "no-break space"),
        ("auth:\n  roles: admin, member".to_owned(), "square brackets"),
        ("apps: { web: { image: 'web:1', hosts: ['app/a;b'] } }".to_owned(), "none of `*$;&|<>()`"),
        ("apps: { web: { git: { repository: a/b, ref: origin/main } } }".to_owned(), "write `main`"),
        (dns("name: '@', type: MX, content: mail, priority: 1"), "must be a full name"),
        (dns("name: www, type: CNAME, content: app"), "must be a full name"),
        (dns("name: www.demo.com, type: A, content: 192.0.2.1"), "would become `www.demo.com.demo.example`"),
        ("databases: { main: { engine: postgres, image: 16 } }".to_owned(), "not the name of an image"),
        (
            "databases: { main: { engine: postgres, image: 'mysql:8' } }".to_owned(),
            "not an image of `postgres`",
        ),
        ("aws: { region: eu-west1 }".to_owned(), "such as `eu-west-1`"),
        ("auth: { machines: { ci: { roles: [ORG_OWNR] } } }".to_owned(), "did you mean `ORG_OWNER`"),
        ("auth: { machines: { ci: { instance_roles: [IAM_ADMIN] } } }".to_owned(), "has no role `IAM_ADMIN`"),
        ("auth: { machines: { ci: { expires_in: 30m1h } } }".to_owned(), "must be a duration"),
        (issuer.to_owned(), "no-break space"),
    ] {
        refused(&everywhere(&sections), &[], words);
    }
    let own = everywhere("auth: { machines: { ci: { instance_roles: [IAM_ADMIN] } } }");
    let own = own.replace("id.demo.example'", "id.demo.example', custom_roles: [IAM_ADMIN]");
    Folder::new(&[(FILE, &platform(&own))]).run("validate").exits(0);
}

#[test]
fn small_files_cannot_expand_without_bound() {
    let doubling = |root: &str, section: &str, steps: usize| {
        let line = |n| format!("  v{n:02}: '${{{root}.v{0:02}}}${{{root}.v{0:02}}}'\n", n - 1);
        format!("{section}:\n  v00: {}\n{}", "x".repeat(1000), String::from_iter((1..steps).map(line)))
    };
    let folder = Folder::new(&[(FILE, &platform("")), ("big.yaml", &doubling("vars", "vars", 14))]);
    (0..200).for_each(|n| folder.write(&format!("orgs/t{n}.yaml"), "extends: ../big.yaml"));
    folder.run("validate").exits(1).says("the project's files expand past 96 MiB");

    let uses = String::from_iter((0..500).map(|n| format!("      V{n}: ${{orgs.v10}}\n")));
    let sections = format!("workers:\n  w:\n    main: w.js\n    env:\n{uses}");
    let org = doubling("vars", "vars", 11) + "exports: { v10: '${vars.v10}' }";
    refused(
        &everywhere(&sections),
        &[("orgs/acme.yaml", &org), ("w.js", "")],
        "references expand the project past",
    );
    refused(
        "",
        &[("orgs/acme.yaml", &doubling("exports", "exports", 40))],
        "references expand the project past",
    );
}
