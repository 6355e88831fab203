//! A claim to a domain, in two steps with the TXT record between them: adding it, and verifying it.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::api::{Api, ORGS, Receipt, SETTINGS};
use super::failure::Failure;
use super::lifecycle::{Managed, is_recorded_place, located, unmarked};
use super::listing::{List, Style};
use crate::http::{Method, escape};
use crate::model::kinds::zitadel::{DOMAIN, DOMAIN_VERIFICATION};
use crate::model::{
    Block, Condition, Description, Error, Fields, Memo, Observation, Probe, Update, Write, Written,
};

const LIST: List = List {
    service: ORGS,
    method: "ListOrganizationDomains",
    style: Style::New("domains"),
    order: "DOMAIN_FIELD_NAME_NAME",
};
const CHALLENGE: &str = "challenge";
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

async fn domains(api: &Api, memo: &Memo, fields: &Fields) -> Result<Arc<Vec<Domain>>, Error> {
    let org = fields.text("org")?;
    memo.once(format!("zitadel.domains/{org}"), api.list(&LIST, json!({"organizationId": org}), Vec::new()))
        .await
}

async fn find(api: &Api, memo: &Memo, fields: &Fields) -> Result<Option<Domain>, Error> {
    let name = fields.text("domain")?;
    Ok(domains(api, memo, fields).await?.iter().find(|each| each.domain == name).cloned())
}

fn id(fields: &Fields) -> Result<String, Error> {
    Ok(format!("{}/{}", fields.text("org")?, fields.text("domain")?))
}

fn naming(fields: &Fields) -> Result<Json, Error> {
    Ok(json!({"organizationId": fields.text("org")?, "domain": fields.text("domain")?}))
}

/// Asks for a token, which replaces any earlier one. A domain that is verified needs none.
async fn challenge(api: &Api, fields: &Fields) -> Result<Fields, Error> {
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
    Ok(Fields::new().with(CHALLENGE, token))
}

async fn observe(api: &Api, memo: &Memo, probe: &Probe) -> Result<Observation, Error> {
    let Some(live) = find(api, memo, &probe.fields).await? else { return Ok(Observation::default()) };
    let record = probe.record.as_ref().filter(|_| is_recorded_place(probe));
    let held = record.and_then(|record| record.outputs.optional_text(CHALLENGE)).unwrap_or_default();
    let mut object = unmarked(probe, &id(&probe.fields)?, located(probe));
    if live.is_verified || live.validation_type == BY_DNS && !held.is_empty() {
        object.outputs = Fields::new().with(CHALLENGE, held);
    } else {
        object.condition =
            Condition::Unfinished("it needs a new challenge, since none can be read back".to_owned());
    }
    Ok(Observation::of([object]))
}

pub struct Domains;

#[async_trait]
impl Managed for Domains {
    fn kind(&self) -> &'static Description {
        &DOMAIN
    }

    async fn read(&self, api: &Api, memo: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        try_join_all(probes.iter().map(|probe| observe(api, memo, probe))).await
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        let needs_proof = needs_proof(api, json!({"orgId": write.fields.text("org")?})).await?;
        api.create::<Receipt>(ORGS, "AddOrganizationDomain", &naming(&write.fields)?).await?;
        let added = Written::id(id(&write.fields)?);
        if !needs_proof {
            return Ok(Written { outputs: Fields::new().with(CHALLENGE, ""), ..added });
        }
        write.journal.checkpoint(added.clone()).await?;
        Ok(Written { outputs: challenge(api, &write.fields).await?, ..added })
    }

    async fn update(&self, api: &Api, write: &Write, update: &Update) -> Result<Written, Error> {
        let outputs = match update.live.condition {
            Condition::Sound => update.live.outputs.clone(),
            _ => challenge(api, &write.fields).await?,
        };
        Ok(Written { outputs, ..Written::default() })
    }

    /// The primary domain cannot be deleted, so where someone made this one primary, another is first.
    async fn delete(&self, api: &Api, write: &Write) -> Result<(), Failure> {
        let (org, name) = (write.fields.text("org")?, write.fields.text("domain")?);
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

pub struct Verifications;

#[async_trait]
impl Managed for Verifications {
    fn kind(&self) -> &'static Description {
        &DOMAIN_VERIFICATION
    }

    /// A domain that is verified already stands in nobody's way, so only a recorded one is reported.
    async fn read(&self, api: &Api, memo: &Memo, probes: &[Probe]) -> Result<Vec<Observation>, Error> {
        try_join_all(probes.iter().map(|probe| async move {
            let verified = find(api, memo, &probe.fields).await?.is_some_and(|live| live.is_verified);
            let object = unmarked(probe, &id(&probe.fields)?, located(probe));
            Ok(Observation::of((verified && is_recorded_place(probe)).then_some(object)))
        }))
        .await
    }

    async fn create(&self, api: &Api, write: &Write) -> Result<Written, Error> {
        let (request, verified) = (naming(&write.fields)?, Written::id(id(&write.fields)?));
        let token = write.fields.text(CHALLENGE)?;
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
        let domain = write.fields.text("domain")?;
        let outcome = write.wait_up_to("ZITADEL to see the TXT record", PROPAGATION, verify).await?;
        let unseen = || {
            Block::new(
                format!("ZITADEL does not see the TXT record _zitadel-challenge.{domain} yet"),
                format!("apply again once public DNS gives `{token}` for it"),
            )
        };
        outcome.ok_or_else(unseen)?.map(|()| verified)
    }

    /// A verification cannot be undone, so there is no absence to wait for.
    fn lingers(&self) -> bool {
        true
    }
}
