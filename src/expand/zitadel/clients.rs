//! Clients, their secrets, and the login host to which they send their users.

use super::{MAIN, Tenant, companion, list, login_site};
use crate::declaration::{Auth, Client, ClientType, Text};
use crate::expand::cloudflare::succession;
use crate::expand::context::Cx;
use crate::model::kinds::zitadel::{CLIENT, CLIENT_LOGIN, CLIENT_SECRET, LOGIN_POLICY, TRUSTED_DOMAIN};
use crate::model::{Expr, Resource};

/// The base path of ZITADEL's login app.
const LOGIN_PATH: &str = "/ui/v2/login";
const NO_OVERLAP: &str = "ZITADEL replaces a client secret with no overlap: once a new one is minted, \
                          sign-in fails until what uses it is redeployed";

fn has_secret(client: &Client) -> bool {
    matches!(*client.r#type, ClientType::Web | ClientType::Api)
}

pub fn outputs(cx: &mut Cx<'_, '_>, auth: &Auth) {
    for (key, client) in &auth.clients {
        cx.define(format!("auth.clients.{key}.id"), cx.address(&CLIENT, key).output("client_id"));
        if has_secret(client) {
            cx.define(format!("auth.clients.{key}.secret"), cx.address(&CLIENT_SECRET, key).secret("secret"));
        }
    }
}

impl Tenant<'_, '_, '_> {
    pub(super) fn clients(&mut self) {
        let login = login_site(self.cx).map(|site| {
            let trusted = self.resource(&TRUSTED_DOMAIN, &site.host, &site.declared(), &site.span);
            let trusted = trusted.field("host", site.host.as_str()).succeeding(succession(self.cx, &site));
            (self.add(trusted), site)
        });
        // No client is made while strangers can still register in the organization.
        let policy = self.cx.address(&LOGIN_POLICY, MAIN);
        for (key, declared) in &self.auth.clients {
            let is_api = *declared.r#type == ClientType::Api;
            let client = (self.cx.entry(&CLIENT, "auth.clients", key, declared))
                .within("project", &self.project)
                .after([policy.clone()])
                .field("name", self.cx.remote_name("ZITADEL client", key, &declared.span))
                .field("type", declared.r#type.as_str())
                .field("protocol", is_api.then_some("api"))
                .field("redirect_uris", self.uris(&declared.redirect_uris))
                .field("post_logout_redirect_uris", self.uris(&declared.post_logout_redirect_uris));
            let project = self.project.id();
            let part = |kind| {
                companion(kind, &client).within("client", &client.address).field("project", project.clone())
            };
            if has_secret(declared) {
                self.add(Resource { caution: Some(NO_OVERLAP.to_owned()), ..part(&CLIENT_SECRET) });
            }
            // Users are sent to the login host only once it answers.
            if let Some((trusted, site)) = login.as_ref().filter(|_| !is_api) {
                let setting = Resource { declared: site.declared(), ..part(&CLIENT_LOGIN) }
                    .field("base_uri", format!("{}{LOGIN_PATH}", site.url()))
                    .after([trusted.clone()]);
                self.add(self.cx.after_reachable(setting, site));
            }
            self.add(client);
        }
    }

    fn uris(&mut self, uris: &[Text]) -> Option<Vec<Expr>> {
        list(uris.iter().map(|uri| self.cx.plain_text(uri, None)))
    }
}
