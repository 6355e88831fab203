//! Whether an act is due: a deployment, a stop or a job.

use super::diff::changes;
use super::forward::Case;
use super::{Action, Planner, Purpose, Step, Work, feeds, fingerprint};
use crate::model::{Address, Condition, Rule};

impl Planner<'_> {
    pub(super) fn deploy(&self, case: &Case<'_>) -> Option<Step> {
        let action = if case.resource.is_stopped() { Action::Stop } else { Action::Deploy };
        let (Some(live), Some(record)) =
            (case.identity.ours, case.record.filter(|record| case.is_located() && record.phase.is_usable()))
        else {
            return Some(case.step(action, Work::Create, Vec::new()));
        };
        if action == Action::Stop {
            let is_done = live.condition == Condition::Sound && case.resource.address.kind.is_stopped(record);
            return (!is_done).then(|| case.update(action, live, Vec::new()));
        }
        let changed = |feeder: &&Address| match self.nodes.forward(feeder) {
            Some(node) => {
                !matches!(node.step.work, Work::Update { .. }) || feeds(feeder.kind, &node.step.changes)
            }
            None => self.departs(feeder) && self.inputs.records.contains_key(feeder),
        };
        let feeders = case.resource.edges.fed_by.union(&record.edges.fed_by).filter(changed).count();
        let current = || fingerprint(self.inputs.desired, case.resource, &|resource| self.eval(resource));
        let reason = match &live.condition {
            Condition::Unfinished(reason) | Condition::Defunct(reason) => reason,
            _ if case.forced => "asked for",
            _ if feeders > 0 => "its settings change",
            _ if record.fingerprint.is_none() => "no healthy deploy has followed its last change",
            _ if record.fingerprint != current() => "it runs with other settings than those declared",
            _ => return None,
        };
        Some(case.update(Action::Deploy, live, Vec::new()).because(reason))
    }

    /// A rollback, a restart and a rotation run no job, and neither does an org that is stopped.
    pub(super) fn job(&self, case: &Case<'_>) -> Option<Step> {
        let (resource, kind) = (case.resource, case.resource.address.kind);
        let is_release = matches!(self.inputs.request.purpose, Purpose::Converge | Purpose::CodeOnly);
        if !case.forced && (!is_release || resource.is_held_back) {
            return None;
        }
        let step = match case.identity.ours.zip(case.record) {
            None if resource.is_stopped() => return None,
            None => case.create(Action::Run),
            Some((live, record)) => {
                let is_known = case.wanted.missing.keys().all(|field| kind.field_is(Rule::Uncompared, field));
                let has_run = is_known && kind.release.has_run(&case.wanted.known, record);
                let is_due = case.forced || !has_run && !resource.is_stopped();
                if !is_due && live.condition == Condition::Sound {
                    return None;
                }
                let step = case.update(Action::Run, live, changes(resource, &case.wanted, Some(live), None));
                match step.reason.is_none() && step.changes.is_empty() {
                    true => step.because(if case.forced { "asked for" } else { "it has yet to end well" }),
                    false => step,
                }
            }
        };
        let losses = Vec::from_iter(resource.destroys.as_deref().cloned());
        Some(Step { data_loss: Some(!losses.is_empty()), losses, ..step })
    }
}
