//! The driver of images that are built for a registry other than ECR.

use std::sync::Arc;

use async_trait::async_trait;

use super::docker::{self, Build};
use super::registry::{Answer, Registries, is_sha256};
use crate::kinds::registry::{BUILD, BuildKind};
use crate::model::{
    Claim, Error, Fault, Memo, Object, Observation, Op, Outputs, Probe, RemoteId, Single, Values, Write,
    Written,
};

pub struct Builds(pub Arc<Registries>);

fn image(fields: &Values<BuildKind>) -> Result<String, Error> {
    Ok(format!("{}:{}", fields.need(BUILD.repository)?, fields.need(BUILD.wanted_tag)?))
}

fn outputs(fields: &Values<BuildKind>, digest: &str) -> Result<Outputs<BuildKind>, Error> {
    let uri = format!("{}@{digest}", fields.need(BUILD.repository)?);
    Ok(Outputs::new()
        .with(BUILD.uri, uri)
        .with(BUILD.digest, digest)
        .with(BUILD.tag, fields.need(BUILD.wanted_tag)?))
}

#[async_trait]
impl Single for Builds {
    type Kind = BuildKind;

    async fn read(&self, memo: &Memo, probe: &Probe<BuildKind>) -> Result<Observation<BuildKind>, Error> {
        let (fields, wanted) = (&probe.fields, image(&probe.fields)?);
        let answer = memo
            .once(format!("registry {wanted}"), async { Ok(self.0.ask_for_build(memo, &wanted).await) })
            .await?;
        let built = probe
            .record
            .as_ref()
            .and_then(|record| Some((record, record.id.clone()?, image(&record.fields).ok()?)));
        let digest = match (&*answer, &built) {
            (Answer::Digest(digest), _) => Some(digest.as_str()),
            // An outage of the registry must not look like a lost image.
            (Answer::Unreadable(_), Some((record, _, was))) if *was == wanted => {
                record.outputs.get(BUILD.digest)
            }
            _ => None,
        };
        Ok(Observation::of(match digest {
            Some(digest) => {
                let id = RemoteId::new(fields.need(BUILD.repository)?);
                Some(Object {
                    outputs: outputs(fields, digest)?,
                    ..Object::new(id, Claim::Shared, fields.clone())
                })
            }
            None => (built.filter(|(.., was)| *was != wanted))
                .map(|(record, id, _)| Object::new(id, Claim::Unmarkable, record.fields.clone())),
        }))
    }

    async fn write(&self, write: &Write<BuildKind>) -> Result<Written<BuildKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let (fields, image) = (&write.fields, image(&write.fields)?);
        let look = async || match self.0.ask_for_build(&Memo::default(), &image).await {
            Answer::Digest(digest) => Some(digest),
            _ => None,
        };
        let _turn = docker::turn_at(&image).await;
        let digest = match look().await {
            Some(digest) => digest,
            None => {
                let pushed = match self.0.push_stand_in(&image).await {
                    Some(outcome) => outcome.map(|()| None),
                    None => {
                        let secrets =
                            fields.under(BUILD.secrets).map(|(name, it)| (name.to_owned(), it.expose_text()));
                        let (recipe, image) = (docker::recipe_in(&write.attachments)?, image.clone());
                        Build { recipe, image, secrets: secrets.collect(), login: None }
                            .push(&*write.journal)
                            .await
                    }
                };
                // Where tags cannot move, a push fails because another run has got in first.
                match (look().await, pushed) {
                    (Some(digest), _) => digest,
                    (None, said) => said?.filter(|digest| is_sha256(digest)).ok_or_else(|| {
                        Error::of(Fault::Failed, format!("{image} was pushed, but its digest cannot be read"))
                            .hint("run `docker login` for its registry here, then apply again")
                    })?,
                }
            }
        };
        Ok(Written { outputs: outputs(fields, &digest)?, ..Written::id(fields.need(BUILD.repository)?) })
    }
}
