//! The routes that put Workers in front of a zone's hosts.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::api::{Call, Checked, Outcome, Refusal, ensure, hex_id, host_name, ok, within};
use super::workers::Workers;
use super::zones::Zone;
use crate::sandbox::exchange::split_host;

const INVALID: u32 = 10022;

#[derive(Clone, Serialize, Deserialize)]
pub struct Route {
    id: String,
    pattern: String,
    script: Option<String>,
}

/// The routes of a deleted Worker stay, and keep their patterns taken.
pub fn detach(zone: &mut Zone, script: &str) {
    for route in &mut zone.routes {
        route.script.take_if(|own| own == script);
    }
}

pub fn handle(zone: &mut Zone, workers: &Workers, call: &Call, path: &[&str]) -> Outcome {
    let find = |id: &str| {
        zone.routes
            .iter()
            .find(|route| route.id == id)
            .ok_or_else(|| Refusal::missing(10009, "Route not found."))
    };
    let id = match (call.method(), path) {
        ("GET", []) => return ok(json!(zone.routes)),
        ("GET", [id]) => return ok(json!(find(id)?)),
        ("DELETE", [id]) => {
            find(id)?;
            zone.routes.retain(|route| route.id != *id);
            return ok(json!({"id": id}));
        }
        ("POST", []) => hex_id(),
        ("PUT", [id]) => find(id)?.id.clone(),
        _ => return Err(Refusal::unrouted()),
    };
    let body = call.body(INVALID)?;
    ensure(zone.is_active(), INVALID, "Routes need an active zone.")?;
    let pattern = parse_pattern(body.need_text("pattern")?, zone)?;
    let script = body.text("script")?.filter(|name| !name.is_empty());
    let known = script.is_none_or(|name| workers.contains(name));
    ensure(known, 10019, "Cannot configure a route for a Worker which does not exist.")?;
    if zone.routes.iter().any(|other| other.pattern == pattern && other.id != id) {
        return Err(Refusal::new(409, 10020, "A route with the same pattern already exists."));
    }
    let route = Route { id, pattern, script: script.map(str::to_owned) };
    let view = json!(route);
    zone.routes.retain(|other| other.id != route.id);
    zone.routes.push(route);
    ok(view)
}

fn parse_pattern(pattern: &str, zone: &Zone) -> Checked<String> {
    let scheme =
        ["https://", "http://"].into_iter().find(|scheme| pattern.starts_with(scheme)).unwrap_or_default();
    let (host, path) = split_host(pattern.strip_prefix(scheme).unwrap_or(pattern));
    let host = host.to_lowercase();
    let bare = host.strip_prefix("*.").or(host.strip_prefix('*')).unwrap_or(&host);
    let inner_star = bare.contains('*') || path.strip_suffix('*').unwrap_or(path).contains('*');
    ensure(!inner_star, INVALID, "A wildcard may only start the host or end the path.")?;
    ensure(!pattern.contains('?'), INVALID, "Route pattern should not have query parameters.")?;
    ensure(
        host_name(bare).is_some() && (within(bare, &zone.name) || zone.saas.named(bare).is_some()),
        INVALID,
        "Route pattern must include zone name.",
    )?;
    Ok(format!("{scheme}{host}{path}"))
}
