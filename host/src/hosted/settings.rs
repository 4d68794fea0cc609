//! What `[servers.NAME]` says beside its grants, and where the server's own files are.

use super::digest::digest;
use super::install::Package;
use super::program::program_files;
use crate::config::{Config, Locations};
use crate::grants::{Granter, Grants};
use crate::rules::{HostRule, PROJECT};
use anyhow::{Context, Result};

use std::path::PathBuf;
use std::time::Duration;

const DEFAULT_IDLE: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq)]
pub struct Settings {
    pub name: String,
    /// With `~` and `$PROJECT` filled in. It is never empty.
    pub command: Vec<String>,
    /// Of the command as it is written, which is the same in every project.
    pub command_digest: String,
    pub cwd: Option<PathBuf>,
    pub timeout: Option<Duration>,
    pub idle: Duration,
    /// We run with `--read-only`.
    pub is_read_only: bool,
    /// None if the command installs nothing, or may reach the registries by itself.
    pub package: Option<Package>,
    pub files: ServerFiles,
}

#[derive(Clone, PartialEq)]
pub struct ServerFiles {
    pub approved: PathBuf,
    pub seen: PathBuf,
    pub home: PathBuf,
    /// Holds a folder for each package that its command has named.
    pub packages: PathBuf,
}

impl ServerFiles {
    pub fn pins(at: &Locations) -> PathBuf {
        at.state.join("servers")
    }

    /// Two configs, or two projects' sections, may give one name to different servers.
    pub fn of(config: &Config, name: &str) -> Self {
        let at = &config.locations;
        let section = config.section_of_server(name).unwrap_or_default();
        let id = format!("{name}-{}", digest(&[at.config.to_string_lossy().into_owned(), section]));
        Self {
            approved: Self::pins(at).join(format!("{id}.approved.json")),
            seen: Self::pins(at).join(format!("{id}.seen.json")),
            home: at.homes().join(format!("servers.{id}")),
            packages: at.homes().join(format!("servers.{id}.packages")),
        }
    }

    /// Its next listing is taken on trust.
    pub fn forget_pin(&self) {
        for file in [&self.seen, &self.approved] {
            let _ = std::fs::remove_file(file);
        }
    }
}

impl Settings {
    pub fn forget_installation(&self) {
        self.package.iter().for_each(Package::mark_missing);
    }

    pub fn of(config: &Config, name: &str) -> Result<Self> {
        let layers = config.family(name);
        let written = layers.value(|table| &table.hosted.command).context("it has no command")?;
        let command = written.iter().map(|word| expand_word(config, word));
        let mut command = command.collect::<Option<Vec<_>>>().with_context(no_project)?;
        if command[0].contains('/') {
            let program = config.locations.expand_in_config(command[0].as_ref());
            command[0] = program.to_string_lossy().into_owned();
        }
        let cwd = layers.value(|table| &table.hosted.cwd);
        let hosts = layers.list(|table| &table.hosts);
        let has_registries = hosts.iter().any(|(host, _)| **host == HostRule::registries());
        let files = ServerFiles::of(config, name);
        Ok(Self {
            name: name.to_owned(),
            command_digest: digest(&written),
            cwd: cwd.map(|cwd| config.expand(&cwd).with_context(no_project)).transpose()?,
            timeout: layers.value(|table| &table.timeout),
            idle: layers.value(|table| &table.hosted.idle).unwrap_or(DEFAULT_IDLE),
            is_read_only: config.file.server.read_only,
            package: Package::named_by(&command, &files.packages).filter(|_| !has_registries),
            command,
            files,
        })
    }

    pub fn grants(&self, granter: &mut Granter) -> Grants {
        let mut own_folders = vec![self.files.home.clone()];
        own_folders.extend(self.package.as_ref().map(|package| package.folder.clone()));
        let mut grants =
            granter.server_grants(&self.name, own_folders, &program_files(&self.command));
        if let Some(project) = &grants.project {
            for (_, value) in &mut grants.env {
                *value = value.replace(PROJECT, &project.root.to_string_lossy());
            }
        }
        grants
    }
}

fn no_project() -> String {
    format!("it needs {PROJECT}, and there is no project")
}

/// None if it needs a project and there is none.
fn expand_word(config: &Config, word: &str) -> Option<String> {
    if word.starts_with("~/") || word == "~" {
        return Some(format!("{}{}", config.locations.home.display(), &word[1..]));
    }
    if !word.contains(PROJECT) {
        return Some(word.to_owned());
    }
    Some(word.replace(PROJECT, &config.project.as_ref()?.root.to_string_lossy()))
}
