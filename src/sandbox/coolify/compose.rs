//! What Coolify reads out of a compose file, and its one-click templates.

use serde_json::Value;

use super::replies::framework;
use super::row::{Columns, Row, row};
use crate::sandbox::exchange::Reply;
use crate::sandbox::json::plain;

/// Name, image, port and data folder.
pub const ONE_CLICK: &[(&str, &str, u16, &str)] = &[
    ("gitea", "gitea/gitea:latest", 3000, "/data"),
    ("grafana", "grafana/grafana-oss", 3000, "/var/lib/grafana"),
    ("mailpit", "axllent/mailpit", 8025, "/data"),
    ("meilisearch", "getmeili/meilisearch:latest", 7700, "/meili_data"),
    ("n8n", "n8nio/n8n", 5678, "/home/node/.n8n"),
    ("uptime-kuma", "louislam/uptime-kuma:2", 3001, "/app/data"),
    ("vaultwarden", "vaultwarden/server:latest", 80, "/data"),
];

pub fn template(wanted: &str) -> Option<String> {
    let (name, image, port, data) = ONE_CLICK.iter().find(|(name, ..)| *name == wanted)?;
    let upper = name.replace('-', "").to_uppercase();
    let more = if *name == "vaultwarden" { "\n      - SIGNUPS_ALLOWED=${SIGNUP_ALLOWED:-true}" } else { "" };
    Some(format!(
        "services:
  {name}:
    image: {image}
    environment:
      - SERVICE_URL_{upper}_{port}
      - ADMIN_PASSWORD=${{SERVICE_PASSWORD_{upper}}}{more}
    volumes:
      - {name}-data:{data}
"
    ))
}

pub struct Compose {
    /// The file as it reads back: no comments, no layout and no inline file contents.
    pub dumped: String,
    pub entries: Vec<Entry>,
    pub external_networks: Vec<String>,
}

pub struct Entry {
    pub name: String,
    pub image: String,
    /// A name with no value passes the variable through.
    pub environment: Vec<(String, Option<String>)>,
    pub labels: Vec<String>,
    pub mounts: Vec<Mount>,
    pub networks: Vec<String>,
    pub must_finish: bool,
}

pub struct Mount {
    pub source: String,
    pub target: String,
    pub content: Option<String>,
    pub read_only: bool,
    pub is_short: bool,
}

fn scalar(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| plain(value))
}

/// A section that may be a map, or a list of `NAME=value`.
fn pairs(service: &Row, section: &str) -> Vec<(String, Option<String>)> {
    let pair = |line: &str| match line.split_once('=') {
        Some((key, value)) => (key.to_owned(), Some(value.to_owned())),
        None => (line.to_owned(), None),
    };
    match service.get(section) {
        Some(Value::Object(map)) => map.iter().map(|(key, value)| (key.clone(), scalar(value))).collect(),
        Some(Value::Array(lines)) => lines.iter().filter_map(Value::as_str).map(pair).collect(),
        _ => Vec::new(),
    }
}

/// Takes any inline content out of the volume.
fn mount(volume: &mut Value) -> Option<Mount> {
    if let Value::Object(long) = volume {
        let content = long.remove("content").as_ref().and_then(scalar);
        return Some(Mount {
            source: long.text("source")?.into(),
            target: long.text("target")?.into(),
            content,
            read_only: long.flag("read_only"),
            is_short: false,
        });
    }
    let mut parts = volume.as_str()?.split(':');
    let (source, target) = (parts.next()?.into(), parts.next()?.into());
    let read_only = parts.next().is_some_and(|modes| modes.split(',').any(|mode| mode == "ro"));
    Some(Mount { source, target, content: None, read_only, is_short: true })
}

/// Nothing catches the parser's exception, so a bad file is a 500.
pub fn parse(text: &str) -> Result<Compose, Reply> {
    let mut document = row(serde_saphyr::from_str(text).map_err(|_| framework(500))?);
    let services =
        document.get_mut("services").and_then(Value::as_object_mut).ok_or_else(|| framework(500))?;
    let awaited = services.values().filter_map(|service| service["depends_on"].as_object()).flatten();
    let awaited = awaited.filter(|(_, wait)| wait["condition"] == "service_completed_successfully");
    let (must_finish, mut entries) = (Vec::from_iter(awaited.map(|(name, _)| name.clone())), Vec::new());
    for (name, service) in services {
        let service = service.as_object_mut().ok_or_else(|| framework(500))?;
        let volumes = service.get_mut("volumes").and_then(Value::as_array_mut);
        let mounts = volumes.into_iter().flatten().filter_map(mount).collect();
        entries.push(Entry {
            name: name.clone(),
            image: service.string("image"),
            environment: pairs(service, "environment"),
            labels: pairs(service, "labels")
                .into_iter()
                .map(|(key, value)| format!("{key}={}", value.unwrap_or_default()))
                .collect(),
            mounts,
            networks: pairs(service, "networks").into_iter().map(|(name, _)| name).collect(),
            must_finish: must_finish.contains(name),
        });
    }
    let networks = document.get("networks").and_then(Value::as_object).into_iter().flatten();
    let external = networks.filter(|(_, network)| network["external"] == true);
    let external_networks =
        external.map(|(key, network)| network["name"].as_str().unwrap_or(key).to_owned()).collect();
    Ok(Compose {
        dumped: serde_saphyr::to_string(&document).map_err(|_| framework(500))?,
        entries,
        external_networks,
    })
}

/// The file with this container's image set, which adds the container if it is not there.
pub fn with_image(text: &str, name: &str, image: &str) -> Option<String> {
    let mut document: Value = serde_saphyr::from_str(text).ok()?;
    let service =
        document.get_mut("services")?.as_object_mut()?.entry(name).or_insert_with(|| Row::new().into());
    service.as_object_mut()?.set("image", image);
    serde_saphyr::to_string(&document).ok()
}
