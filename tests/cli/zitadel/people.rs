//! People, apps and a login app as ZITADEL meets them. All of it works against a real instance too.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Console, USERS};
use crate::support::Project;
use crate::support::sandbox::Answer;

pub const REDIRECT: &str = "https://acme.example/in";
/// The scope that makes a token good for ZITADEL's own API.
pub const API_SCOPE: &str = "urn:zitadel:iam:org:project:id:zitadel:aud";
const VERIFIER: &str = "a-code-verifier-of-the-43-characters-that-it-needs";
const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded");

/// It is random, since the accounts may be on a real instance for a while.
static PASSWORD: LazyLock<String> = LazyLock::new(|| format!("Aa1!{}", uuid::Uuid::new_v4().simple()));

/// Makes a person with the id `demo-NAME`, and gives that id.
pub fn add_person(project: &Project, org: &str, name: &str) -> String {
    let id = format!("demo-{name}");
    let human = json!({"profile": {"givenName": name, "familyName": name}, "password": {"password": *PASSWORD},
                       "email": {"email": format!("{name}@acme.example"), "isVerified": true}});
    project.call(
        USERS,
        "CreateUser",
        json!({"organizationId": org, "userId": id, "username": id, "human": human}),
    );
    id
}

pub fn set_password(project: &Project, user: &str) {
    let human = json!({"password": {"password": {"password": *PASSWORD}}});
    project.call(USERS, "UpdateUser", json!({"userId": user, "human": human}));
}

/// Someone in the instance's default organization, where anyone may register. No destroy reaches there.
pub struct Stranger<'a>(&'a Project, pub String);

impl<'a> Stranger<'a> {
    pub fn new(project: &'a Project) -> Self {
        let name = format!("stranger-{}", &uuid::Uuid::new_v4().simple().to_string()[..8]);
        Self(project, add_person(project, &project.default_org(), &name))
    }
}

impl Drop for Stranger<'_> {
    fn drop(&mut self) {
        self.0.sandbox.post(&format!("/zitadel.{USERS}Service/DeleteUser"), json!({"userId": self.1}));
    }
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

/// A v2 call with someone's own token.
pub fn call_as(project: &Project, token: &str, service: &str, method: &str, body: Value) -> (u16, Value) {
    let path = format!("/zitadel.{service}Service/{method}");
    project.sandbox.request("POST", &path, &[("authorization", &format!("Bearer {token}"))], Some(body))
}

/// Null where the token is not accepted.
pub fn userinfo(project: &Project, token: &str) -> Value {
    let bearer = format!("Bearer {token}");
    let (status, claims) =
        project.sandbox.request("GET", "/oidc/v1/userinfo", &[("authorization", &bearer)], None);
    assert!([200, 401, 403].contains(&status), "{status} {claims}");
    if status == 200 { claims } else { Value::Null }
}

/// One of acme's clients, with the id and secret that its outputs give.
pub struct App<'a> {
    project: &'a Project,
    id: String,
    pub secret: String,
}

impl<'a> App<'a> {
    pub fn new(project: &'a Project, client: &str) -> Self {
        Self::at(project, "acme", &format!("auth.clients.{client}"))
    }

    /// Any client, by the path of its outputs.
    pub fn at(project: &'a Project, scope: &str, path: &str) -> Self {
        let [id, secret] = ["id", "secret"].map(|it| project.output(scope, &format!("{path}.{it}")));
        Self { project, id, secret }
    }

    fn post(&self, path: &str, form: String) -> Answer {
        let basic = format!("Basic {}", STANDARD.encode(format!("{}:{}", self.id, self.secret)));
        self.project.sandbox.send("POST", path, &[FORM, ("authorization", &basic)], form)
    }

    /// Whether ZITADEL takes the client's secret.
    pub fn is_accepted(&self) -> bool {
        self.post("/oauth/v2/introspect", "token=none".to_owned()).status == 200
    }

    pub fn introspect(&self, token: &str) -> Value {
        self.post("/oauth/v2/introspect", format!("token={token}")).json()
    }

    /// Starts a sign-in, and gives the address to which the person is sent.
    pub fn authorize(&self, scope: &str, headers: &[(&str, &str)]) -> String {
        let (challenge, scope) = (URL_SAFE_NO_PAD.encode(Sha256::digest(VERIFIER)), scope.replace(' ', "+"));
        let path = format!(
            "/oauth/v2/authorize?client_id={}&redirect_uri={REDIRECT}&response_type=code&scope=openid+{scope}\
             &code_challenge={challenge}&code_challenge_method=S256",
            self.id
        );
        let answer = self.project.sandbox.send("GET", &path, headers, "");
        assert_eq!(answer.status, 302, "{}", answer.text);
        let location = answer.header("location").unwrap();
        self.project.sandbox.live.as_ref().map_or(location.to_owned(), |live| live.inward(location))
    }
}

/// A login app, which works with the token of the platform's machine user `login`.
pub struct Login<'a> {
    project: &'a Project,
    id: String,
    token: String,
}

impl<'a> Login<'a> {
    pub fn new(project: &'a Project) -> Self {
        let [id, token] =
            ["id", "token"].map(|it| project.output("platform", &format!("auth.machines.login.{it}")));
        Self { project, id, token }
    }

    /// The whole code flow. It gives the access token, or the id of the error with which the user is refused.
    pub fn sign_in(&self, app: &App, user: &str, scope: &str) -> Result<String, String> {
        let location = app.authorize(scope, &[("x-zitadel-login-client", &self.id)]);
        let request = location.split_once("authRequest=").unwrap().1;
        let checks = json!({"checks": {"user": {"userId": user}, "password": {"password": *PASSWORD}}});
        let (status, made) =
            call_as(self.project, &self.token, "session.v2.Session", "CreateSession", checks);
        assert_eq!(status, 200, "{made}");
        let session = json!({"sessionId": made["sessionId"], "sessionToken": made["sessionToken"]});
        let link = json!({"authRequestId": request, "session": session});
        let (status, callback) = call_as(self.project, &self.token, "oidc.v2.OIDC", "CreateCallback", link);
        if status != 200 {
            let message = text(&callback["message"]);
            return Err(message.rsplit('(').next().unwrap().trim_end_matches(')').to_owned());
        }
        let url = text(&callback["callbackUrl"]);
        let code = url.strip_prefix(&format!("{REDIRECT}?code=")).unwrap();
        let form = format!(
            "grant_type=authorization_code&code={code}&redirect_uri={REDIRECT}&code_verifier={VERIFIER}"
        );
        let answer = app.post("/oauth/v2/token", form);
        assert_eq!(answer.status, 200, "{}", answer.text);
        let token = text(&answer.json()["access_token"]);
        assert_eq!(userinfo(self.project, &token)["sub"], user);
        Ok(token)
    }
}
