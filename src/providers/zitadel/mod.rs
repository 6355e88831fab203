//! ZITADEL v4: the v2 services over Connect JSON, and v1 where they have no successor.

mod administrator;
mod api;
mod authorization;
mod branding;
mod client;
mod client_login;
mod client_secret;
mod doctor;
mod domain;
mod failure;
mod grant;
mod identity;
pub(super) mod import;
mod invite;
mod listing;
mod login_policy;
mod machine;
mod machine_token;
mod metadata;
mod org;
mod project;
mod role;
mod settled;
mod sign_in;
mod smtp;
mod sso;
mod sso_only;
mod trusted_domain;
mod user;
mod version;

use std::sync::Arc;

pub use api::Api;
pub use doctor::examine;
use settled::{Settled, Shown};

use crate::kinds::zitadel::{LOGIN_POLICY, OF_CLIENT, SSO_ONLY};
use crate::model::{Driver, RemoteId};

pub fn drivers(api: &Arc<Api>) -> Vec<Box<dyn Driver>> {
    vec![
        Box::new(Settled::new(api, org::Orgs)),
        Box::new(Settled::new(api, project::Projects)),
        Box::new(Settled {
            rewrites: |write| write.id().ok().map(RemoteId::as_str),
            ..Settled::new(api, client::Clients)
        }),
        Box::new(Settled { shown: Shown::Nothing, ..Settled::new(api, client_secret::ClientSecrets) }),
        Box::new(Settled::<client_login::ClientLogins> {
            rewrites: |write| write.fields.get(OF_CLIENT.client),
            ..Settled::new(api, client_login::ClientLogins)
        }),
        Box::new(Settled::new(api, trusted_domain::TrustedDomains)),
        Box::new(Settled::new(api, role::Roles)),
        Box::new(Settled::new(api, grant::Grants)),
        Box::new(Settled::new(api, user::Users)),
        Box::new(Settled::new(api, machine::Machines)),
        Box::new(Settled::new(api, machine_token::MachineTokens)),
        Box::new(Settled::new(api, administrator::Administrators)),
        Box::new(Settled::new(api, authorization::Authorizations)),
        Box::new(Settled::<login_policy::LoginPolicies> {
            rewrites: |write| write.fields.get(LOGIN_POLICY.org),
            ..Settled::new(api, login_policy::LoginPolicies)
        }),
        Box::new(Settled::<sso_only::SsoOnly> {
            rewrites: |write| write.fields.get(SSO_ONLY.org),
            ..Settled::new(api, sso_only::SsoOnly)
        }),
        Box::new(Settled::new(api, sso::IdentityProviders)),
        Box::new(Settled::new(api, branding::Brandings)),
        Box::new(Settled::new(api, smtp::MailProviders)),
        Box::new(Settled::new(api, domain::Domains)),
        Box::new(Settled { shown: Shown::Nothing, ..Settled::new(api, invite::Invites) }),
        Box::new(Settled { shown: Shown::AllButDeletes, ..Settled::new(api, domain::Verifications) }),
    ]
}
