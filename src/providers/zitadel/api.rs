//! The connection to one instance.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use reqwest::multipart::{Form, Part};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value as Json, json};
use tokio::sync::{OnceCell, OwnedMutexGuard};
use url::Url;

use super::failure::{Cause, Failure, allowing};
use super::sign_in::Credential;
use super::version;
use crate::http::{self, Http, Method, Quota, Resend};
use crate::model::{Block, Error, Fault, Memo};
use crate::providers::Settings;

/// ZITADEL Cloud allows 50 requests a second, measured over a minute.
const QUOTA: Quota = Quota { requests: 3000, window: Duration::from_secs(60) };

const ORG_HEADER: &str = "x-zitadel-orgid";

/// The path of a v2 service.
#[derive(Clone, Copy)]
pub struct Service(&'static str);

pub const APPLICATIONS: Service = Service("/zitadel.application.v2.ApplicationService");
pub const AUTHORIZATIONS: Service = Service("/zitadel.authorization.v2.AuthorizationService");
pub const FEATURES: Service = Service("/zitadel.feature.v2.FeatureService");
pub const INSTANCE: Service = Service("/zitadel.instance.v2.InstanceService");
pub const ORGS: Service = Service("/zitadel.org.v2.OrganizationService");
pub const PERMISSIONS: Service = Service("/zitadel.internal_permission.v2.InternalPermissionService");
pub const PROJECTS: Service = Service("/zitadel.project.v2.ProjectService");
pub const SETTINGS: Service = Service("/zitadel.settings.v2.SettingsService");
pub const USERS: Service = Service("/zitadel.user.v2.UserService");

pub struct Api {
    http: Http,
    base: Url,
    /// None only where the platform serves ZITADEL, which gives out no credential before it runs.
    credential: Option<Credential>,
    trusted: OnceCell<()>,
    turns: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl Api {
    pub fn new(settings: &Settings) -> Result<Self, Error> {
        let credential = Credential::from_environment(settings)?;
        if credential.is_none() && !settings.hosted.contains(&"zitadel") {
            let Block { reason, hint } = no_credential();
            return Err(Error::new(reason).hint(hint));
        }
        Ok(Self {
            http: Http::new(&settings.network, "ZITADEL", &[QUOTA]),
            base: settings.url("ZITADEL_URL", settings.zitadel_url.as_deref(), "")?,
            credential,
            trusted: OnceCell::new(),
            turns: Mutex::default(),
        })
    }

    pub fn missing_credential(&self) -> Option<Block> {
        self.credential.is_none().then(no_credential)
    }

    /// The credential's user, where the credential says.
    pub fn user(&self) -> Option<&str> {
        self.credential.as_ref()?.user()
    }

    /// It takes `iam.read`, and is empty if the instance does not say.
    pub async fn version(&self) -> Result<String, Error> {
        #[derive(Deserialize)]
        struct Reply {
            instance: Instance,
        }
        #[derive(Deserialize)]
        struct Instance {
            #[serde(default)]
            version: String,
        }
        let Reply { instance } = self.call(INSTANCE, "GetInstance", &json!({})).await?;
        Ok(instance.version)
    }

    /// A list holds only what the caller may read, so to a weak token the instance looks empty.
    /// No list is believed before a call that such a token is refused.
    pub async fn check_access(&self, memo: &Memo) -> Result<(), Error> {
        let check = || async { version::is_supported(&self.version().await?).map(drop) };
        memo.once("zitadel.instance", async { self.trusted.get_or_try_init(check).await.copied() }).await?;
        Ok(())
    }

    /// Keeps this run's other writers of the object `id` waiting.
    pub async fn turn(&self, id: &str) -> OwnedMutexGuard<()> {
        let turn = self.turns.lock().entry(id.to_owned()).or_default().clone();
        turn.lock_owned().await
    }

    /// A call that may be repeated.
    pub async fn call<T: DeserializeOwned>(
        &self,
        service: Service,
        method: &str,
        body: &Json,
    ) -> Result<T, Failure> {
        self.connect(service, method, body, Resend::Safe).await
    }

    /// A call that is sent once.
    pub async fn create<T: DeserializeOwned>(
        &self,
        service: Service,
        method: &str,
        body: &Json,
    ) -> Result<T, Failure> {
        self.connect(service, method, body, Resend::Never).await
    }

    pub async fn update(&self, service: Service, method: &str, body: &Json) -> Result<(), Error> {
        Ok(allowing(Cause::Unchanged, self.call(service, method, body).await)?)
    }

    /// ZITADEL answers `{}` where there was nothing to remove, but so could anything in front of it.
    pub async fn delete(&self, service: Service, method: &str, body: &Json) -> Result<(), Error> {
        allowing(Cause::NotFound, self.call(service, method, body).await).map_err(|failure| {
            match failure.cause {
                Cause::Empty => Error::from(failure).with_fault(Fault::Unconfirmed),
                _ => failure.into(),
            }
        })
    }

    /// A management v1 call on one organization. A POST is sent once.
    pub async fn manage<T: DeserializeOwned>(
        &self,
        org: &str,
        method: Method,
        path: &str,
        body: Option<&Json>,
    ) -> Result<T, Failure> {
        self.v1(Some(org), method, path, body).await
    }

    /// The same, or with no organization a call of admin v1 on the instance.
    pub async fn v1<T: DeserializeOwned>(
        &self,
        org: Option<&str>,
        method: Method,
        path: &str,
        body: Option<&Json>,
    ) -> Result<T, Failure> {
        let resend =
            if method == Method::POST && !path.ends_with("/_search") { Resend::Never } else { Resend::Safe };
        let path = format!("/{}/v1{path}", if org.is_some() { "management" } else { "admin" });
        let name = format!("{method} {path}");
        self.send(
            Call { name: &name, method, path: &path, header: org.map(|org| (ORG_HEADER, org)), resend },
            body,
        )
        .await
    }

    /// The reply has no body, so only a read can confirm it.
    pub async fn upload(&self, org: &str, path: &str, file: &[u8]) -> Result<(), Failure> {
        let form = || Form::new().part("file", Part::bytes(file.to_vec()).file_name("image"));
        let name = format!("POST {path}");
        let call = Call {
            name: &name,
            method: Method::POST,
            path,
            header: Some((ORG_HEADER, org)),
            resend: Resend::Never,
        };
        self.exchange(&call, |request| request.multipart(form())).await.map(drop)
    }

    async fn connect<T: DeserializeOwned>(
        &self,
        Service(service): Service,
        name: &str,
        body: &Json,
        resend: Resend,
    ) -> Result<T, Failure> {
        let (path, header) = (format!("{service}/{name}"), Some(("connect-protocol-version", "1")));
        self.send(Call { name, method: Method::POST, path: &path, header, resend }, Some(body)).await
    }

    async fn exchange(
        &self,
        call: &Call<'_>,
        fill: impl Fn(http::RequestBuilder) -> http::RequestBuilder + Sync,
    ) -> Result<http::Response, Failure> {
        let credential = self.credential.as_ref().ok_or_else(|| Error::from(no_credential()))?;
        let bearer = format!("Bearer {}", credential.bearer(&self.http, &self.base).await?);
        let headers =
            http::secret_headers([("authorization", bearer.as_str())].into_iter().chain(call.header))?;
        let build = |request: http::RequestBuilder| fill(request.headers(headers.clone()));
        let url = http::join(&self.base, call.path)?;
        let response = self.http.send(call.method.clone(), &url, call.resend, build).await?;
        if response.is_success() { Ok(response) } else { Err(Failure::of(call.name, &response)) }
    }

    async fn send<T: DeserializeOwned>(&self, call: Call<'_>, body: Option<&Json>) -> Result<T, Failure> {
        let response = self
            .exchange(&call, |request| body.into_iter().fold(request, http::RequestBuilder::json))
            .await?;
        let unusable = |error: Error| error.during(format!("ZITADEL's {}", call.name));
        let fields: Map<String, Json> = response.json().map_err(|error| unusable(error.into()))?;
        if fields.is_empty() {
            return Err(Failure::empty(call.name));
        }
        Ok(response.json().map_err(|error| unusable(error.into()))?)
    }
}

struct Call<'a> {
    name: &'a str,
    method: Method,
    path: &'a str,
    header: Option<(&'a str, &'a str)>,
    resend: Resend,
}

/// The reply to a write that gives nothing back. It always says when the write took place.
#[derive(Deserialize)]
#[serde(try_from = "Map<String, Json>")]
pub struct Receipt;

impl TryFrom<Map<String, Json>> for Receipt {
    type Error = &'static str;

    fn try_from(reply: Map<String, Json>) -> Result<Self, Self::Error> {
        let dates = ["creationDate", "changeDate", "deletionDate", "removalDate", "setDate", "details"];
        dates.iter().any(|date| reply.contains_key(*date)).then_some(Self).ok_or("missing field for its date")
    }
}

fn no_credential() -> Block {
    Block::new(
        "neither ZITADEL_TOKEN nor ZITADEL_KEY_FILE is set",
        "set ZITADEL_TOKEN to the personal access token of a machine user with IAM_OWNER, or ZITADEL_KEY_FILE to its key",
    )
}
