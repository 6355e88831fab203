//! A database and its backup schedule.

use super::checks::check_image;
use super::deployment::placed;
use super::placement::{look_up, reach, with_limits};
use super::{WRITE, stores};
use crate::declaration::prelude::*;
use crate::kinds::coolify::{IN_PROJECT, InProject, Limited, Limits, NAMED, Named, ON_SERVER, OnServer};
use crate::kinds::expand::Cx;
use crate::model::{Docs, End, Secret, Takeover, Writes, kind};

choices! {
    pub enum Engine: "a database engine" {
        Postgres = "postgres" | "postgresql", Redis = "redis", Mysql = "mysql", Mariadb = "mariadb", Mongodb = "mongodb" | "mongo",
    }
}

records! {
    pub struct Database {
        /// The kind of database.
        pub engine: Located<Engine>,
        /// An image other than Coolify's default for the engine.
        pub image: Option<Text>,
        /// The name of a Coolify server, if not the default one.
        pub server: Option<Located<String>>,
        /// Bounds on memory and CPU.
        pub limits: Option<Limits>,
        /// Scheduled backups. Not for Redis.
        pub backup: Option<Backup>,
        /// Adds a second login that can read and write rows but not change the schema. Postgres only.
        pub runtime_role: bool,
    }

    pub struct Backup with span {
        /// A cron expression, or a word such as `daily`.
        pub schedule: Located<Schedule>,
        /// The name of an S3 storage in Coolify. Without one, backups stay on the server.
        pub storage: Option<Located<String>>,
        /// How many days a backup is kept.
        pub keep_days: Option<Located<u32>> [0..=36_500],
    }
}

impl Rules for Database {
    fn check_fields(fields: &mut Fields) {
        fields.not_left_empty("backup", "`schedule`");
    }

    fn check_values(&mut self, cx: &mut Context) {
        check_image(self.image.as_ref(), cx);
        let (engine, image) = (self.engine.as_str(), self.image.as_ref());
        let running = |image: &&Text| stores::Engine::running(&image.outline());
        if let Some(image) =
            image.filter(|it| running(it).is_some_and(|it| Some(it) != stores::Engine::named(engine)))
        {
            cx.error(
                &image.span,
                format!("this is not an image of `{engine}`"),
                "change `engine` or `image`",
            );
        }
        if self.runtime_role && *self.engine != Engine::Postgres {
            cx.error(&self.engine.span, "`runtime_role` is only for Postgres", "remove `runtime_role`");
        }
        if let Some(backup) = self.backup.as_ref().filter(|_| *self.engine == Engine::Redis) {
            cx.error(&backup.span, "Coolify cannot back up Redis", "remove `backup`");
        }
    }
}

impl Rules for Backup {}

kind! {
    pub const DATABASE: DatabaseKind = "coolify.database" {
        docs: Docs {
            summary: "A running Postgres, Redis, MySQL, MariaDB or MongoDB, with its runtime login if it has one",
            example: "main",
            permissions: "`read`, `read:sensitive`, `write`, `deploy`",
        },
        end: End::LosesData,
        takeover: Takeover::Succeeds,
        writes: Writes { deletes_later: true, ..Writes::DUPLICATING },
    }
    shares NAMED: Named { name => [Locates], }
    shares ON_SERVER: OnServer { server => [Replaces], }
    shares IN_PROJECT: InProject { network => [Uncompared], }
    shares LIMITED: Limited {}
    fields { engine: String => [Replaces], image: String, runtime_role: bool, }
    outputs {
        url: Secret,
        runtime_url: Secret,
        host: String,
        port: u16,
        user: String,
        password: Secret,
        database_name: String = "name",
    }
    notes {
        /// It is set from before a change is saved in Coolify until the database runs with it.
        restart_owed: bool,
        /// Coolify chose the mount by an image which it reads correctly.
        mount_chosen: bool,
        /// Whether the runtime login may exist in Postgres.
        runtime_login: bool,
    }
}

kind! {
    pub const BACKUP: BackupKind = "coolify.backup" {
        docs: Docs {
            summary: "A database's backup schedule. Its dumps on the server go with it; those in S3 stay",
            example: "main",
            permissions: WRITE,
        },
        end: End::LosesData,
    }
    fields {
        database: String => [Locates, Replaces],
        schedule: String,
        storage: String,
        keep_days: u32,
        /// It cannot be declared. A plan shows a schedule that was turned off as drift.
        enabled: bool,
    }
    notes {
        /// A schedule names its storage by a number that no storage shows, so the pair is noted after a write.
        storage_uuid: String,
        storage_number: u64,
    }
}

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, database: &Database) {
    let address = cx.address(&DATABASE, key);
    let runtime = database.runtime_role.then(|| address.output(DATABASE.runtime_url));
    for internal in [address.output(DATABASE.url), address.output(DATABASE.host)].into_iter().chain(runtime) {
        let reach = reach(cx, database.server.as_ref());
        cx.define_within(format!("databases.{key}.{}", internal.output), internal, reach);
    }
    for output in [
        address.output(DATABASE.port),
        address.output(DATABASE.user),
        address.output(DATABASE.database_name),
        address.output(DATABASE.password),
    ] {
        cx.define(format!("databases.{key}.{}", output.output), output);
    }
}

pub fn resources(cx: &mut Cx<'_, '_>, key: &str, database: &Entry<Database>) {
    let (mut resource, owner) = placed(cx, &DATABASE, "databases", key, database, database.server.as_ref());
    let image = database.image.as_ref().map(|image| cx.plain_text(image, None));
    if let Some(image) = &image {
        look_up(cx, &mut resource, image);
    }
    let resource = with_limits(resource, database.limits.as_ref())
        .field(DATABASE.engine, database.engine.as_str())
        .field(DATABASE.image, image)
        .field(DATABASE.runtime_role, database.runtime_role.then_some(true));
    cx.add(resource);
    if let Some(backup) = &database.backup {
        let resource = owner
            .part(BACKUP.database, ".backup", &backup.span, str::to_owned)
            .field(BACKUP.schedule, backup.schedule.to_string())
            .field(BACKUP.storage, backup.storage.as_ref().map(|name| name.value.clone()))
            .field(
                BACKUP.keep_days,
                backup.keep_days.as_ref().map(|days| days.value).filter(|days| *days > 0),
            );
        cx.add(resource);
    }
}
