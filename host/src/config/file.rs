//! The config file's keys and their defaults.

use super::units::{count, optional_time, size, time};
use super::{Locations, expand, ownership, suggestion};
use crate::grants::{DenyGlob, HostRule};
use anyhow::{Context, Result, anyhow, bail};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;
use url::Url;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct File {
    pub allowed_dirs: Option<Vec<PathBuf>>,
    pub plugins: BTreeMap<String, PluginTable>,
    pub shell: ShellTable,
    pub server: Server,
    pub auth: Option<OAuth>,
}

/// A key that is None takes the plugin's default, which is nothing unless it is a built-in.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PluginTable {
    pub enabled: bool,
    pub read: Vec<PathBuf>,
    pub write: Option<Vec<PathBuf>>,
    pub deny: Option<toml::Spanned<Vec<DenyGlob>>>,
    pub hosts: Option<Vec<HostRule>>,
    pub run: Option<Vec<String>>,
    pub sockets: Vec<PathBuf>,
    pub store: Option<bool>,
    pub env: BTreeMap<String, EnvValue>,
    #[serde(deserialize_with = "size")]
    pub memory: usize,
    #[serde(deserialize_with = "optional_time")]
    pub timeout: Option<Duration>,
    pub prefix: String,
    pub sha256: Option<String>,
    pub ask: Vec<String>,
}

impl Default for PluginTable {
    fn default() -> Self {
        Self {
            enabled: true,
            read: Vec::new(),
            write: None,
            deny: None,
            hosts: None,
            run: None,
            sockets: Vec::new(),
            store: None,
            env: BTreeMap::new(),
            memory: 256 << 20,
            timeout: None,
            prefix: String::new(),
            sha256: None,
            ask: Vec::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a string, or { from_env = \"NAME\" }")]
pub enum EnvValue {
    Plain(String),
    Inherited { from_env: String },
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ShellTable {
    pub enabled: bool,
    pub read: Vec<PathBuf>,
    pub write: Option<Vec<PathBuf>>,
    pub env: BTreeMap<String, EnvValue>,
    pub sockets: Vec<PathBuf>,
    pub ask: Vec<String>,
    pub network: bool,
    pub sandbox: bool,
}

impl Default for ShellTable {
    fn default() -> Self {
        Self {
            enabled: true,
            read: Vec::new(),
            write: None,
            env: BTreeMap::new(),
            sockets: Vec::new(),
            ask: Vec::new(),
            network: true,
            sandbox: true,
        }
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    pub port: u16,
    pub bind: Option<IpAddr>,
    pub read_only: bool,
    /// Where clients reach the server's root, if through a proxy.
    pub public_url: Option<Url>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<Url>,
    pub tls: Option<Tls>,
    #[serde(deserialize_with = "time")]
    pub keep_alive: Duration,
    pub limits: Limits,
}

impl Default for Server {
    fn default() -> Self {
        Self {
            port: 8000,
            bind: None,
            read_only: false,
            public_url: None,
            allowed_hosts: Vec::new(),
            allowed_origins: Vec::new(),
            tls: None,
            keep_alive: Duration::from_secs(15),
            limits: Limits::default(),
        }
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "size")]
    pub request: usize,
    #[serde(deserialize_with = "size")]
    pub reply: usize,
    /// The most that `maxBytes` may ask for.
    #[serde(deserialize_with = "size")]
    pub largest_reply: usize,
    #[serde(deserialize_with = "size")]
    pub image: usize,
    #[serde(deserialize_with = "size")]
    pub fetch_body: usize,
    pub redirects: u32,
    #[serde(deserialize_with = "size")]
    pub command_output: usize,
    #[serde(deserialize_with = "size")]
    pub process_output: usize,
    /// For each plugin.
    #[serde(deserialize_with = "size")]
    pub store: usize,
    #[serde(deserialize_with = "size")]
    pub audit_log: usize,
    #[serde(deserialize_with = "count")]
    pub calls: usize,
    pub queued_calls: u32,
    #[serde(deserialize_with = "count")]
    pub processes: usize,
    #[serde(deserialize_with = "count")]
    pub sessions: usize,
    #[serde(deserialize_with = "count")]
    pub connections: usize,
    #[serde(deserialize_with = "count")]
    pub requests_per_second: usize,
    /// For a request's headers or body to arrive, and for an idle or stalled connection.
    #[serde(deserialize_with = "time")]
    pub connection_timeout: Duration,
    #[serde(deserialize_with = "time")]
    pub session_idle: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            request: 32 << 20,
            reply: 48_000,
            largest_reply: 10_000_000,
            image: 5_000_000,
            fetch_body: 20_000_000,
            redirects: 10,
            command_output: 10_000_000,
            process_output: 200_000,
            store: 1 << 30,
            audit_log: 10_000_000,
            calls: 64,
            queued_calls: 1024,
            processes: 64,
            sessions: 1024,
            connections: 8192,
            requests_per_second: 1000,
            connection_timeout: Duration::from_secs(75),
            session_idle: Duration::from_secs(3600),
        }
    }
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(deny_unknown_fields)]
pub struct OAuth {
    /// Compared letter for letter, so it is not kept as a normalised URL.
    pub issuer: String,
    pub audience: String,
    /// Found through the issuer's metadata if absent.
    pub jwks_url: Option<Url>,
}

impl File {
    /// None if there is no file.
    pub fn read(locations: &Locations) -> Result<Option<Self>> {
        let path = &locations.config;
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        ownership::refuse_shared(path)?;
        let mut file =
            Self::parse(&text).with_context(|| format!("{} is not valid", path.display()))?;
        file.make_absolute(&locations.home, path.parent().unwrap_or(path));
        Ok(Some(file))
    }

    pub fn parse(text: &str) -> Result<Self> {
        let file: Self = toml::from_str(text).map_err(|error| {
            // serde lists the unknown key and then the known ones, each in backticks.
            let mut keys = error.message().split('`').skip(1).step_by(2);
            let unknown = keys.next().filter(|_| error.message().starts_with("unknown field"));
            let hint = unknown.map(|unknown| suggestion(unknown, keys)).unwrap_or_default();
            anyhow!("{error}{}", hint.trim_start())
        })?;
        for (name, table) in &file.plugins {
            let runs = table.run.as_ref().map_or(name == "git", |programs| !programs.is_empty());
            if let Some(deny) =
                table.deny.as_ref().filter(|deny| runs && !deny.get_ref().is_empty())
            {
                let number = text[..deny.span().start].split('\n').count();
                let line = text.lines().nth(number - 1).unwrap_or_default();
                bail!(
                    "line {number}: {line}\ndeny cannot bind the programs that [plugins.{name}] may run"
                );
            }
        }
        Ok(file)
    }

    fn make_absolute(&mut self, home: &Path, base: &Path) {
        let shell = &mut self.shell;
        let mut lists = vec![&mut shell.read, &mut shell.sockets];
        lists.extend([&mut shell.write, &mut self.allowed_dirs].into_iter().flatten());
        for table in self.plugins.values_mut() {
            lists.extend([&mut table.read, &mut table.sockets].into_iter().chain(&mut table.write));
        }
        let tls = self.server.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]);
        for path in lists.into_iter().flatten().chain(tls) {
            if !crate::grants::is_agent_name(path) {
                *path = expand(path, home, base);
            }
        }
    }
}
