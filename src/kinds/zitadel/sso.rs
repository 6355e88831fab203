//! Single sign-on: an organization's identity providers, and turning its passwords off.

use super::hosts::login_site;
use super::organization::MAIN;
use super::tenant::{Tenant, list, secret};
use super::{Auth, LOGIN_POLICY};
use crate::declaration::prelude::*;
use crate::kinds::expand::{Consumer, Cx};
use crate::model::{Diagnostic, Docs, Each, End, Expr, Resource, Secret, Takeover, Writes, kind, sha256_hex};

choices! {
    pub enum SsoType: "a type of provider" { Oidc = "oidc", Entra = "entra", Google = "google", Saml = "saml" }
}

records! {
    pub struct Sso {
        /// The kind of provider.
        pub r#type: Located<SsoType>,
        /// What the sign-in page calls it. Default: its key.
        pub name: Option<Located<String>>,
        /// For `oidc`: the issuer's URL, exactly as its tokens give it.
        pub issuer: Option<Located<ProviderUrl>>,
        /// For `entra`: the id of the customer's directory.
        pub tenant: Option<Located<Directory>>,
        /// The id of the client that the customer has registered. Not for `saml`.
        pub client_id: Option<Text>,
        /// That client's secret, as a reference.
        pub client_secret: Option<Text>,
        /// The scopes to ask for. Default: `openid`, `profile` and `email`.
        pub scopes: Vec<Located<String>>,
        /// For `saml`: the file with the provider's metadata.
        pub metadata: Option<LocalFile>,
        /// For `saml`: where ZITADEL is to fetch that metadata.
        pub metadata_url: Option<Located<ProviderUrl>>,
        /// Whether whoever the provider signs in gets an account. Default: `false`.
        pub auto_create: bool,
        /// Whether they get the account that has their email address. Default: `false`.
        pub auto_link: bool,
    }
}

const LARGEST_METADATA: usize = 500_000;

impl Rules for Sso {
    fn check_fields(fields: &mut Fields) {
        let Some(kind) = fields.get("type").and_then(|node| SsoType::parse(node.as_str()?)) else { return };
        let is_saml = kind == SsoType::Saml;
        let uses = [
            ("issuer", kind == SsoType::Oidc, true),
            ("tenant", kind == SsoType::Entra, true),
            ("client_id", !is_saml, true),
            ("client_secret", !is_saml, true),
            ("scopes", !is_saml, false),
            ("metadata", is_saml, false),
            ("metadata_url", is_saml, false),
        ];
        for (name, is_used, is_needed) in uses {
            if !is_used {
                fields.forbid(name, format_args!("is not for `{kind}`"), "remove it, or use another `type`");
            } else if is_needed {
                fields.require(name, format_args!(" for `{kind}`"));
            }
        }
        if is_saml {
            fields.exactly_one("metadata", "metadata_url");
        }
    }

    fn check_values(&mut self, cx: &mut Context) {
        if let Some((file, xml)) = self.metadata.as_ref().zip(self.metadata()) {
            if !xml.contains("IDPSSODescriptor") {
                let hint = "ask the customer for the XML that has an `IDPSSODescriptor`";
                cx.error(
                    &file.span,
                    format!("{} is not the metadata of a SAML identity provider", file.name),
                    hint,
                );
            } else if xml.len() > LARGEST_METADATA {
                cx.error(
                    &file.span,
                    "ZITADEL takes at most 500 kB of metadata",
                    "keep only the provider's own entity",
                );
            }
        }
        let is_odd = |scope: &&Located<String>| {
            !(1..=100).contains(&scope.len()) || scope.contains(char::is_whitespace)
        };
        if let Some(scope) = self.scopes.iter().find(is_odd).or(self.scopes.get(20)) {
            cx.error(
                &scope.span,
                "ZITADEL takes up to 20 scopes, each one word",
                "list them as `[openid, email]`",
            );
        }
        if self.auto_link && *self.r#type == SsoType::Saml {
            let warning = Diagnostic::warning(
                "ZITADEL reads no address from a SAML reply, so `auto_link` needs an Action that supplies one",
            );
            cx.report(warning.at(&self.r#type.span).hint("without such an Action, remove `auto_link`"));
        }
        if self.auto_create && *self.r#type == SsoType::Google {
            let warning = Diagnostic::warning(
                "ZITADEL cannot limit Google to one domain, so anyone may get an account",
            );
            cx.report(
                warning.at(&self.r#type.span).hint("have the customer make their OAuth client Internal"),
            );
        }
    }
}

impl SsoType {
    /// Whether such a provider lets in a person who is not linked yet. Only an address links, and SAML gives none.
    pub fn is_automatic(self, auto_create: bool, auto_link: bool) -> bool {
        auto_create || (auto_link && self != Self::Saml)
    }
}

impl Sso {
    fn is_automatic(&self) -> bool {
        self.r#type.is_automatic(self.auto_create, self.auto_link)
    }

    pub fn shown_name<'a>(&'a self, key: &'a str) -> &'a str {
        self.name.as_ref().map_or(key, |name| name.trim())
    }

    /// It is sent as UTF-8, so a declaration of any other encoding must go.
    fn metadata(&self) -> Option<String> {
        let text = self.metadata.as_ref()?.text().unwrap_or_default();
        let body = text.trim().strip_prefix("<?xml").and_then(|rest| rest.split_once("?>"));
        Some(body.map_or(&*text, |(_, body)| body).trim().to_owned())
    }
}

/// It is kept as it is written, since a final slash is part of an issuer's name.
#[derive(Clone, Debug)]
pub struct ProviderUrl(String);

impl Scalar for ProviderUrl {
    const WANTED: &'static str = "an `https://` URL of at most 200 characters";

    fn parse(text: &str) -> Option<Self> {
        let (text, url) = (text.trim(), url::Url::parse(text).ok()?);
        let is_local =
            url.scheme() == "http" && matches!(url.host_str()?, "localhost" | "127.0.0.1" | "[::1]");
        (text.len() <= 200 && url.password().is_none() && (url.scheme() == "https" || is_local))
            .then(|| Self(text.to_owned()))
    }
}

/// Words such as `common` would admit every Microsoft account, and a domain fails the check of a token's issuer.
#[derive(Clone, Debug)]
pub struct Directory(String);

impl Scalar for Directory {
    const WANTED: &'static str = "the Directory (tenant) ID that Entra shows, which is a UUID";

    fn parse(text: &str) -> Option<Self> {
        const PERSONAL_ACCOUNTS: &str = "9188040d-6c67-4c5b-b112-36a304b66dad";
        Some(uuid::Uuid::parse_str(text.trim()).ok()?.to_string())
            .filter(|id| id != PERSONAL_ACCOUNTS)
            .map(Self)
    }
}

kind! {
    /// Its end loses the links between people's accounts and their identities at the provider.
    pub const SSO: SsoKind = "zitadel.sso" {
        docs: Docs {
            summary: "An identity provider of the organization, offered at sign-in",
            example: "okta",
            permissions: "`org.idp.read`, `org.idp.write`, `policy.read`, `policy.write`",
        },
        end: End::LosesData,
        takeover: Takeover::Overlaps,
    }
    fields {
        org: String => [Locates, Replaces],
        name: String => [Locates],
        kind: String = "type" => [Replaces],
        /// A link holds only the person's id at the provider, which at another one may be someone else's.
        issuer: String => [Replaces],
        tenant: String => [Replaces],
        client_id: String,
        client_secret: Secret => [Unreadable],
        scopes: Vec<String>,
        /// The digest of the attachment of this name.
        metadata: String,
        metadata_url: String => [Unreadable],
        auto_create: bool,
        auto_link: bool,
    }
}

kind! {
    /// This is apart from the login policy, so that it comes after the providers and goes before them.
    pub const SSO_ONLY: SsoOnlyKind = "zitadel.sso_only" {
        docs: Docs {
            summary: "`login.passwords: false`",
            example: "main",
            permissions: "`policy.read`, `policy.write`, `user.read`",
        },
        writes: Writes::UNIQUE,
    }
    fields {
        org: String => [Locates, Replaces],
        /// The providers' ids, by their keys.
        provider: Each<String> = "provider." => [Unreadable],
        /// Whether any of them lets in a person who is not linked yet.
        is_automatic: bool = "automatic" => [Unreadable],
    }
}

/// ZITADEL gives a provider addresses on the host at which a person signs in.
pub fn outputs(cx: &mut Cx<'_, '_>, auth: &Auth, issuer: &str) {
    let login = login_site(cx).map_or_else(|| issuer.to_owned(), |site| site.url());
    for (key, sso) in &auth.sso {
        let id = cx.address(&SSO, key).id();
        if *sso.r#type == SsoType::Saml {
            for (name, end) in [("entity_id", "metadata"), ("metadata_url", "metadata"), ("acs_url", "acs")] {
                let parts = vec![
                    Expr::plain(format!("{login}/idps/")),
                    id.clone().into(),
                    Expr::plain(format!("/saml/{end}")),
                ];
                cx.define(format!("auth.sso.{key}.{name}"), Expr::Concat(parts));
            }
        } else {
            cx.define(format!("auth.sso.{key}.redirect_uri"), format!("{login}/idps/callback"));
            cx.define(
                format!("auth.sso.{key}.v1_redirect_uri"),
                format!("{issuer}/ui/login/login/externalidp/callback"),
            );
        }
        cx.define(format!("auth.sso.{key}.id"), id);
    }
}

impl Tenant<'_, '_, '_> {
    pub fn single_sign_on(&mut self) {
        let auth = self.auth;
        auth.sso.iter().for_each(|(key, declared)| self.provider(key, declared));
        let passwords = auth.login.as_ref().and_then(|login| login.passwords.as_ref());
        let Some(passwords) = passwords.filter(|passwords| !passwords.value) else { return };
        if auth.sso.is_empty() && !self.cx.scope.is_broken("auth.sso") {
            let message = "with no passwords and no `auth.sso`, nobody could sign in";
            self.cx.error(&passwords.span, message, "add a provider, or remove `passwords: false`");
        }
        let mut only = (self.resource(&SSO_ONLY, MAIN, "auth.login.passwords", &passwords.span))
            .within(SSO_ONLY.org, &self.org)
            .field(SSO_ONLY.is_automatic, auth.sso.values().any(|sso| sso.is_automatic()));
        for key in auth.sso.keys() {
            only.set(SSO_ONLY.provider.at(key), self.cx.address(&SSO, key).id());
        }
        self.add(only.after([self.cx.address(&LOGIN_POLICY, MAIN)]));
    }

    fn provider(&mut self, key: &str, declared: &Entry<Sso>) {
        self.check_length("a provider's name", declared.shown_name(key), &declared.span);
        let consumer = Consumer::new("sso", key, declared);
        let mut scopes = Vec::from_iter(declared.scopes.iter().map(|scope| scope.as_str()));
        if scopes.is_empty() && *declared.r#type != SsoType::Saml {
            scopes = vec!["openid", "profile", "email"];
        }
        let metadata = declared.metadata();
        let mut provider: Resource<SsoKind> = (self.cx.entry(&SSO, "auth.sso", key, declared))
            .within(SSO.org, &self.org)
            .after([self.cx.address(&LOGIN_POLICY, MAIN)])
            .field(SSO.name, declared.shown_name(key))
            .field(SSO.kind, declared.r#type.as_str())
            .field(SSO.issuer, declared.issuer.as_ref().map(|url| &url.value.0))
            .field(SSO.tenant, declared.tenant.as_ref().map(|id| &id.value.0))
            .field(SSO.client_id, declared.client_id.as_ref().map(|id| self.cx.secret_text(id, &consumer)))
            .field(
                SSO.client_secret,
                declared.client_secret.as_ref().map(|it| secret(self.cx, it, &consumer)),
            )
            .field(SSO.scopes, list(scopes))
            .field(SSO.metadata, metadata.as_ref().map(sha256_hex))
            .field(SSO.metadata_url, declared.metadata_url.as_ref().map(|url| &url.value.0))
            .field(SSO.auto_create, declared.auto_create)
            .field(SSO.auto_link, declared.auto_link);
        provider
            .attachments
            .extend(metadata.map(|xml| (SSO.metadata.name().to_owned(), xml.into_bytes().into())));
        self.add(provider);
    }
}
