//! Labels, and the waves in which a change goes to the orgs.

use std::collections::BTreeSet;

use crate::declaration::prelude::*;
use crate::model::{Budget, Diagnostic, Selector, is_label_text};

choices! {
    pub enum OnFailure: "`halt` or `rollback`" { Halt = "halt", Rollback = "rollback" }
}

records! {
    pub struct Rollout {
        /// In the order in which they go. An org is in the first that selects it.
        pub waves: Vec<Wave>,
        /// How many orgs may fail before the rollout stops: a number, or a share such as `5%`. Default: 0.
        pub max_failures: Option<Located<Budget>>,
        /// `halt` starts no further wave. `rollback` also takes back the orgs that were changed. Default: `halt`.
        pub on_failure: Option<Located<OnFailure>>,
    }

    pub struct Wave with span {
        /// Conditions on labels, such as `ring=early,plan!=free`. Default: every org that no wave selects.
        pub select: Option<Located<Selector>>,
        /// How many of its orgs go at a time. Default: all.
        pub batch: Option<Located<u32>> [1..=1_000_000],
        /// How long each batch must stay healthy before the next starts.
        pub soak: Option<Located<Duration>>,
    }
}

impl Rules for Rollout {
    fn check_fields(fields: &mut Fields) {
        fields.not_left_empty("waves", "a list of waves");
        fields.not_left_empty("on_failure", "`halt` or `rollback`");
    }

    fn check_values(&mut self, cx: &mut Context) {
        for second in self.waves.iter().filter(|wave| wave.select.is_none()).skip(1) {
            cx.error(&second.span, "only one wave can go without `select`", "say which orgs this one takes");
        }
    }
}

impl Rules for Wave {
    fn check_fields(fields: &mut Fields) {
        fields.not_left_empty("select", "conditions such as `ring=canary`");
        fields.not_left_empty("soak", "a duration");
    }
}

impl Scalar for Selector {
    const WANTED: &'static str = "`KEY=VALUE` or `KEY!=VALUE`, with commas between several";
    const JSON_TYPES: &'static [&'static str] = &["string"];

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Scalar for Budget {
    const WANTED: &'static str = "a number of orgs, or a share such as `5%`";
    const JSON_TYPES: &'static [&'static str] = &["string", "integer"];

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

#[derive(Clone, Debug)]
pub struct LabelValue(pub String);

impl Scalar for LabelValue {
    const WANTED: &'static str = "made of letters, digits, `_`, `-` and `.`";

    fn parse(text: &str) -> Option<Self> {
        is_label_text(text).then(|| Self(text.to_owned()))
    }
}

pub type Labels = BTreeMap<String, Located<LabelValue>>;

pub fn selects(selector: &Selector, labels: &Labels) -> bool {
    selector.matches(|key| Some(labels.get(key)?.0.as_str()))
}

/// A key that no org has is a slip, and after `!=` it would select them all.
pub fn unknown_key<'s, 'l>(selector: &'s Selector, all: impl Iterator<Item = &'l Labels>) -> Option<&'s str> {
    let known: BTreeSet<&str> = all.flat_map(Labels::keys).map(String::as_str).collect();
    selector.keys().find(|key| !known.contains(key))
}

impl Rollout {
    /// The place of an org's wave. Where every wave has a `select`, the other orgs come after them all.
    pub fn place_of(&self, labels: &Labels) -> usize {
        let place = |is_it: &dyn Fn(Option<&Selector>) -> bool| {
            self.waves.iter().position(|wave| is_it(wave.select.as_deref()))
        };
        let selected = place(&|selector| selector.is_some_and(|it| selects(it, labels)));
        selected.or_else(|| place(&|selector| selector.is_none())).unwrap_or(self.waves.len())
    }

    pub fn takes_back(&self) -> bool {
        self.on_failure.as_deref() == Some(&OnFailure::Rollback)
    }

    /// A misspelt canary would let a release go to everyone unwatched. `all` has the orgs of every environment.
    pub fn check_selectors(&self, all: &[&Labels]) -> Vec<Diagnostic> {
        let selectors = self.waves.iter().filter_map(|wave| wave.select.as_ref()).filter(|_| !all.is_empty());
        let idle = selectors.filter(|selector| {
            unknown_key(selector, all.iter().copied()).is_some()
                || !all.iter().any(|it| selects(selector, it))
        });
        let error = |selector: &Located<Selector>| {
            Diagnostic::error(format!("no org has labels that `{selector}` selects"))
                .at(&selector.span)
                .hint("correct it, give an org such `labels`, or remove the wave")
        };
        idle.map(error).collect()
    }
}
