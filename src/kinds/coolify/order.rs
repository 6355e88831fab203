//! `after`: what must work before an app, a service or a job is touched.

use super::deployment::deployment_of;
use crate::declaration::Located;
use crate::kinds::coolify::{DATABASE, JOB};
use crate::kinds::expand::Cx;
use crate::model::{Address, Diagnostic};

/// The step that each name stands for. Unknown names are reported.
pub fn predecessors(cx: &mut Cx<'_, '_>, names: &[Located<String>]) -> Vec<Address> {
    if names.is_empty() {
        return Vec::new();
    }
    let scope = cx.scope;
    let deployed = |section, key| (format!("{section}.{key}"), deployment_of(&scope.name, section, key));
    let known: Vec<(String, Address)> = (scope.apps.keys().map(|key| deployed("apps", key)))
        .chain(scope.services.keys().map(|key| deployed("services", key)))
        .chain(scope.jobs.keys().map(|key| (format!("jobs.{key}"), cx.address(&JOB, key).into())))
        .chain(
            scope.databases.keys().map(|key| (format!("databases.{key}"), cx.address(&DATABASE, key).into())),
        )
        .collect();
    let find = |name: &Located<String>| {
        let found = known.iter().find(|(path, _)| *path == name.value).map(|(_, address)| address.clone());
        if found.is_none() && !scope.is_broken(name) {
            let error = Diagnostic::error(format!("there is no `{name}` to wait for")).at(&name.span);
            let hint = "name a job, an app, a service or a database of this scope, as in `jobs.migrate`";
            cx.report(error.hint(hint).suggest(name, known.iter().map(|(path, _)| path)));
        }
        found
    };
    names.iter().filter_map(find).collect()
}
