//! ZITADEL v4: the v2 services over Connect JSON, and management v1 where they have no successor.

mod administrator;
mod api;
mod authorization;
mod client;
mod client_login;
mod client_secret;
mod doctor;
mod domain;
mod failure;
mod grant;
pub(super) mod import;
mod invite;
mod lifecycle;
mod listing;
mod login_policy;
mod machine;
mod machine_token;
mod metadata;
mod org;
mod project;
mod role;
mod sign_in;
mod trusted_domain;
mod user;
mod version;

use std::sync::Arc;

pub use api::Api;
pub use doctor::examine;
use lifecycle::{Lifecycle, Managed};

use crate::model::Driver;

pub fn drivers(api: &Arc<Api>) -> Vec<Box<dyn Driver>> {
    let kinds: [&'static dyn Managed; 17] = [
        &org::Orgs,
        &project::Projects,
        &client::Clients,
        &client_secret::ClientSecrets,
        &client_login::ClientLogins,
        &trusted_domain::TrustedDomains,
        &role::Roles,
        &grant::Grants,
        &user::Users,
        &invite::Invites,
        &machine::Machines,
        &machine_token::MachineTokens,
        &administrator::Administrators,
        &authorization::Authorizations,
        &login_policy::LoginPolicies,
        &domain::Domains,
        &domain::Verifications,
    ];
    kinds.into_iter().map(|kind| Box::new(Lifecycle::new(api, kind)) as Box<dyn Driver>).collect()
}
