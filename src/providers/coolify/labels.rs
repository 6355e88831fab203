//! The Traefik labels that decide which requests reach a container, and what it is told about them.
//!
//! Coolify's own routers know nothing of tunnels or of Access. orgform leaves them in place, and puts routers
//! of its own just ahead of them. Each name holds a hash of what it stands for, because Traefik drops a name
//! that two containers define differently, as an old and a new one would during a rolling update.

use std::collections::BTreeSet;

use super::proxy::Program;
use crate::kinds::coolify::{WAY_IN, WayIn};
use crate::model::{Condition, Error, Has, Object, Probe, Values, sha256_hex};

pub const OURS: &str = "orgform-";
const ENABLE: &str = "traefik.enable=true";
const PORT: &str = "loadbalancer.server.port";
const ROUTER: &str = "traefik.http.routers.";
/// Coolify's middlewares that our routers replace with their own.
const REPLACED: [&str; 2] = ["gzip", "redirect-to-https"];
/// The addresses that Cloudflare's proxy connects from, as it lists them at cloudflare.com/ips-v4.
const CLOUDFLARE: &str = "173.245.48.0/20,103.21.244.0/22,103.22.200.0/22,103.31.4.0/22,141.101.64.0/18,\
    108.162.192.0/18,190.93.240.0/20,188.114.96.0/20,197.234.240.0/22,198.41.128.0/17,162.158.0.0/15,\
    104.16.0.0/13,104.24.0.0/14,172.64.0.0/13,131.0.72.0/22";
/// Once the proxy trusts the connector, it passes these on as a visitor wrote them. An empty value removes one.
const FORWARDED: [(&str, &str); 9] = [
    ("X-Forwarded-Proto", "https"),
    ("X-Forwarded-Port", "443"),
    ("X-Forwarded-Prefix", ""),
    ("X-Forwarded-Uri", ""),
    ("X-Forwarded-Method", ""),
    ("X-Forwarded-Tls-Client-Cert", ""),
    ("X-Forwarded-Tls-Client-Cert-Info", ""),
    ("X-Real-Ip", ""),
    ("Forwarded", ""),
];

/// The fields of an app or a service that these labels follow from, besides its hosts and ports.
pub fn way_in<K: Has<WayIn>>(fields: &Values<K>) -> Values<K> {
    fields.only(|name| {
        [WAY_IN.behind.name(), WAY_IN.only_from.name()].contains(&name)
            || WAY_IN.proof.holds(name)
            || WAY_IN.wildcards.holds(name)
    })
}

pub fn is_guarded<K: Has<WayIn>>(fields: &Values<K>) -> bool {
    fields.has(WAY_IN.only_from) || fields.under(WAY_IN.proof).next().is_some()
}

pub fn has_wildcard<K: Has<WayIn>>(fields: &Values<K>) -> bool {
    fields.under(WAY_IN.wildcards).next().is_some()
}

pub fn has_ours(labels: &[String]) -> bool {
    labels.iter().any(|label| without_ours(label).as_ref() != Some(label))
}

/// Gives a live object the [`way_in`] whose labels it `bears`: the declared one, or the one last written.
pub fn describe<K: Has<WayIn>>(
    object: &mut Object<K>,
    probe: &Probe<K>,
    program: Program,
    bears: impl Fn(&Values<K>) -> bool,
) {
    if program != Program::Traefik {
        // No write would change what another proxy does, so only a guard counts as missing.
        let behind = probe.fields.get(WAY_IN.behind);
        object.fields = object.fields.clone().with(WAY_IN.behind, behind);
        return;
    }
    let recorded = probe.record.as_ref().map(|record| &record.fields);
    match [&probe.fields].into_iter().chain(recorded).find(|fields| bears(fields)) {
        Some(fields) => object.fields.overlay(&way_in(fields)),
        None if way_in(&probe.fields).is_empty() => {
            object.condition =
                Condition::Unfinished("it has proxy labels that it no longer needs".to_owned());
        }
        None => {}
    }
}

/// One container, as the proxy is to reach it.
pub struct Backend<'a> {
    /// Coolify's id for the container.
    pub id: &'a str,
    /// Its name in a compose file. An app's is empty.
    pub name: &'a str,
    pub fields: Values<WayIn>,
    /// As Coolify spells them, so perhaps with the container's port.
    pub domains: Vec<String>,
    pub port: Option<u16>,
    pub compresses: bool,
    /// The middlewares that Coolify adds to the routers that it has yet to generate.
    pub attached: Vec<String>,
}

struct Route<'a> {
    host: &'a str,
    /// Empty for a whole host.
    path: &'a str,
    port: Option<u16>,
}

impl<'a> Route<'a> {
    fn of(domain: &'a str) -> Result<Self, Error> {
        let rest = domain.split_once("://").map_or(domain, |(_, rest)| rest);
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
        if domain.contains(['`', '\n']) {
            return Err(
                Error::new(format!("the proxy has no way to quote {domain}")).hint("choose another path")
            );
        }
        Ok(Self { host, path, port: port.parse().ok() })
    }

    /// The rule of Coolify's own router, whose priority is its length.
    fn rule(&self) -> String {
        let prefix = if self.path.is_empty() { "/" } else { self.path };
        format!("Host(`{}`) && PathPrefix(`{prefix}`)", self.host)
    }

    /// What Access covers. It takes `/admin` to mean `/admin/…`, where the proxy takes `/administer` too.
    fn covered(&self) -> Option<String> {
        (!self.path.is_empty()).then(|| format!("(Path(`{0}`) || PathPrefix(`{0}/`))", self.path))
    }
}

#[derive(Default)]
struct Labels(BTreeSet<String>);

impl Labels {
    /// Adds a router, a service or a middleware, and gives its name.
    fn define(&mut self, section: &str, salt: &str, settings: &[String]) -> String {
        let name = format!("{OURS}{:.16}", sha256_hex(format!("{salt}\n{}", settings.join("\n"))));
        self.0.extend(settings.iter().map(|setting| format!("traefik.http.{section}.{name}.{setting}")));
        name
    }

    fn middleware(&mut self, setting: impl Into<String>) -> String {
        self.define("middlewares", "", &[setting.into()])
    }

    fn headers(&mut self, headers: &[(&str, &str)]) -> String {
        let set = |(name, value): &(&str, &str)| format!("headers.customrequestheaders.{name}={value}");
        self.define("middlewares", "", &Vec::from_iter(headers.iter().map(set)))
    }

    /// No request comes from this address.
    fn refusal(&mut self) -> String {
        self.middleware("ipallowlist.sourcerange=255.255.255.255/32")
    }
}

impl Backend<'_> {
    /// `existing` with our labels in place of any earlier ones. Applying it again changes nothing.
    pub fn relabelled(&self, existing: &[String]) -> Result<Vec<String>, Error> {
        let mut theirs: Vec<String> = existing.iter().filter_map(|label| without_ours(label)).collect();
        let wildcards = self.fields.under(WAY_IN.wildcards).map(|(place, _)| place);
        let wildcards = Vec::from_iter(
            wildcards.filter_map(|place| Some((place, place.strip_prefix(self.name)?.strip_prefix('/')?))),
        );
        if self.domains.is_empty() && wildcards.is_empty() || way_in(&self.fields).is_empty() {
            return Ok(theirs);
        }
        let mut ours = Labels::default();
        for domain in &self.domains {
            self.route(&Route::of(domain)?, &theirs, &mut ours);
        }
        for (place, domain) in wildcards {
            self.wildcard(&Route::of(domain)?, &self.fields.list(WAY_IN.wildcards.at(place)), &mut ours);
        }
        if self.fields.has(WAY_IN.behind) {
            // Cloudflare holds the certificate, so asking for another would only use up the domain's quota.
            theirs.retain(|label| {
                router_setting(label)
                    .is_none_or(|(router, it, _)| it != "tls.certresolver" || !router.contains(self.id))
            });
        }
        if is_guarded(&self.fields) {
            close_routers(&mut theirs, &ours.refusal());
        }
        ours.0.extend((!theirs.iter().any(|label| label == ENABLE)).then(|| ENABLE.to_owned()));
        theirs.extend(ours.0);
        Ok(theirs)
    }

    /// Whether the port of any of its domains is one that `is_published`.
    pub fn is_exposed(&self, is_published: impl Fn(Option<u16>) -> bool) -> bool {
        self.domains.iter().filter_map(|domain| Route::of(domain).ok()).any(|route| is_published(route.port))
    }

    pub fn is_labelled(&self, existing: &[String]) -> bool {
        self.relabelled(existing)
            .is_ok_and(|labels| BTreeSet::from_iter(&labels) == BTreeSet::from_iter(existing))
    }

    fn route(&self, route: &Route<'_>, theirs: &[String], ours: &mut Labels) {
        let (generated, host) = (route.rule(), route.host);
        let guard = match self.fields.get(WAY_IN.proof.at(format!("{host}{}", route.path))) {
            Some(proof) => Some(ours.middleware(format!("headers.allowedhosts={proof}"))),
            None if self.fields.has(WAY_IN.only_from) => {
                Some(ours.middleware(format!("ipallowlist.sourcerange={CLOUDFLARE}")))
            }
            None => None,
        };
        let covered = route.covered().filter(|_| guard.is_some());
        let rule =
            covered.as_ref().map_or_else(|| generated.clone(), |paths| format!("Host(`{host}`) && {paths}"));
        let first = Vec::from_iter(guard);
        let mut last = Vec::from_iter(self.compresses.then(|| ours.middleware("compress=true")));
        last.extend(self.inherited(&generated, theirs));
        let redirect = ["redirectscheme.scheme=https", "redirectscheme.permanent=true"].map(str::to_owned);
        let redirect = vec![ours.define("middlewares", "", &redirect)];

        let (http, https) = (
            &["entrypoints=http"][..],
            &["entrypoints=https", "tls=true", "tls.certresolver=letsencrypt"][..],
        );
        let mut routers = if self.fields.has(WAY_IN.behind) {
            // This takes the proof out again, so that the container never sees it.
            let named = vec![ours.headers(&[("Host", host), ("X-Forwarded-Host", host)])];
            let secure = vec![ours.headers(&FORWARDED)];
            let insecure = format!("{rule} && HeaderRegexp(`Cf-Visitor`, `\"http\"`)");
            vec![
                (rule, 1, http, [first.clone(), named.clone(), secure, last].concat()),
                (insecure, 2, http, [first, named, redirect].concat()),
            ]
        } else {
            vec![
                (rule.clone(), 1, https, [first.clone(), last].concat()),
                (rule, 1, http, [first, redirect].concat()),
            ]
        };
        if let Some(paths) = covered {
            let (beside, refusal) = (format!("{generated} && !{paths}"), vec![ours.refusal()]);
            let entries = [http].into_iter().chain((!self.fields.has(WAY_IN.behind)).then_some(https));
            routers.extend(entries.map(|entry| (beside.clone(), 1, entry, refusal.clone())));
        }

        let port = route.port.or(self.port);
        let service = port.map(|port| {
            let port = format!("{PORT}={port}");
            ours.define(
                "services",
                self.id,
                &Vec::from_iter(balancing(&generated, theirs).into_iter().chain([port])),
            )
        });
        for (rule, lead, entry, middlewares) in routers {
            let mut settings = vec![
                format!("rule={rule}"),
                format!("priority={}", generated.len() + lead),
                format!("middlewares={}", middlewares.join(",")),
            ];
            settings.extend(entry.iter().map(|setting| (*setting).to_owned()));
            settings.extend(service.iter().map(|service| format!("service={service}")));
            ours.define("routers", self.id, &settings);
        }
    }

    /// Its routers come after every one that names a host, and ahead only of Coolify's last resort.
    fn wildcard(&self, route: &Route<'_>, exceptions: &[String], ours: &mut Labels) {
        // A `$` would be taken for a variable, unless Coolify is set to escape labels.
        let pattern = format!(r"\A[^.]+{}\z", route.host.trim_start_matches('*').replace('.', "[.]"));
        let others: String = exceptions.iter().map(|host| format!(" && !Host(`{host}`)")).collect();
        let rule = format!("HostRegexp(`{pattern}`){others}");
        let mut secure = vec![ours.headers(&[("X-Forwarded-Host", "")]), ours.headers(&FORWARDED)];
        secure.extend(self.compresses.then(|| ours.middleware("compress=true")));
        secure.extend(self.attached.iter().cloned());
        let redirect = ["redirectscheme.scheme=https", "redirectscheme.permanent=true"].map(str::to_owned);
        let redirect = vec![ours.define("middlewares", "", &redirect)];
        let service = route
            .port
            .or(self.port)
            .map(|port| ours.define("services", self.id, &[format!("{PORT}={port}")]));
        let insecure = format!("{rule} && HeaderRegexp(`Cf-Visitor`, `\"http\"`)");
        for (rule, priority, middlewares) in [(rule, 2, secure), (insecure, 3, redirect)] {
            let mut settings = vec![
                format!("rule={rule}"),
                format!("priority={priority}"),
                format!("middlewares={}", middlewares.join(",")),
                "entrypoints=http".to_owned(),
            ];
            settings.extend(service.iter().map(|service| format!("service={service}")));
            ours.define("routers", self.id, &settings);
        }
    }

    /// What people have set up on the router that ours goes ahead of, such as a password.
    fn inherited(&self, rule: &str, theirs: &[String]) -> Vec<String> {
        let routers: Vec<&str> =
            settings(theirs, "rule").filter(|(_, it)| *it == rule).map(|(name, _)| name).collect();
        let lists = settings(theirs, "middlewares").filter(|(router, _)| routers.contains(router));
        let names =
            lists.flat_map(|(_, list)| list.split(',')).chain(self.attached.iter().map(String::as_str));
        let mut seen = BTreeSet::from(REPLACED);
        names.map(str::trim).filter(|name| !name.is_empty() && seen.insert(name)).map(str::to_owned).collect()
    }
}

/// How people have told the router that ours goes ahead of to talk to the container, such as by `h2c`.
fn balancing(rule: &str, theirs: &[String]) -> BTreeSet<String> {
    let routers: Vec<&str> =
        settings(theirs, "rule").filter(|(_, it)| *it == rule).map(|(name, _)| name).collect();
    let services = settings(theirs, "service").filter(|(router, _)| routers.contains(router));
    let of = |(_, service): (&str, &str)| {
        let start = format!("traefik.http.services.{service}.");
        theirs.iter().filter_map(move |label| label.strip_prefix(&start)).map(str::to_owned)
    };
    services.flat_map(of).filter(|setting| !setting.to_lowercase().starts_with(PORT)).collect()
}

/// The router's name, the setting's name and its value.
fn router_setting(label: &str) -> Option<(&str, &str, &str)> {
    let (key, value) = label.strip_prefix(ROUTER)?.split_once('=')?;
    key.split_once('.').map(|(router, setting)| (router, setting, value))
}

/// Each router's name with its value of one setting.
fn settings<'l>(labels: &'l [String], wanted: &'l str) -> impl Iterator<Item = (&'l str, &'l str)> {
    let all = labels.iter().filter_map(|label| router_setting(label));
    all.filter(move |(_, setting, _)| setting.eq_ignore_ascii_case(wanted))
        .map(|(router, _, value)| (router, value))
}

/// The label as it was before orgform changed it, unless orgform made it.
pub fn without_ours(label: &str) -> Option<String> {
    let name = label.strip_prefix("traefik.http.").and_then(|rest| rest.split('.').nth(1));
    match router_setting(label) {
        _ if name.is_some_and(|name| name.starts_with(OURS)) => None,
        Some((router, setting, list)) if setting.eq_ignore_ascii_case("middlewares") => {
            let kept: Vec<&str> = list.split(',').filter(|name| !name.starts_with(OURS)).collect();
            (!kept.is_empty()).then(|| format!("{ROUTER}{router}.{setting}={}", kept.join(",")))
        }
        _ => Some(label.to_owned()),
    }
}

/// Makes every router refuse all requests, since each is a way past the guard.
fn close_routers(labels: &mut Vec<String>, refusal: &str) {
    let mut open: BTreeSet<String> = settings(labels, "rule").map(|(router, _)| router.to_owned()).collect();
    for label in labels.iter_mut() {
        if let Some((router, setting, list)) = router_setting(label)
            && setting.eq_ignore_ascii_case("middlewares")
        {
            open.remove(router);
            *label = format!("{ROUTER}{router}.{setting}={refusal},{list}");
        }
    }
    labels.extend(open.iter().map(|router| format!("{ROUTER}{router}.middlewares={refusal}")));
}
