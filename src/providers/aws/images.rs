//! Reading images in ECR.

use aws_sdk_ecr::types::ImageIdentifier;

use super::failure::{Call, incomplete};
use super::session::{Aws, Session};
use crate::kinds::aws::{Home, InAccount, PLACE, STACK, StackKind};
use crate::model::{self, Block, Error, Values};

pub struct Image {
    pub digest: String,
    /// Sorted, with `latest`, which says the least, last.
    pub tags: Vec<String>,
    /// It lists an image for each platform, or one with its attestations.
    is_index: bool,
}

pub enum Sought {
    Found(Image),
    NoImage,
    NoRepository,
}

/// `version` is a tag or a digest. A multi-architecture image gives its index's digest.
pub async fn seek(
    session: &Session,
    registry: Option<&str>,
    repository: &str,
    version: &str,
) -> Result<Sought, Error> {
    const ACTION: &str = "ecr:DescribeImages";
    let id = match version.contains(':') {
        true => ImageIdentifier::builder().image_digest(version),
        false => ImageIdentifier::builder().image_tag(version),
    };
    let request = session.ecr().describe_images().set_registry_id(registry.map(str::to_owned));
    let reply = match request.repository_name(repository).image_ids(id.build()).send().await.named(ACTION) {
        Err(failure) if failure.is("ImageNotFound") => return Ok(Sought::NoImage),
        Err(failure) if failure.is("RepositoryNotFound") => return Ok(Sought::NoRepository),
        reply => reply?,
    };
    if reply.image_details.as_ref().is_some_and(Vec::is_empty) {
        return Ok(Sought::NoImage);
    }
    let image = reply.image_details().first().and_then(|detail| {
        let mut tags = detail.image_tags().to_vec();
        tags.sort_by_key(|tag| (tag == "latest", tag.clone()));
        let is_index = detail
            .image_manifest_media_type()
            .is_some_and(|it| it.contains(".index.") || it.contains(".list."));
        Some(Image { digest: detail.image_digest.clone()?, tags, is_index })
    });
    image.map(Sought::Found).ok_or_else(|| incomplete(ACTION))
}

/// The image at a full address, unless that is not in ECR or cannot be read.
pub async fn seek_address(aws: &Aws, place: Values<InAccount>, address: &str) -> Option<Sought> {
    let model::Image { repository, tag, digest } = model::Image::parse(address);
    let Home::Ecr { registry, region: Some(region), repository } = Home::of(repository.as_deref()?) else {
        return None;
    };
    let session = aws.session(&place.with(PLACE.region, region), None).await.ok()?;
    seek(&session, registry, repository, &digest.or(tag)?).await.ok()
}

/// CloudFormation would find out only half way through the update.
pub async fn unfit_for_lambda(aws: &Aws, session: &Session, fields: &Values<StackKind>) -> Option<Block> {
    for name in fields.list(STACK.lambda_images) {
        let Some(address) = fields.get(STACK.parameters.at(&name)) else { continue };
        if matches!(Home::of(address), Home::Ecr { region: Some(region), .. } if region != session.region) {
            let reason = format!(
                "`{name}` is an image in another region than {}, which Lambda refuses",
                session.region
            );
            return Some(Block::new(reason, "push or replicate it to that region"));
        }
        if matches!(seek_address(aws, fields.part(), address).await, Some(Sought::Found(image)) if image.is_index)
        {
            return Some(Block::new(
                format!("`{name}` is an index of images, which Lambda refuses"),
                "build it for one platform, with `--provenance=false`",
            ));
        }
    }
    None
}
