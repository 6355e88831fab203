//! What the parts of one scope's `auth` section share while it is expanded.

use crate::declaration::Text;
use crate::kinds::expand::{Consumer, Cx, Site};
use crate::kinds::zitadel::Auth;
use crate::model::{Address, At, Expr, KindDef, Resource, Span};

const LONGEST_NAME: usize = 200;

pub struct Tenant<'c, 'x, 'a> {
    pub cx: &'c mut Cx<'x, 'a>,
    pub auth: &'a Auth,
    pub org: Address,
    pub instance: Option<Site<'a>>,
}

impl Tenant<'_, '_, '_> {
    pub fn resource<K: KindDef>(&self, kind: &K, name: &str, declared: &str, span: &Span) -> Resource<K> {
        Resource::new(self.cx.address(kind, name), declared, span)
    }

    pub fn add<K>(&mut self, resource: Resource<K>) -> Address {
        let address = resource.address.clone();
        let resource = match &self.instance {
            Some(site) => self.cx.after_reachable(resource, site),
            None => resource,
        };
        self.cx.add(resource);
        address
    }

    pub fn check_length(&mut self, what: &str, text: &str, span: &Span) {
        if !(1..=LONGEST_NAME).contains(&text.trim().chars().count()) {
            self.cx.error(
                span,
                format!("{what} must have 1 to {LONGEST_NAME} characters"),
                "ZITADEL takes no other",
            );
        }
    }
}

/// A list as a field, which is absent when empty.
pub fn list<T>(items: impl IntoIterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}

/// Another resource of the same entry, under its name and its former name.
pub fn companion<K: KindDef, Of>(kind: &K, of: &Resource<Of>) -> Resource<K> {
    Resource::new(At::new(&of.address.scope, kind, &of.address.name), &of.declared, &of.span)
        .formerly(of.renamed_from.as_ref().map(|old| old.name.clone()))
}

/// A field that must never be shown, and so cannot be written out in a file.
pub fn secret(cx: &mut Cx<'_, '_>, text: &Text, consumer: &Consumer) -> Expr {
    let expr = cx.secret_text(text, consumer);
    if !expr.is_sensitive() && (expr.constant().is_some() || !expr.refs().is_empty()) {
        let hint = "declare `secrets.KEY: {}`, write `${secrets.KEY}` here, and give the value to `orgform secret set`";
        cx.error(&text.span, "this must be a secret, which plans and state do not show", hint);
    }
    expr
}
