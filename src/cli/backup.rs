use serde_json::json;

use super::{Context, Exit};
use crate::model::ScopeName;
use crate::report::json;
use crate::report::style::table;
use crate::run::{Backup, DumpState, Failure};

/// Dump a database now, and wait until the dump is in its storage
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform backup acme main")]
pub struct Take {
    #[command(flatten)]
    which: Which,
}

/// List a database's dumps, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform backups acme")]
pub struct List {
    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
struct Which {
    /// `platform` or an org's slug
    scope: ScopeName,
    /// The key of a database; none means all that have backups
    key: Option<String>,
}

pub async fn take(Take { which }: Take, cx: &Context) -> Result<Exit, Failure> {
    let results = cx.workspace_for(&[], &[]).await?.back_up(&which.scope, which.key.as_deref()).await?;
    let (mut taken, mut errors) = (Vec::new(), Vec::new());
    results
        .into_iter()
        .for_each(|result| result.map_or_else(|error| errors.push(error), |it| taken.push(it)));
    cx.result(|| text(&taken), || json::with_errors(json!({ "backups": taken }), &errors));
    if !cx.wants_json() {
        cx.report_errors(&errors);
    }
    Ok(if errors.is_empty() { Exit::Done } else { Exit::Error })
}

pub async fn list(List { which }: List, cx: &Context) -> Result<Exit, Failure> {
    let all = cx.workspace_for(&[], &[]).await?.backups(&which.scope, which.key.as_deref()).await?;
    let none = || format!("`{0}` has no dumps yet; `orgform backup {0}` takes one.\n", which.scope);
    cx.result(
        || if all.is_empty() { none() } else { text(&all) },
        || json!({ "format": json::FORMAT, "backups": all }),
    );
    Ok(Exit::Done)
}

fn text(all: &[Backup]) -> String {
    let row = |Backup { scope, database, dump, storage, before_restore }: &Backup| {
        let place = match storage {
            Some(name) => name,
            None if dump.in_storage => "a storage",
            None if dump.on_server => "server",
            None if dump.state == DumpState::Done => "deleted",
            None => "",
        };
        let remark = match (&dump.problem, dump.state) {
            (Some(problem), _) => format!("failed: {problem}"),
            (_, DumpState::Running) => "running".to_owned(),
            _ => before_restore.then_some("taken before a restore").unwrap_or_default().to_owned(),
        };
        vec![
            format!("{scope}/{database}"),
            format!("{:.0}", dump.at),
            size(dump.bytes),
            place.to_owned(),
            remark,
        ]
    };
    table(&Vec::from_iter(all.iter().map(row)))
}

fn size(bytes: u64) -> String {
    indicatif::DecimalBytes(bytes).to_string()
}
