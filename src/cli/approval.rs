//! Whether a plan may be applied: the user's consent, and what is left of an approval that was given earlier.

use std::collections::BTreeSet;
use std::time::Duration;

use super::converge::report;
use super::{Context, Exit};
use crate::model::{Address, Error, ScopeName};
use crate::plan::{Plan, Request, Rollout};
use crate::report::Report;
use crate::report::stale::Approved;
use crate::run::{Failure, Pacing, Prepared, Workspace};

#[derive(clap::Args)]
pub struct Approval {
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Consent to the losses of data that the plan shows; with =ADDRESS, to any at that address
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, require_equals = true, default_missing_value = "", value_parser = place_of_loss)]
    pub allow_data_loss: Vec<Allowed>,
    /// How long to queue behind another run
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = super::duration)]
    pub wait: Duration,
}

#[derive(Clone, PartialEq)]
pub enum Allowed {
    Shown,
    At(Address),
}

fn place_of_loss(text: &str) -> Result<Allowed, &'static str> {
    match text.parse() {
        _ if text.is_empty() => Ok(Allowed::Shown),
        Ok(address) => Ok(Allowed::At(address)),
        Err(_) => Err("give an address as the plan prints it, such as acme/aws.stack/orders"),
    }
}

impl Approval {
    pub fn named_losses(&self) -> BTreeSet<Address> {
        let named =
            |allowed: &Allowed| if let Allowed::At(address) = allowed { Some(address.clone()) } else { None };
        self.allow_data_loss.iter().filter_map(named).collect()
    }
}

/// Why the plan is not applied, if it is not.
pub type Verdict = Result<(), (Exit, Vec<Error>)>;

pub fn refusals(plan: &Plan) -> Vec<Error> {
    plan.refusals.iter().cloned().map(|refusal| Error::from(refusal).during("refused")).collect()
}

/// A plan with no steps may still have a soak, whose failure can lead to a rollback.
pub async fn approve(
    cx: &Context,
    report: &Report<'_>,
    approval: &Approval,
    yes: bool,
) -> Result<Verdict, Error> {
    let plan = report.plan;
    if !plan.refusals.is_empty() {
        return Ok(Err((Exit::Refused, refusals(plan))));
    }
    let (all, named) = (approval.allow_data_loss.contains(&Allowed::Shown), approval.named_losses());
    let losses: Vec<_> =
        plan.losses().map(|step| &step.address).filter(|at| !all && !named.contains(at)).collect();
    if report.is_idle() || yes && losses.is_empty() {
        return Ok(Ok(()));
    }
    if yes {
        let addresses: Vec<String> = losses.iter().map(ToString::to_string).collect();
        let error = Error::new(format!("refused: this would lose the data in {}", addresses.join(", ")));
        return Ok(Err((Exit::Refused, vec![error.hint("if that is meant, add --allow-data-loss")])));
    }
    let declined = |why: &str, hint: &str| {
        Ok(Err((Exit::Pending, vec![Error::new(format!("nothing was changed: {why}")).hint(hint)])))
    };
    if !cx.can_ask() {
        return declined("there is no terminal to ask for approval", "approve with --yes");
    }
    let losing: BTreeSet<ScopeName> = losses.iter().map(|address| address.scope.clone()).collect();
    for scope in &losing {
        if cx.ask(&format!("This loses data in `{scope}`. Type its name to go on: ")).await? != scope.as_str()
        {
            return declined("the name did not match", "run the command again to approve it");
        }
    }
    if losing.is_empty() && !cx.confirm().await? {
        return declined("the plan was not approved", "run the command again to approve it");
    }
    Ok(Ok(()))
}

/// How a fresh plan stands to an approved one.
pub enum Freshness {
    AsApproved,
    /// With the plan of the scopes that are as approved, unless that is the fresh one. The error names the others.
    InPart(Option<Box<Prepared>>, Option<Error>),
    Stale(Error),
}

pub async fn compare(
    cx: &Context,
    workspace: &Workspace,
    approved: &Approved,
    fresh: &Prepared,
    pacing: &Pacing,
) -> Result<Freshness, Failure> {
    if approved.digest == fresh.digest.whole || fresh.takes_back() {
        return Ok(Freshness::AsApproved);
    }
    let (rollout, whole) = (workspace.rollout(fresh, pacing), report(cx, workspace, fresh, None));
    let (mut refused, mut rest) = (BTreeSet::new(), None::<Prepared>);
    // Leaving a scope out may change the steps of one that relies on it.
    while !approved.scopes.is_empty() && !fresh.request.destroy {
        let prepared = rest.as_ref().unwrap_or(fresh);
        let mut differing = approved.differing(&prepared.digest);
        let before = refused.len();
        refused.extend(differing.iter().filter(|scope| prepared.digest.scopes.contains_key(scope)).cloned());
        refused.extend(unguarded(rollout.as_ref(), &refused));
        // The orgs may need what was approved for the platform in ways that no edge shows.
        let platform = ScopeName::platform();
        let scopes = &fresh.request.scopes - &refused;
        let has_steps = prepared.digest.scopes.keys().any(|scope| scopes.contains(scope));
        let owes_soak = rollout.iter().flat_map(Rollout::orgs).any(|org| scopes.contains(org));
        if refused.contains(&platform) && approved.scopes.contains_key(&platform) || !(has_steps || owes_soak)
        {
            break;
        } else if refused.len() == before {
            differing.extend(refused);
            let error = (!differing.is_empty()).then(|| approved.refusal(&whole, Some(&differing)));
            return Ok(Freshness::InPart(rest.map(Box::new), error));
        }
        let Request { unchecked, adopt, recover, purpose, .. } = fresh.request.clone();
        rest = Some(
            workspace
                .prepare(Request { scopes, unchecked, adopt, recover, purpose, ..Request::default() })
                .await?,
        );
    }
    Ok(Freshness::Stale(approved.refusal(&whole, None)))
}

/// The orgs that would go with no soak before them, because all that were to soak first are refused.
fn unguarded(rollout: Option<&Rollout>, refused: &BTreeSet<ScopeName>) -> Vec<ScopeName> {
    let waves = rollout.into_iter().flat_map(|rollout| &rollout.waves).skip_while(|wave| wave.soak.is_none());
    let (mut unguarded, mut is_guarded) = (Vec::new(), false);
    for wave in waves {
        is_guarded |= wave.soak.is_some() && wave.orgs.iter().any(|org| !refused.contains(org));
        unguarded.extend(wave.orgs.iter().filter(|_| !is_guarded).cloned());
    }
    unguarded
}
