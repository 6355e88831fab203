//! What applications, databases and services have in common: placement, reading and moving.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::containers::Container;
use super::engines::Engine;
use super::input::{COUNT, Call, Fields, Rule, SHORT, fit, nullable, strict};
use super::replies::{Outcome, answer, invalid, message, not_found};
use super::row::{Columns, Row, new_uuid, row, stamp};
use super::variables::Env;
use super::{Coolify, applications, databases, labels, patterns, services};
use crate::sandbox::exchange::Reply;

pub const PLACEMENT: &[Fields] = &[
    strict("project_uuid server_uuid", Rule::Text),
    nullable("environment_name environment_uuid destination_uuid", Rule::Text),
    nullable("tags", Rule::List),
];

pub const COMMON: &[Fields] =
    &[strict("name", SHORT), nullable("description", Rule::Text), strict("instant_deploy", Rule::Boolean)];

pub const LIMITS: &[Fields] = &[
    strict("limits_memory limits_memory_swap limits_memory_reservation limits_cpus", Rule::Text),
    strict("limits_memory_swappiness limits_cpu_shares", COUNT),
    nullable("limits_cpuset", Rule::Text),
];

pub fn default_limits() -> Row {
    row(json!({
        "limits_memory": "0", "limits_memory_swap": "0", "limits_memory_reservation": "0", "limits_cpus": "0",
        "limits_memory_swappiness": 60, "limits_cpu_shares": 1024, "limits_cpuset": null,
    }))
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Application,
    Database(Engine),
    Service,
}

impl Kind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Application => "Application",
            Self::Database(_) => "Database",
            Self::Service => "Service",
        }
    }

    /// The first segment of its routes.
    fn collection(self) -> &'static str {
        match self {
            Self::Application => "applications",
            Self::Database(_) => "databases",
            Self::Service => "services",
        }
    }

    pub fn class(self) -> String {
        match self {
            Self::Database(engine) => format!("App\\Models\\Standalone{engine:?}"),
            _ => format!("App\\Models\\{}", self.noun()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Status {
    #[serde(rename = "exited:unhealthy")]
    Exited,
    #[serde(rename = "starting:unhealthy")]
    Starting,
    #[serde(rename = "degraded:unhealthy")]
    Degraded,
    #[serde(rename = "running:unknown")]
    Unchecked,
    #[serde(rename = "running:unhealthy")]
    Unhealthy,
    #[serde(rename = "running:healthy")]
    Healthy,
}

impl Status {
    pub fn is_running(self) -> bool {
        matches!(self, Self::Unchecked | Self::Unhealthy | Self::Healthy)
    }
}

/// Each kind of read loads different relations.
#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Nested,
    Listed,
    Single,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Resource {
    pub id: u64,
    pub uuid: String,
    pub kind: Kind,
    pub environment_id: u64,
    pub server: String,
    /// `None` is the server's first.
    #[serde(default)]
    pub destination: Option<String>,
    pub status: Status,
    pub fields: Row,
    pub variables: Vec<Row>,
    pub volumes: Vec<Row>,
    pub files: Vec<Row>,
    /// The files on the server, by `fs_path`. Only creating a mount writes one; an update does not.
    pub disk: Env,
    pub tasks: Vec<Row>,
    /// An application's domains, which nothing else may claim.
    pub claims: Vec<String>,
    tags: Vec<String>,
    /// An application's switches, its stored proxy labels, and its deployments, oldest first.
    pub settings: Row,
    #[serde(deserialize_with = "labels::stored")]
    pub labels: Vec<String>,
    pub history: Vec<String>,
    /// A service's containers, by their name in the compose file.
    pub parts: BTreeMap<String, services::Part>,
    /// The networks that a service's compose file expects to exist.
    #[serde(default)]
    pub external_networks: Vec<String>,
    /// A database's first container, whose logins and scripts made the data directory.
    pub first_start: Option<Container>,
    /// Where its last start stands among all starts of databases and services.
    pub started: u64,
}

impl Resource {
    pub fn name(&self) -> &str {
        self.fields.text("name").unwrap_or_default()
    }

    pub fn describe(&mut self, input: &Row) -> Result<(), Reply> {
        // Only a service's description has no limit.
        if self.kind != Kind::Service {
            fit(input, "description")?;
        }
        for column in ["name", "description"].into_iter().filter(|column| input.contains_key(*column)) {
            self.fields.set(column, patterns::strip_tags(&input.string(column)));
        }
        Ok(())
    }
}

fn missing(call: &Call) -> Reply {
    not_found(match call.segment(0) {
        "applications" => "Application",
        "databases" => "Database",
        _ => "Service",
    })
}

/// The resource that the first two segments of the path name.
pub fn addressed<'a>(
    resources: &'a mut BTreeMap<String, Resource>,
    call: &Call,
) -> Result<&'a mut Resource, Reply> {
    let found = resources.get_mut(call.segment(1));
    found.filter(|resource| resource.kind.collection() == call.segment(0)).ok_or_else(|| missing(call))
}

impl Coolify {
    /// A new resource at the place that a create names; the caller saves it.
    pub(super) fn place(&mut self, kind: Kind, input: &Row, call: &Call) -> Result<Resource, Reply> {
        let environment =
            input.text("environment_name").or(input.text("environment_uuid")).ok_or_else(|| {
                message(422, "You need to provide at least one of environment_name or environment_uuid.")
            })?;
        let environment_id = match self.project(&input.string("project_uuid"))?.environment(environment) {
            Some(environment) => environment.id,
            None if matches!(kind, Kind::Database(_)) => {
                return Err(message(
                    422,
                    "You need to provide a valid environment_name or environment_uuid.",
                ));
            }
            None => return Err(not_found("Environment")),
        };
        let server = self.instance.server(&input.string("server_uuid"))?;
        if server.build_server {
            return Err(invalid("server_uuid", "A build server cannot host resources."));
        }
        let destinations = server.all_destinations();
        let destination = match input.text("destination_uuid") {
            _ if destinations.len() == 1 => None,
            None => {
                return Err(message(
                    400,
                    "Server has multiple destinations and you do not set destination_uuid.",
                ));
            }
            Some(uuid) if destinations.iter().any(|each| each.uuid == uuid) => Some(uuid.to_owned()),
            Some(_) => {
                return Err(invalid("destination_uuid", "It does not belong to the specified server."));
            }
        };
        let tags = input.get("tags").and_then(Value::as_array).into_iter().flatten();
        let tags = tags.map(|tag| tag.as_str().filter(|tag| tag.len() >= 2).map(str::to_lowercase));
        let tags = tags.collect::<Option<_>>().ok_or_else(|| invalid("tags", "A tag needs 2 characters."))?;
        let uuid = new_uuid();
        let name = format!("{}-{uuid}", kind.noun().to_lowercase());
        let mut resource = Resource {
            id: self.ids.next(&kind.class()),
            uuid,
            kind,
            environment_id,
            server: server.uuid.clone(),
            destination,
            status: Status::Exited,
            fields: row(json!({ "name": name, "description": "", "created_at": stamp(call.context.now) })),
            variables: Vec::new(),
            volumes: Vec::new(),
            files: Vec::new(),
            disk: Env::new(),
            tasks: Vec::new(),
            claims: Vec::new(),
            tags,
            settings: Row::new(),
            labels: Vec::new(),
            history: Vec::new(),
            parts: BTreeMap::new(),
            external_networks: Vec::new(),
            first_start: None,
            started: 0,
        };
        resource.describe(input)?;
        Ok(resource)
    }

    pub(super) fn save(&mut self, resource: Resource) {
        self.resources.insert(resource.uuid.clone(), resource);
    }

    pub(super) fn view(&self, resource: &Resource, detail: Detail, call: &Call) -> Row {
        let mut view = match resource.kind {
            Kind::Application => applications::view(resource, detail, call),
            Kind::Database(engine) => databases::view(resource, engine, call),
            Kind::Service => services::view(resource, detail, call),
        };
        view.set("uuid", resource.uuid.as_str());
        view.set("environment_id", resource.environment_id);
        view.set("status", json!(resource.status));
        if detail == Detail::Listed && matches!(resource.kind, Kind::Database(_)) {
            view.set("backup_configs", self.latest_backups_of(resource.id));
        }
        if let Ok(server) = self.instance.server(&resource.server)
            && detail != Detail::Nested
        {
            let (uuid, network) = server.destination_of(resource).map(|it| (it.uuid, it.network)).unzip();
            let mut destination = row(json!({ "uuid": uuid, "network": network }));
            if call.sensitive {
                destination.set("server", server.view(call));
            }
            view.set("destination", destination);
        }
        view
    }

    pub(super) fn list_resources(&mut self, call: &Call) -> Outcome {
        let tag = call.request.param("tag").filter(|_| call.segment(0) == "applications");
        let mut listed: Vec<_> = (self.resources.values())
            .filter(|each| each.kind.collection() == call.segment(0))
            .filter(|each| tag.is_none_or(|tag| each.tags.iter().any(|own| own == tag)))
            .collect();
        listed.sort_by_cached_key(|each| (each.name().to_lowercase(), each.id));
        answer(200, Value::from_iter(listed.into_iter().map(|each| self.view(each, Detail::Listed, call))))
    }

    pub(super) fn read_resource(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?.clone();
        let mut view = self.view(&resource, Detail::Single, call);
        view.set("last_online_at", stamp(self.last_observed(&resource.uuid, call.context)));
        answer(200, view)
    }

    pub(super) fn move_resource(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?;
        let input = call.input(&[&[strict("environment_uuid", Rule::Text)]], "environment_uuid")?;
        let mut environments = self.projects.values().flat_map(|project| &project.environments);
        let target = environments.find(|each| input.is("environment_uuid", &each.uuid));
        let target = target.ok_or_else(|| not_found("Target environment"))?;
        let noun = resource.kind.noun();
        if target.id == resource.environment_id {
            return Err(message(400, &format!("{noun} is already in this environment.")));
        }
        resource.environment_id = target.id;
        answer(200, json!({ "message": format!("{noun} moved successfully."), "uuid": resource.uuid }))
    }

    /// A database's container is looked up by its number alone, whatever the engine, and the newest wins.
    pub(super) fn container_logs(&mut self, call: &Call) -> Outcome {
        let resource = addressed(&mut self.resources, call)?.clone();
        let namesakes = self.resources.values().filter(|other| {
            matches!((resource.kind, other.kind), (Kind::Database(_), Kind::Database(_)))
                && (other.id, &other.server) == (resource.id, &resource.server)
                && !self.containers.of(&other.uuid).is_empty()
        });
        let shown = namesakes.max_by_key(|other| other.started).unwrap_or(&resource);
        let mut containers = self.containers.of(&shown.uuid).iter();
        let container = match (resource.kind, call.request.param("sub_service_name")) {
            (Kind::Service, None) => return Err(message(400, "Sub service name is required.")),
            (Kind::Service, part) => {
                containers.find(|it| it.part.as_deref() == part).ok_or_else(|| not_found("Container"))?
            }
            _ => containers
                .next()
                .ok_or_else(|| message(400, &format!("{} is not running.", resource.kind.noun())))?,
        };
        let most =
            call.request.param("lines").and_then(|lines| lines.parse().ok()).unwrap_or(100).clamp(1, 10_000);
        let log = format!("Started {}\n{}", container.image_or_commit, container.log);
        // A line's time follows from its place, so that it is the same in every read.
        let line = |(place, line): (usize, &str)| match call.request.param("show_timestamps") {
            Some("true" | "1") => format!("2026-01-01T00:00:00.{place:09}Z {line}"),
            _ => line.to_owned(),
        };
        let lines = Vec::from_iter(log.lines().enumerate().map(line));
        answer(200, json!({ "logs": lines[lines.len().saturating_sub(most)..].join("\n") }))
    }
}
