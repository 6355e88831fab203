//! What is valid Compose, but would not work on Coolify as it is meant.

use super::services;
use crate::declaration::decode::Context;
use crate::declaration::node::{Node, Pair};
use crate::model::Diagnostic;

/// A container's keys, each with what is wrong with it and what to do.
const KEYS: [(&str, &str, &str); 3] = [
    (
        "extends",
        "Coolify does not follow `extends`",
        "write the settings here, or share them with a YAML anchor",
    ),
    ("label_file", "Coolify does not read a `label_file`", "write the labels under `labels`"),
    ("profiles", "Coolify starts no container that has `profiles`", "remove `profiles`, or the container"),
];

/// Coolify passes these paths and names to a shell, and refuses what a shell would act on.
const SHELL: [char; 9] = ['`', '$', '|', '&', ';', '<', '>', '\n', '\t'];

pub fn check(document: &Node, cx: &mut Context) {
    if let Some(include) = document.pair("include") {
        cx.error(&include.key_span, "Coolify does not follow `include`", "put all containers into one file");
    }
    for service in services(document) {
        for (key, message, hint) in KEYS {
            service.value.pair(key).into_iter().for_each(|pair| cx.error(&pair.key_span, message, hint));
        }
        if ["image", "build", "extends"].iter().all(|key| service.value.get(key).is_none()) {
            cx.error(
                &service.key_span,
                format!("the container `{}` has no `image`", service.key),
                "name one",
            );
        }
        if let Some(build) = service.value.pair("build").filter(|build| !needs_no_sources(&build.value)) {
            let hint = "declare this container under `apps` with `git`, or name an `image` that is pushed";
            cx.error(&build.key_span, "a service cannot `build` a local folder, which is never sent", hint);
        }
        let replicas = service.value.get("deploy").and_then(|deploy| deploy.get("replicas"));
        for count in
            replicas.into_iter().chain(service.value.get("scale")).filter(|it| it.as_str() != Some("1"))
        {
            cx.error(
                &count.span,
                "Coolify runs each container exactly once",
                "remove this, or list the container twice",
            );
        }
        check_name(service, document, cx);
        check_references(service, document, cx);
        for entry in service.value.get("volumes").map(Node::items).unwrap_or_default() {
            check_volume(entry, document, cx);
        }
    }
    for section in ["configs", "secrets"] {
        let all = document.get(section).map(Node::pairs).unwrap_or_default();
        for external in
            all.iter().filter_map(|it| it.value.get("external")).filter(|it| it.as_str() != Some("false"))
        {
            cx.error(&external.span, format!("external `{section}` need Docker Swarm"), "give it a `file`");
        }
    }
}

/// The server can build a repository that it clones, or a Dockerfile that is written inline and copies nothing.
fn needs_no_sources(build: &Node) -> bool {
    let context = build.get("context").unwrap_or(build).outline();
    let inline = build.get("dockerfile_inline").map(Node::outline);
    let copies =
        |line: &str| ["COPY", "ADD"].iter().any(|it| line.trim_start().to_uppercase().starts_with(it));
    context.contains("://")
        || context.starts_with("git@")
        || inline.is_some_and(|text| !text.lines().any(copies))
}

/// Coolify replaces `container_name`, so no other container finds this one by it.
fn check_name(service: &Pair, document: &Node, cx: &mut Context) {
    let Some(node) = service.value.get("container_name") else { return };
    let Some(name) = node.as_str().filter(|name| services(document).iter().all(|it| it.key != *name)) else {
        return;
    };
    let is_host = |text: &str| {
        text.rsplit('=').next() == Some(name)
            || ["//", "@", "container:"].iter().any(|before| text.contains(&format!("{before}{name}")))
            || text.contains(&format!("{name}:"))
    };
    let others = services(document).iter().filter(|other| other.key != service.key);
    let places = others
        .flat_map(|other| other.value.pairs())
        .filter(|pair| !matches!(&*pair.key, "image" | "volumes"));
    if let Some(used) = places.into_iter().find_map(|pair| find(&pair.value, &is_host))
        && !["hostname", "networks"]
            .iter()
            .filter_map(|key| service.value.get(key))
            .any(|own| find(own, &|it| it == name).is_some())
    {
        let error =
            Diagnostic::error(format!("Coolify renames the container, so nothing answers to `{name}`"));
        cx.report(
            error.at(&used.span).also(&node.span, "named here").hint(format!("call it `{}`", service.key)),
        );
    }
}

fn find<'n>(node: &'n Node, test: &dyn Fn(&str) -> bool) -> Option<&'n Node> {
    let mut children = node.items().iter().chain(node.pairs().iter().map(|pair| &pair.value));
    node.as_str().is_some_and(test).then_some(node).or_else(|| children.find_map(|child| find(child, test)))
}

fn check_references(service: &Pair, document: &Node, cx: &mut Context) {
    for (key, section) in
        [("depends_on", "services"), ("networks", "networks"), ("configs", "configs"), ("secrets", "secrets")]
    {
        let Some(uses) = service.value.get(key) else { continue };
        let known = Vec::from_iter(
            document.get(section).map(Node::pairs).unwrap_or_default().iter().map(|it| it.key.as_str()),
        );
        let listed =
            uses.items().iter().filter_map(|it| Some((it.get("source").unwrap_or(it).as_str()?, &it.span)));
        let needed =
            uses.pairs().iter().filter(|it| it.value.get("required").and_then(Node::as_str) != Some("false"));
        for (name, span) in listed.chain(needed.map(|it| (it.key.as_str(), &it.key_span))) {
            if !known.contains(&name) && (key, name) != ("networks", "default") {
                let error = Diagnostic::error(format!("`{section}` has no `{name}`")).at(span);
                cx.report(error.hint(format!("add it under the file's `{section}`")).suggest(name, &known));
            }
        }
    }
}

fn check_volume(entry: &Node, document: &Node, cx: &mut Context) {
    let field = |name| entry.get(name).and_then(Node::as_str);
    let (source, target) = match entry.as_str().map(|short| Vec::from_iter(short.split(':'))).as_deref() {
        Some([source, target, ..]) => (Some(*source), *target),
        Some([target]) => (None, *target),
        _ if matches!(field("type"), Some("volume" | "bind")) => {
            (field("source"), field("target").unwrap_or_default())
        }
        _ => return,
    };
    let Some(source) = source else {
        let hint = format!("name it, as in `data:{target}`");
        return cx.error(&entry.span, "Coolify does not keep a volume that has no name", hint);
    };
    if source.contains(SHELL) || target.contains(SHELL) {
        cx.error(&entry.span, "Coolify refuses a path with any of ` $ | & ; < >", "rename it");
    }
    let Some(declared) = document.get("volumes").and_then(|all| all.get(source)) else { return };
    let is_remote = declared.get("driver_opts").and_then(|it| it.get("type")?.as_str());
    let is_set = |pair: &&Pair| !matches!(pair.value.as_str(), Some("local" | "false"));
    let ignored =
        ["external", "driver_opts", "driver"].iter().find_map(|key| declared.pair(key).filter(is_set));
    if let Some(ignored) = ignored.filter(|_| !matches!(is_remote, Some("nfs" | "cifs"))) {
        let message = format!("Coolify would ignore `{}`, and mount a new and empty volume", ignored.key);
        cx.error(
            &ignored.key_span,
            message,
            "remove it, or mount a folder of the server by its absolute path",
        );
    }
}
