//! A journal: a folder with a log of events, and the files that were kept beside it. One recorder
//! writes it, and holds a lock on the log for as long as it may.

use super::entry::{Entry, Hash, Stamp, copy_and_hash};
use super::frame;
use super::store::{Store, on_disk};
use crate::policy::step::{Bounds, Label, Loss};
use cap_std::fs::Dir;
use rustix::fd::OwnedFd;
use rustix::fs::{Access, AtFlags};
use serde::{Deserialize, Serialize};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

pub const LOG: &str = "log";
/// A file up to this size is cheaper to copy into the log than to give a file of its own.
pub const MOST_INLINE_BYTES: u64 = 32 << 10;
/// Room is reserved in pieces of about this size, and a log that outgrows one is left to be deleted.
const PIECE_BYTES: u64 = 2 << 20;
/// With less than this free on the disk, deleting a large file must free its space.
const LEAST_FREE_BYTES: u64 = 1 << 20;

#[derive(Deserialize, Serialize)]
pub enum Event {
    /// Names the step of all events since the last `End`. Without one, they changed nothing.
    Label(Box<Label>),
    /// The path is about to change. It replaces what was said of the path before, since somebody
    /// else has changed it meanwhile. `git` is the length of the git folder's path.
    Before {
        path: OsString,
        git: Option<u32>,
        entry: Option<Entry>,
    },
    /// The path is about to change once more.
    Again(OsString),
    After(OsString, Option<Entry>),
    Kept(Stamp, Keeping),
    /// `cost` is the room that the step has taken in this journal.
    End {
        time: i64,
        cost: u64,
        unrecorded: u64,
    },
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Keeping {
    /// The bytes follow the event.
    Inline {
        hash: Hash,
        size: u64,
    },
    Copied {
        name: u64,
        hash: Hash,
        size: u64,
    },
    /// The very file, which has lost its other name. It was like this then.
    Linked {
        name: u64,
        stamp: Stamp,
    },
}

pub struct Log {
    store: Arc<Store>,
    id: String,
    folder: Dir,
    file: File,
    length: u64,
    /// Events that need not survive a crash wait here for the next one that must.
    pending: Vec<u8>,
    last_name: u64,
    bounds: Bounds,
    /// Reserved, and not yet used.
    room: u64,
    /// Of the step so far.
    cost: u64,
    /// The least room that the step has been refused. Asking again would be slow, and in vain.
    refused: Option<(u64, Loss)>,
}

impl Log {
    pub fn create(store: Arc<Store>, bounds: Bounds) -> Result<Self, Loss> {
        let (id, folder, file) = store.create_journal(bounds)?;
        let pending = Vec::new();
        Ok(Self {
            store,
            id,
            folder,
            file,
            length: 0,
            pending,
            last_name: 0,
            bounds,
            room: 0,
            cost: 0,
            refused: None,
        })
    }

    /// Whether another step may follow in it. The user may have deleted the whole history.
    pub fn is_reusable(&self, bounds: Bounds) -> bool {
        self.bounds == bounds
            && self.refused.is_none()
            && rustix::fs::accessat(&self.folder, LOG, Access::EXISTS, AtFlags::empty()).is_ok()
    }

    pub fn is_full(&self) -> bool {
        self.length.max(self.room) > self.piece()
    }

    fn piece(&self) -> u64 {
        PIECE_BYTES.min(self.bounds.size / 32)
    }

    /// Takes room, unless the step would then have more than `sixteenths` of its limit.
    fn spend(&mut self, bytes: u64, sixteenths: u64) -> Result<(), Loss> {
        if self.cost + bytes > self.bounds.for_one_step() / 16 * sixteenths {
            return Err(Loss::TooLarge);
        }
        if bytes > self.room {
            let needed = bytes - self.room;
            let wanted = needed.max(self.piece()).max((self.cost / 8).min(self.bounds.size / 32));
            if let Some((_, why)) = self.refused.filter(|(refused, _)| needed >= *refused) {
                return Err(why);
            }
            let reserved = self.store.reserve(&self.id, needed, wanted, self.bounds);
            self.room += reserved.inspect_err(|why| self.refused = Some((needed, *why)))?;
        }
        self.room -= bytes;
        self.cost += bytes;
        Ok(())
    }

    /// Large files leave some of a step's room to small ones, and those leave some to events.
    fn spend_on_file(&mut self, size: u64) -> Result<(), Loss> {
        let is_large = size > self.bounds.size / 1024;
        self.spend(on_disk(size), if is_large { 14 } else { 15 })
    }

    /// Pays for a step's own file, and for the events that must never be refused.
    pub fn open_step(&mut self, label: &Label) -> Result<(), Loss> {
        self.spend(on_disk(1) + 4 * label.subject.len() as u64, 16)?;
        frame::append(&Event::Label(Box::new(label.clone())), &mut self.pending);
        Ok(())
    }

    pub fn add(&mut self, event: &Event) -> Result<(), Loss> {
        let start = self.pending.len();
        frame::append(event, &mut self.pending);
        // It is written twice: here, and in the step's file.
        let cost = 2 * (self.pending.len() - start) as u64;
        let share = if matches!(event, Event::After(..)) { 17 } else { 16 };
        self.spend(cost, share).inspect_err(|_| self.pending.truncate(start))
    }

    /// A write that fails is tried again with the next, at the same place.
    pub fn flush(&mut self) -> Result<(), Loss> {
        self.file.write_all_at(&self.pending, self.length)?;
        self.length += self.pending.len() as u64;
        self.pending.clear();
        Ok(())
    }

    pub fn end_step(&mut self, time: i64, unrecorded: u64) -> Result<(), Loss> {
        let cost = std::mem::take(&mut self.cost);
        frame::append(&Event::End { time, cost, unrecorded }, &mut self.pending);
        self.flush()
    }

    pub fn has_open_step(&self) -> bool {
        self.cost > 0
    }

    fn free_bytes(&self) -> u64 {
        let disk = rustix::fs::fstatvfs(&self.file);
        disk.map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    fn next_name(&mut self) -> u64 {
        self.last_name += 1;
        self.last_name
    }

    /// Keeps a file that is about to lose its only name. Returns its name here, or None where it
    /// cannot be linked.
    pub fn link(
        &mut self,
        key: Stamp,
        (folder, name): (OwnedFd, &OsStr),
        stamp: Stamp,
    ) -> Result<Option<u64>, Loss> {
        if stamp.size > LEAST_FREE_BYTES && self.free_bytes() < LEAST_FREE_BYTES {
            return Err(Loss::DiskFull);
        }
        self.spend_on_file(stamp.size)?;
        let kept = self.next_name();
        let new_name = rustix::path::DecInt::new(kept);
        if rustix::fs::linkat(folder, name, &self.folder, new_name, AtFlags::empty()).is_err() {
            self.cost -= on_disk(stamp.size);
            self.room += on_disk(stamp.size);
            return Ok(None);
        }
        let event = Event::Kept(key, Keeping::Linked { name: kept, stamp });
        self.add(&event).inspect_err(|_| self.unlink(kept))?;
        Ok(Some(kept))
    }

    pub fn unlink(&self, name: u64) {
        let _ = self.folder.remove_file(name.to_string());
    }

    pub fn copy(&mut self, key: Stamp, file: File, size: u64) -> Result<(), Loss> {
        if size <= MOST_INLINE_BYTES {
            self.spend_on_file(size)?;
            self.spend(size, 15)?;
            let mut bytes = vec![0; size as usize];
            file.read_exact_at(&mut bytes, 0).map_err(|_| Loss::Unreadable)?;
            let hash = blake3::hash(&bytes).into();
            self.add(&Event::Kept(key, Keeping::Inline { hash, size }))?;
            self.pending.extend_from_slice(&bytes);
            return Ok(());
        }
        // The copy must not take the space that the change itself needs.
        if self.free_bytes() / 2 < size {
            return Err(if size > self.bounds.for_one_step() {
                Loss::TooLarge
            } else {
                Loss::DiskFull
            });
        }
        self.spend_on_file(size)?;
        let name = self.next_name();
        let copy = self.folder.create(name.to_string());
        let copied = copy.and_then(|copy| copy_and_hash(file.take(size), copy)).map_err(Loss::from);
        let kept =
            copied.map(|(hash, size)| Event::Kept(key, Keeping::Copied { name, hash, size }));
        kept.and_then(|event| self.add(&event)).inspect_err(|_| self.unlink(name))
    }

    /// After a failed flush, so that a full disk cannot make the waiting events fill the memory.
    pub fn is_stuck(&self) -> bool {
        self.pending.len() as u64 > PIECE_BYTES
    }
}
