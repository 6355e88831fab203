mod errors;
mod file_forms;
mod properties;
mod values;

use std::fs;
use std::path::{Path, PathBuf};

use super::project::Loaded;
use super::{Project, Scope, load};
use crate::declaration::Part;

const PLATFORM: &str = "version: 1\nname: nw\ndomain: nw.example\n";

fn northwind() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/northwind")
}

/// A project in a folder with a space in its name. It starts with a minimal platform.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::Builder::new().prefix("my project").tempdir().unwrap()).with("platform.yaml", PLATFORM)
    }

    fn acme(content: impl AsRef<[u8]>) -> Self {
        Self::new().with("orgs/acme.yaml", content)
    }

    fn platform(more: &str) -> Self {
        Self::new().with("platform.yaml", format!("{PLATFORM}{more}"))
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn load(&self, overrides: &[&str]) -> Loaded {
        let vars = &Vec::from_iter(overrides.iter().map(|text| text.parse().unwrap()));
        load(self.0.path(), super::Reading { vars, ..Default::default() })
    }

    #[track_caller]
    fn org(&self) -> Scope {
        scope(&valid(self.load(&[])), "acme")
    }

    fn errors(&self) -> String {
        rendered(&self.load(&[]))
    }
}

fn rendered(loaded: &Loaded) -> String {
    loaded.diagnostics.iter().map(|diagnostic| diagnostic.render(false)).collect::<Vec<_>>().join("\n\n")
}

#[track_caller]
fn valid(loaded: Loaded) -> Project {
    assert!(loaded.diagnostics.is_empty(), "{}", rendered(&loaded));
    loaded.project.unwrap()
}

fn scope(project: &Project, name: &str) -> Scope {
    project.scopes[&name.parse().unwrap()].clone()
}

/// An app's variables as `NAME=value`, with references written out and literal text as it is.
fn env(scope: &Scope, app: &str) -> Vec<String> {
    scope.apps[app].env.iter().map(|(name, text)| format!("{name}={}", written(text))).collect()
}

fn written(text: &crate::declaration::Text) -> String {
    let part = |part: &Part| match part {
        Part::Literal(literal) => literal.clone(),
        Part::Reference(reference) => format!("<{}>", reference.path.join(".")),
    };
    text.parts.iter().map(part).collect()
}
