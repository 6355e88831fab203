//! Mail, members, single sign-on and branding.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::*;
use crate::support::Folder;

const HOME: &str = "platform.yaml";
const SMTP: &str = "version: 1\nname: demo\nzitadel: { url: 'https://id.demo.example', smtp: { host: smtp.demo.example, from: a@demo.example } }";
const FINANCE: &str = "acme/zitadel.user/members.finance";

/// Acme's own identity providers, by name.
pub fn providers(project: &Project) -> BTreeMap<String, Value> {
    let all = project.manage(&project.id_of("org/main"), "POST", "idps/templates/_search", Some(json!({})));
    let own = all["result"].as_array().into_iter().flatten().filter(|it| it["owner"] == "IDP_OWNER_TYPE_ORG");
    own.map(|it| (it["name"].as_str().unwrap().to_owned(), it.clone())).collect()
}

pub fn mail_providers(project: &Project) -> Vec<String> {
    let all = project.sandbox.post("/admin/v1/email/_search", json!({ "query": { "asc": true } })).1;
    let line =
        |it: &Value| format!("{} {}", it["smtp"]["host"].as_str().unwrap(), it["state"].as_str().unwrap());
    all["result"].as_array().into_iter().flatten().map(line).collect()
}

fn mails(project: &Project) -> Vec<Value> {
    project.sandbox.control("zitadel/mails", json!({})).as_array().unwrap().clone()
}

fn applied() -> Project {
    let project = Project::fixture("sign-in");
    project.converge();
    project
}

#[test]
fn an_invitation_is_blocked_until_a_provider_is_active() {
    let project = acme("auth: { owner: { email: owner@acme.example } }");
    let seeded = &project.sandbox.post("/admin/v1/email/_search", json!({})).1["result"][0]["id"];
    project.sandbox.request("DELETE", &format!("/admin/v1/email/{}", seeded.as_str().unwrap()), &[], None);
    assert_eq!(project.plan().blocked(), ["acme/zitadel.invite/owner"]);
    project.run("apply --yes").exits(3).says("declare `zitadel.smtp`");
    project.write(HOME, SMTP);
    project.run("apply acme --yes").exits(3).says("orgform apply platform");
    project.converge();
    assert_eq!(mails(&project).len(), 1);

    let path = format!("/admin/v1/email/{}/_deactivate", project.id("platform/zitadel.smtp/main"));
    project.sandbox.post(&path, json!({}));
    project.edit(
        ACME,
        "owner@acme.example }",
        "next@acme.example }, members: { new: { email: new@acme.example } }",
    );
    project.run("apply acme --yes").exits(3).says("its mail would go nowhere");
    project.run("apply platform --yes").exits(0);
    project.converge();
    let mut to = Vec::from_iter(mails(&project).iter().map(|mail| mail["to"].as_str().unwrap().to_owned()));
    to.sort();
    assert_eq!(to, ["new@acme.example", "next@acme.example", "owner@acme.example"]);
}

#[test]
fn the_provider_that_was_active_comes_back_and_another_projects_is_left_alone() {
    let project = acme("{}");
    project.write(HOME, SMTP);
    project.run("apply --yes").exits(0).says("takes the place of the mail provider");
    let both =
        ["smtp.sandbox.example:587 EMAIL_PROVIDER_INACTIVE", "smtp.demo.example:587 EMAIL_PROVIDER_ACTIVE"];
    assert_eq!(mail_providers(&project), both);
    project.edit(HOME, "a@demo.example", "a@demo.example, user: a, password: '${secrets.mail}'");
    project.append(HOME, "\nsecrets: { mail: { generate: 32 } }");
    project.converge();
    assert_eq!(mail_providers(&project), both);
    let other = Folder::new(&[(HOME, &SMTP.replace("name: demo", "name: other"))]);
    other
        .run(&format!("--sandbox-url {} apply --yes --adopt", project.sandbox.url()))
        .exits(3)
        .says("demo/platform/main");
    project.destroy();
    assert_eq!(mail_providers(&project), ["smtp.sandbox.example:587 EMAIL_PROVIDER_ACTIVE"]);
}

#[test]
fn invite_mails_one_person_again_with_the_current_key_and_a_link_to_the_login_host() {
    let project = applied();
    let old = project.output("platform", "keys.mail.zitadel.smtp.secret");
    project.run("rotate platform keys.mail --yes").exits(0);
    project.assert_converged();
    project.edit(ACME, "#0b6e4f", "#fff");
    project.sandbox.clear_requests();
    insta::assert_snapshot!(project.run("invite acme finance --yes").exits(0).stdout);
    assert_eq!(project.sandbox.writes().len(), 1);
    let mail = mails(&project).pop().unwrap();
    let key = project.output("platform", "keys.mail.zitadel.smtp.secret");
    assert!(mail["to"] == "finance@acme.example" && mail["password"] == key && key != old, "{mail}");
    let (link, end) = (
        mail["link"].as_str().unwrap(),
        format!("&userId={}&organization={}&invite=true", project.id(FINANCE), project.id_of("org/main")),
    );
    assert!(
        link.starts_with("https://auth.acme.example/ui/v2/login/verify?code=") && link.ends_with(&end),
        "{link}"
    );

    project.sandbox.control("faults", json!({"path": "CreateInviteCode", "effect": "lose_reply"}));
    project.run("invite acme --yes").exits(1).says("orgform invite acme owner");
    assert_eq!(project.invitations("owner@acme.example")["invitations"], 2);
    project.sandbox.control("zitadel/accept_invite", json!({ "email": "owner@acme.example" }));
    project.run("invite acme --yes").exits(3).says("has signed up already");
    project.run("invite acme finanse --yes").exits(1).says("did you mean `finance`");
    project.edit(ACME, "finance@", "money@");
    project.run("invite acme finance --yes").exits(1).says("is not applied as the files have it");
}

#[test]
fn a_member_who_is_removed_loses_their_roles_at_once_and_their_account_only_with_consent() {
    let project = applied();
    let (whole, id) = (project.read(ACME), project.id(FINANCE));
    let without = String::from_iter(whole.split_inclusive('\n').filter(|line| !line.contains("finance")));
    let held = || ["users", "authorizations"].map(|it| project.census()[it].as_u64().unwrap());
    assert_eq!(held(), [3, 3]);
    project.write(ACME, format!("{without}protect: true\n"));
    project.run("apply --yes").exits(0).says(&format!("--allow-data-loss={FINANCE}"));
    project.converge();
    project.run(&format!("apply --yes --allow-data-loss={FINANCE}")).exits(4);
    assert_eq!(held(), [3, 0]);

    project.write(ACME, format!("{whole}protect: false\n"));
    project.converge();
    assert_eq!((held(), project.id(FINANCE)), ([3, 3], id));
    assert_eq!(project.invitations("finance@acme.example")["invitations"], 1);
    project.write(ACME, &without);
    assert!(project.converge().steps().contains(&format!("delete {FINANCE}")));
    assert_eq!(held(), [2, 0]);
}

#[test]
fn a_member_with_a_new_key_keeps_their_roles_and_frees_the_old_key() {
    let project = applied();
    let id = project.id(FINANCE);
    project.edit(ACME, "finance: {", "fin: {");
    project.run("apply --yes").exits(3).says("add `renamed_from: finance` there");
    assert_eq!(project.census()["authorizations"], 3);
    project.edit(ACME, "fin: {", "fin: { renamed_from: finance,");
    project.converge();
    project.edit(ACME, "fin: { renamed_from: finance,", "finance: { email: new@acme.example }\n    fin: {");
    project.converge();
    assert_eq!(project.id_of("user/members.fin"), id);
    assert_eq!(project.invitations("finance@acme.example")["invitations"], 1);
}

#[test]
fn an_invitation_waits_until_a_suspended_org_is_active() {
    let project = applied();
    project.append(ACME, "lifecycle: suspended");
    project.edit(ACME, "  members:\n", "  members:\n    new: { email: new@acme.example }\n");
    project.converge();
    assert_eq!(mails(&project).len(), 2);
    project.edit(ACME, "lifecycle: suspended", "lifecycle: active");
    project.converge();
    assert_eq!(Vec::from_iter(mails(&project)[2..].iter().map(|mail| &mail["to"])), ["new@acme.example"]);
}

#[test]
fn the_only_way_in_is_not_closed_and_a_closed_one_is_reported() {
    let project = applied();
    let links = || providers(&project)["okta"]["config"]["options"]["autoLinking"].clone();
    project.edit(ACME, "      auto_link: true\n", "");
    project.run("apply --yes").exits(3).says("nobody could sign in");
    project.edit(ACME, "type: saml,", "type: saml, auto_link: true,");
    for _ in 0..2 {
        project.run("apply --yes").exits(3).says("reads no address from a SAML reply");
        assert_eq!(links(), "AUTO_LINKING_OPTION_EMAIL");
    }

    let link = json!({"idpId": project.id_of("sso/okta"), "userId": "1", "userName": "finance"});
    project.call(USERS, "AddIDPLink", json!({"userId": project.id(FINANCE), "idpLink": link}));
    project.converge();
    assert_ne!(links(), "AUTO_LINKING_OPTION_EMAIL");
    assert!(!project.run("plan").all().contains("nobody could sign in"));
    project.call(USERS, "DeleteUser", json!({"userId": project.id(FINANCE)}));
    project.run("plan").says("nobody could sign in");
}

#[test]
fn passwords_stay_on_until_someone_can_do_without() {
    let project = Project::fixture("sign-in");
    project.edit(ACME, "      auto_link: true\n", "");
    project.run("apply --yes").exits(3).says("nobody could sign in");
    project.run("plan").exits(3).says("nobody could sign in");
    assert_eq!(project.policy("main")["allowUsernamePassword"], true);
    let link = json!({"idpId": project.id_of("sso/okta"), "userId": "1", "userName": "owner"});
    project.call(USERS, "AddIDPLink", json!({"userId": project.id_of("user/owner"), "idpLink": link}));
    project.converge();
    assert_eq!(project.policy("main")["allowUsernamePassword"], Value::Null);

    // The one provider with a link outlives both its replacement and its removal.
    let (whole, id) = (project.read(ACME), project.id_of("sso/okta"));
    let removed = whole[..whole.find("    okta:\n").unwrap()].to_owned()
        + &whole[whole.find("    directory:").unwrap()..];
    for edited in [
        whole.replace("type: oidc\n      issuer: https://id.acme.example/", "type: google"),
        whole.replace("id.acme.", "id.other."),
        removed,
    ] {
        project.write(ACME, edited);
        project.run("apply --yes --allow-data-loss").exits(3).says("nobody could sign in");
        assert!(project.secrets()["sso"].get(&id).is_some());
        project.write(ACME, &whole);
        project.converge();
    }
    assert_eq!(project.id_of("sso/okta"), id);
}

#[test]
fn the_customer_gets_what_they_must_enter_and_a_new_secret_keeps_the_provider() {
    let project = applied();
    let [okta, saml] = ["sso/okta", "sso/directory"].map(|it| project.id_of(it));
    assert_eq!(
        project.output("acme", "auth.sso.okta.redirect_uri"),
        "https://auth.acme.example/idps/callback"
    );
    assert_eq!(
        project.output("acme", "auth.sso.directory.acs_url"),
        format!("https://auth.acme.example/idps/{saml}/saml/acs")
    );
    let run = project.run("rotate acme secrets.okta --yes").exits(0);
    let secret = project.output("acme", "secrets.okta");
    assert!(project.secrets()["sso"][&okta] == secret && !run.all().contains(&secret));

    // Files as Windows saves them are the same files.
    let xml = project.read("metadata.xml").replace("UTF-8", "UTF-16").replace('\n', "\r\n");
    project.write(
        "metadata.xml",
        Vec::from_iter(format!("\u{feff}{xml}").encode_utf16().flat_map(u16::to_le_bytes)),
    );
    project.write("logo.svg", project.read("logo.svg").replace('\n', "\r\n"));
    project.assert_converged();
    let written = regex::Regex::new("metadata.* }").unwrap();
    for source in ["metadata_url: 'https://saml.acme.example/meta'", "metadata: ../metadata.xml"] {
        let whole = project.read(ACME);
        project.write(ACME, written.replace(&whole, format!("{source} }}")).as_ref());
        assert_eq!(project.converge().steps(), ["update acme/zitadel.sso/directory"]);
    }
}

#[test]
fn import_writes_files_that_adopt_it_all() {
    let project = applied();
    let before = project.sandbox.census();
    project.remove(ACME);
    std::fs::remove_file(project.state_path("acme")).unwrap();
    let mut import = project.command("import acme --zitadel-org");
    crate::support::Run::from(import.arg("Acme Inc").output().unwrap()).exits(0);
    insta::with_settings!({ filters => vec![(r"\d{18,19}", "ID")] }, { insta::assert_snapshot!(project.read(ACME)); });
    project.run_with_input("secret set acme sso-okta", "the customer's secret").exits(0);
    project.run("apply --yes --adopt --recover").exits(0);
    project.assert_converged();
    let of_sign_in = |lines: Vec<String>| {
        Vec::from_iter(lines.into_iter().filter(|it| {
            ["sso", "branding", "user", "zitadel project"].iter().any(|start| it.starts_with(start))
        }))
    };
    assert_eq!(of_sign_in(project.sandbox.census()), of_sign_in(before));
}

#[test]
fn what_cannot_work_is_refused_by_validate() {
    let entra = "type: oidc\n      issuer: https://id.acme.example/";
    let cases = [
        (ACME, entra, "type: entra", "needs `tenant` for `entra`"),
        (ACME, entra, "type: entra\n      tenant: common", "Directory (tenant) ID"),
        (ACME, "https://id.acme", "http://id.acme", "an `https://` URL"),
        (ACME, "${secrets.okta}", "hunter2", "this must be a secret"),
        (ACME, "../metadata.xml", "../logo.svg", "not the metadata of a SAML identity provider"),
        (ACME, "logo: ../logo.svg", "logo: ../metadata.xml", "is not an image"),
        (
            ACME,
            "{ primary_color: \"#0b6e4f\", logo: ../logo.svg }",
            "\n    primary_color: #0b6e4f",
            "`#` starts a comment",
        ),
        (ACME, "finance@", "Owner@", "`owner@acme.example` is listed twice"),
        (ACME, "files: [reader]", "files: [admin]", "the platform does not grant `admin`"),
        (ACME, "billing: [clerk]", "biling: [clerk]", "has no project `biling`"),
        (ACME, "roles: [clerk]", "roles: [clerk]\n      grant: []", "only the platform can `grant`"),
        (HOME, "grant: [reader", "grant: [raeder", "did you mean `reader`"),
        (HOME, "host: smtp.", "host: smtps://smtp.", "with no scheme"),
        (HOME, "    user: api\n", "", "`password` needs `user`"),
    ];
    for (file, from, to, said) in cases {
        let folder = Folder::fixture("sign-in");
        folder.edit(file, from, to);
        folder.run("validate").exits(1).says(said);
    }
    Folder::new(&[(HOME, PLATFORM), (ACME, "auth: { login: { passwords: false } }")])
        .run("validate")
        .exits(1)
        .says("nobody could sign in");
}
