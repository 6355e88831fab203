//! A claim to a domain, in two steps with the TXT record between them: adding it, and verifying it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, ORGS, Receipt, SETTINGS};
use super::failure::Failure;
use super::identity::{is_recorded_place, located, unmarked};
use super::listing::{List, Style};
use crate::http::{Method, escape};
use crate::kinds::zitadel::{
    CLAIMED, Claimed, DOMAIN, DOMAIN_VERIFICATION, DomainKind, DomainVerificationKind,
};
use crate::model::{
    Block, Condition, Error, Has, Memo, Observation, Op, Outputs, Probe, Single, Update, Values, Write,
    Written,
};

const LIST: List = List {
    service: ORGS,
    method: "ListOrganizationDomains",
    style: Style::New("domains"),
    order: "DOMAIN_FIELD_NAME_NAME",
};

const BY_DNS: &str = "DOMAIN_VALIDATION_TYPE_DNS";
const ALREADY_VERIFIED: &str = "ORG-HGw21";
/// The record is missing, holds something else, or could not be looked up in time.
const NOT_IN_DNS: [&str; 3] = ["ORG-G241f", "ORG-G28if", "ORG-K563l"];
const PROPAGATION: Duration = Duration::from_secs(30);

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Domain {
    domain: String,
    #[serde(default)]
    is_verified: bool,
    #[serde(default)]
    is_primary: bool,
    #[serde(default)]
    validation_type: String,
}

#[derive(Deserialize)]
struct DomainSettings {
    settings: Json,
}

/// Whether a domain must be proved before it counts as verified. `context` names an organization or
/// the instance.
pub async fn needs_proof(api: &Api, context: Json) -> Result<bool, Error> {
    let DomainSettings { settings } =
        api.call(SETTINGS, "GetDomainSettings", &json!({"ctx": context})).await?;
    Ok(settings["requireOrgDomainVerification"] == true)
}

async fn domains<K: Has<Claimed>>(
    api: &Api,
    memo: &Memo,
    fields: &Values<K>,
) -> Result<Arc<Vec<Domain>>, Error> {
    let org = fields.need(CLAIMED.org)?;
    memo.once(format!("zitadel.domains/{org}"), api.list(&LIST, json!({"organizationId": org}), Vec::new()))
        .await
}

async fn find<K: Has<Claimed>>(api: &Api, memo: &Memo, fields: &Values<K>) -> Result<Option<Domain>, Error> {
    let name = fields.need(CLAIMED.domain)?;
    Ok(domains(api, memo, fields).await?.iter().find(|each| each.domain == name).cloned())
}

fn id<K: Has<Claimed>>(fields: &Values<K>) -> Result<String, Error> {
    Ok(format!("{}/{}", fields.need(CLAIMED.org)?, fields.need(CLAIMED.domain)?))
}

fn naming<K: Has<Claimed>>(fields: &Values<K>) -> Result<Json, Error> {
    Ok(json!({"organizationId": fields.need(CLAIMED.org)?, "domain": fields.need(CLAIMED.domain)?}))
}

/// Asks for a token, which replaces any earlier one. A domain that is verified needs none.
async fn challenge(api: &Api, fields: &Values<DomainKind>) -> Result<Outputs<DomainKind>, Error> {
    #[derive(Deserialize)]
    struct Generated {
        token: String,
    }
    let mut request = naming(fields)?;
    request["type"] = BY_DNS.into();
    let token = match api.create(ORGS, "GenerateOrganizationDomainValidation", &request).await {
        Ok(Generated { token }) => token,
        Err(failure) if failure.has_id(ALREADY_VERIFIED) => String::new(),
        Err(failure) => return Err(failure.into()),
    };
    Ok(Values::new().with(DOMAIN.challenge, token))
}

async fn observe(
    api: &Api,
    memo: &Memo,
    probe: &Probe<DomainKind>,
) -> Result<Observation<DomainKind>, Error> {
    let Some(live) = find(api, memo, &probe.fields).await? else { return Ok(Observation::default()) };
    let record = probe.record.as_ref().filter(|_| is_recorded_place(probe));
    let held = record.and_then(|record| record.outputs.get(DOMAIN.challenge)).unwrap_or_default();
    let mut object = unmarked(probe, &id(&probe.fields)?, located(probe));
    if live.is_verified || live.validation_type == BY_DNS && !held.is_empty() {
        object.outputs = Outputs::new().with(DOMAIN.challenge, held);
    } else {
        object.condition =
            Condition::Unfinished("it needs a new challenge, since none can be read back".to_owned());
    }
    Ok(Observation::of([object]))
}

pub struct Domains(pub Arc<Api>);

#[async_trait]
impl Single for Domains {
    type Kind = DomainKind;

    async fn read(&self, memo: &Memo, probe: &Probe<DomainKind>) -> Result<Observation<DomainKind>, Error> {
        observe(&self.0, memo, probe).await
    }

    async fn write(&self, write: &Write<DomainKind>) -> Result<Written<DomainKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl Domains {
    async fn create(api: &Api, write: &Write<DomainKind>) -> Result<Written<DomainKind>, Error> {
        let needs_proof = needs_proof(api, json!({"orgId": write.fields.need(CLAIMED.org)?})).await?;
        api.create::<Receipt>(ORGS, "AddOrganizationDomain", &naming(&write.fields)?).await?;
        let added = Written::id(id(&write.fields)?);
        if !needs_proof {
            return Ok(Written { outputs: Outputs::new().with(DOMAIN.challenge, ""), ..added });
        }
        write.checkpoint(added.clone()).await?;
        Ok(Written { outputs: challenge(api, &write.fields).await?, ..added })
    }

    async fn update(
        api: &Api,
        write: &Write<DomainKind>,
        update: &Update<DomainKind>,
    ) -> Result<Written<DomainKind>, Error> {
        let outputs = match update.live.condition {
            Condition::Sound => update.live.outputs.clone(),
            _ => challenge(api, &write.fields).await?,
        };
        Ok(Written { outputs, ..Written::default() })
    }

    /// The primary domain cannot be deleted, so where someone made this one primary, another is first.
    async fn delete(api: &Api, write: &Write<DomainKind>) -> Result<(), Error> {
        let (org, name) = (write.fields.need(CLAIMED.org)?, write.fields.need(CLAIMED.domain)?);
        let all = domains(api, &Memo::default(), &write.fields).await?;
        if all.iter().any(|each| each.is_primary && each.domain == name)
            && let Some(other) = all.iter().find(|each| each.is_verified && !each.is_primary)
        {
            let path = format!("/orgs/me/domains/{}/_set_primary", escape(&other.domain));
            api.manage::<Receipt>(org, Method::POST, &path, None).await?;
        }
        api.delete(ORGS, "DeleteOrganizationDomain", &naming(&write.fields)?).await
    }
}

pub struct Verifications(pub Arc<Api>);

#[async_trait]
impl Single for Verifications {
    type Kind = DomainVerificationKind;

    /// A domain that is verified already stands in nobody's way, so only a recorded one is reported.
    async fn read_all(
        &self,
        memo: &Memo,
        probes: &[Probe<DomainVerificationKind>],
    ) -> Result<Vec<Observation<DomainVerificationKind>>, Error> {
        let api = &*self.0;
        try_join_all(probes.iter().map(|probe| async move {
            let verified = find(api, memo, &probe.fields).await?.is_some_and(|live| live.is_verified);
            let object = unmarked(probe, &id(&probe.fields)?, located(probe));
            Ok(Observation::of((verified && is_recorded_place(probe)).then_some(object)))
        }))
        .await
    }

    async fn write(
        &self,
        write: &Write<DomainVerificationKind>,
    ) -> Result<Written<DomainVerificationKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(_) | Op::Delete(_) => Ok(Written::default()),
        }
    }
}

impl Verifications {
    async fn create(
        api: &Api,
        write: &Write<DomainVerificationKind>,
    ) -> Result<Written<DomainVerificationKind>, Error> {
        let (request, verified) = (naming(&write.fields)?, Written::id(id(&write.fields)?));
        let token = write.fields.need(DOMAIN_VERIFICATION.challenge)?;
        if token.is_empty() {
            return Ok(verified);
        }
        let is_pending = |failure: &Failure| NOT_IN_DNS.iter().any(|id| failure.has_id(id));
        let verify = || async {
            Ok(match api.call::<Receipt>(ORGS, "VerifyOrganizationDomain", &request).await {
                Err(failure) if is_pending(&failure) => None,
                Err(failure) if !failure.has_id(ALREADY_VERIFIED) => Some(Err(Error::from(failure))),
                _ => Some(Ok(())),
            })
        };
        let domain = write.fields.need(CLAIMED.domain)?;
        let outcome = write.wait_up_to("ZITADEL to see the TXT record", PROPAGATION, verify).await?;
        let unseen = || {
            Block::new(
                format!("ZITADEL does not see the TXT record _zitadel-challenge.{domain} yet"),
                format!("apply again once public DNS gives `{token}` for it"),
            )
        };
        outcome.ok_or_else(unseen)?.map(|()| verified)
    }
}
