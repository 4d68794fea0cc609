//! The config file, as it is written.

use super::history::History;
use super::hosted::server_tables;
use super::own_secret::{Store, without_secrets};
use super::ownership;
use super::server::{OAuth, Server};
use super::table::{SHELL, Table, shell_table};
use crate::rules::DenyGlob;
use crate::suggest::suggestion;
use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

pub(super) const DEFAULTS_TOML: &str = include_str!("defaults.toml");
pub(super) static DEFAULTS: LazyLock<File> =
    LazyLock::new(|| File::parse(DEFAULTS_TOML).expect("defaults.toml is a config"));

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub allowed_dirs: Option<Vec<PathBuf>>,
    pub deny: Vec<DenyGlob>,
    pub plugins: BTreeMap<String, Table>,
    #[serde(deserialize_with = "shell_table")]
    pub shell: Table,
    #[serde(deserialize_with = "server_tables")]
    pub servers: BTreeMap<String, Table>,
    /// By the project's path, as it is written.
    pub projects: BTreeMap<String, Section>,
    pub history: History,
    pub store: Store,
    pub server: Server,
    pub auth: Option<OAuth>,
}

/// `[projects."PATH"]`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    pub name: Option<String>,
    /// Its lists replace those above, instead of adding to them.
    pub replace: bool,
    pub deny: Vec<DenyGlob>,
    pub plugins: BTreeMap<String, Table>,
    #[serde(deserialize_with = "shell_table")]
    pub shell: Table,
    #[serde(deserialize_with = "server_tables")]
    pub servers: BTreeMap<String, Table>,
}

impl Section {
    pub(super) fn table(&self, family: &str) -> Option<&Table> {
        if family == SHELL {
            Some(&self.shell)
        } else {
            self.plugins.get(family).or(self.servers.get(family))
        }
    }
}

impl File {
    pub(super) fn table(&self, family: &str) -> Option<&Table> {
        if family == SHELL {
            Some(&self.shell)
        } else {
            self.plugins.get(family).or(self.servers.get(family))
        }
    }

    /// None if there is no file.
    pub(super) fn read_text(path: &Path) -> Result<Option<String>> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        ownership::refuse_shared(path)?;
        Ok(Some(text))
    }

    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        let Some(text) = Self::read_text(path)? else { return Ok(None) };
        Self::parse(&text).map(Some).with_context(|| format!("{} is not valid", path.display()))
    }

    pub(super) fn parse(text: &str) -> Result<Self> {
        let file: Self = toml::from_str(text).map_err(|error| {
            // serde lists the unknown key and then the known ones, each in backticks.
            let mut keys = error.message().split('`').skip(1).step_by(2);
            let unknown = keys.next().filter(|_| error.message().starts_with("unknown field"));
            let hint = unknown.map(|unknown| suggestion(unknown, keys)).unwrap_or_default();
            anyhow!("{}{}", without_secrets(&error.to_string()), hint.trim_start())
        })?;
        for (path, section) in &file.projects {
            if path.is_empty() || path.starts_with('$') || path.ends_with('*') {
                bail!("[projects.{path:?}] must name one project's folder");
            }
            if section.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
                bail!("the name in [projects.{path:?}] is empty");
            }
        }
        file.check_server_names()?;
        Ok(file)
    }
}

/// A name is also a scope and a file's name.
pub fn check_server_name(name: &str) -> Result<()> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if !is_plain || !(1..=64).contains(&name.len()) {
        bail!("a server's name is 1 to 64 letters, digits, _ and -, unlike {name:?}");
    }
    if name == SHELL || DEFAULTS.plugins.contains_key(name) {
        bail!("the name {name} belongs to a built-in; call the server {name}-server, say");
    }
    Ok(())
}

impl File {
    /// One name has one table, so that neither a server nor a plugin gets the other's grants.
    fn check_server_names(&self) -> Result<()> {
        let sections = || self.projects.values();
        for name in self.servers.keys().chain(sections().flat_map(|one| one.servers.keys())) {
            check_server_name(name)?;
            if self.plugins.contains_key(name)
                || sections().any(|one| one.plugins.contains_key(name))
            {
                bail!("{name} names both a plugin and a server; give one of them another name");
            }
        }
        Ok(())
    }
}
