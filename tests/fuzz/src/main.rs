//! One libFuzzer binary for all of our parsers. `FUZZ_TARGET` chooses among them; see `run`.
//!
//! The parsers' own source files are included, since the host is too large to instrument and the
//! plugins build only for WebAssembly. They stand where their `crate::` paths expect them.

#![no_main]
#![allow(dead_code, unused_imports, reason = "only the parsers in the included files are called")]

extern crate self as combined_mcp_sdk;

mod host_targets;
mod plugin_targets;
mod stubs;

#[path = "../../../host/src/shell/clean.rs"]
mod clean;
#[path = "../../../host/src/guard/git_config.rs"]
mod git_config;
#[path = "../../../host/src/repository/index.rs"]
mod git_index;
#[path = "../../../host/src/json_size.rs"]
mod json_size;
#[path = "../../../host/src/rules/mod.rs"]
mod rules;
#[path = "../../../host/src/config/units.rs"]
mod units;
#[path = "../../../host/src/store/words.rs"]
mod words;

#[path = "../../../plugins/web/src/charset.rs"]
mod charset;
#[path = "../../../plugins/fs/src/diff.rs"]
mod diff;
#[path = "../../../plugins/fs/src/encoding.rs"]
mod encoding;
#[path = "../../../plugins/fs/src/endings.rs"]
mod endings;
#[path = "../../../plugins/web/src/html/mod.rs"]
mod html;
#[path = "../../../plugins/git/src/index.rs"]
mod index;
#[path = "../../../plugins/sdk/src/media.rs"]
mod media;
#[path = "../../../plugins/git/src/output.rs"]
mod output;
#[path = "../../../plugins/fs/src/page.rs"]
mod page;
#[path = "../../../plugins/web/src/refresh.rs"]
mod refresh;
#[path = "../../../plugins/fs/src/replace.rs"]
mod replace;
#[path = "../../../plugins/git/src/status.rs"]
mod status;

mod narrowing {
    pub use crate::stubs::pathspecs;
}

#[path = "../../../host/src/repository"]
mod repository {
    pub mod config;
    pub use crate::stubs::Repository;
}

#[path = "../../../host/src/text.rs"]
mod text;
#[path = "../../../host/src/sandbox/user_setup"]
mod user_setup {
    pub mod filter;
    pub mod formats;
    pub mod known_settings;
    pub mod secrets;
}

use std::sync::LazyLock;
use stubs::{Content, Error, Media, Result, counted, limits, paths, run_to_end};

static TARGET: LazyLock<fn(&[u8])> =
    LazyLock::new(|| match std::env::var("FUZZ_TARGET").unwrap_or_default().as_str() {
        "git_config" => host_targets::git_config,
        "git_config_against_git" => host_targets::git_config_against_git,
        "git_index" => host_targets::git_index,
        "rules" => host_targets::rules,
        "json" => host_targets::json,
        "terminal" => host_targets::terminal,
        "query" => host_targets::query,
        "settings" => host_targets::settings,
        "porcelain" => plugin_targets::porcelain,
        "edit" => plugin_targets::edit,
        "read" => plugin_targets::read,
        "html" => plugin_targets::html,
        "response" => plugin_targets::response,
        other => panic!("no target is named \"{other}\""),
    });

libfuzzer_sys::fuzz_target!(|data: &[u8]| TARGET(data));

/// The input as several, parted by `~`. Missing ones are empty.
fn fields<const N: usize>(data: &[u8]) -> [&[u8]; N] {
    let mut fields = data.splitn(N, |byte| *byte == b'~');
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
