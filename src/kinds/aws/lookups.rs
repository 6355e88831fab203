//! What is only read: images in ECR, exports, and secrets in Parameter Store.

use super::section::Image;
use super::stacks;
use crate::declaration::{Entry, Located, Reference};
use crate::kinds::Project;
use crate::kinds::aws::{InAccount, NAMED, Named, Place};
use crate::kinds::expand::{Consumer, Cx};
use crate::model;
use crate::model::{
    Address, Docs, Expr, Fields, Outputs, Releasable, Resource, Role, ScopeName, Secret, kind,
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
    shares PLACE: InAccount {}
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
    pub const EXPORT: ExportKind = "aws.export" {
        docs: Docs {
            summary: "A CloudFormation export, read for `${aws.exports.NAME}`",
            example: "network-VpcId",
            permissions: "`cloudformation:ListExports`",
        },
        role: Role::Lookup,
    }
    shares PLACE: InAccount {}
    shares NAMED: Named {}
    outputs { value: String, }
}

kind! {
    pub const PARAMETER: ParameterKind = "aws.parameter" {
        docs: Docs {
            summary: "A secret in Parameter Store, read for `secrets.KEY: {ssm: NAME}`",
            example: "stripe",
            permissions: "`ssm:GetParameters`, and `kms:Decrypt` on the key of a SecureString",
        },
        role: Role::Lookup,
    }
    shares PLACE: InAccount {}
    shares NAMED: Named {}
    outputs { value: Secret, }
}

impl Releasable for ImageKind {
    fn image_found(&self, outputs: &Fields) -> Option<model::Image> {
        let outputs = Outputs::<Self>::of(outputs);
        let tag = outputs.get(self.tag).map(str::to_owned);
        Some(model::Image { tag, ..model::Image::parse(outputs.get(self.uri)?) })
    }
}

/// Gives the scope's entry of `images` another tag, and returns the address of its lookup.
pub fn retag(project: &mut Project, scope: &ScopeName, key: &str, tag: String) -> Option<Address> {
    let image = project.scopes.get_mut(scope)?.sections.images.get_mut(key)?;
    (image.value.tag, image.value.digest) = (Some(Located::new(tag, &image.span)), None);
    Some(Address::new(scope, &IMAGE, key))
}

/// The value of `${aws.exports.NAME}`, whose lookup it adds on demand.
pub fn export(cx: &mut Cx<'_, '_>, reference: &Reference, _: Option<&Consumer>) -> Option<Expr> {
    let Reference { path, span } = reference;
    let [root, section, name] = path.as_slice() else { return None };
    let name = (root == "aws" && section == "exports").then_some(name.as_str())?;
    // The scope's own stack may be about to make or change the export, which a lookup would miss.
    for (key, entry) in
        cx.scope.stacks.iter().filter(|(_, entry)| entry.region.is_none() && entry.role.is_none())
    {
        let Some(file) = &entry.template else { continue };
        if let Some((output, _)) = file.template.outputs().find(|(_, export)| *export == Some(name)) {
            return Some(stacks::output_of(cx, key, file, output).into());
        }
    }
    let address = cx.address(&EXPORT, name);
    let lookup = Resource::new(address.clone(), format!("aws.exports.{name}"), span).field(NAMED.name, name);
    cx.add(Resource { on_demand: true, ..Place::of(cx.scope).put(lookup) });
    Some(address.output(EXPORT.value).into())
}

/// The value of `secrets.KEY: {ssm: NAME}`, whose lookup it adds.
pub fn ssm_secret(cx: &mut Cx<'_, '_>, key: &str, name: &Located<String>) -> Expr {
    let address = cx.address(&PARAMETER, key);
    let lookup = Resource::new(address.clone(), format!("secrets.{key}"), &name.span);
    cx.add(Place::of(cx.scope).put(lookup).field(NAMED.name, name.as_str()));
    address.output(PARAMETER.value).into()
}

pub fn image(cx: &mut Cx<'_, '_>, key: &str, entry: &Entry<Image>) {
    let tag = entry.tag.as_ref().map(|tag| tag.to_string());
    let digest = entry.digest.as_ref().map(|digest| digest.to_string());
    let (mut place, mut registry, mut repository) = (Place::of(cx.scope), None, entry.repository.as_str());
    if let Some((host, path)) = repository.split_once('/').filter(|(host, _)| host.contains(['.', ':'])) {
        let [account, "dkr", "ecr", region, "amazonaws", ..] = host.split('.').collect::<Vec<_>>()[..] else {
            // Only ECR is asked, so any other registry's image is used as written.
            for (output, separator, value) in [("tag", ':', tag), ("digest", '@', digest)] {
                if let Some(value) = value {
                    cx.define(format!("images.{key}.uri"), format!("{repository}{separator}{value}"));
                    cx.define(format!("images.{key}.{output}"), value);
                }
            }
            return;
        };
        (place.region, registry, repository) = (Some(region.to_owned()), Some(account), path);
    }
    let address = cx.address(&IMAGE, key);
    for output in [IMAGE.uri, IMAGE.digest, IMAGE.tag] {
        cx.define(format!("images.{key}.{}", output.name()), address.output(output));
    }
    let lookup = place.put(Resource::new(address, format!("images.{key}"), &entry.span));
    cx.add(
        lookup
            .field(IMAGE.registry, registry)
            .field(IMAGE.repository, repository)
            .field(IMAGE.wanted_tag, tag)
            .field(IMAGE.wanted_digest, digest),
    );
}
