//! Scopes to resources and edges: references, names, hosts and their clashes. No I/O.
//!
//! There are two passes. The first defines every scope's outputs, so that the second, which adds
//! the resources, can resolve any reference whatever the order of sections and scopes.

mod aws;
mod cloudflare;
mod context;
mod coolify;
mod edges;
mod hosts;
mod keys;
mod local;
mod references;
mod zitadel;

use std::collections::BTreeSet;

use context::Expansion;

use crate::declaration::Project;
use crate::model::{Address, Desired, Diagnostic, ScopeName};

pub struct Inputs<'a> {
    pub project: &'a Project,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// Recorded keys and zones that are no longer declared.
    pub departed: &'a BTreeSet<Address>,
    /// Orgs that do not exist and are not being applied, which `${orgs.*}` leaves out.
    pub absent: &'a BTreeSet<ScopeName>,
}

pub struct Expanded {
    pub desired: Desired,
    pub diagnostics: Vec<Diagnostic>,
    /// Unset variables, each an error only when its scope is planned.
    pub unset: Vec<(ScopeName, Diagnostic)>,
    /// Whether [`Inputs::absent`] has any effect on this project.
    pub reads_exports: bool,
}

pub fn expand(inputs: &Inputs<'_>) -> Expanded {
    let mut expansion = Expansion::new(inputs);
    let outputs = [local::outputs, cloudflare::outputs, coolify::outputs, zitadel::outputs, aws::outputs];
    let resources =
        [local::resources, cloudflare::resources, coolify::resources, zitadel::resources, aws::resources];
    expansion.each_scope(hosts::claim_sites);
    expansion.each_scope(|cx| outputs.iter().for_each(|pass| pass(cx)));
    expansion.each_scope(local::exports);
    expansion.each_scope(|cx| resources.iter().for_each(|pass| pass(cx)));
    expansion.each_scope(cloudflare::hold_back_deployments);
    expansion.each_scope(keys::resources);
    expansion.each_scope(local::adoptees);
    expansion.finish()
}
