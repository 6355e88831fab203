//! Which orgs a run takes, in which environment, and how many of them may fail.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// The environment that a project's files were read for.
#[derive(Debug, Clone)]
pub struct Environment {
    /// The platform's `name` before any environment changes it.
    pub project: String,
    pub name: String,
    /// All that the platform declares. The first is the default.
    pub all: Vec<String>,
}

impl Environment {
    pub fn is_default(&self) -> bool {
        self.all.first() == Some(&self.name)
    }

    pub fn others(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(String::as_str).filter(|other| *other != self.name)
    }

    /// Where its state is, beneath the folder or prefix that holds the default one's.
    pub fn folder(&self) -> Option<String> {
        (!self.is_default()).then(|| format!("environments/{}", self.name))
    }
}

impl fmt::Display for Environment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.project, self.name)
    }
}

/// Conditions on an org's labels, such as `ring=early,plan!=free`, all of which must hold.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Selector(Vec<Term>);

#[derive(Debug, Clone, PartialEq)]
struct Term {
    key: String,
    value: String,
    is_equal: bool,
}

impl Selector {
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.key.as_str())
    }

    /// An org that lacks a label has none of its values.
    pub fn matches<'l>(&self, label: impl Fn(&str) -> Option<&'l str>) -> bool {
        self.0.iter().all(|term| (label(&term.key) == Some(&term.value)) == term.is_equal)
    }
}

/// Whether the text can be a label's key or value.
pub fn is_label_text(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c))
}

impl FromStr for Selector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let term = |text: &str| {
            let (key, value) = text.split_once('=')?;
            let (key, is_equal) = key.strip_suffix('!').map_or((key, true), |key| (key, false));
            let (key, value) = (key.trim().to_owned(), value.trim().to_owned());
            (is_label_text(&key) && is_label_text(&value)).then_some(Term { key, value, is_equal })
        };
        let terms = text.split(',').map(term).collect::<Option<_>>();
        terms.map(Self).ok_or("write it as KEY=VALUE or KEY!=VALUE, with commas between several")
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |it: &Term| format!("{}{}={}", it.key, if it.is_equal { "" } else { "!" }, it.value);
        f.write_str(&Vec::from_iter(self.0.iter().map(term)).join(","))
    }
}

impl TryFrom<String> for Selector {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.to_string()
    }
}

/// How many orgs may fail before a rollout stops.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub enum Budget {
    Count(usize),
    Percent(f64),
}

impl Budget {
    /// A share is rounded down.
    pub fn of(self, orgs: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (orgs as f64 * percent / 100.0) as usize,
        }
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let budget = match text.strip_suffix('%') {
            Some(share) => {
                share.trim().parse().ok().filter(|it| (0.0..=100.0).contains(it)).map(Self::Percent)
            }
            None => text.parse().ok().map(Self::Count),
        };
        budget.ok_or("write a number of orgs, or a share such as 5%")
    }
}
