//! The token file. It holds digests, so nothing in it can be used as a token.

use crate::config::Locations;
use crate::config::ownership::refuse_shared;
use crate::private_files::{create_private_folder, write_private_file};
use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub const PREFIX: &str = "cmcp_";
const VERSION: u32 = 1;

#[derive(Deserialize, Serialize)]
struct Contents<T> {
    version: u32,
    tokens: T,
}

/// An unknown key is refused, since a misspelt `scopes` would allow everything.
#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Token {
    pub name: String,
    pub sha256: String,
    /// Seconds since 1970.
    pub created: u64,
    pub expires: Option<u64>,
    /// None is everything.
    pub scopes: Option<Vec<String>>,
}

impl Token {
    /// Tells it from others of the same name.
    pub fn id(&self) -> &str {
        &self.sha256[..self.sha256.floor_char_boundary(8)]
    }

    pub fn expiry(&self) -> Option<SystemTime> {
        self.expires.map(time)
    }
}

/// Kept within the years that can be printed.
pub fn time(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds.min(253_402_300_799))
}

/// A token has 256 random bits, so a plain hash is enough.
pub fn digest(secret: &str) -> String {
    hex::encode(Sha256::digest(secret))
}

pub struct TokenFile {
    pub path: PathBuf,
    /// Says that this file once existed, so that losing it does not turn auth off.
    marker: PathBuf,
}

impl TokenFile {
    pub fn at(locations: &Locations) -> Self {
        let marker = locations
            .state
            .join(format!("auth-on-{}", &digest(&locations.tokens.to_string_lossy())[..16]));
        Self { path: locations.tokens.clone(), marker }
    }

    /// A file that cannot even be looked at counts as there.
    pub fn has_ever_existed(&self) -> bool {
        let found = self.path.symlink_metadata();
        let is_absent = found.is_err_and(|error| error.kind() == std::io::ErrorKind::NotFound);
        !is_absent || self.marker.exists()
    }

    pub fn remember(&self) -> Result<()> {
        if !self.marker.exists() {
            let path = self.path.as_os_str().as_encoded_bytes();
            write_private_file(&self.marker, path)
                .with_context(|| format!("cannot write {}", self.marker.display()))?;
        }
        Ok(())
    }

    pub fn read(&self) -> Result<Vec<Token>> {
        let read = || {
            let text = match std::fs::read_to_string(&self.path) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(Vec::new()),
                read => read?,
            };
            refuse_shared(&self.path)?;
            let text = text.trim_start_matches('\u{FEFF}');
            let version =
                serde_json::from_str::<Contents<Option<serde::de::IgnoredAny>>>(text)?.version;
            if version != VERSION {
                bail!("it has format {version}, and this combined-mcp knows only {VERSION}");
            }
            Ok(serde_json::from_str::<Contents<Vec<Token>>>(text)?.tokens)
        };
        read().with_context(|| format!("the token file {} cannot be used", self.path.display()))
    }

    /// A damaged file is left as it is.
    pub fn change<T>(&self, change: impl FnOnce(&mut Vec<Token>) -> Result<T>) -> Result<T> {
        let failed = || format!("cannot write {}", self.path.display());
        // The file is replaced each time, so the lock is on its folder.
        let folder = self.path.parent().with_context(failed)?;
        let lock = create_private_folder(folder)
            .and_then(|()| std::fs::File::open(folder))
            .with_context(failed)?;
        lock.lock().with_context(failed)?;
        let mut tokens = self.read()?;
        let result = change(&mut tokens)?;
        let json = serde_json::to_string_pretty(&Contents { version: VERSION, tokens })?;
        write_private_file(&self.path, format!("{json}\n").as_bytes()).with_context(failed)?;
        self.remember()?;
        Ok(result)
    }
}
