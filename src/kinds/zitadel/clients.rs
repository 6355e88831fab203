//! Clients, their secrets, and the login host to which they send their users.

use super::hosts::{login_base, login_site};
use super::organization::MAIN;
use super::projects::Project;
use super::tenant::{Tenant, companion, list};
use crate::declaration::{Entry, Text};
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

const NO_OVERLAP: &str = "ZITADEL replaces a client secret with no overlap: once a new one is minted, \
                          sign-in fails until what uses it is redeployed";

fn has_secret(client: &Client) -> bool {
    matches!(*client.r#type, ClientType::Web | ClientType::Api)
}

pub fn outputs(cx: &mut Cx<'_, '_>, auth: &Auth) {
    for project in Project::all(cx.scope, auth) {
        for (key, client) in project.clients {
            let path = format!("{}.clients.{key}", project.declared());
            cx.define(format!("{path}.id"), project.member(&CLIENT, key).output(CLIENT.client_id));
            if has_secret(client) {
                cx.define(
                    format!("{path}.secret"),
                    project.member(&CLIENT_SECRET, key).output(CLIENT_SECRET.secret),
                );
            }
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
        let projects = Vec::from_iter(Project::all(self.cx.scope, self.auth));
        for (project, (key, declared)) in projects.iter().flat_map(|it| std::iter::repeat(it).zip(it.clients))
        {
            let is_api = *declared.r#type == ClientType::Api;
            let client = (self.client(project, key, declared))
                .after([policy.clone()])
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
                    .field(CLIENT_LOGIN.base_uri, login_base(site))
                    .after([trusted.clone()]);
                self.add(self.cx.after_reachable(setting, site));
            }
            self.add(client);
        }
    }

    fn client(&mut self, project: &Project<'_>, key: &str, declared: &Entry<Client>) -> Resource<ClientKind> {
        let (address, span) = (project.member(&CLIENT, key), &declared.span);
        let name = match project.further {
            Some((project, _)) => format!("{}-{project}-{key}", self.cx.scope_name()),
            None => self.cx.remote_name("ZITADEL client", key, span),
        };
        if project.former().is_some() && declared.renamed_from.is_some() {
            self.cx.error(
                span,
                "both this client and its project have `renamed_from`",
                "apply one rename, and remove it",
            );
        }
        let own = declared.former().map(|old| project.member(&CLIENT, &old).name.clone());
        Resource::new(address, format!("{}.clients.{key}", project.declared()), span)
            .formerly(own.or(project.former().map(|old| format!("projects.{old}.{key}"))))
            .within(CLIENT.project, &project.address())
            .field(CLIENT.name, name)
    }

    fn part<K: KindDef + Has<OfClient>>(&self, kind: &K, client: &Resource<ClientKind>) -> Resource<K> {
        companion(kind, client)
            .within(OF_CLIENT.client, &client.address)
            .field(OF_CLIENT.project, client.get(CLIENT.project).cloned())
    }

    fn uris(&mut self, uris: &[Text]) -> Option<Vec<Expr>> {
        list(uris.iter().flat_map(|uri| self.cx.plain_texts(uri)))
    }
}
