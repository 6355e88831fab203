//! The table against real accounts, for someone who sets ORGFORM_LIVE. Without it, the same code runs
//! against a sandbox that the binary takes for real accounts.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::json;

use super::{Row, Scenario, Stage, TABLES, nothing};
use crate::support::cloudflare::{ACCOUNT, BARE};
use crate::support::throwaway::{
    ACCOUNT_ID, Accounts, DOMAIN, FOLDER, NotRun, OPT_IN, PREFIX, SECOND_DOMAIN, SERVER, Throwaway,
};
use crate::support::{Folder, Project, Run, Sandbox};

/// A zone and the proxy's setting may be there before, and stay. The other two are left out of the files.
const UNCOMPARED: &[&str] =
    &["/cloudflare.zone/", "/coolify.proxy/", "/coolify.verify/", "/aws.secret_watch/"];
const NEVER: &[(&str, &str)] = &[
    ("/aws.build/", "it would push to repositories that are not the test's own"),
    ("/aws.organization_feature/", "it would change the whole organization"),
    ("/aws.bootstrap/", "the CDKToolkit stack is shared, and is never deleted"),
    ("/cloudflare.zone_setting/", "a zone would keep the setting"),
    ("/zitadel.smtp/", "it would carry the whole instance's mail"),
    ("/issuer.", "its issuer exists only in the sandbox"),
    ("/orgform.protection/", "it reaches no vendor"),
];

enum Stop {
    NotRun(String),
    Failed,
}

fn attempt(work: impl FnOnce()) -> Result<(), Stop> {
    catch_unwind(AssertUnwindSafe(work))
        .map_err(|panic| panic.downcast::<NotRun>().map_or(Stop::Failed, |reason| Stop::NotRun(reason.0)))
}

struct Tour {
    accounts: Accounts,
    lines: Vec<String>,
}

impl Tour {
    /// Starts by destroying whatever a killed run has left.
    fn start(accounts: Accounts) -> Self {
        let mut tour = Self { accounts, lines: Vec::new() };
        std::fs::create_dir_all(tour.accounts.folder()).unwrap();
        for entry in std::fs::read_dir(tour.accounts.folder()).unwrap().map(Result::unwrap) {
            if entry.file_name().to_string_lossy().starts_with(PREFIX) {
                tour.accounts.clean_up(&entry.path()).unwrap_or_else(|error| panic!("{error}"));
                tour.note("an earlier run", "cleaned up");
            }
        }
        tour
    }

    fn note(&mut self, what: &str, result: &str) {
        println!("{what}: {result}");
        self.lines.push(format!("{what}: {result}"));
    }

    fn obstacle(&self, name: &str, scenario: &Scenario) -> Option<String> {
        let steps = || scenario.stages.iter().flat_map(|stage| stage.steps);
        if let Some((_, why)) = NEVER.iter().find(|(kind, _)| steps().any(|step| step.contains(kind))) {
            return Some((*why).to_owned());
        }
        if self.accounts.get("ORGFORM_LIVE_ONLY").is_some_and(|only| !only.split(',').any(|it| it == name)) {
            return Some("ORGFORM_LIVE_ONLY leaves it out".to_owned());
        }
        let vendors = steps().filter_map(|step| step.split('/').nth(1)?.split('.').next());
        let mut missing =
            vendors.filter(|it| *it != "orgform" && !self.accounts.vendors().any(|chosen| chosen == *it));
        missing.next().map(|vendor| format!("{OPT_IN} does not list {vendor}"))
    }

    fn run(&mut self, name: &str, scenario: &Scenario) {
        if let Some(why) = self.obstacle(name, scenario) {
            return self.note(name, &format!("not run, since {why}"));
        }
        let folder = self.stages(name, scenario);
        if let Err(error) = self.accounts.clean_up(&folder) {
            self.note(name, &format!("FAILED: {error}"));
        }
    }

    /// Gives the folder that is to be cleaned up.
    fn stages(&mut self, name: &str, scenario: &Scenario) -> std::path::PathBuf {
        let mut project = Project::new(scenario.files);
        let live = project.sandbox.live.insert(Throwaway::new(&self.accounts));
        let folder = live.folder.clone();
        let mut stopped = None;
        for (number, stage) in scenario.stages.iter().enumerate() {
            let result = match stopped {
                Some(earlier) => format!("not run, since it builds on stage {earlier}"),
                None => one_stage(&project, stage, number == 0).unwrap_or_else(|stop| {
                    stopped = Some(number);
                    describe(&stop)
                }),
            };
            self.note(&format!("{name}, stage {number} ({:?})", stage.row), &result);
        }
        folder
    }
}

fn describe(stop: &Stop) -> String {
    match stop {
        Stop::NotRun(why) => format!("not run, since {why}"),
        Stop::Failed => "FAILED".to_owned(),
    }
}

/// An error means that later stages cannot build on this one.
fn one_stage(project: &Project, stage: &Stage, first: bool) -> Result<String, Stop> {
    let live = project.sandbox.live.as_ref().unwrap();
    match attempt(|| (stage.act)(project)) {
        // An apply undoes the part of the drift that was made, and so leaves what the next stage expects.
        Err(stop @ Stop::NotRun(_)) if stage.row == Row::Drift => {
            return attempt(|| drop(project.converge())).map(|()| describe(&stop));
        }
        acted => acted?,
    }
    attempt(|| {
        if first && stage.steps.iter().any(|step| step.contains("/cloudflare.zone/")) {
            assert_zones_are_spare(project, &live.accounts);
        }
        live.take_files(project);
        let compared = |steps: Vec<String>| -> BTreeSet<String> {
            let steps = steps.iter().filter(|step| !UNCOMPARED.iter().any(|kind| step.contains(kind)));
            // A network's address ends in the real server's name.
            steps.map(|step| step.split("/server.").next().unwrap().to_owned()).collect()
        };
        let plan = project.run("plan --exit-zero --format json").exits(0);
        assert_eq!(
            compared(plan.steps()),
            compared(stage.steps.iter().map(|step| step.to_string()).collect())
        );
        assert_eq!(project.converge().steps(), plan.steps());
    })?;
    Ok(match attempt(|| (stage.check)(project)) {
        Ok(()) => "passed".to_owned(),
        Err(stop) => format!("applied; its check of the vendor's side: {}", describe(&stop)),
    })
}

/// The scenarios put records at a zone's apex and rewrite its rate limits.
fn assert_zones_are_spare(project: &Project, accounts: &Accounts) {
    for (written, variable) in [("acme.example", DOMAIN), ("acme.test", SECOND_DOMAIN)] {
        if accounts.get(variable).is_some() {
            let cloudflare = project.cloudflare();
            let status = cloudflare.each(&format!("zones?name={written}"), "status");
            assert_eq!(status, ["active"], "{variable} must be an active zone");
            assert_eq!(cloudflare.records(written), [""; 0], "{variable} must be a zone without records");
        }
    }
}

/// A sandbox with what a person's accounts would hold, under other names than the scenarios use.
struct Rehearsal {
    sandbox: Sandbox,
    runs: Folder,
}

const OTHER_ACCOUNT: &str = "fedcba9876543210fedcba9876543210";

impl Rehearsal {
    fn new() -> Self {
        let project = Folder::new(&[("platform.yaml", &BARE.replace(ACCOUNT, OTHER_ACCOUNT))]);
        let sandbox = Sandbox::start_with(Some(project.path()), &[]);
        sandbox.control(
            "seed",
            json!({"servers": ["box one", "other"], "s3_storages": ["vault"], "mail_provider": true}),
        );
        let zone = json!({"name": "spare.example", "account": {"id": OTHER_ACCOUNT}});
        assert_eq!(sandbox.post("/client/v4/zones", zone).0, 200);
        Self { sandbox, runs: Folder::new(&[]) }
    }

    fn variables(&self) -> Vec<(String, String)> {
        let url = self.sandbox.url();
        let variables = [
            (OPT_IN, "cloudflare,coolify,zitadel,aws"),
            (FOLDER, self.runs.path().to_str().unwrap()),
            (DOMAIN, "spare.example"),
            (ACCOUNT_ID, OTHER_ACCOUNT),
            (SERVER, "box one"),
            ("ORGFORM_LIVE_SECOND_SERVER", "other"),
            ("ORGFORM_LIVE_STORAGE", "vault"),
            ("CLOUDFLARE_BASE_URL", &format!("{url}/client/v4")),
            ("COOLIFY_URL", url),
            ("ZITADEL_URL", url),
            ("AWS_ENDPOINT_URL", url),
        ];
        let credentials = [
            "CLOUDFLARE_API_TOKEN",
            "COOLIFY_TOKEN",
            "ZITADEL_TOKEN",
            "AWS_ACCESS_KEY_ID",
            "AWS_SECRET_ACCESS_KEY",
        ];
        let all = variables.into_iter().chain(credentials.map(|name| (name, "dummy-credential")));
        all.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    fn tour(&self) -> Tour {
        Tour::start(Accounts::new(self.variables()).unwrap())
    }

    /// Taken from a copy, since a census looks in the usual account.
    fn census(&self) -> Vec<String> {
        let world = self.sandbox.snapshot().to_string().replace(OTHER_ACCOUNT, ACCOUNT);
        let copy = Sandbox::start();
        copy.restore(&serde_json::from_str(&world).unwrap());
        copy.census()
    }

    #[track_caller]
    fn assert_clean(&self) {
        assert_eq!(self.census(), ["zone spare.example"]);
        assert_eq!(std::fs::read_dir(self.runs.path()).unwrap().count(), 0);
    }
}

#[test]
fn the_table_runs_outside_sandbox_mode() {
    let rehearsal = std::env::var_os(OPT_IN).is_none().then(Rehearsal::new);
    let variables = rehearsal.as_ref().map_or_else(|| std::env::vars().collect(), Rehearsal::variables);
    let mut tour = Tour::start(Accounts::new(variables).unwrap_or_else(|error| panic!("{error}")));
    for (name, scenario) in TABLES.iter().copied().flatten() {
        tour.run(name, scenario);
    }
    let report = tour.lines.join("\n");
    assert!(!report.contains("FAILED"), "{report}");
    if let Some(rehearsal) = rehearsal {
        rehearsal.assert_clean();
        let sent = serde_json::to_string(&rehearsal.sandbox.writes()).unwrap();
        assert!(sent.contains(PREFIX) && !sent.contains("demo-") && !sent.contains("acme.example"));
        insta::assert_snapshot!(report);
    }
}

#[test]
fn it_refuses_to_start_without_each_url() {
    let rehearsal = Rehearsal::new();
    for name in [OPT_IN, "CLOUDFLARE_BASE_URL", "COOLIFY_URL", "ZITADEL_URL", "AWS_ENDPOINT_URL"] {
        let refusal = Accounts::new(rehearsal.variables().into_iter().filter(|(other, _)| other != name));
        assert!(refusal.err().unwrap().starts_with(&format!("{name} is not set")));
    }
}

const fn stage(row: Row, act: fn(&Project), steps: &'static [&'static str]) -> Stage {
    Stage { row, act, steps, check: nothing }
}

const GOES_WRONG: Scenario = Scenario {
    files: &[("platform.yaml", BARE), ("orgs/acme.yaml", "buckets: { files: {} }")],
    stages: &[
        stage(Row::Create, nothing, &["create acme/cloudflare.bucket/files"]),
        stage(
            Row::Drift,
            |project| drop(project.cloudflare().call("DELETE", "r2/buckets/theirs", json!(null))),
            &[],
        ),
        stage(Row::Change, |project| project.write("orgs/acme.yaml", "buckets: ["), &[]),
        stage(Row::Delete, nothing, &[]),
    ],
};

#[test]
fn it_cleans_up_after_a_failed_stage_and_after_a_kill() {
    let rehearsal = Rehearsal::new();
    let mut tour = rehearsal.tour();
    tour.run("wrong", &GOES_WRONG);
    insta::assert_snapshot!(tour.lines.join("\n"), @r"
    wrong, stage 0 (Create): passed
    wrong, stage 1 (Drift): not run, since it would write to /accounts/fedcba9876543210fedcba9876543210/r2/buckets/theirs, which the throwaway platform did not make
    wrong, stage 2 (Change): FAILED
    wrong, stage 3 (Delete): not run, since it builds on stage 2
    ");
    rehearsal.assert_clean();

    let left = tour.stages("killed", &Scenario { stages: &GOES_WRONG.stages[..1], ..GOES_WRONG });
    Run::from(tour.accounts.command(&left, "state list").output().unwrap()).says("cloudflare.bucket/files");
    assert_eq!(rehearsal.census().len(), 2);
    assert_eq!(rehearsal.tour().lines, ["an earlier run: cleaned up"]);
    rehearsal.assert_clean();
}
