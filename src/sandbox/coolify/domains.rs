//! Domains: their stored form, and who claims them.

use serde_json::json;

use super::Coolify;
use super::replies::invalid;
use super::row::{Columns, Row};
use crate::sandbox::exchange::{Reply, split_host};

pub fn list(joined: Option<&str>) -> impl Iterator<Item = &str> {
    joined.unwrap_or_default().split(',').filter(|domain| !domain.is_empty())
}

/// Scheme, authority and path.
pub fn split(domain: &str) -> Option<(&str, &str, &str)> {
    let (scheme, rest) = domain.split_once("://")?;
    let (authority, path) = split_host(rest);
    Some((scheme, authority, path))
}

/// The stored form of a comma-joined list.
pub fn normalise(field: &str, sent: Option<&str>) -> Result<Option<String>, Reply> {
    let mut stored = Vec::new();
    for domain in list(sent).map(str::trim).filter(|domain| !domain.is_empty()) {
        let valid = url::Url::parse(domain).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        let (scheme, authority, path) = split(domain)
            .filter(|_| valid && domain.is_ascii() && !domain.contains(|c| " `$;&|<>()\\".contains(c)))
            .ok_or_else(|| invalid(field, &format!("Invalid URL: {domain}")))?;
        stored.push(format!("{}://{}{path}", scheme.to_lowercase(), authority.to_lowercase()));
    }
    Ok((!stored.is_empty()).then(|| stored.join(",")))
}

pub fn claims(joined: Option<&str>) -> Vec<String> {
    list(joined).map(|domain| domain.trim_end_matches('/').to_owned()).collect()
}

impl Coolify {
    /// A service's domains are held by its containers, so `owner` and each conflict's id are a container's.
    pub(super) fn check_claims(&self, owner: &str, wanted: &[String], input: &Row) -> Result<(), Reply> {
        let mut conflicts = Vec::new();
        for other in self.resources.values() {
            let (kind, name) = (other.kind.noun().to_lowercase(), other.name());
            let parts = other.parts.values().map(|part| (&part.uuid, claims(part.fqdn.as_deref())));
            for (uuid, held) in parts.chain([(&other.uuid, other.claims.clone())]) {
                for domain in held.iter().filter(|domain| wanted.contains(domain) && uuid != owner) {
                    conflicts.push(json!({
                        "domain": domain, "resource_name": name, "resource_uuid": uuid, "resource_type": kind,
                        "message": format!("Domain {domain} is already in use by {kind} '{name}'"),
                    }));
                }
            }
        }
        if conflicts.is_empty() || input.flag("force_domain_override") {
            return Ok(());
        }
        let body = json!({
            "message": "Domain conflicts detected. Use force_domain_override=true to proceed.",
            "warning": "Resources that share a domain are routed unpredictably.",
            "conflicts": conflicts,
        });
        Err(Reply::json(409, &body))
    }
}
