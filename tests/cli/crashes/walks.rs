//! Seeded walks: an edit, an apply that is killed or loses a reply, another edit, and so on.
//!
//! A model says which data must survive and which hosts must answer or stay shut. The sandbox visits those
//! hosts at every request. `ORGFORM_WALKS=N` takes more than the usual few, and `FIRST..END` a range of seeds.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::MISHAPS;
use crate::support::sweep::{Moment, quick, try_all};
use crate::support::{Folder, Project};

const STRIDES: usize = 3;
const FILE: &str = "orgs/acme.json";
const HOSTS: [&str; 3] = ["app", "shop", "docs"];

/// A key of the file, with the one that it is renamed from.
#[derive(Clone, Debug)]
struct Key(&'static str, Option<&'static str>);

#[derive(Clone, Debug)]
struct Org {
    app: Key,
    image: u32,
    hosts: BTreeSet<&'static str>,
    access: bool,
    volume: bool,
    database: Option<Key>,
    search: bool,
    record: (&'static str, &'static str),
}

impl Key {
    fn changed(&self, among: [&'static str; 3], renames: bool, random: &mut StdRng) -> Self {
        let others: Vec<_> = among.into_iter().filter(|key| *key != self.0).collect();
        Self(others.choose(random).unwrap(), renames.then_some(self.0))
    }
}

impl Org {
    fn start(variant: usize) -> Self {
        Self {
            app: Key("web", None),
            image: 1,
            hosts: BTreeSet::from(["app", "shop"]),
            access: variant & 1 == 1,
            volume: false,
            database: Some(Key("main", None)),
            search: variant & 2 == 2,
            record: ("A", "192.0.2.1"),
        }
    }

    fn edited(&self, random: &mut StdRng) -> Self {
        let mut org = self.clone();
        let renames = random.random_bool(0.7);
        match random.random_range(0..10) {
            0 | 1 => org.app = org.app.changed(["web", "site", "front"], renames, random),
            2 => org.image += 1,
            3 => {
                let host = *HOSTS[1..].choose(random).unwrap();
                if !org.hosts.remove(host) {
                    org.hosts.insert(host);
                }
            }
            4 => org.access ^= true,
            5 => org.volume ^= true,
            6 => org.database = org.database.map(|key| key.changed(["main", "db", "store"], renames, random)),
            7 => org.database = org.database.xor(Some(Key("main", None))),
            8 => org.search ^= true,
            _ => {
                let records = [("A", "192.0.2.1"), ("A", "192.0.2.2"), ("CNAME", "elsewhere.example")];
                org.record = *records.choose(random).unwrap();
            }
        }
        org
    }

    fn file(&self) -> String {
        let mut env = json!({ "SEARCH_KEY": self.search.then_some("${keys.search.secret}") });
        let mut databases = json!({});
        if let Some(Key(key, old)) = self.database {
            env["DATABASE_URL"] = json!(format!("${{databases.{key}.url}}"));
            databases[key] = json!({ "engine": "postgres", "renamed_from": old });
        }
        let app = json!({
            "renamed_from": self.app.1, "image": format!("acme/web:{}", self.image), "port": 80, "health": "/up",
            "hosts": self.hosts, "env": env, "volumes": self.volume.then(|| json!({ "data": "/data" })),
            "access": self.access.then(|| json!({ "domains": ["acme.example"] })),
        });
        let dns = json!([{ "name": "www", "type": self.record.0, "content": self.record.1 }]);
        json!({ "domain": "acme.example", "dns": dns, "databases": databases, "apps": { self.app.0: app } })
            .to_string()
    }

    /// How many lines of the census start with each word, beyond the platform's own.
    fn counts(&self) -> [(&'static str, usize); 8] {
        let (hosts, database) = (self.hosts.len(), usize::from(self.database.is_some()));
        [
            ("applications ", 1),
            ("databases ", database),
            ("container demo-acme-", 1 + database),
            ("dns ", hosts + 1),
            ("ingress ", hosts),
            ("access app ", if self.access { hosts } else { 0 }),
            ("access policy ", usize::from(self.access)),
            ("key ", usize::from(self.search)),
        ]
    }
}

fn project() -> Project {
    let folder = Folder::fixture("northwind");
    folder.remove("orgs");
    folder.edit("platform.yaml", "name: northwind", "name: demo");
    folder.write(FILE, Org::start(3).file());
    Project::serve(folder, &[])
}

fn counted(census: &[String], start: &str) -> usize {
    census.iter().filter(|line| line.starts_with(start)).count()
}

/// The ids of all databases and volumes.
fn data(project: &Project) -> BTreeSet<String> {
    let list = |path: &str| project.sandbox.get(&format!("/api/v1/{path}")).1;
    let ids = |rows: &Value| {
        let rows = rows.as_array().into_iter().flatten();
        rows.map(|row| row["uuid"].as_str().unwrap().to_owned()).collect::<Vec<_>>()
    };
    let apps = ids(&list("applications"));
    let volumes = apps
        .iter()
        .flat_map(|app| ids(&list(&format!("applications/{app}/storages"))["persistent_storages"]));
    volumes.chain(ids(&list("databases"))).collect()
}

/// The visits whose answer the versions so far decide, each with whether it must succeed or must not.
fn promises(versions: &[Org]) -> Vec<(Value, bool)> {
    let mut all = Vec::new();
    for host in HOSTS {
        let visit = |way: &str, signed_in: bool| json!({ "host": format!("{host}.acme.example"), "way": way, "signed_in": signed_in });
        // An app with a volume stops before its successor starts.
        if versions.iter().all(|org| org.hosts.contains(host) && !org.volume) {
            all.push((visit("dns", true), true));
        }
        let declaring: Vec<&Org> = versions.iter().filter(|org| org.hosts.contains(host)).collect();
        if !declaring.is_empty() && declaring.iter().all(|org| org.access) {
            all.extend([(visit("dns", false), false), (visit("container", false), false)]);
        }
    }
    all
}

struct Walk<'a> {
    project: &'a Project,
    versions: Vec<Org>,
    story: String,
}

impl Walk<'_> {
    fn watching(&mut self, run: impl FnOnce(&Project) -> String) -> Result<(), String> {
        let (sandbox, promises) = (&self.project.sandbox, promises(&self.versions));
        sandbox.clear_requests();
        sandbox.control("watch", promises.iter().map(|(visit, _)| visit.clone()).collect());
        self.story += &run(self.project);
        for ((visit, answers), seen) in promises.iter().zip(sandbox.watched()) {
            let seen: BTreeMap<String, usize> = serde_json::from_value(seen).unwrap();
            if let Some((status, at)) = seen.iter().find(|(status, _)| (*status == "200") != *answers) {
                let writes =
                    sandbox.requests().into_iter().take(*at).filter(|request| request["write"] == true);
                let writes: Vec<String> =
                    writes.map(|it| format!("{} {}", it["method"], it["path"])).collect();
                return Err(format!("{visit} got {status} after {}", writes.join(", ").replace('"', "")));
            }
        }
        Ok(())
    }

    /// Makes one or two edits, or takes the last ones back, and applies them under a mishap.
    fn stride(&mut self, random: &mut StdRng, consents: bool) -> Result<(), String> {
        let last = self.versions.last().unwrap();
        let org = match (self.versions.iter().rev().nth(1), random.random_range(0..4)) {
            (Some(before), 0) => before.clone(),
            (_, 1) => last.edited(random).edited(random),
            _ => last.edited(random),
        };
        self.project.write(FILE, org.file());
        self.story += &format!("\n{org:?}");
        self.versions.push(org);
        let command = if consents { "apply acme --yes --allow-data-loss" } else { "apply acme --yes" };
        let (mishap, skip) = (*MISHAPS.choose(random).unwrap(), random.random_range(0..6));
        self.watching(|project| {
            let hit = mishap.befall(project, command, skip);
            format!("\n  {command}: {mishap:?} at {} {}", hit["method"], hit["path"])
        })
    }

    fn go(&mut self, random: &mut StdRng, bare: &[String]) -> Result<(), String> {
        let project = self.project;
        let database = project.id("acme/coolify.database/main");
        let (mut held, mut has_consented) = (data(project), false);
        for _ in 0..STRIDES {
            let consents = random.random_bool(0.5);
            has_consented |= consents;
            self.stride(random, consents)?;
            let now = data(project);
            if !has_consented && !now.is_superset(&held) {
                return Err("data was lost without consent".to_owned());
            }
            held = now;
        }
        let mut expected = self.versions.last().unwrap().counts();
        let mut outcome = None;
        if random.random_bool(0.2) {
            expected.iter_mut().for_each(|(_, count)| *count = 0);
            outcome = Some(project.run("destroy acme --yes --allow-data-loss"));
        } else {
            self.watching(|project| {
                outcome
                    .insert(project.run("apply acme --yes --allow-data-loss"))
                    .all()
                    .replace('\n', "\n  | ")
            })?;
            let plan = project.run("plan acme");
            if plan.code != 0 || plan.stdout.contains("not delivered") {
                return Err(format!("the last plan is not empty:\n{}", plan.all()));
            }
            // Consent covers only what a plan shows, and no plan may show the loss of what was only renamed.
            let keys = self.versions.iter().map(|org| org.database.as_ref().map(|key| (key.0, key.1)));
            let mut keys: Vec<_> = keys.collect();
            keys.dedup();
            if matches!(keys[..], [_] | [_, Some((_, Some("main")))]) && !data(project).contains(&database) {
                return Err("a database that was only renamed is gone".to_owned());
            }
        }
        if let Some(run) = outcome.filter(|run| run.code != 0) {
            return Err(format!("the last run exited {}:\n{}", run.code, run.all()));
        }
        let census = project.sandbox.census();
        let is_wrong =
            |(start, count): &(&str, usize)| counted(&census, start) != counted(bare, start) + count;
        match expected.into_iter().find(is_wrong) {
            Some((start, count)) => Err(format!("there are not {count} of `{start}` in {census:?}")),
            None if census.iter().any(|line| line.ends_with("held by []")) => {
                Err(format!("a stray key in {census:?}"))
            }
            None => Ok(()),
        }
    }
}

#[test]
fn edits_between_kills_lose_nothing_open_nothing_and_take_no_host_down() {
    let asked = std::env::var("ORGFORM_WALKS").unwrap_or("8".to_owned());
    let (first, end) = asked.split_once("..").unwrap_or(("0", &asked));
    let base = quick(project());
    base.run("apply platform --yes").exits(0);
    let bare = base.sandbox.census();
    let start = |variant| {
        base.write(FILE, Org::start(variant).file());
        base.run("apply acme --yes").exits(0);
        Moment::of(&base)
    };
    let starts = [0, 1, 2, 3].map(start);
    let seeds: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).collect();
    try_all("walks", seeds, project, |project, seed| {
        let random = &mut StdRng::seed_from_u64(seed);
        let variant = random.random_range(0..starts.len());
        starts[variant].restore(project);
        let mut walk = Walk { project, versions: vec![Org::start(variant)], story: String::new() };
        walk.go(random, &bare)
            .map_err(|wrong| format!("seed {seed}: {wrong}\nfrom {:?}{}", walk.versions[0], walk.story))
    });
}
