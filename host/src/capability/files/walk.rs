//! A parallel walk. The usual libraries open folders by name, so a link swapped in during a walk
//! could lead them out of the grant; this one opens each beneath the root's handle.

use super::bindings::{Kind, WalkOptions};
use super::deadline::Deadline;
use super::filter::Filter;
use super::found::{Found, Tree};
use super::ignores::{Ignores, RULE_FILE, Verdict};
use super::omissions::{Omissions, Reason};
use super::query::Query;
use crate::grants::{Access, FileAccess, FileError};
use crate::paths::{self, from_bytes};
use crate::platform::FileId;
use crate::tree_cache::{Entry, Folder, Keeper, Reader};
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType, OFlags};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

pub const EVERY_FILE: WalkOptions =
    WalkOptions { folders: false, details: false, max_depth: None, limit: u32::MAX };

/// Bounds the memory that a walk holds.
const MOST_FOUND: usize = 2_000_000;
/// How many entries of one folder pass between two looks at the deadline.
const ENTRIES_A_LOOK: usize = 64;

#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    List,
    /// Leaves out the files that cannot match.
    Search(&'a Query),
    /// Puts the folders in the cache, on one thread. With contents, it gives the files that have no
    /// summary there.
    Upkeep {
        keeper: Keeper,
        with_contents: bool,
    },
}

struct Walk<'a> {
    files: &'a FileAccess,
    filter: &'a Filter,
    options: &'a WalkOptions,
    purpose: Purpose<'a>,
    deadline: &'a Deadline,
    reader: &'a Reader<'a>,
    /// The root's path, with its slash.
    prefix: &'a [u8],
    may_hide: bool,
    found: Mutex<Vec<Found>>,
    found_count: AtomicUsize,
    omissions: Mutex<Omissions>,
    has_uncached_folders: AtomicBool,
}

/// A folder still to be listed.
struct Pending {
    /// With its slash, unless it is the root.
    path: Vec<u8>,
    id: Option<FileId>,
    depth: u32,
    ignores: Ignores,
}

/// A folder while it is being listed.
struct Listing<'a> {
    folder: &'a Folder<'a>,
    depth: u32,
    ignores: Ignores,
    found: Vec<Found>,
    below: Vec<Pending>,
}

pub fn walk(
    files: &FileAccess,
    root: &Path,
    filter: &Filter,
    options: &WalkOptions,
    purpose: Purpose,
    deadline: &Deadline,
) -> Result<Tree, FileError> {
    let handle = paths::open(root, OFlags::PATH).map_err(FileError::at(root))?;
    let reader = Reader::new(&handle).map_err(FileError::at(root))?;
    let prefix = root.join("");
    let walk = Walk {
        files,
        filter,
        options,
        purpose,
        deadline,
        reader: &reader,
        prefix: prefix.as_os_str().as_bytes(),
        may_hide: files.may_hide_below(root),
        found: Mutex::default(),
        found_count: AtomicUsize::new(0),
        omissions: Mutex::default(),
        has_uncached_folders: AtomicBool::new(false),
    };
    match kind_of(reader.root_status.file_type) {
        Kind::Folder => walk.start(root).map_err(FileError::at(root))?,
        kind => {
            let stat = rustix::fs::fstat(&handle).map_err(FileError::at(root))?;
            walk.found.lock().push(Found::new(b"", kind).with_details(&stat));
        }
    }
    if deadline.cancel.is_cancelled() {
        return Err(FileError::because(root, io::ErrorKind::Interrupted, "the call was cancelled"));
    }
    let mut found = walk.found.into_inner();
    // One folder's entries are in order already.
    if options.max_depth != Some(1) {
        sort(&mut found);
    }
    Ok(Tree {
        found,
        omissions: walk.omissions.into_inner(),
        has_uncached_folders: walk.has_uncached_folders.into_inner(),
        keeper: reader.keeper,
        root: root.to_owned(),
        handle,
    })
}

/// A folder's contents follow it directly, as if the slash were the least byte.
fn sort(found: &mut [Found]) {
    let replace = |found: &mut [Found], from: u8, to: u8| {
        for one in found {
            for byte in &mut one.path {
                if *byte == from {
                    *byte = to;
                }
            }
        }
    };
    replace(found, b'/', 0);
    found.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    replace(found, 0, b'/');
}

impl Walk<'_> {
    fn start(&self, root: &Path) -> io::Result<()> {
        let mut ignores = Ignores::default();
        if self.filter.use_ignore_files {
            let is_complete;
            (ignores, is_complete) = Ignores::above(self.files, root);
            if !is_complete {
                self.omit(Reason::IgnoreRules, b"");
            }
        }
        let id = Some(self.reader.root_status.id);
        let mut below = self.list(&Pending { path: Vec::new(), id, depth: 1, ignores })?;
        if let Purpose::Upkeep { .. } = self.purpose {
            while let Some(folder) = below.pop() {
                below.extend(self.list_below(&folder));
            }
        } else if !below.is_empty() {
            rayon::scope(|scope| self.descend(scope, below));
        }
        Ok(())
    }

    fn descend<'s>(&'s self, scope: &rayon::Scope<'s>, folders: Vec<Pending>) {
        for folder in folders {
            scope.spawn(move |scope| self.descend(scope, self.list_below(&folder)));
        }
    }

    /// Only the root's failure ends a walk.
    fn list_below(&self, folder: &Pending) -> Vec<Pending> {
        self.list(folder).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::NotFound {
                self.omit(Reason::Unreadable, &folder.path);
            }
            Vec::new()
        })
    }

    fn omit(&self, reason: Reason, path: &[u8]) {
        self.omissions.lock().add(reason, path);
    }

    fn must_stop(&self) -> bool {
        let is_full = self.found_count.load(Ordering::Relaxed) > MOST_FOUND;
        let must_stop = is_full || self.deadline.has_passed();
        if must_stop {
            self.omissions.lock().is_partial = true;
        }
        must_stop
    }

    /// Records one folder's entries, and returns the folders in it to enter.
    fn list(&self, Pending { path, id, depth, ignores }: &Pending) -> io::Result<Vec<Pending>> {
        if self.must_stop() {
            return Ok(Vec::new());
        }
        let mut real = [self.prefix, path].concat();
        let folder = match self.purpose {
            Purpose::Upkeep { keeper, .. } => {
                keeper.refresh(self.reader, path, from_bytes(&real))?
            }
            Purpose::List | Purpose::Search(_) => self.reader.folder(path, *id)?,
        };
        if !folder.is_cached() {
            self.has_uncached_folders.store(true, Ordering::Relaxed);
        }
        let has = |name: &str| folder.find(name.as_bytes()).is_some();
        let mut ignores = ignores.clone();
        if self.filter.use_ignore_files
            && !ignores.enter(self.files, from_bytes(&real), has(".git"), has(RULE_FILE))
        {
            self.omit(Reason::IgnoreRules, path);
        }

        let (found, below) = (Vec::new(), Vec::new());
        let mut listing = Listing { folder: &folder, depth: *depth, ignores, found, below };
        let folder_length = real.len();
        for entry in folder.entries() {
            if (entry.position + 1) % ENTRIES_A_LOOK == 0 && self.must_stop() {
                break;
            }
            real.truncate(folder_length);
            real.extend_from_slice(entry.name);
            self.visit(&mut listing, &real, entry);
        }
        if !listing.found.is_empty() {
            self.found_count.fetch_add(listing.found.len(), Ordering::Relaxed);
            self.found.lock().append(&mut listing.found);
        }
        if listing.ignores.lacks_index() {
            let mut omissions = self.omissions.lock();
            if !omissions.has(Reason::IgnoreRules) {
                omissions.add(Reason::IgnoreRules, b"");
            }
        }
        Ok(listing.below)
    }

    fn visit(&self, listing: &mut Listing, real: &[u8], entry: Entry) {
        let (name, path) = (entry.name, &real[self.prefix.len()..]);
        let kind = kind_of(entry.file_type);
        let is_folder = kind == Kind::Folder;
        let may_descend = self.options.max_depth.is_none_or(|most| listing.depth < most);
        let is_linked_folder = kind == Kind::Link && may_descend && self.may_be_folder(real);
        let is_wanted = is_folder || self.filter.includes(name, path);
        if !(is_wanted || is_linked_folder) || self.filter.excludes(name, path) {
            return;
        }
        if self.may_hide && self.files.hides(from_bytes(real)) {
            self.omissions.lock().denied += 1;
            return;
        }

        let folder_path = || [path, b"/"].concat();
        let is_git_entry = name == b".git";
        let verdict =
            if is_git_entry { Verdict::Kept } else { listing.ignores.judge(real, is_folder) };
        let is_ignored = verdict == Verdict::Ignored;
        if is_ignored {
            self.omissions.lock().ignored += 1;
            if is_folder && may_descend && self.options.folders {
                self.omit(Reason::IgnoredFolder, &folder_path());
            }
        } else if is_linked_folder {
            self.omit(Reason::Link, path);
        } else if is_folder && !is_git_entry {
            if may_descend {
                let (depth, ignores) = (listing.depth + 1, listing.ignores.below(verdict));
                let id = listing.folder.folder_id(entry);
                listing.below.push(Pending { path: folder_path(), id, depth, ignores });
            } else {
                self.omit(Reason::TooDeep, &folder_path());
            }
        }

        let is_given = self.options.folders || !(is_folder || is_ignored || is_git_entry);
        if is_wanted
            && is_given
            && let Some(found) = self.describe(listing.folder, entry, path)
        {
            listing.found.push(Found { is_linked_folder, ..found });
        }
    }

    /// None if the entry is of no use for the walk's purpose.
    fn describe(&self, folder: &Folder, entry: Entry, path: &[u8]) -> Option<Found> {
        let kind = kind_of(entry.file_type);
        let with_cache = || Found { cached: Some(folder.file(entry)), ..Found::new(path, kind) };
        match self.purpose {
            Purpose::List if self.options.details => {
                let stat =
                    |handle| rustix::fs::statat(handle, entry.name, AtFlags::SYMLINK_NOFOLLOW);
                let stat = folder.handle().ok().and_then(|handle| stat(handle).ok());
                let found = Found::new(path, kind);
                Some(match stat {
                    Some(stat) => found.with_details(&stat),
                    None => found,
                })
            }
            Purpose::Search(query) if query.needle.is_some() => match folder.summary(entry) {
                Some(summary) if query.rules_out(summary) => None,
                Some(_) => Some(with_cache()),
                None => Some(Found::new(path, kind)),
            },
            Purpose::List | Purpose::Search(_) => Some(Found::new(path, kind)),
            Purpose::Upkeep { with_contents, .. } => {
                (with_contents && kind == Kind::File && !entry.has_summary()).then(with_cache)
            }
        }
    }

    /// What lies outside the grants is not the plugin's to know, so any link to there may be one.
    fn may_be_folder(&self, link: &[u8]) -> bool {
        let link = from_bytes(link);
        link.is_dir() || self.files.locate(link, Access::Read, true).is_err()
    }
}

fn kind_of(file_type: FileType) -> Kind {
    match file_type {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Folder,
        FileType::Symlink => Kind::Link,
        _ => Kind::Other,
    }
}
