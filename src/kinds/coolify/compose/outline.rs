//! A compose file as a plan shows it: one field for each setting, with what may be a secret masked.

use serde_json::Value as Json;

use super::document::meaning;
use super::file::{Compose, assignments};
use crate::declaration::Node;
use crate::model::Value;

const SECRET_WORDS: [&str; 12] = [
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "credential",
    "auth",
    "salt",
    "dsn",
    "cert",
    "private",
    "webhook",
];

/// Whether a name says that its value is a secret.
pub fn looks_secret(name: &str) -> bool {
    let name = name.to_lowercase();
    SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// A variable that only names another gives nothing away.
fn is_reference(value: &str) -> bool {
    let name = value.strip_prefix('$').map(|rest| rest.trim_matches(['{', '}', ':', '?']));
    name.is_some_and(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'))
}

/// A URL with a login, or a long run of letters and digits such as a generated key.
fn holds_credential(text: &str) -> bool {
    let is_random = |word: &str| word.len() >= 20 && word.contains(|c: char| c.is_ascii_digit());
    text.split_once("://").is_some_and(|(_, rest)| rest.contains('@'))
        || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}

pub fn of(compose: &Compose) -> Vec<(String, Value)> {
    let mut fields = Vec::new();
    for service in compose.services() {
        for pair in service.value.pairs() {
            let name = format!("{}.{}", service.key, pair.key);
            if !matches!(pair.key.as_str(), "environment" | "labels") {
                fields.push((name, setting(&pair.key, &pair.value)));
                continue;
            }
            for (key, value) in assignments(Some(&pair.value)) {
                let value = value.unwrap_or_default();
                let is_secret = !is_reference(value)
                    && (looks_secret(key) || looks_secret(value) || holds_credential(value));
                fields.push((format!("{name}.{key}"), Value::derived(value, is_secret)));
            }
        }
    }
    for section in ["volumes", "networks", "configs", "secrets"] {
        for pair in compose.document.get(section).map(Node::pairs).unwrap_or_default() {
            fields.push((format!("{section}:{}", pair.key), setting(section, &pair.value)));
        }
    }
    fields
}

fn setting(key: &str, node: &Node) -> Value {
    let mut json = meaning(node);
    // A mounted file has a field of its own.
    for mount in json.as_array_mut().into_iter().flatten().filter_map(Json::as_object_mut) {
        mount.remove("content");
    }
    let is_name = matches!(key, "image" | "ports" | "depends_on" | "networks" | "secrets" | "env_file")
        || key == "volumes" && json.is_array();
    let is_command = matches!(key, "command" | "entrypoint" | "healthcheck");
    let text = json.to_string();
    // Clients of databases take a password after `-p` or `-a`.
    let has_flag = is_command && text.split([' ', '"']).any(|word| word.starts_with("-p") || word == "-a");
    let is_secret = !is_name
        && (has_flag || holds_credential(&text) || json.get("content").is_some() || looks_secret(&text));
    Value::derived(json, is_secret)
}
