//! Judging the names that have appeared since the last look.
//!
//! A new name may be a hard link to a file that the cache knows, and a write through it is not
//! reported for the old name. The link may even be gone again. So unless every new name led to a
//! file that is new itself, as when an editor saves, each file's status is checked once more.

use crate::paths;
use crate::platform::{Change, FileId, FileStatus};
use rustix::fs::{FileType, OFlags};
use std::collections::HashSet;
use std::path::Path;

/// With more names than this, it is as quick to check everything.
const MOST_NAMES: usize = 256;

type Name = (FileId, Vec<u8>);

#[derive(Default)]
pub struct Arrivals {
    /// How many names were made, or moved in from where nothing is watched.
    count: usize,
    /// Where those may be now.
    names: HashSet<Name>,
    /// Written, but neither listed nor new: a file that is open under a name that it has lost.
    strangers: HashSet<Name>,
    last_move: Option<u32>,
}

impl Arrivals {
    pub fn note(&mut self, folder: FileId, name: &[u8], change: Change, is_listed: bool) {
        if self.are_too_many() {
            return;
        }
        let name = (folder, name.to_vec());
        match change {
            Change::Written if !is_listed && !self.names.contains(&name) => {
                self.strangers.insert(name);
            }
            Change::Written | Change::Deleted => {}
            Change::MovedOut(number) => self.last_move = Some(number),
            Change::MovedIn(number) if self.last_move == Some(number) => {
                self.names.insert(name);
            }
            Change::Created | Change::MovedIn(_) => {
                self.count += 1;
                self.names.insert(name);
            }
        }
    }

    fn are_too_many(&self) -> bool {
        self.names.len() + self.strangers.len() > MOST_NAMES
    }

    /// `since` is the time of the last look.
    pub fn may_hide_a_write<'a>(
        &self,
        since: i64,
        path_of: impl Fn(FileId) -> Option<&'a Path>,
    ) -> bool {
        if self.are_too_many() {
            return true;
        }
        let is_new_file = |status: &FileStatus| {
            let is_file = status.file_type == FileType::RegularFile;
            is_file && status.id.born >= since && !status.has_other_names
        };
        let new_files: HashSet<_> = self
            .names
            .iter()
            .filter_map(|(folder, name)| status_in(*folder, path_of(*folder)?, name))
            .filter(is_new_file)
            .map(|status| status.id.inode)
            .collect();
        // A file that was made without a name, and linked later, is reported as `#` and its inode.
        let was_nameless = |(_, name): &Name| {
            new_files.iter().any(|inode| *name == format!("#{inode}").as_bytes())
        };
        new_files.len() < self.count || !self.strangers.iter().all(was_nameless)
    }
}

/// None if the entry is gone, or the folder is no longer at that path.
fn status_in(folder: FileId, path: &Path, name: &[u8]) -> Option<FileStatus> {
    let handle = paths::open(path, OFlags::PATH).ok()?;
    if FileStatus::of(&handle).ok()?.id != folder {
        return None;
    }
    FileStatus::of_entry(&handle, name).ok()
}
