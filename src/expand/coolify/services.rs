//! A service: its compose file or template, its hosts, its variables and its deployment.

use std::collections::BTreeMap;

use serde_json::{Value as Json, json};

use super::{domains, look_up, placed, server_name, text_of, variables, way_in};
use crate::declaration::{Compose, Entry, Mount, Service};
use crate::expand::context::Cx;
use crate::expand::hosts::{Site, Target};
use crate::expand::references::Consumer;
use crate::model::kinds::coolify::{COMPOSE, SERVICE, STORES, WRITABLE_COMPOSE, stored};
use crate::model::{Resource, sha256_hex, stores};

pub fn outputs(cx: &mut Cx<'_, '_>, key: &str, service: &Service) {
    for container in service.hosts.keys() {
        if let Some(site) = cx.sites_of(Target::Service { key, container }).first() {
            cx.define(format!("services.{key}.{container}.url"), site.url());
        }
    }
}

pub fn resources<'a>(cx: &mut Cx<'_, 'a>, key: &'a str, service: &'a Entry<Service>) {
    let server = service.server.as_ref();
    let (mut resource, owner) = placed(cx, &SERVICE, "services", key, service, server);
    let mut url = None;
    for (container, served) in &service.hosts {
        let sites = cx.sites_of(Target::Service { key, container });
        url = url.or_else(|| sites.first().map(Site::url));
        let port = served.port.as_ref().map(|port| port.value);
        resource = resource.field(format!("hosts.{container}"), domains(cx, &sites, port, server));
        resource = way_in::fields(cx, resource, &sites);
    }
    if let Some(compose) = &service.compose {
        resource = with_compose(cx, resource, compose);
    }
    let shared = service.env.values().any(|text| cx.is_internal(text));
    cx.add(
        resource
            .field("type", service.r#type.as_ref().map(|name| name.to_lowercase()))
            .field("shared_network", shared.then_some(true)),
    );
    let consumer =
        Consumer { url, server: server_name(cx, server), ..Consumer::new(owner.section, key, service) };
    let feeders = variables::resources(cx, &owner, &consumer, &service.env, &BTreeMap::new());
    let caution = Some("a service's containers stop first, so it is down until the new ones run".to_owned());
    let deployment = way_in::noted(cx, &owner.address, owner.deployment(&feeders));
    cx.add(Resource { caution, ..deployment });
}

fn with_compose(cx: &mut Cx<'_, '_>, mut resource: Resource, compose: &Compose) -> Resource {
    let text = compose.file.text().unwrap_or_default();
    let mut contents = Vec::new();
    for mount in &compose.mounts {
        let Some(content) = text_of(cx, &mount.file) else { continue };
        let field = format!("files.{}:{}", mount.container, mount.target);
        resource = resource.field(field, sha256_hex(stored(content)));
        contents.push((mount, content));
    }
    for (name, keep_read_only) in [(COMPOSE, true), (WRITABLE_COMPOSE, false)] {
        let upload =
            if contents.is_empty() { Some(text.clone()) } else { inlined(&text, &contents, keep_read_only) };
        let Some(upload) = upload else {
            let message = format!("the files that {} mounts cannot be put into it", compose.file.name);
            cx.error(&compose.file.span, message, "write it as plain YAML, without tags such as `!reset`");
            break;
        };
        if name == COMPOSE {
            let stores = stores::of_compose(&parsed(&upload).unwrap_or_default());
            resource = resource.optional(STORES, (!stores.is_empty()).then(|| json!(stores)));
        }
        resource.attachments.insert(name.to_owned(), upload.into_bytes().into());
    }
    let document = parsed(&text).unwrap_or_default();
    let containers = document["services"].as_object().into_iter().flat_map(|all| all.values());
    let pulled = containers.filter(|it| it["build"].is_null() && it["pull_policy"] != "never");
    for image in pulled.filter_map(|it| it["image"].as_str()).filter(|image| !image.contains('$')) {
        look_up(cx, &mut resource, &image.into());
    }
    // Two containers cannot hold one port of the server.
    resource.succeeds.take_if(|_| !compose.published.is_empty());
    resource.field("compose", sha256_hex(meaning(&text).unwrap_or(text)))
}

fn parsed(text: &str) -> Option<Json> {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true }).ok()
}

/// The file without its layout, so that no editor or formatter restarts a service. Quotes around a number
/// stay, since Compose tells the two apart.
fn meaning(text: &str) -> Option<String> {
    let mut document = parsed(text)?;
    let is_empty = |section: &Json| section.is_null() || *section == json!({});
    document.as_object_mut()?.retain(|name, section| !name.starts_with("x-") && !is_empty(section));
    document.sort_all_objects();
    Some(document.to_string())
}

/// The compose file with each local file's content in its mount, which is how Coolify takes files. It
/// is written as JSON, the one form of YAML in which every content stays exactly as it is.
fn inlined(text: &str, contents: &[(&Mount, &str)], keep_read_only: bool) -> Option<String> {
    let mut document = parsed(text)?;
    for (container, service) in document.get_mut("services")?.as_object_mut()? {
        let Some(volumes) = service.get_mut("volumes").and_then(Json::as_array_mut) else { continue };
        let with_contents = |volume: Json| {
            let Some((source, target, read_only)) = bind(&volume) else { return vec![volume] };
            let files = contents.iter().filter(|(mount, _)| {
                let (from, to) = (below(&mount.source, source), below(&mount.target, target));
                mount.container == *container && from.is_some() && from == to
            });
            let entry = |(mount, content): &(&Mount, &str)| {
                json!({
                    "type": "bind", "source": within_service(&mount.source), "target": mount.target,
                    "read_only": read_only && keep_read_only, "content": content,
                })
            };
            Some(files.map(entry).collect::<Vec<_>>())
                .filter(|files| !files.is_empty())
                .unwrap_or(vec![volume.clone()])
        };
        *volumes = std::mem::take(volumes).into_iter().flat_map(with_contents).collect();
    }
    Some(document.to_string())
}

/// A mount's source and target, and whether it is read-only.
fn bind(volume: &Json) -> Option<(&str, &str, bool)> {
    if let Some(short) = volume.as_str() {
        let mut parts = short.split(':');
        let (source, target, modes) = (parts.next()?, parts.next()?, parts.next().unwrap_or_default());
        return Some((source, target, modes.split(',').any(|mode| mode == "ro")));
    }
    let read_only = volume.get("read_only") == Some(&Json::Bool(true));
    Some((volume.get("source")?.as_str()?, volume.get("target")?.as_str()?, read_only))
}

/// The rest of `path`, if it is `root` or lies inside it.
fn below<'p>(path: &'p str, root: &str) -> Option<&'p str> {
    path.strip_prefix(root.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// On the server, a path that climbs would leave the service's own folder.
fn within_service(source: &str) -> String {
    let parts =
        source.split('/').filter(|part| *part != ".").map(|part| if part == ".." { "_parent" } else { part });
    format!("./{}", parts.collect::<Vec<_>>().join("/"))
}
