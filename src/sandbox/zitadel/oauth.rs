//! The OpenID Connect endpoints.
//!
//! Credentials from outside the emulator are accepted when well formed. Those of a user that it
//! knows must also be current. Signatures are not verified.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::Zitadel;
use crate::sandbox::exchange::{Reply, Request, decoded};
use crate::sandbox::ids::random_text;
use crate::sandbox::json::{Read, merged};

const DISCOVERY: &str = "/.well-known/openid-configuration";
const TOKEN: &str = "/oauth/v2/token";
const AUTHORIZE: &str = "/oauth/v2/authorize";
const INTROSPECT: &str = "/oauth/v2/introspect";
const USERINFO: &str = "/oidc/v1/userinfo";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const API_AUDIENCE: &str = "urn:zitadel:iam:org:project:id:zitadel:aud";

pub fn claims(request: &Request) -> bool {
    [DISCOVERY, TOKEN, AUTHORIZE, INTROSPECT, USERINFO].contains(&request.path.as_str())
}

pub fn refusal(error: &str, description: &str) -> Reply {
    Reply::json(400, &json!({"error": error, "error_description": description}))
}

impl Zitadel {
    pub(super) fn oauth(&mut self, request: &Request, now: Timestamp) -> Reply {
        let issuer = format!("http://{}", request.header("host").unwrap_or(&self.host));
        match (request.method.as_str(), request.path.as_str()) {
            ("GET", DISCOVERY) => Reply::json(
                200,
                &json!({"issuer": issuer, "token_endpoint": format!("{issuer}{TOKEN}"),
                        "authorization_endpoint": format!("{issuer}{AUTHORIZE}"),
                        "introspection_endpoint": format!("{issuer}{INTROSPECT}"),
                        "userinfo_endpoint": format!("{issuer}{USERINFO}"),
                        "grant_types_supported": ["authorization_code", "client_credentials", JWT_GRANT]}),
            ),
            ("POST", TOKEN) => self.token(request, &issuer, now),
            ("GET", AUTHORIZE) => self.authorize(request),
            ("POST", INTROSPECT) => self.introspect(request, now),
            ("GET", USERINFO) => match request.bearer().and_then(|token| self.claims_of(token, now)) {
                Some(claims) => Reply::json(200, &claims),
                None => Reply { status: 401, ..refusal("access_denied", "access token invalid") },
            },
            _ => Reply::empty(405),
        }
    }

    /// A client learns only of the tokens that people were given for its own project.
    fn introspect(&self, request: &Request, now: Timestamp) -> Reply {
        let client = basic(request).filter(|(id, secret)| self.is_client(id, secret));
        let Some(client) = client.and_then(|(id, _)| self.client(&id)).filter(|it| it.uses_secret()) else {
            return Reply { status: 401, ..refusal("unauthorized_client", "invalid client") };
        };
        let form: BTreeMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
        let token = form.get("token").filter(|token| self.sign_ins.is_for(token, &client.project));
        let claims = token.and_then(|token| self.claims_of(token, now));
        Reply::json(200, &merged(json!({"active": claims.is_some()}), claims.unwrap_or_default()))
    }

    fn token(&mut self, request: &Request, issuer: &str, now: Timestamp) -> Reply {
        if !request
            .header("content-type")
            .is_some_and(|kind| kind.starts_with("application/x-www-form-urlencoded"))
        {
            return refusal("invalid_request", "the body must be form-encoded");
        }
        let form: BTreeMap<_, _> = url::form_urlencoded::parse(&request.body).collect();
        let field = |name: &str| form.get(name).map_or("", |value| &**value);
        let posted = || (field("client_id").to_owned(), field("client_secret").to_owned());
        let (id, secret) = basic(request).unwrap_or_else(posted);
        match field("grant_type") {
            "authorization_code" if self.is_client(&id, &secret) => {
                return self.redeem(&id, field("code"), field("redirect_uri"), field("code_verifier"));
            }
            "authorization_code" => return refusal("invalid_client", "invalid secret"),
            JWT_GRANT => {
                if let Err(problem) = self.check_assertion(field("assertion"), issuer, now) {
                    return refusal("invalid_grant", problem);
                }
            }
            "client_credentials" => {
                let known = self.users.values().find(|user| user.username == id);
                let wrong = known.is_some_and(|user| {
                    user.credentials().and_then(|held| held.secret.as_ref()) != Some(&secret)
                });
                if id.is_empty() || secret.is_empty() || wrong {
                    return refusal("invalid_client", "client not found, or the secret is wrong");
                }
            }
            _ => return refusal("unsupported_grant_type", "grant_type is missing or not supported"),
        }
        // ZITADEL would issue a token that its own API then refuses.
        if !["openid", API_AUDIENCE]
            .iter()
            .all(|needed| field("scope").split(' ').any(|scope| scope == *needed))
        {
            return refusal("invalid_scope", &format!("the scope must hold openid and {API_AUDIENCE}"));
        }
        Reply::json(
            200,
            &json!({"access_token": random_text(71), "token_type": "Bearer", "expires_in": 43199}),
        )
    }

    fn check_assertion(&self, assertion: &str, issuer: &str, now: Timestamp) -> Result<(), &'static str> {
        let parts: Option<Vec<_>> =
            assertion.split('.').map(|part| URL_SAFE_NO_PAD.decode(part).ok()).collect();
        let Some([header, claims, signature]) = parts.as_deref() else {
            return Err("the assertion is not a JWT");
        };
        let [header, claims] =
            [header, claims].map(|part| serde_json::from_slice::<Value>(part).unwrap_or_default());
        let declared = format!("https://{}", self.host);
        let addressed = |url: &str| claims.text("aud") == url || claims.lists("aud", url);
        let ahead = |name: &str| claims.part(name).as_i64().map(|time| time.saturating_sub(now.as_second()));
        let revoked = self.users.get(claims.text("sub")).is_some_and(|user| {
            user.credentials()
                .and_then(|held| held.keys.get(header.text("kid")))
                .is_none_or(|key| key.expires <= now)
        });
        let rules = [
            (
                header.text("alg") == "RS256" && signature.len() >= 256,
                "the assertion must be signed with RS256",
            ),
            (!header.text("kid").is_empty() && !revoked, "kid names no key of this user"),
            (
                !claims.text("sub").is_empty() && claims.text("iss") == claims.text("sub"),
                "iss and sub must be the user's id",
            ),
            (addressed(issuer) || addressed(&declared), "aud must be the issuer's URL"),
            (ahead("iat").is_some_and(|iat| (-3600..=1).contains(&iat)), "iat must be within the last hour"),
            (ahead("exp").is_some_and(|exp| exp > 0), "the assertion has expired"),
        ];
        rules.into_iter().try_for_each(|(holds, problem)| holds.then_some(()).ok_or(problem))
    }
}

/// The client's id and secret, each form-encoded inside HTTP Basic.
fn basic(request: &Request) -> Option<(String, String)> {
    let pair =
        String::from_utf8(STANDARD.decode(request.header("authorization")?.strip_prefix("Basic ")?).ok()?)
            .ok()?;
    let field = |text: &str| decoded(&text.replace('+', " "));
    pair.split_once(':').map(|(id, secret)| (field(id), field(secret)))
}
