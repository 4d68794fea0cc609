//! Where the server's own files are. None is ever looked for in the working directory.

use super::flags::Flags;
use crate::environment::{variable, xdg_folder};
use crate::paths::expand;
use anyhow::{Context, Result};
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
    pub cache: PathBuf,
}

impl Locations {
    pub fn find(flags: &Flags) -> Result<Self> {
        let home = std::env::home_dir().filter(|home| home.is_absolute());
        let home = home.context("HOME must be set to an absolute path")?;
        let current = std::env::current_dir().context("the working directory is gone")?;
        let base = |name, default| xdg_folder(name, &home.join(default)).join("combined-mcp");
        let config_folder = base("XDG_CONFIG_HOME", ".config");
        let named_or = |given: Option<PathBuf>, default| match given {
            Some(given) => expand(&given, &home, &current),
            None => config_folder.join(default),
        };
        let config = flags.config.clone().or_else(|| variable("MCP_CONFIG").map(PathBuf::from));
        Ok(Self {
            config_was_named: config.is_some(),
            config: named_or(config, "config.toml"),
            plugins: named_or(flags.plugins.clone(), "plugins"),
            tokens: named_or(variable("MCP_TOKENS_FILE").map(PathBuf::from), "tokens.json"),
            state: base("XDG_STATE_HOME", ".local/state"),
            cache: base("XDG_CACHE_HOME", ".cache"),
            config_folder,
            home,
            current,
        })
    }

    pub fn real_home(&self) -> PathBuf {
        self.home.canonicalize().unwrap_or_else(|_| self.home.clone())
    }

    /// A path that the config file holds, made absolute.
    pub fn expand_in_config(&self, written: &Path) -> PathBuf {
        expand(written, &self.home, self.config.parent().unwrap_or(&self.config))
    }

    /// The flags that lead a command to this config and these plugins, whatever its environment.
    pub fn unusual_flags(&self) -> Vec<(&'static str, PathBuf)> {
        let usual = self.home.join(".config/combined-mcp");
        let mut flags = Vec::new();
        if self.config != usual.join("config.toml") {
            flags.push(("--config", self.config.clone()));
        }
        if self.plugins != usual.join("plugins") && self.plugins.exists() {
            flags.push(("--plugins", self.plugins.clone()));
        }
        flags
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

    pub fn unfinished_edits(&self) -> PathBuf {
        self.state.join("edits")
    }

    /// Servers take turns at paths by locking bytes of this file.
    pub fn turns(&self) -> PathBuf {
        self.state.join("turns.lock")
    }

    pub fn compiled(&self) -> PathBuf {
        self.cache.join("compiled")
    }

    /// The projects' scratch folders.
    pub fn scratch(&self) -> PathBuf {
        self.cache.join("scratch")
    }

    /// The private home folders of commands.
    pub fn homes(&self) -> PathBuf {
        self.cache.join("homes")
    }
}
