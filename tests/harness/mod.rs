//! What every test starts from.

mod client;
mod daemon;
mod hosted;
mod issuer;
mod mock;
mod opens;
mod postgres;
mod refused_calls;
mod tiers;
mod tree;
mod world;

pub use client::{Client, Reply, initialize, request, stateless};
pub use daemon::{Daemon, Events, Response};
pub use issuer::Issuer;
pub use mock::{Certificates, Mock, respond};
pub use opens::Opens;
pub use postgres::is_on_postgres;
pub use refused_calls::{client_without_pidfd_getfd, client_without_sock_diag};
pub use serde_json::{Value, json};
pub use std::fs;
pub use std::time::Duration;
pub use tiers::{at_every_level, in_both_tiers};
pub use tree::{Node, Tree};
pub use world::{World, allow_lines, fixture, is_root};

pub const BUILT_IN_TOOLS: usize = 31;

/// Only a hang should ever reach this.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn has(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(text.contains(part), "{part:?} is not in:\n{text:.3000}");
}

#[track_caller]
pub fn lacks(text: impl AsRef<str>, part: impl AsRef<str>) {
    let (text, part) = (text.as_ref(), part.as_ref());
    assert!(!text.contains(part), "{part:?} is in:\n{text:.3000}");
}

pub fn signal(process: &std::process::Child, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_child(process), signal).unwrap();
}

/// The most memory that a process has held, in bytes.
pub fn peak_memory(process: &std::process::Child) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", process.id())).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}

pub fn seeded(cases: u32) -> proptest::test_runner::TestRunner {
    use proptest::test_runner::{Config, RngSeed, TestRunner};
    TestRunner::new(Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })
}
