//! Nothing is lost or taken down unasked, least of all during an incident.

mod data;
mod images;
mod incidents;
mod stacks;
mod succession;

use serde_json::{Value, json};

pub use crate::coolify::FILE;
use crate::coolify::platform;
use crate::support::Project;
use crate::support::cloudflare::ACCOUNT;
use crate::support::sweep::quick;

const ORG: &str = "orgs/acme.yaml";
const APPLY: &str = "apply --yes";

/// A platform on Coolify alone.
pub fn applied(sections: &str) -> Project {
    let project = quick(Project::new(&[(FILE, &platform(sections))]));
    project.converge();
    project
}

fn behind_cloudflare() -> String {
    platform(&format!("cloudflare: {{ account_id: {ACCOUNT}, origin_ip: 192.0.2.7 }}\n"))
}

/// The org acme, on its own domain behind Cloudflare.
pub fn tenant(sections: &str) -> Project {
    let org = format!("domain: acme.example\n{sections}");
    let project = quick(Project::new(&[(FILE, &behind_cloudflare()), (ORG, &org)]));
    project.converge();
    project
}

/// Checks that the plan shows a loss at the address, and that nothing is written without consent.
#[track_caller]
fn assert_needs_consent(project: &Project, address: &str) {
    assert_eq!(project.plan().exits(2).step(address)["data_loss"], true);
    project.sandbox.clear_requests();
    project.run(APPLY).exits(4).says(address);
    assert_eq!(project.sandbox.writes(), Vec::<Value>::new());
}

/// The statuses that the host gives at any request while `act` runs.
fn statuses_during(project: &Project, host: &str, act: impl FnOnce()) -> Vec<String> {
    project.sandbox.control("watch", json!([{ "host": host }]));
    act();
    project.sandbox.watched()[0].as_object().unwrap().keys().cloned().collect()
}
