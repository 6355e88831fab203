//! Clients, their secrets, and the login host to which they send their users.

use super::hosts::login_site;
use super::organization::MAIN;
use super::tenant::{Tenant, companion, list};
use crate::declaration::Text;
use crate::kinds::expand::Cx;
use crate::kinds::zitadel::{Auth, Client, ClientType, LOGIN_POLICY};
use crate::model::{Docs, Expr, Has, KindDef, Resource, Role, Secret, Takeover, Writes, group, kind};

kind! {
    pub const CLIENT: ClientKind = "zitadel.client" {
        docs: Docs {
            summary: "An OIDC or API application",
            example: "web",
            permissions: "`project.app.read`, `project.app.write`, `project.app.delete`",
        },
        takeover: Takeover::Succeeds,
        writes: Writes::UNIQUE,
    }
    fields {
        project: String => [Locates, Replaces],
        name: String => [Locates],
        kind: String = "type",
        /// It is `api`, or unset for OIDC.
        protocol: String => [Replaces],
        redirect_uris: Vec<String>,
        post_logout_redirect_uris: Vec<String>,
    }
    outputs { client_id: String, }
}

group! {
    pub const OF_CLIENT: OfClient;
    fields { project: String, client: String, }
}

kind! {
    pub const CLIENT_SECRET: ClientSecretKind = "zitadel.client_secret" {
        docs: Docs {
            summary: "The secret of a `web` or `api` client",
            example: "web",
            permissions: "`project.app.write`",
        },
        role: Role::Key,
        writes: Writes::UNIQUE,
    }
    shares OF_CLIENT: OfClient { project => [Locates, Replaces], client => [Locates, Replaces], }
    outputs { secret: Secret, }
}

kind! {
    /// This is apart from the client, so that a login host which does not answer yet holds back nothing else.
    pub const CLIENT_LOGIN: ClientLoginKind = "zitadel.client_login" {
        docs: Docs {
            summary: "The setting that sends a client's users to the scope's login host",
            example: "web",
            permissions: "`project.app.read`, `project.app.write`",
        },
        writes: Writes::UNIQUE,
    }
    shares OF_CLIENT: OfClient { project => [Locates, Replaces], client => [Locates, Replaces], }
    fields { base_uri: String, }
}

kind! {
    pub const TRUSTED_DOMAIN: TrustedDomainKind = "zitadel.trusted_domain" {
        docs: Docs {
            summary: "A login host, among the instance's trusted domains",
            example: "auth.acme.example",
            permissions: "`iam.read`, `iam.write`, `iam.feature.read`",
        },
        writes: Writes::UNIQUE,
    }
    fields { host: String => [Locates, Replaces], }
}

/// The base path of ZITADEL's login app.
const LOGIN_PATH: &str = "/ui/v2/login";
const NO_OVERLAP: &str = "ZITADEL replaces a client secret with no overlap: once a new one is minted, \
                          sign-in fails until what uses it is redeployed";

fn has_secret(client: &Client) -> bool {
    matches!(*client.r#type, ClientType::Web | ClientType::Api)
}

pub fn outputs(cx: &mut Cx<'_, '_>, auth: &Auth) {
    for (key, client) in &auth.clients {
        cx.define(format!("auth.clients.{key}.id"), cx.address(&CLIENT, key).output(CLIENT.client_id));
        if has_secret(client) {
            cx.define(
                format!("auth.clients.{key}.secret"),
                cx.address(&CLIENT_SECRET, key).output(CLIENT_SECRET.secret),
            );
        }
    }
}

impl Tenant<'_, '_, '_> {
    pub fn clients(&mut self) {
        let login = login_site(self.cx).map(|site| {
            let trusted = self.resource(&TRUSTED_DOMAIN, &site.host, &site.declared(), &site.span);
            let trusted =
                trusted.field(TRUSTED_DOMAIN.host, site.host.as_str()).succeeding(site.succession());
            (self.add(trusted), site)
        });
        // No client is made while strangers can still register in the organization.
        let policy = self.cx.address(&LOGIN_POLICY, MAIN);
        for (key, declared) in &self.auth.clients {
            let is_api = *declared.r#type == ClientType::Api;
            let client = (self.cx.entry(&CLIENT, "auth.clients", key, declared))
                .within(CLIENT.project, &self.project)
                .after([policy.clone()])
                .field(CLIENT.name, self.cx.remote_name("ZITADEL client", key, &declared.span))
                .field(CLIENT.kind, declared.r#type.as_str())
                .field(CLIENT.protocol, is_api.then_some("api"))
                .field(CLIENT.redirect_uris, self.uris(&declared.redirect_uris))
                .field(CLIENT.post_logout_redirect_uris, self.uris(&declared.post_logout_redirect_uris));
            if has_secret(declared) {
                self.add(Resource {
                    caution: Some(NO_OVERLAP.to_owned()),
                    ..self.part(&CLIENT_SECRET, &client)
                });
            }
            // Users are sent to the login host only once it answers.
            if let Some((trusted, site)) = login.as_ref().filter(|_| !is_api) {
                let setting = Resource { declared: site.declared(), ..self.part(&CLIENT_LOGIN, &client) }
                    .field(CLIENT_LOGIN.base_uri, format!("{}{LOGIN_PATH}", site.url()))
                    .after([trusted.clone()]);
                self.add(self.cx.after_reachable(setting, site));
            }
            self.add(client);
        }
    }

    fn part<K: KindDef + Has<OfClient>>(&self, kind: &K, client: &Resource<ClientKind>) -> Resource<K> {
        companion(kind, client)
            .within(OF_CLIENT.client, &client.address)
            .field(OF_CLIENT.project, self.project.id())
    }

    fn uris(&mut self, uris: &[Text]) -> Option<Vec<Expr>> {
        list(uris.iter().flat_map(|uri| self.cx.plain_texts(uri)))
    }
}
