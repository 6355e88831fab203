//! The `auth` section: an organization, its projects, and all that they hold.

mod branding;
mod clients;
mod domain;
mod hosts;
mod organization;
mod people;
mod projects;
mod section;
mod smtp;
mod sso;
mod tenant;
mod users;

pub use self::branding::{BRANDING, BrandingKind, COLORS, DARK, IMAGES};
pub use self::clients::{
    CLIENT, CLIENT_LOGIN, CLIENT_SECRET, ClientKind, ClientLoginKind, ClientSecretKind, OF_CLIENT,
    TRUSTED_DOMAIN, TrustedDomainKind,
};
pub use self::domain::{CLAIMED, Claimed, DOMAIN, DOMAIN_VERIFICATION, DomainKind, DomainVerificationKind};
pub use self::hosts::sites;
use self::hosts::{instance_site, login_site};
use self::organization::{CUSTOMERS, MAIN};
pub use self::organization::{LOGIN_POLICY, LoginPolicyKind, MARKED, Marked, ORG, OrgKind, domain_label};
pub use self::people::{INVITE, InviteKind, MEMBERS, OWNER, USER, UserKind};
pub use self::projects::{GRANT, GrantKind, PROJECT, ProjectKind, ROLE, RoleKind};
pub use self::section::{Auth, Client, ClientType, Customers, LoginHost, Machine, Zitadel};
pub use self::smtp::{SMTP, SmtpKind};
pub use self::sso::{SSO, SSO_ONLY, SsoKind, SsoOnlyKind, SsoType};
use self::tenant::Tenant;
pub use self::users::{
    ADMINISTRATOR, AUTHORIZATION, AdministratorKind, AuthorizationKind, MACHINE, MACHINE_TOKEN, MachineKind,
    MachineTokenKind,
};
use crate::kinds::expand::Cx;
use crate::model::{Description, Expr};

pub const ALL: &[&Description] = &[
    ORG.description(),
    PROJECT.description(),
    CLIENT.description(),
    CLIENT_SECRET.description(),
    CLIENT_LOGIN.description(),
    TRUSTED_DOMAIN.description(),
    ROLE.description(),
    GRANT.description(),
    USER.description(),
    INVITE.description(),
    MACHINE.description(),
    MACHINE_TOKEN.description(),
    ADMINISTRATOR.description(),
    AUTHORIZATION.description(),
    LOGIN_POLICY.description(),
    SSO.description(),
    SSO_ONLY.description(),
    BRANDING.description(),
    SMTP.description(),
    DOMAIN.description(),
    DOMAIN_VERIFICATION.description(),
];

/// With an organization's id, the OIDC scope that applies its login policy and admits only its users.
const ORG_SCOPE: &str = "urn:zitadel:iam:org:id:";

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    let Some(auth) = &cx.scope.auth else { return };
    let issuer = cx.platform.zitadel.as_ref().map_or("", |zitadel| zitadel.url.trim_end_matches('/'));
    cx.define("auth.issuer", issuer);
    cx.define("auth.login_url", login_site(cx).map_or_else(|| issuer.to_owned(), |site| site.url()));
    org_outputs(cx, "auth", MAIN);
    cx.define("auth.project_id", cx.address(&PROJECT, MAIN).id());
    if auth.customers.is_some() {
        org_outputs(cx, "auth.customers", CUSTOMERS);
    }
    clients::outputs(cx, auth);
    projects::outputs(cx);
    people::outputs(cx, auth);
    users::outputs(cx, auth);
    sso::outputs(cx, auth, issuer);
}

fn org_outputs(cx: &mut Cx<'_, '_>, section: &str, name: &str) {
    let id = cx.address(&ORG, name).id();
    cx.define(format!("{section}.scope"), Expr::Concat(vec![ORG_SCOPE.into(), id.clone().into()]));
    cx.define(format!("{section}.org_id"), id);
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    let instance = instance_site(cx);
    if let Some(site) = instance.as_ref().filter(|_| cx.scope.name.is_platform()) {
        let serving = cx.serving(site);
        cx.all.desired.hosted.insert(ORG.provider(), serving);
    }
    smtp::resources(cx);
    let Some(auth) = &cx.scope.auth else { return };
    if cx.platform.zitadel.is_none() {
        cx.needs_section("zitadel", "`auth`", &auth.span);
    }
    let org = cx.address(&ORG, MAIN).into();
    let mut tenant = Tenant { cx, auth, org, instance };
    tenant.basics();
    tenant.projects();
    tenant.clients();
    tenant.single_sign_on();
    tenant.people();
    tenant.machines();
    tenant.domain();
    if let Some(customers) = &auth.customers {
        tenant.customers(customers);
    }
}
