//! Noticing that another program has written a file which the command holds open. The kernel does
//! not say who has closed a file, so the closes are counted against the command's own opens.

use crate::platform::through;
use rustix::fd::OwnedFd;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::mem::MaybeUninit;
use std::path::{Path, PathBuf};

const MOST_WATCHED: usize = 256;

#[derive(Default)]
pub struct OtherWriters {
    /// Made at the first need, since a user may have only so many.
    inotify: Option<OwnedFd>,
    files: HashMap<PathBuf, Counts>,
    folder_watches: HashSet<i32>,
}

#[derive(Default)]
struct Counts {
    opens: usize,
    closes: usize,
    /// Most files are closed by the second look, and need no watch.
    was_seen_open: bool,
    watch: Option<i32>,
    /// A close is announced a moment before it ends, so one look proves nothing.
    is_suspect: bool,
}

impl OtherWriters {
    pub fn note_open(&mut self, real: &Path) {
        self.files.entry(real.to_owned()).or_default().opens += 1;
    }

    pub fn is_watching(&self) -> bool {
        self.files.values().any(|counts| counts.watch.is_some())
    }

    /// Whether another program has written the file since the last look.
    pub fn look(&mut self, real: &Path, file: &File, is_open: bool) -> bool {
        // It may have come by a rename, under which no open was counted.
        let Some(counts) = self.files.get(real) else { return false };
        let needs_watch = is_open && counts.was_seen_open && counts.watch.is_none();
        if counts.watch.is_some() {
            self.count_closes();
        }
        let new_watch = if needs_watch { self.watch(real, file) } else { None };
        let Some(counts) = self.files.get_mut(real) else { return false };
        (counts.was_seen_open, counts.watch) = (true, counts.watch.or(new_watch));
        if !is_open {
            let has_other = counts.closes > counts.opens;
            self.forget(real);
            return has_other;
        }
        let was_suspect = std::mem::replace(&mut counts.is_suspect, counts.closes >= counts.opens);
        if was_suspect && counts.is_suspect {
            (counts.closes, counts.is_suspect) = (0, false);
            return true;
        }
        false
    }

    fn watch(&mut self, real: &Path, file: &File) -> Option<i32> {
        if self.inotify.is_none() {
            self.inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        }
        let inotify = self.inotify.as_ref().filter(|_| self.files.len() <= MOST_WATCHED)?;
        // The kernel merges equal events that follow each other. The folder's come between the file's.
        let folder = inotify::add_watch(inotify, real.parent()?, WatchFlags::CLOSE_WRITE);
        self.folder_watches.extend(folder);
        inotify::add_watch(inotify, through(file), WatchFlags::CLOSE_WRITE).ok()
    }

    fn count_closes(&mut self) {
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 4096];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            if event.events().contains(ReadFlags::CLOSE_WRITE) {
                let mut files = self.files.values_mut();
                if let Some(counts) = files.find(|counts| counts.watch == Some(event.wd())) {
                    counts.closes += 1;
                }
            }
        }
    }

    fn forget(&mut self, real: &Path) {
        let watch = self.files.remove(real).and_then(|counts| counts.watch);
        let Some((inotify, watch)) = self.inotify.as_ref().zip(watch) else { return };
        let folders = if self.is_watching() {
            HashSet::new()
        } else {
            std::mem::take(&mut self.folder_watches)
        };
        for watch in folders.into_iter().chain([watch]) {
            let _ = inotify::remove_watch(inotify, watch);
        }
    }

    /// Forgets the files that are no longer open under their names.
    pub fn retain(&mut self, is_open: impl Fn(&Path) -> bool) {
        let closed: Vec<_> = self.files.keys().filter(|real| !is_open(real)).cloned().collect();
        closed.iter().for_each(|real| self.forget(real));
    }
}
