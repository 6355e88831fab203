//! What every command that runs a plan shares: lease, plan, approval, steps and summary.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use super::question::Question;
use super::{Context, Exit};
use crate::model::{Address, Error, ScopeName};
use crate::plan::{Outcome, Plan, Request};
use crate::report::progress::Display;
use crate::report::stale::Approved;
use crate::report::{Report, json, markdown, text};
use crate::run::{Execution, Failure, Prepared, Rollout, Workspace, unread};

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

#[derive(clap::Args)]
pub struct Pace {
    /// How many steps may run at once
    #[arg(long, value_name = "N", default_value = "64")]
    pub parallel: NonZeroUsize,
}

pub struct Job<'a> {
    pub command: &'a str,
    pub request: Request,
    pub approval: &'a Approval,
    pub pace: &'a Pace,
}

/// What `apply` and `destroy` can add to a job.
#[derive(Default)]
pub struct Terms {
    pub question: Option<Question>,
    /// It stands for `--yes`, and any other plan is refused.
    pub approved: Option<Approved>,
    pub rollout: Option<Rollout>,
}

/// Why the plan is not applied, if it is not.
type Verdict = Result<(), (Exit, Vec<Error>)>;

pub async fn converge(cx: &Context, workspace: &Workspace, job: Job<'_>) -> Result<Exit, Failure> {
    converge_on(cx, workspace, job, Terms::default()).await
}

pub async fn converge_on(
    cx: &Context,
    workspace: &Workspace,
    job: Job<'_>,
    terms: Terms,
) -> Result<Exit, Failure> {
    let yes = job.approval.yes || terms.approved.is_some();
    let asked = terms.question.as_ref().map(|question| question.to_saved(workspace, cx.wants_json()));
    let asked = asked.transpose()?.flatten();
    let work = async {
        let prepared = workspace.prepare(job.request.clone()).await?;
        let planned = Report { question: asked.as_ref(), ..report(workspace, &prepared) };
        let plan = &prepared.plan;
        let idle = plan.steps.is_empty() && plan.refusals.is_empty();
        cx.preview(!idle && !yes, |width| text::plan(&planned, width));
        let verdict = match terms.approved.as_ref().and_then(|approved| approved.stale(&planned)) {
            Some(stale) => Err((Exit::Refused, vec![stale])),
            None => approve(cx, plan, &job, yes).await?,
        };
        if let Err((exit, mut errors)) = verdict {
            errors.extend(unread::errors(plan));
            workspace.record_refusal(job.command, &prepared, exit == Exit::Refused, &errors).await;
            conclude(cx, &Report { errors: &errors, ..planned }, String::new);
            return Ok(if plan.unread.is_empty() { exit } else { Exit::Error });
        }

        let progress = Arc::new(Display::new(plan));
        let execution = Execution {
            command: job.command,
            parallel: job.pace.parallel.get(),
            consent: job.approval.named_losses(),
            rollout: terms.rollout,
            full: terms.question.as_ref().is_some_and(Question::is_full),
            progress: progress.clone(),
        };
        let executed = workspace.execute(&prepared, execution).await;
        progress.close();
        let (outcomes, errors) = executed?;
        let applied = Report { outcomes: Some(&outcomes), errors: &errors, ..planned };
        conclude(cx, &applied, || {
            if idle { String::new() } else { format!("\n{}", text::outcomes(&applied, cx.width())) }
        });
        let cut_short =
            cx.interrupt.is_cancelled() && outcomes.iter().any(|outcome| !matches!(outcome, Outcome::Done));
        Ok(match () {
            () if cut_short => Exit::Interrupted,
            () if !errors.is_empty() => Exit::Error,
            () => Exit::of_outcomes(plan, &outcomes),
        })
    };
    workspace.leased(&job.request.scopes, job.approval.wait, work).await
}

pub fn report<'a>(workspace: &Workspace, prepared: &'a Prepared) -> Report<'a> {
    let Prepared { plan, digest, request, names, .. } = prepared;
    Report {
        plan,
        digest,
        sandbox: workspace.is_sandbox(),
        destroy: request.destroy,
        scopes: &request.scopes,
        unchecked: &request.unchecked,
        names,
        question: None,
        outcomes: None,
        errors: &[],
    }
}

/// The last thing that a command prints.
pub fn conclude(cx: &Context, report: &Report<'_>, text: impl FnOnce() -> String) {
    if cx.wants_markdown() {
        cx.print(&markdown::plan(report));
    } else {
        cx.result(text, || json::plan(report));
    }
    if !cx.wants_json() {
        cx.report_errors(report.errors);
    }
}

pub fn refusals(plan: &Plan) -> Vec<Error> {
    plan.refusals.iter().cloned().map(|refusal| Error::from(refusal).during("refused")).collect()
}

async fn approve(cx: &Context, plan: &Plan, job: &Job<'_>, yes: bool) -> Result<Verdict, Error> {
    if !plan.refusals.is_empty() {
        return Ok(Err((Exit::Refused, refusals(plan))));
    }
    let (all, named) = (job.approval.allow_data_loss.contains(&Allowed::Shown), job.approval.named_losses());
    let losses: Vec<_> =
        plan.losses().map(|step| &step.address).filter(|at| !all && !named.contains(at)).collect();
    if plan.steps.is_empty() || yes && losses.is_empty() {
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
        if cx.ask(&format!("\nThis loses data in `{scope}`. Type its name to go on: ")).await?
            != scope.as_str()
        {
            return declined("the name did not match", "run the command again to approve it");
        }
    }
    if losing.is_empty() && !cx.confirm().await? {
        return declined("the plan was not approved", "run the command again to approve it");
    }
    Ok(Ok(()))
}
