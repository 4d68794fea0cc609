//! Where a git repository starts, and where it keeps its data.
//!
//! A tool can forge all that is inside a working tree, `.git` included. So a `.git` file is believed
//! only if the folder that it names lies outside, and points back.

pub mod config;
pub mod index;
pub mod plumbing;

use std::fs;
use std::path::{Path, PathBuf};

pub fn repository_top(start: &Path) -> Option<&Path> {
    start.ancestors().find(|folder| {
        let marker = folder.join(".git");
        marker.is_file() || marker.join("HEAD").symlink_metadata().is_ok()
    })
}

/// The main worktree, if `top` is a linked one. For a bare repository it is the repository's folder.
pub fn main_worktree(top: &Path) -> Option<PathBuf> {
    let common = worktree_common_folder(top)?;
    match common.parent() {
        Some(parent) if common.ends_with(".git") => Some(parent.to_owned()),
        _ => Some(common),
    }
}

/// The folder outside `top` in which git keeps a linked worktree's or a submodule's data.
pub fn outside_git_folder(top: &Path) -> Option<PathBuf> {
    worktree_common_folder(top).or_else(|| submodule_git_folder(top))
}

/// The folder with the objects, the config and the hooks of the repository at `top`.
pub fn git_folder_of(top: &Path) -> PathBuf {
    outside_git_folder(top).unwrap_or_else(|| top.join(".git"))
}

/// As git does, this also looks under the name with `.git` added.
pub fn find_local_remote(path: &Path) -> Option<PathBuf> {
    path.canonicalize().or_else(|_| path.with_added_extension("git").canonicalize()).ok()
}

fn worktree_common_folder(top: &Path) -> Option<PathBuf> {
    let private = named_git_folder(top)?;
    let points_to = private.join(read(&private.join("gitdir"))?.trim()).canonicalize().ok()?;
    let common = private.parent().filter(|parent| parent.ends_with("worktrees"))?.parent()?;
    (points_to == top.join(".git") && is_git_folder(common)).then(|| common.to_owned())
}

fn submodule_git_folder(top: &Path) -> Option<PathBuf> {
    let folder = named_git_folder(top)?;
    let entries = config::parse(read(&folder.join("config"))?.as_bytes()).entries;
    let worktree = entries.iter().rfind(|entry| entry.key == b"core.worktree")?.value_text()?;
    let points_to = folder.join(&*worktree).canonicalize().ok()?;
    (points_to == top && is_git_folder(&folder)).then_some(folder)
}

/// What the `.git` file of `top`, a real path, names.
fn named_git_folder(top: &Path) -> Option<PathBuf> {
    let text = read(&top.join(".git"))?;
    let folder = top.join(text.strip_prefix("gitdir:")?.trim()).canonicalize().ok()?;
    (!folder.starts_with(top)).then_some(folder)
}

fn is_git_folder(folder: &Path) -> bool {
    folder.join("HEAD").is_file() && folder.join("objects").is_dir()
}

/// Reading a FIFO would never end.
fn read(path: &Path) -> Option<String> {
    if path.is_file() { fs::read_to_string(path).ok() } else { None }
}
