//! A container's volumes, with the content of each that comes from the project.

use std::path::Path;

use super::Volume;
use super::variables::known;
use crate::declaration::decode::Context;
use crate::declaration::files::{LocalFile, resolve};
use crate::declaration::limits;
use crate::declaration::node::{Node, Pair};
use crate::model::{Diagnostic, Span};

#[derive(Clone, Debug)]
pub struct Bind {
    /// The path on the server, which starts with `.`, `/` or `~`.
    pub source: String,
    /// The path in the container.
    pub target: String,
    /// Such as `ro` or `ro,z`.
    pub modes: String,
    /// It is `None` for what is, or will be, on the server.
    pub file: Option<Mount>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Mount {
    pub file: LocalFile,
    pub is_secret: bool,
}

/// A mounted folder gives one bind for each file in it.
pub fn volumes(service: &Pair, document: &Node, cx: &mut Context) -> Vec<Volume> {
    let listed = |section| service.value.get(section).map(Node::items).unwrap_or_default();
    let mut volumes = Vec::new();
    for entry in listed("volumes") {
        match (bind(entry, cx), entry.get("content").and_then(Node::as_str)) {
            (None, _) => volumes.push(Volume::Other(entry.clone())),
            (Some(bind), Some(content)) => volumes.push(Volume::Bind(bind.holding(content))),
            (Some(bind), None) if is_the_servers(&bind, entry) => volumes.push(Volume::Bind(bind)),
            (Some(bind), None) => volumes.extend(bind.load(false, cx)),
        }
    }
    for (section, folder) in [("configs", ""), ("secrets", "/run/secrets")] {
        for entry in listed(section) {
            let Some(name) = entry.get("source").unwrap_or(entry).as_str() else { continue };
            let file = document.get(section).and_then(|all| all.get(name)?.get("file"));
            let Some((file, source)) = file.and_then(|file| Some((file, known(file, "a path", cx)?))) else {
                continue;
            };
            let target = entry.get("target").and_then(Node::as_str).unwrap_or(name);
            let target =
                if target.starts_with('/') { target.to_owned() } else { format!("{folder}/{target}") };
            let bind = Bind::new(source, &target, "ro".to_owned(), &file.span);
            let path = resolve(source, &file.span);
            if source.starts_with('/') {
                volumes.push(Volume::Bind(bind));
            } else if let Err(error) = path.metadata() {
                cx.report(cx.files.unreadable(&path, &error, &file.span));
            } else {
                volumes.extend(bind.load(section == "secrets", cx));
            }
        }
    }
    volumes
}

/// Coolify makes a folder itself where the entry asks for one.
fn is_the_servers(bind: &Bind, entry: &Node) -> bool {
    let says_folder = |key: &&str| entry.get(key).and_then(Node::as_str) == Some("true");
    bind.source.starts_with(['/', '~']) || ["is_directory", "isDirectory"].iter().any(says_folder)
}

fn bind(entry: &Node, cx: &mut Context) -> Option<Bind> {
    if entry.pairs().is_empty() {
        let mut parts = known(entry, "a volume", cx)?.splitn(3, ':');
        let (source, target, modes) = (parts.next()?, parts.next()?, parts.next().unwrap_or_default());
        return source
            .starts_with(['.', '/', '~'])
            .then(|| Bind::new(source, target, modes.to_owned(), &entry.span));
    }
    let [source, target] = ["source", "target"].map(|name| known(entry.get(name)?, "a volume", cx));
    let is_read_only =
        entry.get("read_only").and_then(Node::as_str).is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let options = ["propagation", "selinux"].map(|name| entry.get("bind")?.get(name)?.as_str());
    let modes = Vec::from_iter(is_read_only.then_some("ro").into_iter().chain(options.into_iter().flatten()));
    entry.get("type").filter(|kind| kind.as_str() == Some("bind"))?;
    if entry.get("source").and(entry.get("target")).is_none() {
        cx.error(&entry.span, "a bind needs a `source` and a `target`", "add what is missing");
    }
    Some(Bind::new(source?, target?, modes.join(","), &entry.span))
}

impl Bind {
    fn new(source: &str, target: &str, modes: String, span: &Span) -> Self {
        let source = source.replace('\\', "/");
        let is_marked =
            source.starts_with(['/', '~']) || matches!(source.split('/').next(), Some("." | ".."));
        let source = if is_marked { source } else { format!("./{source}") };
        Self { source, target: target.to_owned(), modes, file: None, span: span.clone() }
    }

    fn holding(self, content: &str) -> Self {
        let (name, span) = (self.source.clone(), self.span.clone());
        let file = LocalFile { path: name.clone().into(), name, bytes: content.as_bytes().into(), span };
        Self { file: Some(Mount { file, is_secret: false }), ..self }
    }

    fn load(self, is_secret: bool, cx: &mut Context) -> Vec<Volume> {
        let files = self.files(is_secret, cx).map_err(|error| cx.report(*error)).unwrap_or_default();
        let binds = if files.is_empty() { vec![self] } else { files };
        binds.into_iter().map(Volume::Bind).collect()
    }

    fn files(&self, is_secret: bool, cx: &mut Context) -> Result<Vec<Self>, Box<Diagnostic>> {
        let span = &self.span;
        let root = resolve(&self.source, span);
        // Docker creates a missing source as an empty folder, which is how data folders are declared.
        if !root.exists() && Path::new(&self.source).extension().is_none() {
            return Ok(Vec::new());
        }
        let (mut binds, mut entries, mut bytes) = (Vec::new(), 0, 0);
        let mut pending = vec![(root, self.source.clone(), self.target.clone())];
        while let Some((path, source, target)) = pending.pop() {
            if cx.files.is_within(&path) {
                let error = Diagnostic::error("this would upload the whole project, with its state");
                return Err(error.at(span).hint("mount only the files that the container needs").into());
            } else if path.is_dir() {
                let listing = path.read_dir().and_then(|list| list.take(limits::MOUNTED_FILES + 1).collect());
                let listing: Vec<_> = listing.map_err(|error| cx.files.unreadable(&path, &error, span))?;
                entries += listing.len();
                for entry in listing {
                    let name = entry.file_name();
                    let below = |folder: &str| format!("{}/{}", folder.trim_end_matches('/'), name.display());
                    pending.push((entry.path(), below(&source), below(&target)));
                }
            } else {
                let file = cx.files.local(&path, span)?;
                bytes += file.bytes.len();
                binds.push(Self { source, target, file: Some(Mount { file, is_secret }), ..self.clone() });
            }
            if entries > limits::MOUNTED_FILES || bytes > limits::LOCAL_FILE_BYTES {
                let (files, size) = (limits::MOUNTED_FILES, limits::LOCAL_FILE_BYTES / limits::MIB);
                let error =
                    Diagnostic::error(format!("this folder holds more than {files} files or {size} MiB"));
                return Err(error.at(span).hint("mount single files, or build them into an image").into());
            }
        }
        binds.sort_by(|one, other| one.target.cmp(&other.target));
        Ok(if cx.spend(bytes) { binds } else { Vec::new() })
    }
}
