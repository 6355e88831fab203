//! `orgform run`: one job, once more.

use std::collections::BTreeSet;

use super::Workspace;
use super::selection::for_those_that_fit;
use crate::kinds::coolify::{APP, JOB, JobKind, JobRun};
use crate::model::{Address, Error, Notes, Resource, Role, ScopeName, Values};
use crate::plan::{Purpose, Request};
use crate::state::Documents;

impl Workspace {
    /// `path` is `jobs.KEY`, or the key alone.
    pub async fn run_again(&self, mut request: Request, path: &str) -> Result<Request, Error> {
        let documents = self.peek(&request.scopes).await?;
        let runnable = |scope: &ScopeName| self.runnable(scope, path, &documents);
        let (jobs, left_out) = for_those_that_fit(&request.scopes, request.is_sweeping, runnable)?;
        request.leave_out(left_out);
        let mut only = BTreeSet::new();
        for job in jobs {
            let is_own_lookup = |it: &&Address| it.kind.role == Role::Lookup && it.scope == job.address.scope;
            only.extend(job.edges.all().filter(is_own_lookup).chain([&job.address]).cloned());
            request.force.insert(job.address.clone());
        }
        Ok(Request { only: Some(only), purpose: Purpose::Run, ..request })
    }

    fn runnable(&self, scope: &ScopeName, path: &str, documents: &Documents) -> Result<&Resource, Error> {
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
        if self.files.project.scopes.get(scope).is_some_and(|scope| scope.stopped().is_some()) {
            return Err(Error::new(format!("`{scope}` is not active, so no job can run"))
                .hint("apply `lifecycle: active` first"));
        }
        // A pipeline's `--var` is easily forgotten, and the files would then name code of long ago.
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
        Ok(job)
    }
}
