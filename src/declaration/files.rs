//! Reading from disk: size limits, encodings, and the files and folders that a declaration names.

use std::any::Any;
use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::json;

use super::decode::{Context, Decode, schema_as};
use super::limits;
use super::node::Node;
use crate::model::{Diagnostic, SourceFile, Span, normalised_text};

/// What is made of a file once, however many orgs name it and whichever thread asks first.
pub struct PerFile<T>(Mutex<HashMap<PathBuf, Arc<OnceLock<T>>>>);

impl<T: Clone> PerFile<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, path: &Path, make: impl FnOnce() -> T) -> T {
        let mut cells = self.0.lock();
        let cell = Arc::clone(cells.entry(path.to_owned()).or_default());
        drop(cells);
        cell.get_or_init(make).clone()
    }
}

/// The project's folder, and what has been read from it.
pub struct Files {
    root: PathBuf,
    loaded: PerFile<Result<Arc<[u8]>, Arc<io::Error>>>,
    parsed: PerFile<Arc<dyn Any + Send + Sync>>,
    /// Of all that has been read and kept, in any thread.
    pub weight: AtomicUsize,
}

impl Files {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            loaded: PerFile::new(),
            parsed: PerFile::new(),
            weight: AtomicUsize::new(0),
        }
    }

    /// What `parse` makes of the file. It runs once, however many orgs name the file.
    pub fn parsed<T: Clone + Send + Sync + 'static>(&self, path: &Path, parse: impl Fn() -> T) -> T {
        self.parsed.get(path, || Arc::new(parse())).downcast_ref().cloned().unwrap_or_else(parse)
    }

    /// A path as messages show it: relative to the project, with `..` folded away.
    pub fn name(&self, path: &Path) -> String {
        let shared = |(ups, ancestor)| Some((ups, path.strip_prefix(ancestor).ok()?));
        let Some((ups, relative)) = self.root.ancestors().enumerate().find_map(shared) else {
            return path.display().to_string();
        };
        let mut parts = vec![Cow::Borrowed(".."); ups];
        for component in relative.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir if parts.last().is_some_and(|last| last != "..") => drop(parts.pop()),
                _ => parts.push(component.as_os_str().to_string_lossy()),
            }
        }
        parts.join("/")
    }

    /// Whether `folder` is the project's folder or one above it.
    pub fn is_within(&self, folder: &Path) -> bool {
        folder.canonicalize().is_ok_and(|folder| self.root.starts_with(folder))
    }

    /// The place for an error about a file that has not been read.
    pub fn whole_file(&self, path: &Path) -> Span {
        Span::whole_file(&Arc::new(SourceFile {
            name: self.name(path),
            path: path.to_owned(),
            text: String::new(),
        }))
    }

    /// Reads a declaration file. `named_at` is where it was asked for.
    pub fn source(&self, path: &Path, named_at: &Span) -> Result<Arc<SourceFile>, Box<Diagnostic>> {
        let name = self.name(path);
        let bytes =
            read(path, limits::DECLARATION_BYTES).map_err(|error| self.unreadable(path, &error, named_at))?;
        let text = normalised_text(&bytes).ok_or_else(|| not_text(&name, named_at))?;
        Ok(Arc::new(SourceFile { name, path: path.to_owned(), text }))
    }

    pub fn local(&self, path: &Path, span: &Span) -> Result<LocalFile, Box<Diagnostic>> {
        let bytes = self.loaded.get(path, || Ok(read(path, limits::LOCAL_FILE_BYTES)?.into()));
        let bytes = bytes.map_err(|error| self.unreadable(path, &error, span))?;
        Ok(LocalFile { name: self.name(path), path: path.to_owned(), bytes, span: span.clone() })
    }

    pub fn unreadable(&self, path: &Path, error: &io::Error, span: &Span) -> Diagnostic {
        let name = self.name(path);
        if error.kind() != io::ErrorKind::NotFound {
            return Diagnostic::error(format!("cannot read {name}: {error}")).at(span);
        }
        let siblings =
            path.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let mut siblings: Vec<_> =
            siblings.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
        siblings.sort();
        Diagnostic::error(format!("{name} does not exist"))
            .at(span)
            .hint("a path is relative to the file that it is written in")
            .suggest(&path.file_name().unwrap_or_default().to_string_lossy(), siblings)
    }
}

fn not_text(name: &str, span: &Span) -> Diagnostic {
    Diagnostic::error(format!("{name} is not text in UTF-8, or in UTF-16 with a byte-order mark"))
        .at(span)
        .hint("save it as UTF-8")
}

/// Resolves a path against the file in which it was written. A backslash parts it on any system.
pub fn resolve(written: &str, span: &Span) -> PathBuf {
    span.folder().unwrap_or(Path::new("")).join(written.replace('\\', "/"))
}

fn read(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    // Checked before opening, since opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limit / limits::MIB)));
    }
    Ok(bytes)
}

/// A file that a declaration names, with its content.
#[derive(Clone, Debug)]
pub struct LocalFile {
    /// The path relative to the project, for messages.
    pub name: String,
    pub path: PathBuf,
    pub bytes: Arc<[u8]>,
    /// Where it was named.
    pub span: Span,
}

impl LocalFile {
    /// The content whatever editor saved it: no byte-order mark, and `\n` line ends. `None` if it is not text.
    pub fn text(&self) -> Option<String> {
        normalised_text(&self.bytes)
    }

    /// The text, for spans to point into.
    pub fn source(&self) -> Result<Arc<SourceFile>, Box<Diagnostic>> {
        let text = self.text().ok_or_else(|| not_text(&self.name, &self.span))?;
        Ok(Arc::new(SourceFile { name: self.name.clone(), path: self.path.clone(), text }))
    }
}

impl Decode for LocalFile {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let path = resolve(cx.literal(node, "a path")?, &node.span);
        cx.files.local(&path, &node.span).map_err(|error| cx.report(*error)).ok()
    }
}

schema_as!(LocalFile, json!({"type": "string"}));

/// A folder that a declaration names. It exists, unless it is a `cdk.out` that is still to be made.
#[derive(Clone, Debug)]
pub struct LocalFolder {
    /// The path relative to the project, for messages.
    pub name: String,
    pub path: PathBuf,
    /// Where it was named.
    pub span: Span,
}

impl Decode for LocalFolder {
    fn decode(node: &Node, cx: &mut Context) -> Option<Self> {
        let path = resolve(cx.literal(node, "a path")?, &node.span);
        let unsynthesised = path.ends_with("cdk.out") && path.parent().is_some_and(Path::is_dir);
        match path.read_dir() {
            Err(error) if !unsynthesised => {
                cx.report(cx.files.unreadable(&path, &error, &node.span));
                None
            }
            _ => Some(Self { name: cx.files.name(&path), path, span: node.span.clone() }),
        }
    }
}

schema_as!(LocalFolder, json!({"type": "string"}));
