//! The ZITADEL organization of a scope.

use super::branding::Branding;
use super::smtp::Smtp;
use super::sso::Sso;
use crate::declaration::prelude::*;
use crate::model::{Diagnostic, Span};

choices! {
    pub enum ClientType: "a client type" { Web = "web", Spa = "spa", Native = "native", Api = "api" }
}

records! {
    pub struct Auth with span {
        /// OIDC and API clients.
        pub clients: BTreeMap<String, Entry<Client>> where Name,
        /// The keys of the project's roles.
        pub roles: Vec<Located<String>>,
        /// The first administrator, who is invited once.
        pub owner: Option<Owner>,
        /// Further people, each of whom is invited once.
        pub members: BTreeMap<String, Entry<Member>> where Name,
        /// Further projects, each with its own roles and clients.
        pub projects: BTreeMap<String, Entry<Project>> where Name,
        /// The identity providers through which people sign in.
        pub sso: BTreeMap<String, Entry<Sso>> where Name,
        /// The colours and images of the sign-in pages.
        pub branding: Option<Branding>,
        /// Machine users, each with a token.
        pub machines: BTreeMap<String, Entry<Machine>> where Name,
        /// How people sign in.
        pub login: Option<Login>,
        /// Verifies the scope's `domain` for the organization.
        pub claim_domain: bool,
        /// A second organization, for the tenant's own users.
        pub customers: Option<Customers>,
    }

    pub struct Client {
        /// The kind of client. `web` and `api` clients have a secret.
        pub r#type: Located<ClientType>,
        /// Where ZITADEL may send people after they sign in.
        pub redirect_uris: Vec<Text>,
        /// Where ZITADEL may send people after they sign out.
        pub post_logout_redirect_uris: Vec<Text>,
    }

    pub struct Owner with span {
        /// Where the invitation goes.
        pub email: Located<Email>,
        /// The owner's given name.
        pub given_name: Option<Located<String>>,
        /// The owner's family name.
        pub family_name: Option<Located<String>>,
        /// Roles of the project to grant. The owner manages the organization's users and their roles, and
        /// the whole organization only with `ORG_OWNER`.
        pub roles: Vec<Located<String>>,
        /// Roles in further projects, by the project's key. A project of the platform's is `platform.KEY`.
        pub projects: BTreeMap<String, Vec<Located<String>>>,
    }

    pub struct Member {
        /// Where the invitation goes.
        pub email: Located<Email>,
        /// The person's given name.
        pub given_name: Option<Located<String>>,
        /// The person's family name.
        pub family_name: Option<Located<String>>,
        /// Roles of the project to grant, and administrator roles such as `ORG_USER_MANAGER`.
        pub roles: Vec<Located<String>>,
        /// Roles in further projects, by the project's key. A project of the platform's is `platform.KEY`.
        pub projects: BTreeMap<String, Vec<Located<String>>>,
    }

    pub struct Project {
        /// OIDC and API clients.
        pub clients: BTreeMap<String, Entry<Client>> where Name,
        /// The keys of the project's roles.
        pub roles: Vec<Located<String>>,
        /// Only in the platform. It lets the people of every org sign in, and be given these roles.
        pub grant: Option<Vec<Located<String>>>,
    }

    pub struct Machine {
        /// Roles to grant.
        pub roles: Vec<Located<String>>,
        /// Roles in further projects, by the project's key. A project of the platform's is `platform.KEY`.
        pub projects: BTreeMap<String, Vec<Located<String>>>,
        /// Roles on the whole instance, such as `IAM_LOGIN_CLIENT`. An org may have only those in
        /// the platform's `zitadel.org_instance_roles`.
        pub instance_roles: Vec<Located<String>>,
        /// The life of its token, which is renewed when under a third is left.
        pub expires_in: Option<Located<Duration>>,
    }

    pub struct Login with span {
        /// Whether people may register themselves. Default: `false`.
        pub register: Option<bool>,
        /// Whether a second factor is required.
        pub mfa: Option<bool>,
        /// `false` leaves `sso` as the only way to sign in.
        pub passwords: Option<Located<bool>>,
        /// `true` gives the scope its login host. A hostname pins one.
        pub host: Located<LoginHost> = LoginHost::None,
    }

    pub struct Customers with span {
        /// Whether customers may register themselves. Default: as in `login`.
        pub register: Option<bool>,
        /// Whether customers need a second factor. Default: as in `login`.
        pub mfa: Option<bool>,
        /// The roles of the project that their organization is granted.
        pub roles: Vec<Located<String>>,
    }
}

impl Rules for Auth {
    const LENIENT: bool = true;

    fn check_values(&mut self, cx: &mut Context) {
        each_once("role", self.roles.iter().map(|role| (role.as_str(), &role.span)), cx);
        let emails =
            self.owner.iter().map(|owner| &owner.email).chain(self.members.values().map(|it| &it.email));
        each_once("address", emails.map(|email| (email.as_str(), &email.span)), cx);
        each_once("provider", self.sso.iter().map(|(key, sso)| (sso.shown_name(key), &sso.span)), cx);
    }
}

impl Rules for Project {
    fn check_fields(fields: &mut Fields) {
        fields.not_left_empty("grant", "a list of roles, which may be `[]`");
    }

    fn check_values(&mut self, cx: &mut Context) {
        each_once("role", self.roles.iter().map(|role| (role.as_str(), &role.span)), cx);
    }
}

fn each_once<'a>(what: &str, items: impl Iterator<Item = (&'a str, &'a Span)>, cx: &mut Context) {
    let mut seen = BTreeMap::new();
    for (item, span) in items {
        if let Some(first) = seen.insert(item, span) {
            let error = Diagnostic::error(format!("the {what} `{item}` is listed twice"));
            cx.report(error.at(span).also(first, "first here"));
        }
    }
}

impl Rules for Client {
    fn check_values(&mut self, cx: &mut Context) {
        for uri in self.redirect_uris.iter().chain(&self.post_logout_redirect_uris) {
            if *self.r#type == ClientType::Api {
                cx.error(&uri.span, "an `api` client has no redirects", "remove them, or use another `type`");
            } else if uri.as_literal().is_some_and(|uri| url::Url::parse(uri).is_err()) {
                cx.error(&uri.span, "a redirect needs a whole URL", "write it as `${apps.KEY.url}/path`");
            }
        }
    }
}

impl Rules for Owner {}
impl Rules for Member {}
impl Rules for Machine {}
impl Rules for Login {}
impl Rules for Customers {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LoginHost {
    /// People sign in at the instance's own host.
    None,
    /// The host that follows from the scope's slug and domain.
    Derived,
    Pinned(Hostname),
}

impl Scalar for LoginHost {
    const WANTED: &'static str = "`true`, `false` or a full hostname";

    fn parse(text: &str) -> Option<Self> {
        match bool::parse(text) {
            Some(true) => Some(Self::Derived),
            Some(false) => Some(Self::None),
            None => Hostname::parse(text).map(Self::Pinned),
        }
    }
}

records! {
    pub struct Zitadel {
        /// The instance's address. `ZITADEL_URL` wins over it.
        pub url: Located<BaseUrl>,
        /// Where the tunnel sends the scopes' login hosts.
        pub login_origin: Option<Text>,
        /// The server through which the instance sends invitations and other mail.
        pub smtp: Option<Smtp>,
        /// The `instance_roles` that an org's machine users may have. Each reaches every tenant.
        pub org_instance_roles: Vec<Located<String>>,
        /// The administrator roles that this instance has beyond ZITADEL's own.
        pub custom_roles: Vec<Located<String>>,
    }
}

impl Rules for Zitadel {}
