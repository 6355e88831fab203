//! Where the files say which version runs, and what else follows from that.

use std::collections::{BTreeMap, BTreeSet};

use super::{Project, Scope, Sections};
use crate::declaration::origins::{Origins, Place};
use crate::declaration::{Node, Text};
use crate::model::{Image, ScopeName, Span};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// The version is what follows the repository.
    Image,
    Bare,
    /// A git ref, which is a version only if it starts like one. Any other is a branch.
    Ref,
}

/// The dotted paths of the values that name a version.
fn version_paths(sections: &Sections) -> Vec<(String, Form)> {
    let mut all = Vec::new();
    for (key, app) in &sections.apps {
        all.extend(app.image.as_ref().map(|_| (format!("apps.{key}.image"), Form::Image)));
        let Some(git) = &app.git else { continue };
        let (field, form) = if git.commit.is_some() { ("commit", Form::Bare) } else { ("ref", Form::Ref) };
        all.push((format!("apps.{key}.git.{field}"), form));
    }
    let jobs = sections.jobs.iter().filter(|(_, job)| job.image.is_some());
    all.extend(jobs.map(|(key, _)| (format!("jobs.{key}.image"), Form::Image)));
    for (key, image) in &sections.images {
        all.push((
            format!("images.{key}.{}", if image.tag.is_some() { "tag" } else { "digest" }),
            Form::Bare,
        ));
    }
    for (key, stack) in &sections.stacks {
        let is_image =
            |(name, text): &(&String, &Text)| Image::is_reference(name, &text.outline().replace('?', "x.x"));
        let images = stack.parameters.iter().filter(is_image);
        all.extend(images.map(|(name, _)| (format!("stacks.{key}.parameters.{name}"), Form::Image)));
    }
    all
}

/// The dotted paths of the variables and checks that are made from the same vars as a version, or from `images`.
pub fn followers(sections: &Sections, origins: &Origins, platform: Option<&Origins>) -> BTreeSet<String> {
    let vars: BTreeSet<Place> =
        version_paths(sections).iter().flat_map(|(path, _)| origins.all(path, platform)).collect();
    let apps = sections
        .apps
        .iter()
        .flat_map(|(key, app)| [("apps", key, "env", &app.env), ("apps", key, "build_env", &app.build_env)]);
    let services = sections.services.iter().map(|(key, service)| ("services", key, "env", &service.env));
    let variables = apps.chain(services).flat_map(|(section, key, field, variables)| {
        variables.iter().map(move |(name, text)| (format!("{section}.{key}.{field}.{name}"), text))
    });
    let checks = sections.apps.iter().filter_map(|(key, app)| {
        Some((format!("apps.{key}.verify.contains"), app.verify.as_ref()?.contains.as_ref()?))
    });
    let follows = |(path, text): &(String, &Text)| {
        text.references().any(|it| it.path.iter().take(2).any(|part| part == "images"))
            || !vars.is_empty() && !origins.all(path, platform).is_disjoint(&vars)
    };
    variables.chain(checks).filter(follows).map(|(path, _)| path).collect()
}

/// A version that one environment declares where another has a different one.
pub struct Difference {
    pub scope: ScopeName,
    pub path: String,
    pub old: String,
    pub new: String,
    /// Where the other environment has the value that holds `old`.
    pub span: Span,
    /// The scopes that are to run `new`.
    pub users: BTreeSet<ScopeName>,
}

impl Project {
    /// The value at a dotted path, in a project that was read with its trees.
    pub fn value_at(&self, scope: &ScopeName, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self.scopes.get(scope)?.tree.as_deref()?, Node::get)
    }

    /// Where this environment's active scopes have other versions than `other` declares.
    pub fn differences(&self, other: &Self) -> Vec<Difference> {
        let mut all = BTreeMap::new();
        for scope in self.scopes.values().filter(|scope| scope.stopped().is_none()) {
            for (path, form) in version_paths(scope) {
                let version =
                    self.value_at(&scope.name, &path).and_then(|it| version_in(&it.outline(), form));
                let Some(version) = version else { continue };
                for (owner, path) in self.sources(scope, path) {
                    let Some((old, new, span)) = self.differs_at(other, &owner, &path, &version) else {
                        continue;
                    };
                    let users = BTreeSet::new();
                    let found =
                        Difference { scope: owner.clone(), path: path.clone(), old, new, span, users };
                    all.entry((owner, path)).or_insert(found).users.insert(scope.name.clone());
                }
            }
        }
        all.into_values().collect()
    }

    /// The value itself, and each var behind it.
    fn sources(&self, scope: &Scope, path: String) -> Vec<(ScopeName, String)> {
        let platform = ScopeName::platform();
        let vars = scope.origins.all(&path, self.scopes.get(&platform).map(|it| &it.origins));
        let owner = |var: &Place| if var.is_inherited { platform.clone() } else { scope.name.clone() };
        vars.into_iter().map(|var| (owner(&var), var.path)).chain([(scope.name.clone(), path)]).collect()
    }

    /// The old and the new text, where this value spells out the version or a part of it. A repository is never
    /// copied, since environments may have their own.
    fn differs_at(
        &self,
        other: &Self,
        scope: &ScopeName,
        path: &str,
        version: &str,
    ) -> Option<(String, String, Span)> {
        let (ours, theirs) = self.value_at(scope, path).zip(other.value_at(scope, path))?;
        let is_plain = self.scopes.get(scope)?.origins.direct(path).next().is_none();
        let (old, new) = match ours.outline() {
            new if is_plain && !new.is_empty() && version.contains(&new) => (theirs.outline(), new),
            _ if ours.span.text().trim_end_matches(['"', '\'']).ends_with(version) => {
                (version_in(&theirs.outline(), Form::Image)?, version.to_owned())
            }
            _ => return None,
        };
        (old != new).then(|| (old, new, theirs.span.clone()))
    }
}

fn version_in(text: &str, form: Form) -> Option<String> {
    let version = match form {
        Form::Bare => text,
        Form::Ref => Some(text).filter(|it| {
            it.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()) && it.contains('.')
        })?,
        Form::Image => text.get(Image::parse(text).repository?.len() + 1..)?,
    };
    Some(version.to_owned())
}
