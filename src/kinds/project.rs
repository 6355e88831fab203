//! Loads a project: each file is merged, substituted and decoded, the platform's first.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::aws::Aws;
use super::platform::{Platform, VERSION};
use super::scope::{Scope, Sections};
use crate::declaration::decode::{Context, Decode, Located};
use crate::declaration::extends::{Document, Documents};
use crate::declaration::files::Files;
use crate::declaration::node::{Kind, Node};
use crate::declaration::overrides::{Overrides, VarOverride};
use crate::declaration::substitute::{Inherited, default_host, default_title, substitute};
use crate::declaration::{discover, limits};
use crate::model::{Diagnostic, ScopeName, did_you_mean};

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
}

pub fn load(dir: &Path, overrides: &[VarOverride]) -> Loaded {
    load_some(dir, overrides, None)
}

/// With `only`, the files of other orgs are not read.
pub fn load_some(dir: &Path, overrides: &[VarOverride], only: Option<&[ScopeName]>) -> Loaded {
    // Extended files are known by their canonical paths, which must be inside the root to be shown as relative.
    let root = dir.canonicalize().unwrap_or_else(|_| dir.to_owned());
    let files = Files::new(&root);
    let mut loader = Loader::new(&files, overrides);
    let project = loader.project(&root, overrides, only);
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
    documents: Documents,
    overrides: Overrides<'a>,
    /// Whether every scope's file could be read.
    complete: bool,
    blank: BTreeSet<ScopeName>,
}

impl<'a> Loader<'a> {
    fn new(files: &'a Files, overrides: &'a [VarOverride]) -> Self {
        let overrides = Overrides::new(overrides);
        Self {
            cx: Context::new(files),
            documents: Documents::default(),
            overrides,
            complete: true,
            blank: BTreeSet::new(),
        }
    }

    fn project(
        &mut self,
        root: &Path,
        overrides: &'a [VarOverride],
        only: Option<&[ScopeName]>,
    ) -> Option<Project> {
        let name = ScopeName::platform();
        let path = discover::platform_file(root, &mut self.cx)?;
        let document = self.document(&name, &path);
        if document.as_ref().is_some_and(|document| self.is_too_new(&document.root)) {
            return None;
        }
        let mut fields = document.map(|document| document.root);
        if let Some(fields) = &mut fields {
            substitute(fields, &name, None, &mut self.cx);
        }
        let (platform, own) = fields.clone().map(|fields| self.platform(fields)).unwrap_or_default();
        let prefix = platform.as_ref().map_or("", |platform| platform.name.as_str());
        let own = own.map(|sections| self.scope(name, sections, prefix, None));

        let files = self.cx.files;
        let read = |batch: &[(ScopeName, PathBuf)]| {
            let mut loader = Self::new(files, overrides);
            let org = |(name, path): &(ScopeName, PathBuf)| {
                let sections = loader.org(name, path, fields.as_ref())?;
                Some((name.clone(), loader.scope(name.clone(), sections, prefix, own.as_ref())))
            };
            let orgs: Vec<_> = batch.iter().filter_map(org).collect();
            (orgs, loader.cx.diagnostics, loader.overrides, loader.complete, loader.blank)
        };
        let reported = self.cx.diagnostics.len();
        let (orgs, skipped): (Vec<_>, Vec<_>) = (discover::org_files(root, &mut self.cx).into_iter())
            .partition(|(name, _)| only.is_none_or(|only| only.contains(name)));
        if only.is_some() {
            self.cx.diagnostics.truncate(reported);
            self.complete = false;
        }
        // Starting the threads takes longer than reading a small project.
        let batches =
            if orgs.len() > BATCH { orgs.par_chunks(BATCH).map(read).collect() } else { vec![read(&orgs)] };
        let mut scopes = BTreeMap::new();
        for (orgs, diagnostics, overrides, complete, blank) in batches {
            self.blank.extend(blank);
            scopes.extend(orgs);
            self.cx.diagnostics.extend(diagnostics);
            self.overrides.absorb(overrides);
            self.complete &= complete;
        }
        if self.complete {
            self.overrides.unmatched().for_each(|error| self.cx.report(error));
        }
        scopes.insert(ScopeName::platform(), own?);
        let (blank, skipped) =
            (std::mem::take(&mut self.blank), skipped.into_iter().map(|(name, _)| name).collect());
        Some(Project { platform: platform?, scopes, blank, skipped })
    }

    fn document(&mut self, name: &ScopeName, path: &Path) -> Option<Document> {
        self.cx.spend(0).then_some(())?;
        let mut document = self.documents.read(path, &self.cx.files.whole_file(path), &mut self.cx);
        match &mut document {
            Some(document) => self.overrides.apply(name, &mut document.root, &mut self.cx),
            None => self.complete = false,
        }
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

    fn org(&mut self, name: &ScopeName, path: &Path, platform: Option<&Node>) -> Option<Sections> {
        let mut document = self.document(name, path)?;
        if document.is_blank {
            let warning = Diagnostic::warning(format!("the file of `{name}` is empty, so it is left alone"));
            self.cx.report(warning.at(&document.root.span).hint("for an org that has nothing, write `{}`"));
            self.blank.insert(name.clone());
            return None;
        }
        let reported = self.cx.diagnostics.len();
        let misplaced = document.root.split_off(|key| Platform::FIELDS.contains(&key));
        for pair in misplaced.pairs().iter().filter(|pair| !pair.value.is_null()) {
            let hint = match pair.key.as_str() {
                "name" => "an org's slug is the name of its file, and its display name is `title`",
                _ => "move it to platform.yaml",
            };
            self.cx.error(&pair.key_span, format!("only the platform can set `{}`", pair.key), hint);
        }
        substitute(&mut document.root, name, Some(Inherited { root: platform }), &mut self.cx);
        let sections = self.sections(&document.root);
        // The same template can be right for one org and wrong for another, so say which one read it.
        if let Some(extends) = &document.extends {
            for diagnostic in self.cx.diagnostics.iter_mut().skip(reported) {
                if diagnostic.span.as_ref().is_some_and(|span| span.file() != extends.file()) {
                    diagnostic.related.push((extends.clone(), format!("as read for `{name}`")));
                }
            }
        }
        sections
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
        Scope { name, file, title, host, broken: std::mem::take(&mut self.cx.broken), sections }
    }
}
