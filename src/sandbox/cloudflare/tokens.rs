//! User and account API tokens.
//!
//! A bearer token that was not minted here may do anything. One that was works until it is
//! rolled, deleted, disabled or expired.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Call, Checked, Fields, Outcome, Refusal, ensure, hex_id, ok, without_nulls};
use super::control::Quirk;
use super::paging::{Paging, directed};
use crate::sandbox::ids::digest;
use crate::sandbox::json::merged;

const INVALID: u32 = 1001;
const ACCOUNT: &str = "com.cloudflare.api.account";
const ZONE: &str = "com.cloudflare.api.account.zone";
const BUCKET: &str = "com.cloudflare.edge.r2.bucket";

/// Each has a Read and a Write group. A name alone does not tell two scopes apart.
const PERMISSIONS: [(&str, &str); 16] = [
    ("Access: Apps and Policies", ZONE),
    ("Access: Apps and Policies", ACCOUNT),
    ("Account API Tokens", ACCOUNT),
    ("Account Settings", ACCOUNT),
    ("Cloudflare Tunnel", ACCOUNT),
    ("DNS", ZONE),
    ("Dynamic URL Redirects", ZONE),
    ("SSL and Certificates", ZONE),
    ("Workers KV Storage", ACCOUNT),
    ("Workers R2 Storage", ACCOUNT),
    ("Workers R2 Storage Bucket Item", BUCKET),
    ("Workers Routes", ZONE),
    ("Workers Scripts", ACCOUNT),
    ("Zone", ZONE),
    ("Zone Settings", ZONE),
    ("Zone WAF", ZONE),
];

struct Group {
    id: String,
    name: String,
    scope: &'static str,
}

fn groups() -> impl Iterator<Item = Group> {
    PERMISSIONS.into_iter().flat_map(|(subject, scope)| {
        ["Read", "Write"].map(|verb| {
            let name = format!("{subject} {verb}");
            // Cloudflare publishes these two ids, so clients may use them without looking them up.
            let id = match (scope, verb) {
                (BUCKET, "Read") => "6a018a9f2fc74eb6b293b0c548f38b39".to_owned(),
                (BUCKET, _) => "2efd5506f9c8494dacb1fa10a3e7d5b6".to_owned(),
                _ => digest(&format!("{scope} {name}"), 32),
            };
            Group { id, name, scope }
        })
    })
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Tokens {
    live: Vec<Token>,
    /// Values that were rolled or deleted.
    retired: BTreeSet<String>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
struct Token {
    id: String,
    /// `None` for a user's token.
    account: Option<String>,
    value: String,
    name: String,
    policies: Vec<Value>,
    condition: Option<Value>,
    disabled: bool,
    not_before: Option<Timestamp>,
    expires: Option<Timestamp>,
    issued: String,
    modified: String,
}

impl Tokens {
    fn caller(&self, call: &Call) -> Option<&Token> {
        self.live.iter().find(|token| Some(token.value.as_str()) == call.request.bearer())
    }

    fn is_retired(&self, call: &Call) -> bool {
        call.request.bearer().is_some_and(|value| self.retired.contains(value))
    }

    pub fn admits(&self, call: &Call) -> bool {
        let begun = |token: &Token| token.not_before.is_none_or(|start| start <= call.context.now);
        !self.is_retired(call)
            && self.caller(call).is_none_or(|token| token.status(call) == "active" && begun(token))
    }

    pub fn caller_is_account(&self, call: &Call) -> bool {
        call.has(Quirk::AccountToken) || call.request.bearer().is_some_and(|value| value.starts_with("cfat_"))
    }

    pub fn handle(&mut self, call: &Call, account: Option<&str>, path: &[&str]) -> Outcome {
        let owned = |token: &Token| token.account.as_deref() == account;
        match (call.method(), path) {
            ("GET", ["verify"]) => self.verify(call, account),
            _ if account.is_none() && self.caller_is_account(call) => Err(Refusal::forbidden()),
            ("GET", ["permission_groups"]) => ok(groups()
                .filter(|group| call.param("name").is_none_or(|name| group.name.contains(name)))
                .filter(|group| call.param("scope").is_none_or(|scope| group.scope == scope))
                .map(|group| json!({"id": group.id, "name": group.name, "scopes": [group.scope]}))
                .collect()),
            ("GET", []) => {
                let all = call.param("include_expired") == Some("true");
                let found =
                    self.live.iter().filter(|token| owned(token) && (all || token.status(call) != "expired"));
                Paging::NARROW.reply(call, directed(call, found.collect()), |token| token.view(call))
            }
            ("POST", []) => {
                let quota = if account.is_some() { 500 } else { 50 };
                let room = self.live.iter().filter(|token| owned(token)).count() < quota;
                ensure(room, 1002, &format!("The quota of {quota} tokens is used up"))?;
                let account = account.map(str::to_owned);
                let mut token = Token { id: hex_id(), account, issued: call.now(), ..Token::default() }
                    .rewritten(call)?;
                token.roll();
                let view = merged(token.view(call), json!({"value": token.value}));
                self.live.push(token);
                ok(view)
            }
            (method, [id, rest @ ..]) => {
                let found = self.live.iter_mut().find(|token| token.id == *id && owned(token));
                let token = found.ok_or_else(|| Refusal::missing(1003, "Token not found"))?;
                match (method, rest) {
                    ("GET", []) => ok(token.view(call)),
                    ("PUT", []) => {
                        *token = token.rewritten(call)?;
                        ok(token.view(call))
                    }
                    ("PUT", ["value"]) => {
                        self.retired.insert(token.roll());
                        ok(json!(token.value))
                    }
                    ("DELETE", []) => {
                        self.retired.insert(token.roll());
                        self.live.retain(|token| token.id != *id);
                        ok(json!({"id": id}))
                    }
                    _ => Err(Refusal::unrouted()),
                }
            }
            _ => Err(Refusal::unrouted()),
        }
    }

    /// A token is known only on the path of its owner.
    fn verify(&self, call: &Call, account: Option<&str>) -> Outcome {
        let elsewhere =
            if account.is_some() { call.has(Quirk::UserToken) } else { self.caller_is_account(call) };
        match self.caller(call) {
            Some(token) if token.account.as_deref() == account => ok(without_nulls(
                json!({"id": token.id, "status": token.status(call), "expires_on": token.expires}),
            )),
            None if !elsewhere && !self.is_retired(call) => {
                ok(json!({"id": digest(call.request.bearer().unwrap_or_default(), 32), "status": "active"}))
            }
            _ => Err(Refusal::new(401, 1000, "Invalid API Token")),
        }
    }
}

impl Token {
    /// Gives it a new value, and returns the old one.
    fn roll(&mut self) -> String {
        let prefix = if self.account.is_some() { "cfat" } else { "cfut" };
        std::mem::replace(&mut self.value, format!("{prefix}_{}", hex_id()))
    }

    fn status(&self, call: &Call) -> &'static str {
        match self.expires {
            Some(end) if end <= call.context.now => "expired",
            _ if self.disabled => "disabled",
            _ => "active",
        }
    }

    fn rewritten(&self, call: &Call) -> Checked<Self> {
        let body = call.body(INVALID)?;
        // Times are whole seconds in UTC.
        let time = |key| {
            let parse = |text: &str| text.parse::<Timestamp>().ok().filter(|_| text.len() == 20);
            body.text(key)?.map(|text| parse(text).ok_or_else(|| body.invalid(key))).transpose()
        };
        let policies = body.objects("policies")?;
        let token = Self {
            name: body.need_text("name")?.to_owned(),
            policies: policies
                .iter()
                .rev()
                .map(|policy| self.parse_policy(policy))
                .collect::<Checked<_>>()?,
            condition: body.object("condition")?.map(|condition| condition.map.into()),
            disabled: body.choice("status", &["active", "disabled", "expired"])? == Some("disabled"),
            not_before: time("not_before")?,
            expires: time("expires_on")?,
            modified: call.now(),
            ..self.clone()
        };
        ensure(token.name.chars().count() <= 120, INVALID, "A token's name takes at most 120 characters")?;
        ensure(!policies.is_empty(), INVALID, "A token needs at least one policy")?;
        ensure(token.status(call) != "expired", INVALID, "`expires_on` must be in the future")?;
        Ok(token)
    }

    fn parse_policy(&self, policy: &Fields) -> Checked<Value> {
        let effect = policy.need(policy.choice("effect", &["allow", "deny"])?, "effect")?;
        let resources = policy.need(policy.object("resources")?, "resources")?;
        let mut scopes = Vec::new();
        for (key, value) in &resources.map {
            scopes.extend(self.scopes(key, value).ok_or_else(|| policy.invalid("resources"))?);
        }
        let mut granted = Vec::new();
        for item in policy.objects("permission_groups")? {
            let id = item.need_text("id")?;
            let group =
                groups().find(|group| group.id == id).ok_or_else(|| policy.invalid("permission_groups"))?;
            ensure(
                scopes.contains(&group.scope),
                INVALID,
                &format!("{} applies to none of the resources", group.name),
            )?;
            granted.push((group.id, group.name));
        }
        ensure(!granted.is_empty(), INVALID, "A policy needs at least one permission group")?;
        granted.sort();
        let granted: Value = granted.into_iter().map(|(id, name)| json!({"id": id, "name": name})).collect();
        Ok(
            json!({"id": hex_id(), "effect": effect, "resources": resources.map, "permission_groups": granted}),
        )
    }

    /// The scopes that a resource offers, if it is well formed and the token's owner has it.
    fn scopes(&self, key: &str, value: &Value) -> Option<&'static [&'static str]> {
        let own = |account: &str| self.account.as_deref().is_none_or(|own| own == account);
        let (kind, name) = key.rsplit_once('.')?;
        match (kind, value.as_str()) {
            (ZONE, Some("*")) => Some(&[ZONE]),
            (ACCOUNT, Some("*")) if own(name) => Some(&[ACCOUNT, ZONE, BUCKET]),
            (ACCOUNT, None) if own(name) => {
                let nested =
                    value.as_object()?.iter().all(|(key, value)| key.starts_with(ZONE) && value == "*");
                nested.then_some(&[ZONE])
            }
            (BUCKET, Some("*")) => match name.split('_').collect::<Vec<_>>().as_slice() {
                [account, _jurisdiction, _bucket] if own(account) => Some(&[BUCKET]),
                _ => None,
            },
            _ => None,
        }
    }

    fn view(&self, call: &Call) -> Value {
        without_nulls(json!({
            "id": self.id, "name": self.name, "status": self.status(call), "policies": self.policies,
            "condition": self.condition, "not_before": self.not_before, "expires_on": self.expires,
            "issued_on": self.issued, "modified_on": self.modified,
            "token_suffix": self.value.get(self.value.len().saturating_sub(4)..),
        }))
    }
}
