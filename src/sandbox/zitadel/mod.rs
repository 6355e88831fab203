//! ZITADEL v4: the v2 services over Connect JSON, the v1 calls that have no
//! successor, and the OpenID Connect endpoints.

mod administrators;
mod applications;
mod authorizations;
mod branding;
mod control;
mod credentials;
mod failure;
mod grants;
mod instance;
mod listing;
mod mail;
mod management;
mod metadata;
mod oauth;
mod orgs;
mod projects;
mod proto;
mod providers;
mod rights;
mod sign_in;
mod users;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::failure::{Code, INVALID, NOT_FOUND, Outcome, UNAUTHENTICATED, UNIMPLEMENTED};
use self::proto::{Field, NAME, must};
use super::exchange::{Context, Reply, Request};
use super::seed::Seed;

const INSTANCE_ID: &str = "300000000000000001";
const DEFAULT_ORG: &str = "300000000000000002";
const OWN_PROJECT: &str = "300000000000000003";
const ADMIN: &str = "/admin/v1/email";
const FIRST_ID: u64 = 310_000_000_000_000_000;

const ORG_ID: Field = must("organizationId", NAME);
const PROJECT_ID: Field = must("projectId", NAME);
const USER_ID: Field = must("userId", NAME);

/// One instance.
#[derive(Clone, Serialize, Deserialize)]
pub struct Zitadel {
    host: String,
    knobs: control::Knobs,
    sequence: u64,
    /// Every id ever given out. None is free again after a delete.
    used_ids: BTreeSet<String>,
    orgs: BTreeMap<String, orgs::Org>,
    projects: BTreeMap<String, projects::Project>,
    applications: BTreeMap<String, applications::Application>,
    users: BTreeMap<String, users::User>,
    authorizations: BTreeMap<String, authorizations::Authorization>,
    administrators: Vec<administrators::Administrator>,
    trusted_domains: BTreeMap<String, Stamp>,
    custom_domains: BTreeMap<String, Stamp>,
    #[serde(default)]
    sign_ins: sign_in::SignIns,
    #[serde(default)]
    mail: mail::Mail,
    #[serde(default)]
    providers: BTreeMap<String, providers::Provider>,
}

impl Default for Zitadel {
    fn default() -> Self {
        let host = "zitadel.localhost";
        let org = orgs::Org::new("ZITADEL", host, Stamp::default());
        let project = projects::Project::new(DEFAULT_ORG, "ZITADEL", json!({}), Stamp::default());
        Self {
            host: host.to_owned(),
            knobs: control::Knobs::default(),
            sequence: 0,
            used_ids: [INSTANCE_ID, DEFAULT_ORG, OWN_PROJECT].map(str::to_owned).into(),
            orgs: [(DEFAULT_ORG.to_owned(), org)].into(),
            projects: [(OWN_PROJECT.to_owned(), project)].into(),
            applications: BTreeMap::new(),
            users: BTreeMap::new(),
            authorizations: BTreeMap::new(),
            administrators: Vec::new(),
            trusted_domains: BTreeMap::new(),
            custom_domains: BTreeMap::new(),
            sign_ins: sign_in::SignIns::default(),
            mail: mail::Mail::default(),
            providers: BTreeMap::new(),
        }
    }
}

/// When something was made, and its place in the order of making.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Stamp {
    sequence: u64,
    at: Timestamp,
}

impl Stamp {
    fn details(&self, owner: &str) -> Value {
        json!({"sequence": (self.sequence + 1).to_string(), "creationDate": self.at, "changeDate": self.at,
               "resourceOwner": owner})
    }
}

/// A checked request message, and the conditions of the call.
struct Call<'a> {
    message: Value,
    now: Timestamp,
    txt: &'a dyn Fn(&str) -> Vec<String>,
}

impl Deref for Call<'_> {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.message
    }
}

impl Call<'_> {
    /// A call of v1, none of which looks at DNS.
    fn of(request: &Request, fields: &[Field], now: Timestamp) -> Outcome<Self> {
        Ok(Self { message: proto::decode(fields, &body(request)?, "Request")?, now, txt: &|_| Vec::new() })
    }

    fn created(&self) -> Outcome {
        Ok(json!({"creationDate": self.now}))
    }

    fn changed(&self) -> Outcome {
        Ok(json!({"changeDate": self.now}))
    }

    /// The reply to a delete that also succeeds, without a date, when there was nothing to delete.
    fn deleted(&self, existed: bool) -> Outcome {
        Ok(json!({"deletionDate": existed.then_some(self.now)}))
    }
}

/// A method's name, its request message and its handler.
struct Method(&'static str, &'static [Field], fn(&mut Zitadel, &Call) -> Outcome);

const SERVICES: [(&str, &[&[Method]]); 12] = [
    ("/zitadel.org.v2.OrganizationService", &[orgs::METHODS, metadata::OF_ORGS]),
    ("/zitadel.project.v2.ProjectService", &[projects::METHODS, grants::METHODS]),
    ("/zitadel.application.v2.ApplicationService", &[applications::METHODS]),
    (
        "/zitadel.user.v2.UserService",
        &[users::METHODS, credentials::METHODS, metadata::OF_USERS, providers::OF_USERS],
    ),
    ("/zitadel.authorization.v2.AuthorizationService", &[authorizations::METHODS]),
    ("/zitadel.internal_permission.v2.InternalPermissionService", &[administrators::METHODS]),
    ("/zitadel.instance.v2.InstanceService", &[instance::METHODS]),
    ("/zitadel.settings.v2.SettingsService", &[instance::SETTINGS, branding::SETTINGS]),
    ("/zitadel.idp.v2.IdentityProviderService", &[providers::METHODS]),
    ("/zitadel.feature.v2.FeatureService", &[instance::FEATURES]),
    ("/zitadel.session.v2.SessionService", &[sign_in::SESSIONS]),
    ("/zitadel.oidc.v2.OIDCService", &[sign_in::CALLBACKS]),
];

impl Zitadel {
    pub fn claims(request: &Request) -> bool {
        request.path.starts_with("/zitadel.") || is_v1(request) || oauth::claims(request)
    }

    pub fn is_write(request: &Request) -> bool {
        let method = request.path.rsplit('/').next().unwrap_or_default();
        let reads = !is_v1(request) && (method.starts_with("List") || method.starts_with("Get"));
        !(reads || method == "_search" || request.method == "GET" || oauth::claims(request))
    }

    pub fn error(request: &Request, status: u16) -> Reply {
        let text = if status == 429 { "too many requests" } else { "the request could not be completed" };
        let reply = if oauth::claims(request) {
            oauth::refusal("server_error", text)
        } else {
            Code::of_status(status).plain(text).reply(is_v1(request))
        };
        Reply { status, ..reply }
    }

    pub fn seed(&mut self, seed: &Seed) {
        if seed.mail_provider {
            self.seed_mail();
        }
        if let Some(host) = seed.zitadel_host.as_ref().filter(|host| **host != self.host) {
            self.host.clone_from(host);
            if let Some(org) = self.orgs.get_mut(DEFAULT_ORG) {
                org.domains = orgs::Org::new(&org.name, host, org.stamp).domains;
            }
        }
    }

    /// `txt` looks up TXT records in public DNS.
    pub fn handle(
        &mut self,
        request: &Request,
        context: &Context,
        txt: &dyn Fn(&str) -> Vec<String>,
    ) -> Reply {
        let v1 = is_v1(request);
        if self.knobs.unknown_host {
            let text = format!("unable to set instance using origin {}: Instance not found", self.host);
            return NOT_FOUND.plain(text).reply(v1);
        }
        if oauth::claims(request) {
            return self.oauth(request, context.now);
        }
        let media_type = request.header("content-type").and_then(|value| value.split(';').next());
        let outcome = if !v1 && request.method != "POST" {
            return Reply::empty(405).with_header("allow", "POST");
        } else if !v1 && media_type != Some("application/json") {
            return Reply::empty(415).with_header("accept-post", "application/json");
        } else if request.bearer().is_none() {
            Err(UNAUTHENTICATED.plain("auth header missing"))
        } else if let Err(denied) = self.check_rights(request) {
            Err(denied)
        } else if request.path.starts_with(branding::UPLOADS) {
            return self.upload(request);
        } else if request.path.starts_with(ADMIN) {
            self.admin(request, context.now)
        } else if v1 {
            self.management(request, context.now)
        } else {
            self.connect(request, context.now, txt)
        };
        match outcome {
            Ok(message) => Reply::json(200, &proto::pruned(message)),
            Err(failure) => failure.reply(v1),
        }
    }

    fn connect(&mut self, request: &Request, now: Timestamp, txt: &dyn Fn(&str) -> Vec<String>) -> Outcome {
        let (service, name) = request.path.rsplit_once('/').unwrap_or_default();
        let Method(_, fields, run) = SERVICES
            .iter()
            .filter(|(path, _)| *path == service)
            .flat_map(|(_, groups)| groups.iter().copied().flatten())
            .find(|method| method.0 == name)
            .ok_or_else(|| UNIMPLEMENTED.plain(format!("{} is not implemented", request.path)))?;
        let message = proto::decode(fields, &body(request)?, &format!("{name}Request"))?;
        run(self, &Call { message, now, txt })
    }

    fn stamp(&mut self, at: Timestamp) -> Stamp {
        self.sequence += 1;
        Stamp { sequence: self.sequence, at }
    }

    /// Takes the chosen id, or a generated one where `chosen` is empty.
    fn take_id(&mut self, chosen: &str) -> String {
        loop {
            self.sequence += 1;
            let id =
                if chosen.is_empty() { (FIRST_ID + self.sequence).to_string() } else { chosen.to_owned() };
            // A client may have chosen the very id that comes next.
            if self.used_ids.insert(id.clone()) || !chosen.is_empty() {
                return id;
            }
        }
    }
}

fn is_v1(request: &Request) -> bool {
    ["/management/v1/", ADMIN, branding::UPLOADS].iter().any(|start| request.path.starts_with(start))
}

fn body(request: &Request) -> Outcome {
    request.json().ok_or_else(|| INVALID.plain("unmarshal message: the body is not valid JSON"))
}
