//! How an object is known to be the one that a probe asks about.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::model::{
    Claim, Error, Field, KindDef, Object, Owner, Probe, Record, RemoteId, Token, Values, Write,
};

/// The id to ask for in a create. It is random, because ZITADEL never frees a deleted one.
pub fn chosen_id(write: &Write<impl Owner>) -> Result<String, Error> {
    write.intent().map(id_for)
}

/// The API takes any text as an id, but the login app reads only digits from the scope that names an
/// organization. With 19 of them, it is longer than ZITADEL's own ids and still fits a signed 64-bit number.
fn id_for(intent: &Token) -> String {
    const SMALLEST: u64 = 10_u64.pow(18);
    let digest = Sha256::digest(intent.as_str());
    let number = digest.iter().take(8).fold(0, |number, byte| number << 8 | u64::from(*byte));
    (SMALLEST + number % (8 * SMALLEST)).to_string()
}

/// The intents under which a create of this resource may have been sent.
pub fn intents<K: KindDef>(probe: &Probe<K>) -> impl Iterator<Item = &Token> {
    probe.record.iter().flat_map(|record| record.token.iter().chain(&record.abandoned))
}

/// The recorded id, and those that were asked for.
pub fn known_ids<K: KindDef>(probe: &Probe<K>) -> impl Iterator<Item = String> {
    probe.recorded_id().map(RemoteId::to_string).into_iter().chain(intents(probe).map(id_for))
}

/// Whether a row has a known id, or the name that the probe holds in `field`.
pub fn is_candidate<K: KindDef>(probe: &Probe<K>, id: &str, field: Field<K, String>, name: &str) -> bool {
    known_ids(probe).any(|known| known == id) || probe.fields.get(field) == Some(name)
}

/// An object that bears no mark. An id that we chose is as good as one.
pub fn unmarked<K: KindDef>(probe: &Probe<K>, id: &str, fields: Values<K>) -> Object<K> {
    let claim = match intents(probe).find(|token| id_for(token) == id) {
        Some(token) => Claim::Ours { intent: Some(token.clone()), adopted: false, outdated: false },
        None => Claim::Unmarkable,
    };
    Object::new(RemoteId::new(id), claim, fields)
}

/// The probe's locators, for an object that was found by them.
pub fn located<K: KindDef>(probe: &Probe<K>) -> Values<K> {
    probe.fields.only(|name| K::DESCRIPTION.locates(name))
}

/// Whether the probe asks about the place that its record names.
pub fn is_recorded_place<K: KindDef>(probe: &Probe<K>) -> bool {
    let same = |record: &Record<K>| {
        located(probe).iter().all(|(name, value)| record.fields.named(name) == Some(value))
    };
    probe.record.as_ref().is_some_and(same)
}

/// A live list whose order means nothing: the declared one where both hold the same, else itself.
pub fn as_set<K: KindDef>(
    probe: &Probe<K>,
    field: Field<K, Vec<String>>,
    live: &[String],
) -> Option<Vec<String>> {
    let declared = probe.fields.list(field);
    let same = BTreeSet::from_iter(&declared) == BTreeSet::from_iter(live);
    Some(if same { declared } else { live.to_vec() }).filter(|items| !items.is_empty())
}
