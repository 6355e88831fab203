//! Admin v1: the instance's mail providers, and the mail that they carry.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{QUERY, Row, Style};
use super::proto::Kind::{Bool, Message, Text};
use super::proto::{EMPTY, Field, NAME, SHORT, either, may, must, without};
use super::{Call, INSTANCE_ID, Stamp, Zitadel};
use crate::sandbox::exchange::Request;
use crate::sandbox::json::{Read, merged};

const SEEDED: &str = "300000000000000004";
const SETTINGS: &[Field] = &[
    must("senderAddress", NAME),
    must("senderName", NAME),
    must("host", Text(1, 500)),
    may("tls", Bool),
    may("user", Text(0, usize::MAX)),
    may("replyToAddress", SHORT),
    may("description", SHORT),
    either("none", EMPTY),
    either("plain", Message(&[may("password", SHORT)])),
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mail {
    providers: BTreeMap<String, Provider>,
    active: Option<String>,
    pub sent: Vec<Value>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Provider {
    settings: Value,
    password: Option<String>,
    stamp: Stamp,
}

impl Provider {
    /// Neither `none` nor an empty password takes the stored one away.
    fn take(&mut self, call: &Call) -> Outcome<()> {
        if !call.text("host").contains(':') {
            return Err(INVALID.with("COMMAND-EvAtufIinh", "Errors.Invalid.Argument"));
        }
        self.settings = without(call, &["none", "plain"]);
        let password = Some(call.part("plain").text("password")).filter(|password| !password.is_empty());
        self.password = password.map(str::to_owned).or(self.password.take());
        Ok(())
    }
}

impl Mail {
    /// Says whether it went out. With no active provider it is dropped, and nobody is told.
    pub fn send(&mut self, to: &str, link: Option<String>) -> bool {
        let Some(provider) = self.active.as_ref().and_then(|id| self.providers.get(id)) else { return false };
        let settings = &provider.settings;
        self.sent.push(json!({"to": to, "link": link, "from": settings["senderAddress"], "host": settings["host"], "password": provider.password}));
        true
    }
}

impl Zitadel {
    /// It is added once, so that one which was deleted stays so.
    pub(super) fn seed_mail(&mut self) {
        if self.used_ids.insert(SEEDED.to_owned()) {
            let settings = json!({"host": "smtp.sandbox.example:587", "senderAddress": "zitadel@sandbox.example", "senderName": "ZITADEL", "tls": true});
            self.mail
                .providers
                .insert(SEEDED.to_owned(), Provider { settings, password: None, stamp: Stamp::default() });
            self.mail.active.get_or_insert(SEEDED.to_owned());
        }
    }

    pub(super) fn admin(&mut self, request: &Request, now: Timestamp) -> Outcome {
        let path: Vec<_> = request.path.split('/').skip(3).collect();
        let details = json!({"details": Stamp { at: now, sequence: self.sequence }.details(INSTANCE_ID)});
        let missing = || NOT_FOUND.with("COMMAND-j5IDFtt3T1", "Errors.SMTPConfig.NotFound");
        match (request.method.as_str(), path.as_slice()) {
            ("POST", ["email", "_search"]) => {
                let rows = self.mail.providers.iter().map(|(id, item)| Row {
                    id,
                    name: id,
                    stamp: &item.stamp,
                    item,
                });
                let show = |Row { id, item, .. }: &Row<&Provider>| {
                    let state = if self.mail.active.as_deref() == Some(id) { "ACTIVE" } else { "INACTIVE" };
                    let smtp = merged(
                        without(&item.settings, &["description"]),
                        json!({"plain": item.password.as_ref().map(|_| json!({}))}),
                    );
                    json!({"id": id, "state": format!("EMAIL_PROVIDER_{state}"), "description": item.settings["description"], "smtp": smtp})
                };
                return self.list(&Call::of(request, &[QUERY], now)?, Style::Old, rows, |_, _, _| true, show);
            }
            ("POST", ["email", "smtp"]) => {
                let mut provider = Provider { settings: Value::Null, password: None, stamp: self.stamp(now) };
                provider.take(&Call::of(request, SETTINGS, now)?)?;
                let id = self.take_id("");
                self.mail.providers.insert(id.clone(), provider);
                return Ok(merged(details, json!({ "id": id })));
            }
            ("PUT", ["email", "smtp", id]) => {
                let (provider, call) = (
                    self.mail.providers.get_mut(*id).ok_or_else(missing)?,
                    Call::of(request, SETTINGS, now)?,
                );
                // ZITADEL's projection fails on an event that changes the password, and so drops all of it.
                if call.part("plain").text("password").is_empty() {
                    provider.take(&call)?;
                }
            }
            // This route's event names no provider, so it changes none.
            ("PUT", ["email", "smtp", id, "password"]) => {
                _ = self.mail.providers.get(*id).ok_or_else(missing)?
            }
            ("POST", ["email", id, act @ ("_activate" | "_deactivate")]) => {
                self.mail.providers.get(*id).ok_or_else(missing)?;
                self.mail.active = match (*act == "_activate", self.mail.active.as_deref() == Some(id)) {
                    (true, true) => {
                        return Err(
                            PRECONDITION.with("COMMAND-vUHBSmBzaw", "Errors.SMTPConfig.AlreadyActive")
                        );
                    }
                    (false, false) => {
                        return Err(
                            PRECONDITION.with("COMMAND-km8g3", "Errors.SMTPConfig.AlreadyDeactivated")
                        );
                    }
                    (activates, _) => activates.then(|| (*id).to_owned()),
                };
            }
            ("DELETE", ["email", id]) => {
                self.mail.providers.remove(*id).ok_or_else(missing)?;
                self.mail.active.take_if(|active| active == id);
            }
            _ => return Err(NOT_FOUND.plain("Not Found")),
        }
        Ok(details)
    }
}
