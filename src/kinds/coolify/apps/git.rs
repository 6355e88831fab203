//! An app's repository and commands, spelt as Coolify will give them back.

use std::sync::LazyLock;

use regex::Regex;

use super::commands::{command, trimmed};
use super::fields::{forge, source};
use crate::declaration::Located;
use crate::kinds::coolify::{APP, AppKind, BuildPack, Commands, GITHUB, Git};
use crate::kinds::expand::Cx;
use crate::model::{Expr, Resource};

const DEFAULT_REF: &str = "main";

/// What Coolify accepts as a command: plain words, quoted text with no substitution, `&&` and `||`.
static COMMAND: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(r#"^(&&|\|\||'[^'\r\n]*'|"[^"$`\\\r\n]*"|[-a-zA-Z0-9 \t._/=:@,+\[\]{}#%^~*?!])*$"#)
});

pub fn fields(
    cx: &mut Cx<'_, '_>,
    resource: Resource<AppKind>,
    git: &Git,
    commands: Option<&Commands>,
) -> Resource<AppKind> {
    let name = |credential: &Option<Located<String>>| credential.as_ref().map(|name| name.value.clone());
    let (source, repository) = repository(cx, git);
    let commit = git.commit.as_ref().map(|commit| trimmed(cx, commit));
    let commit = commit.filter(|commit| commit.constant().is_none_or(|value| value.expose_text() != "HEAD"));
    let build =
        git.build.as_ref().filter(|build| build.value != BuildPack::Nixpacks).map(|build| build.as_str());
    // A push would deploy past a pinned commit, or start an app that is stopped.
    let auto_deploy = git.auto_deploy.unwrap_or(commit.is_none()) && cx.scope.stopped().is_none();
    let mut resource = resource
        .field(APP.source, source)
        .field(APP.repository, repository)
        .field(
            APP.git_ref,
            git.r#ref.as_ref().map_or_else(|| Expr::plain(DEFAULT_REF), |text| trimmed(cx, text)),
        )
        .field(APP.commit, commit)
        .field(APP.folder, folder(cx, git))
        .field(APP.build, build)
        .field(APP.github_app, name(&git.github_app))
        .field(APP.deploy_key, name(&git.deploy_key))
        .field(APP.auto_deploy, (!auto_deploy).then_some(false));
    let commands =
        commands.map(|all| [("install", &all.install), ("build", &all.build), ("start", &all.start)]);
    for (name, text) in commands.into_iter().flatten() {
        let Some(text) = text else { continue };
        let command = command(cx, text);
        let written = command.constant().map(|value| value.expose_text()).unwrap_or_default();
        if COMMAND.as_ref().is_ok_and(|safe| !safe.is_match(&written)) {
            let hint =
                "use one line with no unquoted `;`, `|`, `$`, `<`, `>` or parentheses, or call a script";
            cx.error(&text.span, "Coolify refuses this command", hint);
        }
        resource = resource.field(APP.commands.at(name), command);
    }
    resource
}

/// Only a GitHub app tells Coolify of a push by itself.
pub fn webhook(cx: &mut Cx<'_, '_>, key: &str, git: &Git) {
    let Some(coolify) = &cx.platform.coolify else { return };
    let (_, repository) = cx.quietly(|cx| repository(cx, git));
    let url = format!("{}/webhooks/source/{}/events/manual", coolify.url, forge(&repository));
    cx.define(format!("apps.{key}.webhook_url"), url);
    cx.define(format!("apps.{key}.webhook_secret"), cx.address(&APP, key).output(APP.webhook_secret));
}

fn repository(cx: &mut Cx<'_, '_>, git: &Git) -> (&'static str, String) {
    let written = git.repository.trim().trim_end_matches('/');
    let is_url = ["https://", "http://", "git://", "git@"].iter().any(|start| written.starts_with(start));
    let on_github = [GITHUB, "http://github.com/", "git://github.com/", "github.com/", "git@github.com:"];
    let short = on_github.iter().find_map(|start| written.strip_prefix(start)).unwrap_or(written);
    let short = short.trim_end_matches(".git");
    let is_short =
        short.split('/').filter(|part| !part.is_empty()).count() == 2 && !short.contains([':', ' ']);
    if !is_short && (!is_url || git.github_app.is_some() || written.starts_with(GITHUB)) {
        let hint = "write `owner/name` for GitHub, or without `github_app` a URL that starts with `https://` or `git@`";
        cx.error(&git.repository.span, "this is not a repository that Coolify can clone", hint);
    }
    if written
        .split_once("://")
        .is_some_and(|(_, rest)| rest.split('/').next().is_some_and(|host| host.contains('@')))
    {
        cx.error(
            &git.repository.span,
            "a repository's URL must not hold a login",
            "use `deploy_key` or `github_app`",
        );
    }
    match (&git.github_app, &git.deploy_key) {
        (Some(_), _) => (source::GITHUB_APP, short.to_owned()),
        (_, Some(_)) if is_url => (source::DEPLOY_KEY, written.to_owned()),
        (_, Some(_)) => (source::DEPLOY_KEY, format!("git@github.com:{short}.git")),
        _ if is_short => (source::PUBLIC_GITHUB, format!("{GITHUB}{short}")),
        _ => (source::PUBLIC_GIT, written.to_owned()),
    }
}

fn folder(cx: &mut Cx<'_, '_>, git: &Git) -> Option<String> {
    let folder = git.folder.as_ref()?;
    let parts: Vec<_> = folder.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") || !folder.chars().all(|c| c.is_ascii_alphanumeric() || "._-/\\~@+".contains(c))
    {
        let hint = "name a folder inside the repository, with letters, digits and `. _ - ~ @ +`";
        cx.error(&folder.span, "Coolify refuses this folder", hint);
    }
    (!parts.is_empty()).then(|| format!("/{}", parts.join("/")))
}
