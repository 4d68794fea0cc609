//! The one project that a server works on.

use crate::paths::{self, is_within};
use crate::repository::main_worktree;
use sha2::{Digest, Sha256};
use std::path::{Path, PathBuf};

/// All of its paths are real.
#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    /// What `$PROJECT` stands for.
    pub root: PathBuf,
    /// Where relative paths and commands start.
    pub start: PathBuf,
    /// The root, or for a linked worktree the main one. It identifies the project.
    pub main: PathBuf,
    /// From the config. With one, the project's memory does not depend on its path.
    pub name: Option<String>,
    /// The main worktree's name. A linked worktree may have another of its own.
    pub main_name: Option<String>,
}

/// Names the server's folders for a project.
pub fn folder_name(project: Option<&Path>) -> String {
    let path = project.unwrap_or("".as_ref());
    hex::encode(&Sha256::digest(path.as_os_str().as_encoded_bytes())[..6])
}

impl Project {
    /// `repository` is the top of the one around `current`, the working directory.
    pub fn find(current: &Path, repository: Option<&Path>, allowed: &[PathBuf]) -> Option<Self> {
        let all: Vec<_> = allowed.iter().filter_map(|folder| folder.canonicalize().ok()).collect();
        let folders: Vec<_> = allowed
            .iter()
            .filter_map(|folder| paths::resolve(folder, true).ok())
            .filter(|found| found.real.is_dir() && found.link_leaving(&all).is_none())
            .map(|found| found.real)
            .collect();
        let around = || folders.iter().filter(|folder| is_within(current, folder));
        let Some(innermost) = around().max_by_key(|folder| folder.as_os_str().len()) else {
            return folders.first().map(|first| Self::at(first, first));
        };
        let allowed_repository =
            repository.filter(|top| around().any(|folder| is_within(top, folder)));
        Some(Self::at(allowed_repository.unwrap_or(innermost), current))
    }

    pub fn at(root: &Path, start: &Path) -> Self {
        let main = main_worktree(root).unwrap_or_else(|| root.to_owned());
        Self { root: root.to_owned(), start: start.to_owned(), main, name: None, main_name: None }
    }

    /// The folders that the user opens in a client or an editor.
    pub fn opened_folders(&self) -> [&Path; 2] {
        [&self.root, &self.start]
    }

    pub fn is_linked_worktree(&self) -> bool {
        self.root != self.main
    }
}
