//! What a stack needs published before it can be deployed.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The attachment that lists a stack's file assets. It is not a field, since its paths differ
/// between machines; the template names each asset by the hash of its content.
pub const FILE_ASSETS: &str = "assets";
/// The attachment that says how each image of a CDK stack is built, by its tag.
pub const IMAGE_RECIPES: &str = "images";

/// In both kinds of asset, names and roles may hold `${AWS::AccountId}` and its like.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct FileAsset {
    pub path: PathBuf,
    pub zip: bool,
    /// The content, where no file has it.
    pub text: Option<String>,
    /// What the file or the folder must still come to, where orgform chose the key.
    pub digest: Option<String>,
    /// With none, it is the stack's `artifact_bucket`.
    pub bucket: Option<String>,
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
