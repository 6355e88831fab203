//! What a run leaves in a scope's list of releases.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value as Json;

use super::{Course, declared_as};
use crate::model::kinds::aws::{IMAGE, TASK_DEFINITIONS};
use crate::model::kinds::coolify::{DEPLOYMENT, PIN, pin_of};
use crate::model::{
    Address, Code, Desired, Error, Fields, Image, Record, Records, Release, Releases, Role, Running,
    ScopeName,
};
use crate::plan::Purpose;
use crate::run::Workspace;
use crate::run::repair::forget_old_repairs;
use crate::state::{Document, Ending};

const KEPT: usize = 100;

impl Course {
    /// Before the first write, so that a rollback that is killed holds already.
    pub fn begin(&self, scope: &ScopeName, purpose: &Purpose, document: &mut Document) {
        let releases = &mut document.releases;
        releases.holds = self.holds.iter().filter(|hold| hold.address.scope == *scope).cloned().collect();
        if matches!(purpose, Purpose::Rollback(_)) {
            releases.restoring = self.restores;
        }
    }

    /// Adds a release if what runs has changed. The document already says how the run ended, and `failed`
    /// whether any of its code was not put in place or did not pass its check.
    pub fn conclude(&self, declared: &Desired, command: &str, failed: bool, document: &mut Document) {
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
            records.keys().filter(|address| address.kind.runs_code).filter_map(describe).collect();
        let same = |(one, other): ((&Address, &Running), (&Address, &Running))| {
            one.0 == other.0
                && one.1.fields == other.1.fields
                && one.1.commit == other.1.commit
                && one.1.task_definitions == other.1.task_definitions
        };
        let changed = running.len() != before.len() || !running.iter().zip(before).all(same);
        let complete = last_run.as_ref().is_some_and(|run| run.ending == Ending::Complete);
        if complete || changed && self.restores.is_none() {
            releases.restoring = None;
        }
        if changed && !running.is_empty() {
            let number = releases.log.last().map_or(1, |newest| newest.number.saturating_add(1));
            let (command, at) = (command.to_owned(), Timestamp::now());
            releases.log.push(Release { number, at, command, restores: self.restores, failed, running });
            releases.log.drain(..releases.log.len().saturating_sub(KEPT));
        } else if let Some(newest) = releases.log.last_mut().filter(|newest| newest.failed) {
            let mut checks = records.iter().filter(|(address, _)| address.kind.role == Role::Deployment);
            newest.failed = !complete || checks.any(|(_, check)| check.fingerprint.is_none());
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
        if !address.kind.code.is_empty() {
            deployment(records, address)?;
        }
        let shown = record.fields.iter().filter(|(field, value)| {
            !value.is_sensitive()
                && (address.kind.code.contains(field) || code.iter().any(|own| own == field))
        });
        let fields: Code = shown.map(|(field, value)| (field.to_owned(), value.expose().clone())).collect();
        let image = |(field, value): (&String, &Json)| {
            let mut earlier = releases.log.iter().rev().filter_map(|release| release.running.get(address));
            let known = earlier
                .find(|old| old.fields.get(field) == Some(value))
                .and_then(|old| old.images.get(field));
            let text = value.as_str().filter(|_| !field.starts_with("git.") && field != PIN)?;
            if let Some(pin) = pin_of(&record.fields).filter(|_| field == "image") {
                return Some((field.clone(), Image::parse(pin)));
            }
            Some((field.clone(), known.cloned().unwrap_or_else(|| self.image(field, text, record, records))))
        };
        Some(Running {
            images: fields.iter().filter_map(image).collect(),
            fields,
            commit: deployed_commit(records, address),
            task_definitions: record.notes.parse(TASK_DEFINITIONS).unwrap_or_default(),
        })
    }

    /// The image that a field's text stands for, with what a lookup knows besides.
    fn image(&self, field: &str, text: &str, record: &Record, records: &Records) -> Image {
        let bare_tag = field != "image" && Image::is_tag(text);
        let written = if bare_tag {
            Image { tag: Some(text.to_owned()), ..Image::default() }
        } else {
            Image::parse(text)
        };
        let used = record.edges.uses.iter().filter(|used| used.kind.is(&IMAGE));
        let recorded = used.filter_map(|used| Some(&records.get(used)?.outputs));
        let described = |outputs: &Fields| {
            let tag = outputs.optional_text("tag").map(str::to_owned);
            Some(Image { tag, ..Image::parse(outputs.optional_text("uri")?) })
        };
        let mut fitting =
            self.images.iter().chain(recorded).filter_map(described).filter(|known| match &written.digest {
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
    let deployment = records.get(&Address::new(&app.scope, &DEPLOYMENT, format!("apps.{}", app.name)))?;
    (deployment.edges.fed_by.contains(app) && deployment.fingerprint.is_some()).then_some(deployment)
}

pub(super) fn deployed_commit(records: &Records, app: &Address) -> Option<String> {
    deployment(records, app)?.outputs.optional_text("commit").map(str::to_owned)
}

/// Whether an apply has tried for other code than the release's, and failed.
pub(super) fn is_astray(release: &Release, records: &Records) -> bool {
    release.running.iter().any(|(address, running)| has_left(address, running, records))
}

/// The same for one app or stack.
pub(super) fn has_left(address: &Address, running: &Running, records: &Records) -> bool {
    let Some(record) = records.get(address) else { return false };
    let mut code = running.fields.keys().map(String::as_str).chain(address.kind.code.iter().copied());
    code.any(|field| {
        record.unsure.contains(field)
            || record.fields.get(field).map(|value| value.expose()) != running.fields.get(field)
    })
}

/// The fields that bring back what ran. A branch has moved on since, so its commit is pinned.
pub(super) fn restorable(address: &Address, running: &Running) -> Code {
    let mut code: Code = address.kind.code.iter().map(|field| ((*field).to_owned(), Json::Null)).collect();
    code.extend(running.fields.clone());
    if let Some(commit) = running.commit.as_deref().filter(|_| !running.fields.contains_key("git.commit")) {
        code.extend([("git.commit".to_owned(), commit.into()), ("git.auto_deploy".to_owned(), false.into())]);
    }
    code
}

impl Workspace {
    pub async fn releases(&self, scope: &ScopeName) -> Result<Releases, Error> {
        let scopes = self.select(std::slice::from_ref(scope)).await?;
        Ok(self.peek(&scopes).await?.remove(scope).unwrap_or_default().releases)
    }
}
