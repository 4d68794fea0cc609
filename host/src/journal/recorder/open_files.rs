//! Files that are open for writing. Writes pass no gate, so how the step leaves such a file is known
//! only once it is closed, and whatever is saved there after that is somebody else's.

use super::Recorder;
use super::paths::Saving;
use crate::journal::disk::entry_of;
use crate::journal::entry::{Entry, Hash, Stamp, copy_and_hash};
use crate::journal::git;
use crate::journal::log::Event;
use crate::policy::step::Assignment;
use rustix::fd::OwnedFd;
use rustix::fs::OFlags;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

/// A file that stays open is copied for each step in which it changes. Past this size that would
/// push out all else, so its changes stay with the step that has its last copy.
const MOST_CARRIED_BYTES: u64 = 4 << 20;

pub struct Writers {
    pub is_open: bool,
    /// Another program has written the file, and what it has saved cannot be told from the rest.
    pub has_other: bool,
}

/// A file that is still open when its step ends.
pub struct Carried {
    path: PathBuf,
    git: Option<u32>,
    left: Option<Entry>,
    /// The step that it stays with, if it is too large to copy.
    owner: Option<Arc<Assignment>>,
}

impl Recorder {
    pub(super) fn leave_open(&mut self, real: &Path) {
        let Some(tracked) = self.step.paths.get(real.as_os_str()) else { return };
        let existed = tracked.left.is_some();
        if !self.step.appending.contains_key(real) {
            self.disown(real);
        }
        self.step.open.insert(real.to_owned());
        // Opening may have given the name a file of its own.
        if existed {
            self.leave(real);
        }
    }

    pub fn open_files(&self) -> Vec<PathBuf> {
        self.step.open.iter().cloned().collect()
    }

    pub fn has_open_files(&self) -> bool {
        !self.step.open.is_empty()
    }

    pub fn is_open(&self, real: &Path) -> bool {
        self.step.open.contains(real)
    }

    /// Notes how an open file is now.
    pub fn check_open(&mut self, real: &Path, writers_of: impl FnOnce(&File) -> Writers) {
        if !self.is_open(real) {
            return;
        }
        let Ok(file) = self.store.disk.open(real, OFlags::RDONLY).map(File::from) else {
            return self.look_at_open(real, false);
        };
        let writers = writers_of(&file);
        if writers.has_other && self.step.is_labelled {
            self.step.disputed.insert(real.to_owned());
            self.leave(real);
        }
        self.note_open(real, Some(file.into()), !writers.is_open);
    }

    pub(super) fn look_at_open(&mut self, real: &Path, is_closed: bool) {
        self.note_open(real, self.store.disk.open(real, OFlags::PATH).ok(), is_closed);
    }

    fn note_open(&mut self, real: &Path, handle: Option<OwnedFd>, is_closed: bool) {
        let Some(tracked) = self.step.paths.get(real.as_os_str()) else { return };
        let found = handle.as_ref().and_then(entry_of);
        let inode = |entry: &Option<Entry>| Some(entry.as_ref()?.stamp()?.inode);
        let is_replaced = inode(&found).is_none()
            || inode(&tracked.left).is_some_and(|known| Some(known) != inode(&found));
        let has_changed = tracked.left.as_ref().map(|left| (left.stamp(), left.mode))
            != found.as_ref().map(|found| (found.stamp(), found.mode));
        let is_in_git = tracked.git.is_some();
        let has_only_grown = has_changed && !is_replaced && self.has_only_grown(real);
        if is_closed || is_replaced {
            self.step.open.remove(real);
            self.step.appending.remove(real);
        }
        if is_replaced || !has_changed && !is_closed {
            return;
        }
        if has_changed {
            if !has_only_grown {
                self.disown(real);
            }
            let _ = self.begin();
        }
        if is_in_git { self.leave(real) } else { self.leave_as(real, found) }
    }

    fn fingerprint(&self, real: &Path) -> Option<(Stamp, Hash)> {
        let (file, stat) = self.store.disk.file(real).ok()?;
        let start = file.take(MOST_CARRIED_BYTES);
        Some((Stamp::of(&stat), copy_and_hash(start, std::io::sink()).ok()?.0))
    }

    /// A write to a mapped page that is dirty already moves no time, so this moves it.
    pub(super) fn reveal_mapped_writes(&self) {
        for (path, (stamp, hash)) in &self.step.carried {
            if self.fingerprint(path).is_some_and(|now| now.0 == *stamp && now.1 != *hash) {
                let _ = self
                    .store
                    .disk
                    .file(path)
                    .and_then(|(file, _)| file.set_modified(SystemTime::now()));
            }
        }
    }

    /// Ends the step of a process that goes on, and starts its next one. `carried` holds the large
    /// open files from one such time to the next.
    pub fn next_step(&mut self, next: Arc<Assignment>, carried: &mut Vec<Carried>) {
        self.reveal_mapped_writes();
        for path in self.open_files() {
            self.look_at_open(&path, false);
        }
        let is_unused = !self.step.is_labelled;
        let ended = std::mem::replace(&mut self.assignment, next.clone());
        if is_unused && carried.is_empty() {
            return;
        }
        let mut open = Vec::new();
        for path in self.open_files() {
            let Some(tracked) = self.step.paths.get(path.as_os_str()) else { continue };
            let stamp = tracked.left.as_ref().and_then(Entry::stamp);
            let is_large = stamp.is_some_and(|stamp| stamp.size > MOST_CARRIED_BYTES);
            let is_appended = self.step.appending.contains_key(&path);
            let owner = (is_large && !is_appended).then(|| ended.clone());
            carried.retain(|known| known.path != path);
            open.push((
                Carried { path, git: tracked.git, left: tracked.left.clone(), owner },
                is_appended,
            ));
        }
        self.end_part();
        self.extend_owners(carried);
        let losses = self.take_losses();
        for (file, is_appended) in open {
            if file.owner.is_some() {
                carried.push(file);
            } else if self.track(&file.path, file.git, None).is_ok() {
                self.carry(file.path, is_appended);
            }
        }
        // A copy that was not needed after all is no loss, and the step's listing names one that was.
        self.losses = losses;
        let _ = self.flush();
    }

    fn carry(&mut self, real: PathBuf, is_appended: bool) {
        if !is_appended || !self.start_appending(&real) {
            self.save(&real, Saving::Copy);
            self.step.carried.extend(self.fingerprint(&real).map(|print| (real.clone(), print)));
        }
        self.leave_open(&real);
    }

    /// Adds what has become of each large open file to the step that it stays with. This must come
    /// between two steps.
    pub fn extend_owners(&mut self, carried: &mut Vec<Carried>) {
        let current = self.assignment.clone();
        carried.retain_mut(|file| {
            let found = self.store.disk.look(&file.path, git::folder_of(&file.path, file.git));
            let inode = |entry: &Option<Entry>| Some(entry.as_ref()?.stamp()?.inode);
            if inode(&found) != inode(&file.left) {
                return false;
            }
            if let Some(owner) = file.owner.clone().filter(|_| found != file.left) {
                self.assignment = owner;
                let (path, entry) = (file.path.clone().into_os_string(), file.left.take());
                let before = Event::Before { path: path.clone(), git: file.git, entry };
                let _ = self.begin().and_then(|()| self.add(&before));
                let _ = self.add(&Event::After(path, found.clone()));
                self.end_part();
                file.left = found;
            }
            true
        });
        self.assignment = current;
    }
}
