//! Recording which versions of clients' files the user has committed, so that a branch switch may
//! bring them back. It is done before the first command runs, since one could forge history.

use super::find_program;
use crate::grants::Grants;
use crate::guard::trusted;
use crate::paths::is_within;
use crate::repository::plumbing::Git;
use crate::repository::repository_top;
use parking_lot::Mutex;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Of the tips of refs, and again of the latest commits, so that a huge history delays nothing.
const MOST_COMMITS: usize = 1000;
/// The same for the granted repositories other than the first, of which there may be many.
const MOST_OTHER_COMMITS: usize = 100;
const MOST_REPOSITORIES: usize = 64;

/// The project's workspaces come first.
pub fn record_once(grants: &Grants, workspaces: &[PathBuf], folder: &Path) {
    // The lock also holds back another family's first command.
    static WRITTEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    let mut written = WRITTEN.lock();
    let mut repositories = by_repository(workspaces);
    repositories.retain(|(top, _)| !written.iter().any(|root| is_within(top, root)));
    written.extend(grants.writable().map(Path::to_owned));
    written.extend(repositories.iter().map(|(top, _)| top.to_path_buf()));
    repositories.truncate(MOST_REPOSITORIES);
    let Ok(program) = find_program("git", grants) else { return };
    repositories.par_iter().enumerate().for_each(|(index, (top, workspaces))| {
        let most_commits = if index == 0 { MOST_COMMITS } else { MOST_OTHER_COMMITS };
        record(&Git { program: &program, top }, workspaces, most_commits, folder);
    });
}

/// Each repository's top, with the folders in which clients look, relative to that.
fn by_repository(workspaces: &[PathBuf]) -> Vec<(&Path, BTreeSet<&Path>)> {
    let mut repositories: Vec<(&Path, BTreeSet<&Path>)> = Vec::new();
    for workspace in workspaces {
        let Some(top) = repository_top(workspace) else { continue };
        let folders = workspace.strip_prefix(top).into_iter().flat_map(Path::ancestors);
        match repositories.iter_mut().find(|(known, _)| *known == top) {
            Some((_, known)) => known.extend(folders),
            None => repositories.push((top, folders.collect())),
        }
    }
    repositories
}

/// The latest commits and, where those are not all, the tips of the refs.
fn commits_to_search(git: &Git, most: usize) -> Option<Vec<String>> {
    // Only the latest stash has a ref. Popping an older one would otherwise lose its version.
    let stashes = git.run(&["rev-list", "--walk-reflogs", "refs/stash", "--"], b"")?;
    let list = |option: &str| -> Option<Vec<String>> {
        let listed = git.run(&["rev-list", "--all", "--stdin", option], &stashes)?;
        Some(str::from_utf8(&listed).ok()?.lines().take(most).map(str::to_owned).collect())
    };
    let mut commits = list(&format!("--max-count={most}"))?;
    if commits.len() == most {
        commits.extend(list("--no-walk")?);
    }
    Some(commits)
}

fn record(
    git: &Git,
    workspaces: &BTreeSet<&Path>,
    most_commits: usize,
    folder: &Path,
) -> Option<()> {
    let commits = commits_to_search(git, most_commits)?;

    let pathspecs: Vec<_> = workspaces.iter().flat_map(|one| trusted::pathspecs(one)).collect();
    let compare = |arguments: &[&str], input: &[u8]| {
        let all = [&["diff-tree", "-r", "-z"], arguments, &["--"]].concat();
        let all: Vec<_> = all.iter().map(OsString::from).chain(pathspecs.clone()).collect();
        git.run(&all, input)
    };
    // Each commit is compared with the one before it in the list, which shows every version once.
    let pairs: String =
        commits.windows(2).map(|pair| format!("{} {}\n", pair[1], pair[0])).collect();
    let changed = compare(&["--stdin", "--no-commit-id"], pairs.as_bytes())?;
    let empty_tree =
        String::from_utf8(git.run(&["hash-object", "-t", "tree", "--stdin"], b"")?).ok()?;
    let listed = [compare(&[empty_tree.trim(), commits.first()?.as_str()], b"")?, changed].concat();

    // Each change is `:MODE MODE OLD NEW STATUS`, then the path.
    let fields: Vec<_> = listed.split(|byte| *byte == 0).collect();
    let versions: BTreeSet<_> = fields
        .chunks_exact(2)
        .filter_map(|change| Some((str::from_utf8(change[0]).ok()?.split(' ').nth(3)?, change[1])))
        .collect();
    if versions.is_empty() {
        return None;
    }
    let wanted: String = versions.iter().map(|(blob, _)| format!("{blob}\n")).collect();
    let answers = git.run(&["cat-file", "--batch=%(objectsize)"], wanted.as_bytes())?;
    let mut rest = &answers[..];
    for (_, path) in versions {
        let (header, after) = rest.split_at(memchr::memchr(b'\n', rest)? + 1);
        rest = after;
        // A deleted file has no object, and its header says so.
        if let Ok(size) = str::from_utf8(header).ok()?.trim().parse::<usize>() {
            let name =
                trusted::version_name(&git.top.join(OsStr::from_bytes(path)), rest.get(..size)?);
            std::fs::File::create(folder.join(name)).ok()?;
            rest = rest.get(size + 1..)?;
        }
    }
    Some(())
}
