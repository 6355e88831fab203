//! State belongs to one platform, account and server. Read against another, everything in it would
//! look deleted, and be made again.

use std::collections::BTreeMap;

use super::Workspace;
use crate::model::{Error, ScopeName};
use crate::providers;
use crate::state::Document;

const PLATFORM: &str = "platform";
/// The first environment has the project's state, so another order would hand that to another environment.
const ENVIRONMENT: &str = "environment";

impl Workspace {
    /// By provider, beside the names of the platform and the environment.
    pub(super) fn bindings(&self) -> BTreeMap<String, String> {
        let platform = (PLATFORM, self.files.expanded.desired.platform.clone());
        let environment = self.files.project.environment.as_ref().map(|it| (ENVIRONMENT, it.name.clone()));
        let all = providers::accounts(&self.settings).into_iter().chain([platform]).chain(environment);
        all.map(|(name, value)| (name.to_owned(), value)).collect()
    }

    pub(super) fn check_bindings(&self, scope: &ScopeName, document: &Document) -> Result<(), Error> {
        let current = self.bindings();
        let in_use = |name: &str| {
            document
                .records
                .keys()
                .any(|address| [PLATFORM, ENVIRONMENT].contains(&name) || address.kind.provider() == name)
        };
        for (name, recorded) in &document.bindings {
            if let Some(now) = current.get(name).filter(|now| *now != recorded && in_use(name)) {
                let place = self.store.place(scope);
                return Err(Error::new(format!("the state in {place} belongs to the {name} `{recorded}`, not `{now}`")).hint(format!(
                    "go back to `{recorded}`; if that is the same {name} under a new address, change `bindings.{name}` in the state"
                )));
            }
        }
        Ok(())
    }
}
