//! A bad release with `on_failure: rollback`, killed at each write of the rollout and of its rollback.

use std::collections::BTreeSet;

use super::Mishap;
use crate::fleet::waves::{all_on, redeployed, ringed, spoil, versions};
use crate::support::Project;
use crate::support::sweep::{Moment, in_order, try_all};

const TENANTS: usize = 30;

#[test]
fn every_tenant_ends_on_the_old_version_whichever_write_is_killed() {
    let project = ringed(TENANTS);
    spoil(&project);
    let (start, apply) = (Moment::of(&project), in_order("apply --yes"));
    project.run(&apply).exits(1);
    let writes = project.sandbox.writes().len();
    assert!(
        writes >= 6,
        "the app, its variable and its deployment are written twice, and not {writes} times in all"
    );
    let points =
        (0..writes).flat_map(|write| [Mishap::KilledBefore, Mishap::KilledAfter].map(|it| (write, it)));
    let attempt = |project: &Project, (write, mishap): (usize, Mishap)| {
        start.restore(project);
        let at = format!("{mishap:?} at {}", mishap.befall(project, &apply, write)["path"]);
        let (rerun, plan) = (project.run("apply --yes"), project.run("plan"));
        let found = (rerun.code, plan.code, versions(project), redeployed(project));
        let wanted = (1, 0, all_on("2.0.0", TENANTS), BTreeSet::from(["zz".to_owned()]));
        if found == wanted { Ok(()) } else { Err(format!("{at}: {found:?}\n{}", rerun.all())) }
    };
    try_all(
        "rollout",
        points.collect(),
        || Project::new(&[("platform.yaml", "version: 1\nname: demo\n")]),
        attempt,
    );
}
