//! A compose file as Coolify must be given it, with the fields that stand for it in a plan.

mod claims;
mod document;
mod file;
mod outline;
mod rewrite;

pub use self::claims::claim_port;
pub use self::file::{Compose, Volume};
pub use self::outline::looks_secret;
pub use self::rewrite::carriers;
use self::rewrite::{Form, Rewriter};
use super::checks::text_of;
use super::placement::look_up;
use super::servers::server_name;
use super::stores;
use crate::kinds::coolify::{
    COMPOSE, COMPOSE_WITH_FILES, Published, SERVICE, Service, ServiceKind, USUAL_PROXY_PORTS,
};
use crate::kinds::expand::Cx;
use crate::model::{Resource, Stored, Value, sha256_hex};

pub fn fields(
    cx: &mut Cx<'_, '_>,
    mut resource: Resource<ServiceKind>,
    service: &Service,
    compose: &Compose,
) -> Resource<ServiceKind> {
    for (name, container) in &compose.containers {
        for volume in &container.volumes {
            let Volume::Bind(bind) = volume else { continue };
            let Some(mount) = &bind.file else { continue };
            let Some(content) = text_of(cx, &mount.file) else { continue };
            if mount.is_secret {
                Value::secret(content.trim());
            }
            let digest = Value::derived(sha256_hex(content), mount.is_secret);
            resource = resource.field(SERVICE.files.at(format!("{name}:{}", bind.target)), digest);
        }
    }
    let server = server_name(cx, service.server.as_ref());
    let published = Vec::from_iter(compose.containers.values().flat_map(|it| &it.published));
    published.iter().for_each(|port| claim_port(cx, server.as_deref(), port));
    let is_taken = |port: &&str| published.iter().any(|it| it.clash(&Published::of(port, None)).is_some());
    let taken = Vec::from_iter(USUAL_PROXY_PORTS.into_iter().filter(is_taken));
    // Two containers cannot hold one port of the server.
    resource.succeeds.take_if(|_| !published.is_empty());

    let early = claims::early_joiners(cx, service, compose, server.as_deref());
    let rewriter = Rewriter { compose, env: &service.env, early: &early };
    let [with_files, last] = [Form::WithFiles, Form::Last].map(|form| rewriter.document(form));
    for (name, document) in [(COMPOSE_WITH_FILES, &with_files), (COMPOSE, &last)] {
        resource.attachments.insert(name.to_owned(), document::text(document).into_bytes().into());
    }
    let stores = stores::of_compose(&document::meaning(&with_files));
    let pulled = compose.services().iter().map(|it| &it.value).filter(|it| it.get("build").is_none());
    let pulled =
        pulled.filter(|it| it.get("pull_policy").is_none_or(|policy| policy.as_str() != Some("never")));
    for image in pulled.filter_map(|it| it.get("image")?.as_str()).filter(|image| !image.contains('$')) {
        look_up(cx, &mut resource, &image.into());
    }
    for (name, value) in outline::of(compose) {
        resource.set(SERVICE.outline.at(name), value);
    }
    resource
        .optional(SERVICE.stores, (!stores.is_empty()).then_some(Stored(stores)))
        .optional(SERVICE.proxy_ports, (!taken.is_empty()).then_some(taken))
        .field(SERVICE.compose, sha256_hex(document::meaning(&last).to_string()))
}
