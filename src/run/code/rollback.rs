//! The code that a run is to put in place, and where a rollback takes it from.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::releases::{as_declared_then, deployed_commit, restorable};
use super::targets::code_in;
use super::{Answers, Baseline, declared_as, groups, warning};
use crate::kinds;
use crate::model::{
    Address, Block, Error, Expr, Hold, Image, Missing, Record, Records, Ref, Release, Resource, Role,
    ScopeName, names_version,
};
use crate::plan::{Blocked, Request, Rollback, Warning};
use crate::run::files::expand_project;
use crate::run::read::Observed;
use crate::run::selection::for_those_that_fit;

type Wanted = BTreeMap<String, Expr>;

#[derive(Default)]
pub(super) struct Goal {
    /// By the address that state knows.
    pub code: BTreeMap<Address, Wanted>,
    /// The release that each scope goes back to.
    pub releases: BTreeMap<ScopeName, u32>,
    /// The scopes that are only held at what they run. Nothing of theirs is read or written.
    pub spared: BTreeSet<ScopeName>,
    pub summary: Option<String>,
    pub stranded: Vec<Blocked>,
    /// The declared code has failed as such, and not just in one org.
    pub is_recall: bool,
    /// Images under tags that the files do not name.
    pub lookups: Vec<Resource>,
}

impl Goal {
    pub fn of(code: impl IntoIterator<Item = (Address, Wanted)>) -> Self {
        Self { code: code.into_iter().collect(), ..Self::default() }
    }

    /// Makes the app's pin whatever the registry says of the image.
    fn pin(&mut self, app: &Address, image: &Expr) {
        let Some(pinning) = app.kind.release.pinning() else { return };
        let (lookup, pin) = (pinning.look_up)(&app.scope, image).unzip();
        self.code.entry(app.clone()).or_default().insert(pinning.pin.to_owned(), pin.into());
        self.lookups.extend(lookup);
    }

    pub fn yield_to(&mut self, holds: &[Hold]) {
        for hold in holds {
            if let Some(wanted) = self.code.get_mut(&hold.address) {
                wanted.extend(hold.imposed());
            }
        }
    }

    /// Replaces each reference by its value. One missing image stops the whole rollback.
    pub fn resolve(&mut self, answers: Answers<'_>) -> Result<(), Error> {
        for expr in self.code.values_mut().flat_map(BTreeMap::values_mut) {
            *expr = match expr.eval(&|reference| answers.get(reference)) {
                Ok(value) => value.into(),
                Err(Missing::Blocked(block)) => {
                    let hint = if self.releases.is_empty() {
                        "name a tag that exists"
                    } else {
                        "go back to another release"
                    };
                    return Err(Error::new(block.reason).hint(hint));
                }
                Err(Missing::Unknown) => return Err(Error::new("an image is not known yet")),
            };
        }
        Ok(())
    }

    /// Leaves out, and reports, the fields that the live objects do not have.
    pub fn keep_possible(&mut self, observed: &Observed, warnings: &mut Vec<Warning>) {
        for (address, wanted) in &mut self.code {
            let Some(seen) = observed.get(address).filter(|seen| !seen.objects.is_empty()) else { continue };
            for mut group in groups(address, wanted) {
                let fields: Vec<String> = group.keys().cloned().collect();
                group.retain(|_, expr| expr.constant().is_none_or(|value| !value.expose().is_null()));
                if !seen.objects.iter().any(|live| group.keys().any(|field| live.fields.get(field).is_some()))
                {
                    wanted.retain(|field, _| !fields.contains(field));
                    let names = Vec::from_iter(group.into_keys()).join("`, `");
                    warnings.push(warning(
                        address,
                        format!("`{names}` is left out, since what runs has no such key"),
                    ));
                }
            }
        }
    }
}

impl Baseline<'_> {
    pub(super) fn rollback(
        self,
        request: &mut Request,
        target: &Rollback,
        warnings: &mut Vec<Warning>,
    ) -> Result<Goal, Error> {
        let mut goal =
            Goal { is_recall: matches!(target, Rollback::Rollout | Rollback::From(_)), ..Goal::default() };
        if let Rollback::Images(tags) = target {
            let retag = |scope: &ScopeName| {
                let mut own = Goal::default();
                self.retag(scope, tags, &mut own).map(|()| (scope.clone(), own))
            };
            let (found, left_out) = for_those_that_fit(&request.scopes, request.is_sweeping, retag)?;
            request.leave_out(left_out);
            for (scope, own) in found {
                goal.code.extend(own.code);
                goal.lookups.extend(own.lookups);
                let Some(releases) = self.documents.get(&scope).map(|document| &document.releases) else {
                    continue;
                };
                warnings.extend(jobs_since(releases.earlier().next(), self.records_of(&scope)));
                let ran =
                    releases.log.iter().rfind(|release| tags.values().all(|tag| release.has_version(tag)));
                self.restore_variables(&scope, ran, &mut goal, warnings);
            }
            return Ok(goal);
        }
        let targets = self.targets(request, target)?;
        for (scope, release) in &targets.spared {
            goal.spared.insert(scope.clone());
            self.go_back(scope, release, target, &mut goal, &mut Vec::new());
        }
        for (scope, release) in &targets.going_back {
            warnings.extend(jobs_since(Some(release), self.records_of(scope)));
            self.go_back(scope, release, target, &mut goal, warnings);
            self.note_newer(scope, release, target, &mut goal, warnings);
        }
        Ok(Goal { summary: targets.summary, ..goal })
    }

    fn go_back(
        self,
        scope: &ScopeName,
        release: &Release,
        target: &Rollback,
        goal: &mut Goal,
        warnings: &mut Vec<Warning>,
    ) {
        let (records, is_spared) = (self.records_of(scope), goal.spared.contains(scope));
        goal.releases.insert(scope.clone(), release.number);
        for (then, running) in release.running.iter().filter(|(_, running)| !running.fields.is_empty()) {
            let Some(address) = self.recorded_as(then) else {
                warnings.push(warning(then, "left out, since it no longer exists"));
                continue;
            };
            // Pinning an app that the last release did not touch would only stop its pushes from deploying.
            let untouched = running.commit.is_some() && deployed_commit(records, address) == running.commit;
            let code = match target {
                Rollback::Previous if untouched => continue,
                Rollback::From(_) | Rollback::Rollout if untouched || is_spared => {
                    as_declared_then(address, running)
                }
                _ => restorable(address, running),
            };
            let mut wanted = Wanted::new();
            for (field, value) in code {
                let record = records.get(address).filter(|_| !is_spared).zip(value.as_str());
                let checked =
                    record.and_then(|(it, text)| address.kind.release.artifact(address, it, &field, text));
                let (lookup, same) = checked.unzip();
                goal.lookups.extend(lookup);
                wanted.insert(field, same.unwrap_or_else(|| value.into()));
            }
            goal.code.insert(address.clone(), wanted);
            // An app that stops first would be down if its earlier image has been deleted since.
            let pin = address.kind.release.pinning().and_then(|it| running.fields.get(it.pin));
            if let Some(pin) = pin.filter(|_| !is_spared) {
                goal.pin(address, &pin.clone().into());
            }
        }
        self.restore_variables(scope, Some(release), goal, warnings);
    }

    /// Reports what was added after the release. Where it runs the version that is to go, the rollback is not whole.
    fn note_newer(
        self,
        scope: &ScopeName,
        release: &Release,
        target: &Rollback,
        goal: &mut Goal,
        warnings: &mut Vec<Warning>,
    ) {
        let known = Vec::from_iter(release.running.keys().filter_map(|then| self.recorded_as(then)));
        for (address, record) in self.records_of(scope).iter().filter(|(address, _)| !known.contains(address))
        {
            let code = Vec::from_iter(code_in(address, record));
            let Some(first) = code.first() else { continue };
            let reason = format!("it stays on {first}, since release {} did not have it", release.number);
            let is_bad = match target {
                Rollback::From(version) => code.iter().any(|it| names_version(it, version)),
                other => *other == Rollback::Rollout,
            };
            let hint =
                format!("take it out of the files, or give it other code, and run `orgform apply {scope}`");
            match is_bad {
                true => goal.stranded.push(Blocked {
                    address: address.clone(),
                    declared: None,
                    block: Block::new(reason, hint),
                    behind: None,
                }),
                false => warnings.push(warning(address, reason)),
            }
        }
    }

    /// The address that state has today for one in an earlier release.
    pub(super) fn recorded_as<'a>(&'a self, then: &'a Address) -> Option<&'a Address> {
        let is_recorded = |at: &&Address| self.records_of(&at.scope).contains_key(at);
        Some(then)
            .filter(is_recorded)
            .or_else(|| Some(&declared_as(self.declared, then)?.address).filter(is_recorded))
    }

    fn retag(self, scope: &ScopeName, tags: &BTreeMap<String, String>, goal: &mut Goal) -> Result<(), Error> {
        let records = self.records_of(scope);
        for (key, tag) in tags {
            let found = match self.users_of_image(scope, key, tag, &mut goal.lookups) {
                Some(users) => users,
                None => self.written_image(records, key, tag)?,
            };
            let applied = |(resource, field, expr): (&Resource, String, Expr)| {
                let mut names = std::iter::once(&resource.address).chain(&resource.renamed_from);
                Some((names.find(|at| records.contains_key(at))?.clone(), field, expr))
            };
            let found = found.into_iter().filter(|(resource, ..)| resource.address.kind.role != Role::Job);
            let found: Vec<_> = found.filter_map(applied).collect();
            if found.is_empty() {
                return Err(Error::new(format!("nothing that `{scope}` has applied has an image `{key}`"))
                    .hint("KEY is a key of `images`, an app with an `image`, a stack, or STACK.PARAMETER"));
            }
            for (address, field, expr) in found {
                goal.pin(&address, &expr);
                if goal.code.entry(address.clone()).or_default().insert(field.clone(), expr).is_some() {
                    return Err(Error::new(format!(
                        "two of the images given are for `{field}` of {address}"
                    ))
                    .hint("give only one of them"));
                }
            }
        }
        Ok(())
    }

    /// The fields that refer to `images.KEY`, as they would be if it had the tag.
    fn users_of_image(
        &self,
        scope: &ScopeName,
        key: &str,
        tag: &str,
        lookups: &mut Vec<Resource>,
    ) -> Option<Vec<(&Resource, String, Expr)>> {
        let expand_with = |tag: String| {
            let mut project = self.files.project.clone();
            let image = kinds::retag(&mut project, scope, key, tag)?;
            Some((
                expand_project(&project, &BTreeSet::new(), &BTreeSet::new(), &BTreeMap::new()).desired,
                image,
            ))
        };
        // An image that is not looked up leaves no reference behind, so its users show only by differing.
        let ((tagged, image), (other, _)) = (expand_with(tag.to_owned())?, expand_with(format!("{tag}-"))?);
        let stand_in = image.named(format!("{key}:{tag}"));
        lookups.extend(
            tagged
                .resources
                .get(&image)
                .map(|lookup| Resource { address: stand_in.clone(), ..lookup.clone() }),
        );
        let mut users = Vec::new();
        for resource in tagged.resources.values().filter(|each| each.address.scope == *scope) {
            for (field, expr) in resource
                .code_fields()
                .into_iter()
                .filter(|(field, _)| !resource.address.kind.release.is_pin(field))
            {
                let otherwise =
                    other.resources.get(&resource.address).and_then(|same| same.fields.get(&field));
                let differs = otherwise.is_some_and(|other| other.expose_shape() != expr.expose_shape());
                if differs || expr.refs().iter().any(|reference| reference.address == image) {
                    let declared = self.declared.resources.get(&resource.address)?;
                    users.push((declared, field, redirect(expr, &image, &stand_in)));
                }
            }
        }
        Some(users)
    }

    /// The one field of the app or stack `key` that holds an image, with the tag.
    fn written_image(
        &self,
        records: &Records,
        key: &str,
        tag: &str,
    ) -> Result<Vec<(&Resource, String, Expr)>, Error> {
        let (mut found, mut names) = (Vec::new(), Vec::new());
        for (address, record) in records.iter().filter(|(it, _)| it.kind.release.runs_code()) {
            let Some(resource) = declared_as(self.declared, address) else { continue };
            for field in resource
                .code_fields()
                .into_keys()
                .filter(|field| !resource.address.kind.release.is_pin(field))
            {
                let name =
                    format!("{}.{}", resource.address.name, field.rsplit('.').next().unwrap_or(&field));
                let value = record.fields.get(&field).and_then(|value| value.expose().as_str());
                let is_image = address.kind.release.pinning().is_some_and(|it| it.image == field);
                let value = value.filter(|value| is_image || Image::is_reference(&field, value));
                let repository = value.and_then(|value| Image::parse(value).repository);
                if let Some(repository) = repository.filter(|_| key == name || key == resource.address.name) {
                    found.push((resource, field, Json::from(format!("{repository}:{tag}")).into()));
                    names.push(name);
                }
            }
        }
        if found.len() > 1 {
            return Err(Error::new(format!("`{key}` has several images"))
                .hint(format!("name one: {}", names.join(", "))));
        }
        Ok(found)
    }
}

/// A rollback runs no job and takes none back, so the older code meets whatever they have done.
fn jobs_since(release: Option<&Release>, records: &Records) -> Vec<Warning> {
    let ran = |(address, record): (&Address, &Record)| {
        let (release, at) =
            release.zip(address.kind.release.last_run(record)).filter(|(it, at)| *at > it.at)?;
        Some(warning(
            address,
            format!("it ran at {at:.0}, after release {}, and what it did stays", release.number),
        ))
    };
    records.iter().filter_map(ran).collect()
}

fn redirect(expr: Expr, from: &Address, to: &Address) -> Expr {
    match expr {
        Expr::Ref(reference) if reference.address == *from => Ref { address: to.clone(), ..reference }.into(),
        Expr::Concat(parts) => Expr::Concat(parts.into_iter().map(|part| redirect(part, from, to)).collect()),
        other => other,
    }
}
