//! Images that are built and pushed to ECR.

use std::sync::Arc;

use async_trait::async_trait;

use super::failure::{Call, incomplete};
use super::images::{Image, Sought, seek};
use super::session::{Aws, Session};
use crate::kinds::aws::{BUILD, BuildKind};
use crate::kinds::build::Recipe;
use crate::model::{
    Block, Claim, Error, Fault, Journal, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Single,
    Values, Write, Written,
};
use crate::providers::docker::{self, Build};
use crate::redact;

/// A tag in a repository.
#[derive(Clone, Copy)]
pub struct Target<'a> {
    pub session: &'a Session,
    pub registry: Option<&'a str>,
    pub repository: &'a str,
    pub tag: &'a str,
}

impl<'a> Target<'a> {
    fn of(session: &'a Session, fields: &'a Values<BuildKind>) -> Result<Self, Error> {
        let (repository, tag) = (fields.need(BUILD.repository)?, fields.need(BUILD.wanted_tag)?);
        Ok(Self { session, registry: fields.get(BUILD.registry), repository, tag })
    }

    pub async fn seek(self) -> Result<Sought, Error> {
        seek(self.session, self.registry, self.repository, self.tag).await
    }

    pub fn no_repository(self) -> Block {
        Block::new(
            format!("ECR has no repository {} ({})", self.repository, self.session.place()),
            "make it, with an `AWS::ECR::Repository` in a stack for example, then apply again",
        )
    }

    fn name(self) -> String {
        format!("{}/{}", self.session.ecr_host(self.registry), self.repository)
    }

    fn outputs(self, Image { digest, .. }: &Image) -> Outputs<BuildKind> {
        let uri = format!("{}@{digest}", self.name());
        Outputs::new().with(BUILD.uri, uri).with(BUILD.digest, digest.as_str()).with(BUILD.tag, self.tag)
    }

    /// Builds the image unless it is there. `recipe` is asked only then.
    pub async fn provide(
        self,
        aws: &Aws,
        recipe: Result<Recipe, Error>,
        secrets: Vec<(String, String)>,
        journal: &dyn Journal,
    ) -> Result<Image, Error> {
        let image = format!("{}:{}", self.name(), self.tag);
        let _turn = docker::turn_at(&image).await;
        let recipe = match self.seek().await? {
            Sought::Found(image) => return Ok(image),
            Sought::NoRepository => return Err(self.no_repository().into()),
            Sought::NoImage => recipe?,
        };
        let pushed = match aws.sandboxed {
            true => self.push_stand_in(&image).await,
            false => {
                let build = Build { recipe, image: image.clone(), secrets, login: Some(self.login().await?) };
                build.push(journal).await.map(drop)
            }
        };
        // Where tags cannot move, a push fails because another run has got in first.
        match (self.seek().await, pushed) {
            (Ok(Sought::Found(image)), _) => Ok(image),
            (_, Err(error)) | (Err(error), _) => Err(error),
            _ => Err(Error::of(Fault::Unknown, format!("{image} was pushed, but ECR does not show it"))
                .hint("run the command again")),
        }
    }

    async fn login(self) -> Result<String, Error> {
        const ACTION: &str = "ecr:GetAuthorizationToken";
        let reply = self.session.ecr().get_authorization_token().send().await.named(ACTION)?;
        let token = reply.authorization_data().first().and_then(|it| it.authorization_token());
        let token = token.ok_or_else(|| incomplete(ACTION))?;
        redact::remember(token);
        Ok(token.to_owned())
    }

    async fn push_stand_in(self, image: &str) -> Result<(), Error> {
        let request = self.session.ecr().put_image().set_registry_id(self.registry.map(str::to_owned));
        let request = request.repository_name(self.repository).image_tag(self.tag);
        Ok(request.image_manifest(docker::stand_in(image)).send().await.named("ecr:PutImage").map(drop)?)
    }
}

pub struct Builds(pub Arc<Aws>);

#[async_trait]
impl Single for Builds {
    type Kind = BuildKind;

    async fn read(&self, memo: &Memo, probe: &Probe<BuildKind>) -> Result<Observation<BuildKind>, Error> {
        let (fields, session) = (&probe.fields, self.0.session(&probe.fields, None).await?);
        let target = Target::of(&session, fields)?;
        let sought =
            memo.once(session.key(&format!("build {} {}", target.name(), target.tag)), target.seek()).await?;
        if let Sought::Found(image) = &*sought {
            let object = Object::new(RemoteId::new(target.repository), Claim::Shared, fields.clone());
            return Ok(Observation::of([Object { outputs: target.outputs(image), ..object }]));
        }
        // The last build stands for the object, so that the plan shows a new tag as a change.
        let earlier = probe.record.as_ref().filter(|it| it.fields.get(BUILD.wanted_tag) != Some(target.tag));
        let seen = Observation::of(
            earlier.and_then(|it| Some(Object::new(it.id.clone()?, Claim::Unmarkable, it.fields.clone()))),
        );
        let is_blocked = matches!(*sought, Sought::NoRepository) && !fields.flag(BUILD.awaits_repository);
        Ok(if is_blocked { seen.unwritable(target.no_repository()) } else { seen })
    }

    async fn write(&self, write: &Write<BuildKind>) -> Result<Written<BuildKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let session = self.0.session(&write.fields, None).await?;
        let target = Target::of(&session, &write.fields)?;
        let secrets =
            write.fields.under(BUILD.secrets).map(|(name, it)| (name.to_owned(), it.expose_text())).collect();
        let image =
            target.provide(&self.0, docker::recipe_in(&write.attachments), secrets, &*write.journal).await?;
        Ok(Written { outputs: target.outputs(&image), ..Written::id(target.repository) })
    }
}
