//! The one way that components of this workspace are built, by the host's build script and by the
//! tests, so that they share their dependencies' build output.

use std::path::{Path, PathBuf};
use std::process::Command;

/// Returns the folder that holds the `.wasm` files.
pub fn build_components(mut cargo: Command, target: &Path, packages: &[&str]) -> PathBuf {
    cargo
        .args(["build", "--profile", "plugin", "--target", "wasm32-wasip2", "--target-dir"])
        .arg(target);
    cargo.args(packages.iter().flat_map(|package| ["--package", package]));
    // The outer build's flags and lints are meant for the host.
    for inherited in
        ["RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS", "RUSTC_WORKSPACE_WRAPPER", "CARGO_BUILD_BUILD_DIR"]
    {
        cargo.env_remove(inherited);
    }
    let built = cargo.status().is_ok_and(|status| status.success());
    assert!(built, "the components did not build; they need `rustup target add wasm32-wasip2`");
    target.join("wasm32-wasip2/plugin")
}
