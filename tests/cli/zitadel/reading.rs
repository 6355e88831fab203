use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::*;
use crate::support::Run;

const ONE_CLIENT: &str = "auth: { clients: { web: { type: web } } }";

/// Outside sandbox mode, with only the URL leading to the sandbox.
fn run_with(project: &Project, args: &str, variables: &[(&str, &str)]) -> Run {
    let mut command = project.folder.command(args);
    command.env("ZITADEL_URL", project.sandbox.url()).envs(variables.iter().copied());
    command.output().unwrap().into()
}

#[test]
fn every_list_is_read_across_its_pages() {
    let project = acme(EVERYTHING);
    project.write("orgs/beta.yaml", EVERYTHING.replace("acme", "beta").replace("Acme", "Beta"));
    project.converge();
    project.configure(json!({"page_cap": 1}));
    project.sandbox.clear_requests();
    project.assert_converged();
    let requests = project.sandbox.requests();
    let (mut listed, mut paged) = (BTreeSet::new(), BTreeSet::new());
    for request in requests.iter().filter(|request| request["path"].as_str().unwrap().contains("/List")) {
        listed.insert(request["path"].as_str());
        paged.extend(
            request["body"].to_string().contains(r#""offset":"1""#).then(|| request["path"].as_str()),
        );
    }
    assert_eq!((listed.len(), &listed), (11, &paged));
}

#[test]
fn a_fleet_takes_one_request_a_tenant_for_its_login_policy() {
    let project = acme(ONE_CLIENT);
    (0..12).for_each(|number| project.write(&format!("orgs/t{number}.yaml"), ONE_CLIENT));
    project.converge();
    project.sandbox.clear_requests();
    project.assert_converged();
    assert_eq!(project.sandbox.requests().len(), 4 + 13);
}

#[test]
fn a_read_that_cannot_be_trusted_never_means_absent() {
    let project = acme(EVERYTHING);
    project.converge();
    project.sandbox.clear_requests();
    for (on, off, message) in [
        (json!({"weak_token": true}), json!({"weak_token": false}), "IAM_OWNER"),
        (json!({"unknown_host": true}), json!({"unknown_host": false}), "no instance answers"),
        (json!({"version": "v3.4.1"}), json!({"version": null}), "too old"),
    ] {
        project.configure(on);
        project.run("apply --yes").exits(1).says(message);
        project.configure(off);
    }
    let page = |body: &str| json!({"reply": {"status": 200, "body": body}});
    for (path, effect) in [
        ("policies/login", json!({"status": 403})),
        ("ListApplications", json!({"status": 404})),
        ("ListProjects", page(r#"{"pagination": {"totalResult": "3"}}"#)),
        ("ListUsers", page("<html>")),
    ] {
        project.sandbox.fault(json!({"path": path, "times": 99, "effect": effect}));
        project.run("apply --yes").exits(1);
        project.sandbox.clear_faults();
    }
    assert_eq!(project.sandbox.writes().len(), 0);
}

#[test]
fn a_key_file_signs_in_once_for_a_run() {
    let project = acme(ONE_CLIENT);
    let home = &project.rows(ORGS, "ListOrganizations", "result")[0]["id"];
    project.call(
        USERS,
        "CreateUser",
        json!({"organizationId": home, "userId": "m", "machine": {"name": "m"}}),
    );
    let key = project.call(USERS, "AddKey", json!({"userId": "m", "expirationDate": "2999-01-01T00:00:00Z"}));
    project.write("key.json", STANDARD.decode(key["keyContent"].as_str().unwrap()).unwrap());
    project.configure(json!({"require_domain_verification": true}));
    let with_key = [("ZITADEL_KEY_FILE", "key.json")];
    run_with(&project, "apply --yes", &with_key).exits(0);
    assert_eq!(
        project.sandbox.requests().iter().filter(|request| request["path"] == "/oauth/v2/token").count(),
        1
    );

    run_with(&project, "doctor", &with_key).exits(0).says("its user lacks IAM_OWNER");
    let seat = json!({"userId": "m", "resource": {"instance": true}, "roles": ["IAM_OWNER"]});
    project.call(PERMISSIONS, "CreateAdministrator", seat);
    run_with(&project, "doctor", &with_key).exits(0).says("its user has IAM_OWNER");

    project.call(USERS, "RemoveKey", json!({"userId": "m", "keyId": key["keyId"]}));
    run_with(&project, "plan", &with_key).exits(1).says("did not accept the key");
}

#[test]
fn a_missing_or_unusable_credential_is_an_error_before_any_request() {
    let project = acme(ONE_CLIENT);
    project.write("key.json", r#"{"keyId": "k", "userId": "u", "key": "none"}"#);
    run_with(&project, "plan", &[]).exits(1).says("neither ZITADEL_TOKEN nor ZITADEL_KEY_FILE is set");
    for (file, problem) in
        [("absent", "cannot be read"), (ACME, "is not JSON"), ("key.json", "no RSA private key")]
    {
        run_with(&project, "plan", &[("ZITADEL_KEY_FILE", file)]).exits(1).says(problem);
    }
    assert_eq!(project.sandbox.requests().len(), 0);
}

#[test]
fn a_reply_that_quotes_the_token_does_not_show_it() {
    let project = acme(ONE_CLIENT);
    project.sandbox.fault(json!({"path": "GetInstance", "effect": "echo"}));
    let run = run_with(&project, "-v plan", &[("ZITADEL_TOKEN", "planted-zitadel-token")])
        .exits(1)
        .says("GetInstance");
    assert!(!run.all().contains("planted"), "{}", run.all());
}
