use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use serde_json::json;

use super::{Context, Exit};
use crate::model::Error;
use crate::report::json::FORMAT;
use crate::run::{Failure, Files};

const OWN_IGNORE: &str = ".orgform/.gitignore";
const IGNORED: &str = "# Local state and the sandbox\n.orgform/\n# Sealing keys and ZITADEL key files\n*.key\n*.key.json\n# Made by `orgform synth`\ncdk.out/\n";

/// Write a small, commented project that applies in the sandbox as it stands
#[derive(clap::Args)]
#[command(after_help = "Example:\n  orgform -C infra init")]
pub struct Args {}

pub fn run(cx: &Context) -> Result<Exit, Failure> {
    let dir = &cx.globals.dir;
    let schema = super::schema::text();
    // A repository's own ignore file is not ours to edit, so there the folder ignores itself.
    let has_own = dir.join(".gitignore").exists();
    let ignore = if has_own { (OWN_IGNORE, "*\n") } else { (".gitignore", IGNORED) };
    let files = [
        ("platform.yaml", include_str!("starter/platform.yaml")),
        ("orgs/acme.yaml", include_str!("starter/acme.yaml")),
        ("orgform.schema.json", schema.as_str()),
        ignore,
    ];
    let is_done = |name: &str| name == OWN_IGNORE && dir.join(name).exists();
    let files: Vec<_> = files.into_iter().filter(|(name, _)| !is_done(name)).collect();
    let taken = files.iter().map(|(name, _)| *name).chain(["orgs/acme.yml", "orgs/acme.json"]);
    if let Some(taken) =
        Files::platform_file(dir).or_else(|| taken.map(|name| dir.join(name)).find(|path| path.exists()))
    {
        let error = Error::new(format!("{} exists, and init overwrites nothing", taken.display()));
        return Err(error.hint("start in another folder with `orgform -C DIR init`").into());
    }
    for (name, text) in &files {
        let path = dir.join(name);
        create(&path, text).map_err(|error| {
            Error::new(format!("cannot write {}: {error}", path.display()))
                .hint("check the folder's permissions")
        })?;
    }
    let names: Vec<_> = files.iter().map(|(name, _)| *name).collect();
    let within = if dir == Path::new(".") { String::new() } else { format!(" -C {}", dir.display()) };
    let text = || {
        let mut text = format!("Wrote {}.\n\n", names.join(", "));
        if has_own {
            text += &format!(
                "Your .gitignore is as it was. Add these to it:\n{}\n",
                textwrap::indent(IGNORED, "  ")
            );
        }
        text + &format!("Try it, with no account:\n  orgform{within} --sandbox apply\n")
    };
    cx.result(text, || json!({ "format": FORMAT, "files": names }));
    Ok(Exit::Done)
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    path.parent().map(fs::create_dir_all).transpose()?;
    File::create_new(path)?.write_all(text.as_bytes())
}
