//! What walks have learnt of folders and files, kept for as long as the kernel reports no change.
//!
//! A call only reads the cache, and goes to the disk for whatever is missing or in doubt there, so
//! its result is that of a plain walk. The cache is filled after the reply, by a `Keeper`.

mod arrivals;
mod budget;
mod folder;
mod grams;
mod listing;
mod needle;
mod state;
mod summary;
mod upkeep;

pub use budget::Charge;
pub use folder::{CachedFile, Entry, Folder};
pub use needle::Needle;
pub use summary::{Blocks, BlocksBuilder, Summary};

use crate::platform::{FileId, FileStatus};
use folder::Place;
use listing::Listing;
use parking_lot::Mutex;
use rustix::fd::{AsFd, OwnedFd};
use state::{State, Tick};
use std::io;
use std::path::Path;
use std::sync::{Arc, LazyLock};

/// One for all plugins and folders, so that they share its memory and its watches.
static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);

/// Until this is called, nothing is kept.
pub fn set_limit(bytes: usize) {
    STATE.lock().most_bytes = bytes;
}

/// Gives the folders below one root, with all changes that were made before it was created.
pub struct Reader<'a> {
    root: &'a OwnedFd,
    pub root_status: FileStatus,
    pub keeper: Keeper,
    is_cache_empty: bool,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a OwnedFd) -> io::Result<Self> {
        let root_status = FileStatus::of(root)?;
        let mut state = STATE.lock();
        let keeper = Keeper { since: state.catch_up() };
        Ok(Self { root, root_status, keeper, is_cache_empty: state.is_empty() })
    }

    pub fn knows_root(&self) -> bool {
        STATE.lock().look_up(self.root_status.id).is_some()
    }

    /// `path` is relative to the root. `id` is what the folder above says of this one.
    pub fn folder(&self, path: &'a [u8], id: Option<FileId>) -> io::Result<Folder<'a>> {
        let place = Place::new(self.root, path);
        let mut known = id.and_then(|id| STATE.lock().look_up(id));
        if known.is_none() && !self.is_cache_empty {
            let id = FileStatus::of(place.handle()?)?.id;
            known = STATE.lock().look_up(id);
        }
        Folder::new(place, known)
    }
}

/// Adds to the cache what one walk has missed there.
#[derive(Clone, Copy)]
pub struct Keeper {
    /// When the walk began. What has been used since is not evicted to make room for the rest.
    since: Tick,
}

impl Keeper {
    /// Runs a job soon, on another thread. It takes the place of a waiting one with the same name.
    pub fn later(self, name: String, job: impl FnOnce(Self) + Send + 'static) {
        upkeep::request(name, Box::new(move || job(self)));
    }

    /// Watches a folder and looks at each entry afresh. It fails if the folder cannot be kept.
    pub fn refresh<'a>(
        &self,
        reader: &Reader<'a>,
        path: &'a [u8],
        real: &Path,
    ) -> io::Result<Folder<'a>> {
        let place = Place::new(reader.root, path);
        let handle = place.handle()?.as_fd();
        let id = FileStatus::of(handle)?.id;
        // The watch comes first, so that no change can fall between it and the look.
        let read_at = STATE.lock().watch(id, handle, real.to_owned(), self.since);
        let read_at = read_at.ok_or(io::ErrorKind::Unsupported)?;
        let known = STATE.lock().look_up(id);
        let listing = Arc::new(Listing::checked(handle, known.as_ref())?);
        STATE.lock().keep(id, listing.clone(), read_at);
        Ok(Folder::just_read(place, listing))
    }

    /// Evicts older folders if it must.
    pub fn has_room(&self) -> bool {
        STATE.lock().make_room(self.since)
    }
}
