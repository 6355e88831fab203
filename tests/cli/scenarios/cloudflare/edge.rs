use serde_json::json;

use super::ORG;
use crate::scenarios::Row::*;
use crate::scenarios::{Scenario, Stage, nothing};
use crate::support::Project;
use crate::support::cloudflare::{BARE, FIREWALL, REDIRECTS};

const HOME: &str = "platform.yaml";

fn turn_off(project: &Project, zone: &str, phase: &str) {
    let mut rules = project.cloudflare().rules(zone, phase);
    rules[0]["enabled"] = json!(false);
    project.cloudflare().put_rules(zone, phase, rules);
}

pub const RULES: Scenario = Scenario {
    files: &[
        (HOME, BARE),
        (
            ORG,
            "domain: acme.example
redirects: { www: { from: www, to: 'https://one.example' } }
firewall: { admin: { path: /admin } }
",
        ),
    ],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &[
                "create acme/cloudflare.zone/acme.example",
                "create acme/cloudflare.redirect/www",
                "create acme/cloudflare.dns_record/www.acme.example",
                "create acme/cloudflare.firewall_rule/admin",
            ],
            check: |project| {
                assert_eq!(project.cloudflare().rules("acme.example", FIREWALL)[0]["action"], "block")
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit(ORG, "one.example'", "two.example', status: 307");
                project.edit(ORG, "admin: { path: /admin", "office: { renamed_from: admin, path: /office");
            },
            steps: &["update acme/cloudflare.redirect/www", "move acme/cloudflare.firewall_rule/office"],
            check: |project| {
                let rules = json!(
                    [FIREWALL, REDIRECTS].map(|phase| project.cloudflare().rules("acme.example", phase))
                );
                assert!(
                    ["/office", "two.example", "307"].iter().all(|it| rules.to_string().contains(it)),
                    "{rules}"
                );
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                [FIREWALL, REDIRECTS].into_iter().for_each(|phase| turn_off(project, "acme.example", phase));
            },
            steps: &["update acme/cloudflare.redirect/www", "update acme/cloudflare.firewall_rule/office"],
            check: |project| {
                assert_eq!(project.cloudflare().rules("acme.example", FIREWALL)[0]["enabled"], true)
            },
        },
        Stage {
            row: Replace,
            act: |project| project.edit(ORG, "acme.example", "acme.test"),
            steps: &[
                "create acme/cloudflare.zone/acme.test",
                "forget acme/cloudflare.zone/acme.example",
                "replace acme/cloudflare.redirect/www",
                "create acme/cloudflare.dns_record/www.acme.test",
                "delete acme/cloudflare.dns_record/www.acme.example",
                "replace acme/cloudflare.firewall_rule/office",
            ],
            check: |project| assert_eq!(project.cloudflare().rules("acme.example", REDIRECTS).len(), 0),
        },
        Stage {
            row: Delete,
            act: |project| project.write(ORG, "domain: acme.test\n"),
            steps: &[
                "delete acme/cloudflare.redirect/www",
                "delete acme/cloudflare.dns_record/www.acme.test",
                "delete acme/cloudflare.firewall_rule/office",
            ],
            check: |project| assert_eq!(project.cloudflare().rules("acme.test", FIREWALL).len(), 0),
        },
    ],
};

fn min_tls(project: &Project, zone: &str) -> serde_json::Value {
    project.cloudflare().get(&format!("{zone}/settings/min_tls_version"))["value"].clone()
}

pub const SETTINGS: Scenario = Scenario {
    files: &[(HOME, BARE), (ORG, "domain: acme.example\nzone: { min_tls: '1.3' }\n")],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &[
                "create acme/cloudflare.zone/acme.example",
                "create acme/cloudflare.zone_setting/acme.example/min_tls",
            ],
            check: |project| assert_eq!(min_tls(project, "acme.example"), "1.3"),
        },
        Stage {
            row: Change,
            act: |project| project.edit(ORG, "1.3", "1.1"),
            steps: &["update acme/cloudflare.zone_setting/acme.example/min_tls"],
            check: |project| assert_eq!(min_tls(project, "acme.example"), "1.1"),
        },
        Stage {
            row: Drift,
            act: |project| {
                project.cloudflare().call(
                    "PATCH",
                    "acme.example/settings/min_tls_version",
                    json!({"value": "1.0"}),
                );
            },
            steps: &["update acme/cloudflare.zone_setting/acme.example/min_tls"],
            check: |project| assert_eq!(min_tls(project, "acme.example"), "1.1"),
        },
        Stage {
            row: Replace,
            act: |project| project.edit(ORG, "acme.example", "acme.test"),
            steps: &[
                "create acme/cloudflare.zone/acme.test",
                "forget acme/cloudflare.zone/acme.example",
                "create acme/cloudflare.zone_setting/acme.test/min_tls",
                "forget acme/cloudflare.zone_setting/acme.example/min_tls",
            ],
            check: |project| assert_eq!(min_tls(project, "acme.test"), "1.1"),
        },
        Stage {
            row: Delete,
            act: |project| project.write(ORG, "domain: acme.test\n"),
            steps: &["forget acme/cloudflare.zone_setting/acme.test/min_tls"],
            check: |project| assert_eq!(min_tls(project, "acme.test"), "1.1"),
        },
    ],
};

const HOSTNAMES: &str = "acme.example/custom_hostnames";
const HOSTNAME: &str = "t/cloudflare.custom_hostname/books.acme.internal";
const TENANT: &str = "orgs/t.yaml";

/// No app answers at the custom host, so nothing waits for its certificate.
pub const CUSTOM_HOSTS: Scenario = Scenario {
    files: &[(HOME, BARE)],
    stages: &[
        Stage {
            row: Create,
            act: |project| {
                crate::edge::customer_acts(project);
                project.sandbox.control("pace", json!({ "ms": 0 }));
                project
                    .write(HOME, BARE.replace(" }", ", origin_ip: 192.0.2.1 }") + "domain: acme.example\n");
                let record = "dns: [{ name: '@', type: A, content: 192.0.2.1, proxied: true }]";
                let own =
                    format!("domain: t.acme.example\n{record}\nfirewall: {{ admin: {{ path: /admin }} }}");
                project.write(TENANT, format!("custom_hosts: [books.acme.internal]\n{own}\n"));
            },
            steps: &[
                "create platform/cloudflare.zone/acme.example",
                "create platform/cloudflare.dns_record/customers.acme.example",
                "create platform/cloudflare.fallback_origin/acme.example",
                "create t/cloudflare.custom_hostname/books.acme.internal",
                "create t/cloudflare.dns_record/t.acme.example/A/192.0.2.1",
                "create t/cloudflare.shared_rule/t.acme.example/b30996ded7ce",
            ],
            check: |project| assert_eq!(project.cloudflare().each(HOSTNAMES, "status"), ["active"]),
        },
        Stage {
            row: Drift,
            act: |project| {
                let cloudflare = project.cloudflare();
                let elsewhere = json!({ "origin": "t.acme.example" });
                cloudflare.call("PUT", &format!("{HOSTNAMES}/fallback_origin"), elsewhere);
                cloudflare.call(
                    "PATCH",
                    &cloudflare.at(HOSTNAMES, HOSTNAME),
                    json!({ "custom_origin_server": "t.acme.example" }),
                );
                turn_off(project, "acme.example", FIREWALL);
            },
            steps: &[
                "update platform/cloudflare.fallback_origin/acme.example",
                "update t/cloudflare.custom_hostname/books.acme.internal",
                "update t/cloudflare.shared_rule/t.acme.example/b30996ded7ce",
            ],
            check: |project| {
                assert_eq!(
                    project.cloudflare().each(HOSTNAMES, "custom_origin_server"),
                    ["customers.acme.example"]
                )
            },
        },
        Stage {
            row: Replace,
            act: |project| {
                project.edit(HOME, "acme.example", "acme.test");
                project.edit(TENANT, "acme.example", "acme.test");
            },
            steps: &[
                "create platform/cloudflare.zone/acme.test",
                "forget platform/cloudflare.zone/acme.example",
                "create platform/cloudflare.dns_record/customers.acme.test",
                "delete platform/cloudflare.dns_record/customers.acme.example",
                "create platform/cloudflare.fallback_origin/acme.test",
                "delete platform/cloudflare.fallback_origin/acme.example",
                "replace t/cloudflare.custom_hostname/books.acme.internal",
                "create t/cloudflare.dns_record/t.acme.test/A/192.0.2.1",
                "delete t/cloudflare.dns_record/t.acme.example/A/192.0.2.1",
                "create t/cloudflare.shared_rule/t.acme.test/b30996ded7ce",
                "delete t/cloudflare.shared_rule/t.acme.example/b30996ded7ce",
            ],
            check: |project| assert_eq!(project.cloudflare().list(HOSTNAMES).len(), 0),
        },
        Stage {
            row: Delete,
            act: |project| project.write(TENANT, "{}"),
            steps: &[
                "delete platform/cloudflare.dns_record/customers.acme.test",
                "delete platform/cloudflare.fallback_origin/acme.test",
                "delete t/cloudflare.custom_hostname/books.acme.internal",
                "delete t/cloudflare.dns_record/t.acme.test/A/192.0.2.1",
                "delete t/cloudflare.shared_rule/t.acme.test/b30996ded7ce",
            ],
            check: |project| assert_eq!(project.cloudflare().rules("acme.test", FIREWALL).len(), 0),
        },
    ],
};
