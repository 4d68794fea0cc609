//! What one plugin, or the shell, may reach. One value drives the preopens, the host's
//! capabilities and the kernel sandbox.

mod commands;
mod file_error;
mod files;
mod granter;
mod guard_cache;
mod hosted;
mod hosts;
mod network;
mod own;
mod scratch;

pub use commands::CommandSettings;
pub use file_error::{FileError, cause};
pub use files::{FileAccess, ParentFolder};
pub use granter::Granter;
pub use network::NamedRemote;
pub use own::OwnFiles;

use crate::config::{SHELL, SandboxMode, Secret, Source};
use crate::denial::{Denial, Grantee, Reason, Remedy, holds_credentials, path_argument};
use crate::guard::Guarded;
use crate::paths;
use crate::project::Project;
use crate::rules::{DenySet, HostRule};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    /// The config key that grants it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// A granted folder, or single file. Its path has no links in it, and it need not exist.
#[derive(Clone, PartialEq)]
pub struct Folder {
    pub path: PathBuf,
    pub writable: bool,
    pub is_folder: bool,
}

/// One value of one key, as the user is shown it.
#[derive(PartialEq)]
pub struct Setting {
    pub key: &'static str,
    pub value: String,
    pub source: Source,
}

#[derive(Default, PartialEq)]
pub struct Grants {
    pub grantee: Grantee,
    /// A hosted server's home, then the folder of its packages. It has them in every project.
    pub own_folders: Vec<PathBuf>,
    pub project: Option<Arc<Project>>,
    pub folders: Vec<Folder>,
    /// The config's own paths for those folders that it names through a link.
    pub spellings: Vec<PathBuf>,
    pub deny: DenySet,
    guard: guard_cache::GuardCache,
    /// It is the last of `folders`. Only the file, git and shell tools have one.
    pub scratch: Option<PathBuf>,
    pub hosts: Vec<HostRule>,
    /// It reaches the servers that its caller's commands have started.
    pub dev_servers: bool,
    /// By the name of the variable that holds the stand-in.
    pub secrets: BTreeMap<String, Secret>,
    pub remotes: Vec<NamedRemote>,
    /// Every folder that any tool may write, for a family that has secrets or remotes. The programs
    /// that get their credentials must take nothing from there.
    pub tool_writable: Vec<PathBuf>,
    pub programs: Vec<String>,
    /// Its programs get the user's git settings, and share the shell's caches.
    pub git_settings: bool,
    pub sockets: Vec<PathBuf>,
    /// Its commands may open IP sockets.
    pub network: bool,
    pub commands: CommandSettings,
    pub store: bool,
    pub env: Vec<(String, String)>,
    /// Where relative paths start. For the file, git and shell tools it is in the project, granted
    /// or not, so that they refuse instead of working somewhere else.
    pub working_directory: Option<PathBuf>,
    follows_project: bool,
    pub home: PathBuf,
    pub own: Arc<OwnFiles>,
    /// All of the above that the config gave, with where each part is written.
    pub settings: Vec<Setting>,
}

impl Grants {
    pub fn is_shell(&self) -> bool {
        self.grantee.family == SHELL
    }

    /// A plugin's programs are confined wherever the kernel can do it, even if the shell is not.
    pub fn is_unconfined(&self) -> bool {
        self.is_shell() && self.commands.sandbox == SandboxMode::Off
    }

    /// The innermost grant around a path, which decides whether it is writable.
    pub fn folder_of(&self, real: &Path) -> Option<&Folder> {
        let around = self.folders.iter().filter(|folder| paths::is_within(real, &folder.path));
        around.max_by_key(|folder| folder.path.as_os_str().len())
    }

    /// Whether a grant covers the path, and nothing hides it.
    pub fn may_read(&self, real: &Path) -> bool {
        self.folder_of(real).is_some() && !self.own.hides(real) && !self.deny.matches(real)
    }

    pub fn writable(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().filter(|folder| folder.writable).map(|folder| folder.path.as_path())
    }

    /// A path as a person writes it, made absolute.
    pub fn expand(&self, given: &str) -> Result<PathBuf, Denial> {
        if let Some(path) = self.in_scratch(given.as_ref()) {
            return Ok(path);
        }
        let base = self.working_directory.as_deref().unwrap_or(Path::new(""));
        let path = paths::expand(given.as_ref(), &self.home, base);
        if path.is_absolute() {
            return Ok(path);
        }
        Err(match &self.project {
            Some(project) => {
                let meant = paths::resolve(&project.start.join(path), true);
                let remedy =
                    meant.ok().and_then(|meant| self.allow_path(&meant.real, Access::Read));
                Denial::new(Reason::NoFolder, remedy)
            }
            None if self.follows_project => Reason::NoProject.into(),
            None => Reason::NoFolder.into(),
        })
    }

    /// The line that adds one value to this family's grants.
    pub fn allow(&self, key: &str, value: &str) -> Option<Remedy> {
        self.grantee.allow(key, &[value]).map(Remedy::Allow)
    }

    /// The line that grants exactly this path, unless that is unsafe or would not help.
    pub fn allow_path(&self, path: &Path, access: Access) -> Option<Remedy> {
        let real = paths::resolve(path, true).ok()?.real;
        if self.own.hides(&real) || self.deny.matches(&real) {
            return None;
        }
        if holds_credentials(path, &self.home) || holds_credentials(&real, &self.home) {
            return Some(Remedy::WouldExposeCredentials);
        }
        self.allow(access.key(), &path_argument(path))
    }

    /// The denial of a file that would start programs outside the sandbox.
    pub fn planting(&self, real: &Path, kind: Guarded) -> Denial {
        // Lifting the guard on git's config would allow every key, and on the program everything.
        let remedy = match kind {
            Guarded::Hook | Guarded::ClientFile => self.allow_path(real, Access::Write),
            Guarded::GitConfig | Guarded::OwnProgram | Guarded::Staged => None,
        };
        Denial::new(Reason::Planting(real.to_owned(), kind), remedy)
    }

    /// The denial of a path that no grant covers.
    pub fn outside(&self, real: &Path, access: Access) -> Denial {
        let path = real.to_owned();
        let reason = match &self.project {
            Some(project) if self.follows_project && paths::is_within(real, &project.root) => {
                let (family, project) = (self.grantee.family.clone(), project.root.clone());
                Reason::ProjectOutOfReach { path, family, project }
            }
            None if self.follows_project && self.working_directory.is_none() => Reason::NoProject,
            _ => Reason::OutsideGrants(path),
        };
        Denial::new(reason, self.allow_path(real, access))
    }

    pub fn check_program(&self, program: &str) -> Result<(), Denial> {
        if self.programs.iter().any(|granted| granted == program) {
            return Ok(());
        }
        Err(Denial::new(Reason::ProgramNotListed(program.to_owned()), self.allow("run", program)))
    }

    pub fn check_store(&self) -> Result<(), Denial> {
        if self.store {
            return Ok(());
        }
        Err(Denial::new(Reason::NoStore, self.allow("store", "true")))
    }

    /// What the config gives under one key.
    pub fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        let settings = self.settings.iter().filter(move |setting| setting.key == key);
        settings.map(|setting| setting.value.as_str())
    }

    /// The settings on one line, for start-up and `plugin list`.
    pub fn summary(&self) -> String {
        let of_one_key = |settings: &[Setting]| {
            let values: Vec<_> = settings.iter().map(|setting| setting.value.as_str()).collect();
            match values[..] {
                ["true"] => settings[0].key.to_owned(),
                _ => format!("{} {}", settings[0].key, values.join(", ")),
            }
        };
        let keys: Vec<_> = self.settings.chunk_by(|a, b| a.key == b.key).map(of_one_key).collect();
        if keys.is_empty() { "no grants".to_owned() } else { keys.join("; ") }
    }
}
