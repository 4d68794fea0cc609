//! The kept folders, and the events that outdate them.

use super::arrivals::Arrivals;
use super::budget::{self, Charge};
use super::listing::{Known, Listing};
use crate::platform::{self, Change, Event, FileId, Watch, Watcher};
use rustix::fd::BorrowedFd;
use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

/// A folder with more changed entries is read as if it were new.
const MOST_CHANGED_NAMES: usize = 1024;

/// Counts the times that the events were read. An event has the tick at which that happened.
pub type Tick = u64;

#[derive(Default)]
pub struct State {
    pub most_bytes: usize,
    watcher: Option<Watcher>,
    folders: HashMap<FileId, Watched>,
    by_watch: HashMap<Watch, FileId>,
    now: Tick,
    /// The same moment, as a file's time.
    now_on_disk: i64,
    /// When events were last lost.
    lost_at: Tick,
    /// When a file last may have been written under a name that the cache did not know of.
    doubted_at: Tick,
}

struct Watched {
    watch: Watch,
    /// Where it was when it was last read.
    path: PathBuf,
    listing: Option<Arc<Listing>>,
    read_at: Tick,
    names_changed_at: Tick,
    changed_names: BTreeMap<Vec<u8>, Tick>,
    /// When there were last too many of those to keep.
    flooded_at: Tick,
    used_at: Tick,
    _charge: Charge,
}

impl State {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty()
    }

    /// Takes in all that has happened until now.
    pub fn catch_up(&mut self) -> Tick {
        self.now += 1;
        let last_time = std::mem::replace(&mut self.now_on_disk, platform::now());
        let Some(watcher) = self.watcher.take() else { return self.now };
        let mut arrivals = Arrivals::default();
        watcher.read(|event| self.take_in(event, &mut arrivals));
        self.watcher = Some(watcher);
        let path_of = |id| self.folders.get(&id).map(|folder| folder.path.as_path());
        if arrivals.may_hide_a_write(last_time, path_of) {
            self.doubted_at = self.now;
        }
        self.now
    }

    fn take_in(&mut self, event: Event, arrivals: &mut Arrivals) {
        match event {
            Event::Unknown => (self.lost_at, self.doubted_at) = (self.now, self.now),
            Event::Ended(watch) => {
                if let Some(id) = self.by_watch.remove(&watch) {
                    self.folders.remove(&id);
                }
            }
            Event::Entry { watch, name, change } => {
                let Some(id) = self.by_watch.get(&watch) else { return };
                let Some(folder) = self.folders.get_mut(id) else { return };
                let listing = folder.listing.as_ref();
                let is_listed = listing.is_some_and(|listing| listing.position(name).is_some());
                arrivals.note(*id, name, change, is_listed);
                folder.note(name, change, self.now);
            }
        }
    }

    pub fn look_up(&mut self, id: FileId) -> Option<Known> {
        let folder = self.folders.get_mut(&id)?;
        folder.used_at = self.now;
        if folder.flooded_at > folder.read_at {
            return None;
        }
        Some(Known {
            listing: folder.listing.clone()?,
            has_same_names: folder.names_changed_at.max(self.lost_at) <= folder.read_at,
            is_in_doubt: self.doubted_at > folder.read_at,
            changed_names: folder.changed_names.keys().cloned().collect(),
        })
    }

    /// Every event from now on has a later tick than the one that this gives.
    pub fn watch(
        &mut self,
        id: FileId,
        handle: BorrowedFd,
        path: PathBuf,
        spared_from: Tick,
    ) -> Option<Tick> {
        if !self.folders.contains_key(&id) && !self.make_room_for_watch(spared_from) {
            return None;
        }
        let watch = self.watcher.as_ref()?.watch(handle).ok()?;
        match self.folders.get_mut(&id) {
            Some(folder) if folder.watch == watch => folder.path = path,
            _ => {
                // A folder that is mounted twice has two ids, and only one of them can be kept.
                if let Some(other) = self.by_watch.insert(watch, id) {
                    self.folders.remove(&other);
                }
                if let Some(ended) = self.folders.insert(id, Watched::new(watch, path)) {
                    self.by_watch.remove(&ended.watch);
                }
            }
        }
        Some(self.now)
    }

    pub fn keep(&mut self, id: FileId, listing: Arc<Listing>, read_at: Tick) {
        if let Some(folder) = self.folders.get_mut(&id) {
            (folder.listing, folder.read_at) = (Some(listing), read_at);
            folder.changed_names.retain(|_, changed_at| *changed_at > read_at);
        }
    }

    /// A folder that was used at `spared_from` or later is not evicted.
    pub fn make_room(&mut self, spared_from: Tick) -> bool {
        self.evict_until(spared_from, |state| budget::used_bytes() < state.most_bytes)
    }

    fn make_room_for_watch(&mut self, spared_from: Tick) -> bool {
        if !self.make_room(spared_from) {
            return false;
        }
        if self.watcher.is_none() {
            self.watcher = Watcher::new().ok();
        }
        let most = self.watcher.as_ref().map_or(0, |watcher| watcher.most_watches);
        self.evict_until(spared_from, |state| state.folders.len() < most)
    }

    /// Folders go in the order of their last use, and all that one walk has used go together. That
    /// keeps the passes over the table few.
    fn evict_until(&mut self, spared_from: Tick, has_room: impl Fn(&Self) -> bool) -> bool {
        while !has_room(self) {
            let oldest = self.folders.values().map(|folder| folder.used_at).min();
            let Some(oldest) = oldest.filter(|oldest| *oldest < spared_from) else {
                return false;
            };
            for (_, folder) in self.folders.extract_if(|_, folder| folder.used_at == oldest) {
                self.by_watch.remove(&folder.watch);
                if let Some(watcher) = &self.watcher {
                    watcher.end(folder.watch);
                }
            }
        }
        true
    }
}

impl Watched {
    fn new(watch: Watch, path: PathBuf) -> Self {
        Self {
            watch,
            _charge: Charge::of(size_of::<Self>() + path.as_os_str().len()),
            path,
            listing: None,
            read_at: 0,
            names_changed_at: 0,
            changed_names: BTreeMap::new(),
            flooded_at: 0,
            used_at: 0,
        }
    }

    fn note(&mut self, name: &[u8], change: Change, now: Tick) {
        if change != Change::Written {
            self.names_changed_at = now;
        }
        if self.changed_names.len() == MOST_CHANGED_NAMES {
            self.flooded_at = now;
            self.changed_names.clear();
        }
        self.changed_names.insert(name.to_vec(), now);
    }
}
