//! Single sign-on, branding, members, further projects and the mail provider.

use serde_json::{Value, json};

use super::Row::*;
use super::{Scenario, Stage, nothing};
use crate::support::{Project, eventually};
use crate::zitadel::business::{mail_providers, providers};
use crate::zitadel::people::{App, Login, add_person};
use crate::zitadel::*;

const HOME: &str = "platform.yaml";
const LOGO: &str = include_str!("../../../fixtures/sign-in/logo.svg");

const FEDERATED: &str = "\
secrets: { one: { generate: 32 }, two: { generate: 32 } }
auth:
  sso:
    okta: { type: oidc, issuer: 'https://id.acme.example/', client_id: a, client_secret: '${secrets.one}', auto_link: true }
    entra: { type: entra, tenant: 7F3C1A52-0D4E-4B6A-9C18-5E2F8A6B3D90, client_id: b, client_secret: '${secrets.one}' }
    saml: { type: saml, metadata: ../metadata.xml }
  login: { passwords: false }
  branding: { primary_color: '#0B6E4F', font_color: '#111', logo: ../logo.svg, dark: { icon: ../logo.svg } }
";

fn manage(project: &Project, method: &str, path: &str, body: Option<Value>) -> Value {
    project.manage(&project.id_of("org/main"), method, path, body)
}

fn label(project: &Project) -> Value {
    manage(project, "GET", "policies/label", None)["policy"].take()
}

fn is_federated(project: &Project) {
    let (policy, all) = (project.policy("main"), providers(project));
    assert_eq!([&policy["allowUsernamePassword"], &policy["allowExternalIdp"]], [&Value::Null, &json!(true)]);
    assert_eq!([policy["idps"].as_array().unwrap().len(), all.len()], [3, 3]);
    assert_eq!(
        all["entra"]["config"]["azureAd"]["tenant"]["tenantId"],
        "7f3c1a52-0d4e-4b6a-9c18-5e2f8a6b3d90"
    );
    assert_eq!(all["saml"]["config"]["options"], json!({ "isLinkingAllowed": true }));
    assert_eq!(all["okta"]["config"]["options"]["autoLinking"], "AUTO_LINKING_OPTION_EMAIL");
    assert!(label(project)["logoUrl"].is_string() && label(project)["logoUrlDark"].is_string());
}

pub const SSO_AND_BRANDING: Scenario = Scenario {
    files: &[
        (HOME, PLATFORM),
        (ACME, FEDERATED),
        ("logo.svg", LOGO),
        ("metadata.xml", include_str!("../../../fixtures/sign-in/metadata.xml")),
    ],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &[
                "create acme/orgform.secret/one",
                "create acme/orgform.secret/two",
                "create acme/zitadel.org/main",
                "create acme/zitadel.project/main",
                "create acme/zitadel.login_policy/main",
                "create acme/zitadel.sso/okta",
                "create acme/zitadel.sso/entra",
                "create acme/zitadel.sso/saml",
                "create acme/zitadel.sso_only/main",
                "create acme/zitadel.branding/main",
            ],
            check: |project| {
                is_federated(project);
                assert_eq!(
                    [&label(project)["primaryColor"], &label(project)["warnColor"]],
                    ["#0b6e4f", "#cd3d56"]
                );
            },
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit(
                    ACME,
                    "a, client_secret: '${secrets.one}'",
                    "a, client_secret: '${secrets.two}'",
                );
                project.edit(ACME, "client_id: b", "client_id: c");
                project.edit("metadata.xml", "/sso", "/login");
                project.edit("logo.svg", "r=\"7\"", "r=\"6\"");
                project.edit(ACME, "'#0B6E4F', font_color: '#111'", "'#abcdef'");
                project.edit(ACME, ", dark: { icon: ../logo.svg }", "");
            },
            steps: &[
                "update acme/zitadel.sso/okta",
                "update acme/zitadel.sso/entra",
                "update acme/zitadel.sso/saml",
                "update acme/zitadel.branding/main",
            ],
            check: |project| {
                is_federated(project);
                assert_eq!(providers(project)["okta"]["config"]["oidc"]["usePkce"], true);
                let label = label(project);
                assert_eq!(
                    json!([label["primaryColor"], label["fontColor"], label["iconUrlDark"]]),
                    json!(["#abcdef", "#000000", null])
                );
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                let open = json!({"name": "okta", "issuer": "https://id.acme.example/", "clientId": "a", "providerOptions": {"isAutoCreation": true}});
                manage(
                    project,
                    "PUT",
                    &format!("idps/generic_oidc/{}", project.id_of("sso/okta")),
                    Some(open),
                );
                manage(
                    project,
                    "DELETE",
                    &format!("policies/login/idps/{}", project.id_of("sso/saml")),
                    None,
                );
                manage(project, "PUT", "policies/login", Some(json!({"allowUsernamePassword": true})));
                manage(project, "DELETE", "policies/label/logo", None);
                manage(project, "POST", "policies/label/_activate", Some(json!({})));
                eventually("the logo to go", || label(project)["logoUrl"].is_null().then_some(()));
            },
            steps: &[
                "update acme/zitadel.sso/okta",
                "update acme/zitadel.sso/saml",
                "update acme/zitadel.login_policy/main",
                "create acme/zitadel.sso_only/main",
                "update acme/zitadel.branding/main",
            ],
            check: is_federated,
        },
        Stage {
            row: Replace,
            act: |project| {
                project.edit(ACME, "type: oidc, issuer: 'https://id.acme.example/'", "type: google")
            },
            steps: &["replace acme/zitadel.sso/okta", "update acme/zitadel.sso_only/main"],
            check: |project| {
                is_federated(project);
                assert_eq!(providers(project)["okta"]["config"]["google"]["clientId"], "a");
            },
        },
        Stage {
            row: Change,
            act: |project| project.edit(ACME, "    saml: { type: saml, metadata: ../metadata.xml }\n", ""),
            steps: &["update acme/zitadel.sso_only/main", "delete acme/zitadel.sso/saml"],
            check: |project| assert_eq!(providers(project).len(), 2),
        },
        Stage {
            row: Delete,
            act: |project| {
                project.write(ACME, "secrets: { one: { generate: 32 }, two: { generate: 32 } }\nauth: {}")
            },
            steps: &[
                "delete acme/zitadel.sso/okta",
                "delete acme/zitadel.sso/entra",
                "delete acme/zitadel.sso_only/main",
                "delete acme/zitadel.branding/main",
                "update acme/zitadel.login_policy/main",
            ],
            check: |project| {
                assert_eq!(
                    [&project.policy("main")["allowUsernamePassword"], &label(project)["isDefault"]],
                    [true; 2]
                );
                assert_eq!(providers(project).len(), 0);
            },
        },
    ],
};

const GRANTING: &str = "\
version: 1
name: demo
zitadel: { url: 'https://id.demo.example' }
auth:
  machines: { login: { instance_roles: [IAM_LOGIN_CLIENT] } }
  projects:
    files:
      roles: [reader, writer]
      clients: { web: { type: web, redirect_uris: ['https://acme.example/in'] } }
      grant: [reader, writer]
";
const STAFFED: &str = "\
auth:
  projects: { billing: { roles: [clerk], clients: { api: { type: api } } } }
  members:
    finance: { email: finance@acme.example, roles: [ORG_USER_MANAGER], projects: { billing: [clerk], platform.files: [writer] } }
";

fn signs_in(project: &Project) -> bool {
    Login::new(project)
        .sign_in(&App::at(project, "platform", "auth.projects.files.clients.web"), "demo-staff", "profile")
        .is_ok()
}

pub const PROJECTS_AND_MEMBERS: Scenario = Scenario {
    files: &[(HOME, GRANTING), (ACME, STAFFED)],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &[
                "create platform/zitadel.org/main",
                "create platform/zitadel.project/main",
                "create platform/zitadel.login_policy/main",
                "create platform/zitadel.machine/login",
                "create platform/zitadel.machine_token/login",
                "create platform/zitadel.administrator/machines.login.instance_roles",
                "create platform/zitadel.project/projects.files",
                "create platform/zitadel.role/projects.files.reader",
                "create platform/zitadel.role/projects.files.writer",
                "create platform/zitadel.client/projects.files.web",
                "create platform/zitadel.client_secret/projects.files.web",
                "create acme/zitadel.org/main",
                "create acme/zitadel.project/main",
                "create acme/zitadel.login_policy/main",
                "create acme/zitadel.grant/platform.files",
                "create acme/zitadel.project/projects.billing",
                "create acme/zitadel.role/projects.billing.clerk",
                "create acme/zitadel.client/projects.billing.api",
                "create acme/zitadel.client_secret/projects.billing.api",
                "create acme/zitadel.user/members.finance",
                "create acme/zitadel.invite/members.finance",
                "create acme/zitadel.administrator/members.finance.roles",
                "create acme/zitadel.authorization/members.finance.projects.billing",
                "create acme/zitadel.authorization/members.finance.projects.platform.files",
            ],
            check: |project| {
                add_person(project, &project.id_of("org/main"), "staff");
                assert!(
                    signs_in(project)
                        && App::at(project, "acme", "auth.projects.billing.clients.api").is_accepted()
                );
            },
        },
        Stage {
            row: Change,
            act: |project| project.append(ACME, "lifecycle: suspended"),
            steps: &["update acme/zitadel.org/main", "update acme/zitadel.grant/platform.files"],
            check: |project| assert!(!signs_in(project)),
        },
        Stage {
            row: Change,
            act: |project| {
                project.edit(ACME, "suspended", "active");
                project.edit(HOME, "grant: [reader, writer]", "grant: [writer]");
                project.edit(ACME, "billing: { roles", "money: { renamed_from: billing, roles");
                project.edit(ACME, "billing: [clerk]", "money: [clerk]");
            },
            steps: &[
                "update acme/zitadel.org/main",
                "update acme/zitadel.grant/platform.files",
                "move acme/zitadel.project/projects.money",
                "move acme/zitadel.role/projects.money.clerk",
                "move acme/zitadel.client/projects.money.api",
                "move acme/zitadel.client_secret/projects.money.api",
                "move acme/zitadel.authorization/members.finance.projects.money",
            ],
            check: |project| {
                assert!(
                    signs_in(project)
                        && App::at(project, "acme", "auth.projects.money.clients.api").is_accepted()
                )
            },
        },
        Stage {
            row: Delete,
            act: |project| {
                project.edit(HOME, "      grant: [writer]\n", "");
                project.edit(
                    ACME,
                    ", roles: [ORG_USER_MANAGER], projects: { money: [clerk], platform.files: [writer] }",
                    "",
                );
            },
            steps: &[
                "delete acme/zitadel.grant/platform.files",
                "delete acme/zitadel.administrator/members.finance.roles",
                "delete acme/zitadel.authorization/members.finance.projects.money",
                "delete acme/zitadel.authorization/members.finance.projects.platform.files",
            ],
            check: |project| assert!(!signs_in(project)),
        },
    ],
};

const MAILING: &str = "\
version: 1
name: demo
zitadel:
  url: https://id.demo.example
  smtp: { host: smtp.demo.example, from: a@demo.example }
secrets: { mail: { generate: 32 } }
";

fn sends_through(project: &Project, host: &str) {
    assert_eq!(mail_providers(project), [format!("{host} EMAIL_PROVIDER_ACTIVE")]);
}

pub const MAIL: Scenario = Scenario {
    files: &[(HOME, MAILING)],
    stages: &[
        Stage {
            row: Create,
            act: nothing,
            steps: &["create platform/orgform.secret/mail", "create platform/zitadel.smtp/main"],
            check: |project| sends_through(project, "smtp.demo.example:587"),
        },
        Stage {
            row: Replace,
            act: |project| {
                project.edit(HOME, "a@demo.example", "a@demo.example, user: a, password: '${secrets.mail}'")
            },
            steps: &["replace platform/zitadel.smtp/main"],
            check: |project| sends_through(project, "smtp.demo.example:587"),
        },
        Stage {
            row: Change,
            act: |project| project.edit(HOME, "smtp.demo.example", "'Relay.demo.example:465'"),
            steps: &["update platform/zitadel.smtp/main"],
            check: |project| sends_through(project, "relay.demo.example:465"),
        },
        Stage {
            row: Drift,
            act: |project| {
                let path =
                    format!("/admin/v1/email/{}/_deactivate", project.id("platform/zitadel.smtp/main"));
                assert_eq!(project.sandbox.post(&path, json!({})).0, 200);
            },
            steps: &["update platform/zitadel.smtp/main"],
            check: |project| sends_through(project, "relay.demo.example:465"),
        },
        Stage {
            row: Delete,
            act: |project| project.edit(HOME, "  smtp:", "  # smtp:"),
            steps: &["delete platform/zitadel.smtp/main"],
            check: |project| assert!(mail_providers(project).iter().all(|it| !it.contains("demo.example"))),
        },
    ],
};
