//! OIDC and API applications, and their client secrets.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failure::{Failure, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{FILTER_METHOD, PAGINATION, Row, Style, sorting, text_matches};
use super::proto::Kind::{Bool, Choice, Duration, Enum, List, Message, Text};
use super::proto::{EMPTY, Field, Kind, NAME, SHORT, either, invalid, may, must, pruned, seconds, without};
use super::{Call, Method, PROJECT_ID, Stamp, Zitadel};
use crate::sandbox::ids::random_text;
use crate::sandbox::json::{Read, merged};

const APP_ID: Field = must("applicationId", NAME);
const URI: Kind = Text(0, 2048);
const URI_LISTS: [&str; 3] = ["redirectUris", "postLogoutRedirectUris", "additionalOrigins"];
const OIDC: Field = either(
    "oidcConfiguration",
    Message(&[
        may("applicationType", Enum("OIDC_APP_TYPE_", "WEB USER_AGENT NATIVE")),
        may("authMethodType", Enum("OIDC_AUTH_METHOD_TYPE_", "BASIC POST NONE PRIVATE_KEY_JWT")),
        may("responseTypes", List(&Enum("OIDC_RESPONSE_TYPE_", "CODE ID_TOKEN ID_TOKEN_TOKEN"))),
        may(
            "grantTypes",
            List(&Enum(
                "OIDC_GRANT_TYPE_",
                "AUTHORIZATION_CODE IMPLICIT REFRESH_TOKEN DEVICE_CODE TOKEN_EXCHANGE",
            )),
        ),
        may("accessTokenType", Enum("OIDC_TOKEN_TYPE_", "BEARER JWT")),
        may("version", Enum("OIDC_VERSION_", "1_0")),
        may("redirectUris", List(&URI)),
        may("postLogoutRedirectUris", List(&URI)),
        may("additionalOrigins", List(&URI)),
        may("developmentMode", Bool),
        may("accessTokenRoleAssertion", Bool),
        may("idTokenRoleAssertion", Bool),
        may("idTokenUserinfoAssertion", Bool),
        may("skipNativeAppSuccessPage", Bool),
        may("clockSkew", Duration),
        may("backChannelLogoutUri", URI),
        may(
            "loginVersion",
            Message(&[either("loginV1", EMPTY), either("loginV2", Message(&[may("baseUri", URI)]))]),
        ),
    ]),
);
const API: Field = either(
    "apiConfiguration",
    Message(&[may("authMethodType", Enum("API_AUTH_METHOD_TYPE_", "BASIC PRIVATE_KEY_JWT"))]),
);
const FILTERS: Kind = Choice(&[
    may("projectIdFilter", Message(&[PROJECT_ID])),
    may("nameFilter", Message(&[must("name", NAME), FILTER_METHOD])),
    may("clientIdFilter", Message(&[must("clientId", NAME)])),
]);

pub const METHODS: &[Method] = &[
    Method(
        "CreateApplication",
        &[PROJECT_ID, must("name", NAME), may("applicationId", SHORT), OIDC, API],
        create,
    ),
    Method("UpdateApplication", &[PROJECT_ID, APP_ID, may("name", SHORT), OIDC, API], update),
    Method("GetApplication", &[APP_ID], get),
    Method("DeleteApplication", &[PROJECT_ID, APP_ID], delete),
    Method("GenerateClientSecret", &[PROJECT_ID, APP_ID], generate_secret),
    Method(
        "ListApplications",
        &[
            PAGINATION,
            sorting("APPLICATION_SORT_BY_", "ID NAME CREATION_DATE"),
            may("filters", List(&FILTERS)),
        ],
        list,
    ),
];

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Protocol {
    Oidc,
    Api,
}

impl Protocol {
    fn field(self) -> &'static str {
        match self {
            Self::Oidc => "oidcConfiguration",
            Self::Api => "apiConfiguration",
        }
    }

    fn of(call: &Call) -> Option<Self> {
        [Self::Oidc, Self::Api].into_iter().find(|protocol| call.get(protocol.field()).is_some())
    }

    /// The configuration that results from sending `sent` to an application that has `old`.
    fn configure(self, old: &Value, sent: &Value) -> Outcome<Value> {
        if self == Self::Api {
            return Ok(pruned(sent.clone()));
        }
        let kept = without(old, &["grantTypes", "responseTypes", "clockSkew", "loginVersion"]);
        // An empty list cannot be told from an absent one, so it leaves the old list in place.
        let empty: Vec<_> = URI_LISTS.into_iter().filter(|list| sent.items(list).is_empty()).collect();
        let config = merged(merged(json!({"clockSkew": "0s"}), kept), without(sent, &empty));
        let granted = |name: &str| config.lists("grantTypes", &format!("OIDC_GRANT_TYPE_{name}"));
        let served = |response: &Value| match response.as_str() {
            Some("OIDC_RESPONSE_TYPE_CODE") => granted("AUTHORIZATION_CODE") || granted("DEVICE_CODE"),
            _ => granted("IMPLICIT"),
        };
        let skewed = seconds(config.text("clockSkew")).is_some_and(|skew| skew > 5.0);
        if skewed || !config.items("responseTypes").iter().all(served) {
            return Err(INVALID.with("PROJECT-1n8df", "Errors.Project.App.Invalid"));
        }
        Ok(pruned(config))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Application {
    pub project: String,
    name: String,
    protocol: Protocol,
    /// Without its defaults, so that equal settings compare equal.
    pub config: Value,
    client_id: String,
    secret: Option<String>,
    stamp: Stamp,
}

impl Application {
    pub fn uses_secret(&self) -> bool {
        matches!(self.config.text("authMethodType"), "" | "OIDC_AUTH_METHOD_TYPE_POST")
    }

    /// The client id, and a flag on redirect URIs that are stored although they are unsafe.
    fn client(&self) -> Value {
        let native = self.config.text("applicationType") == "OIDC_APP_TYPE_NATIVE";
        let doubtful =
            !native && self.config.texts("redirectUris").iter().any(|uri| !uri.starts_with("https://"));
        let problems =
            doubtful.then(|| json!([{"key": "Application.OIDC.V1.Code.RedirectUris.HttpOnlyForWeb"}]));
        json!({"clientId": self.client_id, "nonCompliant": doubtful, "complianceProblems": problems})
    }

    fn show(&self, id: &str) -> Value {
        let redirects = self.config.texts("redirectUris");
        let urls = redirects
            .iter()
            .filter_map(|uri| url::Url::parse(uri).ok())
            .filter(|url| url.origin().is_tuple());
        let mut origins: Vec<_> = urls.map(|url| url.origin().ascii_serialization()).collect();
        origins.extend(self.config.texts("additionalOrigins"));
        origins.dedup();
        let config = merged(merged(self.config.clone(), self.client()), json!({"allowedOrigins": origins}));
        json!({"applicationId": id, "projectId": self.project, "name": self.name, self.protocol.field(): config,
               "state": "APPLICATION_STATE_ACTIVE", "creationDate": self.stamp.at, "changeDate": self.stamp.at})
    }
}

impl Zitadel {
    fn application(&mut self, call: &Call, missing: &'static str) -> Outcome<&mut Application> {
        self.applications
            .get_mut(call.text("applicationId"))
            .filter(|application| application.project == call.text("projectId"))
            .ok_or_else(|| NOT_FOUND.with(missing, "Errors.Project.App.NotExisting"))
    }

    pub(super) fn client(&self, client_id: &str) -> Option<&Application> {
        self.applications.values().find(|application| application.client_id == client_id)
    }

    /// Whether there is such a client, and this is its secret if it uses one.
    pub(super) fn is_client(&self, client_id: &str, secret: &str) -> bool {
        self.client(client_id).is_some_and(|it| !it.uses_secret() || it.secret.as_deref() == Some(secret))
    }

    fn check_application_name(&self, call: &Call) -> Outcome<()> {
        let (project, name) = (call.text("projectId"), call.text("name"));
        if self.applications.values().any(|each| each.project == project && each.name == name) {
            return Err(Failure::taken("Errors.Project.App.AlreadyExists"));
        }
        Ok(())
    }

    pub(super) fn client_secrets(&self) -> Vec<Value> {
        let show = |(id, app): (&String, &Application)| {
            let org = self.projects.get(&app.project).and_then(|project| self.org_name(&project.org));
            Some(
                json!({"org": org, "name": app.name, "id": id, "client_id": app.client_id, "secret": app.secret.as_ref()?}),
            )
        };
        self.applications.iter().filter_map(show).collect()
    }
}

fn create(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let protocol = Protocol::of(call)
        .ok_or_else(|| invalid("CreateApplicationRequest", "a configuration is required"))?;
    let config = protocol.configure(&Value::Null, call.part(protocol.field()))?;
    let chosen = zitadel.honoured(call.text("applicationId"));
    zitadel.parent_project(call.text("projectId"))?;
    if zitadel.used_ids.contains(chosen) {
        return Err(PRECONDITION.with("PROJECT-lxowmp", "Errors.Project.App.AlreadyExisting"));
    }
    zitadel.check_application_name(call)?;
    let id = zitadel.take_id(chosen);
    let mut application = Application {
        project: call.text("projectId").to_owned(),
        name: call.text("name").to_owned(),
        protocol,
        config,
        client_id: zitadel.take_id(""),
        secret: None,
        stamp: zitadel.stamp(call.now),
    };
    application.secret = application.uses_secret().then(|| random_text(64));
    let client = merged(application.client(), json!({"clientSecret": application.secret}));
    zitadel.applications.insert(id.clone(), application);
    Ok(json!({"applicationId": id, "creationDate": call.now, protocol.field(): client}))
}

/// Two writes, the name first: a rename stays even when the configuration is then refused.
fn update(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    const MISSING: &str = "COMMAND-2n8uU";
    let name = call.text("name");
    if zitadel.application(call, MISSING)?.name == name {
        return Err(Failure::unchanged("COMMAND-2m8vx"));
    }
    if !name.is_empty() {
        zitadel.check_application_name(call)?;
        zitadel.application(call, MISSING)?.name = name.to_owned();
    }
    let Some(protocol) = Protocol::of(call) else { return call.changed() };
    let application = zitadel.application(call, MISSING)?;
    if application.protocol != protocol {
        return Err(INVALID.with("COMMAND-GBr34", "Errors.Project.App.Invalid"));
    }
    let config = protocol.configure(&application.config, call.part(protocol.field()))?;
    if config == application.config {
        return Err(Failure::unchanged("COMMAND-1m88i"));
    }
    application.config = config;
    call.changed()
}

fn get(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id = call.text("applicationId");
    let application = zitadel
        .applications
        .get(id)
        .ok_or_else(|| NOT_FOUND.with("QUERY-pCP8P", "Errors.App.NotExisting"))?;
    Ok(json!({"application": application.show(id)}))
}

fn delete(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    zitadel.application(call, "COMMAND-0po9s")?;
    zitadel.applications.remove(call.text("applicationId"));
    call.deleted(true)
}

fn generate_secret(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let application = zitadel.application(call, "COMMAND-2g66f")?;
    if !application.uses_secret() {
        return Err(PRECONDITION.plain("Errors.Project.App.AuthMethodNoSecret"));
    }
    Ok(json!({"clientSecret": application.secret.insert(random_text(64)), "creationDate": call.now}))
}

fn list(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    zitadel.list(
        call,
        Style::New("applications"),
        zitadel.applications.iter().map(|(id, item)| Row { id, name: &item.name, stamp: &item.stamp, item }),
        |row, name, by| match name {
            "projectIdFilter" => by.text("projectId") == row.item.project,
            "nameFilter" => text_matches(by, "name", row.name),
            _ => by.text("clientId") == row.item.client_id,
        },
        |row| row.item.show(row.id),
    )
}
