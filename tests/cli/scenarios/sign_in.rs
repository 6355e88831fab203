//! Who gets a token for a tenant's app, with which roles, and what its owner can do with one.

use serde_json::{Value, json};

use super::Row::*;
use super::{Scenario, Stage, nothing};
use crate::support::{Project, eventually};
use crate::zitadel::people::{API_SCOPE, App, Login, Stranger, add_person, call_as, set_password, userinfo};
use crate::zitadel::*;

const NOT_GRANTED: &str = "OIDC-foSyH49RvL";
const NOT_THE_NAMED_ORG: &str = "COMMAND-59ljd";
const STAFF: &str = "demo-staff";
const CUSTOMER: &str = "demo-customer";
const REGULAR: &str = "demo-regular";
const NEIGHBOUR: &str = "demo-neighbour";

const WITH_LOGIN_APP: &str = "\
version: 1
name: demo
zitadel: { url: 'https://id.demo.example' }
auth: { machines: { login: { instance_roles: [IAM_LOGIN_CLIENT] } } }
";
const TENANT: &str = "\
auth:
  roles: [buyer, editor, viewer]
  clients:
    web: { type: web, redirect_uris: ['https://acme.example/in'] }
    api: { type: api }
  owner: { email: owner@acme.example }
  customers: { roles: [buyer, editor, viewer] }
";

pub const SIGN_IN: Scenario = Scenario {
    files: &[("platform.yaml", WITH_LOGIN_APP), (ACME, TENANT), ("orgs/beta.yaml", "auth: {}")],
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
                "create acme/zitadel.org/main",
                "create acme/zitadel.org/customers",
                "create acme/zitadel.project/main",
                "create acme/zitadel.login_policy/main",
                "create acme/zitadel.login_policy/customers",
                "create acme/zitadel.role/buyer",
                "create acme/zitadel.role/editor",
                "create acme/zitadel.role/viewer",
                "create acme/zitadel.grant/customers",
                "create acme/zitadel.client/web",
                "create acme/zitadel.client/api",
                "create acme/zitadel.client_secret/web",
                "create acme/zitadel.client_secret/api",
                "create acme/zitadel.user/owner",
                "create acme/zitadel.invite/owner",
                "create acme/zitadel.administrator/owner.roles",
                "create beta/zitadel.org/main",
                "create beta/zitadel.project/main",
                "create beta/zitadel.login_policy/main",
            ],
            check: the_owner_manages_users_and_no_more,
        },
        Stage {
            row: Drift,
            act: switch_the_check_off,
            steps: &["update acme/zitadel.project/main"],
            check: only_its_own_people_get_a_token,
        },
        Stage {
            row: Change,
            act: |project| {
                give_every_role(project, CUSTOMER);
                project.edit(ACME, "{ roles: [buyer, editor, viewer] }", "{ roles: [viewer] }");
                project.edit(ACME, "owner@acme.example", "owner@acme.example, roles: [ORG_OWNER]");
            },
            steps: &["update acme/zitadel.grant/customers", "update acme/zitadel.administrator/owner.roles"],
            check: |project| {
                assert_has(project, CUSTOMER, &["viewer"]);
                let same = json!({"projectId": project.id_of("project/main"), "projectAccessRequired": true});
                assert_eq!(call_as(project, &owners_token(project), PROJECTS, "UpdateProject", same).0, 200);
            },
        },
        Stage {
            row: Drift,
            act: |project| {
                // The v2 call only hides `editor`, which comes back when `buyer` is taken away.
                let [id, org] = ["project/main", "org/customers"].map(|name| project.id_of(name));
                let grant = |roles: &[&str]| json!({"projectId": id, "grantedOrganizationId": org, "roleKeys": roles});
                project.call(PROJECTS, "UpdateProjectGrant", grant(&["editor", "viewer", "buyer"]));
                give_every_role(project, &add_person(project, &org, "regular"));
                project.call(PROJECTS, "UpdateProjectGrant", grant(&["viewer", "buyer"]));
                assert_has(project, REGULAR, &["buyer", "viewer"]);
            },
            steps: &["update acme/zitadel.grant/customers"],
            check: |project| assert_has(project, REGULAR, &["viewer"]),
        },
    ],
};

fn owners_token(project: &Project) -> String {
    Login::new(project).sign_in(&App::new(project, "web"), &project.id_of("user/owner"), API_SCOPE).unwrap()
}

fn the_owner_manages_users_and_no_more(project: &Project) {
    let [org, id, owner] = ["org/main", "project/main", "user/owner"].map(|name| project.id_of(name));
    let other = project.id("beta/zitadel.org/main");
    set_password(project, &owner);
    let token = owners_token(project);
    let user = |org: &str, id: &str| json!({"organizationId": org, "userId": id, "machine": {"name": id}});
    let role =
        json!({"userId": "demo-hired", "projectId": id, "organizationId": org, "roleKeys": ["editor"]});
    let seat = |resource: Value, role: &str| json!({"userId": owner, "resource": resource, "roles": [role]});
    for (status, service, method, body) in [
        (200, USERS, "CreateUser", user(&org, "demo-hired")),
        (200, AUTHORIZATIONS, "CreateAuthorization", role),
        (404, USERS, "CreateUser", user(&other, "demo-planted")),
        (403, PROJECTS, "UpdateProject", json!({"projectId": id, "projectAccessRequired": false})),
        (403, PROJECTS, "CreateProjectGrant", json!({"projectId": id, "grantedOrganizationId": other})),
        (403, ORGS, "AddOrganizationDomain", json!({"organizationId": org, "domain": "acme.example"})),
        (403, PERMISSIONS, "UpdateAdministrator", seat(json!({"organizationId": org}), "ORG_OWNER")),
        (404, PERMISSIONS, "CreateAdministrator", seat(json!({"instance": true}), "IAM_OWNER")),
    ] {
        let (actual, reply) = call_as(project, &token, service, method, body);
        assert_eq!(actual, status, "{method}: {reply}");
    }
    for org in ["main", "customers"] {
        let policy = project.policy(org);
        assert_eq!([&policy["isDefault"], &policy["allowRegister"]], [&Value::Null; 2], "{org}");
    }
}

fn switch_the_check_off(project: &Project) {
    add_person(project, &project.id_of("org/main"), "staff");
    add_person(project, &project.id_of("org/customers"), "customer");
    add_person(project, &project.id("beta/zitadel.org/main"), "neighbour");
    let off = json!({"projectId": project.id_of("project/main"), "projectAccessRequired": false});
    project.call(PROJECTS, "UpdateProject", off);
    let (login, app) = (Login::new(project), App::new(project, "web"));
    eventually("anyone to be let in", || login.sign_in(&app, NEIGHBOUR, "profile").ok());
    login.sign_in(&app, &Stranger::new(project).1, "profile").unwrap();
}

fn only_its_own_people_get_a_token(project: &Project) {
    let (login, app, api) = (Login::new(project), App::new(project, "web"), App::new(project, "api"));
    let [staff, customers] = ["auth.scope", "auth.customers.scope"].map(|name| project.output("acme", name));
    let (neighbours, stranger) = (project.output("beta", "auth.scope"), Stranger::new(project));
    for (user, scope, refusal) in [
        (STAFF, "profile", None),
        (STAFF, &staff, None),
        (CUSTOMER, "profile", None),
        (CUSTOMER, &customers, None),
        (CUSTOMER, &staff, Some(NOT_THE_NAMED_ORG)),
        (NEIGHBOUR, "profile", Some(NOT_GRANTED)),
        (NEIGHBOUR, &neighbours, Some(NOT_GRANTED)),
        (&stranger.1, "profile", Some(NOT_GRANTED)),
    ] {
        let outcome = login.sign_in(&app, user, scope);
        assert_eq!(outcome.as_ref().err().map(String::as_str), refusal, "{user} with {scope}");
        if let Ok(token) = outcome {
            let seen = api.introspect(&token);
            assert_eq!([&seen["active"], &seen["sub"]], [&json!(true), &json!(user)]);
        }
    }
}

fn give_every_role(project: &Project, customer: &str) {
    let roles = ["buyer", "editor", "viewer"];
    let given = json!({"userId": customer, "projectId": project.id_of("project/main"),
                       "organizationId": project.id_of("org/customers"), "roleKeys": roles});
    project.call(AUTHORIZATIONS, "CreateAuthorization", given);
    assert_has(project, customer, &roles);
}

/// It goes by the claims of a new token, which trail the writes on a real instance.
fn assert_has(project: &Project, customer: &str, roles: &[&str]) {
    let token = Login::new(project).sign_in(&App::new(project, "web"), customer, "profile").unwrap();
    eventually(&format!("the customer's roles to be {roles:?}"), || {
        let claims = userinfo(project, &token);
        let held = claims["urn:zitadel:iam:org:project:roles"].as_object().into_iter().flatten();
        let mut held: Vec<&str> = held.map(|(role, _)| role.as_str()).collect();
        held.sort_unstable();
        (claims["sub"] == customer && held == roles).then_some(())
    });
}
