//! A compose file's tree as text, in which each scalar means what it did.

use serde_json::{Number, Value as Json};

use crate::declaration::{Node, NodeKind};

/// Whether a scalar without quotes is a boolean or some kind of number, such as `0440` or `1.10`.
fn is_typed(text: &str) -> bool {
    let digits = text.strip_prefix("0o").or(text.strip_prefix("0x")).unwrap_or(text);
    let is_number = digits.contains(|c: char| c.is_ascii_digit()) && digits.parse::<f64>().is_ok();
    is_number || text.to_lowercase().parse::<bool>().is_ok()
}

/// In YAML's flow style, where numbers stay as they were written and all else is quoted.
pub fn text(node: &Node) -> String {
    let quoted = |text: &str| {
        // YAML takes these for line breaks, or for no text at all.
        let escape = |c: char| match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                format!("\\u{:04x}", u32::from(c))
            }
            _ => c.to_string(),
        };
        Json::from(text).to_string().chars().map(escape).collect::<String>()
    };
    match &node.kind {
        NodeKind::Scalar { text, plain: true } if is_typed(text) => text.clone(),
        NodeKind::Scalar { text, .. } => quoted(text),
        NodeKind::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(text)).join(", ")),
        NodeKind::Map(pairs) => {
            let entries = pairs.iter().map(|pair| format!("{}: {}", quoted(&pair.key), text(&pair.value)));
            format!("{{{}}}", Vec::from_iter(entries).join(", "))
        }
        _ => "null".to_owned(),
    }
}

/// The tree without its layout or the order of its keys, so that no editor or formatter restarts a service.
pub fn meaning(node: &Node) -> Json {
    match &node.kind {
        NodeKind::Scalar { text, plain: true } if is_typed(text) => {
            let flag = text.to_lowercase().parse::<bool>().map(Json::from);
            flag.or_else(|_| text.parse::<Number>().map(Json::from)).unwrap_or_else(|_| text.as_str().into())
        }
        NodeKind::Scalar { text, .. } => text.as_str().into(),
        NodeKind::List(items) => items.iter().map(meaning).collect(),
        NodeKind::Map(pairs) => {
            let mut map: Json = pairs.iter().map(|pair| (pair.key.clone(), meaning(&pair.value))).collect();
            map.sort_all_objects();
            map
        }
        _ => Json::Null,
    }
}
