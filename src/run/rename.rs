//! An org's new slug: moving its state there, and noticing a rename that the files do not declare.
//!
//! The move is three writes. The old document first names the new slug, then the new one is written, and then
//! the old one is emptied. No step runs before the third, so after a kill the two hold the same.

use std::collections::{BTreeMap, BTreeSet};

use super::Workspace;
use crate::kinds::coolify::{OLD_COPY, PROJECT};
use crate::model::{Address, Block, Error, Record, Role, SCOPE, ScopeName};
use crate::plan::{Blocked, Purpose, Request};
use crate::state::{Document, Documents, Ledger};

pub struct Move {
    from: ScopeName,
    to: ScopeName,
}

/// Secrets may be set for an org before it exists.
fn is_begun(document: &Document) -> bool {
    document.records.keys().any(|address| address.kind.role != Role::Secret)
}

impl Workspace {
    /// The slugs that these scopes had before, each with the present one.
    pub(super) fn former_names(&self, scopes: &BTreeSet<ScopeName>) -> BTreeMap<ScopeName, ScopeName> {
        let declared = scopes.iter().filter_map(|name| self.files.project.scopes.get(name));
        declared.filter_map(|scope| Some((scope.former_name()?, scope.name.clone()))).collect()
    }

    /// Puts each renamed org's document under its new slug, in memory.
    pub(super) fn follow_renames(
        &self,
        request: &mut Request,
        documents: &mut Documents,
    ) -> Result<Vec<Move>, Error> {
        let mut moves = Vec::new();
        for (from, to) in self.former_names(&self.files.expanded.desired.scopes) {
            if documents.get(&from).is_none_or(|old| old.records.is_empty()) {
                continue;
            }
            let is_asked = (request.scopes.remove(&from), request.scopes.contains(&to));
            if is_asked == (false, false) {
                continue;
            } else if !is_asked.1 || request.purpose != Purpose::Converge {
                return Err(Error::new(format!(
                    "`{from}` is being renamed to `{to}`, and its state has not moved yet"
                ))
                .hint(format!("run `orgform apply {to}` first")));
            }
            let (old, new) =
                (documents.remove(&from).unwrap_or_default(), documents.remove(&to).unwrap_or_default());
            // Where the rename is being taken back, the new slug's document is the one that was left behind.
            let is_copy = old.moved_to.as_ref() == Some(&to) || new.moved_to.as_ref() == Some(&from);
            if is_begun(&new) && !is_copy {
                return Err(Error::new(format!("`{to}` cannot take the state of `{from}`, since it has state of its own"))
                    .hint(format!("remove `renamed_from`; if `{to}` was made by mistake, run `orgform destroy {to}` and then put it back")));
            } else if let Some(copy) = old.records.keys().find(|address| address.kind.is(&OLD_COPY)) {
                return Err(Error::new(format!("`{from}` has an old copy from a move, {copy}"))
                    .hint("give the file its old name, finish the move and delete its old copies first"));
            } else if !old.repairs.is_empty() {
                return Err(Error::new(format!("`{from}` has a drift repair that is not finished"))
                    .hint("give the file its old name, and finish the repair first"));
            }
            let mut moved = moved(old, &from, &to);
            for (address, secret) in
                new.records.into_iter().filter(|(address, _)| address.kind.role == Role::Secret)
            {
                if !moved.records.get(&address).is_some_and(|held| held.holds_data) {
                    moved.records.insert(address, secret);
                }
            }
            documents.insert(to.clone(), moved);
            moves.push(Move { from, to });
        }
        for (scope, document) in
            documents.iter().filter(|(scope, it)| request.scopes.contains(scope) && is_begun(it))
        {
            if let Some(to) = &document.moved_to {
                return Err(Error::new(format!("the rename of `{scope}` to `{to}` was cut short")).hint(
                    format!("give the file the name `{to}` with `renamed_from: {scope}` again, and apply"),
                ));
            }
        }
        Ok(moves)
    }

    /// `ledger` holds the documents as [`Self::follow_renames`] left them.
    pub(super) async fn move_state(&self, moves: &[Move], ledger: &Ledger) -> Result<(), Error> {
        for Move { from, to } in moves {
            let scopes = BTreeSet::from([from.clone()]);
            let old = self.ledger(self.load(&scopes).await?, &scopes);
            old.edit(from, |document| document.moved_to = Some(to.clone()));
            old.save(from).await?;
            ledger.edit(to, |_| ());
            ledger.save(to).await?;
            old.edit(from, |document| {
                *document = Document { moved_to: Some(to.clone()), ..Document::default() }
            });
            old.save(from).await?;
        }
        Ok(())
    }

    /// Takes out of the request each new org that is much like one whose file is gone.
    pub(super) async fn hold_back_lookalikes(
        &self,
        request: &mut Request,
        documents: &Documents,
    ) -> Result<Vec<Blocked>, Error> {
        let (project, desired) = (&self.files.project, &self.files.expanded.desired);
        let is_new = |scope: &&ScopeName| {
            !scope.is_platform()
                && desired.scopes.contains(scope)
                && !documents.get(scope).is_some_and(is_begun)
        };
        let new = Vec::from_iter(request.scopes.iter().filter(is_new).cloned());
        if new.is_empty() || request.destroy {
            return Ok(Vec::new());
        }
        let mut gone = &(&self.store.scopes().await? - &desired.scopes) - &project.skipped;
        let renamed = self.former_names(&desired.scopes);
        gone.retain(|scope| !renamed.contains_key(scope) && !project.blank.contains(scope));
        if gone.is_empty() {
            return Ok(Vec::new());
        }
        let (gone, mut blocked) = (self.peek(&gone).await?, Vec::new());
        for scope in new {
            let declared = desired.resources.keys().filter(|address| address.scope == scope);
            let declared: BTreeSet<String> = declared.filter_map(trait_of).collect();
            let is_alike = |(_, old): &(&ScopeName, &Document)| {
                let held: BTreeSet<String> = old.records.keys().filter_map(trait_of).collect();
                2 * held.intersection(&declared).count() > held.len()
            };
            let Some((old, _)) = gone.iter().find(is_alike) else { continue };
            let block = Block::new(
                format!(
                    "`{scope}` is new, and is much like `{old}`, whose file is gone; it would start empty"
                ),
                format!(
                    "if it is the same org, add `renamed_from: {old}`; if not, restore orgs/{old}.yaml or run `orgform destroy {old}`"
                ),
            );
            blocked.push(Blocked {
                address: Address::new(&scope, &SCOPE, scope.as_str()),
                declared: None,
                block,
                behind: None,
            });
            request.scopes.remove(&scope);
        }
        Ok(blocked)
    }
}

/// An address without its scope, unless its name follows from the slug or from a host.
fn trait_of(address: &Address) -> Option<String> {
    let is_own = address.kind.role == Role::Object
        && !address.name.contains('.')
        && address.name != address.scope.as_str();
    is_own.then(|| address.local())
}

/// Each object is then like one whose key was renamed: it is known by its id and its old mark, and gets the new.
fn moved(mut document: Document, from: &ScopeName, to: &ScopeName) -> Document {
    let follow = |address: &Address| match address {
        _ if address.scope != *from => address.clone(),
        _ if address.kind.is(&PROJECT) => address.in_scope(to).named(to.to_string()),
        _ => address.in_scope(to),
    };
    let record = |(address, mut record): (Address, Record)| {
        record.edges.follow(follow);
        record.retiring.iter_mut().for_each(|old| old.edges.follow(follow));
        record.moved_from.take_if(|first| *first == follow(&address));
        record.moved_from.get_or_insert_with(|| address.clone());
        (follow(&address), record)
    };
    document.records = std::mem::take(&mut document.records).into_iter().map(record).collect();
    for release in &mut document.releases.log {
        release.running =
            std::mem::take(&mut release.running).into_iter().map(|(at, it)| (follow(&at), it)).collect();
        release.variables =
            std::mem::take(&mut release.variables).into_iter().map(|(at, it)| (follow(&at), it)).collect();
    }
    document.releases.holds.iter_mut().for_each(|hold| hold.address = follow(&hold.address));
    Document { moved_to: None, inputs: None, ..document }
}
