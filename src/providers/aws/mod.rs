//! AWS, through its SDK.

mod accounts;
mod as_it_stands;
mod assets;
mod bootstrap;
mod build;
mod cdk;
mod cloudformation;
mod credentials;
mod doctor;
mod failure;
mod images;
pub(super) mod import;
mod importing;
mod lookups;
mod organization;
mod pages;
mod repair;
mod replies;
mod restart;
mod s3;
mod safeguards;
mod secret_watch;
mod session;
mod stack;
mod stack_fields;

use std::sync::Arc;

pub use doctor::examine;
pub use repair::Surgeon;
pub use s3::{StateBucket, bucket};
pub use session::Aws;

use crate::model::Driver;

pub fn drivers(aws: Arc<Aws>) -> Vec<Box<dyn Driver>> {
    vec![
        Box::new(stack::Stacks(aws.clone())),
        Box::new(bootstrap::Toolkits(aws.clone())),
        Box::new(secret_watch::SecretWatches(aws.clone())),
        Box::new(organization::Features(aws.clone())),
        Box::new(organization::DelegatedAdmins(aws.clone())),
        Box::new(build::Builds(aws.clone())),
        Box::new(lookups::Artifacts(aws.clone())),
        Box::new(lookups::Images(aws.clone())),
        Box::new(lookups::Exports(aws.clone())),
        Box::new(lookups::Parameters(aws)),
    ]
}
