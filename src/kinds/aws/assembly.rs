//! What a CDK stack needs published before it can be deployed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The attachment that lists a stack's file assets. It is not a field, since its paths differ
/// between machines; the template names each asset by the hash of its content.
pub const FILE_ASSETS: &str = "assets";

/// In both kinds of asset, names and roles may hold `${AWS::AccountId}` and its like.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FileAsset {
    pub path: PathBuf,
    pub zip: bool,
    pub bucket: String,
    pub key: String,
    pub region: Option<String>,
    pub role: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ImageAsset {
    pub repository: String,
    pub tag: String,
    pub region: Option<String>,
    pub role: Option<String>,
}
