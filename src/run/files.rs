//! A project's files, read and checked.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::Failure;
use crate::kinds::{self, Expanded, Project, Reading};
use crate::model::{Address, Diagnostic, Environment, Error, ScopeName};
use crate::state::{self, OWN_FOLDER};

/// A project whose files are valid.
pub struct Files {
    pub dir: PathBuf,
    pub project: Project,
    pub expanded: Expanded,
    pub warnings: Vec<Diagnostic>,
}

impl Files {
    /// Reports every error in every file, and touches no network.
    pub fn load(dir: &Path, reading: Reading<'_>) -> Result<Self, Failure> {
        let kinds::Loaded { project, mut diagnostics } = kinds::load(dir, reading);
        let Some(project) = project else { return Err(diagnostics.into()) };
        let mut expanded = expand_project(&project, &BTreeSet::new(), &BTreeSet::new(), &BTreeMap::new());
        diagnostics.append(&mut expanded.diagnostics);
        // The other environments' own errors must not stop work in this one.
        for other in project.environment.iter().flat_map(Environment::others) {
            if let Some(theirs) = kinds::load(dir, Reading { environment: Some(other), ..reading }).project {
                let claimed = expand_project(&theirs, &BTreeSet::new(), &BTreeSet::new(), &BTreeMap::new());
                diagnostics.extend(kinds::clashes((&project, &expanded), (&theirs, &claimed)));
            }
        }
        Diagnostic::arrange(&mut diagnostics);
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(diagnostics.into());
        }
        Ok(Self { dir: dir.to_owned(), project, expanded, warnings: diagnostics })
    }

    /// For a command that must work during an incident: where any file has an error, only the platform's
    /// and those of the orgs that it needs are read.
    pub fn load_for(dir: &Path, reading: Reading<'_>) -> Result<Self, Failure> {
        Self::load(dir, Reading { only: None, ..reading }).or_else(|_| {
            let mut files = Self::load(dir, reading)?;
            let warning = Diagnostic::warning("some org's file has errors, which this command goes past");
            files.warnings.push(warning.hint("`orgform validate` lists them"));
            Ok(files)
        })
    }

    /// The same project in each of its other environments.
    pub fn siblings(&self, reading: Reading<'_>) -> impl Iterator<Item = Result<Self, Failure>> {
        let others = self.project.environment.iter().flat_map(Environment::others);
        others.map(move |other| Self::load(&self.dir, Reading { environment: Some(other), ..reading }))
    }

    /// Where this environment's state is, within `.orgform/` or the sandbox's folder.
    pub(super) fn state_folder(&self, within: PathBuf) -> PathBuf {
        let own = self.project.environment.as_ref().and_then(Environment::folder);
        own.into_iter().fold(within, |within, own| within.join(own)).join("state")
    }

    /// The platform's file, if the folder has one.
    pub fn platform_file(dir: &Path) -> Option<PathBuf> {
        ["platform.yaml", "platform.yml", "platform.json"]
            .map(|name| dir.join(name))
            .into_iter()
            .find(|path| path.exists())
    }

    /// Makes `.orgform/`, with the file that keeps it out of git.
    pub fn make_own_folder(&self) -> Result<(), Error> {
        let folder = own_folder(&self.dir);
        state::make_ignored(&folder).map_err(|error| {
            Error::new(format!("cannot write {}: {error}", folder.display()))
                .hint("check the folder's permissions")
        })
    }

    /// Where the sandbox keeps its world, state and key.
    pub fn sandbox_folder(dir: &Path) -> PathBuf {
        own_folder(dir).join("sandbox")
    }
}

pub(super) fn own_folder(dir: &Path) -> PathBuf {
    if dir == Path::new(".") { PathBuf::from(OWN_FOLDER) } else { dir.join(OWN_FOLDER) }
}

pub(super) fn expand_project(
    project: &Project,
    departed: &BTreeSet<Address>,
    absent: &BTreeSet<ScopeName>,
    placements: &BTreeMap<ScopeName, String>,
) -> Expanded {
    kinds::expand(&kinds::Inputs {
        project,
        environment: &|name| std::env::var(name).ok(),
        departed,
        absent,
        placements,
    })
}
