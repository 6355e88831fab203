//! A zone's rulesets for rate limits, the firewall and redirects, and what each plan may put in them.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::api::{Call, Checked, Fields, Outcome, Refusal, ensure, hex_id, ok, without_nulls};
use super::edge::Visitor;
use super::zones::{Plan, Zone};
use super::{expression, filter};
use crate::sandbox::exchange::Reply;
use crate::sandbox::json::{Read, merged};

const INVALID: u32 = 20021;
const RULE_FIELDS: [&str; 12] = [
    "id",
    "ref",
    "description",
    "expression",
    "action",
    "action_parameters",
    "enabled",
    "ratelimit",
    "logging",
    "position",
    "version",
    "last_updated",
];

#[derive(Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(rename = "http_ratelimit")]
    RateLimit,
    #[serde(rename = "http_request_firewall_custom")]
    Firewall,
    #[serde(rename = "http_request_dynamic_redirect")]
    Redirect,
}

const PHASES: [Phase; 3] = [Phase::RateLimit, Phase::Firewall, Phase::Redirect];

impl Phase {
    fn named(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }

    fn of(self, zone: &mut Zone) -> &mut Option<Ruleset> {
        match self {
            Self::RateLimit => &mut zone.rate_limits,
            Self::Firewall => &mut zone.firewall,
            Self::Redirect => &mut zone.redirects,
        }
    }

    fn most_rules(self, plan: Plan) -> usize {
        let by_plan = match self {
            Self::RateLimit => [1, 2, 5, 100],
            Self::Firewall => [5, 20, 100, 1000],
            Self::Redirect => [10, 25, 50, 300],
        };
        by_plan[plan as usize]
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Ruleset {
    id: String,
    #[serde(default)]
    phase: Phase,
    name: String,
    description: String,
    version: u64,
    updated: String,
    rules: Vec<Value>,
}

/// Refusals for want of a better plan carry no code.
pub fn entitled(holds: bool, what: &str) -> Checked<()> {
    let refusal = || Refusal { code: None, ..Refusal::bad(0, format!("not entitled to use {what}")) };
    if holds { Ok(()) } else { Err(refusal()) }
}

pub fn handle(zone: &mut Zone, call: &Call, path: &[&str]) -> Outcome {
    let dry_run = call.param("dry_run") == Some("true");
    let (plan, all) =
        (zone.plan, Vec::from_iter(PHASES.into_iter().filter_map(|phase| phase.of(zone).clone())));
    let entrypoint = |phase: &str| {
        let found = all.iter().find(|ruleset| Some(ruleset.phase) == Phase::named(phase));
        found
            .cloned()
            .ok_or_else(|| Refusal::missing(10003, "could not find entrypoint ruleset in the phase"))
    };
    let by_id = |id: &str| {
        let found = all.iter().find(|ruleset| ruleset.id == id);
        found.cloned().ok_or_else(|| Refusal::missing(10001, "could not find ruleset"))
    };
    let known =
        |phase: &str| Phase::named(phase).ok_or_else(|| Refusal::bad(INVALID, "Invalid value for `phase`"));
    let mut ruleset = match (call.method(), path) {
        ("GET", []) => return ok(Value::from_iter(all.iter().map(Ruleset::summary))),
        ("GET", ["phases", phase, "entrypoint"]) => return ok(entrypoint(phase)?.view()),
        ("GET", [id]) => return ok(by_id(id)?.view()),
        ("DELETE", [id]) => {
            by_id(id)?.phase.of(zone).take_if(|_| !dry_run);
            return Ok(Reply::empty(204));
        }
        ("POST", []) => {
            let body = call.body(INVALID)?;
            body.need(body.choice("kind", &["zone"])?, "kind")?;
            let phase = body.need_text("phase")?;
            ensure(
                entrypoint(phase).is_err(),
                20217,
                "exceeded maximum number of zone rulesets for the phase",
            )?;
            Ruleset::new(body.need_text("name")?, known(phase)?).replaced(call, plan)?
        }
        ("PUT", ["phases", phase, "entrypoint"]) => {
            entrypoint(phase).unwrap_or(Ruleset::new("default", known(phase)?)).replaced(call, plan)?
        }
        ("PUT", [id]) => by_id(id)?.replaced(call, plan)?,
        (_, [id, "rules", rest @ ..]) => by_id(id)?.edited(call, plan, rest)?,
        _ => return Err(Refusal::unrouted()),
    };
    let stored = ruleset.phase.of(zone);
    ruleset.check(plan, stored.as_ref().map_or(0, |old| old.rules.len()))?;
    if dry_run {
        return ok(Value::Null);
    }
    ruleset.version += 1;
    ruleset.updated = call.now();
    ok(stored.insert(ruleset).view())
}

impl Ruleset {
    /// The first rule that is turned on and takes the request. One that only logs ends nothing.
    pub fn first_for(&self, visitor: &Visitor<'_>) -> Option<&Value> {
        let mut live = self.rules.iter().filter(|rule| rule["enabled"] == true && rule["action"] != "log");
        live.find(|rule| filter::matches(rule.text("expression"), visitor))
    }

    fn new(name: &str, phase: Phase) -> Self {
        let (description, updated, rules) = Default::default();
        Self { id: hex_id(), phase, name: name.to_owned(), description, version: 0, updated, rules }
    }

    fn replaced(mut self, call: &Call, plan: Plan) -> Checked<Self> {
        let body = call.body(INVALID)?;
        body.only(&["name", "kind", "phase", "description", "rules"])?;
        body.choice("kind", &["zone"])?;
        ensure(
            body.text("phase")?.is_none_or(|it| Phase::named(it) == Some(self.phase)),
            INVALID,
            "wrong phase",
        )?;
        let renamed = self.version > 0 && body.text("name")?.is_some_and(|name| name != self.name);
        ensure(!renamed, INVALID, "the name of a ruleset cannot be modified")?;
        let mut rules = Vec::new();
        for rule in body.objects("rules")? {
            let old = match (rule.text("id")?, rule.text("ref")?) {
                (Some(id), _) => self.rules.get(self.index_of(id)?),
                (None, reference) => self.rules.iter().find(|old| Some(old.text("ref")) == reference),
            };
            rules.push(parse_rule(&rule, old, call, plan, self.phase)?);
        }
        self.rules = rules;
        self.description = body.text("description")?.unwrap_or_default().to_owned();
        Ok(self)
    }

    fn edited(mut self, call: &Call, plan: Plan, path: &[&str]) -> Checked<Self> {
        let (index, old) = match (call.method(), path) {
            ("POST", []) => (self.rules.len(), None),
            ("PATCH" | "DELETE", [id]) => {
                let index = self.index_of(id)?;
                (index, Some(self.rules.remove(index)))
            }
            _ => return Err(Refusal::unrouted()),
        };
        if call.method() == "DELETE" {
            return Ok(self);
        }
        let body = call.body(INVALID)?;
        let position = body.object("position")?;
        let rule = match old {
            Some(old) if position.is_some() && body.map.len() == 1 => old,
            old => parse_rule(&body, old.as_ref(), call, plan, self.phase)?,
        };
        let index = position.map_or(Ok(index), |position| self.place(&position))?;
        self.rules.insert(index, rule);
        Ok(self)
    }

    fn index_of(&self, id: &str) -> Checked<usize> {
        let found = self.rules.iter().position(|rule| rule.text("id") == id);
        found.ok_or_else(|| Refusal::missing(10002, "could not find rule"))
    }

    /// An empty `before` means first, and an empty `after` last.
    fn place(&self, position: &Fields) -> Checked<usize> {
        match (position.text("before")?, position.text("after")?, position.number("index")?) {
            (Some(""), None, None) => Ok(0),
            (Some(id), None, None) => self.index_of(id),
            (None, Some(""), None) => Ok(self.rules.len()),
            (None, Some(id), None) => Ok(self.index_of(id)? + 1),
            (None, None, Some(index)) => usize::try_from(index)
                .ok()
                .and_then(|index| index.checked_sub(1))
                .filter(|index| *index <= self.rules.len())
                .ok_or_else(|| position.invalid("index")),
            _ => Err(position.invalid("position")),
        }
    }

    /// A zone over its quota, after a change of plan, may still shrink.
    fn check(&self, plan: Plan, count_before: usize) -> Checked<()> {
        let references: BTreeSet<_> = self.rules.iter().map(|rule| rule.text("ref")).collect();
        ensure(references.len() == self.rules.len(), 20023, "rule references must be unique")?;
        let (count, quota) = (self.rules.len(), self.phase.most_rules(plan));
        let message = format!(
            "exceeded the maximum number of rules in the phase {}: {count} out of {quota}",
            json!(self.phase).as_str().unwrap_or_default()
        );
        ensure(count <= quota || count < count_before, 50001, &message)
    }

    fn summary(&self) -> Value {
        json!({
            "id": self.id, "name": self.name, "description": self.description, "kind": "zone", "phase": self.phase,
            "version": self.version.to_string(), "last_updated": self.updated,
        })
    }

    fn view(&self) -> Value {
        if self.rules.is_empty() {
            self.summary()
        } else {
            merged(self.summary(), json!({"rules": self.rules}))
        }
    }
}

struct Limits {
    period: u64,
    timeout: u64,
}

impl Limits {
    fn of(plan: Plan) -> Self {
        let (period, timeout) = match plan {
            Plan::Free => (10, 10),
            Plan::Pro => (60, 3600),
            Plan::Business => (600, 86400),
            Plan::Enterprise => (3600, 86400),
        };
        Self { period, timeout }
    }
}

fn parse_rule(body: &Fields, old: Option<&Value>, call: &Call, plan: Plan, phase: Phase) -> Checked<Value> {
    body.only(&RULE_FIELDS)?;
    let actions: &[&str] = match phase {
        Phase::RateLimit => &["block", "challenge", "js_challenge", "managed_challenge", "log"],
        Phase::Firewall => &["block", "challenge", "js_challenge", "managed_challenge", "log", "skip"],
        Phase::Redirect => &["redirect"],
    };
    let action = body.need(body.choice("action", actions)?, "action")?;
    entitled(action != "log" || plan == Plan::Enterprise, "the log action")?;
    expression::check(body.need_text("expression")?, plan, phase == Phase::RateLimit)?;
    body.text("description")?;
    let ratelimit = match (phase, body.object("ratelimit")?) {
        (Phase::RateLimit, counting) => parse_ratelimit(&body.need(counting, "ratelimit")?, action, plan)?,
        (_, None) => Value::Null,
        (_, Some(_)) => return Err(body.invalid("ratelimit")),
    };
    if phase == Phase::Redirect {
        check_redirect(&body.need(body.object("action_parameters")?, "action_parameters")?, plan)?;
    }
    let id = old.map_or_else(hex_id, |old| old.text("id").to_owned());
    let version = old.and_then(|old| old.text("version").parse::<u64>().ok()).unwrap_or(0) + 1;
    let filled = json!({
        "id": id, "ref": body.text("ref")?.filter(|text| !text.is_empty()).unwrap_or(&id),
        "enabled": body.flag("enabled")?.unwrap_or(true), "ratelimit": ratelimit,
        "version": version.to_string(), "last_updated": call.now(),
    });
    Ok(merged(
        body.pick(&["description", "expression", "action", "action_parameters", "logging"]),
        without_nulls(filled),
    ))
}

fn check_redirect(parameters: &Fields, plan: Plan) -> Checked<()> {
    let redirect = parameters.need(parameters.object("from_value")?, "from_value")?;
    redirect.only(&["target_url", "status_code", "preserve_query_string"])?;
    redirect.flag("preserve_query_string")?;
    let is_redirect =
        redirect.number("status_code")?.is_none_or(|it| [301, 302, 303, 307, 308].contains(&it));
    ensure(is_redirect, INVALID, "Invalid value for `status_code`")?;
    let target = redirect.need(redirect.object("target_url")?, "target_url")?;
    match (target.text("value")?, target.text("expression")?) {
        (Some(_), None) => Ok(()),
        (None, Some(expression)) => expression::check(expression, plan, false),
        _ => Err(redirect.invalid("target_url")),
    }
}

fn parse_ratelimit(body: &Fields, action: &str, plan: Plan) -> Checked<Value> {
    let required = ["characteristics", "period", "requests_per_period", "mitigation_timeout"];
    body.only(&[required.as_slice(), &["counting_expression", "requests_to_origin"]].concat())?;
    let mut characteristics = body.texts("characteristics")?;
    let counts_by_colo = characteristics.iter().any(|name| name == "cf.colo.id");
    ensure(counts_by_colo, 20155, "characteristics field is missing 'cf.colo.id'")?;
    for name in &characteristics {
        let least = match name.as_str() {
            "cf.colo.id" | "ip.src" => Plan::Free,
            "cf.unique_visitor_id" => Plan::Business,
            _ => Plan::Enterprise,
        };
        entitled(plan >= least, &format!("the characteristic {name}"))?;
    }
    // The order that is read back is not promised, so it is never the order sent.
    characteristics.reverse();

    let limits = Limits::of(plan);
    let allow = |what: &str, seconds: u64, most: u64| {
        let choices: Vec<u64> =
            [10, 60, 120, 300, 600, 3600, 86400].into_iter().filter(|n| *n <= most).collect();
        entitled(
            choices.contains(&seconds),
            &format!("the {what} {seconds}, can only use one among {choices:?}"),
        )
    };
    allow("period", body.need_number("period", u64::MAX)?, limits.period)?;
    ensure(
        body.need_number("requests_per_period", u64::MAX)? > 0,
        INVALID,
        "requests_per_period must be positive",
    )?;
    let timeout = body.number("mitigation_timeout")?.unwrap_or(0);
    match plan {
        Plan::Enterprise if timeout == 0 => {}
        _ if plan < Plan::Enterprise && action.ends_with("challenge") => {
            entitled(timeout == 0, "a mitigation timeout with a challenge")?;
        }
        _ => allow("mitigation timeout", timeout, limits.timeout)?,
    }
    if let Some(counting) = body.text("counting_expression")?.filter(|text| !text.is_empty()) {
        entitled(plan >= Plan::Business, "a counting expression")?;
        expression::check(counting, plan, true)?;
    }
    body.flag("requests_to_origin")?;
    Ok(merged(
        body.map.clone().into(),
        json!({"characteristics": characteristics, "mitigation_timeout": timeout}),
    ))
}
