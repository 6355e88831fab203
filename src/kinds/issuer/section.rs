//! HTTP services that hand out credentials, described as data.

use serde_json::json;

use crate::declaration::decode::{Decode, schema_as};
use crate::declaration::node::Node;
use crate::declaration::prelude::*;
use crate::declaration::syntax;
use crate::declaration::text::{Body, Part};

choices! {
    pub enum Per: "a kind of consumer" { App = "app", Org = "org" }

    pub enum Method: "an HTTP method" { Get = "GET", Post = "POST", Put = "PUT", Patch = "PATCH", Delete = "DELETE" }
}

records! {
    pub struct Issuer with span {
        /// The service's address.
        pub url: Text,
        /// Headers for every request, usually its credential.
        pub headers: BTreeMap<String, Text> where HeaderName,
        /// Whether each app, service, Worker or stack gets a key (`app`, the default), or each scope (`org`).
        pub per: Located<Per> = Per::App,
        /// How to make a key.
        pub mint: Mint,
        /// How to change a key in place. Without it, a changed `mint` rotates the key.
        pub update: Option<Call>,
        /// Rotates a key of this age.
        pub renew_after: Option<Located<Duration>>,
        /// Whether revoking a key loses data. Such a key is never rotated.
        pub holds_data: bool,
        /// How to revoke a key. 404 and 410 count as revoked.
        pub revoke: Call,
        /// How to find a key whose reply was lost. Required unless the mint carries `${key.id}`.
        pub list: Option<Listing>,
    }

    pub struct Mint with span {
        /// `METHOD /path`.
        pub request: Request,
        /// A JSON body. Scalars keep their YAML types, and `extends` replaces it whole.
        pub body: Option<Body>,
        /// A JSON pointer to the secret in the reply. Optional with `per: org`.
        pub secret: Option<Located<Pointer>>,
        /// A JSON pointer to the key's id. Required unless the request carries `${key.id}`.
        pub id: Option<Located<Pointer>>,
        /// More values for `${keys.ISSUER.NAME}`, each with a JSON pointer into the reply.
        pub outputs: BTreeMap<String, Located<Pointer>> where Name,
    }

    pub struct Call {
        /// `METHOD /path`.
        pub request: Request,
        /// A JSON body. Scalars keep their YAML types, and `extends` replaces it whole.
        pub body: Option<Body>,
    }

    pub struct Listing {
        /// `METHOD /path`. It may filter by `${key.name}`.
        pub request: Request,
        /// A JSON pointer to the array of keys; `""` if the reply is that array.
        pub items: Located<Pointer>,
        /// A JSON pointer to the id within one item.
        pub id: Located<Pointer>,
        /// A JSON pointer to the name within one item.
        pub name: Located<Pointer>,
        /// A JSON pointer to the URL of the next page.
        pub next: Option<Located<Pointer>>,
    }
}

impl Mint {
    /// Whether the request's path or body has `${key.FIELD}` in it.
    pub fn carries(&self, field: &str) -> bool {
        let body = self.body.iter().flat_map(Body::references);
        self.request.path.references().chain(body).any(|reference| reference.path == ["key", field])
    }
}

impl Rules for Issuer {
    fn check_values(&mut self, cx: &mut Context) {
        let mint = &self.mint;
        for value in self.headers.values().filter(|value| value.outline().contains(syntax::NO_BREAK)) {
            cx.report(syntax::no_break_space(&value.span));
        }
        if self.url.as_literal().is_some_and(|url| BaseUrl::parse(url).is_none()) {
            cx.error(
                &self.url.span,
                format!("`url` must be {}", BaseUrl::WANTED),
                "credentials go in `headers`",
            );
        }
        if *self.per == Per::App && mint.secret.is_none() {
            let hint =
                "point at the secret in the reply, as in `secret: /key`; only `per: org` can do without";
            cx.error(&mint.span, "`mint` needs `secret`", hint);
        }
        if !mint.carries("id") {
            if mint.id.is_none() {
                let hint =
                    "point at the key's id in the reply, as in `id: /id`, or send `${key.id}` in the request";
                cx.error(&mint.span, "`mint` needs `id`", hint);
            }
            if self.list.is_none() {
                let hint =
                    "a key whose reply was lost must be found: add `list`, or send `${key.id}` in the mint";
                cx.error(&self.span, format!("{} needs `list`", cx.subject()), hint);
            } else if !mint.carries("name") {
                let hint = "`list` finds a key by that name, so put it in the request's path or body";
                cx.error(&mint.span, "`mint` must send `${key.name}`", hint);
            }
        }
        if let Some(age) = self.renew_after.as_ref().filter(|_| self.holds_data) {
            cx.error(
                &age.span,
                "a key that holds data is never rotated",
                "remove `renew_after` or `holds_data`",
            );
        }
    }
}

impl Rules for Mint {
    fn check_values(&mut self, cx: &mut Context) {
        for (name, pointer) in
            self.outputs.iter().filter(|(name, _)| matches!(name.as_str(), "id" | "secret"))
        {
            cx.error(
                &pointer.span,
                format!("an output cannot be named `{name}`"),
                format!("use `mint.{name}`"),
            );
        }
    }
}

impl Rules for Call {}
impl Rules for Listing {}

/// `METHOD /path`.
#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    /// Starts with a slash, and may have a query.
    pub path: Text,
}

impl Request {
    fn split(mut path: Text) -> Option<Self> {
        let Some(Part::Literal(start)) = path.parts.first_mut() else { return None };
        let (method, rest) = start.trim_start().split_once(' ')?;
        let method = Method::parse(method)?;
        *start = rest.trim_start().to_owned();
        is_url_path(start).then_some(Self { method, path })
    }
}

impl Decode for Request {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let request = Self::split(Text::decode(node, cx)?);
        if request.is_none() {
            let hint = "for example `POST /keys`; the methods are GET, POST, PUT, PATCH and DELETE";
            cx.error(&node.span, format!("{} must be `METHOD /path`", cx.subject()), hint);
        }
        request
    }
}

schema_as!(Request, json!({"type": "string"}));
