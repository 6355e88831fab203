//! `images`: those that are looked up in ECR, and those that are built.

use serde_json::Value as Json;

use super::section::Image;
use crate::declaration::{Entry, Located};
use crate::kinds::aws::{InAccount, PLACE, Place, STACK};
use crate::kinds::build::Described;
use crate::kinds::expand::{Consumer, Cx};
use crate::kinds::{Project, registry};
use crate::model::{
    self, Address, Docs, Each, End, Fields, Outputs, Releasable, Resource, Role, ScopeName, Secret, Writes,
    kind,
};

kind! {
    pub const IMAGE: ImageKind = "aws.image" {
        docs: Docs {
            summary: "An image in ECR, read for its digest and tags",
            example: "api",
            permissions: "`ecr:DescribeImages`",
        },
        role: Role::Lookup,
        release: &IMAGE,
    }
    shares PLACE: InAccount { referred_role => [Locates], referred_account => [Locates], }
    fields {
        repository: String,
        /// The account that holds the repository, where the declaration names one.
        registry: String,
        /// One of these two is set.
        wanted_tag: String = "tag",
        wanted_digest: String = "digest",
    }
    outputs { uri: String, digest: String, tag: String, tags: Vec<String>, }
}

kind! {
    pub const BUILD: BuildKind = "aws.build" {
        docs: Docs {
            summary: "An image that is built and pushed to ECR",
            example: "api",
            permissions: "`ecr:` DescribeImages, GetAuthorizationToken, BatchCheckLayerAvailability, BatchGetImage, \
                InitiateLayerUpload, UploadLayerPart, CompleteLayerUpload, PutImage",
        },
        end: End::Kept(registry::STILL_NEEDED),
        writes: Writes::UNIQUE,
        release: &BUILD,
    }
    shares PLACE: InAccount {
        region => [MovesOutputs], referred_role => [Locates], referred_account => [Locates],
    }
    fields {
        repository: String => [MovesOutputs],
        registry: String => [MovesOutputs],
        wanted_tag: String = "tag" => [MovesOutputs],
        secrets: Each<Secret> = "secrets." => [Uncompared],
        /// A declared stack makes the repository, and this step waits for it.
        awaits_repository: bool => [Uncompared],
    }
    outputs { uri: String, digest: String, tag: String, }
}

impl Releasable for ImageKind {
    fn image_found(&self, outputs: &Fields) -> Option<model::Image> {
        let outputs = Outputs::<Self>::of(outputs);
        let tag = outputs.get(self.tag).map(str::to_owned);
        Some(model::Image { tag, ..model::Image::parse(outputs.get(self.uri)?) })
    }
}

impl Releasable for BuildKind {
    fn is_build(&self) -> bool {
        true
    }

    fn image_found(&self, outputs: &Fields) -> Option<model::Image> {
        IMAGE.image_found(outputs)
    }
}

/// Gives the scope's entry of `images` another tag, and returns the address of its lookup.
pub fn retag(project: &mut Project, scope: &ScopeName, key: &str, tag: String) -> Option<Address> {
    let image = project.scopes.get_mut(scope)?.sections.images.get_mut(key)?;
    (image.value.tag, image.value.digest, image.value.build) =
        (Some(Located::new(tag, &image.span)), None, None);
    Some(Address::new(scope, &IMAGE, key))
}

/// Where an image is kept.
pub enum Home<'a> {
    Ecr { registry: Option<&'a str>, region: Option<&'a str>, repository: &'a str },
    Elsewhere,
}

impl<'a> Home<'a> {
    pub fn of(name: &'a str) -> Self {
        let Some((host, repository)) = name.split_once('/').filter(|(host, _)| host.contains(['.', ':']))
        else {
            return Self::Ecr { registry: None, region: None, repository: name };
        };
        match host.split('.').collect::<Vec<_>>()[..] {
            [account, "dkr", "ecr", region, "amazonaws", ..] => {
                Self::Ecr { registry: Some(account), region: Some(region), repository }
            }
            _ => Self::Elsewhere,
        }
    }
}

fn full_name(image: &Image) -> String {
    let host = image.registry.as_ref().map(|host| format!("{}/", host.value.0)).unwrap_or_default();
    host + image.repository.as_str()
}

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, entry: &Entry<Image>) {
    let name = full_name(entry);
    let references = match (Home::of(&name), &entry.build) {
        (Home::Ecr { .. }, None) => {
            [IMAGE.uri, IMAGE.digest, IMAGE.tag].map(|it| cx.address(&IMAGE, key).output(it))
        }
        (Home::Ecr { .. }, Some(_)) => {
            [BUILD.uri, BUILD.digest, BUILD.tag].map(|it| cx.address(&BUILD, key).output(it))
        }
        (Home::Elsewhere, Some(_)) => registry::build_outputs(cx, key),
        // Only ECR is asked, so any other registry's image is used as written.
        (Home::Elsewhere, None) => {
            let tag = entry.tag.as_ref().map(|tag| ("tag", ':', tag.to_string()));
            let digest = entry.digest.as_ref().map(|digest| ("digest", '@', digest.to_string()));
            for (output, separator, value) in tag.into_iter().chain(digest) {
                cx.define(format!("images.{key}.uri"), format!("{name}{separator}{value}"));
                cx.define(format!("images.{key}.{output}"), value);
            }
            return;
        }
    };
    references.into_iter().for_each(|it| cx.define(format!("images.{key}.{}", it.output), it));
}

pub fn resource(cx: &mut Cx<'_, '_>, key: &str, entry: &Entry<Image>) {
    let (name, declared) = (full_name(entry), format!("images.{key}"));
    let built = entry.build.as_ref().map(|source| source.describe(cx, &Consumer::new("images", key, entry)));
    let Home::Ecr { registry, region, repository } = Home::of(&name) else {
        return built.into_iter().for_each(|built| registry::build(cx, key, &entry.span, &name, built));
    };
    let mut place = Place::of(cx.scope, cx.home);
    place.region = region.map(str::to_owned).or(place.region);
    let Some(Described { tag, attachments, secrets }) = built else {
        let lookup = (place.put(Resource::new(cx.address(&IMAGE, key), declared, &entry.span)))
            .field(IMAGE.registry, registry)
            .field(IMAGE.repository, repository)
            .field(IMAGE.wanted_tag, entry.tag.as_ref().map(|tag| tag.to_string()))
            .field(IMAGE.wanted_digest, entry.digest.as_ref().map(|digest| digest.to_string()));
        return cx.add(lookup);
    };
    let mut makers = makers_of(cx, repository);
    makers.extend(makers_of(&cx.at_home(), repository));
    let mut build = (place.put(Resource::new(cx.address(&BUILD, key), declared, &entry.span)))
        .field(BUILD.registry, registry)
        .field(BUILD.repository, repository)
        .field(BUILD.wanted_tag, tag)
        .optional(BUILD.awaits_repository, (!makers.is_empty()).then_some(true))
        .after(makers);
    secrets.into_iter().for_each(|(name, value)| build.set(BUILD.secrets.at(name), value));
    cx.add(Resource { attachments, ..build });
}

/// The scope's stacks that make the repository under that very name, and need no image themselves.
fn makers_of(cx: &Cx<'_, '_>, repository: &str) -> Vec<Address> {
    let is_it =
        |it: &Json| it["Type"] == "AWS::ECR::Repository" && it["Properties"]["RepositoryName"] == repository;
    let stacks = cx.scope.stacks.iter().filter(|(_, stack)| {
        let mut used = stack.parameters.values().flat_map(|text| text.references());
        !used.any(|it| it.path.iter().take(2).any(|part| part == "images"))
            && stack.template.iter().any(|file| file.template.resources().any(|(_, it)| is_it(it)))
    });
    stacks.map(|(key, _)| cx.address(&STACK, key).into()).collect()
}
