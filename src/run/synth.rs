//! Runs CDK apps, as the CDK CLI would, to make their cloud assemblies.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::{Failure, Reading, Selection};
use crate::kinds;
use crate::model::{Diagnostic, Error};

/// One app, however many scopes use it.
#[derive(Serialize)]
pub struct CdkProgram {
    /// Its folder, relative to the project.
    pub folder: String,
    #[serde(skip)]
    path: PathBuf,
    /// Only what all of its users agree on, since they share one assembly.
    #[serde(skip)]
    defaults: BTreeMap<&'static str, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    app: String,
    build: Option<String>,
    output: Option<String>,
    #[serde(default)]
    context: Map<String, Json>,
    path_metadata: Option<bool>,
    asset_metadata: Option<bool>,
    version_reporting: Option<bool>,
}

/// The CDK apps of the selected scopes. An assembly with no app beside it is left out.
/// The files are not expanded, since they may name stacks that a stale assembly lacks.
pub fn cdk_programs(
    dir: &Path,
    reading: Reading<'_>,
    selection: &Selection,
) -> Result<Vec<CdkProgram>, Failure> {
    let loaded = kinds::load(dir, reading);
    let diagnostics = loaded.diagnostics;
    let Some(project) = loaded.project.filter(|_| !diagnostics.iter().any(Diagnostic::is_error)) else {
        return Err(diagnostics.into());
    };
    let named = selection.among(&project, &project.scopes.keys().cloned().collect())?;
    let mut programs = BTreeMap::<PathBuf, (CdkProgram, bool)>::new();
    for scope in project.scopes.values() {
        for (stack, app) in scope.stacks.values().filter_map(|stack| Some((stack, stack.cdk.as_ref()?))) {
            let (mut path, mut folder) = (app.folder.path.as_path(), app.folder.name.as_str());
            if let Some(parent) = path.parent().filter(|_| path.ends_with("cdk.out")) {
                (path, folder) = (parent, folder.rsplit_once('/').map_or(".", |(parent, _)| parent));
            }
            let aws = scope.aws.as_ref();
            let region = stack.region.as_ref().or(aws.and_then(|aws| aws.region.as_ref()));
            let account = aws.and_then(|aws| aws.written_account());
            let own = [
                region.map(|region| ("CDK_DEFAULT_REGION", region.to_string())),
                account.map(|account| ("CDK_DEFAULT_ACCOUNT", account.to_string())),
            ];
            let own: BTreeMap<_, _> = own.into_iter().flatten().collect();
            let (program, wanted) = programs.entry(path.to_owned()).or_insert_with(|| {
                (
                    CdkProgram { folder: folder.to_owned(), path: path.to_owned(), defaults: own.clone() },
                    false,
                )
            });
            program.defaults.retain(|name, value| own.get(name) == Some(value));
            *wanted |= named.contains(&scope.name);
        }
    }
    let runnable = |program: &CdkProgram| {
        let has = |name| program.path.join(name).exists();
        has("cdk.json") || !(has("manifest.json") || has("cdk.out/manifest.json"))
    };
    Ok(programs
        .into_values()
        .filter_map(|(program, wanted)| wanted.then_some(program))
        .filter(runnable)
        .collect())
}

impl CdkProgram {
    pub async fn synthesise(&self) -> Result<(), Error> {
        let settings: Settings = self.json(Path::new("cdk.json"))?.ok_or_else(|| {
            Error::new(format!("{} has no cdk.json", self.folder)).hint("point `cdk` at the app's folder")
        })?;
        self.check_dependencies()?;
        let mut context: Map<String, Json> = self.json(Path::new("cdk.context.json"))?.unwrap_or_default();
        context.extend(settings.context);
        for (key, on) in [
            ("aws:cdk:enable-path-metadata", settings.path_metadata),
            ("aws:cdk:enable-asset-metadata", settings.asset_metadata),
            ("aws:cdk:version-reporting", settings.version_reporting),
        ] {
            if on != Some(false) {
                context.entry(key).or_insert(true.into());
            }
        }
        // A manifest that is left from before would pass for this run's if the app wrote none.
        let output = settings.output.as_deref().unwrap_or("cdk.out");
        let manifest = Path::new(output).join("manifest.json");
        if let Err(error) = std::fs::remove_file(self.path.join(&manifest))
            && error.kind() != std::io::ErrorKind::NotFound
        {
            return Err(Error::new(format!(
                "cannot replace {}/{}: {error}",
                self.folder,
                manifest.display()
            )));
        }
        let context = Json::from(context).to_string();
        let variables = [("CDK_OUTDIR", output), ("CDK_CONTEXT_JSON", &context)];
        if let Some(build) = &settings.build {
            self.shell(build, variables).await?;
        }
        self.check_types().await?;
        self.shell(&settings.app, variables).await?;

        let manifest: Json = self.json(&manifest)?.ok_or_else(|| {
            Error::new(format!("the app in {} wrote no cloud assembly", self.folder))
                .hint("check `app` in its cdk.json")
        })?;
        let missing = manifest["missing"].as_array().into_iter().flatten();
        let keys: Vec<&str> = missing.filter_map(|lookup| lookup["key"].as_str()).collect();
        if keys.is_empty() {
            return Ok(());
        }
        Err(Error::new(format!("the app in {} needs context lookups: {}", self.folder, keys.join(", ")))
            .hint("run `cdk synth` there once, and commit cdk.context.json"))
    }

    /// Where Node.js would find the path among the installed packages.
    fn installed(&self, path: &str) -> Option<PathBuf> {
        let own = self.path.canonicalize().ok()?;
        let global = std::env::var_os("NODE_PATH").unwrap_or_default();
        let folders =
            own.ancestors().map(|folder| folder.join("node_modules")).chain(std::env::split_paths(&global));
        folders.map(|folder| folder.join(path)).find(|path| path.is_absolute() && path.exists())
    }

    /// Otherwise `npx` would fetch whatever has the name of a missing tool, or Node.js would give a stack trace.
    fn check_dependencies(&self) -> Result<(), Error> {
        let package: Json = self.json(Path::new("package.json"))?.unwrap_or_default();
        let has = |name: &str| self.path.ancestors().any(|folder| folder.join(name).exists());
        // Yarn can do without `node_modules`.
        let needed = package["dependencies"].as_object().filter(|_| !has(".pnp.cjs"));
        let compiler =
            package["devDependencies"].get("typescript").filter(|_| self.is_typed() && !has(".pnp.cjs"));
        let mut names =
            needed.into_iter().flat_map(Map::keys).map(String::as_str).chain(compiler.map(|_| "typescript"));
        let Some(name) = names.find(|name| self.installed(name).is_none()) else { return Ok(()) };
        let install = match () {
            () if has("pnpm-lock.yaml") => "pnpm install",
            () if has("yarn.lock") => "yarn install",
            () if has("package-lock.json") => "npm ci",
            () => "npm install",
        };
        Err(Error::new(format!(
            "the dependencies of the app in {} are not installed: `{name}` is missing",
            self.folder
        ))
        .hint(format!("run `{install}` there")))
    }

    fn is_typed(&self) -> bool {
        self.path.join("tsconfig.json").is_file()
    }

    /// Most ways to run TypeScript only strip the types, and a misspelt property is then left out of the stack.
    async fn check_types(&self) -> Result<(), Error> {
        let name = if cfg!(windows) { ".bin/tsc.cmd" } else { ".bin/tsc" };
        let Some(compiler) = self.installed(name).filter(|_| self.is_typed()) else {
            if self.is_typed() {
                tracing::warn!(
                    "the types in {} are not checked, since `typescript` is not installed there",
                    self.folder
                );
            }
            return Ok(());
        };
        let mut command = tokio::process::Command::new(compiler);
        self.run(command.arg("--noEmit")).await.map_err(|problem| {
            Error::new(format!("the type check failed in {} ({problem})", self.folder))
                .hint("mend the errors above")
        })
    }

    /// Says how it failed.
    async fn run(&self, command: &mut tokio::process::Command) -> Result<(), String> {
        // Standard output is for results.
        command.current_dir(&self.path).stdin(Stdio::null()).stdout(std::io::stderr()).kill_on_drop(true);
        let status = command.status().await.map_err(|error| error.to_string())?;
        if status.success() { Ok(()) } else { Err(status.to_string()) }
    }

    async fn shell(&self, line: &str, variables: [(&str, &str); 2]) -> Result<(), Error> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut command = tokio::process::Command::new(shell);
        self.run(command.args([flag, line]).envs(&self.defaults).envs(variables)).await.map_err(|problem| {
            Error::new(format!("`{line}` failed in {} ({problem})", self.folder))
                .hint("see its output above, and check that the app's dependencies are installed")
        })
    }

    fn json<T: DeserializeOwned>(&self, name: &Path) -> Result<Option<T>, Error> {
        let unreadable =
            |why: String| Error::new(format!("cannot read {}/{}: {why}", self.folder, name.display()));
        match std::fs::read(self.path.join(name)) {
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| unreadable(error.to_string())),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(unreadable(error.to_string())),
        }
    }
}
