//! AWS's three wire formats: form in and XML out, JSON 1.1, and S3's REST.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::sandbox::exchange::{Reply, Request};

const REQUEST_ID: &str = "00000000-0000-4000-8000-000000000000";

/// The credential scope of a SigV4 signature.
pub struct Credential<'a> {
    pub key: &'a str,
    pub region: &'a str,
    pub service: &'a str,
}

impl<'a> Credential<'a> {
    pub fn of(request: &'a Request) -> Option<Self> {
        let signature = request.header("authorization")?.strip_prefix("AWS4-HMAC-SHA256")?;
        let mut parts = signature.split_once("Credential=")?.1.split('/');
        Some(Self { key: parts.next()?, region: parts.nth(1)?, service: parts.next()? })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Query,
    Json,
    Rest,
}

impl Protocol {
    pub fn of(request: &Request) -> Self {
        match Credential::of(request).map(|credential| credential.service) {
            Some("s3") => Self::Rest,
            Some("ecr" | "ssm" | "ecs" | "organizations") => Self::Json,
            _ => Self::Query,
        }
    }

    pub fn success(self, action: &str, result: &Value) -> Reply {
        let reply = if self == Self::Json {
            Reply::typed(200, "application/x-amz-json-1.1", without_nulls(result).to_string())
        } else {
            // The SDK expects the result before the metadata, whatever the order of their names.
            let result = element(&format!("{action}Result"), result);
            let metadata = element("ResponseMetadata", &json!({ "RequestId": REQUEST_ID }));
            Reply::typed(200, "text/xml", format!("<{action}Response>{result}{metadata}</{action}Response>"))
        };
        reply.with_header("x-amzn-requestid", REQUEST_ID)
    }

    pub fn failure(self, fault: &Fault) -> Reply {
        let Fault { status, code, message } = fault;
        let reply = match self {
            Self::Json => {
                let body = json!({ "__type": code, "message": message });
                Reply::typed(*status, "application/x-amz-json-1.1", body.to_string())
            }
            Self::Query => {
                let side = if *status < 500 { "Sender" } else { "Receiver" };
                let error = json!({ "Type": side, "Code": code, "Message": message });
                let body = json!({ "Error": error, "RequestId": REQUEST_ID });
                Reply::typed(*status, "text/xml", element("ErrorResponse", &body))
            }
            Self::Rest => {
                let body = json!({ "Code": code, "Message": message });
                Reply::typed(*status, "application/xml", element("Error", &body))
            }
        };
        reply.with_header("x-amzn-requestid", REQUEST_ID)
    }

    pub fn expired(self) -> Fault {
        let message = "The security token included in the request is expired";
        match self {
            Self::Query => Fault::new("ExpiredToken", message).status(403),
            Self::Json => Fault::new("ExpiredTokenException", message),
            Self::Rest => Fault::new("ExpiredToken", "The provided token has expired."),
        }
    }
}

pub struct Fault {
    status: u16,
    code: &'static str,
    pub message: String,
}

pub type Answer<T = Value> = Result<T, Fault>;

impl Fault {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { status: 400, code, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new("ValidationError", message)
    }

    pub fn unknown_action(action: &str) -> Self {
        Self::new("InvalidAction", format!("The sandbox does not emulate {action}"))
    }

    pub fn status(self, status: u16) -> Self {
        Self { status, ..self }
    }
}

/// The fields of a query-protocol request, or of one member of a list in it.
pub struct Form(BTreeMap<String, String>);

impl Form {
    pub fn of(request: &Request) -> Self {
        Self(url::form_urlencoded::parse(&request.body).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn owned(&self, name: &str) -> Option<String> {
        self.0.get(name).cloned()
    }

    pub fn require(&self, name: &str) -> Answer<&str> {
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(|| {
            Fault::invalid(format!(
                "1 validation error detected: Value null at '{name}' failed to satisfy constraint: \
                 Member must not be null"
            ))
        })
    }

    pub fn flag(&self, name: &str) -> bool {
        self.get(name) == Some("true")
    }

    pub fn strings(&self, name: &str) -> Vec<String> {
        (1..).map_while(|n: usize| self.owned(&format!("{name}.member.{n}"))).collect()
    }

    /// `None` when the list was left out, which differs from an empty one.
    pub fn members(&self, name: &str) -> Option<Vec<Form>> {
        let member = |n: usize| {
            let prefix = format!("{name}.member.{n}.");
            let fields: BTreeMap<_, _> = (self.0.iter())
                .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?.to_owned(), value.clone())))
                .collect();
            (!fields.is_empty()).then_some(Form(fields))
        };
        let members: Vec<_> = (1..).map_while(member).collect();
        (!members.is_empty() || self.0.contains_key(name)).then_some(members)
    }
}

/// Nulls are left out, and the items of a list are `member` elements.
pub fn element(name: &str, value: &Value) -> String {
    let inner = match value {
        Value::Null => return String::new(),
        Value::Array(items) => items.iter().map(|item| element("member", item)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| element(key, field)).collect(),
        scalar => text(scalar)
            .replace('&', "&amp;")
            .replace('<', "&lt;")
            .replace('>', "&gt;")
            .replace('"', "&quot;"),
    };
    format!("<{name}>{inner}</{name}>")
}

fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(fields) => (fields.iter())
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.clone(), without_nulls(field)))
            .collect(),
        scalar => scalar.clone(),
    }
}

/// A string as it is, and anything else as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// A required string of a JSON request.
pub fn field<'a>(input: &'a Value, name: &str) -> Answer<&'a str> {
    (input[name].as_str().filter(|value| !value.is_empty()))
        .ok_or_else(|| Fault::new("ValidationException", format!("Value at '{name}' must not be empty")))
}

pub fn iso(time: Timestamp) -> String {
    format!("{time:.3}")
}

pub fn epoch(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1000.0
}

/// The first `length` hex digits of a SHA-256. Ids come from it so that runs repeat.
pub fn hash(data: impl AsRef<[u8]>, length: usize) -> String {
    let mut digits = hex::encode(Sha256::digest(data.as_ref()));
    digits.truncate(length);
    digits
}

pub fn uuid(data: &str) -> String {
    let bits = u128::from_str_radix(&hash(data, 32), 16).unwrap_or_default();
    uuid::Uuid::from_u128(bits).to_string()
}

/// One page of `all`, and the token for the next.
pub fn page<T>(all: Vec<T>, token: Option<&str>, size: usize) -> Answer<(Vec<T>, Option<String>)> {
    let start: usize = match token {
        None => 0,
        Some(token) => (token.strip_prefix("page-").and_then(|start| start.parse().ok()))
            .ok_or_else(|| Fault::invalid("Invalid NextToken"))?,
    };
    let end = start.saturating_add(size);
    let next = (end < all.len()).then(|| format!("page-{end}"));
    Ok((all.into_iter().skip(start).take(size).collect(), next))
}
