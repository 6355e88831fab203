//! Whose 404 it is. A proxy or a router that has nowhere to send a request says nothing about a key.

use serde_json::Value as Json;

use super::client::detail;
use crate::http::Response;

/// What proxies, hosts and routers say in place of a service, in lower case.
const UNROUTED: [&str; 14] = [
    "page not found",
    "no route",
    "no such route",
    "no matching route",
    "route not found",
    "route_not_found",
    "unknown route",
    "no such app",
    "no such host",
    "application not found",
    "deployment not found",
    "deployment_not_found",
    "default backend",
    "no static resource",
];
/// How routers begin a message about a request for which they have no route.
const BEFORE_METHOD: [&str; 3] = ["cannot ", "route ", "no endpoint "];
const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

/// A 404 that does not show itself to be the service's own word on what was asked for.
pub fn is_foreign(reply: &Response) -> bool {
    reply.status == 404 && (is_unrouted(reply) || !reply.json::<Json>().is_ok_and(|body| body.is_object()))
}

/// Whether the reply is known to come from something that could not pass the request on.
pub fn is_unrouted(reply: &Response) -> bool {
    let text = String::from_utf8_lossy(&reply.body).to_lowercase();
    let message = detail(reply).unwrap_or_default().to_lowercase();
    let mut after = BEFORE_METHOD.iter().filter_map(|start| message.strip_prefix(start));
    let names_request = |rest: &str| {
        let mut paths = METHODS.iter().filter_map(|method| rest.strip_prefix(method));
        paths.any(|path| path.trim_start_matches([' ', ':']).starts_with('/'))
    };
    reply.is_page() || UNROUTED.iter().any(|words| text.contains(words)) || after.any(names_request)
}
