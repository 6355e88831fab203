//! Secrets, exports, protection and adoptions: what a scope keeps in state alone.

use serde_json::{Value as Json, json};

use super::aws;
use crate::declaration::prelude::*;
use crate::declaration::{Node, Reference};
use crate::kinds::expand::Cx;
use crate::model;
use crate::model::{Address, Description, Diagnostic, Docs, Expr, RemoteId, Resource, Role, SCOPE, kind};

pub const ALL: &[&Description] = &[SECRET.description(), PROTECTION.description(), SCOPE.description()];

choices! {
    pub enum SecretFormat: "a format" { Base64Url = "base64url", Base64 = "base64", Hex = "hex", Alnum = "alnum" }
}

records! {
    /// With neither `generate` nor `ssm`, a person supplies the value with `orgform secret set`.
    pub struct Secret {
        /// A number of random bytes (characters, for `alnum`), or `ed25519` for a key pair.
        pub generate: Option<Located<Generate>>,
        /// How the random bytes are written. Default: `base64url`.
        pub format: Located<SecretFormat> = SecretFormat::Base64Url,
        /// The name of a parameter in AWS Parameter Store.
        pub ssm: Option<Located<String>>,
        /// Data is encrypted with it, so it is never rotated or set anew.
        pub holds_data: bool,
    }
}

impl Rules for Secret {
    fn check_fields(fields: &mut Fields) {
        fields.exclusive("generate", "ssm");
        fields.exclusive("holds_data", "ssm");
        fields.needs("format", "generate");
        if fields.get("generate").and_then(Node::as_str).and_then(Generate::parse) == Some(Generate::Ed25519)
        {
            fields.forbid("format", "has no meaning for a key pair", "remove it: the keys are always PEM");
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Generate {
    /// This many bytes, or characters of `alnum`.
    Random(u16),
    Ed25519,
}

impl Scalar for Generate {
    const WANTED: &'static str = "a length from 1 to 4096, or `ed25519`";

    fn parse(text: &str) -> Option<Self> {
        if text.eq_ignore_ascii_case("ed25519") {
            return Some(Self::Ed25519);
        }
        text.parse().ok().filter(|length| (1..=4096).contains(length)).map(Self::Random)
    }
}

kind! {
    pub const SECRET: SecretKind = "orgform.secret" {
        docs: Docs {
            summary: "A generated or held secret, sealed in state",
            example: "cookie",
            permissions: "",
        },
        role: Role::Secret,
    }
    fields {
        /// A length, or `ed25519`. A held secret has none. A generated one may be the key to a database.
        generate: Json => [MeansData],
        format: String,
    }
    outputs {
        value: model::Secret,
        /// Only a key pair has it.
        public: String,
    }
}

kind! {
    pub const PROTECTION: ProtectionKind = "orgform.protection" {
        docs: Docs {
            summary: "`protect: true`, kept in state so that it outlives the file",
            example: "protect",
            permissions: "",
        },
        role: Role::Guard,
    }
}

pub fn outputs(cx: &mut Cx<'_, '_>) {
    for (key, secret) in &cx.scope.secrets {
        let address = cx.address(&SECRET, key);
        let value = match &secret.ssm {
            Some(name) => aws::ssm_secret(cx, key, name),
            None => address.output(SECRET.value).into(),
        };
        if secret.generate.as_ref().is_some_and(|generate| generate.value == Generate::Ed25519) {
            cx.define(format!("secrets.{key}.public"), address.output(SECRET.public));
        }
        cx.define(format!("secrets.{key}.sha256"), Expr::Sha256(Box::new(value.clone())));
        cx.define(format!("secrets.{key}"), value);
    }
}

pub fn exports(cx: &mut Cx<'_, '_>) {
    for (name, text) in &cx.scope.exports {
        let value = cx.plain_text(text, None);
        let own = |reference: &Reference| reference.path.first().is_some_and(|root| root != "platform");
        if cx.is_internal(text) && text.references().all(own) {
            cx.needs_shared_network("this gives the platform an internal address", &text.span);
        }
        cx.define(format!("exports.{name}"), value);
    }
}

/// Runs once all resources are there.
pub fn adoptees(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    let adoptable = |address: &Address| address.scope == scope.name && address.kind.role == Role::Object;
    for (local, id) in &scope.adopt {
        let address = format!("{}/{local}", scope.name).parse().ok().filter(adoptable);
        match address.and_then(|address| cx.all.desired.resources.get_mut(&address)) {
            Some(resource) => resource.adoptee = Some(RemoteId::new(id.as_str())),
            None if !scope.broken.is_empty() => {}
            None => {
                let declared = cx.all.desired.resources.keys().filter(|address| adoptable(address));
                let declared: Vec<String> = declared.map(Address::local).collect();
                let error = Diagnostic::error(format!("`{local}` is not declared, so it cannot be adopted"));
                cx.report(error.at(&id.span).hint("remove it from `adopt`").suggest(local, &declared));
            }
        }
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    for (key, secret) in cx.scope.secrets.iter().filter(|(_, secret)| secret.ssm.is_none()) {
        let resource =
            Resource { holds_data: secret.holds_data, ..cx.entry(&SECRET, "secrets", key, secret) };
        cx.add(match secret.generate.as_deref() {
            Some(Generate::Random(length)) => {
                resource.field(SECRET.generate, json!(length)).field(SECRET.format, secret.format.as_str())
            }
            Some(Generate::Ed25519) => resource.field(SECRET.generate, json!("ed25519")),
            None => resource,
        });
    }
    match cx.scope.protect {
        Some(true) => cx.add(Resource::new(cx.address(&PROTECTION, "protect"), "protect", &cx.scope.file)),
        Some(false) => {
            cx.all.desired.unprotected.insert(cx.scope.name.clone());
        }
        None => {}
    }
}
