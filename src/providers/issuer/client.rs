//! Sends an issuer's requests, and tells its own answers from those of a proxy in front of it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use reqwest::header::{ACCEPT, HeaderMap};
use serde_json::Value as Json;
use url::Url;

use super::not_found::is_foreign;
use super::template::Request;
use crate::http::{self, Http, Method, Network, Resend, Response};
use crate::kinds::issuer::{KEY, KeyKind};
use crate::model::{Address, Error, Fault, Values, Write};
use crate::providers::fault_of;
use crate::redact;

/// How long a host that this project serves may take to answer after its deployment.
const PATIENCE: Duration = Duration::from_secs(90);
/// In the sandbox no DNS record has to spread.
const SANDBOX_PATIENCE: Duration = Duration::from_secs(3);

pub struct Client {
    network: Network,
    /// By issuer, so that all of its keys heed its `Retry-After`.
    connections: Mutex<HashMap<String, Arc<Http>>>,
}

impl Client {
    pub fn new(network: &Network) -> Self {
        Self { network: network.clone(), connections: Mutex::default() }
    }

    /// The issuer of the key at `address`, as `fields` describe it.
    pub fn service(&self, address: &Address, fields: Values<KeyKind>) -> Result<Service, Error> {
        let label = format!("the issuer `{}`", address.name.split('.').next().unwrap_or_default());
        let url = fields.get(KEY.url).and_then(|url| Url::parse(url.trim()).ok());
        let url = url
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none())
            .ok_or_else(|| {
                Error::of(
                    Fault::Refused,
                    format!("the `url` of {label} is not an http or https URL without a query"),
                )
                .hint("check the value that it refers to")
            })?;
        let headers: Vec<(&str, String)> =
            fields.under(KEY.headers).map(|(name, value)| (name, value.expose_text())).collect();
        // State holds a header whole, and an error may quote the credential without its scheme.
        for (_, value) in fields.under(KEY.headers).filter(|(_, value)| value.is_sensitive()) {
            redact::remember(value.expose_text().split_whitespace().last().unwrap_or_default());
        }
        let headers = http::secret_headers(headers.iter().map(|(name, value)| (*name, value.as_str())))?;
        let mut connections = self.connections.lock();
        let http = connections
            .entry(label.clone())
            .or_insert_with(|| Arc::new(Http::new(&self.network, &label, &[])));
        let patience = match (fields.value(KEY.health), self.network.sandbox_url()) {
            (None, _) => Duration::ZERO,
            (Some(_), None) => PATIENCE,
            (Some(_), Some(_)) => SANDBOX_PATIENCE,
        };
        Ok(Service { http: http.clone(), label, url, headers, patience, fields })
    }
}

pub struct Service {
    http: Arc<Http>,
    pub label: String,
    pub url: Url,
    pub headers: HeaderMap,
    patience: Duration,
    pub fields: Values<KeyKind>,
}

/// Why an attempt did not succeed.
pub enum Setback {
    /// The issuer may only be starting, and another attempt can do no harm.
    Passing(Error),
    Final(Error),
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<Setback> for Error {
    fn from(setback: Setback) -> Self {
        let (Setback::Passing(error) | Setback::Final(error)) = setback;
        error
    }
}

impl Service {
    /// Whether this project serves the issuer, which then stands behind a proxy that answers when it is down.
    pub fn is_hosted(&self) -> bool {
        !self.patience.is_zero()
    }

    pub fn url_of(&self, request: &Request) -> Result<Url, Error> {
        Ok(http::join(&self.url, &request.path)?)
    }

    pub async fn send(&self, request: &Request, url: &Url, resend: Resend) -> Result<Response, Setback> {
        let reply = self.http.send(request.method.clone(), url, resend, |builder| {
            let builder = builder.header(ACCEPT, "application/json").headers(self.headers.clone());
            request.body.iter().fold(builder, |builder, body| builder.json(body))
        });
        reply.await.map_err(|error| match resend == Resend::Safe || !error.sent {
            true => Setback::Passing(error.into()),
            false => Setback::Final(error.into()),
        })
    }

    /// What a reply that is not a success means, for a request that may be repeated.
    pub fn setback(&self, request: &Request, reply: &Response) -> Setback {
        let error = self.refusal(request, reply);
        if is_from_gateway(reply) || is_foreign(reply) {
            Setback::Passing(error)
        } else {
            Setback::Final(error)
        }
    }

    /// A page, or half a document, does not show that the service did as it was asked, whatever the status.
    pub fn check_whole(&self, request: &Request, reply: &Response) -> Result<(), Error> {
        let problem = match () {
            () if reply.is_page() => "a web page",
            () if is_damaged(reply) => "JSON that is cut short or damaged",
            () => return Ok(()),
        };
        let (label, call, status) = (&self.label, request.call, reply.status);
        Err(Error::of(Fault::Unknown, format!("{label} answered `{call}` with HTTP {status} and {problem}"))
            .hint(format!("check that the issuer's `url` and `{call}` lead to its API")))
    }

    pub fn refusal(&self, request: &Request, reply: &Response) -> Error {
        let hint = match reply.status {
            300..=399 => {
                "a redirect to another host is never followed: set the issuer's `url` to where it answers"
                    .to_owned()
            }
            401 | 403 => "check the credential in the issuer's `headers`".to_owned(),
            429 | 500.. => "check that the service is running, then run the command again".to_owned(),
            _ => format!("check that the service is running, and the issuer's `url` and `{}`", request.call),
        };
        let detail = detail(reply).map(|detail| format!(": {detail}")).unwrap_or_default();
        let message =
            format!("{} answered `{}` with HTTP {}{detail}", self.label, request.call, reply.status);
        Error::of(fault_of(reply.status), message).hint(hint)
    }

    /// The answer at a hosted issuer's health path, unless it shows that the issuer is out of reach.
    pub async fn health(&self) -> Result<Option<Response>, Setback> {
        let Some(path) = self.fields.get(KEY.health) else { return Ok(None) };
        let request = Request { call: "health", method: Method::GET, path: path.to_owned(), body: None };
        let mut url = self.url.clone();
        url.set_path(path.split('?').next().unwrap_or(path));
        let reply = self
            .send(&request, &url, Resend::Never)
            .await
            .map_err(|setback| Setback::Passing(setback.into()))?;
        match is_from_gateway(&reply) {
            true => Err(Setback::Passing(self.refusal(&request, &reply))),
            false => Ok(Some(reply)),
        }
    }

    /// Repeats `attempt` while a hosted issuer may still be coming up. Having waited, it gives up with `fault`.
    pub async fn patiently<T, F: Future<Output = Result<T, Setback>>>(
        &self,
        write: &Write<KeyKind>,
        fault: Fault,
        attempt: impl Fn() -> F,
    ) -> Result<T, Error> {
        let started = Instant::now();
        let mut announced = false;
        loop {
            let error = match attempt().await {
                Err(Setback::Passing(error)) if self.is_hosted() => error,
                result => return Ok(result?),
            };
            if started.elapsed() >= self.patience {
                return Err(error.with_fault(fault));
            }
            if !std::mem::replace(&mut announced, true) {
                write.journal.note(&format!("waiting for {} to answer", self.label));
            }
            write.pause_between_polls(started).await?;
        }
    }
}

fn is_from_gateway(reply: &Response) -> bool {
    matches!(reply.status, 502..=504 | 520..=530)
}

pub fn is_damaged(reply: &Response) -> bool {
    matches!(reply.body.trim_ascii_start().first(), Some(b'{' | b'[')) && reply.json::<Json>().is_err()
}

/// The message of an error reply, from the places where services put one.
pub fn detail(reply: &Response) -> Option<String> {
    let body: Json = reply.json().ok()?;
    let places = [
        "/message",
        "/error_msg",
        "/error/message",
        "/error",
        "/detail",
        "/detail/error",
        "/errors/0/message",
    ];
    places.into_iter().find_map(|place| body.pointer(place)?.as_str()).map(redact::excerpt)
}
