//! `--changed`: a digest of all that a scope's plan depends on, apart from live state.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::{Value as Json, json};

use super::Workspace;
use super::files::expand_project;
use crate::model::{Address, Desired, Error, Record, Records, Ref, Resource, Role, ScopeName};
use crate::state::Documents;

impl Workspace {
    /// Those of the scopes whose inputs are as at the end of their last full apply, and in which no key is
    /// due for renewal. Only state is read.
    pub async fn unchanged(&self, scopes: &BTreeSet<ScopeName>) -> Result<BTreeSet<ScopeName>, Error> {
        let documents = self.load(&self.consulted(scopes).await?).await?;
        let (placements, none) = (self.placements(&documents), BTreeSet::new());
        let placed = (!placements.is_empty())
            .then(|| expand_project(&self.files.project, &BTreeSet::new(), &none, &placements));
        let desired = &placed.as_ref().unwrap_or(&self.files.expanded).desired;
        let applied = |scope: &ScopeName| documents.get(scope)?.inputs.as_ref();
        let is_due = |resource: &&Resource| {
            let record =
                documents.get(&resource.address.scope).and_then(|it| it.records.get(&resource.address));
            record.is_some_and(|record| resource.is_due(record, Timestamp::now()))
        };
        let renewable = desired.resources.values().filter(|resource| resource.renew_after.is_some());
        let due: BTreeSet<&ScopeName> = renewable.filter(is_due).map(|it| &it.address.scope).collect();
        let known = desired
            .scopes
            .intersection(scopes)
            .filter(|scope| applied(scope).is_some() && !due.contains(scope));
        let digests = self.input_digests(desired, &documents, known)?;
        Ok(digests
            .into_iter()
            .filter(|(scope, now)| applied(scope) == Some(now))
            .map(|(scope, _)| scope)
            .collect())
    }

    pub(super) fn input_digests<'s>(
        &self,
        desired: &Desired,
        documents: &Documents,
        scopes: impl Iterator<Item = &'s ScopeName>,
    ) -> Result<BTreeMap<ScopeName, String>, Error> {
        let mut declared = BTreeMap::<&ScopeName, Vec<&Resource>>::new();
        for (address, resource) in &desired.resources {
            declared.entry(&address.scope).or_default().push(resource);
        }
        let bindings = self.bindings();
        let digest = |scope: &ScopeName| {
            let own = declared.get(scope).map(Vec::as_slice).unwrap_or_default();
            let inputs = json!([
                bindings,
                desired.unprotected.contains(scope),
                own.iter().copied().map(declaration).collect::<Json>(),
                borrowed(desired, documents, scope, own),
                documents.get(scope).map(|document| held(&document.records)),
            ]);
            Ok((scope.clone(), self.keyring.keyed_hash(inputs.to_string().as_bytes())?))
        };
        scopes.map(digest).collect()
    }
}

/// Local files are in it through their hashes, and `${env.*}` through its values.
fn declaration(resource: &Resource) -> Json {
    let fields = resource.fields.iter().map(|(name, expr)| json!([name, expr.expose_shape()]));
    let Resource { address, edges, renamed_from, holds_data, renew_after, .. } = resource;
    json!([address, fields.collect::<Json>(), edges, renamed_from, holds_data, renew_after])
}

fn references(resource: &Resource) -> impl Iterator<Item = &Ref> {
    resource.fields.values().flat_map(|expr| expr.refs())
}

/// The values that a scope takes from others, and the declarations behind them: a change to one of
/// those may change the value in the very run that is being planned.
fn borrowed(desired: &Desired, documents: &Documents, scope: &ScopeName, own: &[&Resource]) -> Json {
    let foreign = |reference: &&Ref| reference.address.scope != *scope;
    let mut pending: Vec<&Ref> = own.iter().copied().flat_map(references).filter(foreign).collect();
    let mut values = BTreeMap::<(&Address, &str), Json>::new();
    let mut sources = BTreeMap::<&Address, Json>::new();
    while let Some(Ref { address, output, .. }) = pending.pop() {
        let record = documents.get(&address.scope).and_then(|document| document.records.get(address));
        let value = record.and_then(|record| record.output(output));
        values.insert((address, output), value.map(|value| value.expose().clone()).into());
        if let Some(source) = desired.resources.get(address).filter(|_| !sources.contains_key(address)) {
            sources.insert(address, declaration(source));
            pending.extend(references(source).filter(foreign));
        }
    }
    json!([Vec::from_iter(values), Vec::from_iter(sources.values())])
}

/// What `secret set` and `state forget` can change between two applies.
fn held(records: &Records) -> Json {
    let one = |(address, record): (&Address, &Record)| {
        let secrets = record.outputs.iter().filter(|_| address.kind.role == Role::Secret);
        json!([address, record.phase, secrets.map(|(_, value)| value.expose()).collect::<Vec<_>>()])
    };
    records.iter().map(one).collect()
}
