//! A project's files, and the state and vendors that go with them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use url::Url;

use super::Failure;
use crate::declaration::VarOverride;
use crate::http::{self, Http, Method, Network, Resend};
use crate::kinds::{self, Expanded, Project};
use crate::model::{Address, Diagnostic, Error, ScopeName};
use crate::providers::Settings;
use crate::state::{self, Documents, KeySource, Keyring, Ledger, LocalStore, Location, OWN_FOLDER, Store};

/// A project whose files are valid.
pub struct Files {
    pub dir: PathBuf,
    pub project: Project,
    pub expanded: Expanded,
    pub warnings: Vec<Diagnostic>,
}

impl Files {
    /// Reports every error in every file, and touches no network.
    pub fn load(dir: &Path, vars: &[VarOverride]) -> Result<Self, Failure> {
        Self::of(dir, kinds::load(dir, vars))
    }

    /// For a command that must work during an incident: where any file has an error, only the platform's
    /// and those of the `needed` orgs are read.
    pub fn load_for(dir: &Path, vars: &[VarOverride], needed: &[ScopeName]) -> Result<Self, Failure> {
        Self::load(dir, vars).or_else(|_| {
            let mut files = Self::of(dir, kinds::load_some(dir, vars, Some(needed)))?;
            let warning = Diagnostic::warning("some org's file has errors, which this command goes past");
            files.warnings.push(warning.hint("`orgform validate` lists them"));
            Ok(files)
        })
    }

    fn of(dir: &Path, loaded: kinds::Loaded) -> Result<Self, Failure> {
        let mut diagnostics = loaded.diagnostics;
        let Some(project) = loaded.project else { return Err(diagnostics.into()) };
        let mut expanded = expand_project(&project, &BTreeSet::new(), &BTreeSet::new());
        diagnostics.append(&mut expanded.diagnostics);
        Diagnostic::arrange(&mut diagnostics);
        if diagnostics.iter().any(Diagnostic::is_error) {
            return Err(diagnostics.into());
        }
        Ok(Self { dir: dir.to_owned(), project, expanded, warnings: diagnostics })
    }

    /// The platform's file, if the folder has one.
    pub fn platform_file(dir: &Path) -> Option<PathBuf> {
        ["platform.yaml", "platform.yml", "platform.json"]
            .map(|name| dir.join(name))
            .into_iter()
            .find(|path| path.exists())
    }

    /// Makes `.orgform/`, with the file that keeps it out of git.
    pub fn make_own_folder(&self) -> Result<(), Error> {
        let folder = own_folder(&self.dir);
        state::make_ignored(&folder).map_err(|error| {
            Error::new(format!("cannot write {}: {error}", folder.display()))
                .hint("check the folder's permissions")
        })
    }

    /// Where the sandbox keeps its world, state and key.
    pub fn sandbox_folder(dir: &Path) -> PathBuf {
        own_folder(dir).join("sandbox")
    }
}

pub(super) fn own_folder(dir: &Path) -> PathBuf {
    if dir == Path::new(".") { PathBuf::from(OWN_FOLDER) } else { dir.join(OWN_FOLDER) }
}

pub(super) fn expand_project(
    project: &Project,
    departed: &BTreeSet<Address>,
    absent: &BTreeSet<ScopeName>,
) -> Expanded {
    kinds::expand(&kinds::Inputs { project, environment: &|name| std::env::var(name).ok(), departed, absent })
}

pub enum SandboxMode {
    Off,
    At(Url),
}

pub struct Workspace {
    pub files: Files,
    pub interrupt: CancellationToken,
    pub(super) settings: Settings,
    pub(super) store: Arc<dyn Store>,
    pub(super) keyring: Arc<Keyring>,
}

impl Workspace {
    pub async fn open(
        files: Files,
        sandbox: SandboxMode,
        interrupt: CancellationToken,
    ) -> Result<Self, Error> {
        // A read-only checkout goes without.
        if own_folder(&files.dir).is_dir()
            && let Err(error) = files.make_own_folder()
        {
            tracing::debug!("{error}");
        }
        let platform = &files.project.platform;
        let mut settings = Settings {
            cloudflare_account: platform
                .cloudflare
                .as_ref()
                .map(|cloudflare| cloudflare.account_id.to_string()),
            coolify_url: platform.coolify.as_ref().map(|coolify| coolify.url.to_string()),
            zitadel_url: platform.zitadel.as_ref().map(|zitadel| zitadel.url.to_string()),
            hosted: files.expanded.desired.hosted.keys().copied().collect(),
            ..Settings::default()
        };
        let (store, key): (Arc<dyn Store>, _) = match (sandbox, &platform.state) {
            (SandboxMode::At(url), _) => {
                settings.network = Network::sandbox(url);
                let store = LocalStore::new(Files::sandbox_folder(&files.dir).join("state"));
                (Arc::new(store), sandbox_key(&files.dir))
            }
            (SandboxMode::Off, None) => (files.store(&Location::Local, &settings)?, local_key(&settings)),
            (SandboxMode::Off, Some(_)) => {
                let key = supplied_key(&settings).unwrap_or(KeySource::Unset);
                (files.store(&files.state_location(), &settings)?, key)
            }
        };
        settings.network = settings.network.for_run(interrupt.clone(), request_timeout()?);
        Ok(Self { files, interrupt, settings, store, keyring: Arc::new(Keyring::new(key)) })
    }

    /// The caller holds the lease on `scopes`.
    pub(super) fn ledger(&self, documents: Documents, scopes: &BTreeSet<ScopeName>) -> Ledger {
        Ledger::new(self.store.clone(), self.keyring.clone(), documents, scopes)
    }

    /// Seals text for a file outside state. [`unseal`] opens it.
    pub fn seal(&self, text: &str) -> Result<String, Error> {
        self.keyring.seal(text.as_bytes())
    }

    pub fn is_sandbox(&self) -> bool {
        self.settings.network.sandbox_url().is_some()
    }

    /// The settings for this run's clients. A sandbox that enforces no quotas is not waited for.
    pub(super) async fn client_settings(&self) -> Result<Settings, Error> {
        #[derive(serde::Deserialize)]
        struct Info {
            rate_limits: bool,
            images: bool,
        }
        let mut settings = self.settings.clone();
        let Some(url) = settings.network.sandbox_url() else { return Ok(settings) };
        let ask = async {
            let http = Http::new(&settings.network, format!("the sandbox at {url}"), &[]);
            http.send(Method::GET, &http::join(url, "/_sandbox/info")?, Resend::Never, |request| request)
                .await?
                .json::<Info>()
        };
        let info =
            ask.await.map_err(|error| Error::from(error).hint("start one with `orgform sandbox serve`"))?;
        settings.no_registries = !info.images;
        if !info.rate_limits {
            settings.network = settings.network.without_quotas();
        }
        Ok(settings)
    }

    /// The named scopes, each of which has a file or state. None means all.
    pub async fn select(&self, named: &[ScopeName]) -> Result<BTreeSet<ScopeName>, Error> {
        let Project { blank, skipped, .. } = &self.files.project;
        let mut known = &self.files.expanded.desired.scopes | skipped;
        known.extend(named.iter().filter(|scope| blank.contains(scope)).cloned());
        if named.is_empty() || named.iter().any(|scope| !known.contains(scope)) {
            known.extend(self.store.scopes().await?);
        }
        let Some(unknown) = named.iter().find(|scope| !known.contains(scope)) else {
            return Ok(if named.is_empty() { known } else { named.iter().cloned().collect() });
        };
        Err(no_scope(unknown, &known))
    }

    /// Runs `work` as the only writer of the scopes.
    pub async fn leased<T>(
        &self,
        scopes: &BTreeSet<ScopeName>,
        wait: Duration,
        work: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let scopes = &(scopes | &self.former_names(scopes).into_keys().collect());
        let done = state::leased(self.store.as_ref(), scopes, wait, &self.interrupt, work).await??;
        self.remember_location().await;
        Ok(done)
    }

    /// For work that leaves nothing behind if it is dropped.
    pub async fn unless_interrupted<T>(&self, work: impl Future<Output = T>) -> Result<T, Error> {
        self.interrupt.run_until_cancelled(work).await.ok_or_else(Error::interrupted)
    }

    /// State with its secrets opened.
    pub async fn load(&self, scopes: &BTreeSet<ScopeName>) -> Result<Documents, Error> {
        self.load_with(Some(&self.keyring), scopes).await
    }

    /// State with its secrets left sealed, which needs no key.
    pub async fn peek(&self, scopes: &BTreeSet<ScopeName>) -> Result<Documents, Error> {
        self.load_with(None, scopes).await
    }

    pub(super) async fn load_with(
        &self,
        keyring: Option<&Keyring>,
        scopes: &BTreeSet<ScopeName>,
    ) -> Result<Documents, Error> {
        let (located, documents) =
            futures::join!(self.check_location(), state::load(self.store.as_ref(), keyring, scopes));
        let mut documents = located.and(documents)?;
        documents.values_mut().for_each(|document| kinds::upgrade(&mut document.records));
        if keyring.is_some() {
            self.seal_documents(&mut documents);
        }
        Ok(documents)
    }
}

pub fn no_scope(unknown: &ScopeName, known: &BTreeSet<ScopeName>) -> Error {
    Error::new(format!("there is no scope `{unknown}`"))
        .hint(format!("a scope is `platform` or the slug of a file such as orgs/{unknown}.yaml"))
        .suggest(unknown.as_str(), known.iter().map(ScopeName::as_str))
}

/// Opens what [`Workspace::seal`] gave, before the files can be loaded. `None` where it is damaged.
pub fn unseal(dir: &Path, sandbox: bool, sealed: &str, place: &str) -> Result<Option<Vec<u8>>, Error> {
    let key = if sandbox { sandbox_key(dir) } else { local_key(&Settings::default()) };
    Keyring::new(key).open(sealed, place)
}

fn request_timeout() -> Result<Option<Duration>, Error> {
    let text = std::env::var("ORGFORM_TIMEOUT_SECONDS").unwrap_or_default();
    match text.trim().parse() {
        _ if text.trim().is_empty() => Ok(None),
        Ok(seconds @ 1..=3600) => Ok(Some(Duration::from_secs(seconds))),
        _ => Err(Error::new("ORGFORM_TIMEOUT_SECONDS is not a number from 1 to 3600")
            .hint("correct it, or unset it")),
    }
}

fn sandbox_key(dir: &Path) -> KeySource {
    KeySource::Managed { path: Files::sandbox_folder(dir).join("key"), announce: false }
}

fn local_key(settings: &Settings) -> KeySource {
    let managed = dirs::config_dir().map(|config| config.join("orgform").join("key"));
    let managed = managed.map(|path| KeySource::Managed { path, announce: true });
    supplied_key(settings).or(managed).unwrap_or(KeySource::Unset)
}

fn supplied_key(settings: &Settings) -> Option<KeySource> {
    let file = || settings.variable("ORGFORM_KEY_FILE").map(|path| KeySource::File(path.into()));
    settings.variable("ORGFORM_KEY").map(KeySource::Variable).or_else(file)
}
