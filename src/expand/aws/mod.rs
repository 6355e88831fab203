//! Images, stacks, exports and secrets in Parameter Store.

mod cdk;
mod constraints;
mod exchange;
mod no_echo;
mod stacks;

pub use self::exchange::Exchange;
use super::context::Cx;
use crate::declaration::{Entry, Image, Located};
use crate::model::kinds::aws::{EXPORT, IMAGE, PARAMETER};
use crate::model::{Expr, Resource, Span};

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    for (key, entry) in &cx.scope.images {
        image(cx, key, entry);
    }
    for (key, entry) in &cx.scope.stacks {
        if let Some(file) = &entry.template {
            stacks::outputs(cx, key, key, file);
        }
        cdk::outputs(cx, key, entry);
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    stacks::bootstrap(cx);
    for (key, entry) in &cx.scope.stacks {
        stacks::from_template(cx, key, entry);
        cdk::resources(cx, key, entry);
    }
}

/// The value of `${aws.exports.NAME}`, whose lookup it adds on demand.
pub fn export(cx: &mut Cx<'_, '_>, name: &str, span: &Span) -> Expr {
    // The scope's own stack may be about to make or change the export, which a lookup would miss.
    for (key, entry) in
        cx.scope.stacks.iter().filter(|(_, entry)| entry.region.is_none() && entry.role.is_none())
    {
        let Some(file) = &entry.template else { continue };
        if let Some((output, _)) = file.template.outputs().find(|(_, export)| *export == Some(name)) {
            return stacks::output_of(cx, key, file, output).into();
        }
    }
    let address = cx.address(&EXPORT, name);
    let lookup = Resource::new(address.clone(), format!("aws.exports.{name}"), span).field("name", name);
    cx.add(Resource { on_demand: true, ..Place::of(cx).put(lookup) });
    address.output("value").into()
}

/// The value of `secrets.KEY: {ssm: NAME}`, whose lookup it adds.
pub fn ssm_secret(cx: &mut Cx<'_, '_>, key: &str, name: &Located<String>) -> Expr {
    let address = cx.address(&PARAMETER, key);
    let lookup = Resource::new(address.clone(), format!("secrets.{key}"), &name.span);
    cx.add(Place::of(cx).put(lookup).field("name", name.as_str()));
    address.secret("value").into()
}

/// Where something is, and as whom it is reached.
#[derive(Clone, PartialEq)]
struct Place {
    region: Option<String>,
    role: Option<String>,
    account: Option<String>,
}

impl Place {
    fn of(cx: &Cx<'_, '_>) -> Self {
        let aws = cx.scope.aws.as_ref();
        Self {
            region: aws.and_then(|aws| Some(aws.region.as_ref()?.to_string())),
            role: aws.and_then(|aws| Some(aws.role.as_ref()?.to_string())),
            account: aws.and_then(|aws| Some(aws.account.as_ref()?.to_string())),
        }
    }

    fn put(&self, resource: Resource) -> Resource {
        let Self { region, role, account } = self.clone();
        resource.field("region", region).field("role", role).field("account", account)
    }
}

fn image(cx: &mut Cx<'_, '_>, key: &str, entry: &Entry<Image>) {
    let tag = entry.tag.as_ref().map(|tag| tag.to_string());
    let digest = entry.digest.as_ref().map(|digest| digest.to_string());
    let (mut place, mut registry, mut repository) = (Place::of(cx), None, entry.repository.as_str());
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
    for output in ["uri", "digest", "tag"] {
        cx.define(format!("images.{key}.{output}"), address.output(output));
    }
    let lookup = place.put(Resource::new(address, format!("images.{key}"), &entry.span));
    cx.add(
        lookup
            .field("registry", registry)
            .field("repository", repository)
            .field("tag", tag)
            .field("digest", digest),
    );
}
