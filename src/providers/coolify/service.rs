//! Services: a compose file with the files that it mounts, or a one-click template.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::{Client, Created, LAG, Uuid};
use super::container::{self, Container};
use super::resources::Collection::Services as SERVICES;
use super::resources::{self, Row, merged, unless_blocked};
use super::storages::{Storage, Storages};
use super::stored_compose::StoredCompose;
use super::{data, domains, labels};
use crate::http::Method;
use crate::kinds::coolify::{COMPOSE, COMPOSE_WITH_FILES, SCOPE_NETWORK, SERVICE, ServiceKind, WAY_IN};
use crate::model::{
    Block, Condition, Each, Error, Fault, Field, Memo, Observation, Op, Probe, Single, Update, Values, Write,
    Written, sha256_hex,
};
use crate::providers::nullable;

pub struct Services(pub Arc<Client>);

#[derive(Deserialize)]
pub struct Service {
    #[serde(flatten)]
    row: Row,
    #[serde(deserialize_with = "nullable")]
    pub service_type: Option<String>,
    pub connect_to_docker_network: Option<bool>,
    applications: Vec<Container>,
    #[serde(default)]
    databases: Vec<Container>,
}

/// A digest of a compose file's meaning, since each start lays it out anew. It leaves out of each mount
/// the content, which Coolify drops, and `read_only`, which it ignores.
fn meaning(compose: &[u8]) -> String {
    let Ok(mut document) = serde_saphyr::from_slice::<Json>(compose) else { return sha256_hex(compose) };
    let containers = document.get_mut("services").and_then(Json::as_object_mut);
    let volumes =
        containers.into_iter().flatten().filter_map(|(_, each)| each.get_mut("volumes")?.as_array_mut());
    for mount in volumes.flatten().filter_map(Json::as_object_mut) {
        mount.retain(|key, _| !matches!(key.as_str(), "content" | "read_only"));
    }
    sha256_hex(document.to_string())
}

/// The service with this name that has this container.
pub async fn holding(client: &Client, name: &str, container: &Uuid) -> Result<Option<Row>, Error> {
    for row in client.inventory(&Memo::default(), SERVICES).await?.named(name) {
        let service: Option<Service> = client.find(&SERVICES.one(&row.uuid)).await?;
        if let Some(service) = service.filter(|it| it.applications.iter().any(|each| each.uuid == *container))
        {
            return Ok(Some(service.row));
        }
    }
    Ok(None)
}

impl Service {
    pub fn container_names(&self) -> Vec<String> {
        self.applications.iter().chain(&self.databases).map(|container| container.name.clone()).collect()
    }

    pub fn compose(&self) -> &str {
        self.row.docker_compose_raw.as_deref().unwrap_or_default()
    }

    fn compose_digest(&self) -> String {
        meaning(self.compose().as_bytes())
    }

    /// The stored compose file with the labels that `fields` call for, unless it has them.
    fn relabelled(&self, fields: &Values<ServiceKind>) -> Result<Option<String>, Error> {
        if labels::way_in(fields).is_empty() && !self.compose().contains(labels::OURS) {
            return Ok(None);
        }
        let (mut compose, mut changed) = (StoredCompose::read(self.compose())?, false);
        for container in &self.applications {
            let (backend, name) = (container.backend(fields, &compose)?, &container.name);
            if labels::is_guarded(fields) && backend.is_exposed(|port| compose.publishes(name, port)) {
                let reason = format!(
                    "`{name}` publishes the port of its hosts on the server, where Access does not guard it"
                );
                return Err(Block::new(reason, "use a `compose` file that does not publish that port").into());
            }
            if !backend.is_labelled(compose.labels(name)) {
                let labels = backend.relabelled(compose.labels(name))?;
                compose.set_labels(name, labels);
                changed = true;
            }
        }
        Ok(changed.then(|| compose.into_text()))
    }

    /// The file that the field `files.<container>:<path>` stands for.
    fn file<'a>(&self, storages: &'a Storages, name: &str) -> Option<&'a Storage> {
        let (container, path) = name.split_once(':')?;
        let container =
            self.applications.iter().chain(&self.databases).find(|each| each.name == container)?;
        let mounted =
            |file: &&Storage| file.resource_uuid.as_ref().is_none_or(|owner| *owner == container.uuid);
        storages.files.iter().filter(mounted).find(|file| file.mount_path == path)
    }
}

/// The members of `family` that are declared or recorded. What else a service has is not ours.
fn managed<'a, T>(
    desired: &'a Values<ServiceKind>,
    recorded: Option<&'a Values<ServiceKind>>,
    family: Field<ServiceKind, Each<T>>,
) -> BTreeSet<&'a str> {
    [desired]
        .into_iter()
        .chain(recorded)
        .flat_map(|fields| fields.under(family))
        .map(|(name, _)| name)
        .collect()
}

fn upload(compose: impl AsRef<[u8]>) -> Json {
    json!({ "docker_compose_raw": STANDARD.encode(compose) })
}

#[async_trait]
impl Single for Services {
    type Kind = ServiceKind;

    async fn read(&self, memo: &Memo, probe: &Probe<ServiceKind>) -> Result<Observation<ServiceKind>, Error> {
        let (client, desired) = (&self.0, &probe.fields);
        let recorded = probe.record.as_ref().map(|record| &record.fields);
        let note = |name| probe.record.as_ref().and_then(|record| record.notes.get(name));
        let (mut observation, mut guardable) = (Observation::default(), Ok(()));
        let services = client.inventory_for(memo, SERVICES, probe).await?;
        for row in services.candidates(probe) {
            if client.has_left(probe, SERVICES, row).await? {
                continue;
            }
            let Some(service) = client.find::<Service>(&SERVICES.one(&row.uuid)).await? else { continue };
            let mut object = client.placed(memo, probe, row).await?;
            let live = service.compose_digest();
            let compose = note(SERVICE.compose_sent)
                .filter(|_| note(SERVICE.compose_stored) == Some(&live))
                .unwrap_or(&live);
            let mut fields = Values::new()
                .with(SERVICE.template, service.service_type.clone())
                .with(SERVICE.compose, service.service_type.is_none().then_some(compose))
                .with(SERVICE.shared_network, service.connect_to_docker_network.filter(|on| *on));
            let served = managed(desired, recorded, SERVICE.hosts);
            for container in service.applications.iter().filter(|each| served.contains(each.name.as_str())) {
                let hosts = container.hosts();
                if container.is_stripprefix_enabled == Some(true)
                    && hosts.iter().any(|host| domains::has_path(host))
                {
                    object.condition = Condition::Unfinished(format!("`{}` strips its path", container.name));
                }
                fields = fields.with(SERVICE.hosts.at(&container.name), (!hosts.is_empty()).then_some(hosts));
            }
            for name in managed(desired, recorded, SERVICE.files) {
                let storages = client.storages(memo, SERVICES, row.uuid.as_str()).await?;
                let file = service.file(&storages, name).filter(|file| file.is_directory != Some(true));
                let content = file.map(|file| file.content.as_deref().unwrap_or_default());
                fields = fields.with(SERVICE.files.at(name), content.map(sha256_hex));
            }
            object.fields.overlay(&fields);
            if service.service_type.is_none()
                && desired.get(SERVICE.compose).is_some_and(|new| new != compose)
            {
                let losses = data::compose_losses(
                    service.compose(),
                    desired,
                    &managed(desired, recorded, SERVICE.files),
                );
                guardable = guardable.and(losses.map(|losses| object.losses = losses));
            }
            if service.service_type.is_some()
                && service.service_type.as_deref() == desired.get(SERVICE.template)
            {
                guardable = guardable.and(service.relabelled(desired).map(drop));
            }
            if !served.is_empty() || [desired].into_iter().chain(recorded).any(|it| it.has(WAY_IN.behind)) {
                let program = client.proxy_program(client.server_of(Some(row), desired).await?).await?;
                labels::describe(&mut object, probe, program, |it| {
                    matches!(service.relabelled(it), Ok(None))
                });
            }
            observation.objects.push(object);
        }
        let writable = async {
            guardable?;
            client.check_server(desired, &observation).await?;
            client
                .check_ports(desired, &desired.list(SERVICE.proxy_ports), services.candidates(probe).pop())
                .await?;
            client.check_guard(desired, services.candidates(probe).pop()).await
        };
        let writable = writable.await;
        unless_blocked(observation, writable)
    }

    async fn write(&self, write: &Write<ServiceKind>) -> Result<Written<ServiceKind>, Error> {
        match &write.op {
            Op::Create => self.create(write).await,
            Op::Update(update) => self.update(write, update).await,
            Op::Delete(_) => self.0.remove(write, SERVICES).await,
        }
    }
}

impl Services {
    async fn create(&self, write: &Write<ServiceKind>) -> Result<Written<ServiceKind>, Error> {
        let placement = self.0.placement(write).await?;
        let first = write.attachments.get(COMPOSE_WITH_FILES);
        let kind = first.map_or_else(|| json!({ "type": write.fields.get(SERVICE.template) }), upload);
        let body = merged([placement.body.clone(), resources::identity(write)?, kind]);
        let Created { uuid } = self.0.create(SERVICES.path(), &body).await.map_err(|error| {
            match write.fields.get(SERVICE.template).filter(|_| error.message.contains("Service not found")) {
                Some(name) => Error::of(Fault::Refused, format!("Coolify has no one-click service `{name}`"))
                    .hint("use its name in lower case as Coolify's list of services has it, such as `uptime-kuma`"),
                None => error,
            }
        })?;
        let written = placement.written(&uuid);
        write.checkpoint(written.clone()).await?;
        let mut service = self.0.get_written(write, &SERVICES.one(&uuid)).await?;
        if first != write.attachments.get(COMPOSE) {
            service = self.send_last(write, &service).await?;
        }
        self.configure(write, &service, true, written).await
    }

    async fn update(
        &self,
        write: &Write<ServiceKind>,
        update: &Update<ServiceKind>,
    ) -> Result<Written<ServiceKind>, Error> {
        let path = SERVICES.one(&update.live.id);
        let mut service: Service = self.0.get_written(write, &path).await?;
        let written = self.0.move_home(write, update, &path).await?;
        let files: Vec<_> = update.changed.iter().filter_map(|name| SERVICE.files.key_of(name)).collect();
        let is_changed = update.changes(SERVICE.compose) || !files.is_empty();
        if let Some(first) = write.attachments.get(COMPOSE_WITH_FILES).filter(|_| is_changed) {
            // Updating a container's row puts it back into the compose file, so that comes first.
            self.align_rows(write, &service, false).await?;
            self.delete_files(&service, &files, first).await?;
            if Some(first) != write.attachments.get(COMPOSE) {
                self.0.patch(&path, &upload(first)).await?;
            }
            service = self.send_last(write, &service).await?;
        }
        self.align_rows(write, &service, true).await?;
        self.configure(write, &service, update.resumed, written).await
    }

    /// Updates the rows of the containers that the declared compose file has, or of those that it lacks.
    async fn align_rows(
        &self,
        write: &Write<ServiceKind>,
        service: &Service,
        listed: bool,
    ) -> Result<(), Error> {
        let Some(names) = write.attachments.get(COMPOSE).and_then(|text| container::names_in(text)) else {
            return Ok(());
        };
        for (kind, containers) in [("applications", &service.applications), ("databases", &service.databases)]
        {
            for container in containers.iter().filter(|each| names.contains(&each.name) == listed) {
                if let Some(body) = container.retirement(listed) {
                    let path = format!("{}/{kind}/{}", SERVICES.one(&service.row.uuid), container.uuid);
                    self.0.patch(&path, &body).await?;
                }
            }
        }
        Ok(())
    }

    /// A file's stored content outranks that in the compose file and reaches the server only once, so a
    /// changed file is deleted first. Coolify refuses that while the compose file mounts it read-only.
    async fn delete_files(&self, service: &Service, names: &[&str], writable: &[u8]) -> Result<(), Error> {
        if names.is_empty() {
            return Ok(());
        }
        let id = service.row.uuid.as_str();
        let storages = self.0.storages(&Memo::default(), SERVICES, id).await?;
        let files = names.iter().filter_map(|name| service.file(&storages, name));
        let (folders, files): (Vec<_>, Vec<_>) = files.partition(|file| file.is_directory == Some(true));
        if let Some(folder) = folders.first() {
            return Err(Error::new(format!(
                "Coolify mounts a folder at {}, where a file is declared",
                folder.mount_path
            ))
            .hint(
                "delete that storage in Coolify, which deletes the folder on the server; then apply again",
            ));
        }
        if !files.is_empty() {
            self.0.patch(&SERVICES.one(id), &upload(writable)).await?;
        }
        for file in files {
            self.0.delete_storage(SERVICES, id, file.uuid.as_str()).await?;
        }
        Ok(())
    }

    /// Sends the compose file that is to stay, and reads the service once it shows it. Coolify's rewriting
    /// may undo the whole change, so after a while the old file is taken to be the new one.
    async fn send_last(&self, write: &Write<ServiceKind>, old: &Service) -> Result<Service, Error> {
        let last = write.attachments.get(COMPOSE).map(|text| String::from_utf8_lossy(text));
        let mut last = last.unwrap_or_default().into_owned();
        if last.contains(SCOPE_NETWORK) {
            last = last.replace(
                &json!(SCOPE_NETWORK).to_string(),
                &json!(self.0.network_of(write, &old.row).await?).to_string(),
            );
        }
        let path = SERVICES.one(&old.row.uuid);
        self.0.patch(&path, &upload(&last)).await?;
        let (before, sent, asked) = (old.compose_digest(), meaning(last.as_bytes()), Instant::now());
        let between = write.attachments.get(COMPOSE_WITH_FILES).map(|text| meaning(text));
        let shown = || async {
            let service: Service = self.0.get(&path).await?;
            let live = service.compose_digest();
            let waited = asked.elapsed() >= self.0.patience(LAG) / 3;
            let is_new = live != before && Some(&live) != between.as_ref();
            Ok((is_new || live == sent || waited).then_some(service))
        };
        write.wait_for("Coolify to show the compose file", LAG, shown).await
    }

    /// Sets what a create cannot. A template gives some containers a public address of its own making,
    /// which a `new` service loses.
    async fn configure(
        &self,
        write: &Write<ServiceKind>,
        service: &Service,
        new: bool,
        mut written: Written<ServiceKind>,
    ) -> Result<Written<ServiceKind>, Error> {
        let (path, fields) = (SERVICES.one(&service.row.uuid), &write.fields);
        let names: Vec<_> = service.applications.iter().map(|each| each.name.as_str()).collect();
        let wildcards = fields.under(WAY_IN.wildcards).filter_map(|(place, _)| place.split('/').next());
        let mut reached = fields.under(SERVICE.hosts).map(|(name, _)| name).chain(wildcards);
        if let Some(name) = reached.find(|name| !names.contains(name)) {
            return Err(Error::new(format!(
                "the service has no container `{name}` that Coolify gives hosts to"
            ))
            .hint(format!("name one of these in `hosts`: {}", names.join(", "))));
        }
        let served = managed(fields, Some(&write.record.fields), SERVICE.hosts);
        let is_labelled = self.0.takes_labels(fields, Some(&service.row)).await?;
        let relabelled = service.relabelled(&if is_labelled { fields.clone() } else { Values::new() })?;
        let mut urls = Vec::new();
        for container in service.applications.iter().filter(|each| new || served.contains(each.name.as_str()))
        {
            let hosts = fields.list(SERVICE.hosts.at(&container.name));
            let strips = hosts.iter().any(|host| domains::has_path(host)).then_some("is_stripprefix_enabled");
            // A tunnel speaks plain HTTP to the proxy, whose own routers would redirect it without end.
            let loops = fields.has(WAY_IN.behind) && !is_labelled && !hosts.is_empty();
            let off: Json = strips
                .into_iter()
                .chain(loops.then_some("is_force_https_enabled"))
                .map(|it| (it, false))
                .collect();
            if off != json!({}) {
                self.0.patch(&format!("{path}/applications/{}", container.uuid), &off).await?;
            }
            if hosts != container.hosts() {
                let url =
                    if hosts.is_empty() { container.no_hosts(service.compose()) } else { hosts.join(",") };
                urls.push(json!({ "name": container.name, "url": url }));
            }
        }
        let network = json!({ "connect_to_docker_network": fields.flag(SERVICE.shared_network) });
        let urls = (!urls.is_empty()).then(|| json!({ "urls": urls }));
        let stored =
            relabelled.as_ref().map_or_else(|| service.compose_digest(), |text| meaning(text.as_bytes()));
        let compose = relabelled.map(upload);
        let body = merged([service.row.identity(write)?, network].into_iter().chain(urls).chain(compose));
        self.0.claim(write, Method::PATCH, &path, body).await?.success()?;
        if let Some(sent) = fields.get(SERVICE.compose) {
            written.notes =
                written.notes.with(SERVICE.compose_sent, sent).with(SERVICE.compose_stored, stored);
        }
        Ok(written)
    }
}
