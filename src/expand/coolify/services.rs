//! A service: its compose file or template, its hosts, its variables and its deployment.

use std::collections::BTreeMap;

use super::{compose, domains, placed, server_name, variables, way_in};
use crate::declaration::{Entry, Service};
use crate::expand::context::Cx;
use crate::expand::hosts::{Site, Target};
use crate::expand::references::Consumer;
use crate::model::Resource;
use crate::model::kinds::coolify::SERVICE;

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
        resource = compose::fields(cx, resource, service, compose);
    }
    let shared = service.env.values().any(|text| cx.is_internal(text));
    cx.add(
        resource
            .field("type", service.r#type.as_ref().map(|name| name.to_lowercase()))
            .field("shared_network", shared.then_some(true)),
    );
    let consumer =
        Consumer { url, server: server_name(cx, server), ..Consumer::new(owner.section, key, service) };
    let mut feeders = variables::resources(cx, &owner, &consumer, &service.env, &BTreeMap::new());
    for (name, (written, text)) in service.compose.iter().flat_map(compose::carriers) {
        feeders.push(variables::from_file(cx, &owner, &consumer, &name, written, text));
    }
    let caution = Some("a service's containers stop first, so it is down until the new ones run".to_owned());
    let deployment = way_in::noted(cx, &owner.address, owner.deployment(&feeders));
    cx.add(Resource { caution, ..deployment });
}
