//! Protobuf's JSON mapping: request messages are checked and normalised, replies lose their defaults.
//!
//! ZITADEL drops unknown fields silently, which hides a misspelt setting. Here they are refused.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Map, Value};

use super::failure::{Failure, INVALID, Outcome};

#[derive(Clone, Copy)]
pub enum Kind {
    /// The least and the most characters.
    Text(usize, usize),
    Bool,
    /// The largest value.
    Unsigned(u64),
    /// A prefix, and the names that may follow it, separated by spaces.
    Enum(&'static str, &'static str),
    Duration,
    Time,
    Bytes,
    List(&'static Kind),
    Message(&'static [Field]),
    /// A message that holds exactly one of its fields.
    Choice(&'static [Field]),
}

pub const NAME: Kind = Kind::Text(1, 200);
pub const SHORT: Kind = Kind::Text(0, 200);
pub const NAMES: Kind = Kind::List(&NAME);
pub const EMPTY: Kind = Kind::Message(&[]);

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Optional,
    Required,
    /// A member of the message's oneof.
    Alternative,
}

#[derive(Clone, Copy)]
pub struct Field(&'static str, Kind, Presence);

impl Field {
    pub const fn kind(self) -> Kind {
        self.1
    }
}

pub const fn may(name: &'static str, kind: Kind) -> Field {
    Field(name, kind, Presence::Optional)
}

pub const fn must(name: &'static str, kind: Kind) -> Field {
    Field(name, kind, Presence::Required)
}

pub const fn either(name: &'static str, kind: Kind) -> Field {
    Field(name, kind, Presence::Alternative)
}

pub fn invalid(at: &str, problem: &str) -> Failure {
    INVALID.plain(format!("invalid {at}: {problem}"))
}

/// The message with camelCase names, plain numbers and no nulls.
pub fn decode(fields: &[Field], value: &Value, at: &str) -> Outcome {
    let given = value.as_object().ok_or_else(|| invalid(at, "expected an object"))?;
    let mut message = Map::new();
    for (key, value) in given {
        let at = format!("{at}.{key}");
        let Field(name, kind, _) = fields
            .iter()
            .find(|field| field.0 == key || (key.contains('_') && snake_case(field.0) == *key))
            .ok_or_else(|| invalid(&at, "unknown field"))?;
        if !value.is_null() && message.insert((*name).to_owned(), kind.decode(value, &at)?).is_some() {
            return Err(invalid(&at, "duplicate field"));
        }
    }
    let set = |field: &&Field| message.contains_key(field.0);
    if let Some(field) = fields.iter().find(|field| field.2 == Presence::Required && !set(field)) {
        return Err(invalid(&format!("{at}.{}", field.0), "value is required"));
    }
    if fields.iter().filter(set).filter(|field| field.2 == Presence::Alternative).count() > 1 {
        return Err(invalid(at, "oneof is already set"));
    }
    Ok(Value::Object(message))
}

fn snake_case(name: &str) -> String {
    name.chars().flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase())).collect()
}

impl Kind {
    pub fn decode(&self, value: &Value, at: &str) -> Outcome {
        let text = |valid: &dyn Fn(&str) -> bool, problem: &str| match value.as_str() {
            Some(text) if valid(text) => Ok(value.clone()),
            _ => Err(invalid(at, problem)),
        };
        match *self {
            Self::Text(least, most) => text(
                &|text| (least..=most).contains(&text.chars().count()),
                &format!("value must be a string of between {least} and {most} runes, inclusive"),
            ),
            Self::Bool => value.as_bool().map(Value::from).ok_or_else(|| invalid(at, "expected a boolean")),
            Self::Unsigned(most) => value
                .as_u64()
                .or_else(|| value.as_str()?.parse().ok())
                .filter(|number| *number <= most)
                .map(Value::from)
                .ok_or_else(|| invalid(at, "expected an unsigned integer")),
            Self::Enum(prefix, names) => text(
                &|text| {
                    text.strip_prefix(prefix).is_some_and(|rest| names.split(' ').any(|name| name == rest))
                },
                "unknown enum value",
            ),
            Self::Duration => text(&|text| seconds(text).is_some(), "expected seconds, such as \"60s\""),
            Self::Time => text(&|text| text.parse::<Timestamp>().is_ok(), "expected an RFC 3339 time"),
            Self::Bytes => text(&|text| STANDARD.decode(text).is_ok(), "expected base64"),
            Self::List(kind) => {
                let items = value.as_array().ok_or_else(|| invalid(at, "expected a list"))?;
                items.iter().map(|item| kind.decode(item, at)).collect()
            }
            Self::Message(fields) => decode(fields, value, at),
            Self::Choice(fields) => match decode(fields, value, at)? {
                Value::Object(one) if one.len() == 1 => Ok(Value::Object(one)),
                _ => Err(invalid(at, "exactly one field is required")),
            },
        }
    }
}

pub fn seconds(duration: &str) -> Option<f64> {
    let number = duration.strip_suffix('s')?;
    number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.').then(|| number.parse().ok())?
}

/// The message without the named fields.
pub fn without(message: &Value, names: &[&str]) -> Value {
    let fields =
        message.as_object().into_iter().flatten().filter(|(name, _)| !names.contains(&name.as_str()));
    fields.map(|(name, value)| (name.clone(), value.clone())).collect()
}

const ZERO_ENUMS: [(&str, &str); 10] = [
    ("autoLinking", "AUTO_LINKING_OPTION_UNSPECIFIED"),
    ("applicationType", "OIDC_APP_TYPE_WEB"),
    ("authMethodType", "OIDC_AUTH_METHOD_TYPE_BASIC"),
    ("authMethodType", "API_AUTH_METHOD_TYPE_BASIC"),
    ("accessTokenType", "OIDC_TOKEN_TYPE_BEARER"),
    ("accessTokenType", "ACCESS_TOKEN_TYPE_BEARER"),
    ("version", "OIDC_VERSION_1_0"),
    ("passwordlessType", "PASSWORDLESS_TYPE_NOT_ALLOWED"),
    ("privateLabelingSetting", "PRIVATE_LABELING_SETTING_UNSPECIFIED"),
    ("gender", "GENDER_UNSPECIFIED"),
];

/// Drops every field that holds its zero value. An empty message is not one.
pub fn pruned(value: Value) -> Value {
    let is_zero = |name: &str, value: &Value| match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty() || ZERO_ENUMS.contains(&(name, text)),
        Value::Array(items) => items.is_empty(),
        _ => false,
    };
    match value {
        Value::Array(items) => items.into_iter().map(pruned).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .filter(|(name, value)| !is_zero(name, value))
            .map(|(name, value)| (name, pruned(value)))
            .collect(),
        scalar => scalar,
    }
}
