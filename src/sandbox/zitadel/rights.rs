//! What a person who has signed in may write. Any other bearer counts as an owner of the instance.
//!
//! Of ZITADEL's administrator roles, only the three below allow anything here.

use serde_json::Value;

use super::Zitadel;
use super::administrators::Resource;
use super::failure::{DENIED, NOT_FOUND, Outcome};
use crate::sandbox::exchange::Request;
use crate::sandbox::json::Read;

/// The services in which `ORG_USER_MANAGER` may write.
const OF_USERS: [&str; 2] = ["/zitadel.user.v2.", "/zitadel.authorization.v2."];

impl Zitadel {
    pub(super) fn check_rights(&self, request: &Request) -> Outcome<()> {
        let person = request.bearer().and_then(|token| self.sign_ins.holder(token));
        let Some(person) = person.filter(|_| Self::is_write(request)) else { return Ok(()) };
        let message = request.json().unwrap_or_default();
        let org = self.written_org(request, &message).map(|org| Resource::Org(org.to_owned()));
        let seats = org.iter().chain([&Resource::Instance]);
        let roles: Vec<&String> = seats.flat_map(|resource| self.roles_on(person, resource)).collect();
        if roles.is_empty() {
            return Err(NOT_FOUND.with("AUTHZ-cdgFk", "membership not found"));
        }
        let allowed = roles.iter().any(|role| match role.as_str() {
            "IAM_OWNER" | "ORG_OWNER" => true,
            "ORG_USER_MANAGER" => OF_USERS.iter().any(|service| request.path.starts_with(service)),
            _ => false,
        });
        allowed.then_some(()).ok_or_else(|| DENIED.with("AUTH-5mWD2", "No matching permissions found"))
    }

    /// The organization that a write changes. One to the instance has none.
    fn written_org<'a>(&'a self, request: &'a Request, message: &'a Value) -> Option<&'a str> {
        if super::is_v1(request) {
            return request.header("x-zitadel-orgid");
        }
        let named = message.get("resource").unwrap_or(message);
        let project = self.projects.get(named.text("projectId")).map(|project| project.org.as_str());
        let authorization = self.authorizations.get(named.text("id")).map(|each| each.org.as_str());
        let org = self.orgs.get_key_value(named.text("organizationId")).map(|(id, _)| id.as_str());
        org.or(project).or(authorization).or(self.user_org(named.text("userId")))
    }
}
