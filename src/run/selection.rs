//! Which scopes a command is about: by name, by label, or all but some.

use std::collections::BTreeSet;

use super::Workspace;
use crate::kinds::Project;
use crate::kinds::rollout::{selects, unknown_key};
use crate::model::{Error, ScopeName, Selector};

#[derive(Clone, Default)]
pub struct Selection {
    /// None means all.
    pub named: Vec<ScopeName>,
    pub labels: Vec<Selector>,
    pub except: Vec<ScopeName>,
    /// The platform is taken only where it is named.
    pub orgs_only: bool,
}

impl Selection {
    /// Whether the org's file may have to be read for it.
    pub fn may_take(&self, org: &ScopeName) -> bool {
        (self.named.is_empty() || self.named.contains(org)) && !self.except.contains(org)
    }

    /// The chosen ones of the `known` scopes: those that are named in that order, and otherwise by slug.
    pub fn among(&self, project: &Project, known: &BTreeSet<ScopeName>) -> Result<Vec<ScopeName>, Error> {
        let is_known = |scope: &&ScopeName| known.contains(scope) || project.blank.contains(scope);
        let excepted = self.except.iter().filter(|scope| !project.elsewhere.contains(scope));
        if let Some(unknown) = self.named.iter().chain(excepted).find(|scope| !is_known(scope)) {
            return Err(no_scope(project, unknown, known));
        }
        let all_labels = || project.scopes.values().map(|scope| &scope.labels);
        if let Some(key) = self.labels.iter().find_map(|selector| unknown_key(selector, all_labels())) {
            let error = Error::new(format!("no org has the label `{key}`"));
            return Err(error
                .hint("an org's file sets its `labels`")
                .suggest(key, all_labels().flat_map(|it| it.keys())));
        }
        let mut chosen = self.named.clone();
        if chosen.is_empty() {
            chosen.extend(known.iter().filter(|scope| !(self.orgs_only && scope.is_platform())).cloned());
        }
        let has_labels = |scope: &ScopeName| {
            let org = project.scopes.get(scope).filter(|_| !scope.is_platform());
            self.labels.iter().all(|selector| org.is_some_and(|org| selects(selector, &org.labels)))
        };
        let mut seen = BTreeSet::new();
        chosen
            .retain(|scope| has_labels(scope) && !self.except.contains(scope) && seen.insert(scope.clone()));
        if chosen.is_empty() {
            let labels = self.labels.iter().map(|selector| format!(" -l {selector}"));
            let flags: String =
                labels.chain(self.except.iter().map(|it| format!(" --except {it}"))).collect();
            let what = if flags.is_empty() {
                "the project has none".to_owned()
            } else {
                format!("none fits{flags}")
            };
            return Err(Error::new(format!("no org is selected: {what}"))
                .hint("check the orgs' `labels`, or name one"));
        }
        Ok(chosen)
    }
}

impl Workspace {
    /// Each of the scopes has a file or state.
    pub async fn choose(&self, selection: &Selection) -> Result<Vec<ScopeName>, Error> {
        let project = &self.files.project;
        let mut known = &self.files.expanded.desired.scopes | &project.skipped;
        let mut given = selection.named.iter().chain(&selection.except);
        if selection.named.is_empty() || given.any(|scope| !known.contains(scope)) {
            known.extend(self.store.scopes().await?);
        }
        selection.among(project, &known)
    }

    /// The named scopes. None means all.
    pub async fn select(&self, named: &[ScopeName]) -> Result<BTreeSet<ScopeName>, Error> {
        let chosen = self.choose(&Selection { named: named.to_vec(), ..Selection::default() }).await?;
        Ok(BTreeSet::from_iter(chosen))
    }
}

fn no_scope(project: &Project, unknown: &ScopeName, known: &BTreeSet<ScopeName>) -> Error {
    match project.environment.as_ref().filter(|_| project.elsewhere.contains(unknown)) {
        Some(environment) => {
            Error::new(format!("`{unknown}` is not in the environment `{}`", environment.name))
                .hint("choose another with -e, or list this one under `environments` in the org's file")
        }
        None => Error::new(format!("there is no scope `{unknown}`"))
            .hint(format!("a scope is `platform` or the slug of a file such as orgs/{unknown}.yaml"))
            .suggest(unknown.as_str(), known.iter().map(ScopeName::as_str)),
    }
}

type LeftOut = Vec<(ScopeName, Error)>;

/// What `attempt` gives for each scope. In a sweep, one for which it fails is left out, unless all fail.
pub(super) fn for_those_that_fit<'s, T>(
    scopes: impl IntoIterator<Item = &'s ScopeName>,
    is_sweeping: bool,
    mut attempt: impl FnMut(&ScopeName) -> Result<T, Error>,
) -> Result<(Vec<T>, LeftOut), Error> {
    let (mut fitting, mut left_out) = (Vec::new(), Vec::new());
    for scope in scopes {
        match attempt(scope) {
            Ok(found) => fitting.push(found),
            Err(error) if is_sweeping => left_out.push((scope.clone(), error)),
            Err(error) => return Err(error),
        }
    }
    match left_out.first().filter(|_| fitting.is_empty()) {
        Some((_, error)) => Err(error.clone()),
        None => Ok((fitting, left_out)),
    }
}
