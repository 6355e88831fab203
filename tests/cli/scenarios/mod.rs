//! One table over every kind: create, change, drift, replace and delete, with an empty plan after each.
//!
//! A scenario is a project and a list of stages. Several kinds may share one, since a stage names the
//! steps that it expects. A last test checks that no kind lacks a row.

mod aws;
mod business;
mod cloudflare;
mod coolify;
mod issuer;
mod jobs;
mod live;
mod local;
mod moves;
mod network;
mod sign_in;
mod zitadel;

use std::collections::BTreeSet;

use crate::support::census::difference;
use crate::support::{Folder, Project};

pub const TABLES: &[&[(&str, &Scenario)]] =
    &[aws::ALL, cloudflare::ALL, coolify::ALL, issuer::ALL, local::ALL, zitadel::ALL];

/// How the census lines start of what a destroy keeps.
const NEVER_DELETED: &[&str] = &["zone ", "stack CDKToolkit "];

pub struct Scenario {
    /// Path and text.
    pub files: &'static [(&'static str, &'static str)],
    pub stages: &'static [Stage],
}

pub struct Stage {
    pub row: Row,
    /// Edits the files, or goes behind orgform's back through the vendor's routes.
    pub act: fn(&Project),
    /// Exactly the steps of the plan, as `ACTION ADDRESS`, in any order.
    pub steps: &'static [&'static str],
    /// Looks at the vendor's side after the apply.
    pub check: fn(&Project),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Row {
    Create,
    Change,
    Drift,
    Replace,
    Delete,
}

impl Row {
    /// Whether a step of this action tests the row for its own kind, and does not only follow from another's.
    fn is_tested_by(self, action: &str) -> bool {
        let actions: &[&str] = match self {
            Self::Create => &["create", "deploy", "run"],
            Self::Change => &["update", "move", "deploy", "run"],
            Self::Drift => &["create", "update", "replace", "deploy"],
            // Where the address itself changes, the old object goes by a step of its own.
            Self::Replace => &["replace", "deploy", "run", "delete", "forget"],
            Self::Delete => &["delete", "forget"],
        };
        actions.contains(&action)
    }
}

pub fn nothing(_: &Project) {}

/// Declares the scenarios of a table, each with a test of its own.
macro_rules! scenarios {
    ($($name:ident: $scenario:expr;)*) => {
        pub const ALL: &[(&str, &Scenario)] = &[$((stringify!($name), &$scenario)),*];
        $(
            #[test]
            fn $name() {
                $scenario.run();
            }
        )*
    };
}
use scenarios;

impl Scenario {
    pub fn run(&self) {
        let project = Project::new(self.files);
        for (number, stage) in self.stages.iter().enumerate() {
            let at = format!("stage {number} ({:?})", stage.row);
            println!("{at}");
            (stage.act)(&project);
            project.reseed();
            project.sandbox.clear_requests();
            let plan = project.plan().exits(if stage.steps.is_empty() { 0 } else { 2 });
            let expected: Vec<String> = stage.steps.iter().map(|step| step.to_string()).collect();
            assert_eq!(difference(&expected, &plan.steps()), [""; 0], "{at}");
            assert_eq!(
                project.sandbox.writes(),
                Vec::<serde_json::Value>::new(),
                "{at}: a plan sends no write"
            );
            assert_eq!(project.converge().steps(), plan.steps(), "{at}: the apply does what the plan showed");
            (stage.check)(&project);
        }
        project.destroy();
        assert_eq!(project.run("plan --destroy --format json").exits(0).steps(), Vec::<String>::new());
        let mut left = project.sandbox.census();
        left.retain(|line| !NEVER_DELETED.iter().any(|start| line.starts_with(start)));
        assert_eq!(left, [""; 0], "after the destroy");
    }
}

/// Rows that a kind cannot have, and why.
const IMPOSSIBLE: &[&[(&str, &[Row], &str)]] = &[
    aws::IMPOSSIBLE,
    cloudflare::IMPOSSIBLE,
    coolify::IMPOSSIBLE,
    issuer::IMPOSSIBLE,
    local::IMPOSSIBLE,
    zitadel::IMPOSSIBLE,
];

#[test]
fn every_kind_has_every_row() {
    let page = Folder::new(&[]).run("kinds --format json").exits(0).json();
    let stages = TABLES.iter().copied().flatten().flat_map(|(_, scenario)| scenario.stages);
    let mut covered = BTreeSet::new();
    for stage in stages {
        let steps = stage.steps.iter().map(|step| step.split_once(' ').unwrap());
        let tested = steps.filter(|(action, _)| stage.row.is_tested_by(action));
        covered.extend(tested.map(|(_, address)| (address.split('/').nth(1).unwrap(), stage.row)));
    }
    for (kind, rows, _why) in IMPOSSIBLE.iter().copied().flatten() {
        covered.extend(rows.iter().map(|row| (*kind, *row)));
    }
    let kinds = page["kinds"].as_array().unwrap().iter().map(|kind| kind["name"].as_str().unwrap());
    let rows = [Row::Create, Row::Change, Row::Drift, Row::Replace, Row::Delete];
    let needed: BTreeSet<_> = kinds.flat_map(|kind| rows.map(|row| (kind, row))).collect();
    let missing_or_unknown: Vec<_> = needed.symmetric_difference(&covered).collect();
    assert!(missing_or_unknown.is_empty(), "{missing_or_unknown:?}");
}
