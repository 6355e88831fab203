//! Stacks that give a secret back, and buckets that are someone else's.

use serde_json::json;

use super::{HEADER, SHOP, turn};
use crate::support::Project;
use crate::support::project::files_under;

const PASSWORD: &str = "front-of-it/back-of-it";
const VAULT: &str = "\
Parameters:
  Password: { Type: String, NoEcho: true }
Resources:
  Stored:
    Type: AWS::SSM::Parameter
    Properties: { Name: !Sub '/${Password}', Type: String, Value: x }
Outputs:
  Url: { Value: !Sub 'db://admin:${Password}@host' }
  Half: { Value: !Select [0, !Split ['/', !Ref Password]] }
  Indirect: { Value: !Ref Stored }
  Region: { Value: !Ref AWS::Region }
";
const USERS: &str = "\
coolify: { url: 'https://coolify.demo.example' }
stacks:
  vault: { template: vault.yaml, parameters: { Password: '${env.PASSWORD}' } }
apps:
  web:
    image: web:1
    env: { HALF: '${stacks.vault.outputs.Half}', INDIRECT: 'at ${stacks.vault.outputs.Indirect}' }
exports: { indirect: '${stacks.vault.outputs.Indirect}' }
";
const STACK: &str = "platform/aws.stack/vault";
const VARIABLE: &str = "platform/coolify.env/apps.web.INDIRECT";

fn vault() -> Project {
    let mut project = Project::new(&[("platform.yaml", &format!("{HEADER}{USERS}")), ("vault.yaml", VAULT)]);
    project.env = vec![("PASSWORD".into(), PASSWORD.into())];
    project
}

#[track_caller]
fn assert_not_shown(project: &Project) {
    let states = [STACK, VARIABLE].map(|address| format!("state show {address}"));
    for command in ["plan", "output platform", "history", &states[0], &states[1]] {
        let shown = project.run(&format!("{command} --format json")).all();
        assert!(!shown.contains("-of-it") && !shown.contains("\"errors\""), "{command}: {shown}");
    }
}

#[track_caller]
fn assert_not_stored(project: &Project) {
    for path in files_under(&project.path().join(".orgform")) {
        let text = std::fs::read_to_string(&path).unwrap();
        assert!(!text.contains("-of-it"), "{}: {text}", path.display());
    }
}

#[test]
fn an_output_that_holds_a_secret_is_sealed_with_all_that_refers_to_it() {
    let project = vault();
    assert!(!project.converge().all().contains("-of-it"));
    assert_not_stored(&project);
    assert_eq!(project.output("platform", "stacks.vault.outputs.Url"), format!("db://admin:{PASSWORD}@host"));
    project.run("output platform stacks.vault.outputs.Region").exits(0).says("eu-west-1");

    project.edit("platform.yaml", "'at ", "'now at ");
    assert_eq!(project.plan().step(VARIABLE)["changes"][0]["sensitive"], true);
    assert_not_shown(&project);

    project.edit("platform.yaml", "image: web:1", "image: 'web:${stacks.vault.outputs.Half}'");
    project.run("validate").exits(1).says("secrets can go in");
}

#[test]
fn what_state_holds_in_plain_text_is_hidden_at_once_and_sealed_by_the_next_apply() {
    let project = vault();
    project.converge();
    let mut state = project.state("platform");
    let records = &mut state["records"];
    records[STACK]["outputs"]["outputs.Half"] = json!("front-of-it");
    records[STACK]["outputs"]["outputs.Indirect"] = json!(format!("/{PASSWORD}"));
    records[VARIABLE]["fields"]["value"] = json!(format!("at /{PASSWORD}"));
    std::fs::write(project.state_path("platform"), state.to_string()).unwrap();
    let entry = files_under(&project.path().join(".orgform/sandbox/state/history")).remove(0);
    let quoted = format!(r#""reasons":["got {}"]"#, PASSWORD.replace('/', "\\\\u002F"));
    let text = std::fs::read_to_string(&entry).unwrap().replace(r#""reasons":[]"#, &quoted);
    assert!(text.contains("-of-it"));
    std::fs::write(entry, text).unwrap();
    assert_not_shown(&project);

    assert_eq!(project.converge().steps(), Vec::<String>::new());
    assert_not_stored(&project);
}

#[test]
fn a_template_is_not_uploaded_to_a_bucket_of_another_account() {
    let platform = HEADER.replace("eu-west-1", "eu-west-1, account: '111111111111'")
        + "stacks:\n  shop: { template: shop.yaml, artifact_bucket: templates }\n";
    let large = format!("{SHOP}# {}\n", "x".repeat(52_000));
    let project = Project::new(&[("platform.yaml", &platform), ("shop.yaml", &large)]);
    turn(&project, "bucket_owner", json!({"bucket": "templates", "account": "222222222222"}));
    project.run("apply --yes").exits(1).says("belongs to account 111111111111");
    assert!(project.sandbox.writes().iter().all(|write| write["status"] == 403));

    turn(&project, "bucket_owner", json!({"bucket": "templates", "account": "111111111111"}));
    project.converge();
}

#[test]
fn a_worker_gets_a_value_as_a_secret_once_it_is_seen_to_hold_one() {
    let account = crate::support::cloudflare::ACCOUNT;
    let platform = format!(
        "{HEADER}cloudflare: {{ account_id: {account} }}\nsecrets: {{ name: {{}} }}\n\
         stacks: {{ shop: {{ template: shop.yaml }} }}\n\
         workers: {{ edge: {{ main: edge.js, env: {{ NAME: '${{stacks.shop.outputs.Name}}' }} }} }}\n"
    );
    let template =
        "Resources: { Topic: { Type: AWS::SNS::Topic } }\nOutputs: { Name: { Value: at-first-no-secret } }\n";
    let project = Project::new(&[
        ("platform.yaml", &platform),
        ("shop.yaml", template),
        ("edge.js", "export default {}"),
    ]);
    let secrets = || project.sandbox.control("cloudflare/worker_secrets", json!({ "worker": "demo-edge" }));
    project.run("apply --yes").exits(3);
    assert_eq!(secrets(), json!({}));
    project.run_with_input("secret set platform name", "first-no-secret").exits(0);
    project.converge();
    assert_eq!(secrets(), json!({ "NAME": "at-first-no-secret" }));
}
