use super::selection::Filter;
use super::{Context, Exit};
use crate::model::ScopeName;
use crate::report::graph::Graph;
use crate::run::Failure;

/// Draw the declared resources and their order, as Mermaid or DOT
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform graph acme --dot | dot -Tsvg > acme.svg")]
pub struct Args {
    /// `platform` or an org's slug; none means all
    #[arg(value_name = "SCOPE")]
    scopes: Vec<ScopeName>,
    /// Write Graphviz's DOT instead of Mermaid
    #[arg(long)]
    dot: bool,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args, cx: &Context) -> Result<Exit, Failure> {
    let files = cx.files(cx.reading(&[]))?;
    let desired = &files.expanded.desired;
    let graph = Graph::new(desired, &args.filter.of(&args.scopes).among(&files.project, &desired.scopes)?);
    match args.dot {
        false if cx.wants_markdown() => cx.print(&format!("```mermaid\n{}```\n", graph.mermaid())),
        false => cx.result(|| graph.mermaid(), || graph.json()),
        true => cx.result(|| graph.dot(), || graph.json()),
    }
    Ok(Exit::Done)
}
