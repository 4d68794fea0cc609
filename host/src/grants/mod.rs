//! What one plugin, or the shell, may reach. One value drives the preopens, the host's
//! capabilities and the kernel sandbox, and every denial is worded here.

mod address;
mod files;
mod granter;
mod hosts;
mod own;
pub mod paths;

pub use address::is_public;
pub use files::{FileError, Files, Place};
pub use granter::{Granter, is_agent_name, repository_top};
pub use hosts::{HostRule, Reach};
pub use own::OwnFiles;

use globset::{GlobBuilder, GlobSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Names the cause and, where there is one, the TOML that would allow it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("Denied: {0}")]
pub struct Denial(pub String);

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

/// A granted folder, or single file. Its path has no links in it.
#[derive(Clone, PartialEq)]
pub struct Folder {
    pub path: PathBuf,
    pub writable: bool,
    pub is_folder: bool,
}

#[derive(Default)]
pub struct Grants {
    /// The config table that these come from, such as `plugins.fs`.
    pub table: String,
    pub folders: Vec<Folder>,
    pub deny: Vec<DenyGlob>,
    deny_set: GlobSet,
    /// Where the clients' settings at the top of each grant really are, if they are links.
    linked_settings: Vec<PathBuf>,
    pub hosts: Vec<HostRule>,
    pub programs: Vec<String>,
    pub sockets: Vec<PathBuf>,
    pub store: bool,
    pub env: Vec<(String, String)>,
    /// Where relative paths start.
    pub working_directory: Option<PathBuf>,
    pub home: PathBuf,
    pub own: Arc<OwnFiles>,
}

impl Grants {
    /// The innermost grant around a path, which decides whether it is writable.
    pub fn folder_of(&self, real: &Path) -> Option<&Folder> {
        let around = self.folders.iter().filter(|folder| paths::is_within(real, &folder.path));
        around.max_by_key(|folder| folder.path.as_os_str().len())
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().filter(|folder| folder.writable).map(|folder| folder.path.as_path())
    }

    /// A path as a person spells it, made absolute.
    pub fn expand(&self, given: &str) -> Result<PathBuf, Denial> {
        let base = self.working_directory.as_deref().unwrap_or(Path::new(""));
        let path = crate::config::expand(given.as_ref(), &self.home, base);
        if path.is_relative() {
            return Err(self.no_folder());
        }
        Ok(path)
    }

    pub fn no_folder(&self) -> Denial {
        let table = &self.table;
        Denial(match table.as_str() {
            "plugins.fs" | "plugins.git" | "shell" => format!(
                "no folder is granted. Start the server in a project folder or with --allow DIR, or \
                 put in the config: allowed_dirs = [\"~/projects\"] (or write = […] under [{table}])"
            ),
            _ => format!(
                "no folder is granted. To allow one, put in the config:\n[{table}]\nread = [\"~/a-folder\"]"
            ),
        })
    }

    /// The TOML that adds `value` to a key. A set key replaces its default, so it repeats the rest.
    pub fn toml_adding(
        &self,
        key: &str,
        present: impl IntoIterator<Item = String>,
        value: String,
    ) -> String {
        let values: Vec<toml::Value> = present.into_iter().chain([value]).map(Into::into).collect();
        format!(
            "To allow it, put in the config:\n[{}]\n{key} = {}",
            self.table,
            toml::Value::Array(values)
        )
    }

    /// The TOML that would grant a path: its repository if it is in one, else its folder.
    pub fn toml_for_path(&self, real: &Path, access: Access) -> String {
        let folder = if real.is_dir() { real } else { real.parent().unwrap_or(real) };
        let folder = repository_top(folder).unwrap_or(folder);
        // A dot-folder of the home folder tends to hold credentials too.
        let is_private =
            real.strip_prefix(&self.home).is_ok_and(|rest| rest.to_string_lossy().starts_with('.'));
        let is_too_wide = paths::is_within(&self.home, folder) || is_private && real.exists();
        let wanted = if is_too_wide { real } else { folder };
        // Programs such as git write wherever they work.
        let writable =
            access == Access::Write || !self.programs.is_empty() && wanted.join(".git").exists();
        let present = self.folders.iter().filter(|folder| folder.writable == writable);
        let present = present.map(|folder| folder.path.display().to_string());
        self.toml_adding(
            if writable { "write" } else { "read" },
            present,
            wanted.display().to_string(),
        )
    }

    pub fn check_program(&self, program: &str) -> Result<(), Denial> {
        if self.programs.iter().any(|granted| granted == program) {
            return Ok(());
        }
        let toml = self.toml_adding("run", self.programs.clone(), program.to_owned());
        Err(Denial(format!("this plugin may not run {program}. {toml}")))
    }

    pub fn check_store(&self) -> Result<(), Denial> {
        if self.store {
            return Ok(());
        }
        let toml = format!("To allow it, put in the config:\n[{}]\nstore = true", self.table);
        Err(Denial(format!("this plugin has no store. {toml}")))
    }

    /// One line for each capability, for start-up and `check`.
    pub fn summary(&self) -> Vec<String> {
        fn line<T: ToString>(key: &str, values: impl IntoIterator<Item = T>) -> Option<String> {
            let values: Vec<_> = values.into_iter().map(|value| value.to_string()).collect();
            (!values.is_empty()).then(|| format!("{key} {}", values.join(", ")))
        }
        let folders = |writable| {
            let chosen = self.folders.iter().filter(move |folder| folder.writable == writable);
            chosen.map(|folder| folder.path.display())
        };
        let lines = [
            line("write", folders(true)),
            line("read", folders(false)),
            line("deny", self.deny.iter().map(|glob| &glob.0)),
            line("hosts", &self.hosts),
            line("run", &self.programs),
            line("sockets", self.sockets.iter().map(|socket| socket.display())),
            line("env", self.env.iter().map(|(name, _)| name)),
            self.store.then(|| "store".to_owned()),
        ];
        lines.into_iter().flatten().collect()
    }
}

/// A `deny` pattern that is known to be a valid glob.
#[derive(Clone, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct DenyGlob(pub String);

impl TryFrom<String> for DenyGlob {
    type Error = globset::Error;

    fn try_from(pattern: String) -> Result<Self, Self::Error> {
        Self::compile(&pattern).map(|_| Self(pattern))
    }
}

impl DenyGlob {
    /// Blind to case, as the file system may be.
    fn compile(pattern: &str) -> Result<globset::Glob, globset::Error> {
        GlobBuilder::new(pattern).literal_separator(true).case_insensitive(true).build()
    }

    /// The pattern over real paths, and over all that lies below them.
    fn globs(&self, home: &Path) -> Vec<globset::Glob> {
        let pattern = self.0.trim_end_matches('/');
        let anchored = crate::config::expand(
            pattern.as_ref(),
            &PathBuf::from(globset::escape(&home.to_string_lossy())),
            "".as_ref(),
        );
        let mut patterns = Vec::new();
        if anchored.is_absolute() {
            // The part before the first wildcard may pass through a link.
            let is_plain = |part: &&Path| !part.to_string_lossy().contains(['*', '?', '[', '{']);
            let plain = anchored.ancestors().find(is_plain).unwrap_or(&anchored);
            if let (Ok(found), Ok(rest)) =
                (paths::resolve(plain, true), anchored.strip_prefix(plain))
            {
                patterns
                    .push(Path::new(&globset::escape(&found.real.to_string_lossy())).join(rest));
            }
            patterns.push(anchored);
        } else {
            patterns.push(Path::new("**").join(pattern.trim_start_matches("./")));
        }
        let patterns = patterns
            .iter()
            .map(|pattern| pattern.to_string_lossy().trim_end_matches('/').to_owned());
        let with_contents = patterns.flat_map(|pattern| [format!("{pattern}/**"), pattern]);
        with_contents.filter_map(|pattern| Self::compile(&pattern).ok()).collect()
    }
}
