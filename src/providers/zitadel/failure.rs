//! ZITADEL's errors, in both of its protocols, and what each means for a write.

use serde::Deserialize;
use serde_json::Value as Json;

use super::api::Receipt;
use crate::http::{self, Response};
use crate::model::{Error, Fault};
use crate::providers::fault_of;
use crate::redact::excerpt;

/// The text of an error may be translated, so its id is what counts. The words cover the calls
/// whose ids are not known.
const UNCHANGED: &[&str] = &[
    "org-4vsdf",
    "event-dbs2g",
    "event-bfnrh",
    "command-2m8vx",
    "command-1m88i",
    "org-5m9vdd",
    "org-8nfsr",
    "project-47fu8",
    "command-vuhbsmbzaw",
    "nochanges",
    "notchanged",
    "notbeenchanged",
];
const DUPLICATE: &[&str] =
    &["project-lxowmp", "command-7yiox1isql", "command-k2una", "comma-hg42a", "alreadyexist"];
/// A host that has no instance gets a 404, which says nothing about the object asked for.
const NO_INSTANCE: &str = "unable to set instance";
/// So does a caller who has no role where the object is.
const NO_MEMBERSHIP: &str = "AUTHZ-cdgFk";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    NotFound,
    /// An update that would change nothing.
    Unchanged,
    /// A success whose body is `{}`.
    Empty,
    Other,
}

#[derive(Debug)]
pub struct Failure {
    pub cause: Cause,
    error: Error,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    /// A name over Connect, and a number in v1.
    code: Json,
    message: String,
}

impl Failure {
    pub fn of(call: &str, response: &Response) -> Self {
        let Status { code, message } = response.json().unwrap_or_default();
        let is = |name: &str, number: u8| code == name || code == number;
        let squeezed = message.to_lowercase().replace(' ', "");
        let precondition =
            |signs: &[&str]| is("failed_precondition", 9) && signs.iter().any(|sign| squeezed.contains(sign));
        let is_outsider = message.contains(NO_MEMBERSHIP);
        let cause = match is("not_found", 5) && !message.contains(NO_INSTANCE) && !is_outsider {
            true => Cause::NotFound,
            false if precondition(UNCHANGED) => Cause::Unchanged,
            false => Cause::Other,
        };
        let fault = match response.status {
            _ if is("already_exists", 6) || precondition(DUPLICATE) => Fault::Exists,
            501 => Fault::Refused,
            status => fault_of(status),
        };
        let hint = match response.status {
            _ if fault == Fault::Exists => "plan again to see what is in the way, or choose another name",
            _ if message.contains(NO_INSTANCE) => {
                "no instance answers at this host: check `zitadel.url` or ZITADEL_URL, and ZITADEL's database"
            }
            401 => "check ZITADEL_TOKEN or ZITADEL_KEY_FILE: it may have expired or been revoked",
            status if status == 403 || is_outsider => {
                "give the credential's user the IAM_OWNER role on the instance"
            }
            300..=399 | 404 | 405 | 501 if cause != Cause::NotFound => {
                "check that the URL leads to ZITADEL itself, at version 4.13 or later"
            }
            429 | 500.. => "run the command again once ZITADEL has recovered",
            _ => "correct what ZITADEL names, then apply again",
        };
        let said = if message.is_empty() { String::new() } else { format!(": {}", excerpt(&message)) };
        let error = Error::of(fault, format!("ZITADEL answered {call} with HTTP {}{said}", response.status));
        Self { cause, error: error.hint(hint) }
    }

    pub fn empty(call: &str) -> Self {
        let error = Error::of(Fault::Unknown, format!("ZITADEL's {call}: the reply is empty"));
        Self { cause: Cause::Empty, error: error.hint("check that the URL leads to ZITADEL itself") }
    }

    /// Whether ZITADEL's message ends in this error id.
    pub fn has_id(&self, id: &str) -> bool {
        self.error.message.contains(id)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { cause: Cause::Other, error }
    }
}

impl From<http::Error> for Failure {
    fn from(error: http::Error) -> Self {
        Error::from(error).into()
    }
}

/// Counts one kind of failure as success.
pub fn allowing(cause: Cause, result: Result<Receipt, Failure>) -> Result<(), Failure> {
    match result {
        Err(failure) if failure.cause != cause => Err(failure),
        _ => Ok(()),
    }
}
