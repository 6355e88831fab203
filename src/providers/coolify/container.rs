//! The rows that Coolify keeps for a service's containers.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::Uuid;
use super::domains;
use super::labels::Backend;
use super::stored_compose::StoredCompose;
use crate::kinds::coolify::{SERVICE, ServiceKind};
use crate::model::{Error, Values};

/// Ends an address that can never resolve.
const NOWHERE: &str = ".invalid";
/// Tells a row that orgform left out of the status from one that a person did.
const RETIRED: &str = "orgform: no longer in the compose file";

#[derive(Deserialize)]
pub struct Container {
    pub uuid: Uuid,
    pub name: String,
    pub is_stripprefix_enabled: Option<bool>,
    is_gzip_enabled: Option<bool>,
    fqdn: Option<String>,
    description: Option<String>,
}

impl Container {
    pub fn hosts(&self) -> Vec<String> {
        let mut hosts = domains::split(self.fqdn.as_deref());
        hosts.retain(|host| !host.ends_with(NOWHERE));
        hosts
    }

    pub fn backend<'a>(
        &'a self,
        fields: &Values<ServiceKind>,
        compose: &StoredCompose,
    ) -> Result<Backend<'a>, Error> {
        Ok(Backend {
            id: self.uuid.as_str(),
            name: &self.name,
            fields: fields.part(),
            domains: fields.list(SERVICE.hosts.at(&self.name)),
            port: None,
            compresses: self.is_gzip_enabled != Some(false),
            attached: compose.attached(&self.name),
        })
    }

    /// The `url` that stands for no hosts. Where `compose` asks for generated addresses, each start
    /// would give a container that has none a public one.
    pub fn no_hosts(&self, compose: &str) -> String {
        let generates = ["SERVICE_URL_", "SERVICE_FQDN_"].iter().any(|name| compose.contains(name));
        if generates { format!("http://{}{NOWHERE}", self.uuid) } else { String::new() }
    }

    /// The update that the row needs, if any. Coolify keeps the row of a container that has left the
    /// compose file and counts it as exited, so that the service would never be healthy again.
    pub fn retirement(&self, is_listed: bool) -> Option<Json> {
        let is_retired = self.description.as_deref() == Some(RETIRED);
        let description = (!is_listed).then_some(RETIRED);
        (is_retired == is_listed)
            .then(|| json!({ "exclude_from_status": !is_listed, "description": description }))
    }
}

/// The names of a compose file's containers, if it can be read.
pub fn names_in(compose: &[u8]) -> Option<Vec<String>> {
    let document: Json = serde_saphyr::from_slice(compose).ok()?;
    Some(document.get("services")?.as_object()?.keys().cloned().collect())
}
