//! What a deployment must be running, as one value.

use serde_json::{Value as Json, json};

use super::Change;
use crate::model::{Desired, Evaluated, Kind, Resource, Rule, Value, sha256_hex};

/// Whether these changes to a feeder call for a new deployment.
pub fn feeds(kind: Kind, changes: &[Change]) -> bool {
    changes.iter().any(|change| !kind.field_is(Rule::Inert, &change.field))
}

/// A digest of the deployment's own fields and its feeders', or `None` while any is unknown or it is stopped. It is
/// sensitive if any of them is, so state seals it and nobody can test a guess against it. Addresses
/// are left out, so that a rename deploys nothing.
pub fn fingerprint(
    desired: &Desired,
    deployment: &Resource,
    eval: &dyn Fn(&Resource) -> Evaluated,
) -> Option<Value> {
    if deployment.is_stopped() {
        return None;
    }
    let feeders = deployment.edges.fed_by.iter().filter_map(|feeder| desired.resources.get(feeder));
    let mut sensitive = false;
    let mut parts = Vec::new();
    for resource in feeders.chain([deployment]) {
        let (kind, Evaluated { known, missing }) = (resource.address.kind, eval(resource));
        let counts = |name: &str| !kind.field_is(Rule::Inert, name);
        if missing.keys().any(|name| counts(name)) {
            return None;
        }
        let mut fields = serde_json::Map::new();
        for (name, value) in known.iter().filter(|(name, _)| counts(name)) {
            sensitive |= value.is_sensitive();
            fields.insert(name.to_owned(), value.expose().clone());
        }
        parts.push(json!([kind.name, fields]).to_string());
    }
    parts.sort();
    Some(Value::derived(sha256_hex(Json::from(parts).to_string()), sensitive))
}
