//! Rate-limit rules, each written on its own so that the others in the ruleset stay untouched.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::client::Client;
use super::marked;
use super::reply::{Reply, UNROUTED};
use super::zone::{Plan, Zone};
use crate::http::escape;
use crate::kinds::cloudflare::{IN_ZONE, RATE_LIMIT, RateLimitKind};
use crate::model::{
    AsRead, Batched, Block, Claim, Error, Fault, Field, Memo, Object, Observation, Op, Probe, RemoteId,
    Values, Write, Written,
};

pub(super) const PHASE: &str = "http_ratelimit";
const NO_ENTRYPOINT: u64 = 10003;
const SECOND_ENTRYPOINT: u64 = 20217;
const REPEATED_REF: u64 = 20023;
const DESCRIPTION_ROOM: usize = 200;
const CHARACTERISTICS: [&str; 2] = ["cf.colo.id", "ip.src"];
const PATH_TEST: &str = "starts_with(http.request.uri.path, ";
/// How long a ruleset that exists gets to show in reads.
const PATIENCE: Duration = Duration::from_secs(30);

/// The least plan on which an expression may use each of these fields.
const FIELDS: [(&str, Plan); 7] = [
    ("http.host", Plan::Pro),
    ("http.request.uri", Plan::Pro),
    ("http.request.full_uri", Plan::Pro),
    ("http.request.uri.query", Plan::Pro),
    ("http.request.method", Plan::Business),
    ("http.user_agent", Plan::Business),
    ("ip.src", Plan::Business),
];

/// The most rules, and the longest `period` and `block_for` in seconds.
fn limits(plan: Plan) -> (usize, u64, u64) {
    match plan {
        Plan::Free => (1, 10, 10),
        Plan::Pro => (2, 60, 3600),
        Plan::Business => (5, 600, 86_400),
        Plan::Enterprise => (usize::MAX, u64::MAX, u64::MAX),
    }
}

#[derive(Default, Deserialize)]
struct Ruleset {
    id: String,
    #[serde(default)]
    rules: Vec<Rule>,
}

#[derive(Deserialize)]
struct Rule {
    id: String,
    r#ref: Option<String>,
    description: Option<String>,
    expression: String,
    action: String,
    enabled: Option<bool>,
    #[serde(default)]
    ratelimit: Counting,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Counting {
    characteristics: Vec<String>,
    period: u64,
    requests_per_period: u64,
    mitigation_timeout: u64,
    counting_expression: Option<String>,
}

impl Rule {
    fn object(&self, zone: &Zone, probe: &Probe<RateLimitKind>) -> Object<RateLimitKind> {
        let counting = &self.ratelimit;
        let quoted = self.expression.strip_prefix(PATH_TEST).and_then(|rest| rest.strip_suffix(')'));
        let path = quoted.and_then(|quoted| serde_json::from_str::<String>(quoted).ok());
        let path = path.filter(|_| !probe.fields.has(RATE_LIMIT.expression));
        let counted_by: BTreeSet<&str> = counting.characteristics.iter().map(String::as_str).collect();
        let fields = Values::new()
            .with(IN_ZONE.zone, probe.fields.get(IN_ZONE.zone))
            .with(RATE_LIMIT.expression, path.is_none().then_some(self.expression.trim()))
            .with(RATE_LIMIT.path, path)
            .with(RATE_LIMIT.requests, AsRead(counting.requests_per_period))
            .with(RATE_LIMIT.period, format!("{}s", counting.period))
            .with(RATE_LIMIT.block_for, format!("{}s", counting.mitigation_timeout))
            .with(RATE_LIMIT.action, Some(self.action.as_str()).filter(|action| *action != "block"))
            .with(RATE_LIMIT.enabled, self.enabled.filter(|enabled| !enabled))
            .with(
                RATE_LIMIT.characteristics,
                Some(Vec::from_iter(counted_by)).filter(|names| *names != CHARACTERISTICS),
            )
            .with(
                RATE_LIMIT.counting_expression,
                counting.counting_expression.clone().filter(|it| !it.is_empty()),
            );
        let claim = probe.mark.claim(self.description.as_deref());
        Object { notes: zone.notes(), ..Object::new(RemoteId::new(&self.id), claim, fields) }
    }
}

fn seconds(fields: &Values<RateLimitKind>, field: Field<RateLimitKind, String>) -> Result<u64, Error> {
    let seconds = fields.need(field)?.trim_end_matches('s').parse();
    seconds.map_err(|_| Error::new(format!("`{}` is not a number of seconds", field.name())))
}

/// What the zone's plan has against the rule itself.
fn beyond(plan: Plan, fields: &Values<RateLimitKind>) -> Result<Option<Block>, Error> {
    let (_, period, block_for) = limits(plan);
    let zone = fields.need(IN_ZONE.zone)?;
    let block = |what: String| {
        let reason = format!("{zone} is on Cloudflare's {plan:?} plan, where {what}");
        Block::new(reason, "change the rule, or upgrade the zone")
    };
    for (field, most) in [(RATE_LIMIT.period, period), (RATE_LIMIT.block_for, block_for)] {
        if seconds(fields, field)? > most {
            return Ok(Some(block(format!("`{}` is at most {most}s", field.name()))));
        }
    }
    let expression =
        fields.get(RATE_LIMIT.expression).unwrap_or_default().replace("\\\\", "").replace("\\\"", "");
    let outside_strings = expression.split('"').step_by(2);
    let mut words =
        outside_strings.flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && !"._".contains(c)));
    let forbidden = words.find(|word| FIELDS.iter().any(|(field, least)| field == word && plan < *least));
    Ok(forbidden.map(|field| block(format!("a rate limit cannot test `{field}`"))))
}

fn body(write: &Write<RateLimitKind>, reference: &str, description: &str) -> Result<Json, Error> {
    let expression = match write.fields.get(RATE_LIMIT.path) {
        Some(path) => format!("{PATH_TEST}{})", json!(path)),
        None => write.fields.need(RATE_LIMIT.expression)?.to_owned(),
    };
    Ok(json!({
        "ref": reference,
        "description": marked(description, &write.mark, DESCRIPTION_ROOM),
        "expression": expression,
        "action": "block",
        "enabled": true,
        "ratelimit": {
            "characteristics": CHARACTERISTICS,
            "period": seconds(&write.fields, RATE_LIMIT.period)?,
            "requests_per_period": write.fields.need(RATE_LIMIT.requests)?,
            "mitigation_timeout": seconds(&write.fields, RATE_LIMIT.block_for)?,
        },
    }))
}

pub struct RateLimits(pub Arc<Client>);

impl RateLimits {
    async fn ruleset(&self, zone: &Zone) -> Result<Option<Ruleset>, Error> {
        let reply = self.0.get(&zone.path(&format!("rulesets/phases/{PHASE}/entrypoint"))).await?;
        if reply.has(&[UNROUTED]) && !zone.is_new { reply.result() } else { reply.found(&[NO_ENTRYPOINT]) }
    }

    /// One zone's probes are answered together, since they share the few rules that its plan allows.
    async fn observe(
        &self,
        memo: &Memo,
        probes: &[&Probe<RateLimitKind>],
    ) -> Result<Vec<Observation<RateLimitKind>>, Error> {
        let Some(first) = probes.iter().max_by_key(|probe| probe.record.is_some()) else {
            return Ok(Vec::new());
        };
        let zone = self.0.zone_of(memo, &first.fields, first.record.as_ref()).await?;
        let rules = match &zone {
            Some(zone) => self.ruleset(zone).await?.unwrap_or_default().rules,
            None => Vec::new(),
        };
        let seen_by = |probe: &Probe<RateLimitKind>| -> Vec<Object<RateLimitKind>> {
            zone.iter().flat_map(|zone| rules.iter().map(|rule| rule.object(zone, probe))).collect()
        };
        let own = |probe: &Probe<RateLimitKind>| -> Vec<Object<RateLimitKind>> {
            let same = |object: &Object<RateLimitKind>, field| {
                object.fields.value(field) == probe.fields.value(field)
            };
            let is_twin = |object: &Object<RateLimitKind>| {
                object.claim == Claim::Unmarked
                    && [RATE_LIMIT.path, RATE_LIMIT.expression, RATE_LIMIT.period]
                        .into_iter()
                        .all(|it| same(object, it))
            };
            let (own, others): (Vec<_>, Vec<_>) =
                seen_by(probe).into_iter().partition(|it| probe.recognises(it));
            if own.is_empty() { others.into_iter().filter(is_twin).collect() } else { own }
        };
        let plan = zone.as_ref().map(|zone| zone.plan()).unwrap_or_default();
        let (most, ..) = limits(plan);
        let mut taken = rules.len();
        let mut leaving = probes
            .iter()
            .filter(|probe| !probe.declared && probe.record.as_ref().is_some_and(|record| !record.adopted))
            .filter_map(|probe| probe.recorded_id())
            .filter(|id| rules.iter().any(|rule| rule.id == id.as_str()));
        let observe = |probe: &&Probe<RateLimitKind>| {
            let observation = Observation::of(own(probe));
            if !probe.declared {
                return Ok(observation);
            }
            if let Some(block) = beyond(plan, &probe.fields)? {
                return Ok(observation.unwritable(block));
            }
            if !observation.objects.is_empty() {
                return Ok(observation);
            }
            if taken < most {
                taken += 1;
                return Ok(observation);
            }
            // A rule that is being removed is in this one's way, so the create waits for its delete.
            if let Some(id) = leaving.next() {
                return Ok(Observation::of(seen_by(probe).into_iter().filter(|object| object.id == *id)));
            }
            let zone = probe.fields.need(IN_ZONE.zone)?;
            let allowed =
                if most == 1 { "one rate-limit rule".to_owned() } else { format!("{most} rate-limit rules") };
            Ok(observation.unwritable(Block::new(
                format!("{zone} is on Cloudflare's {plan:?} plan, which allows {allowed}, and this would be one more"),
                "remove another rule, here or in the dashboard, or upgrade the zone",
            )))
        };
        probes.iter().map(observe).collect()
    }

    async fn create(
        &self,
        zone: &Zone,
        write: &Write<RateLimitKind>,
    ) -> Result<Written<RateLimitKind>, Error> {
        let reference = format!("orgform_{}", write.intent()?.short());
        let rule = body(write, &reference, "")?;
        let written = |reply: Reply| {
            let rules = reply.created::<Ruleset>(&[REPEATED_REF])?.rules;
            let ours = rules.into_iter().rfind(|rule| rule.r#ref.as_ref() == Some(&reference));
            ours.map(|rule| zone.written(rule.id))
                .ok_or_else(|| Error::of(Fault::Unknown, "Cloudflare's reply does not hold the new rule"))
        };
        let ruleset = match self.ruleset(zone).await? {
            Some(ruleset) => ruleset,
            None => {
                // Unlike a PUT to the entrypoint, this cannot overwrite a ruleset that a read missed.
                let first = json!({"name": "default", "kind": "zone", "phase": PHASE, "rules": [rule]});
                let reply = self.0.post(&zone.path("rulesets"), &first).await?;
                if !reply.has(&[SECOND_ENTRYPOINT]) {
                    return written(reply);
                }
                write.wait_for("the zone's ruleset", PATIENCE, || self.ruleset(zone)).await?
            }
        };
        if let Some(made) = ruleset.rules.iter().find(|rule| rule.r#ref.as_ref() == Some(&reference)) {
            return Ok(zone.written(&made.id));
        }
        written(self.0.post(&zone.path(&format!("rulesets/{}/rules", escape(&ruleset.id))), &rule).await?)
    }

    async fn write_one(&self, write: &Write<RateLimitKind>) -> Result<Written<RateLimitKind>, Error> {
        let Some(zone) = self.0.zone_for(write).await? else { return Ok(Written::default()) };
        if let Op::Create = write.op {
            return self.create(&zone, write).await;
        }
        let id = write.id()?.as_str();
        let path =
            |ruleset: &Ruleset| zone.path(&format!("rulesets/{}/rules/{}", escape(&ruleset.id), escape(id)));
        let ruleset = self.ruleset(&zone).await?;
        if let Op::Delete(_) = write.op {
            if let Some(ruleset) = ruleset {
                self.0.delete(&path(&ruleset)).await?.deleted(&[])?;
            }
            return Ok(Written::default());
        }
        let ruleset = ruleset.unwrap_or_default();
        let live = ruleset.rules.iter().find(|rule| rule.id == id);
        let live = live.ok_or_else(|| Error::of(Fault::Unknown, "the rule is no longer in its ruleset"))?;
        let rule = body(
            write,
            live.r#ref.as_deref().unwrap_or(id),
            live.description.as_deref().unwrap_or_default(),
        )?;
        self.0.patch(&path(&ruleset), &rule).await?.result::<Ruleset>()?;
        Ok(zone.written(id))
    }
}

#[async_trait]
impl Batched for RateLimits {
    type Kind = RateLimitKind;

    async fn read(
        &self,
        memo: &Memo,
        probes: &[Probe<RateLimitKind>],
    ) -> Result<Vec<Observation<RateLimitKind>>, Error> {
        let mut zones = BTreeMap::<&str, (Vec<usize>, Vec<&Probe<RateLimitKind>>)>::new();
        // A zone's last free place goes to the first key, whatever order the probes came in.
        let mut by_key: Vec<_> = probes.iter().enumerate().collect();
        by_key.sort_by_key(|(_, probe)| &probe.address);
        for (at, probe) in by_key {
            zones.entry(probe.fields.need(IN_ZONE.zone)?).or_default().extend([(at, probe)]);
        }
        let (positions, groups): (Vec<_>, Vec<_>) = zones.into_values().unzip();
        let observed = try_join_all(groups.iter().map(|probes| self.observe(memo, probes))).await?;
        let ordered: BTreeMap<_, _> =
            positions.into_iter().flatten().zip(observed.into_iter().flatten()).collect();
        Ok(ordered.into_values().collect())
    }

    async fn write(&self, writes: &[Write<RateLimitKind>]) -> Vec<Result<Written<RateLimitKind>, Error>> {
        let mut results = Vec::new();
        for write in writes {
            results.push(self.write_one(write).await);
        }
        results
    }
}
