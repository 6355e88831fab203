//! The `zone` section: settings of a scope's own zone.

use super::zone::in_zone;
use super::{IN_ZONE, InZone};
use crate::declaration::prelude::*;
use crate::kinds::expand::Cx;
use crate::model::{Address, Block, Docs, End, Resource, Writes, kind};

choices! {
    pub enum Encryption: "a mode of encryption" { Off = "off", Flexible = "flexible", Full = "full", Strict = "strict" }
    pub enum Tls: "a version of TLS" { One = "1.0" | "1", OneOne = "1.1", OneTwo = "1.2", OneThree = "1.3" }
}

records! {
    pub struct ZoneSettings with span {
        /// How Cloudflare connects to an origin: `strict`, `full`, `flexible` or `off`.
        pub ssl: Option<Located<Encryption>>,
        /// The oldest version of TLS that a visitor may use, such as `"1.2"`.
        pub min_tls: Option<Located<Tls>>,
        /// Whether Cloudflare redirects each `http://` request to `https://`.
        pub always_https: Option<bool>,
        /// How long browsers are to insist on HTTPS, such as `180d`, or `false`.
        pub hsts: Option<Located<Hsts>>,
    }
}

impl Rules for ZoneSettings {}

/// In seconds, unless it is off.
#[derive(Clone, Copy, Debug)]
pub struct Hsts(Option<u64>);

impl Scalar for Hsts {
    const WANTED: &'static str = "a duration of at most `365d`, `0s` to make browsers forget it, or `false`";

    fn parse(text: &str) -> Option<Self> {
        if bool::parse(text) == Some(false) {
            return Some(Self(None));
        }
        duration(text).map(|age| age.as_secs()).filter(|age| *age <= 365 * 86_400).map(|age| Self(Some(age)))
    }
}

kind! {
    pub const ZONE_SETTING: ZoneSettingKind = "cloudflare.zone_setting" {
        docs: Docs {
            summary: "One field of `zone`",
            example: "acme.example/min_tls",
            permissions: "Zone Settings Write",
        },
        end: End::Kept("a zone always has some value for it"),
        writes: Writes::UNIQUE,
    }
    shares IN_ZONE: InZone {
        zone => [Locates],
    }
    fields {
        /// Its name in the files.
        setting: String => [Locates],
        /// `on` or `off` for a switch, and a number of seconds as in `3600s` for `hsts`.
        value: String,
    }
}

pub fn resources(cx: &mut Cx<'_, '_>, zone: &Address) {
    let Some(declared) = &cx.scope.zone else { return };
    if zone.scope != cx.scope.name {
        let message = format!("this would change all of the zone {}, which is `{}`'s", zone.name, zone.scope);
        let error = Block::new(message, format!("set `zone` in `{}`", zone.scope));
        let setting = Resource::new(cx.address(&ZONE_SETTING, "shared"), "zone", &declared.span);
        return cx.add(in_zone(setting, zone).blocked(ZONE_SETTING.setting, error));
    }
    let hsts = |age: &Located<Hsts>| age.0.map_or("off".to_owned(), |seconds| format!("{seconds}s"));
    let settings = [
        ("ssl", declared.ssl.as_ref().map(ToString::to_string)),
        ("min_tls", declared.min_tls.as_ref().map(ToString::to_string)),
        ("always_https", declared.always_https.map(|is_on| if is_on { "on" } else { "off" }.to_owned())),
        ("hsts", declared.hsts.as_ref().map(hsts)),
    ];
    for (name, value) in settings.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        let address = cx.address(&ZONE_SETTING, format!("{}/{name}", zone.name));
        let setting = Resource::new(address, format!("zone.{name}"), &declared.span)
            .field(ZONE_SETTING.setting, name)
            .field(ZONE_SETTING.value, value);
        cx.add(in_zone(setting, zone));
    }
}
