//! Servers that `npx` or `uvx` fetches. The command first runs once in an empty folder, with the
//! registries and nothing of the user's. From then on it starts from that folder, offline.

use super::digest::digest;
use crate::private_files::create_private_folder;
use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

const LOCK_POLL: Duration = Duration::from_millis(100);
/// Options that are known to take no value.
const SWITCHES: [&str; 5] = ["-y", "--yes", "-q", "--quiet", "--"];
/// How npm and uv say that they would need the network.
const NOT_CACHED: [&str; 4] =
    ["ENOTCACHED", "network was disabled", "connectivity is disabled", "in the cache"];

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Npm,
    Uv,
}

#[derive(Clone, PartialEq)]
pub struct Package {
    installer: Installer,
    pub folder: PathBuf,
}

impl Package {
    pub fn named_by(command: &[String], packages: &Path) -> Option<Self> {
        let program = Path::new(&command[0]).file_name()?.to_str()?;
        let arguments: Vec<_> = command[1..].iter().map(String::as_str).collect();
        let (installer, start) = match (program, &arguments[..]) {
            ("npx", _) => (Installer::Npm, 1),
            ("npm", ["exec" | "x", ..]) => (Installer::Npm, 2),
            ("uvx", _) => (Installer::Uv, 1),
            ("uv", ["tool", "run", ..]) => (Installer::Uv, 3),
            _ => return None,
        };
        Some(Self { installer, folder: packages.join(digest(up_to_package(&command[start..]))) })
    }

    /// Keeps npm from a project's own packages and settings, which a tool could have put there.
    pub fn first_arguments(&self) -> Vec<String> {
        match self.installer {
            Installer::Npm => vec![format!("--prefix={}", self.folder.display())],
            Installer::Uv => Vec::new(),
        }
    }

    pub fn environment(&self, is_offline: bool) -> Vec<(String, String)> {
        let inside = |name: &str| self.folder.join(name).to_string_lossy().into_owned();
        let variables = match self.installer {
            Installer::Npm => vec![
                ("npm_config_cache", inside(".npm")),
                ("npm_config_offline", is_offline.to_string()),
                ("npm_config_yes", "true".to_owned()),
                ("npm_config_audit", "false".to_owned()),
                ("npm_config_update_notifier", "false".to_owned()),
            ],
            Installer::Uv => vec![
                ("UV_CACHE_DIR", inside(".cache/uv")),
                ("UV_PYTHON_INSTALL_DIR", inside(".local/share/uv/python")),
                ("UV_OFFLINE", is_offline.to_string()),
            ],
        };
        variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    /// Whether a variable of the server's table is meant for the installer.
    pub fn is_installers_variable(name: &str) -> bool {
        let name = name.to_ascii_uppercase();
        name.starts_with("NPM_CONFIG_") || name.starts_with("UV_")
    }

    pub fn is_missing_in(printed: &str) -> bool {
        NOT_CACHED.iter().any(|words| printed.contains(words))
    }

    /// It lies beside the folder, where the server cannot write.
    fn marker(&self) -> PathBuf {
        self.folder.with_extension("installed")
    }

    pub fn is_installed(&self) -> bool {
        self.marker().exists() && self.folder.is_dir()
    }

    pub fn mark_installed(&self) {
        // If this fails, the next start installs again.
        let _ = File::create(self.marker());
    }

    pub fn mark_missing(&self) {
        let _ = std::fs::remove_file(self.marker());
    }

    /// Keeps other processes from installing, for as long as the file is open.
    pub async fn lock(&self) -> io::Result<File> {
        create_private_folder(self.folder.parent().unwrap_or(&self.folder))?;
        let file = File::create(self.folder.with_extension("lock"))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// What a server left there could carry the user's files to the network.
    pub fn clear(&self) -> io::Result<()> {
        self.mark_missing();
        match std::fs::remove_dir_all(&self.folder) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => Ok(()),
        }
    }
}

/// The words that choose the package, so that a change to the server's own arguments installs
/// nothing anew. Where an option may or may not take a value, they are too many rather than too few.
fn up_to_package(arguments: &[String]) -> &[String] {
    let mut may_be_value = false;
    for (index, word) in arguments.iter().enumerate() {
        if !word.starts_with('-') && !may_be_value {
            return &arguments[..=index];
        }
        may_be_value =
            word.starts_with('-') && !word.contains('=') && !SWITCHES.contains(&word.as_str());
    }
    arguments
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_choose_the_package_choose_its_folder() {
        let folder = |command: &str| {
            let words: Vec<_> = command.split(' ').map(str::to_owned).collect();
            Package::named_by(&words, "/p".as_ref()).map(|package| package.folder)
        };
        assert_eq!(folder("npx -y a@1 /x"), folder("/usr/bin/npx -y a@1 /y --z"));
        assert_eq!(folder("uvx --from a b --c"), folder("uv tool run --from a b"));
        assert_ne!(folder("npx -y a@1"), folder("npx -y a@2"));
        assert_ne!(folder("uvx --with a b"), folder("uvx --with a c"));
        assert_eq!(folder("uv run a.py"), None);
    }
}
