use super::{Context, Exit};
use crate::declaration::VarOverride;
use crate::model::{Diagnostic, Environment, Error};
use crate::report::json;
use crate::report::style::count;
use crate::run::{Failure, Files};

/// Check the files in every environment, or in that of -e, with no network and no credentials
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform -C infra validate")]
pub struct Args {
    /// Override a declared var
    #[arg(long = "var", value_name = "[SCOPE.]NAME=VALUE")]
    vars: Vec<VarOverride>,
}

pub fn run(args: &Args, cx: &Context) -> Result<Exit, Failure> {
    let files = cx.files(cx.reading(&args.vars))?;
    let others = files.siblings(cx.reading(&args.vars)).take_while(|_| cx.environment().is_none());
    let names = files.project.environment.iter().flat_map(Environment::others);
    let mut all = Vec::new();
    for (name, other) in names.zip(others) {
        let within =
            Error::new(format!("the environment `{name}` is not valid")).hint("mend the errors above");
        all.push(other.map_err(|failure| Failure { errors: vec![within], ..failure })?);
    }
    all.insert(0, files);
    let mut warnings = Vec::from_iter(all.iter().flat_map(|files| files.warnings.clone()));
    Diagnostic::arrange(&mut warnings);
    let line = |files: &Files| {
        let desired = &files.expanded.desired;
        let place =
            files.project.environment.as_ref().map(|it| format!(" in {}", it.name)).unwrap_or_default();
        let orgs = count(desired.scopes.len().saturating_sub(1), "org");
        format!("Valid{place}: the platform and {orgs}, {}.\n", count(desired.resources.len(), "resource"))
    };
    let text = || {
        cx.report_diagnostics(&warnings);
        all.iter().map(line).collect()
    };
    cx.result(text, || json::errors(&warnings, &[]));
    Ok(Exit::Done)
}
