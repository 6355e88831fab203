//! An app: the application, what is mounted into it, its tasks, its deployment and its check.

use super::{
    Owner, compose, domains, git, has_tunnel, look_up, placed, reach, server_name, text_of, variables,
    way_in, with_limits,
};
use crate::declaration::{App, Entry, LocalFile, Located, Text, Verify};
use crate::expand::context::Cx;
use crate::expand::hosts::{Site, Target};
use crate::expand::references::Consumer;
use crate::model::kinds::coolify::{
    APP, CONTENT, FILE, ONE_NAME, PIN, TASK, VERIFY, VOLUME, entrypoint_option, source, stored,
};
use crate::model::{Address, Description, Expr, Published, Resource, Value, sha256_hex};

const LONGEST_LABEL: usize = 63;
/// The width of Coolify's columns. Its validation lets longer commands through, to fail with a 500.
const LONGEST_COMMAND: usize = 255;

/// The app's name on the server's network, which must be a DNS label.
fn alias(cx: &Cx<'_, '_>, key: &str) -> String {
    let name = format!("{}-{key}", cx.scope_name());
    if name.len() <= LONGEST_LABEL { name } else { format!("{name:.54}-{:.8}", sha256_hex(&name)) }
}

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, app: &App) {
    if let Some(site) = cx.sites_of(Target::App(key)).first() {
        cx.define(format!("apps.{key}.url"), site.url());
        cx.define(format!("apps.{key}.host"), site.host.clone());
    }
    let port = app.port.as_ref().map(|port| format!(":{}", port.value)).unwrap_or_default();
    let (url, reach) = (format!("http://{}{port}", alias(cx, key)), reach(cx, app.server.as_ref()));
    cx.define_within(format!("apps.{key}.internal_url"), url, reach);
    if let Some(git) = app.git.as_ref().filter(|git| git.github_app.is_none()) {
        git::webhook(cx, key, git);
    }
}

pub fn resources<'a>(cx: &mut Cx<'_, 'a>, key: &'a str, app: &Entry<App>) {
    let sites = cx.sites_of(Target::App(key));
    let (resource, owner) = placed(cx, &APP, "apps", key, app, app.server.as_ref());
    let consumer = Consumer {
        url: sites.first().map(Site::url),
        server: server_name(cx, app.server.as_ref()),
        ..Consumer::new(owner.section, key, app)
    };
    let resource = application(cx, resource, app, &sites).field("alias", alias(cx, key));
    cx.add(resource);

    let mut feeders = variables::resources(cx, &owner, &consumer, &app.env, &app.build_env);
    feeders.extend(mounts(cx, &owner, app));
    for (name, task) in &app.tasks {
        let command = command(cx, &task.command);
        let resource = keyed(&owner, &TASK, "tasks", name, task);
        let resource = resource.optional("timeout", task.timeout.as_ref().map(|limit| limit.as_secs()));
        cx.add(resource.field("schedule", task.schedule.to_string()).field("command", command));
    }
    let deployment = way_in::noted(cx, &owner.address, owner.deployment(&feeders));
    let deployment = deployment.optional(ONE_NAME, (!app.volumes.is_empty()).then_some(true));
    let deployment = Resource { caution: stop_first(app), ..deployment };
    if let Some(verify) = &app.verify {
        verification(cx, &owner, verify, &sites, &deployment);
    }
    cx.add(deployment);
}

fn application(cx: &mut Cx<'_, '_>, mut resource: Resource, app: &App, sites: &[Site<'_>]) -> Resource {
    if let Some(image) = &app.image {
        let image = cx.plain_text(image, None);
        let has_digest = image.constant().is_some_and(|image| image.expose_text().contains('@'));
        let pin = look_up(cx, &mut resource, &image).filter(|_| !has_digest);
        // The pin is gate enough, and a rollback's hold can take its place.
        resource.gates.retain(|_| has_digest);
        resource = resource.field("source", source::IMAGE).field("image", image).optional(PIN, pin);
    }
    if let Some(repository) = &app.git {
        resource = git::fields(cx, resource, repository, app.commands.as_ref());
    }
    if let Some(text) = &app.entrypoint {
        let entrypoint = trimmed(cx, text);
        let spelt = entrypoint.eval(&|_| Ok(Value::plain("x"))).map(|value| value.expose_text());
        if let Ok(Err(block)) = spelt.map(|text| entrypoint_option(&text)) {
            cx.error(&text.span, block.reason, block.hint);
        }
        resource = resource.field("entrypoint", entrypoint);
    }
    if let Some(health) = app.health.as_ref().map(|health| &health.path)
        && !health.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.~%,;".contains(c))
    {
        cx.error(
            &health.span,
            "Coolify cannot check this path",
            "use letters, digits and `/ - _ . ~ %`, with no query",
        );
    }
    let ports: Vec<_> = app.ports.iter().map(|port| format!("{}:{}", port.server, port.container)).collect();
    let server = server_name(cx, app.server.as_ref());
    for (port, written) in ports.iter().zip(&app.ports) {
        compose::claim_port(cx, server.as_deref(), &Located::new(Published::of(port, None), &written.span));
    }
    let start_period = app.health.as_ref().and_then(|health| health.start_period.as_ref());
    resource.holds_data = !app.volumes.is_empty();
    // Two containers cannot hold one port of the server.
    resource.succeeds.take_if(|_| !app.ports.is_empty());
    resource.create_first = app.ports.is_empty() && app.volumes.is_empty();
    with_limits(way_in::fields(cx, resource, sites), app.limits.as_ref())
        .field("port", app.port.as_ref().map(|port| port.value))
        .field("ports", (!ports.is_empty()).then_some(ports))
        .field("hosts", domains(cx, sites, None, app.server.as_ref()))
        .field("force_https", (has_tunnel(cx) && !sites.is_empty()).then_some(false))
        .field("strip_prefix", sites.iter().any(|site| site.path.is_some()).then_some(false))
        .field("health", app.health.as_ref().map(|health| health.path.to_string()))
        .optional("health.start_period", start_period.map(|period| period.as_secs()))
        // Coolify would otherwise run two containers on one volume while it rolls.
        .field(ONE_NAME, (!app.volumes.is_empty()).then_some(true))
}

fn stop_first(app: &App) -> Option<String> {
    let cause = match &app.entrypoint {
        _ if !app.volumes.is_empty() => "`volumes`",
        _ if !app.ports.is_empty() => "`ports`",
        Some(entrypoint) if entrypoint.as_literal()?.contains("--ip") => "`--ip` in its entrypoint",
        _ => return None,
    };
    Some(format!(
        "the app has {cause}, so the old container stops first and the app is down until the new one runs"
    ))
}

/// Text that Coolify will trim, where that changes nothing.
pub fn trimmed(cx: &mut Cx<'_, '_>, text: &Text) -> Expr {
    let expr = cx.plain_text(text, None);
    match expr.constant().map(|value| stored(&value.expose_text()).to_owned()) {
        Some(constant) => Some(constant).filter(|constant| !constant.is_empty()).into(),
        None => expr,
    }
}

pub fn command(cx: &mut Cx<'_, '_>, text: &Text) -> Expr {
    let command = trimmed(cx, text);
    if command.constant().is_some_and(|value| value.expose_text().chars().count() > LONGEST_COMMAND) {
        let message = format!("Coolify stores no command of more than {LONGEST_COMMAND} characters");
        cx.error(&text.span, message, "call a script");
    }
    command
}

/// A volume or a task, which follows its own rename and its app's.
fn keyed<T>(
    owner: &Owner,
    kind: &'static Description,
    section: &str,
    name: &str,
    entry: &Entry<T>,
) -> Resource {
    let resource =
        owner.part(kind, &format!(".{section}.{name}"), &entry.span, |app| format!("{app}.{name}"));
    let resource = resource.field("name", name);
    let Some(old) = &entry.renamed_from else { return resource };
    resource.formerly(Some(format!("{}.{}", owner.former.as_ref().unwrap_or(&owner.address.name), old.value)))
}

fn mounts(cx: &mut Cx<'_, '_>, owner: &Owner, app: &App) -> Vec<Address> {
    let mut mounts = Vec::new();
    for (name, volume) in &app.volumes {
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            cx.error(&volume.span, "a volume's name must start with a letter or a digit", "rename it");
        }
        let resource = keyed(owner, &VOLUME, "volumes", name, volume).field("path", volume.path.to_string());
        mounts.push(Resource { sticky: vec!["name".to_owned()], ..resource });
    }
    for (path, file) in &app.files {
        let Some(text) = text_of(cx, file) else { continue };
        check_trimming(cx, file, text);
        let mut resource =
            owner.part(&FILE, &format!(".files.{path}"), &file.span, |app| format!("{app}:{path}"));
        resource.attachments.insert(CONTENT.to_owned(), file.bytes.clone());
        mounts.push(resource.field("path", path.as_str()).field("sha256", sha256_hex(stored(text))));
    }
    let addresses = mounts.iter().map(|mount| mount.address.clone()).collect();
    mounts.into_iter().for_each(|mount| cx.add(mount));
    addresses
}

/// Coolify trims an app's file. Nearly every file ends in a line break that nothing needs, so that alone may go.
fn check_trimming(cx: &mut Cx<'_, '_>, file: &LocalFile, text: &str) {
    let body = text.trim_end_matches(['\n', '\r']);
    let needs_its_end = body.ends_with("OPENSSH PRIVATE KEY-----") || file.name.contains("cron");
    if stored(text) != if needs_its_end { text } else { body } {
        let message = format!("Coolify would drop the white space at the start or the end of {}", file.name);
        cx.error(
            &file.span,
            message,
            "start and end it with a comment, or mount it in a service, which keeps every byte",
        );
    }
}

fn verification(
    cx: &mut Cx<'_, '_>,
    owner: &Owner,
    verify: &Verify,
    sites: &[Site<'_>],
    deployment: &Resource,
) {
    let Some(first) = sites.first() else { return };
    let path = verify.path.as_ref().map_or(first.path.as_deref().unwrap_or("/"), |path| path.as_str());
    let Some(site) = sites.iter().find(|site| path.starts_with(site.path.as_deref().unwrap_or_default()))
    else {
        let hint =
            format!("give the whole path, starting with {}", first.path.as_deref().unwrap_or_default());
        return cx.error(&verify.span, format!("none of the app's hosts serves {path}"), hint);
    };
    let resource = owner
        .part(&VERIFY, ".verify", &verify.span, str::to_owned)
        .fed_by(deployment.edges.fed_by.iter().chain([&deployment.address]).cloned())
        .field("url", format!("https://{}{path}", site.host))
        .field("contains", verify.contains.as_ref().map(|text| cx.plain_text(text, None)))
        .field("timeout", verify.timeout.as_ref().map(|timeout| timeout.as_secs()));
    let resource = cx.after_reachable(resource, site);
    cx.add(resource);
}
