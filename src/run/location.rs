//! Where state is kept, whether it is where the files say, and moving it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use object_store::ObjectStore;

use super::files::own_folder;
use super::{Files, Workspace, actor};
use crate::model::{Error, ScopeName};
use crate::providers::{self, Settings, StateBucket};
use crate::state::{self, LocalStore, Location, S3Store, Store};

const LEASE_SECONDS: u16 = 20;

pub struct Migration {
    pub from: Location,
    pub to: Location,
    pub moved: Vec<ScopeName>,
}

impl Files {
    pub fn state_location(&self) -> Location {
        self.project.platform.state.as_ref().map_or(Location::Local, |state| Location::S3 {
            bucket: state.url.bucket.clone(),
            prefix: state.url.prefix.clone(),
            endpoint: state.endpoint.as_ref().map(|endpoint| endpoint.to_string()),
            region: state.region.as_ref().map(|region| region.to_string()),
        })
    }

    /// The AWS account that the bucket must belong to, if the files name one.
    fn bucket_owner(&self, location: &Location) -> Option<String> {
        let own = self.project.platform.state.as_ref().filter(|_| location.is(&self.state_location()));
        let aws =
            self.project.scopes.get(&ScopeName::platform()).and_then(|scope| scope.sections.aws.as_ref());
        let account = own.and_then(|state| state.account.as_ref()).map(|account| account.to_string());
        account.or_else(|| aws?.written_account().map(str::to_owned))
    }

    fn local_store(&self) -> LocalStore {
        LocalStore::new(self.state_folder(own_folder(&self.dir)))
    }

    pub(super) fn store(&self, location: &Location, settings: &Settings) -> Result<Arc<dyn Store>, Error> {
        let Location::S3 { bucket, prefix, endpoint, region } = location.clone() else {
            return Ok(Arc::new(self.local_store()));
        };
        let seconds =
            settings.variable("ORGFORM_LEASE_SECONDS").map_or(Some(LEASE_SECONDS), |text| text.parse().ok());
        let seconds = seconds.filter(|seconds| (2..=3600).contains(seconds)).ok_or_else(|| {
            Error::new("ORGFORM_LEASE_SECONDS is not a number from 2 to 3600").hint("correct it, or unset it")
        })?;
        let own = self.project.platform.state.as_ref().filter(|_| location.is(&self.state_location()));
        let kms_key = own.and_then(|state| state.kms_key.as_deref().cloned());
        let bucket =
            StateBucket { name: bucket, region, endpoint, owner: self.bucket_owner(location), kms_key };
        let settings = settings.clone();
        let connect =
            async move { Ok(Arc::new(providers::bucket(&settings, &bucket).await?) as Arc<dyn ObjectStore>) };
        let holder =
            format!("{}, process {}, since {:.0}", actor::actor(), std::process::id(), Timestamp::now());
        Ok(Arc::new(S3Store::new(Box::pin(connect), location.to_string(), prefix, holder, seconds)))
    }
}

impl Workspace {
    fn shared_location(&self) -> Option<Location> {
        Some(self.files.state_location()).filter(|here| !self.is_sandbox() && !here.is(&Location::Local))
    }

    /// Refuses to take an empty store for a fresh start where there are signs that state is elsewhere.
    pub(super) async fn check_location(&self) -> Result<(), Error> {
        let here = self.files.state_location();
        let elsewhere = |there: &Location, store: &dyn Store| {
            let name = if there.is(&Location::Local) { "local files".to_owned() } else { there.to_string() };
            Error::new(format!("this project's state is in {name}, which is not where platform.yaml says")).hint(format!(
                "correct `state` in platform.yaml, or bring it over with `orgform state migrate --from {there}`; \
                 to start afresh, delete {}",
                store.locate(state::NOTE)
            ))
        };
        if let Some(there) = Location::noted_in(self.store.as_ref()).await? {
            return Err(elsewhere(&there, self.store.as_ref()));
        }
        if self.shared_location().is_none() {
            return Ok(());
        }
        let local = self.files.local_store();
        let (left, last) = (local.scopes().await?, Location::noted_in(&local).await?);
        let last = last.filter(|last| !last.is(&here) || last.endpoint() != here.endpoint());
        if left.is_empty() && last.is_none() {
            return Ok(());
        }
        let stored = self.store.scopes().await?;
        if let Some(scope) = left.difference(&stored).next() {
            return Err(Error::new(format!(
                "{here} has no state for `{scope}`, but {} does",
                local.place(scope)
            ))
            .hint("move it there with `orgform state migrate`; if it is out of date, move the file away"));
        }
        match last.filter(|_| stored.is_empty()) {
            Some(last) if last.is(&here) => Err(Error::new(format!(
                "{here} is empty at this endpoint, and this project's state was last seen at {}",
                last.endpoint().unwrap_or("the default one")
            ))
            .hint(format!(
                "correct `state.endpoint`, or copy all that is under {here} across; to start afresh, delete {}",
                local.locate(state::NOTE)
            ))),
            Some(last) => Err(elsewhere(&last, &local)),
            None => Ok(()),
        }
    }

    /// Lets a later run in this folder notice that `state` was removed or changed. A read-only
    /// checkout goes without.
    pub(super) async fn remember_location(&self) {
        let local = self.files.local_store();
        if let Some(here) = self.shared_location()
            && local.scopes().await.is_ok_and(|left| left.is_empty())
            && let Err(error) = here.note_in(&local).await
        {
            tracing::debug!("{error}");
        }
    }

    /// `to` defaults to where the files say. So does `from` if `to` is elsewhere; otherwise it is where
    /// state was last seen.
    pub async fn migrate(
        &self,
        from: Option<Location>,
        to: Option<Location>,
        wait: Duration,
    ) -> Result<Migration, Error> {
        if self.is_sandbox() {
            return Err(
                Error::new("the sandbox's state cannot be moved").hint("run this without the sandbox")
            );
        }
        let here = self.files.state_location();
        let local = self.files.local_store();
        let last = Location::noted_in(&local).await?;
        // A bare URL has the endpoint and region that are known for it.
        let complete = |given: Location| match given {
            Location::S3 { endpoint: None, region: None, .. } => {
                [&here].into_iter().chain(&last).find(|known| known.is(&given)).cloned().unwrap_or(given)
            }
            _ => given,
        };
        let to = to.map_or_else(|| here.clone(), complete);
        let from = match from {
            Some(from) => complete(from),
            None if !to.is(&here) => here.clone(),
            None => match Location::noted_in(self.store.as_ref()).await? {
                Some(there) => there,
                None => last.clone().filter(|last| !last.is(&to)).unwrap_or(Location::Local),
            },
        };
        if from.is(&to) {
            return Ok(Migration { from, to, moved: Vec::new() });
        }
        let (source, target) =
            (self.files.store(&from, &self.settings)?, self.files.store(&to, &self.settings)?);
        let (source, target) = (source.as_ref(), target.as_ref());
        let scopes = &(&source.scopes().await? | &target.scopes().await?);
        if scopes.is_empty() {
            return Err(
                Error::new(format!("there is no state in {from}")).hint("name where it is with --from")
            );
        }
        // Declared scopes are leased too, so that no first apply starts behind the move.
        let scopes = scopes | &self.files.expanded.desired.scopes;
        let work = async { self.unless_interrupted(state::migrate(source, target, &to, &scopes)).await? };
        let inner = state::leased(target, &scopes, wait, &self.interrupt, work);
        let moved = state::leased(source, &scopes, wait, &self.interrupt, inner).await???;
        Ok(Migration { from, to, moved })
    }

    /// Breaks the leases on these scopes, and gives who held each.
    pub async fn unlock(&self, named: &[ScopeName]) -> Result<BTreeMap<ScopeName, String>, Error> {
        let broken = self.store.unlock(&self.select(named).await?).await?;
        if !broken.is_empty() {
            self.record_upkeep("state unlock", broken.keys().cloned().collect::<BTreeSet<_>>(), None).await;
        }
        Ok(broken)
    }
}
