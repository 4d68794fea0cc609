//! The table of one family: `[plugins.NAME]` or `[shell]`. A key that is None is left to the layers
//! below it.

use super::secret::{Secret, secrets};
use super::units::{optional_size, optional_time};
use crate::rules::{DenyGlob, HostRule, Remote};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

/// The family of the native tools. No plugin may take this name.
pub const SHELL: &str = "shell";

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    #[serde(skip)]
    pub hosted: HostedKeys,
    pub enabled: Option<bool>,
    pub read: Option<Vec<PathBuf>>,
    pub write: Option<Vec<PathBuf>>,
    pub deny: Option<Vec<DenyGlob>>,
    pub hosts: Option<Vec<HostRule>>,
    pub dev_servers: Option<bool>,
    pub run: Option<Vec<String>>,
    pub git_settings: Option<bool>,
    pub sockets: Option<Vec<PathBuf>>,
    pub store: Option<bool>,
    pub env: BTreeMap<String, EnvValue>,
    #[serde(deserialize_with = "optional_size")]
    pub memory: Option<usize>,
    #[serde(deserialize_with = "optional_time")]
    pub timeout: Option<Duration>,
    pub prefix: Option<String>,
    pub sha256: Option<String>,
    pub ask: Option<Vec<String>>,
    /// For commands and hosted servers.
    #[serde(skip)]
    pub secrets: BTreeMap<String, Secret>,
    /// These are the shell's alone.
    #[serde(skip)]
    pub remotes: Option<Vec<Remote>>,
    #[serde(skip)]
    pub force_remotes: Option<Vec<Remote>>,
    #[serde(skip)]
    pub network: Option<bool>,
    #[serde(skip)]
    pub sandbox: Option<SandboxMode>,
    #[serde(skip)]
    pub program: Option<PathBuf>,
    #[serde(skip)]
    pub tasks: Option<NonZeroU32>,
    #[serde(skip)]
    pub background_after: Option<Duration>,
}

/// The keys that only a hosted server has.
#[derive(Clone, Default)]
pub struct HostedKeys {
    pub command: Option<Vec<String>>,
    pub cwd: Option<PathBuf>,
    pub tools: Option<Vec<String>>,
    pub idle: Option<Duration>,
}

/// The keys that `[shell]` takes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ShellKeys {
    enabled: Option<bool>,
    read: Option<Vec<PathBuf>>,
    write: Option<Vec<PathBuf>>,
    deny: Option<Vec<DenyGlob>>,
    env: BTreeMap<String, EnvValue>,
    sockets: Option<Vec<PathBuf>>,
    ask: Option<Vec<String>>,
    network: Option<bool>,
    hosts: Option<Vec<HostRule>>,
    #[serde(deserialize_with = "secrets")]
    secrets: BTreeMap<String, Secret>,
    remotes: Option<Vec<Remote>>,
    force_remotes: Option<Vec<Remote>>,
    sandbox: Option<SandboxMode>,
    program: Option<PathBuf>,
    #[serde(deserialize_with = "optional_size")]
    memory: Option<usize>,
    tasks: Option<NonZeroU32>,
    #[serde(deserialize_with = "optional_time")]
    background_after: Option<Duration>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(try_from = "toml::Value")]
pub enum SandboxMode {
    #[default]
    Full,
    /// Landlock without the gate.
    Basic,
    Off,
}

impl TryFrom<toml::Value> for SandboxMode {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match (value.as_bool(), value.as_str()) {
            (Some(true), _) => Ok(Self::Full),
            (Some(false), _) => Ok(Self::Off),
            (_, Some("basic")) => Ok(Self::Basic),
            _ => Err("expected true, false or \"basic\""),
        }
    }
}

pub fn shell_table<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Table, D::Error> {
    let keys = ShellKeys::deserialize(from)?;
    Ok(Table {
        enabled: keys.enabled,
        read: keys.read,
        write: keys.write,
        deny: keys.deny,
        env: keys.env,
        sockets: keys.sockets,
        ask: keys.ask,
        network: keys.network,
        hosts: keys.hosts,
        secrets: keys.secrets,
        remotes: keys.remotes,
        force_remotes: keys.force_remotes,
        sandbox: keys.sandbox,
        program: keys.program,
        memory: keys.memory,
        tasks: keys.tasks,
        background_after: keys.background_after,
        ..Table::default()
    })
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a string, or { from_env = \"NAME\" }")]
pub enum EnvValue {
    Plain(String),
    Inherited { from_env: String },
}

/// How `allow` treats the values of a key.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyKind {
    Paths,
    List,
    Single,
    /// `NAME=VALUE`, or `NAME` for the server's own value.
    Variables,
}

const COMMON_KEYS: [(&str, KeyKind); 9] = [
    ("hosts", KeyKind::List),
    ("read", KeyKind::Paths),
    ("write", KeyKind::Paths),
    ("sockets", KeyKind::Paths),
    ("deny", KeyKind::List),
    ("ask", KeyKind::List),
    ("env", KeyKind::Variables),
    ("memory", KeyKind::Single),
    ("enabled", KeyKind::Single),
];
const PLUGIN_KEYS: &[(&str, KeyKind)] = &[
    ("dev_servers", KeyKind::Single),
    ("run", KeyKind::List),
    ("store", KeyKind::Single),
    ("git_settings", KeyKind::Single),
    ("timeout", KeyKind::Single),
];
const SHELL_KEYS: &[(&str, KeyKind)] = &[
    ("remotes", KeyKind::List),
    ("force_remotes", KeyKind::List),
    ("network", KeyKind::Single),
    ("sandbox", KeyKind::Single),
    ("program", KeyKind::Single),
    ("tasks", KeyKind::Single),
    ("background_after", KeyKind::Single),
];

/// The keys that `allow` can set for a family.
pub fn keys_of(family: &str) -> impl Iterator<Item = (&'static str, KeyKind)> + use<> {
    let own = if family == SHELL { SHELL_KEYS } else { PLUGIN_KEYS };
    COMMON_KEYS.into_iter().chain(own.iter().copied())
}
