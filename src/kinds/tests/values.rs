//! What valid files come to.

use std::sync::Arc;
use std::time::Duration;

use super::*;
use crate::declaration::{Body, HostName};
use crate::kinds::coolify::ComposeVolume;
use crate::kinds::issuer::Method;
use crate::kinds::schema;

#[test]
fn the_reference_project_loads() {
    let project = valid(load(&northwind(), Default::default()));
    assert_eq!(
        project.scopes.keys().map(|name| name.as_str()).collect::<Vec<_>>(),
        ["platform", "acme", "globex"]
    );
    assert_eq!(scope(&project, "platform").title.value, "northwind-platform");

    let acme = scope(&project, "acme");
    assert_eq!(*acme.rate_limits["api"].period, Duration::from_secs(10));
    assert_eq!(acme.workers["edge"].main.name, "workers/edge.js");
    assert_eq!(acme.workers["edge"].routes[0].path, "/edge/*");
    assert_eq!(acme.aws.as_ref().unwrap().region.as_ref().unwrap().as_str(), "eu-west-1");

    let globex = scope(&project, "globex");
    assert_eq!(globex.host.as_deref(), Some("globex.northwind.example"));
    assert_eq!(written(globex.apps["shop"].image.as_ref().unwrap()), "ghcr.io/northwind/shop:1.4");
    assert_eq!(globex.apps["shop"].hosts[0].name, HostName::Apex);
    assert_eq!(globex.stacks["orders"].parameters["Tenant"].as_literal(), Some("globex"));
    let uri = &globex.auth.as_ref().unwrap().clients["shop"].redirect_uris[0];
    let reference = uri.references().next().unwrap();
    assert_eq!(reference.span.to_string(), "templates/shop.yaml:5:41");
    assert_eq!(reference.span.text(), "${apps.shop.url}");

    let search = &project.platform.issuers["search"];
    assert_eq!(search.revoke.request.method, Method::Delete);
    assert_eq!(written(&search.revoke.request.path), "/keys/<key.id>");
    let Some(Body::Map(body)) = &search.mint.body else { panic!("not a map") };
    assert!(matches!(body["expiresAt"], Body::Null));
    assert_eq!(body["indexes"].references()[0].path, ["org", "slug"]);
}

#[test]
fn text_stays_as_written() {
    let acme = Folder::acme(
        r#"
vars: { release: 1.10, literal: "$${vars.release}" }
apps:
  web:
    image: web
    env:
      A: 1.10
      B: 007
      C: NO
      D: 2026-07-01
      E: $2y$10$abc
      F: $${HOME} ${vars.literal}
      G: ""
      H: v${vars.release}/${ env.X }
      I: null
      J: "“kept”"
"#,
    );
    let expected =
        "A=1.10|B=007|C=NO|D=2026-07-01|E=$2y$10$abc|F=${HOME} ${vars.release}|G=|H=v1.10/<env.X>|J=“kept”";
    assert_eq!(env(&acme.org(), "web").join("|"), expected);
}

#[test]
fn vars_keep_their_type_and_may_use_each_other() {
    let acme = Folder::platform("vars: { registry: '${org.host}/images' }")
        .with(
            "orgs/acme.yaml",
            r#"
title: ${vars.brand} Ltd
vars: { brand: Acme, port: 8080, hosts: [app, www], limits: { memory: 1GB }, label: "${org.title} at ${org.host}" }
apps:
  web:
    image: ${platform.vars.registry}/${org.slug}
    port: ${vars.port}
    hosts: ${vars.hosts}
    limits: ${vars.limits}
    env: { LABEL: "${vars.label}", "${vars.brand}_MEMORY": "${vars.limits.memory}" }
"#,
        )
        .org();
    let web = &acme.apps["web"];
    assert_eq!((web.port.as_deref(), web.hosts.len()), (Some(&8080), 2));
    assert_eq!(web.limits.as_ref().unwrap().memory.as_ref().unwrap().as_str(), "1g");
    assert_eq!(written(web.image.as_ref().unwrap()), "nw.example/images/acme");
    assert_eq!(env(&acme, "web"), ["Acme_MEMORY=1GB", "LABEL=Acme Ltd at acme.nw.example"]);
}

#[test]
fn an_override_for_one_scope_wins_over_one_for_all() {
    let org = "vars: { tag: a, hosts: [x] }\napps: { web: { image: i, hosts: '${vars.hosts}', env: { T: '${vars.tag}' } } }";
    let folder = Folder::acme(org).with("orgs/globex.yaml", org);
    let project = valid(folder.load(&["acme.tag=${a}=b", "tag=c", "globex.hosts=[y, z]"]));
    assert_eq!(env(&scope(&project, "acme"), "web"), ["T=${a}=b"]);
    assert_eq!(env(&scope(&project, "globex"), "web"), ["T=c"]);
    assert_eq!(scope(&project, "globex").apps["web"].hosts.len(), 2);
    let errors = rendered(&folder.load(&["acme.tog=1"]));
    assert!(
        errors.contains("`--var acme.tog` matches no declared var") && errors.contains("`acme.tag`?"),
        "{errors}"
    );
}

#[test]
fn extends_merges_maps_replaces_lists_and_removes_nulls() {
    let acme = Folder::acme(
        "extends: [../t/base.yaml, ../t/lean.yaml]\nbuckets:\napps:\n  web: { hosts: [c], env: { A: null, C: 3 } }",
    )
    .with(
        "t/base.yaml",
        "buckets: { files: {} }\napps:\n  old: { image: o }\n  web: { image: w, hosts: [a, b], env: { A: 1, B: 2 }, files: { /f: f.txt } }",
    )
    .with("t/lean.yaml", "apps: { old: null }")
    .with("t/f.txt", "beside the template")
    .org();
    assert_eq!(acme.apps.keys().collect::<Vec<_>>(), ["web"]);
    assert_eq!(env(&acme, "web"), ["B=2", "C=3"]);
    assert_eq!(acme.apps["web"].hosts.len(), 1);
    assert_eq!(acme.apps["web"].files["/f"].text().unwrap(), "beside the template");
    assert!(acme.buckets.contains_key("files"), "an empty section must not remove inherited entries");
}

#[test]
fn extends_replaces_a_body_whole() {
    let base = "issuers:\n  s:\n    url: https://s.example\n    revoke: { request: DELETE /k }\n    mint: { request: 'PUT /${key.id}', secret: /s, body: { old: 1 } }";
    let folder = Folder::platform(
        "extends: base.yaml\nissuers: { s: { mint: { body: { a: null, b: 1.10, c: '2', d: 007, e: true } } } }",
    );
    let project = valid(folder.with("base.yaml", base).load(&[]));
    let Some(Body::Map(body)) = &project.platform.issuers["s"].mint.body else { panic!("not a map") };
    let values: Vec<_> = body.values().collect();
    assert!(
        matches!(values[..], [Body::Null, Body::Number { text, .. }, Body::Text(_), Body::Text(_), Body::Bool(true)] if text == "1.10"),
        "{body:?}"
    );
}

#[test]
fn a_file_that_many_orgs_use_is_read_once() {
    let extends = "extends: ../t.yaml";
    let folder = Folder::acme(extends).with("orgs/globex.yaml", extends);
    let project = valid(folder.with("t.yaml", "workers: { w: { main: w.js } }").with("w.js", "1").load(&[]));
    let [acme, globex] = ["acme", "globex"].map(|name| scope(&project, name).workers["w"].main.clone());
    assert!(Arc::ptr_eq(&acme.bytes, &globex.bytes));
    assert!(std::ptr::eq(acme.span.text(), globex.span.text()));
}

#[test]
fn an_org_inherits_aws_except_bootstrap() {
    let folder = Folder::platform(
        "aws: { region: eu-west-1, account: 012345678901, bootstrap: { template: b.yaml } }",
    );
    let acme = folder
        .with("b.yaml", "Resources: { A: { Type: T } }")
        .with("orgs/acme.yaml", "aws: { region: us-east-1 }")
        .org();
    let aws = acme.sections.aws.unwrap();
    assert_eq!(
        (aws.region.unwrap().as_str(), aws.account.unwrap().as_literal().unwrap()),
        ("us-east-1", "012345678901")
    );
    assert!(aws.bootstrap.is_none());
}

#[test]
fn a_compose_file_brings_the_files_that_it_mounts() {
    let compose = "\u{feff}services:\r
  web:\r
    image: nginx:1\r
    volumes:\r
      - ./app.toml:/etc/app.toml:ro\r
      - { type: bind, source: ./conf, target: /conf/ }\r
      - ./data:/data\r
      - named:/named\r
      - /etc/hosts:/hosts\r
volumes: { named: {} }\r
";
    let acme =
        Folder::acme("services: { s: { compose: ../s/compose.yaml, hosts: { web: { hosts: [s] } } } }")
            .with("s/compose.yaml", compose)
            .with("s/app.toml", "")
            .with("s/conf/deep/a.conf", "")
            .org();
    let volumes = &acme.services["s"].compose.as_ref().unwrap().containers["web"].volumes;
    let mounts = volumes.iter().filter_map(|volume| match volume {
        ComposeVolume::Bind(bind) => {
            Some(format!("{} {} {}", bind.source, bind.target, bind.file.as_ref()?.file.name))
        }
        ComposeVolume::Other(_) => None,
    });
    assert_eq!(
        Vec::from_iter(mounts),
        ["./app.toml /etc/app.toml s/app.toml", "./conf/deep/a.conf /conf/deep/a.conf s/conf/deep/a.conf"]
    );
}

#[test]
fn record_names_and_contents_are_normalised() {
    let acme = Folder::acme(
        "domain: acme.example
dns:
  - { name: WWW, type: cname, content: Target.Example. }
  - { name: '*.Acme.Example.', type: AAAA, content: '2001:0DB8:0:0:0:0:0:1', ttl: 5m }
  - { name: s1._domainkey, type: TXT, content: Kept As Is. }",
    )
    .org();
    let show = |r: &crate::kinds::cloudflare::DnsRecord| {
        format!("{} {} {} {}", r.name.in_zone("acme.example"), r.ttl.0, r.r#type, written(&r.content))
    };
    let expected = [
        "www.acme.example 1 CNAME target.example",
        "*.acme.example 300 AAAA 2001:db8::1",
        "s1._domainkey.acme.example 1 TXT Kept As Is.",
    ];
    assert_eq!(acme.dns.iter().map(show).collect::<Vec<_>>(), expected);
}

#[test]
fn the_schema_describes_every_field_and_requires_none() {
    fn check(schema: &serde_json::Value, path: &str) {
        assert!(schema.get("required").is_none() && schema.get("$ref").is_none(), "{path}");
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            assert!(field["description"].is_string(), "{path}.{name} has no description");
            check(field, &format!("{path}.{name}"));
        }
        for inner in ["items", "additionalProperties"].iter().filter_map(|key| schema.get(key)) {
            check(inner, path);
        }
    }
    let schema = schema();
    check(&schema, "");
    let client = &schema["properties"]["auth"]["properties"]["clients"]["additionalProperties"];
    insta::assert_json_snapshot!(client);
}
