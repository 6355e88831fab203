//! What a scope has run, and the rollbacks that hold against its files.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use super::{Address, Expr};

/// Values of the fields that say which code runs. None is ever sensitive, and null unsets a field.
pub type Code = BTreeMap<String, Json>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Releases {
    /// Oldest first.
    pub log: Vec<Release>,
    pub holds: Vec<Hold>,
    /// The target of a rollback that has not finished, so that the same command goes on with it.
    pub restoring: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
}

/// An org's part in a rollout, from before its first write until nothing more is owed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Trial {
    /// The last good release before the rollout.
    pub before: Option<u32>,
    /// A digest of the code that the files declared.
    pub aim: String,
    pub stage: TrialStage,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TrialStage {
    /// Its wave has yet to end well, soak included.
    Owed,
    Passed,
    /// The rollout has failed, and the org is to go back.
    TakingBack,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Release {
    pub number: u32,
    pub at: Timestamp,
    pub command: String,
    /// The release that a rollback went back to.
    pub restores: Option<u32>,
    /// A deployment or a check of its run failed, and none has passed since. No rollback chooses it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub failed: bool,
    pub running: BTreeMap<Address, Running>,
    /// The variables that follow from the version, and so go back with it.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<Address, Code>,
}

/// One app or stack in a release.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Running {
    pub fields: Code,
    /// By the field that names each.
    pub images: BTreeMap<String, Image>,
    pub commit: Option<String>,
    pub task_definitions: Vec<String>,
}

/// An image, as far as it is known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Image {
    pub repository: Option<String>,
    pub tag: Option<String>,
    pub digest: Option<String>,
}

/// Fields that keep the values of a rollback, and are let go together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hold {
    pub address: Address,
    pub fields: Code,
    pub release: Option<u32>,
    pub since: Timestamp,
    pub declared: DeclaredVersion,
    /// Hashes of the values that were rolled back from. A pipeline may ask for those again, through a var
    /// that the rollback was not given.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub rejected: BTreeSet<String>,
    /// The declared code failed in a rollout, and not just in this org.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_rollout: bool,
}

/// Hashes of what the files say about some fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeclaredVersion {
    pub written: String,
    /// With each tag resolved, unless one could not be.
    pub resolved: Option<String>,
}

impl DeclaredVersion {
    pub fn differs_from(&self, other: &Self) -> bool {
        let resolved = self.resolved.as_ref().zip(other.resolved.as_ref());
        self.written != other.written || resolved.is_some_and(|(one, other)| one != other)
    }
}

impl Hold {
    /// The fields to set. A held image never takes the pin of the declared one.
    pub fn imposed(&self) -> impl Iterator<Item = (String, Expr)> {
        let pinning = self.address.kind.release.pinning().filter(|it| self.fields.contains_key(it.image));
        let unpinned = pinning.map(|it| (it.pin.to_owned(), Json::Null));
        unpinned.into_iter().chain(self.fields.clone()).map(|(field, value)| (field, value.into()))
    }

    /// Such as ``held at `image: web:1` by a rollback to release 3``.
    pub fn describe(&self) -> String {
        let texts = self
            .fields
            .iter()
            .filter(|(field, _)| !self.address.kind.release.is_pin(field))
            .filter_map(|(field, value)| Some(format!("{field}: {}", value.as_str()?)));
        let release = self.release.map(|number| format!(" to release {number}")).unwrap_or_default();
        format!("held at `{}` by a rollback{release}", texts.collect::<Vec<_>>().join(", "))
    }
}

impl Release {
    /// Whether it runs an image with this tag or digest, or this commit.
    pub fn has_version(&self, version: &str) -> bool {
        self.running.values().any(|running| {
            let images = running.images.values().flat_map(|image| image.tag.iter().chain(&image.digest));
            let fields = running.fields.values().filter_map(Json::as_str);
            images
                .chain(&running.commit)
                .map(String::as_str)
                .chain(fields)
                .any(|it| names_version(it, version))
        })
    }

    /// The tags and commits that it runs, such as `2.1.0`, or else its number.
    pub fn label(&self) -> String {
        let version = |running: &Running| {
            let tags = running.images.values().filter_map(|image| image.tag.clone());
            Vec::from_iter(tags.chain(running.commit.iter().map(|commit| format!("{commit:.7}"))))
        };
        let versions: BTreeSet<String> = self.running.values().flat_map(version).collect();
        if versions.is_empty() { format!("#{}", self.number) } else { Vec::from_iter(versions).join(", ") }
    }
}

/// Whether the text is the version, an image of it, or a commit of which it is the start.
pub fn names_version(text: &str, version: &str) -> bool {
    const SHORTEST_COMMIT: usize = 7;
    let Image { tag, digest, .. } = Image::parse(text);
    let is_commit = version.len() >= SHORTEST_COMMIT && text.chars().all(|c| c.is_ascii_hexdigit());
    text == version
        || tag.iter().chain(&digest).any(|it| it == version)
        || is_commit && text.starts_with(version)
}

impl Releases {
    pub fn get(&self, number: u32) -> Option<&Release> {
        self.log.iter().find(|release| release.number == number)
    }

    /// The releases before the one that runs, latest first. A rollback counts as the release that it
    /// restored, so that a second one goes further back rather than undoing the first.
    pub fn earlier(&self) -> impl Iterator<Item = &Release> {
        let mut log = self.log.iter().rev();
        let mut current = log.next();
        std::iter::from_fn(move || {
            while let Some(restored) = current?.restores {
                current = log.find(|release| release.number == restored);
            }
            current = log.next();
            current
        })
    }
}

impl Image {
    /// Takes `[REPOSITORY[:TAG]][@sha256:…]` apart. A lone word is taken for a repository.
    pub fn parse(text: &str) -> Self {
        let (name, digest) = match text.split_once('@') {
            Some((name, digest)) => (name, Some(digest)),
            None if text.starts_with("sha256:") => ("", Some(text)),
            None => (text, None),
        };
        let tagged = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
        let repository = tagged.map_or(name, |(repository, _)| repository);
        Self {
            repository: (!repository.is_empty()).then(|| repository.to_owned()),
            tag: tagged.map(|(_, tag)| tag.to_owned()),
            digest: digest.map(str::to_owned),
        }
    }

    pub fn is_tag(text: &str) -> bool {
        let allowed = text.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
        allowed && (1..=128).contains(&text.len()) && !text.starts_with(['.', '-'])
    }

    /// Whether the value of a parameter names an image. `cache:6379` has that form too, so without
    /// a digest or a registry the parameter's name must say so.
    pub fn is_reference(name: &str, value: &str) -> bool {
        let Self { repository: Some(repository), tag, digest } = Self::parse(value) else { return false };
        let (host, path) = repository.split_once('/').unwrap_or(("", &repository));
        let is_path = |text: &str| {
            text.starts_with(|c: char| c.is_ascii_alphanumeric())
                && text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_' | '.' | '-' | '/'))
        };
        let is_host =
            host.is_empty() || is_path(host.trim_end_matches(|c: char| c.is_ascii_digit() || c == ':'));
        let tagged = tag.is_some_and(|tag| Self::is_tag(&tag))
            && (host.contains('.') || name.to_lowercase().contains("image"));
        is_host && is_path(path) && (tagged || digest.is_some_and(|digest| digest.starts_with("sha256:")))
    }
}
