//! Reads live state: all kinds at once, each waiting only for those that say where to look.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::FuturesUnordered;
use jiff::Timestamp;
use rayon::prelude::*;
use tokio::task::JoinSet;

use crate::model::{
    Address, Block, Desired, Drivers, Error, Expr, Fields, GRACE, Kind, Mark, Memo, Missing, Observation,
    Obstacle, Phase, Probe, Record, Records, Ref, Resource, Role, ScopeName, Value, output_of,
};
use crate::plan::{Request, identify};

/// An intent is saved before its request waits for a quota, so it may have been sent this much later.
const LONGEST_QUEUE: Duration = Duration::from_secs(15 * 60);

/// Fewer are not worth another thread.
const PROBES_AT_ONCE: usize = 500;

pub type Observed = BTreeMap<Address, Observation>;

/// The reads that failed, with the kind and the scope that each was for.
pub type Failures = Vec<(Kind, ScopeName, Error)>;

pub struct Reader<'a> {
    pub desired: &'a Desired,
    pub records: &'a Records,
    pub request: &'a Request,
    pub drivers: &'a Drivers,
}

/// The resources of one kind that are read together, by how many reads must come before theirs.
type Group = (usize, Kind);

/// A group's addresses, each with its resource if it is wanted, and the groups that it waits for.
#[derive(Default)]
struct Members<'a> {
    resources: Vec<(&'a Address, Option<&'a Resource>)>,
    waits_for: BTreeSet<Group>,
}

/// Frees what a large fleet makes slow to free, without waiting for that.
pub fn discard(value: impl Send + 'static) {
    rayon::spawn(move || drop(value));
}

impl Reader<'_> {
    /// Absence is believed only once a request that may be on its way has had time to land, and a
    /// lagging read time to catch up.
    pub async fn observe(&self) -> (Observed, Failures) {
        let age = |record: &Record| Timestamp::now().duration_since(record.written_at).unsigned_abs();
        if self.written_within(LONGEST_QUEUE).any(|(_, record)| record.phase.is_in_flight()) {
            tracing::info!("waiting {} s for the last run's requests to land", GRACE.as_secs());
            tokio::time::sleep(GRACE).await;
        }
        let young: Vec<_> =
            self.written_within(GRACE).filter(|(_, record)| record.phase.is_usable()).collect();
        let (observed, failures) = self.survey().await;
        let missing = young.into_iter().filter(|(address, record)| {
            let absent =
                |seen: &Observation| identify(address.kind, Some(record), &seen.objects).ours.is_none();
            observed.get(address).is_some_and(|seen| absent(seen) && !seen.is_unreadable())
        });
        let Some(wait) = missing.map(|(_, record)| GRACE.saturating_sub(age(record))).max() else {
            return (observed, failures);
        };
        tokio::time::sleep(wait).await;
        self.survey().await
    }

    /// The run's records of objects at a vendor that were written so lately.
    fn written_within(&self, time: Duration) -> impl Iterator<Item = (&Address, &Record)> {
        let now = Timestamp::now();
        self.records.iter().filter(move |(address, record)| {
            now.duration_since(record.written_at).unsigned_abs() < time
                && address.kind.needs_intent()
                && self.request.reaches(self.desired, address)
        })
    }

    /// Reads all that can be read. What could not is there as unreadable.
    pub async fn survey(&self) -> (Observed, Failures) {
        let memo = Arc::new(Memo::default());
        let _ahead = self.read_ahead(&memo);
        let mut pending = self.groups();
        let mut done = BTreeSet::new();
        let mut running = FuturesUnordered::new();
        let mut observed = Observed::new();
        let mut failures = Failures::new();
        loop {
            for (group, members) in pending.extract_if(.., |_, members| members.waits_for.is_subset(&done)) {
                let members = members.resources.into_par_iter().with_min_len(PROBES_AT_ONCE);
                let mut probes: Vec<Probe> = members
                    .flat_map_iter(|(address, resource)| self.probes(address, resource, &observed))
                    .collect();
                let memo = &memo;
                running
                    .push(async move { (group, self.read_apart(group.1, memo, &mut probes).await, probes) });
            }
            let Some((group, (seen, mut failed), probes)) = running.next().await else { break };
            probes.iter().zip(seen).for_each(|(probe, seen)| self.merge(&mut observed, probe, seen));
            failures.append(&mut failed);
            done.insert(group);
            discard(probes);
        }
        (observed, failures)
    }

    /// After a failure each scope is read by itself, so that one tenant's trouble is only that tenant's.
    /// The memo answers for all that has been fetched, and for each list that failed.
    async fn read_apart(
        &self,
        kind: Kind,
        memo: &Memo,
        probes: &mut Vec<Probe>,
    ) -> (Vec<Observation>, Failures) {
        let error = match self.read(kind, memo, probes).await {
            Ok(seen) => return (seen, Failures::new()),
            Err(error) => error,
        };
        let mut scopes = BTreeMap::<&ScopeName, (Vec<usize>, Vec<Probe>)>::new();
        for (place, probe) in probes.iter().enumerate() {
            let (places, own) = scopes.entry(&probe.address.scope).or_default();
            places.push(place);
            own.push(probe.clone());
        }
        let results = match scopes.len() {
            1 => vec![Err(error)],
            _ => join_all(scopes.values_mut().map(|(_, own)| self.read(kind, memo, own))).await,
        };
        let (mut all, mut failures) = (vec![Observation::default(); probes.len()], Failures::new());
        for ((scope, (places, _)), result) in scopes.into_iter().zip(results) {
            let seen = result.unwrap_or_else(|error| {
                failures.push((kind, scope.clone(), error.clone()));
                vec![Observation::unreadable(error.into()); places.len()]
            });
            places.into_iter().zip(seen).for_each(|(place, seen)| all[place] = seen);
        }
        (all, failures)
    }

    /// Starts the lists that state says will be needed. Dropping the result ends them.
    fn read_ahead(&self, memo: &Arc<Memo>) -> JoinSet<()> {
        let mut last = None;
        let listed = self.records.iter().filter(|(address, _)| address.kind.batch_field().is_some());
        let firsts = listed.filter(|&(address, _)| {
            let group = Some((&address.scope, address.kind));
            std::mem::replace(&mut last, group) != group && self.request.reaches(self.desired, address)
        });
        firsts
            .filter_map(|(address, record)| {
                self.drivers.get(address.kind).ok()?.read_ahead(memo.clone(), record)
            })
            .collect()
    }

    fn groups(&self) -> BTreeMap<Group, Members<'_>> {
        let mut groups = BTreeMap::<Group, Members<'_>>::new();
        let mut placed = HashMap::<&Address, Group>::with_capacity(self.records.len());
        for resource in self.request.wanted(self.desired) {
            let refs = resource.locators().flat_map(|(_, expr)| expr.refs());
            let needs: Vec<Group> =
                refs.filter_map(|reference| placed.get(&reference.address).copied()).collect();
            let group = (needs.iter().map(|(depth, _)| depth + 1).max().unwrap_or(0), resource.address.kind);
            placed.insert(&resource.address, group);
            let members = groups.entry(group).or_default();
            members.resources.push((&resource.address, Some(resource)));
            members.waits_for.extend(needs);
        }
        for address in self.records.keys().filter(|address| !placed.contains_key(address)) {
            if address.kind.role != Role::Lookup && self.request.reaches(self.desired, address) {
                groups.entry((0, address.kind)).or_default().resources.push((address, None));
            }
        }
        groups
    }

    /// Looks where the resource is to be, and where state says it is if that is elsewhere.
    fn probes(
        &self,
        address: &Address,
        resource: Option<&Resource>,
        observed: &Observed,
    ) -> impl Iterator<Item = Probe> {
        let record = self.records.get(address);
        let wanted = resource.and_then(|resource| self.locate(resource, record, observed));
        let elsewhere = |record: &&Record| {
            let moved = |wanted: &Fields| {
                let [to, from] = [wanted, &record.fields]
                    .map(|fields| fields.iter().filter(|(field, _)| address.kind.locates(field)));
                to.ne(from)
            };
            wanted.as_ref().is_none_or(moved)
        };
        let stored = record.filter(|record| !record.fields.is_empty() || record.id.is_some());
        let recorded = stored.filter(|_| address.kind.role != Role::Lookup).filter(elsewhere);
        let recorded = recorded.map(|record| (record.fields.clone(), false));
        // A driver looks for an object to adopt as it does for one that was adopted before.
        let as_adopted = move || {
            let id = resource?.adoptee.clone()?;
            Some(Record { id: Some(id), adopted: true, ..Record::new(Phase::Live, Timestamp::now()) })
        };
        recorded.into_iter().chain(wanted.map(|fields| (fields, true))).map(move |(fields, declared)| Probe {
            address: address.clone(),
            mark: Mark::new(&self.desired.platform, address, record),
            fields,
            record: record.cloned().or_else(as_adopted),
            declared,
        })
    }

    /// The known fields, if all locators are among them. Only those wait for other reads, so that
    /// the rest do not depend on which read happened to finish first.
    fn locate(&self, resource: &Resource, record: Option<&Record>, observed: &Observed) -> Option<Fields> {
        let mut fields = resource.eval(record, &|reference| self.recorded(reference)).known;
        let live = |field: &String, expr: &Expr| {
            resource
                .pinned(field, record)
                .map_or_else(|| expr.eval(&|reference| self.live(reference, observed)), Ok)
        };
        for (field, expr) in resource.locators().filter(|(_, expr)| !matches!(expr, Expr::Value(_))) {
            fields.insert(field, live(field, expr).ok()?);
        }
        Some(fields)
    }

    fn recorded(&self, reference: &Ref) -> Result<Value, Missing> {
        let record = self.records.get(&reference.address).filter(|record| record.phase.is_usable());
        record.and_then(|record| record.output(&reference.output)).ok_or(Missing::Unknown)
    }

    fn live(&self, reference: &Ref, observed: &Observed) -> Result<Value, Missing> {
        let Ref { address, output, .. } = reference;
        let Some(seen) = observed.get(address).filter(|seen| !seen.is_unreadable()) else {
            return self.recorded(reference);
        };
        let record = self.records.get(address);
        let identity = identify(address.kind, record, &seen.objects);
        let adopts = identity.others.len() == 1 && (self.request.adopt || address.kind.kept().is_some());
        let object =
            identity.ours.or(identity.others.first().copied().filter(|_| adopts)).ok_or(Missing::Unknown)?;
        output_of(Some(&object.id), &object.outputs, output).map_or_else(|| self.recorded(reference), Ok)
    }

    /// A provider that the platform serves may be down because of the very step that would mend it,
    /// so its trouble blocks its own resources and fails nothing.
    async fn read(
        &self,
        kind: Kind,
        memo: &Memo,
        probes: &mut Vec<Probe>,
    ) -> Result<Vec<Observation>, Error> {
        if probes.is_empty() {
            return Ok(Vec::new());
        }
        let hosts = self.desired.hosted.get(kind.provider());
        let count = probes.len();
        let unreadable = |block: Block| Ok(vec![Observation::unreadable(block); count]);
        let applied = |host: &Address| self.records.get(host).is_some_and(|record| record.phase.is_usable());
        if let Some(host) = hosts.into_iter().flatten().find(|host| !applied(host)) {
            let reason =
                format!("the platform itself serves {}, and {host} is not applied yet", kind.provider());
            return unreadable(Block::new(
                reason,
                "apply the platform, set the provider's credential, then apply again",
            ));
        }
        match self.drivers.get(kind)?.read(memo, probes).await {
            Ok(seen) if seen.len() == probes.len() => Ok(seen),
            Ok(_) => Err(Error::new(format!("the read of {kind} did not answer for every resource"))),
            Err(error) if hosts.is_some() => unreadable(error.into()),
            Err(error) => Err(error),
        }
    }

    /// From the recorded place of a resource that is to be elsewhere, only our own objects count.
    fn merge(&self, observed: &mut Observed, probe: &Probe, mut seen: Observation) {
        if !probe.declared {
            let others = identify(probe.address.kind, probe.record.as_ref(), &seen.objects).others;
            let others: Vec<_> = others.into_iter().map(|object| object.id.clone()).collect();
            seen.objects.retain(|object| !others.contains(&object.id));
            seen.obstacle.take_if(|obstacle| matches!(obstacle, Obstacle::Unwritable(_)));
        }
        let all = match observed.entry(probe.address.clone()) {
            Entry::Vacant(first) => {
                first.insert(seen);
                return;
            }
            Entry::Occupied(earlier) => earlier.into_mut(),
        };
        all.objects.retain(|known| seen.objects.iter().all(|object| object.id != known.id));
        all.objects.append(&mut seen.objects);
        if all.obstacle.is_none() || matches!(seen.obstacle, Some(Obstacle::Unreadable(_))) {
            all.obstacle = seen.obstacle;
        }
        (all.room, all.takes_over) = (seen.room, seen.takes_over);
        all.outstanding = all.outstanding.take().or(seen.outstanding);
        all.warnings.append(&mut seen.warnings);
        all.warnings.dedup();
    }
}
