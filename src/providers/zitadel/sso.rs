//! An organization's identity providers. One is offered at sign-in only once the login policy links it.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};

use super::api::{Api, Receipt};
use super::failure::{Cause, allowing};
use super::identity::{as_set, located};
use super::listing::Named;
use super::login_policy;
use super::org::unless_gone;
use super::sso_only::unless_linked;
use crate::http::{Method, escape};
use crate::kinds::zitadel::{SSO, SsoKind, SsoType};
use crate::model::{
    Block, Claim, Condition, Error, Fault, Memo, Object, Observation, Op, Probe, RemoteId, Single, Update,
    Values, Write, Written, sha256_hex,
};

/// Each `type` with its name in paths, and with that of its part in a reply.
const TYPES: [(&str, &str, &str); 4] = [
    ("oidc", "generic_oidc", "oidc"),
    ("entra", "azure", "azureAd"),
    ("google", "google", "google"),
    ("saml", "saml", "saml"),
];
const OWN: &str = "IDP_OWNER_TYPE_ORG";
const BY_EMAIL: &str = "AUTO_LINKING_OPTION_EMAIL";

#[derive(Deserialize)]
pub struct Provider {
    pub id: String,
    #[serde(default)]
    pub name: String,
    owner: String,
    config: Map<String, Json>,
}

impl Provider {
    /// Its `type` and the settings of that type, unless the files have no such type.
    fn settings(&self) -> Option<(&'static str, &Json)> {
        TYPES.iter().find_map(|(kind, _, part)| Some((*kind, self.config.get(*part)?)))
    }

    fn options(&self) -> Json {
        self.config.get("options").filter(|it| it.is_object()).cloned().unwrap_or_else(|| json!({}))
    }

    pub fn is_offered(&self, policy: &login_policy::Policy) -> bool {
        policy.get("idps").and_then(Json::as_array).into_iter().flatten().any(|link| link["idpId"] == self.id)
    }

    pub fn metadata(&self) -> Option<Vec<u8>> {
        STANDARD.decode(self.settings()?.1["metadataXml"].as_str()?).ok()
    }

    pub fn fields(&self, probe: &Probe<SsoKind>) -> Values<SsoKind> {
        let ((kind, settings), options) = (self.settings().unwrap_or(("other", &Json::Null)), self.options());
        let scopes = Vec::<String>::deserialize(&settings["scopes"]).unwrap_or_default();
        let is_fetched = probe.fields.has(SSO.metadata_url);
        let links = options["autoLinking"].as_str().is_some_and(|how| !how.ends_with("UNSPECIFIED"));
        located(probe)
            .with(SSO.name, &self.name)
            .with(SSO.kind, kind)
            .with(SSO.issuer, settings["issuer"].as_str())
            .with(SSO.tenant, settings["tenant"]["tenantId"].as_str())
            .with(SSO.client_id, settings["clientId"].as_str())
            .with(SSO.scopes, as_set(probe, SSO.scopes, &scopes))
            .with(SSO.metadata, self.metadata().filter(|_| !is_fetched).map(sha256_hex))
            .with(SSO.auto_create, options["isAutoCreation"] == true || options["isCreationAllowed"] == true)
            .with(SSO.auto_link, links)
    }
}

pub async fn providers(api: &Api, memo: &Memo, org: &str) -> Result<Arc<Vec<Provider>>, Error> {
    let read = async {
        let listed = api.search::<Provider>(Some(org), "/idps/templates", Vec::new()).await;
        let mut all = unless_gone(api, org, listed).await?.unwrap_or_default();
        all.retain(|provider| provider.owner == OWN);
        Ok(all)
    };
    memo.once(format!("zitadel.idps/{org}"), read).await
}

fn route(fields: &Values<SsoKind>) -> Result<String, Error> {
    let kind = fields.need(SSO.kind)?;
    Ok(format!("/idps/{}", TYPES.iter().find(|known| known.0 == kind).map_or(kind, |known| known.1)))
}

/// An update replaces everything, so it starts from the live settings and changes only what differs.
fn body(write: &Write<SsoKind>, live: Option<(&Provider, &Update<SsoKind>)>) -> Result<Json, Error> {
    let (fields, kind) = (&write.fields, write.fields.need(SSO.kind)?);
    let is_due = |name: &str| live.is_none_or(|(_, update)| update.changed.contains(name));
    let (mut body, mut options) =
        match live.and_then(|(live, _)| Some((live, live.settings()?.1.as_object()?))) {
            Some((live, settings)) => (Json::from(settings.clone()), live.options()),
            // Linking by hand takes the account's own password, and is the only way in where nothing is automatic.
            None => (
                if kind == "oidc" { json!({ "usePkce": true }) } else { json!({}) },
                json!({ "isLinkingAllowed": true }),
            ),
        };
    body["name"] = live
        .filter(|_| !is_due(SSO.name.name()))
        .map_or(fields.need(SSO.name)?, |(live, _)| &live.name)
        .into();
    let xml = write.attachments.get(SSO.metadata.name()).map(|xml| STANDARD.encode(xml));
    let declared = [
        (SSO.issuer.name(), "issuer", json!(fields.get(SSO.issuer))),
        (SSO.tenant.name(), "tenant", json!(fields.get(SSO.tenant).map(|id| json!({ "tenantId": id })))),
        (SSO.client_id.name(), "clientId", json!(fields.get(SSO.client_id))),
        (SSO.client_secret.name(), "clientSecret", json!(fields.get(SSO.client_secret))),
        (SSO.scopes.name(), "scopes", json!(fields.get(SSO.scopes))),
        (SSO.metadata.name(), "metadataXml", json!(xml)),
    ];
    for (_, name, value) in declared.into_iter().filter(|(field, _, value)| is_due(field) && !value.is_null())
    {
        body[name] = value;
    }
    if let Some((url, body)) = fields.get(SSO.metadata_url).zip(body.as_object_mut()) {
        body.remove("metadataXml");
        body.insert("metadataUrl".to_owned(), url.into());
    }
    if is_due(SSO.auto_create.name()) {
        let creates = fields.flag(SSO.auto_create);
        (options["isAutoCreation"], options["isCreationAllowed"]) = (creates.into(), creates.into());
    }
    if is_due(SSO.auto_link.name()) {
        let links = fields.flag(SSO.auto_link);
        options["autoLinking"] = if links { BY_EMAIL } else { "AUTO_LINKING_OPTION_UNSPECIFIED" }.into();
        // Only a verified address is linked, and Entra does not say which are.
        if kind == "entra" {
            body["emailVerified"] = links.into();
        }
    }
    body["providerOptions"] = options;
    Ok(body)
}

fn is_automatic(fields: &Values<SsoKind>) -> bool {
    let kind =
        if fields.get(SSO.kind) == Some(SsoType::Saml.as_str()) { SsoType::Saml } else { SsoType::Oidc };
    kind.is_automatic(fields.flag(SSO.auto_create), fields.flag(SSO.auto_link))
}

pub struct IdentityProviders(pub Arc<Api>);

impl IdentityProviders {
    /// With passwords off, the last provider that lets in unlinked people goes on doing so until someone is linked.
    async fn lockout(
        &self,
        probe: &Probe<SsoKind>,
        all: &[Provider],
        policy: &login_policy::Policy,
    ) -> Result<Option<Block>, Error> {
        let offered = Vec::from_iter(all.iter().filter(|provider| provider.is_offered(policy)));
        let automatic = Vec::from_iter(offered.iter().filter(|it| is_automatic(&it.fields(probe))));
        let is_last =
            matches!(automatic[..], [only] if probe.recorded_id().is_some_and(|id| id.as_str() == only.id));
        if !is_last || is_automatic(&probe.fields) || login_policy::is_on(policy, login_policy::PASSWORDS) {
            return Ok(None);
        }
        let ids = Vec::from_iter(offered.iter().map(|provider| provider.id.clone()));
        unless_linked(&self.0, probe.fields.need(SSO.org)?, &ids).await
    }

    async fn link(&self, org: &str, id: &str) -> Result<(), Error> {
        let link = json!({ "idpId": id, "ownerType": OWN });
        match self
            .0
            .manage::<Receipt>(org, Method::POST, "/policies/login/idps", Some(&link))
            .await
            .map_err(Error::from)
        {
            Err(error) if error.fault != Fault::Exists => Err(error),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Single for IdentityProviders {
    type Kind = SsoKind;

    async fn read(&self, memo: &Memo, probe: &Probe<SsoKind>) -> Result<Observation<SsoKind>, Error> {
        let (org, name) = (probe.fields.need(SSO.org)?, probe.fields.need(SSO.name)?);
        let (all, policy) =
            tokio::try_join!(providers(&self.0, memo, org), login_policy::own(&self.0, memo, org))?;
        let is_candidate =
            |it: &&Provider| it.name == name || probe.recorded_id().is_some_and(|id| id.as_str() == it.id);
        let block = match policy.as_ref() {
            Some(policy) if probe.declared => self.lockout(probe, &all, policy).await?,
            _ => None,
        };
        let seen = Observation::of(all.iter().filter(is_candidate).map(|provider| {
            let mut object =
                Object::new(RemoteId::new(&provider.id), Claim::Unmarkable, provider.fields(probe));
            if !policy.iter().any(|policy| provider.is_offered(policy)) {
                object.condition = Condition::Unfinished("it is not offered at sign-in".to_owned());
            }
            object
        }));
        Ok(block.into_iter().fold(seen, Observation::unwritable))
    }

    async fn write(&self, write: &Write<SsoKind>) -> Result<Written<SsoKind>, Error> {
        let (api, org) = (&self.0, write.fields.need(SSO.org)?);
        match &write.op {
            Op::Create => {
                let Named { id } =
                    api.manage(org, Method::POST, &route(&write.fields)?, Some(&body(write, None)?)).await?;
                write.checkpoint(Written::id(&id)).await?;
                self.link(org, &id).await.map(|()| Written::id(id))
            }
            Op::Update(update) => {
                let id = write.id()?.as_str();
                if !update.changed.is_empty() {
                    let all = providers(api, &Memo::default(), org).await?;
                    let live = all.iter().find(|provider| provider.id == id);
                    let live =
                        live.ok_or_else(|| Error::of(Fault::Unknown, "the provider is no longer there"))?;
                    let (path, body) = (
                        format!("{}/{}", route(&write.fields)?, escape(id)),
                        body(write, Some((live, update)))?,
                    );
                    api.manage::<Receipt>(org, Method::PUT, &path, Some(&body)).await?;
                }
                if update.live.condition != Condition::Sound {
                    self.link(org, id).await?;
                }
                Ok(Written::default())
            }
            Op::Delete(_) => {
                let path = format!("/idps/templates/{}", escape(write.id()?.as_str()));
                let deleted = allowing(Cause::NotFound, api.manage(org, Method::DELETE, &path, None).await);
                unless_gone(api, org, deleted.map_err(Error::from)).await.map(|_| Written::default())
            }
        }
    }
}
