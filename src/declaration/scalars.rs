//! Numbers, durations, and strings of a checked form.

use std::net::IpAddr;
use std::time::Duration;

use super::decode::Scalar;
use super::hosts::hostname;
use crate::model::is_dns_label;

impl Scalar for String {
    const WANTED: &'static str = "text that is not empty";

    fn parse(text: &str) -> Option<Self> {
        (!text.trim().is_empty()).then(|| text.to_owned())
    }
}

impl Scalar for bool {
    const WANTED: &'static str = "`true` or `false`";
    const JSON_TYPES: &'static [&'static str] = &["boolean"];

    fn parse(text: &str) -> Option<Self> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Some(true),
            "false" | "no" | "off" => Some(false),
            _ => None,
        }
    }
}

macro_rules! whole_numbers {
    ($($type:ty),*) => {$(
        impl Scalar for $type {
            const WANTED: &'static str = "a whole number";
            const JSON_TYPES: &'static [&'static str] = &["integer"];

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}
whole_numbers!(u8, u16, u32);

impl Scalar for IpAddr {
    const WANTED: &'static str = "an IPv4 or IPv6 address";

    fn parse(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

impl Scalar for Duration {
    const WANTED: &'static str =
        "a duration such as `10s`, `5m`, `1h30m` or `30d`, from a second to 100 years";
    const JSON_TYPES: &'static [&'static str] = &["string"];

    fn parse(text: &str) -> Option<Self> {
        const CENTURY: u64 = 36_525 * 86_400;
        duration(text).filter(|time| time.subsec_nanos() == 0 && (1..=CENTURY).contains(&time.as_secs()))
    }
}

/// A duration in a file or on the command line: `90s`, `1h30m`, `2 days` or `PT5M`, in any letter case.
pub fn duration(text: &str) -> Option<Duration> {
    let span: jiff::Span = text.trim().to_ascii_lowercase().parse().ok()?;
    Duration::try_from(span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?).ok()
}

/// Declares strings that a function checks and normalises.
macro_rules! strings {
    ($($(#[$meta:meta])* $name:ident: $wanted:literal = $parse:expr;)*) => {$(
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(String);

        impl Scalar for $name {
            const WANTED: &'static str = $wanted;

            fn parse(text: &str) -> Option<Self> {
                let parse: fn(&str) -> Option<String> = $parse;
                parse(text).map(Self)
            }
        }

        impl std::ops::Deref for $name {
            type Target = String;

            fn deref(&self) -> &String {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&self.0)
            }
        }
    )*};
}

strings! {
    Label: "a DNS label: up to 63 lower-case letters, digits and inner hyphens"
        = |text| keep(text, is_dns_label(text));
    /// A key that a reference can name.
    Name: "made of letters, digits, `_` and `-`" = |text| keep(text, made_of(text, "_-"));
    EnvName: "a variable name: letters, digits and `_`, not starting with a digit"
        = |text| keep(text, made_of(text, "_") && !text.starts_with(|c: char| c.is_ascii_digit()));
    HeaderName: "the name of an HTTP header" = |text| keep(text, made_of(text, "!#$%&'*+-.^_`|~"));
    /// In lower case and Punycode, without a trailing dot.
    Hostname: "a domain name such as `acme.example`" = |text| hostname(text).filter(|name| name.contains('.'));
    /// In lower case.
    Email: "an email address" = email;
    /// Without a trailing slash.
    BaseUrl: "an `http://` or `https://` URL with no password, query or fragment" = base_url;
    UrlPath: "a path that starts with `/` and has no spaces" = |text| keep(text, is_url_path(text));
    MountPath: "an absolute path in the container, such as `/data`"
        = |text| keep(text, text.starts_with('/') && !text.contains(|c: char| c == ':' || c.is_control()));
    Pointer: "a JSON pointer such as `/data/id`, or `\"\"` for the whole reply" = pointer;
    Schedule: "five cron fields such as `0 2 * * *`, or `hourly`, `daily`, `weekly`, `monthly` or `yearly`"
        = schedule;
    Date: "a date such as `2026-07-01`"
        = |text| keep(text, text.parse::<jiff::civil::Date>().is_ok_and(|date| date.to_string() == text));
    /// In Docker's spelling: a number and perhaps one of `b`, `k`, `m` and `g`.
    Memory: "an amount of memory with its unit, such as `512m` or `2g`, and at least `6m`" = memory;
    Cpus: "a number of CPUs such as `0.5` or `2`" = |text| keep(text, is_decimal(text));
    CloudflareAccount: "32 hexadecimal digits" = |text| hex(text, 32);
    AwsAccount: "12 digits" = |text| keep(text, text.len() == 12 && text.bytes().all(|b| b.is_ascii_digit()));
    Region: "a region such as `eu-west-1`" = region;
    /// Other S3 services have regions such as `auto`.
    S3Region: "a region such as `eu-west-1`"
        = |text| Some(text.to_ascii_lowercase()).filter(|region| is_dns_label(region));
    StackName: "up to 128 letters, digits and hyphens, starting with a letter" = |text| {
        keep(text, made_of(text, "-") && text.len() <= 128 && text.starts_with(|c: char| c.is_ascii_alphabetic()))
    };
    ImageDigest: "`sha256:` and 64 hexadecimal digits"
        = |text| Some(format!("sha256:{}", hex(text.strip_prefix("sha256:")?, 64)?));
}

impl BaseUrl {
    pub fn host(&self) -> String {
        let url = url::Url::parse(self).ok();
        url.as_ref().and_then(url::Url::host_str).unwrap_or_default().to_owned()
    }
}

fn keep(text: &str, valid: bool) -> Option<String> {
    valid.then(|| text.to_owned())
}

fn made_of(text: &str, punctuation: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

fn hex(text: &str, digits: usize) -> Option<String> {
    (text.len() == digits && text.bytes().all(|b| b.is_ascii_hexdigit())).then(|| text.to_ascii_lowercase())
}

fn is_decimal(text: &str) -> bool {
    text.bytes().all(|b| b.is_ascii_digit() || b == b'.') && text.parse::<f64>().is_ok()
}

pub fn is_url_path(text: &str) -> bool {
    text.starts_with('/') && !text.contains(|c: char| c.is_whitespace() || c.is_control())
}

fn region(text: &str) -> Option<String> {
    let region = text.to_ascii_lowercase();
    let (place, number) = region.rsplit_once('-')?;
    let is_word = |word: &str| word.len() > 1 && word.bytes().all(|b| b.is_ascii_lowercase());
    let is_sound = place.contains('-') && place.split('-').all(is_word) && number.parse::<u8>().is_ok();
    is_sound.then_some(region)
}

fn email(text: &str) -> Option<String> {
    let (user, domain) = text.trim().split_once('@')?;
    let domain = Hostname::parse(domain)?;
    let valid = !user.is_empty() && !user.contains(|c: char| c.is_whitespace() || c.is_control());
    valid.then(|| format!("{}@{domain}", user.to_lowercase()))
}

fn base_url(text: &str) -> Option<String> {
    let mut url = url::Url::parse(text).ok()?;
    let host = url.host_str()?.trim_end_matches('.').to_owned();
    url.set_host(Some(&host)).ok()?;
    let bare = url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    keep(url.as_str().trim_end_matches('/'), bare && matches!(url.scheme(), "http" | "https"))
}

fn pointer(text: &str) -> Option<String> {
    let escapes = text.split('~').skip(1).all(|after| after.starts_with(['0', '1']));
    keep(text, escapes && (text.is_empty() || text.starts_with('/')))
}

fn memory(text: &str) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let amount = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text.strip_prefix(amount)? {
        unit @ ("" | "b") => unit,
        "k" | "kb" | "ki" | "kib" => "k",
        "m" | "mb" | "mi" | "mib" => "m",
        "g" | "gb" | "gi" | "gib" => "g",
        _ => return None,
    };
    // Docker starts no container with less.
    let shift = ["", "k", "m", "g"].iter().position(|each| *each == unit).unwrap_or(0);
    let bytes = amount.trim().parse::<f64>().ok()? * f64::from(1 << (10 * shift));
    (is_decimal(amount.trim()) && (bytes == 0.0 || bytes >= f64::from(6 << 20)))
        .then(|| format!("{}{unit}", amount.trim()))
}

fn schedule(text: &str) -> Option<String> {
    const WORDS: [&str; 5] = ["hourly", "daily", "weekly", "monthly", "yearly"];
    const MONTHS: &[&str] =
        &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
    const DAYS: &[&str] = &["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
    const FIELDS: [(usize, usize, &[&str]); 5] =
        [(0, 59, &[]), (0, 23, &[]), (1, 31, &[]), (1, 12, MONTHS), (0, 7, DAYS)];
    let word = text.trim().to_ascii_lowercase();
    if word == "every_minute" || WORDS.contains(&word.strip_prefix('@').unwrap_or(&word)) {
        return Some(word);
    }
    let fields: Vec<&str> = text.split_whitespace().collect();
    let valid = fields.len() == FIELDS.len()
        && fields
            .iter()
            .zip(FIELDS)
            .all(|(field, rule)| field.split(',').all(|term| is_cron_term(term, rule)));
    valid.then(|| fields.join(" "))
}

fn is_cron_term(term: &str, (first, last, names): (usize, usize, &[&str])) -> bool {
    let value = |text: &str| {
        let named = names.iter().position(|name| name.eq_ignore_ascii_case(text)).map(|index| index + first);
        named.or_else(|| text.parse().ok()).filter(|value| (first..=last).contains(value))
    };
    let (range, step) = term.split_once('/').unwrap_or((term, "1"));
    let (from, to) = range.split_once('-').unwrap_or((range, range));
    step.parse::<usize>().is_ok_and(|step| step > 0)
        && (range == "*" || value(from).zip(value(to)).is_some_and(|(from, to)| from <= to || to == 0))
}
