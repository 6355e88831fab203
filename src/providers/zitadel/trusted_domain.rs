//! Login hosts, as trusted domains of the instance.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use url::Url;

use super::api::{Api, FEATURES, INSTANCE, Receipt};
use super::identity::{located, unmarked};
use super::listing::{List, Row, Style, if_one};
use crate::kinds::zitadel::{TRUSTED_DOMAIN, TrustedDomainKind};
use crate::model::{Block, Condition, Error, Memo, Observation, Op, Probe, Single, Write, Written};

#[derive(Deserialize)]
struct Trusted {
    domain: String,
}

impl Row for Trusted {
    const LIST: List = List {
        service: INSTANCE,
        method: "ListTrustedDomains",
        style: Style::New("trustedDomain"),
        order: "TRUSTED_DOMAIN_FIELD_NAME_DOMAIN",
    };

    fn holder(&self) -> &str {
        &self.domain
    }

    fn filters(hosts: &[&str]) -> Vec<Json> {
        if_one(hosts, |host| json!({"domainFilter": {"domain": host}}))
    }
}

/// Why the instance would send nobody to `host`, if so.
async fn ignored(api: &Api, memo: &Memo, host: &str) -> Result<Option<Block>, Error> {
    let fetch =
        async { Ok(api.call::<Json>(FEATURES, "GetInstanceFeatures", &json!({"inheritance": true})).await?) };
    let features = memo.once("zitadel.features", fetch).await?;
    let login = &features["loginV2"];
    let imposed = login["baseUri"].as_str().and_then(|uri| Url::parse(uri).ok());
    Ok((login["required"] == true && imposed.is_none_or(|uri| uri.host_str() != Some(host))).then(|| {
        Block::new(
            format!("the instance has `loginV2.required` on, so it would ignore the login host {host}"),
            "turn off \"Login V2\" in the instance's features, or remove `auth.login.host`",
        )
    }))
}

pub struct TrustedDomains(pub Arc<Api>);

#[async_trait]
impl Single for TrustedDomains {
    type Kind = TrustedDomainKind;

    async fn read_all(
        &self,
        memo: &Memo,
        probes: &[Probe<TrustedDomainKind>],
    ) -> Result<Vec<Observation<TrustedDomainKind>>, Error> {
        let api = &*self.0;
        let trusted = api.index::<Trusted, _>(probes, TRUSTED_DOMAIN.host).await?;
        let mut all = Vec::new();
        for probe in probes {
            let mut seen =
                Observation::of(trusted.of(probe).map(|row| unmarked(probe, &row.domain, located(probe))));
            if let Some(block) = ignored(api, memo, probe.fields.need(TRUSTED_DOMAIN.host)?).await? {
                // A host that was set up before the feature was turned on is just as unused.
                for object in &mut seen.objects {
                    object.condition = Condition::Unfinished(block.reason.clone());
                }
                seen = seen.unwritable(block);
            }
            all.push(seen);
        }
        Ok(all)
    }

    async fn write(&self, write: &Write<TrustedDomainKind>) -> Result<Written<TrustedDomainKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
            Op::Update(_) => Ok(Written::default()),
        }
    }
}

impl TrustedDomains {
    async fn create(
        api: &Api,
        write: &Write<TrustedDomainKind>,
    ) -> Result<Written<TrustedDomainKind>, Error> {
        let host = write.fields.need(TRUSTED_DOMAIN.host)?;
        // An instance that this very run deployed could not be asked when the plan was made.
        if let Some(block) = ignored(api, &Memo::default(), host).await? {
            return Err(block.into());
        }
        api.create::<Receipt>(INSTANCE, "AddTrustedDomain", &json!({"trustedDomain": host})).await?;
        Ok(Written::id(host))
    }

    async fn delete(api: &Api, write: &Write<TrustedDomainKind>) -> Result<(), Error> {
        api.delete(INSTANCE, "RemoveTrustedDomain", &json!({"trustedDomain": write.id()?})).await
    }
}
