//! The fields of an app, and of what belongs to one.

use crate::kinds::coolify::deployment::deployment_of;
use crate::kinds::coolify::{
    IN_PROJECT, InProject, Limited, NAMED, Named, ON_SERVER, OnServer, WRITE, WayIn, entrypoint_option,
};
use crate::kinds::registry;
use crate::model::{
    Address, Block, Code, Docs, Each, End, Fields, Pinning, Releasable, Role, Running, Secret, Span,
    Takeover, Values, Writes, kind,
};

kind! {
    pub const APP: AppKind = "coolify.app" {
        docs: Docs {
            summary: "An application, built from git or run from an image",
            example: "web",
            permissions: WRITE,
        },
        takeover: Takeover::Succeeds,
        writes: Writes { vet, deletes_later: true, ..Writes::DUPLICATING },
        release: &APP,
    }
    shares NAMED: Named { name => [Locates, Inert], besides => [Uncompared, Inert], }
    shares ON_SERVER: OnServer { server => [Replaces, Inert], }
    shares IN_PROJECT: InProject { project => [Inert], network => [Uncompared, Inert], }
    shares LIMITED: Limited {}
    shares WAY_IN: WayIn {}
    fields {
        /// One of the values in [`source`].
        source: String => [Replaces],
        image: String => [Code],
        /// `image` with the digest that its tag stands for, where that is known.
        pin: String => [Code],
        repository: String = "git.repository",
        git_ref: String = "git.ref" => [Code],
        commit: String = "git.commit" => [Code],
        /// A push would deploy past a pinned commit, so this counts as code too.
        auto_deploy: bool = "git.auto_deploy" => [Code, Inert],
        folder: String = "git.folder",
        build: String = "git.build",
        github_app: String = "git.github_app" => [Replaces],
        deploy_key: String = "git.deploy_key" => [Replaces],
        /// `install`, `build` and `start`.
        commands: Each<String> = "commands.",
        entrypoint: String,
        port: u16,
        ports: Vec<String>,
        hosts: Vec<String>,
        force_https: bool,
        strip_prefix: bool,
        health: String,
        /// In seconds.
        start_period: u64 = "health.start_period",
        /// The app's name on its network.
        alias: String,
        /// It is set where each container takes the same name.
        one_name: bool = "consistent_container_name",
        /// It cannot be declared. A plan shows it as drift.
        internal_name: String,
    }
    outputs { webhook_secret: Secret, }
}

kind! {
    pub const VOLUME: VolumeKind = "coolify.volume" {
        docs: Docs {
            summary: "A persistent volume of an app",
            example: "web.data",
            permissions: WRITE,
        },
        end: End::LosesData,
        writes: Writes::UNIQUE,
    }
    fields { app: String => [Locates, Replaces], name: String, path: String, }
}

kind! {
    /// The file's content is the attachment [`CONTENT`].
    pub const FILE: FileKind = "coolify.file" {
        docs: Docs {
            summary: "A local file that is mounted into an app",
            example: "web:/etc/app.toml",
            permissions: WRITE,
        },
        writes: Writes::UNIQUE,
    }
    fields { app: String => [Locates, Replaces], path: String, sha256: String, }
}

kind! {
    pub const TASK: TaskKind = "coolify.task" {
        docs: Docs {
            summary: "A command that runs in an app's container on a schedule",
            example: "web.cleanup",
            permissions: WRITE,
        },
    }
    fields {
        app: String => [Locates, Replaces],
        name: String => [Locates],
        schedule: String,
        command: String,
        /// In seconds.
        timeout: u64,
        /// It is `false` while the org is stopped. A plan shows any other task that was turned off as drift.
        enabled: bool,
    }
}

kind! {
    pub const VERIFY: VerifyKind = "coolify.verify" {
        docs: Docs {
            summary: "A fetch of an app's public URL after each deployment",
            example: "web",
            permissions: "None",
        },
        role: Role::Deployment,
        release: &VERIFY,
    }
    fields {
        app: String => [Locates],
        url: String,
        contains: String,
        /// In seconds.
        timeout: u64,
    }
}

/// Coolify cannot clear an app's port, so this one stands for none.
pub const NO_PORT: u16 = 80;

/// The name of a file's attachment.
pub const CONTENT: &str = "content";

/// The values of an app's `source`. Coolify creates each in its own way, and cannot change it later.
pub mod source {
    pub const IMAGE: &str = "image";
    pub const GITHUB_APP: &str = "GitHub app";
    pub const DEPLOY_KEY: &str = "deploy key";
    pub const PUBLIC_GITHUB: &str = "public GitHub repository";
    pub const PUBLIC_GIT: &str = "public repository";
}

pub const GITHUB: &str = "https://github.com/";

fn vet(_: &Address, fields: &Fields) -> Result<(), Block> {
    Values::<AppKind>::of(fields).get(APP.entrypoint).map(entrypoint_option).transpose().map(drop)
}

/// An app's `image` with its digest, if it is pinned to one.
pub fn pin_of(fields: &Values<AppKind>) -> Option<&str> {
    let image = fields.get(APP.image)?;
    fields.get(APP.pin).filter(|pin| pin.strip_prefix(image).is_some_and(|rest| rest.starts_with('@')))
}

/// Which of Coolify's webhooks the host of a repository speaks to. Any other host is most likely a Gitea.
pub fn forge(repository: &str) -> &'static str {
    let host =
        repository.rsplit("//").next().and_then(|rest| rest.split(['/', ':']).next()).unwrap_or_default();
    ["github", "gitlab", "bitbucket"].into_iter().find(|forge| host.contains(forge)).unwrap_or("gitea")
}

impl Releasable for VerifyKind {
    fn follows_version(&self) -> bool {
        true
    }
}

impl Releasable for AppKind {
    fn runs_code(&self) -> bool {
        true
    }

    fn deployment(&self, address: &Address) -> Option<Address> {
        Some(deployment_of(&address.scope, "apps", &address.name))
    }

    fn holds_image(&self, field: &str) -> bool {
        field == self.image.name()
    }

    fn pinning(&self) -> Option<Pinning> {
        Some(Pinning {
            image: self.image.name(),
            pin: self.pin.name(),
            recorded: |fields| pin_of(&Values::of(fields)).map(str::to_owned),
            look_up: |scope, image| registry::lookup(scope, image, "image", &Span::default()),
        })
    }

    /// A branch has moved on since the release, so the commit that ran is pinned.
    fn restore(&self, code: &mut Code, running: &Running) {
        let (commit, auto_deploy) = (self.commit.name(), self.auto_deploy.name());
        if let Some(ran) = running.commit.as_deref().filter(|_| !running.fields.contains_key(commit)) {
            code.extend([(commit.to_owned(), ran.into()), (auto_deploy.to_owned(), false.into())]);
        }
    }
}
