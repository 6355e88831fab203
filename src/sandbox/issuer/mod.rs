//! A key service that takes the shape of whichever issuers the project declares.

mod route;

use route::Fit;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::exchange::{Reply, Request, without_port};
use super::ids::random_hex;
use super::json::{DEEPEST, plain};
use super::seed::{IssuerSeed, ListSeed, Seed};

/// Small, so that a client which reads only the first page misses keys.
const PAGE_SIZE: usize = 2;
const CURSOR: &str = "sandbox_cursor";

#[derive(Default, Clone, Serialize, Deserialize)]
pub struct Issuers {
    /// Oldest first. An issuer that was changed keeps its earlier shapes, as its old service would live on.
    shapes: Vec<IssuerSeed>,
    /// Revoked keys stay, so a key's position is its serial number.
    keys: Vec<Key>,
    numeric_ids: bool,
    /// While the services are stopped, the body of the 404 that their proxy gives to every request.
    #[serde(default)]
    proxy: Option<Value>,
    /// By issuer, the app in whose volumes it last kept its keys.
    #[serde(default)]
    stores: std::collections::BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Key {
    issuer: String,
    host: String,
    id: Value,
    name: Option<String>,
    secret: Option<String>,
    /// Of the mint, or of the latest update.
    body: Option<Value>,
    live: bool,
    /// What the mint's `{*}` stood for in its path, and elsewhere.
    parents: Vec<String>,
    others: Vec<String>,
}

#[derive(Clone, PartialEq)]
enum Operation {
    Mint,
    Update,
    Revoke,
    List(ListSeed),
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Action {
    Keys {},
    Revoke { issuer: Option<String>, id: Option<Value>, name: Option<String>, secret: Option<String> },
    NumericIds { on: Option<bool> },
    Stop { body: Option<Value> },
    Start {},
}

/// A request, understood.
struct Call {
    shape: IssuerSeed,
    operation: Operation,
    fit: Fit,
    host: String,
    /// The issuers that have this very route. They are one service, and see each other's keys.
    peers: Vec<String>,
}

impl Call {
    fn sees(&self, key: &Key) -> bool {
        key.live
            // An app of the project keeps its keys when its host changes.
            && (self.shape.hosted || key.host == self.host)
            && self.peers.contains(&key.issuer)
            && (key.parents.is_empty() || self.fit.parents.iter().all(|parent| key.mentions(parent)))
    }

    fn means(&self, key: &Key) -> bool {
        let Fit { id, name, parents, others, .. } = &self.fit;
        self.sees(key)
            && match (id, name) {
                (Some(id), _) => *id == plain(&key.id),
                (_, Some(_)) => *name == key.name,
                // An org's registration may be addressed by its slug alone.
                _ if parents.is_empty() => others.iter().all(|value| key.mentions(value)),
                _ => parents.iter().all(|value| key.mentions(value)),
            }
    }
}

impl Key {
    fn mentions(&self, value: &String) -> bool {
        self.parents.contains(value) || self.others.contains(value)
    }
}

impl Issuers {
    pub fn seed(&mut self, seed: &Seed) {
        self.shapes.retain(|shape| !seed.issuers.contains(shape));
        self.shapes.extend(seed.issuers.iter().cloned());
    }

    pub fn claims(&self, request: &Request) -> bool {
        self.understand(request).is_some()
    }

    pub fn is_write(&self, request: &Request) -> bool {
        self.understand(request).is_some_and(|call| !matches!(call.operation, Operation::List(_)))
    }

    pub fn is_hosted(&self, request: &Request) -> bool {
        self.understand(request).is_some_and(|call| call.shape.hosted)
    }

    /// An issuer that answers from other volumes than before has none of its earlier keys.
    pub fn answers_from(&mut self, request: &Request, store: Option<String>) {
        let Some((call, store)) = self.understand(request).zip(store) else { return };
        if self.stores.insert(call.shape.name.clone(), store.clone()).is_some_and(|before| before != store) {
            self.keys.iter_mut().filter(|key| key.issuer == call.shape.name).for_each(|key| key.live = false);
        }
    }

    pub fn handle(&mut self, request: &Request) -> Reply {
        match &self.proxy {
            Some(Value::String(text)) => return Reply::typed(404, "text/plain; charset=utf-8", text.clone()),
            Some(body) => return Reply::json(404, body),
            None => {}
        }
        let Some(call) = self.understand(request) else { return refuse(404, "No such route.") };
        let is_missing = |name: &&String| {
            request
                .header(&name.to_ascii_lowercase())
                .is_none_or(|value| matches!(value.trim(), "" | "Bearer"))
        };
        if let Some(name) = call.shape.headers.iter().find(is_missing) {
            return refuse(401, &format!("The {name} header is missing."));
        }
        if !request.body.is_empty() {
            if !request.is_json() {
                return refuse(415, "The body must be sent as JSON.");
            }
            if request.json().is_none() {
                return refuse(400, "The body is not valid JSON.");
            }
        }
        match &call.operation {
            Operation::Mint => self.mint(call, request),
            Operation::List(list) => self.list(&call, list, request),
            _ if call.fit.lacks_key && !call.fit.names_a_key() => refuse(400, "The request names no key."),
            operation => match self.keys.iter_mut().find(|key| call.means(key)) {
                None => refuse(404, "No such key."),
                Some(key) if *operation == Operation::Revoke => {
                    key.live = false;
                    Reply::empty(204)
                }
                Some(key) => {
                    key.body = request.json();
                    Reply::json(200, &describe(&call.shape, key))
                }
            },
        }
    }

    pub fn control(&mut self, action: Action) -> Result<Value, String> {
        match action {
            Action::Keys {} => Ok(json!(self.keys)),
            Action::Revoke { issuer: None, id: None, name: None, secret: None } => {
                Err("`revoke` needs an `id`, a `name`, a `secret` or an `issuer`".into())
            }
            Action::Revoke { issuer, id, name, secret } => {
                let is_meant = |key: &&mut Key| {
                    key.live
                        && issuer.as_ref().is_none_or(|issuer| *issuer == key.issuer)
                        && id.as_ref().is_none_or(|id| plain(id) == plain(&key.id))
                        && (name.is_none() || name == key.name)
                        && (secret.is_none() || secret == key.secret)
                };
                let mut revoked = 0;
                for key in self.keys.iter_mut().filter(is_meant) {
                    key.live = false;
                    revoked += 1;
                }
                if revoked == 0 { Err("no live key matches".into()) } else { Ok(json!({"revoked": revoked})) }
            }
            Action::Stop { body } => {
                self.proxy = Some(body.unwrap_or_else(|| json!("404 page not found\n")));
                Ok(json!({}))
            }
            Action::Start {} => {
                self.proxy = None;
                Ok(json!({}))
            }
            Action::NumericIds { on } => {
                self.numeric_ids = on.unwrap_or(true);
                Ok(json!({}))
            }
        }
    }

    fn understand(&self, request: &Request) -> Option<Call> {
        let host = request.host();
        let named = |shape: &IssuerSeed| shape.host.as_deref().map(without_port);
        let wanted = self.shapes.iter().filter_map(named).find(|name| *name == host);
        let mut fits = Vec::new();
        for shape in self.shapes.iter().filter(|shape| named(shape) == wanted) {
            let list = shape.list.as_ref().map(|list| (Operation::List(list.clone()), &list.route));
            let update = shape.update.as_ref().map(|route| (Operation::Update, route));
            let rest = [(Operation::Revoke, &shape.revoke), (Operation::Mint, &shape.mint)];
            for (operation, route) in list.into_iter().chain(update).chain(rest) {
                fits.extend(Fit::of(route, request).map(|fit| (shape, operation.clone(), fit)));
            }
        }
        // The sort is stable, so among equals the newest shape comes last and wins.
        fits.sort_by_key(|(.., fit)| fit.score);
        let (shape, operation, fit) = fits.pop()?;
        fits.retain(|(.., other)| other.score.0 == fit.score.0);
        let peers =
            fits.iter().map(|(peer, ..)| *peer).chain([shape]).map(|peer| peer.name.clone()).collect();
        let mut call = Call { shape: shape.clone(), operation, fit, host, peers };

        // Where one PUT both makes and changes a key, only the key's existence tells which is meant.
        if request.method == "PUT" && matches!(call.operation, Operation::Mint | Operation::Update) {
            let exists = self.keys.iter().any(|key| call.means(key));
            let meant = if exists { Operation::Update } else { Operation::Mint };
            if let Some((_, operation, fit)) =
                fits.into_iter().rfind(|(peer, operation, _)| *peer == shape && *operation == meant)
            {
                call = Call { operation, fit, ..call };
            }
        }
        Some(call)
    }

    fn mint(&mut self, call: Call, request: &Request) -> Reply {
        let body = request.json();
        let in_body = || body.as_ref()?.pointer(call.shape.id.as_ref()?).filter(|id| !id.is_null()).cloned();
        let serial = self.keys.len() + 1;
        let id = match call.fit.id.clone().map(Value::String).or_else(in_body) {
            Some(id) if self.keys.iter().any(|key| call.sees(key) && key.id == id) => {
                return refuse(409, "A key with this id already exists.");
            }
            Some(id) => id,
            None if self.numeric_ids => json!(serial),
            None => json!(format!("key-{serial}")),
        };
        let Call { shape, fit, host, .. } = call;
        let key = Key {
            issuer: shape.name.clone(),
            host,
            id,
            name: fit.name,
            secret: shape.secret.as_ref().map(|_| format!("sandbox-key-{}", random_hex(32))),
            body,
            live: true,
            parents: fit.parents,
            others: fit.others,
        };
        let mut reply = describe(&shape, &key);
        if let Some(pointer) = &shape.secret {
            put(&mut reply, pointer, json!(key.secret));
        }
        self.keys.push(key);
        Reply::json(201, &reply)
    }

    fn list(&self, call: &Call, list: &ListSeed, request: &Request) -> Reply {
        let Ok(from) = request.param(CURSOR).map_or(Ok(0), str::parse) else {
            return refuse(400, "The cursor is not valid.");
        };
        // A filter is a search, so the client must still compare names itself.
        let is_found = |key: &Key| {
            call.fit
                .name
                .as_ref()
                .is_none_or(|part| key.name.as_ref().is_some_and(|name| name.contains(part)))
        };
        let mut found =
            self.keys.iter().enumerate().skip(from).filter(|(_, key)| call.sees(key) && is_found(key));
        let size = if list.next.is_some() { PAGE_SIZE } else { usize::MAX };
        let items = found.by_ref().take(size).map(|(_, key)| {
            let mut item = json!({});
            put(&mut item, &list.name, json!(key.name));
            put(&mut item, &list.id, key.id.clone());
            item
        });
        let mut reply = json!({});
        put(&mut reply, &list.items, items.collect());
        if let Some(pointer) = list.next.as_ref().filter(|_| reply.is_object()) {
            put(&mut reply, pointer, json!(found.next().map(|(position, _)| page_url(request, position))));
        }
        Reply::json(200, &reply)
    }
}

/// A key's id and outputs. Its secret is shown only once, by the mint.
fn describe(shape: &IssuerSeed, key: &Key) -> Value {
    let mut reply = json!({});
    for (name, pointer) in &shape.outputs {
        let sent = key.body.as_ref().and_then(|body| body.pointer(pointer)).cloned();
        put(&mut reply, pointer, sent.unwrap_or_else(|| json!(format!("{name}-of-{}", plain(&key.id)))));
    }
    if let Some(pointer) = &shape.id {
        put(&mut reply, pointer, key.id.clone());
    }
    reply
}

fn page_url(request: &Request, position: usize) -> String {
    let usual = if request.is_for_loopback() { "http" } else { "https" };
    let scheme = request.header("x-forwarded-proto").unwrap_or(usual);
    let query = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs(request.query.iter().filter(|(name, _)| name != CURSOR))
        .append_pair(CURSOR, &position.to_string())
        .finish();
    format!("{scheme}://{}{}?{query}", request.header("host").unwrap_or("localhost"), request.path)
}

/// Sets the value at a JSON pointer, making objects on the way.
fn put(document: &mut Value, pointer: &str, value: Value) {
    let place = pointer.split('/').skip(1).take(DEEPEST).fold(document, |parent, token| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[token.replace("~1", "/").replace("~0", "~")]
    });
    *place = value;
}

fn refuse(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({"message": message}))
}
