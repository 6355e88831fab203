//! Checks what a run will need, with reads only, and goes on after each failure.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use serde::Serialize;

use super::Workspace;
use super::read::Reader;
use crate::model::{Address, Check, Drivers, Error, Obstacle, Records, Resource, ScopeName};
use crate::plan::Request;
use crate::providers::{Connection, Settings};
use crate::state::Location;

#[derive(Serialize)]
pub struct Finding {
    /// `environment`, `state`, a provider, or `plan`.
    pub subject: &'static str,
    #[serde(flatten)]
    pub check: Check,
}

/// The checks of each provider.
type Charts = BTreeMap<&'static str, Vec<Check>>;

impl Workspace {
    pub async fn doctor(&self) -> Result<Vec<Finding>, Error> {
        let unset = self.files.expanded.unset.iter().map(|(_, unset)| (&unset.message, unset.hint.clone()));
        let unset = BTreeMap::from_iter(unset).into_iter();
        let unset = unset.map(|(message, hint)| Error { hint, ..Error::new(message) }.into());
        let (state, records) =
            self.check_state().await.unwrap_or_else(|error| (vec![error.into()], Records::new()));
        let (mut charts, drivers) = self.check_providers(&self.client_settings().await?, &records).await;
        self.rehearse_reads(&mut charts, &drivers, &records).await;

        let all = [("environment", unset.collect()), ("state", state)].into_iter().chain(charts);
        let mut findings: Vec<Finding> = all
            .flat_map(|(subject, checks)| checks.into_iter().map(move |check| Finding { subject, check }))
            .collect();
        if !findings.iter().any(|finding| finding.check.is_failed()) {
            let check = Check::passed("no read that a plan makes today fails");
            findings.push(Finding { subject: "plan", check });
        }
        Ok(findings)
    }

    async fn check_state(&self) -> Result<(Vec<Check>, Records), Error> {
        let documents = self.load(&self.store.scopes().await?).await?;
        documents.iter().try_for_each(|(scope, document)| self.check_bindings(scope, document))?;
        let place = self.store.place(&ScopeName::platform());
        let mut checks = vec![Check::passed(match documents.len() {
            0 => format!("it is empty, and the first apply of the platform writes {place}"),
            _ => format!("{place} and all else that is stored can be read"),
        })];
        checks.push(match self.keyring.managed_file() {
            Some(path) if !path.exists() => {
                Check::passed(format!("the first apply makes a sealing key in {}", path.display()))
            }
            _ => match self.keyring.prepare() {
                Ok(()) => Check::passed("the sealing key is valid, and opens all state"),
                Err(error) => error.into(),
            },
        });
        if !self.is_sandbox() && !self.files.state_location().is(&Location::Local) {
            checks.push(Check::open(
                "the right to write to the bucket is not proved, since no read shows it",
                "check that `s3:PutObject` and `s3:DeleteObject` are allowed under the prefix",
            ));
        }
        Ok((checks, documents.into_values().flat_map(|document| document.records).collect()))
    }

    /// Gives the drivers of the providers that passed.
    async fn check_providers(&self, settings: &Settings, records: &Records) -> (Charts, Drivers) {
        let desired = &self.files.expanded.desired;
        let mut used = BTreeMap::<&'static str, Vec<&Resource>>::new();
        for resource in desired.resources.values() {
            used.entry(resource.address.kind.provider()).or_default().push(resource);
        }
        let is_applied = |host: &Address| records.get(host).is_some_and(|record| record.phase.is_usable());
        let examine = async |provider: &'static str, resources: Vec<&Resource>| {
            let connection = match Connection::open(settings, provider).await {
                Ok(connection) => connection,
                Err(error) => return (provider, vec![error.into()], None),
            };
            // Until the platform serves it there is nothing to ask, and its reads say so.
            let checks = match desired.hosted.get(provider).into_iter().flatten().all(is_applied) {
                true => connection.examine(&resources).await.unwrap_or_else(|error| vec![error.into()]),
                false => Vec::new(),
            };
            let connection = Some(connection).filter(|_| !checks.iter().any(Check::is_failed));
            (provider, checks, connection)
        };
        let (mut charts, mut drivers) = (Charts::new(), Drivers::default());
        let examined = join_all(used.into_iter().map(|(provider, resources)| examine(provider, resources)));
        for (provider, checks, connection) in examined.await {
            charts.insert(provider, checks);
            drivers.extend(connection.map(Connection::drivers).unwrap_or_default());
        }
        (charts, drivers)
    }

    /// Reads as a plan does, which finds what depends on a single zone, server, stack or issuer.
    async fn rehearse_reads(&self, charts: &mut Charts, drivers: &Drivers, records: &Records) {
        let desired = &self.files.expanded.desired;
        let request = Request { scopes: desired.scopes.clone(), ..Request::default() };
        let (observed, failures) = Reader { desired, records, request: &request, drivers }.survey().await;
        let obstacles = observed.into_iter().filter_map(|(address, seen)| match seen.obstacle? {
            Obstacle::Unreadable(block) | Obstacle::Unwritable(block) => Some((address.kind, block.into())),
        });
        let failures = failures.into_iter().map(|(kind, _, error)| (kind, Check::from(error)));
        // Kinds share lists, and so their failures.
        let mut said = BTreeSet::new();
        for (kind, check) in failures.chain(obstacles) {
            if drivers.get(kind).is_ok() && said.insert(check.message.clone()) {
                charts.entry(kind.provider()).or_default().push(check);
            }
        }
    }
}
