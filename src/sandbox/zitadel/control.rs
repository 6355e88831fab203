//! What a test can set and see that the API does not offer.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Zitadel;
use crate::sandbox::exchange::Context;
use crate::sandbox::json::merged;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Knobs {
    pub require_domain_verification: bool,
    /// The feature `loginV2.required`, under which an app's login host is ignored.
    pub login_v2_required: bool,
    /// Orgs and applications get generated ids whatever was asked, as in early v4.
    pub ignore_chosen_ids: bool,
    pub version: Option<String>,
    /// Lists are empty, and `GetInstance` is refused.
    pub weak_token: bool,
    pub unknown_host: bool,
    pub page_cap: Option<u64>,
    /// The caller may write the instance's custom domains.
    pub system_user: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    /// Any of the [`Knobs`]. The rest stay as they are.
    Configure(Map<String, Value>),
    Secrets {},
    Invites {},
    Mails {},
    AcceptInvite {
        email: String,
    },
}

impl Zitadel {
    pub fn control(&mut self, action: Action, context: &Context) -> Result<Value, String> {
        match action {
            Action::Configure(changes) => {
                self.knobs = serde_json::from_value(merged(json!(self.knobs), changes.into()))
                    .map_err(|error| format!("cannot configure ZITADEL: {error}"))?;
                Ok(json!(self.knobs))
            }
            Action::Secrets {} => {
                let sso = Value::from_iter(self.providers.iter().map(|(id, it)| (id, it.secret.clone())));
                Ok(
                    json!({"clients": self.client_secrets(), "tokens": self.live_tokens(context.now), "sso": sso}),
                )
            }
            Action::Invites {} => Ok(self.mails_sent()),
            Action::Mails {} => Ok(json!(self.mail.sent)),
            Action::AcceptInvite { email } => self.accept_invite(&email),
        }
    }

    /// The id that a create asks for, on the services that once ignored it.
    pub(super) fn honoured<'a>(&self, chosen: &'a str) -> &'a str {
        if self.knobs.ignore_chosen_ids { "" } else { chosen }
    }
}
