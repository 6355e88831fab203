//! Variables that are written as Compose writes them, in a list of `NAME=value`.

use super::decode::Context;
use super::node::{Kind, Node, Pair};
use super::yaml::drop_repeats;

fn within<'n>(node: &'n mut Node, keys: &'n [&str]) -> impl Iterator<Item = &'n mut Node> {
    let pairs = if let Kind::Map(pairs) = &mut node.kind { pairs.as_mut_slice() } else { &mut [] };
    pairs
        .iter_mut()
        .filter(|pair| keys.is_empty() || keys.contains(&pair.key.as_str()))
        .map(|pair| &mut pair.value)
}

/// It runs before files are merged, so that such a list merges as the map would.
pub fn lists_to_maps(root: &mut Node, cx: &mut Context) {
    let entries =
        within(root, &["apps", "jobs", "services", "workers"]).flat_map(|section| within(section, &[]));
    for variables in entries.flat_map(|entry| within(entry, &["env", "build_env"])) {
        let Kind::List(items) = &variables.kind else { continue };
        let mut pairs = Vec::new();
        for item in items {
            match item.as_str().and_then(|line| line.split_once('=')) {
                Some((name, value)) => {
                    let value = Node::string(value, &item.span);
                    pairs.push(Pair { key: name.to_owned(), key_span: item.span.clone(), value });
                }
                None => cx.error(
                    &item.span,
                    "in a list, a variable is written as `NAME=value`",
                    "to pass one on from the environment, write `NAME=${env.NAME}`",
                ),
            }
        }
        drop_repeats(&mut pairs).into_iter().for_each(|error| cx.report(error));
        variables.kind = Kind::Map(pairs);
    }
}
