//! A plan's identity: what it would do, and nothing that varies between two runs that would do the same.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value as Json, json};

use super::{Action, Change, Inputs, Plan, Step, Target, Work};
use crate::model::{Address, Error, Expr, RemoteId, ScopeName, Value, sha256_hex};

/// A hash under a secret key, so that a guess at a sensitive value cannot be tested against a digest.
pub type KeyedHash<'a> = &'a dyn Fn(&[u8]) -> Result<String, Error>;

#[derive(Debug, Clone)]
pub struct Digest {
    pub whole: String,
    /// One for each of the plan's steps, so that a stale plan can say which differ. It covers the
    /// hidden steps at the same address too.
    pub steps: Vec<String>,
    /// One for each scope that has steps, so that an approval can hold for some scopes and not for others.
    pub scopes: BTreeMap<ScopeName, String>,
}

impl Plan {
    /// `destination` says where some steps go: to which platform and accounts, and in which waves.
    pub fn digest(
        &self,
        inputs: &Inputs<'_>,
        destination: &dyn Fn(&[&Step]) -> String,
        keyed: KeyedHash<'_>,
    ) -> Result<Digest, Error> {
        let written: BTreeSet<&Address> = self.steps.iter().map(|step| &step.address).collect();
        let mut hidden = BTreeMap::<&Address, Vec<&Step>>::new();
        for step in self.steps.iter().filter(|step| !step.shown) {
            hidden.entry(&step.address).or_default().push(step);
        }
        let of_step = |step: &Step| {
            let mut text = Exposer { plan: self, inputs, written: &written, secret: false };
            let halves = hidden.get(&step.address).into_iter().flatten().copied();
            let json: Json = std::iter::once(step).chain(halves).map(|step| text.step(step)).collect();
            let json = json.to_string();
            let mut digest = if text.secret { keyed(json.as_bytes())? } else { sha256_hex(json) };
            digest.truncate(32);
            Ok(digest)
        };
        let steps = self.steps.iter().map(of_step).collect::<Result<Vec<_>, Error>>()?;
        let mut by_scope = BTreeMap::<&ScopeName, (Vec<&Step>, BTreeSet<&String>)>::new();
        for (step, digest) in self.steps.iter().zip(&steps) {
            let own = by_scope.entry(&step.address.scope).or_default();
            own.0.push(step);
            own.1.insert(digest);
        }
        let scopes = by_scope.into_iter().map(|(scope, (own, digests))| {
            (scope.clone(), sha256_hex(json!([destination(&own), digests]).to_string()))
        });
        let whole = sha256_hex(json!([destination(&Vec::from_iter(&self.steps)), steps]).to_string());
        Ok(Digest { whole, scopes: scopes.collect(), steps })
    }
}

/// Spells steps out, secrets included.
struct Exposer<'a> {
    plan: &'a Plan,
    inputs: &'a Inputs<'a>,
    /// The resources whose outputs are still to come.
    written: &'a BTreeSet<&'a Address>,
    /// Whether it has met a secret. A reference to one is not one, so a first plan needs no key.
    secret: bool,
}

impl Exposer<'_> {
    fn step(&mut self, step: &Step) -> Json {
        let changes: Json = step.changes.iter().map(|change| self.change(change)).collect();
        // A deployment and a job have fields that they do not show as changes.
        let deployed = self
            .inputs
            .desired
            .resources
            .get(&step.address)
            .filter(|_| matches!(step.action, Action::Deploy | Action::Run));
        let fields = deployed.into_iter().flat_map(|resource| &resource.fields);
        let fields: Json = fields.map(|(name, expr)| json!([name, self.expr(expr)])).collect();
        json!([
            step.address,
            step.action.as_str(),
            step.shown,
            step.data_loss,
            self.objects(step),
            changes,
            fields
        ])
    }

    /// The live objects that the step writes over or deletes.
    fn objects<'s>(&'s self, step: &'s Step) -> Vec<&'s RemoteId> {
        let record = self.plan.revised.get(self.inputs.records, &step.address);
        let retiring = record.into_iter().flat_map(|record| &record.retiring);
        let records: Vec<_> = match &step.work {
            _ if step.action == Action::Deploy => Vec::new(),
            Work::Create => Vec::new(),
            Work::Update { live, .. } => return vec![&live.id],
            Work::Retire => retiring.collect(),
            Work::Supersede { .. } | Work::Remove { .. } | Work::Forget => retiring.chain(record).collect(),
        };
        let ids: BTreeSet<&RemoteId> = records.into_iter().filter_map(|record| record.id.as_ref()).collect();
        ids.into_iter().collect()
    }

    fn change(&mut self, change: &Change) -> Json {
        let from = change.from.as_ref().map(|from| self.value(from, change.sensitive));
        let to = match &change.to {
            Target::Value(value) => json!({ "value": self.value(value, change.sensitive) }),
            Target::Absent => Json::Null,
            Target::Unknown(expr) => json!({ "unknown": self.expr(expr) }),
        };
        json!([change.field, from, to])
    }

    fn value(&mut self, value: &Value, sensitive: bool) -> Json {
        self.secret |= sensitive || value.is_sensitive();
        value.expose().clone()
    }

    /// Its references, with the values of those that are settled already.
    fn expr(&mut self, expr: &Expr) -> Json {
        self.secret |= expr.holds_secret();
        let (plan, inputs, written) = (self.plan, self.inputs, self.written);
        let settled = expr.refs().into_iter().filter(|reference| !written.contains(&reference.address));
        let values = settled.map(|reference| {
            let record = plan.revised.get(inputs.records, &reference.address)?;
            Some(self.value(&record.output(&reference.output)?, reference.sensitive))
        });
        json!([expr.expose_shape(), values.collect::<Vec<_>>()])
    }
}
