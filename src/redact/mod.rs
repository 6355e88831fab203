//! The last line of defence for secrets: text from vendors may quote what we sent them.
//!
//! Every secret that the process handles is remembered here. Every error, progress note and log line
//! is scrubbed before it is shown or stored, and a vendor's value that holds one is sealed.

mod escapes;
mod index;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use escapes::Reading;
use index::{Parts, SHORTEST, SHORTEST_PART, Wholes};
use parking_lot::{Mutex, MutexGuard};
use percent_encoding::percent_decode_str;
use url::Url;

static KNOWN: LazyLock<Mutex<Secrets>> = LazyLock::new(Mutex::default);

pub const MASK: &str = "[redacted]";

/// Texts that must not be shown. Each index is filled on its first use, so a run that scrubs nothing
/// never pays for that.
#[derive(Default)]
pub struct Secrets {
    all: HashSet<Arc<str>>,
    not_in_parts: Vec<Arc<str>>,
    not_in_wholes: Vec<Arc<str>>,
    parts: Parts,
    wholes: Wholes,
}

impl Secrets {
    pub fn add(&mut self, secret: &str) {
        let secret = secret.trim();
        if secret.len() < SHORTEST || self.all.contains(secret) {
            return;
        }
        let kept = Arc::<str>::from(secret);
        self.all.insert(kept.clone());
        self.not_in_parts.push(kept.clone());
        self.not_in_wholes.push(kept);
        // A short login in a URL is a word such as `postgres`, which other values have as well.
        if let Some(url) = secret.contains('@').then(|| Url::parse(secret).ok()).flatten() {
            let login = percent_decode_str(url.password().unwrap_or(url.username())).decode_utf8_lossy();
            if login.len() >= SHORTEST_PART {
                self.add(&login);
            }
        }
    }

    /// Masks each secret, or enough of it to give it away, however it is encoded.
    pub fn scrub(&mut self, text: &str) -> String {
        self.not_in_parts.drain(..).for_each(|secret| self.parts.add(&secret));
        let mut found = Vec::new();
        for reading in Reading::all(text).chain(Reading::bare(text)) {
            found.extend(self.parts.find(&reading.bytes).into_iter().map(|range| reading.source(range)));
        }
        found.sort_by_key(|range| range.start);
        let mut clean = String::with_capacity(text.len());
        let mut done = 0;
        for range in found {
            let start = text.floor_char_boundary(range.start);
            if let Some(before) = text.get(done..start) {
                clean.extend([before, MASK]);
            }
            done = done.max(text.ceil_char_boundary(range.end));
        }
        clean + text.get(done..).unwrap_or_default()
    }

    /// Whether the whole of a secret is in the text, however it is encoded.
    pub fn are_in(&mut self, text: &str) -> bool {
        self.not_in_wholes.drain(..).for_each(|secret| self.wholes.add(&secret));
        Reading::all(text).any(|reading| self.wholes.are_in(&reading.bytes))
    }
}

fn known() -> MutexGuard<'static, Secrets> {
    KNOWN.lock()
}

pub fn remember(secret: &str) {
    known().add(secret);
}

pub fn scrub(text: &str) -> String {
    known().scrub(text)
}

pub fn holds_secret(text: &str) -> bool {
    known().are_in(text)
}

/// A vendor's message as one short line. It is masked before the cut, which could leave half a secret.
pub fn excerpt(message: &str) -> String {
    const LONGEST: usize = 400;
    scrub(message).chars().map(|c| if c.is_control() { ' ' } else { c }).take(LONGEST).collect()
}

#[cfg(test)]
mod tests;
