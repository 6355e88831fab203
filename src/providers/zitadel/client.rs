//! OIDC and API applications.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, Value as Json, json};

use super::api::{APPLICATIONS, Api};
use super::identity::{as_set, chosen_id, is_candidate, located, unmarked};
use super::listing::{List, Row, Style, if_one};
use crate::kinds::zitadel::{CLIENT, ClientKind};
use crate::model::{
    Error, Field, Memo, Object, Observation, Op, Outputs, Probe, Single, Update, Values, Write, Written,
};

/// ZITADEL takes an empty list of URIs to mean "no change". The last URI is therefore overwritten
/// with one that can never resolve, which reads back as none.
const NO_URI: &str = "https://none.invalid/";
const URI_LISTS: [(Field<ClientKind, Vec<String>>, &str); 2] =
    [(CLIENT.redirect_uris, "redirectUris"), (CLIENT.post_logout_redirect_uris, "postLogoutRedirectUris")];
/// An update that leaves one of these out resets it.
const RESET_IF_OMITTED: [&str; 4] = ["grantTypes", "responseTypes", "clockSkew", "loginVersion"];
/// Each declared type, with its application type and its way to authenticate.
const OIDC_TYPES: [(&str, &str, &str); 3] = [
    ("web", "OIDC_APP_TYPE_WEB", "OIDC_AUTH_METHOD_TYPE_BASIC"),
    ("spa", "OIDC_APP_TYPE_USER_AGENT", "OIDC_AUTH_METHOD_TYPE_NONE"),
    ("native", "OIDC_APP_TYPE_NATIVE", "OIDC_AUTH_METHOD_TYPE_NONE"),
];
const API_SECRET: &str = "API_AUTH_METHOD_TYPE_BASIC";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Application {
    pub application_id: String,
    project_id: String,
    name: String,
    #[serde(flatten)]
    configuration: Configuration,
}

#[derive(Deserialize)]
enum Configuration {
    #[serde(rename = "oidcConfiguration")]
    Oidc(Json),
    #[serde(rename = "apiConfiguration")]
    Api(Json),
    #[serde(rename = "samlConfiguration")]
    Saml(IgnoredAny),
}

impl Configuration {
    fn outputs(&self) -> Outputs<ClientKind> {
        match self {
            Self::Oidc(config) | Self::Api(config) => {
                Values::new().with(CLIENT.client_id, config["clientId"].as_str())
            }
            Self::Saml(_) => Values::new(),
        }
    }
}

impl Row for Application {
    const LIST: List = List {
        service: APPLICATIONS,
        method: "ListApplications",
        style: Style::New("applications"),
        order: "APPLICATION_SORT_BY_ID",
    };

    fn holder(&self) -> &str {
        &self.project_id
    }

    fn filters(projects: &[&str]) -> Vec<Json> {
        if_one(projects, |project| json!({"projectIdFilter": {"projectId": project}}))
    }
}

impl Application {
    pub fn oidc(&self) -> Option<&Json> {
        if let Configuration::Oidc(config) = &self.configuration { Some(config) } else { None }
    }

    pub fn object(&self, probe: &Probe<ClientKind>) -> Object<ClientKind> {
        let mut fields = located(probe).with(CLIENT.name, self.name.as_str());
        fields = match &self.configuration {
            Configuration::Oidc(config) => {
                URI_LISTS.iter().fold(fields.with(CLIENT.kind, oidc_type(config)), |fields, (field, list)| {
                    fields.with(*field, as_set(probe, *field, &uris(config, list)))
                })
            }
            Configuration::Api(config) => {
                let has_secret = config["authMethodType"].as_str().is_none_or(|method| method == API_SECRET);
                fields
                    .with(CLIENT.protocol, "api")
                    .with(CLIENT.kind, if has_secret { "api" } else { "api, without a secret" })
            }
            Configuration::Saml(_) => fields.with(CLIENT.protocol, "saml"),
        };
        Object { outputs: self.configuration.outputs(), ..unmarked(probe, &self.application_id, fields) }
    }
}

/// A reply leaves out an enum's first value.
fn oidc_type(config: &Json) -> String {
    let [(_, default_type, default_method), ..] = OIDC_TYPES;
    let application = config["applicationType"].as_str().unwrap_or(default_type);
    // The secret is the same whether it is sent in a header or in the body.
    let method = config["authMethodType"]
        .as_str()
        .filter(|method| !method.ends_with("_POST"))
        .unwrap_or(default_method);
    let known = OIDC_TYPES.iter().find(|known| (known.1, known.2) == (application, method));
    known.map_or_else(|| format!("{application} with {method}"), |known| known.0.to_owned())
}

fn uris(config: &Json, list: &str) -> Vec<String> {
    let listed = config[list].as_array().into_iter().flatten().filter_map(Json::as_str);
    listed.filter(|uri| *uri != NO_URI).map(str::to_owned).collect()
}

/// The OIDC settings that stand for the declared fields which `changed` selects.
fn oidc_settings(
    fields: &Values<ClientKind>,
    changed: impl Fn(&str) -> bool,
) -> Result<Map<String, Json>, Error> {
    let mut settings = Map::new();
    let declared = fields.need(CLIENT.kind)?;
    if let Some((_, application, method)) =
        OIDC_TYPES.iter().find(|known| known.0 == declared && changed(CLIENT.kind.name()))
    {
        settings.insert("applicationType".to_owned(), json!(application));
        settings.insert("authMethodType".to_owned(), json!(method));
    }
    for (field, list) in URI_LISTS.into_iter().filter(|(field, _)| changed(field.name())) {
        let uris = fields.list(field);
        settings.insert(list.to_owned(), if uris.is_empty() { json!([NO_URI]) } else { json!(uris) });
    }
    Ok(settings)
}

/// Changes some of an application's OIDC settings and keeps the rest. False if it is not there.
pub async fn reconfigure(
    api: &Api,
    project: &str,
    id: &str,
    mut settings: Map<String, Json>,
) -> Result<bool, Error> {
    let listed: Vec<Application> =
        api.list(&Application::LIST, json!({}), Application::filters(&[project])).await?;
    let Some(live) = listed.iter().find(|app| app.application_id == id).and_then(Application::oidc) else {
        return Ok(false);
    };
    for name in RESET_IF_OMITTED {
        settings.entry(name).or_insert_with(|| live[name].clone());
    }
    settings.retain(|_, value| !value.is_null());
    let request = json!({"projectId": project, "applicationId": id, "oidcConfiguration": settings});
    api.update(APPLICATIONS, "UpdateApplication", &request).await?;
    Ok(true)
}

pub fn vanished() -> Error {
    Error::new("ZITADEL does not list the client").hint("apply again")
}

pub struct Clients(pub Arc<Api>);

#[async_trait]
impl Single for Clients {
    type Kind = ClientKind;

    async fn read_all(
        &self,
        _: &Memo,
        probes: &[Probe<ClientKind>],
    ) -> Result<Vec<Observation<ClientKind>>, Error> {
        let api = &*self.0;
        let applications = api.index::<Application, _>(probes, CLIENT.project).await?;
        let observe = |probe: &Probe<ClientKind>| {
            let found = applications
                .of(probe)
                .filter(|app| is_candidate(probe, &app.application_id, CLIENT.name, &app.name));
            let mut seen = Observation::of(found.map(|app| app.object(probe)));
            for (field, _) in
                URI_LISTS.iter().filter(|_| probe.declared && !probe.fields.has(CLIENT.protocol))
            {
                let lists = |fields: &Values<ClientKind>| fields.has(field);
                // A list that has a reference still to come is not among the probe's fields either.
                if !lists(&probe.fields) && seen.objects.iter().any(|live| lists(&live.fields)) {
                    seen.warnings.push(format!(
                        "ZITADEL cannot empty `{}`, so with none declared it holds {NO_URI}, which leads nowhere", field.name()
                    ));
                }
            }
            seen
        };
        Ok(probes.iter().map(observe).collect())
    }

    async fn write(&self, write: &Write<ClientKind>) -> Result<Written<ClientKind>, Error> {
        match &write.op {
            Op::Create => Self::create(&self.0, write).await,
            Op::Update(update) => Self::update(&self.0, write, update).await,
            Op::Delete(_) => Self::delete(&self.0, write).await.map(|()| Written::default()),
        }
    }
}

impl Clients {
    /// The secret in the reply is dropped: the client's key resource mints one that state holds.
    async fn create(api: &Api, write: &Write<ClientKind>) -> Result<Written<ClientKind>, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Created {
            application_id: String,
            #[serde(flatten)]
            configuration: Configuration,
        }
        let fields = &write.fields;
        let mut request = json!({"projectId": fields.need(CLIENT.project)?, "applicationId": chosen_id(write)?,
                                 "name": fields.need(CLIENT.name)?});
        if fields.has(CLIENT.protocol) {
            request["apiConfiguration"] = json!({"authMethodType": API_SECRET});
        } else {
            let mut config = Json::Object(oidc_settings(fields, |field| fields.named(field).is_some())?);
            config["responseTypes"] = json!(["OIDC_RESPONSE_TYPE_CODE"]);
            config["grantTypes"] =
                json!(["OIDC_GRANT_TYPE_AUTHORIZATION_CODE", "OIDC_GRANT_TYPE_REFRESH_TOKEN"]);
            request["oidcConfiguration"] = config;
        }
        let created: Created = api.create(APPLICATIONS, "CreateApplication", &request).await?;
        Ok(Written { outputs: created.configuration.outputs(), ..Written::id(created.application_id) })
    }

    /// Name and settings go apart: ZITADEL refuses a request in which either is unchanged.
    async fn update(
        api: &Api,
        write: &Write<ClientKind>,
        update: &Update<ClientKind>,
    ) -> Result<Written<ClientKind>, Error> {
        let (project, id) = (write.fields.need(CLIENT.project)?, write.id()?.as_str());
        let change =
            |name: &str, value: Json| json!({"projectId": project, "applicationId": id, name: value});
        if update.changes(CLIENT.name) {
            api.update(
                APPLICATIONS,
                "UpdateApplication",
                &change("name", write.fields.need(CLIENT.name)?.into()),
            )
            .await?;
        }
        if write.fields.has(CLIENT.protocol) && update.changes(CLIENT.kind) {
            let request = change("apiConfiguration", json!({"authMethodType": API_SECRET}));
            api.update(APPLICATIONS, "UpdateApplication", &request).await?;
        }
        let settings = oidc_settings(&write.fields, |field| update.changed.contains(field))?;
        if !settings.is_empty() && !reconfigure(api, project, id, settings).await? {
            return Err(vanished());
        }
        Ok(Written::default())
    }

    async fn delete(api: &Api, write: &Write<ClientKind>) -> Result<(), Error> {
        let request = json!({"projectId": write.fields.need(CLIENT.project)?, "applicationId": write.id()?});
        api.delete(APPLICATIONS, "DeleteApplication", &request).await
    }
}
