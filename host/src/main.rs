//! combined-mcp. A call flows one way: transport, auth, dispatch, wasm or native, capability, OS.

#![deny(unsafe_code)]

mod audit;
mod auth;
mod capability;
mod cli;
mod config;
mod dispatch;
mod family;
mod grants;
mod native;
mod platform;
mod registry;
mod sandbox;
mod transport;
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
