//! The state of an expansion, and the scope in hand: names, claims and results.

use std::any::{Any, TypeId};
use std::collections::btree_map::Entry as Slot;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::edges;
use super::output::{Consumer, Output};
use super::site::Site;
use crate::declaration::{Entry, Reference};
use crate::kinds::{Platform, Project, Scope};
use crate::model::{Address, At, Desired, Diagnostic, Expr, KindDef, Resource, ScopeName, Span};

pub struct Inputs<'a> {
    pub project: &'a Project,
    pub environment: &'a dyn Fn(&str) -> Option<String>,
    /// Recorded keys and zones that are no longer declared.
    pub departed: &'a BTreeSet<Address>,
    /// Orgs that do not exist and are not being applied, which `${orgs.*}` leaves out.
    pub absent: &'a BTreeSet<ScopeName>,
    /// The server of each org in a pool, where state or a plan has chosen one.
    pub placements: &'a BTreeMap<ScopeName, String>,
}

pub struct Expanded {
    pub desired: Desired,
    pub diagnostics: Vec<Diagnostic>,
    /// Unset variables, each an error only when its scope is planned.
    pub unset: Vec<(ScopeName, Diagnostic)>,
    /// Whether [`Inputs::absent`] has any effect on this project.
    pub reads_exports: bool,
    /// Only a project with environments keeps them, to compare them.
    pub claims: Claims,
}

/// Who has each remote name, by its sort and its text.
pub type Claims = HashMap<(&'static str, String), (ScopeName, Span)>;

/// Gives the value of a reference that adds a resource when it is used, or `None` for any other reference.
pub type Resolver = fn(&mut Cx<'_, '_>, &Reference, Option<&Consumer>) -> Option<Expr>;

/// The references that the vendors know.
#[derive(Clone, Copy)]
pub struct Vocabulary {
    /// The words that a reference may start with.
    pub roots: &'static [&'static str],
    pub resolvers: &'static [Resolver],
}

pub struct Expansion<'a> {
    pub inputs: &'a Inputs<'a>,
    pub desired: Desired,
    /// What references can name, by scope and dotted path.
    pub outputs: BTreeMap<ScopeName, BTreeMap<String, Output>>,
    pub sites: BTreeMap<ScopeName, Vec<Site<'a>>>,
    pub unset: Vec<(ScopeName, Diagnostic)>,
    pub reads_exports: bool,
    /// The scopes by their `domain`.
    pub domains: HashMap<&'a str, &'a Scope>,
    /// The deployments that run each tunnel, by [`super::Backend::far_server`].
    pub connectors: BTreeMap<Option<String>, Vec<Address>>,
    pub vocabulary: Vocabulary,
    shared: HashMap<TypeId, Box<dyn Any>>,
    /// The weight of all that references have copied.
    pub copied: usize,
    claims: Claims,
    diagnostics: Vec<Diagnostic>,
}

impl<'a> Expansion<'a> {
    pub fn new(inputs: &'a Inputs<'a>, vocabulary: Vocabulary) -> Self {
        let desired = Desired {
            platform: inputs.project.platform.name.to_string(),
            scopes: inputs.project.scopes.keys().cloned().collect(),
            ..Desired::default()
        };
        Self {
            inputs,
            desired,
            outputs: BTreeMap::new(),
            sites: BTreeMap::new(),
            unset: Vec::new(),
            reads_exports: false,
            domains: inputs
                .project
                .scopes
                .values()
                .filter_map(|it| Some((it.domain.as_ref()?.as_str(), it)))
                .collect(),
            connectors: BTreeMap::new(),
            vocabulary,
            shared: HashMap::new(),
            copied: 0,
            claims: HashMap::new(),
            diagnostics: Vec::new(),
        }
    }

    pub fn each_scope(&mut self, mut pass: impl FnMut(&mut Cx<'_, 'a>)) {
        let project = self.inputs.project;
        let Some(home) = project.scopes.get(&ScopeName::platform()) else { return };
        for scope in project.scopes.values() {
            pass(&mut Cx { platform: &project.platform, home, scope, all: self });
        }
    }

    /// Runs `work` on the one `T` that a vendor keeps across all scopes, such as the ports that are taken.
    pub fn shared<T: Default + 'static, R>(&mut self, work: impl FnOnce(&mut T, &mut Desired) -> R) -> R {
        let held = self.shared.remove(&TypeId::of::<T>()).and_then(|held| held.downcast().ok());
        let mut held: Box<T> = held.unwrap_or_default();
        let result = work(&mut held, &mut self.desired);
        self.shared.insert(TypeId::of::<T>(), held);
        result
    }

    pub fn finish(mut self) -> Expanded {
        self.diagnostics.extend(edges::connect(&mut self.desired));
        for (scope, outputs) in self.outputs {
            self.desired
                .outputs
                .insert(scope, outputs.into_iter().map(|(path, output)| (path, output.expr)).collect());
        }
        Diagnostic::arrange(&mut self.diagnostics);
        let Self { desired, diagnostics, unset, reads_exports, claims, inputs, .. } = self;
        let claims = if inputs.project.environment.is_some() { claims } else { Claims::new() };
        Expanded { desired, diagnostics, unset, reads_exports, claims }
    }
}

/// The expansion, seen from one scope.
pub struct Cx<'x, 'a> {
    pub platform: &'a Platform,
    /// The platform's own scope.
    pub home: &'a Scope,
    pub scope: &'a Scope,
    pub all: &'x mut Expansion<'a>,
}

impl<'a> Cx<'_, 'a> {
    /// The same expansion, seen from the platform.
    pub fn at_home(&mut self) -> Cx<'_, 'a> {
        Cx { platform: self.platform, home: self.home, scope: self.home, all: self.all }
    }

    pub fn address<K: KindDef>(&self, kind: &K, name: impl Into<String>) -> At<K> {
        At::new(&self.scope.name, kind, name)
    }

    /// The servers that have a tunnel of their own.
    pub fn far_servers(&self) -> Vec<String> {
        self.all.connectors.keys().flatten().cloned().collect()
    }

    /// The resource of a keyed entry such as `apps.web`, with its rename.
    pub fn entry<K: KindDef, T>(&self, kind: &K, section: &str, key: &str, entry: &Entry<T>) -> Resource<K> {
        Resource::new(self.address(kind, key), format!("{section}.{key}"), &entry.span)
            .formerly(entry.former())
    }

    /// `<platform>-<slug>`, or `<platform>` for the platform: the name of what a scope has one of.
    pub fn scope_name(&self) -> String {
        match self.scope.name.is_platform() {
            true => self.platform.name.to_string(),
            false => format!("{}-{}", *self.platform.name, self.scope.name),
        }
    }

    /// The remote name of an entry, claimed among the names of `what` (such as "Worker").
    pub fn remote_name(&mut self, what: &'static str, key: &str, span: &Span) -> String {
        let name = format!("{}-{key}", self.scope_name());
        self.claim(what, &name, span);
        name
    }

    /// Reports a clash, with both places, unless this is the project's first claim to the name.
    pub fn claim(&mut self, what: &'static str, name: &str, span: &Span) -> bool {
        let Some((owner, first)) = self.claimant(what, name, span) else { return true };
        self.clash(what, name, span, &owner, &first);
        false
    }

    /// Like [`Self::claim`], but one scope may claim the name many times.
    pub fn claim_for_scope(&mut self, what: &'static str, name: &str, span: &Span) -> bool {
        let Some((owner, first)) =
            self.claimant(what, name, span).filter(|(owner, _)| *owner != self.scope.name)
        else {
            return true;
        };
        self.clash(what, name, span, &owner, &first);
        false
    }

    /// Claims the name if it is free, and otherwise gives who has it.
    pub fn claimant(&mut self, what: &'static str, name: &str, span: &Span) -> Option<(ScopeName, Span)> {
        let claim = self.all.claims.entry((what, name.to_owned()));
        let mut first = None;
        claim
            .and_modify(|held| first = Some(held.clone()))
            .or_insert_with(|| (self.scope.name.clone(), span.clone()));
        first
    }

    fn clash(&mut self, what: &str, name: &str, span: &Span, owner: &ScopeName, first: &Span) {
        let clash = Diagnostic::error(format!("the {what} `{name}` is claimed twice"))
            .at(span)
            .also(first, format!("`{owner}` claims it here"))
            .hint(format!("give `{}` another, or change the first", self.scope.name));
        self.report(clash);
    }

    /// An on-demand resource may be added many times, and the first stands.
    pub fn add<K>(&mut self, resource: Resource<K>) {
        let resource = resource.untyped();
        match self.all.desired.resources.entry(resource.address.clone()) {
            Slot::Vacant(slot) => {
                slot.insert(resource);
            }
            Slot::Occupied(_) if resource.on_demand => {}
            Slot::Occupied(first) => {
                let twice = Diagnostic::error(format!("`{}` is declared twice", resource.address.local()))
                    .at(&resource.span)
                    .also(&first.get().span, "first here")
                    .hint("remove one of the two");
                self.report(twice);
            }
        }
    }

    /// Runs `describe` and drops whatever it reports.
    pub fn quietly<T>(&mut self, describe: impl FnOnce(&mut Self) -> T) -> T {
        let (diagnostics, unset) = (self.all.diagnostics.len(), self.all.unset.len());
        let described = describe(self);
        self.all.diagnostics.truncate(diagnostics);
        self.all.unset.truncate(unset);
        described
    }

    pub fn report(&mut self, diagnostic: Diagnostic) {
        self.all.diagnostics.push(diagnostic);
    }

    pub fn error(&mut self, span: &Span, message: impl Into<String>, hint: impl Into<String>) {
        self.report(Diagnostic::error(message).at(span).hint(hint));
    }

    /// Reports that what stands at `span` needs a section of the platform's file that is not there.
    pub fn needs_section(&mut self, section: &str, what: &str, span: &Span) {
        if !self.home.is_broken(section) {
            self.error(span, format!("{what} needs a `{section}` section"), "add one to platform.yaml");
        }
    }
}
