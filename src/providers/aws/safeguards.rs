//! A stack's service role, policy, rollback alarms and topics. Each is left alone unless it is or was declared.

use aws_sdk_cloudformation::types::{RollbackConfiguration, RollbackTrigger};
use serde_json::{Value as Json, json};

use super::cloudformation::{Definition, Live, Standing};
use super::failure::Call;
use super::session::Session;
use crate::kinds::aws::{NUDGE_TAG, STACK, StackKind};
use crate::model::{Error, Observation, Record, Values, Write, sha256_hex};

/// A policy cannot be removed, only replaced with one that allows everything.
const ALLOW_ALL: &str =
    r#"{"Statement":[{"Action":"Update:*","Effect":"Allow","Principal":"*","Resource":"*"}]}"#;

fn is_managed(name: &str, fields: &Values<StackKind>, record: Option<&Record<StackKind>>) -> bool {
    fields.named(name).or(record.and_then(|record| record.fields.named(name))).is_some()
}

/// Those of the live settings that are ours to compare, but for the policy.
fn settings(
    live: &Live,
    fields: &Values<StackKind>,
    record: Option<&Record<StackKind>>,
) -> Values<StackKind> {
    let mut seen = Values::new();
    for (field, list) in [(STACK.notify, &live.topics), (STACK.rollback_alarms, &live.alarms)] {
        let wanted = fields.list(field);
        let is_same = wanted.iter().all(|it| list.contains(it)) && list.iter().all(|it| wanted.contains(it));
        if is_managed(field.name(), fields, record) && !list.is_empty() {
            seen.insert(field, if is_same { wanted } else { list.clone() });
        }
    }
    let has_alarms = is_managed(STACK.rollback_alarms.name(), fields, record);
    seen.with(STACK.rollback_minutes, Some(live.watch_minutes).filter(|minutes| has_alarms && *minutes > 0))
        .with(STACK.service_role, live.role.as_deref().filter(|_| fields.has(STACK.service_role)))
}

pub async fn observe(
    session: &Session,
    live: &Live,
    fields: &Values<StackKind>,
    record: Option<&Record<StackKind>>,
    seen: &mut Observation<StackKind>,
) -> Result<(), Error> {
    let mut own = settings(live, fields, record);
    if is_managed(STACK.policy.name(), fields, record) && live.standing != Standing::Shell {
        let policy = policy(session, &live.id).await?;
        own.insert(STACK.policy, policy.filter(|policy| fields.has(STACK.policy) || policy != ALLOW_ALL));
    }
    seen.objects.iter_mut().for_each(|object| object.fields.overlay(&own));
    if !fields.has(STACK.service_role) && is_managed(STACK.service_role.name(), fields, record) {
        seen.warnings
            .push("CloudFormation cannot take a service role away, so the stack keeps it".to_owned());
    }
    Ok(())
}

/// Adds the settings to what the stack is asked to be.
pub fn define(definition: &mut Definition, write: &Write<StackKind>, live: Option<&Live>) {
    let (fields, record) = (&write.fields, Some(&write.record));
    definition.role = fields.get(STACK.service_role).map(str::to_owned).or(definition.role.take());
    definition.topics = is_managed(STACK.notify.name(), fields, record).then(|| fields.list(STACK.notify));
    definition.rollback = is_managed(STACK.rollback_alarms.name(), fields, record).then(|| {
        let trigger = |arn| RollbackTrigger::builder().arn(arn).r#type("AWS::CloudWatch::Alarm").build();
        let minutes = fields.get(STACK.rollback_minutes).and_then(|it| it.try_into().ok()).unwrap_or(0);
        (RollbackConfiguration::builder().monitoring_time_in_minutes(minutes))
            .set_rollback_triggers(Some(
                fields.list(STACK.rollback_alarms).into_iter().map(trigger).collect(),
            ))
            .build()
    });
    // CloudFormation may find nothing to update where only these differ. A tag always counts.
    let names = [
        STACK.service_role.name(),
        STACK.notify.name(),
        STACK.rollback_alarms.name(),
        STACK.rollback_minutes.name(),
    ];
    let wanted = fields.only(|name| names.contains(&name));
    match live.filter(|live| live.standing.is_stable()) {
        Some(live) if settings(live, fields, record) != wanted => {
            let change =
                json!([live.stamp(), Vec::from_iter(wanted.iter().map(|(_, value)| value.expose()))]);
            definition.tags.insert(NUDGE_TAG.to_owned(), format!("{:.12}", sha256_hex(change.to_string())));
        }
        Some(live) => {
            definition.tags.extend(live.tags.get(NUDGE_TAG).map(|it| (NUDGE_TAG.to_owned(), it.clone())))
        }
        None => {}
    }
}

/// As one line of JSON with its keys in order.
async fn policy(session: &Session, stack: &str) -> Result<Option<String>, Error> {
    let request = session.operator().cloudformation().await.get_stack_policy().stack_name(stack);
    let body = request.send().await.named("cloudformation:GetStackPolicy")?.stack_policy_body;
    Ok(body.filter(|body| !body.is_empty()).map(|body| {
        serde_json::from_str::<Json>(&body).map_or(body, |mut tree| {
            tree.sort_all_objects();
            tree.to_string()
        })
    }))
}

pub async fn set_policy(session: &Session, write: &Write<StackKind>, stack: &str) -> Result<(), Error> {
    if !is_managed(STACK.policy.name(), &write.fields, Some(&write.record)) {
        return Ok(());
    }
    let wanted = write.fields.get(STACK.policy);
    let live = policy(session, stack).await?;
    if live.as_deref() != wanted && live.as_deref() != Some(wanted.unwrap_or(ALLOW_ALL)) {
        let request = session.operator().cloudformation().await.set_stack_policy().stack_name(stack);
        request
            .stack_policy_body(wanted.unwrap_or(ALLOW_ALL))
            .send()
            .await
            .named("cloudformation:SetStackPolicy")?;
    }
    Ok(())
}
