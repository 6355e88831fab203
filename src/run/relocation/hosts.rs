//! Hosts that pass from one server's tunnel to another's.

use std::collections::BTreeSet;

use crate::kinds::cloudflare::{CUSTOM_HOSTNAME, DNS_RECORD, INGRESS, IngressKind, TUNNEL};
use crate::kinds::coolify::{DEPLOYMENT, DeploymentKind, WAY_IN};
use crate::model::{Address, Desired, Edges, Records, RemoteId, Resource, Role, ScopeName};

fn tunnels(edges: &Edges) -> BTreeSet<&Address> {
    edges.after.iter().filter(|needed| needed.kind.is(&TUNNEL)).collect()
}

/// Whether the rule is in another tunnel than it is to be, or still has its predecessor there.
pub fn is_switching(rule: &Resource, records: &Records) -> bool {
    let record = records.get(&rule.address).filter(|_| rule.address.kind.is(&INGRESS));
    record.is_some_and(|record| !record.retiring.is_empty() || tunnels(&record.edges) != tunnels(&rule.edges))
}

/// Puts each such host's record after its new rule and all that the rule leads to, and gives those records.
pub fn switch_last(desired: &mut Desired, records: &mut Records, scope: &ScopeName) -> BTreeSet<Address> {
    let own = || desired.resources.values().filter(|it| it.address.scope == *scope);
    let pointer = |rule: &Resource| {
        let fields = rule.constants::<IngressKind>();
        let host = fields.get(INGRESS.hostname)?;
        let both = [Address::new(scope, &DNS_RECORD, host), Address::new(scope, &CUSTOM_HOSTNAME, host)];
        Some((both.into_iter().find(|it| desired.resources.contains_key(it))?, rule.address.clone()))
    };
    let switching = Vec::from_iter(own().filter(|it| is_switching(it, records)).filter_map(pointer));
    let pointers: BTreeSet<Address> = switching.iter().map(|(pointer, _)| pointer.clone()).collect();
    let has_hosts = |it: &&Resource| {
        it.address.kind.is(&DEPLOYMENT) && it.constants::<DeploymentKind>().has(WAY_IN.behind)
    };
    let deployments = Vec::from_iter(own().filter(has_hosts).map(|it| it.address.clone()));
    // What was made while the host answered does not wait for it to answer again.
    let made = desired
        .resources
        .values_mut()
        .filter(|it| it.address.scope == *scope && records.contains_key(&it.address));
    for resource in made.filter(|it| it.address.kind.role != Role::Deployment) {
        resource.edges.after.retain(|needed| !pointers.contains(needed));
        resource.edges.uses.retain(|needed| !pointers.contains(needed));
    }
    for (pointer, rule) in switching {
        // A rule is found by its fields, so even one whose create was never answered can be deleted.
        if let Some(record) = records.get_mut(&rule).filter(|record| record.id.is_none()) {
            record.id = record.token.as_ref().map(|token| RemoteId::new(token.as_str()));
        }
        if let Some(resource) = desired.resources.get_mut(&pointer) {
            resource.edges.after.extend(deployments.iter().cloned().chain([rule]));
        }
    }
    pointers
}
