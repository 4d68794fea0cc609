//! Finding what `deny` covers. The kernel knows no patterns, so each match is hidden by its path.
//! This comes before every command, so it takes the folders from the tree cache where it can.

use crate::grants::Grants;
use crate::paths::{self, from_bytes};
use crate::platform::FileId;
use crate::tree_cache::{Keeper, Reader};
use parking_lot::Mutex;
use rustix::fs::{FileType, OFlags};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The real paths of the outermost denied entries in the granted folders, sorted.
pub fn find_denied(grants: &Arc<Grants>) -> Vec<PathBuf> {
    let matches = grants.folders.iter().flat_map(|folder| matches_in(grants, &folder.path, None));
    // A denied link would give away what it leads to.
    let real = matches.filter_map(|path| path.canonicalize().ok());
    let mut found: Vec<_> = real.filter(|real| grants.folder_of(real).is_some()).collect();
    found.sort();
    found.dedup_by(|inner, outer| paths::is_within(inner, outer));
    found
}

/// With a keeper, it also puts the folders in the cache.
fn matches_in(grants: &Arc<Grants>, root: &Path, keeper: Option<Keeper>) -> Vec<PathBuf> {
    if grants.deny.matches(root) {
        return vec![root.to_owned()];
    }
    let Ok(handle) = paths::open(root, OFlags::PATH) else { return Vec::new() };
    let Ok(reader) = Reader::new(&handle) else { return Vec::new() };
    let prefix = root.join("");
    let search = Search {
        grants,
        reader: &reader,
        keeper,
        prefix: prefix.as_os_str().as_bytes(),
        found: Mutex::default(),
        has_uncached_folders: AtomicBool::new(false),
    };
    rayon::in_place_scope(|scope| search.visit(scope, b"", Some(reader.root_status.id)));
    if search.has_uncached_folders.into_inner() {
        let (grants, root) = (grants.clone(), root.to_owned());
        let name = format!("deny in {}", root.display());
        reader.keeper.later(name, move |keeper| drop(matches_in(&grants, &root, Some(keeper))));
    }
    search.found.into_inner()
}

struct Search<'a> {
    grants: &'a Grants,
    reader: &'a Reader<'a>,
    keeper: Option<Keeper>,
    /// The root's path, with its slash.
    prefix: &'a [u8],
    found: Mutex<Vec<PathBuf>>,
    has_uncached_folders: AtomicBool,
}

impl Search<'_> {
    /// `path` is relative to the root, and ends with a slash unless it is empty.
    fn visit<'s>(&'s self, scope: &rayon::Scope<'s>, path: &[u8], id: Option<FileId>) {
        let mut real = [self.prefix, path].concat();
        if real == b"/proc/" {
            return;
        }
        let Ok(mut folder) = self.reader.folder(path, id) else { return };
        if !folder.is_cached() {
            match self.keeper.map(|keeper| keeper.refresh(self.reader, path, from_bytes(&real))) {
                Some(Ok(kept)) => folder = kept,
                Some(Err(_)) => return,
                None => self.has_uncached_folders.store(true, Ordering::Relaxed),
            }
        }
        let folder_length = real.len();
        for entry in folder.entries() {
            real.truncate(folder_length);
            real.extend_from_slice(entry.name);
            if self.grants.deny.matches(from_bytes(&real)) {
                self.found.lock().push(from_bytes(&real).to_owned());
            } else if entry.file_type == FileType::Directory {
                let (path, id) = ([path, entry.name, b"/"].concat(), folder.folder_id(entry));
                scope.spawn(move |scope| self.visit(scope, &path, id));
            }
        }
    }
}
