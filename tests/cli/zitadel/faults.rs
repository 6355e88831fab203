use serde_json::json;

use super::separation::mark;
use super::*;

const CREATES: [&str; 13] = [
    "AddOrganization$",
    "CreateProject$",
    "AddProjectRole",
    "CreateProjectGrant",
    "CreateApplication",
    "GenerateClientSecret",
    "CreateUser",
    "CreateInviteCode",
    "CreateAdministrator",
    "CreateAuthorization",
    "AddPersonalAccessToken",
    "AddTrustedDomain",
    "AddOrganizationDomain",
];

fn lose_the_reply_to_each_create(project: &Project) {
    for path in CREATES.into_iter().chain(["policies/login", "UpdateApplication", "SetOrganizationMetadata"])
    {
        project.sandbox.fault(json!({"path": path, "writes_only": true, "effect": "lose_reply"}));
    }
    project.converge();
    assert!(
        project.sandbox.faults().iter().all(|fault| fault["fired"] == 1),
        "{:?}",
        project.sandbox.faults()
    );
    assert_holds_everything(project);
    for (name, key) in [("org/main", "main"), ("org/customers", "customers"), ("user/owner", "owner")] {
        assert_eq!(mark(project, name), format!("orgform=demo/acme/{key}"));
    }
}

fn lag(project: &Project, ms: u32) {
    project.sandbox.control("lag", json!({"provider": "zitadel", "ms": ms}));
}

fn kill_after(project: &Project, args: &str, path: &str) {
    project.sandbox.fault(json!({"path": path, "effect": "hang_after"}));
    let mut run = project.spawn(args);
    project.sandbox.await_fault();
    run.kill().unwrap();
    run.wait().unwrap();
    project.sandbox.clear_faults();
}

#[test]
fn lost_replies_leave_one_of_everything_though_chosen_ids_are_ignored() {
    let project = acme(EVERYTHING);
    project.configure(json!({"ignore_chosen_ids": true}));
    lose_the_reply_to_each_create(&project);
    project.sandbox.fault(json!({"writes_only": true, "times": 3, "effect": "lose_reply"}));
    project.destroy();
    assert_holds_nothing(&project);
}

#[test]
fn lost_replies_leave_one_of_everything_though_reads_lag() {
    let project = acme(EVERYTHING);
    lag(&project, 300);
    lose_the_reply_to_each_create(&project);
}

#[test]
fn no_plan_sees_the_past_while_reads_lag() {
    let project = acme(EVERYTHING);
    lag(&project, 300);
    project.converge();
    project.edit(ACME, "example/in'", "example/new'");
    project.edit(ACME, "mfa: true, host: true", "mfa: false");
    project.converge();
    let oidc = project.oidc("web");
    assert_eq!(
        json!([oidc["redirectUris"], oidc["loginVersion"]]),
        json!([["https://acme.example/new"], null])
    );
    project.destroy();
    project.run("apply --yes").exits(0);
}

#[test]
fn an_organization_is_marked_though_its_create_is_cut_short() {
    let (killed, refused) = (acme("auth: {}"), acme("auth: {}"));
    kill_after(&killed, "apply --yes", "AddOrganization$");
    refused.sandbox.fault(json!({"path": "SetOrganizationMetadata", "effect": {"status": 403}}));
    refused.run("apply --yes").exits(1);
    for project in [killed, refused] {
        project.converge();
        assert_eq!(mark(&project, "org/main"), "orgform=demo/acme/main");
        assert_eq!(project.census()["orgs"], 1);
    }
}

#[test]
fn a_kill_sends_no_second_invitation_until_one_is_asked_for() {
    let project = acme("auth: { owner: { email: owner@acme.example } }");
    kill_after(&project, "apply --yes", "CreateInviteCode");
    project.converge();
    assert_eq!(project.invitations("owner@acme.example")["invitations"], 1);
    project.run("plan").exits(0).says("never confirmed the invitation");

    project.run("invite acme --yes").exits(0);
    project.converge();
    assert_eq!(project.invitations("owner@acme.example")["invitations"], 2);
    assert!(!project.run("plan").all().contains("never confirmed"));
}

#[test]
fn a_refused_invitation_is_sent_by_the_next_apply() {
    let project = acme("auth: { owner: { email: owner@acme.example } }");
    project.sandbox.fault(json!({"path": "CreateInviteCode", "effect": {"status": 403}}));
    project.run("apply --yes").exits(1);
    project.converge();
    assert_eq!(project.invitations("owner@acme.example")["invitations"], 1);
}

#[test]
fn a_kill_during_a_rotation_leaves_only_credentials_that_state_holds() {
    let project = acme(EVERYTHING);
    project.converge();
    for (path, method) in [("machines.ci", "AddPersonalAccessToken"), ("clients.web", "GenerateClientSecret")]
    {
        kill_after(&project, &format!("rotate acme auth.{path} --yes"), method);
        project.converge();
        assert_holds_everything(&project);
    }
}

#[test]
fn a_delete_that_is_answered_as_an_outsiders_forgets_nothing() {
    let project = acme("auth: {}");
    project.converge();
    let body = json!({"code": "not_found", "message": "membership not found (AUTHZ-cdgFk)"}).to_string();
    project
        .sandbox
        .fault(json!({"path": "DeleteOrganization", "effect": {"reply": {"status": 404, "body": body}}}));
    project.run("destroy acme --yes --allow-data-loss").exits(1).says("IAM_OWNER");
    project.destroy();
    assert_holds_nothing(&project);
}
