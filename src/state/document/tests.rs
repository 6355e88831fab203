use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::model::SCOPE;
use crate::state::KeySource;

const SPLINTERS: &[&str] = &[
    "",
    "null",
    "-1",
    "1e999",
    "18446744073709551616",
    "[",
    "{",
    "\"",
    "\\ud800",
    "\u{0}",
    "/",
    "é",
    r#"{"$sealed":9}"#,
    r#"{"$sealed":"x"}"#,
    "-999999-01-01T00:00:00Z",
];

#[test]
fn a_value_is_written_only_if_it_can_be_read_back() {
    let folder = tempfile::tempdir().unwrap();
    let keyring = Keyring::new(KeySource::Managed { path: folder.path().join("key"), announce: false });
    let scope = ScopeName::platform();
    for (levels, sensitive) in [(DEEPEST_STORED, false), (DEEPEST_STORED, true), (127, false), (127, true)] {
        let value = Value::derived((0..levels).fold(json!(1), |inner, _| json!([inner])), sensitive);
        let mut record = Record::new(Phase::Live, Timestamp::UNIX_EPOCH);
        record.outputs = Fields::from_iter([("value", value), ("inexact", Value::plain(8.11e31))]);
        let records = Records::from([(Address::new(&scope, &SCOPE, "a"), record)]);
        let document = Document { records, ..Document::default() };
        let written = encode(&document, &scope, &keyring, &mut SealCache::default()).ok();
        let read = written.map(|bytes| decode(&bytes, &scope, "here", Some(&keyring)).unwrap());
        assert_eq!(read, (levels == DEEPEST_STORED).then_some(document));
    }
}

#[test]
fn no_bytes_panic_the_reader_and_every_refusal_has_a_way_out() {
    let folder = tempfile::tempdir().unwrap();
    let keyring = Keyring::new(KeySource::Managed { path: folder.path().join("key"), announce: false });
    let scope = ScopeName::platform();
    let mut record = Record::new(Phase::Live, Timestamp::UNIX_EPOCH);
    record.outputs =
        Fields::from_iter([("port", Value::plain(80)), ("value", Value::derived("hidden", true))]);
    record.retiring.push(record.clone());
    let records = Records::from([(Address::new(&scope, &SCOPE, "a"), record)]);
    let document = Document { records, ..Document::default() };
    let sound = encode(&document, &scope, &keyring, &mut SealCache::default()).unwrap();
    assert_eq!(decode(&sound, &scope, "here", Some(&keyring)).unwrap(), document);

    // The sealed text is most of the file, so half of the edits are kept to what comes before it.
    let open_part = sound.windows(9).rposition(|window| window == b"\"sealed\":").unwrap();
    let splinter = prop_oneof![
        select(SPLINTERS).prop_map(|text| text.as_bytes().to_vec()),
        prop::collection::vec(any::<u8>(), 0..40),
        Just(b"[".repeat(5000)),
    ];
    let edit = (
        any::<Index>(),
        select(vec![open_part, sound.len()]),
        prop_oneof![0..8_usize, 0..9000_usize],
        splinter,
    );
    let config = ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..ProptestConfig::default()
    };
    proptest!(config, |(edits in prop::collection::vec(edit, 1..3))| {
        let mut bytes = sound.clone();
        for (at, within, length, splinter) in edits {
            let start = at.index(within).min(bytes.len());
            bytes.splice(start..(start + length).min(bytes.len()), splinter);
        }
        if let Err(error) = decode(&bytes, &scope, "here", Some(&keyring)) {
            prop_assert!(error.message.contains("here") && error.hint.is_some(), "{error:?}");
        }
    });
}
