//! Telling `git status` where to look. In a large tree, it spends nearly all its time on files that
//! have not changed.

use crate::repository::Repository;
use combined_mcp_sdk::{Result, worktree};
use std::collections::BTreeSet;

/// About 2,500 files. In a smaller repository, git is quicker than asking it twice.
const LEAST_INDEX_BYTES: u64 = 256 << 10;
/// git tries every pathspec on every file.
const MOST_PATHSPECS: usize = 24;

/// Pathspecs outside which git would report nothing. There are none if it must look everywhere.
pub fn pathspecs(repository: &Repository) -> Result<Vec<String>> {
    let Some(paths) = changed_paths(repository)?.and_then(few_enough) else {
        return Ok(Vec::new());
    };
    // No pathspec at all would mean every path, and git never reports this one.
    let paths = if paths.is_empty() { vec![".git".to_owned()] } else { paths };
    let pathspecs = paths.into_iter().map(|path| format!(":(top,literal){path}"));
    Ok(["--".to_owned()].into_iter().chain(pathspecs).collect())
}

fn changed_paths(repository: &Repository) -> Result<Option<BTreeSet<String>>> {
    let index = std::fs::metadata(format!("{}/index", repository.git_folder));
    if !index.is_ok_and(|index| index.len() >= LEAST_INDEX_BYTES) {
        return Ok(None);
    }
    let Some(unstaged) = worktree::suspects(repository.top())? else { return Ok(None) };
    let arguments =
        ["diff-index", "--cached", "--name-only", "-z", "--ignore-submodules=none", "HEAD", "--"];
    // It fails before the first commit.
    let staged = repository.at_top().listing(&arguments, &[]).ok();
    let Some(staged) = staged.and_then(|names| String::from_utf8(names).ok()) else {
        return Ok(None);
    };
    Ok(Some(staged.split_terminator('\0').map(str::to_owned).chain(unstaged).collect()))
}

/// Puts folders in the place of the deepest paths, until few are left. None if that takes the top.
fn few_enough(mut paths: BTreeSet<String>) -> Option<Vec<String>> {
    let depth = |path: &String| path.matches('/').count();
    while paths.len() > MOST_PATHSPECS {
        let deepest = paths.iter().map(depth).max().filter(|deepest| *deepest > 0)?;
        let shorten = |path: String| match path.rsplit_once('/') {
            Some((folder, _)) if depth(&path) == deepest => folder.to_owned(),
            _ => path,
        };
        paths = paths.into_iter().map(shorten).collect();
    }
    // git would open up an untracked folder for a pathspec that lies inside it.
    let is_covered =
        |path: &String| path.match_indices('/').any(|(slash, _)| paths.contains(&path[..slash]));
    Some(paths.iter().filter(|path| !is_covered(path)).cloned().collect())
}
