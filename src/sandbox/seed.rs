//! What a project expects to exist before its first apply.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// The account of the sandbox's AWS credentials, unless a seed names another.
pub const AWS_ACCOUNT: &str = "123456789012";

/// The only value that crosses from the rest of the program into the emulators.
/// Seeding only adds, so the same seed may be planted any number of times.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Seed {
    pub cloudflare_account: Option<String>,
    /// Coolify servers, by name. Tunnels and origin addresses lead to the first.
    pub servers: Vec<String>,
    pub github_apps: BTreeSet<String>,
    pub deploy_keys: BTreeSet<String>,
    pub s3_storages: BTreeSet<String>,
    /// The host of the declared ZITADEL URL, which is the instance's own domain.
    pub zitadel_host: Option<String>,
    /// Whether someone has given that instance a mail provider.
    pub mail_provider: bool,
    /// The account that the sandbox's AWS credentials belong to.
    pub aws_account: Option<String>,
    pub ecr_images: BTreeSet<ImageSeed>,
    /// Whether that account manages an organization.
    pub aws_organization: bool,
    /// These four exist in every account and region.
    pub ecr_repositories: BTreeSet<String>,
    pub ssm_parameters: BTreeSet<String>,
    pub iam_policies: BTreeSet<String>,
    pub s3_buckets: BTreeSet<String>,
    pub issuers: Vec<IssuerSeed>,
    /// Text that an app answers with once it runs, by the app's name in Coolify.
    pub pages: BTreeMap<String, String>,
}

/// An image that exists in every account and region.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ImageSeed {
    pub repository: String,
    pub tag: Option<String>,
    pub digest: Option<String>,
    /// Otherwise it is an index.
    #[serde(default)]
    pub is_for_one_platform: bool,
}

/// A service that hands out keys, described by the requests that it must answer.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IssuerSeed {
    pub name: String,
    /// `None` where the URL does not follow from the files, so any host that nothing else claims.
    pub host: Option<String>,
    /// Whether the project itself serves the host, which then answers only once it is deployed.
    pub hosted: bool,
    /// Headers that every request must carry.
    pub headers: BTreeSet<String>,
    pub mint: RouteSeed,
    pub update: Option<RouteSeed>,
    pub revoke: RouteSeed,
    pub list: Option<ListSeed>,
    /// JSON pointers into the reply to a mint.
    pub secret: Option<String>,
    pub id: Option<String>,
    pub outputs: BTreeMap<String, String>,
}

/// In a pattern, the key's id.
pub const ID: &str = "{key.id}";
/// In a pattern, the key's name.
pub const NAME: &str = "{key.name}";
/// In a pattern, any other text.
pub const ANY: &str = "{*}";
/// In a pattern, a `{` that starts no placeholder.
pub const BRACE: &str = "{{";

/// The pattern that only this text fits.
pub fn literal(text: &str) -> String {
    text.replace('{', BRACE)
}

/// A request. Its path, its query's values and its body's strings are patterns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RouteSeed {
    pub method: String,
    /// From the root of the host, with any query.
    pub path: String,
    pub body: Option<serde_json::Value>,
}

/// A list request, and JSON pointers into its reply (`id` and `name` into each item).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ListSeed {
    pub route: RouteSeed,
    pub items: String,
    pub id: String,
    pub name: String,
    pub next: Option<String>,
}
