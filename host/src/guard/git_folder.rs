//! The hooks and the config in any folder that git could take for a repository's.
//!
//! git reads a folder's config and hooks only if that has `refs` and `objects`, or `commondir`. All
//! such folders are guarded, whatever their names, and a folder is vetted when it becomes one. So it
//! does not matter where a `.git` file, a `commondir` or a link leads: nothing is planted there.

use super::{Guarded, is_named};
use std::path::{Path, PathBuf};

pub const CONFIG_FILES: [&str; 2] = ["config", "config.worktree"];

/// Whether a path inside a git folder, and relative to it, is a config or a hook.
pub fn is_config_or_hook(inside: &Path) -> bool {
    let is_hook = inside.starts_with("hooks") && inside.extension().is_none();
    is_hook || CONFIG_FILES.iter().any(|name| inside == Path::new(name))
}

fn has(folder: &Path, name: &str) -> bool {
    folder.join(name).symlink_metadata().is_ok()
}

/// `has` says whether a folder has an entry of some name.
pub fn is_git_layout(has: impl Fn(&str) -> bool) -> bool {
    has("objects") && has("refs") || has("commondir")
}

/// One named `.git` counts while it is still empty, since the user's `git init` would complete it.
fn is_git_folder(folder: &Path) -> bool {
    is_named(folder, ".git") || is_git_layout(|name| has(folder, name))
}

pub(super) fn is_hooks_folder(real: &Path) -> bool {
    is_named(real, "hooks") && real.parent().is_some_and(is_git_folder)
}

/// The guarded file or folder that `real` is, or lies in.
pub(super) fn classify(real: &Path) -> Option<(&Path, Guarded)> {
    if CONFIG_FILES.iter().any(|name| is_named(real, name)) && is_git_folder(real.parent()?) {
        return Some((real, Guarded::GitConfig));
    }
    let hooks = real.ancestors().skip(1).find(|folder| is_hooks_folder(folder))?;
    let is_harmless = match real.extension() {
        Some(ending) if ending == "sample" => true,
        // No hook's name has a dot, and source trees have folders named `hooks` too.
        Some(_) => !is_named(hooks.parent()?, ".git"),
        None => false,
    };
    (!is_harmless).then_some((hooks, Guarded::Hook))
}

pub fn may_complete_git_folder(real: &Path) -> bool {
    ["objects", "refs", "commondir"].iter().any(|name| is_named(real, name))
}

/// The folder, at its present path, that becomes a git folder when an entry is made at `real` or
/// moved there from `source`.
pub fn completes_git_folder<'a>(real: &'a Path, source: Option<&'a Path>) -> Option<&'a Path> {
    if is_named(real, ".git") {
        return source.filter(|source| source.is_dir() && !is_git_folder(source));
    }
    let folder = real.parent().filter(|_| may_complete_git_folder(real))?;
    let completes = is_named(real, "commondir")
        || has(folder, if is_named(real, "refs") { "objects" } else { "refs" });
    (completes && !is_git_folder(folder)).then_some(folder)
}

/// What git could run from the `hooks` of a folder that is about to become a git folder.
pub fn planted_hook(folder: &Path) -> Option<PathBuf> {
    let hooks = folder.join("hooks");
    let found = hooks.symlink_metadata().ok().filter(|found| !found.is_file())?;
    let Some(entries) = hooks.read_dir().ok().filter(|_| found.is_dir()) else {
        return Some(hooks);
    };
    entries.flatten().map(|entry| entry.path()).find(|path| path.extension().is_none())
}
