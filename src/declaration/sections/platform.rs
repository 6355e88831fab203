//! The fields that only the platform's file takes.

use std::net::IpAddr;

use super::Issuer;
use super::prelude::*;

/// The newest `version` that this program reads.
pub(in crate::declaration) const VERSION: u32 = 1;

records! {
    pub struct Platform {
        /// The version of the file format: `1`. Platform only.
        pub version: Located<u32>,
        /// The prefix of remote names and ownership marks. Platform only.
        pub name: Located<Label>,
        /// Where state is kept: `s3://bucket/prefix`, or a map for another S3 service. Default: local files.
        /// Platform only.
        pub state: Option<StateStore>,
        /// The Cloudflare account, and how traffic reaches the server. Platform only.
        pub cloudflare: Option<Cloudflare>,
        /// The Coolify instance. Platform only.
        pub coolify: Option<Coolify>,
        /// The ZITADEL instance. Platform only.
        pub zitadel: Option<Zitadel>,
        /// HTTP services that mint keys for apps. Platform only.
        pub issuers: BTreeMap<String, Entry<Issuer>> where Name,
    }

    #[schemars(extend("type" = ["object", "string"]))]
    pub struct StateStore {
        /// `s3://bucket/prefix`.
        pub url: Located<S3Url>,
        /// The address of an S3 service other than AWS, such as R2.
        pub endpoint: Option<Located<BaseUrl>>,
        /// The bucket's region.
        pub region: Option<Located<S3Region>>,
        /// The AWS account that owns the bucket, if that is not `aws.account`.
        pub account: Option<Located<AwsAccount>>,
    }

    pub struct Cloudflare {
        /// The account that holds the zones.
        pub account_id: Located<CloudflareAccount>,
        /// Sends every host through one tunnel, named after the platform.
        pub tunnel: Option<Tunnel>,
        /// Points every host at this address with a proxied record, instead of using a tunnel.
        pub origin_ip: Option<Located<IpAddr>>,
        /// Whether the account is on the Workers Paid plan, which allows 500 Workers in place of 100.
        pub workers_paid: bool,
    }

    pub struct Tunnel with span {
        /// Where the connector sends requests, such as `http://coolify-proxy:80`.
        pub origin: Text,
    }

    pub struct Coolify {
        /// The instance's address. `COOLIFY_URL` wins over it.
        pub url: Located<BaseUrl>,
        /// The name of the default server. Optional where there is only one.
        pub server: Option<Located<String>>,
    }

    pub struct Zitadel {
        /// The instance's address. `ZITADEL_URL` wins over it.
        pub url: Located<BaseUrl>,
        /// Where the tunnel sends the scopes' login hosts.
        pub login_origin: Option<Text>,
        /// The `instance_roles` that an org's machine users may have. Each reaches every tenant.
        pub org_instance_roles: Vec<Located<String>>,
        /// The administrator roles that this instance has beyond ZITADEL's own.
        pub custom_roles: Vec<Located<String>>,
    }
}

impl Rules for Platform {
    const LENIENT: bool = true;

    fn check_values(&mut self, cx: &mut Context) {
        if *self.version != VERSION {
            cx.error(&self.version.span, "there is no such version", format!("write `version: {VERSION}`"));
        }
    }
}

impl Rules for StateStore {
    fn check_values(&mut self, cx: &mut Context) {
        if let Some(region) =
            self.region.as_ref().filter(|it| self.endpoint.is_none() && Region::parse(it).is_none())
        {
            cx.error(&region.span, "AWS has no such region", "write it like `eu-west-1`");
        }
    }

    const SHORTHAND: Option<&'static str> = Some("url");
}

impl Rules for Cloudflare {
    fn check_fields(fields: &mut Fields) {
        fields.exclusive("tunnel", "origin_ip");
    }
}

impl Rules for Tunnel {}
impl Rules for Coolify {}
impl Rules for Zitadel {}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct S3Url {
    pub bucket: String,
    /// Without a slash at either end; may be empty.
    pub prefix: String,
}

impl S3Url {
    pub fn from_text(text: &str) -> Option<Self> {
        Self::parse(text)
    }
}

impl Scalar for S3Url {
    const WANTED: &'static str = "an address such as `s3://bucket/prefix`";

    fn parse(text: &str) -> Option<Self> {
        let rest = text.strip_prefix("s3://")?;
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        Name::parse(&bucket.replace('.', "-"))?;
        Some(Self { bucket: bucket.to_owned(), prefix: prefix.trim_matches('/').to_owned() })
    }
}
