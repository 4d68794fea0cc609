//! The `worktree` interface: where a working tree may differ from git's index. git then has to look
//! only there. A path is left out only if git would find it unchanged or ignored.

use super::FilesCapability;
use super::bindings::worktree;
use super::deadline::Deadline;
use super::ignores::{Ignores, RULE_FILE, Verdict};
use super::upkeep::Scope;
use crate::grants::{Access, FileAccess};
use crate::paths::{self, from_bytes};
use crate::platform::{FileId, FileStatus};
use crate::repository::index::{Index, Stat, Tracked};
use crate::tree_cache::{Entry, Folder, Reader};
use parking_lot::Mutex;
use rustix::fs::{FileType, OFlags};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// With more than these, git is as quick by itself.
const MOST_PATHS: usize = 4096;

impl worktree::Host for FilesCapability {
    async fn suspects(&mut self, top: String) -> Result<Option<Vec<String>>, String> {
        let top = self.find(&top, Access::Read, true)?;
        self.on_disk(move |files, deadline| {
            let Ok(handle) = paths::open(&top, OFlags::PATH) else { return Ok(None) };
            let Ok(reader) = Reader::new(&handle) else { return Ok(None) };
            let found = suspects(files, &top, &reader, deadline);
            Scope::of_repository(top).keep_later(files, reader.keeper);
            Ok(found)
        })
        .await
    }
}

fn suspects(
    files: &FileAccess,
    top: &Path,
    reader: &Reader,
    deadline: &Deadline,
) -> Option<Vec<String>> {
    if !reader.knows_root() {
        return None;
    }
    let mut ignores = Ignores::default();
    if !ignores.enter(files, top, true, false) {
        return None;
    }
    let read = ignores.plain_index()?;
    let prefix = top.join("");
    let comparison = Comparison {
        files,
        reader,
        deadline,
        index: &read.index,
        index_written: read.file?.modified,
        prefix: prefix.as_os_str().as_bytes(),
        may_hide: files.may_hide_below(top),
        found: Mutex::new(Some(Vec::new())),
    };
    let id = Some(reader.root_status.id);
    let top = Pending { path: Vec::new(), id, ignores, tracked: read.index.entries() };
    rayon::in_place_scope(|scope| comparison.descend(scope, top));
    comparison.found.into_inner()
}

struct Comparison<'a> {
    files: &'a FileAccess,
    reader: &'a Reader<'a>,
    deadline: &'a Deadline,
    index: &'a Index,
    index_written: i64,
    /// The top's path, with its slash.
    prefix: &'a [u8],
    may_hide: bool,
    /// None once it is clear that git must look everywhere.
    found: Mutex<Option<Vec<String>>>,
}

/// A folder with tracked files in it.
struct Pending<'a> {
    /// With its slash, unless it is the top.
    path: Vec<u8>,
    id: Option<FileId>,
    ignores: Ignores,
    tracked: &'a [Tracked],
}

impl<'a> Comparison<'a> {
    fn descend<'s>(&'s self, scope: &rayon::Scope<'s>, folder: Pending<'a>) {
        if self.found.lock().is_none() {
            return;
        }
        match self.compare(folder) {
            Some(below) => {
                for folder in below {
                    scope.spawn(move |scope| self.descend(scope, folder));
                }
            }
            None => *self.found.lock() = None,
        }
    }

    /// Notes the suspects in one folder, and gives the folders in it to enter. None gives up.
    fn compare(&self, pending: Pending<'a>) -> Option<Vec<Pending<'a>>> {
        let Pending { path, id, mut ignores, tracked } = pending;
        self.deadline.check().ok()?;
        let folder = self.reader.folder(&path, id).ok()?;
        let mut real = [self.prefix, &path].concat();
        let has_rule_file = folder.find(RULE_FILE.as_bytes()).is_some();
        // A folder with tracked files is part of this repository, even if it has a `.git` of its own.
        if !ignores.enter(self.files, from_bytes(&real), false, has_rule_file) {
            return None;
        }

        let folder_length = real.len();
        let mut is_tracked = vec![false; folder.entries().len()];
        let (mut below, mut next) = (Vec::new(), 0);
        for Child { name, is_folder, tracked } in children(self.index, tracked, path.len()) {
            real.truncate(folder_length);
            real.extend_from_slice(name);
            // The index has nearly the folder's own order.
            let expected = folder.get(next).filter(|entry| entry.name == name);
            let Some(entry) = expected.or_else(|| folder.find(name)) else {
                if !tracked.iter().all(Tracked::skips_worktree) {
                    self.suspect(&real)?;
                }
                continue;
            };
            is_tracked[entry.position] = true;
            next = entry.position + 1;
            if self.may_hide && self.files.hides(from_bytes(&real)) {
                self.suspect(&real)?;
            } else if is_folder && entry.file_type == FileType::Directory {
                below.push(Pending {
                    path: [&path, name, b"/"].concat(),
                    id: folder.folder_id(entry),
                    ignores: ignores.below(ignores.judge(&real, true)),
                    tracked,
                });
            } else if is_folder || !self.is_as_recorded(&folder, entry, &tracked[0]) {
                self.suspect(&real)?;
            }
        }

        for entry in folder.entries().filter(|entry| !is_tracked[entry.position]) {
            real.truncate(folder_length);
            real.extend_from_slice(entry.name);
            let is_folder = entry.file_type == FileType::Directory;
            if entry.name != b".git" && ignores.judge(&real, is_folder) != Verdict::Ignored {
                self.suspect(&real)?;
            }
        }
        Some(below)
    }

    fn is_as_recorded(&self, folder: &Folder, entry: Entry, tracked: &Tracked) -> bool {
        // A change in the same tick as the index was written could have left the times as they were.
        let is_racy = tracked.stat.changed.max(tracked.stat.modified) >= self.index_written;
        let matches = |status| as_git_sees(&status) == Some((tracked.mode, tracked.stat));
        tracked.is_staged() && !is_racy && folder.status(entry).is_some_and(matches)
    }

    /// Where a path cannot be given to the plugin, its folder stands for it.
    fn suspect(&self, real: &[u8]) -> Option<()> {
        let mut path = from_bytes(&real[self.prefix.len()..]);
        if self.files.hides(from_bytes(real)) {
            path = path.parent()?;
        }
        let path = path.ancestors().find_map(Path::to_str).filter(|path| !path.is_empty())?;
        let mut found = self.found.lock();
        let found = found.as_mut().filter(|found| found.len() < MOST_PATHS)?;
        found.push(path.to_owned());
        Some(())
    }
}

/// The mode and the stat data that git would record. None for a submodule, which git must look into.
fn as_git_sees(status: &FileStatus) -> Option<(u32, Stat)> {
    let mode = match status.file_type {
        FileType::RegularFile if status.is_executable => 0o100_755,
        FileType::RegularFile => 0o100_644,
        FileType::Symlink => 0o120_000,
        _ => return None,
    };
    let FileStatus { changed, modified, .. } = *status;
    Some((
        mode,
        Stat { changed, modified, inode: status.id.inode as u32, size: status.size as u32 },
    ))
}

/// A name in a folder, with its entry in the index, or all the entries below it.
struct Child<'a> {
    name: &'a [u8],
    is_folder: bool,
    tracked: &'a [Tracked],
}

/// The names of `rest` all start with the path of one folder, which is `skipped` bytes long.
fn children<'a>(
    index: &'a Index,
    mut rest: &'a [Tracked],
    skipped: usize,
) -> impl Iterator<Item = Child<'a>> {
    std::iter::from_fn(move || {
        let path = index.name(rest.first()?);
        // A damaged index may be out of order.
        let inside = path.get(skipped..).unwrap_or_default();
        let slash = memchr::memchr(b'/', inside);
        let count = slash.map_or(1, |slash| {
            let folder = &path[..=skipped + slash];
            rest.partition_point(|entry| index.name(entry).starts_with(folder)).max(1)
        });
        let name = &inside[..slash.unwrap_or(inside.len())];
        Some(Child { name, is_folder: slash.is_some(), tracked: rest.split_off(..count)? })
    })
}
