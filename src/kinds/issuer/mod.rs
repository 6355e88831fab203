//! Keys that issuers mint for their consumers.

mod fields;
mod request;
mod section;

use url::Url;

pub use self::fields::{DOLLAR, KEY, KEY_ID, KEY_NAME, KeyKind, Pointers, Step, placeholder};
use self::request::{Purpose, Requests};
#[cfg(test)]
pub use self::section::Method;
pub use self::section::{Issuer, Per, Request};
use crate::declaration::{Entry, Reference};
use crate::kinds::expand::{Consumer, Cx, Site, Target, reported};
use crate::model::{Address, At, Description, Diagnostic, Expr, Resource, Value};

pub const ALL: &[&Description] = &[KEY.description()];

/// The value of `${keys.ISSUER.OUTPUT}`, whose key it adds on demand.
pub fn reference(cx: &mut Cx<'_, '_>, reference: &Reference, consumer: Option<&Consumer>) -> Option<Expr> {
    reference.path.first().is_some_and(|root| root == "keys").then(|| key_output(cx, reference, consumer))
}

fn key_output(cx: &mut Cx<'_, '_>, reference: &Reference, consumer: Option<&Consumer>) -> Expr {
    let Some((name, issuer, output)) = look_up(cx, reference) else { return reported() };
    let consumer = consumer.filter(|_| *issuer.per == Per::App);
    if *issuer.per == Per::App && consumer.is_none() {
        cx.error(
            &reference.span,
            format!("`{name}` mints a key for each app, service, Worker or stack, and this is none of them"),
            "use it in one of those, or give the issuer `per: org`",
        );
        return reported();
    }
    let address = cx.address(&KEY, key_name(name, consumer.map(|one| (one.section, one.key.as_str()))));
    if !cx.all.desired.resources.contains_key(&*address) {
        add_key(cx, &address, name, issuer, consumer);
    }
    output_of(&address, output)
}

/// Checks the issuers, and describes the scope's departed keys in `Desired::departed`.
pub fn resources(cx: &mut Cx<'_, '_>) {
    let (inputs, scope) = (cx.all.inputs, &cx.scope.name);
    if scope.is_platform() {
        cx.platform.issuers.iter().for_each(|(name, issuer)| check(cx, name, issuer));
    }
    // The platform stands in for an org whose file is gone.
    let is_ours = |key: &&Address| match inputs.project.scopes.contains_key(&key.scope) {
        true => key.scope == *scope,
        false => scope.is_platform(),
    };
    for address in inputs.departed.iter().filter(|key| key.kind.is(&KEY)).filter(is_ours) {
        describe_departed(cx, address);
    }
}

/// The issuer and the output that a reference names, or `None` once the reason is reported.
fn look_up<'a, 'r>(
    cx: &mut Cx<'_, 'a>,
    reference: &'r Reference,
) -> Option<(&'a str, &'a Entry<Issuer>, &'r str)> {
    let issuers = &cx.platform.issuers;
    let [_, name, output] = reference.path.as_slice() else {
        let hint = "write `${keys.ISSUER.secret}` or `${keys.ISSUER.id}`";
        cx.error(&reference.span, format!("`{reference}` refers to nothing"), hint);
        return None;
    };
    let Some((name, issuer)) = issuers.get_key_value(name) else {
        if !cx.home.is_broken(&format!("issuers.{name}")) {
            let error = Diagnostic::error(format!("there is no issuer `{name}`")).at(&reference.span);
            cx.report(
                error.hint("declare it under `issuers` in platform.yaml").suggest(name, issuers.keys()),
            );
        }
        return None;
    };
    if !outputs(issuer).any(|known| known == output) {
        let known: Vec<String> = outputs(issuer).map(|known| format!("`{known}`")).collect();
        let error = Diagnostic::error(format!("the keys of `{name}` have no `{output}`")).at(&reference.span);
        cx.report(error.hint(format!("they have {}", known.join(", "))).suggest(output, outputs(issuer)));
        return None;
    }
    Some((name, issuer, output))
}

fn outputs(issuer: &Issuer) -> impl Iterator<Item = &str> {
    let secret = issuer.mint.secret.as_ref().map(|_| KEY.secret.name());
    [KEY.id.name()].into_iter().chain(secret).chain(issuer.mint.outputs.keys().map(String::as_str))
}

fn output_of(key: &At<KeyKind>, output: &str) -> Expr {
    if output == KEY.secret.name() { key.output(KEY.secret) } else { key.output(KEY.declared.at(output)) }
        .into()
}

fn key_name(issuer: &str, consumer: Option<(&str, &str)>) -> String {
    consumer.map_or_else(|| issuer.to_owned(), |(section, key)| format!("{issuer}.{section}.{key}"))
}

fn blank(address: &Address, name: &str, issuer: &Entry<Issuer>) -> Resource<KeyKind> {
    Resource::new(At::new(&address.scope, &KEY, &address.name), format!("keys.{name}"), &issuer.span)
}

fn add_key(
    cx: &mut Cx<'_, '_>,
    address: &At<KeyKind>,
    name: &str,
    issuer: &Entry<Issuer>,
    consumer: Option<&Consumer>,
) {
    let mut key = blank(address, name, issuer).formerly(former_name(cx, name, issuer, consumer));
    key.holds_data = issuer.holds_data;
    key.renew_after = issuer.renew_after.as_deref().copied();
    // Holding the place ends the recursion of issuers that use each other, which is then found as a cycle.
    cx.add(key.clone());
    let mut key = Requests::new(cx, key, Purpose::Mint(consumer)).describe(issuer);
    key.replaces = replacing(issuer);
    if let Some(site) = served_at(cx, &key) {
        key = cx.after_reachable(key.field(KEY.health, health_path(cx, &site)), &site);
        key = key.optional(KEY.kept_by, keeper(cx, &site).filter(|_| !issuer.holds_data).map(Address::id));
    }
    cx.all.desired.resources.insert(key.address.clone(), key.untyped());
    for output in outputs(issuer) {
        cx.define(format!("keys.{}.{output}", address.name), output_of(address, output));
    }
}

/// The fields whose change calls for a new key. A key belongs to the service that minted it, and
/// to the registration under which it was minted.
fn replacing(issuer: &Issuer) -> Vec<String> {
    let (mint, headers) = (KEY.mint.name(), KEY.headers.name());
    let [url, secret] = [KEY.url, KEY.secret_at].map(|field| field.name().to_owned());
    let service = [url, format!("{headers}*"), secret, format!("{mint}${{keys.*")];
    let service = service.into_iter().filter(|_| !issuer.holds_data);
    service.chain(issuer.update.is_none().then(|| format!("{mint}*"))).collect()
}

/// The issuer and the consumer may both say `renamed_from`, and one of the two may have been applied long ago.
fn former_name(
    cx: &Cx<'_, '_>,
    name: &str,
    issuer: &Entry<Issuer>,
    consumer: Option<&Consumer>,
) -> Option<String> {
    let now = consumer.map(|one| (one.section, one.key.as_str()));
    let before = consumer.map(|one| (one.section, one.renamed_from.as_deref().unwrap_or(&one.key)));
    let old = issuer.renamed_from.as_deref().map_or(name, String::as_str);
    let mut names = vec![key_name(old, before), key_name(name, before), key_name(old, now)];
    names.retain(|former| *former != key_name(name, now));
    let recorded = names.iter().find(|former| cx.all.inputs.departed.contains(&*cx.address(&KEY, *former)));
    recorded.or(names.first()).cloned()
}

/// The site of this project at which the key is minted, if it is minted at one.
fn served_at<'a>(cx: &Cx<'_, 'a>, key: &Resource<KeyKind>) -> Option<Site<'a>> {
    let text = |field: Option<&Expr>| Some(field?.eval(&|_| Ok(Value::plain("_"))).ok()?.expose_text());
    let (url, request) = (Url::parse(&text(key.get(KEY.url))?).ok()?, text(key.get(Step::Mint.request()))?);
    let path = format!("{}{}", url.path().trim_end_matches('/'), request.split_once(' ')?.1);
    let sites = cx.sites_on(url.host_str()?).into_iter();
    sites
        .filter(|site| path.starts_with(site.path.as_deref().unwrap_or_default()))
        .max_by_key(|site| site.path.as_ref().map(String::len))
}

/// What answers at the site, if it may keep data of its own.
fn keeper<'s>(cx: &Cx<'_, '_>, site: &'s Site<'_>) -> Option<&'s Address> {
    let has_volumes = match site.target {
        Target::App(key) => !cx.all.inputs.project.scopes.get(&site.scope)?.apps.get(key)?.volumes.is_empty(),
        _ => true,
    };
    site.backend.as_ref().filter(|_| has_volumes).map(|backend| &backend.owner)
}

/// The app's own health check where the site leads to it, or else the site's root.
fn health_path(cx: &Cx<'_, '_>, site: &Site<'_>) -> String {
    let root = site.path.as_deref().unwrap_or("/");
    let app = match (site.target, cx.all.inputs.project.scopes.get(&site.scope)) {
        (Target::App(key), Some(scope)) => scope.apps.get(key),
        _ => None,
    };
    let health = app.and_then(|app| app.health.as_ref()).map(|health| health.path.as_str());
    health.filter(|path| path.starts_with(root)).unwrap_or(root).to_owned()
}

/// Reports an issuer's mistakes even if nothing uses it.
fn check(cx: &mut Cx<'_, '_>, name: &str, issuer: &Entry<Issuer>) {
    let mint = &issuer.mint;
    if let Some(secret) = &mint.secret {
        let holds_secret = |pointer: &str| format!("{}/", **secret).starts_with(&format!("{pointer}/"));
        for pointer in mint.id.iter().chain(mint.outputs.values()).filter(|pointer| holds_secret(pointer)) {
            let hint = "ids and outputs are shown and stored in plain text, so point at another value";
            cx.error(&pointer.span, "this points at the key's secret", hint);
        }
    }
    let unset = cx.all.unset.len();
    let key = blank(&cx.address(&KEY, name), name, issuer);
    Requests::new(cx, key, Purpose::Check).describe(issuer);
    cx.all.unset.truncate(unset);
}

/// Whatever today's files cannot say about the key is left to its record, and is no error.
fn describe_departed(cx: &mut Cx<'_, '_>, address: &Address) {
    let recorded = address.name.split('.').next().unwrap_or_default();
    let issuers = &cx.platform.issuers;
    let renamed = || {
        issuers.iter().find(|(_, issuer)| issuer.renamed_from.as_deref().is_some_and(|old| old == recorded))
    };
    let Some((name, issuer)) = issuers.get_key_value(recorded).or_else(renamed) else { return };
    let key =
        cx.quietly(|cx| Requests::new(cx, blank(address, name, issuer), Purpose::Revoke).describe(issuer));
    let health = served_at(cx, &key).map(|site| health_path(cx, &site));
    cx.all.desired.departed.insert(address.clone(), key.field(KEY.health, health).untyped());
}
