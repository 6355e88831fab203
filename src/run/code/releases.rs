//! What a run leaves in a scope's list of releases.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value as Json;

use super::{CodeChoice, declared_as, variables};
use crate::model::{
    Address, Code, Desired, Error, Image, Record, Records, Release, Releases, Role, Rule, Running, ScopeName,
};
use crate::plan::Purpose;
use crate::run::Workspace;
use crate::run::repair::forget_old_repairs;
use crate::state::{Document, Ending};

const KEPT: usize = 100;

impl CodeChoice {
    /// Before the first write, so that a rollback that is killed holds already.
    pub fn begin(&self, declared: &Desired, scope: &ScopeName, purpose: &Purpose, document: &mut Document) {
        let Document { releases, records, .. } = document;
        // A variable may have come to follow the version since the release was recorded.
        if let Some(newest) = releases.log.last_mut().filter(|newest| !is_astray(newest, records)) {
            for (address, code) in variables::in_effect(declared, records, None) {
                newest.variables.entry(address).or_insert(code);
            }
        }
        releases.holds = self.holds.iter().filter(|hold| hold.address.scope == *scope).cloned().collect();
        if matches!(purpose, Purpose::Rollback(_)) {
            releases.restoring = self.restores.get(scope).copied();
        }
    }

    /// Adds a release if what runs has changed. The document already says how the run ended, and `failed`
    /// whether any of its code was not put in place or did not pass its check.
    pub fn conclude(
        &self,
        declared: &Desired,
        scope: &ScopeName,
        command: &str,
        failed: bool,
        document: &mut Document,
    ) {
        forget_old_repairs(document);
        let Document { records, releases, last_run, .. } = document;
        for hold in releases.holds.iter_mut().filter(|hold| !records.contains_key(&hold.address)) {
            if let Some(renamed) = declared_as(declared, &hold.address) {
                hold.address = renamed.address.clone();
            }
        }
        releases.holds.retain(|hold| records.contains_key(&hold.address));

        let none = BTreeMap::new();
        let before = releases.log.last().map_or(&none, |newest| &newest.running);
        let describe = |address: &Address| {
            let mut code: Vec<String> =
                before.get(address).into_iter().flat_map(|old| old.fields.keys()).cloned().collect();
            code.extend(
                declared_as(declared, address).into_iter().flat_map(|each| each.code_fields().into_keys()),
            );
            let running =
                self.running(address, &code, records, releases).or_else(|| before.get(address).cloned());
            Some((address.clone(), running.filter(|running| *running != Running::default())?))
        };
        let running: BTreeMap<_, _> =
            records.keys().filter(|address| address.kind.release.runs_code()).filter_map(describe).collect();
        let same = |(one, other): ((&Address, &Running), (&Address, &Running))| {
            one.0 == other.0
                && one.1.fields == other.1.fields
                && one.1.commit == other.1.commit
                && one.1.task_definitions == other.1.task_definitions
        };
        let changed = running.len() != before.len() || !running.iter().zip(before).all(same);
        let complete = last_run.as_ref().is_some_and(|run| run.ending == Ending::Complete);
        let restores = self.restores.get(scope).copied();
        let variables = variables::in_effect(declared, records, releases.log.last());
        if complete || changed && restores.is_none() {
            releases.restoring = None;
        }
        if changed && !running.is_empty() {
            let number = releases.log.last().map_or(1, |newest| newest.number.saturating_add(1));
            let (command, at) = (command.to_owned(), Timestamp::now());
            releases.log.push(Release { number, at, command, restores, failed, running, variables });
            releases.log.drain(..releases.log.len().saturating_sub(KEPT));
        } else if let Some(newest) = releases.log.last_mut() {
            if !failed && !is_astray(newest, records) {
                newest.variables = variables;
            }
            let mut checks = records.iter().filter(|(address, _)| address.kind.role == Role::Deployment);
            newest.failed &= !complete
                || checks.any(|(at, check)| check.fingerprint.is_none() && !at.kind.is_stopped(check));
        }
    }

    /// What the resource runs, unless no healthy deploy has followed its last change.
    fn running(
        &self,
        address: &Address,
        code: &[String],
        records: &Records,
        releases: &Releases,
    ) -> Option<Running> {
        let record = records.get(address).filter(|record| record.phase.is_usable())?;
        let release = address.kind.release;
        if release.deployment(address).is_some() {
            deployment(records, address)?;
        }
        let shown = record.fields.iter().filter(|(field, value)| {
            !value.is_sensitive()
                && (address.kind.field_is(Rule::Code, field) || code.iter().any(|own| own == field))
        });
        let fields: Code = shown.map(|(field, value)| (field.to_owned(), value.expose().clone())).collect();
        let image = |(field, value): (&String, &Json)| {
            let mut earlier = releases.log.iter().rev().filter_map(|release| release.running.get(address));
            let known = earlier
                .find(|old| old.fields.get(field) == Some(value))
                .and_then(|old| old.images.get(field));
            let text = value.as_str().filter(|_| release.holds_image(field))?;
            let pinning = release.pinning().filter(|pinning| pinning.image == field);
            if let Some(pin) = pinning.as_ref().and_then(|pinning| (pinning.recorded)(&record.fields)) {
                return Some((field.clone(), Image::parse(&pin)));
            }
            let bare_tag = pinning.is_none() && Image::is_tag(text);
            Some((
                field.clone(),
                known.cloned().unwrap_or_else(|| self.image(text, bare_tag, record, records)),
            ))
        };
        Some(Running {
            images: fields.iter().filter_map(image).collect(),
            fields,
            commit: deployed_commit(records, address),
            task_definitions: release.task_definitions(record),
        })
    }

    /// The image that a field's text stands for, with what a lookup knows besides.
    fn image(&self, text: &str, bare_tag: bool, record: &Record, records: &Records) -> Image {
        let written = if bare_tag {
            Image { tag: Some(text.to_owned()), ..Image::default() }
        } else {
            Image::parse(text)
        };
        let used = record.edges.uses.iter();
        let recorded = used.filter_map(|used| used.kind.release.image_found(&records.get(used)?.outputs));
        let mut fitting = self.images.iter().cloned().chain(recorded).filter(|known| match &written.digest {
            Some(_) => known.digest == written.digest,
            None => known.tag == written.tag && (bare_tag || known.repository == written.repository),
        });
        // Two images may share a tag, which then says nothing about the repository.
        let first = fitting.next();
        first.filter(|first| fitting.all(|other| other.digest == first.digest)).unwrap_or(written)
    }
}

/// The app's deployment, if it has put all of the app's settings into effect.
fn deployment<'r>(records: &'r Records, app: &Address) -> Option<&'r Record> {
    let deployment = records.get(&app.kind.release.deployment(app)?)?;
    (deployment.edges.fed_by.contains(app) && deployment.fingerprint.is_some()).then_some(deployment)
}

pub(super) fn deployed_commit(records: &Records, app: &Address) -> Option<String> {
    app.kind.release.deployment(app)?.kind.release.commit(deployment(records, app)?)
}

/// Whether an apply has tried for other code than the release's, and failed.
pub(super) fn is_astray(release: &Release, records: &Records) -> bool {
    release.running.iter().any(|(address, running)| has_left(address, running, records))
}

/// The same for one app or stack.
pub(super) fn has_left(address: &Address, running: &Running, records: &Records) -> bool {
    let Some(record) = records.get(address) else { return false };
    let mut code = running.fields.keys().map(String::as_str).chain(address.kind.fields_that(Rule::Code));
    code.any(|field| {
        record.unsure.contains(field)
            || record.fields.get(field).map(|value| value.expose()) != running.fields.get(field)
    })
}

/// The code fields as they were in a release.
pub(super) fn as_declared_then(address: &Address, running: &Running) -> Code {
    let mut code: Code =
        address.kind.fields_that(Rule::Code).map(|field| ((*field).to_owned(), Json::Null)).collect();
    code.extend(running.fields.clone());
    code
}

/// The fields that bring back what ran.
pub(super) fn restorable(address: &Address, running: &Running) -> Code {
    let mut code = as_declared_then(address, running);
    address.kind.release.restore(&mut code, running);
    code
}

impl Workspace {
    pub async fn releases(&self, scope: &ScopeName) -> Result<Releases, Error> {
        let scopes = self.select(std::slice::from_ref(scope)).await?;
        Ok(self.peek(&scopes).await?.remove(scope).unwrap_or_default().releases)
    }
}
