//! The server's own environment variables.

use std::env;
use std::path::{Path, PathBuf};

/// An empty variable counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into())
}

/// One of the XDG base folders, such as `XDG_CONFIG_HOME`. A relative value counts as unset.
pub fn xdg_folder(name: &str, default: &Path) -> PathBuf {
    let given = variable(name).map(PathBuf::from).filter(|given| given.is_absolute());
    given.unwrap_or_else(|| default.to_owned())
}
