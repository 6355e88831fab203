//! Writes an org's files from what is live.

use std::fs::File;
use std::io::Write;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value as Json};

use super::Workspace;
use crate::declaration::discover::is_reserved;
use crate::kinds::aws::Place;
use crate::model::{Error, ScopeName, printable};
use crate::providers::import::{Draft, Survey};

/// The order in which a person would write the keys. Any others follow by name.
const ORDER: &[&str] = &[
    "title",
    "domain",
    "aws",
    "custom_hosts",
    "zone",
    "dns",
    "redirects",
    "firewall",
    "auth",
    "secrets",
    "databases",
    "apps",
    "services",
    "stacks",
    "adopt",
    "name",
    "type",
    "content",
    "from",
    "to",
    "expression",
    "engine",
    "git",
    "repository",
    "ref",
    "image",
    "template",
    "commands",
    "install",
    "port",
    "hosts",
    "health",
    "env",
    "schedule",
    "redirect_uris",
];

/// Where an org lives today.
pub struct Sources {
    pub zone: Option<String>,
    pub coolify_project: Option<String>,
    pub zitadel_org: Option<String>,
    pub stacks: Vec<String>,
}

pub struct Imported {
    /// Their paths in the project, the org's own first.
    pub files: Vec<String>,
    pub notes: Vec<String>,
}

impl Workspace {
    /// Writes to no vendor and to no state, and over no file.
    pub async fn import(&self, slug: &ScopeName, sources: Sources) -> Result<Imported, Error> {
        let project = &self.files.project;
        if is_reserved(slug.as_str()) {
            return Err(Error::new(format!("the slug `{slug}` is reserved")).hint("choose another"));
        }
        if project.scopes.contains_key(slug) {
            return Err(Error::new(format!("`{slug}` has a file already"))
                .hint("move it away, or choose another slug"));
        }
        let home = project.scopes.get(&ScopeName::platform());
        let Sources { zone, coolify_project, zitadel_org, stacks } = sources;
        let survey = Survey {
            platform: project.platform.name.to_string(),
            slug: slug.clone(),
            zone,
            coolify_project,
            zitadel_org,
            stacks,
            platform_domain: home.and_then(|home| home.host.clone()),
            default_server: project
                .platform
                .coolify
                .as_ref()
                .and_then(|it| Some(it.server.as_ref()?.to_string())),
            aws: home.map(|home| Place::of(home, home).values()).unwrap_or_default(),
        };
        let draft = self.unless_interrupted(survey.draft(&self.client_settings().await?)).await??;

        let own = (format!("orgs/{slug}.yaml"), org_file(&draft)?);
        let files: Vec<(String, String)> = std::iter::once(own).chain(draft.files).collect();
        if let Some((name, _)) = files.iter().find(|(name, _)| self.files.dir.join(name).exists()) {
            return Err(Error::new(format!("{name} exists, so nothing was written")).hint("move it away"));
        }
        for (name, text) in files.iter().rev() {
            let path = self.files.dir.join(name);
            (path.parent().map_or(Ok(()), std::fs::create_dir_all))
                .and_then(|()| File::create_new(&path)?.write_all(text.as_bytes()))
                .map_err(|error| Error::new(format!("cannot write {}: {error}", path.display())))?;
        }
        Ok(Imported { files: files.into_iter().map(|(name, _)| name).collect(), notes: draft.notes })
    }
}

fn org_file(draft: &Draft) -> Result<String, Error> {
    let mut text = String::new();
    for (name, value) in ordered(&draft.org) {
        let section = Json::Object(Map::from_iter([(name.clone(), value.clone())]));
        if !text.is_empty() && !value.is_string() {
            text.push('\n');
        }
        if name == "adopt" {
            text += "# The live objects that `apply --adopt` takes over. Once it has, this can go.\n";
        }
        text += &serde_saphyr::to_string(&Ordered(&section))
            .map_err(|error| Error::new(format!("cannot write `{name}` as YAML: {error}")))?;
    }
    if text.is_empty() {
        text += "{}\n";
    }
    if !draft.notes.is_empty() {
        text += "\n# Not expressed here:\n";
        text.extend(draft.notes.iter().map(|note| format!("# - {}\n", printable(note))));
    }
    Ok(text)
}

fn ordered(map: &Map<String, Json>) -> Vec<(&String, &Json)> {
    let mut members: Vec<_> = map.iter().collect();
    members.sort_by_key(|(name, _)| ORDER.iter().position(|known| known == name).unwrap_or(ORDER.len()));
    members
}

struct Ordered<'a>(&'a Json);

impl Serialize for Ordered<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Json::Object(map) => {
                serializer.collect_map(ordered(map).into_iter().map(|(name, it)| (name, Ordered(it))))
            }
            Json::Array(items) => serializer.collect_seq(items.iter().map(Ordered)),
            scalar => scalar.serialize(serializer),
        }
    }
}
