//! Builds the built-in plugins and the decoders, for `registry/builtin.rs` and `wasm/decoders.rs` to embed.

use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

#[path = "../plugins/build_command.rs"]
mod build_command;

const BUILT_INS: [&str; 7] = ["fs", "git", "web", "memory", "pdf", "office", "image"];
/// Names a folder of prebuilt `combined_mcp_NAME.wasm` files, for builds that cannot nest Cargo.
const PREBUILT: &str = "COMBINED_MCP_PREBUILT_PLUGINS";

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    // Beside the profiles' folders, so that check, test and release builds share it.
    let target = out.ancestors().nth(4).expect("OUT_DIR is inside a target folder").join("plugins");
    println!("cargo::rustc-env=PLUGIN_TARGET_DIR={}", target.display());
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    let built = env::var_os(PREBUILT).map_or_else(|| build(&target), PathBuf::from);
    for name in BUILT_INS {
        let file = built.join(format!("combined_mcp_{name}.wasm"));
        let bytes = fs::read(&file).unwrap_or_else(|error| panic!("{}: {error}", file.display()));
        let digest = hex::encode(Sha256::digest(&bytes));
        fs::write(out.join(format!("{name}.sha256")), digest).expect("OUT_DIR is writable");
        fs::write(out.join(format!("{name}.wasm")), bytes).expect("OUT_DIR is writable");
    }
}

fn build(target: &Path) -> PathBuf {
    for source in ["../wit", "../plugins", "../Cargo.toml", "../Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let packages = BUILT_INS.map(|name| format!("combined-mcp-{name}"));
    let cargo = Command::new(env::var_os("CARGO").expect("Cargo sets it"));
    build_command::build_components(cargo, target, &packages.each_ref().map(String::as_str))
}
