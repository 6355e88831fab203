//! Services: compose files, written by hand or taken from a one-click template.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::compose::{self, Compose, Entry, Mount};
use super::containers::Container;
use super::input::{Call, Fields, Rule, decode, nullable, strict};
use super::jobs::Work;
use super::labels::Generator;
use super::replies::{Outcome, answer, failed_validation, framework, message, not_found};
use super::resources::{COMMON, Detail, Kind, PLACEMENT, Resource, addressed};
use super::row::{Columns, Ids, Row, new_uuid, row};
use super::storages::{new_file, new_volume};
use super::variables::interpolate;
use super::{Coolify, domains};
use crate::sandbox::exchange::Reply;
use crate::sandbox::ids::random_text;

const FIELDS: &[Fields] = &[
    nullable("docker_compose_raw", Rule::Text),
    nullable("urls", Rule::List),
    strict("force_domain_override is_container_label_escape_enabled", Rule::Boolean),
];
const CREATE_ONLY: &[Fields] = &[strict("type", Rule::Text)];
const UPDATE_ONLY: &[Fields] = &[strict("connect_to_docker_network", Rule::Boolean)];
const OF_A_PART: &[Fields] =
    &[nullable("description", Rule::Text), strict("exclude_from_status", Rule::Boolean)];
const OF_AN_APPLICATION: &[Fields] =
    &[strict("is_stripprefix_enabled is_force_https_enabled", Rule::Boolean)];

const DATABASE_IMAGES: [&str; 6] = ["postgres", "postgresql", "mysql", "mariadb", "mongo", "redis"];

/// One container of a service. Its row outlives its entry in the compose file.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Part {
    pub uuid: String,
    image: String,
    pub fqdn: Option<String>,
    /// The address that it gets whenever it has none, if its entry asks for one.
    generated_url: Option<String>,
    environment: Vec<(String, Option<String>)>,
    #[serde(default)]
    labels: Vec<String>,
    is_listed: bool,
    /// The columns that an update sets.
    settings: Row,
    /// The paths that the compose file mounts read-only.
    pub read_only: Vec<String>,
    /// Those of them that stay so, since Coolify drops the mode of a bind in the long form.
    #[serde(default)]
    mounted_read_only: Vec<String>,
    #[serde(default)]
    networks: Vec<String>,
    /// Another container waits for it to complete.
    #[serde(default)]
    pub must_finish: bool,
}

impl Part {
    /// Whether it counts as exited in the service's status.
    pub fn is_missed(&self) -> bool {
        !self.is_listed && !self.settings.flag("exclude_from_status")
    }

    /// Coolify goes by the image's name, and gives a database no domain.
    fn is_database(&self) -> bool {
        let name = self.image.rsplit('/').next().and_then(|last| last.split([':', '@']).next());
        name.is_some_and(|name| DATABASE_IMAGES.contains(&name))
    }
}

pub fn view(service: &Resource, detail: Detail, call: &Call) -> Row {
    let mut view = service.fields.clone();
    view.set("docker_compose", service.fields.string("docker_compose_raw"));
    if detail == Detail::Single {
        for (key, databases) in [("applications", false), ("databases", true)] {
            let parts = service.parts.iter().filter(|(_, part)| part.is_database() == databases).map(
                |(name, part)| {
                    let mut view = part.settings.clone();
                    view.extend(row(json!({
                        "uuid": part.uuid, "name": name, "image": part.image, "fqdn": part.fqdn,
                        "status": if part.is_listed { json!(service.status) } else { json!("exited") },
                    })));
                    view
                },
            );
            view.set(key, Value::from_iter(parts));
        }
    }
    call.shown(view, "docker_compose docker_compose_raw")
}

/// The variable whose value Coolify copies into a container's `environment` because of this entry.
fn copied<'e>(key: &'e str, value: Option<&'e str>) -> Option<&'e str> {
    let name = match value.filter(|value| !value.is_empty()) {
        None => key,
        Some(value) if value == format!("${{{key}}}") => return None,
        Some(value) => value.strip_prefix("${")?.split(['}', ':', '-', '?']).next()?,
    };
    Some(name).filter(|name| !name.starts_with("SERVICE_"))
}

/// Whether `compose up` would end before all containers have started. The service joins its destination's
/// network only afterwards, so a container that must first finish reaches `hosts` only on a network of its own.
pub fn is_stuck(service: &Resource, hosts: &[String], network: Option<&String>) -> bool {
    let shared = service.environment("is_runtime");
    service.parts.values().filter(|part| part.is_listed && part.must_finish).any(|part| {
        let mut values = part.environment.iter().filter_map(|(_, value)| value.as_ref());
        let names_host = |value: &String| {
            let value = interpolate(value, &mut |name, _| shared.get(name).cloned());
            hosts.iter().any(|host| value.contains(host))
        };
        values.any(names_host) && !network.is_some_and(|network| part.networks.contains(network))
    })
}

/// Every container gets all the service's variables, and its own `environment` on top.
pub fn containers(service: &Resource) -> Vec<Container> {
    let shared = service.environment("is_runtime");
    let expand = |text: &str| interpolate(text, &mut |name, _| shared.get(name).cloned());
    let container = |(name, part): (&String, &Part)| {
        let mut container = Container::of(service, &part.uuid, expand(&part.image));
        let own =
            part.environment.iter().filter_map(|(key, value)| Some((key.clone(), expand(value.as_ref()?))));
        container.env.extend(own);
        // These values are copied into the compose file as they are stored, and so are read a second time.
        for name in part.environment.iter().filter_map(|(key, value)| copied(key, value.as_deref())) {
            let stored = service.variable(name).map(|row| expand(&row.string("value")));
            container.env.extend(stored.map(|value| (name.to_owned(), value)));
        }
        container.read_only.clone_from(&part.mounted_read_only);
        container.part = Some(name.clone());
        let generator = Generator {
            owner: &format!("{}-{}", service.uuid, name.replace('.', "-")),
            port: None,
            forces_https: part.settings.get("is_force_https_enabled").is_none_or(|on| on == true),
            strips_prefix: part.settings.flag("is_stripprefix_enabled"),
            compresses: true,
            own: &part.labels,
        };
        container.labels = [part.labels.clone(), generator.labels(part.fqdn.as_deref())].concat();
        container.shared_network = service.fields.flag("connect_to_docker_network");
        container
    };
    service.parts.iter().filter(|(_, part)| part.is_listed).map(container).collect()
}

fn summary(service: &Resource) -> Value {
    let domains: Vec<_> =
        service.parts.values().flat_map(|part| domains::list(part.fqdn.as_deref())).collect();
    json!({ "uuid": service.uuid, "domains": domains })
}

impl Resource {
    /// A generated variable, or one that a value starts with, gets a row, which a later create collides with.
    fn declare(&mut self, key: &str, default: Option<&str>, url: &str) {
        let value = match key.strip_prefix("SERVICE_").and_then(|rest| rest.split('_').next()) {
            Some("URL") => Some(url.to_owned()),
            Some("FQDN") => Some(url.trim_start_matches("http://").to_owned()),
            Some("USER") => Some(random_text(16)),
            Some("PASSWORD" | "BASE64" | "REALBASE64" | "HEX") => Some(random_text(32)),
            _ => default.map(str::to_owned),
        };
        if self.variable(key).is_none() {
            self.add_variable(&row(json!({ "key": key, "value": value })));
        }
    }

    /// A bind mount with no inline content becomes a directory, and stored content outranks the file's.
    fn mount(&mut self, owner: &str, Mount { source, target, content, .. }: Mount, ids: &mut Ids) {
        let is_here = |row: &Row| row.is("resource_uuid", owner) && row.is("mount_path", &target);
        if !source.starts_with(['.', '/', '~']) {
            if !self.volumes.iter().any(is_here) {
                self.volumes.push(new_volume(ids, owner, &format!("{}_{source}", self.uuid), &target));
            }
        } else if !self.files.iter().any(is_here) {
            let mut file = new_file(ids, owner, &target);
            let folder = format!("/data/coolify/services/{}", self.uuid);
            file.set("fs_path", source.strip_prefix('.').map_or(source.clone(), |rest| folder + rest));
            file.set("is_directory", content.is_none());
            file.set("content", content);
            self.add_file(file);
        }
    }

    /// Each update and each start reads the compose file again. That brings back generated addresses, puts
    /// each container's first address in its `SERVICE_URL_` variable, and overwrites every variable that the file sets to a generated one.
    pub fn reparse(&mut self) {
        let mut derived = Vec::new();
        for part in self.parts.values_mut().filter(|part| part.is_listed) {
            part.fqdn = part.fqdn.take().or_else(|| part.generated_url.clone());
            if let Some((scheme, authority, path)) =
                domains::list(part.fqdn.as_deref()).find_map(domains::split)
            {
                let url = format!("{scheme}://{}{path}", authority.split(':').next().unwrap_or_default());
                let asked = part.environment.iter().filter(|(key, _)| key.starts_with("SERVICE_URL_"));
                let base = |key: &str| {
                    key.trim_end_matches(|c: char| c.is_ascii_digit()).trim_end_matches('_').to_owned()
                };
                derived.extend(
                    asked.map(|(key, _)| row(json!({ "key": base(key), "value": url, "comment": null }))),
                );
            }
            derived.extend(part.environment.iter().filter_map(|(key, value)| {
                let name = value.as_ref()?.strip_prefix('$')?.trim_start_matches('{');
                name.starts_with("SERVICE_")
                    .then(|| row(json!({ "key": key, "value": value, "comment": null })))
            }));
        }
        for variable in derived {
            match self.variables.iter_mut().find(|each| each.get("key") == variable.get("key")) {
                Some(existing) => existing.extend(variable),
                None => drop(self.add_variable(&variable)),
            }
        }
    }
}

impl Coolify {
    fn load_compose(
        &mut self,
        service: &mut Resource,
        Compose { dumped, entries, external_networks }: Compose,
    ) -> Result<(), Reply> {
        service.parts.values_mut().for_each(|part| part.is_listed = false);
        for Entry { name, image, environment, labels, mounts, networks, must_finish } in entries {
            let url =
                self.instance.server(&service.server)?.generated_url(&format!("{name}-{}", service.uuid));
            let mut public = false;
            for (key, value) in &environment {
                let asks_for_domain = key.starts_with("SERVICE_URL_") || key.starts_with("SERVICE_FQDN_");
                public |= asks_for_domain;
                if asks_for_domain {
                    service.declare(key, None, &url);
                }
                let value = value.as_deref().unwrap_or_default();
                let mut is_first = value.starts_with('$');
                interpolate(value, &mut |key, default| {
                    if std::mem::take(&mut is_first) || key.starts_with("SERVICE_") {
                        service.declare(key, default, &url);
                    }
                    None
                });
            }
            let old = service.parts.remove(&name).unwrap_or_else(|| {
                let settings = json!({ "description": null, "exclude_from_status": false, "is_stripprefix_enabled": true });
                Part { uuid: new_uuid(), settings: row(settings), ..Part::default() }
            });
            let read_only =
                mounts.iter().filter(|mount| mount.read_only).map(|mount| mount.target.clone()).collect();
            let short = mounts.iter().filter(|mount| mount.read_only && mount.is_short);
            let mounted_read_only = short.map(|mount| mount.target.clone()).collect();
            for mount in mounts {
                service.mount(&old.uuid, mount, &mut self.ids);
            }
            let generated_url = public.then_some(url);
            service.parts.insert(
                name,
                Part {
                    image,
                    generated_url,
                    environment,
                    labels,
                    is_listed: true,
                    read_only,
                    mounted_read_only,
                    networks,
                    must_finish,
                    ..old
                },
            );
        }
        service.fields.set("docker_compose_raw", dumped);
        service.external_networks = external_networks;
        Ok(())
    }

    /// Applies `urls`, saves, and starts the service if asked to.
    fn finish_service(&mut self, mut service: Resource, input: &Row, call: &Call) -> Result<Value, Reply> {
        service.reparse();
        let mut wanted = Vec::new();
        for entry in input.get("urls").and_then(Value::as_array).into_iter().flatten().cloned().map(row) {
            let refuse = |fault: String| failed_validation(vec![fault]);
            if entry.keys().any(|key| key != "name" && key != "url") {
                return Err(refuse("An entry of urls takes only name and url.".into()));
            }
            let name = entry.string("name");
            let part = service.parts.get_mut(&name).filter(|part| !part.is_database());
            let part = part.ok_or_else(|| refuse(format!("Service container with '{name}' not found.")))?;
            part.fqdn = domains::normalise("urls", entry.text("url"))?;
            let claims = domains::claims(part.fqdn.as_deref());
            self.check_claims(&part.uuid, &claims, input)?;
            for domain in claims {
                if wanted.contains(&domain) && !input.flag("force_domain_override") {
                    return Err(refuse(format!("The request contains conflicting URLs: {domain}")));
                }
                wanted.push(domain);
            }
        }
        if input.flag("instant_deploy") {
            self.enqueue(&service.uuid, Work::Start, call.context);
        }
        let reply = summary(&service);
        self.save(service);
        Ok(reply)
    }

    pub(super) fn create_service(&mut self, call: &Call) -> Outcome {
        let mut input = call.input(&[PLACEMENT, COMMON, FIELDS, CREATE_ONLY], "project_uuid server_uuid")?;
        decode(&mut input, "docker_compose_raw")?;
        let text = match (input.text("type"), input.text("docker_compose_raw")) {
            (None, Some(text)) => text.to_owned(),
            (Some(name), None) => compose::template(name).ok_or_else(|| {
                let valid: Vec<_> = compose::ONE_CLICK.iter().map(|(name, ..)| name).collect();
                Reply::json(404, &json!({ "message": "Service not found.", "valid_service_types": valid }))
            })?,
            _ => return Err(message(422, "Provide exactly one of type and docker_compose_raw.")),
        };
        let mut service = self.place(Kind::Service, &input, call)?;
        service.fields.extend(row(json!({
            "service_type": input.get("type"), "connect_to_docker_network": false,
            "is_container_label_escape_enabled": true,
        })));
        service.fields.fill(&input, "is_container_label_escape_enabled");
        self.load_compose(&mut service, compose::parse(&text)?)?;
        answer(201, self.finish_service(service, &input, call)?)
    }

    /// Writes the container's image into the compose file, even if it had left it.
    pub(super) fn update_service_part(&mut self, call: &Call) -> Outcome {
        let Resource { parts, fields, .. } = addressed(&mut self.resources, call)?;
        let database = call.segment(2) == "databases";
        let input = call.input(&[OF_A_PART, if database { &[] } else { OF_AN_APPLICATION }], "")?;
        let found =
            parts.iter_mut().find(|(_, part)| part.uuid == call.segment(3) && part.is_database() == database);
        let noun = if database { "Service database" } else { "Service application" };
        let (name, part) = found.ok_or_else(|| not_found(noun))?;
        part.settings.extend(input);
        part.is_listed = true;
        let compose = compose::with_image(&fields.string("docker_compose_raw"), name, &part.image);
        fields.set("docker_compose_raw", compose.ok_or_else(|| framework(500))?);
        answer(200, json!({ "uuid": part.uuid }))
    }

    pub(super) fn update_service(&mut self, call: &Call) -> Outcome {
        let mut service = addressed(&mut self.resources, call)?.clone();
        let mut input = call.input(&[COMMON, FIELDS, UPDATE_ONLY], "")?;
        decode(&mut input, "docker_compose_raw")?;
        if let Some(text) = input.text("docker_compose_raw") {
            self.load_compose(&mut service, compose::parse(text)?)?;
        }
        service.describe(&input)?;
        service.fields.fill(&input, "connect_to_docker_network is_container_label_escape_enabled");
        // The other fields stay saved even if `urls` is refused.
        self.save(service.clone());
        answer(200, self.finish_service(service, &input, call)?)
    }
}
