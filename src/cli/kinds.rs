use serde_json::{Value as Json, json};

use super::{Context, Exit};
use crate::model::{Kind, Rule};
use crate::report::json::FORMAT;
use crate::report::style::{BOLD, paint, paragraph};

/// List the kinds of resource that addresses name, and the permissions that each needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform kinds")]
pub struct Args {}

pub fn run(cx: &Context) -> Exit {
    let text = |kind: Kind| {
        let needs = if kind.docs.permissions.is_empty() { "" } else { "\nNeeds: " };
        let about = format!("{}{needs}{}", kind.docs.summary, kind.docs.permissions);
        format!("{}\n{}", paint(BOLD, kind), paragraph(&about, 4, cx.width()))
    };
    let kinds = Kind::all().map(|kind| {
        json!({
            "name": kind.name,
            "summary": kind.docs.summary,
            "example": kind.docs.example,
            "replaced_by": Vec::from_iter(kind.fields_that(Rule::Replaces)),
            "holds_data": kind.holds_data(),
            "kept": kind.kept(),
            "permissions": kind.docs.permissions,
        })
    });
    cx.result(
        || Kind::all().map(text).collect(),
        || json!({ "format": FORMAT, "kinds": kinds.collect::<Json>() }),
    );
    Exit::Done
}
