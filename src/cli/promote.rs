use serde_json::json;

use super::live::relative;
use super::{Context, Exit};
use crate::model::Error;
use crate::report::json::FORMAT;
use crate::report::style::paragraph;
use crate::run::{Failure, Promoted, Reading};

/// Copy the versions that run healthy in one environment into the other's files, and apply nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform promote staging production")]
pub struct Args {
    /// The environment that runs them
    from: String,
    /// The environment that is to declare them
    to: String,
}

pub async fn run(Args { from, to }: Args, cx: &Context) -> Result<Exit, Failure> {
    if from == to {
        return Err(Error::new(format!("`{from}` is given twice")).hint("name two environments").into());
    }
    let read = |name| cx.files(Reading { environment: Some(name), keeps_trees: true, ..Reading::default() });
    let (source, target) = (read(&from)?, read(&to)?);
    let all = cx.open(source).await?.promote(&target).await?;
    let line = |Promoted { file, path, from: old, to: new, healthy_since, withheld, also }: &Promoted| {
        let since = healthy_since.map(relative).unwrap_or_default();
        let text = match withheld {
            Some(why) => format!("{file}: {path} stays {old}, and not {new}: {why}"),
            None => format!("{file}: {path} {old} → {new} (healthy in {from}, released {since})"),
        };
        let also =
            Vec::from_iter(also.iter().filter(|_| withheld.is_none()).map(|scope| scope.as_str())).join(", ");
        let also = if also.is_empty() { also } else { format!("It also holds for {also}.") };
        paragraph(&text, 0, cx.width()) + &paragraph(&also, 2, cx.width())
    };
    let text = || match all.is_empty() {
        true => {
            format!("Nothing to promote: `{to}` declares each version that it has in common with `{from}`.\n")
        }
        false => all.iter().map(line).collect(),
    };
    cx.result(text, || json!({ "format": FORMAT, "versions": all }));
    Ok(if all.iter().any(|it| it.withheld.is_some()) { Exit::Blocked } else { Exit::Done })
}
