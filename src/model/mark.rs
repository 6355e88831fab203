//! Ownership marks: the text that orgform leaves on an object to know it again without state.

use std::iter::{once, once_with};

use smol_str::SmolStr;

use super::{Address, Record, Repeat, Token, sha256_hex};

const PREFIX: &str = "orgform=";
const INTENT: &str = "intent=";
const ADOPTED: &str = "adopted";

/// What an object itself says about its owner.
#[derive(Debug, Clone, PartialEq)]
pub enum Claim {
    /// It bears this resource's mark, or (`outdated`) the one from before a rename.
    Ours { intent: Option<Token>, adopted: bool, outdated: bool },
    /// It bears the mark of another resource, scope or platform.
    Other(String),
    /// It has a place for a mark, and none is there.
    Unmarked,
    /// Objects of its kind have no place for one.
    Unmarkable,
    /// It is there for anyone to use, so it is neither adopted nor deleted.
    Shared,
}

#[derive(Debug, Clone)]
pub struct Mark {
    platform: SmolStr,
    address: Address,
    former: Option<Address>,
    intent: Option<Token>,
    adopted: bool,
}

impl Mark {
    pub fn new(platform: &str, address: &Address, record: Option<&Record>) -> Self {
        Self {
            platform: platform.into(),
            address: address.clone(),
            former: record.and_then(|record| record.moved_from.clone()),
            intent: record.and_then(|record| record.token.clone()),
            adopted: record.is_some_and(|record| record.adopted),
        }
    }

    /// The mark as words for a comment or a description of at most `room` characters (60 will
    /// do), such as `orgform=northwind/acme/web intent=1f0c22ab`. It uses only letters, digits,
    /// spaces and `= / . _ -`.
    pub fn text(&self, room: usize) -> String {
        let mut tail = String::new();
        if let Some(token) =
            self.intent.as_ref().filter(|_| self.address.kind.writes.repeat == Repeat::Duplicates)
        {
            tail.extend([" ", INTENT, token.short()]);
        }
        if self.adopted {
            tail.extend([" ", ADOPTED]);
        }
        let fits = |owner: &String| {
            PREFIX.len() + owner.len() + tail.len() <= room
                && owner.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
        };
        let owner = self.owners(&self.address).find(fits).unwrap_or_else(|| self.hashed(&self.address));
        [PREFIX, &owner, &tail].concat()
    }

    /// The mark of a short-lived object that works for this resource. No resource can take it for its own.
    pub fn of_helper(&self) -> String {
        format!("{PREFIX}{}/helper.{}", self.scope(), self.hashed(&self.address))
    }

    /// Reads text that may hold a mark among other words.
    pub fn claim(&self, text: Option<&str>) -> Claim {
        let words = || text.unwrap_or_default().split_whitespace();
        let Some(owner) = words().find_map(|word| word.strip_prefix(PREFIX)) else {
            return Claim::Unmarked;
        };
        let names = |address: &Address| self.owners(address).any(|ours| ours == owner);
        let current = names(&self.address);
        if !current && !self.former.as_ref().is_some_and(names) {
            return Claim::Other(owner.to_owned());
        }
        Claim::Ours {
            intent: words().find_map(|word| word.strip_prefix(INTENT)).map(Token::from_mark),
            adopted: text.is_some_and(Self::says_adopted),
            outdated: !current,
        }
    }

    /// Whom the mark in `text` names, so that a long list can be indexed by it.
    pub fn owner_in(text: &str) -> Option<&str> {
        text.split_whitespace().find_map(|word| word.strip_prefix(PREFIX))
    }

    /// Every result of [`Self::owner_in`] that means this resource.
    pub fn spellings(&self) -> Vec<String> {
        [&self.address].into_iter().chain(&self.former).flat_map(|address| self.owners(address)).collect()
    }

    /// Whether `text` bears the mark of any resource of this scope.
    pub fn is_sibling(&self, text: &str) -> bool {
        Self::scope_in(text) == Some(&self.scope())
    }

    /// Whether `text` bears the mark of any resource of this platform.
    pub fn is_of_platform(&self, text: &str) -> bool {
        Self::scope_in(text).and_then(|scope| scope.split('/').next()) == self.scope().split('/').next()
    }

    /// The platform and the scope, as a mark spells them.
    pub fn scope(&self) -> String {
        format!("{}/{}", self.platform, self.address.scope)
    }

    /// The [`Self::scope`] of the mark in `text`.
    pub fn scope_in(text: &str) -> Option<&str> {
        let owner = Self::owner_in(text)?;
        owner.get(..owner.match_indices('/').nth(1)?.0)
    }

    pub fn says_adopted(text: &str) -> bool {
        text.split_whitespace().any(|word| word == ADOPTED)
    }

    /// The words of `text` that are not part of a mark.
    pub fn without(text: &str) -> String {
        let Some((before, rest)) = text.split_once(PREFIX) else { return text.trim().to_owned() };
        let after = rest.split_whitespace().skip(1);
        let after = after.skip_while(|word| word.starts_with(INTENT) || *word == ADOPTED);
        [before.trim()].into_iter().chain(after).collect::<Vec<_>>().join(" ").trim().to_owned()
    }

    /// The name of one minting of a key: at most 50 lower-case letters, digits and hyphens.
    pub fn key_name(&self, token: &Token) -> String {
        format!("{}{}", self.key_prefix(), token.short())
    }

    /// The names that a minting may have had, if the resource has been renamed since.
    pub fn key_names(&self, token: &Token) -> Vec<String> {
        let named = |address: &Address| Self { address: address.clone(), ..self.clone() }.key_name(token);
        [&self.address].into_iter().chain(&self.former).map(named).collect()
    }

    /// What the names of all of this resource's keys start with.
    pub fn key_prefix(&self) -> String {
        let full = self.full(&self.address);
        let readable = format!("orgform-{full}").to_lowercase();
        let readable: String =
            readable.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).take(32).collect();
        format!("{}-{}-", readable.trim_end_matches('-'), short_hash(&full, 8))
    }

    /// Reads the name of a key.
    pub fn claim_key(&self, name: &str) -> Claim {
        match name.strip_prefix(&self.key_prefix()) {
            Some(short) => {
                Claim::Ours { intent: Some(Token::from_mark(short)), adopted: false, outdated: false }
            }
            None => Claim::Unmarked,
        }
    }

    /// The ways to name an owner, from the most readable to the shortest. Most marks are the first,
    /// so the others are worked out only when asked for.
    fn owners(&self, address: &Address) -> impl Iterator<Item = String> {
        let hashed = once_with(move || {
            let hash = self.hashed(address);
            [format!("{}/{}/{hash}", self.platform, address.scope), hash]
        });
        once(self.full(address)).chain(hashed.flatten())
    }

    fn full(&self, address: &Address) -> String {
        [&self.platform, address.scope.as_str(), &address.name].join("/")
    }

    fn hashed(&self, address: &Address) -> String {
        short_hash(&self.full(address), 16)
    }
}

fn short_hash(text: &str, length: usize) -> String {
    sha256_hex(text).chars().take(length).collect()
}
