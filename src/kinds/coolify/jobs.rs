//! Jobs: commands that run once for each distinct code and command, in a container of their own.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::checks::check_image;
use super::databases::Engine;
use super::deployment::placed;
use super::order::predecessors;
use super::servers::server_name;
use super::{DEPLOY, apps, stored, variables};
use crate::declaration::prelude::*;
use crate::kinds::coolify::{
    APP, App, AppKind, BACKUP, DATABASE, IN_PROJECT, InProject, LOGIN, NAMED, Named, ON_SERVER, OnServer,
    pin_of,
};
use crate::kinds::expand::{Consumer, Cx};
use crate::model::{
    self, Address, Diagnostic, Docs, Each, Expr, Image, Notes, Record, Releasable, Resource, Role, Stored,
    Values, Writes, kind,
};

records! {
    pub struct Job {
        /// The key of the app whose code and variables the job gets, instead of an `image`.
        pub app: Option<Located<String>>,
        /// The image to run the command in, instead of an `app`.
        pub image: Option<Text>,
        /// What `sh` is to run.
        pub command: Text,
        /// Variables, which win over the app's.
        #[schemars(extend("type" = ["object", "array"]))]
        pub env: BTreeMap<String, Text> where EnvName,
        /// Keys of `databases` to dump first. The command runs only if each dump succeeds.
        pub backup: Vec<Located<String>>,
        /// How long the command may take. Default: `10m`.
        pub timeout: Option<Located<Duration>>,
        /// What must work first, such as `jobs.migrate` or `services.queue`.
        pub after: Vec<Located<String>>,
        /// The name of a Coolify server, if not the default one. Only with `image`.
        pub server: Option<Located<String>>,
    }
}

impl Rules for Job {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("app", "image");
        fields.needs("server", "image");
        fields.not_left_empty("backup", "the keys of databases");
    }

    fn check_values(&mut self, cx: &mut Context) {
        check_image(self.image.as_ref(), cx);
        if self.command.outline().trim().is_empty() {
            cx.error(&self.command.span, "the command is empty", "say what the job is to run");
        }
        if let Some(timeout) = self.timeout.as_ref().filter(|timeout| timeout.value > LONGEST) {
            cx.error(&timeout.span, "`timeout` can be 10 hours at most", "split the work into several jobs");
        }
    }
}

const USUAL: Duration = Duration::from_secs(10 * 60);
const LONGEST: Duration = Duration::from_secs(10 * 60 * 60);

kind! {
    pub const JOB: JobKind = "coolify.job" {
        docs: Docs {
            summary: "A command that runs once for each distinct code and command, in a container of its own",
            example: "migrate",
            permissions: DEPLOY,
        },
        role: Role::Job,
        writes: Writes::UNIQUE,
        release: &JOB,
    }
    shares NAMED: Named { name => [Uncompared], }
    shares ON_SERVER: OnServer { server => [Uncompared], }
    shares IN_PROJECT: InProject { project => [Uncompared], network => [Uncompared], }
    shares APP: AppKind { image => [Code], pin => [Code], git_ref => [Code], commit => [Code], }
    fields {
        command: String,
        /// The ids of the databases that its variables lead to.
        databases: Vec<String>,
        env: Each<String> = "env." => [Uncompared],
        build_env: Each<String> = "build_env." => [Uncompared],
        /// The ids of the databases to dump first.
        backup: Vec<String> => [Uncompared],
        /// In seconds.
        timeout: u64 => [Uncompared],
        stopped: bool => [Stops, Uncompared],
    }
    notes {
        /// The runs that ended well, oldest first.
        runs: Stored<Vec<JobRun>>,
        /// The code of the last attempt.
        attempted: String,
        /// Its container may exist.
        has_container: bool,
    }
}

/// What one run was of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobRun {
    /// The image as it is declared, or the commit.
    pub code: String,
    digest: Option<String>,
    command: String,
    databases: BTreeSet<String>,
    pub at: Timestamp,
}

impl JobRun {
    pub fn of(fields: &Values<JobKind>, at: Timestamp) -> Self {
        let code = fields.get(APP.image).or(fields.get(APP.commit)).unwrap_or_default();
        let digest = Image::parse(pin_of(&fields.part()).unwrap_or(code)).digest;
        // State holds the command itself among the fields, so a digest is enough here.
        let command = model::sha256_hex(fields.get(JOB.command).unwrap_or_default());
        Self {
            code: code.to_owned(),
            digest,
            command,
            databases: fields.list(JOB.databases).into_iter().collect(),
            at,
        }
    }

    /// A database that was added or dropped calls for no new run, but one that took another's place is empty.
    pub fn repeats(&self, other: &Self) -> bool {
        let same_code =
            self.digest.as_ref().zip(other.digest.as_ref()).map_or(self.code == other.code, |(a, b)| a == b);
        let same_data =
            self.databases.is_subset(&other.databases) || other.databases.is_subset(&self.databases);
        same_code && same_data && self.command == other.command
    }

    pub fn follow(&mut self, database: &str, copy: &str) {
        if self.databases.remove(database) {
            self.databases.insert(copy.to_owned());
        }
    }

    pub fn all(notes: &Notes<JobKind>) -> Vec<Self> {
        notes.get(JOB.runs).unwrap_or_default()
    }
}

impl Releasable for JobKind {
    fn has_run(&self, fields: &model::Fields, record: &Record) -> bool {
        let wanted = JobRun::of(&Values::of(fields), record.written_at);
        JobRun::all(&Notes::of(&record.notes)).iter().any(|run| run.repeats(&wanted))
    }

    fn last_run(&self, record: &Record) -> Option<Timestamp> {
        JobRun::all(&Notes::of(&record.notes)).last().map(|run| run.at)
    }
}

pub fn resources<'a>(cx: &mut Cx<'_, 'a>, key: &str, job: &Entry<Job>) {
    let app = job.app.as_ref().and_then(|name| Some((name.as_str(), app_named(cx, name)?)));
    let server = app.map_or(job.server.as_ref(), |(_, app)| app.server.as_ref());
    let (mut resource, _) = placed(cx, &JOB, "jobs", key, job, server);
    let code = Resource::blank(resource.address.clone(), &resource.declared, &job.span);
    let consumer = match app {
        Some((key, app)) => apps::consumer(cx, key, app),
        None => Consumer { server: server_name(cx, server), ..Consumer::new("jobs", key, job) },
    };
    // The app reports the faults of its own fields.
    if let Some((_, app)) = app {
        resource = resource.with_fields_of(cx.quietly(|cx| apps::code(cx, code, app)));
        for (family, variables) in [(JOB.env, &app.env), (JOB.build_env, &app.build_env)] {
            for (name, text) in variables {
                resource.set(family.at(name), cx.quietly(|cx| cx.secret_text(text, &consumer)));
            }
        }
    } else if let Some(image) = &job.image {
        resource = resource.with_fields_of(apps::image_code(cx, code, image));
    }
    for (name, text) in &job.env {
        let value = cx.secret_text(text, &consumer);
        variables::check(cx, name, text, &value, false);
        resource.set(JOB.env.at(name), value);
    }
    let command = cx.plain_text(&job.command, Some(&consumer));
    let command = command.constant().map_or(command, |text| stored(&text.expose_text()).into());
    variables::check(cx, "`command`", &job.command, &command, false);

    let (databases, dumped) = (databases_used(cx, &resource), dumped(cx, job));
    let ids = |all: &[Address]| (!all.is_empty()).then(|| Vec::from_iter(all.iter().map(Address::id)));
    let resource = resource
        .field(JOB.command, command)
        .optional(JOB.databases, ids(&databases))
        .optional(JOB.backup, ids(&dumped))
        .field(JOB.timeout, job.timeout.as_deref().unwrap_or(&USUAL).as_secs())
        .optional(JOB.stopped, cx.scope.stopped())
        .after(dumped.iter().map(|database| cx.address(&BACKUP, &database.name)))
        .after(predecessors(cx, &job.after));
    cx.add(resource);
}

fn app_named<'a>(cx: &mut Cx<'_, 'a>, name: &Located<String>) -> Option<&'a Entry<App>> {
    let Some(app) = cx.scope.apps.get(name.as_str()) else {
        if !cx.scope.is_broken(&format!("apps.{name}")) {
            let error = Diagnostic::error(format!("there is no app `{name}`")).at(&name.span);
            cx.report(error.hint("name a key of `apps`").suggest(name, cx.scope.apps.keys()));
        }
        return None;
    };
    let is_pinned = |commit: &Text| commit.outline().trim() != "HEAD";
    if app
        .git
        .as_ref()
        .is_some_and(|git| !git.commit.as_ref().is_some_and(is_pinned) || git.auto_deploy == Some(true))
    {
        cx.error(
            &name.span,
            format!("`{name}` follows a branch, so a push could deploy code that this job has not run in"),
            "give the app a `git.commit`, such as `${vars.commit}`, and no `auto_deploy`",
        );
    }
    Some(app)
}

/// A cache has no schema, so a new one calls for no new run.
fn databases_used(cx: &Cx<'_, '_>, job: &Resource<JobKind>) -> Vec<Address> {
    let used = job.fields.values().flat_map(Expr::refs).map(|reference| &reference.address);
    let used = used.filter(|used| used.kind.is(&DATABASE) || used.kind.is(&LOGIN));
    let has_schema = |used: &&Address| {
        let scope = if used.scope == cx.scope.name { cx.scope } else { cx.home };
        scope.databases.get(&used.name).is_some_and(|database| *database.engine != Engine::Redis)
    };
    let all: BTreeSet<_> =
        used.filter(has_schema).map(|it| Address::new(&it.scope, &DATABASE, &it.name)).collect();
    Vec::from_iter(all)
}

fn dumped(cx: &mut Cx<'_, '_>, job: &Job) -> Vec<Address> {
    let (scope, mut all) = (cx.scope, Vec::new());
    for name in job.backup.iter().filter(|name| !scope.is_broken(&format!("databases.{name}"))) {
        let error = |message: String| Diagnostic::error(message).at(&name.span);
        match scope.databases.get(name.as_str()) {
            Some(database) if database.is_backed_up() => {
                all.push(cx.address(&DATABASE, name.as_str()).into())
            }
            Some(_) => cx.report(
                error(format!("`{name}` has no backups")).hint("give it a `backup`, or leave it out"),
            ),
            None => cx.report(
                error(format!("there is no database `{name}`"))
                    .hint("name a key of `databases`")
                    .suggest(name, scope.databases.keys()),
            ),
        }
    }
    all
}
