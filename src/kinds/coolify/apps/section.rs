//! An entry of `apps`.

use super::fields::NO_PORT;
use crate::declaration::prelude::*;
use crate::declaration::text::CommandLine;
use crate::declaration::{Host, HostName};
use crate::kinds::cloudflare::Access;
use crate::kinds::coolify::Limits;
use crate::kinds::coolify::checks::{around_access, check_distinct, check_image};

choices! {
    pub enum BuildPack: "a way to build" {
        Nixpacks = "nixpacks", Railpack = "railpack", Static = "static", Dockerfile = "dockerfile",
    }
}

records! {
    #[derive(Default)]
    pub struct App {
        /// The repository to build, instead of an `image`.
        pub git: Option<Git>,
        /// The image to run, as `name:tag` or `name@digest`, instead of `git`.
        pub image: Option<Text>,
        /// Replacements for the commands that the build detects. Needs `git`.
        pub commands: Option<Commands>,
        /// Replaces the image's entrypoint. It is one line, or a list of its words.
        pub entrypoint: Option<CommandLine>,
        /// What an image runs in place of its own entrypoint and command. It follows `entrypoint`, if that is set.
        pub command: Option<CommandLine>,
        /// What must work before the app is changed or deployed, such as `jobs.migrate` or `apps.web`.
        pub after: Vec<Located<String>>,
        /// The port that the app listens on.
        pub port: Option<Located<u16>> [1..=65535],
        /// `@`, `*`, labels or full names, each perhaps with a `/path`. Without any, the app has no public address.
        pub hosts: Vec<Located<Host>>,
        /// Earlier hosts, which redirect to the first of `hosts` with their path and query.
        pub redirect_from: Vec<Located<Host>>,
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
}

impl Rules for App {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("git", "image");
        if fields.has("image") && !fields.has("git") {
            fields.forbid("commands", "is only for an app built from `git`", "for an image, use `command`");
        } else if fields.has("git") {
            fields.forbid(
                "command",
                "is only for an app with an `image`",
                "use `commands.start` or `entrypoint`",
            );
        }
        fields.needs("redirect_from", "hosts");
        fields.needs("access", "hosts");
        fields.not_left_empty("access", "`emails` or `domains`");
        fields.needs("verify", "hosts");
    }

    fn check_values(&mut self, cx: &mut Context) {
        check_image(self.image.as_ref(), cx);
        let is_wildcard = |host: &Located<Host>| matches!(host.name, HostName::Wildcard(_));
        if let Some(host) =
            self.redirect_from.iter().find(|host| is_wildcard(host) || self.hosts.iter().all(is_wildcard))
        {
            cx.error(&host.span, "a redirect cannot lead from or to a wildcard", "name one host");
        }
        if let Some(verify) =
            self.verify.as_ref().filter(|_| !self.hosts.is_empty() && self.hosts.iter().all(is_wildcard))
        {
            cx.error(&verify.span, "`verify` cannot fetch a wildcard", "add one more host to `hosts`");
        }
        for host in self.redirect_from.iter().filter(|host| host.path.is_some()) {
            cx.error(&host.span, "only a whole host can redirect", "remove the path, which is kept anyway");
        }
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

impl Rules for Commands {}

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

impl Rules for Verify {}

impl Rules for Volume {
    const SHORTHAND: Option<&'static str> = Some("path");
}

impl Rules for Task {}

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
