//! Where the server's own files are. None is ever looked for in the working directory.

use super::{Flags, variable};
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Locations {
    pub home: PathBuf,
    pub current: PathBuf,
    pub config_folder: PathBuf,
    pub config: PathBuf,
    pub config_was_named: bool,
    pub plugins: PathBuf,
    pub tokens: PathBuf,
    pub state: PathBuf,
    cache: PathBuf,
}

impl Locations {
    pub fn find(flags: &Flags) -> Result<Self> {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let home = home.context("HOME must be set to an absolute path")?;
        let current = std::env::current_dir().context("the working directory is gone")?;
        let base = |name, default| {
            let given = variable(name).map(PathBuf::from).filter(|given| given.is_absolute());
            given.unwrap_or_else(|| home.join(default)).join("combined-mcp")
        };
        let config_folder = base("XDG_CONFIG_HOME", ".config");
        let place = |given: Option<PathBuf>, default| match given {
            Some(given) => expand(&given, &home, &current),
            None => config_folder.join(default),
        };
        let config = flags.config.clone().or_else(|| variable("MCP_CONFIG").map(PathBuf::from));
        Ok(Self {
            config_was_named: config.is_some(),
            config: place(config, "config.toml"),
            plugins: place(flags.plugins.clone(), "plugins"),
            tokens: place(variable("MCP_TOKENS_FILE").map(PathBuf::from), "tokens.json"),
            state: base("XDG_STATE_HOME", ".local/state"),
            cache: base("XDG_CACHE_HOME", ".cache"),
            config_folder,
            home,
            current,
        })
    }

    pub fn store(&self) -> PathBuf {
        self.state.join("store.db")
    }

    pub fn audit_log(&self) -> PathBuf {
        self.state.join("audit.jsonl")
    }

    /// Holds a file's old contents while it is rewritten in place.
    pub fn recovery(&self) -> PathBuf {
        self.state.join("recovery")
    }

    pub fn compiled(&self) -> PathBuf {
        self.cache.join("compiled")
    }

    /// The private home folders of commands.
    pub fn homes(&self) -> PathBuf {
        self.cache.join("homes")
    }
}

/// A path as a person spells it: `~/…`, a `file://` URL, absolute, or relative to `base`.
pub fn expand(given: &Path, home: &Path, base: &Path) -> PathBuf {
    let bytes = given.as_os_str().as_bytes();
    let url =
        bytes.strip_prefix(b"file://").map(|url| url.strip_prefix(b"localhost").unwrap_or(url));
    if let Some(encoded) = url.filter(|path| path.starts_with(b"/")) {
        return OsStr::from_bytes(&percent_encoding::percent_decode(encoded).collect::<Vec<_>>())
            .into();
    }
    given.strip_prefix("~").map_or_else(|_| base.join(given), |rest| home.join(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_leading_tilde_expands_and_only_a_url_is_decoded() {
        for (given, expected) in [
            ("~/n", "/home/n"),
            ("~", "/home"),
            ("a~b/n", "/base/a~b/n"),
            ("~other/n", "/base/~other/n"),
            ("./~/n", "/base/~/n"),
            ("file:///two%20words", "/two words"),
            ("file://localhost/a", "/a"),
            ("/two%20words", "/two%20words"),
        ] {
            assert_eq!(
                expand(given.as_ref(), "/home".as_ref(), "/base".as_ref()),
                Path::new(expected)
            );
        }
    }
}
