//! Questions that the files and state can answer with no vendor.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use super::Workspace;
use super::repair::{Mending, mendings};
use crate::kinds::Scope;
use crate::kinds::coolify::{MOVE, OLD_COPY, OldCopyKind, RESTORE};
use crate::kinds::lifecycle::Lifecycle;
use crate::kinds::local::SECRET;
use crate::model::{
    Address, Error, Expr, Hold, Missing, Notes, Phase, Record, Ref, Resource, Role, ScopeName, TrialStage,
    Value, is_under,
};
use crate::state::{Document, Documents, LastRun};

#[derive(Serialize)]
pub struct Status {
    pub scope: ScopeName,
    pub declared: bool,
    pub protected: bool,
    pub resources: usize,
    pub lifecycle: &'static str,
    pub release: Option<RunningRelease>,
    pub renamed_to: Option<ScopeName>,
    pub last_run: Option<LastRun>,
    pub unfinished: Vec<Unfinished>,
    pub holds: Vec<Hold>,
    /// Its part in a rollout that has not ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<TrialStage>,
    pub repairs: Vec<Mending>,
}

#[derive(Serialize)]
pub struct RunningRelease {
    pub number: u32,
    /// Its tags and commits.
    pub label: String,
}

impl RunningRelease {
    pub fn of(document: &Document) -> Option<Self> {
        document.releases.log.last().map(|release| Self { number: release.number, label: release.label() })
    }
}

#[derive(Serialize)]
pub struct Unfinished {
    pub address: Address,
    pub phase: &'static str,
    pub meaning: &'static str,
}

#[derive(Serialize)]
pub struct SecretStatus {
    pub key: String,
    pub source: &'static str,
    pub set_at: Option<Timestamp>,
}

impl Workspace {
    pub async fn status(&self, named: &[ScopeName]) -> Result<Vec<Status>, Error> {
        let scopes = self.select(named).await?;
        let mut documents = self.peek(&(&scopes | &BTreeSet::from([ScopeName::platform()]))).await?;
        let mut undelivered = self.undelivered(&documents);
        let status = |scope: ScopeName| {
            let secrets = undelivered.remove(&scope).into_iter().flatten().map(|address| Unfinished {
                address,
                phase: "undelivered",
                meaning: "it has a new value, which the next apply of this scope delivers",
            });
            let document = documents.remove(&scope).unwrap_or_default();
            let records = &document.records;
            Status {
                declared: self.files.expanded.desired.scopes.contains(&scope)
                    || self.files.project.skipped.contains(&scope),
                protected: records.keys().any(|address| address.kind.role == Role::Guard),
                resources: records.len(),
                lifecycle: self
                    .files
                    .project
                    .scopes
                    .get(&scope)
                    .map_or(Lifecycle::Active, Scope::stage)
                    .as_str(),
                release: RunningRelease::of(&document),
                renamed_to: document.moved_to.clone(),
                unfinished: records
                    .iter()
                    .flat_map(|(address, record)| unfinished(address, record))
                    .chain(secrets)
                    .collect(),
                repairs: mendings(&document),
                rollout: document.releases.trial.map(|trial| trial.stage),
                holds: document.releases.holds,
                last_run: document.last_run,
                scope,
            }
        };
        Ok(scopes.into_iter().map(status).collect())
    }

    pub async fn list_secrets(&self, scope: &ScopeName) -> Result<Vec<SecretStatus>, Error> {
        let document = self.peek(&BTreeSet::from([scope.clone()])).await?.remove(scope).unwrap_or_default();
        let status = |secret: &Resource| SecretStatus {
            key: secret.address.name.clone(),
            source: if secret.field_of(&SECRET, SECRET.generate).is_some() { "generated" } else { "held" },
            set_at: document
                .records
                .get(&secret.address)
                .filter(|record| record.phase.is_usable())
                .map(|record| record.created_at),
        };
        Ok(self.secrets(scope).map(status).collect())
    }

    /// The outputs at or under `path` that have a value. Unless `reveal`, no key is needed, and
    /// sensitive values are placeholders.
    pub async fn outputs(
        &self,
        scope: &ScopeName,
        path: Option<&str>,
        reveal: bool,
    ) -> Result<BTreeMap<String, Value>, Error> {
        let mut scopes = self.select(std::slice::from_ref(scope)).await?;
        let none = BTreeMap::new();
        let declared = self.files.expanded.desired.outputs.get(scope).unwrap_or(&none);
        let chosen: Vec<(&String, &Expr)> =
            declared.iter().filter(|(name, _)| path.is_none_or(|path| is_under(name, path))).collect();
        if let Some(path) = path.filter(|_| chosen.is_empty()) {
            return Err(Error::new(format!("`{scope}` has no output `{path}`"))
                .hint(format!("`orgform output {scope}` lists them"))
                .suggest(path, declared.keys()));
        }
        scopes.extend(
            chosen.iter().flat_map(|(_, expr)| expr.refs()).map(|reference| reference.address.scope.clone()),
        );
        let documents = if reveal { self.load(&scopes).await? } else { self.screened(&scopes).await? };
        let lookup = |reference: &Ref| {
            let record = documents
                .get(&reference.address.scope)
                .and_then(|document| document.records.get(&reference.address));
            record
                .filter(|record| record.phase.is_usable())
                .and_then(|record| record.output(&reference.output))
                .ok_or(Missing::Unknown)
        };
        let values: BTreeMap<String, Value> = chosen
            .into_iter()
            .filter_map(|(name, expr)| Some((name.clone(), expr.eval(&lookup).ok()?)))
            .collect();
        match path
            .filter(|path| values.is_empty() || declared.contains_key(*path) && !values.contains_key(*path))
        {
            Some(path) => {
                Err(Error::new(format!("`{path}` has no value yet"))
                    .hint(format!("run `orgform apply {scope}`")))
            }
            None => Ok(values),
        }
    }

    /// The declared resources that take a value from this one.
    pub fn users_of<'w>(&'w self, used: &'w Address) -> impl Iterator<Item = &'w Address> {
        let resources = self.files.expanded.desired.resources.values();
        resources.filter(|each| each.edges.uses.contains(used)).map(|each| &each.address)
    }

    /// The secrets that were set after the scopes last took their values, by the scope that still needs each.
    fn undelivered(&self, documents: &Documents) -> BTreeMap<ScopeName, BTreeSet<Address>> {
        let record = |address: &Address| documents.get(&address.scope)?.records.get(address);
        let mut waiting = BTreeMap::<_, BTreeSet<_>>::new();
        for (address, resource) in &self.files.expanded.desired.resources {
            let whole = documents.get(&address.scope).filter(|document| document.inputs.is_some());
            let applied = whole.and_then(|document| Some(document.last_run.as_ref()?.at));
            let taken = record(address).map(|user| user.written_at).max(applied);
            let secrets = resource.edges.uses.iter().filter(|used| used.kind.role == Role::Secret);
            for secret in secrets.filter(|used| {
                record(used).is_some_and(|it| it.phase.is_usable() && Some(it.created_at) > taken)
            }) {
                waiting.entry(address.scope.clone()).or_default().insert(secret.clone());
            }
        }
        waiting
    }
}

fn unfinished(address: &Address, record: &Record) -> Vec<Unfinished> {
    let deployment = address.kind.role == Role::Deployment && !address.kind.is_stopped(record);
    let describe = |record: &Record| match record.phase {
        _ if deployment && record.fingerprint.is_none() => {
            Some(("undeployed", "no healthy deploy has followed its last change"))
        }
        _ if address.kind.is(&OLD_COPY) => match Notes::<OldCopyKind>::of(&record.notes) {
            notes if notes.flag(OLD_COPY.is_set_aside) => {
                Some(("kept", "a move has left it; `plan` says how to delete it"))
            }
            notes if notes.has(OLD_COPY.server) => Some(("moving", "the next apply goes on with the move")),
            _ => None,
        },
        _ if address.kind.is(&MOVE) => None,
        _ if address.kind.is(&RESTORE) => Some(("restoring", "the next apply goes on with it")),
        Phase::Creating if address.kind.role == Role::Job => {
            Some(("unrun", "it has not ended well; the next apply runs it"))
        }
        Phase::Creating => Some(("creating", "the next apply looks for it, and finishes it")),
        Phase::Deleting => Some(("deleting", "the next run looks whether it is gone")),
        Phase::Minting => {
            Some(("minting", "the mint was not answered; the next run revokes whatever it made"))
        }
        Phase::Undelivered => Some(("undelivered", "the next apply delivers it, and a destroy revokes it")),
        Phase::Retiring => Some(("retiring", "an earlier one is deleted once nothing uses it")),
        Phase::Lost if address.kind.role == Role::Object => None,
        Phase::Lost => Some(("lost", "it existed before state was lost; set it or rotate it")),
        Phase::Live | Phase::Delivered if !record.unsure.is_empty() => {
            Some(("updating", "the next apply finishes the update"))
        }
        Phase::Live | Phase::Delivered => None,
    };
    let described = std::iter::once(record).chain(&record.retiring).filter_map(describe);
    described.map(|(phase, meaning)| Unfinished { address: address.clone(), phase, meaning }).collect()
}
