//! The S3 store against a bucket that misbehaves.

use serde_json::{Value, json};

use super::SMALL;
use super::bucket::{ACME_STATE, Shared};

#[test]
fn conflicts_and_lost_replies_are_ridden_out_and_the_previous_copy_is_kept() {
    let shared = Shared::new(SMALL);
    let sandbox = &shared.project.sandbox;
    sandbox.control("aws/s3_conflicts", json!({ "count": 4 }));
    for (path, skip, effect) in [
        ("leases/scopes/acme.json$", 0, json!({ "status_after": 500 })),
        ("orgs/acme.json$", 0, json!("lose_reply")),
        ("orgs/acme.json$", 3, json!({ "status": 409 })),
    ] {
        sandbox.fault(
            json!({ "provider": "aws", "method": "PUT", "path": path, "skip": skip, "effect": effect }),
        );
    }
    shared.run("apply --yes").exits(0);
    assert!(sandbox.faults().iter().all(|fault| !fault["request"].is_null()), "{:#?}", sandbox.faults());
    assert!(shared.puts(ACME_STATE).contains(&412), "a retry met its own success");
    assert_eq!(shared.heartbeats(), 0);

    let read = |name: &str| serde_json::from_str::<Value>(&shared.object(name).unwrap()).unwrap();
    let (state, backup) = (read(ACME_STATE), read("orgs/acme.json.backup"));
    assert_eq!([&state["last_run"]["ending"], &backup["last_run"]["ending"]], ["complete", "unfinished"]);
    assert_ne!(state["nonce"], backup["nonce"]);
    let secret = shared.run("output acme secrets.cookie --reveal").exits(0).stdout;
    assert!(sandbox.writes().iter().all(|write| !write.to_string().contains(secret.trim())));

    sandbox.clear_requests();
    shared.run("plan").exits(0);
    assert_eq!(sandbox.writes(), Vec::<Value>::new());

    shared.put(ACME_STATE, "");
    shared
        .run("apply --yes")
        .exits(1)
        .says("s3://team/demo/orgs/acme.json is empty")
        .says("acme.json.backup");
    assert_eq!((shared.object(ACME_STATE).unwrap().as_str(), shared.heartbeats()), ("", 0));
}

#[test]
fn after_one_refusal_r2_gets_a_write_a_second_for_each_key() {
    let shared = Shared::new(&[SMALL[0], ("orgs/acme.yaml", "secrets:\n  cookie: { generate: 32 }\n")]);
    shared.project.sandbox.control("aws/r2", json!({}));
    shared.run("apply acme --yes").exits(0);
    shared.run("plan acme").exits(0);
    let statuses = shared.puts(ACME_STATE);
    assert!(statuses.iter().filter(|status| **status == 200).count() > 1, "{statuses:?}");
    assert!(statuses.iter().filter(|status| **status == 429).count() <= 1, "{statuses:?}");
}

#[test]
fn objects_get_the_kms_key_throttling_is_waited_out_and_expiry_is_named() {
    let shared = Shared::new(SMALL);
    let sandbox = &shared.project.sandbox;
    shared.project.edit("platform.yaml", "s3://team/demo", "{ url: 's3://team/demo', kms_key: alias/state }");
    for _ in 0..7 {
        sandbox.fault(json!({ "provider": "aws", "method": "PUT", "path": "orgs/acme.json$", "effect": { "status": 503 } }));
    }
    shared.run("apply --yes").exits(0);
    assert_eq!(shared.puts(ACME_STATE).iter().filter(|status| **status == 503).count(), 7);
    let objects = sandbox.world()["aws"]["s3"]["buckets"]["team"].as_object().unwrap().clone();
    assert!(objects.len() > 2 && objects.values().all(|object| object["kms_key"] == "alias/state"));

    sandbox.fault(
        json!({ "provider": "aws", "method": "GET", "path": "acme.json", "effect": { "status": 403 } }),
    );
    shared.run("plan acme").exits(1).says("the AWS credentials have expired").says("aws sso login");
}

#[test]
fn a_store_that_cannot_be_trusted_is_never_taken_for_an_empty_one() {
    let shared = Shared::new(SMALL);
    let sandbox = &shared.project.sandbox;
    let answer = |method: &str, path: &str, status: u16| {
        let reply = json!({ "status": status, "headers": { "etag": "\"1\"" }, "body": "raw-reply" });
        sandbox.fault(
            json!({ "provider": "aws", "method": method, "path": path, "effect": { "reply": reply } }),
        );
    };
    for (status, text) in [(403, "s3:ListBucket"), (404, "answered 404")] {
        answer("GET", "acme.json", status);
        assert!(!shared.run("plan acme").exits(1).says(text).all().contains("raw-reply"));
    }
    answer("PUT", "probe", 200);
    shared.run("apply --yes").exits(1).says("does not honour conditional writes");
    shared.project.edit("platform.yaml", "s3://team", "s3://teem");
    shared.run("plan").exits(1).says("there is no such bucket");
    assert!(sandbox.requests().iter().all(|request| request["provider"] == "aws"));
}

#[test]
fn a_fleet_is_leased_with_one_write_for_each_scope_and_one_heartbeat() {
    let shared = Shared::new(&SMALL[..1]);
    (0..200).for_each(|org| shared.project.write(&format!("orgs/o{org}.yaml"), "protect: true\n"));
    shared.run("apply").exits(2);
    let writes = shared.project.sandbox.writes();
    let under = |folder: &str| -> Vec<&str> {
        writes
            .iter()
            .filter_map(|write| write["path"].as_str())
            .filter(|path| path.contains(folder))
            .collect()
    };
    assert_eq!(under("/leases/scopes/").len(), 201);
    assert_eq!(std::collections::BTreeSet::from_iter(under("/leases/runs/")).len(), 1);
    assert_eq!(shared.heartbeats(), 0);
}
