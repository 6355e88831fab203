//! Compose files: their containers, the ports that they publish, and the local files that they mount.

use std::path::Path;

use serde_json::json;

use super::decode::{Context, Decode, Located, schema_as};
use super::files::{LocalFile, resolve};
use super::node::{Node, Pair};
use super::{limits, yaml};
use crate::model::{Diagnostic, Published, Span};

#[derive(Clone, Debug)]
pub struct Compose {
    pub file: LocalFile,
    /// The keys of its `services`.
    pub containers: Vec<String>,
    pub mounts: Vec<Mount>,
    /// What each container opens on the server's own addresses.
    pub published: Vec<(String, Located<Published>)>,
}

/// A local file that is bind-mounted by a relative path. A mounted folder gives one for each file in it.
#[derive(Clone, Debug)]
pub struct Mount {
    pub container: String,
    /// The path as the compose file has it, such as `./conf/app.toml`.
    pub source: String,
    /// The path in the container.
    pub target: String,
    pub file: LocalFile,
}

impl Decode for Compose {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let file = LocalFile::decode(node, cx)?;
        let source = file.source().map_err(|error| cx.report(*error)).ok()?;
        let (root, diagnostics) = yaml::parse(&source, yaml::Dialect::Foreign);
        diagnostics.into_iter().for_each(|diagnostic| cx.report(diagnostic));
        let root = root?;
        let services = root.get("services").map(Node::pairs).unwrap_or_default();
        if services.is_empty() {
            cx.error(&node.span, format!("{} has no `services`", file.name), "name a Docker Compose file");
        }
        let mut mounts = Vec::new();
        for service in services {
            for volume in service.value.get("volumes").map(Node::items).unwrap_or_default() {
                let Some((source, target)) = relative_bind(volume) else { continue };
                let bind = Bind { container: &service.key, source, target, span: &volume.span };
                match bind.load(cx) {
                    Ok(loaded) => mounts.extend(loaded),
                    Err(error) => cx.report(*error),
                }
            }
        }
        let containers = services.iter().map(|service| service.key.clone()).collect();
        Some(Self { file, containers, mounts, published: services.iter().flat_map(published).collect() })
    }
}

fn published(container: &Pair) -> Vec<(String, Located<Published>)> {
    let on_host = container.value.get("network_mode").filter(|mode| mode.as_str() == Some("host"));
    let ports =
        container.value.get("ports").map(Node::items).unwrap_or_default().iter().filter_map(|entry| {
            let field = |name| entry.get(name).and_then(Node::as_str);
            let ports = Published::of(entry.as_str().or(field("target"))?, field("protocol"))?;
            Some(Located::new(ports, &entry.span))
        });
    let all = ports.chain(on_host.map(|mode| Located::new(Published::ALL, &mode.span)));
    all.map(|ports| (container.key.clone(), ports)).collect()
}

schema_as!(Compose, json!({"type": "string"}));

/// The source and target of a bind mount whose content has to come from the project.
fn relative_bind(volume: &Node) -> Option<(&str, &str)> {
    let (source, target) = match volume.as_str() {
        Some(short) => {
            let mut parts = short.split(':');
            (parts.next()?, parts.next()?)
        }
        // Coolify makes these itself.
        None if ["content", "is_directory", "isDirectory"].iter().any(|key| volume.get(key).is_some()) => {
            return None;
        }
        None => (volume.get("source")?.as_str()?, volume.get("target")?.as_str()?),
    };
    let bind = source.starts_with('.') || volume.get("type").and_then(Node::as_str) == Some("bind");
    (bind && !source.starts_with(['/', '~']) && !source.contains('$')).then_some((source, target))
}

struct Bind<'a> {
    container: &'a str,
    source: &'a str,
    target: &'a str,
    span: &'a Span,
}

impl Bind<'_> {
    fn load(&self, cx: &mut Context) -> Result<Vec<Mount>, Box<Diagnostic>> {
        let root = resolve(self.source, self.span);
        // Docker creates a missing source as an empty folder, which is how data folders are declared.
        if !root.exists() && Path::new(self.source).extension().is_none() {
            return Ok(Vec::new());
        }
        let (mut mounts, mut entries, mut bytes) = (Vec::new(), 0, 0);
        let mut pending = vec![(root, self.source.to_owned(), self.target.to_owned())];
        while let Some((path, source, target)) = pending.pop() {
            if cx.files.is_within(&path) {
                let error = Diagnostic::error("this would upload the whole project, with its state");
                return Err(error.at(self.span).hint("mount only the files that the container needs").into());
            } else if path.is_dir() {
                let listing = path.read_dir().and_then(|list| list.take(limits::MOUNTED_FILES + 1).collect());
                let listing: Vec<_> =
                    listing.map_err(|error| cx.files.unreadable(&path, &error, self.span))?;
                entries += listing.len();
                for entry in listing {
                    let name = entry.file_name();
                    let below = |folder: &str| format!("{}/{}", folder.trim_end_matches('/'), name.display());
                    pending.push((entry.path(), below(&source), below(&target)));
                }
            } else {
                let file = cx.files.local(&path, self.span)?;
                bytes += file.bytes.len();
                mounts.push(Mount { container: self.container.to_owned(), source, target, file });
            }
            if entries > limits::MOUNTED_FILES || bytes > limits::LOCAL_FILE_BYTES {
                let (files, size) = (limits::MOUNTED_FILES, limits::LOCAL_FILE_BYTES / limits::MIB);
                let error =
                    Diagnostic::error(format!("this folder holds more than {files} files or {size} MiB"));
                return Err(error
                    .at(self.span)
                    .hint("mount single files, or build them into an image")
                    .into());
            }
        }
        mounts.sort_by(|one, other| one.target.cmp(&other.target));
        Ok(mounts)
    }
}
