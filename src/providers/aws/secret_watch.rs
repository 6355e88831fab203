//! Restarts a stack's ECS services when a secret that they read at start has a new version.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_ssm::types::ParameterStringFilter;
use futures::future::try_join_all;

use super::failure::incomplete;
use super::lookups::{Wanted, same_parameter};
use super::pages::all_pages;
use super::restart::restart_services;
use super::session::{Aws, Session};
use super::stack_fields::timeout;
use crate::kinds::aws::{SECRET_WATCH, SecretWatchKind};
use crate::model::{
    Claim, Condition, Error, Memo, Notes, Object, Observation, Op, Probe, Record, RemoteId, Single, Stored,
    Write, Written,
};

/// By name. The time is part of a version, since a parameter that is made anew starts again at 1.
type Versions = BTreeMap<String, String>;

pub struct SecretWatches(pub Arc<Aws>);

async fn versions(session: &Session, names: Vec<String>) -> Result<Versions, Error> {
    const ACTION: &str = "ssm:DescribeParameters";
    let mut versions = Versions::new();
    for names in names.chunks(50) {
        let filter =
            ParameterStringFilter::builder().key("Name").option("Equals").set_values(Some(names.to_vec()));
        let filter = filter.build().map_err(|error| Error::new(error.to_string()))?;
        let request = &session.ssm().describe_parameters().parameter_filters(filter).max_results(50);
        let page = |token| async move {
            request.clone().set_next_token(token).send().await.map(|page| (page.parameters, page.next_token))
        };
        for parameter in all_pages(ACTION, page).await? {
            // Versions start at 1, and the SDK reads a missing one as 0.
            let whole = parameter.name().zip(parameter.last_modified_date).filter(|_| parameter.version > 0);
            let (listed, written) = whole.ok_or_else(|| incomplete(ACTION))?;
            let version = format!("{} at {}", parameter.version, written.secs());
            let asked = names.iter().filter(|name| same_parameter(name, listed));
            versions.extend(asked.map(|name| (name.clone(), version.clone())));
        }
    }
    Ok(versions)
}

fn started_with(record: &Record<SecretWatchKind>) -> Versions {
    record.notes.get(SECRET_WATCH.versions).unwrap_or_default()
}

/// A name that is new to the list has no earlier version to differ from.
fn renewed(names: &[String], before: &Versions, now: &Versions) -> Option<String> {
    let differs = |name: &&String| before.get(*name).zip(now.get(*name)).is_some_and(|(old, new)| old != new);
    let names: Vec<_> = names.iter().filter(differs).map(String::as_str).collect();
    (!names.is_empty()).then(|| format!("a new version of {}", names.join(", ")))
}

#[async_trait]
impl Single for SecretWatches {
    type Kind = SecretWatchKind;

    async fn read_all(
        &self,
        memo: &Memo,
        probes: &[Probe<SecretWatchKind>],
    ) -> Result<Vec<Observation<SecretWatchKind>>, Error> {
        let sessions =
            probes.iter().map(|probe| self.0.session(&probe.fields, probe.fields.get(SECRET_WATCH.stack)));
        let sessions = try_join_all(sessions).await?;
        let mut wanted = Wanted::default();
        for (probe, session) in probes.iter().zip(&sessions).filter(|(probe, _)| probe.declared) {
            wanted.add(session, probe.fields.need(SECRET_WATCH.names)?);
        }
        let wanted = &wanted;
        let observe = probes.iter().zip(&sessions).map(|(probe, session)| async move {
            let Some(record) = &probe.record else { return Ok(Observation::default()) };
            let id = RemoteId::new(probe.fields.need(SECRET_WATCH.stack)?);
            let mut object = Object::new(id, Claim::Unmarkable, record.fields.clone());
            if !probe.declared {
                return Ok(Observation::of([object]));
            }
            let fetch = async { versions(session, wanted.of(session).cloned().collect()).await };
            let now = memo.once(session.key("versions"), fetch).await?;
            let names = probe.fields.need(SECRET_WATCH.names)?;
            if let Some(reason) = renewed(&names, &started_with(record), &now) {
                object.condition = Condition::Unfinished(reason);
            }
            let unknown = names.iter().filter(|name| !now.contains_key(*name));
            let warnings =
                unknown.map(|name| format!("Parameter Store did not list {name}, so its version is unknown"));
            Ok(Observation { warnings: warnings.collect(), ..Observation::of([object]) })
        });
        try_join_all(observe).await
    }

    async fn write(&self, write: &Write<SecretWatchKind>) -> Result<Written<SecretWatchKind>, Error> {
        if matches!(write.op, Op::Delete(_)) {
            return Ok(Written::default());
        }
        let (stack, names) = (write.fields.need(SECRET_WATCH.stack)?, write.fields.need(SECRET_WATCH.names)?);
        let session = self.0.session(&write.fields, Some(stack)).await?;
        let (before, now) = (started_with(&write.record), versions(&session, names.clone()).await?);
        if matches!(write.op, Op::Update(_))
            && let Some(reason) = renewed(&names, &before, &now)
        {
            write.journal.note(&format!("restarting for {reason}"));
            restart_services(&session, stack, write, timeout(write.fields.get(SECRET_WATCH.timeout))).await?;
        }
        let known = |name: &String| now.get(name).or(before.get(name)).cloned().unwrap_or_default();
        let versions: Versions = names.iter().map(|name| (name.clone(), known(name))).collect();
        Ok(Written {
            notes: Notes::new().with(SECRET_WATCH.versions, Stored(versions)),
            ..Written::id(stack)
        })
    }
}
