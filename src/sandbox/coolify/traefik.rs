//! What Traefik does with a request, given the labels of the running containers.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use regex::Regex;

use super::containers::Container;
use super::domains;

/// A request as it arrives at the proxy. The names of its headers are in lower case.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub source: Ipv4Addr,
    pub is_tls: bool,
    pub path: String,
    pub headers: BTreeMap<String, String>,
    /// It comes to the proxy of the server on which a container has this value, where any has.
    pub beside: Option<String>,
}

/// The proxy's own answer.
pub enum Stop {
    Status(u16),
    Redirect(String),
}

/// The labels below one name, such as `traefik.http.routers.NAME.`, by the rest of their keys.
type Settings<'a> = Vec<(String, &'a str)>;

fn section<'a>(container: &'a Container, kind: &str) -> BTreeMap<&'a str, Settings<'a>> {
    let mut all = BTreeMap::<_, Settings<'a>>::new();
    for label in &container.labels {
        let rest =
            label.strip_prefix("traefik.http.").and_then(|rest| rest.strip_prefix(kind)?.strip_prefix('.'));
        let Some((key, value)) = rest.and_then(|rest| rest.split_once('=')) else { continue };
        if let Some((name, setting)) = key.split_once('.') {
            all.entry(name).or_default().push((setting.to_lowercase(), value));
        }
    }
    all
}

fn get<'a>(settings: &Settings<'a>, name: &str) -> Option<&'a str> {
    settings.iter().rev().find(|(key, _)| key == name).map(|(_, value)| *value)
}

pub fn covers(ranges: &str, address: Ipv4Addr) -> bool {
    domains::list(Some(ranges)).any(|range| {
        let (base, length) = range.split_once('/').unwrap_or((range, "32"));
        let shared =
            base.parse::<Ipv4Addr>().map(|base| (base.to_bits() ^ address.to_bits()).leading_zeros());
        shared.ok().zip(length.parse().ok()).is_some_and(|(shared, length)| shared >= length)
    })
}

impl Arrival {
    fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// Routers ignore the port.
    pub fn host(&self) -> String {
        self.header("host").split(':').next().unwrap_or_default().to_lowercase()
    }

    /// The container that the request is for, with the settings of the router that takes it.
    pub fn route<'c>(
        &self,
        containers: impl Iterator<Item = &'c Container>,
    ) -> Option<(&'c Container, Settings<'c>)> {
        let (host, entry) = (self.host(), if self.is_tls { "https" } else { "http" });
        let routers = (containers.filter(|each| {
            each.labels.iter().any(|label| label.contains(&host) || label.contains("HostRegexp"))
        }))
        .flat_map(|each| section(each, "routers").into_values().map(move |router| (each, router)));
        let takes = |router: &Settings<'_>| {
            get(router, "entrypoints").is_none_or(|list| list.split(',').any(|it| it == entry))
                && self.is_tls == (get(router, "tls") == Some("true"))
                && Rule(get(router, "rule").unwrap_or_default()).any(self, 0) == Some(true)
        };
        let priority = |router: &Settings<'_>| {
            get(router, "priority").and_then(|it| it.parse().ok()).or(get(router, "rule").map(str::len))
        };
        routers.filter(|(_, router)| takes(router)).max_by_key(|(_, router)| priority(router))
    }

    /// Only a trusted sender is believed about the way that the request took.
    pub fn enter(&mut self, is_trusted: bool) {
        self.headers
            .retain(|name, _| is_trusted || !(name.starts_with("x-forwarded-") || name == "x-real-ip"));
        let own = [
            ("x-forwarded-proto", if self.is_tls { "https" } else { "http" }.to_owned()),
            ("x-forwarded-host", self.header("host").to_owned()),
            ("x-real-ip", self.source.to_string()),
        ];
        for (name, value) in own {
            self.headers.entry(name.to_owned()).or_insert(value);
        }
    }

    /// Runs the router's middlewares, and leaves the request as the container sees it.
    pub fn pass(&mut self, container: &Container, router: &Settings<'_>) -> Result<(), Stop> {
        let middlewares = section(container, "middlewares");
        for name in domains::list(get(router, "middlewares")) {
            for (setting, value) in middlewares.get(name).ok_or(Stop::Status(404))? {
                self.apply(setting, value)?;
            }
        }
        // Stale labels lead to a port on which nothing listens any more.
        let services = section(container, "services");
        let port =
            get(router, "service").and_then(|name| get(services.get(name)?, "loadbalancer.server.port"));
        if let Some((port, exposed)) = port.zip(container.exposed_ports())
            && !domains::list(Some(exposed)).any(|own| own == port)
        {
            return Err(Stop::Status(502));
        }
        let source = self.source.to_string();
        let chain = self
            .headers
            .remove("x-forwarded-for")
            .map_or(source.clone(), |chain| format!("{chain}, {source}"));
        self.headers.insert("x-forwarded-for".to_owned(), chain);
        Ok(())
    }

    fn apply(&mut self, setting: &str, value: &str) -> Result<(), Stop> {
        let host = self.header("host").to_owned();
        match (setting, setting.strip_prefix("headers.customrequestheaders.")) {
            (_, Some(name)) if value.is_empty() => drop(self.headers.remove(name)),
            (_, Some(name)) => drop(self.headers.insert(name.to_owned(), value.to_owned())),
            ("headers.allowedhosts", _) if !value.split(',').any(|it| it == host) => {
                return Err(Stop::Status(500));
            }
            ("ipallowlist.sourcerange", _) if !covers(value, self.source) => return Err(Stop::Status(403)),
            ("basicauth.users", _) if self.header("authorization").is_empty() => {
                return Err(Stop::Status(401));
            }
            ("redirectscheme.scheme", _) if self.header("x-forwarded-proto") != value => {
                return Err(Stop::Redirect(format!("{value}://{host}{}", self.path)));
            }
            _ => {}
        }
        Ok(())
    }
}

/// What is left of a router's rule. Each method gives `None` for a rule that Traefik would refuse.
struct Rule<'a>(&'a str);

const DEEPEST: usize = 20;

impl Rule<'_> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn any(&mut self, request: &Arrival, depth: usize) -> Option<bool> {
        let mut matches = false;
        loop {
            let mut all = self.one(request, depth)?;
            while self.eat("&&") {
                all &= self.one(request, depth)?;
            }
            matches |= all;
            if !self.eat("||") {
                return Some(matches);
            }
        }
    }

    fn one(&mut self, request: &Arrival, depth: usize) -> Option<bool> {
        if depth > DEEPEST {
            return None;
        } else if self.eat("!") {
            return self.one(request, depth + 1).map(|matches| !matches);
        } else if self.eat("(") {
            return self.any(request, depth + 1).filter(|_| self.eat(")"));
        }
        let (matcher, rest) = self.0.trim_start().split_once("(`")?;
        let (arguments, rest) = rest.split_once("`)")?;
        self.0 = rest;
        match matcher {
            "Host" => Some(request.host() == arguments),
            "HostRegexp" => Some(Regex::new(arguments).ok()?.is_match(&request.host())),
            "Path" => Some(request.path == arguments),
            "PathPrefix" => Some(request.path.starts_with(arguments)),
            "HeaderRegexp" => {
                let (name, pattern) = arguments.split_once("`, `")?;
                Some(Regex::new(pattern).ok()?.is_match(request.header(&name.to_lowercase())))
            }
            _ => None,
        }
    }
}
