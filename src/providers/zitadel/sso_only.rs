//! Turning an organization's passwords off, which is done only while someone can still sign in.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::api::{Api, USERS};
use super::identity::{is_recorded_place, located, unmarked};
use super::listing::{List, Style};
use super::login_policy::{self, PASSWORDS, is_on};
use super::org::unless_gone;
use super::user::{self, User};
use crate::kinds::zitadel::{SSO_ONLY, SsoOnlyKind};
use crate::model::{Block, Error, Memo, Observation, Op, Probe, Single, Values, Write, Written};

const LINKS: List = List { service: USERS, method: "ListIDPLinks", style: Style::Old, order: "" };
/// Links are listed person by person, so only an organization's oldest accounts are asked.
const MOST_PEOPLE: usize = 100;
const NO_WAY_IN: &str =
    "no account is linked to any of `auth.sso`, so without passwords nobody could sign in";
const WAYS_IN: &str = "apply without `passwords: false` until someone has signed in through a provider, or give one \
                       that is not SAML `auto_link: true`";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Link {
    idp_id: String,
}

/// It blocks unless someone in the organization is linked to one of the providers.
pub async fn unless_linked(api: &Api, org: &str, providers: &[String]) -> Result<Option<Block>, Error> {
    let in_org = json!({"organizationIdQuery": {"organizationId": org}});
    let people: Vec<User> = api.list(&user::LIST, json!({}), vec![in_org]).await?;
    for person in people.iter().filter(|it| it.machine.is_null() && it.is_active()).take(MOST_PEOPLE) {
        let links: Vec<Link> = api.list(&LINKS, json!({ "userId": person.user_id }), Vec::new()).await?;
        if links.iter().any(|link| providers.contains(&link.idp_id)) {
            return Ok(None);
        }
    }
    Ok(Some(Block::new(NO_WAY_IN, WAYS_IN)))
}

pub struct SsoOnly(pub Arc<Api>);

impl SsoOnly {
    async fn lockout(&self, fields: &Values<SsoOnlyKind>) -> Result<Option<Block>, Error> {
        if fields.flag(SSO_ONLY.is_automatic) {
            return Ok(None);
        }
        let providers = Vec::from_iter(fields.under(SSO_ONLY.provider).map(|(_, id)| id.expose_text()));
        unless_linked(&self.0, fields.need(SSO_ONLY.org)?, &providers).await
    }
}

#[async_trait]
impl Single for SsoOnly {
    type Kind = SsoOnlyKind;

    async fn read(&self, memo: &Memo, probe: &Probe<SsoOnlyKind>) -> Result<Observation<SsoOnlyKind>, Error> {
        let org = probe.fields.need(SSO_ONLY.org)?;
        let policy = login_policy::own(&self.0, memo, org).await?;
        // Passwords that someone else turned off are taken over by a create, so that they come back with the field.
        let is_there = is_recorded_place(probe) && policy.iter().any(|policy| !is_on(policy, PASSWORDS));
        let mut seen = Observation::of(is_there.then(|| unmarked(probe, org, located(probe))));
        let is_settled =
            is_there && probe.record.as_ref().is_some_and(|record| record.fields == probe.fields);
        let block = if probe.declared { self.lockout(&probe.fields).await? } else { None };
        // With no step to block, this is how anyone learns that the last linked account has gone.
        if is_settled && block.is_some() {
            seen.warnings.push(format!("{NO_WAY_IN}; {WAYS_IN}"));
        }
        Ok(block.into_iter().fold(seen, Observation::unwritable))
    }

    async fn write(&self, write: &Write<SsoOnlyKind>) -> Result<Written<SsoOnlyKind>, Error> {
        let (api, org) = (&self.0, write.fields.need(SSO_ONLY.org)?);
        if let Op::Delete(_) = write.op {
            let restored = login_policy::change(api, org, [(PASSWORDS, true)]).await;
            return unless_gone(api, org, restored).await.map(|_| Written::default());
        }
        if let Some(block) = self.lockout(&write.fields).await? {
            return Err(block.into());
        }
        login_policy::change(api, org, [(PASSWORDS, false)]).await.map(|()| Written::id(org))
    }
}
