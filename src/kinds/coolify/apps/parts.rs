//! What belongs to an app: its volumes, its files, its tasks and the check of its URL.

use super::commands::command;
use crate::declaration::{Entry, LocalFile};
use crate::kinds::coolify::checks::text_of;
use crate::kinds::coolify::{
    App, CONTENT, DeploymentKind, FILE, Parent, TASK, VERIFY, VOLUME, Verify, stored,
};
use crate::kinds::expand::{Cx, Site};
use crate::model::{Address, Field, KindDef, Resource, sha256_hex};

pub fn tasks(cx: &mut Cx<'_, '_>, owner: &Parent, app: &App) {
    for (name, task) in &app.tasks {
        let resource = keyed(owner, TASK.app, "tasks", name, task)
            .field(TASK.name, name)
            .field(TASK.schedule, task.schedule.to_string())
            .field(TASK.command, command(cx, &task.command))
            .optional(TASK.enabled, cx.scope.stopped().map(|_| false))
            .optional(TASK.timeout, task.timeout.as_ref().map(|limit| limit.as_secs()));
        cx.add(resource);
    }
}

/// A volume or a task, which follows its own rename and its app's.
fn keyed<K: KindDef, T>(
    owner: &Parent,
    app: Field<K, String>,
    section: &str,
    name: &str,
    entry: &Entry<T>,
) -> Resource<K> {
    let resource = owner.part(app, &format!(".{section}.{name}"), &entry.span, |app| format!("{app}.{name}"));
    let Some(old) = &entry.renamed_from else { return resource };
    resource.formerly(Some(format!("{}.{}", owner.former.as_ref().unwrap_or(&owner.address.name), old.value)))
}

pub fn mounts(cx: &mut Cx<'_, '_>, owner: &Parent, app: &App) -> Vec<Address> {
    let mut mounts = Vec::new();
    for (name, volume) in &app.volumes {
        if !name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            cx.error(&volume.span, "a volume's name must start with a letter or a digit", "rename it");
        }
        let resource = keyed(owner, VOLUME.app, "volumes", name, volume)
            .field(VOLUME.name, name)
            .field(VOLUME.path, volume.path.to_string());
        mounts.push(Resource { sticky: vec![VOLUME.name.name().to_owned()], ..resource.untyped() });
    }
    for (path, file) in &app.files {
        let Some(text) = text_of(cx, file) else { continue };
        check_trimming(cx, file, text);
        let mut resource =
            owner.part(FILE.app, &format!(".files.{path}"), &file.span, |app| format!("{app}:{path}"));
        resource.attachments.insert(CONTENT.to_owned(), file.bytes.clone());
        mounts.push(
            resource.field(FILE.path, path.as_str()).field(FILE.sha256, sha256_hex(stored(text))).untyped(),
        );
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

pub fn verification(
    cx: &mut Cx<'_, '_>,
    owner: &Parent,
    verify: &Verify,
    sites: &[Site<'_>],
    deployment: &Resource<DeploymentKind>,
) {
    // Whether a custom host answers is up to its customer.
    let mut sites = Vec::from_iter(sites.iter().filter(|site| !site.is_wildcard()));
    sites.sort_by_key(|site| site.is_custom);
    let Some(first) = sites.first() else { return };
    let path = verify.path.as_ref().map_or(first.path.as_deref().unwrap_or("/"), |path| path.as_str());
    let Some(site) = sites.iter().find(|site| path.starts_with(site.path.as_deref().unwrap_or_default()))
    else {
        let hint =
            format!("give the whole path, starting with {}", first.path.as_deref().unwrap_or_default());
        return cx.error(&verify.span, format!("none of the app's hosts serves {path}"), hint);
    };
    let resource = owner
        .part(VERIFY.app, ".verify", &verify.span, str::to_owned)
        .fed_by(deployment.edges.fed_by.iter().chain([&deployment.address]).cloned())
        .field(VERIFY.url, format!("https://{}{path}", site.host))
        .field(VERIFY.contains, verify.contains.as_ref().map(|text| cx.plain_text(text, None)))
        .field(VERIFY.timeout, verify.timeout.as_ref().map(|timeout| timeout.as_secs()));
    let mut resource = cx.after_reachable(resource, site);
    if cx.scope.followers.contains(&format!("{}.contains", resource.declared)) {
        resource.code.insert(VERIFY.contains.name().to_owned());
    }
    cx.add(resource);
}
