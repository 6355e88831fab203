//! ECR: repositories of manifests and their tags.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::wire::{Answer, Fault, epoch, field, hash, items, page};
use super::{Knobs, Place};
use crate::sandbox::seed::ImageSeed;

const INDEX: &str = "application/vnd.oci.image.index.v1+json";

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Ecr {
    pub repositories: BTreeMap<String, Repository>,
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Repository {
    pub immutable: bool,
    /// By digest.
    pub images: BTreeMap<String, Image>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    manifest: String,
    media_type: String,
    tags: BTreeSet<String>,
    pushed: Timestamp,
}

impl Ecr {
    pub fn plant(&mut self, seed: &ImageSeed) {
        let repository = self.repositories.entry(seed.repository.clone()).or_default();
        let tag = seed.tag.as_deref();
        if repository.find(&json!({ "imageTag": tag, "imageDigest": seed.digest })).is_none() {
            let content =
                format!("{}:{}", seed.repository, tag.or(seed.digest.as_deref()).unwrap_or_default());
            let digest = repository.push(&content, tag, seed.digest.as_deref(), Timestamp::UNIX_EPOCH);
            if let Some(image) = repository.images.get_mut(&digest).filter(|_| seed.is_for_one_platform) {
                image.media_type = "application/vnd.oci.image.manifest.v1+json".to_owned();
            }
        }
    }

    pub(super) fn handle(
        &mut self,
        action: &str,
        input: &Value,
        place: &Place,
        knobs: &Knobs,
        now: Timestamp,
    ) -> Answer {
        let name = field(input, "repositoryName")?;
        let registry = input["registryId"].as_str().unwrap_or(&place.account);
        if registry != place.account {
            let message = format!("Not authorized to perform: ecr:{action} in the registry '{registry}'");
            return Err(Fault::new("AccessDeniedException", message));
        }
        let repository = self.repositories.get_mut(name).ok_or_else(|| {
            Fault::new(
                "RepositoryNotFoundException",
                format!(
                    "The repository with name '{name}' does not exist in the registry with id '{registry}'"
                ),
            )
        })?;
        if items(&input["imageIds"]).len() > 100 {
            return Err(invalid("'imageIds' must have length less than or equal to 100"));
        }
        let call = Call { name, registry, input };
        match action {
            "DescribeImages" => call.describe(repository, knobs),
            "BatchGetImage" => call.get(repository),
            "PutImage" => call.put(repository, now),
            _ => Err(Fault::unknown_action(action)),
        }
    }
}

impl Repository {
    /// Adds a multi-architecture image made from `content`, and returns its digest.
    pub fn push(&mut self, content: &str, tag: Option<&str>, digest: Option<&str>, now: Timestamp) -> String {
        let child = json!({
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "digest": digest_of(content),
            "size": 512,
            "platform": { "architecture": "amd64", "os": "linux" },
        });
        // Indented, so that a client that parses and rewrites the manifest changes its digest.
        let manifest =
            format!("{:#}", json!({ "schemaVersion": 2, "mediaType": INDEX, "manifests": [child] }));
        let digest = digest.map_or_else(|| digest_of(&manifest), str::to_owned);
        self.store(&digest, tag, Image::new(manifest, INDEX, now));
        digest
    }

    pub fn untag(&mut self, tag: &str) {
        for image in self.images.values_mut() {
            image.tags.remove(tag);
        }
    }

    fn store(&mut self, digest: &str, tag: Option<&str>, image: Image) {
        if let Some(tag) = tag {
            self.untag(tag);
        }
        self.images.entry(digest.to_owned()).or_insert(image).tags.extend(tag.map(str::to_owned));
    }

    fn find(&self, id: &Value) -> Option<(&String, &Image)> {
        let (tag, wanted) = (id["imageTag"].as_str(), id["imageDigest"].as_str());
        tag.or(wanted)?;
        self.images.iter().find(|(digest, image)| {
            tag.is_none_or(|tag| image.tags.contains(tag)) && wanted.is_none_or(|wanted| wanted == *digest)
        })
    }
}

impl Image {
    fn new(manifest: String, media_type: &str, pushed: Timestamp) -> Self {
        Self { manifest, media_type: media_type.to_owned(), tags: BTreeSet::new(), pushed }
    }
}

fn digest_of(content: &str) -> String {
    format!("sha256:{}", hash(content, 64))
}

fn invalid(message: &str) -> Fault {
    Fault::new("InvalidParameterException", format!("Invalid parameter: {message}"))
}

struct Call<'a> {
    name: &'a str,
    registry: &'a str,
    input: &'a Value,
}

impl Call<'_> {
    fn describe(&self, repository: &Repository, knobs: &Knobs) -> Answer {
        let (ids, size) = (items(&self.input["imageIds"]), self.input["maxResults"].as_u64());
        if size.is_some_and(|size| !ids.is_empty() || !(1..=1000).contains(&size)) {
            return Err(invalid("'maxResults' must be from 1 to 1000, and cannot accompany 'imageIds'"));
        }
        let find = |id: &Value| {
            repository.find(id).ok_or_else(|| {
                let [digest, tag] = ["imageDigest", "imageTag"].map(|key| id[key].as_str().unwrap_or("null"));
                let message = format!(
                    "The image with imageId {{imageDigest:'{digest}', imageTag:'{tag}'}} does not exist within \
                     the repository with name '{}' in the registry with id '{}'",
                    self.name, self.registry
                );
                Fault::new("ImageNotFoundException", message)
            })
        };
        let (found, next) = if ids.is_empty() {
            let size = knobs.page(size.unwrap_or(100) as usize);
            page(repository.images.iter().collect(), self.input["nextToken"].as_str(), size)?
        } else {
            // Each image once, and not in the order asked.
            (ids.iter().map(find).collect::<Answer<BTreeMap<_, _>>>()?.into_iter().collect(), None)
        };
        let detail = |(digest, image): (&String, &Image)| {
            json!({
                "registryId": self.registry,
                "repositoryName": self.name,
                "imageDigest": digest,
                "imageTags": (!image.tags.is_empty()).then_some(&image.tags),
                "imagePushedAt": epoch(image.pushed),
                "imageManifestMediaType": image.media_type,
            })
        };
        Ok(json!({ "imageDetails": found.into_iter().map(detail).collect::<Value>(), "nextToken": next }))
    }

    fn get(&self, repository: &Repository) -> Answer {
        let (ids, accepted) = (items(&self.input["imageIds"]), items(&self.input["acceptedMediaTypes"]));
        if ids.is_empty() {
            return Err(invalid("'imageIds' must not be empty"));
        }
        let (mut images, mut failures) = (Vec::new(), Vec::new());
        for id in ids {
            let Some((digest, image)) = repository.find(id) else {
                let reason = "Requested image not found";
                failures
                    .push(json!({ "imageId": id, "failureCode": "ImageNotFound", "failureReason": reason }));
                continue;
            };
            // Fetched by tag, an index that the client does not accept is translated to another manifest.
            let translated = image.media_type == INDEX
                && id["imageDigest"].is_null()
                && !accepted.iter().any(|media_type| media_type == INDEX);
            images.push(if translated {
                let media_type = "application/vnd.docker.distribution.manifest.v2+json";
                let manifest =
                    json!({ "schemaVersion": 2, "mediaType": media_type, "config": { "digest": digest } });
                let image = Image::new(manifest.to_string(), media_type, image.pushed);
                self.view(&digest_of(&image.manifest), &id["imageTag"], &image)
            } else {
                self.view(digest, &id["imageTag"], image)
            });
        }
        Ok(json!({ "images": images, "failures": failures }))
    }

    fn put(&self, repository: &mut Repository, now: Timestamp) -> Answer {
        let manifest = field(self.input, "imageManifest")?;
        let parsed: Value = serde_json::from_str(manifest).map_err(|_| invalid("Invalid JSON syntax"))?;
        let media_type = (parsed["mediaType"].as_str().or(self.input["imageManifestMediaType"].as_str()))
            .ok_or_else(|| invalid("the manifest has no media type"))?;
        // A seeded digest is not the hash of its manifest.
        let known = repository.images.iter().find(|(_, image)| image.manifest == manifest);
        let digest = known.map_or_else(|| digest_of(manifest), |(digest, _)| digest.clone());
        if self.input["imageDigest"].as_str().is_some_and(|claimed| claimed != digest) {
            return Err(Fault::new(
                "ImageDigestDoesNotMatchException",
                "The digest does not match the manifest",
            ));
        }
        let tag = self.input["imageTag"].as_str();
        if repository.find(&json!({ "imageTag": tag, "imageDigest": digest })).is_some() {
            let message =
                format!("Image with digest '{digest}' already exists in the repository '{}'", self.name);
            return Err(Fault::new("ImageAlreadyExistsException", message));
        }
        if repository.immutable && repository.find(&json!({ "imageTag": tag })).is_some() {
            let message =
                "The image tag already exists and cannot be overwritten because the tag is immutable.";
            return Err(Fault::new("ImageTagAlreadyExistsException", message));
        }
        let image = Image::new(manifest.to_owned(), media_type, now);
        let view = self.view(&digest, &self.input["imageTag"], &image);
        repository.store(&digest, tag, image);
        Ok(json!({ "image": view }))
    }

    fn view(&self, digest: &str, tag: &Value, image: &Image) -> Value {
        json!({
            "registryId": self.registry,
            "repositoryName": self.name,
            "imageId": { "imageDigest": digest, "imageTag": tag },
            "imageManifest": image.manifest,
            "imageManifestMediaType": image.media_type,
        })
    }
}
