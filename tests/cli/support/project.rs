//! A project in a temporary folder, with a sandbox of its own, driven through the binary.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::{Sandbox, orgform};

pub struct Project {
    pub sandbox: Sandbox,
    pub folder: Folder,
    /// For `${env.*}` and the like.
    pub env: Vec<(String, String)>,
}

/// A project's files, with no sandbox.
pub struct Folder(TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let folder = Self(TempDir::new().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text));
        folder
    }

    /// A copy of `fixtures/<name>`.
    pub fn fixture(name: &str) -> Self {
        let folder = Self::new(&[]);
        copy_tree(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures").join(name),
            folder.path(),
            &[".orgform"],
        );
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    pub fn append(&self, name: &str, lines: &str) {
        self.write(name, self.read(name) + lines + "\n");
    }

    /// Replaces the first `from`, which must be there.
    #[track_caller]
    pub fn edit(&self, name: &str, from: &str, to: &str) {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no {from:?}");
        self.write(name, text.replacen(from, to, 1));
    }

    pub fn remove(&self, name: &str) {
        let path = self.path().join(name);
        if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) }.unwrap();
    }

    /// The binary, run in this folder, which is also its home. `args` are split at spaces.
    pub fn command(&self, args: &str) -> Command {
        let mut command = orgform();
        command.current_dir(self.path()).env("HOME", self.path()).args(args.split_whitespace());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, args: &str) -> Run {
        self.command(args).output().unwrap().into()
    }
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

pub fn copy_tree(from: &Path, to: &Path, except: &[&str]) {
    std::fs::create_dir_all(to).unwrap();
    for entry in std::fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if except.iter().any(|name| entry.file_name() == *name) {
            continue;
        } else if entry.path().is_dir() {
            copy_tree(&entry.path(), &target, except);
        } else {
            std::fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// A project is its folder too, so `project.write(…)` works.
impl std::ops::Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::serve(Folder::new(files), &[])
    }

    pub fn fixture(name: &str) -> Self {
        Self::serve(Folder::fixture(name), &[])
    }

    /// With more flags of `sandbox serve`.
    pub fn serve(folder: Folder, flags: &[&str]) -> Self {
        folder.run("validate").exits(0);
        Self { sandbox: Sandbox::start_with(Some(folder.path()), flags), folder, env: Vec::new() }
    }

    /// Makes what the files now expect to exist: servers, images, issuers and so on.
    pub fn reseed(&self) {
        self.sandbox.control("reseed", serde_json::json!({}));
    }

    /// The binary, pointed at this project's sandbox.
    pub fn command(&self, args: &str) -> Command {
        if let Some(live) = &self.sandbox.live {
            return live.accounts.command(&live.folder, args);
        }
        let mut command = self.folder.command(args);
        command.env("ORGFORM_SANDBOX_URL", self.sandbox.url()).envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, args: &str) -> Run {
        let run = Run::from(self.command(args).output().unwrap());
        Run { stdout: self.as_written(run.stdout), ..run }
    }

    /// The text with the test's own names in place of those used in real accounts.
    fn as_written(&self, text: String) -> String {
        self.sandbox.live.iter().fold(text, |text, live| live.inward(&text))
    }

    pub fn run_with_input(&self, args: &str, input: &str) -> Run {
        let mut child = self.command(args).stdin(Stdio::piped()).spawn().unwrap();
        // A command that fails early has closed its input.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap().into()
    }

    pub fn spawn(&self, args: &str) -> Child {
        self.command(args).spawn().unwrap()
    }

    /// The plan of all scopes, as JSON.
    pub fn plan(&self) -> Run {
        self.run("plan --format json")
    }

    /// Applies all scopes, data loss included, and checks that nothing is left to do.
    #[track_caller]
    pub fn converge(&self) -> Run {
        let applied = self.run("apply --yes --allow-data-loss --format json").exits(0);
        self.assert_converged();
        applied
    }

    /// The same after state was lost.
    #[track_caller]
    pub fn recover(&self) -> Run {
        let applied = self.run("apply --yes --recover --format json").exits(0);
        self.assert_converged();
        applied
    }

    #[track_caller]
    pub fn assert_converged(&self) {
        self.run("plan").exits(0);
    }

    #[track_caller]
    pub fn destroy(&self) -> Run {
        self.run("destroy --all --yes --allow-data-loss --format json").exits(0)
    }

    /// What a visitor gets. `docs/sandbox.md` lists the members of `visit`.
    pub fn visit(&self, visit: Value) -> Value {
        self.sandbox.control("edge/visit", visit)
    }

    /// One output's value, sensitive or not.
    #[track_caller]
    pub fn output(&self, scope: &str, path: &str) -> String {
        self.run(&format!("output {scope} {path} --reveal")).exits(0).stdout.trim_end_matches('\n').to_owned()
    }

    pub fn state_path(&self, scope: &str) -> PathBuf {
        let name =
            if scope == "platform" { "platform.json".to_owned() } else { format!("orgs/{scope}.json") };
        match &self.sandbox.live {
            Some(live) => live.folder.join(".orgform/state").join(name),
            None => self.path().join(".orgform/sandbox/state").join(name),
        }
    }

    pub fn state(&self, scope: &str) -> Value {
        serde_json::from_str(&self.as_written(std::fs::read_to_string(self.state_path(scope)).unwrap()))
            .unwrap()
    }

    /// What state holds for an address, or null.
    pub fn record(&self, address: &str) -> Value {
        self.state(address.split('/').next().unwrap())["records"][address].clone()
    }

    /// The remote id that state holds for an address.
    #[track_caller]
    pub fn id(&self, address: &str) -> String {
        self.record(address)["id"]
            .as_str()
            .unwrap_or_else(|| panic!("state has no id for {address}"))
            .to_owned()
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code, code,
            "the exit code\n--- stdout\n{}\n--- stderr\n{}",
            self.stdout, self.stderr
        );
        self
    }

    /// Checks that the text is on one of the two streams.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.all().contains(text), "no {text:?} in\n{}", self.all());
        self
    }

    pub fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in\n{}", self.all()))
    }

    /// From a JSON plan: `ACTION ADDRESS` for each step, in order.
    #[track_caller]
    pub fn steps(&self) -> Vec<String> {
        let line = |step: &Value| {
            format!("{} {}", step["action"].as_str().unwrap(), step["address"].as_str().unwrap())
        };
        self.list("steps").iter().map(line).collect()
    }

    /// From a JSON plan: the first step at the address.
    #[track_caller]
    pub fn step(&self, address: &str) -> Value {
        let step = self.list("steps").into_iter().find(|step| step["address"] == address);
        step.unwrap_or_else(|| panic!("no step at {address} among {:#?}", self.steps()))
    }

    /// From a JSON plan: the blocked addresses.
    #[track_caller]
    pub fn blocked(&self) -> Vec<String> {
        self.list("blocked").iter().map(|blocked| blocked["address"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn list(&self, name: &str) -> Vec<Value> {
        self.json()[name].as_array().unwrap_or_else(|| panic!("no {name} in\n{}", self.all())).clone()
    }
}
