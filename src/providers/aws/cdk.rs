//! What a stack of a cloud assembly needs first: a recent bootstrap, and its images.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::build::Target;
use super::failure::{Call, incomplete};
use super::session::{Aws, Session};
use crate::kinds::aws::{IMAGE_RECIPES, InAccount, PLACE, STACK, StackKind};
use crate::kinds::build::Recipe;
use crate::model::{Block, Error, Values, Write};

/// The session from which the roles for assets are assumed, since the deploy role may not.
pub async fn publisher(
    aws: &Aws,
    session: &Session,
    fields: &Values<StackKind>,
) -> Result<Arc<Session>, Error> {
    let own = Values::<InAccount>::new()
        .with(PLACE.region, session.region.as_str())
        .with(PLACE.role, fields.get(PLACE.role))
        .with(PLACE.referred_role, fields.get(PLACE.referred_role));
    aws.session(&own, None).await
}

pub async fn outdated_bootstrap(
    session: &Session,
    fields: &Values<StackKind>,
) -> Result<Option<Block>, Error> {
    let Some(needed) = fields.get(STACK.bootstrap_version) else { return Ok(None) };
    let name = fields.get(STACK.bootstrap_parameter).unwrap_or("/cdk-bootstrap/hnb659fds/version");
    let reply = session.ssm().get_parameter().name(session.fill(name)).send().await.named("ssm:GetParameter");
    let found: Option<u32> = match reply {
        Err(failure) if failure.is("ParameterNotFound") => None,
        reply => {
            let value = reply?.parameter.and_then(|parameter| parameter.value);
            value.ok_or_else(|| incomplete("ssm:GetParameter"))?.parse().ok()
        }
    };
    let state = match found {
        Some(version) if version >= needed => return Ok(None),
        Some(version) => format!("has version {version}"),
        None => "is not bootstrapped".to_owned(),
    };
    Ok(Some(Block::new(
        format!("the stack needs version {needed} of CDK's bootstrap, and {} {state}", session.place()),
        "declare `aws.bootstrap` with a current template, or run `cdk bootstrap`",
    )))
}

pub async fn publish_images(aws: &Aws, session: &Session, write: &Write<StackKind>) -> Result<(), Error> {
    let listed = write.attachments.get(IMAGE_RECIPES).and_then(|bytes| serde_json::from_slice(bytes).ok());
    let recipes: BTreeMap<String, Recipe> = listed.unwrap_or_default();
    for image in write.fields.get(STACK.images).unwrap_or_default() {
        let from = publisher(aws, session, &write.fields).await?;
        let session = &aws.cdk_session(&from, image.role.as_deref(), image.region.as_deref()).await?;
        let (repository, tag) = (&session.fill(&image.repository), &image.tag);
        let recipe = recipes.get(tag).cloned().ok_or_else(|| {
            Block::new(
                format!(
                    "the Docker asset {repository}:{tag} is not in ECR, and is made by a command of its own"
                ),
                "publish it with `npx cdk-assets publish --path cdk.out/STACK.assets.json`, then apply again",
            )
            .into()
        });
        Target { session, registry: None, repository, tag }
            .provide(aws, recipe, Vec::new(), &*write.journal)
            .await?;
    }
    Ok(())
}
