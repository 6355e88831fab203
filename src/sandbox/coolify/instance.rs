//! What the team has before any project: servers, git credentials and S3 storages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::input::{Call, Fields, Rule, SHORT, nullable, strict};
use super::networks::Destination;
use super::proxy::Proxy;
use super::replies::{Outcome, answer, done, not_found};
use super::row::{Columns, Row, find, new_uuid, row};
use super::{Coolify, patterns};
use crate::sandbox::exchange::Reply;
use crate::sandbox::ids::random_text;
use crate::sandbox::seed::Seed;

const VERSION: &str = "4.3.11";

const S3: &[Fields] = &[
    strict("name", Rule::Shaped(patterns::name)),
    nullable("description", Rule::Shaped(patterns::description)),
    strict("endpoint", Rule::Shaped(public_endpoint)),
    strict("bucket region key secret", SHORT),
    strict("is_usable", Rule::Boolean),
];

fn public_endpoint(text: &str) -> bool {
    url::Url::parse(text).is_ok_and(|url| {
        matches!(url.scheme(), "http" | "https") && url.domain().is_some_and(|host| host.contains('.'))
    })
}

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Instance {
    pub servers: Vec<Server>,
    pub github_apps: Vec<Row>,
    pub keys: Vec<Row>,
    pub s3_storages: Vec<Row>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Server {
    pub uuid: String,
    pub name: String,
    pub ip: String,
    pub usable: bool,
    pub build_server: bool,
    /// Whether it runs a proxy at all.
    pub proxy: bool,
    #[serde(default)]
    pub gateway: Proxy,
    /// The uuids of the destinations that it came with.
    pub destinations: Vec<String>,
    #[serde(default)]
    pub added_destinations: Vec<Destination>,
    /// Docker's other networks, each with whether the proxy is on it.
    #[serde(default)]
    pub networks: BTreeMap<String, bool>,
    /// Whether its cleanup removes the volumes that no container uses.
    #[serde(default)]
    pub deletes_volumes: bool,
    pub concurrent_builds: usize,
    pub queue_limit: usize,
    sentinel_token: String,
}

impl Server {
    fn new(name: &str, number: usize) -> Self {
        Self {
            uuid: new_uuid(),
            name: name.to_owned(),
            ip: if name == "localhost" { "host.docker.internal".into() } else { format!("192.0.2.{number}") },
            usable: true,
            build_server: false,
            proxy: true,
            gateway: Proxy::default(),
            destinations: vec![new_uuid()],
            added_destinations: Vec::new(),
            networks: BTreeMap::new(),
            deletes_volumes: false,
            concurrent_builds: 2,
            queue_limit: 25,
            sentinel_token: random_text(40),
        }
    }

    pub fn view(&self, call: &Call) -> Value {
        let settings = row(json!({
            "is_reachable": self.usable, "is_usable": self.usable, "is_build_server": self.build_server,
            "concurrent_builds": self.concurrent_builds, "deployment_queue_limit": self.queue_limit,
            "delete_unused_volumes": self.deletes_volumes, "wildcard_domain": null, "sentinel_token": self.sentinel_token,
        }));
        json!({
            "uuid": self.uuid, "name": self.name, "description": null, "ip": self.ip, "user": "root",
            "port": 22, "is_reachable": self.usable, "is_usable": self.usable,
            "settings": call.shown(settings, "sentinel_token"),
        })
    }

    /// The public URL that a resource gets when it asks for none.
    pub fn generated_url(&self, label: &str) -> String {
        let ip = if self.name == "localhost" { "127.0.0.1" } else { &self.ip };
        format!("http://{label}.{ip}.sslip.io")
    }
}

impl Instance {
    pub fn server(&self, uuid: &str) -> Result<&Server, Reply> {
        self.servers.iter().find(|server| server.uuid == uuid).ok_or_else(|| not_found("Server"))
    }

    pub fn server_mut(&mut self, uuid: &str) -> Result<&mut Server, Reply> {
        self.servers.iter_mut().find(|server| server.uuid == uuid).ok_or_else(|| not_found("Server"))
    }

    fn s3(&mut self, call: &Call) -> Result<&mut Row, Reply> {
        find(&mut self.s3_storages, call.segment(1)).ok_or_else(|| not_found("S3 storage"))
    }
}

/// The number by which other rows refer to the row with this uuid.
pub fn id_of(rows: &[Row], uuid: &str) -> Option<Value> {
    rows.iter().find(|row| row.is("uuid", uuid))?.get("id").cloned()
}

fn s3_view(storage: &Row, call: &Call) -> Row {
    let mut view = call.shown(storage.clone(), "key secret");
    view.hide("id");
    view
}

impl Coolify {
    pub fn seed(&mut self, seed: &Seed) {
        let Instance { servers, github_apps, keys, s3_storages } = &mut self.instance;
        let fallback = (servers.is_empty() && seed.servers.is_empty()).then_some("localhost");
        for name in seed.servers.iter().map(String::as_str).chain(fallback) {
            if !servers.iter().any(|server| server.name == name) {
                servers.push(Server::new(name, servers.len() + 1));
            }
        }
        let app = json!({ "api_url": "https://api.github.com", "html_url": "https://github.com", "is_public": false });
        let key = json!({ "description": null, "is_git_related": true, "private_key": random_text(64) });
        let storage = json!({
            "description": null, "endpoint": "https://s3.example", "bucket": "backups", "region": "auto",
            "key": random_text(20), "secret": random_text(40), "is_usable": true,
        });
        for (table, rows, names, columns) in [
            ("github_apps", github_apps, &seed.github_apps, app),
            ("private_keys", keys, &seed.deploy_keys, key),
            ("s3_storages", s3_storages, &seed.s3_storages, storage),
        ] {
            for name in names {
                if !rows.iter().any(|row| row.is("name", name)) {
                    let mut row = self.ids.row(table, columns.clone());
                    row.set("name", name.as_str());
                    rows.push(row);
                }
            }
        }
    }

    pub(super) fn version(&mut self, _: &Call) -> Outcome {
        let version = self.knobs.version.as_deref().unwrap_or(VERSION);
        Ok(Reply::typed(200, "text/html; charset=utf-8", version.to_owned()))
    }

    pub(super) fn list_servers(&mut self, call: &Call) -> Outcome {
        answer(200, Value::from_iter(self.instance.servers.iter().map(|server| server.view(call))))
    }

    pub(super) fn read_server(&mut self, call: &Call) -> Outcome {
        answer(200, self.instance.server(call.segment(1))?.view(call))
    }

    pub(super) fn list_github_apps(&mut self, _: &Call) -> Outcome {
        answer(200, self.instance.github_apps.clone())
    }

    pub(super) fn list_keys(&mut self, call: &Call) -> Outcome {
        answer(
            200,
            Value::from_iter(self.instance.keys.iter().map(|key| call.shown(key.clone(), "private_key"))),
        )
    }

    pub(super) fn list_s3(&mut self, call: &Call) -> Outcome {
        answer(200, Value::from_iter(self.instance.s3_storages.iter().map(|storage| s3_view(storage, call))))
    }

    pub(super) fn create_s3(&mut self, call: &Call) -> Outcome {
        let input = call.input(&[S3], "name endpoint bucket region key secret")?;
        let mut storage = self.ids.row("s3_storages", json!({ "description": null, "is_usable": false }));
        storage.extend(input);
        let reply = answer(201, storage.only("uuid"));
        self.instance.s3_storages.push(storage);
        reply
    }

    pub(super) fn read_s3(&mut self, call: &Call) -> Outcome {
        answer(200, s3_view(self.instance.s3(call)?, call))
    }

    pub(super) fn update_s3(&mut self, call: &Call) -> Outcome {
        let storage = self.instance.s3(call)?;
        storage.extend(call.input(&[S3], "")?);
        answer(200, storage.only("uuid"))
    }

    pub(super) fn validate_s3(&mut self, call: &Call) -> Outcome {
        self.instance.s3(call)?.set("is_usable", true);
        answer(200, json!({ "valid": true, "message": "S3 storage connection is valid." }))
    }

    pub(super) fn delete_s3(&mut self, call: &Call) -> Outcome {
        let id = self.instance.s3(call)?.get("id").cloned();
        self.instance.s3_storages.retain(|storage| storage.get("id") != id.as_ref());
        for backup in self.backups.values_mut().flatten() {
            if backup.get("s3_storage_id") == id.as_ref() {
                backup.set("save_s3", false);
                backup.set("s3_storage_id", Value::Null);
            }
        }
        done("S3 storage deleted.")
    }
}
