//! Cloudflare beyond the scenario table: other people's objects, limits, order and faults.

mod dns;
mod faults;
mod hosts;
mod rate_limits;
mod reads;
mod workers;

use crate::support::cloudflare::{PLATFORM, WORKER};
use crate::support::{Folder, Project};

const ORG: &str = "orgs/acme.yaml";
const APPLY: &str = "apply --yes --format json";

/// An org's file with one of everything, for the domain `acme.example`.
const EVERYTHING: &str = "\
domain: acme.example
dns:
  - { name: '@', type: TXT, content: hello }
  - { name: '@', type: MX, content: mail.acme.example, priority: 10 }
rate_limits:
  api: { path: /api/, requests: 100, period: 10s }
apps:
  web: { image: 'nginx:1', port: 80, hosts: [app], access: { domains: [acme.example] } }
buckets:
  files: {}
workers:
  edge:
    main: ../edge.js
    routes: [app/edge/*]
    env: { KEY: '${buckets.files.secret_access_key}' }
";

fn folder(platform: &str, org: &str) -> Folder {
    Folder::new(&[("platform.yaml", platform), (ORG, org), ("edge.js", WORKER)])
}

fn project(platform: &str, org: &str) -> Project {
    Project::serve(folder(platform, org), &[])
}

#[test]
fn what_cloudflare_would_refuse_is_refused_by_validate() {
    let org = "\
domain: acme.example
dns:
  - { name: app, type: A, content: 192.0.2.1 }
  - { name: www, type: CNAME, content: one.example }
  - { name: www, type: AAAA, content: '2001:db8::1' }
  - { name: sub, type: NS, content: ns.example }
  - { name: sub, type: TXT, content: hello }
  - { name: '@', type: TXT, content: twice }
  - { name: '@', type: TXT, content: '\"twice\"' }
  - { name: sip, type: SRV, content: sip.example, priority: 1, weight: 1, port: 1 }
rate_limits:
  api: { path: /, requests: 1, period: 7s }
apps:
  web: { image: 'nginx:1', port: 80, hosts: [app/shop], access: { domains: [acme.example], public_paths: [/other] } }
workers:
  edge: { main: ../edge.js, routes: [nowhere/*], buckets: { FILES: missing } }
";
    let platform = PLATFORM.replace("proxy:80", "proxy:80/path");
    insta::assert_snapshot!(folder(&platform, org).run("validate").exits(1).all());
}

#[test]
fn cloudflare_features_need_the_section() {
    let platform = "version: 1\nname: demo\ncoolify: { url: 'https://coolify.demo.example' }\n";
    let run = folder(platform, EVERYTHING).run("validate").exits(1);
    assert_eq!(run.all().matches("needs a `cloudflare` section").count(), 5, "{}", run.all());
}

#[test]
fn the_first_plan_reads_as_the_file_does() {
    let org = EVERYTHING
        .replace("  web: {", "  # web: {")
        .replace("apps:\n", "")
        .replace("    routes: [app/edge/*]\n", "");
    let text = project(PLATFORM, &org).run("plan").exits(2).stdout;
    insta::with_settings!({filters => vec![("[0-9a-f]{12,}", "[hex]")]}, { insta::assert_snapshot!(text) });
}

#[test]
fn without_state_marked_objects_are_recovered_and_the_rest_wait_for_adopt() {
    let project = project(PLATFORM, EVERYTHING);
    project.converge();
    std::fs::remove_file(project.state_path("acme")).unwrap();
    std::fs::read_dir(project.state_path("acme").parent().unwrap())
        .unwrap()
        .for_each(|backup| std::fs::remove_file(backup.unwrap().path()).unwrap());

    let plan = project.run("plan --recover --format json").exits(2);
    assert!(plan.steps().iter().all(|step| !step.starts_with("create")), "{:#?}", plan.steps());
    for unmarkable in ["acme/cloudflare.bucket/files", "acme/cloudflare.ingress/app.acme.example"] {
        assert!(plan.blocked().contains(&unmarkable.to_owned()), "{:#?}", plan.blocked());
    }
    let applied = project.run("apply --yes --adopt --recover --format json").exits(0);
    assert_eq!(applied.step("acme/cloudflare.worker_route/app.acme.example/edge/*")["action"], "recover");
    project.assert_converged();
    assert_eq!(project.cloudflare().list("tokens").len(), 1);
    assert_eq!(project.cloudflare().list("access/policies").len(), 1);
}
