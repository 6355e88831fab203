//! The reference project, from nothing and back.

use serde_json::{Value, json};

use crate::support::census::new_zones;
use crate::support::{Folder, Project, Sandbox};

const NO_WRITES: [Value; 0] = [];

#[test]
fn plans_applies_changes_and_is_destroyed() {
    let project = Project::fixture("northwind");
    let first = project.run("plan").exits(2);
    insta::assert_snapshot!("first_plan", first.stdout);
    assert_eq!(project.sandbox.writes(), NO_WRITES);
    assert!(!project.path().join(".orgform").exists(), "a plan writes no state");

    let planned = project.plan().exits(2).json();
    let mut earlier = Vec::new();
    for step in planned["steps"].as_array().unwrap() {
        assert!(step["after"].as_array().unwrap().iter().all(|needed| earlier.contains(needed)), "{step}");
        earlier.push(step["address"].clone());
    }

    project.run("apply --yes").exits(0).says("Apply (sandbox): ");
    assert_eq!(project.run("plan").exits(0).stdout, "Plan (sandbox): no changes.\n");
    insta::assert_snapshot!("applied", project.sandbox.census().join("\n"));
    let web = project.sandbox.control("coolify/containers", json!({ "name": "northwind-acme-web" }));
    assert_eq!(web[0]["env"]["DATABASE_URL"], project.output("acme", "databases.main.url"));
    assert_eq!(web[0]["env"]["OIDC_CLIENT_ID"], project.output("acme", "auth.clients.web.id"));

    project.edit("orgs/acme.yaml", "port: 3000", "port: 8080");
    project.edit(
        "orgs/acme.yaml",
        "SEARCH_URL: ${platform.apps.search.url}",
        "SEARCH_URL: https://find.example",
    );
    project.edit("templates/shop.yaml", "Tenant: ${org.slug}", "Tenant: ${org.slug}-eu");
    insta::assert_snapshot!("change", project.run("plan").exits(2).stdout);
    let port = project.plan().step("acme/coolify.app/web");
    assert_eq!(port["changes"], json!([{ "field": "port", "from": 3000, "to": 8080, "drift": false }]));
    project.run("apply --yes --allow-data-loss=globex/aws.stack/orders").exits(0);
    project.assert_converged();
    let shop = project.sandbox.control("coolify/containers", json!({ "name": "northwind-globex-shop" }));
    assert!(shop[0]["env"]["ORDERS_QUEUE"].as_str().unwrap().ends_with("/globex-eu-orders"));

    project.sandbox.clear_requests();
    project.run("destroy --all --yes").exits(4).says("--allow-data-loss");
    project.run("destroy platform --yes --allow-data-loss").exits(4).says("while an org remains");
    assert_eq!(project.sandbox.writes(), NO_WRITES);
    project.run("destroy --all --yes --allow-data-loss").exits(0).says("Kept");
    assert_eq!(project.sandbox.census(), new_zones(&["acme.example", "northwind.example"]));
}

#[test]
fn an_issuer_that_moves_to_another_host_leaves_no_old_key() {
    let project = Project::fixture("northwind");
    project.run("apply --yes").exits(0);
    project.edit("platform.yaml", "hosts: [search]", "hosts: [find]");
    project.reseed();
    project.converge();
    let keys: Vec<String> =
        project.sandbox.census().into_iter().filter(|line| line.starts_with("key ")).collect();
    assert!(keys.len() == 2 && keys.iter().all(|key| key.contains("held by [\"")), "{keys:#?}");
}

/// The README's first command, with the emulators in the process.
#[test]
fn the_built_in_sandbox_keeps_its_world_between_runs() {
    let folder = Folder::fixture("northwind");
    folder.run("--sandbox apply").exits(2).says("approve with --yes");
    folder.run("--sandbox apply --yes").exits(0);
    folder.run("plan --sandbox").exits(0);
    assert_eq!(
        folder.run("--sandbox output acme apps.web.url").exits(0).stdout,
        "https://app.acme.example\n"
    );
    folder.run("--sandbox output acme databases.main.url").exits(1).says("--reveal");
    assert!(!folder.path().join(".orgform/state").exists(), "real state is apart");
    folder.run("sandbox reset").exits(0);
    folder.run("--sandbox plan --exit-zero").exits(0).says("to create");
}

#[test]
fn the_real_clients_run_on_their_url_variables_alone() {
    let folder = Folder::fixture("northwind");
    let platform = folder.read("platform.yaml");
    folder.write("platform.yaml", platform.split("issuers:").next().unwrap());
    for file in ["orgs/acme.yaml", "templates/shop.yaml"] {
        folder.edit(file, "SEARCH_KEY: ${keys.search.secret}", "");
    }
    folder.edit(
        "templates/shop.yaml",
        "stacks:",
        "images:\n  worker: { repository: worker, tag: v1 }\nstacks:",
    );
    let sandbox = Sandbox::start_with(Some(folder.path()), &[]);
    let url = sandbox.url();
    let urls = [
        ("CLOUDFLARE_BASE_URL", format!("{url}/client/v4")),
        ("COOLIFY_URL", format!("{url}/")),
        ("ZITADEL_URL", url.to_owned()),
        ("AWS_ENDPOINT_URL", url.to_owned()),
    ];
    let tokens = [
        "CLOUDFLARE_API_TOKEN",
        "COOLIFY_TOKEN",
        "ZITADEL_TOKEN",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ];
    let run = |args: &str, tokens: &[&str]| -> crate::support::Run {
        let tokens = tokens
            .iter()
            .map(|name| (name, if name.starts_with("AWS") { "dummy-key" } else { "dummy-token\n" }));
        folder.command(args).envs(urls.clone()).envs(tokens).output().unwrap().into()
    };

    for missing in 0..4 {
        let mut others = tokens.to_vec();
        let name = others.remove(missing);
        run("apply --yes", &others).exits(1).says(if missing == 3 { "AWS" } else { name });
    }
    assert_eq!(sandbox.writes(), NO_WRITES);

    let applied = run("apply --yes", &tokens).exits(0).says("back it up");
    assert!(!applied.all().contains("sandbox"), "{}", applied.all());
    run("plan", &tokens).exits(0);
    run("output globex images.worker.uri", &tokens).exits(0).says("/worker@sha256:");
    assert!(folder.path().join(".orgform/state/orgs/acme.json").exists());
    for provider in ["cloudflare", "coolify", "zitadel", "aws"] {
        assert!(sandbox.writes().iter().any(|write| write["provider"] == provider), "no write to {provider}");
    }
    run("destroy --all --yes --allow-data-loss", &tokens).exits(0);
    assert_eq!(sandbox.census(), new_zones(&["acme.example", "northwind.example"]));
}

#[test]
fn a_failed_read_of_any_vendor_keeps_the_scopes_that_use_it_from_being_begun() {
    let project = Project::fixture("northwind");
    for provider in ["cloudflare", "coolify", "zitadel", "aws"] {
        project.sandbox.fault(json!({ "provider": provider, "times": 1000, "effect": { "status": 403 } }));
        let failed = project.run("apply --yes --format json").exits(1).json();
        let message = failed["errors"][0]["message"].as_str().unwrap().to_lowercase();
        assert!(message.contains(provider) && failed["errors"][0]["hint"].is_string(), "{failed}");
        project.sandbox.clear_faults();
        let begun = project.run("state list").exits(0).stdout;
        assert!(!begun.contains("globex/") && (provider == "aws" || !begun.contains("acme/")), "{begun}");
        assert!(["zitadel", "aws"].contains(&provider) || project.sandbox.writes() == NO_WRITES);
    }
}
