//! Where containers keep data, and which images can read what another has written.

use std::collections::BTreeMap;
use std::fmt;

use serde_json::Value as Json;

use crate::model::Image;

/// Each `VOLUME:PATH` that a compose file mounts for writing, with the image of the container.
pub type Stores = BTreeMap<String, String>;

/// Named volumes count, and so do folders beside the file. A mounted file is written in the long form.
pub fn of_compose(document: &Json) -> Stores {
    let store = |mount: &Json| {
        let text = |name| mount.get(name).and_then(Json::as_str);
        let (source, target, is_read_only) = match mount.as_str() {
            Some(short) => {
                let mut parts = short.split(':');
                (parts.next()?, parts.next()?, parts.any(|modes| modes.split(',').any(|mode| mode == "ro")))
            }
            None if text("type") == Some("volume") => {
                (text("source")?, text("target")?, mount["read_only"] == true)
            }
            None => return None,
        };
        let is_the_servers = source.starts_with(['/', '~']);
        (!is_read_only && !is_the_servers).then(|| format!("{source}:{}", target.trim_end_matches('/')))
    };
    let mut stores = Stores::new();
    for container in document["services"].as_object().into_iter().flat_map(|all| all.values()) {
        let image = container["image"].as_str().unwrap_or_default();
        for store in container["volumes"].as_array().into_iter().flatten().filter_map(store) {
            // A job that backs a database up may mount its volume too.
            if Engine::running(image).is_some() || !stores.contains_key(&store) {
                stores.insert(store, image.to_owned());
            }
        }
    }
    stores
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    Postgres,
    Mysql,
    Mariadb,
    Mongodb,
    Redis,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Series {
    pub major: u32,
    minor: Option<u32>,
}

impl fmt::Display for Series {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.major)?;
        self.minor.map_or(Ok(()), |minor| write!(f, ".{minor}"))
    }
}

impl Engine {
    /// By the name of the engine itself, or of a well-known image of it.
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "postgres" | "postgresql" | "postgis" | "pgvector" | "timescaledb" | "timescaledb-ha" => {
                Self::Postgres
            }
            "mysql" => Self::Mysql,
            "mariadb" => Self::Mariadb,
            "mongo" | "mongodb" => Self::Mongodb,
            "redis" => Self::Redis,
            _ => return None,
        })
    }

    pub fn running(image: &str) -> Option<Self> {
        Self::named(Image::parse(image).repository?.rsplit('/').next()?)
    }

    /// What the image's tag says, if anything. An extension's tag names Postgres as in `0.8-pg17`.
    pub fn series(self, image: &str) -> Option<Series> {
        let tag = Image::parse(image).tag?;
        let named = tag.split(['-', '_']).find_map(|part| part.strip_prefix("pg"));
        let version = named.filter(|_| self == Self::Postgres).unwrap_or(tag.trim_start_matches('v'));
        let version = version.split(|c: char| !c.is_ascii_digit() && c != '.').next()?;
        let mut numbers = version.split('.').map(|number| number.parse().ok());
        let (major, minor) = (numbers.next()??, numbers.next().flatten());
        match self {
            Self::Postgres => (major >= 9).then_some(Series { major, minor: None }),
            _ => Some(Series { major, minor }),
        }
    }

    /// The two series, where the second cannot simply be started on the first one's data.
    pub fn leap(self, from: &str, to: &str) -> Option<(Series, Series)> {
        let (from, to) = (self.series(from)?, self.series(to)?);
        let minors = from.minor.zip(to.minor);
        let is_leap =
            minors.is_some_and(|(from, to)| if self == Self::Redis { to < from } else { to != from });
        (from.major != to.major || is_leap).then_some((from, to))
    }
}
