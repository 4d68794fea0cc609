//! From a call's arguments to what it needs to have to itself, or to share with other readers.

use crate::family::{PathArguments, PathUse};
use crate::grants::{Access, FileAccess};
use crate::paths::{self, is_within};
use crate::repository::{outside_git_folder, repository_top};
use rmcp::model::JsonObject;
use serde_json::Value;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// A call with more paths than this claims the folder around them all.
const MOST_PATHS: usize = 64;

#[derive(Clone, PartialEq)]
pub struct Claim {
    pub subject: Subject,
    pub access: Access,
}

#[derive(Clone, PartialEq)]
pub enum Subject {
    /// With all that is below it.
    Path { path: PathBuf, is_folder: bool },
    /// A file that has several names, by device and inode.
    HardLinked(u64, u64),
    /// The index and refs in this git folder. Searching a working tree need not wait for them.
    Repository(PathBuf),
}

impl Claim {
    pub fn conflicts_with(&self, other: &Self) -> bool {
        use Subject::{HardLinked, Path};
        let overlaps = match (&self.subject, &other.subject) {
            (Path { path: a, .. }, Path { path: b, .. }) => is_within(a, b) || is_within(b, a),
            // The file's other names may be in any folder.
            (HardLinked(..), Path { is_folder, .. }) | (Path { is_folder, .. }, HardLinked(..)) => {
                *is_folder
            }
            (a, b) => a == b,
        };
        overlaps && self.either_writes(other)
    }

    /// For the claim of a call that is waiting, whose path may be a folder by the time it runs.
    pub fn may_come_to_conflict_with(&self, other: &Self) -> bool {
        let is_hard_linked = matches!(other.subject, Subject::HardLinked(..));
        self.conflicts_with(other) || (is_hard_linked && self.either_writes(other))
    }

    fn either_writes(&self, other: &Self) -> bool {
        self.access == Access::Write || other.access == Access::Write
    }

    pub fn path(&self) -> Option<&Path> {
        match &self.subject {
            Subject::Path { path, .. } => Some(path),
            _ => None,
        }
    }
}

/// An earlier call may put what is now at `from` at `to`.
pub struct Move {
    pub from: PathBuf,
    pub to: PathBuf,
}

/// The paths that a call names, absolute but with their links.
pub struct Request {
    files: FileAccess,
    paths: Vec<(PathUse, PathBuf)>,
}

impl Request {
    pub fn new(files: FileAccess, declared: &PathArguments, arguments: &JsonObject) -> Self {
        let mut paths = Vec::new();
        for (usage, names) in declared {
            let values = names.iter().filter_map(|name| arguments.get(name));
            let mut given: Vec<&str> = values.flat_map(strings).collect();
            if given.is_empty() {
                given.push(".");
            }
            let expanded = given.iter().filter_map(|path| files.grants.expand(path).ok());
            let mut expanded: Vec<PathBuf> = expanded.collect();
            if expanded.len() > MOST_PATHS {
                expanded = folders_around(&files, &expanded);
            }
            paths.extend(expanded.into_iter().map(|path| (*usage, path)));
        }
        Self { files, paths }
    }

    pub fn claims(&self) -> Vec<Claim> {
        let mut claims = Vec::new();
        for (usage, path) in &self.paths {
            // The tool will meet the same error, and report it.
            let Ok(found) = paths::resolve(path, *usage != PathUse::Entry) else { continue };
            let (in_files, in_repository) = accesses(*usage);
            let top = in_repository.and_then(|_| repository_top(&found.real));
            let real = top.unwrap_or(&found.real);
            let Some(access) = self.granted(real, in_files) else { continue };

            let metadata = real.symlink_metadata().ok();
            let is_folder = metadata.as_ref().is_some_and(|found| found.is_dir());
            let spellings = found.links.iter().map(|link| link.spelling.as_path());
            for path in [real].into_iter().chain(spellings) {
                let subject = Subject::Path { path: path.to_owned(), is_folder };
                claims.push(Claim { subject, access });
            }
            if let Some(file) = metadata.filter(|found| found.is_file() && found.nlink() > 1) {
                claims.push(Claim { subject: Subject::HardLinked(file.dev(), file.ino()), access });
            }
            if let Some(access) = in_repository.and_then(|access| self.granted(real, access)) {
                claims.extend(repository_claims(real, access));
            }
        }
        claims
    }

    /// A plugin holds up others only as far as its grants reach.
    fn granted(&self, real: &Path, wanted: Access) -> Option<Access> {
        let folder = self.files.grants.folder_of(real)?;
        Some(if folder.writable && !self.files.read_only { wanted } else { Access::Read })
    }

    /// Whether `moves`, latest first, may bring a link onto one of the paths. Nobody can then
    /// tell yet which file the call will reach.
    pub fn may_be_redirected(&self, moves: &[Move]) -> bool {
        if moves.is_empty() {
            return false;
        }
        let resolved = self.paths.iter().filter_map(|(_, path)| paths::resolve(path, true).ok());
        let mut origins = Vec::new();
        for found in resolved {
            origins.extend(found.links.into_iter().map(|link| link.spelling));
            origins.push(found.real);
        }
        let own_paths = origins.len();
        for Move { from, to } in moves {
            let rests = origins.iter().filter_map(|path| path.strip_prefix(to).ok());
            let sources: Vec<PathBuf> =
                rests.map(|rest| from.components().chain(rest.components()).collect()).collect();
            for source in sources {
                if !origins.contains(&source) {
                    origins.push(source);
                }
            }
            if origins.len() > own_paths + MOST_PATHS {
                return true;
            }
        }
        // The oldest place first, so that a link which is moved meanwhile is still met.
        origins[own_paths..].iter().rev().any(|origin| has_other_name(origin))
    }
}

/// What a use needs of the files, and of the repository around them.
fn accesses(usage: PathUse) -> (Access, Option<Access>) {
    match usage {
        PathUse::Read => (Access::Read, None),
        PathUse::Write | PathUse::Entry => (Access::Write, None),
        PathUse::ReadRepository => (Access::Read, Some(Access::Read)),
        PathUse::WriteRepository => (Access::Read, Some(Access::Write)),
        PathUse::Checkout => (Access::Write, Some(Access::Write)),
    }
}

/// Worktrees share their refs, so they all claim the main one's git folder.
fn repository_claims(top: &Path, access: Access) -> [Claim; 2] {
    let inside = top.join(".git");
    let own_folder = if inside.is_dir() { inside } else { top.to_owned() };
    let folder = outside_git_folder(top).unwrap_or(own_folder);
    let location = Subject::Path { path: folder.clone(), is_folder: true };
    [
        Claim { subject: Subject::Repository(folder), access },
        Claim { subject: location, access: Access::Read },
    ]
}

fn has_other_name(path: &Path) -> bool {
    paths::resolve(path, true).is_ok_and(|found| !found.links.is_empty())
        || path.symlink_metadata().is_ok_and(|found| found.is_file() && found.nlink() > 1)
}

/// An argument is a path, a list of paths, or a list of objects that may each have a `path`.
fn strings(value: &Value) -> impl Iterator<Item = &str> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items
        .iter()
        .filter_map(|item| item.get("path").unwrap_or(item).as_str())
        .filter(|text| !text.is_empty())
}

/// For each grant, the innermost folder that holds all of `paths` that lie in it.
fn folders_around(files: &FileAccess, paths: &[PathBuf]) -> Vec<PathBuf> {
    let around = |grant: &Path| {
        let mut inside = paths.iter().filter(|path| is_within(path, grant));
        let mut folder = inside.next()?.clone();
        for path in inside {
            while !path.starts_with(&folder) && folder.pop() {}
        }
        Some(folder)
    };
    files.grants.folders.iter().filter_map(|grant| around(&grant.path)).collect()
}
