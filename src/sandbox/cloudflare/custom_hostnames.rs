//! Cloudflare for SaaS: a zone's fallback origin, and the hostnames of its customers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{
    Call, Checked, Fields, Outcome, Refusal, answer, ensure, hex_id, host_name, ok, within, without_nulls,
};
use super::paging::Paging;
use super::zones::{Plan, Zone};
use crate::sandbox::exchange::Context;
use crate::sandbox::ids::uuid;

const INVALID: u32 = 1400;
const RESERVED: [&str; 5] = ["example", "test", "example.com", "example.net", "example.org"];
const USUAL_CAP: usize = 50_000;

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default)]
pub struct Saas {
    is_off: bool,
    cap: Option<usize>,
    fallback: Option<Fallback>,
    hostnames: Vec<Hostname>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Fallback {
    origin: String,
    /// When it is deployed, until it is.
    due: Option<Timestamp>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Stage {
    Pending,
    /// The customer's record was seen, and the certificate is still to come.
    Verified,
    Active,
    /// The customer's record has gone, and Cloudflare no longer looks for it.
    Moved,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Hostname {
    id: String,
    name: String,
    origin: Option<String>,
    method: String,
    proof: String,
    stage: Stage,
    /// Whether the customer's CNAME leads here.
    is_pointed: bool,
    due: Option<Timestamp>,
}

impl Hostname {
    pub fn is_active(&self) -> bool {
        matches!(self.stage, Stage::Verified | Stage::Active)
    }

    pub fn is_pointed(&self) -> bool {
        self.is_pointed
    }

    pub fn has_certificate(&self) -> bool {
        self.stage == Stage::Active
    }

    pub fn point(&mut self, is_pointed: bool) {
        self.is_pointed = is_pointed;
        if !is_pointed {
            self.stage = Stage::Moved;
        }
    }

    fn view(&self) -> Value {
        let (status, certificate) = match self.stage {
            Stage::Pending => ("pending", "pending_validation"),
            Stage::Verified => ("active", "pending_issuance"),
            Stage::Active => ("active", "active"),
            Stage::Moved => ("moved", "validation_timed_out"),
        };
        let proof =
            json!({"type": "txt", "name": format!("_cf-custom-hostname.{}", self.name), "value": self.proof});
        without_nulls(json!({
            "id": self.id,
            "hostname": self.name,
            "status": status,
            "custom_origin_server": self.origin,
            "ssl": {"id": self.id, "type": "dv", "method": self.method, "status": certificate, "wildcard": false},
            "ownership_verification": (!self.is_active()).then_some(proof),
            "verification_errors": (!self.is_pointed).then_some(["custom hostname does not CNAME to this zone."]),
        }))
    }
}

impl Saas {
    pub fn set_up(&mut self, is_enabled: bool, cap: Option<usize>) {
        (self.is_off, self.cap) = (!is_enabled, cap);
    }

    pub fn named(&self, name: &str) -> Option<&Hostname> {
        self.hostnames.iter().find(|hostname| hostname.name == name)
    }

    pub fn named_mut(&mut self, name: &str) -> Option<&mut Hostname> {
        self.hostnames.iter_mut().find(|hostname| hostname.name == name)
    }

    /// The record of the zone that the hostname's requests go to. Even one with its own needs the fallback origin.
    pub fn origin<'s>(&'s self, hostname: &'s Hostname) -> Option<&'s str> {
        let fallback = self.fallback.as_ref().filter(|fallback| fallback.due.is_none())?;
        Some(hostname.origin.as_ref().unwrap_or(&fallback.origin))
    }

    pub fn advance(&mut self, context: &Context) {
        let Some(fallback) = &mut self.fallback else { return };
        fallback.due.take_if(|due| *due <= context.now);
        for hostname in self.hostnames.iter_mut().filter(|hostname| hostname.is_pointed) {
            match hostname.stage {
                Stage::Pending => (hostname.stage, hostname.due) = (Stage::Verified, Some(context.after(2))),
                Stage::Verified if hostname.due.is_none_or(|due| due <= context.now) => {
                    hostname.stage = Stage::Active
                }
                _ => {}
            }
        }
    }
}

pub fn handle(zone: &mut Zone, call: &Call, path: &[&str]) -> Outcome {
    if zone.saas.is_off {
        return Err(Refusal::new(403, 1404, "No quota has been allocated for this zone."));
    }
    let missing = || Refusal::missing(1436, "The custom hostname was not found.");
    let place =
        |zone: &Zone, id: &str| zone.saas.hostnames.iter().position(|it| it.id == id).ok_or_else(missing);
    match (call.method(), path) {
        (_, ["fallback_origin"]) => fallback(zone, call),
        ("GET", ["quota"]) => {
            let (used, cap) = (zone.saas.hostnames.len(), zone.saas.cap.unwrap_or(USUAL_CAP));
            ok(
                json!({"allocated": cap.min(100), "used": used, "exceeded": used > cap.min(100), "hard_cap": cap}),
            )
        }
        ("GET", []) => {
            let name = call.param("hostname.exact").or(call.param("hostname"));
            let found = zone.saas.hostnames.iter().filter(|it| name.is_none_or(|name| it.name == name));
            Paging::NARROW.reply(call, found, Hostname::view)
        }
        ("POST", []) => create(zone, call, &call.body(INVALID)?),
        ("GET", [id]) => ok(zone.saas.hostnames[place(zone, id)?].view()),
        ("DELETE", [id]) => {
            let place = place(zone, id)?;
            ok(json!({"id": zone.saas.hostnames.remove(place).id}))
        }
        ("PATCH", [id]) => {
            let (place, body) = (place(zone, id)?, call.body(INVALID)?);
            let (origin, method) = (own_origin(zone, &body)?, method(&body)?);
            let hostname = &mut zone.saas.hostnames[place];
            if body.text("hostname")?.is_some_and(|name| name != hostname.name) {
                return Err(Refusal::new(409, 1439, "Modifying the custom hostname is not supported."));
            }
            hostname.origin = origin.or(hostname.origin.take());
            if let Some(method) = method {
                (hostname.method, hostname.stage) = (method, Stage::Pending);
            }
            answer(202, hostname.view())
        }
        _ => Err(Refusal::unrouted()),
    }
}

fn method(body: &Fields) -> Checked<Option<String>> {
    let Some(ssl) = body.object("ssl")? else { return Ok(None) };
    ssl.need(ssl.choice("type", &["dv"])?, "type")?;
    Ok(Some(ssl.need(ssl.choice("method", &["http", "txt"])?, "method")?.to_owned()))
}

fn check_origin(zone: &Zone, name: &str) -> Checked<String> {
    let is_proxied = zone.records.at(name).iter().any(|record| record.proxied);
    ensure(is_proxied, 1421, "The origin must be a proxied A, AAAA or CNAME record of this zone.")?;
    Ok(name.to_owned())
}

fn own_origin(zone: &Zone, body: &Fields) -> Checked<Option<String>> {
    body.text("custom_origin_server")?.map(|name| check_origin(zone, name)).transpose()
}

fn create(zone: &mut Zone, call: &Call, body: &Fields) -> Outcome {
    let name =
        host_name(body.need_text("hostname")?).filter(|name| name.contains('.') && !name.contains('_'));
    let name = name.filter(|name| !name.contains('*') || zone.plan == Plan::Enterprise);
    let name = name.ok_or_else(|| Refusal::bad(1407, "Invalid custom hostname."))?;
    ensure(
        !RESERVED.iter().any(|reserved| within(&name, reserved)),
        1409,
        "Reserved domains are not supported.",
    )?;
    ensure(name != zone.name, 1408, "A custom hostname cannot be the name of the zone.")?;
    ensure(zone.is_active(), INVALID, "The zone is not active.")?;
    if body.get("custom_metadata").is_some() {
        return Err(Refusal::new(403, 1413, "No custom metadata access has been allocated for this zone."));
    } else if zone.saas.named(&name).is_some() {
        return Err(Refusal::new(409, 1406, "Duplicate custom hostname found."));
    } else if zone.saas.hostnames.len() >= zone.saas.cap.unwrap_or(USUAL_CAP) {
        return Err(Refusal::new(403, 1405, "Quota exceeded."));
    }
    let hostname = Hostname {
        id: hex_id(),
        is_pointed: call.knobs.pointed.contains(&name),
        name,
        origin: own_origin(zone, body)?,
        method: body.need(method(body)?, "ssl")?,
        proof: uuid(),
        stage: Stage::Pending,
        due: None,
    };
    let view = hostname.view();
    zone.saas.hostnames.push(hostname);
    answer(201, view)
}

fn fallback(zone: &mut Zone, call: &Call) -> Outcome {
    if call.method() == "PUT" {
        let origin = check_origin(zone, call.body(INVALID)?.need_text("origin")?)?;
        zone.saas.fallback = Some(Fallback { origin, due: Some(call.context.after(1)) });
    }
    let fallback = zone.saas.fallback.clone().ok_or_else(|| Refusal::missing(1551, "Resource not found"))?;
    let status = match call.method() {
        "DELETE" => {
            zone.saas.fallback = None;
            "pending_deletion"
        }
        "GET" | "PUT" if fallback.due.is_some() => "pending_deployment",
        "GET" | "PUT" => "active",
        _ => return Err(Refusal::unrouted()),
    };
    ok(json!({"origin": fallback.origin, "status": status, "errors": []}))
}
