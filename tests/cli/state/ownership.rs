//! State stays out of git, and out of another account's bucket.

use serde_json::json;

use super::bucket::{STATE, Shared};
use crate::support::Folder;

const PLATFORM: &str = "version: 1\nname: demo\nsecrets: { a: { generate: 32 } }\n";
const IGNORE: &str = ".orgform/.gitignore";

#[test]
fn the_own_folder_ignores_itself_whichever_command_makes_it() {
    let files = [("platform.yaml", PLATFORM)];
    for command in ["apply --yes", "--sandbox plan --exit-zero", "--sandbox doctor", "state unlock"] {
        let folder = Folder::new(&files);
        folder.run("status").exits(0);
        assert!(!folder.path().join(".orgform").exists());
        folder.run(command).exits(0);
        assert_eq!(folder.read(IGNORE), "*\n", "{command}");

        folder.remove(IGNORE);
        folder.run("status").exits(0);
        assert_eq!(folder.read(IGNORE), "*\n", "after {command}");
    }
    let shared = Shared::new(&files);
    shared.run("apply --yes").exits(0);
    assert_eq!(shared.project.read(IGNORE), "*\n");
}

#[test]
fn no_request_reaches_a_bucket_of_another_account() {
    let platform = format!("{PLATFORM}aws: {{ account: '111111111111' }}\n");
    let shared = Shared::new(&[("platform.yaml", &platform)]);
    let (project, sandbox) = (&shared.project, &shared.project.sandbox);
    shared.run("apply --yes").exits(0);

    sandbox.control("aws/bucket_owner", json!({"bucket": "team", "account": "222222222222"}));
    sandbox.clear_requests();
    for command in ["plan", "apply --yes", "apply platform --yes", "history", "state migrate --to local"] {
        shared.run(command).exits(1).says("must also belong to");
    }
    let requests = sandbox.requests();
    assert!(requests.iter().all(|request| request["status"] == 403), "{requests:#?}");
    for action in ["GetObject", "PutObject", "ListObjectsV2"] {
        assert!(requests.iter().any(|request| request["action"] == action), "{action}");
    }

    project.edit("platform.yaml", STATE, "state: { url: s3://team/demo, account: '222222222222' }\n");
    shared.run("apply --yes").exits(0);
    // Another S3 service has no AWS accounts.
    project.edit("platform.yaml", "account: '222222222222'", &format!("endpoint: '{}'", sandbox.url()));
    shared.run("plan").exits(0);
}
