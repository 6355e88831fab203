//! What is only read: exports, secrets in Parameter Store, and the artifacts of earlier releases.

use super::stacks;
use crate::declaration::{Located, Reference};
use crate::kinds::aws::{InAccount, NAMED, Named, PLACE, Place};
use crate::kinds::expand::{Consumer, Cx};
use crate::model::{Docs, Expr, Resource, Role, Secret, kind};

kind! {
    pub const EXPORT: ExportKind = "aws.export" {
        docs: Docs {
            summary: "A CloudFormation export, read for `${aws.exports.NAME}`",
            example: "network-VpcId",
            permissions: "`cloudformation:ListExports`",
        },
        role: Role::Lookup,
    }
    shares PLACE: InAccount { referred_role => [Locates], referred_account => [Locates], }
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
    shares PLACE: InAccount { referred_role => [Locates], referred_account => [Locates], }
    shares NAMED: Named {}
    outputs { value: Secret, }
}

kind! {
    pub const ARTIFACT: ArtifactKind = "aws.artifact" {
        docs: Docs {
            summary: "The zip or the image that a stack is to go back to, read before a rollback",
            example: "orders.parameters.Image",
            permissions: "`s3:GetObject` on `artifact_bucket`, `ecr:DescribeImages`",
        },
        role: Role::Lookup,
    }
    shares PLACE: InAccount {}
    fields {
        /// With a bucket, `name` is a key in it. Without, it is an image.
        bucket: String,
        name: String,
    }
    outputs { value: String, }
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
    cx.add(Resource { on_demand: true, ..Place::of(cx.scope, cx.home).put(lookup) });
    Some(address.output(EXPORT.value).into())
}

/// The value of `secrets.KEY: {ssm: NAME}`, whose lookup it adds.
pub fn ssm_secret(cx: &mut Cx<'_, '_>, key: &str, name: &Located<String>) -> Expr {
    let address = cx.address(&PARAMETER, key);
    let lookup = Resource::new(address.clone(), format!("secrets.{key}"), &name.span);
    cx.add(Place::of(cx.scope, cx.home).put(lookup).field(NAMED.name, name.as_str()));
    address.output(PARAMETER.value).into()
}
