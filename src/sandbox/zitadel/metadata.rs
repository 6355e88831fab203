//! The metadata of organizations and users.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::failure::{Outcome, PRECONDITION};
use super::listing::{FILTER_METHOD, PAGINATION, Row, Style, text_matches};
use super::proto::Kind::{Bytes, Choice, List, Message};
use super::proto::{Field, NAME, may, must};
use super::{Call, Method, ORG_ID, Stamp, USER_ID, Zitadel};
use crate::sandbox::json::Read;

pub const ENTRIES: Field = may("metadata", List(&Message(&[must("key", NAME), may("value", Bytes)])));
const FILTERS: Field =
    may("filters", List(&Choice(&[may("keyFilter", Message(&[must("key", NAME), FILTER_METHOD]))])));

pub const OF_ORGS: &[Method] = &[
    Method("SetOrganizationMetadata", &[ORG_ID, ENTRIES], |zitadel, call| {
        set(&mut zitadel.parent_org(call.text("organizationId"))?.metadata, call)
    }),
    Method("ListOrganizationMetadata", &[ORG_ID, PAGINATION, FILTERS], |zitadel, call| {
        list(zitadel, call, zitadel.orgs.get(call.text("organizationId")).map(|org| &org.metadata))
    }),
];

pub const OF_USERS: &[Method] = &[
    Method("SetUserMetadata", &[USER_ID, ENTRIES], |zitadel, call| {
        set(&mut zitadel.parent_user(call.text("userId"))?.metadata, call)
    }),
    Method("ListUserMetadata", &[USER_ID, PAGINATION, FILTERS], |zitadel, call| {
        list(zitadel, call, zitadel.users.get(call.text("userId")).map(|user| &user.metadata))
    }),
];

/// Values in base64, by key.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Metadata(BTreeMap<String, String>);

impl Metadata {
    /// Takes the call's `metadata`, in which an empty value removes its key.
    pub fn take(&mut self, call: &Call) {
        for entry in call.items("metadata") {
            match entry.text("value") {
                "" => self.0.remove(entry.text("key")),
                value => self.0.insert(entry.text("key").to_owned(), value.to_owned()),
            };
        }
    }
}

fn set(metadata: &mut Metadata, call: &Call) -> Outcome {
    if call.items("metadata").is_empty() {
        return Err(PRECONDITION.with("META-9mm2d", "Errors.Metadata.NoData"));
    }
    metadata.take(call);
    Ok(json!({"setDate": call.now}))
}

fn list(zitadel: &Zitadel, call: &Call, metadata: Option<&Metadata>) -> Outcome {
    let stamp = &Stamp::default();
    let entries = metadata.into_iter().flat_map(|metadata| &metadata.0);
    zitadel.list(
        call,
        Style::New("metadata"),
        entries.map(|(key, item)| Row { id: key, name: key, stamp, item }),
        |row, _, by| text_matches(by, "key", row.name),
        |row| json!({"key": row.name, "value": row.item}),
    )
}
