//! What a visitor to a public host gets: DNS, then Cloudflare, then Coolify's proxy, then the app.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cloudflare::{Cloudflare, Resolution, Visitor};
use super::coolify::{Arrival, Coolify, Served, Stop};
use super::exchange::Reply;
use super::faults::Status;
use super::seed::Seed;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Serving { host: String, path: Option<String> },
    Visit(Visit),
    Answer { name: String, status: Option<Status>, text: Option<String> },
    Spoil { image: String, after: usize },
}

const VISITOR: Ipv4Addr = Ipv4Addr::new(198, 51, 100, 7);
const CLOUDFLARE: Ipv4Addr = Ipv4Addr::new(173, 245, 48, 7);
const CONNECTOR: Ipv4Addr = Ipv4Addr::new(10, 0, 1, 7);
const NEIGHBOUR: Ipv4Addr = Ipv4Addr::new(10, 0, 9, 7);

/// One request to a public host.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Visit {
    host: String,
    path: Option<String>,
    way: Way,
    /// Whether it uses `http://`.
    plain: bool,
    /// Whether the visitor has passed Access.
    signed_in: bool,
    /// The visitor's address.
    from: Option<Ipv4Addr>,
    bot: bool,
    headers: BTreeMap<String, String>,
}

#[derive(Default, Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Way {
    /// Wherever the host's DNS record leads.
    #[default]
    Dns,
    /// From the internet to the server's own address.
    Server,
    /// From a container on the server to its proxy.
    Container,
}

/// What running apps answer, by their names in Coolify.
#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Pages {
    seeded: BTreeMap<String, String>,
    /// A status and a text that stand in for the usual answer.
    forced: BTreeMap<String, (u16, String)>,
    /// For each bad image, how many more requests it answers before it gives only errors.
    #[serde(default)]
    pub spoiled: BTreeMap<String, usize>,
}

impl Pages {
    pub fn seed(&mut self, seed: &Seed) {
        self.seeded.extend(seed.pages.clone());
    }

    /// With neither a status nor a text, the app answers as usual again.
    pub fn force(&mut self, name: String, status: Option<Status>, text: Option<String>) {
        match (status, text) {
            (None, None) => self.forced.remove(&name),
            (status, text) => {
                self.forced.insert(name, (status.map_or(200, |Status(code)| code), text.unwrap_or_default()))
            }
        };
    }

    pub fn serve(&mut self, app: &Served) -> Reply {
        let reply = self.answer(app);
        self.spoiled.entry(app.image_or_commit.clone()).and_modify(|left| *left = left.saturating_sub(1));
        reply
    }

    fn answer(&self, app: &Served) -> Reply {
        let usual = format!("ok: {} is running {}", app.name, app.image_or_commit);
        match (self.forced.get(&app.name), self.seeded.get(&app.name)) {
            _ if self.spoiled.get(&app.image_or_commit) == Some(&0) => text(500, "the release is bad"),
            (Some((status, forced)), _) => text(*status, forced),
            (None, Some(page)) => text(200, &format!("{usual}\n{page}")),
            (None, None) => text(200, &usual),
        }
    }
}

pub struct Edge<'a> {
    pub pages: &'a Pages,
    pub cloudflare: &'a Cloudflare,
    pub coolify: &'a Coolify,
    pub behind_cloudflare: bool,
}

impl Edge<'_> {
    /// The running container that a request arrives at, or the reply of whatever stops it.
    pub fn reach(&self, host: &str, path: &str) -> Result<Served, Reply> {
        self.follow(&Visit { host: host.to_owned(), path: Some(path.to_owned()), ..Visit::default() })
    }

    fn follow(&self, visit: &Visit) -> Result<Served, Reply> {
        self.coolify.serve(self.arrival(visit)?).map_err(|stop| match stop {
            Stop::Status(404) => text(404, "404 page not found"),
            Stop::Status(status) => text(status, "the proxy did not pass the request on"),
            Stop::Redirect(location) => redirect(location),
        })
    }

    /// The request as Coolify's proxy gets it.
    fn arrival(&self, visit: &Visit) -> Result<Arrival, Reply> {
        let (host, path) = (&visit.host, visit.path.clone().unwrap_or_else(|| "/".to_owned()));
        let address = visit.from.unwrap_or(VISITOR);
        let sent = visit.headers.iter().map(|(name, value)| (name.to_lowercase(), value.clone()));
        let headers = [("host".to_owned(), host.clone())].into_iter().chain(sent).collect();
        let mut request = Arrival { source: address, is_tls: !visit.plain, path, headers, beside: None };
        let resolution = match visit.way {
            Way::Container => return Ok(Arrival { source: NEIGHBOUR, ..request }),
            Way::Dns if self.behind_cloudflare || self.cloudflare.has_zone_for(host) => {
                let (is_tls, is_signed_in, is_bot) = (!visit.plain, visit.signed_in, visit.bot);
                self.cloudflare.resolve(&Visitor {
                    host,
                    target: &request.path,
                    address,
                    is_tls,
                    is_signed_in,
                    is_bot,
                })
            }
            Way::Dns | Way::Server => return Ok(request),
        };
        let mut set = |name: &str, value: String| request.headers.insert(name.to_owned(), value);
        let (source, is_tls) = match resolution {
            Resolution::NoSuchHost => return Err(text(530, &format!("{host} does not resolve"))),
            Resolution::Unreachable(reason) => {
                return Err(text(502, &format!("{host} is unreachable: {reason}")));
            }
            Resolution::Status(status) => return Err(text(status, "")),
            Resolution::Redirect(status, location) => {
                return Err(text(status, "").with_header("location", location));
            }
            Resolution::Access => {
                return Err(redirect(format!(
                    "https://sandbox.cloudflareaccess.com/cdn-cgi/access/login/{host}"
                )));
            }
            Resolution::Address { proxied: false } => return Ok(request),
            Resolution::Address { proxied: true } => (CLOUDFLARE, !visit.plain),
            Resolution::Tunnel { host_header, token } => {
                request.beside = token;
                if let Some(header) = host_header {
                    set("x-forwarded-host", host.clone());
                    set("host", header);
                }
                (CONNECTOR, false)
            }
        };
        // Cloudflare adds to a visitor's `X-Forwarded-For`, and passes on the forwarded headers that it does not set.
        let scheme = if visit.plain { "http" } else { "https" };
        set("x-forwarded-proto", scheme.to_owned());
        set("cf-visitor", json!({ "scheme": scheme }).to_string());
        set("cf-connecting-ip", address.to_string());
        let claimed = set("x-forwarded-for", address.to_string());
        claimed.and_then(|claimed| set("x-forwarded-for", format!("{claimed},{address}")));
        Ok(Arrival { source, is_tls, ..request })
    }

    /// The status of the answer, with the container that gave it and the headers that it saw, or else any `location`.
    pub fn visit(&self, visit: &Visit) -> Value {
        match self.follow(visit) {
            Ok(app) => {
                json!({ "status": self.pages.answer(&app).status, "name": app.name, "server": app.server, "headers": app.headers })
            }
            Err(reply) => {
                let location =
                    reply.headers.iter().find(|(name, _)| name == "location").map(|(_, value)| value);
                json!({ "status": reply.status, "location": location })
            }
        }
    }

    /// The container that a request would arrive at, or null.
    pub fn serving(&self, host: &str, path: &str) -> Value {
        self.reach(host, path).map_or(
            Value::Null,
            |app| json!({"name": app.name, "image_or_commit": app.image_or_commit, "env": app.env}),
        )
    }
}

pub fn text(status: u16, line: &str) -> Reply {
    Reply::typed(status, "text/plain; charset=utf-8", format!("{line}\n"))
}

fn redirect(location: String) -> Reply {
    text(302, "Found").with_header("location", location)
}
