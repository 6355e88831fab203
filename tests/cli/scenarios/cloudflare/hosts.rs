use serde_json::json;

use super::ORG;
use crate::scenarios::Row::*;
use crate::scenarios::{Scenario, Stage, nothing};
use crate::support::cloudflare::PLATFORM;

pub const HOSTS_BEHIND_ACCESS: Scenario = Scenario {
    files: &[
        ("platform.yaml", PLATFORM),
        (
            ORG,
            "domain: acme.example
apps:
  web:
    image: nginx:1
    port: 80
    hosts: [app]
    access: { emails: [Bo@acme.example, ann@acme.example] }
",
        ),
    ],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &[
                "create platform/cloudflare.tunnel/demo",
                "create acme/cloudflare.zone/acme.example",
                "create acme/cloudflare.access_policy/apps.web",
                "create acme/cloudflare.access_app/app.acme.example",
                "create acme/cloudflare.ingress/app.acme.example",
                "create acme/cloudflare.dns_record/app.acme.example",
                "create platform/coolify.proxy/tunnel",
                "create acme/coolify.project/acme",
                "create acme/coolify.network/server.default",
                "create acme/coolify.app/web",
                "deploy acme/coolify.deployment/apps.web",
            ],
            check: |project| {
                let tunnel = project.id("platform/cloudflare.tunnel/demo");
                let record = format!("CNAME app.acme.example {tunnel}.cfargotunnel.com");
                assert_eq!(project.cloudflare().records("acme.example"), [record]);
                assert_eq!(
                    project.cloudflare().ingress(),
                    ["app.acme.example http://proxy:80", "http_status:404"]
                );
                let token = project.cloudflare().get(&format!("cfd_tunnel/{tunnel}/token"));
                assert_eq!(token, project.output("platform", "tunnel.token"));
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit("platform.yaml", "proxy:80", "proxy:81/");
                project.edit(
                    ORG,
                    "Bo@acme.example, ann@acme.example]",
                    "ann@acme.example], domains: [acme.test], session: 7d, public_paths: [/hooks/]",
                );
            },
            steps: &[
                "update acme/cloudflare.ingress/app.acme.example",
                "update acme/cloudflare.access_policy/apps.web",
                "update acme/cloudflare.access_app/app.acme.example",
                "create acme/cloudflare.access_policy/apps.web.public",
                "create acme/cloudflare.access_app/app.acme.example/hooks",
            ],
            check: |project| {
                let app = &project.cloudflare().list("access/apps?domain=app.acme.example&exact=true")[0];
                let include = json!([{"email": {"email": "ann@acme.example"}}, {"email_domain": {"domain": "acme.test"}}]);
                assert_eq!(
                    (&app["session_duration"], &app["policies"][0]["include"]),
                    (&json!("168h"), &include)
                );
                assert_eq!(project.cloudflare().ingress()[0], "app.acme.example http://proxy:81");
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                let cloudflare = project.cloudflare();
                cloudflare.edit_ingress(|rules| rules[0]["service"] = json!("http://elsewhere"));
                let tunnel = cloudflare.at("cfd_tunnel", "platform/cloudflare.tunnel/demo");
                cloudflare.call("PATCH", &tunnel, json!({"name": "renamed"}));
                let policy = cloudflare.at("access/policies", "acme/cloudflare.access_policy/apps.web");
                let mut open = cloudflare.get(&policy);
                open["include"].as_array_mut().unwrap().push(json!({"ip": {"ip": "192.0.2.0/24"}}));
                cloudflare.call("PUT", &policy, open);
                let app = cloudflare.at("access/apps", "acme/cloudflare.access_app/app.acme.example");
                let mut open = cloudflare.get(&app);
                open["policies"] = json!([project.id("acme/cloudflare.access_policy/apps.web.public")]);
                open["allowed_idps"] = json!(["chosen-by-hand"]);
                cloudflare.call("PUT", &app, open);
            },
            steps: &[
                "update platform/cloudflare.tunnel/demo",
                "update acme/cloudflare.ingress/app.acme.example",
                "update acme/cloudflare.access_policy/apps.web",
                "update acme/cloudflare.access_app/app.acme.example",
            ],
            check: |project| {
                let app = &project.cloudflare().list("access/apps?domain=app.acme.example&exact=true")[0];
                assert_eq!(app["allowed_idps"], json!(["chosen-by-hand"]));
                assert_eq!(app["policies"][0]["include"].as_array().unwrap().len(), 2);
            },
        },
        Stage {
            row: Drift,
            act: |project| project.cloudflare().delete("cfd_tunnel", "platform/cloudflare.tunnel/demo"),
            steps: &[
                "create platform/cloudflare.tunnel/demo",
                "create acme/cloudflare.ingress/app.acme.example",
                "update acme/cloudflare.dns_record/app.acme.example",
                "update acme/coolify.app/web",
                "deploy acme/coolify.deployment/apps.web",
            ],
            check: |project| assert_eq!(project.cloudflare().ingress().len(), 2),
        },
        Stage {
            row: Drift,
            act: |project| drop(project.sandbox.control("coolify/reset_proxy", json!({"name": "localhost"}))),
            steps: &["create platform/coolify.proxy/tunnel"],
            check: |project| {
                let proxy = project.sandbox.control("coolify/proxy", json!({"name": "localhost"}));
                assert!(proxy["command"].to_string().contains("trustedIPs=10.0.0.0/8,"), "{proxy}");
            },
        },
        Stage {
            row: Replace,
            act: |project| project.edit(ORG, "hosts: [app]", "hosts: [portal]"),
            steps: &[
                "create acme/cloudflare.access_app/portal.acme.example",
                "create acme/cloudflare.access_app/portal.acme.example/hooks",
                "create acme/cloudflare.ingress/portal.acme.example",
                "create acme/cloudflare.dns_record/portal.acme.example",
                "delete acme/cloudflare.access_app/app.acme.example",
                "delete acme/cloudflare.access_app/app.acme.example/hooks",
                "delete acme/cloudflare.ingress/app.acme.example",
                "delete acme/cloudflare.dns_record/app.acme.example",
                "update acme/coolify.app/web",
                "deploy acme/coolify.deployment/apps.web",
            ],
            check: |project| {
                let domains = project.cloudflare().each("access/apps", "domain");
                assert_eq!(domains, ["portal.acme.example", "portal.acme.example/hooks"]);
            },
        },
        Stage {
            row: Delete,
            act: |project| {
                project.write(
                    ORG,
                    "domain: acme.example\napps: { web: { image: 'nginx:1', port: 80, hosts: [portal] } }",
                );
                project.edit(
                    "platform.yaml",
                    "tunnel: { origin: 'http://proxy:81/' }",
                    "origin_ip: 192.0.2.7",
                );
            },
            steps: &[
                "delete platform/cloudflare.tunnel/demo",
                "forget platform/coolify.proxy/tunnel",
                "delete acme/cloudflare.ingress/portal.acme.example",
                "delete acme/cloudflare.access_app/portal.acme.example",
                "delete acme/cloudflare.access_app/portal.acme.example/hooks",
                "delete acme/cloudflare.access_policy/apps.web",
                "delete acme/cloudflare.access_policy/apps.web.public",
                "update acme/cloudflare.dns_record/portal.acme.example",
                "update acme/coolify.app/web",
                "deploy acme/coolify.deployment/apps.web",
            ],
            check: |project| {
                assert_eq!(project.cloudflare().records("acme.example"), ["A portal.acme.example 192.0.2.7"]);
                for list in ["access/apps", "access/policies", "cfd_tunnel?is_deleted=false"] {
                    assert_eq!(project.cloudflare().get(list), json!([]));
                }
            },
        },
    ],
};
