//! Turns `${…}` into expressions, and keeps secrets out of the places where they would show.

use super::context::Cx;
use super::output::{Consumer, Output, Reach, URLS};
use crate::declaration::{Part, Reference, Text, limits};
use crate::kinds::Scope;
use crate::model::{Block, Diagnostic, Expr, Ref, Span, Value, did_you_mean};

impl Cx<'_, '_> {
    /// Lets references and `orgform output` name `path`, such as `apps.web.url`.
    pub fn define(&mut self, path: impl Into<String>, expr: impl Into<Expr>) {
        self.define_within(path, expr, Reach::Anywhere);
    }

    pub fn define_within(&mut self, path: impl Into<String>, expr: impl Into<Expr>, reach: Reach) {
        let outputs = self.all.outputs.entry(self.scope.name.clone()).or_default();
        outputs.insert(path.into(), Output { expr: expr.into(), reach });
    }

    /// Text for a place where a secret can go.
    pub fn secret_text(&mut self, text: &Text, consumer: &Consumer) -> Expr {
        let expr = compose(text, |reference| self.resolve(reference, Some(consumer)));
        self.with_one_scheme(text, expr)
    }

    /// Text for any other place. Give the consumer where there is one, for the ids of its keys.
    pub fn plain_text(&mut self, text: &Text, consumer: Option<&Consumer>) -> Expr {
        let expr = compose(text, |reference| {
            let expr = self.resolve(reference, consumer);
            if !expr.is_sensitive() {
                return expr;
            }
            self.error(
                &reference.span,
                format!("`{reference}` is sensitive, and would not stay secret here"),
                "secrets can go in `env`, `build_env`, NoEcho parameters, `sso`, `smtp`, and an issuer's `url`, `headers` and `body`",
            );
            reported()
        });
        self.with_one_scheme(text, expr)
    }

    /// An item of a list, once for each URL where it uses `${….urls}`.
    pub fn plain_texts(&mut self, text: &Text) -> Vec<Expr> {
        let Some((place, urls)) = self.fanning(text) else { return vec![self.plain_text(text, None)] };
        let with = |url: Expr| {
            let mut parts = text.parts.clone();
            parts[place] = Part::Literal(url.constant().map(|url| url.expose_text()).unwrap_or_default());
            self.plain_text(&Text { parts, span: text.span.clone() }, None)
        };
        urls.into_iter().map(with).collect()
    }

    /// The first part of the text that stands for several URLs, with those.
    fn fanning(&self, text: &Text) -> Option<(usize, Vec<Expr>)> {
        text.parts.iter().enumerate().find_map(|(place, part)| match part {
            Part::Reference(reference) if reference.path.last()? == URLS => {
                match &self.output(reference)?.expr {
                    Expr::List(urls) => Some((place, urls.clone())),
                    _ => None,
                }
            }
            _ => None,
        })
    }

    /// Reports a scheme before a URL that has its own, as in `https://${apps.web.url}`.
    fn with_one_scheme(&mut self, text: &Text, expr: Expr) -> Expr {
        if text.parts.len() > 1 && self.fanning(text).is_some() {
            let hint =
                "use `url`; or use `urls` alone for a JSON list, or once in an item of `redirect_uris`";
            self.error(&text.span, "`urls` is several URLs, and only one fits here", hint);
        }
        if !text.outline().contains("://") {
            return expr;
        }
        let to_come = |it: &Ref| Ok(Value::plain(if it.output.ends_with("url") { "https://x" } else { "x" }));
        let spelt = expr.eval(&to_come).map(|value| value.expose_text()).unwrap_or_default();
        if ["://https://", "://http://"].iter().any(|twice| spelt.contains(twice)) {
            let hint = "a `url` starts with its scheme, so remove the one before it";
            self.error(&text.span, "this URL would have two schemes", hint);
        }
        expr
    }

    /// Whether the text holds an address that only the server's shared network can reach.
    pub fn is_internal(&self, text: &Text) -> bool {
        text.references()
            .any(|reference| self.output(reference).is_some_and(|output| output.reach != Reach::Anywhere))
    }

    /// The reference's value, in its own type. After an error it is a placeholder.
    pub fn resolve(&mut self, reference: &Reference, consumer: Option<&Consumer>) -> Expr {
        if self.all.copied > limits::PROJECT_BYTES {
            return reported();
        }
        let expr = self.value_of(reference, consumer);
        self.all.copied += expr.weight();
        if self.all.copied > limits::PROJECT_BYTES {
            let message =
                format!("references expand the project past {} MiB", limits::PROJECT_BYTES / limits::MIB);
            self.error(&reference.span, message, "refer to large values less often");
            return reported();
        }
        expr
    }

    fn value_of(&mut self, reference: &Reference, consumer: Option<&Consumer>) -> Expr {
        let resolvers = self.all.vocabulary.resolvers;
        if let Some(expr) = resolvers.iter().find_map(|resolve| resolve(self, reference, consumer)) {
            return expr;
        }
        let path: Vec<&str> = reference.path.iter().map(String::as_str).collect();
        match path.as_slice() {
            ["env", name] => self.variable(name, reference),
            ["orgs", name] if self.scope.name.is_platform() => self.exports(name),
            ["orgs" | "tunnel", ..] | ["platform", "tunnel", ..] if !self.scope.name.is_platform() => {
                let hint = "an org sees only its own outputs and those under `${platform.…}`";
                self.error(&reference.span, format!("only the platform can use `{reference}`"), hint);
                reported()
            }
            _ => match self.output(reference).cloned() {
                Some(output) => self.within_reach(output, reference, consumer),
                None => self.unknown(reference),
            },
        }
    }

    /// The scope that a reference looks in, and its path there.
    fn target(&self, reference: &Reference) -> (&Scope, String) {
        match reference.path.split_first() {
            Some((root, rest)) if root == "platform" => (self.home, rest.join(".")),
            _ => (self.scope, reference.path.join(".")),
        }
    }

    fn output(&self, reference: &Reference) -> Option<&Output> {
        let (scope, path) = self.target(reference);
        let outputs = self.all.outputs.get(&scope.name)?;
        // `a.b.*` stands for the outputs of an entry whose names cannot be known yet.
        let any = |(dot, _)| outputs.get(&format!("{}.*", path.get(..dot)?));
        outputs.get(&path).or_else(|| path.match_indices('.').find_map(any))
    }

    fn within_reach(&mut self, output: Output, reference: &Reference, consumer: Option<&Consumer>) -> Expr {
        if output.reach != Reach::Anywhere && self.target(reference).0.name != self.scope.name {
            self.needs_shared_network(
                &format!("`{reference}` is an address on the shared network"),
                &reference.span,
            );
        }
        if let Reach::Server(Some(theirs)) = &output.reach
            && let Some(ours) = consumer.and_then(|consumer| consumer.server.as_ref())
            && ours != theirs
        {
            self.error(
                &reference.span,
                format!(
                    "`{reference}` is an address inside the server `{theirs}`, which `{ours}` cannot reach"
                ),
                "put both on one server, or use a public URL",
            );
        }
        output.expr
    }

    /// Reports that an internal address would have to cross from or to the org's own network.
    pub fn needs_shared_network(&mut self, because: &str, span: &Span) {
        if self.scope.has_own_network() && !self.scope.is_broken("network") {
            let message = format!("{because}, and `{}` has a network of its own", self.scope.name);
            self.error(span, message, "use a public URL, or give the org `network: shared`");
        }
    }

    fn variable(&mut self, name: &str, reference: &Reference) -> Expr {
        if let Some(value) = (self.all.inputs.environment)(name) {
            return Value::secret(value).into();
        }
        let block =
            Block::new(format!("the environment variable {name} is not set"), format!("export {name}"));
        let error = Diagnostic::error(&block.reason).at(&reference.span).hint(&block.hint);
        self.all.unset.push((self.scope.name.clone(), error));
        Expr::Unavailable { block, sensitive: true }
    }

    /// One export of every org that has it, by slug.
    fn exports(&mut self, name: &str) -> Expr {
        self.all.reads_exports = true;
        let path = format!("exports.{name}");
        let is_archived = |org| self.all.inputs.project.scopes.get(org).is_some_and(Scope::is_archived);
        let orgs = self.all.outputs.iter().filter(|(org, _)| {
            !org.is_platform() && !self.all.inputs.absent.contains(org) && !is_archived(org)
        });
        Expr::Map(
            orgs.filter_map(|(org, outputs)| Some((org.to_string(), outputs.get(&path)?.expr.clone())))
                .collect(),
        )
    }

    fn unknown(&mut self, reference: &Reference) -> Expr {
        let (scope, path) = self.target(reference);
        if scope.is_broken(&path) {
            return reported();
        }
        let prefix =
            if reference.path.first().is_some_and(|root| root == "platform") { "platform." } else { "" };
        let known: Vec<&String> =
            self.all.outputs.get(&scope.name).into_iter().flat_map(|all| all.keys()).collect();
        let (owner, _) = path.rsplit_once('.').unwrap_or_default();
        let siblings: Vec<String> = known
            .iter()
            .filter_map(|known| known.rsplit_once('.').filter(|(theirs, _)| *theirs == owner))
            .map(|(_, output)| format!("`{output}`"))
            .collect();
        let root = path.split('.').next().unwrap_or_default();
        let roots = self.all.vocabulary.roots;
        let hint = match did_you_mean(&path, &known) {
            Some(near) => format!("did you mean `${{{prefix}{near}}}`?"),
            None if !siblings.is_empty() => format!("`{prefix}{owner}` has {}", siblings.join(", ")),
            None if roots.contains(&root) => {
                format!("declare `{owner}` in {}", scope.file.file().unwrap_or("the file"))
            }
            None => match did_you_mean(root, roots) {
                Some(near) => format!("did you mean `{near}`?"),
                None => {
                    format!("a reference starts with one of {}; `$${{` is a literal `${{`", roots.join(", "))
                }
            },
        };
        self.error(&reference.span, format!("`{reference}` refers to nothing"), hint);
        reported()
    }
}

/// The text as one string, with each reference replaced as `resolve` says.
pub fn compose(text: &Text, mut resolve: impl FnMut(&Reference) -> Expr) -> Expr {
    if let Some(literal) = text.as_literal() {
        return literal.into();
    }
    let part = |part: &Part| match part {
        Part::Literal(literal) => Expr::plain(literal.as_str()),
        Part::Reference(reference) => resolve(reference),
    };
    let whole = Expr::Concat(text.parts.iter().map(part).collect());
    whole.constant().map_or(whole, Expr::Value)
}

/// Stands where an error was reported, so that no further one follows from it.
pub fn reported() -> Expr {
    Expr::Unavailable {
        block: Block::new("the declaration has an error", "run `orgform validate`"),
        sensitive: false,
    }
}
