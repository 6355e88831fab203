//! Secrets that are generated, held or read from Parameter Store.

use super::prelude::*;
use crate::declaration::node::Node;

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
