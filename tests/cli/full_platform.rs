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
