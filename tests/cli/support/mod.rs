//! What the tests share.

pub mod census;
pub mod cloudflare;
pub mod project;
pub mod sandbox;
pub mod sweep;
pub mod throwaway;

use std::process::Command;
use std::time::{Duration, Instant};

pub use project::{Folder, Project, Run};
pub use sandbox::Sandbox;

/// The binary, in an environment that holds no credential and leads to no real service.
/// `ORGFORM_BIN` names another build of it, such as an optimised one for a long sweep.
pub fn orgform() -> Command {
    let mut command =
        Command::new(std::env::var_os("ORGFORM_BIN").unwrap_or(env!("CARGO_BIN_EXE_orgform").into()));
    command.env_clear().env("AWS_EC2_METADATA_DISABLED", "true").env("ORGFORM_REGISTRIES", "off");
    command
}

/// Polls until `probe` gives a value. The deadline only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
