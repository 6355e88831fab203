//! Workers with their routes, and what they store data in: buckets with their tokens, and KV namespaces.

use super::{access, in_zone, own_zone, sites};
use crate::declaration::{Entry, Located, Route, Worker};
use crate::expand::context::Cx;
use crate::expand::references::Consumer;
use crate::model::kinds::cloudflare::{BUCKET, BUCKET_TOKEN, KV_NAMESPACE, WORKER, WORKER_ROUTE};
use crate::model::{Address, Description, Diagnostic, Resource, Value, sha256_hex};

const LONGEST_NAME: usize = 63;

pub fn outputs(cx: &mut Cx<'_, '_>) {
    let account = cx.platform.cloudflare.as_ref().map_or("", |cloudflare| cloudflare.account_id.as_str());
    for key in cx.scope.buckets.keys() {
        let token = cx.address(&BUCKET_TOKEN, key);
        // A renamed bucket keeps its name, so the name does not follow from the files.
        cx.define(format!("buckets.{key}.name"), cx.address(&BUCKET, key).id());
        cx.define(format!("buckets.{key}.endpoint"), format!("https://{account}.r2.cloudflarestorage.com"));
        cx.define(format!("buckets.{key}.access_key_id"), token.id());
        cx.define(format!("buckets.{key}.secret_access_key"), token.secret("secret_access_key"));
    }
    for key in cx.scope.kv.keys() {
        cx.define(format!("kv.{key}.id"), cx.address(&KV_NAMESPACE, key).id());
    }
}

pub fn resources(cx: &mut Cx<'_, '_>) {
    for (key, declared) in &cx.scope.buckets {
        let bucket = named(cx, &BUCKET, "buckets", "bucket", key, declared)
            .field("location", declared.location.as_ref().map(|location| location.as_str()));
        let mut token = cx
            .entry(&BUCKET_TOKEN, "buckets", key, declared)
            .field("bucket", bucket.address.id())
            .after([bucket.address.clone()]);
        token.on_demand = true;
        cx.add(bucket);
        cx.add(token);
    }
    for (key, declared) in &cx.scope.kv {
        let name = cx.remote_name("KV namespace", key, &declared.span);
        cx.add(cx.entry(&KV_NAMESPACE, "kv", key, declared).field("name", name));
    }
    for (key, declared) in &cx.scope.workers {
        worker(cx, key, declared);
    }
}

/// The resource of an entry whose remote name cannot change.
fn named<T>(
    cx: &mut Cx<'_, '_>,
    kind: &'static Description,
    section: &str,
    what: &'static str,
    key: &str,
    entry: &Entry<T>,
) -> Resource {
    let name = cx.remote_name(what, key, &entry.span);
    if name.len() > LONGEST_NAME {
        let message = format!("the {what} name `{name}` is longer than {LONGEST_NAME} characters");
        cx.error(&entry.span, message, "shorten the key");
    }
    if let Some(former) = &entry.renamed_from {
        cx.remote_name(what, former, &former.span);
    }
    let mut resource = cx.entry(kind, section, key, entry).field("name", name);
    resource.sticky.push("name".to_owned());
    resource
}

fn worker(cx: &mut Cx<'_, '_>, key: &str, declared: &Entry<Worker>) {
    let code = declared.main.text().unwrap_or_default();
    let mut worker = named(cx, &WORKER, "workers", "Worker", key, declared)
        .field("main", sha256_hex(&code))
        .optional("paid", cx.platform.cloudflare.iter().any(|it| it.workers_paid).then_some(true))
        .field("compatibility_date", declared.compatibility_date.as_ref().map(|date| date.as_str()))
        .field(
            "compatibility_flags",
            Value::set(declared.compatibility_flags.iter().map(|flag| flag.as_str())),
        );
    worker.attachments.insert("main".to_owned(), code.into_bytes().into());

    let patterns: Vec<String> = declared.routes.iter().filter_map(|it| route(cx, &worker, it)).collect();
    let consumer = Consumer {
        url: patterns.first().map(|pattern| format!("https://{}", pattern.trim_end_matches(['*', '/']))),
        ..Consumer::new("workers", key, declared)
    };
    for (name, text) in &declared.env {
        if cx.is_internal(text) {
            let unreachable = Diagnostic::warning("a Worker cannot reach an address inside a server");
            cx.report(unreachable.at(&text.span).hint("use a public URL"));
        }
        worker = worker.field(format!("env.{name}"), cx.secret_text(text, &consumer));
    }
    let stores: [(_, _, _, _, Vec<&String>); 2] = [
        ("buckets", "bucket", &BUCKET, &declared.buckets, cx.scope.buckets.keys().collect()),
        ("kv", "KV namespace", &KV_NAMESPACE, &declared.kv, cx.scope.kv.keys().collect()),
    ];
    for (section, what, kind, bindings, keys) in stores {
        for (name, store) in bindings {
            if keys.contains(&&store.value) {
                worker = worker.field(format!("{section}.{name}"), cx.address(kind, store.as_str()).id());
            } else if !cx.scope.is_broken(&format!("{section}.{}", **store)) {
                let unknown = Diagnostic::error(format!("there is no {what} `{}`", **store)).at(&store.span);
                cx.report(unknown.hint(format!("declare it under `{section}`")).suggest(store, &keys));
            }
        }
    }
    cx.add(worker);
}

/// Adds the route, and gives its pattern.
fn route(cx: &mut Cx<'_, '_>, worker: &Resource, declared: &Located<Route>) -> Option<String> {
    let host = cx.full_name(&declared.name, &declared.span)?;
    let Some(zone) = proxied_in(cx, &host) else {
        if cx.scope.broken.is_empty() {
            let hint = "list it in an app's `hosts`, or for a Worker alone give it a proxied record in `dns`, such as AAAA `100::`";
            cx.error(&declared.span, format!("`{host}` is not one of this scope's hosts"), hint);
        }
        return None;
    };
    let pattern = format!("{host}{}", declared.path);
    if cx.claim_for_scope("host", &host, &declared.span) {
        let field = format!("{}.routes", worker.declared);
        let mut route = Resource::new(cx.address(&WORKER_ROUTE, &pattern), field, &declared.span)
            .field("pattern", pattern.as_str())
            .field("script", worker.address.id())
            .after(access::guards(cx, &host))
            .after([worker.address.clone()]);
        route.gates.push(zone.output("active"));
        cx.add(in_zone(route, &zone));
    }
    Some(pattern)
}

/// The zone in which this scope sends `host` through Cloudflare, without which no Worker sees it.
fn proxied_in(cx: &Cx<'_, '_>, host: &str) -> Option<Address> {
    if let Some(site) = cx.sites().iter().find(|site| site.host == host) {
        return sites::zone_of(site);
    }
    let (zone, domain) = own_zone(cx).zip(cx.scope.domain.as_ref())?;
    let mut names = cx.scope.dns.iter().filter(|it| it.proxied).map(|it| it.name.in_zone(domain));
    let covered =
        names.any(|name| name == host || name.strip_prefix('*').is_some_and(|end| host.ends_with(end)));
    covered.then_some(zone)
}
