//! Apps, databases and services.

use super::Access;
use super::prelude::*;
use crate::declaration::compose::Compose;
use crate::declaration::hosts::Host;
use crate::declaration::text::CommandLine;
use crate::model::kinds::coolify::NO_PORT;
use crate::model::{Diagnostic, Span, stores};

choices! {
    pub enum BuildPack: "a way to build" {
        Nixpacks = "nixpacks", Railpack = "railpack", Static = "static", Dockerfile = "dockerfile",
    }

    pub enum Network: "a kind of network" { Own = "own", Shared = "shared" }

    pub enum Engine: "a database engine" {
        Postgres = "postgres" | "postgresql", Redis = "redis", Mysql = "mysql", Mariadb = "mariadb", Mongodb = "mongodb" | "mongo",
    }
}

records! {
    pub struct App {
        /// The repository to build, instead of an `image`.
        pub git: Option<Git>,
        /// The image to run, as `name:tag` or `name@digest`, instead of `git`.
        pub image: Option<Text>,
        /// Replacements for the commands that the build detects. Needs `git`.
        pub commands: Option<Commands>,
        /// Replaces the image's entrypoint. It is one line, or a list of its words.
        pub entrypoint: Option<CommandLine>,
        /// The port that the app listens on.
        pub port: Option<Located<u16>> [1..=65535],
        /// `@`, labels or full names, each perhaps with a `/path`. Without any, the app has no public address.
        pub hosts: Vec<Located<Host>>,
        /// The name of a Coolify server, if not the default one.
        pub server: Option<Located<String>>,
        /// TCP ports of the server to publish, as `"SERVER:CONTAINER"`.
        pub ports: Vec<Located<PortMapping>>,
        /// Coolify's health check, which gates the rolling update.
        pub health: Option<Health>,
        /// A check of the public URL after each deploy.
        pub verify: Option<Verify>,
        /// Puts Cloudflare Access in front of every host.
        pub access: Option<Access>,
        /// Run-time variables.
        #[schemars(extend("type" = ["object", "array"]))]
        pub env: BTreeMap<String, Text> where EnvName,
        /// Build-time variables.
        #[schemars(extend("type" = ["object", "array"]))]
        pub build_env: BTreeMap<String, Text> where EnvName,
        /// Persistent volumes, each with its mount path.
        pub volumes: BTreeMap<String, Entry<Volume>> where Name,
        /// Mount paths, each with the local file to put there.
        pub files: BTreeMap<String, LocalFile> where MountPath,
        /// Commands that run in the container on a schedule.
        pub tasks: BTreeMap<String, Entry<Task>> where Name,
        /// Bounds on memory and CPU.
        pub limits: Option<Limits>,
    }

    pub struct Git {
        /// `owner/name` with a `github_app`, or else a clone URL.
        pub repository: Located<String>,
        /// The branch or tag.
        pub r#ref: Option<Text>,
        /// Pins one commit.
        pub commit: Option<Text>,
        /// The folder of the repository that holds the app.
        pub folder: Option<Located<String>>,
        /// How Coolify builds it.
        pub build: Option<Located<BuildPack>>,
        /// The name of a GitHub app in Coolify, for a private repository.
        pub github_app: Option<Located<String>>,
        /// The name of a private key in Coolify, for a private repository.
        pub deploy_key: Option<Located<String>>,
        /// Whether Coolify deploys on every push.
        pub auto_deploy: Option<bool>,
    }

    pub struct Commands {
        /// Installs dependencies.
        pub install: Option<Text>,
        /// Builds the app.
        pub build: Option<Text>,
        /// Starts the app.
        pub start: Option<Text>,
    }

    #[schemars(extend("type" = ["object", "string"]))]
    pub struct Health {
        /// The path that must answer 200.
        pub path: Located<UrlPath>,
        /// How long the app may take to start, before about 50 seconds of checks. Default: `5s`.
        pub start_period: Option<Located<Duration>>,
    }

    pub struct Verify with span {
        /// The path to fetch until it answers 2xx.
        pub path: Option<Located<UrlPath>>,
        /// Text that the answer must contain.
        pub contains: Option<Text>,
        /// How long to keep trying.
        pub timeout: Option<Located<Duration>>,
    }

    #[schemars(extend("type" = ["object", "string"]))]
    pub struct Volume {
        /// Where the volume is mounted in the container.
        pub path: Located<MountPath>,
    }

    pub struct Task {
        /// A cron expression, or a word such as `daily`.
        pub schedule: Located<Schedule>,
        /// The command to run in the container.
        pub command: Text,
        /// How long one run may take. Default: `5m`.
        pub timeout: Option<Located<Duration>>,
    }

    pub struct Limits {
        /// Such as `512m` or `2g`.
        pub memory: Option<Located<Memory>>,
        /// Such as `0.5` or `2`.
        pub cpus: Option<Located<Cpus>>,
    }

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

    pub struct Service {
        /// The path of a compose file. The local files that it needs are sent with it.
        pub compose: Option<Compose>,
        /// The name of a one-click service, instead of `compose`.
        pub r#type: Option<Located<String>>,
        /// The public addresses, by container.
        pub hosts: BTreeMap<String, ContainerHosts>,
        /// Variables for the compose file.
        #[schemars(extend("type" = ["object", "array"]))]
        pub env: BTreeMap<String, Text> where EnvName,
        /// Puts Cloudflare Access in front of every host.
        pub access: Option<Access>,
        /// The name of a Coolify server, if not the default one.
        pub server: Option<Located<String>>,
    }

    #[schemars(extend("type" = ["object", "string"]))]
    pub struct ContainerHosts with span {
        /// `@`, labels or full names, each perhaps with a `/path`.
        pub hosts: Vec<Located<Host>>,
        /// The port that the container listens on.
        pub port: Option<Located<u16>> [1..=65535],
    }
}

impl Rules for App {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("git", "image");
        if fields.has("image") && !fields.has("git") {
            fields.forbid(
                "commands",
                "is only for an app built from `git`",
                "for an image, use `entrypoint`",
            );
        }
        fields.needs("access", "hosts");
        fields.not_left_empty("access", "`emails` or `domains`");
        fields.needs("verify", "hosts");
    }

    fn check_values(&mut self, cx: &mut Context) {
        check_image(self.image.as_ref(), cx);
        let published = self.ports.iter().map(|port| (port.server.to_string(), &port.span));
        check_distinct("server port", published, cx);
        let volumes = self.volumes.values().map(|volume| (volume.path.to_string(), &volume.path.span));
        let files = self.files.iter().map(|(path, file)| (path.clone(), &file.span));
        check_distinct("mount path", volumes.chain(files), cx);
        if let Some(access) = &self.access {
            let served = self.port.as_ref().map_or(NO_PORT, |port| port.value);
            for published in self.ports.iter().filter(|port| port.container == served) {
                cx.report(around_access(&format!("port {served}"), &published.span, access));
            }
        }
        if let (Some(verify), Some(access)) = (&self.verify, &self.access) {
            let path = verify.path.as_ref().map_or("/", |path| path.as_str());
            if !access.public_paths.iter().any(|public| path.starts_with(public.trim_end_matches('*'))) {
                let message = format!("`verify` cannot fetch {path}, which is behind Access");
                cx.error(&verify.span, message, "verify a path that is listed in `access.public_paths`");
            }
        }
    }
}

fn around_access(what: &str, span: &Span, access: &Access) -> Diagnostic {
    Diagnostic::error(format!("this publishes {what} on the server, where Access does not guard it"))
        .at(span)
        .also(&access.span, "Access is asked for here")
        .hint("publish only ports that the hosts do not lead to, or remove `access`")
}

fn check_image(image: Option<&Text>, cx: &mut Context) {
    let malformed = |name: &str| {
        name.is_empty()
            || name.contains(char::is_whitespace)
            || name.contains("://")
            || name.starts_with(|c: char| c.is_ascii_digit()) && !name.contains([':', '/', '@'])
            || name.ends_with([':', '@'])
    };
    if let Some(image) = image.filter(|image| image.as_literal().is_some_and(malformed)) {
        cx.error(&image.span, "this is not the name of an image", "write `name:tag` or `name@digest`");
    }
}

fn check_distinct<'a>(what: &str, values: impl Iterator<Item = (String, &'a Span)>, cx: &mut Context) {
    let mut seen = BTreeMap::new();
    for (value, span) in values {
        if let Some(first) = seen.insert(value.clone(), span) {
            let error = Diagnostic::error(format!("the {what} {value} is used twice"));
            cx.report(error.at(span).also(first, "the other use"));
        }
    }
}

impl Rules for Git {
    fn check_fields(fields: &mut Fields) {
        fields.exclusive("github_app", "deploy_key");
    }

    fn check_values(&mut self, cx: &mut Context) {
        let Some(written) = &self.r#ref else { return };
        let prefixes = ["origin/", "refs/remotes/origin/", "refs/heads/", "refs/tags/"];
        if let Some(name) = prefixes.iter().find_map(|prefix| written.as_literal()?.strip_prefix(prefix)) {
            cx.error(&written.span, "`ref` is the bare name of a branch or a tag", format!("write `{name}`"));
        }
    }
}

impl Rules for Health {
    const SHORTHAND: Option<&'static str> = Some("path");

    fn check_values(&mut self, cx: &mut Context) {
        // Coolify waits out the whole period, within the hour that it gives a deployment.
        if let Some(period) = self.start_period.as_ref().filter(|period| period.as_secs() > 30 * 60) {
            cx.error(
                &period.span,
                "`start_period` can be 30 minutes at most",
                "do the slow work before the deploy",
            );
        }
    }
}

impl Rules for Volume {
    const SHORTHAND: Option<&'static str> = Some("path");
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

impl Rules for Service {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("compose", "type");
        fields.needs("access", "hosts");
        fields.not_left_empty("access", "`emails` or `domains`");
    }

    fn check_values(&mut self, cx: &mut Context) {
        let Some(compose) = &mut self.compose else { return };
        compose.complete(&self.env, cx);
        for (name, hosts) in &self.hosts {
            let Some(container) = compose.containers.get(name) else {
                let known = Vec::from_iter(compose.containers.keys().map(String::as_str));
                let error = Diagnostic::error(format!("{} has no container `{name}`", compose.file.name));
                cx.report(
                    error.at(&hosts.span).hint(format!("it has: {}", known.join(", "))).suggest(name, known),
                );
                continue;
            };
            if compose.is_database(name) {
                let message = format!("Coolify takes `{name}` for a database, and gives it no hosts");
                cx.error(
                    &hosts.span,
                    message,
                    "publish its port, or give it a `healthcheck` that uses curl or wget",
                );
            }
            let port = hosts.port.as_ref().map(|port| port.value);
            for (access, published) in
                self.access.iter().flat_map(|access| container.published.iter().map(move |it| (access, it)))
            {
                if published.exposes(port) {
                    let what =
                        port.map_or_else(|| format!("a port of `{name}`"), |port| format!("port {port}"));
                    cx.report(around_access(&what, &published.span, access));
                }
            }
        }
    }
}

impl Rules for ContainerHosts {
    const SHORTHAND: Option<&'static str> = Some("hosts");

    fn check_fields(fields: &mut Fields) {
        fields.require("hosts", "");
    }
}

impl Rules for Commands {}
impl Rules for Verify {}
impl Rules for Task {}
impl Rules for Limits {}
impl Rules for Backup {}

/// A TCP port of the server, and the container's port that it leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortMapping {
    pub server: u16,
    pub container: u16,
}

impl Scalar for PortMapping {
    const WANTED: &'static str =
        "two TCP ports as `SERVER:CONTAINER`, such as `25:2525` (UDP needs a service)";

    fn parse(text: &str) -> Option<Self> {
        let (server, container) = text.strip_suffix("/tcp").unwrap_or(text).split_once(':')?;
        let port = |text: &str| text.parse().ok().filter(|port| *port != 0);
        Some(Self { server: port(server)?, container: port(container)? })
    }
}
