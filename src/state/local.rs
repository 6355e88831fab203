//! State in files, with OS locks that die with their process.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use parking_lot::Mutex;
use tempfile::NamedTempFile;
use tokio_util::sync::CancellationToken;

use super::{LARGEST, Lease, Store, document_name, too_large};
use crate::model::{Error, Fault, ScopeName};

/// Within a project, where orgform keeps all that must not be committed.
pub const OWN_FOLDER: &str = ".orgform";

/// A lock holds a file open, so a run over more scopes than this locks the whole project instead.
const MOST_LOCKS: usize = 64;
const LOCK_POLL: Duration = Duration::from_millis(20);

pub struct LocalStore {
    root: PathBuf,
    /// A write goes on after its caller is dropped, and must not land on top of a later one to the same file.
    turns: Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

#[derive(Clone, Copy)]
enum Access {
    Shared,
    Sole,
}

struct Locks(Vec<File>);

#[async_trait]
impl Lease for Locks {
    async fn release(self: Box<Self>) {
        drop(self.0);
    }
}

impl LocalStore {
    pub fn new(root: PathBuf) -> Self {
        Self { root, turns: Mutex::default() }
    }

    fn turn(&self, name: &str) -> Arc<tokio::sync::Mutex<()>> {
        self.turns.lock().entry(name.to_owned()).or_default().clone()
    }

    async fn store(&self, name: &str, bytes: Vec<u8>, keep_previous: bool) -> Result<(), Error> {
        let path = self.root.join(name);
        let turn = self.turn(name).lock_owned().await;
        let written = tokio::task::spawn_blocking({
            let path = path.clone();
            move || {
                let _turn = turn;
                replace(&path, &bytes, keep_previous)
            }
        });
        written
            .await
            .unwrap_or_else(|error| Err(io::Error::other(error)))
            .map_err(|error| unwritable(&path, &error))
    }

    async fn lock_scopes(
        &self,
        scopes: &BTreeSet<ScopeName>,
        wait: Duration,
    ) -> Result<Box<dyn Lease>, Error> {
        let deadline = Instant::now().checked_add(wait);
        let held = |what: String| {
            Error::of(Fault::Leased, format!("another run on this machine is writing {what}"))
                .hint("let it finish, or queue behind it with --wait 10m")
        };
        let whole = scopes.len() > MOST_LOCKS;
        let project =
            self.lock("project", if whole { Access::Sole } else { Access::Shared }, deadline).await?;
        let mut files = vec![project.ok_or_else(|| held("this project".to_owned()))?];
        for scope in scopes.iter().filter(|_| !whole) {
            let file = self.lock(&format!("scope-{scope}"), Access::Sole, deadline).await?;
            files.push(file.ok_or_else(|| held(format!("`{scope}`")))?);
        }
        Ok(Box::new(Locks(files)))
    }

    /// `None` if another process still holds it at the deadline.
    async fn lock(
        &self,
        name: &str,
        access: Access,
        deadline: Option<Instant>,
    ) -> Result<Option<File>, Error> {
        let path = self.root.join("locks").join(name);
        let failed = |error| unwritable(&path, &error);
        make_folder(&path).map_err(failed)?;
        let file = File::options().create(true).append(true).open(&path).map_err(failed)?;
        loop {
            let attempt = match access {
                Access::Shared => file.try_lock_shared(),
                Access::Sole => file.try_lock(),
            };
            match attempt {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock)
                    if deadline.is_some_and(|deadline| Instant::now() >= deadline) =>
                {
                    return Ok(None);
                }
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
            }
        }
    }
}

#[async_trait]
impl Store for LocalStore {
    async fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        let folder = self.root.join(folder);
        let entries = present(fs::read_dir(&folder).and_then(Iterator::collect::<io::Result<Vec<_>>>));
        let entries = entries.map_err(|error| unreadable(&folder, &error))?.unwrap_or_default();
        Ok(entries.iter().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    async fn get(&self, name: &str) -> Result<Option<Vec<u8>>, Error> {
        let path = self.root.join(name);
        let mut bytes = Vec::new();
        let read = File::open(&path).and_then(|file| file.take(LARGEST + 1).read_to_end(&mut bytes));
        match present(read).map_err(|error| unreadable(&path, &error))? {
            Some(size) if size as u64 > LARGEST => Err(too_large(&self.locate(name))),
            size => Ok(size.map(|_| bytes)),
        }
    }

    async fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Error> {
        self.store(name, bytes, false).await
    }

    async fn delete(&self, name: &str) -> Result<(), Error> {
        let path = self.root.join(name);
        present(fs::remove_file(&path)).map(drop).map_err(|error| unwritable(&path, &error))
    }

    fn locate(&self, name: &str) -> String {
        self.root.join(name).display().to_string()
    }

    async fn write(&self, scope: &ScopeName, bytes: Vec<u8>) -> Result<(), Error> {
        self.store(&document_name(scope), bytes, true).await
    }

    async fn lease_scopes(
        &self,
        scopes: &BTreeSet<ScopeName>,
        wait: Duration,
        interrupt: &CancellationToken,
    ) -> Result<Box<dyn Lease>, Error> {
        interrupt.run_until_cancelled(self.lock_scopes(scopes, wait)).await.ok_or_else(Error::interrupted)?
    }

    async fn lease_shared(&self, name: &str) -> Result<Box<dyn Lease>, Error> {
        let file = self.lock(&format!("shared-{name}"), Access::Sole, None).await?;
        Ok(Box::new(Locks(file.into_iter().collect())))
    }

    async fn unlock(&self, scopes: &BTreeSet<ScopeName>) -> Result<BTreeMap<ScopeName, String>, Error> {
        let explain = |error: Error| match error.fault {
            Fault::Leased => error.hint("a local lock ends with its process, so stop that run"),
            _ => error,
        };
        self.lock_scopes(scopes, Duration::ZERO).await.map(|_| BTreeMap::new()).map_err(explain)
    }
}

fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

/// At every instant the path holds a whole file, the old or the new.
fn replace(path: &Path, bytes: &[u8], keep_previous: bool) -> io::Result<()> {
    let fresh = private_file(path, bytes)?;
    let backup = path.with_added_extension("backup");
    if keep_previous && path.exists() {
        present(fs::remove_file(&backup))?;
        fs::hard_link(path, &backup).or_else(|_| fs::copy(path, &backup).map(drop))?;
    }
    fresh.persist(path)?;
    sync_folder(path)
}

/// A durable file of mode 0600 beside `path`, to be renamed to it.
pub(super) fn private_file(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(make_folder(path)?)?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    Ok(file)
}

/// Makes a rename to `path` durable. Only Unix can open a folder for that.
pub(super) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(make_folder(path)?)?.sync_all() } else { Ok(()) }
}

fn make_folder(path: &Path) -> io::Result<&Path> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    folder.ancestors().find(|above| above.ends_with(OWN_FOLDER)).map(make_ignored).transpose()?;
    fs::create_dir_all(folder).map(|()| folder)
}

/// Makes a folder that git leaves out, whatever the repository's own rules say.
pub fn make_ignored(folder: &Path) -> io::Result<()> {
    let path = folder.join(".gitignore");
    if path.exists() {
        return Ok(());
    }
    fs::create_dir_all(folder)?;
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(b"*\n")?;
    file.as_file().sync_all()?;
    Ok(file.persist(path).map(drop)?)
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::new(format!("cannot read {}: {error}", path.display())).hint("check its permissions")
}

fn unwritable(path: &Path, error: &io::Error) -> Error {
    Error::of(Fault::Unsaved, format!("cannot write {}: {error}", path.display()))
        .hint("free some space or mend the folder's permissions, then run the command again")
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn an_abandoned_write_does_not_land_on_a_later_one() {
        let folder = tempfile::tempdir().unwrap();
        let (store, scope) = (LocalStore::new(folder.path().to_owned()), ScopeName::platform());
        // Dropping the runtime waits for the abandoned write.
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            store.write(&scope, vec![b' '; 16 << 20]).now_or_never();
            store.write(&scope, b"later".to_vec()).await.unwrap();
        });
        assert!(fs::read(store.place(&scope)).unwrap() == b"later");
    }
}
