//! What the SDK and `object_store` do not check in a reply: its size, and that it is a whole document of
//! AWS's. Both would read a web page, or XML that stops early, as a list with nothing in it.

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_cloudformation::config::interceptors::{
    AfterDeserializationInterceptorContextRef, BeforeDeserializationInterceptorContextMut, InterceptorContext,
};
use aws_sdk_cloudformation::config::retry::{ClassifyRetry, RetryAction};
use aws_sdk_cloudformation::config::{ConfigBag, Intercept, RuntimeComponents};
use aws_sdk_cloudformation::error::BoxError;
use aws_smithy_types::body::SdkBody;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};

use super::failure::causes;
use super::s3::Owner;
use crate::http::{self, LARGEST_REPLY};

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("the reply is {}", http::too_large())]
    TooLarge,
    #[error("the reply is cut short, or is not from AWS")]
    Foreign,
}

impl Unusable {
    fn or_cause(error: BoxError) -> BoxError {
        if error.is::<LengthLimitError>() { Self::TooLarge.into() } else { error }
    }
}

/// Whether the body is XML that runs to the end of a root whose name ends in `root`.
fn closes(body: &[u8], root: &str) -> bool {
    let last_tag = body.trim_ascii_end().rsplit(|byte| *byte == b'<').next().unwrap_or_default();
    last_tag.starts_with(b"/") && last_tag.ends_with(format!("{root}>").as_bytes())
}

/// A client of one of the SDK's crates, whose replies are checked.
macro_rules! client {
    ($sdk:ident, $format:ident, $config:expr) => {{
        let guard = $crate::providers::aws::replies::Guard::$format;
        let config = $sdk::config::Builder::from($config).interceptor(guard).retry_classifier(guard);
        $sdk::Client::from_conf(config.build())
    }};
}
pub(super) use client;

/// By the format in which the service answers.
#[derive(Debug, Clone, Copy)]
pub enum Guard {
    Json,
    /// A call that has no result may have no body either.
    JsonOrNothing,
    Xml,
}

impl Intercept for Guard {
    fn name(&self) -> &'static str {
        "Guard"
    }

    fn modify_before_deserialization(
        &self,
        context: &mut BeforeDeserializationInterceptorContextMut<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = context.response_mut().take_body();
        *context.response_mut().body_mut() =
            SdkBody::from_body_1_x(Limited::new(body, LARGEST_REPLY).map_err(Unusable::or_cause));
        Ok(())
    }

    fn read_after_deserialization(
        &self,
        context: &AfterDeserializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        _: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        let body = context.response().body().bytes().unwrap_or_default();
        let whole = match self {
            // The SDK does refuse damaged JSON.
            Self::Json => body.trim_ascii_start().starts_with(b"{"),
            Self::JsonOrNothing => body.is_empty() || body.trim_ascii_start().starts_with(b"{"),
            Self::Xml => closes(body, "Response"),
        };
        if context.output_or_error().is_ok() && !whole { Err(Unusable::Foreign.into()) } else { Ok(()) }
    }
}

impl ClassifyRetry for Guard {
    fn name(&self) -> &'static str {
        "Guard"
    }

    fn classify_retry(&self, context: &InterceptorContext) -> RetryAction {
        match context.output_or_error() {
            Some(Err(error)) if causes(error).any(|cause| cause.is::<Unusable>()) => {
                RetryAction::RetryForbidden
            }
            _ => RetryAction::NoActionIndicated,
        }
    }
}

/// Connects to S3. Unlike `object_store`'s own client it follows no redirect, which would take the
/// session token, and any state being written, to the other host.
#[derive(Debug)]
pub struct Connector {
    /// Loopback needs no trust store, and must bypass any proxy.
    pub sandboxed: bool,
    /// For a whole request. With none, only silence ends one.
    pub timeout: Option<Duration>,
    pub owner: Option<Owner>,
}

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        let mut builder = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .http1_only()
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(300));
        if let Some(timeout) = self.timeout {
            builder = builder.timeout(timeout);
        }
        if self.sandboxed {
            builder = builder.no_proxy().tls_certs_only([]);
        }
        let client = builder
            .build()
            .map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        Ok(HttpClient::new(Checked(client, self.owner.clone())))
    }
}

#[derive(Debug)]
struct Checked(reqwest::Client, Option<Owner>);

#[async_trait]
impl HttpService for Checked {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if let Some(owner) = &self.1 {
            owner
                .demand(&mut request)
                .await
                .map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        let lists = request.uri().query().is_some_and(|query| query.contains("list-type="));
        let (head, body) = self.0.call(request).await?.into_parts();
        let body = Limited::new(body, LARGEST_REPLY).collect().await.map_err(|error| {
            match Unusable::or_cause(error).downcast::<HttpError>() {
                Ok(error) => *error,
                Err(error) => HttpError::new_boxed(HttpErrorKind::Decode, error),
            }
        })?;
        let body = body.to_bytes();
        if lists && head.status.is_success() && !closes(&body, "ListBucketResult") {
            return Err(HttpError::new(HttpErrorKind::Decode, Unusable::Foreign));
        }
        Ok(HttpResponse::from_parts(head, body.into()))
    }
}
