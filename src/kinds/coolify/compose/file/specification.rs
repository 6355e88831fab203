//! The Compose specification, as the `compose_spec` crate knows it.
//!
//! Each key is checked by itself, so that a message has its place.

use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::services;
use crate::declaration::decode::Context;
use crate::declaration::node::{Kind, Node, Pair};
use crate::model::Diagnostic;

/// Coolify's own key, and those that the specification has gained or that the crate reads too narrowly.
const UNCHECKED: &str = "exclude_from_hc build extends label_file domainname driver_opts env_file gpus models \
                         post_start pre_stop provider use_api_socket container_name develop platform profiles";
const TOP_LEVEL: &str = "version name include services networks volumes configs secrets models";
/// The keys whose values Compose takes as text, whatever they look like.
const TEXT: &str = "command entrypoint user image hostname cpuset working_dir labels driver_opts options \
                    name content source mac_address restart aliases";

fn is_among(words: &str, word: &str) -> bool {
    words.split_whitespace().any(|each| each == word)
}

pub fn check(document: &Node, cx: &mut Context) {
    for pair in document.pairs() {
        if !is_among(TOP_LEVEL, &pair.key) {
            let error =
                Diagnostic::error(format!("a compose file has no section `{}`", pair.key)).at(&pair.key_span);
            cx.report(
                error.hint("start a section of your own with `x-`").suggest(&pair.key, TOP_LEVEL.split(' ')),
            );
        } else if is_among("networks volumes configs secrets", &pair.key) {
            judge(pair, |value| json!({ "services": {}, &pair.key: value }), cx);
        }
    }
    for service in services(document) {
        if !service.key.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
            cx.error(&service.key_span, "this cannot name a container", "use letters, digits and `. _ -`");
        }
        for pair in service.value.pairs().iter().filter(|pair| !is_among(UNCHECKED, &pair.key)) {
            match pair.value.items().iter().find(|item| !item.pairs().is_empty()) {
                Some(map) if is_among("environment labels", &pair.key) => cx.error(
                    &map.span,
                    format!("`{}` is a list, so each entry must be `NAME=value`", pair.key),
                    "write `=` in place of `: `, put the entry in quotes, or remove every `-` to have a map",
                ),
                _ => judge(pair, |value| json!({ "services": { "one": { &pair.key: value } } }), cx),
            }
        }
    }
}

fn judge(pair: &Pair, document: impl Fn(Json) -> Json, cx: &mut Context) {
    let Some(value) = typed(&pair.key, &pair.value).filter(|value| !value.is_null()) else { return };
    let Err(error) = compose_spec::Compose::deserialize(document(value)) else { return };
    let error = error.to_string();
    let (message, hint) = match error.contains("extension key") {
        true => (
            format!("`{}` is, or holds, a key that Compose does not know", pair.key),
            "check its spelling and its indentation".to_owned(),
        ),
        false => {
            (format!("`{}` is not as the Compose specification has it", pair.key), format!("{error:.200}"))
        }
    };
    cx.error(&pair.key_span, message, hint);
}

/// `None` where a value is still to come, or has an error of its own.
fn typed(key: &str, node: &Node) -> Option<Json> {
    Some(match &node.kind {
        Kind::Text(_) | Kind::Invalid => return None,
        Kind::Null | Kind::Empty => Json::Null,
        Kind::List(items) => items.iter().filter_map(|item| typed(key, item)).collect(),
        // Any scalar will do for a variable, and a message must not quote one.
        Kind::Map(pairs) if key == "environment" => {
            let shape = |pair: &Pair| if pair.value.depth() > 0 { json!([]) } else { json!("") };
            pairs.iter().map(|pair| (pair.key.clone(), shape(pair))).collect()
        }
        Kind::Map(pairs) => {
            // A bind is written anew in the short form, and Compose takes more words for a `test` than the crate.
            if key == "volumes" && node.get("type").and_then(Node::as_str) == Some("bind") {
                return None;
            }
            let entry = |pair: &Pair| {
                let key = if is_among(TEXT, key) { key } else { &pair.key };
                Some((pair.key.clone(), typed(key, &pair.value)?))
            };
            pairs
                .iter()
                .filter(|pair| !is_among("test is_directory isDirectory", &pair.key))
                .map(entry)
                .collect::<Option<_>>()?
        }
        // The crate knows no `~`, and no size with a fraction.
        Kind::Scalar { text, .. } if key == "volumes" => text.replacen('~', "/", 1).into(),
        Kind::Scalar { text, .. } if text.contains('.') && (key.contains("mem") || key == "shm_size") => {
            text.replacen('.', "", 1).into()
        }
        Kind::Scalar { text, .. } if is_among(TEXT, key) => text.as_str().into(),
        // Compose reads numbers and booleans out of quoted text too.
        Kind::Scalar { text, .. } => match text.to_lowercase().as_str() {
            "true" | "yes" | "on" => true.into(),
            "false" | "no" | "off" => false.into(),
            lower => (lower.parse::<i64>().map(Json::from).or_else(|_| lower.parse().map(Json::Number)))
                .unwrap_or_else(|_| text.as_str().into()),
        },
    })
}
