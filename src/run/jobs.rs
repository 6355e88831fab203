//! `orgform run`: one job, once more.

use std::collections::BTreeSet;

use super::Workspace;
use crate::kinds::coolify::{APP, JOB, JobKind, JobRun};
use crate::model::{Address, Error, Notes, Role, ScopeName, Values};
use crate::plan::{Purpose, Request};

impl Workspace {
    /// `path` is `jobs.KEY`, or the key alone.
    pub async fn run_again(&self, scope: &ScopeName, path: &str) -> Result<Request, Error> {
        let scopes = self.select(std::slice::from_ref(scope)).await?;
        let resources = &self.files.expanded.desired.resources;
        let address = Address::new(scope, &JOB, path.strip_prefix("jobs.").unwrap_or(path));
        let Some(job) = resources.get(&address) else {
            let known =
                resources.values().filter(|it| it.address.scope == *scope && it.address.kind.is(&JOB));
            let known = Vec::from_iter(known.map(|job| job.declared.as_str()));
            let hint = if known.is_empty() {
                "declare it under `jobs`".to_owned()
            } else {
                format!("it has {}", known.join(", "))
            };
            return Err(Error::new(format!("`{scope}` has no job `{path}`"))
                .hint(hint)
                .suggest(path, &known));
        };
        if self.files.project.scopes.get(scope).is_some_and(|scope| scope.is_archived()) {
            return Err(Error::new(format!("`{scope}` is archived, so no job can run"))
                .hint("apply `lifecycle: active` first"));
        }
        // A pipeline's `--var` is easily forgotten, and the files would then name code of long ago.
        let documents = self.peek(&scopes).await?;
        let record = documents.get(scope).and_then(|document| document.records.get(&address));
        let notes = record.map(|record| Notes::<JobKind>::of(&record.notes)).unwrap_or_default();
        let code = JobRun::of(&job.constants(), jiff::Timestamp::now()).code;
        // Going back to code that the job has run in starts no attempt, and only the apps show it.
        let records = documents.get(scope).into_iter().flat_map(|document| &document.records);
        let is_deployed = records
            .filter(|(address, _)| address.kind.is(&APP))
            .any(|(_, app)| JobRun::of(&Values::of(&app.fields), app.written_at).code == code);
        match notes.get(JOB.attempted) {
            Some(attempted) if attempted == code || is_deployed || code.is_empty() => {}
            Some(attempted) => {
                return Err(Error::new(format!(
                    "{} last ran in {attempted}, and the files name {code}",
                    job.declared
                ))
                .hint(format!("give the --var that the last apply had, or run `orgform apply {scope}`")));
            }
            None => {
                return Err(Error::new(format!("`{scope}` has never run {}", job.declared))
                    .hint(format!("run `orgform apply {scope}`")));
            }
        }
        let lookups = job.edges.all().filter(|used| used.kind.role == Role::Lookup && used.scope == *scope);
        let only = lookups.chain([&address]).cloned().collect();
        Ok(Request {
            scopes,
            force: BTreeSet::from([address]),
            only: Some(only),
            purpose: Purpose::Run,
            ..Request::default()
        })
    }
}
