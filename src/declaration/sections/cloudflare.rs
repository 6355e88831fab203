//! Rate limits, Access, Workers, buckets and KV namespaces.

use super::prelude::*;
use crate::declaration::hosts::Route;
use crate::model::Diagnostic;

choices! {
    pub enum BucketLocation: "a bucket location" {
        Apac = "apac", Eeur = "eeur", Enam = "enam", Weur = "weur", Wnam = "wnam", Oc = "oc",
    }
}

records! {
    pub struct RateLimit {
        /// Counts requests whose path starts with this.
        pub path: Option<Located<UrlPath>>,
        /// Counts requests that match this Cloudflare rule expression, instead of a `path`.
        pub expression: Option<Located<String>>,
        /// How many requests one address may make in a `period`.
        pub requests: Located<u32> [1..=1_000_000_000],
        /// The time over which requests are counted, such as `10s`.
        pub period: Located<Duration>,
        /// How long an address is blocked once it is over the limit.
        pub block_for: Option<Located<Duration>>,
    }

    pub struct Access with span {
        /// The people who may enter.
        pub emails: Vec<Located<Email>>,
        /// Anyone with an email address at one of these domains may enter.
        pub domains: Vec<Located<Hostname>>,
        /// How long a sign-in lasts, such as `24h`.
        pub session: Option<Located<Duration>>,
        /// Path prefixes that need no sign-in.
        pub public_paths: Vec<Located<UrlPath>>,
    }

    pub struct Worker {
        /// The path of one bundled module.
        pub main: LocalFile,
        /// The version of the Workers runtime, as a date.
        pub compatibility_date: Option<Located<Date>>,
        /// Runtime flags such as `nodejs_compat`.
        pub compatibility_flags: Vec<Located<String>>,
        /// `HOST/path*` patterns within the scope's own hosts.
        pub routes: Vec<Located<Route>>,
        /// Variables. Sensitive values become secret bindings.
        #[schemars(extend("type" = ["object", "array"]))]
        pub env: BTreeMap<String, Text> where EnvName,
        /// Binding names, each with a key of the scope's `buckets`.
        pub buckets: BTreeMap<String, Located<String>> where EnvName,
        /// Binding names, each with a key of the scope's `kv`.
        pub kv: BTreeMap<String, Located<String>> where EnvName,
    }

    pub struct Bucket {
        /// Where the bucket should be placed. Only a hint, used when it is created.
        pub location: Option<Located<BucketLocation>>,
    }

    pub struct KvNamespace {}
}

impl Rules for RateLimit {
    fn check_fields(fields: &mut Fields) {
        fields.exactly_one("path", "expression");
    }

    fn check_values(&mut self, cx: &mut Context) {
        let Some(path) = &mut self.path else { return };
        match UrlPath::parse(path.trim_end_matches('*')).filter(|prefix| !prefix.contains(['*', '?', '#'])) {
            Some(prefix) => path.value = prefix,
            None => cx.error(
                &path.span,
                "`path` is the start of a path, so it can have no query, and a `*` only at its end",
                "shorten it, or use an `expression`",
            ),
        }
    }
}

impl Rules for Access {
    fn check_fields(fields: &mut Fields) {
        fields.either("emails", "domains");
    }

    fn check_values(&mut self, cx: &mut Context) {
        for pattern in self.emails.iter().filter(|email| email.contains('*')) {
            let domain = pattern.rsplit('@').next().unwrap_or_default();
            cx.error(
                &pattern.span,
                "Access takes no `*` in an address",
                format!("write `domains: [{domain}]`"),
            );
        }
        if let Some(session) = self.session.as_ref().filter(|session| session.as_secs() > 730 * 60 * 60) {
            cx.error(&session.span, "an Access session lasts a month at most", "write `30d` or less");
        }
    }
}

impl Rules for Worker {
    fn check_values(&mut self, cx: &mut Context) {
        if let Err(error) = self.main.source() {
            cx.report(*error);
        }
        let mut bound: BTreeMap<_, _> = self.env.iter().map(|(name, value)| (name, &value.span)).collect();
        for (name, key) in self.buckets.iter().chain(&self.kv) {
            if let Some(first) = bound.insert(name, &key.span) {
                let error =
                    Diagnostic::error(format!("the Worker has two bindings named `{name}`")).at(&key.span);
                cx.report(
                    error.also(first, "the other one").hint("`env`, `buckets` and `kv` share their names"),
                );
            }
        }
    }
}

impl Rules for Bucket {}
impl Rules for KvNamespace {}
