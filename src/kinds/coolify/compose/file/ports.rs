//! The ports that a container publishes.

use crate::declaration::decode::Located;
use crate::declaration::node::Node;
use crate::kinds::coolify::Published;

pub fn published(container: &Node) -> Vec<Located<Published>> {
    let on_host = container.get("network_mode").filter(|mode| mode.as_str() == Some("host"));
    let entries = container.get("ports").map(Node::items).unwrap_or_default();
    let ports = entries.iter().map(|entry| {
        let field = |name| entry.get(name).map(Node::outline);
        let short = match field("target") {
            Some(target) => {
                let [address, port] = ["host_ip", "published"].map(|name| field(name).unwrap_or_default());
                format!("{address}:{port}:{target}")
            }
            None => entry.outline(),
        };
        Located::new(Published::of(&short, field("protocol").as_deref()), &entry.span)
    });
    ports.chain(on_host.map(|mode| Located::new(Published::ALL, &mode.span))).collect()
}
