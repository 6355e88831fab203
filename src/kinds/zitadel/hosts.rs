//! The hosts at which people sign in.

use crate::declaration::{HostName, Located};
use crate::kinds::expand::{Cx, Site, Target};
use crate::kinds::zitadel::LoginHost;

pub fn sites(cx: &mut Cx<'_, '_>) {
    if let Some(login) = cx.scope.auth.as_ref().and_then(|auth| auth.login.as_ref())
        && let Some(host) = login_host(cx, &login.host)
    {
        cx.claim_site(Site::new(&cx.scope.name, host, Target::Login, &login.host.span));
    }
}

fn sign_in_host(cx: &Cx<'_, '_>) -> Option<String> {
    cx.platform.zitadel.as_ref().map(|zitadel| zitadel.url.host())
}

fn login_host(cx: &mut Cx<'_, '_>, declared: &Located<LoginHost>) -> Option<String> {
    let shared = cx.home.domain.as_ref().map(|domain| format!("{}-auth.{}", cx.scope.label(), **domain));
    match &declared.value {
        LoginHost::None => None,
        // Pinning exists so that the host outlives the move to a domain of the org's own.
        LoginHost::Pinned(host) if cx.is_in_platform_domain(host) => Some(host.to_string()),
        LoginHost::Pinned(host) => cx.full_name(&HostName::Full(host.to_string()), &declared.span),
        LoginHost::Derived => {
            let own = cx.full_name(&HostName::Label("auth".to_owned()), &declared.span)?;
            if sign_in_host(cx).is_some_and(|taken| taken == own) { shared } else { Some(own) }
        }
    }
}

pub fn login_site<'a>(cx: &Cx<'_, 'a>) -> Option<Site<'a>> {
    cx.sites_of(Target::Login).pop()
}

/// Where the platform itself serves ZITADEL. What answers on a path of that host, as the login app
/// does, is not ZITADEL, and may well need a token from it.
pub fn instance_site<'a>(cx: &Cx<'_, 'a>) -> Option<Site<'a>> {
    cx.sites_on(&sign_in_host(cx)?)
        .into_iter()
        .find(|site| site.path.is_none() && site.target != Target::Login)
}

/// Where ZITADEL's login app answers on a login host.
pub fn login_base(site: &Site<'_>) -> String {
    format!("{}/ui/v2/login", site.url())
}
