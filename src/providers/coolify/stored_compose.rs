//! The compose file as Coolify stores it, into which a service's proxy labels go.
//!
//! Coolify has parsed that file and written it out again, so each scalar in it has one plain reading.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

use super::labels;
use crate::kinds::coolify::Published;
use crate::model::Error;

pub struct StoredCompose {
    document: Json,
    containers: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Outline {
    services: BTreeMap<String, Entry>,
}

#[derive(Deserialize)]
struct Entry {
    labels: Option<Labels>,
    ports: Option<Vec<Json>>,
    network_mode: Option<String>,
}

/// `NAME=value` lines, from a list or a map. Their order is that in which Coolify attaches middlewares.
struct Labels(Vec<String>);

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Labels(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Labels {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a map of labels")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Self, A::Error> {
        while let Some(item) = items.next_element()? {
            match item {
                Json::Object(pairs) => self.0.extend(pairs.iter().map(|(name, value)| line(name, value))),
                other => self.0.push(text(&other)),
            }
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut pairs: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = pairs.next_entry::<String, Json>()? {
            self.0.push(line(&name, &value));
        }
        Ok(self)
    }
}

fn line(name: &str, value: &Json) -> String {
    format!("{name}={}", text(value))
}

fn text(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Null => String::new(),
        other => other.to_string(),
    }
}

impl StoredCompose {
    pub fn read(text: &str) -> Result<Self, Error> {
        let options = || serde_saphyr::options! { strict_booleans: true };
        let document = serde_saphyr::from_str_with_options(text, options()).ok();
        let outline: Option<Outline> = serde_saphyr::from_str_with_options(text, options()).ok();
        let (document, outline) = document.zip(outline).ok_or_else(|| {
            Error::new("the compose file that Coolify holds cannot be read, so it cannot be given labels")
                .hint("check each container's `labels`, `ports` and `network_mode`")
        })?;
        Ok(Self { document, containers: outline.services })
    }

    pub fn labels(&self, container: &str) -> &[String] {
        let labels = self.containers.get(container).and_then(|entry| entry.labels.as_ref());
        labels.map_or(&[], |labels| &labels.0)
    }

    pub fn set_labels(&mut self, container: &str, labels: Vec<String>) {
        let entry = self.document.get_mut("services").and_then(|services| services.get_mut(container));
        if let Some(entry) = entry.and_then(Json::as_object_mut) {
            entry.insert("labels".to_owned(), labels.into());
        }
    }

    /// The middlewares that Coolify puts on a container's routers because its labels define or name them.
    pub fn attached(&self, container: &str) -> Vec<String> {
        let named = |label: String| match label.split_once("traefik.http.middlewares.") {
            Some((_, rest)) => Vec::from_iter(rest.split('.').next().map(str::to_owned)),
            None => {
                let list = label.strip_prefix("coolify.traefik.middlewares=");
                list.into_iter().flat_map(|list| list.split(',')).map(str::to_owned).collect()
            }
        };
        self.labels(container)
            .iter()
            .filter_map(|label| labels::without_ours(label))
            .flat_map(named)
            .collect()
    }

    /// Whether the port can be reached at the server's own addresses.
    pub fn publishes(&self, container: &str, port: Option<u16>) -> bool {
        let Some(entry) = self.containers.get(container) else { return false };
        let published = entry.ports.iter().flatten().map(|each| {
            Published::of(
                &text(each.get("target").unwrap_or(each)),
                each.get("protocol").and_then(Json::as_str),
            )
        });
        let on_host = (entry.network_mode.as_deref() == Some("host")).then_some(Published::ALL);
        published.chain(on_host).any(|published| published.exposes(port))
    }

    /// As JSON, the one form of YAML that every parser reads alike.
    pub fn into_text(self) -> String {
        self.document.to_string()
    }
}
