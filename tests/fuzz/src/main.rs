//! libFuzzer targets for what orgform reads from disk. `TARGET` picks one.

#![no_main]

#[path = "../../../src/declaration/mod.rs"]
mod declaration;
#[path = "../../../src/kinds/mod.rs"]
mod kinds;
#[path = "../../../src/model/mod.rs"]
mod model;
#[path = "../../../src/redact/mod.rs"]
mod redact;
mod reference;
mod state;

use std::sync::LazyLock;

use kinds::aws::template::Template;
use model::Diagnostic;
use serde_json::Value as Json;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("TARGET").as_deref() {
    Ok("reference") => reference::round_trip,
    Ok("declaration") => declaration,
    Ok("template") => template,
    Ok("state") => state::round_trip,
    other => panic!("no such target: {other:?}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

/// The bytes are the platform's file of the project in the current folder, which loads whole or has an error.
fn declaration(bytes: &[u8]) {
    // Some file systems flush a file that is overwritten.
    let _ = std::fs::remove_file("platform.yaml");
    std::fs::write("platform.yaml", bytes).unwrap();
    let loaded = kinds::load(".".as_ref(), Default::default());
    if let Some(first) = loaded.diagnostics.first() {
        assert!(!first.render(false).contains('\x1b'), "a terminal would obey this message");
    }
    let whole = loaded.project.is_some_and(|it| it.scopes.values().all(|scope| scope.broken.is_empty()));
    assert!(whole || loaded.diagnostics.iter().any(Diagnostic::is_error), "dropped in silence");
}

/// What is sent means what was read, and so does the same template as JSON.
fn template(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    let _ = Template::parse_live(text);
    let template = match Template::parse(text) {
        Ok(template) => template,
        Err(flaw) => return assert!(!flaw.render(false).contains('\x1b'), "{flaw:?}"),
    };
    let sent = Template::parse(str::from_utf8(&template.body).unwrap()).unwrap();
    assert_eq!((&sent.tree, &sent.body), (&template.tree, &template.body));
    let as_json = |tree: &Json| Template::parse(&tree.to_string()).unwrap();
    assert_eq!(as_json(&template.tree).tree, template.tree);
    let edited = template.typed_tree().unwrap();
    assert_eq!(as_json(&edited).typed_tree().unwrap()["Resources"], edited["Resources"]);
}
