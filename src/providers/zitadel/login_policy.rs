//! An organization's login policy. Nothing in one is inherited field by field, so each write
//! carries the whole of the policy in force, with the declared fields laid over it. It has no delete,
//! which would put the organization back on the instance's policy.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::api::{Api, Receipt};
use super::failure::{Cause, Failure, allowing};
use super::identity::{located, unmarked};
use super::org::unless_gone;
use crate::http::Method;
use crate::kinds::zitadel::{LOGIN_POLICY, LoginPolicyKind};
use crate::model::{Error, Field, Memo, Observation, Op, Probe, Single, Update, Write, Written};

const OWN: &str = "/policies/login";
const INSTANCE_DEFAULT: &str = "/policies/default/login";
const DECLARED: [(Field<LoginPolicyKind, bool>, &str); 4] = [
    (LOGIN_POLICY.register, "allowRegister"),
    (LOGIN_POLICY.mfa, "forceMfa"),
    (LOGIN_POLICY.sso, "allowExternalIdp"),
    (LOGIN_POLICY.passwords, PASSWORDS),
];
pub const PASSWORDS: &str = "allowUsernamePassword";
/// What a read gives and no write takes.
const READ_ONLY: [&str; 2] = ["details", "isDefault"];
/// What only a create takes.
const LISTS: [&str; 3] = ["secondFactors", "multiFactors", "idps"];

pub type Policy = Map<String, Json>;

/// The organization's own policy, if it has one.
pub async fn own(api: &Api, memo: &Memo, org: &str) -> Result<Arc<Option<Policy>>, Error> {
    let read = async {
        Ok(unless_gone(api, org, fetch(api, org, OWN).await).await?.filter(|it| !is_on(it, "isDefault")))
    };
    memo.once(format!("zitadel.login_policy/{org}"), read).await
}

/// Writes the policy back with these settings changed.
pub async fn change(
    api: &Api,
    org: &str,
    settings: impl IntoIterator<Item = (&str, bool)>,
) -> Result<(), Error> {
    let settings =
        Policy::from_iter(settings.into_iter().map(|(name, is_on)| (name.to_owned(), is_on.into())));
    let mut policy = fetch(api, org, OWN).await?;
    policy.retain(|name, _| !READ_ONLY.contains(&name.as_str()) && !LISTS.contains(&name.as_str()));
    policy.extend(settings);
    Ok(allowing(Cause::Unchanged, api.manage(org, Method::PUT, OWN, Some(&policy.into())).await)?)
}

async fn fetch(api: &Api, org: &str, path: &str) -> Result<Policy, Error> {
    #[derive(Deserialize)]
    struct Reply {
        policy: Policy,
    }
    let policy = api.manage::<Reply>(org, Method::GET, path, None).await?.policy;
    // What is off is left out, so a hollow policy, once written back, would turn off every way to sign in.
    if policy.is_empty() { Err(Failure::empty(path).into()) } else { Ok(policy) }
}

pub fn is_on(policy: &Policy, name: &str) -> bool {
    policy.get(name) == Some(&Json::Bool(true))
}

fn overlaid(mut policy: Policy, write: &Write<LoginPolicyKind>) -> Policy {
    policy.retain(|name, _| !READ_ONLY.contains(&name.as_str()));
    for (field, name) in DECLARED.into_iter().filter(|(field, _)| write.fields.has(field)) {
        policy.insert(name.to_owned(), write.fields.flag(field).into());
    }
    policy
}

async fn observe(
    api: &Api,
    memo: &Memo,
    probe: &Probe<LoginPolicyKind>,
) -> Result<Observation<LoginPolicyKind>, Error> {
    let org = probe.fields.need(LOGIN_POLICY.org)?;
    let own = own(api, memo, org).await?;
    let Some(policy) = own.as_ref() else { return Ok(Observation::default()) };
    let is_managed = |field: &Field<LoginPolicyKind, bool>| {
        probe.fields.has(field) || probe.record.as_ref().is_some_and(|record| record.fields.has(field))
    };
    let managed = DECLARED.into_iter().filter(|(field, _)| is_managed(field));
    let fields =
        managed.fold(located(probe), |fields, (field, name)| fields.with(field, is_on(policy, name)));
    Ok(Observation::of([unmarked(probe, org, fields)]))
}

pub struct LoginPolicies(pub Arc<Api>);

#[async_trait]
impl Single for LoginPolicies {
    type Kind = LoginPolicyKind;

    async fn read(
        &self,
        memo: &Memo,
        probe: &Probe<LoginPolicyKind>,
    ) -> Result<Observation<LoginPolicyKind>, Error> {
        observe(&self.0, memo, probe).await
    }

    async fn write(&self, write: &Write<LoginPolicyKind>) -> Result<Written<LoginPolicyKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Ok(Written::default()),
        }
    }
}

impl LoginPolicies {
    async fn create(api: &Api, write: &Write<LoginPolicyKind>) -> Result<Written<LoginPolicyKind>, Error> {
        let org = write.fields.need(LOGIN_POLICY.org)?;
        let mut policy = overlaid(fetch(api, org, INSTANCE_DEFAULT).await?, write);
        for link in policy.get_mut("idps").and_then(Json::as_array_mut).into_iter().flatten() {
            *link = json!({"idpId": link["idpId"], "ownerType": "IDP_OWNER_TYPE_SYSTEM"});
        }
        api.manage::<Receipt>(org, Method::POST, OWN, Some(&policy.into())).await?;
        Ok(Written::id(org))
    }

    async fn update(
        api: &Api,
        write: &Write<LoginPolicyKind>,
        update: &Update<LoginPolicyKind>,
    ) -> Result<Written<LoginPolicyKind>, Error> {
        if update.changed.is_empty() {
            return Ok(Written::default());
        }
        let org = write.fields.need(LOGIN_POLICY.org)?;
        let mut settings = Vec::new();
        for (field, name) in DECLARED.into_iter().filter(|(field, _)| update.changes(field)) {
            match write.fields.get(field) {
                Some(is_on) => settings.push((name, is_on)),
                // Turning off a way to sign in could lock people out, so that is never a side effect.
                None if name == PASSWORDS || field.name() == LOGIN_POLICY.sso.name() => {}
                // Any other field that is no longer declared goes back to what the instance says.
                None => settings.push((name, is_on(&fetch(api, org, INSTANCE_DEFAULT).await?, name))),
            }
        }
        change(api, org, settings).await?;
        Ok(Written::default())
    }
}
