//! `plugin new`: the example plugin, with the SDK and WIT that this binary was built with.

use super::say;
use crate::config::{Flags, Locations};
use anyhow::{Context, Result, bail};
use std::path::Path;

macro_rules! vendored {
    ($($path:literal),* $(,)?) => {
        [$((concat!("vendor/", $path), include_str!(concat!("../../../", $path)))),*]
    };
}

static VENDORED: &[(&str, &str)] = &vendored![
    "wit/documents.wit",
    "wit/exports.wit",
    "wit/hints.wit",
    "wit/imports.wit",
    "wit/names.wit",
    "wit/project-store.wit",
    "wit/reading.wit",
    "wit/run-to-end.wit",
    "wit/search.wit",
    "wit/transaction.wit",
    "wit/worktree.wit",
    "wit/worlds.wit",
    "plugins/sdk/Cargo.toml",
    "plugins/sdk/macros/Cargo.toml",
    "plugins/sdk/macros/src/fields.rs",
    "plugins/sdk/macros/src/lib.rs",
    "plugins/sdk/macros/src/paths.rs",
    "plugins/sdk/src/bindings.rs",
    "plugins/sdk/src/client.rs",
    "plugins/sdk/src/documents.rs",
    "plugins/sdk/src/error.rs",
    "plugins/sdk/src/export.rs",
    "plugins/sdk/src/http.rs",
    "plugins/sdk/src/lib.rs",
    "plugins/sdk/src/media.rs",
    "plugins/sdk/src/reading.rs",
    "plugins/sdk/src/reply.rs",
    "plugins/sdk/src/schema.rs",
];

pub fn write(name: &str, flags: &Flags) -> Result<()> {
    crate::registry::check_plugin_name(name)?;
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        bail!("a Rust package's name must start with a letter");
    }
    std::fs::create_dir(name).with_context(|| format!("cannot create the folder {name}"))?;
    let manifest = include_str!("template/Cargo.toml.in").replace("PLUGIN_NAME", name);
    let own = [
        ("Cargo.toml", manifest.as_str()),
        (".cargo/config.toml", "[build]\ntarget = \"wasm32-wasip2\"\n"),
        (".gitignore", "/target\n"),
        ("src/lib.rs", include_str!("../../../plugins/examples/word-count/src/lib.rs")),
    ];
    for (path, text) in own.iter().chain(VENDORED) {
        let path = Path::new(name).join(path);
        path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
        std::fs::write(path, text)?;
    }
    let (built, plugins) = (name.replace('-', "_"), Locations::find(flags)?.plugins);
    Ok(say!(
        "Created {name}/. Write your tools in src/lib.rs, then:\n\n  cd {name}\n  rustup target add wasm32-wasip2\n  \
         cargo build --release\n  install -D -m 644 target/wasm32-wasip2/release/{built}.wasm {:?}\n  \
         combined-mcp plugin inspect {name}",
        plugins.join(format!("{name}.wasm")),
    )?)
}
