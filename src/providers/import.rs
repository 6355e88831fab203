//! `import`: what each vendor's reading adds to an org file that is still to be written.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Map, Value as Json};

use super::{Settings, aws, cloudflare, coolify, zitadel};
use crate::kinds::aws::InAccount;
use crate::kinds::cloudflare::CUSTOM_HOSTNAME;
use crate::model::{Address, Description, Error, Mark, Owner, Probe, SCOPE, ScopeKind, ScopeName, Values};

/// What to read, and what the platform's file already says.
pub struct Survey {
    pub platform: String,
    pub slug: ScopeName,
    pub zone: Option<String>,
    pub coolify_project: Option<String>,
    pub zitadel_org: Option<String>,
    pub stacks: Vec<String>,
    pub platform_domain: Option<String>,
    pub default_server: Option<String>,
    /// The `region`, `role` and `account` that an org inherits.
    pub aws: Values<InAccount>,
}

#[derive(Default)]
pub struct Draft {
    /// The org file.
    pub org: Map<String, Json>,
    /// Other files, by their path in the project.
    pub files: BTreeMap<String, String>,
    /// What the file does not express, or what adopting it will change.
    pub notes: Vec<String>,
    /// The hosts whose DNS records follow from `hosts`.
    pub(super) hosts: BTreeSet<String>,
    /// The ids of the customers' hostnames that the platform's zone serves, by name.
    pub(super) custom_hosts: BTreeMap<String, String>,
}

impl Survey {
    /// Sends only reads.
    pub async fn draft(&self, settings: &Settings) -> Result<Draft, Error> {
        let mut draft = Draft::default();
        if let Some(project) = &self.coolify_project {
            let has_token = settings.cloudflare_account.is_some()
                && settings.credential("CLOUDFLARE_API_TOKEN").is_some();
            if let Some(domain) = self.platform_domain.as_ref().filter(|_| has_token) {
                draft.custom_hosts = cloudflare::import::custom_hostnames(settings, domain).await?;
            }
            coolify::import::read(settings, self, project, &mut draft).await?;
            draft.custom_hosts.retain(|host, _| draft.hosts.contains(host));
            draft.put(&["custom_hosts"], Json::from_iter(draft.custom_hosts.keys().cloned()));
            for (host, id) in std::mem::take(&mut draft.custom_hosts) {
                draft.adopt(&CUSTOM_HOSTNAME, &host, &id);
            }
        }
        if let Some(zone) = &self.zone {
            draft.put(&["domain"], zone.as_str());
            if settings.cloudflare_account.is_some() {
                cloudflare::import::read(settings, self, zone, &mut draft).await?;
            } else {
                draft.note(format!("the records of {zone}: the platform has no `cloudflare` section"));
            }
        }
        if let Some(org) = &self.zitadel_org {
            zitadel::import::read(settings, self, org, &mut draft).await?;
        }
        if !self.stacks.is_empty() {
            Box::pin(aws::import::read(settings, self, &mut draft)).await?;
        }
        Ok(draft)
    }

    /// A probe for no object in particular, so that a driver describes one as it is.
    pub(super) fn probe<K: Owner>(&self, fields: Values<K>) -> Probe<K> {
        let address = Address::new(&self.slug, &SCOPE, self.slug.as_str());
        Probe {
            mark: Mark::new(&self.platform, &address, None),
            address,
            fields,
            record: None,
            declared: true,
        }
    }

    /// Whether the text bears the mark of another org or platform.
    pub(super) fn is_anothers(&self, text: Option<&str>) -> bool {
        text.is_some_and(|text| {
            Mark::owner_in(text).is_some() && !self.probe(Values::<ScopeKind>::new()).mark.is_sibling(text)
        })
    }

    /// A remote name as a DNS label, without the prefix that orgform would give it, and not yet `taken`.
    pub(super) fn key(&self, name: &str, taken: impl Fn(&str) -> bool) -> String {
        let lower = name.to_lowercase();
        let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
        let label = words.collect::<Vec<_>>().join("-");
        let prefixes = [format!("{}-{}-", self.platform, self.slug), format!("{}-", self.slug)];
        let short = prefixes.iter().find_map(|prefix| label.strip_prefix(prefix)).unwrap_or(&label);
        let short = format!("{short:.40}");
        let base = if short.is_empty() { "main" } else { short.trim_end_matches('-') };
        let numbered = (2..).map(|number| format!("{base}-{number}"));
        std::iter::once(base.to_owned()).chain(numbered).find(|key| !taken(key)).unwrap_or_default()
    }

    /// The host as the org's file would write it, if it can.
    pub(super) fn host(&self, host: &str) -> Option<String> {
        if let Some(zone) = &self.zone {
            return relative(host, zone).map(|name| if name.contains('.') { host } else { name }.to_owned());
        }
        match relative(host, self.platform_domain.as_ref()?)?.strip_prefix(self.slug.as_str())? {
            "" => Some("@".to_owned()),
            rest => rest.strip_prefix('-').filter(|label| !label.contains('.')).map(str::to_owned),
        }
    }
}

/// `@`, or the labels in front of the domain.
pub(super) fn relative<'a>(name: &'a str, domain: &str) -> Option<&'a str> {
    if name == domain { Some("@") } else { name.strip_suffix(domain)?.strip_suffix('.') }
}

impl Draft {
    pub(super) fn put(&mut self, path: &[&str], value: impl Into<Json>) {
        put(&mut self.org, path, value);
    }

    pub(super) fn has(&self, path: &[&str]) -> bool {
        let Some((first, rest)) = path.split_first() else { return true };
        rest.iter().fold(self.org.get(*first), |found, name| found?.get(name)).is_some()
    }

    /// Says which live object a resource is, since it does not bear the name that orgform looks for.
    pub(super) fn adopt(&mut self, kind: &Description, name: &str, id: &str) {
        self.put(&["adopt", &format!("{}/{name}", kind.name)], id);
    }

    pub(super) fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }
}

/// Sets a value below a map, unless it is null or an empty list.
pub(super) fn put(map: &mut Map<String, Json>, path: &[&str], value: impl Into<Json>) {
    let value = value.into();
    match path {
        _ if value.is_null() || value.as_array().is_some_and(Vec::is_empty) => {}
        [] => {}
        [last] => drop(map.insert((*last).to_owned(), value)),
        [first, rest @ ..] => {
            if let Json::Object(inner) = map.entry(*first).or_insert_with(|| Map::new().into()) {
                put(inner, rest, value);
            }
        }
    }
}

/// Text that a declaration reads back as it is, and not as a reference.
pub(super) fn literal(text: &str) -> String {
    text.replace("${", "$${")
}

type Pattern = LazyLock<Result<Regex, regex::Error>>;

/// Whether a variable or a parameter of this name is likely to hold a secret.
pub(super) fn names_secret(name: &str) -> bool {
    static NAME: Pattern = LazyLock::new(|| {
        Regex::new(r"(?i)pass|pwd|secret|token|credential|salt|key$|key_|(^|_)(pin|pw|otp|code)($|_)")
    });
    NAME.as_ref().map_or(true, |pattern| pattern.is_match(name))
}

/// Whether free text, such as a command, seems to carry a secret: a login in a URL, a value after a
/// word like `password`, or a long run of letters and digits.
pub(super) fn shows_secret(text: &str) -> bool {
    static TELLING: Pattern = LazyLock::new(|| {
        Regex::new(
            r#"(?i)://[^/\s]*@|(pass(word|wd)?|secret|token|key|bearer|basic)["']?(\s*[=:]\s*|\s+)["']?[^\s$"'-]|\s(-u|--user)[ =]\S+:\S"#,
        )
    });
    let is_random = |word: &str| {
        word.len() >= 20 && word.contains(|c: char| c.is_ascii_digit()) && word.contains(char::is_alphabetic)
    };
    TELLING.as_ref().map_or(true, |pattern| pattern.is_match(text))
        || text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random)
}

/// Whether a variable is plainly no secret: a switch, a small number, a well-known word or a bare origin.
pub(super) fn is_plain(name: &str, value: &str) -> bool {
    static PLAIN: Pattern = LazyLock::new(|| {
        Regex::new(
            r"(?x)^( (?i: true|false|yes|no|on|off | prod|production|staging|dev|development|test
                   | trace|debug|info|warn|warning|error | json|utc|localhost )
                   | [0-9]{1,5} | 0\.0\.0\.0 | 127\.0\.0\.1 | https?://[a-z0-9.-]+(:[0-9]+)?/? )$",
        )
    });
    !names_secret(name) && !shows_secret(value) && PLAIN.as_ref().is_ok_and(|pattern| pattern.is_match(value))
}
