//! A person's sign-in, as a login app carries it out: the authorization request, a session, the
//! callback, and the code that becomes a token.
//!
//! Registration and second factors are the login app's to enforce, so nothing here reads a login policy.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use super::failure::{DENIED, INVALID, NOT_FOUND, Outcome, PRECONDITION};
use super::oauth::refusal;
use super::proto::Kind::Message;
use super::proto::{NAME, must};
use super::{Call, INSTANCE_ID, Method, USER_ID, Zitadel};
use crate::sandbox::exchange::{Reply, Request};
use crate::sandbox::ids::random_text;
use crate::sandbox::json::Read;

const ORG_SCOPE: &str = "urn:zitadel:iam:org:id:";
const ROLES_CLAIM: &str = "urn:zitadel:iam:org:project:roles";

pub const SESSIONS: &[Method] = &[Method(
    "CreateSession",
    &[must(
        "checks",
        Message(&[must("user", Message(&[USER_ID])), must("password", Message(&[must("password", NAME)]))]),
    )],
    create_session,
)];

pub const CALLBACKS: &[Method] = &[Method(
    "CreateCallback",
    &[
        must("authRequestId", NAME),
        must("session", Message(&[must("sessionId", NAME), must("sessionToken", NAME)])),
    ],
    create_callback,
)];

/// Sign-ins at each of their stages.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct SignIns {
    requests: BTreeMap<String, Asked>,
    sessions: BTreeMap<String, Session>,
    codes: BTreeMap<String, Admitted>,
    tokens: BTreeMap<String, Admitted>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Asked {
    client: String,
    project: String,
    redirect: String,
    state: Option<String>,
    challenge: Option<String>,
    /// The organization that the scope names.
    org: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Session {
    user: String,
    token: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Admitted {
    user: String,
    asked: Asked,
}

impl SignIns {
    /// The person to whom an access token was given.
    pub fn holder(&self, token: &str) -> Option<&str> {
        self.tokens.get(token).map(|admitted| admitted.user.as_str())
    }

    pub fn is_for(&self, token: &str, project: &str) -> bool {
        self.tokens.get(token).is_some_and(|admitted| admitted.asked.project == project)
    }
}

impl Zitadel {
    pub(super) fn authorize(&mut self, request: &Request) -> Reply {
        let param = |name: &str| request.param(name).unwrap_or_default();
        // A deactivated organization's clients are hidden.
        let owner = |project: &str| self.orgs.get(&self.projects.get(project)?.org);
        let client = self
            .client(param("client_id"))
            .filter(|it| owner(&it.project).is_none_or(|org| !org.is_inactive));
        let Some(client) = client else {
            return refusal("invalid_request", "Errors.App.NotFound");
        };
        if !client.config.lists("redirectUris", param("redirect_uri")) {
            return refusal(
                "invalid_request",
                "The requested redirect_uri is missing in the client configuration.",
            );
        }
        let org = param("scope").split(' ').find_map(|scope| scope.strip_prefix(ORG_SCOPE));
        if param("response_type") != "code" || org.is_some_and(|org| !self.orgs.contains_key(org)) {
            return refusal(
                "invalid_request",
                "only the code flow is served, for an organization that exists",
            );
        }
        let own = client.config.part("loginVersion").get("loginV2").filter(|_| !self.knobs.login_v2_required);
        let is_v2 = own.is_some()
            || self.knobs.login_v2_required
            || request.header("x-zitadel-login-client").is_some();
        let base = own.and_then(|login| login.part("baseUri").as_str()).unwrap_or("/ui/v2/login").to_owned();
        let asked = Asked {
            client: param("client_id").to_owned(),
            project: client.project.clone(),
            redirect: param("redirect_uri").to_owned(),
            state: request.param("state").map(str::to_owned),
            challenge: request.param("code_challenge").map(str::to_owned),
            org: org.map(str::to_owned),
        };
        let id = self.take_id("");
        // The built-in login has no API, so a request that is sent there goes no further.
        if !is_v2 {
            return Reply::empty(302).with_header("location", format!("/ui/login/login?authRequestID={id}"));
        }
        self.sign_ins.requests.insert(format!("V2_{id}"), asked);
        Reply::empty(302).with_header("location", format!("{base}/login?authRequest=V2_{id}"))
    }

    /// `client` has shown its secret, if it has one.
    pub(super) fn redeem(&mut self, client: &str, code: &str, redirect: &str, verifier: &str) -> Reply {
        let Some(admitted) = self.sign_ins.codes.remove(code) else {
            return refusal("invalid_request", "Errors.User.Code.Invalid");
        };
        let Asked { challenge, .. } = &admitted.asked;
        let is_proved = match challenge {
            Some(challenge) => *challenge == URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes())),
            None => self.client(client).is_some_and(|client| client.uses_secret()),
        };
        if !is_proved || admitted.asked.client != client || admitted.asked.redirect != redirect {
            return refusal(
                "invalid_grant",
                "the client, the redirect_uri or the code_verifier does not match",
            );
        }
        let token = random_text(71);
        self.sign_ins.tokens.insert(token.clone(), admitted);
        Reply::json(200, &json!({"access_token": token, "token_type": "Bearer", "expires_in": 43199}))
    }

    /// The claims of a person's access token or a machine's personal one, as they are now.
    pub(super) fn claims_of(&self, token: &str, now: Timestamp) -> Option<Value> {
        let Some(Admitted { user, asked }) = self.sign_ins.tokens.get(token) else {
            let tokens = self.live_tokens(now);
            return Some(
                json!({"sub": tokens.iter().find(|each| each.text("secret") == token)?.part("user_id")}),
            );
        };
        let mut claims = json!({"sub": self.users.get_key_value(user)?.0});
        let asserts = self.projects.get(&asked.project)?.settings.flag("projectRoleAssertion");
        let given =
            self.authorizations.values().filter(|each| each.user == *user && each.project == asked.project);
        for each in given.filter(|_| asserts) {
            for role in &each.roles {
                claims[ROLES_CLAIM][role][&each.org] = json!(self.orgs.get(&each.org)?.primary_domain());
            }
        }
        Some(claims)
    }
}

fn create_session(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let checks = call.part("checks");
    let user = checks.part("user").text("userId");
    if !zitadel.user(user)?.has_password(checks.part("password").text("password")) {
        return Err(INVALID.with("COMMAND-3M0fs", "Errors.User.Password.Invalid"));
    }
    let (id, token) = (zitadel.take_id(""), random_text(71));
    zitadel.sign_ins.sessions.insert(id.clone(), Session { user: user.to_owned(), token: token.clone() });
    Ok(
        json!({"details": zitadel.stamp(call.now).details(INSTANCE_ID), "sessionId": id, "sessionToken": token}),
    )
}

fn create_callback(zitadel: &mut Zitadel, call: &Call) -> Outcome {
    let (id, given) = (call.text("authRequestId"), call.part("session"));
    let asked = zitadel.sign_ins.requests.get(id).cloned();
    let asked = asked.ok_or_else(|| NOT_FOUND.with("COMMAND-jae5P", "Errors.AuthRequest.NotExisting"))?;
    let session = zitadel.sign_ins.sessions.get(given.text("sessionId"));
    let session = session.filter(|session| session.token == given.text("sessionToken"));
    let user =
        session.ok_or_else(|| DENIED.with("COMMAND-sGr42", "Errors.Session.Token.Invalid"))?.user.clone();
    let org = zitadel.user(&user)?.org.clone();
    let has_role =
        zitadel.authorizations.values().any(|each| each.user == user && each.project == asked.project);
    let project = zitadel.parent_project(&asked.project)?;
    // Unless the project asks for this check, a user of any organization passes.
    if project.settings.flag("projectAccessRequired")
        && project.org != org
        && project.grants.get(&org).is_none_or(|grant| grant.is_inactive)
    {
        return Err(DENIED.with("OIDC-foSyH49RvL", "Errors.User.ProjectRequired"));
    }
    if project.settings.flag("authorizationRequired") && !has_role {
        return Err(DENIED.with("OIDC-foSyH49RvL", "Errors.User.GrantRequired"));
    }
    if asked.org.as_ref().is_some_and(|named| *named != org) {
        return Err(PRECONDITION.with("COMMAND-59ljd", "Errors.User.NotAllowedOrg"));
    }
    let mut url = Url::parse(&asked.redirect).map_err(|_| INVALID.plain("the redirect_uri is no URL"))?;
    let code = random_text(48);
    url.query_pairs_mut().append_pair("code", &code).extend_pairs(asked.state.iter().map(|it| ("state", it)));
    zitadel.sign_ins.requests.remove(id);
    zitadel.sign_ins.codes.insert(code, Admitted { user, asked });
    Ok(json!({"details": zitadel.stamp(call.now).details(INSTANCE_ID), "callbackUrl": url.as_str()}))
}
