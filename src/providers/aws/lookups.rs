//! What is only read: images in ECR, earlier releases' artifacts, exports and secrets in Parameter Store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_ssm::types::Parameter;
use futures::future::try_join_all;

use super::failure::{Call, incomplete};
use super::images::{Sought, seek, seek_address};
use super::pages::all_pages;
use super::session::{Aws, Session};
use crate::kinds::aws::{
    ARTIFACT, ArtifactKind, EXPORT, ExportKind, IMAGE, ImageKind, NAMED, PARAMETER, ParameterKind,
};
use crate::model::{
    Block, Claim, Error, Memo, Object, Observation, Outputs, Owner, Probe, RemoteId, Single, Value, Values,
    Write, Written,
};

fn found<K: Owner>(id: &str, probe: &Probe<K>, outputs: Outputs<K>) -> Object<K> {
    Object { outputs, ..Object::new(RemoteId::new(id), Claim::Unmarkable, probe.fields.clone()) }
}

/// Known to be absent, so what state remembers of it must not be used either.
fn missing<K: Owner>(block: Block) -> Observation<K> {
    Observation::default().unwritable(block)
}

fn read_only<K: Owner>(write: &Write<K>) -> Result<Written<K>, Error> {
    Err(Error::new(format!("{} is only ever read", write.address)))
}

pub struct Images(pub Arc<Aws>);

#[async_trait]
impl Single for Images {
    type Kind = ImageKind;

    async fn read(&self, memo: &Memo, probe: &Probe<ImageKind>) -> Result<Observation<ImageKind>, Error> {
        let fields = &probe.fields;
        let session = self.0.session(fields, None).await?;
        let (registry, repository) = (fields.get(IMAGE.registry), fields.need(IMAGE.repository)?);
        let version = fields.need(IMAGE.wanted_tag).or_else(|_| fields.need(IMAGE.wanted_digest))?;
        let key = session.key(&format!("image {} {repository} {version}", registry.unwrap_or_default()));
        let image = memo.once(key, seek(&session, registry, repository, version)).await?;
        let Sought::Found(image) = image.as_ref() else {
            let reason =
                format!("the ECR repository {repository} has no image {version} ({})", session.place());
            return Ok(missing(Block::new(reason, "push the image, then apply again")));
        };
        let uri = format!("{}/{repository}@{}", session.ecr_host(registry), image.digest);
        let tag = fields.get(IMAGE.wanted_tag).or(image.tags.first().map(String::as_str));
        let outputs = Outputs::new().with(IMAGE.uri, uri.as_str()).with(IMAGE.digest, image.digest.as_str());
        let mut object =
            found(&uri, probe, outputs.with(IMAGE.tag, tag).with(IMAGE.tags, image.tags.clone()));
        if tag.is_none() {
            let untagged =
                Block::new(format!("{repository}@{version} has no tag"), "tag it, or use its `digest`");
            object.withheld.insert(IMAGE.tag.name().to_owned(), untagged);
        }
        Ok(Observation::of([object]))
    }

    async fn write(&self, write: &Write<ImageKind>) -> Result<Written<ImageKind>, Error> {
        read_only(write)
    }
}

pub struct Artifacts(pub Arc<Aws>);

#[async_trait]
impl Single for Artifacts {
    type Kind = ArtifactKind;

    /// Only what is known to be gone stops a rollback. It may be urgent, and CloudFormation checks the rest.
    async fn read(&self, _: &Memo, probe: &Probe<ArtifactKind>) -> Result<Observation<ArtifactKind>, Error> {
        let (fields, name) = (&probe.fields, probe.fields.need(ARTIFACT.name)?);
        let gone = match fields.get(ARTIFACT.bucket) {
            Some(bucket) => {
                let session = self.0.session(fields, None).await?;
                self.0.lacks(&session, bucket, name).await.then(|| format!("s3://{bucket}/{name}"))
            }
            None => {
                let sought = seek_address(&self.0, fields.part(), name).await;
                matches!(sought, Some(Sought::NoImage | Sought::NoRepository)).then(|| name.to_owned())
            }
        };
        Ok(match gone {
            Some(what) => missing(Block::new(format!("{what} no longer exists"), "put it back")),
            None => Observation::of([found(name, probe, Outputs::new().with(ARTIFACT.value, name))]),
        })
    }

    async fn write(&self, write: &Write<ArtifactKind>) -> Result<Written<ArtifactKind>, Error> {
        read_only(write)
    }
}

pub struct Exports(pub Arc<Aws>);

async fn list_exports(session: &Session) -> Result<BTreeMap<String, String>, Error> {
    const ACTION: &str = "cloudformation:ListExports";
    let page = |token| async move {
        let request = session.cloudformation().await.list_exports().set_next_token(token);
        request.send().await.map(|page| (page.exports, page.next_token))
    };
    let exports = all_pages(ACTION, page).await?.into_iter().map(|export| export.name.zip(export.value));
    exports.collect::<Option<_>>().ok_or_else(|| incomplete(ACTION))
}

#[async_trait]
impl Single for Exports {
    type Kind = ExportKind;

    async fn read(&self, memo: &Memo, probe: &Probe<ExportKind>) -> Result<Observation<ExportKind>, Error> {
        let (session, name) = (self.0.session(&probe.fields, None).await?, probe.fields.need(NAMED.name)?);
        Ok(match memo.once(session.key("exports"), list_exports(&session)).await?.get(name) {
            Some(value) => {
                Observation::of([found(name, probe, Values::new().with(EXPORT.value, value.as_str()))])
            }
            None => missing(Block::new(
                format!("no stack exports `{name}` ({})", session.place()),
                "deploy the stack that exports it, then apply again",
            )),
        })
    }

    async fn write(&self, write: &Write<ExportKind>) -> Result<Written<ExportKind>, Error> {
        read_only(write)
    }
}

/// The names that several probes ask about, gathered by session so that they can share calls.
#[derive(Default)]
pub struct Wanted(BTreeMap<String, BTreeSet<String>>);

impl Wanted {
    pub fn add(&mut self, session: &Session, names: impl IntoIterator<Item = String>) {
        self.0.entry(session.key("")).or_default().extend(names);
    }

    pub fn of(&self, session: &Session) -> impl ExactSizeIterator<Item = &String> {
        self.0.get(&session.key("")).map(BTreeSet::iter).unwrap_or_default()
    }
}

pub struct Parameters(pub Arc<Aws>);

/// `/name` and `name` are one parameter.
pub fn same_parameter(one: &str, other: &str) -> bool {
    one.trim_start_matches('/') == other.trim_start_matches('/')
}

/// Whether the parameter is the answer to `asked`: a name or an ARN, perhaps with `:VERSION` or `:LABEL`.
fn answers(parameter: &Parameter, asked: &str) -> bool {
    let asked = match parameter.selector().and_then(|selector| selector.rsplit(':').next()) {
        Some(selector) => asked.strip_suffix(&format!(":{selector}")),
        None => Some(asked),
    };
    let mut spellings = [parameter.name(), parameter.arn()].into_iter().flatten();
    asked.is_some_and(|asked| spellings.any(|name| same_parameter(name, asked)))
}

/// Values by the name that asked for them. Only a name that AWS says does not exist is left out.
async fn get_parameters(session: &Session, names: Vec<String>) -> Result<BTreeMap<String, String>, Error> {
    let mut values = BTreeMap::new();
    for names in names.chunks(10) {
        let request = session.ssm().get_parameters().set_names(Some(names.to_vec())).with_decryption(true);
        let reply = request.send().await.named("ssm:GetParameters")?;
        for name in names {
            let parameter = reply.parameters().iter().find(|parameter| answers(parameter, name));
            if let Some(value) = parameter.and_then(Parameter::value) {
                values.insert(name.clone(), value.to_owned());
            } else if !reply.invalid_parameters().iter().any(|invalid| same_parameter(invalid, name)) {
                return Err(incomplete("ssm:GetParameters"));
            }
        }
    }
    Ok(values)
}

#[async_trait]
impl Single for Parameters {
    type Kind = ParameterKind;

    async fn read_all(
        &self,
        memo: &Memo,
        probes: &[Probe<ParameterKind>],
    ) -> Result<Vec<Observation<ParameterKind>>, Error> {
        let sessions = try_join_all(probes.iter().map(|probe| self.0.session(&probe.fields, None))).await?;
        let mut wanted = Wanted::default();
        for (probe, session) in probes.iter().zip(&sessions) {
            wanted.add(session, [probe.fields.need(NAMED.name)?.to_owned()]);
        }
        let wanted = &wanted;
        let observe = probes.iter().zip(&sessions).map(|(probe, session)| async move {
            let fetch = async { get_parameters(session, wanted.of(session).cloned().collect()).await };
            let name = probe.fields.need(NAMED.name)?;
            Ok(match memo.once(session.key("parameters"), fetch).await?.get(name) {
                Some(value) => {
                    let outputs = Outputs::new().with(PARAMETER.value, Value::secret(value.as_str()));
                    Observation::of([found(name, probe, outputs)])
                }
                None => missing(Block::new(
                    format!("Parameter Store has no `{name}` ({})", session.place()),
                    "create the parameter, then apply again",
                )),
            })
        });
        try_join_all(observe).await
    }

    async fn write(&self, write: &Write<ParameterKind>) -> Result<Written<ParameterKind>, Error> {
        read_only(write)
    }
}
