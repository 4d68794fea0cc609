//! `[servers.NAME]`: an MCP server that runs confined, behind this one.

use super::secret::{Secret, secrets};
use super::table::{EnvValue, HostedKeys, KeyKind, Table};
use super::units::optional_time;
use crate::rules::{DenyGlob, HostRule};

use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

/// All the keys that `[servers.NAME]` takes.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ServerKeys {
    #[serde(deserialize_with = "command")]
    command: Option<Vec<String>>,
    cwd: Option<PathBuf>,
    tools: Option<Vec<String>>,
    #[serde(deserialize_with = "optional_time")]
    idle: Option<Duration>,
    enabled: Option<bool>,
    read: Option<Vec<PathBuf>>,
    write: Option<Vec<PathBuf>>,
    deny: Option<Vec<DenyGlob>>,
    hosts: Option<Vec<HostRule>>,
    #[serde(deserialize_with = "secrets")]
    secrets: BTreeMap<String, Secret>,
    env: BTreeMap<String, EnvValue>,
    sockets: Option<Vec<PathBuf>>,
    git_settings: Option<bool>,
    prefix: Option<String>,
    ask: Option<Vec<String>>,
    #[serde(deserialize_with = "optional_time")]
    timeout: Option<Duration>,
}

/// Those that `allow` can set.
pub const SERVER_KEYS: &[(&str, KeyKind)] = &[
    ("read", KeyKind::Paths),
    ("write", KeyKind::Paths),
    ("sockets", KeyKind::Paths),
    ("deny", KeyKind::List),
    ("hosts", KeyKind::List),
    ("ask", KeyKind::List),
    ("tools", KeyKind::List),
    ("env", KeyKind::Variables),
    ("git_settings", KeyKind::Single),
    ("timeout", KeyKind::Single),
    ("enabled", KeyKind::Single),
];

fn command<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Vec<String>>, D::Error> {
    let words = Vec::<String>::deserialize(from).ok();
    match words.filter(|words| words.first().is_some_and(|program| !program.is_empty())) {
        Some(words) => Ok(Some(words)),
        None => Err(serde::de::Error::custom(
            "expected the program and its arguments, such as [\"npx\", \"-y\", \"PACKAGE\"]",
        )),
    }
}

impl From<ServerKeys> for Table {
    fn from(keys: ServerKeys) -> Self {
        let ServerKeys { command, cwd, tools, idle, .. } = keys;
        Self {
            hosted: HostedKeys { command, cwd, tools, idle },
            enabled: keys.enabled,
            read: keys.read,
            write: keys.write,
            deny: keys.deny,
            hosts: keys.hosts,
            secrets: keys.secrets,
            env: keys.env,
            sockets: keys.sockets,
            git_settings: keys.git_settings,
            prefix: keys.prefix,
            ask: keys.ask,
            timeout: keys.timeout,
            ..Self::default()
        }
    }
}

pub fn server_tables<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, Table>, D::Error> {
    let tables = BTreeMap::<String, ServerKeys>::deserialize(from)?;
    Ok(tables.into_iter().map(|(name, keys)| (name, keys.into())).collect())
}
