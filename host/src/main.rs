//! combined-mcp. A call flows one way: transport, auth, dispatch, wasm or shell, capability, OS.

#![deny(unsafe_code)]

mod audit;
mod auth;
mod backpressure;
mod blocking;
mod call;
mod capability;
mod cli;
mod config;
mod denial;
mod dispatch;
mod environment;
mod family;
mod grants;
mod guard;
mod history;
mod hosted;
mod journal;
mod json_size;
mod json_text;
mod network;
mod ordering;
mod paths;
mod platform;
mod policy;
mod private_files;
mod project;
mod random;
mod rate_limit;
mod registry;
mod repository;
mod rules;
mod sandbox;
mod share;
mod shell;
mod store;
mod suggest;
mod text;
mod transport;
mod tree_cache;
mod wasm;

fn main() -> std::process::ExitCode {
    cli::main()
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
