//! Whether a change to a file would show in `git status`.

use crate::paths::is_within;
use gix_ignore::glob::pattern::Case;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `users_excludes` is the user's own list of ignored files, for all repositories.
pub fn can_be_tracked(real: &Path, top: &Path, git_folder: &Path, users_excludes: &Path) -> bool {
    let read = |file: &Path| if file.is_file() { std::fs::read(file).ok() } else { None };
    can_be_tracked_by(real, top, git_folder, users_excludes, read)
}

/// `read` gives the text of a file of rules.
pub fn can_be_tracked_by(
    real: &Path,
    top: &Path,
    git_folder: &Path,
    users_excludes: &Path,
    read: impl Fn(&Path) -> Option<Vec<u8>>,
) -> bool {
    let Ok(relative) = real.strip_prefix(top) else { return false };
    if is_within(real, git_folder) {
        return false;
    }
    let folders = real.ancestors().skip(1).take_while(|folder| is_within(folder, top));
    let mut lists: Vec<_> = folders.map(|folder| (folder.join(".gitignore"), Some(top))).collect();
    lists.extend([(git_folder.join("info/exclude"), None), (users_excludes.to_owned(), None)]);

    let mut rules = gix_ignore::Search::default();
    // Those that are added later take precedence.
    for (file, root) in lists.into_iter().rev() {
        if let Some(text) = read(&file) {
            // It fails only for a file that is not below the root.
            let _ = rules.add_patterns_buffer(&text, file, root, Default::default());
        }
    }
    let is_ignored = |path: &Path| {
        let (name, is_folder) = (path.as_os_str().as_bytes(), path != relative || real.is_dir());
        let found =
            rules.pattern_matching_relative_path(name.into(), Some(is_folder), Case::Sensitive);
        found.is_some_and(|found| !found.pattern.is_negative())
    };
    !relative.ancestors().filter(|path| path.parent().is_some()).any(is_ignored)
}
