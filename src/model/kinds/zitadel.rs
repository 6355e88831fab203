//! The kinds of ZITADEL.

use std::sync::LazyLock;

use regex::Regex;

use crate::model::{Description, Repeat, Role};

pub const ALL: &[&Description] = &[
    &ORG,
    &PROJECT,
    &CLIENT,
    &CLIENT_SECRET,
    &CLIENT_LOGIN,
    &TRUSTED_DOMAIN,
    &ROLE,
    &GRANT,
    &USER,
    &INVITE,
    &MACHINE,
    &MACHINE_TOKEN,
    &ADMINISTRATOR,
    &AUTHORIZATION,
    &LOGIN_POLICY,
    &DOMAIN,
    &DOMAIN_VERIFICATION,
];

/// ZITADEL refuses a second object of one name or id.
const UNIQUE: Description = Description { repeat: Repeat::Refused, ..Description::OBJECT };

/// Fields: `title`.
pub const ORG: Description = Description {
    name: "zitadel.org",
    summary: "The scope's organization (`main`), or the one for its customers",
    example: "main",
    permissions: "`iam.read`, `org.create`, `org.read`, `org.write`, `org.delete`",
    locators: &["title"],
    holds_data: true,
    ..UNIQUE
};

/// Fields: `org`, `name`, `access_required`.
pub const PROJECT: Description = Description {
    name: "zitadel.project",
    summary: "The project that holds the scope's clients and roles",
    example: "main",
    permissions: "`project.create`, `project.read`, `project.write`, `project.delete`",
    locators: &["org", "name"],
    replaces: &["org"],
    ..UNIQUE
};

/// Fields: `project`, `name`, `type`, `protocol` (`api`, or none for OIDC), `redirect_uris`,
/// `post_logout_redirect_uris`. Output: `client_id`.
pub const CLIENT: Description = Description {
    name: "zitadel.client",
    succeeds: true,
    summary: "An OIDC or API application",
    example: "web",
    permissions: "`project.app.read`, `project.app.write`, `project.app.delete`",
    locators: &["project", "name"],
    replaces: &["project", "protocol"],
    ..UNIQUE
};

/// Fields: `project`, `client`. Output: `secret`.
pub const CLIENT_SECRET: Description = Description {
    name: "zitadel.client_secret",
    summary: "The secret of a `web` or `api` client",
    example: "web",
    permissions: "`project.app.write`",
    role: Role::Key,
    locators: &["project", "client"],
    replaces: &["project", "client"],
    ..UNIQUE
};

/// Fields: `project`, `client`, `base_uri`. It is apart from the client, so that a login host
/// that does not answer yet holds back nothing else.
pub const CLIENT_LOGIN: Description = Description {
    name: "zitadel.client_login",
    summary: "The setting that sends a client's users to the scope's login host",
    example: "web",
    permissions: "`project.app.read`, `project.app.write`",
    locators: &["project", "client"],
    replaces: &["project", "client"],
    ..UNIQUE
};

/// Fields: `host`.
pub const TRUSTED_DOMAIN: Description = Description {
    name: "zitadel.trusted_domain",
    summary: "A login host, among the instance's trusted domains",
    example: "auth.acme.example",
    permissions: "`iam.read`, `iam.write`, `iam.feature.read`",
    locators: &["host"],
    replaces: &["host"],
    ..UNIQUE
};

/// Fields: `project`, `key`.
pub const ROLE: Description = Description {
    name: "zitadel.role",
    holds_data: true,
    summary: "A role of the project",
    example: "admin",
    permissions: "`project.role.read`, `project.role.write`",
    locators: &["project", "key"],
    replaces: &["project", "key"],
    ..UNIQUE
};

/// Fields: `project`, `org`, `roles`.
pub const GRANT: Description = Description {
    name: "zitadel.grant",
    summary: "The project, granted to the customers' organization",
    example: "customers",
    permissions: "`project.grant.read`, `project.grant.write`, `project.grant.delete`, `user.grant.read`, `user.grant.write`",
    locators: &["project", "org"],
    replaces: &["project", "org"],
    ..UNIQUE
};

/// Fields: `org`, `username`, `email`, `given_name`, `family_name`. An email that the person changes is no drift.
pub const USER: Description = Description {
    name: "zitadel.user",
    holds_data: true,
    summary: "The owner's account",
    example: "owner",
    permissions: "`user.read`, `user.write`, `user.delete`",
    locators: &["org", "email"],
    replaces: &["org"],
    unreadable: &["email", "username"],
    ..UNIQUE
};

/// Fields: `user`.
pub const INVITE: Description = Description {
    name: "zitadel.invite",
    summary: "The one invitation that is mailed to the owner",
    example: "owner",
    permissions: "`user.read`, `user.write`",
    locators: &["user"],
    replaces: &["user"],
    ..UNIQUE
};

/// Fields: `org`, `name`.
pub const MACHINE: Description = Description {
    name: "zitadel.machine",
    summary: "A machine user",
    example: "backend",
    permissions: "`user.read`, `user.write`, `user.delete`",
    locators: &["org", "name"],
    replaces: &["org"],
    ..UNIQUE
};

/// Fields: `user`, `expires_in`. Output: `token`.
pub const MACHINE_TOKEN: Description = Description {
    name: "zitadel.machine_token",
    summary: "A machine user's personal access token",
    example: "backend",
    permissions: "`user.read`, `user.write`",
    role: Role::Key,
    locators: &["user"],
    replaces: &["user", "expires_in"],
    unreadable: &["expires_in"],
    ..Description::OBJECT
};

/// Fields: `user`, `org` (none for the instance), `roles`.
pub const ADMINISTRATOR: Description = Description {
    name: "zitadel.administrator",
    summary: "A user's administrator roles in the organization, or on the instance",
    example: "machines.login.instance_roles",
    permissions: "`org.member.read`, `org.member.write`, `org.member.delete`; `iam.member.*` for the instance",
    locators: &["user", "org"],
    replaces: &["user", "org"],
    ..UNIQUE
};

/// Fields: `user`, `project`, `org`, `roles`.
pub const AUTHORIZATION: Description = Description {
    name: "zitadel.authorization",
    summary: "A user's roles in the project",
    example: "machines.backend.roles",
    permissions: "`user.grant.read`, `user.grant.write`, `user.grant.delete`",
    locators: &["user", "project", "org"],
    replaces: &["user", "project", "org"],
    ..UNIQUE
};

/// Fields: `org`, `register`, `mfa`.
pub const LOGIN_POLICY: Description = Description {
    name: "zitadel.login_policy",
    summary: "An organization's own login policy",
    example: "main",
    permissions: "`policy.read`, `policy.write`",
    locators: &["org"],
    replaces: &["org"],
    kept: Some("without it the organization would follow the instance, where anyone may register by default"),
    ..UNIQUE
};

/// Fields: `org`, `domain`. Output: `challenge`, which is empty where the instance asks for none.
pub const DOMAIN: Description = Description {
    name: "zitadel.domain",
    summary: "The scope's domain, added to its organization",
    example: "acme.example",
    permissions: "`org.read`, `org.write`",
    locators: &["org", "domain"],
    replaces: &["org", "domain"],
    outputs_follow: &["domain"],
    ..UNIQUE
};

/// Fields: `org`, `domain`, `claim` (the id of the `zitadel.domain`), `challenge`.
pub const DOMAIN_VERIFICATION: Description = Description {
    name: "zitadel.domain_verification",
    summary: "ZITADEL's check that the domain is the organization's",
    example: "acme.example",
    permissions: "`org.read`, `org.write`",
    locators: &["org", "domain", "claim"],
    unreadable: &["challenge"],
    ..UNIQUE
};

/// The first label of the domain that ZITADEL makes of an organization's title. No two may share it.
pub fn domain_label(title: &str) -> String {
    static DROPPED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"[^\p{L}\p{M}0-9-]").ok());
    let label = title.trim().replace(' ', "-");
    let label = DROPPED.as_ref().map(|dropped| dropped.replace_all(&label, "")).unwrap_or_default();
    let label = label.get(..label.floor_char_boundary(63)).unwrap_or_default();
    let label = label.strip_prefix('-').unwrap_or(label);
    label.strip_suffix('-').unwrap_or(label).to_lowercase()
}
