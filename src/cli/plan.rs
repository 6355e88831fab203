use std::path::PathBuf;

use super::approval::refusals;
use super::converge::{Pace, print_document, report};
use super::question::Question;
use super::{Context, Exit};
use crate::model::Error;
use crate::report::{Report, json, text};
use crate::run::{Failure, Pacing};

/// Read live state and print the steps that an apply would take
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform plan acme --out plan.json")]
pub struct Args {
    #[command(flatten)]
    pace: Pace,
    /// Plan a destroy instead
    #[arg(long, conflicts_with_all = ["adopt", "changed", "code_only"])]
    destroy: bool,
    /// Save the plan as JSON, for `apply --plan` or `destroy --plan`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Exit 0 instead of 2 when there are steps
    #[arg(long)]
    exit_zero: bool,
    #[command(flatten)]
    question: Question,
}

pub async fn run(args: Args, cx: &Context) -> Result<Exit, Failure> {
    let mut question = Question { destroy: args.destroy, ..args.question };
    let workspace = question.open(cx).await?;
    let mut prepared = workspace.prepare(question.request(&workspace).await?).await?;
    let pacing = Pacing { order: question.scopes.clone(), ..Pacing::default() };
    workspace.insist_on_a_canary(&mut prepared, &pacing);
    let errors = [refusals(&prepared.plan), crate::run::unread::errors(&prepared.plan)].concat();
    let asked = question.to_saved(&workspace, args.out.is_some() || cx.wants_json())?;
    let rollout = workspace.rollout(&prepared, &pacing);
    let planned = report(cx, &workspace, &prepared, rollout.as_ref());
    let report = Report { errors: &errors, question: asked.as_ref(), ..planned };
    if let Some(path) = &args.out {
        let mut saved = json::plan(&report);
        question.withhold_vars(&mut saved);
        std::fs::write(path, format!("{saved:#}\n")).map_err(|error| {
            Error::new(format!("cannot save the plan to {}: {error}", path.display()))
                .hint("give --out a file in a folder that exists")
        })?;
    }
    cx.preview(false, |width| text::plan(&report, width));
    print_document(cx, &[report]);
    if !cx.wants_json() {
        cx.report_errors(&errors);
    }
    let is_owed = !report.is_idle() || prepared.takes_back();
    let exit = Exit::of_plan(&prepared.plan).max(if is_owed { Exit::Pending } else { Exit::Done });
    // The process ends next, and freeing a large fleet piece by piece is a tenth of its plan.
    std::mem::forget((prepared, workspace));
    Ok(if args.exit_zero && exit == Exit::Pending { Exit::Done } else { exit })
}
