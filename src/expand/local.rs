//! Secrets, exports, protection and adoptions: what a scope keeps in state alone.

use super::aws;
use super::context::Cx;
use crate::declaration::{Generate, Reference};
use crate::model::kinds::local::{PROTECTION, SECRET};
use crate::model::{Address, Diagnostic, Expr, RemoteId, Resource, Role};

pub fn outputs(cx: &mut Cx<'_, '_>) {
    for (key, secret) in &cx.scope.secrets {
        let address = cx.address(&SECRET, key);
        let value = match &secret.ssm {
            Some(name) => aws::ssm_secret(cx, key, name),
            None => address.secret("value").into(),
        };
        if secret.generate.as_ref().is_some_and(|generate| generate.value == Generate::Ed25519) {
            cx.define(format!("secrets.{key}.public"), address.output("public"));
        }
        cx.define(format!("secrets.{key}.sha256"), Expr::Sha256(Box::new(value.clone())));
        cx.define(format!("secrets.{key}"), value);
    }
}

pub fn exports(cx: &mut Cx<'_, '_>) {
    for (name, text) in &cx.scope.exports {
        let value = cx.plain_text(text, None);
        let own = |reference: &Reference| reference.path.first().is_some_and(|root| root != "platform");
        if cx.is_internal(text) && text.references().all(own) {
            cx.needs_shared_network("this gives the platform an internal address", &text.span);
        }
        cx.define(format!("exports.{name}"), value);
    }
}

/// Runs once all resources are there.
pub fn adoptees(cx: &mut Cx<'_, '_>) {
    let scope = cx.scope;
    let adoptable = |address: &Address| address.scope == scope.name && address.kind.role == Role::Object;
    for (local, id) in &scope.adopt {
        let address = format!("{}/{local}", scope.name).parse().ok().filter(adoptable);
        match address.and_then(|address| cx.all.desired.resources.get_mut(&address)) {
            Some(resource) => resource.adoptee = Some(RemoteId::new(id.as_str())),
            None if !scope.broken.is_empty() => {}
            None => {
                let declared = cx.all.desired.resources.keys().filter(|address| adoptable(address));
                let declared: Vec<String> = declared.map(Address::local).collect();
                let error = Diagnostic::error(format!("`{local}` is not declared, so it cannot be adopted"));
                cx.report(error.at(&id.span).hint("remove it from `adopt`").suggest(local, &declared));
            }
        }
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    for (key, secret) in cx.scope.secrets.iter().filter(|(_, secret)| secret.ssm.is_none()) {
        let resource =
            Resource { holds_data: secret.holds_data, ..cx.entry(&SECRET, "secrets", key, secret) };
        cx.add(match secret.generate.as_deref() {
            Some(Generate::Random(length)) => {
                resource.field("generate", *length).field("format", secret.format.as_str())
            }
            Some(Generate::Ed25519) => resource.field("generate", "ed25519"),
            None => resource,
        });
    }
    match cx.scope.protect {
        Some(true) => cx.add(Resource::new(cx.address(&PROTECTION, "protect"), "protect", &cx.scope.file)),
        Some(false) => {
            cx.all.desired.unprotected.insert(cx.scope.name.clone());
        }
        None => {}
    }
}
