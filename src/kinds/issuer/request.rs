//! An issuer's requests for one key: templates, and the values of their placeholders.

use serde_json::{Value as Json, json};

use super::fields::placeholder;
use super::{key_output, look_up, output_of};
use crate::declaration::{Body, Part, Reference, Text};
use crate::kinds::expand::{Consumer, Cx, compose, reported};
use crate::kinds::issuer::{DOLLAR, Issuer, KEY, KEY_ID, KEY_NAME, KeyKind, Per, Pointers, Request, Step};
use crate::model::{At, Diagnostic, Expr, Resource, Stored, Value};

#[derive(Clone, Copy)]
pub enum Purpose<'c> {
    /// A declared key, with its consumer unless it is the whole scope's.
    Mint(Option<&'c Consumer>),
    /// A key that is only in state.
    Revoke,
    /// No key: the issuer's text is checked, as far as it is the same for every consumer.
    Check,
}

/// Where in an issuer a reference stands.
#[derive(Clone, Copy)]
struct Place<'i> {
    issuer: &'i Issuer,
    /// `None` in `url` and `headers`, which every call shares.
    call: Option<Step>,
    /// It is all of a value in a body, and so keeps its type.
    alone: bool,
    in_path: bool,
}

pub struct Requests<'r, 'x, 'a> {
    cx: &'r mut Cx<'x, 'a>,
    key: Resource<KeyKind>,
    purpose: Purpose<'r>,
}

impl<'r, 'x, 'a> Requests<'r, 'x, 'a> {
    pub fn new(cx: &'r mut Cx<'x, 'a>, key: Resource<KeyKind>, purpose: Purpose<'r>) -> Self {
        Self { cx, key, purpose }
    }

    pub fn describe(mut self, issuer: &Issuer) -> Resource<KeyKind> {
        let shared = Place { issuer, call: None, alone: false, in_path: false };
        for (name, text) in &issuer.headers {
            let value = compose(text, |reference| self.resolve(reference, shared));
            self.key.set(KEY.headers.at(name), value);
        }
        let url = compose(&issuer.url, |reference| self.resolve(reference, shared));
        self.key.set(KEY.url, url);

        let mint = &issuer.mint;
        self.call(shared, Step::Mint, &mint.request, mint.body.as_ref());
        for (name, pointer) in &mint.outputs {
            self.key.set(KEY.outputs_at.at(name), pointer.as_str());
        }
        self.key.set(KEY.secret_at, mint.secret.as_ref().map(|pointer| pointer.as_str()));
        self.key.set(KEY.id_at, mint.id.as_ref().map(|pointer| pointer.as_str()));
        if let Some(update) = &issuer.update {
            self.call(shared, Step::Update, &update.request, update.body.as_ref());
        }
        self.call(shared, Step::Revoke, &issuer.revoke.request, issuer.revoke.body.as_ref());
        if let Some(list) = &issuer.list {
            self.call(shared, Step::List, &list.request, None);
            let [items, id, name] = [&list.items, &list.id, &list.name].map(|pointer| pointer.to_string());
            let next = list.next.as_ref().map(|pointer| pointer.to_string());
            self.key.set(KEY.list_reply, Stored(Pointers { items, id, name, next }));
        }
        self.key
    }

    fn call(&mut self, shared: Place<'_>, call: Step, request: &Request, body: Option<&Body>) {
        let place = Place { call: Some(call), ..shared };
        let path = self.text(&request.path, Place { in_path: true, ..place });
        self.key.set(call.request(), json!(format!("{} {path}", request.method.as_str())));
        let body = body.map(|body| body.to_json(&mut |text| self.scalar(text, place)));
        self.key.set(call.body(), body);
    }

    fn scalar(&mut self, text: &Text, place: Place<'_>) -> Json {
        let [Part::Reference(reference)] = text.parts.as_slice() else {
            return self.text(text, place).into();
        };
        match self.inline(reference, Place { alone: true, ..place }) {
            Some(value) => escape_strings(value.expose().clone()),
            None => reference.to_string().into(),
        }
    }

    fn text(&mut self, text: &Text, place: Place<'_>) -> String {
        let (mut template, mut literal) = (String::new(), String::new());
        for part in &text.parts {
            match part {
                Part::Literal(text) => literal.push_str(text),
                Part::Reference(reference) => match self.inline(reference, place) {
                    Some(value) => literal.push_str(&value.expose_text()),
                    None => template.extend([escape(&std::mem::take(&mut literal)), reference.to_string()]),
                },
            }
        }
        template + &escape(&literal)
    }

    /// The value, if it can be written into the template. If not, it gets a field and stays a placeholder.
    fn inline(&mut self, reference: &Reference, place: Place<'_>) -> Option<Value> {
        let (call, name) = (place.call?, reference.path.join("."));
        if name == KEY_NAME || name == KEY_ID && call != Step::List {
            return None;
        }
        let value = self.resolve(reference, place);
        if place.in_path && value.is_sensitive() {
            self.cx.error(
                &reference.span,
                format!("`{reference}` is sensitive, and servers log the paths of requests"),
                "an issuer's secrets can go in its `url`, `headers` and `body`",
            );
        }
        // An earlier key is found with the values that it had, so those must stay apart from the template.
        let finds_key = matches!(call, Step::Revoke | Step::List) && name != "org.slug";
        let needs_no_escape = |value: &Value| {
            let text = value.expose_text();
            !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'))
        };
        let constant = value.constant().filter(|value| !value.is_sensitive() && !finds_key);
        let constant = constant.filter(|value| !place.in_path || needs_no_escape(value));
        if constant.is_none() {
            self.key.set(call.value(&name), value);
        }
        constant
    }

    fn resolve(&mut self, reference: &Reference, place: Place<'_>) -> Expr {
        let path: Vec<&str> = reference.path.iter().map(String::as_str).collect();
        match path.as_slice() {
            ["key", ..] => self.of_key(reference, place),
            ["keys", ..] => self.of_registration(reference),
            ["org", "slug"] => self.key.address.scope.as_str().into(),
            ["org", rest @ ..] => self.of_scope(reference, rest, place),
            ["vars", path @ ..] | ["platform", "vars", path @ ..] => {
                var(&mut self.cx.at_home(), reference, path, place)
            }
            // Only the scopes that use the issuer need the variable.
            ["env", ..] => self.cx.resolve(reference, None),
            _ => self.cx.at_home().resolve(reference, None),
        }
    }

    fn of_key(&mut self, reference: &Reference, place: Place<'_>) -> Expr {
        let name = reference.path.join(".");
        let (problem, hint) = match (name.as_str(), self.purpose) {
            (KEY_ID | KEY_NAME, _) if place.call.is_none() => (
                "differs for each key, and `url` and `headers` do not".to_owned(),
                "put it in a `request` or a `body`",
            ),
            (KEY_ID, _) => ("is what `list` must find".to_owned(), "filter by `${key.name}`, or not at all"),
            ("key.consumer" | "key.consumer_url", _) if *place.issuer.per == Per::Org => {
                ("has no value with `per: org`".to_owned(), "use `${org.slug}` or `${org.host}`")
            }
            ("key.consumer", Purpose::Mint(Some(consumer))) => return consumer.key.as_str().into(),
            ("key.consumer_url", Purpose::Mint(Some(consumer))) => match &consumer.url {
                Some(url) => return url.as_str().into(),
                None => (
                    format!(
                        "has no value for {}.{} of `{}`",
                        consumer.section, consumer.key, self.cx.scope.name
                    ),
                    "give that a public host, or have it use another issuer",
                ),
            },
            ("key.consumer" | "key.consumer_url", _) => return reported(),
            _ => ("refers to nothing".to_owned(), "`key` has `id`, `name`, `consumer` and `consumer_url`"),
        };
        self.cx.error(&reference.span, format!("`{reference}` {problem}"), hint);
        reported()
    }

    /// An output of the scope's key from another issuer, which is minted before this one and revoked after it.
    fn of_registration(&mut self, reference: &Reference) -> Expr {
        let Some((name, issuer, output)) = look_up(self.cx, reference) else { return reported() };
        if *issuer.per == Per::App {
            let message =
                format!("an issuer can use only the keys of one with `per: org`, and `{name}` is not one");
            self.cx.error(&reference.span, message, format!("give `{name}` `per: org`"));
            return reported();
        }
        let registration = At::new(&self.key.address.scope, &KEY, name);
        self.key.edges.after.insert(registration.clone().into());
        match self.purpose {
            Purpose::Mint(_) => key_output(self.cx, reference, None),
            Purpose::Revoke | Purpose::Check => output_of(&registration, output),
        }
    }

    fn of_scope(&mut self, reference: &Reference, path: &[&str], place: Place<'_>) -> Expr {
        let scope = self.cx.scope;
        let is_known = !matches!(self.purpose, Purpose::Check) && scope.name == self.key.address.scope;
        match path {
            ["title" | "host"] | ["vars" | "auth" | "apps" | "secrets" | "exports", _, ..] if !is_known => {
                reported()
            }
            ["title"] => scope.title.as_str().into(),
            ["host"] => scope.host.as_deref().map_or_else(
                || {
                    let hint = format!("give `{}` or the platform a `domain`", scope.name);
                    self.cx.error(&reference.span, "`${org.host}` needs a domain", hint);
                    reported()
                },
                Expr::from,
            ),
            ["vars", path @ ..] if !path.is_empty() => var(self.cx, reference, path, place),
            ["auth" | "apps" | "secrets" | "exports", _, ..] => {
                let path = path.iter().map(|segment| (*segment).to_owned()).collect();
                self.cx.resolve(&Reference { path, span: reference.span.clone() }, None)
            }
            _ => {
                let hint = "`org` has `slug`, `title`, `host`, and what is under `vars`, `auth`, `apps`, `secrets` and `exports`";
                self.cx.error(&reference.span, format!("`{reference}` refers to nothing"), hint);
                reported()
            }
        }
    }
}

fn var(cx: &mut Cx<'_, '_>, reference: &Reference, path: &[&str], place: Place<'_>) -> Expr {
    let scope = cx.scope;
    let Some((name, inner)) = path.split_first() else { return reported() };
    let found = scope.vars.get(*name).and_then(|var| {
        inner
            .iter()
            .try_fold(var, |var, key| if let Body::Map(entries) = var { entries.get(*key) } else { None })
    });
    match found {
        Some(Body::Number { text, .. }) if !place.alone => return text.as_str().into(),
        Some(Body::List(_) | Body::Map(_)) if !place.alone => cx.error(
            &reference.span,
            format!("`{reference}` is not a single value, so it cannot be part of a string"),
            "a list or a map must stand alone, in a body",
        ),
        Some(var) => return var.to_json(&mut |text| text.as_literal().into()).into(),
        None if scope.is_broken(&format!("vars.{name}")) => {}
        None => {
            let error = Diagnostic::error(format!("`{}` has no var `{}`", scope.name, path.join(".")));
            let hint = format!("declare it under `vars` in {}", scope.file.file().unwrap_or("its file"));
            cx.report(error.at(&reference.span).hint(hint));
        }
    }
    reported()
}

fn escape(literal: &str) -> String {
    literal.replace("${", &format!("{}{{", placeholder(DOLLAR)))
}

fn escape_strings(json: Json) -> Json {
    match json {
        Json::String(text) => escape(&text).into(),
        Json::Array(items) => items.into_iter().map(escape_strings).collect(),
        Json::Object(entries) => {
            entries.into_iter().map(|(key, value)| (key, escape_strings(value))).collect()
        }
        other => other,
    }
}
