//! Compose files: their containers, and all else that they need in order to run on another machine.

mod dotenv;
mod interpolation;
mod mounts;
mod ports;
mod specification;
mod unsupported;
mod variables;

use std::collections::BTreeMap;

use serde_json::json;

pub use self::mounts::Bind;
pub use self::variables::{assignments, mentions};
use crate::declaration::decode::{Context, Decode, Located, schema_as};
use crate::declaration::files::LocalFile;
use crate::declaration::node::{Node, Pair};
use crate::declaration::text::Text;
use crate::declaration::yaml;
use crate::kinds::coolify::Published;

#[derive(Clone, Debug)]
pub struct Compose {
    pub file: LocalFile,
    /// As it is written, with its aliases written out.
    pub document: Node,
    /// The fields below are filled by [`Self::complete`].
    pub containers: BTreeMap<String, Container>,
    /// The variables that the file uses, and that only the `.env` beside it sets.
    pub dotenv: BTreeMap<String, Text>,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    /// Its `volumes`, and then the files among its `configs` and `secrets`.
    pub volumes: Vec<Volume>,
    /// What it opens on the server's own addresses.
    pub published: Vec<Located<Published>>,
    /// What its `env_file` sets and its `environment` does not.
    pub env_file: BTreeMap<String, Text>,
    /// `NAME=value` with each variable put in, since Coolify puts none into a label.
    pub labels: Vec<String>,
}

#[derive(Clone, Debug)]
pub enum Volume {
    Bind(Bind),
    /// A named volume or a `tmpfs`, with each variable put in.
    Other(Node),
}

impl Decode for Compose {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let file = LocalFile::decode(node, cx)?;
        let source = file.source().map_err(|error| cx.report(*error)).ok()?;
        let yaml::Parsed { root: document, diagnostics, .. } = yaml::parse(&source, yaml::Dialect::Compose);
        diagnostics.into_iter().for_each(|diagnostic| cx.report(diagnostic));
        let document = document.filter(|document| cx.spend(document.weight()))?;
        if services(&document).is_empty() {
            cx.error(&node.span, format!("{} has no `services`", file.name), "name a Docker Compose file");
        }
        Some(Self { file, document, containers: BTreeMap::new(), dotenv: BTreeMap::new() })
    }
}

schema_as!(Compose, json!({"type": "string"}));

fn services(document: &Node) -> &[Pair] {
    document.get("services").map(Node::pairs).unwrap_or_default()
}

impl Compose {
    pub fn services(&self) -> &[Pair] {
        services(&self.document)
    }

    /// Coolify goes by the image's name, unless the health check is that of a web app.
    pub fn is_database(&self, container: &str) -> bool {
        const IMAGES: &str = "mariadb mongodb mongo redis mysql mysql-server postgis postgres postgresql memcached \
                              couchdb neo4j influxdb clickhouse-server timescaledb timescaledb-ha pgvector";
        let setting = |name| self.document.get("services")?.get(container)?.get(name);
        let image =
            setting("image").and_then(Node::as_str).and_then(|it| it.split(':').next()?.rsplit('/').next());
        let is_web = |word: &str| {
            matches!(word.to_lowercase().as_str(), "curl" | "wget" | "http" | "https" | "health")
        };
        image.is_some_and(|image| IMAGES.split_whitespace().any(|known| known == image))
            && !setting("healthcheck").is_some_and(|check| mentions(check, &is_web))
    }

    /// Checks the file with the service's `env`, and reads what it needs from disk.
    pub fn complete(&mut self, env: &BTreeMap<String, Text>, cx: &mut Context) {
        let mut variables = variables::Variables::new(self, env, cx);
        let resolved = variables.resolve(&self.document, cx);
        unsupported::check(&resolved, cx);
        specification::check(&resolved, cx);
        for (written, service) in self.services().to_vec().iter().zip(services(&resolved)) {
            let container = Container {
                volumes: mounts::volumes(service, &resolved, cx),
                published: ports::published(&service.value),
                env_file: variables.env_files(&service.value, &written.value, cx),
                labels: variables::labels(&service.value, cx),
            };
            self.containers.insert(service.key.clone(), container);
        }
        self.dotenv = variables.into_used();
    }
}
