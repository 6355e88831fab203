//! The files in a folder that is to be zipped or built, and the digest that names their content.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use sha2::{Digest, Sha256};
use walkdir::{DirEntry, WalkDir};

use crate::model::normalised_text;

const MOST_FILES: usize = 500_000;
/// These hold keys and state, and change with no change to the code.
const PRIVATE: [&str; 2] = [".git", ".orgform"];

pub struct Item {
    /// The path within the folder, with `/` on any system.
    pub name: String,
    pub path: PathBuf,
    pub content: Content,
}

#[derive(PartialEq)]
pub enum Content {
    Folder,
    File { is_executable: bool },
    Link(PathBuf),
}

/// Which of a folder's files count.
pub enum Choice {
    /// Each link stands for what it leads to.
    Everything,
    /// The same, without what is private.
    Code,
    /// Links stay links.
    Context(Vec<Pattern>),
}

/// A line of a `.dockerignore`.
pub struct Pattern {
    glob: GlobMatcher,
    is_exception: bool,
}

impl Choice {
    /// Docker prefers an ignore file that is named after the Dockerfile.
    pub fn of_context(context: &Path, dockerfile: &Path) -> io::Result<Self> {
        let candidates = [dockerfile.with_added_extension("dockerignore"), context.join(".dockerignore")];
        let Some(file) = candidates.iter().find(|it| it.is_file()) else {
            return Ok(Self::Context(Vec::new()));
        };
        let text =
            normalised_text(&fs::read(file)?).ok_or_else(|| io::Error::other(".dockerignore is not text"))?;
        let lines = text.lines().filter(|line| !line.starts_with('#')).map(str::trim);
        lines
            .filter(|line| !line.is_empty())
            .map(Pattern::parse)
            .collect::<io::Result<_>>()
            .map(Self::Context)
    }

    /// The last pattern that matches the path, or a folder above it, decides.
    fn ignores(&self, name: &str) -> bool {
        let Self::Context(patterns) = self else { return false };
        let matches =
            |it: &&Pattern| Path::new(name).ancestors().any(|path| path != "" && it.glob.is_match(path));
        patterns.iter().rfind(matches).is_some_and(|last| !last.is_exception)
    }

    fn has_exceptions(&self) -> bool {
        matches!(self, Self::Context(patterns) if patterns.iter().any(|it| it.is_exception))
    }
}

impl Pattern {
    fn parse(line: &str) -> io::Result<Self> {
        let (is_exception, written) =
            line.strip_prefix('!').map_or((false, line), |rest| (true, rest.trim()));
        let mut segments = Vec::new();
        for segment in written.split('/') {
            match segment {
                "" | "." => {}
                ".." if segments.pop().is_some() => {}
                // Docker has no braces, and its `**` crosses folders even where it starts a name.
                _ => {
                    let deep = segment.strip_prefix("**").filter(|rest| !rest.is_empty());
                    let segment = deep.map_or_else(|| segment.to_owned(), |rest| format!("**/*{rest}"));
                    segments.push(segment.replace('{', "[{]").replace('}', "[}]"));
                }
            }
        }
        let glob =
            GlobBuilder::new(&segments.join("/")).literal_separator(true).backslash_escape(true).build();
        let glob =
            glob.map_err(|error| io::Error::other(format!("`{line}` in .dockerignore: {}", error.kind())))?;
        Ok(Self { glob: glob.compile_matcher(), is_exception })
    }
}

/// In the same order on any machine. A file stands for a folder that holds only it.
pub fn list(root: &Path, choice: &Choice) -> io::Result<Vec<Item>> {
    let base = if root.is_file() { root.parent().unwrap_or(root) } else { root };
    let name_of = |entry: &DirEntry| {
        let parts = entry.path().strip_prefix(base).into_iter().flatten();
        Vec::from_iter(parts.map(|part| part.to_string_lossy())).join("/")
    };
    let is_entered = |entry: &DirEntry| {
        let is_private = PRIVATE.iter().any(|name| entry.file_name() == *name);
        entry.depth() == 0
            || matches!(choice, Choice::Everything)
            || !is_private && (choice.has_exceptions() || !choice.ignores(&name_of(entry)))
    };
    let walk = WalkDir::new(root).follow_links(!matches!(choice, Choice::Context(_))).sort_by_file_name();
    let mut items = Vec::new();
    for entry in walk.into_iter().filter_entry(is_entered) {
        let entry = entry?;
        let (name, kind) = (name_of(&entry), entry.file_type());
        let content = match () {
            () if name.is_empty() || choice.ignores(&name) => continue,
            () if kind.is_dir() => Content::Folder,
            () if kind.is_symlink() => Content::Link(fs::read_link(entry.path())?),
            () if kind.is_file() => Content::File { is_executable: is_executable(&entry.path().metadata()?) },
            () => continue,
        };
        items.push(Item { name, path: entry.into_path(), content });
        if items.len() > MOST_FILES {
            return Err(io::Error::other(format!("it has more than {MOST_FILES} files")));
        }
    }
    Ok(items)
}

/// Times and owners make no difference, and nor do empty folders, which Git does not keep.
pub fn digest(items: &[Item]) -> io::Result<String> {
    let mut whole = Sha256::new();
    for Item { name, path, content } in items {
        let what = match content {
            Content::Folder => continue,
            Content::File { is_executable } => format!("file {is_executable} {}", file_digest(path)?),
            Content::Link(target) => format!("link {}", target.display()),
        };
        whole.update(format!("{name}\0{what}\0"));
    }
    Ok(hex::encode(whole.finalize()))
}

pub fn file_digest(path: &Path) -> io::Result<String> {
    let (mut file, mut hash, mut buffer) = (fs::File::open(path)?, Sha256::new(), [0; 1 << 14]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(hex::encode(hash.finalize())),
            length => hash.update(buffer.split_at(length).0),
        }
    }
}

#[cfg(unix)]
fn is_executable(metadata: &fs::Metadata) -> bool {
    std::os::unix::fs::MetadataExt::mode(metadata) & 0o111 != 0
}

/// There is no such bit to read, and a file that must run is worse off without it.
#[cfg(not(unix))]
fn is_executable(_: &fs::Metadata) -> bool {
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_as_docker_matches_them() {
        for (lines, ignored, kept) in [
            ("*.md !README.md", "a.md", "README.md docs/a.md"),
            ("**/*.log", "a.log x/y/a.log", "a.logs"),
            ("**.log", "a.log x/a.log", "log"),
            ("/node_modules/ ./dist", "node_modules/a/b dist", "x/node_modules"),
            ("* !src src/*.tmp", "a src/a.tmp", "src src/a/b.rs"),
            ("*/temp? {a,b}", "x/temp1 {a,b}", "temp1 x/y/temp1 a"),
        ] {
            let choice =
                Choice::Context(lines.split(' ').map(|line| Pattern::parse(line).unwrap()).collect());
            assert!(ignored.split(' ').all(|name| choice.ignores(name)), "{lines}");
            assert!(!kept.split(' ').any(|name| choice.ignores(name)), "{lines}");
        }
    }
}
