//! The instance, its domains, its domain settings and its features.

use serde_json::{Value, json};

use super::failure::{DENIED, Failure, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{PAGINATION, QUERY_METHOD, Row, Style, sorting, text_matches};
use super::proto::Kind::{Bool, Choice, List, Message, Text};
use super::proto::{Field, Kind, NAME, SHORT, either, may, must};
use super::{Call, INSTANCE_ID, Method, Stamp, Zitadel};
use crate::sandbox::json::Read;

const HOST: Kind = Text(1, 253);
const INSTANCE: Field = may("instanceId", SHORT);
const TRUSTED: &[Field] = &[INSTANCE, must("trustedDomain", HOST)];
const CUSTOM: &[Field] = &[must("instanceId", NAME), must("customDomain", HOST)];
const FILTERS: Field =
    may("filters", List(&Choice(&[may("domainFilter", Message(&[must("domain", HOST), QUERY_METHOD]))])));
const COLUMNS: &str = "UNSPECIFIED DOMAIN CREATION_DATE";

pub const METHODS: &[Method] = &[
    Method("GetInstance", &[INSTANCE], get),
    Method("AddTrustedDomain", TRUSTED, add_trusted),
    Method("RemoveTrustedDomain", TRUSTED, remove_trusted),
    Method(
        "ListTrustedDomains",
        &[INSTANCE, PAGINATION, sorting("TRUSTED_DOMAIN_FIELD_NAME_", COLUMNS), FILTERS],
        list_trusted,
    ),
    Method("AddCustomDomain", CUSTOM, add_custom),
    Method("RemoveCustomDomain", CUSTOM, remove_custom),
    Method(
        "ListCustomDomains",
        &[INSTANCE, PAGINATION, sorting("DOMAIN_FIELD_NAME_", COLUMNS), FILTERS],
        list_custom,
    ),
];

pub const CONTEXT: super::Field = may("ctx", Message(&[either("orgId", NAME), either("instance", Bool)]));

pub const SETTINGS: &[Method] = &[Method("GetDomainSettings", &[CONTEXT], |zitadel, _| {
    Ok(json!({"details": Stamp::default().details(INSTANCE_ID), "settings": {
        "requireOrgDomainVerification": zitadel.knobs.require_domain_verification,
        "resourceOwnerType": "RESOURCE_OWNER_TYPE_INSTANCE",
    }}))
})];

pub const FEATURES: &[Method] = &[Method(
    "GetInstanceFeatures",
    &[may("inheritance", Bool)],
    |zitadel, call| {
        // The setting comes from the system level, so it shows only when inherited values are asked for.
        let login = json!({"required": zitadel.knobs.login_v2_required, "source": "SOURCE_SYSTEM"});
        Ok(
            json!({"details": Stamp::default().details(INSTANCE_ID), "loginV2": call.flag("inheritance").then_some(login)}),
        )
    },
)];

fn denied() -> Failure {
    DENIED.with("AUTH-5mWD2", "No matching permissions found")
}

/// Naming an instance, even the caller's own, takes the rights of a system user.
fn check_instance(zitadel: &Zitadel, call: &Call) -> Outcome<()> {
    match call.text("instanceId") {
        "" => Ok(()),
        _ if !zitadel.knobs.system_user => Err(denied()),
        INSTANCE_ID => Ok(()),
        _ => Err(NOT_FOUND.plain("Errors.Instance.NotFound")),
    }
}

fn bare_host(text: &str) -> Outcome<String> {
    if !text.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-') {
        return Err(INVALID.with("COMMA-S3v3w", "Errors.Instance.Domain.InvalidCharacter"));
    }
    Ok(text.to_owned())
}

fn row<'a>((name, stamp): (&'a String, &'a Stamp)) -> Row<'a, ()> {
    Row { id: name, name, stamp, item: () }
}

impl Zitadel {
    fn routed_domains(&self) -> impl Iterator<Item = Row<'_, ()>> {
        const FIRST: &Stamp = &Stamp { sequence: 0, at: jiff::Timestamp::UNIX_EPOCH };
        std::iter::once((&self.host, FIRST)).chain(&self.custom_domains).map(row)
    }

    fn show_routed(&self, row: &Row<()>) -> Value {
        let own = row.name == self.host;
        json!({"instanceId": INSTANCE_ID, "domain": row.name, "primary": own, "generated": own, "creationDate": row.stamp.at})
    }
}

fn get(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    if zitadel.knobs.weak_token {
        return Err(denied());
    }
    let domains: Vec<_> = zitadel.routed_domains().map(|row| zitadel.show_routed(&row)).collect();
    Ok(json!({"instance": {"id": INSTANCE_ID, "name": "ZITADEL", "state": "STATE_RUNNING",
        "version": zitadel.knobs.version.as_deref().unwrap_or("v4.13.0"), "customDomains": domains}}))
}

fn add_trusted(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    let (domain, stamp) = (bare_host(call.text("trustedDomain"))?, zitadel.stamp(call.now));
    if zitadel.trusted_domains.contains_key(&domain) {
        return Err(PRECONDITION.with("COMMA-hg42a", "Errors.Instance.Domain.AlreadyExists"));
    }
    zitadel.trusted_domains.insert(domain, stamp);
    call.created()
}

fn remove_trusted(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    let removed = zitadel.trusted_domains.remove(call.text("trustedDomain"));
    removed.ok_or_else(|| NOT_FOUND.with("COMMA-de3z9", "Errors.Instance.Domain.NotFound"))?;
    call.deleted(true)
}

fn list_trusted(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    zitadel.list(
        call,
        Style::New("trustedDomain"),
        zitadel.trusted_domains.iter().map(row),
        |row, _, by| text_matches(by, "domain", row.name),
        |row| json!({"instanceId": INSTANCE_ID, "domain": row.name, "creationDate": row.stamp.at}),
    )
}

fn add_custom(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    let (domain, stamp) = (bare_host(call.text("customDomain"))?, zitadel.stamp(call.now));
    if zitadel.routed_domains().any(|row| row.name == domain) {
        return Err(Failure::taken("Errors.Instance.Domain.AlreadyExists"));
    }
    zitadel.custom_domains.insert(domain, stamp);
    call.created()
}

fn remove_custom(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    if call.text("customDomain") == zitadel.host {
        return Err(PRECONDITION.with("INSTANCE-9hn3n", "Errors.Instance.Domain.GeneratedNotRemovable"));
    }
    let removed = zitadel.custom_domains.remove(call.text("customDomain"));
    removed.ok_or_else(|| NOT_FOUND.with("INSTANCE-8ls9f", "Errors.Instance.Domain.NotFound"))?;
    call.deleted(true)
}

fn list_custom(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    check_instance(zitadel, call)?;
    zitadel.list(
        call,
        Style::New("domains"),
        zitadel.routed_domains(),
        |row, _, by| text_matches(by, "domain", row.name),
        |row| zitadel.show_routed(row),
    )
}
