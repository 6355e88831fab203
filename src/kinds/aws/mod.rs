//! Images, stacks, exports and secrets in Parameter Store.

mod assembly;
mod cdk;
mod constraints;
mod exchange;
mod fields;
mod files;
mod lookups;
mod no_echo;
mod place;
mod section;
mod stacks;
pub mod template;

pub use self::assembly::{FILE_ASSETS, FileAsset, ImageAsset};
pub use self::exchange::order_by_exports;
pub use self::fields::{
    ALL_CAPABILITIES, BOOTSTRAP, BootstrapKind, MARK_TAG, SECRET_WATCH, STACK, SecretWatchKind, StackKind,
    Stacked, TEMPLATE,
};
pub use self::lookups::{
    EXPORT, ExportKind, IMAGE, ImageKind, PARAMETER, ParameterKind, export, retag, ssm_secret,
};
pub use self::place::{InAccount, NAMED, Named, PLACE, Place};
pub use self::section::{Aws, Capability, Image, Stack};
use crate::kinds::expand::Cx;
use crate::model::Description;

pub const ALL: &[&Description] = &[
    STACK.description(),
    BOOTSTRAP.description(),
    SECRET_WATCH.description(),
    IMAGE.description(),
    EXPORT.description(),
    PARAMETER.description(),
];

/// Defines what references can name. It must not resolve any.
pub fn outputs(cx: &mut Cx<'_, '_>) {
    for (key, entry) in &cx.scope.images {
        lookups::image(cx, key, entry);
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
        let after = cdk::predecessors(cx, entry);
        stacks::from_template(cx, key, entry, &after);
        cdk::resources(cx, key, entry, &after);
    }
}
