//! The stages of one scope's move, as resources, and their place among the scope's others.

use std::collections::BTreeSet;

use super::copies::{self, OldCopy, stage};
use crate::kinds::coolify::{
    APP, AppKind, BACKUP, BackupKind, DATABASE, DEPLOYMENT, IN_PROJECT, JOB, MOVE, MoveKind, NAMED, NETWORK,
    NO_PORT, ON_SERVER, VERIFY, VerifyKind, deployment_of,
};
use crate::model::{Address, At, Desired, Expr, Records, Resource, Role, ScopeName, Span, Values};

const VERIFY_SECONDS: u64 = 120;

pub struct Stages<'a> {
    pub scope: &'a ScopeName,
    /// Those that are not yet set aside.
    pub copies: Vec<&'a OldCopy>,
    pub records: &'a Records,
    pub desired: &'a mut Desired,
}

impl Stages<'_> {
    /// `pointers` are the records of the hosts that change tunnels.
    pub fn add(mut self, pointers: &BTreeSet<Address>) {
        for copy in &self.copies {
            if let Some(resource) = self.desired.resources.get_mut(&copy.origin) {
                let others = self.copies.iter().filter(|other| other.origin == copy.origin);
                let ids = Vec::from_iter(others.map(|other| other.id.as_str()));
                resource.fields.insert(NAMED.besides.name().to_owned(), ids.into());
            }
        }
        let mut leave = self.leave().after(pointers.iter().cloned());
        let deployments =
            self.own(|it| it.address.kind.is(&DEPLOYMENT) && self.moves(it.edges.parent.as_ref()));
        if self.copies.iter().all(|copy| copy.destination.is_none()) {
            return self.insert(leave.after(deployments));
        }
        let checks = self.own(|it| it.address.kind.is(&VERIFY) && self.moves(it.edges.parent.as_ref()));
        let checks = Vec::from_iter(checks.iter().filter_map(|check| self.verification(check)));
        let jobs = self.own(|it| it.address.kind.is(&JOB));
        let switch = self.stage("switch", "from here on, the move cannot be taken back");
        let switch =
            switch.after(deployments.iter().chain(&jobs).chain(checks.iter().map(|it| &it.address)).cloned());
        self.put_after(pointers, &switch.address);
        leave = leave.after([switch.address.clone()]);
        self.keep_runs(&jobs);
        let (data, last) = (self.data(), leave.address.clone());
        let switch = switch.after(data.iter().map(|data| data.address.clone()));
        checks.into_iter().chain([switch, leave]).for_each(|stage| self.insert(stage));
        if let Some(data) = data {
            self.put_after(&(&deployments | &jobs), &data.address);
            let ready = self.all_that_can_come_first(&data.address, &last);
            self.insert(data.after(ready));
        }
    }

    fn own(&self, test: impl Fn(&Resource) -> bool) -> BTreeSet<Address> {
        let all = self.desired.resources.values().filter(|it| it.address.scope == *self.scope && test(it));
        all.map(|it| it.address.clone()).collect()
    }

    fn moves(&self, address: Option<&Address>) -> bool {
        self.copies.iter().any(|copy| Some(&copy.origin) == address)
    }

    fn insert(&mut self, stage: Resource<MoveKind>) {
        self.desired.resources.insert(stage.address.clone(), stage.untyped());
    }

    fn put_after(&mut self, later: &BTreeSet<Address>, first: &Address) {
        for resource in self.desired.resources.values_mut().filter(|it| later.contains(&it.address)) {
            resource.edges.after.insert(first.clone());
        }
    }

    fn stage(&self, name: &str, what: &str) -> Resource<MoveKind> {
        Resource::new(At::new(self.scope, &MOVE, name), "server", &Span::default()).field(MOVE.what, what)
    }

    /// `None` where nothing must stop, so that the old server answers until the switch.
    fn data(&self) -> Option<Resource<MoveKind>> {
        let moving = || self.copies.iter().filter(|copy| copy.destination.is_some());
        // A database's address can reach an app in ways that no edge shows, so any app may be a writer.
        let moves_a_database = moving().any(|copy| copy.origin.kind.is(&DATABASE));
        let is_writer =
            |copy: &&&OldCopy| !copy.origin.kind.is(&DATABASE) && (copy.holds_data || moves_a_database);
        let mut writers =
            Vec::from_iter(moving().filter(is_writer).map(|copy| (copy.entry(), copy.id.clone())));
        // What leaves the files in the same edit runs until its successor does.
        let is_departed = |it: &Address| it.scope == *self.scope && !self.desired.resources.contains_key(it);
        let can_write =
            |it: &Address| moves_a_database && copies::section(it).is_some() && !it.kind.is(&DATABASE);
        let departed = self.records.iter().filter(|(it, _)| is_departed(it) && can_write(it));
        writers.extend(
            departed.filter_map(|(it, record)| Some((copies::entry(it), record.id.as_ref()?.to_string()))),
        );
        let carried = Vec::from_iter(moving().filter(|copy| copy.is_carried));
        let phrase = |verb: &str, entries: Vec<String>| {
            (!entries.is_empty()).then(|| format!("{verb} {}", entries.join(", ")))
        };
        let empty = moving().filter(|copy| copy.holds_data && !copy.is_carried);
        let phrases = [
            phrase("stops", writers.iter().map(|(entry, _)| entry.clone()).collect()),
            phrase("copies", carried.iter().map(|copy| copy.entry()).collect()),
            phrase("carries no data of", empty.map(|copy| copy.entry()).collect()),
        ];
        let what = Vec::from_iter(phrases.into_iter().flatten()).join("; ");
        let mut data = Some(self.stage("data", &what)).filter(|_| !what.is_empty())?;
        writers.into_iter().for_each(|(entry, id)| data.set(MOVE.stop.at(entry), id));
        for copy in carried {
            let (key, origin) = (&copy.origin.name, &copy.origin);
            let schedule = copy.part(self.records, &Address::new(self.scope, &BACKUP, key));
            let schedule = schedule.map(|it| Values::<BackupKind>::of(&it.fields)).unwrap_or_default();
            let parts = self.own(|it| {
                it.edges.parent.as_ref() == Some(origin) && it.address.kind.role != Role::Deployment
            });
            let project =
                self.desired.resources.get(origin).and_then(|it| it.field_of(&DATABASE, IN_PROJECT.project));
            data = (data.after(parts).after([origin.clone()]))
                .field(IN_PROJECT.project, project.cloned())
                .field(MOVE.copy.at(key), &copy.id)
                .field(MOVE.into.at(key), origin.id())
                .field(MOVE.through.at(key), schedule.get(BACKUP.storage));
        }
        Some(data)
    }

    /// All that the move needs and that can do without its data. A fault in any of that is then met before
    /// anything stops.
    fn all_that_can_come_first(&self, data: &Address, last: &Address) -> BTreeSet<Address> {
        let needs =
            |address: &Address| self.desired.resources.get(address).into_iter().flat_map(|it| it.edges.all());
        let (mut needed, mut pending) = (BTreeSet::new(), vec![last]);
        while let Some(address) = pending.pop() {
            let resource = self.desired.resources.get(address).filter(|_| address.scope == *self.scope);
            let awaited = |it: &&Address| resource.is_some_and(|resource| !resource.outlived_by.contains(it));
            pending.extend(needs(address).filter(awaited).filter(|it| needed.insert(*it)));
        }
        let mut later = BTreeSet::from([data]);
        while let Some(next) =
            needed.iter().find(|it| !later.contains(*it) && needs(it).any(|it| later.contains(it)))
        {
            later.insert(next);
        }
        needed
            .difference(&later)
            .filter(|it| self.desired.resources.contains_key(it))
            .map(|it| (*it).clone())
            .collect()
    }

    /// A job that has run on the old database need not run on its copy.
    fn keep_runs(&mut self, jobs: &BTreeSet<Address>) {
        for job in self.desired.resources.values_mut().filter(|it| jobs.contains(&it.address)) {
            let Some(Expr::List(databases)) = job.fields.get_mut(JOB.databases.name()) else { continue };
            for database in databases {
                let is_it = |copy: &&&OldCopy| {
                    copy.is_carried && database.refs().iter().any(|it| it.address == copy.origin)
                };
                if let Some(copy) = self.copies.iter().find(is_it) {
                    *database = copy.id.as_str().into();
                }
            }
        }
    }

    fn verification(&self, check: &Address) -> Option<Resource<MoveKind>> {
        let check = self.desired.resources.get(check)?;
        let app = self.desired.resources.get(check.edges.parent.as_ref()?)?;
        let (asked, own) = (check.constants::<VerifyKind>(), app.constants::<AppKind>());
        let public = asked.get(VERIFY.url)?.strip_prefix("https://")?;
        let (host, path) = public.split_at(public.find('/')?);
        let url = format!("http://{}:{}{path}", own.get(APP.alias)?, own.get(APP.port).unwrap_or(NO_PORT));
        let key = &app.address.name;
        let mut stage = self
            .stage(&format!("verify.{key}"), &format!("fetches {path} from apps.{key} on the new server"))
            .after([deployment_of(self.scope, "apps", key)])
            .field(MOVE.url, url)
            .field(MOVE.host, host)
            .field(MOVE.contains, check.field_of(&VERIFY, VERIFY.contains).cloned())
            .field(MOVE.timeout, asked.get(VERIFY.timeout).unwrap_or(VERIFY_SECONDS))
            .field(ON_SERVER.server, own.get(ON_SERVER.server));
        for field in [IN_PROJECT.project, IN_PROJECT.network] {
            stage.set(field, app.field_of(&APP, field).cloned());
        }
        Some(stage)
    }

    fn leave(&self) -> Resource<MoveKind> {
        let phrase = |keeps: bool, verb: &str| {
            let chosen = self.copies.iter().filter(|copy| copy.holds_data == keeps);
            let entries = Vec::from_iter(chosen.map(|copy| format!("{} on `{}`", copy.entry(), copy.server)));
            (!entries.is_empty()).then(|| format!("{verb} {}", entries.join(", ")))
        };
        let what =
            Vec::from_iter([phrase(false, "deletes"), phrase(true, "keeps, stopped,")].into_iter().flatten());
        let mut leave = self.stage("leave", &what.join("; "));
        for copy in &self.copies {
            let family = if copy.holds_data { MOVE.keep } else { MOVE.delete };
            leave.set(family.at(&copy.address.name), &copy.id);
        }
        // The old network is deleted only once nothing is on it.
        let networks = self.records.keys().filter(|it| it.scope == *self.scope && it.kind.is(&NETWORK));
        leave.outlived_by.extend(networks.filter(|it| !self.desired.resources.contains_key(it)).cloned());
        leave
    }
}

/// Whether the hosts may lead to the new server, where visitors may since have written.
pub fn is_past_return(records: &Records, scope: &ScopeName) -> bool {
    records.contains_key(&stage(scope, "switch"))
}
