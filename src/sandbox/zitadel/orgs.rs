//! Organizations and their domains.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::administrators::Resource;
use super::failure::{EXISTS, Failure, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::listing::{
    BY_ID, FILTER_METHOD, PAGINATION, QUERY, QUERY_METHOD, Row, Style, sorting, text_matches,
};
use super::metadata::Metadata;
use super::proto::Kind::{Choice, Enum, List, Message};
use super::proto::{EMPTY, Field, Kind, NAME, NAMES, may, must};
use super::{Call, DEFAULT_ORG, Method, ORG_ID, Stamp, USER_ID, Zitadel};
use crate::sandbox::ids::random_text;
use crate::sandbox::json::Read;

const DOMAIN: Field = must("domain", NAME);
const ADMINS: Field = may("admins", List(&Message(&[USER_ID, may("roles", NAMES)])));
const QUERIES: Kind = Choice(&[
    may("idQuery", BY_ID),
    may("nameQuery", Message(&[must("name", NAME), QUERY_METHOD])),
    may("domainQuery", Message(&[DOMAIN, QUERY_METHOD])),
    may("stateQuery", Message(&[must("state", Enum("ORGANIZATION_STATE_", "ACTIVE INACTIVE REMOVED"))])),
    may("defaultQuery", EMPTY),
]);
const COLUMNS: &str = "UNSPECIFIED NAME CREATION_DATE";

pub const METHODS: &[Method] = &[
    Method(
        "AddOrganization",
        &[must("name", NAME), may("organizationId", NAME), may("orgId", NAME), ADMINS],
        add,
    ),
    Method("UpdateOrganization", &[ORG_ID, must("name", NAME)], rename),
    Method("DeactivateOrganization", &[ORG_ID], |zitadel, call| set_state(zitadel, call, true)),
    Method("ActivateOrganization", &[ORG_ID], |zitadel, call| set_state(zitadel, call, false)),
    Method("DeleteOrganization", &[ORG_ID], delete),
    Method(
        "ListOrganizations",
        &[QUERY, sorting("ORGANIZATION_FIELD_NAME_", COLUMNS), may("queries", List(&QUERIES))],
        list,
    ),
    Method("AddOrganizationDomain", &[ORG_ID, DOMAIN], add_domain),
    Method("DeleteOrganizationDomain", &[ORG_ID, DOMAIN], delete_domain),
    Method(
        "ListOrganizationDomains",
        &[
            ORG_ID,
            PAGINATION,
            sorting("DOMAIN_FIELD_NAME_", COLUMNS),
            may("filters", List(&Choice(&[may("domainFilter", Message(&[DOMAIN, FILTER_METHOD]))]))),
        ],
        list_domains,
    ),
    Method(
        "GenerateOrganizationDomainValidation",
        &[ORG_ID, DOMAIN, must("type", Enum("DOMAIN_VALIDATION_TYPE_", "DNS HTTP"))],
        generate_challenge,
    ),
    Method("VerifyOrganizationDomain", &[ORG_ID, DOMAIN], verify_domain),
];

#[derive(Clone, Serialize, Deserialize)]
pub struct Org {
    pub name: String,
    pub stamp: Stamp,
    pub domains: BTreeMap<String, Domain>,
    /// `None` while the instance's is inherited.
    pub login_policy: Option<Value>,
    #[serde(default)]
    pub metadata: Metadata,
    #[serde(default)]
    pub is_inactive: bool,
    #[serde(default)]
    pub branding: super::branding::Branding,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Domain {
    stamp: Stamp,
    verified: bool,
    primary: bool,
    challenge: Option<Challenge>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Challenge {
    kind: String,
    token: String,
}

impl Org {
    pub fn new(name: &str, host: &str, stamp: Stamp) -> Self {
        let domain = Domain { stamp, verified: true, primary: true, challenge: None };
        let domains = [(generated_domain(name, host), domain)].into();
        Self {
            name: name.to_owned(),
            stamp,
            domains,
            login_policy: None,
            metadata: Metadata::default(),
            is_inactive: false,
            branding: Default::default(),
        }
    }

    fn state(&self) -> &'static str {
        if self.is_inactive { "ORGANIZATION_STATE_INACTIVE" } else { "ORGANIZATION_STATE_ACTIVE" }
    }

    pub fn primary_domain(&self) -> Option<&String> {
        self.domains.iter().find(|(_, domain)| domain.primary).map(|(name, _)| name)
    }

    fn domain(&mut self, name: &str, missing: &'static str) -> Outcome<&mut Domain> {
        self.domains.get_mut(name).ok_or_else(|| NOT_FOUND.with(missing, "Errors.Org.DomainNotOnOrg"))
    }

    pub fn set_primary(&mut self, name: &str) -> Outcome<()> {
        let domain = self.domain(name, "ORG-GDfA3")?;
        if !domain.verified {
            return Err(PRECONDITION.with("ORG-Ggd32", "Errors.Org.DomainNotVerified"));
        }
        if domain.primary {
            return Err(PRECONDITION.with("COMMAND-FfAKs", "Errors.Org.DomainAlreadyPrimary"));
        }
        self.domains.iter_mut().for_each(|(each, domain)| domain.primary = each == name);
        Ok(())
    }
}

fn generated_domain(name: &str, host: &str) -> String {
    let is_mark = |c: char| ('\u{300}'..='\u{36f}').contains(&c);
    let is_kept = |c: &char| c.is_alphabetic() || is_mark(*c) || c.is_ascii_digit() || *c == '-';
    let label: String = name.replace(' ', "-").chars().filter(is_kept).collect();
    let label = label.get(..label.floor_char_boundary(63)).unwrap_or_default();
    let label = label.strip_prefix('-').unwrap_or(label);
    format!("{}.{host}", label.strip_suffix('-').unwrap_or(label)).to_lowercase()
}

impl Zitadel {
    pub(super) fn org(&mut self, id: &str) -> Outcome<&mut Org> {
        self.orgs.get_mut(id).ok_or_else(|| NOT_FOUND.with("ORG-1MRds", "Errors.Org.NotFound"))
    }

    /// A missing parent is a failed precondition, not a 404.
    pub(super) fn parent_org(&mut self, id: &str) -> Outcome<&mut Org> {
        self.orgs.get_mut(id).ok_or_else(|| PRECONDITION.with("COMMAND-QXPGs", "Errors.Org.NotFound"))
    }

    pub(super) fn org_name(&self, id: &str) -> Option<&str> {
        self.orgs.get(id).map(|org| org.name.as_str())
    }

    /// A verified domain belongs to one org in the instance.
    pub(super) fn check_unclaimed(&self, domain: &str, by: &str) -> Outcome<()> {
        let holds = |org: &Org| org.domains.get(domain).is_some_and(|domain| domain.verified);
        if self.orgs.iter().any(|(id, org)| holds(org) && id != by) {
            return Err(Failure::taken("Errors.Org.Domain.AlreadyExists"));
        }
        Ok(())
    }

    fn check_org_name(&self, name: &str, id: &str) -> Outcome<()> {
        if name.is_empty() {
            return Err(INVALID.with("ORG-mruNY", "Errors.Invalid.Argument"));
        }
        if self.orgs.values().any(|org| org.name == name) {
            return Err(Failure::taken("Errors.Org.AlreadyExists"));
        }
        self.check_unclaimed(&generated_domain(name, &self.host), id)
    }

    /// Users of other orgs lose a login name that ends in a domain once it is verified.
    fn evict_users(&mut self, domain: &str, owner: &str) {
        let suffix = format!("@{domain}");
        for (id, user) in &mut self.users {
            if user.username.ends_with(&suffix) && user.org != owner {
                user.username = format!("{id}@temporary.{}", self.host);
            }
        }
    }
}

fn add(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id_field = if call.get("organizationId").is_some() { "organizationId" } else { "orgId" };
    let (name, chosen) = (call.text("name").trim(), zitadel.honoured(call.text(id_field)));
    if zitadel.orgs.contains_key(chosen) {
        return Err(EXISTS.with("ORG-laho2n", "Errors.Org.AlreadyExisting"));
    }
    zitadel.check_org_name(name, "")?;
    for admin in call.items("admins") {
        zitadel.parent_user(admin.text("userId"))?;
    }
    // The id of a deleted organization is answered with success, and nothing is created.
    let fresh = !zitadel.used_ids.contains(chosen);
    let (id, stamp) = (zitadel.take_id(chosen), zitadel.stamp(call.now));
    if fresh {
        zitadel.orgs.insert(id.clone(), Org::new(name, &zitadel.host, stamp));
        for admin in call.items("admins") {
            let roles = Some(admin.texts("roles")).filter(|roles| !roles.is_empty());
            let roles = roles.unwrap_or_else(|| vec!["ORG_OWNER".to_owned()]);
            zitadel.appoint(admin.text("userId"), Resource::Org(id.clone()), roles, stamp);
        }
    }
    Ok(json!({"organizationId": id, "details": stamp.details(&id)}))
}

fn rename(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, name, host) = (call.text("organizationId"), call.text("name").trim(), zitadel.host.clone());
    if zitadel.org(id)?.name == name {
        return Err(PRECONDITION.with("ORG-4VSdf", "Errors.Org.NotChanged"));
    }
    zitadel.check_org_name(name, id)?;
    let org = zitadel.org(id)?;
    if let Some(domain) = org.domains.remove(&generated_domain(&org.name, &host)) {
        org.domains.insert(generated_domain(name, &host), domain);
    }
    org.name = name.to_owned();
    call.changed()
}

fn set_state(zitadel: &mut Zitadel, call: &Call, is_inactive: bool) -> Outcome {
    let org = zitadel.org(call.text("organizationId"))?;
    match (org.is_inactive, is_inactive) {
        (true, true) => return Err(PRECONDITION.with("EVENT-Dbs2g", "Errors.Org.AlreadyDeactivated")),
        (false, false) => return Err(PRECONDITION.with("EVENT-bfnrh", "Errors.Org.AlreadyActive")),
        _ => org.is_inactive = is_inactive,
    }
    call.changed()
}

fn delete(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id = call.text("organizationId");
    if id == DEFAULT_ORG {
        return Err(PRECONDITION.with("COMMA-wG9p1", "Errors.Org.DefaultOrgNotDeletable"));
    }
    if zitadel.orgs.remove(id).is_none() {
        return call.deleted(false);
    }
    let users: Vec<_> = zitadel.users.extract_if(.., |_, user| user.org == id).collect();
    users.iter().for_each(|(user, _)| zitadel.forget_user(user));
    let projects: Vec<_> = zitadel.projects.extract_if(.., |_, project| project.org == id).collect();
    projects.iter().for_each(|(project, _)| zitadel.forget_project(project));
    for project in zitadel.projects.values_mut() {
        project.grants.remove(id);
    }
    zitadel.providers.retain(|_, provider| provider.org != id);
    zitadel.authorizations.retain(|_, authorization| authorization.org != id);
    zitadel.administrators.retain(|administrator| administrator.resource.org() != Some(id));
    call.deleted(true)
}

fn list(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    zitadel.list(
        call,
        Style::Old,
        zitadel.orgs.iter().map(|(id, org)| Row { id, name: &org.name, stamp: &org.stamp, item: org }),
        |row, name, by| match name {
            "idQuery" => by.text("id") == row.id,
            "nameQuery" => text_matches(by, "name", row.name),
            "domainQuery" => {
                row.item.domains.iter().any(|(name, domain)| domain.verified && text_matches(by, "domain", name))
            }
            "stateQuery" => by.text("state") == row.item.state(),
            _ => row.id == DEFAULT_ORG,
        },
        |row| {
            json!({"id": row.id, "name": row.name, "primaryDomain": row.item.primary_domain(), "state": row.item.state(),
                   "details": row.stamp.details(row.id)})
        },
    )
}

fn add_domain(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, name) = (call.text("organizationId"), call.text("domain"));
    if zitadel.parent_org(id)?.domains.contains_key(name) {
        return Err(EXISTS.with("V2-e1wse", "Errors.Already.Exists"));
    }
    let verified = !zitadel.knobs.require_domain_verification;
    if verified {
        zitadel.check_unclaimed(name, id)?;
        zitadel.evict_users(name, id);
    }
    let domain = Domain { stamp: zitadel.stamp(call.now), verified, ..Domain::default() };
    zitadel.org(id)?.domains.insert(name.to_owned(), domain);
    call.created()
}

fn delete_domain(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let org = zitadel.org(call.text("organizationId"))?;
    if org.domain(call.text("domain"), "ORG-GDfA3")?.primary {
        return Err(PRECONDITION.with("ORG-Sjdi3", "Errors.Org.PrimaryDomainNotDeletable"));
    }
    org.domains.remove(call.text("domain"));
    call.deleted(true)
}

fn list_domains(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let id = call.text("organizationId");
    let domains = zitadel.orgs.get(id).into_iter().flat_map(|org| &org.domains);
    zitadel.list(
        call,
        Style::New("domains"),
        domains.map(|(name, item)| Row { id, name, stamp: &item.stamp, item }),
        |row, _, by| text_matches(by, "domain", row.name),
        |Row { name, item, .. }| {
            json!({"organizationId": id, "domain": name, "isVerified": item.verified, "isPrimary": item.primary,
                   "validationType": item.challenge.as_ref().map(|challenge| &challenge.kind)})
        },
    )
}

fn unverified<'a>(zitadel: &'a mut Zitadel, call: &Call) -> Outcome<&'a mut Domain> {
    let domain = zitadel.org(call.text("organizationId"))?.domain(call.text("domain"), "ORG-Sjdi3")?;
    if domain.verified {
        return Err(PRECONDITION.with("ORG-HGw21", "Errors.Org.DomainAlreadyVerified"));
    }
    Ok(domain)
}

fn generate_challenge(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (name, kind, token) = (call.text("domain"), call.text("type").to_owned(), random_text(32));
    let url = if kind.ends_with("DNS") {
        format!("_zitadel-challenge.{name}")
    } else {
        format!("https://{name}/.well-known/zitadel-challenge/{token}.txt")
    };
    let reply = json!({"token": token, "url": url});
    unverified(zitadel, call)?.challenge = Some(Challenge { kind, token });
    Ok(reply)
}

fn verify_domain(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, name) = (call.text("organizationId"), call.text("domain"));
    let Some(challenge) = &unverified(zitadel, call)?.challenge else {
        return Err(PRECONDITION.with("ORG-SFBB3", "Errors.Org.DomainVerificationMissing"));
    };
    if !challenge.kind.ends_with("DNS") {
        return Err(NOT_FOUND.with("ORG-F4zhw", "Errors.Org.DomainVerificationHTTPNotFound"));
    }
    let records = (call.txt)(&format!("_zitadel-challenge.{name}"));
    if records.is_empty() {
        return Err(NOT_FOUND.with("ORG-G241f", "Errors.Org.DomainVerificationTXTNotFound"));
    }
    if !records.contains(&challenge.token) {
        return Err(NOT_FOUND.with("ORG-G28if", "Errors.Org.DomainVerificationTXTNoMatch"));
    }
    zitadel.check_unclaimed(name, id)?;
    zitadel.evict_users(name, id);
    unverified(zitadel, call)?.verified = true;
    call.changed()
}
