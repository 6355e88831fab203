//! The Traefik labels that Coolify generates from a container's domains.

use serde::{Deserialize, Deserializer};

use super::domains;
use crate::sandbox::ids::digest;

#[derive(Default)]
pub struct Generator<'a> {
    /// What the names of the routers end in.
    pub owner: &'a str,
    /// The port for a domain that names none.
    pub port: Option<&'a str>,
    pub forces_https: bool,
    pub strips_prefix: bool,
    pub compresses: bool,
    /// A container's own labels. Each middleware that they define or name goes on its routers.
    pub own: &'a [String],
}

impl Generator<'_> {
    /// Two routers for an `https://` domain, and one for an `http://` one.
    pub fn labels(&self, joined: Option<&str>) -> Vec<String> {
        let mut labels = Vec::new();
        for (number, (scheme, authority, path)) in
            domains::list(joined).filter_map(domains::split).enumerate()
        {
            let (host, port) =
                authority.split_once(':').map_or((authority, self.port), |(host, port)| (host, Some(port)));
            let path = if path.is_empty() { "/" } else { path };
            let mut middlewares = Vec::new();
            if self.strips_prefix && path != "/" {
                let name = format!("{scheme}-{number}-{}-stripprefix", self.owner);
                labels.push(format!("middlewares.{name}.stripprefix.prefixes={path}"));
                middlewares.push(name);
            }
            middlewares.extend(self.compresses.then(|| "gzip".to_owned()).into_iter().chain(self.attached()));
            for entry in ["http", "https"].into_iter().filter(|entry| *entry == "http" || scheme == "https") {
                let name = format!("{entry}-{number}-{}", self.owner);
                let mut set = |setting: &str| labels.push(format!("routers.{name}.{setting}"));
                set(&format!("rule=Host(`{host}`) && PathPrefix(`{path}`)"));
                set(&format!("entryPoints={entry}"));
                if entry == "https" {
                    set("tls=true");
                    set("tls.certresolver=letsencrypt");
                }
                // The redirect stands in for every other middleware, a password included.
                if entry != scheme && self.forces_https {
                    set("middlewares=redirect-to-https");
                } else if !middlewares.is_empty() {
                    set(&format!("middlewares={}", middlewares.join(",")));
                }
                if let Some(port) = port {
                    set(&format!("service={name}"));
                    labels.push(format!("services.{name}.loadbalancer.server.port={port}"));
                }
            }
        }
        if labels.is_empty() {
            return labels;
        }
        labels.extend(self.compresses.then(|| "middlewares.gzip.compress=true".to_owned()));
        labels.push("middlewares.redirect-to-https.redirectscheme.scheme=https".to_owned());
        labels.sort();
        let labels = labels.into_iter().map(|label| format!("traefik.http.{label}"));
        ["traefik.enable=true".to_owned()].into_iter().chain(labels).collect()
    }

    fn attached(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for label in self.own {
            let defined =
                label.split_once("traefik.http.middlewares.").and_then(|(_, rest)| rest.split('.').next());
            let listed = label
                .strip_prefix("coolify.traefik.middlewares=")
                .into_iter()
                .flat_map(|list| list.split(','));
            for name in defined.into_iter().chain(listed) {
                if !names.iter().any(|known| known == name) {
                    names.push(name.to_owned());
                }
            }
        }
        names
    }
}

/// Reads labels, or the routes that a world of the first release holds in their place.
pub fn stored<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Label(String),
        Route { host: String, path: String, https: bool, redirects_to_https: bool, port: Option<String> },
    }
    let labels = |stored| match stored {
        Stored::Label(label) => vec![label],
        Stored::Route { host, path, https, redirects_to_https, port } => {
            let domain = format!("{}://{host}{path}", if https { "https" } else { "http" });
            let (owner, port) = (&digest(&domain, 24), port.as_deref());
            Generator { owner, port, forces_https: redirects_to_https, ..Generator::default() }
                .labels(Some(&domain))
        }
    };
    Ok(Vec::<Stored>::deserialize(deserializer)?.into_iter().flat_map(labels).collect())
}
