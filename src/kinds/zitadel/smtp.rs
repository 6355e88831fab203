//! The instance's mail provider.

use super::hosts::instance_site;
use super::tenant::secret;
use crate::declaration::prelude::*;
use crate::kinds::expand::{Consumer, Cx};
use crate::model::{At, Docs, Resource, ScopeName, Secret, Takeover, Writes, kind};

records! {
    pub struct Smtp with span {
        /// The mail server, as `HOST` or `HOST:PORT`. The port defaults to 587.
        pub host: Located<MailServer>,
        /// The sender, as `ADDRESS` or `NAME <ADDRESS>`.
        pub from: Located<Sender>,
        /// The name with which ZITADEL signs in to the server.
        pub user: Option<Text>,
        /// A secret, or a key of an issuer.
        pub password: Option<Text>,
        /// `false` sends mail and the password unencrypted. Default: `true`.
        pub tls: Located<bool> = true,
    }
}

impl Rules for Smtp {
    fn check_fields(fields: &mut Fields) {
        fields.needs("user", "password");
        fields.needs("password", "user");
    }
}

/// A host with its port.
#[derive(Clone, Debug)]
pub struct MailServer(String);

impl Scalar for MailServer {
    const WANTED: &'static str =
        "a host such as `smtp.acme.example` or `smtp.acme.example:465`, with no scheme";

    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (host, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, "587"));
        let port: std::num::NonZeroU16 = port.parse().ok()?;
        Some(Self(format!("{}:{port}", url::Host::parse(host.trim_end_matches('.')).ok()?)))
    }
}

#[derive(Clone, Debug)]
pub struct Sender {
    name: Option<String>,
    address: Email,
}

impl Scalar for Sender {
    const WANTED: &'static str = "an email address, or `Name <address>`, of at most 200 characters";

    fn parse(text: &str) -> Option<Self> {
        let text = Some(text.trim())
            .filter(|text| text.chars().count() <= 200 && !text.contains(char::is_control))?;
        let (name, address) = text.strip_suffix('>').and_then(|it| it.rsplit_once('<')).unwrap_or(("", text));
        let name = Some(name.trim().trim_matches('"').to_owned()).filter(|name| !name.is_empty());
        Some(Self { name, address: Email::parse(address)? })
    }
}

kind! {
    pub const SMTP: SmtpKind = "zitadel.smtp" {
        docs: Docs {
            summary: "The instance's active mail provider",
            example: "main",
            permissions: "`iam.read`, `iam.write`",
        },
        takeover: Takeover::Overlaps,
        writes: Writes { is_interchangeable: true, ..Writes::DUPLICATING },
    }
    fields {
        host: String,
        from: String,
        from_name: String,
        tls: bool,
        user: String,
        /// ZITADEL accepts a new password by two routes, and then goes on sending the old one.
        password: Secret => [Unreadable, Replaces],
    }
}

pub fn provider() -> At<SmtpKind> {
    At::new(&ScopeName::platform(), &SMTP, "main")
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let declared = cx.platform.zitadel.as_ref().and_then(|zitadel| zitadel.smtp.as_ref());
    let Some(smtp) = declared.filter(|_| cx.scope.name.is_platform()) else { return };
    let consumer =
        Consumer { section: "zitadel", key: "smtp".to_owned(), renamed_from: None, url: None, server: None };
    let resource = Resource::new(provider(), "zitadel.smtp", &smtp.span)
        .field(SMTP.host, &smtp.host.0)
        .field(SMTP.from, smtp.from.address.as_str())
        .field(SMTP.from_name, smtp.from.name.as_ref().unwrap_or(&cx.platform.name))
        .field(SMTP.tls, *smtp.tls)
        .field(SMTP.user, smtp.user.as_ref().map(|user| cx.secret_text(user, &consumer)))
        .field(SMTP.password, smtp.password.as_ref().map(|password| secret(cx, password, &consumer)));
    let resource = match instance_site(cx) {
        Some(site) => cx.after_reachable(resource, &site),
        None => resource,
    };
    cx.add(resource);
}
