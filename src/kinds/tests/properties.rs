//! Seeded random input: nothing panics, and what must round-trip does.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::declaration::Text;
use crate::model::{SourceFile, Span};

const PIECES: &[&str] = &[
    "${",
    "}",
    "$",
    "$${",
    ".",
    "vars",
    "org.host",
    "${vars.release}",
    "é",
    "“",
    "\"",
    "'",
    "\\",
    "\n",
    "\r",
    "\t",
    " ",
    ": ",
    "- ",
    "[",
    "]",
    "{",
    ",",
    "&a ",
    "*a",
    "<<: ",
    "!",
    "|",
    "#",
    "---\n",
    "null",
    "@",
    "/",
    "\u{feff}",
    "\u{1b}",
    "99999999999999999999",
    "extends: acme.yaml\n",
];

fn noise(pieces: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(PIECES), 0..pieces).prop_map(|pieces| pieces.concat())
}

fn span(text: &str) -> Span {
    let source = SourceFile { name: "test".into(), path: PathBuf::new(), text: text.into() };
    Span::new(&Arc::new(source), 0..text.len())
}

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_string_gives_references_or_errors_that_point_at_an_opening(text in noise(16)) {
        let spans: Vec<_> = match Text::parse(&text, &span(&text)) {
            Ok(parsed) => parsed.references().map(|reference| reference.span.clone()).collect(),
            Err(errors) => errors.into_iter().map(|error| error.span.unwrap()).collect(),
        };
        prop_assert!(spans.iter().all(|span| span.text().starts_with("${")), "{spans:?}");
    }

    #[test]
    fn an_escaped_string_is_literal(text in noise(16)) {
        let escaped = text.replace("${", "$${");
        let parsed = Text::parse(&escaped, &span(&escaped)).unwrap();
        prop_assert_eq!(parsed.as_literal(), Some(text.as_str()));
    }

    #[test]
    fn a_damaged_file_gives_a_whole_project_or_an_error(
        (from, to) in select(&[
            ("platform.yaml", "platform.yaml"),
            ("orgs/acme.yaml", "orgs/acme.yaml"),
            ("templates/shop.yaml", "orgs/acme.yaml"),
        ][..]),
        edits in prop::collection::vec((any::<Index>(), 0..8_usize, noise(4)), 1..4),
    ) {
        let mut bytes = fs::read(northwind().join(from)).unwrap();
        for (at, removed, inserted) in edits {
            let start = at.index(bytes.len());
            bytes.splice(start..bytes.len().min(start + removed), inserted.into_bytes());
        }
        let folder = Folder::acme("{}").with("workers/edge.js", "").with("stacks/orders.yaml", "Resources: { A: { Type: T } }").with(to, bytes);
        let loaded = folder.load(&[]);
        let errors = rendered(&loaded);
        prop_assert!(!errors.contains('\x1b'));
        let whole = |project: Project| project.scopes.len() == 2 && project.scopes.values().all(|s| s.broken.is_empty());
        prop_assert!(errors.starts_with("error") || loaded.project.is_some_and(whole), "something was dropped in silence");
    }
}
