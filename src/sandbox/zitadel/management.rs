//! Management v1: its routes, and an organization's login policy and primary domain.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::failure::{DENIED, EXISTS, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::QUERY;
use super::proto::Kind::{Bool, Duration, Enum, List, Message, Text};
use super::proto::{Field, Kind, NAME, NAMES, decode, may, must, pruned};
use super::{Call, INSTANCE_ID, Stamp, Zitadel, body};
use crate::sandbox::exchange::{Request, decoded};
use crate::sandbox::json::{Read, merged};

const SECOND_FACTOR: Kind = Enum("SECOND_FACTOR_TYPE_", "OTP U2F OTP_EMAIL OTP_SMS RECOVERY_CODES");
const MULTI_FACTOR: Kind = Enum("MULTI_FACTOR_TYPE_", "U2F_WITH_VERIFICATION");
const SETTINGS: &[Field] = &[
    may("allowUsernamePassword", Bool),
    may("allowRegister", Bool),
    may("allowExternalIdp", Bool),
    may("allowDomainDiscovery", Bool),
    may("forceMfa", Bool),
    may("forceMfaLocalOnly", Bool),
    may("hidePasswordReset", Bool),
    may("ignoreUnknownUsernames", Bool),
    may("disableLoginWithEmail", Bool),
    may("disableLoginWithPhone", Bool),
    may("passwordlessType", Enum("PASSWORDLESS_TYPE_", "NOT_ALLOWED ALLOWED")),
    may("defaultRedirectUri", Text(0, 2048)),
    may("passwordCheckLifetime", Duration),
    may("externalLoginCheckLifetime", Duration),
    may("mfaInitSkipLifetime", Duration),
    may("secondFactorCheckLifetime", Duration),
    may("multiFactorCheckLifetime", Duration),
];
const LINK: &[Field] = &[must("idpId", NAME), must("ownerType", Enum("IDP_OWNER_TYPE_", "SYSTEM ORG"))];
/// Only a create takes these.
const LISTS: &[Field] = &[
    may("secondFactors", List(&SECOND_FACTOR)),
    may("multiFactors", List(&MULTI_FACTOR)),
    may("idps", List(&Message(LINK))),
];

fn instance_policy() -> Value {
    json!({
        "details": Stamp::default().details(INSTANCE_ID), "isDefault": true,
        "allowUsernamePassword": true, "allowRegister": true, "allowExternalIdp": true, "allowDomainDiscovery": true,
        "passwordlessType": "PASSWORDLESS_TYPE_ALLOWED",
        "passwordCheckLifetime": "864000s", "externalLoginCheckLifetime": "864000s", "mfaInitSkipLifetime": "2592000s",
        "secondFactorCheckLifetime": "64800s", "multiFactorCheckLifetime": "43200s",
        "secondFactors": ["SECOND_FACTOR_TYPE_OTP", "SECOND_FACTOR_TYPE_U2F"],
        "multiFactors": ["MULTI_FACTOR_TYPE_U2F_WITH_VERIFICATION"],
    })
}

/// The policy that a request describes. What it leaves out is zero, never inherited.
fn written(request: &Request, fields: &[Field]) -> Outcome {
    let zero = json!({"passwordCheckLifetime": "0s", "externalLoginCheckLifetime": "0s", "mfaInitSkipLifetime": "0s",
                      "secondFactorCheckLifetime": "0s", "multiFactorCheckLifetime": "0s"});
    Ok(pruned(merged(zero, decode(fields, &body(request)?, "LoginPolicyRequest")?)))
}

/// Adds the factor in the request's body or, given one from the path, removes that.
fn change_factors(
    policy: &mut Option<Value>,
    request: &Request,
    list: &str,
    removed: Option<&str>,
) -> Outcome<()> {
    let (list, kind) = if list == "second_factors" {
        ("secondFactors", SECOND_FACTOR)
    } else {
        ("multiFactors", MULTI_FACTOR)
    };
    let factor = match removed {
        Some(factor) => kind.decode(&json!(factor), "type")?,
        None => decode(&[must("type", kind)], &body(request)?, "AddFactorRequest")?.part("type").clone(),
    };
    let policy =
        policy.as_mut().ok_or_else(|| NOT_FOUND.with("Org-M0sif", "Errors.Org.LoginPolicy.NotFound"))?;
    let mut factors = policy.items(list).to_vec();
    match (factors.contains(&factor), removed) {
        (true, None) => return Err(EXISTS.with("Org-2B0ps", "Errors.Org.LoginPolicy.MFA.AlreadyExists")),
        (false, Some(_)) => return Err(NOT_FOUND.with("Org-3M9od", "Errors.Org.LoginPolicy.MFA.NotExisting")),
        (true, Some(_)) => factors.retain(|each| *each != factor),
        (false, None) => factors.push(factor),
    }
    *policy = pruned(merged(policy.take(), json!({list: factors})));
    Ok(())
}

impl Zitadel {
    pub(super) fn management(&mut self, request: &Request, now: Timestamp) -> Outcome {
        let path: Vec<_> = request.path.split('/').skip(3).collect();
        let route = (request.method.as_str(), path.as_slice());
        if route == ("GET", &["policies", "default", "login"][..]) {
            return Ok(json!({"policy": instance_policy()}));
        }
        if route == ("GET", &["policies", "default", "label"][..]) {
            return Ok(json!({"policy": super::branding::instance_policy()}));
        }
        // ZITADEL would act on the caller's own organization, which is never what was meant.
        let id = request
            .header("x-zitadel-orgid")
            .ok_or_else(|| INVALID.plain("the x-zitadel-orgid header is missing"))?;
        let org = self.orgs.get(id).ok_or_else(|| DENIED.with("AUTH-Bs7Ds", "Organisation doesn't exist"))?;
        let details = json!({"details": Stamp { at: now, ..org.stamp }.details(id)});
        match route {
            ("POST", ["projects", project, "grants", "_search"]) => {
                return self.grants_with_ids(id, project, &Call::of(request, &[QUERY], now)?);
            }
            (_, ["idps", rest @ ..]) => return self.identity_providers(id, request, rest, now),
            (_, ["policies", "label", rest @ ..]) => {
                return self.org(id)?.branding.handle(request, rest, details, now);
            }
            ("POST", ["policies", "login", "idps"]) => {
                return self.offer(id, Call::of(request, LINK, now)?.text("idpId"), true).map(|()| details);
            }
            ("DELETE", ["policies", "login", "idps", provider]) => {
                return self.offer(id, provider, false).map(|()| details);
            }
            ("PUT", ["projects", project, "grants", grant]) => {
                let message =
                    decode(&[may("roleKeys", NAMES)], &body(request)?, "UpdateProjectGrantRequest")?;
                return self.change_grant(id, project, grant, &message).map(|()| details);
            }
            _ => {}
        }
        let org = self.org(id)?;
        let policy = &mut org.login_policy;
        match route {
            ("GET", ["policies", "login"]) => {
                let shown = policy.clone().map_or_else(instance_policy, |own| merged(own, details));
                return Ok(json!({"policy": shown, "isDefault": policy.is_none()}));
            }
            ("POST", ["policies", "login"]) => {
                let new = written(request, &[SETTINGS, LISTS].concat())?;
                if policy.is_some() {
                    return Err(EXISTS.with("Org-Dgfb2", "Errors.Org.LoginPolicy.AlreadyExists"));
                }
                *policy = Some(new);
            }
            ("PUT", ["policies", "login"]) => {
                let new = written(request, SETTINGS)?;
                let old = policy
                    .as_mut()
                    .ok_or_else(|| NOT_FOUND.with("Org-M0sif", "Errors.Org.LoginPolicy.NotFound"))?;
                let lists = ["secondFactors", "multiFactors", "idps"]
                    .into_iter()
                    .map(|list| (list, old.part(list).clone()));
                let new = pruned(merged(new, lists.collect()));
                if new == *old {
                    return Err(PRECONDITION.with("Org-5M9vdd", "Errors.Org.LoginPolicy.NotChanged"));
                }
                *old = new;
            }
            ("DELETE", ["policies", "login"]) => {
                policy
                    .take()
                    .ok_or_else(|| NOT_FOUND.with("Org-GHB37", "Errors.Org.LoginPolicy.NotFound"))?;
            }
            ("POST", ["policies", "login", list @ ("second_factors" | "multi_factors")]) => {
                change_factors(policy, request, list, None)?;
            }
            ("DELETE", ["policies", "login", list @ ("second_factors" | "multi_factors"), factor]) => {
                change_factors(policy, request, list, Some(factor))?;
            }
            ("POST", ["orgs", "me", "domains", domain, "_set_primary"]) => {
                if !request.body.is_empty() {
                    decode(&[], &body(request)?, "SetPrimaryOrgDomainRequest")?;
                }
                org.set_primary(&decoded(domain))?;
            }
            _ => return Err(NOT_FOUND.plain("Not Found")),
        }
        Ok(details)
    }
}
