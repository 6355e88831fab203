//! Says once what several orgs have in common, with each one's own names taken out.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Names, ScopeName};

/// Texts that hold for each of the scopes.
pub(super) struct Entry<'a> {
    pub scopes: BTreeSet<&'a ScopeName>,
    pub texts: Vec<String>,
    /// For each text, where it first stood among all.
    pub places: Vec<usize>,
}

/// The platform's entry comes first, and then the most widely shared. What only one scope has keeps
/// its real names.
pub(super) fn fold<'a>(
    texts: impl Iterator<Item = (&'a ScopeName, String)>,
    names: &BTreeMap<ScopeName, Names>,
) -> Vec<Entry<'a>> {
    let mut alike = BTreeMap::<(bool, String), (usize, String, BTreeSet<&ScopeName>)>::new();
    for (place, (scope, text)) in texts.enumerate() {
        let pattern =
            if scope.is_platform() { text.clone() } else { general(&text, scope, names.get(scope)) };
        alike.entry((scope.is_platform(), pattern)).or_insert((place, text, BTreeSet::new())).2.insert(scope);
    }
    let mut shared = BTreeMap::<BTreeSet<&ScopeName>, BTreeMap<usize, String>>::new();
    for ((_, pattern), (place, text, scopes)) in alike {
        let text = if scopes.len() > 1 { pattern } else { text };
        shared.entry(scopes).or_default().insert(place, text);
    }
    let mut entries: Vec<Entry<'_>> = shared
        .into_iter()
        .map(|(scopes, texts)| Entry {
            scopes,
            places: texts.keys().copied().collect(),
            texts: texts.into_values().collect(),
        })
        .collect();
    entries.sort_by_key(|entry| {
        (!entry.scopes.iter().any(|scope| scope.is_platform()), std::cmp::Reverse(entry.scopes.len()))
    });
    entries
}

/// A name counts only as a whole word, so that the org `art` leaves `start` alone.
pub(super) fn general(text: &str, slug: &ScopeName, names: Option<&Names>) -> String {
    let (domain, title) =
        names.map(|names| (names.domain.as_deref(), names.title.as_deref())).unwrap_or_default();
    let all = [(domain, "<domain>"), (title, "<title>"), (Some(slug.as_str()), "<slug>")];
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(next) = rest.chars().next() {
        let starts_word = !out.ends_with(char::is_alphanumeric);
        let found = all.iter().filter(|_| starts_word).filter_map(|(name, placeholder)| {
            let name = name.filter(|name| !name.is_empty())?;
            let after = rest.strip_prefix(name).filter(|after| !after.starts_with(char::is_alphanumeric))?;
            Some((name.len(), after, placeholder))
        });
        match found.max_by_key(|(length, ..)| *length) {
            Some((_, after, placeholder)) => {
                out.push_str(placeholder);
                rest = after;
            }
            None => {
                out.push(next);
                rest = rest.get(next.len_utf8()..).unwrap_or_default();
            }
        }
    }
    out
}
