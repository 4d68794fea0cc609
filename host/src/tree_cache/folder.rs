//! One folder as it is now. This decides what is taken from the cache, and what from the disk.

use super::listing::{Known, Listing, Record};
use super::summary::Summary;
use crate::paths;
use crate::platform::{FileId, FileStatus};
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{FileType, OFlags};
use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

/// Where a folder is. It is opened only if something must be read from the disk.
pub struct Place<'a> {
    root: &'a OwnedFd,
    path: &'a [u8],
    handle: OnceCell<OwnedFd>,
}

impl<'a> Place<'a> {
    pub fn new(root: &'a OwnedFd, path: &'a [u8]) -> Self {
        Self { root, path, handle: OnceCell::new() }
    }

    pub fn handle(&self) -> io::Result<&OwnedFd> {
        if let Some(handle) = self.handle.get() {
            return Ok(handle);
        }
        let path = if self.path.is_empty() { b"." } else { self.path };
        let opened = paths::open_in(self.root, paths::from_bytes(path), OFlags::DIRECTORY)?;
        Ok(self.handle.get_or_init(|| opened))
    }
}

pub struct Folder<'a> {
    place: Place<'a>,
    known: Known,
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a [u8],
    pub file_type: FileType,
    pub position: usize,
    record: &'a Record,
}

impl Entry<'_> {
    /// It may no longer hold.
    pub fn has_summary(&self) -> bool {
        self.record.summary.get().is_some()
    }
}

impl<'a> Folder<'a> {
    pub(super) fn new(place: Place<'a>, known: Option<Known>) -> io::Result<Self> {
        let known = match known {
            Some(known) if known.has_same_names => known,
            outdated => Known {
                listing: Arc::new(Listing::read(place.handle()?.as_fd(), outdated.as_ref())?),
                has_same_names: false,
                is_in_doubt: outdated.as_ref().is_none_or(|known| known.is_in_doubt),
                changed_names: BTreeSet::new(),
            },
        };
        Ok(Self { place, known })
    }

    pub(super) fn just_read(place: Place<'a>, listing: Arc<Listing>) -> Self {
        let changed_names = BTreeSet::new();
        Self {
            place,
            known: Known { listing, has_same_names: true, is_in_doubt: false, changed_names },
        }
    }

    /// Whether its names came from the cache.
    pub fn is_cached(&self) -> bool {
        self.known.has_same_names
    }

    pub fn handle(&self) -> io::Result<&OwnedFd> {
        self.place.handle()
    }

    /// In the order of their names.
    pub fn entries(&self) -> impl ExactSizeIterator<Item = Entry<'_>> {
        (0..self.known.listing.records.len()).map(|position| self.entry(position))
    }

    pub fn find(&self, name: &[u8]) -> Option<Entry<'_>> {
        self.known.listing.position(name).map(|position| self.entry(position))
    }

    pub fn get(&self, position: usize) -> Option<Entry<'_>> {
        (position < self.known.listing.records.len()).then(|| self.entry(position))
    }

    fn entry(&self, position: usize) -> Entry<'_> {
        let record = &self.known.listing.records[position];
        let name = self.known.listing.name(record);
        Entry { name, file_type: record.file_type, position, record }
    }

    /// Which folder an entry is, if that is known without the disk.
    pub fn folder_id(&self, entry: Entry) -> Option<FileId> {
        if self.known.is_in_doubt && !self.known.has_same_names {
            return None;
        }
        entry.record.status.map(|status| status.id)
    }

    /// The present status of an entry that is not a folder.
    pub fn status(&self, entry: Entry) -> Option<FileStatus> {
        // A write is reported only to the folder of the name that the writer used.
        let would_be_reported = |status: &FileStatus| !status.has_other_names;
        let is_trusted = !self.known.is_in_doubt && !self.known.changed_names.contains(entry.name);
        match entry.record.status.filter(would_be_reported) {
            Some(status) if is_trusted => Some(status),
            _ => FileStatus::of_entry(self.handle().ok()?, entry.name).ok(),
        }
    }

    /// The summary of a file, if it has one that still holds.
    pub fn summary<'e>(&self, entry: Entry<'e>) -> Option<&'e Arc<Summary>> {
        let summary = entry.record.summary.get()?;
        // A write through a mapping can leave the status as it was.
        if self.known.changed_names.contains(entry.name) {
            return None;
        }
        (self.status(entry) == entry.record.status).then_some(summary)
    }

    pub fn file(&self, entry: Entry) -> CachedFile {
        CachedFile { listing: self.known.listing.clone(), position: entry.position }
    }
}

/// A file's place in the cache.
pub struct CachedFile {
    listing: Arc<Listing>,
    position: usize,
}

impl CachedFile {
    pub fn summary(&self) -> Option<&Summary> {
        self.record().summary.get().map(|summary| &**summary)
    }

    /// Whether a summary of a file with this status, made from now on, could be kept here.
    pub fn can_keep(&self, status: &FileStatus) -> bool {
        self.record().status.as_ref() == Some(status) && status.is_settled()
    }

    pub fn keep(&self, summary: Summary) {
        self.record().summary.get_or_init(|| Arc::new(summary));
    }

    fn record(&self) -> &Record {
        &self.listing.records[self.position]
    }
}
