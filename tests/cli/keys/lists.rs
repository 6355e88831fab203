//! Reading an issuer's list.

use serde_json::json;

use super::*;

#[test]
fn a_fleet_shares_one_list_with_all_of_its_pages() {
    let project = per_org(THEIR_IDS);
    for slug in ["b", "c", "d", "e"] {
        project.write(&format!("orgs/{slug}.yaml"), EXPORT);
    }
    project.run("apply --yes").exits(0);
    project.sandbox.clear_requests();
    project.assert_converged();
    assert_eq!(calls(&project), ["GET /keys"; 3]);
}

#[test]
fn an_issuer_without_a_list_is_not_asked() {
    let project = per_org(OUR_IDS);
    project.converge();
    assert_eq!(calls(&project), ["POST /keys"]);
}

#[test]
fn a_list_that_cannot_be_read_whole_fails_the_plan() {
    let project = per_org(THEIR_IDS);
    project.converge();
    for (effect, message) in [
        (reply(200, json!({"data": [], "next": "/keys"})), "has pages that never end"),
        (reply(200, json!({"data": [], "next": "https://other.example/keys"})), "on another host"),
        (reply(200, json!({"data": [], "next": "cursor"})), "something other than a URL"),
        (reply(200, json!({"keys": []})), "has no array at `/data`"),
        (reply(200, json!({"data": [{"name": "n"}]})), "has a key with no id at `/id`"),
        (json!({"status": 403}), "check the credential"),
        (
            json!({"reply": {"status": 307, "headers": {"location": "https://other.example/keys"}}}),
            "never followed",
        ),
    ] {
        project.sandbox.clear_requests();
        fault(&project, "GET", 1, effect);
        project.run("plan").exits(1).says(message);
        assert_eq!(project.sandbox.requests().len(), 1, "{message}");
    }
}

#[test]
fn a_marked_key_that_state_has_lost_is_revoked_and_a_foreign_one_is_not() {
    for list in ["GET /keys", "\"GET /keys?name=${key.name}\""] {
        let project = per_org(&THEIR_IDS.replace("GET /keys", list));
        project.sandbox.request(
            "POST",
            "/keys",
            &[("host", "search.example")],
            Some(json!({"name": "by hand"})),
        );
        project.converge();
        project.remove(".orgform/sandbox/state/orgs");
        project.recover();
        assert_eq!(live_ids(&project), ["key-1", "key-3"]);
    }
}
