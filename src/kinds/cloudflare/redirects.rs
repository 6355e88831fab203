//! The entries of `redirects`.

use super::sites::zone_of_host;
use super::zone::in_zone;
use super::{CUSTOM_HOSTNAME, DNS_RECORD, IN_ZONE, InZone, ZONE, dns};
use crate::declaration::prelude::*;
use crate::declaration::{Host, HostName};
use crate::kinds::expand::Cx;
use crate::model::{Address, Diagnostic, Docs, Ref, Resource, Span, Succession, Takeover, kind};

records! {
    pub struct Redirect {
        /// `@`, a label or a full name, perhaps with a `/path`.
        pub from: Located<Host>,
        /// The URL to go to. The rest of the path and the query are added to it.
        pub to: Text,
        /// 301, 302, 303, 307 or 308. Default: 301.
        pub status: Located<u16> = 301,
    }
}

impl Rules for Redirect {
    fn check_values(&mut self, cx: &mut Context) {
        if ![301, 302, 303, 307, 308].contains(&*self.status) {
            cx.error(
                &self.status.span,
                "this is not the status of a redirect",
                "use 301, 302, 303, 307 or 308",
            );
        }
        if matches!(self.from.name, HostName::Wildcard(_)) {
            cx.error(&self.from.span, "a wildcard cannot redirect", "name one host");
        }
        if self.from.path.as_ref().is_some_and(|path| !is_plain(path)) {
            cx.error(&self.from.span, "no request has this path", ENCODE);
        }
    }
}

const ENCODE: &str = "percent-encode spaces, quotes and letters outside ASCII";

/// Whether the text is as a browser would send it.
fn is_plain(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_graphic() && !"\"\\".contains(c))
}

kind! {
    pub const REDIRECT: RedirectKind = "cloudflare.redirect" {
        docs: Docs {
            summary: "One redirect rule in a scope's own zone",
            example: "www",
            permissions: "Dynamic URL Redirects Write",
        },
        takeover: Takeover::Succeeds,
    }
    shares IN_ZONE: InZone {
        zone => [Locates, Replaces, Batches],
    }
    fields {
        /// A host, perhaps with a path.
        from: String,
        to: String,
        status: u16,
        /// These four cannot be declared. A plan shows them as drift.
        expression: String,
        target: String,
        keeps_query: bool,
        enabled: bool,
    }
}

/// A redirect in a zone that is not the scope's own, which a Worker carries out.
pub struct Forward {
    pub host: String,
    /// Empty for a whole host.
    pub path: String,
    pub to: String,
    pub status: u16,
    pub zone: Address,
    pub gate: Ref,
    pub declared: String,
    pub span: Span,
}

/// A proxied record needs a target, and this one is reserved for being discarded.
const NOWHERE: &str = "100::";

/// Whether a request for `inner` is also one for `outer`. Each is a host with its path.
fn covers(outer: &str, inner: &str) -> bool {
    inner.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

pub fn resources(cx: &mut Cx<'_, '_>) -> Vec<Forward> {
    let (scope, mut forwards, mut places) = (cx.scope, Vec::new(), Vec::<(String, &Span)>::new());
    for (key, redirect) in scope.redirects.iter().filter(|_| !scope.is_archived()) {
        let span = &redirect.from.span;
        let Some(host) = cx.full_name(&redirect.from.name, span) else { continue };
        let path = redirect.from.path.clone().unwrap_or_default();
        let from = format!("{host}{path}");
        let served = cx.sites().into_iter().find(|site| covers(&from, &site.place())).map(|site| site.span);
        let other = places.iter().find(|(other, _)| covers(other, &from) || covers(&from, other));
        if let Some(other) = served.as_ref().or(other.map(|(_, span)| *span)) {
            let error = Diagnostic::error(format!(
                "this redirect would take requests that are meant for another use of {host}"
            ));
            cx.report(error.at(span).also(other, "the other use").hint("remove one of the two"));
            continue;
        }
        places.push((from.clone(), span));
        let Some((zone, to)) = zone_of_host(cx, &host).zip(target(cx, redirect, &from)) else { continue };
        let declared = format!("redirects.{key}");
        if !cx.claim_for_scope("host", &host, span) {
            continue;
        }
        let is_first = places.iter().filter(|(place, _)| covers(&host, place)).count() == 1;
        if is_first {
            proxy(cx, &host, &zone, &declared, span);
        }
        if zone.scope == scope.name {
            let rule = cx
                .entry(&REDIRECT, "redirects", key, redirect)
                .field(REDIRECT.from, from)
                .field(REDIRECT.to, to)
                .field(REDIRECT.status, *redirect.status)
                .succeeding(Succession {
                    also_from: vec![super::INGRESS.description().name],
                    ..Succession::default()
                });
            cx.add(in_zone(rule, &zone));
        } else {
            let custom = cx.is_custom(&host).then(|| cx.address(&CUSTOM_HOSTNAME, &host));
            let gate =
                custom.map_or_else(|| zone.output(ZONE.active), |it| it.output(CUSTOM_HOSTNAME.active));
            let (status, span) = (*redirect.status, span.clone());
            forwards.push(Forward { host, path, to, status, zone: zone.into(), gate, declared, span });
        }
    }
    forwards
}

/// The URL without a final slash, or `None` after reporting what is wrong with it.
fn target(cx: &mut Cx<'_, '_>, redirect: &Redirect, from: &str) -> Option<String> {
    let to = cx.plain_text(&redirect.to, None).constant().map(|to| to.expose_text()).unwrap_or_default();
    let to = to.trim_end_matches('/');
    let place = ["https://", "http://"].into_iter().find_map(|scheme| to.strip_prefix(scheme));
    let (message, hint) = match place.filter(|_| url::Url::parse(to).is_ok()) {
        None => (
            "this is not a URL to redirect to",
            "start it with `https://`, and use only what follows from the files",
        ),
        Some(_) if !is_plain(to) => ("this is not a URL to redirect to", ENCODE),
        Some(_) if to.contains(['?', '#']) => {
            ("the request's own path and query are added to this URL", "remove its query and its fragment")
        }
        Some(place) if covers(&from.to_lowercase(), &place.to_lowercase()) => {
            ("this redirect would lead to itself without end", "send it to another host or path")
        }
        Some(_) => return Some(to.to_owned()),
    };
    cx.error(&redirect.to.span, message, hint);
    None
}

/// Makes sure that requests for the host reach Cloudflare.
fn proxy(cx: &mut Cx<'_, '_>, host: &str, zone: &Address, declared: &str, span: &Span) {
    let domain = cx.scope.domain.as_ref().map_or("", |domain| domain.as_str());
    let own = cx.scope.dns.iter().find(|record| record.is_address() && record.name.in_zone(domain) == host);
    if let Some(record) = own.filter(|record| !record.proxied) {
        let error = Diagnostic::error(format!("{host} is not proxied, so Cloudflare cannot redirect it"));
        cx.report(
            error.at(span).also(&record.span, "its record").hint("remove the record, or add `proxied: true`"),
        );
    }
    let is_there = own.is_some() || cx.is_custom(host) || cx.sites().iter().any(|site| site.host == host);
    if !is_there && cx.claim(dns::NAME, host, span) {
        let record = Resource::new(cx.address(&DNS_RECORD, host), declared, span)
            .field(DNS_RECORD.name, host)
            .field(DNS_RECORD.kind, "AAAA")
            .field(DNS_RECORD.content, NOWHERE)
            .field(DNS_RECORD.proxied, true);
        let key = declared.trim_start_matches("redirects.");
        let answer = match zone.scope == cx.scope.name {
            true => cx.address(&REDIRECT, key).into(),
            false => Address::new(&cx.scope.name, &super::WORKER_ROUTE, format!("{host}/*")),
        };
        // A host that an app gives up goes on answering until the redirect does.
        let is_whole = cx.scope.redirects.get(key).is_some_and(|redirect| redirect.from.path.is_none());
        cx.add(in_zone(record, zone).after(is_whole.then_some(answer)));
    }
}
