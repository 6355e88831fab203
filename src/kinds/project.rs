//! Loads a project: each file is merged, substituted and decoded, the platform's first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::aws::Aws;
use super::platform::{Platform, VERSION};
use super::rollout::Labels;
use super::scope::{Scope, Sections};
use super::versions;
use crate::declaration::decode::{Context, Decode, Located};
use crate::declaration::environments::{self, Chosen};
use crate::declaration::extends::{Document, Documents};
use crate::declaration::files::Files;
use crate::declaration::node::{Kind, Node};
use crate::declaration::origins::Origins;
use crate::declaration::overrides::{Overrides, VarOverride};
use crate::declaration::substitute::{Inherited, default_host, default_title, substitute};
use crate::declaration::{discover, limits};
use crate::model::{Diagnostic, Environment, ScopeName, did_you_mean};

#[derive(Debug)]
pub struct Loaded {
    /// As much as could be read, so that later checks can add their errors to the same run. If any diagnostic
    /// is an error, entries and whole orgs may be missing from it, and it must not be planned.
    pub project: Option<Project>,
    /// In the order of files and lines.
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub struct Project {
    pub platform: Platform,
    /// The platform's own scope, and the orgs.
    pub scopes: BTreeMap<ScopeName, Scope>,
    /// The orgs whose files say nothing. They count as having none.
    pub blank: BTreeSet<ScopeName>,
    /// The orgs whose files were not asked for.
    pub skipped: BTreeSet<ScopeName>,
    pub environment: Option<Environment>,
    /// The orgs that are only in other environments.
    pub elsewhere: BTreeSet<ScopeName>,
}

/// How the files are to be read.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    pub vars: &'a [VarOverride],
    /// Without it, the default one.
    pub environment: Option<&'a str>,
    /// The orgs whose files are read, if not all.
    pub only: Option<&'a (dyn Fn(&ScopeName) -> bool + Sync)>,
    pub keeps_trees: bool,
}

pub fn load(dir: &Path, reading: Reading<'_>) -> Loaded {
    // Extended files are known by their canonical paths, which must be inside the root to be shown as relative.
    let root = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let files = Files::new(&root);
    let mut loader = Loader::new(&files, reading);
    let project = loader.project(&root);
    // Which scope was the one too many depends on the threads, so none is named.
    if !loader.cx.spend(0) {
        let message = format!("the project's files expand past {} MiB", limits::PROJECT_BYTES / limits::MIB);
        let error = Diagnostic::error(message).hint("nest fewer vars and aliases, or split the project");
        return Loaded { project: None, diagnostics: vec![error] };
    }
    let mut diagnostics = loader.cx.diagnostics;
    Diagnostic::arrange(&mut diagnostics);
    Loaded { project, diagnostics }
}

/// How many orgs one thread reads in a row, sharing the files that they extend. It does not follow the number
/// of cores, so that every machine reports the same.
const BATCH: usize = 8;

struct Loader<'a> {
    cx: Context<'a>,
    reading: Reading<'a>,
    documents: Documents,
    overrides: Overrides<'a>,
    /// Whether every scope's file could be read.
    complete: bool,
    blank: BTreeSet<ScopeName>,
    elsewhere: BTreeSet<ScopeName>,
    /// The labels that orgs have in any environment but this one.
    other_labels: Vec<Labels>,
}

/// One scope's fields after substitution.
struct Substituted {
    root: Node,
    origins: Origins,
}

impl<'a> Loader<'a> {
    fn new(files: &'a Files, reading: Reading<'a>) -> Self {
        Self {
            cx: Context::new(files),
            reading,
            documents: Documents::default(),
            overrides: Overrides::new(reading.vars),
            complete: true,
            blank: BTreeSet::new(),
            elsewhere: BTreeSet::new(),
            other_labels: Vec::new(),
        }
    }

    fn absorb(&mut self, other: Self) {
        self.cx.diagnostics.extend(other.cx.diagnostics);
        self.overrides.absorb(other.overrides);
        self.complete &= other.complete;
        self.blank.extend(other.blank);
        self.elsewhere.extend(other.elsewhere);
        self.other_labels.extend(other.other_labels);
    }

    fn project(&mut self, root: &Path) -> Option<Project> {
        let (name, reading) = (ScopeName::platform(), self.reading);
        let path = discover::platform_file(root, &mut self.cx)?;
        let mut fields = self.document(&path).map(|document| document.root);
        let (mut chosen, mut origins) = (None, Origins::default());
        if let Some(fields) = &mut fields {
            if self.is_too_new(fields) {
                return None;
            }
            let choice = environments::choose(fields, reading.environment, &mut self.cx);
            chosen = choice.map_err(|error| self.cx.report(*error)).ok()?;
            self.overrides.apply(&name, fields, &mut self.cx);
            origins = substitute(fields, &name, None, &mut self.cx);
        }
        let (mut platform, own) = fields.clone().map(|fields| self.platform(fields)).unwrap_or_default();
        if let Some((platform, chosen)) = platform.as_mut().zip(chosen.as_mut()) {
            settle(platform, chosen);
        }
        let environment = chosen.map(|chosen| chosen.environment);
        let prefix = platform.as_ref().map_or("", |platform| platform.name.as_str());
        let own = own.zip(fields.clone());
        let own = own
            .map(|(sections, root)| self.scope(name, sections, Substituted { root, origins }, prefix, None));

        let files = self.cx.files;
        let read = |batch: &[(ScopeName, PathBuf)]| {
            let mut loader = Self::new(files, reading);
            let org = |(name, path): &(ScopeName, PathBuf)| {
                let (sections, tree) = loader.org(name, path, fields.as_ref(), environment.as_ref())?;
                Some((name.clone(), loader.scope(name.clone(), sections, tree, prefix, own.as_ref())))
            };
            let orgs: Vec<_> = batch.iter().filter_map(org).collect();
            (orgs, Self { documents: Documents::default(), ..loader })
        };
        let reported = self.cx.diagnostics.len();
        let (orgs, skipped): (Vec<_>, Vec<_>) = (discover::org_files(root, &mut self.cx).into_iter())
            .partition(|(name, _)| reading.only.is_none_or(|is_needed| is_needed(name)));
        if reading.only.is_some() {
            self.cx.diagnostics.truncate(reported);
            self.complete = false;
        }
        // Starting the threads takes longer than reading a small project.
        let batches =
            if orgs.len() > BATCH { orgs.par_chunks(BATCH).map(read).collect() } else { vec![read(&orgs)] };
        let mut scopes = BTreeMap::new();
        for (orgs, loader) in batches {
            scopes.extend(orgs);
            self.absorb(loader);
        }
        if self.complete {
            self.overrides.unmatched().for_each(|error| self.cx.report(error));
        }
        if let Some(rollout) = platform.as_ref().and_then(|it| it.rollout.as_ref())
            && self.complete
            && !self.cx.diagnostics.iter().any(Diagnostic::is_error)
        {
            let labels = Vec::from_iter(scopes.values().map(|it| &it.labels).chain(&self.other_labels));
            self.cx.diagnostics.extend(rollout.check_selectors(&labels));
        }
        scopes.insert(ScopeName::platform(), own?);
        Some(Project {
            platform: platform?,
            scopes,
            blank: std::mem::take(&mut self.blank),
            skipped: skipped.into_iter().map(|(name, _)| name).collect(),
            environment,
            elsewhere: std::mem::take(&mut self.elsewhere),
        })
    }

    fn document(&mut self, path: &Path) -> Option<Document> {
        self.cx.spend(0).then_some(())?;
        let document = self.documents.read(path, &self.cx.files.whole_file(path), &mut self.cx);
        self.complete &= document.is_some();
        document
    }

    /// Nothing else is reported about a newer format, whose fields would all look like mistakes.
    fn is_too_new(&mut self, root: &Node) -> bool {
        let newer = |text: &str| text.parse::<u64>().is_ok_and(|version| version > VERSION.into());
        let Some(version) = root.get("version").filter(|node| node.as_str().is_some_and(newer)) else {
            return false;
        };
        let message =
            format!("this project is in a newer format than version {VERSION}, which this orgform reads");
        self.cx.error(&version.span, message, "upgrade orgform");
        true
    }

    fn platform(&mut self, mut fields: Node) -> (Option<Platform>, Option<Sections>) {
        // An unknown key goes to the half that can say what was meant.
        let platform = fields.split_off(|key| {
            let meant = did_you_mean(key, Sections::FIELDS.iter().chain(Platform::FIELDS));
            meant.is_some_and(|meant| Platform::FIELDS.contains(&meant.as_str()))
        });
        (Platform::decode(&platform, &mut self.cx), self.sections(&fields))
    }

    fn org(
        &mut self,
        name: &ScopeName,
        path: &Path,
        platform: Option<&Node>,
        environment: Option<&Environment>,
    ) -> Option<(Sections, Substituted)> {
        let mut document = self.document(path)?;
        if document.is_blank {
            let warning = Diagnostic::warning(format!("the file of `{name}` is empty, so it is left alone"));
            self.cx.report(warning.at(&document.root.span).hint("for an org that has nothing, write `{}`"));
            self.blank.insert(name.clone());
            return None;
        }
        let reported = self.cx.diagnostics.len();
        if environment.is_some() {
            self.note_labels(name, &document.root, platform);
        }
        if !environments::enter(&mut document.root, environment, &mut self.cx) {
            self.elsewhere.insert(name.clone());
            return None;
        }
        self.overrides.apply(name, &mut document.root, &mut self.cx);
        let misplaced = document.root.split_off(|key| Platform::FIELDS.contains(&key));
        for pair in misplaced.pairs().iter().filter(|pair| !pair.value.is_null()) {
            let hint = match pair.key.as_str() {
                "name" => "an org's slug is the name of its file, and its display name is `title`",
                _ => "move it to platform.yaml",
            };
            self.cx.error(&pair.key_span, format!("only the platform can set `{}`", pair.key), hint);
        }
        let origins = substitute(&mut document.root, name, Some(Inherited { root: platform }), &mut self.cx);
        let sections = self.sections(&document.root);
        // The same template can be right for one org and wrong for another, so say which one read it.
        if let Some(extends) = &document.extends {
            for diagnostic in self.cx.diagnostics.iter_mut().skip(reported) {
                if diagnostic.span.as_ref().is_some_and(|span| span.file() != extends.file()) {
                    diagnostic.related.push((extends.clone(), format!("as read for `{name}`")));
                }
            }
        }
        Some((sections?, Substituted { root: document.root, origins }))
    }

    /// A wave may select orgs that only another environment has. Errors here are that environment's to report.
    fn note_labels(&mut self, name: &ScopeName, root: &Node, platform: Option<&Node>) {
        let mut cx = Context::new(self.cx.files);
        let mut labels_of = |fields: &Node| {
            let mut own = fields.clone().split_off(|key| matches!(key, "labels" | "vars"));
            substitute(&mut own, name, Some(Inherited { root: platform }), &mut cx);
            own.get("labels").and_then(|labels| Labels::decode(labels, &mut cx)).unwrap_or_default()
        };
        let base = labels_of(root);
        for entry in root.get(environments::FIELD).map(Node::pairs).unwrap_or_default() {
            self.other_labels.push(base.clone().into_iter().chain(labels_of(&entry.value)).collect());
        }
        self.other_labels.push(base);
    }

    fn sections(&mut self, fields: &Node) -> Option<Sections> {
        self.cx.spend(fields.weight()).then_some(())?;
        let vars = fields.get("vars").map(Node::pairs).unwrap_or_default();
        for var in vars.iter().filter(|var| matches!(var.value.kind, Kind::Empty)) {
            let hint = "give it one here, in a file that extends this one, or with `--var`";
            self.cx.error(&var.key_span, format!("the var `{}` has no value", var.key), hint);
        }
        Sections::decode(fields, &mut self.cx)
    }

    fn scope(
        &mut self,
        name: ScopeName,
        mut sections: Sections,
        Substituted { root, origins }: Substituted,
        prefix: &str,
        platform: Option<&Scope>,
    ) -> Scope {
        if let Some(aws) = platform.and_then(|platform| platform.aws.as_ref()) {
            sections.aws = Some(Aws::inherit(sections.aws.take(), aws));
        }
        let file = sections.span.clone();
        let title =
            sections.title.clone().unwrap_or_else(|| Located::new(default_title(prefix, &name), &file));
        let host = match &sections.domain {
            Some(domain) => Some(domain.to_string()),
            None => platform.and_then(|platform| platform.domain.as_ref()).map(|domain| {
                default_host(sections.subdomain.as_ref().map_or(name.as_str(), |it| it.as_str()), domain)
            }),
        };
        let followers = versions::followers(&sections, &origins, platform.map(|it| &it.origins));
        let (broken, tree) =
            (std::mem::take(&mut self.cx.broken), self.reading.keeps_trees.then(|| root.into()));
        Scope { name, file, title, host, broken, sections, origins, followers, tree }
    }
}

/// Gives the environment state of its own, beneath the default one's, unless it says where that is.
fn settle(platform: &mut Platform, Chosen { environment, has_own_state }: &mut Chosen) {
    if let Some((state, folder)) =
        platform.state.as_mut().zip(environment.folder()).filter(|_| !*has_own_state)
    {
        state.url.value.prefix = format!("{}/{folder}", state.url.prefix).trim_start_matches('/').to_owned();
    }
    if environment.project.is_empty() || environment.project.contains("${") {
        environment.project = platform.name.to_string();
    }
}
