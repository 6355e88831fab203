//! A platform that hosts its own sign-in and shared services, with three orgs.

use serde_json::{Value, json};

use crate::support::Project;
use crate::support::census::new_zones;

#[test]
fn applies_in_two_passes_converges_and_is_destroyed() {
    let project = Project::fixture("full-platform");
    let first = project.run("apply --yes --format json").exits(3).says("the platform itself serves zitadel");
    assert!(first.blocked().contains(&"acme/zitadel.org/main".to_owned()));
    assert_eq!(first.step("platform/coolify.deployment/apps.zitadel")["result"], "done");
    assert!(project.sandbox.requests().iter().all(|request| request["provider"] != "zitadel"));
    project.converge();
    insta::assert_snapshot!(project.sandbox.census().join("\n"));

    // An app's database may have the same name.
    let env = |app: &str| {
        let containers = project.sandbox.control("coolify/containers", json!({ "name": app }));
        let mut envs = containers.as_array().unwrap().iter().map(|container| container["env"].clone());
        envs.find(|env| env["POSTGRES_USER"].is_null()).unwrap()
    };
    let bindings: Value =
        serde_json::from_str(env("harbour-login")["LOGIN_BINDINGS"].as_str().unwrap()).unwrap();
    for (org, host) in [("acme", "auth.acme.example"), ("globex", "globex-auth.harbour.example")] {
        let binding = bindings[org].as_str().unwrap();
        assert!(
            binding.contains(host) && binding.ends_with(&project.output(org, "auth.org_id")),
            "{binding}"
        );
    }
    assert_eq!(env("harbour-console")["FIRST_OPERATOR"], project.output("platform", "auth.owner.id"));
    assert_ne!(env("harbour-chat")["DATABASE_URL"], env("harbour-chat")["MIGRATION_DATABASE_URL"]);
    let (edge, key) = (env("harbour-edge"), project.output("platform", "secrets.edge_platform"));
    assert_eq!(edge["PLATFORM_KEY_SHA256"], hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&key)));
    assert!(!edge.to_string().contains(&key), "the edge host holds only the digest");

    // The invitations went through the platform's own mail service, with a key that is not the broker's.
    let mails = project.sandbox.control("zitadel/mails", json!({}));
    let key = project.output("platform", "keys.mail.zitadel.smtp.secret");
    assert_eq!(Vec::from_iter(mails.as_array().unwrap().iter().map(|mail| &mail["password"])), [&key; 3]);
    assert_ne!(env("harbour-broker")["MAIL_KEY"], key);

    let registered = || {
        let keys = project.sandbox.control("issuer/keys", json!({}));
        let live =
            keys.as_array().unwrap().iter().filter(|key| key["issuer"] == "broker" && key["live"] == true);
        assert_eq!(
            Vec::from_iter(live.map(|key| &key["secret"])),
            [&env("harbour-console")["BROKER_CLIENT_SECRET"]]
        );
        env("harbour-console")["BROKER_CLIENT_ID"].clone()
    };
    let before = registered();
    project.edit(
        "platform.yaml",
        "image: harbour/broker:${vars.release}",
        "git: { repository: harbour/broker }",
    );
    project.converge();
    assert_ne!(registered(), before);

    // One org leaves, and the platform's login app forgets it.
    project.run("destroy globex --yes --allow-data-loss").exits(0);
    project.remove("orgs/globex.yaml");
    let left = project.converge();
    assert_eq!(
        left.steps(),
        [
            "update platform/coolify.env/apps.login.LOGIN_BINDINGS",
            "deploy platform/coolify.deployment/apps.login"
        ]
    );

    project.destroy();
    assert_eq!(project.sandbox.census(), new_zones(&["acme.example", "harbour.example", "initech.example"]));
}
