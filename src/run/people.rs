//! `orgform invite`, and the accounts of members who have left the files.

use std::collections::BTreeSet;

use super::Workspace;
use crate::kinds::zitadel::{INVITE, MEMBERS, OWNER, USER};
use crate::model::{Address, Desired, Error, Phase, Record, Records, Role, ScopeName};
use crate::plan::{Purpose, Request, Warning};

impl Workspace {
    /// `key` is a member's, or `owner`.
    pub async fn invitation(&self, request: Request, scope: &ScopeName, key: &str) -> Result<Request, Error> {
        let resources = &self.files.expanded.desired.resources;
        let key = key.trim_start_matches("auth.");
        let names = [key.to_owned(), format!("{MEMBERS}{key}")];
        let Some(invite) = names
            .map(|name| Address::new(scope, &INVITE, name))
            .into_iter()
            .find(|it| resources.contains_key(it))
        else {
            let all = resources.keys().filter(|it| it.scope == *scope && it.kind.is(&INVITE));
            let known = Vec::from_iter(all.map(|it| it.name.trim_start_matches(MEMBERS)));
            let hint = match known.is_empty() {
                true => "declare `auth.owner` or `auth.members`".to_owned(),
                false => format!("it has {}", known.join(", ")),
            };
            let who = if key == OWNER { "owner".to_owned() } else { format!("member `{key}`") };
            return Err(Error::new(format!("`{scope}` has no {who}")).hint(hint).suggest(key, &known));
        };
        if self.files.project.scopes.get(scope).is_some_and(|scope| scope.stopped().is_some()) {
            return Err(Error::new(format!("`{scope}` is not active, so nobody could sign up"))
                .hint("apply `lifecycle: active` first"));
        }
        // The mail goes to the account's address, which must be the one that the files show.
        let (user, documents) = (Address::new(scope, &USER, &invite.name), self.peek(&request.scopes).await?);
        let applied = documents
            .get(scope)
            .and_then(|it| it.records.get(&user))
            .and_then(|it| it.fields.get(USER.email.name()));
        let declared = resources.get(&user).and_then(|it| it.field_of(&USER, USER.email)?.constant());
        if applied != declared.as_ref() {
            return Err(Error::new(format!("{user} is not applied as the files have it"))
                .hint(format!("run `orgform apply {scope}`, which invites them")));
        }
        let force = BTreeSet::from([invite]);
        Ok(Request { only: Some(force.clone()), force, purpose: Purpose::Run, ..request })
    }
}

/// A member who leaves the files loses their roles at once, even under `protect`. Their account is data, and
/// stays until its deletion is allowed.
pub(super) fn spare_accounts(desired: &Desired, request: &mut Request, records: &Records) -> Vec<Warning> {
    let has_left = |(address, record): &(&Address, &Record)| {
        address.kind.is(&USER)
            && address.name.starts_with(MEMBERS)
            && !desired.resources.contains_key(address)
            && !record.adopted
            && record.phase == Phase::Live
            && record.edges.parent.as_ref().is_some_and(|org| desired.resources.contains_key(org))
            && request.reaches(desired, address)
    };
    let left = Vec::from_iter(records.iter().filter(has_left).map(|(address, _)| address.clone()));
    let is_protected = |scope: &ScopeName| {
        !desired.unprotected.contains(scope)
            && records
                .keys()
                .chain(desired.resources.keys())
                .any(|it| it.scope == *scope && it.kind.role == Role::Guard)
    };
    let mut warnings = Vec::new();
    for address in left.into_iter().filter(|_| !request.destroy) {
        if !request.discards.contains(&address) && (!request.has_consent || is_protected(&address.scope)) {
            let message = format!(
                "the account is kept, without the roles that the files gave it; to delete it, run `orgform apply {} --allow-data-loss={address}`",
                address.scope
            );
            warnings.push(Warning { address: address.clone(), message });
        }
    }
    request.spared.extend(warnings.iter().map(|warning| warning.address.clone()));
    warnings
}
