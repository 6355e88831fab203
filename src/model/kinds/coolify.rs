//! The kinds of Coolify, and the rules about values that both expansion and drivers apply.

use crate::model::{Description, Fields, Repeat, Role};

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

/// `pin` is `image` with the digest that its tag stands for, where that is known.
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

pub const SERVICE: Description = Description {
    name: "coolify.service",
    summary: "A compose file with the files that it mounts, or a one-click service",
    example: "sfu",
    permissions: WRITE,
    locators: &["name"],
    replaces: &["server", "type"],
    uncompared: &["network", STORES],
    inert: &["name", "project", "server", "network", STORES],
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

/// The names of a service's attachments: its compose file, and the same with no mount read-only.
pub const COMPOSE: &str = "compose";
pub const WRITABLE_COMPOSE: &str = "writable compose";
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

/// Text as Coolify stores it, which trims every input of white space and of invisible characters.
pub fn stored(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{200e}' | '\u{feff}'))
}

/// The Docker option that sets `entrypoint`, if Coolify has a way to quote it.
pub fn entrypoint_option(entrypoint: &str) -> Option<String> {
    let quote = match entrypoint {
        _ if entrypoint.contains(['\n', '\r', '\\']) => return None,
        _ if !entrypoint.contains(['"', '$', '`']) => '"',
        _ if !entrypoint.contains('\'') => '\'',
        _ => return None,
    };
    Some(format!("--entrypoint {quote}{entrypoint}{quote}"))
}

pub const PIN: &str = "pin";

/// An app's `image` with its digest, if it is pinned to one.
pub fn pin_of(fields: &Fields) -> Option<&str> {
    let image = fields.optional_text("image")?;
    fields.optional_text(PIN).filter(|pin| pin.strip_prefix(image).is_some_and(|rest| rest.starts_with('@')))
}
