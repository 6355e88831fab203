//! What reads can show of a token: its status, the products that it can read, and its policies.

use std::collections::BTreeSet;

use futures::future::join_all;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value as Json;

use super::client::{Client, PAGE};
use super::rulesets::Phase;
use super::{firewall_rule, rate_limit, redirect};
use crate::http::escape;
use crate::kinds::cloudflare::{
    ACCESS_APP, ACCESS_POLICY, BUCKET, BUCKET_TOKEN, CUSTOM_HOSTNAME, DNS_RECORD, FALLBACK_ORIGIN,
    FIREWALL_RULE, IN_ZONE, INGRESS, KV_NAMESPACE, RATE_LIMIT, REDIRECT, SHARED_RULE, TUNNEL, WORKER,
    WORKER_ROUTE, ZONE, ZONE_SETTING,
};
use crate::model::{Check, Description, Error, Field, Owner, Resource};
use crate::redact::excerpt;

/// What one permission covers.
struct Product {
    name: &'static str,
    kinds: &'static [&'static Description],
    read: Read,
}

enum Read {
    Account(&'static str),
    Zone(&'static str),
    /// A zone has no ruleset before its first rule, so an absent one counts as read.
    Ruleset(&'static str),
}

#[rustfmt::skip]
const PRODUCTS: [Product; 13] = [
    Product { name: "DNS", kinds: &[DNS_RECORD.description()], read: Read::Zone("dns_records?per_page=5") },
    Product { name: "rate limits", kinds: &[RATE_LIMIT.description()], read: Read::Ruleset(rate_limit::RateLimits::NAME) },
    Product { name: "firewall rules", kinds: &[FIREWALL_RULE.description(), SHARED_RULE.description()], read: Read::Ruleset(firewall_rule::Firewall::NAME) },
    Product { name: "redirects", kinds: &[REDIRECT.description()], read: Read::Ruleset(redirect::Redirects::NAME) },
    Product { name: "zone settings", kinds: &[ZONE_SETTING.description()], read: Read::Zone("settings/ssl") },
    Product { name: "custom hostnames", kinds: &[CUSTOM_HOSTNAME.description(), FALLBACK_ORIGIN.description()], read: Read::Zone("custom_hostnames?per_page=5") },
    Product { name: "Worker routes", kinds: &[WORKER_ROUTE.description()], read: Read::Zone("workers/routes") },
    Product { name: "tunnels", kinds: &[TUNNEL.description(), INGRESS.description()], read: Read::Account("cfd_tunnel") },
    Product { name: "Access", kinds: &[ACCESS_APP.description(), ACCESS_POLICY.description()], read: Read::Account("access/apps") },
    Product { name: "Workers", kinds: &[WORKER.description()], read: Read::Account("workers/scripts") },
    Product { name: "KV", kinds: &[KV_NAMESPACE.description()], read: Read::Account("storage/kv/namespaces") },
    Product { name: "R2", kinds: &[BUCKET.description()], read: Read::Account("r2/buckets") },
    Product { name: "API tokens", kinds: &[BUCKET_TOKEN.description()], read: Read::Account("tokens") },
];

#[derive(Deserialize)]
struct Token {
    id: String,
    status: String,
    expires_on: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Named {
    id: String,
    name: String,
}

pub async fn examine(client: &Client, resources: &[&Resource]) -> Result<Vec<Check>, Error> {
    let (token, own_path) = verify(client).await?;
    if token.status != "active" {
        return Err(Error::new(format!("CLOUDFLARE_API_TOKEN is {}", excerpt(&token.status)))
            .hint("enable or renew it in Cloudflare's dashboard, or make another"));
    }
    let until = token.expires_on.map(|end| format!(" until {end:.0}")).unwrap_or_default();
    let mut checks = vec![Check::passed(format!("the API token is active{until}"))];

    let zones: Vec<Named> = client.list(&format!("/zones?account.id={}", client.account), PAGE).await?;
    let used: Vec<&Product> =
        PRODUCTS.iter().filter(|product| product.among(resources).next().is_some()).collect();
    let reads = join_all(used.iter().map(|product| product.read(client, resources, &zones))).await;
    let (mut read, mut unread, mut failures) = (vec!["zones"], Vec::new(), Vec::new());
    for (product, outcome) in used.iter().zip(reads) {
        match outcome {
            Some(Ok(())) => read.push(product.name),
            Some(Err(error)) => {
                failures.push(error.during(format!("it cannot read {}", product.name)).into())
            }
            None => unread.push(product.name),
        }
    }
    checks.push(Check::passed(format!("it can read {}", read.join(", "))));
    checks.append(&mut failures);
    if !unread.is_empty() {
        checks.push(Check::open(
            format!("not read, since the token sees none of their zones: {}", unread.join(", ")),
            "run doctor again once an apply has made the zones; if they exist, add them to the token",
        ));
    }

    let permissions = used.iter().flat_map(|product| product.kinds).map(|kind| kind.docs.permissions);
    let mut needed: BTreeSet<&str> = permissions.flat_map(|all| all.split(", ")).collect();
    let declared = resources.iter().filter(|resource| resource.address.kind.is(&ZONE));
    let is_new = |name: String| zones.iter().all(|zone| zone.name != name);
    if declared.filter_map(|zone| constant(zone, ZONE.name)).any(is_new) {
        needed.extend(["Zone Write", ZONE_SETTING.docs.permissions]);
    }
    if !needed.is_empty() {
        checks.push(writes(&needed, granted(client, &own_path).await.ok()));
    }
    Ok(checks)
}

/// The token, and the path of its details. It is known only on the path of its owner, which is
/// the account or a user.
async fn verify(client: &Client) -> Result<(Token, String), Error> {
    let mut owner = client.path("tokens");
    let mut reply = client.get(&format!("{owner}/verify")).await?;
    if reply.check().is_err() {
        owner = "/user/tokens".to_owned();
        reply = client.get(&format!("{owner}/verify")).await?;
    }
    let token: Token = reply.result().map_err(|error| match reply.response.status {
        401 | 403 => {
            error.hint("set CLOUDFLARE_API_TOKEN to a current API token, and check `cloudflare.account_id`")
        }
        _ => error,
    })?;
    let path = format!("{owner}/{}", escape(&token.id));
    Ok((token, path))
}

/// The permissions that the token's policies allow. Only a token that may read tokens is told.
async fn granted(client: &Client, path: &str) -> Result<BTreeSet<String>, Error> {
    #[derive(Deserialize)]
    struct Details {
        policies: Vec<Policy>,
    }
    #[derive(Deserialize)]
    struct Policy {
        effect: String,
        permission_groups: Vec<Named>,
    }
    let Details { policies } = client.get(path).await?.result()?;
    let allowing = policies.into_iter().filter(|policy| policy.effect == "allow");
    Ok(allowing.flat_map(|policy| policy.permission_groups).map(|group| group.name).collect())
}

/// Cloudflare renames permissions, so a name that is missing is a doubt and not a failure.
fn writes(needed: &BTreeSet<&str>, granted: Option<BTreeSet<String>>) -> Check {
    let all = Vec::from_iter(needed.iter().copied()).join(", ");
    let Some(granted) = granted else {
        return Check::open(
            "its right to write is not proved, since it may not read its own policies",
            format!("check in the dashboard, where Write is called Edit, that it has: {all}"),
        );
    };
    let missing: Vec<&str> = needed.iter().copied().filter(|name| !granted.contains(*name)).collect();
    if missing.is_empty() {
        return Check::passed(format!("its policies list {all}"));
    }
    Check::open(
        format!("its policies do not list {}", missing.join(", ")),
        "add them before an apply; the dashboard calls Write Edit",
    )
}

fn constant<G: Owner>(resource: &Resource, field: Field<G, String>) -> Option<String> {
    resource.constants::<G>().get(field).map(str::to_owned)
}

impl Product {
    fn among<'a>(&self, resources: &[&'a Resource]) -> impl Iterator<Item = &'a Resource> {
        resources
            .iter()
            .copied()
            .filter(|resource| self.kinds.iter().any(|kind| resource.address.kind.is(kind)))
    }

    /// None if it lives in zones, and none of those is there to read.
    async fn read(
        &self,
        client: &Client,
        resources: &[&Resource],
        zones: &[Named],
    ) -> Option<Result<(), Error>> {
        let in_zone = |rest: &str| {
            let mut names = self.among(resources).filter_map(|resource| constant(resource, IN_ZONE.zone));
            let zone = names.find_map(|name| zones.iter().find(|zone| zone.name == name))?;
            Some(format!("/zones/{}/{rest}", escape(&zone.id)))
        };
        let path = match self.read {
            Read::Account(rest) => client.path(rest),
            Read::Zone(rest) => in_zone(rest)?,
            Read::Ruleset(phase) => in_zone(&format!("rulesets/phases/{phase}/entrypoint"))?,
        };
        Some(client.get(&path).await.and_then(|reply| match self.read {
            Read::Ruleset(_) => reply.found::<Json>(&[]).map(drop),
            _ => reply.result::<Json>().map(drop),
        }))
    }
}
