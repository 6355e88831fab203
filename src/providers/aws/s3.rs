//! S3, through `object_store` but with the SDK's credentials.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;
use object_store::path::Path;
use object_store::{ClientOptions, CredentialProvider, ObjectStoreExt, RetryConfig};
use reqwest::header::{HeaderName, HeaderValue};

use super::credentials::Signer;
use super::failure::root_cause;
use super::replies::Connector;
use super::session::{Aws, Session, partition};
use crate::http::escape;
use crate::kinds::aws::{PLACE, StackKind};
use crate::model::{Error, Fault, Values};
use crate::providers::Settings;

const EXPECTED_OWNER: HeaderName = HeaderName::from_static("x-amz-expected-bucket-owner");

pub struct StateBucket {
    pub name: String,
    /// Without these two, the SDK's own settings give them.
    pub region: Option<String>,
    pub endpoint: Option<String>,
    /// On AWS, each request is refused unless the bucket belongs to this account.
    pub owner: Option<String>,
    pub kms_key: Option<String>,
}

/// A client that signs in as the SDK would. It never retries, since its caller must see each answer.
pub async fn bucket(settings: &Settings, bucket: &StateBucket) -> Result<AmazonS3, Error> {
    let (aws, endpoint) = (Aws::connect(settings).await?, bucket.endpoint.as_deref());
    let region = bucket.region.as_deref().unwrap_or(aws.default_region());
    let owner = bucket.owner.as_deref().filter(|_| endpoint.is_none_or(is_aws));
    let endpoint = endpoint.filter(|_| !aws.sandboxed).map_or_else(|| aws.s3_url(region), str::to_owned);
    let (name, kms_key) = (&bucket.name, bucket.kms_key.as_deref());
    let target = Target { name, region, endpoint: endpoint.trim_end_matches('/'), owner, kms_key };
    aws.store(&aws.signer, target, Some(Duration::from_secs(60)), 0)
}

struct Target<'a> {
    name: &'a str,
    region: &'a str,
    endpoint: &'a str,
    owner: Option<&'a str>,
    kms_key: Option<&'a str>,
}

fn is_under(endpoint: &str, domains: &[&str]) -> bool {
    let url = url::Url::parse(endpoint).ok();
    url.as_ref()
        .and_then(url::Url::host_str)
        .is_some_and(|host| domains.iter().any(|end| host.ends_with(end)))
}

fn is_aws(endpoint: &str) -> bool {
    is_under(endpoint, &[".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"])
}

/// The account that a bucket must belong to. Anyone may take a bucket's name once it is free.
#[derive(Debug, Clone)]
pub struct Owner {
    account: HeaderValue,
    region: String,
    signer: Signer,
}

impl Owner {
    /// `object_store` leaves its default headers out of lists, and S3 takes this one only if it is signed.
    pub(super) async fn demand(&self, request: &mut HttpRequest) -> object_store::Result<()> {
        if request.headers().contains_key(EXPECTED_OWNER) {
            return Ok(());
        }
        request.headers_mut().insert(EXPECTED_OWNER, self.account.clone());
        let credential = self.signer.get_credential().await?;
        AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(request, None)
    }
}

/// The parts of `s3://BUCKET/KEY`.
pub fn bucket_and_key(url: &str) -> Option<(&str, &str)> {
    url.strip_prefix("s3://")?.split_once('/')
}

impl Aws {
    fn s3_url(&self, region: &str) -> String {
        let own = self.s3_endpoint.as_ref().map(|url| url.trim_end_matches('/').to_owned());
        own.unwrap_or_else(|| format!("https://s3.{region}.{}", partition(region).1))
    }

    fn store(
        &self,
        signer: &Signer,
        target: Target<'_>,
        timeout: Option<Duration>,
        max_retries: usize,
    ) -> Result<AmazonS3, Error> {
        let Target { name, region, endpoint, owner, kms_key } = target;
        // The SDK's variables may name R2, which has no AWS accounts and does not implement the header.
        let owner = owner.filter(|_| !is_under(endpoint, &[".r2.cloudflarestorage.com"]));
        let account = owner.map(HeaderValue::from_str).transpose().map_err(|_| {
            Error::new(format!("the owner of the bucket {name} is not an account"))
                .hint("check `aws.account`")
        })?;
        let options = ClientOptions::new()
            .with_allow_http(endpoint.starts_with("http://"))
            .with_default_headers(account.iter().map(|account| (EXPECTED_OWNER, account.clone())).collect());
        let owner =
            account.map(|account| Owner { account, region: region.to_owned(), signer: signer.clone() });
        (kms_key.into_iter().fold(AmazonS3Builder::new(), AmazonS3Builder::with_sse_kms_encryption))
            .with_bucket_name(name)
            .with_region(region)
            .with_endpoint(endpoint)
            .with_credentials(Arc::new(signer.clone()))
            .with_retry(RetryConfig { max_retries, ..RetryConfig::default() })
            .with_client_options(options)
            .with_http_connector(Connector { sandboxed: self.sandboxed, timeout, owner })
            .build()
            .map_err(|error| Error::new(format!("cannot use the bucket {name}: {}", root_cause(&error))))
    }

    /// The URL by which CloudFormation reads an object.
    pub fn object_url(&self, session: &Session, bucket: &str, key: &str) -> String {
        let key: Vec<_> = key.split('/').map(escape).collect();
        format!("{}/{bucket}/{}", self.s3_url(&session.region), key.join("/"))
    }

    /// Whether S3 says that there is no such object. Any other failure says nothing.
    pub async fn lacks(&self, session: &Session, name: &str, key: &str) -> bool {
        let Session { region, signer, .. } = session;
        let target = Target { name, region, endpoint: &self.s3_url(region), owner: None, kms_key: None };
        let Ok(store) = self.store(signer, target, Some(Duration::from_secs(15)), 2) else { return false };
        matches!(store.head(&Path::from(key)).await, Err(object_store::Error::NotFound { .. }))
    }

    /// Uploads what `content` gives, unless the key, which must be a hash of it, is there already. The
    /// bucket must be the session's own if `fields` name an account, or if its name does, as CDK's do.
    pub async fn publish(
        &self,
        session: &Session,
        fields: &Values<StackKind>,
        bucket: &str,
        key: &str,
        content: impl Future<Output = Result<Bytes, Error>>,
    ) -> Result<(), Error> {
        let Session { account, region, signer, .. } = session;
        let checked = fields.has(PLACE.account)
            || fields.has(PLACE.referred_account)
            || bucket.contains(account.as_str());
        let owner = checked.then_some(account.as_str());
        let target = Target { name: bucket, region, endpoint: &self.s3_url(region), owner, kms_key: None };
        // A large asset may take long to send, so only silence ends a request.
        let store = self.store(signer, target, None, 5)?;
        let path = Path::parse(key)
            .map_err(|_| Error::of(Fault::Refused, format!("`{key}` is not a key for S3")))?;
        if store.head(&path).await.is_ok_and(|found| found.e_tag.is_some()) {
            return Ok(());
        }
        let Err(error) = store.put(&path, content.await?.into()).await else { return Ok(()) };
        let (fault, why) = match error {
            object_store::Error::NotFound { .. } => (Fault::Refused, "there is no such bucket"),
            object_store::Error::PermissionDenied { .. } => (Fault::Refused, "AWS denied s3:PutObject"),
            object_store::Error::Unauthenticated { .. } => {
                (Fault::Refused, "AWS did not accept the credentials")
            }
            _ => (Fault::Unknown, "S3 did not take it"),
        };
        let owned =
            owner.map(|account| format!(", that it belongs to account {account},")).unwrap_or_default();
        let hint =
            format!("check that the bucket is in {region}{owned} and that these credentials may write to it");
        Err(Error::of(fault, format!("cannot upload s3://{bucket}/{key}: {why}")).hint(hint))
    }
}

#[async_trait]
impl CredentialProvider for Signer {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let keys = self.current().await.map_err(unusable)?;
        Ok(Arc::new(AwsCredential {
            key_id: keys.access_key_id().to_owned(),
            secret_key: keys.secret_access_key().to_owned(),
            token: keys.session_token().map(str::to_owned),
        }))
    }
}

fn unusable(error: impl std::error::Error + Send + Sync + 'static) -> object_store::Error {
    object_store::Error::Generic { store: "S3", source: error.into() }
}
