//! `secrets.NAME`: where a credential comes from, and the hosts that it is for.

use super::Config;
use crate::rules::HostRule;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::path::PathBuf;

#[derive(Clone, PartialEq, Deserialize)]
#[serde(try_from = "SecretKeys")]
pub struct Secret {
    pub source: SecretSource,
    pub hosts: Vec<HostRule>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum SecretSource {
    Command(Vec<String>),
    Variable(String),
    File(PathBuf),
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as { from_env = \"NAME\", hosts = [\"example.com\"] }"
)]
struct SecretKeys {
    from_command: Option<Vec<String>>,
    from_env: Option<String>,
    from_file: Option<PathBuf>,
    hosts: Vec<HostRule>,
}

impl TryFrom<SecretKeys> for Secret {
    type Error = &'static str;

    fn try_from(keys: SecretKeys) -> Result<Self, Self::Error> {
        let source = match (keys.from_command, keys.from_env, keys.from_file) {
            (Some(words), None, None) if !words.is_empty() => SecretSource::Command(words),
            (Some(_), None, None) => return Err("from_command needs a program"),
            (None, Some(name), None) => SecretSource::Variable(name),
            (None, None, Some(path)) => SecretSource::File(path),
            _ => return Err("a secret needs exactly one of from_command, from_env and from_file"),
        };
        let is_group = |rule: &HostRule| rule.is_every_public() || *rule == HostRule::registries();
        if keys.hosts.is_empty() || keys.hosts.iter().any(is_group) {
            return Err("a secret's hosts must name those that it is for, without * or registries");
        }
        Ok(Self { source, hosts: keys.hosts })
    }
}

pub fn secrets<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Secret>, D::Error> {
    let secrets = BTreeMap::<String, Secret>::deserialize(from)?;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    match secrets.keys().find(|name| name.is_empty() || !name.bytes().all(is_plain)) {
        Some(name) => Err(serde::de::Error::custom(format!(
            "the secret {name:?} needs a variable's name: letters, digits and _"
        ))),
        None => Ok(secrets),
    }
}

impl Config {
    /// Those of every project, since none is for a tool to read.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        let sections =
            self.file.projects.values().map(|section| (&section.shell, &section.servers));
        let all = sections.chain([(&self.file.shell, &self.file.servers)]);
        let tables = all.flat_map(|(shell, servers)| servers.values().chain([shell]));
        let secrets = tables.flat_map(|table| table.secrets.values());
        let sources = secrets.map(|secret| secret.source.clone()).chain(self.own_secret_sources());
        let file = |source| match source {
            SecretSource::File(path) => self.expand(&path),
            _ => None,
        };
        sources.filter_map(file).chain(self.store_key_file()).collect()
    }
}
