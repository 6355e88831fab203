//! What a declared key or secret needs: a first mint, a successor, or nothing.

use super::diff::changes;
use super::forward::{Case, Decision};
use super::identify::Identity;
use super::outlook::Outlook;
use super::{Action, Planner, Step, Work};
use crate::model::{Block, Condition, Object, Phase, Record, Resource, Role};

impl<'a> Planner<'a> {
    pub(super) fn credential(&mut self, case: &mut Case<'a>) -> Decision {
        let Resource { address, declared, .. } = case.resource;
        let scope = &address.scope;
        let lost = case.record.map_or(self.lost.contains(scope), |record| record.phase == Phase::Lost);
        if address.kind.role == Role::Secret && lost && !case.forced {
            let now = self.inputs.now;
            self.held(address).get_or_insert_with(|| Record::new(Phase::Lost, now));
            return Err(Block::new(
                format!("`{scope}` has live objects but its state was lost, and {declared} with it"),
                format!(
                    "run `orgform secret set {scope} {}`, or `orgform rotate {scope} {declared}`",
                    address.name
                ),
            ));
        }
        let Some(record) = case.record.filter(|record| record.phase.is_usable()) else {
            return Ok(self.first_credential(case, lost));
        };
        if record.phase == Phase::Undelivered {
            self.warn(
                address,
                "minted but not delivered yet; the next apply delivers it, and a destroy revokes it",
            );
        }
        let supersede = |unless_same: Option<&Object>| match address.kind.role {
            Role::Key if !(case.forced && self.inputs.request.revoke_first) => {
                Work::Supersede { unless_same: unless_same.cloned().map(Box::new) }
            }
            _ => Work::Create,
        };
        let Some(live) = case.identity.ours else {
            // Revoking what seems gone is harmless, unless a revocation takes data with it.
            let work = if record.holds_data { Work::Create } else { supersede(None) };
            return Ok(Some(
                Step { work, ..case.create(Action::Create) }.because("the key is no longer live"),
            ));
        };
        let changes = changes(case.resource, &case.wanted, Some(live), case.record);
        let (reason, unless_same) = match &live.condition {
            _ if case.forced => (Some("asked for"), None),
            Condition::Defunct(reason) => (Some(reason.as_str()), None),
            _ if case.resource.is_due(record, self.inputs.now) => (Some("it is due for renewal"), None),
            _ if changes.iter().any(|change| change.forces_replacement) => (None, Some(live)),
            _ => return Ok(self.in_place(case, live, changes)),
        };
        if address.kind.role == Role::Secret && (record.holds_data || case.resource.holds_data) {
            let hint = "if nothing is encrypted with it, apply `holds_data: false` first";
            return Err(Block::new("this secret has `holds_data`, so it is never rotated", hint));
        } else if record.holds_data {
            let hint = "undo the change, or give its issuer an `update` request";
            return Err(Block::new("revoking this key would lose data, so it is never rotated", hint));
        }
        let step = case.step(Action::Replace, supersede(unless_same), changes);
        Ok(Some(Step { reason: reason.map(str::to_owned), ..step }))
    }

    fn first_credential(&mut self, case: &mut Case<'a>, lost: bool) -> Option<Step> {
        let address = &case.resource.address;
        if case.resource.holds_data
            && case.record.is_none()
            && let Some(live) = case.identity.twins.pop()
        {
            case.identity = Identity { ours: Some(live), ..Identity::default() };
            return Some(case.update(Action::Recover, live, Vec::new()));
        }
        let parent = case.resource.edges.parent.as_ref().and_then(|parent| self.outlook.get(parent));
        let on_adopted = matches!(parent, Some(Outlook::Present(parent)) if parent.adopted);
        if on_adopted && !case.forced && case.record.is_none() && self.users_of(address).next().is_none() {
            return None;
        }
        if lost && address.kind.role == Role::Key && case.identity.twins.is_empty() {
            self.warn(address, "state was lost and no earlier key could be listed, so one may be orphaned: revoke it by hand");
        }
        let step = case.create(Action::Create);
        Some(match case.record.map(|record| record.phase) {
            Some(Phase::Minting) => step.because("an earlier mint was never answered, and is revoked first"),
            Some(Phase::Deleting) => Step { data_loss: Some(case.resource.holds_data), ..step }
                .because("an earlier key was being revoked, which is finished first"),
            _ => step,
        })
    }
}
