//! The variables that follow from a version. A release keeps their values, and a rollback puts those back.

use std::collections::BTreeMap;

use super::rollback::Goal;
use super::{Baseline, warning};
use crate::model::{Address, Code, Desired, Records, Release, Resource, ScopeName};
use crate::plan::Warning;

fn followers<'d>(declared: &'d Desired, records: &Records) -> impl Iterator<Item = &'d Resource> {
    let variables = records.keys().filter(|address| address.kind.release.follows_version());
    variables.filter_map(|address| declared.resources.get(address)).filter(|it| !it.code.is_empty())
}

/// The values that a healthy deployment has put into effect, or else those of the release `before`.
pub(super) fn in_effect(
    declared: &Desired,
    records: &Records,
    before: Option<&Release>,
) -> BTreeMap<Address, Code> {
    let value = |Resource { address, code, .. }: &Resource| {
        let mut deployments =
            records.iter().filter(|(at, it)| *at == address || it.edges.fed_by.contains(address));
        let is_deployed = deployments.any(|(_, it)| it.fingerprint.is_some());
        let fields = records.get(address)?.fields.iter();
        let fields = fields.filter(|(name, value)| code.contains(*name) && !value.is_sensitive());
        let code = match is_deployed {
            true => Code::from_iter(fields.map(|(name, value)| (name.to_owned(), value.expose().clone()))),
            false => before?.variables.get(address)?.clone(),
        };
        (!code.is_empty()).then(|| (address.clone(), code))
    };
    followers(declared, records).filter_map(value).collect()
}

impl Baseline<'_> {
    pub(super) fn restore_variables(
        self,
        scope: &ScopeName,
        release: Option<&Release>,
        goal: &mut Goal,
        warnings: &mut Vec<Warning>,
    ) {
        for (then, code) in release.iter().flat_map(|release| &release.variables) {
            if let Some(address) = self.recorded_as(then) {
                let code = code.iter().map(|(field, value)| (field.clone(), value.clone().into()));
                goal.code.entry(address.clone()).or_insert_with(|| code.collect());
            }
        }
        let unknown = followers(self.declared, self.records_of(scope))
            .filter(|it| !goal.code.contains_key(&it.address));
        warnings.extend(
            unknown.map(|it| warning(&it.address, "it stays, since no release has its value for that code")),
        );
    }
}
