//! The firewall rules that a zone's tenants share.
//!
//! Each has one action, and an expression of the form `(http.host in {"a" "b"} and (CONDITION)) or (…)`. A host never
//! passes from one rule to another, so no write leaves it unguarded for a moment.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

use super::client::Client;
use super::firewall_rule::{Firewall, beyond};
use super::rulesets::{PATIENCE, Phase, Rule, Ruleset, by_zone, no_room, not_on_plan};
use super::zone::{Plan, Zone};
use crate::kinds::cloudflare::expression::{LONGEST, bracketed, quoted};
use crate::kinds::cloudflare::{IN_ZONE, SHARED_RULE, SharedRuleKind};
use crate::model::{
    Batched, Block, Claim, Condition, Error, Fault, Mark, Memo, Object, Observation, Observations, Op, Probe,
    RemoteId, Values, Write, Written, sha256_hex,
};

/// The hosts of each condition.
type Clauses = BTreeMap<String, BTreeSet<String>>;

fn spell(clauses: &Clauses) -> String {
    let clause = |(condition, hosts): (&String, &BTreeSet<String>)| {
        let hosts = Vec::from_iter(hosts.iter().map(|host| quoted(host)));
        format!("(http.host in {{{}}} and ({condition}))", hosts.join(" "))
    };
    Vec::from_iter(clauses.iter().map(clause)).join(" or ")
}

fn parse(expression: &str) -> Option<Clauses> {
    let clause = |text: &str| {
        let (hosts, condition) = text.strip_prefix("http.host in {")?.split_once("} and (")?;
        let hosts = hosts.split(' ').map(|host| host.trim_matches('"').to_owned());
        Some((condition.strip_suffix(')')?.to_owned(), hosts.collect()))
    };
    let clauses: Clauses = bracketed(expression)?.into_iter().map(clause).collect::<Option<_>>()?;
    (spell(&clauses) == expression.trim()).then_some(clauses)
}

/// One host under one condition.
struct Place<'a> {
    host: &'a str,
    condition: &'a str,
    action: &'a str,
}

impl<'a> Place<'a> {
    fn of(fields: &'a Values<SharedRuleKind>) -> Result<Self, Error> {
        let (host, action) = (fields.need(SHARED_RULE.host)?, fields.need(SHARED_RULE.action)?);
        Ok(Self { host, action, condition: fields.need(SHARED_RULE.expression)? })
    }

    fn id(&self) -> String {
        format!("{}/{}/{:.12}", self.host, self.action, sha256_hex(self.condition))
    }
}

struct Shared {
    /// Its id and its `ref`, once it exists.
    live: Option<(String, Option<String>)>,
    action: String,
    clauses: Clauses,
    /// It was turned off or given another action.
    is_altered: bool,
    is_edited: bool,
}

impl Shared {
    fn has(&self, place: &Place<'_>) -> bool {
        self.action == place.action
            && self.clauses.get(place.condition).is_some_and(|all| all.contains(place.host))
    }

    fn with(&self, place: &Place<'_>) -> Clauses {
        let mut clauses = self.clauses.clone();
        clauses.entry(place.condition.to_owned()).or_default().insert(place.host.to_owned());
        clauses
    }
}

/// The shared rules of one platform in one zone.
struct Table {
    /// What their marks start with.
    owner: String,
    shared: Vec<Shared>,
    /// How many more rules the zone's plan allows.
    free: usize,
}

impl Table {
    fn of(rules: &[Rule], mark: &Mark, plan: Plan) -> Result<Self, Block> {
        let owner = format!("{}/platform/shared.", mark.scope().split('/').next().unwrap_or_default());
        let mut shared = Vec::new();
        for rule in rules {
            let named = rule.description.as_deref().and_then(Mark::owner_in);
            let Some(action) = named.and_then(|named| named.strip_prefix(&owner)) else { continue };
            let clauses = parse(&rule.expression).ok_or_else(|| {
                let hint = "undo the edit in Cloudflare; or delete the rule, and apply all scopes";
                Block::new(format!("the tenants' shared firewall rule {} was edited by hand", rule.id), hint)
            })?;
            let is_altered = rule.enabled == Some(false) || rule.action != action;
            let live = Some((rule.id.clone(), rule.r#ref.clone()));
            shared.push(Shared { live, action: action.to_owned(), clauses, is_altered, is_edited: false });
        }
        Ok(Self { owner, shared, free: Firewall::most_rules(plan).saturating_sub(rules.len()) })
    }

    /// Says whether there was room.
    fn add(&mut self, place: &Place<'_>) -> bool {
        if let Some(rule) = self.shared.iter_mut().find(|rule| rule.has(place)) {
            rule.is_edited |= rule.is_altered;
            return true;
        }
        let fits =
            |rule: &&mut Shared| rule.action == place.action && spell(&rule.with(place)).len() <= LONGEST;
        let fitting = self.shared.iter_mut().filter(fits);
        if let Some(rule) = fitting.min_by_key(|rule| !rule.clauses.contains_key(place.condition)) {
            (rule.clauses, rule.is_edited) = (rule.with(place), true);
            return true;
        }
        let Some(free) = self.free.checked_sub(1) else { return false };
        let action = place.action.to_owned();
        let new = Shared { live: None, action, clauses: Clauses::new(), is_altered: false, is_edited: true };
        self.shared.push(Shared { clauses: new.with(place), ..new });
        self.free = free;
        true
    }

    fn remove(&mut self, place: &Place<'_>) {
        for rule in self.shared.iter_mut().filter(|rule| rule.has(place)) {
            rule.clauses.entry(place.condition.to_owned()).or_default().remove(place.host);
            rule.clauses.retain(|_, hosts| !hosts.is_empty());
            rule.is_edited = true;
        }
    }
}

pub struct SharedRules(pub Arc<Client>);

type Outcome = Result<Written<SharedRuleKind>, Error>;

impl SharedRules {
    async fn observe(
        &self,
        memo: &Memo,
        probes: &[(usize, &Probe<SharedRuleKind>)],
    ) -> Result<Vec<(usize, Observation<SharedRuleKind>)>, Error> {
        let Some((_, first)) = probes.first() else { return Ok(Vec::new()) };
        let name = first.fields.need(IN_ZONE.zone)?;
        let zone = self.0.zone_of(memo, &first.fields, first.record.as_ref()).await?;
        let rules = match &zone {
            Some(zone) => self.0.ruleset(zone, Firewall::NAME).await?.unwrap_or_default().rules,
            None => Vec::new(),
        };
        let plan = zone.as_ref().map(|zone| zone.plan()).unwrap_or_default();
        let mut table = Table::of(&rules, &first.mark, plan);
        let mut observe = |probe: &Probe<SharedRuleKind>| -> Result<Observation<SharedRuleKind>, Error> {
            let place = Place::of(&probe.fields)?;
            let table = match &mut table {
                Ok(table) => table,
                Err(block) => return Ok(Observation::unreadable(block.clone())),
            };
            if let Some((rule, zone)) = table.shared.iter().find(|rule| rule.has(&place)).zip(zone.as_ref()) {
                let ours = Claim::Ours { intent: None, adopted: false, outdated: false };
                let mut object = Object::new(RemoteId::new(place.id()), ours, probe.fields.clone());
                if rule.is_altered {
                    object.condition = Condition::Unfinished("its rule was turned off or changed".to_owned());
                }
                return Ok(Observation::of([Object { notes: zone.notes(), ..object }]));
            }
            Ok(match beyond(plan, place.condition, place.action) {
                Some(what) => Observation::default().unwritable(not_on_plan(name, plan, &what)),
                None if !probe.declared || table.add(&place) => Observation::default(),
                None => Observation::default().unwritable(no_room::<Firewall>(name, plan)),
            })
        };
        probes.iter().map(|(at, probe)| Ok((*at, observe(probe)?))).collect()
    }

    async fn rewrite(&self, zone: &Zone, writes: &[&Write<SharedRuleKind>]) -> Result<Vec<Outcome>, Error> {
        let Some(first) = writes.first() else { return Ok(Vec::new()) };
        let mut ruleset = self.0.ruleset(zone, Firewall::NAME).await?;
        let rules = ruleset.as_ref().map(|it| it.rules.as_slice()).unwrap_or_default();
        let mut table = Table::of(rules, &first.mark, zone.plan())?;
        let edit = |write: &&Write<SharedRuleKind>| -> Outcome {
            let place = Place::of(&write.fields)?;
            match write.op {
                Op::Delete(_) => table.remove(&place),
                _ if table.add(&place) => {}
                _ => return Err(no_room::<Firewall>(&zone.name, zone.plan()).into()),
            }
            Ok(zone.written(place.id()))
        };
        let outcomes = Vec::from_iter(writes.iter().map(edit));
        let edited = Vec::from_iter(table.shared.iter().filter(|rule| rule.is_edited));
        for (number, rule) in edited.iter().enumerate() {
            ruleset = Some(self.send(first, zone, (&table.owner, rule), ruleset).await.map_err(|error| {
                // What the earlier requests wrote must not be forgotten.
                if number > 0 && error.fault.is_harmless() { error.with_fault(Fault::Failed) } else { error }
            })?);
        }
        // The lease is held until reads show this version, lest the next writer start from an older one.
        let version = |ruleset: Option<Ruleset>| ruleset?.version?.parse::<u64>().ok();
        if let Some(stored) = version(ruleset).filter(|_| !edited.is_empty()) {
            let shown = || async {
                Ok(version(self.0.ruleset(zone, Firewall::NAME).await?).filter(|it| *it >= stored))
            };
            first.wait_for("the zone's new rules", PATIENCE, shown).await?;
        }
        Ok(outcomes)
    }

    /// Writes one rule, and gives the ruleset as it then is.
    async fn send(
        &self,
        write: &Write<SharedRuleKind>,
        zone: &Zone,
        (owner, rule): (&str, &Shared),
        ruleset: Option<Ruleset>,
    ) -> Result<Ruleset, Error> {
        let expression = spell(&rule.clauses);
        let mut body = json!({
            "description": format!("Shared by tenants, and not to be edited. orgform={owner}{}", rule.action),
            "expression": expression,
            "action": rule.action,
            "enabled": true,
        });
        let Some(((id, reference), known)) = rule.live.as_ref().zip(ruleset.as_ref()) else {
            body["ref"] =
                format!("orgform_{:.16}", sha256_hex(json!([write.record.token, expression]).to_string()))
                    .into();
            return self.0.add_rule(write, (zone, Firewall::NAME), ruleset, &body).await;
        };
        if rule.clauses.is_empty() {
            return self
                .0
                .delete(&known.path(zone, id))
                .await?
                .found(&[])
                .map(|left| left.or(ruleset).unwrap_or_default());
        }
        body["ref"] = json!(reference.as_ref().unwrap_or(id));
        self.0.patch(&known.path(zone, id), &body).await?.result()
    }
}

#[async_trait]
impl Batched for SharedRules {
    type Kind = SharedRuleKind;

    async fn read(&self, memo: &Memo, probes: &[Probe<SharedRuleKind>]) -> Observations<SharedRuleKind> {
        let mut all = BTreeMap::new();
        for probes in by_zone(probes)? {
            all.extend(self.observe(memo, &probes).await?);
        }
        Ok(all.into_values().collect())
    }

    async fn write(&self, writes: &[Write<SharedRuleKind>]) -> Vec<Outcome> {
        let neediest = writes.iter().min_by_key(|write| matches!(write.op, Op::Delete(_)));
        let Some(neediest) = neediest else { return Vec::new() };
        let zone = match self.0.zone_for(neediest).await {
            Ok(Some(zone)) => zone,
            other => return vec![other.map(|_| Written::default()); writes.len()],
        };
        let error = match self.rewrite(&zone, &Vec::from_iter(writes)).await {
            Ok(outcomes) => return outcomes,
            Err(error) => error,
        };
        if error.fault != Fault::Refused || writes.len() == 1 {
            return vec![Err(error); writes.len()];
        }
        // One tenant's faulty expression must not fail the others.
        let mut outcomes = Vec::new();
        for write in writes {
            outcomes.extend(self.rewrite(&zone, &[write]).await.unwrap_or_else(|error| vec![Err(error)]));
        }
        outcomes
    }
}
