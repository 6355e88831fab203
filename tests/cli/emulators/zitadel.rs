use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::support::Sandbox;

const ORG: &str = "org.v2.Organization";
const PROJECT: &str = "project.v2.Project";
const APP: &str = "application.v2.Application";
const USER: &str = "user.v2.User";
const AUTHZ: &str = "authorization.v2.Authorization";
const INSTANCE: &str = "instance.v2.Instance";
const LATER: &str = "2999-01-01T00:00:00Z";

struct Api(Sandbox);

impl Api {
    /// With the org `o`, its project `p` and its machine user `m`.
    fn start() -> Self {
        let api = Self(Sandbox::start());
        api.ok(ORG, "AddOrganization", json!({"name": "Acme Ltd", "organization_id": "o"}));
        api.ok(PROJECT, "CreateProject", json!({"organizationId": "o", "projectId": "p", "name": "main"}));
        api.ok(USER, "CreateUser", json!({"organizationId": "o", "userId": "m", "machine": {"name": "ci"}}));
        api
    }

    #[track_caller]
    fn ok(&self, service: &str, method: &str, body: Value) -> Value {
        let (status, reply) = self.0.post(&format!("/zitadel.{service}Service/{method}"), body);
        assert_eq!(status, 200, "{reply}");
        reply
    }

    #[track_caller]
    fn refused(&self, service: &str, method: &str, body: Value, status: u16, mentioning: &str) {
        let (actual, reply) = self.0.post(&format!("/zitadel.{service}Service/{method}"), body);
        assert!(actual == status && reply.to_string().contains(mentioning), "{actual} {reply}");
    }
}

#[test]
fn a_role_that_v2_withdraws_is_only_hidden_and_comes_back_when_another_is_removed() {
    let api = Api::start();
    api.ok(ORG, "AddOrganization", json!({"name": "Customers", "organizationId": "c"}));
    for role in ["a", "b"] {
        api.ok(PROJECT, "AddProjectRole", json!({"projectId": "p", "roleKey": role, "displayName": role}));
    }
    let grant = |roles: &[&str]| json!({"projectId": "p", "grantedOrganizationId": "c", "roleKeys": roles});
    let shown = || api.ok(AUTHZ, "ListAuthorizations", json!({}))["authorizations"][0]["roles"].clone();
    api.ok(PROJECT, "CreateProjectGrant", grant(&["a", "b"]));
    let given = json!({"userId": "m", "projectId": "p", "organizationId": "c", "roleKeys": ["a", "b"]});
    api.ok(AUTHZ, "CreateAuthorization", given);
    api.ok(PROJECT, "UpdateProjectGrant", grant(&["b"]));
    assert_eq!(shown(), json!([{"key": "b"}]));
    api.ok(PROJECT, "RemoveProjectRole", json!({"projectId": "p", "roleKey": "b"}));
    assert_eq!(shown(), json!([{"key": "a"}]));
}

#[test]
fn a_deleted_org_takes_its_contents_and_frees_its_name_but_no_id() {
    let api = Api::start();
    api.refused(ORG, "AddOrganization", json!({"name": "Acme Ltd"}), 409, "V3-DKcYh");
    api.refused(ORG, "AddOrganization", json!({"name": "Other", "organizationId": "o"}), 409, "ORG-laho2n");
    api.refused(
        ORG,
        "UpdateOrganization",
        json!({"organizationId": "o", "name": "Acme Ltd"}),
        400,
        "ORG-4VSdf",
    );
    api.ok(ORG, "DeleteOrganization", json!({"organizationId": "o"}));
    api.ok(ORG, "DeleteOrganization", json!({"organizationId": "o"}));
    api.refused(USER, "GetUserByID", json!({"userId": "m"}), 404, "not_found");
    assert_eq!(api.ok(PROJECT, "DeleteProject", json!({"projectId": "p"})), json!({}));

    api.ok(ORG, "AddOrganization", json!({"name": "Acme Ltd", "organizationId": "o"}));
    assert_eq!(api.ok(ORG, "ListOrganizations", json!({}))["details"]["totalResult"], "1");
    let org = &api.ok(ORG, "AddOrganization", json!({"name": "Acme Ltd"}))["organizationId"];
    api.refused(
        PROJECT,
        "CreateProject",
        json!({"organizationId": org, "projectId": "p", "name": "x"}),
        409,
        "COMMAND-opamwu",
    );
    api.refused(
        USER,
        "CreateUser",
        json!({"organizationId": org, "userId": "m", "machine": {"name": "x"}}),
        400,
        "COMMAND-k2una",
    );
}

#[test]
fn lists_descend_page_and_repeat_a_granted_project() {
    let api = Api::start();
    api.ok(ORG, "AddOrganization", json!({"name": "Customers", "organizationId": "c"}));
    api.ok(PROJECT, "AddProjectRole", json!({"projectId": "p", "roleKey": "r", "displayName": "R"}));
    let assignment = json!({"userId": "m", "projectId": "p", "organizationId": "c", "roleKeys": ["r"]});
    api.refused(AUTHZ, "CreateAuthorization", assignment.clone(), 400, "failed_precondition");
    api.ok(
        PROJECT,
        "CreateProjectGrant",
        json!({"projectId": "p", "grantedOrganizationId": "c", "roleKeys": ["r"]}),
    );
    api.ok(AUTHZ, "CreateAuthorization", assignment);
    api.ok(PROJECT, "RemoveProjectRole", json!({"projectId": "p", "roleKey": "r"}));
    let listed = &api.ok(AUTHZ, "ListAuthorizations", json!({}))["authorizations"][0];
    assert_eq!((&listed["user"]["id"], listed.get("roles")), (&json!("m"), None));

    api.0.control("zitadel/configure", json!({"page_cap": 2}));
    let page = api.ok(PROJECT, "ListProjects", json!({"pagination": {"limit": 1000}}));
    assert_eq!(page["pagination"], json!({"totalResult": "3", "appliedLimit": "2"}));
    assert_eq!(page["projects"][0]["grantedOrganizationId"], "c");
    assert_eq!(
        api.ok(PROJECT, "ListProjects", json!({"pagination": {"offset": "2"}}))["projects"][0]["name"],
        "ZITADEL"
    );
    api.refused(PROJECT, "ListProjects", json!({"pagination": {"limit": 1001}}), 400, "QUERY-4M0fs");

    api.0.control("zitadel/configure", json!({"weak_token": true}));
    assert_eq!(api.ok(PROJECT, "ListProjects", json!({})), json!({"pagination": {"appliedLimit": "2"}}));
    api.refused(INSTANCE, "GetInstance", json!({}), 403, "permission_denied");
}

#[test]
fn an_application_update_resets_some_fields_and_cannot_empty_a_uri_list() {
    let api = Api::start();
    let app = |name: &str, config: Value| json!({"projectId": "p", "applicationId": "a", "name": name, "oidcConfiguration": config});
    api.refused(
        APP,
        "CreateApplication",
        app("web", json!({"devMode": true})),
        400,
        "devMode: unknown field",
    );
    api.refused(APP, "CreateApplication", app("web", json!({"applicationType": "WEB"})), 400, "unknown enum");
    let config = json!({"applicationType": "OIDC_APP_TYPE_WEB", "redirectUris": ["https://a.example/cb"],
        "grantTypes": ["OIDC_GRANT_TYPE_AUTHORIZATION_CODE"], "loginVersion": {"loginV1": {}}});
    let client = &api.ok(APP, "CreateApplication", app("web", config.clone()))["oidcConfiguration"];
    assert_eq!(api.0.control("zitadel/secrets", json!({}))["clients"][0]["secret"], client["clientSecret"]);
    api.refused(APP, "UpdateApplication", app("web", json!({})), 400, "COMMAND-2m8vx");
    api.refused(APP, "UpdateApplication", app("site", config), 400, "COMMAND-1m88i");
    api.ok(APP, "UpdateApplication", app("", json!({"redirectUris": []})));

    let read = &api.ok(APP, "GetApplication", json!({"applicationId": "a"}))["application"];
    assert_eq!(read["name"], "site");
    let expected = json!({"clientId": client["clientId"], "clockSkew": "0s",
        "redirectUris": ["https://a.example/cb"], "allowedOrigins": ["https://a.example"]});
    assert_eq!(read["oidcConfiguration"], expected);
}

#[test]
fn a_domain_needs_its_challenge_only_where_the_instance_asks() {
    let api = Api::start();
    let domain = |name: &str| json!({"organizationId": "o", "domain": name});
    api.ok(ORG, "AddOrganizationDomain", domain("a.example"));
    api.refused(ORG, "VerifyOrganizationDomain", domain("a.example"), 400, "ORG-HGw21");
    let primary = "/management/v1/orgs/me/domains/a.example/_set_primary";
    assert_eq!(api.0.request("POST", primary, &[("x-zitadel-orgid", "o")], None).0, 200);
    api.refused(ORG, "DeleteOrganizationDomain", domain("a.example"), 400, "ORG-Sjdi3");

    api.0.control("zitadel/configure", json!({"require_domain_verification": true}));
    api.ok(ORG, "AddOrganizationDomain", domain("b.example"));
    api.refused(ORG, "VerifyOrganizationDomain", domain("b.example"), 400, "ORG-SFBB3");
    let challenge =
        json!({"organizationId": "o", "domain": "b.example", "type": "DOMAIN_VALIDATION_TYPE_DNS"});
    assert_eq!(
        api.ok(ORG, "GenerateOrganizationDomainValidation", challenge)["url"],
        "_zitadel-challenge.b.example"
    );
    api.refused(ORG, "VerifyOrganizationDomain", domain("b.example"), 404, "ORG-G241f");
}

#[test]
fn a_login_policy_inherits_nothing_field_by_field() {
    let api = Api::start();
    let path = "/management/v1/policies/login";
    let send = |method, body| api.0.request(method, path, &[("x-zitadel-orgid", "o")], body);
    let mfa = || Some(json!({"forceMfa": true}));
    assert_eq!(api.0.get(path).0, 400);
    assert_eq!(send("GET", None).1["policy"]["isDefault"], true);
    assert_eq!(["PUT", "POST", "POST", "PUT"].map(|method| send(method, mfa()).0), [404, 200, 409, 400]);
    let policy = &send("GET", None).1["policy"];
    assert_eq!((policy.get("allowUsernamePassword"), &policy["passwordCheckLifetime"]), (None, &json!("0s")));
    assert_eq!([send("DELETE", None).0, send("DELETE", None).0], [200, 404]);
}

#[test]
fn each_repeat_sends_another_invite_and_mints_another_token() {
    let api = Api::start();
    let human =
        json!({"profile": {"givenName": "A", "familyName": "B"}, "email": {"email": "owner@a.example"}});
    let id = &api.ok(USER, "CreateUser", json!({"organizationId": "o", "human": human}))["id"];
    // This one is accepted, and lost for want of a provider.
    api.ok(USER, "CreateInviteCode", json!({"userId": id, "sendCode": {}}));
    api.0.control("seed", json!({ "mail_provider": true }));
    for _ in 0..2 {
        api.ok(USER, "CreateInviteCode", json!({"userId": id, "sendCode": {}}));
        api.ok(USER, "AddPersonalAccessToken", json!({"userId": "m", "expirationDate": LATER}));
    }
    api.0.restore(&api.0.snapshot());
    let mails = api.0.control("zitadel/invites", json!({}));
    assert_eq!(mails, json!({"owner@a.example": {"invitations": 2, "verifications": 1}}));
    assert_eq!(api.0.control("zitadel/secrets", json!({}))["tokens"].as_array().unwrap().len(), 2);
    api.refused(
        USER,
        "AddPersonalAccessToken",
        json!({"userId": id, "expirationDate": LATER}),
        400,
        "COMMAND-Df2f1",
    );
    api.0.control("zitadel/accept_invite", json!({"email": "owner@a.example"}));
    api.refused(USER, "CreateInviteCode", json!({"userId": id}), 400, "COMMAND-EF34g");
}

#[test]
fn a_key_file_signs_in_until_its_key_is_removed() {
    let api = Api::start();
    let added = api.ok(USER, "AddKey", json!({"userId": "m", "expirationDate": LATER}));
    let file: Value =
        serde_json::from_slice(&STANDARD.decode(added["keyContent"].as_str().unwrap()).unwrap()).unwrap();
    let key = EncodingKey::from_rsa_der(pem::parse(file["key"].as_str().unwrap()).unwrap().contents());
    let header = Header { kid: file["keyId"].as_str().map(str::to_owned), ..Header::new(Algorithm::RS256) };
    let sign_in = |audience: &str| {
        let now = jiff::Timestamp::now().as_second();
        let claims = json!({"iss": "m", "sub": "m", "aud": audience, "iat": now, "exp": now + 600});
        let form = format!(
            "grant_type=urn:ietf:params:oauth:grant-type:jwt-bearer&assertion={}\
             &scope=openid+urn:zitadel:iam:org:project:id:zitadel:aud",
            jsonwebtoken::encode(&header, &claims, &key).unwrap()
        );
        api.0
            .send("POST", "/oauth/v2/token", &[("content-type", "application/x-www-form-urlencoded")], form)
            .status
    };
    assert_eq!([sign_in(api.0.url()), sign_in("https://other.example")], [200, 400]);
    api.ok(USER, "RemoveKey", json!({"userId": "m", "keyId": added["keyId"]}));
    assert_eq!(sign_in(api.0.url()), 400);
}

#[test]
fn a_generated_id_is_never_one_that_a_client_chose() {
    let api = Api::start();
    let add = |body| {
        api.ok(ORG, "AddOrganization", body)["organizationId"].as_str().unwrap().parse::<u64>().unwrap()
    };
    let (first, second) = (add(json!({"name": "First"})), add(json!({"name": "Second"})));
    let upcoming = second + 2 * (second - first);
    add(json!({"name": "Chosen", "organizationId": upcoming.to_string()}));
    assert_ne!(add(json!({"name": "Generated"})), upcoming);
}
