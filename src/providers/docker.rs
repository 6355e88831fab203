//! Builds an image and pushes it, with `docker buildx`.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::{env, fs, io};

use parking_lot::Mutex;
use serde_json::{Value as Json, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;
use tokio::sync::OwnedMutexGuard;

use crate::kinds::build::{RECIPE, Recipe, digest_with};
use crate::kinds::sources::{self, Choice, Content};
use crate::model::{Attachments, Block, Error, Fault, Journal, sha256_hex};
use crate::redact;

/// How much of Docker's output an error quotes.
const LAST_LINES: usize = 15;
pub const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";

pub struct Build {
    pub recipe: Recipe,
    /// With its registry and its tag.
    pub image: String,
    pub secrets: Vec<(String, String)>,
    /// `USER:PASSWORD` in base64, where the user's own logins do not serve.
    pub login: Option<String>,
}

/// Whoever holds it is the only one in this run who builds the image, and looks for it again first.
pub async fn turn_at(image: &str) -> OwnedMutexGuard<()> {
    static TURNS: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
    let turn = TURNS.lock().entry(image.to_owned()).or_default().clone();
    turn.lock_owned().await
}

pub fn recipe_in(attachments: &Attachments) -> Result<Recipe, Error> {
    let recipe = attachments.get(RECIPE).and_then(|bytes| serde_json::from_slice(bytes).ok());
    recipe.ok_or_else(|| Error::of(Fault::Refused, "the path of the build's context is not valid Unicode"))
}

/// What the sandbox gets in place of an image, since it runs no Docker.
pub fn stand_in(image: &str) -> String {
    let digest = format!("sha256:{}", sha256_hex(image));
    let config =
        json!({ "mediaType": "application/vnd.oci.image.config.v1+json", "digest": digest, "size": 2 });
    json!({ "schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": [] }).to_string()
}

fn unprepared(error: io::Error) -> Error {
    Error::of(Fault::Refused, format!("cannot prepare the build: {error}"))
        .hint("mend that, then apply again")
}

impl Build {
    /// Gives the digest, if Docker says it.
    pub async fn push(self, journal: &dyn Journal) -> Result<Option<String>, Error> {
        let scratch = private_folder().map_err(unprepared)?;
        let (recipe, copy) = (self.recipe.clone(), scratch.path().join("context"));
        let staged = tokio::task::spawn_blocking(move || stage(&recipe, copy)).await;
        let context = staged.map_err(io::Error::from).flatten().map_err(unprepared)?;
        let metadata = scratch.path().join("metadata.json");

        let mut command = Command::new("docker");
        // Attestations would make the image an index, which Lambda refuses.
        command.args(["buildx", "build", "--push", "--provenance=false", "--sbom=false", "--progress=plain"]);
        command.args(&self.recipe.options).arg(format!("--tag={}", self.image));
        command.arg("--file").arg(std::path::absolute(&self.recipe.dockerfile).map_err(unprepared)?);
        command.arg("--metadata-file").arg(&metadata);
        for (number, (name, value)) in self.secrets.iter().enumerate() {
            let variable = format!("ORGFORM_BUILD_SECRET_{number}");
            command.arg(format!("--secret=id={name},env={variable}")).env(variable, value);
        }
        if let Some((login, (host, _))) = self.login.as_ref().zip(self.image.split_once('/')) {
            sign_in(&mut command, &scratch.path().join("docker"), host, login).map_err(unprepared)?;
        }
        command.arg(".").current_dir(context);
        journal.note(&format!("building {}", self.image));
        tokio::select! {
            () = journal.interrupted() => return Err(Error::interrupted()),
            ended = run(command, journal) => ended?,
        }
        let said = fs::read(metadata).ok().and_then(|bytes| serde_json::from_slice::<Json>(&bytes).ok());
        Ok(said.and_then(|it| it["containerimage.digest"].as_str().map(str::to_owned)))
    }
}

fn private_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("orgform-build-").tempdir()
}

/// Docker gets a copy of just the files that the tag stands for, and so neither state nor keys.
fn stage(recipe: &Recipe, copy: PathBuf) -> io::Result<PathBuf> {
    let Recipe { context, dockerfile, digest: Some(digest), .. } = recipe else {
        return recipe.context.metadata().map(|_| recipe.context.clone());
    };
    fs::create_dir(&copy)?;
    for item in sources::list(context, &Choice::of_context(context, dockerfile)?)? {
        let to = copy.join(&item.name);
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        match item.content {
            Content::Folder => fs::create_dir_all(to)?,
            Content::File { .. } => drop(fs::copy(item.path, to)?),
            Content::Link(target) => link(&target, &to)?,
        }
    }
    if digest_with(&sources::list(&copy, &Choice::Context(Vec::new()))?, dockerfile)? != *digest {
        return Err(io::Error::other("its files have changed since the plan was made"));
    }
    Ok(copy)
}

#[cfg(unix)]
fn link(target: &Path, at: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, at)
}

#[cfg(windows)]
fn link(target: &Path, at: &Path) -> io::Result<()> {
    std::os::windows::fs::symlink_file(target, at)
}

/// The login goes into a copy of the user's settings, so that their own are not written, and their builders,
/// contexts and other logins still serve.
fn sign_in(command: &mut Command, folder: &Path, host: &str, login: &str) -> io::Result<()> {
    let own =
        env::var_os("DOCKER_CONFIG").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".docker")));
    let own = std::path::absolute(own.unwrap_or_else(|| folder.to_owned()))?;
    let stored = fs::read(own.join("config.json")).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let mut settings: serde_json::Map<String, Json> = stored.unwrap_or_default();
    // An empty helper makes Docker read this login from the file, even where it has a store for all others.
    for (section, value) in [("auths", json!({ "auth": login })), ("credHelpers", json!(""))] {
        let mut entries = settings.get(section).and_then(Json::as_object).cloned().unwrap_or_default();
        entries.insert(host.to_owned(), value);
        settings.insert(section.to_owned(), entries.into());
    }
    let mut plugins =
        settings.get("cliPluginsExtraDirs").and_then(Json::as_array).cloned().unwrap_or_default();
    plugins.push(own.join("cli-plugins").to_string_lossy().into());
    settings.insert("cliPluginsExtraDirs".to_owned(), plugins.into());
    fs::create_dir(folder)?;
    fs::write(folder.join("config.json"), Json::from(settings).to_string())?;
    let contexts = own.join("contexts");
    let items = if contexts.is_dir() { sources::list(&contexts, &Choice::Everything)? } else { Vec::new() };
    for item in items.iter().filter(|item| item.content != Content::Folder) {
        let to = folder.join("contexts").join(&item.name);
        to.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::copy(&item.path, to)?;
    }
    let builders = env::var_os("BUILDX_CONFIG").map_or_else(|| own.join("buildx"), PathBuf::from);
    command.env("DOCKER_CONFIG", folder).env("BUILDX_CONFIG", builders);
    Ok(())
}

async fn run(mut command: Command, journal: &dyn Journal) -> Result<(), Error> {
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut docker = command.spawn().map_err(|error| {
        Block::new(
            format!("cannot run `docker`: {error}"),
            "install Docker with buildx here, then apply again",
        )
    })?;
    let mut last = VecDeque::new();
    let mut lines = docker.stderr.take().map(|output| BufReader::new(output).split(b'\n'));
    while let Some(lines) = &mut lines
        && let Ok(Some(line)) = lines.next_segment().await
    {
        let line = format!("{:.300}", redact::scrub(String::from_utf8_lossy(&line).trim_end()));
        let step = line.strip_prefix('#').and_then(|rest| rest.split_once(' ')).map(|(_, step)| step);
        if let Some(step) = step.filter(|it| it.starts_with('[') || *it == "exporting to image") {
            journal.note(step);
        }
        last.push_back(line);
        last.drain(..last.len().saturating_sub(LAST_LINES));
    }
    match docker.wait().await {
        Ok(status) if status.success() => Ok(()),
        _ => Err(Error::of(
            Fault::Failed,
            format!("`docker buildx build` failed:\n{}", Vec::from(last).join("\n")),
        )
        .hint("mend the cause, then apply again")),
    }
}
