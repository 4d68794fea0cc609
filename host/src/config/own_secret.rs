//! Secrets that the server itself uses: `[store] url` and `[server] state_key`.

use super::{Config, SecretSource};
use crate::environment::variable;
use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::Deserialize;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 64 << 10;
const LEAST_KEY_BYTES: usize = 32;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// None is the SQLite file.
    url: Option<OwnSecret>,
}

#[derive(Clone, Deserialize, PartialEq)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "it must be a string, { from_env = \"NAME\" } or { from_file = \"PATH\" }"
)]
pub enum OwnSecret {
    Written(String),
    Variable { from_env: String },
    File { from_file: PathBuf },
}

impl OwnSecret {
    pub fn read(&self) -> Result<String> {
        match self {
            Self::Written(text) => secret_line(text),
            Self::Variable { from_env } => secret_line(&read_secret_variable(from_env)?),
            Self::File { from_file } => secret_line(&read_secret_file(from_file)?),
        }
    }

    pub fn read_key(&self) -> Result<String> {
        let key = self.read().context("cannot get server.state_key")?;
        if key.len() < LEAST_KEY_BYTES {
            bail!(
                "server.state_key needs at least {LEAST_KEY_BYTES} bytes; `openssl rand -hex 32` makes one"
            );
        }
        Ok(key)
    }
}

impl Config {
    pub fn store_url(&self) -> Option<OwnSecret> {
        self.file.store.url.as_ref().map(|url| self.located(url))
    }

    pub fn state_key(&self) -> Option<OwnSecret> {
        self.file.server.state_key.as_ref().map(|key| self.located(key))
    }

    /// Whether a client's next request may reach another host.
    pub fn is_one_of_several_hosts(&self) -> bool {
        self.file.server.state_key.is_some() && !self.stdio
    }

    /// The variables and files that no tool may see.
    pub fn own_secret_sources(&self) -> impl Iterator<Item = SecretSource> {
        self.store_url().into_iter().chain(self.state_key()).filter_map(|secret| match secret {
            OwnSecret::Written(_) => None,
            OwnSecret::Variable { from_env } => Some(SecretSource::Variable(from_env)),
            OwnSecret::File { from_file } => Some(SecretSource::File(from_file)),
        })
    }

    /// The private key with which the server signs in to its database.
    pub(super) fn store_key_file(&self) -> Option<PathBuf> {
        let url = self.store_url()?.read().ok()?;
        let file = url.rsplit(['?', '&']).find_map(|part| part.strip_prefix("sslkey="))?;
        let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
        Some(self.locations.expand_in_config(Path::new(&*file)))
    }

    fn located(&self, secret: &OwnSecret) -> OwnSecret {
        match secret {
            OwnSecret::File { from_file } => {
                OwnSecret::File { from_file: self.locations.expand_in_config(from_file) }
            }
            other => other.clone(),
        }
    }
}

pub fn read_secret_variable(name: &str) -> Result<String> {
    // The secret itself is easily written in the name's place.
    let is_name = !name.contains([':', '=', ' ']);
    let shown = if is_name { name } else { "the variable that from_env names" };
    variable(name).with_context(|| format!("{shown} is not set"))
}

pub fn read_secret_file(path: &Path) -> Result<String> {
    let failed = || format!("cannot read {}", path.display());
    let found = path.metadata().with_context(failed)?;
    if !found.is_file() || found.len() > MOST_BYTES {
        bail!("{} is not a file of at most {MOST_BYTES} bytes", path.display());
    }
    std::fs::read_to_string(path).with_context(failed)
}

/// Without what an editor or a program adds around it.
pub fn secret_line(text: &str) -> Result<String> {
    match text.trim_start_matches('\u{feff}').trim() {
        "" => bail!("it is empty"),
        line if line.contains(char::is_control) => bail!("it is more than one line"),
        line => Ok(line.to_owned()),
    }
}

/// An error in the config quotes its line, which may hold one of these secrets.
pub(super) fn without_secrets(error: &str) -> String {
    let secret = Regex::new(r"(?i)(postgres\w*:|password\s*=|state.?key\s*=).*|(://).*:.*@.*");
    secret.expect("the pattern is valid").replace_all(error, "$1$2…").into_owned()
}
