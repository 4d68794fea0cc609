//! The files that start programs by themselves, outside the sandbox, and so may not be planted.
//! Plugins' file access and the commands' gate both ask here. Every path is real.

mod clients;
pub mod git_config;
mod git_folder;
mod survey;
mod tracking;
pub mod trusted;

pub use clients::is_client_file;
pub use git_folder::{CONFIG_FILES, completes_git_folder, may_complete_git_folder, planted_hook};
pub use git_folder::{is_config_or_hook, is_git_layout};
pub use survey::Survey;
pub use tracking::can_be_tracked_by;

use crate::paths::is_within;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

/// How the folders start in which an undo makes its files ready.
pub const STAGE_PREFIX: &str = ".combined-mcp.undo-";

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Guarded {
    Hook,
    /// It may change, but only in harmless keys.
    GitConfig,
    ClientFile,
    OwnProgram,
    /// It waits in an undo's stage, and may be on its way to a guarded name.
    Staged,
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Guard {
    /// The folders in which clients look for their files. None is every folder. Packages ship such
    /// files by accident, so commands are held only to these.
    workspaces: Option<Vec<PathBuf>>,
    /// Files and folders that no pattern finds: those that git's config names, and links' targets.
    named: Vec<(PathBuf, Guarded)>,
    /// The relative values of `core.hooksPath` that git ignores. They hold in every linked worktree.
    worktree_hooks: Vec<PathBuf>,
    /// The write grants. One that is at or below a guarded name lifts its guard.
    writable: Vec<PathBuf>,
}

impl Guard {
    /// Why a file may not be written there.
    pub fn classify(&self, real: &Path) -> Option<Guarded> {
        let is_stage = |name: &[u8]| {
            name.get(..STAGE_PREFIX.len())
                .is_some_and(|start| start.eq_ignore_ascii_case(STAGE_PREFIX.as_bytes()))
        };
        if real.as_os_str().as_encoded_bytes().split(|byte| *byte == b'/').any(is_stage) {
            return Some(Guarded::Staged);
        }
        let named = self.named.iter().filter(|(path, _)| is_within(real, path));
        let named = named.map(|(path, kind)| (path.as_path(), *kind));
        let of_clients = clients::matches(real)
            .filter(|found| self.is_workspace(found.workspace))
            .map(|found| (found.guarded, Guarded::ClientFile));
        let hooks = self.hooks_of_worktree(real).filter(|hooks| is_within(real, hooks));
        let hooks = hooks.as_deref().map(|hooks| (hooks, Guarded::Hook));
        let of_git = git_folder::classify(real).into_iter().chain(hooks);
        let mut all = of_git.chain(of_clients).chain(named);
        all.find(|(guarded, _)| !self.is_lifted(real, guarded)).map(|(_, kind)| kind)
    }

    /// The hooks folder of a linked worktree, if `real` is in it or on the way to it.
    fn hooks_of_worktree(&self, real: &Path) -> Option<PathBuf> {
        self.worktree_hooks.iter().find_map(|relative| {
            let first = relative.iter().next();
            let starts = real.ancestors().filter(|folder| folder.file_name() == first);
            let tops = starts.filter_map(Path::parent).filter(|top| top.join(".git").is_file());
            tops.map(|top| top.join(relative))
                .find(|hooks| is_within(real, hooks) || is_within(hooks, real))
        })
    }

    /// Whether a checkout into this folder would stay clear of git's own and clients' folders.
    pub fn may_check_out_in(&self, folder: &Path) -> bool {
        self.classify(&folder.join("config")).is_none()
    }

    /// The folders in which commands are held to the clients' files.
    pub fn workspaces(&self) -> &[PathBuf] {
        self.workspaces.as_deref().unwrap_or_default()
    }

    /// Whether a grant names `real`, or a folder around it, that is itself in `guarded`.
    pub fn is_lifted(&self, real: &Path, guarded: &Path) -> bool {
        self.writable.iter().any(|grant| is_within(real, grant) && is_within(grant, guarded))
    }

    fn is_workspace(&self, folder: &Path) -> bool {
        // Clients look in the folders above their own too.
        self.workspaces.as_ref().is_none_or(|all| all.iter().any(|one| is_within(one, folder)))
    }

    /// What a link of this name could bring into being, by where it leads.
    pub fn classify_link(&self, real: &Path) -> Option<Guarded> {
        let above_named = self.named.iter().find(|(path, _)| is_within(path, real));
        let is_above_workspace = self.workspaces.iter().flatten().any(|one| is_within(one, real));
        let leads_to_client_file = clients::led_to_by(real).any(|folder| self.is_workspace(folder));
        if is_above_workspace || leads_to_client_file && !self.is_lifted(real, real) {
            return Some(Guarded::ClientFile);
        }
        let leads_to_hooks =
            self.hooks_of_worktree(real).is_some_and(|hooks| is_within(&hooks, real));
        if git_folder::is_hooks_folder(real) || leads_to_hooks {
            return Some(Guarded::Hook);
        }
        self.classify(real).or(above_named.map(|(_, kind)| *kind))
    }

    /// The first guarded file that moving `source` to `target` would plant.
    pub fn planted_by_move(&self, source: &Path, target: &Path) -> Option<(PathBuf, Guarded)> {
        let kind = self.classify_link(target)?;
        let found = source.symlink_metadata().ok()?;
        if found.is_symlink() {
            return Some((target.to_owned(), kind));
        }
        if !found.is_dir() {
            return Some((target.to_owned(), self.classify(target)?));
        }
        let Ok(mut entries) = source.read_dir() else { return Some((target.to_owned(), kind)) };
        entries.find_map(|entry| match entry {
            Ok(entry) => self.planted_by_move(&entry.path(), &target.join(entry.file_name())),
            Err(_) => Some((target.to_owned(), kind)),
        })
    }
}

/// The file system may be blind to case.
fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name))
}
