//! The kinds of Coolify.

mod spelling;

pub use spelling::{entrypoint_option, spelt, stored};

use crate::model::{Description, Fields, Repeat, Role, Value};

pub const ALL: &[&Description] = &[
    &PROXY,
    &PROJECT,
    &NETWORK,
    &APP,
    &ENV,
    &VOLUME,
    &FILE,
    &TASK,
    &DATABASE,
    &BACKUP,
    &SERVICE,
    &DEPLOYMENT,
    &VERIFY,
];

const WRITE: &str = "`read`, `read:sensitive`, `write`";

/// Fields: `server`, `trusts`.
pub const PROXY: Description = Description {
    name: "coolify.proxy",
    summary: "The setting that lets the server's proxy pass on the visitor's address from the tunnel. \
        It is never taken back",
    example: "tunnel",
    permissions: WRITE,
    uncompared: &["server", "trusts"],
    runs_first: true,
    repeat: Repeat::Refused,
    ..Description::OBJECT
};

/// Fields: `name`, `project`, `server`, `shared`, and `members`: the names of the org's apps, databases and
/// services, and the ids of those to adopt. Output: `destination`.
pub const NETWORK: Description = Description {
    name: "coolify.network",
    summary: "An org's Docker network on one server, with the idle container that holds it open",
    example: "server.main",
    permissions: "`read`, `read:sensitive`, `write`, `deploy`",
    locators: &["name"],
    replaces: &["shared"],
    uncompared: &["name", "project", "server", "members"],
    ..Description::OBJECT
};

pub const PROJECT: Description = Description {
    name: "coolify.project",
    summary: "The project that holds a scope's apps, databases and services",
    example: "acme",
    permissions: WRITE,
    locators: &["name"],
    ..Description::OBJECT
};

/// `pin` is `image` with the digest that its tag stands for, where that is known. Output: `webhook_secret`.
pub const APP: Description = Description {
    name: "coolify.app",
    summary: "An application, built from git or run from an image",
    example: "web",
    permissions: WRITE,
    locators: &["name"],
    replaces: &["server", "source", "git.github_app", "git.deploy_key"],
    uncompared: &["network"],
    inert: &["name", "project", "server", "network", "git.auto_deploy"],
    succeeds: true,
    deletes_later: true,
    vet: |_, fields| fields.optional_text("entrypoint").map(entrypoint_option).transpose().map(drop),
    runs_code: true,
    // A push would deploy past a pinned commit, so the one goes with the other.
    code: &["image", PIN, "git.ref", "git.commit", "git.auto_deploy"],
    ..Description::OBJECT
};

/// Its name starts with `apps.` or `services.`, which says what `owner` is the id of.
pub const ENV: Description = Description {
    name: "coolify.env",
    summary: "One variable of an app's `env` or `build_env`, or of a service's `env`",
    example: "apps.web.DATABASE_URL",
    permissions: WRITE,
    locators: &["owner"],
    replaces: &["owner"],
    repeat: Repeat::Refused,
    batch_by: Some("owner"),
    vet: |address, fields| {
        let value = fields.get("value").map(Value::expose_text).unwrap_or_default();
        spelt(address.name.rsplit('.').next().unwrap_or_default(), &value, fields.flag("build_time"))
            .map(drop)
    },
    ..Description::OBJECT
};

pub const VOLUME: Description = Description {
    name: "coolify.volume",
    summary: "A persistent volume of an app",
    example: "web.data",
    permissions: WRITE,
    locators: &["app"],
    replaces: &["app"],
    holds_data: true,
    repeat: Repeat::Refused,
    ..Description::OBJECT
};

pub const FILE: Description = Description {
    name: "coolify.file",
    summary: "A local file that is mounted into an app",
    example: "web:/etc/app.toml",
    permissions: WRITE,
    locators: &["app"],
    replaces: &["app"],
    repeat: Repeat::Refused,
    ..Description::OBJECT
};

pub const TASK: Description = Description {
    name: "coolify.task",
    summary: "A command that runs in an app's container on a schedule",
    example: "web.cleanup",
    permissions: WRITE,
    locators: &["app", "name"],
    replaces: &["app"],
    ..Description::OBJECT
};

/// Outputs: `url`, `runtime_url`, `host`, `port`, `user`, `password`, `name`.
pub const DATABASE: Description = Description {
    name: "coolify.database",
    summary: "A running Postgres, Redis, MySQL, MariaDB or MongoDB, with its runtime login if it has one",
    example: "main",
    permissions: "`read`, `read:sensitive`, `write`, `deploy`",
    locators: &["name"],
    replaces: &["server", "engine"],
    uncompared: &["network"],
    succeeds: true,
    deletes_later: true,
    holds_data: true,
    ..Description::OBJECT
};

pub const BACKUP: Description = Description {
    name: "coolify.backup",
    summary: "A database's backup schedule. Its dumps on the server go with it; those in S3 stay",
    example: "main",
    permissions: WRITE,
    locators: &["database"],
    replaces: &["database"],
    holds_data: true,
    ..Description::OBJECT
};

/// `compose` is a digest, and the fields below `compose.` are the same file for a plan to show.
pub const SERVICE: Description = Description {
    name: "coolify.service",
    summary: "A compose file with the files that it mounts, or a one-click service",
    example: "sfu",
    permissions: WRITE,
    locators: &["name"],
    replaces: &["server", "type"],
    unreadable: &["compose.*"],
    uncompared: &["network", STORES, PROXY_PORTS],
    inert: &["name", "project", "server", "network", STORES, PROXY_PORTS, "compose.*"],
    succeeds: true,
    deletes_later: true,
    holds_data: true,
    ..Description::OBJECT
};

/// Named like [`ENV`]. An app's has the outputs `deployment`, and `commit` or `image`.
pub const DEPLOYMENT: Description = Description {
    name: "coolify.deployment",
    summary: "An app or a service, running and healthy with all that is declared for it",
    example: "apps.web",
    permissions: "`read`, `read:sensitive`, `deploy`",
    role: Role::Deployment,
    locators: &["owner"],
    inert: &[ONE_NAME],
    ..Description::OBJECT
};

pub const VERIFY: Description = Description {
    name: "coolify.verify",
    summary: "A fetch of an app's public URL after each deployment",
    example: "web",
    permissions: "None",
    role: Role::Deployment,
    locators: &["app"],
    ..Description::OBJECT
};

/// The fields of an app or a service that say how requests may reach it.
pub mod way_in {
    /// It is `tunnel` where the hosts are served through one.
    pub const BEHIND: &str = "behind";
    /// It is `cloudflare` where the hosts answer only to Cloudflare's addresses.
    pub const ONLY_FROM: &str = "only_from";
    /// Followed by a host with its path, it holds the `Host` header that only the tunnel sends there.
    pub const PROOF: &str = "proof.";
}

/// The field of a service that holds [`crate::model::stores::of_compose`].
pub const STORES: &str = "stores";
/// The field of an app and of its deployment that is set where each container takes the same name.
pub const ONE_NAME: &str = "consistent_container_name";

/// Coolify cannot clear an app's port, so this one stands for none.
pub const NO_PORT: u16 = 80;

/// The field of a service that lists which of [`USUAL_PROXY_PORTS`] it publishes.
pub const PROXY_PORTS: &str = "proxy_ports";
/// What Coolify's proxy publishes, unless its configuration was changed.
pub const USUAL_PROXY_PORTS: [&str; 4] = ["80:80", "443:443", "443:443/udp", "8080:8080"];

/// The names of a service's attachments. Coolify takes a file's content only from a mount in the long form,
/// and keeps `:ro` only in the short form, so the one compose file is sent before the other.
pub const COMPOSE_WITH_FILES: &str = "compose with files";
pub const COMPOSE: &str = "compose";
/// Stands in a compose file for the name of the scope's network.
pub const SCOPE_NETWORK: &str = "orgform-network-of-the-scope";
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

pub const PIN: &str = "pin";

/// An app's `image` with its digest, if it is pinned to one.
pub fn pin_of(fields: &Fields) -> Option<&str> {
    let image = fields.optional_text("image")?;
    fields.optional_text(PIN).filter(|pin| pin.strip_prefix(image).is_some_and(|rest| rest.starts_with('@')))
}

/// Which of Coolify's webhooks the host of a repository speaks to. Any other host is most likely a Gitea.
pub fn forge(repository: &str) -> &'static str {
    let host =
        repository.rsplit("//").next().and_then(|rest| rest.split(['/', ':']).next()).unwrap_or_default();
    ["github", "gitlab", "bitbucket"].into_iter().find(|forge| host.contains(forge)).unwrap_or("gitea")
}
