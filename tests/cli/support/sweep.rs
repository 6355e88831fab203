//! What the sweeps share: going back to a moment, trying many points at once, and judging the ending.

use std::sync::Mutex;

use serde_json::{Value, json};

use super::census::difference;
use super::project::copy_tree;
use super::{Folder, Project, Run};

/// Each point spends most of its time waiting out the grace for late requests.
const MOST_WORKERS: usize = 40;

/// The vendors and the project's folder at one moment.
pub struct Moment {
    world: Value,
    files: Folder,
}

impl Moment {
    pub fn of(project: &Project) -> Self {
        let files = Folder::new(&[]);
        copy_tree(project.path(), files.path(), &[]);
        Self { world: project.sandbox.snapshot(), files }
    }

    pub fn restore(&self, project: &Project) {
        // The folder stays the same one, since the sandbox reseeds from it.
        std::fs::remove_dir_all(project.path()).unwrap();
        copy_tree(self.files.path(), project.path(), &[]);
        project.sandbox.restore(&self.world);
        project.sandbox.clear_requests();
    }
}

pub fn quick(project: Project) -> Project {
    project.sandbox.control("pace", json!({ "ms": 5 }));
    project
}

/// One step at a time, so that each write has the same number in every run.
pub fn in_order(command: &str) -> String {
    // A repair has no steps that could run side by side.
    if command.starts_with("drift ") { command.to_owned() } else { format!("{command} --parallel 1") }
}

/// Tries every point, on workers that each have a `project` of their own, and fails if any point does.
pub fn try_all<P: Send>(
    name: &str,
    points: Vec<P>,
    project: impl Fn() -> Project + Sync,
    attempt: impl Fn(&Project, P) -> Result<(), String> + Sync,
) {
    let total = points.len();
    let (queue, failures) = (Mutex::new(points), Mutex::new(Vec::new()));
    std::thread::scope(|threads| {
        for _ in 0..total.min(MOST_WORKERS) {
            threads.spawn(|| {
                let project = quick(project());
                let next = || queue.lock().unwrap().pop();
                while let Some(point) = next() {
                    if let Err(failure) = attempt(&project, point) {
                        println!("FAILED {failure}");
                        failures.lock().unwrap().push(failure.lines().next().unwrap().to_owned());
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    println!("{name}: {} of {total} points recovered", total - failures.len());
    assert!(total > 0 && failures.is_empty(), "{failures:#?}");
}

/// Says what is wrong with the ending, if anything: the exit code, the vendors' objects, or the next plan.
pub fn judge(project: &Project, rerun: &Run, expected: &[String], plan: &str) -> Result<(), String> {
    if rerun.code != 0 {
        return Err(format!("the rerun exited {}:\n{}", rerun.code, rerun.all()));
    }
    let wrong = difference(expected, &project.sandbox.census());
    if !wrong.is_empty() {
        return Err(format!(
            "the vendors hold the wrong objects:\n{}\nafter\n{}",
            wrong.join("\n"),
            rerun.stdout
        ));
    }
    let next = project.run(plan);
    if next.code != 0 || next.stdout.contains("not delivered") {
        return Err(format!("the next plan is not empty:\n{}", next.all()));
    }
    Ok(())
}
