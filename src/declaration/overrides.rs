//! `--var`: values from the command line in place of declared vars.

use std::collections::BTreeSet;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::decode::{Context, Scalar};
use super::node::{Kind, Node};
use super::scalars::Name;
use super::yaml;
use crate::model::{Diagnostic, ScopeName, SourceFile};

/// `[SCOPE.]NAME=VALUE`. Without a scope it applies to every scope that declares the var.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct VarOverride {
    pub scope: Option<ScopeName>,
    pub name: String,
    pub value: String,
}

impl FromStr for VarOverride {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (target, value) = text.split_once('=').ok_or("write it as NAME=VALUE or SCOPE.NAME=VALUE")?;
        let (scope, name) = match target.split_once('.') {
            Some((scope, name)) => {
                (Some(ScopeName::from_str(scope).map_err(|error| error.to_string())?), name)
            }
            None => (None, target),
        };
        let name = Name::parse(name).ok_or_else(|| format!("the name of a var must be {}", Name::WANTED))?;
        Ok(Self { scope, name: name.to_string(), value: value.to_owned() })
    }
}

impl VarOverride {
    fn target(&self) -> String {
        self.scope.as_ref().map_or_else(|| self.name.clone(), |scope| format!("{scope}.{}", self.name))
    }

    /// The value is literal text of the declared var's type. For a list or a map it is read as YAML.
    fn replace(&self, declared: &mut Node, cx: &mut Context) {
        let text = self.value.replace("${", "$${");
        declared.kind = match declared.kind {
            Kind::List(_) | Kind::Map(_) => {
                let path = declared.span.folder().map(|folder| folder.join("--var")).unwrap_or_default();
                let source = Arc::new(SourceFile { name: format!("--var {}", self.target()), path, text });
                let yaml::Parsed { root: node, diagnostics, .. } =
                    yaml::parse(&source, yaml::Dialect::Declaration);
                diagnostics.into_iter().for_each(|diagnostic| cx.report(diagnostic));
                node.map_or(Kind::Invalid, |node| node.kind)
            }
            Kind::Scalar { plain, .. } => Kind::Scalar { text, plain },
            _ => Kind::Scalar { text, plain: true },
        };
    }
}

/// The overrides of one run, and the vars that they could have meant.
pub struct Overrides<'a> {
    all: &'a [VarOverride],
    /// Each declared var, as `NAME` and as `SCOPE.NAME`.
    declared: BTreeSet<String>,
}

impl<'a> Overrides<'a> {
    pub fn new(all: &'a [VarOverride]) -> Self {
        Self { all, declared: BTreeSet::new() }
    }

    /// One that names the scope wins over one that does not, and otherwise the last one wins.
    pub fn apply(&mut self, scope: &ScopeName, root: &mut Node, cx: &mut Context) {
        let Kind::Map(sections) = &mut root.kind else { return };
        let vars = sections.iter_mut().find(|pair| pair.key == "vars").map(|pair| &mut pair.value.kind);
        let Some(Kind::Map(vars)) = vars.filter(|_| !self.all.is_empty()) else { return };
        for var in vars.iter_mut().filter(|var| !matches!(var.value.kind, Kind::Null)) {
            self.declared.extend([var.key.clone(), format!("{scope}.{}", var.key)]);
            let applies =
                |one: &&VarOverride| one.name == var.key && one.scope.as_ref().is_none_or(|s| s == scope);
            if let Some(winner) = self.all.iter().filter(applies).max_by_key(|one| one.scope.is_some()) {
                winner.replace(&mut var.value, cx);
            }
        }
    }

    /// Adds the vars that the same overrides met in other scopes.
    pub fn absorb(&mut self, other: Self) {
        self.declared.extend(other.declared);
    }

    pub fn unmatched(&self) -> impl Iterator<Item = Diagnostic> {
        self.all.iter().map(VarOverride::target).filter(|target| !self.declared.contains(target)).map(
            |target| {
                Diagnostic::error(format!("`--var {target}` matches no declared var"))
                    .hint("declare it under `vars` first")
                    .suggest(&target, &self.declared)
            },
        )
    }
}
