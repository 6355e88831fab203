//! Custom rules of the firewall.

use serde_json::{Value as Json, json};

use super::rulesets::{Phase, Rule};
use super::zone::Plan;
use crate::kinds::cloudflare::{FIREWALL_RULE, FirewallRuleKind, expression};
use crate::model::{Error, Values};

/// What the plan has against a rule. It completes "on this plan".
pub fn beyond(plan: Plan, condition: &str, action: &str) -> Option<String> {
    if action == "log" && plan < Plan::Enterprise {
        return Some("a rule cannot `log`".to_owned());
    }
    let has_pattern = expression::words(condition).iter().any(|word| word == "matches");
    (has_pattern && plan < Plan::Business).then(|| "a rule cannot use a regular expression".to_owned())
}

pub struct Firewall;

impl Phase for Firewall {
    type Kind = FirewallRuleKind;
    const NAME: &'static str = "http_request_firewall_custom";
    const NOUN: &'static str = "firewall rule";

    fn most_rules(plan: Plan) -> usize {
        match plan {
            Plan::Free => 5,
            Plan::Pro => 20,
            Plan::Business => 100,
            Plan::Enterprise => usize::MAX,
        }
    }

    fn fields(rule: &Rule, _: &Values<FirewallRuleKind>) -> Values<FirewallRuleKind> {
        Values::new()
            .with(FIREWALL_RULE.expression, rule.expression.trim())
            .with(FIREWALL_RULE.action, rule.action.as_str())
            .with(FIREWALL_RULE.enabled, rule.enabled.filter(|enabled| !enabled))
    }

    fn is_twin(live: &Values<FirewallRuleKind>, wanted: &Values<FirewallRuleKind>) -> bool {
        [FIREWALL_RULE.expression, FIREWALL_RULE.action]
            .into_iter()
            .all(|it| live.value(it) == wanted.value(it))
    }

    fn beyond(plan: Plan, fields: &Values<FirewallRuleKind>) -> Result<Option<String>, Error> {
        Ok(beyond(plan, fields.need(FIREWALL_RULE.expression)?, fields.need(FIREWALL_RULE.action)?))
    }

    fn body(fields: &Values<FirewallRuleKind>) -> Result<Json, Error> {
        Ok(
            json!({ "expression": fields.need(FIREWALL_RULE.expression)?, "action": fields.need(FIREWALL_RULE.action)? }),
        )
    }
}
