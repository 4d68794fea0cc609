//! The `combined-mcp allow` line that a denial prints. A model or a plugin chose its values, so each
//! is quoted to mean the same in sh, bash, zsh and fish.

use crate::text::{is_unprintable, shell_quoted};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const ENCODED_IN_URL: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

/// Whose grants are meant: one family's, in one project of one config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grantee {
    /// `shell`, or the name of a plugin or a hosted server.
    pub family: String,
    pub is_server: bool,
    pub project: Option<PathBuf>,
    /// `--config` and `--plugins`, where a terminal would not find the same ones by itself.
    pub flags: Vec<(&'static str, PathBuf)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct AllowLine {
    grantee: Grantee,
    key: String,
    values: Vec<String>,
}

impl Grantee {
    /// None if a value cannot be pasted safely. A path always can, after `path_argument`.
    pub fn allow(&self, key: &str, values: &[impl AsRef<str>]) -> Option<AllowLine> {
        let values: Vec<_> = values.iter().map(|value| value.as_ref().to_owned()).collect();
        let is_safe = can_be_quoted(key) && values.iter().all(|value| can_be_quoted(value));
        is_safe.then(|| AllowLine { grantee: self.clone(), key: key.to_owned(), values })
    }

    /// The family's table in the config.
    pub fn table(&self) -> String {
        if self.family == "shell" {
            self.family.clone()
        } else if self.is_server {
            format!("servers.{}", self.family)
        } else {
            format!("plugins.{}", self.family)
        }
    }
}

/// An absolute path as an argument or a config value: plain, or a `file://` URL if it is too odd.
pub fn path_argument(path: &Path) -> String {
    match path.to_str() {
        Some(text) if can_be_quoted(text) => text.to_owned(),
        _ => format!("file://{}", percent_encode(path.as_os_str().as_bytes(), ENCODED_IN_URL)),
    }
}

/// A terminal acts on control characters, and fish reads a backslash even between single quotes.
fn can_be_quoted(word: &str) -> bool {
    !word.contains(|letter| is_unprintable(letter) || letter == '\\')
}

impl fmt::Display for AllowLine {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Grantee { family, project, flags, .. } = &self.grantee;
        write!(out, "combined-mcp allow")?;
        match project {
            Some(project) => write!(out, " --project {}", shell_quoted(&path_argument(project)))?,
            None => write!(out, " --everywhere")?,
        }
        for (flag, path) in flags {
            write!(out, " {flag} {}", shell_quoted(&path_argument(path)))?;
        }
        let words = || [family, &self.key].into_iter().chain(&self.values);
        if words().any(|word| word.starts_with('-')) {
            write!(out, " --")?;
        }
        words().try_for_each(|word| write!(out, " {}", shell_quoted(word)))
    }
}
