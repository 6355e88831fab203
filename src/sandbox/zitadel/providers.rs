//! An organization's identity providers, their links in its login policy, and people's links to them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{EXISTS, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{QUERY, Row, Style};
use super::proto::Kind::{Bool, Bytes, Choice, Enum, List, Message, Text};
use super::proto::{Field, NAME, SHORT, either, invalid, may, must, pruned, without};
use super::{Call, Method, Stamp, USER_ID, Zitadel};
use crate::sandbox::exchange::Request;
use crate::sandbox::json::{Read, merged};

const COMMON: &[Field] = &[
    must("name", NAME),
    may(
        "providerOptions",
        Message(&[
            may("isLinkingAllowed", Bool),
            may("isCreationAllowed", Bool),
            may("isAutoCreation", Bool),
            may("isAutoUpdate", Bool),
            may("autoLinking", Enum("AUTO_LINKING_OPTION_", "UNSPECIFIED USERNAME EMAIL")),
        ]),
    ),
];
const CLIENT_ID: Field = must("clientId", NAME);
const SECRET: Field = may("clientSecret", SHORT);
const SCOPES: Field = may("scopes", List(&Text(1, 100)));
const OIDC: &[Field] = &[
    CLIENT_ID,
    may("clientSecret", Text(0, 1000)),
    SCOPES,
    must("issuer", NAME),
    may("isIdTokenMapping", Bool),
    may("usePkce", Bool),
];
const TENANT: Field = may(
    "tenant",
    Choice(&[
        may("tenantId", NAME),
        may("tenantType", Enum("AZURE_AD_TENANT_TYPE_", "COMMON ORGANISATIONS CONSUMERS")),
    ]),
);
const SAML: &[Field] = &[
    either("metadataXml", Bytes),
    either("metadataUrl", SHORT),
    may("binding", Enum("SAML_BINDING_", "UNSPECIFIED POST REDIRECT ARTIFACT")),
    may("withSignedRequest", Bool),
    may("nameIdFormat", Enum("SAML_NAME_ID_FORMAT_", "UNSPECIFIED EMAIL_ADDRESS PERSISTENT TRANSIENT")),
];
/// The name in a path, the name in a reply, and the settings.
const TYPES: [(&str, &str, &[Field]); 4] = [
    ("generic_oidc", "oidc", OIDC),
    ("azure", "azureAd", &[CLIENT_ID, SECRET, SCOPES, TENANT, may("emailVerified", Bool)]),
    ("google", "google", &[CLIENT_ID, SECRET, SCOPES]),
    ("saml", "saml", SAML),
];

pub const OF_USERS: &[Method] = &[
    Method(
        "AddIDPLink",
        &[USER_ID, must("idpLink", Message(&[must("idpId", NAME), USER_ID, must("userName", NAME)]))],
        link_user,
    ),
    Method("ListIDPLinks", &[USER_ID, QUERY], list_links),
];

pub const METHODS: &[Method] = &[Method("GetIDPByID", &[must("id", NAME)], |zitadel, call| {
    let provider = zitadel.providers.get(call.text("id"));
    let provider = provider.ok_or_else(|| NOT_FOUND.with("QUERY-SAFrt", "Errors.IDPConfig.NotExisting"))?;
    Ok(json!({"idp": without(&provider.show(call.text("id")), &["owner"])}))
})];

#[derive(Clone, Serialize, Deserialize)]
pub struct Provider {
    pub org: String,
    part: String,
    settings: Value,
    pub secret: Option<String>,
    /// The ids of the people who are linked to it, each with their id at the provider.
    people: BTreeMap<String, String>,
    stamp: Stamp,
}

impl Provider {
    /// What a request leaves out is cleared, except the secret.
    fn take(&mut self, call: &Call) -> Outcome<()> {
        let secret = Some(call.text("clientSecret"))
            .filter(|it| !it.is_empty())
            .map(str::to_owned)
            .or(self.secret.clone());
        let mut settings = without(call, &["clientSecret", "metadataUrl"]);
        if self.part != "saml" && secret.is_none() {
            return Err(invalid("clientSecret", "value length must be at least 1 runes"));
        } else if let Some(url) = call.get("metadataUrl") {
            // Nothing is fetched here, so every URL gives a provider of its own name.
            settings["metadataXml"] = STANDARD
                .encode(format!("<EntityDescriptor entityID={url}><IDPSSODescriptor/></EntityDescriptor>"))
                .into();
        }
        let xml = STANDARD.decode(settings.text("metadataXml")).unwrap_or_default();
        if self.part == "saml" && !String::from_utf8_lossy(&xml).contains("EntityDescriptor") {
            return Err(INVALID.with("ORG-SFqqh42", "Errors.Project.App.SAMLMetadataFormat"));
        }
        (self.settings, self.secret) = (pruned(settings), secret);
        Ok(())
    }

    fn show(&self, id: &str) -> Value {
        let options = self.settings.get("providerOptions").cloned().unwrap_or_else(|| json!({}));
        let config =
            json!({"options": options, &self.part: without(&self.settings, &["name", "providerOptions"])});
        json!({"id": id, "name": self.settings["name"], "state": "IDP_STATE_ACTIVE", "owner": "IDP_OWNER_TYPE_ORG",
               "details": self.stamp.details(&self.org), "config": config})
    }
}

impl Zitadel {
    /// `path` is what follows `idps/`.
    pub(super) fn identity_providers(
        &mut self,
        org: &str,
        request: &Request,
        path: &[&str],
        now: Timestamp,
    ) -> Outcome {
        let details = json!({"details": Stamp { at: now, sequence: self.sequence }.details(org)});
        let missing = || NOT_FOUND.with("ORG-Se3tg", "Errors.Org.IDPConfig.NotExisting");
        let kind = TYPES.iter().find(|kind| path.first() == Some(&kind.0));
        match (request.method.as_str(), path, kind) {
            ("POST", ["templates", "_search"], _) => {
                let own = self.providers.iter().filter(|(_, it)| it.org == org);
                let rows = own.map(|(id, item)| Row { id, name: id, stamp: &item.stamp, item });
                return self.list(
                    &Call::of(request, &[QUERY], now)?,
                    Style::Old,
                    rows,
                    |_, _, _| true,
                    |row| row.item.show(row.id),
                );
            }
            ("DELETE", ["templates", id], _) => {
                self.providers.get(*id).filter(|it| it.org == org).ok_or_else(missing)?;
                self.providers.remove(*id);
                _ = self.offer(org, id, false);
            }
            ("POST", [_], Some((_, part, fields))) => {
                let (settings, people, stamp) = (Value::Null, BTreeMap::new(), self.stamp(now));
                let mut provider = Provider {
                    org: org.to_owned(),
                    part: (*part).to_owned(),
                    settings,
                    secret: None,
                    people,
                    stamp,
                };
                provider.take(&Call::of(request, &[COMMON, fields].concat(), now)?)?;
                let id = self.take_id("");
                self.providers.insert(id.clone(), provider);
                return Ok(merged(details, json!({ "id": id })));
            }
            ("PUT", [_, id], Some((_, part, fields))) => {
                let provider = self
                    .providers
                    .get_mut(*id)
                    .filter(|it| it.org == org && it.part == *part)
                    .ok_or_else(missing)?;
                provider.take(&Call::of(request, &[COMMON, fields].concat(), now)?)?;
            }
            _ => return Err(NOT_FOUND.plain("Not Found")),
        }
        Ok(details)
    }

    /// Links the provider in the organization's own login policy, or takes it out.
    pub(super) fn offer(&mut self, org: &str, id: &str, is_wanted: bool) -> Outcome<()> {
        let exists = self.providers.get(id).is_some_and(|it| it.org == org);
        let policy = self.org(org)?.login_policy.as_mut();
        let policy = policy.ok_or_else(|| NOT_FOUND.with("Org-Ffgw2", "Errors.Org.LoginPolicy.NotFound"))?;
        let (linked, mut links): (Vec<_>, Vec<_>) =
            policy.items("idps").iter().cloned().partition(|it| it["idpId"] == id);
        match (is_wanted, linked.is_empty()) {
            (true, _) if !exists => {
                return Err(PRECONDITION.with("Org-3N9fs", "Errors.IDPConfig.NotExisting"));
            }
            (true, false) => return Err(EXISTS.with("Org-2B0ps", "Errors.Org.LoginPolicy.IDP.AlreadyExists")),
            (false, true) => {
                return Err(NOT_FOUND.with("Org-39fjs", "Errors.Org.LoginPolicy.IDP.NotExisting"));
            }
            _ => links.extend(is_wanted.then(|| json!({ "idpId": id }))),
        }
        *policy = pruned(merged(policy.take(), json!({ "idps": links })));
        Ok(())
    }
}

fn link_user(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (user, link, stamp) = (call.text("userId"), call.part("idpLink"), zitadel.stamp(call.now));
    let org = zitadel.parent_user(user)?.org.clone();
    let provider = zitadel.providers.get_mut(link.text("idpId")).filter(|it| it.org == org);
    let provider =
        provider.ok_or_else(|| PRECONDITION.with("COMMAND-39nfs", "Errors.IDPConfig.NotExisting"))?;
    provider.people.insert(user.to_owned(), link.text("userId").to_owned());
    Ok(json!({"details": stamp.details(&org)}))
}

fn list_links(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let linked = zitadel.providers.iter().filter_map(|(id, it)| {
        Some(Row { id, name: id, stamp: &it.stamp, item: it.people.get(call.text("userId"))? })
    });
    zitadel.list(call, Style::Old, linked, |_, _, _| true, |row| json!({"idpId": row.id, "userId": row.item}))
}
