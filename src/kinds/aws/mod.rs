//! Images, stacks, exports and secrets in Parameter Store.

mod accounts;
mod assembly;
mod cdk;
mod constraints;
mod exchange;
mod fields;
mod files;
mod images;
mod lookups;
mod no_echo;
mod options;
mod organization;
mod package;
mod place;
mod section;
mod stacks;
pub mod template;

pub use self::accounts::{ACCOUNT, founds_organization};
pub use self::assembly::{FILE_ASSETS, FileAsset, IMAGE_RECIPES, ImageAsset};
pub use self::exchange::order_by_exports;
pub use self::fields::{
    ALL_CAPABILITIES, BOOTSTRAP, BootstrapKind, MARK_TAG, NUDGE_TAG, SECRET_WATCH, STACK, SecretWatchKind,
    StackKind, Stacked, TEMPLATE,
};
pub use self::images::{BUILD, BuildKind, Home, IMAGE, ImageKind, retag};
pub use self::lookups::{
    ARTIFACT, ArtifactKind, EXPORT, ExportKind, PARAMETER, ParameterKind, export, ssm_secret,
};
pub use self::organization::{DELEGATED_ADMIN, DelegatedAdminKind, FEATURE, FeatureKind};
pub use self::package::content_digest;
pub use self::place::{InAccount, NAMED, Named, PLACE, Place};
pub use self::section::{Aws, Capability, Image, Stack};
use crate::kinds::expand::Cx;
use crate::model::Description;

pub const ALL: &[&Description] = &[
    STACK.description(),
    BOOTSTRAP.description(),
    SECRET_WATCH.description(),
    FEATURE.description(),
    DELEGATED_ADMIN.description(),
    BUILD.description(),
    IMAGE.description(),
    ARTIFACT.description(),
    EXPORT.description(),
    PARAMETER.description(),
];

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    for (key, entry) in &cx.scope.images {
        images::outputs(cx, key, entry);
    }
    for (key, entry) in &cx.scope.stacks {
        if let Some(file) = &entry.template {
            stacks::outputs(cx, key, key, file);
        }
        cdk::outputs(cx, key, entry);
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    place::check(cx);
    stacks::bootstrap(cx);
    cx.scope.images.iter().for_each(|(key, entry)| images::resource(cx, key, entry));
    let features = organization::resources(cx);
    for (key, entry) in &cx.scope.stacks {
        let mut after = cdk::predecessors(cx, entry);
        after.extend(features.iter().filter(|_| !accounts::founds_organization(entry)).cloned());
        stacks::from_template(cx, key, entry, &after);
        cdk::resources(cx, key, entry, &after);
    }
}
