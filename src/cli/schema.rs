use super::{Context, Exit};

/// Print the JSON Schema of the files, for editors
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform schema > orgform.schema.json")]
pub struct Args {}

pub fn run(cx: &Context) -> Exit {
    cx.print(&text());
    Exit::Done
}

pub fn text() -> String {
    format!("{:#}\n", crate::kinds::schema())
}
